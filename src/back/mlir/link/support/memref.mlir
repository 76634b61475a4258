// The one model behind the memref functions. The first call creates it, and it ends with the
// program or the library.

llvm.func @atexit(!llvm.ptr) -> i32
llvm.func @pthread_mutex_lock(!llvm.ptr) -> i32
llvm.func @pthread_mutex_unlock(!llvm.ptr) -> i32
func.func private @opsmith_library_create(!llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_library_run(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_library_seed(!llvm.ptr, i64)
func.func private @opsmith_library_begin_repair(!llvm.ptr) -> i1
func.func private @opsmith_library_end_repair(!llvm.ptr)
func.func private @opsmith_library_destroy(!llvm.ptr)
func.func private @opsmith_library_last_error() -> !llvm.ptr

// As in tensors.mlir.
!tensor = !llvm.struct<(ptr, i32, i32, i32, i32, ptr, ptr, i64)>
// the model, the calls in progress, a mutex, the owner word
!shared = !llvm.struct<(ptr, i64, array<8 x i64>, i64)>
llvm.mlir.global internal @opsmith_shared(dense<0> : tensor<11xi64>) : !llvm.array<11 x i64>

// A forked child has none of its parent's calls in progress, and nobody holds its mutex.
func.func private @opsmith_library_lock() {
  %shared = llvm.mlir.addressof @opsmith_shared : !llvm.ptr
  %calls = llvm.getelementptr %shared[0, 1] : (!llvm.ptr) -> !llvm.ptr, !shared
  %mutex = llvm.getelementptr %shared[0, 2] : (!llvm.ptr) -> !llvm.ptr, !shared
  %owner = llvm.getelementptr %shared[0, 3] : (!llvm.ptr) -> !llvm.ptr, !shared
  %must_repair = func.call @opsmith_library_begin_repair(%owner) : (!llvm.ptr) -> i1
  scf.if %must_repair {
    %idle = llvm.mlir.zero : !llvm.array<9 x i64>
    llvm.store %idle, %calls : !llvm.array<9 x i64>, !llvm.ptr
    func.call @opsmith_library_end_repair(%owner) : (!llvm.ptr) -> ()
  }
  %0 = llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  return
}

// Another thread may still be in a call when the program ends. The model is then left alone.
llvm.func internal @opsmith_library_finish() {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %shared = llvm.mlir.addressof @opsmith_shared : !llvm.ptr
  %calls_field = llvm.getelementptr %shared[0, 1] : (!llvm.ptr) -> !llvm.ptr, !shared
  %mutex = llvm.getelementptr %shared[0, 2] : (!llvm.ptr) -> !llvm.ptr, !shared
  func.call @opsmith_library_lock() : () -> ()
  %calls = llvm.load %calls_field atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %is_idle = arith.cmpi eq, %calls, %zero : i64
  scf.if %is_idle {
    %model = llvm.load %shared : !llvm.ptr -> !llvm.ptr
    func.call @opsmith_library_destroy(%model) : (!llvm.ptr) -> ()
    llvm.store %null, %shared : !llvm.ptr, !llvm.ptr
  }
  %1 = llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  llvm.return
}

// Starts a call, and gives the model or null. There is no status to return, so the last error is
// empty unless the call fails.
func.func private @opsmith_library_enter() -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %end = arith.constant 0 : i8
  %null = llvm.mlir.zero : !llvm.ptr
  %shared = llvm.mlir.addressof @opsmith_shared : !llvm.ptr
  %calls = llvm.getelementptr %shared[0, 1] : (!llvm.ptr) -> !llvm.ptr, !shared
  %mutex = llvm.getelementptr %shared[0, 2] : (!llvm.ptr) -> !llvm.ptr, !shared
  %error = func.call @opsmith_library_last_error() : () -> !llvm.ptr
  llvm.store %end, %error : i8, !llvm.ptr
  func.call @opsmith_library_lock() : () -> ()
  %old = llvm.load %shared : !llvm.ptr -> !llvm.ptr
  %is_first = llvm.icmp "eq" %old, %null : !llvm.ptr
  scf.if %is_first {
    %1 = func.call @opsmith_library_create(%null, %shared) : (!llvm.ptr, !llvm.ptr) -> i32
  }
  %model = llvm.load %shared : !llvm.ptr -> !llvm.ptr
  %exists = llvm.icmp "ne" %model, %null : !llvm.ptr
  %is_new = arith.andi %is_first, %exists : i1
  scf.if %is_new {
    %finish = llvm.mlir.addressof @opsmith_library_finish : !llvm.ptr
    %2 = llvm.call @atexit(%finish) : (!llvm.ptr) -> i32
  }
  %3 = llvm.atomicrmw add %calls, %one acq_rel : !llvm.ptr, i64
  %4 = llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  return %model : !llvm.ptr
}

func.func private @opsmith_library_leave() {
  %one = arith.constant 1 : i64
  %shared = llvm.mlir.addressof @opsmith_shared : !llvm.ptr
  %calls = llvm.getelementptr %shared[0, 1] : (!llvm.ptr) -> !llvm.ptr, !shared
  %0 = llvm.atomicrmw sub %calls, %one acq_rel : !llvm.ptr, i64
  return
}

func.func private @opsmith_library_call(%inputs: !llvm.ptr, %outputs: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %model = func.call @opsmith_library_enter() : () -> !llvm.ptr
  %exists = llvm.icmp "ne" %model, %null : !llvm.ptr
  scf.if %exists {
    %0 = func.call @opsmith_library_run(%model, %inputs, %outputs) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  }
  func.call @opsmith_library_leave() : () -> ()
  return
}

func.func private @opsmith_library_seed_shared(%seed: i64) {
  %model = func.call @opsmith_library_enter() : () -> !llvm.ptr
  func.call @opsmith_library_seed(%model, %seed) : (!llvm.ptr, i64) -> ()
  func.call @opsmith_library_leave() : () -> ()
  return
}

// Describes a memref as a DLPack tensor, which shares its sizes and strides.
func.func private @opsmith_library_describe(%tensor: !llvm.ptr, %memref: !llvm.ptr, %rank: i32,
                                            %dtype: i32, %element: i64) {
  %kDLCPU = arith.constant 1 : i32
  %data_field = llvm.getelementptr %memref[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %offset_field = llvm.getelementptr %memref[2] : (!llvm.ptr) -> !llvm.ptr, i64
  %sizes = llvm.getelementptr %memref[3] : (!llvm.ptr) -> !llvm.ptr, i64
  %strides = llvm.getelementptr %sizes[%rank] : (!llvm.ptr, i32) -> !llvm.ptr, i64
  %data = llvm.load %data_field : !llvm.ptr -> !llvm.ptr
  %offset = llvm.load %offset_field : !llvm.ptr -> i64
  %bytes = arith.muli %offset, %element : i64
  %0 = llvm.mlir.zero : !tensor
  %1 = llvm.insertvalue %data, %0[0] : !tensor
  %2 = llvm.insertvalue %kDLCPU, %1[1] : !tensor
  %3 = llvm.insertvalue %rank, %2[3] : !tensor
  %4 = llvm.insertvalue %dtype, %3[4] : !tensor
  %5 = llvm.insertvalue %sizes, %4[5] : !tensor
  %6 = llvm.insertvalue %strides, %5[6] : !tensor
  %7 = llvm.insertvalue %bytes, %6[7] : !tensor
  llvm.store %7, %tensor : !tensor, !llvm.ptr
  return
}
