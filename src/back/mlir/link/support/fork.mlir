// Tells a forked child from its parent, as the run-time crate's `engine::fork` does.
//
// A child has only the thread that forked, and whatever the others held stays held. So a thing with
// locks has an owner word: the generation that it is fit for, or its negative during a repair.

llvm.func @pthread_atfork(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @sched_yield() -> i32

llvm.mlir.global internal @opsmith_generation(1 : i64) : i64
llvm.mlir.global internal @opsmith_is_watching(0 : i32) : i32

llvm.func internal @opsmith_library_count_fork() {
  %one = arith.constant 1 : i64
  %generation = llvm.mlir.addressof @opsmith_generation : !llvm.ptr
  %0 = llvm.atomicrmw add %generation, %one monotonic : !llvm.ptr, i64
  llvm.return
}

// Greater in a child than in its parent. Threads that race here add a handler each, harmlessly.
func.func private @opsmith_library_generation() -> i64 {
  %zero = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %flag = llvm.mlir.addressof @opsmith_is_watching : !llvm.ptr
  %watching = llvm.load %flag atomic acquire {alignment = 4} : !llvm.ptr -> i32
  %is_first = arith.cmpi eq, %watching, %zero : i32
  scf.if %is_first {
    %handler = llvm.mlir.addressof @opsmith_library_count_fork : !llvm.ptr
    %verdict = llvm.call @pthread_atfork(%null, %null, %handler) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    %succeeded = arith.cmpi eq, %verdict, %zero : i32
    %word = arith.extui %succeeded : i1 to i32
    llvm.store %word, %flag atomic release {alignment = 4} : i32, !llvm.ptr
  }
  %generation = llvm.mlir.addressof @opsmith_generation : !llvm.ptr
  %now = llvm.load %generation atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  return %now : i64
}

// True for the first caller in each process, who must end the repair. The others wait for that.
func.func private @opsmith_library_begin_repair(%owner: !llvm.ptr) -> i1 {
  %zero = arith.constant 0 : i64
  %false = arith.constant false
  %now = func.call @opsmith_library_generation() : () -> i64
  %repairing = arith.subi %zero, %now : i64
  cf.br ^look
^look:
  %seen = llvm.load %owner atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %is_fit = arith.cmpi eq, %seen, %now : i64
  cf.cond_br %is_fit, ^done(%false : i1), ^unfit
^unfit:
  %is_taken = arith.cmpi eq, %seen, %repairing : i64
  cf.cond_br %is_taken, ^wait, ^claim
^claim:
  %outcome = llvm.cmpxchg %owner, %seen, %repairing acquire monotonic : !llvm.ptr, i64
  %is_ours = llvm.extractvalue %outcome[1] : !llvm.struct<(i64, i1)>
  cf.cond_br %is_ours, ^done(%is_ours : i1), ^wait
^wait:
  %0 = llvm.call @sched_yield() : () -> i32
  cf.br ^look
^done(%must_repair: i1):
  return %must_repair : i1
}

func.func private @opsmith_library_end_repair(%owner: !llvm.ptr) {
  %now = func.call @opsmith_library_generation() : () -> i64
  llvm.store %now, %owner atomic release {alignment = 8} : i64, !llvm.ptr
  return
}
