// How many threads a library uses unless it is told.

llvm.func @sched_getaffinity(i32, i64, !llvm.ptr) -> i32
func.func private @opsmith_quota() -> i64

// The cores that the CPU affinity allows, or fewer under a container's quota.
func.func private @opsmith_default_threads() -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %words = arith.constant 64 : i64
  %bytes = arith.constant 512 : i64
  %this_thread = arith.constant 0 : i32
  %blank = arith.constant 0 : i8
  %mask = llvm.alloca %words x i64 : (i64) -> !llvm.ptr
  "llvm.intr.memset"(%mask, %blank, %bytes) <{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()
  %0 = llvm.call @sched_getaffinity(%this_thread, %bytes, %mask) : (i32, i64, !llvm.ptr) -> i32
  %allowed = scf.for %index = %zero to %words step %one iter_args(%sum = %zero) -> i64 : i64 {
    %field = llvm.getelementptr %mask[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %word = llvm.load %field : !llvm.ptr -> i64
    %count = llvm.intr.ctpop(%word) : (i64) -> i64
    %next = arith.addi %sum, %count : i64
    scf.yield %next : i64
  }
  %paid = func.call @opsmith_quota() : () -> i64
  %fewer = arith.minui %allowed, %paid : i64
  %threads = arith.maxsi %fewer, %one : i64
  return %threads : i64
}
