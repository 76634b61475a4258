// Reads a weights file, and checks it against the code. The run-time crate's `abi::weights` has the format.
//
// A mapping of the file would change when the file does, and raise SIGBUS once it is shorter.

llvm.func @open(!llvm.ptr, i32, ...) -> i32
llvm.func @close(i32) -> i32
llvm.func @lseek(i32, i64, i32) -> i64
llvm.func @pread(i32, !llvm.ptr, i64, i64) -> i64
llvm.func @mmap(!llvm.ptr, i64, i32, i32, i32, i64) -> !llvm.ptr
llvm.func @madvise(!llvm.ptr, i64, i32) -> i32
llvm.func @snprintf(!llvm.ptr, i64, !llvm.ptr, ...) -> i32
llvm.func @munmap(!llvm.ptr, i64) -> i32
func.func private @opsmith_library_report(i32, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_header_words() -> !llvm.ptr

// The header that the code was compiled with: magic, version, length, checksum. It is data, so that
// code from the cache can be given the checksum of other weights.
func.func private @opsmith_weight_header() -> (i64, i64, i64, i64) {
  %words = func.call @opsmith_header_words() : () -> !llvm.ptr
  %header = llvm.load volatile %words : !llvm.ptr -> !llvm.array<4 x i64>
  %magic = llvm.extractvalue %header[0] : !llvm.array<4 x i64>
  %version = llvm.extractvalue %header[1] : !llvm.array<4 x i64>
  %length = llvm.extractvalue %header[2] : !llvm.array<4 x i64>
  %checksum = llvm.extractvalue %header[3] : !llvm.array<4 x i64>
  return %magic, %version, %length, %checksum : i64, i64, i64, i64
}

llvm.mlir.global private constant @opsmith_text_unreadable("%s: cannot read the weights: %m\00")
llvm.mlir.global private constant @opsmith_text_not_weights("%s: this is not an opsmith weights file\00")
llvm.mlir.global private constant @opsmith_text_version("%s: the weights file has another format version\00")
llvm.mlir.global private constant @opsmith_text_foreign(
  "%s: these weights were not compiled together with this code\00")
llvm.mlir.global private constant @opsmith_text_length("%s: the weights file is cut short or too long\00")
llvm.mlir.global private constant @opsmith_text_waiting("%s.%016lx\00")
llvm.mlir.global private constant @opsmith_text_corrupt("%s: the weights file is corrupt\00")

// On success, stores the memory in `result`. While a library is being replaced, or if that was cut
// short, its weights wait under another name: see `package::replace`. They may arrive meanwhile.
func.func private @opsmith_map_weights(%path: !llvm.ptr, %result: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %room = arith.constant 4128 : i64
  %format = llvm.mlir.addressof @opsmith_text_waiting : !llvm.ptr
  %waiting = llvm.alloca %room x i8 : (i64) -> !llvm.ptr
  %first = func.call @opsmith_read_weights(%path, %result) : (!llvm.ptr, !llvm.ptr) -> i32
  %is_there = arith.cmpi eq, %first, %OK : i32
  cf.cond_br %is_there, ^done(%OK : i32), ^elsewhere
^elsewhere:
  %header:4 = func.call @opsmith_weight_header() : () -> (i64, i64, i64, i64)
  %0 = llvm.call @snprintf(%waiting, %room, %format, %path, %header#3) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64) -> i32
  %second = func.call @opsmith_read_weights(%waiting, %result) : (!llvm.ptr, !llvm.ptr) -> i32
  %is_waiting = arith.cmpi eq, %second, %OK : i32
  cf.cond_br %is_waiting, ^done(%OK : i32), ^again
^again:
  %third = func.call @opsmith_read_weights(%path, %result) : (!llvm.ptr, !llvm.ptr) -> i32
  cf.br ^done(%third : i32)
^done(%status: i32):
  return %status : i32
}

func.func private @opsmith_read_weights(%path: !llvm.ptr, %result: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %BAD_WEIGHTS = arith.constant 6 : i32
  %zero = arith.constant 0 : i32
  // O_RDONLY | O_NONBLOCK | O_CLOEXEC, so that a pipe is refused and not waited for.
  %flags = arith.constant 0x80800 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %unreadable = llvm.mlir.addressof @opsmith_text_unreadable : !llvm.ptr
  %file = llvm.call @open(%path, %flags) vararg(!llvm.func<i32 (ptr, i32, ...)>) : (!llvm.ptr, i32) -> i32
  %is_open = arith.cmpi sge, %file, %zero : i32
  %fault = scf.if %is_open -> !llvm.ptr {
    %found = func.call @opsmith_weight_fault(%file, %result) : (i32, !llvm.ptr) -> !llvm.ptr
    scf.yield %found : !llvm.ptr
  } else {
    scf.yield %unreadable : !llvm.ptr
  }
  // Reported before the file is closed, while `errno` still holds the cause.
  %failed = llvm.icmp "ne" %fault, %null : !llvm.ptr
  scf.if %failed {
    %0 = func.call @opsmith_library_report(%BAD_WEIGHTS, %fault, %path) : (i32, !llvm.ptr, !llvm.ptr) -> i32
    %mapping = llvm.load %result : !llvm.ptr -> !llvm.ptr
    llvm.store %null, %result : !llvm.ptr, !llvm.ptr
    %is_mapped = llvm.icmp "ne" %mapping, %null : !llvm.ptr
    scf.if %is_mapped {
      func.call @opsmith_unmap_weights(%mapping) : (!llvm.ptr) -> ()
    }
  }
  scf.if %is_open {
    %1 = llvm.call @close(%file) : (i32) -> i32
  }
  %status = arith.select %failed, %BAD_WEIGHTS, %OK : i32
  return %status : i32
}

// The format of the message that says what is wrong with an open file, or null.
func.func private @opsmith_weight_fault(%file: i32, %result: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %header_bytes = arith.constant 32 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %unreadable = llvm.mlir.addressof @opsmith_text_unreadable : !llvm.ptr
  %not_weights = llvm.mlir.addressof @opsmith_text_not_weights : !llvm.ptr
  %other_version = llvm.mlir.addressof @opsmith_text_version : !llvm.ptr
  %foreign = llvm.mlir.addressof @opsmith_text_foreign : !llvm.ptr
  %wrong_length = llvm.mlir.addressof @opsmith_text_length : !llvm.ptr
  %corrupt = llvm.mlir.addressof @opsmith_text_corrupt : !llvm.ptr
  %buffer = llvm.alloca %one x !llvm.array<4 x i64> : (i64) -> !llvm.ptr
  %magic, %version, %length, %checksum = func.call @opsmith_weight_header() : () -> (i64, i64, i64, i64)
  %read = llvm.call @pread(%file, %buffer, %header_bytes, %zero) : (i32, !llvm.ptr, i64, i64) -> i64
  %is_readable = arith.cmpi sge, %read, %zero : i64
  cf.cond_br %is_readable, ^whole, ^done(%unreadable : !llvm.ptr)
^whole:
  %is_whole = arith.cmpi eq, %read, %header_bytes : i64
  cf.cond_br %is_whole, ^magic, ^done(%not_weights : !llvm.ptr)
^magic:
  %header = llvm.load %buffer : !llvm.ptr -> !llvm.array<4 x i64>
  %its_magic = llvm.extractvalue %header[0] : !llvm.array<4 x i64>
  %its_version = llvm.extractvalue %header[1] : !llvm.array<4 x i64>
  %its_length = llvm.extractvalue %header[2] : !llvm.array<4 x i64>
  %its_checksum = llvm.extractvalue %header[3] : !llvm.array<4 x i64>
  %is_weights = arith.cmpi eq, %its_magic, %magic : i64
  cf.cond_br %is_weights, ^version, ^done(%not_weights : !llvm.ptr)
^version:
  %is_current = arith.cmpi eq, %its_version, %version : i64
  cf.cond_br %is_current, ^identity, ^done(%other_version : !llvm.ptr)
^identity:
  %same_length = arith.cmpi eq, %its_length, %length : i64
  %same_checksum = arith.cmpi eq, %its_checksum, %checksum : i64
  %is_ours = arith.andi %same_length, %same_checksum : i1
  cf.cond_br %is_ours, ^length, ^done(%foreign : !llvm.ptr)
^length:
  %SEEK_END = arith.constant 2 : i32
  %end = llvm.call @lseek(%file, %zero, %SEEK_END) : (i32, i64, i32) -> i64
  %is_complete = arith.cmpi eq, %end, %length : i64
  cf.cond_br %is_complete, ^map, ^done(%wrong_length : !llvm.ptr)
^map:
  %READ_WRITE = arith.constant 3 : i32
  %PRIVATE_ANONYMOUS = arith.constant 0x22 : i32
  %no_file = arith.constant -1 : i32
  %MAP_FAILED = arith.constant -1 : i64
  %mapping = llvm.call @mmap(%null, %length, %READ_WRITE, %PRIVATE_ANONYMOUS, %no_file, %zero)
    : (!llvm.ptr, i64, i32, i32, i32, i64) -> !llvm.ptr
  %address = llvm.ptrtoint %mapping : !llvm.ptr to i64
  %is_mapped = arith.cmpi ne, %address, %MAP_FAILED : i64
  cf.cond_br %is_mapped, ^advise, ^done(%unreadable : !llvm.ptr)
^advise:
  llvm.store %mapping, %result : !llvm.ptr, !llvm.ptr
  %MADV_HUGEPAGE = arith.constant 14 : i32
  %ignored = llvm.call @madvise(%mapping, %length, %MADV_HUGEPAGE) : (!llvm.ptr, i64, i32) -> i32
  cf.br ^copy(%zero : i64)
^copy(%copied: i64):
  %place = llvm.getelementptr %mapping[%copied] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %left = arith.subi %length, %copied : i64
  %count = llvm.call @pread(%file, %place, %left, %copied) : (i32, !llvm.ptr, i64, i64) -> i64
  %has_ended = arith.cmpi eq, %count, %zero : i64
  %cause = llvm.select %has_ended, %wrong_length, %unreadable : i1, !llvm.ptr
  %has_more = arith.cmpi sgt, %count, %zero : i64
  cf.cond_br %has_more, ^advance, ^done(%cause : !llvm.ptr)
^advance:
  %total = arith.addi %copied, %count : i64
  %is_copied = arith.cmpi eq, %total, %length : i64
  cf.cond_br %is_copied, ^sum, ^copy(%total : i64)
^sum:
  %sum = func.call @opsmith_checksum(%mapping, %length) : (!llvm.ptr, i64) -> i64
  %is_intact = arith.cmpi eq, %sum, %checksum : i64
  cf.cond_br %is_intact, ^done(%null : !llvm.ptr), ^done(%corrupt : !llvm.ptr)
^done(%fault: !llvm.ptr):
  return %fault : !llvm.ptr
}

// Of the whole words from byte 32 on.
func.func private @opsmith_checksum(%bytes: !llvm.ptr, %length: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %start = arith.constant 32 : i64
  %word = arith.constant 8 : i64
  %whole_words = arith.constant -8 : i64
  %factor = arith.constant 0x9e3779b97f4a7c15 : i64
  %turn = arith.constant 29 : i64
  %end = arith.andi %length, %whole_words : i64
  %sum = scf.for %offset = %start to %end step %word iter_args(%before = %zero) -> i64 : i64 {
    %field = llvm.getelementptr %bytes[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %value = llvm.load %field {alignment = 1} : !llvm.ptr -> i64
    %mixed = arith.xori %before, %value : i64
    %spread = arith.muli %mixed, %factor : i64
    %after = llvm.intr.fshl(%spread, %spread, %turn) : (i64, i64, i64) -> i64
    scf.yield %after : i64
  }
  return %sum : i64
}

func.func private @opsmith_unmap_weights(%mapping: !llvm.ptr) {
  %header:4 = func.call @opsmith_weight_header() : () -> (i64, i64, i64, i64)
  %0 = llvm.call @munmap(%mapping, %header#2) : (!llvm.ptr, i64) -> i32
  return
}
