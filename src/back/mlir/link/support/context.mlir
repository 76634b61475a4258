// A call's context: its workspace and its outputs. It belongs to one call at a time.

// pool, weights, state, results, slots, slot count, workspace slot count, the mark (see
// entry/dispatch.rs), the notes (sizes that a message may give), the undo log's latest record, and
// for a GPU the queue and the stream that the caller gave, or null
!context = !llvm.struct<(ptr, ptr, ptr, ptr, ptr, i64, i64, i64, ptr, ptr, ptr, ptr)>
// data, capacity in bytes
!slot = !llvm.struct<(ptr, i64)>
// data, bytes (the capacity until the output is made), sizes, rank, bytes per element
!result = !llvm.struct<(ptr, i64, ptr, i64, i64)>

llvm.func @calloc(i64, i64) -> !llvm.ptr
llvm.func @aligned_alloc(i64, i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @madvise(!llvm.ptr, i64, i32) -> i32

// Each output has a slot after the workspace's, for when the caller gives it no memory.
func.func private @opsmith_create_context(%pool: !llvm.ptr, %weights: !llvm.ptr,
                                          %workspace: i64, %outputs: i64, %note_count: i64) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %header_bytes = arith.constant 96 : i64
  %slot_bytes = arith.constant 16 : i64
  %result_bytes = arith.constant 40 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %count = arith.addi %workspace, %outputs : i64
  %all_slots = arith.muli %count, %slot_bytes : i64
  %all_results = arith.muli %outputs, %result_bytes : i64
  %results_start = arith.addi %header_bytes, %all_slots : i64
  %notes_start = arith.addi %results_start, %all_results : i64
  %note_bytes = arith.constant 8 : i64
  %all_notes = arith.muli %note_count, %note_bytes : i64
  %bytes = arith.addi %notes_start, %all_notes : i64
  %context = llvm.call @calloc(%one, %bytes) : (i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %context, %null : !llvm.ptr
  scf.if %made {
    %slots = llvm.getelementptr %context[1] : (!llvm.ptr) -> !llvm.ptr, !context
    %results = llvm.getelementptr %context[%results_start] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %0 = llvm.mlir.zero : !context
    %1 = llvm.insertvalue %pool, %0[0] : !context
    %2 = llvm.insertvalue %weights, %1[1] : !context
    %3 = llvm.insertvalue %results, %2[3] : !context
    %4 = llvm.insertvalue %slots, %3[4] : !context
    %5 = llvm.insertvalue %count, %4[5] : !context
    %6 = llvm.insertvalue %workspace, %5[6] : !context
    %notes = llvm.getelementptr %context[%notes_start] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %7 = llvm.insertvalue %notes, %6[8] : !context
    llvm.store %7, %context : !context, !llvm.ptr
  }
  return %context : !llvm.ptr
}

func.func private @opsmith_destroy_context(%context: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %slots = llvm.getelementptr %context[1] : (!llvm.ptr) -> !llvm.ptr, !context
  %count_field = llvm.getelementptr %context[0, 5] : (!llvm.ptr) -> !llvm.ptr, !context
  %count = llvm.load %count_field : !llvm.ptr -> i64
  scf.for %index = %zero to %count step %one : i64 {
    %slot = llvm.getelementptr %slots[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
    %data = llvm.load %slot : !llvm.ptr -> !llvm.ptr
    llvm.call @free(%data) : (!llvm.ptr) -> ()
  }
  llvm.call @free(%context) : (!llvm.ptr) -> ()
  return
}

// Gives the context the state of the session that is about to use it.
func.func private @opsmith_attach(%context: !llvm.ptr, %state: !llvm.ptr) {
  %field = llvm.getelementptr %context[0, 2] : (!llvm.ptr) -> !llvm.ptr, !context
  llvm.store %state, %field : !llvm.ptr, !llvm.ptr
  return
}

func.func private @opsmith_notes(%context: !llvm.ptr) -> !llvm.ptr {
  %field = llvm.getelementptr %context[0, 8] : (!llvm.ptr) -> !llvm.ptr, !context
  %notes = llvm.load %field : !llvm.ptr -> !llvm.ptr
  return %notes : !llvm.ptr
}

func.func private @opsmith_queue_field(%context: !llvm.ptr) -> !llvm.ptr {
  %field = llvm.getelementptr %context[0, 10] : (!llvm.ptr) -> !llvm.ptr, !context
  return %field : !llvm.ptr
}

func.func private @opsmith_stream_field(%context: !llvm.ptr) -> !llvm.ptr {
  %field = llvm.getelementptr %context[0, 11] : (!llvm.ptr) -> !llvm.ptr, !context
  return %field : !llvm.ptr
}

func.func private @opsmith_reserve(%context: !llvm.ptr, %index: i64, %bytes: i64) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %slots = llvm.getelementptr %context[1] : (!llvm.ptr) -> !llvm.ptr, !context
  %slot = llvm.getelementptr %slots[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  %capacity_field = llvm.getelementptr %slot[0, 1] : (!llvm.ptr) -> !llvm.ptr, !slot
  %old = llvm.load %slot : !llvm.ptr -> !llvm.ptr
  // Compared without sign, a negative size is beyond the limit too.
  %limit = arith.constant 0x1000000000000000 : i64
  %absurd = arith.cmpi ugt, %bytes, %limit : i64
  cf.cond_br %absurd, ^done(%null : !llvm.ptr), ^compare
^compare:
  %spare = arith.constant 256 : i64
  %needed = arith.addi %bytes, %spare : i64
  %capacity = llvm.load %capacity_field : !llvm.ptr -> i64
  %fits = arith.cmpi ule, %needed, %capacity : i64
  cf.cond_br %fits, ^done(%old : !llvm.ptr), ^grow
^grow:
  llvm.call @free(%old) : (!llvm.ptr) -> ()
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %line = arith.constant 64 : i64
  %huge_page = arith.constant 0x200000 : i64
  %is_big = arith.cmpi uge, %needed, %huge_page : i64
  %alignment = arith.select %is_big, %huge_page, %line : i64
  %last = arith.subi %needed, %one : i64
  %mask = arith.subi %alignment, %one : i64
  %rounded_last = arith.ori %last, %mask : i64
  %rounded = arith.addi %rounded_last, %one : i64
  %new = llvm.call @aligned_alloc(%alignment, %rounded) : (i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %new, %null : !llvm.ptr
  %new_capacity = arith.select %made, %rounded, %zero : i64
  llvm.store %new, %slot : !llvm.ptr, !llvm.ptr
  llvm.store %new_capacity, %capacity_field : i64, !llvm.ptr
  %advise = arith.andi %made, %is_big : i1
  scf.if %advise {
    %MADV_HUGEPAGE = arith.constant 14 : i32
    %ignored = llvm.call @madvise(%new, %rounded, %MADV_HUGEPAGE) : (!llvm.ptr, i64, i32) -> i32
  }
  cf.br ^done(%new : !llvm.ptr)
^done(%data: !llvm.ptr):
  return %data : !llvm.ptr
}

// The bytes of a dense tensor, or -1 if a size is negative or the product overflows.
func.func private @opsmith_byte_count(%sizes: !llvm.ptr, %rank: i64, %element: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %invalid = arith.constant -1 : i64
  %bytes = scf.for %axis = %zero to %rank step %one iter_args(%product = %element) -> i64 : i64 {
    %field = llvm.getelementptr %sizes[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %size = llvm.load %field : !llvm.ptr -> i64
    %low, %high = arith.mului_extended %product, %size : i64
    %either = arith.ori %product, %size : i64
    %signs = arith.ori %either, %low : i64
    %negative = arith.cmpi slt, %signs, %zero : i64
    %overflows = arith.cmpi ne, %high, %zero : i64
    %bad = arith.ori %negative, %overflows : i1
    %next = arith.select %bad, %invalid, %low : i64
    scf.yield %next : i64
  }
  return %bytes : i64
}

func.func private @opsmith_result(%context: !llvm.ptr, %index: i64) -> !llvm.ptr {
  %field = llvm.getelementptr %context[0, 3] : (!llvm.ptr) -> !llvm.ptr, !context
  %results = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %result = llvm.getelementptr %results[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !result
  return %result : !llvm.ptr
}

// Prepares an output. `data` is null or memory of the shape in `sizes`, which get overwritten.
func.func private @opsmith_offer(%context: !llvm.ptr, %index: i64, %data: !llvm.ptr,
                                 %sizes: !llvm.ptr, %rank: i64, %element: i64) {
  %null = llvm.mlir.zero : !llvm.ptr
  %result = func.call @opsmith_result(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
  %given = llvm.icmp "ne" %data, %null : !llvm.ptr
  %capacity = scf.if %given -> i64 {
    %bytes = func.call @opsmith_byte_count(%sizes, %rank, %element) : (!llvm.ptr, i64, i64) -> i64
    scf.yield %bytes : i64
  } else {
    %none = arith.constant -1 : i64
    scf.yield %none : i64
  }
  %0 = llvm.mlir.poison : !result
  %1 = llvm.insertvalue %data, %0[0] : !result
  %2 = llvm.insertvalue %capacity, %1[1] : !result
  %3 = llvm.insertvalue %sizes, %2[2] : !result
  %4 = llvm.insertvalue %rank, %3[3] : !result
  %5 = llvm.insertvalue %element, %4[4] : !result
  llvm.store %5, %result : !result, !llvm.ptr
  return
}

func.func private @opsmith_output(%context: !llvm.ptr, %index: i64, %sizes: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %result = func.call @opsmith_result(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
  %record = llvm.load %result : !llvm.ptr -> !result
  %offered = llvm.extractvalue %record[0] : !result
  %capacity = llvm.extractvalue %record[1] : !result
  %shape = llvm.extractvalue %record[2] : !result
  %rank = llvm.extractvalue %record[3] : !result
  %element = llvm.extractvalue %record[4] : !result
  %bytes = func.call @opsmith_byte_count(%sizes, %rank, %element) : (!llvm.ptr, i64, i64) -> i64
  %valid = arith.cmpi sge, %bytes, %zero : i64
  %within = arith.cmpi sle, %bytes, %capacity : i64
  %fits = arith.andi %valid, %within : i1
  %data = scf.if %fits -> !llvm.ptr {
    scf.yield %offered : !llvm.ptr
  } else {
    %field = llvm.getelementptr %context[0, 6] : (!llvm.ptr) -> !llvm.ptr, !context
    %workspace = llvm.load %field : !llvm.ptr -> i64
    %slot = arith.addi %workspace, %index : i64
    %own = func.call @opsmith_reserve(%context, %slot, %bytes) : (!llvm.ptr, i64, i64) -> !llvm.ptr
    scf.yield %own : !llvm.ptr
  }
  scf.for %axis = %zero to %rank step %one : i64 {
    %from = llvm.getelementptr %sizes[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %to = llvm.getelementptr %shape[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %size = llvm.load %from : !llvm.ptr -> i64
    llvm.store %size, %to : i64, !llvm.ptr
  }
  %bytes_field = llvm.getelementptr %result[0, 1] : (!llvm.ptr) -> !llvm.ptr, !result
  llvm.store %data, %result : !llvm.ptr, !llvm.ptr
  llvm.store %bytes, %bytes_field : i64, !llvm.ptr
  return %data : !llvm.ptr
}

// Forgets the memory that holds output `index`, which somebody else will free.
func.func private @opsmith_surrender(%context: !llvm.ptr, %index: i64) {
  %field = llvm.getelementptr %context[0, 6] : (!llvm.ptr) -> !llvm.ptr, !context
  %workspace = llvm.load %field : !llvm.ptr -> i64
  %position = arith.addi %workspace, %index : i64
  %slots = llvm.getelementptr %context[1] : (!llvm.ptr) -> !llvm.ptr, !context
  %slot = llvm.getelementptr %slots[%position] : (!llvm.ptr, i64) -> !llvm.ptr, !slot
  %empty = llvm.mlir.zero : !slot
  llvm.store %empty, %slot : !slot, !llvm.ptr
  return
}

// Copies a finished output over the input or buffer that the model wrote to.
func.func private @opsmith_write_back(%context: !llvm.ptr, %index: i64, %destination: !llvm.ptr) {
  %result = func.call @opsmith_result(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
  %bytes_field = llvm.getelementptr %result[0, 1] : (!llvm.ptr) -> !llvm.ptr, !result
  %data = llvm.load %result : !llvm.ptr -> !llvm.ptr
  %bytes = llvm.load %bytes_field : !llvm.ptr -> i64
  "llvm.intr.memcpy"(%destination, %data, %bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  return
}

// Copies a finished output over one of the session's buffers.
func.func private @opsmith_write_state(%context: !llvm.ptr, %index: i64, %buffer: i64) {
  %state_field = llvm.getelementptr %context[0, 2] : (!llvm.ptr) -> !llvm.ptr, !context
  %state = llvm.load %state_field : !llvm.ptr -> !llvm.ptr
  %field = llvm.getelementptr %state[%buffer] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  %data = llvm.load %field : !llvm.ptr -> !llvm.ptr
  func.call @opsmith_write_back(%context, %index, %data) : (!llvm.ptr, i64, !llvm.ptr) -> ()
  return
}

// The fences keep the mark between the writes, as a forked child sees memory.
func.func private @opsmith_set_mark(%context: !llvm.ptr, %mark: i64) {
  %field = llvm.getelementptr %context[0, 7] : (!llvm.ptr) -> !llvm.ptr, !context
  llvm.fence release
  llvm.store %mark, %field atomic monotonic {alignment = 8} : i64, !llvm.ptr
  llvm.fence release
  return
}

func.func private @opsmith_mark(%context: !llvm.ptr) -> i64 {
  %field = llvm.getelementptr %context[0, 7] : (!llvm.ptr) -> !llvm.ptr, !context
  %mark = llvm.load %field : !llvm.ptr -> i64
  return %mark : i64
}

func.func private @opsmith_undo_log(%context: !llvm.ptr) -> !llvm.ptr {
  %field = llvm.getelementptr %context[0, 9] : (!llvm.ptr) -> !llvm.ptr, !context
  return %field : !llvm.ptr
}

// Starts a call that has written nothing yet.
func.func private @opsmith_begin(%context: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %log = func.call @opsmith_undo_log(%context) : (!llvm.ptr) -> !llvm.ptr
  llvm.store %null, %log : !llvm.ptr, !llvm.ptr
  func.call @opsmith_set_mark(%context, %zero) : (!llvm.ptr, i64) -> ()
  return
}
