// A saved session, in the format that the run-time crate's `abi::state` describes.
//
// The caller's bytes need no alignment.

// magic, version, length, checksum, fingerprint, whether there is a seed, the seed, zero
!header = !llvm.array<8 x i64>

func.func private @opsmith_library_fail(i32, !llvm.ptr) -> i32
func.func private @opsmith_checksum(!llvm.ptr, i64) -> i64
func.func private @opsmith_state_layout() -> (i64, i64, i64)

llvm.mlir.global private constant @opsmith_text_not_saved("these bytes are not a saved session\00")
llvm.mlir.global private constant @opsmith_text_saved_newer("the session was saved in a newer format\00")
llvm.mlir.global private constant @opsmith_text_saved_damaged("the saved session is truncated or damaged\00")
llvm.mlir.global private constant @opsmith_text_saved_other(
  "the session was saved from a model with other buffers\00")

func.func private @opsmith_library_session_size() -> i64 {
  %header_bytes = arith.constant 64 : i64
  %layout:3 = func.call @opsmith_state_layout() : () -> (i64, i64, i64)
  %size = arith.addi %header_bytes, %layout#1 : i64
  return %size : i64
}

func.func private @opsmith_write_saved(%bytes: !llvm.ptr, %memory: !llvm.ptr, %is_seeded: i1, %seed: i64) {
  %MAGIC = arith.constant 0x534854494d53504f : i64
  %VERSION = arith.constant 1 : i64
  %layout:3 = func.call @opsmith_state_layout() : () -> (i64, i64, i64)
  %length = func.call @opsmith_library_session_size() : () -> i64
  %flag = arith.extui %is_seeded : i1 to i64
  %0 = llvm.mlir.zero : !header
  %1 = llvm.insertvalue %MAGIC, %0[0] : !header
  %2 = llvm.insertvalue %VERSION, %1[1] : !header
  %3 = llvm.insertvalue %length, %2[2] : !header
  %4 = llvm.insertvalue %layout#2, %3[4] : !header
  %5 = llvm.insertvalue %flag, %4[5] : !header
  %6 = llvm.insertvalue %seed, %5[6] : !header
  llvm.store %6, %bytes {alignment = 1} : !header, !llvm.ptr
  %rest = llvm.getelementptr %bytes[1] : (!llvm.ptr) -> !llvm.ptr, !header
  "llvm.intr.memcpy"(%rest, %memory, %layout#1) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  %checksum = func.call @opsmith_checksum(%bytes, %length) : (!llvm.ptr, i64) -> i64
  %field = llvm.getelementptr %bytes[0, 3] : (!llvm.ptr) -> !llvm.ptr, !header
  llvm.store %checksum, %field {alignment = 1} : i64, !llvm.ptr
  return
}

// The memory, whether the caller had given a seed, and that seed.
func.func private @opsmith_read_saved(%bytes: !llvm.ptr) -> (!llvm.ptr, i1, i64) {
  %header = llvm.load %bytes {alignment = 1} : !llvm.ptr -> !header
  %flag = llvm.extractvalue %header[5] : !header
  %word = llvm.extractvalue %header[6] : !header
  %seed = arith.muli %word, %flag : i64
  %is_seeded = arith.trunci %flag : i64 to i1
  %memory = llvm.getelementptr %bytes[1] : (!llvm.ptr) -> !llvm.ptr, !header
  return %memory, %is_seeded, %seed : !llvm.ptr, i1, i64
}

func.func private @opsmith_check_saved(%bytes: !llvm.ptr, %size: i64) -> i32 {
  %MAGIC = arith.constant 0x534854494d53504f : i64
  %VERSION = arith.constant 1 : i64
  %header_bytes = arith.constant 64 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %not_saved = llvm.mlir.addressof @opsmith_text_not_saved : !llvm.ptr
  %newer = llvm.mlir.addressof @opsmith_text_saved_newer : !llvm.ptr
  %damaged = llvm.mlir.addressof @opsmith_text_saved_damaged : !llvm.ptr
  %other = llvm.mlir.addressof @opsmith_text_saved_other : !llvm.ptr
  %is_given = llvm.icmp "ne" %bytes, %null : !llvm.ptr
  %is_long = arith.cmpi sge, %size, %header_bytes : i64
  %has_header = arith.andi %is_given, %is_long : i1
  cf.cond_br %has_header, ^magic, ^refuse(%not_saved : !llvm.ptr)
^magic:
  %header = llvm.load %bytes {alignment = 1} : !llvm.ptr -> !header
  %magic = llvm.extractvalue %header[0] : !header
  %is_ours = arith.cmpi eq, %magic, %MAGIC : i64
  cf.cond_br %is_ours, ^version, ^refuse(%not_saved : !llvm.ptr)
^version:
  %version = llvm.extractvalue %header[1] : !header
  %is_known = arith.cmpi eq, %version, %VERSION : i64
  cf.cond_br %is_known, ^length, ^refuse(%newer : !llvm.ptr)
^length:
  %length = llvm.extractvalue %header[2] : !header
  %is_whole = arith.cmpi eq, %length, %size : i64
  cf.cond_br %is_whole, ^sum, ^refuse(%damaged : !llvm.ptr)
^sum:
  %checksum = llvm.extractvalue %header[3] : !header
  %sum = func.call @opsmith_checksum(%bytes, %size) : (!llvm.ptr, i64) -> i64
  %is_intact = arith.cmpi eq, %sum, %checksum : i64
  cf.cond_br %is_intact, ^flags, ^refuse(%damaged : !llvm.ptr)
^flags:
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %flag = llvm.extractvalue %header[5] : !header
  %spare = llvm.extractvalue %header[7] : !header
  %is_flag = arith.cmpi ule, %flag, %one : i64
  %is_zero = arith.cmpi eq, %spare, %zero : i64
  %are_known = arith.andi %is_flag, %is_zero : i1
  cf.cond_br %are_known, ^layout, ^refuse(%damaged : !llvm.ptr)
^layout:
  %own:3 = func.call @opsmith_state_layout() : () -> (i64, i64, i64)
  %own_size = func.call @opsmith_library_session_size() : () -> i64
  %fingerprint = llvm.extractvalue %header[4] : !header
  %is_alike = arith.cmpi eq, %fingerprint, %own#2 : i64
  %is_as_long = arith.cmpi eq, %size, %own_size : i64
  %suits = arith.andi %is_alike, %is_as_long : i1
  cf.cond_br %suits, ^done, ^refuse(%other : !llvm.ptr)
^refuse(%message: !llvm.ptr):
  %BAD_SESSION = arith.constant 7 : i32
  %status = func.call @opsmith_library_fail(%BAD_SESSION, %message) : (i32, !llvm.ptr) -> i32
  return %status : i32
^done:
  %OK = arith.constant 0 : i32
  return %OK : i32
}
