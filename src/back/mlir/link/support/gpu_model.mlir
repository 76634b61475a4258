// What outlasts a call on a GPU: the device, the weights and each session's state. It continues
// gpu.mlir.
//
// A session's table lists the data of each buffer on the host, and then on the device. A buffer goes
// to the device when a call first needs it, and from then on the host's copy is out of date.

// the device, the process that opened it, and the address of each weight there
!pool = !llvm.struct<(ptr, i32, array<0 x ptr>)>

llvm.func @getpid() -> i32
func.func private @opsmith_gpu_code() -> !llvm.ptr
func.func private @opsmith_gpu_weight_bytes() -> !llvm.ptr
func.func private @opsmith_gpu_buffer_bytes() -> !llvm.ptr
// How many weights, buffers and kernels there are, and the most shared memory that a launch asks for.
func.func private @opsmith_gpu_counts() -> (i64, i64, i64, i64)

llvm.mlir.global private constant @opsmith_text_forked(
  "a model on a GPU cannot run in a forked child: fork before any GPU is opened\00")

// CUDA's handle for the stream that each thread has.
func.func private @opsmith_gpu_own_stream() -> !llvm.ptr {
  %CU_STREAM_PER_THREAD = arith.constant 2 : i64
  %stream = llvm.inttoptr %CU_STREAM_PER_THREAD : i64 to !llvm.ptr
  return %stream : !llvm.ptr
}

// Clears `fault`, and gives the device, what `leave` takes, and whether the device may be used at
// all: a driver's threads do not survive a fork.
func.func private @opsmith_gpu_enter(%fault: !llvm.ptr, %pool: !llvm.ptr) -> (!llvm.ptr, !llvm.ptr, i1) {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  llvm.store %zero, %fault : i64, !llvm.ptr
  %device = llvm.load %pool : !llvm.ptr -> !llvm.ptr
  %owner_field = llvm.getelementptr %pool[0, 1] : (!llvm.ptr) -> !llvm.ptr, !pool
  %owner = llvm.load %owner_field : !llvm.ptr -> i32
  %process = llvm.call @getpid() : () -> i32
  %is_here = arith.cmpi eq, %owner, %process : i32
  %before = scf.if %is_here -> !llvm.ptr {
    %current = func.call @opsmith_device_enter(%fault, %device) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
    scf.yield %current : !llvm.ptr
  } else {
    %DEVICE_ERROR = arith.constant 8 : i64
    %cause = llvm.mlir.addressof @opsmith_text_forked : !llvm.ptr
    func.call @opsmith_gpu_fail(%fault, %DEVICE_ERROR, %cause) : (!llvm.ptr, i64, !llvm.ptr) -> ()
    scf.yield %null : !llvm.ptr
  }
  return %device, %before, %is_here : !llvm.ptr, !llvm.ptr, i1
}

// Frees the memory whose address is at `field`, if there is any.
func.func private @opsmith_gpu_free(%fault: !llvm.ptr, %device: !llvm.ptr, %field: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %address = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %exists = llvm.icmp "ne" %address, %null : !llvm.ptr
  scf.if %exists {
    func.call @opsmith_device_free(%fault, %device, %address) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    llvm.store %null, %field : !llvm.ptr, !llvm.ptr
  }
  return
}

// The C API's status for `fault`, whose cause goes to `text`.
func.func private @opsmith_gpu_report(%fault: !llvm.ptr, %text: !llvm.ptr) -> i32 {
  %wide = llvm.load %fault : !llvm.ptr -> i64
  %is_sound = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  scf.if %is_sound {
  } else {
    %room = arith.constant 1024 : i64
    %cause = llvm.getelementptr %fault[0, 1] : (!llvm.ptr) -> !llvm.ptr, !fault
    "llvm.intr.memcpy"(%text, %cause, %room) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  }
  %status = arith.trunci %wide : i64 to i32
  return %status : i32
}

// Item `index` of an array of words.
func.func private @opsmith_gpu_item(%array: !llvm.ptr, %index: i64) -> i64 {
  %field = llvm.getelementptr %array[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %item = llvm.load %field : !llvm.ptr -> i64
  return %item : i64
}

// New memory on the device with the host's `data`, or null.
func.func private @opsmith_gpu_upload(%fault: !llvm.ptr, %device: !llvm.ptr, %data: !llvm.ptr, %bytes: i64,
                                      %stream: !llvm.ptr) -> !llvm.ptr {
  %least = arith.constant 16 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %is_sound = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  cf.cond_br %is_sound, ^allocate, ^done(%null : !llvm.ptr)
^allocate:
  %room = arith.maxui %bytes, %least : i64
  %address = func.call @opsmith_device_allocate(%fault, %device, %room) : (!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %address, %null : !llvm.ptr
  cf.cond_br %made, ^copy, ^done(%null : !llvm.ptr)
^copy:
  func.call @opsmith_device_copy(%fault, %device, %address, %data, %bytes, %stream)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
  %is_filled = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  cf.cond_br %is_filled, ^done(%address : !llvm.ptr), ^undo
^undo:
  func.call @opsmith_device_free(%fault, %device, %address) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  cf.br ^done(%null : !llvm.ptr)
^done(%result: !llvm.ptr):
  return %result : !llvm.ptr
}

func.func private @opsmith_gpu_create_pool() -> !llvm.ptr {
  %two = arith.constant 2 : i64
  %word = arith.constant 8 : i64
  %counts:4 = func.call @opsmith_gpu_counts() : () -> (i64, i64, i64, i64)
  %words = arith.addi %counts#0, %two : i64
  %pool = llvm.call @calloc(%words, %word) : (i64, i64) -> !llvm.ptr
  return %pool : !llvm.ptr
}

// Opens the device, which may start from `given`, and uploads the weights.
func.func private @opsmith_gpu_start(%pool: !llvm.ptr, %weights: !llvm.ptr, %given: !llvm.ptr, %text: !llvm.ptr) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %fault = llvm.alloca %one x !fault : (i64) -> !llvm.ptr
  llvm.store %zero, %fault : i64, !llvm.ptr
  %code = func.call @opsmith_gpu_code() : () -> !llvm.ptr
  %opened = func.call @opsmith_device_open(%fault, %given, %code) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %is_open = llvm.icmp "ne" %opened, %null : !llvm.ptr
  scf.if %is_open {
    %owner_field = llvm.getelementptr %pool[0, 1] : (!llvm.ptr) -> !llvm.ptr, !pool
    %process = llvm.call @getpid() : () -> i32
    llvm.store %opened, %pool : !llvm.ptr, !llvm.ptr
    llvm.store %process, %owner_field : i32, !llvm.ptr
    %device, %before, %is_here = func.call @opsmith_gpu_enter(%fault, %pool) : (!llvm.ptr, !llvm.ptr) -> (!llvm.ptr, !llvm.ptr, i1)
    %stream = func.call @opsmith_gpu_own_stream() : () -> !llvm.ptr
    %counts:4 = func.call @opsmith_gpu_counts() : () -> (i64, i64, i64, i64)
    %sizes = func.call @opsmith_gpu_weight_bytes() : () -> !llvm.ptr
    scf.for %index = %zero to %counts#0 step %one : i64 {
      %from = llvm.getelementptr %weights[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
      %data = llvm.load %from : !llvm.ptr -> !llvm.ptr
      %bytes = func.call @opsmith_gpu_item(%sizes, %index) : (!llvm.ptr, i64) -> i64
      %address = func.call @opsmith_gpu_upload(%fault, %device, %data, %bytes, %stream)
        : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
      %to = llvm.getelementptr %pool[0, 2, %index] : (!llvm.ptr, i64) -> !llvm.ptr, !pool
      llvm.store %address, %to : !llvm.ptr, !llvm.ptr
    }
    func.call @opsmith_device_wait(%fault, %device, %stream) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    func.call @opsmith_device_leave(%fault, %device, %before) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  %status = func.call @opsmith_gpu_report(%fault, %text) : (!llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
}

// A pool that never started has no owner, as if it were another process's.
func.func private @opsmith_gpu_destroy_pool(%pool: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %fault = llvm.alloca %one x !fault : (i64) -> !llvm.ptr
  %device, %before, %is_here = func.call @opsmith_gpu_enter(%fault, %pool) : (!llvm.ptr, !llvm.ptr) -> (!llvm.ptr, !llvm.ptr, i1)
  scf.if %is_here {
    %counts:4 = func.call @opsmith_gpu_counts() : () -> (i64, i64, i64, i64)
    scf.for %index = %zero to %counts#0 step %one : i64 {
      %field = llvm.getelementptr %pool[0, 2, %index] : (!llvm.ptr, i64) -> !llvm.ptr, !pool
      func.call @opsmith_gpu_free(%fault, %device, %field) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    }
    func.call @opsmith_device_leave(%fault, %device, %before) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    func.call @opsmith_device_close(%fault, %device) : (!llvm.ptr, !llvm.ptr) -> ()
  }
  llvm.call @free(%pool) : (!llvm.ptr) -> ()
  return
}

func.func private @opsmith_gpu_weights(%context: !llvm.ptr) -> !llvm.ptr {
  %pool = llvm.load %context : !llvm.ptr -> !llvm.ptr
  %weights = llvm.getelementptr %pool[0, 2] : (!llvm.ptr) -> !llvm.ptr, !pool
  return %weights : !llvm.ptr
}

// A buffer's data on the host, the field for its address on the device, and its bytes.
func.func private @opsmith_gpu_buffer(%state: !llvm.ptr, %index: i64) -> (!llvm.ptr, !llvm.ptr, i64) {
  %counts:4 = func.call @opsmith_gpu_counts() : () -> (i64, i64, i64, i64)
  %sizes = func.call @opsmith_gpu_buffer_bytes() : () -> !llvm.ptr
  %host_field = llvm.getelementptr %state[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %field = llvm.getelementptr %host_field[%counts#1] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %data = llvm.load %host_field : !llvm.ptr -> !llvm.ptr
  %bytes = func.call @opsmith_gpu_item(%sizes, %index) : (!llvm.ptr, i64) -> i64
  return %data, %field, %bytes : !llvm.ptr, !llvm.ptr, i64
}

// The address of one of the session's buffers. Its next call may be on any stream, so this one waits.
func.func private @opsmith_gpu_resident(%context: !llvm.ptr, %state: !llvm.ptr, %index: i64) -> !llvm.ptr {
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %data, %field, %bytes = func.call @opsmith_gpu_buffer(%state, %index) : (!llvm.ptr, i64) -> (!llvm.ptr, !llvm.ptr, i64)
  %old = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %is_missing = llvm.icmp "eq" %old, %null : !llvm.ptr
  scf.if %is_missing {
    %queue, %device, %stream = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
    %new = func.call @opsmith_gpu_upload(%queue, %device, %data, %bytes, %stream)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
    %busy_field = llvm.getelementptr %queue[0, 5] : (!llvm.ptr) -> !llvm.ptr, !queue
    llvm.store %new, %field : !llvm.ptr, !llvm.ptr
    llvm.store %true, %busy_field : i1, !llvm.ptr
  }
  func.call @opsmith_gpu_insist(%context, %true) : (!llvm.ptr, i1) -> ()
  %address = llvm.load %field : !llvm.ptr -> !llvm.ptr
  return %address : !llvm.ptr
}

// Makes the finished output in the slot `own` one of the session's buffers, whose memory the slot gets.
func.func private @opsmith_gpu_replace(%context: !llvm.ptr, %state: !llvm.ptr, %index: i64, %own: i64) {
  %data, %field, %bytes = func.call @opsmith_gpu_buffer(%state, %index) : (!llvm.ptr, i64) -> (!llvm.ptr, !llvm.ptr, i64)
  %least = arith.constant 16 : i64
  %slot = func.call @opsmith_gpu_slot(%context, %own) : (!llvm.ptr, i64) -> !llvm.ptr
  %capacity_field = llvm.getelementptr %slot[0, 1] : (!llvm.ptr) -> !llvm.ptr, !slot
  %capacity = arith.maxui %bytes, %least : i64
  %old = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %new = llvm.load %slot : !llvm.ptr -> !llvm.ptr
  llvm.store %new, %field : !llvm.ptr, !llvm.ptr
  llvm.store %old, %slot : !llvm.ptr, !llvm.ptr
  llvm.store %capacity, %capacity_field : i64, !llvm.ptr
  return
}

// For each buffer that is on the device, `action` 0 brings the host's copy up to date, 1 does the
// reverse, and 2 frees it. If the reverse fails, the buffers are freed too, and the host's count.
func.func private @opsmith_gpu_move_state(%pool: !llvm.ptr, %state: !llvm.ptr, %action: i64, %text: !llvm.ptr) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %fault = llvm.alloca %one x !fault : (i64) -> !llvm.ptr
  %device, %before, %is_here = func.call @opsmith_gpu_enter(%fault, %pool) : (!llvm.ptr, !llvm.ptr) -> (!llvm.ptr, !llvm.ptr, i1)
  scf.if %is_here {
    %counts:4 = func.call @opsmith_gpu_counts() : () -> (i64, i64, i64, i64)
    %stream = func.call @opsmith_gpu_own_stream() : () -> !llvm.ptr
    %fetches = arith.cmpi eq, %action, %zero : i64
    %discards = arith.cmpi eq, %action, %two : i64
    %copied = arith.select %discards, %zero, %counts#1 : i64
    scf.for %index = %zero to %copied step %one : i64 {
      %data, %field, %bytes = func.call @opsmith_gpu_buffer(%state, %index) : (!llvm.ptr, i64) -> (!llvm.ptr, !llvm.ptr, i64)
      %address = llvm.load %field : !llvm.ptr -> !llvm.ptr
      %is_there = llvm.icmp "ne" %address, %null : !llvm.ptr
      scf.if %is_there {
        %to = llvm.select %fetches, %data, %address : i1, !llvm.ptr
        %from = llvm.select %fetches, %address, %data : i1, !llvm.ptr
        func.call @opsmith_device_copy(%fault, %device, %to, %from, %bytes, %stream)
          : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
        func.call @opsmith_device_wait(%fault, %device, %stream) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
      }
    }
    %is_sound = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
    %is_current = arith.ori %is_sound, %fetches : i1
    %is_wanted = arith.xori %discards, %true : i1
    %is_kept = arith.andi %is_current, %is_wanted : i1
    %freed = arith.select %is_kept, %zero, %counts#1 : i64
    scf.for %index = %zero to %freed step %one : i64 {
      %data, %field, %bytes = func.call @opsmith_gpu_buffer(%state, %index) : (!llvm.ptr, i64) -> (!llvm.ptr, !llvm.ptr, i64)
      func.call @opsmith_gpu_free(%fault, %device, %field) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    }
    func.call @opsmith_device_leave(%fault, %device, %before) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  %status = func.call @opsmith_gpu_report(%fault, %text) : (!llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
}
