// The device of gpu.mlir, through NVIDIA's driver, which is loaded at run time.
//
// `@opsmith_cuName` calls the driver's `cuName` unless there has been a fault, and makes one of a
// failure. link/device.rs writes those.

// As in gpu.mlir.
!fault = !llvm.struct<(i64, array<1024 x i8>)>
!driver = !llvm.struct<(
  ptr, ptr, i32,                     // 0 the context, 1 the module, 2 the device's number
  array<32 x ptr>, array<0 x ptr>)>  // 3 the driver's functions, 4 the kernels
!name = !llvm.array<40 x i8>

llvm.func @calloc(i64, i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @dlopen(!llvm.ptr, i32) -> !llvm.ptr
llvm.func @dlsym(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
llvm.func @snprintf(!llvm.ptr, i64, !llvm.ptr, ...) -> i32
llvm.func @strlen(!llvm.ptr) -> i64
func.func private @opsmith_gpu_is_sound(!llvm.ptr) -> i1
func.func private @opsmith_gpu_fail(!llvm.ptr, i64, !llvm.ptr)
func.func private @opsmith_gpu_out_of_memory(!llvm.ptr)
func.func private @opsmith_gpu_counts() -> (i64, i64, i64, i64)

llvm.mlir.global private constant @opsmith_text_libcuda("libcuda.so.1\00")
llvm.mlir.global private constant @opsmith_text_no_libcuda(
  "no CUDA device: NVIDIA's driver library, libcuda.so.1, is not installed\00")
llvm.mlir.global private constant @opsmith_text_lacks("NVIDIA's driver library lacks `%s`\00")
llvm.mlir.global private constant @opsmith_text_cuda_failure("%s: %s (%s, status %d)\00")
llvm.mlir.global private constant @opsmith_text_cuda_unknown("unknown\00")
llvm.mlir.global private constant @opsmith_text_cuda_log("\0A%s\00")
llvm.mlir.global private constant @opsmith_text_kernel_name("kernel_%ld\00")

// The driver's function of this number, and whether to call it.
func.func private @opsmith_cuda_find(%fault: !llvm.ptr, %driver: !llvm.ptr, %number: i64) -> (!llvm.ptr, i1) {
  %null = llvm.mlir.zero : !llvm.ptr
  %field = llvm.getelementptr %driver[0, 3, %number] : (!llvm.ptr, i64) -> !llvm.ptr, !driver
  %function = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %is_missing = llvm.icmp "eq" %function, %null : !llvm.ptr
  %was_sound = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  %is_news = arith.andi %is_missing, %was_sound : i1
  scf.if %is_news {
    %DEVICE_ERROR = arith.constant 8 : i64
    %room = arith.constant 1024 : i64
    %text = llvm.getelementptr %fault[0, 1] : (!llvm.ptr) -> !llvm.ptr, !fault
    %format = llvm.mlir.addressof @opsmith_text_lacks : !llvm.ptr
    %names = llvm.mlir.addressof @opsmith_cuda_names : !llvm.ptr
    %name = llvm.getelementptr %names[%number] : (!llvm.ptr, i64) -> !llvm.ptr, !name
    %0 = llvm.call @snprintf(%text, %room, %format, %name) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
      : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
    llvm.store %DEVICE_ERROR, %fault : i64, !llvm.ptr
  }
  %is_due = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  return %function, %is_due : !llvm.ptr, i1
}

// What the driver's function 0 or 1 says of a status. Each release of CUDA adds statuses.
func.func private @opsmith_cuda_describe(%driver: !llvm.ptr, %number: i64, %status: i32) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %answer = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  llvm.store %null, %answer : !llvm.ptr, !llvm.ptr
  %field = llvm.getelementptr %driver[0, 3, %number] : (!llvm.ptr, i64) -> !llvm.ptr, !driver
  %function = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %exists = llvm.icmp "ne" %function, %null : !llvm.ptr
  scf.if %exists {
    %0 = llvm.call %function(%status, %answer) : !llvm.ptr, (i32, !llvm.ptr) -> i32
  }
  %text = llvm.load %answer : !llvm.ptr -> !llvm.ptr
  %is_known = llvm.icmp "ne" %text, %null : !llvm.ptr
  %unknown = llvm.mlir.addressof @opsmith_text_cuda_unknown : !llvm.ptr
  %result = llvm.select %is_known, %text, %unknown : i1, !llvm.ptr
  return %result : !llvm.ptr
}

func.func private @opsmith_cuda_check(%fault: !llvm.ptr, %driver: !llvm.ptr, %status: i32, %meaning: !llvm.ptr) {
  %CUDA_SUCCESS = arith.constant 0 : i32
  %has_failed = arith.cmpi ne, %status, %CUDA_SUCCESS : i32
  scf.if %has_failed {
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %room = arith.constant 1024 : i64
    %CUDA_ERROR_OUT_OF_MEMORY = arith.constant 2 : i32
    %OUT_OF_MEMORY = arith.constant 4 : i64
    %DEVICE_ERROR = arith.constant 8 : i64
    %name = func.call @opsmith_cuda_describe(%driver, %zero, %status) : (!llvm.ptr, i64, i32) -> !llvm.ptr
    %words = func.call @opsmith_cuda_describe(%driver, %one, %status) : (!llvm.ptr, i64, i32) -> !llvm.ptr
    %text = llvm.getelementptr %fault[0, 1] : (!llvm.ptr) -> !llvm.ptr, !fault
    %format = llvm.mlir.addressof @opsmith_text_cuda_failure : !llvm.ptr
    %0 = llvm.call @snprintf(%text, %room, %format, %meaning, %words, %name, %status)
      vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>) : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i32) -> i32
    %is_full = arith.cmpi eq, %status, %CUDA_ERROR_OUT_OF_MEMORY : i32
    %own = arith.select %is_full, %OUT_OF_MEMORY, %DEVICE_ERROR : i64
    llvm.store %own, %fault : i64, !llvm.ptr
  }
  return
}

// Calls `function` on a handle, if there is one. No fault stops it, and it makes none.
func.func private @opsmith_cuda_try(%driver: !llvm.ptr, %function: (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> (), %handle: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %fault = llvm.alloca %one x !fault : (i64) -> !llvm.ptr
  llvm.store %zero, %fault : i64, !llvm.ptr
  %exists = llvm.icmp "ne" %handle, %null : !llvm.ptr
  scf.if %exists {
    func.call_indirect %function(%fault, %driver, %handle) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  return
}

func.func private @opsmith_cuda_ordinal(%driver: !llvm.ptr) -> i32 {
  %field = llvm.getelementptr %driver[0, 2] : (!llvm.ptr) -> !llvm.ptr, !driver
  %number = llvm.load %field : !llvm.ptr -> i32
  return %number : i32
}

// The library stays loaded, since it starts threads of its own.
func.func private @opsmith_device_open(%fault: !llvm.ptr, %unused: !llvm.ptr, %code: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %RTLD_NOW = arith.constant 2 : i32
  %file = llvm.mlir.addressof @opsmith_text_libcuda : !llvm.ptr
  %library = llvm.call @dlopen(%file, %RTLD_NOW) : (!llvm.ptr, i32) -> !llvm.ptr
  %is_installed = llvm.icmp "ne" %library, %null : !llvm.ptr
  cf.cond_br %is_installed, ^allocate, ^absent
^absent:
  %DEVICE_ERROR = arith.constant 8 : i64
  %cause = llvm.mlir.addressof @opsmith_text_no_libcuda : !llvm.ptr
  func.call @opsmith_gpu_fail(%fault, %DEVICE_ERROR, %cause) : (!llvm.ptr, i64, !llvm.ptr) -> ()
  return %null : !llvm.ptr
^allocate:
  %counts:4 = func.call @opsmith_gpu_counts() : () -> (i64, i64, i64, i64)
  %end = llvm.getelementptr %null[0, 4, %counts#2] : (!llvm.ptr, i64) -> !llvm.ptr, !driver
  %bytes = llvm.ptrtoint %end : !llvm.ptr to i64
  %driver = llvm.call @calloc(%one, %bytes) : (i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %driver, %null : !llvm.ptr
  cf.cond_br %made, ^bind, ^no_memory
^no_memory:
  func.call @opsmith_gpu_out_of_memory(%fault) : (!llvm.ptr) -> ()
  return %null : !llvm.ptr
^bind:
  %functions = func.call @opsmith_cuda_function_count() : () -> i64
  %names = llvm.mlir.addressof @opsmith_cuda_names : !llvm.ptr
  scf.for %number = %zero to %functions step %one : i64 {
    %name = llvm.getelementptr %names[%number] : (!llvm.ptr, i64) -> !llvm.ptr, !name
    %function = llvm.call @dlsym(%library, %name) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
    %field = llvm.getelementptr %driver[0, 3, %number] : (!llvm.ptr, i64) -> !llvm.ptr, !driver
    llvm.store %function, %field : !llvm.ptr, !llvm.ptr
  }
  func.call @opsmith_cuda_choose(%fault, %driver) : (!llvm.ptr, !llvm.ptr) -> ()
  %before = func.call @opsmith_device_enter(%fault, %driver) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %is_entered = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  scf.if %is_entered {
    func.call @opsmith_cuda_load(%fault, %driver, %code) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    func.call @opsmith_device_leave(%fault, %driver, %before) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  %is_ready = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  cf.cond_br %is_ready, ^ready, ^undo
^ready:
  return %driver : !llvm.ptr
^undo:
  func.call @opsmith_device_close(%fault, %driver) : (!llvm.ptr, !llvm.ptr) -> ()
  return %null : !llvm.ptr
}

// Takes the device that is current in this thread, or else the first.
func.func private @opsmith_cuda_choose(%fault: !llvm.ptr, %driver: !llvm.ptr) {
  %one = arith.constant 1 : i64
  %first = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %answer = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  %number_field = llvm.getelementptr %driver[0, 2] : (!llvm.ptr) -> !llvm.ptr, !driver
  llvm.store %null, %answer : !llvm.ptr, !llvm.ptr
  func.call @opsmith_cuInit(%fault, %driver, %first) : (!llvm.ptr, !llvm.ptr, i32) -> ()
  func.call @opsmith_cuDeviceGet(%fault, %driver, %number_field, %first) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i32) -> ()
  func.call @opsmith_cuCtxGetCurrent(%fault, %driver, %answer) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  %current = llvm.load %answer : !llvm.ptr -> !llvm.ptr
  %has_current = llvm.icmp "ne" %current, %null : !llvm.ptr
  scf.if %has_current {
    // A context that has been destroyed has no device, which leaves the first.
    %ask = func.constant @opsmith_cuCtxGetDevice : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    func.call @opsmith_cuda_try(%driver, %ask, %number_field) : (!llvm.ptr, (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> (), !llvm.ptr) -> ()
  }
  %number = llvm.load %number_field : !llvm.ptr -> i32
  llvm.store %null, %answer : !llvm.ptr, !llvm.ptr
  func.call @opsmith_cuDevicePrimaryCtxRetain(%fault, %driver, %answer, %number) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i32) -> ()
  %is_retained = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  %retained = llvm.load %answer : !llvm.ptr -> !llvm.ptr
  %context = llvm.select %is_retained, %retained, %null : i1, !llvm.ptr
  llvm.store %context, %driver : !llvm.ptr, !llvm.ptr
  return
}

// A failure to compile the PTX shows the driver's log.
func.func private @opsmith_cuda_load(%fault: !llvm.ptr, %driver: !llvm.ptr, %code: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i32
  %room = arith.constant 1024 : i64
  %nothing = arith.constant 0 : i8
  %log = llvm.alloca %room x i8 : (i64) -> !llvm.ptr
  %options = llvm.alloca %one x vector<2xi32> : (i64) -> !llvm.ptr
  %values = llvm.alloca %one x !llvm.struct<(ptr, i64)> : (i64) -> !llvm.ptr
  // CU_JIT_ERROR_LOG_BUFFER and its size.
  %names = arith.constant dense<[5, 6]> : vector<2xi32>
  %size_field = llvm.getelementptr %values[1] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.store %nothing, %log : i8, !llvm.ptr
  llvm.store %names, %options : vector<2xi32>, !llvm.ptr
  llvm.store %log, %values : !llvm.ptr, !llvm.ptr
  llvm.store %room, %size_field : i64, !llvm.ptr
  %module_field = llvm.getelementptr %driver[0, 1] : (!llvm.ptr) -> !llvm.ptr, !driver
  func.call @opsmith_cuModuleLoadDataEx(%fault, %driver, %module_field, %code, %two, %options, %values)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i32, !llvm.ptr, !llvm.ptr) -> ()
  %is_loaded = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  cf.cond_br %is_loaded, ^find, ^explain
^explain:
  %null = llvm.mlir.zero : !llvm.ptr
  llvm.store %null, %module_field : !llvm.ptr, !llvm.ptr
  %text = llvm.getelementptr %fault[0, 1] : (!llvm.ptr) -> !llvm.ptr, !fault
  %length = llvm.call @strlen(%text) : (!llvm.ptr) -> i64
  %end = llvm.getelementptr %text[%length] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %left = arith.subi %room, %length : i64
  %log_format = llvm.mlir.addressof @opsmith_text_cuda_log : !llvm.ptr
  %0 = llvm.call @snprintf(%end, %left, %log_format, %log) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
  return
^find:
  %module = llvm.load %module_field : !llvm.ptr -> !llvm.ptr
  %counts:4 = func.call @opsmith_gpu_counts() : () -> (i64, i64, i64, i64)
  %shared = arith.trunci %counts#3 : i64 to i32
  %USUAL_SHARED_BYTES = arith.constant 49152 : i32
  %needs_more = arith.cmpi sgt, %shared, %USUAL_SHARED_BYTES : i32
  %format = llvm.mlir.addressof @opsmith_text_kernel_name : !llvm.ptr
  scf.for %number = %zero to %counts#2 step %one : i64 {
    %1 = llvm.call @snprintf(%log, %room, %format, %number) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
      : (!llvm.ptr, i64, !llvm.ptr, i64) -> i32
    %field = llvm.getelementptr %driver[0, 4, %number] : (!llvm.ptr, i64) -> !llvm.ptr, !driver
    func.call @opsmith_cuModuleGetFunction(%fault, %driver, %field, %module, %log)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    scf.if %needs_more {
      %MAX_DYNAMIC_SHARED_SIZE_BYTES = arith.constant 8 : i32
      %kernel = llvm.load %field : !llvm.ptr -> !llvm.ptr
      func.call @opsmith_cuFuncSetAttribute(%fault, %driver, %kernel, %MAX_DYNAMIC_SHARED_SIZE_BYTES, %shared)
        : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i32, i32) -> ()
    }
  }
  return
}

func.func private @opsmith_device_close(%unused: !llvm.ptr, %driver: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %fault = llvm.alloca %one x !fault : (i64) -> !llvm.ptr
  llvm.store %zero, %fault : i64, !llvm.ptr
  %context = llvm.load %driver : !llvm.ptr -> !llvm.ptr
  %is_retained = llvm.icmp "ne" %context, %null : !llvm.ptr
  scf.if %is_retained {
    %before = func.call @opsmith_device_enter(%fault, %driver) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
    %module_field = llvm.getelementptr %driver[0, 1] : (!llvm.ptr) -> !llvm.ptr, !driver
    %module = llvm.load %module_field : !llvm.ptr -> !llvm.ptr
    %unload = func.constant @opsmith_cuModuleUnload : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    func.call @opsmith_cuda_try(%driver, %unload, %module) : (!llvm.ptr, (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> (), !llvm.ptr) -> ()
    func.call @opsmith_device_leave(%fault, %driver, %before) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    %number = func.call @opsmith_cuda_ordinal(%driver) : (!llvm.ptr) -> i32
    llvm.store %zero, %fault : i64, !llvm.ptr
    func.call @opsmith_cuDevicePrimaryCtxRelease_v2(%fault, %driver, %number) : (!llvm.ptr, !llvm.ptr, i32) -> ()
  }
  llvm.call @free(%driver) : (!llvm.ptr) -> ()
  return
}

func.func private @opsmith_device_enter(%fault: !llvm.ptr, %driver: !llvm.ptr) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %answer = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  llvm.store %null, %answer : !llvm.ptr, !llvm.ptr
  %context = llvm.load %driver : !llvm.ptr -> !llvm.ptr
  func.call @opsmith_cuCtxGetCurrent(%fault, %driver, %answer) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  func.call @opsmith_cuCtxSetCurrent(%fault, %driver, %context) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  %before = llvm.load %answer : !llvm.ptr -> !llvm.ptr
  return %before : !llvm.ptr
}

func.func private @opsmith_device_leave(%unused: !llvm.ptr, %driver: !llvm.ptr, %before: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %fault = llvm.alloca %one x !fault : (i64) -> !llvm.ptr
  llvm.store %zero, %fault : i64, !llvm.ptr
  func.call @opsmith_cuCtxSetCurrent(%fault, %driver, %before) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  return
}

func.func private @opsmith_device_allocate(%fault: !llvm.ptr, %driver: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %answer = llvm.alloca %one x !llvm.ptr : (i64) -> !llvm.ptr
  llvm.store %null, %answer : !llvm.ptr, !llvm.ptr
  func.call @opsmith_cuMemAlloc_v2(%fault, %driver, %answer, %bytes) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> ()
  %made = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  %given = llvm.load %answer : !llvm.ptr -> !llvm.ptr
  %address = llvm.select %made, %given, %null : i1, !llvm.ptr
  return %address : !llvm.ptr
}

func.func private @opsmith_device_free(%unused: !llvm.ptr, %driver: !llvm.ptr, %address: !llvm.ptr) {
  %free = func.constant @opsmith_cuMemFree_v2 : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  func.call @opsmith_cuda_try(%driver, %free, %address) : (!llvm.ptr, (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> (), !llvm.ptr) -> ()
  return
}

func.func private @opsmith_device_copy(%fault: !llvm.ptr, %driver: !llvm.ptr, %to: !llvm.ptr, %from: !llvm.ptr,
                                       %bytes: i64, %stream: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %is_filled = arith.cmpi ne, %bytes, %zero : i64
  scf.if %is_filled {
    func.call @opsmith_cuMemcpyAsync(%fault, %driver, %to, %from, %bytes, %stream)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
  }
  return
}

func.func private @opsmith_device_wait(%fault: !llvm.ptr, %driver: !llvm.ptr, %stream: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %is_all = llvm.icmp "eq" %stream, %null : !llvm.ptr
  scf.if %is_all {
    func.call @opsmith_cuCtxSynchronize(%fault, %driver) : (!llvm.ptr, !llvm.ptr) -> ()
  } else {
    func.call @opsmith_cuStreamSynchronize(%fault, %driver, %stream) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  return
}
