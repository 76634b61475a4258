// What an x86-64 CPU can do, as the words that `library::cpu` numbers.

!registers = !llvm.struct<(i32, i32, i32, i32)>

// Stores EAX, EBX, ECX and EDX of a leaf as four words, which are zero if the CPU lacks the leaf.
func.func private @opsmith_library_cpuid(%leaf: i32, %subleaf: i32, %words: !llvm.ptr) {
  %zero = arith.constant 0 : i32
  %extended = arith.constant 0x80000000 : i32
  %family = arith.andi %leaf, %extended : i32
  %limits = llvm.inline_asm "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}" %family, %zero : (i32, i32) -> !registers
  %found = llvm.inline_asm "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}" %leaf, %subleaf : (i32, i32) -> !registers
  %highest = llvm.extractvalue %limits[0] : !registers
  %exists = arith.cmpi ule, %leaf, %highest : i32
  %none = llvm.mlir.zero : !registers
  %answer = llvm.select %exists, %found, %none : i1, !registers
  llvm.store %answer, %words : !registers, !llvm.ptr
  return
}

func.func private @opsmith_library_read_cpu(%words: !llvm.ptr) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c7 = arith.constant 7 : i32
  %extended = arith.constant 0x80000001 : i32
  %second = llvm.getelementptr %words[4] : (!llvm.ptr) -> !llvm.ptr, i32
  %third = llvm.getelementptr %words[8] : (!llvm.ptr) -> !llvm.ptr, i32
  %fourth = llvm.getelementptr %words[12] : (!llvm.ptr) -> !llvm.ptr, i32
  %last = llvm.getelementptr %words[16] : (!llvm.ptr) -> !llvm.ptr, i32
  func.call @opsmith_library_cpuid(%c1, %c0, %words) : (i32, i32, !llvm.ptr) -> ()
  func.call @opsmith_library_cpuid(%c7, %c0, %second) : (i32, i32, !llvm.ptr) -> ()
  func.call @opsmith_library_cpuid(%c7, %c1, %third) : (i32, i32, !llvm.ptr) -> ()
  func.call @opsmith_library_cpuid(%extended, %c0, %fourth) : (i32, i32, !llvm.ptr) -> ()
  // XCR0 says which registers the system saves. Reading it faults unless OSXSAVE is set.
  %OSXSAVE = arith.constant 0x08000000 : i32
  %field = llvm.getelementptr %words[2] : (!llvm.ptr) -> !llvm.ptr, i32
  %flags = llvm.load %field : !llvm.ptr -> i32
  %flag = arith.andi %flags, %OSXSAVE : i32
  %can_read = arith.cmpi ne, %flag, %c0 : i32
  llvm.store %c0, %last : i32, !llvm.ptr
  scf.if %can_read {
    %saved = llvm.inline_asm has_side_effects "xgetbv", "={ax},{cx},~{dx}" %c0 : (i32) -> i32
    llvm.store %saved, %last : i32, !llvm.ptr
  }
  return
}
