// What an AArch64 CPU can do, as the words that `library::cpu` numbers.

llvm.func @getauxval(i64) -> i64

func.func private @opsmith_library_read_cpu(%words: !llvm.ptr) {
  %AT_HWCAP = arith.constant 16 : i64
  %AT_HWCAP2 = arith.constant 26 : i64
  %first = llvm.call @getauxval(%AT_HWCAP) : (i64) -> i64
  %second = llvm.call @getauxval(%AT_HWCAP2) : (i64) -> i64
  %field = llvm.getelementptr %words[1] : (!llvm.ptr) -> !llvm.ptr, i64
  llvm.store %first, %words : i64, !llvm.ptr
  llvm.store %second, %field : i64, !llvm.ptr
  return
}
