// Memory for a workspace slot: 64-byte aligned, with 256 spare bytes behind it. Slots only grow,
// and growing loses the contents. Null if `bytes` is negative or cannot be had.
// (context, slot, bytes)
func.func private @opsmith_reserve(!llvm.ptr, i64, i64) -> !llvm.ptr
// Gives an output its sizes and returns its memory, which may be the caller's. Null on failure.
// (context, index, sizes)
func.func private @opsmith_output(!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
// Covers [0, count) with calls to function(arguments, begin: i64, end: i64, thread: i64).
// (context, function, arguments, count)
func.func private @opsmith_parallel_for(!llvm.ptr, !llvm.ptr, !llvm.ptr, i64)
// One more than the highest `thread` that `@opsmith_parallel_for` passes.
func.func private @opsmith_threads(!llvm.ptr) -> i64
// Logs the old `values` at `positions` of a buffer that is about to be written in place.
// (context, buffer, positions, values, count, an element's bytes)
func.func private @opsmith_remember(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
