// How many threads a library uses unless it is told.

llvm.func @sched_getaffinity(i32, i64, !llvm.ptr) -> i32
llvm.func @fopen(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
llvm.func @fscanf(!llvm.ptr, !llvm.ptr, ...) -> i32
llvm.func @fclose(!llvm.ptr) -> i32

llvm.mlir.global private constant @opsmith_text_quota_file("/sys/fs/cgroup/cpu.max\00")
llvm.mlir.global private constant @opsmith_text_quota_mode("re\00")
llvm.mlir.global private constant @opsmith_text_quota_format("%ld %ld\00")

// The cores that the CPU affinity allows, or fewer under a container's quota.
func.func private @opsmith_default_threads() -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %words = arith.constant 64 : i64
  %bytes = arith.constant 512 : i64
  %this_thread = arith.constant 0 : i32
  %blank = arith.constant 0 : i8
  %null = llvm.mlir.zero : !llvm.ptr
  %mask = llvm.alloca %words x i64 : (i64) -> !llvm.ptr
  %quota_field = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  %period_field = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  "llvm.intr.memset"(%mask, %blank, %bytes) <{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()
  %0 = llvm.call @sched_getaffinity(%this_thread, %bytes, %mask) : (i32, i64, !llvm.ptr) -> i32
  %allowed = scf.for %index = %zero to %words step %one iter_args(%sum = %zero) -> i64 : i64 {
    %field = llvm.getelementptr %mask[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %word = llvm.load %field : !llvm.ptr -> i64
    %count = llvm.intr.ctpop(%word) : (i64) -> i64
    %next = arith.addi %sum, %count : i64
    scf.yield %next : i64
  }
  // Without a quota the file starts with a word, and the scan leaves these values.
  llvm.store %allowed, %quota_field : i64, !llvm.ptr
  llvm.store %one, %period_field : i64, !llvm.ptr
  %path = llvm.mlir.addressof @opsmith_text_quota_file : !llvm.ptr
  %mode = llvm.mlir.addressof @opsmith_text_quota_mode : !llvm.ptr
  %format = llvm.mlir.addressof @opsmith_text_quota_format : !llvm.ptr
  %file = llvm.call @fopen(%path, %mode) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %is_open = llvm.icmp "ne" %file, %null : !llvm.ptr
  scf.if %is_open {
    %1 = llvm.call @fscanf(%file, %format, %quota_field, %period_field) vararg(!llvm.func<i32 (ptr, ptr, ...)>)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    %2 = llvm.call @fclose(%file) : (!llvm.ptr) -> i32
  }
  %quota = llvm.load %quota_field : !llvm.ptr -> i64
  %period = llvm.load %period_field : !llvm.ptr -> i64
  %divisor = arith.maxsi %period, %one : i64
  %paid = arith.divsi %quota, %divisor : i64
  %fewer = arith.minsi %allowed, %paid : i64
  %threads = arith.maxsi %fewer, %one : i64
  return %threads : i64
}
