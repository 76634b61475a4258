// Where a library's random numbers start from, as in the run-time crate's `engine::seed`.
//
// A session's `seeded` word is 0 at first, -1 once the caller gave a seed, and else the generation
// that took one from the system. `state` lists the state's data. The caller has the session's turn.

llvm.func @getentropy(!llvm.ptr, i64) -> i32
func.func private @opsmith_library_generation() -> i64
func.func private @opsmith_library_report(i32, !llvm.ptr, !llvm.ptr) -> i32
// The state that takes the seed, and that of the ops with a seed of their own. -1 is none.
func.func private @opsmith_random_state() -> (i64, i64)

llvm.mlir.global private constant @opsmith_text_no_seed("the system gives no random seed: %m\00")

func.func private @opsmith_set_word(%state: !llvm.ptr, %position: i64, %word: i64) {
  %zero = arith.constant 0 : i64
  %exists = arith.cmpi sge, %position, %zero : i64
  scf.if %exists {
    %field = llvm.getelementptr %state[%position] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
    %data = llvm.load %field : !llvm.ptr -> !llvm.ptr
    llvm.store %word, %data : i64, !llvm.ptr
  }
  return
}

func.func private @opsmith_give_seed(%seeded: !llvm.ptr, %state: !llvm.ptr, %seed: i64) {
  %zero = arith.constant 0 : i64
  %GIVEN = arith.constant -1 : i64
  %stream, %calls = func.call @opsmith_random_state() : () -> (i64, i64)
  func.call @opsmith_set_word(%state, %stream, %seed) : (!llvm.ptr, i64, i64) -> ()
  func.call @opsmith_set_word(%state, %calls, %zero) : (!llvm.ptr, i64, i64) -> ()
  llvm.store %GIVEN, %seeded atomic release {alignment = 8} : i64, !llvm.ptr
  return
}

// Takes a seed from the system, unless the caller gave one or this process has done so already.
func.func private @opsmith_ensure_seed(%seeded: !llvm.ptr, %state: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %zero = arith.constant 0 : i64
  %stream, %calls = func.call @opsmith_random_state() : () -> (i64, i64)
  %now = func.call @opsmith_library_generation() : () -> i64
  %then = llvm.load %seeded : !llvm.ptr -> i64
  %draws = arith.cmpi sge, %stream, %zero : i64
  // Compared without sign, the caller's seed is never out of date.
  %is_stale = arith.cmpi ult, %then, %now : i64
  %is_due = arith.andi %draws, %is_stale : i1
  cf.cond_br %is_due, ^ask, ^done
^ask:
  %bytes = arith.constant 8 : i64
  %field = llvm.getelementptr %state[%stream] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %data = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %verdict = llvm.call @getentropy(%data, %bytes) : (!llvm.ptr, i64) -> i32
  %succeeded = arith.cmpi eq, %verdict, %OK : i32
  cf.cond_br %succeeded, ^note, ^refused
^refused:
  %CHECK_FAILED = arith.constant 3 : i32
  %format = llvm.mlir.addressof @opsmith_text_no_seed : !llvm.ptr
  %status = func.call @opsmith_library_report(%CHECK_FAILED, %format, %format) : (i32, !llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
^note:
  llvm.store %now, %seeded : i64, !llvm.ptr
  cf.br ^done
^done:
  return %OK : i32
}
