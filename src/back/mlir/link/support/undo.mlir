// Takes back what a call wrote in place, so that a call which fails changes nothing.
//
// Before each such write, the call lists the positions that it will write and their old values.

// the record before, the buffer, the positions (-1 is none), their values, their count, an element's bytes
!record = !llvm.struct<(ptr, ptr, ptr, ptr, i64, i64)>

func.func private @opsmith_undo_log(!llvm.ptr) -> !llvm.ptr

// The record goes in the spare bytes that end the positions' slot. The fences keep it whole before
// it counts, and counted before the write, as a forked child sees memory.
func.func private @opsmith_remember(%context: !llvm.ptr, %buffer: !llvm.ptr, %positions: !llvm.ptr,
                                    %values: !llvm.ptr, %count: i64, %element: i64) {
  %record = llvm.getelementptr %positions[%count] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %log = func.call @opsmith_undo_log(%context) : (!llvm.ptr) -> !llvm.ptr
  %before = llvm.load %log : !llvm.ptr -> !llvm.ptr
  %0 = llvm.mlir.poison : !record
  %1 = llvm.insertvalue %before, %0[0] : !record
  %2 = llvm.insertvalue %buffer, %1[1] : !record
  %3 = llvm.insertvalue %positions, %2[2] : !record
  %4 = llvm.insertvalue %values, %3[3] : !record
  %5 = llvm.insertvalue %count, %4[4] : !record
  %6 = llvm.insertvalue %element, %5[5] : !record
  llvm.store %6, %record : !record, !llvm.ptr
  llvm.fence release
  llvm.store %record, %log atomic monotonic {alignment = 8} : !llvm.ptr, !llvm.ptr
  llvm.fence release
  return
}

// Puts the old values back, the latest first. Doing it again does no harm.
func.func private @opsmith_undo(%context: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %log = func.call @opsmith_undo_log(%context) : (!llvm.ptr) -> !llvm.ptr
  %latest = llvm.load %log : !llvm.ptr -> !llvm.ptr
  cf.br ^look(%latest : !llvm.ptr)
^look(%current: !llvm.ptr):
  %is_record = llvm.icmp "ne" %current, %null : !llvm.ptr
  cf.cond_br %is_record, ^restore, ^done
^restore:
  %record = llvm.load %current : !llvm.ptr -> !record
  %before = llvm.extractvalue %record[0] : !record
  %buffer = llvm.extractvalue %record[1] : !record
  %positions = llvm.extractvalue %record[2] : !record
  %values = llvm.extractvalue %record[3] : !record
  %count = llvm.extractvalue %record[4] : !record
  %element = llvm.extractvalue %record[5] : !record
  scf.for %index = %zero to %count step %one : i64 {
    %field = llvm.getelementptr %positions[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %position = llvm.load %field : !llvm.ptr -> i64
    %was_written = arith.cmpi sge, %position, %zero : i64
    scf.if %was_written {
      %to_offset = arith.muli %position, %element : i64
      %from_offset = arith.muli %index, %element : i64
      %to = llvm.getelementptr %buffer[%to_offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
      %from = llvm.getelementptr %values[%from_offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
      "llvm.intr.memcpy"(%to, %from, %element) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
    }
  }
  cf.br ^look(%before : !llvm.ptr)
^done:
  llvm.fence release
  llvm.store %null, %log atomic monotonic {alignment = 8} : !llvm.ptr, !llvm.ptr
  return
}
