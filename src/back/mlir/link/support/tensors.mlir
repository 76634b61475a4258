// The DLPack tensors that a library's caller passes, once their rank and dtype have been checked.

// 0 data, 1 device type, 2 device number, 3 rank, 4 dtype, 5 shape, 6 strides, 7 byte offset
!tensor = !llvm.struct<(ptr, i32, i32, i32, i32, ptr, ptr, i64)>
// As in context.mlir.
!result = !llvm.struct<(ptr, i64, ptr, i64, i64)>

func.func private @opsmith_byte_count(!llvm.ptr, i64, i64) -> i64
func.func private @opsmith_offer(!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64)
func.func private @opsmith_reserve(!llvm.ptr, i64, i64) -> !llvm.ptr
func.func private @opsmith_result(!llvm.ptr, i64) -> !llvm.ptr
func.func private @opsmith_surrender(!llvm.ptr, i64)

// The first element (null if there is no data), the shape, the strides, the rank, and the bytes of
// an element.
func.func private @opsmith_unpack(%tensor: !llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64) {
  %null = llvm.mlir.zero : !llvm.ptr
  %eleven = arith.constant 11 : i64
  %five_bits = arith.constant 31 : i64
  %record = llvm.load %tensor : !llvm.ptr -> !tensor
  %data = llvm.extractvalue %record[0] : !tensor
  %narrow_rank = llvm.extractvalue %record[3] : !tensor
  %narrow_dtype = llvm.extractvalue %record[4] : !tensor
  %shape = llvm.extractvalue %record[5] : !tensor
  %strides = llvm.extractvalue %record[6] : !tensor
  %offset = llvm.extractvalue %record[7] : !tensor
  %moved = llvm.getelementptr %data[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %has_data = llvm.icmp "ne" %data, %null : !llvm.ptr
  %first = llvm.select %has_data, %moved, %null : i1, !llvm.ptr
  %rank = arith.extsi %narrow_rank : i32 to i64
  // The dtype's second byte counts bits.
  %dtype = arith.extui %narrow_dtype : i32 to i64
  %upper = arith.shrui %dtype, %eleven : i64
  %element = arith.andi %upper, %five_bits : i64
  return %first, %shape, %strides, %rank, %element : !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64
}

// Whether a tensor has valid sizes and dense, row-major data.
func.func private @opsmith_is_dense(%data: !llvm.ptr, %sizes: !llvm.ptr, %strides: !llvm.ptr,
                                    %rank: i64, %element: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %bytes = func.call @opsmith_byte_count(%sizes, %rank, %element) : (!llvm.ptr, i64, i64) -> i64
  %empty = arith.cmpi eq, %bytes, %zero : i64
  %filled = arith.cmpi sgt, %bytes, %zero : i64
  %has_data = llvm.icmp "ne" %data, %null : !llvm.ptr
  %usable = arith.andi %filled, %has_data : i1
  %has_strides = llvm.icmp "ne" %strides, %null : !llvm.ptr
  %axes = arith.select %has_strides, %rank, %zero : i64
  %dense, %count = scf.for %step = %zero to %axes step %one
      iter_args(%so_far = %usable, %expected = %one) -> (i1, i64) : i64 {
    %after = arith.subi %rank, %step : i64
    %axis = arith.subi %after, %one : i64
    %size_field = llvm.getelementptr %sizes[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %stride_field = llvm.getelementptr %strides[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %size = llvm.load %size_field : !llvm.ptr -> i64
    %stride = llvm.load %stride_field : !llvm.ptr -> i64
    %unused = arith.cmpi eq, %size, %one : i64
    %matches = arith.cmpi eq, %stride, %expected : i64
    %fine = arith.ori %unused, %matches : i1
    %all = arith.andi %so_far, %fine : i1
    %next = arith.muli %expected, %size : i64
    scf.yield %all, %next : i1, i64
  }
  %answer = arith.ori %empty, %dense : i1
  return %answer : i1
}

func.func private @opsmith_has_shape(%tensor: !llvm.ptr, %rank: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %field = llvm.getelementptr %tensor[0, 5] : (!llvm.ptr) -> !llvm.ptr, !tensor
  %shape = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %is_given = llvm.icmp "ne" %shape, %null : !llvm.ptr
  %is_needless = arith.cmpi eq, %rank, %zero : i64
  %answer = arith.ori %is_given, %is_needless : i1
  return %answer : i1
}

// Whether an input has valid sizes, and data unless it is empty.
func.func private @opsmith_is_valid(%tensor: !llvm.ptr) -> i1 {
  %null = llvm.mlir.zero : !llvm.ptr
  %first, %shape, %strides, %rank, %element = func.call @opsmith_unpack(%tensor)
    : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %has_shape = func.call @opsmith_has_shape(%tensor, %rank) : (!llvm.ptr, i64) -> i1
  cf.cond_br %has_shape, ^sizes, ^done(%has_shape : i1)
^sizes:
  %is_valid = func.call @opsmith_is_dense(%first, %shape, %null, %rank, %element)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64) -> i1
  cf.br ^done(%is_valid : i1)
^done(%answer: i1):
  return %answer : i1
}

// Whether the model can use a tensor's memory as it is: dense, row-major and aligned.
func.func private @opsmith_is_direct(%tensor: !llvm.ptr) -> i1 {
  %zero = arith.constant 0 : i64
  %first, %shape, %strides, %rank, %element = func.call @opsmith_unpack(%tensor)
    : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %is_dense = func.call @opsmith_is_dense(%first, %shape, %strides, %rank, %element)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64) -> i1
  %address = llvm.ptrtoint %first : !llvm.ptr to i64
  %excess = arith.remui %address, %element : i64
  %is_aligned = arith.cmpi eq, %excess, %zero : i64
  %answer = arith.andi %is_dense, %is_aligned : i1
  return %answer : i1
}

// Copies between a tensor that is not empty and `dense`, a row at a time.
func.func private @opsmith_transfer(%tensor: !llvm.ptr, %dense: !llvm.ptr, %inward: i1) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %first, %shape, %strides, %rank, %element = func.call @opsmith_unpack(%tensor)
    : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %count = func.call @opsmith_byte_count(%shape, %rank, %one) : (!llvm.ptr, i64, i64) -> i64
  %is_dense = func.call @opsmith_is_dense(%first, %shape, %strides, %rank, %element)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64) -> i1
  // Data that is only misaligned counts as one row.
  %outer, %length, %stride = scf.if %is_dense -> (i64, i64, i64) {
    scf.yield %zero, %count, %one : i64, i64, i64
  } else {
    %last = arith.subi %rank, %one : i64
    %size_field = llvm.getelementptr %shape[%last] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %stride_field = llvm.getelementptr %strides[%last] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %last_size = llvm.load %size_field : !llvm.ptr -> i64
    %last_stride = llvm.load %stride_field : !llvm.ptr -> i64
    scf.yield %last, %last_size, %last_stride : i64, i64, i64
  }
  %rows = arith.divui %count, %length : i64
  %row_bytes = arith.muli %length, %element : i64
  %stride_bytes = arith.muli %stride, %element : i64
  %from_step = arith.select %inward, %stride_bytes, %element : i64
  %to_step = arith.select %inward, %element, %stride_bytes : i64
  scf.for %row = %zero to %rows step %one : i64 {
    %offset, %unused = scf.for %step = %zero to %outer step %one
        iter_args(%sum = %zero, %rest = %row) -> (i64, i64) : i64 {
      %after = arith.subi %outer, %step : i64
      %axis = arith.subi %after, %one : i64
      %size_field = llvm.getelementptr %shape[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      %stride_field = llvm.getelementptr %strides[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      %size = llvm.load %size_field : !llvm.ptr -> i64
      %its_stride = llvm.load %stride_field : !llvm.ptr -> i64
      %position = arith.remui %rest, %size : i64
      %left = arith.divui %rest, %size : i64
      %distance = arith.muli %position, %its_stride : i64
      %next = arith.addi %sum, %distance : i64
      scf.yield %next, %left : i64, i64
    }
    %their_offset = arith.muli %offset, %element : i64
    %our_offset = arith.muli %row, %row_bytes : i64
    %theirs = llvm.getelementptr %first[%their_offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %ours = llvm.getelementptr %dense[%our_offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %from = llvm.select %inward, %theirs, %ours : i1, !llvm.ptr
    %to = llvm.select %inward, %ours, %theirs : i1, !llvm.ptr
    func.call @opsmith_copy_row(%to, %to_step, %from, %from_step, %length, %element)
      : (!llvm.ptr, i64, !llvm.ptr, i64, i64, i64) -> ()
  }
  return
}

// One of the two steps is `element`.
func.func private @opsmith_copy_row(%to: !llvm.ptr, %to_step: i64, %from: !llvm.ptr, %from_step: i64,
                                    %length: i64, %element: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %four = arith.constant 4 : i64
  %is_unbroken = arith.cmpi eq, %to_step, %from_step : i64
  %row_bytes = arith.muli %length, %element : i64
  %pieces = arith.select %is_unbroken, %one, %length : i64
  %bytes = arith.select %is_unbroken, %row_bytes, %element : i64
  %is_common = arith.cmpi eq, %bytes, %four : i64
  scf.for %piece = %zero to %pieces step %one : i64 {
    %to_offset = arith.muli %piece, %to_step : i64
    %from_offset = arith.muli %piece, %from_step : i64
    %here = llvm.getelementptr %to[%to_offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %there = llvm.getelementptr %from[%from_offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    scf.if %is_common {
      %value = llvm.load %there {alignment = 1} : !llvm.ptr -> i32
      llvm.store %value, %here {alignment = 1} : i32, !llvm.ptr
    } else {
      "llvm.intr.memcpy"(%here, %there, %bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
    }
  }
  return
}

// An input's elements in row-major order: its own memory, or else a copy in `slot`. Null if
// there is no memory for that.
func.func private @opsmith_gather(%context: !llvm.ptr, %slot: i64, %tensor: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %first, %shape, %strides, %rank, %element = func.call @opsmith_unpack(%tensor)
    : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %bytes = func.call @opsmith_byte_count(%shape, %rank, %element) : (!llvm.ptr, i64, i64) -> i64
  // Nothing reads an empty tensor, so any address will do.
  %is_empty = arith.cmpi eq, %bytes, %zero : i64
  cf.cond_br %is_empty, ^done(%context : !llvm.ptr), ^look
^look:
  %is_direct = func.call @opsmith_is_direct(%tensor) : (!llvm.ptr) -> i1
  cf.cond_br %is_direct, ^done(%first : !llvm.ptr), ^reserve
^reserve:
  %copy = func.call @opsmith_reserve(%context, %slot, %bytes) : (!llvm.ptr, i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %copy, %null : !llvm.ptr
  scf.if %made {
    func.call @opsmith_transfer(%tensor, %copy, %true) : (!llvm.ptr, !llvm.ptr, i1) -> ()
  }
  cf.br ^done(%copy : !llvm.ptr)
^done(%data: !llvm.ptr):
  return %data : !llvm.ptr
}

// Copies the finished output `index` over the input that the model wrote to.
func.func private @opsmith_scatter(%context: !llvm.ptr, %index: i64, %tensor: !llvm.ptr) {
  %result = func.call @opsmith_result(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
  %data = llvm.load %result : !llvm.ptr -> !llvm.ptr
  func.call @opsmith_put_back(%tensor, %data) : (!llvm.ptr, !llvm.ptr) -> ()
  return
}

// Copies `dense` over an input, unless that is its own memory.
func.func private @opsmith_put_back(%tensor: !llvm.ptr, %dense: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %false = arith.constant false
  %first, %shape, %strides, %rank, %element = func.call @opsmith_unpack(%tensor)
    : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %bytes = func.call @opsmith_byte_count(%shape, %rank, %element) : (!llvm.ptr, i64, i64) -> i64
  %is_filled = arith.cmpi ne, %bytes, %zero : i64
  %is_copy = llvm.icmp "ne" %dense, %first : !llvm.ptr
  %is_due = arith.andi %is_filled, %is_copy : i1
  scf.if %is_due {
    func.call @opsmith_transfer(%tensor, %dense, %false) : (!llvm.ptr, !llvm.ptr, i1) -> ()
  }
  return
}

// Whether an output has room for its shape, and has no data or else data that the model can fill.
func.func private @opsmith_is_room(%tensor: !llvm.ptr, %rank: i64, %dtype: i32, %device_type: i32) -> i1 {
  %null = llvm.mlir.zero : !llvm.ptr
  %record = llvm.load %tensor : !llvm.ptr -> !tensor
  %data = llvm.extractvalue %record[0] : !tensor
  %has_data = llvm.icmp "ne" %data, %null : !llvm.ptr
  %has_shape = func.call @opsmith_has_shape(%tensor, %rank) : (!llvm.ptr, i64) -> i1
  %needs_look = arith.andi %has_shape, %has_data : i1
  cf.cond_br %needs_look, ^type, ^done(%has_shape : i1)
^type:
  %device = llvm.extractvalue %record[1] : !tensor
  %narrow_rank = llvm.extractvalue %record[3] : !tensor
  %its_dtype = llvm.extractvalue %record[4] : !tensor
  %its_rank = arith.extsi %narrow_rank : i32 to i64
  %same_device = arith.cmpi eq, %device, %device_type : i32
  %same_rank = arith.cmpi eq, %its_rank, %rank : i64
  %same_dtype = arith.cmpi eq, %its_dtype, %dtype : i32
  %same_type = arith.andi %same_rank, %same_dtype : i1
  %matches = arith.andi %same_device, %same_type : i1
  cf.cond_br %matches, ^layout, ^done(%matches : i1)
^layout:
  %is_direct = func.call @opsmith_is_direct(%tensor) : (!llvm.ptr) -> i1
  cf.br ^done(%is_direct : i1)
^done(%answer: i1):
  return %answer : i1
}

// Offers the caller's memory for an output. The sizes go to `sizes`, so a failure changes nothing.
func.func private @opsmith_offer_room(%context: !llvm.ptr, %index: i64, %tensor: !llvm.ptr,
                                      %sizes: !llvm.ptr, %rank: i64, %element: i64) {
  %word = arith.constant 8 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %parts:5 = func.call @opsmith_unpack(%tensor) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %has_data = llvm.icmp "ne" %parts#0, %null : !llvm.ptr
  scf.if %has_data {
    %bytes = arith.muli %rank, %word : i64
    "llvm.intr.memcpy"(%sizes, %parts#1, %bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  }
  func.call @opsmith_offer(%context, %index, %parts#0, %sizes, %rank, %element)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64) -> ()
  return
}

// Whether a finished output is in the memory that the caller gave, if it gave any.
func.func private @opsmith_fits(%context: !llvm.ptr, %index: i64, %tensor: !llvm.ptr) -> i1 {
  %null = llvm.mlir.zero : !llvm.ptr
  %parts:5 = func.call @opsmith_unpack(%tensor) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %result = func.call @opsmith_result(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
  %data = llvm.load %result : !llvm.ptr -> !llvm.ptr
  %gave_none = llvm.icmp "eq" %parts#0, %null : !llvm.ptr
  %is_there = llvm.icmp "eq" %parts#0, %data : !llvm.ptr
  %answer = arith.ori %gave_none, %is_there : i1
  return %answer : i1
}

// Describes a finished output. If the caller gave no memory, it now owns the context's.
func.func private @opsmith_hand_over(%context: !llvm.ptr, %index: i64, %tensor: !llvm.ptr, %dtype: i32) {
  %kDLCPU = arith.constant 1 : i32
  %first_device = arith.constant 0 : i32
  %gave_none = func.call @opsmith_describe(%context, %index, %tensor, %dtype, %kDLCPU, %first_device)
    : (!llvm.ptr, i64, !llvm.ptr, i32, i32, i32) -> i1
  scf.if %gave_none {
    func.call @opsmith_surrender(%context, %index) : (!llvm.ptr, i64) -> ()
  }
  return
}

// Writes a finished output's shape, and all the rest if the caller gave no memory, which it tells.
func.func private @opsmith_describe(%context: !llvm.ptr, %index: i64, %tensor: !llvm.ptr, %dtype: i32,
                                    %device_type: i32, %device_number: i32) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %result = func.call @opsmith_result(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
  %made = llvm.load %result : !llvm.ptr -> !result
  %data = llvm.extractvalue %made[0] : !result
  %sizes = llvm.extractvalue %made[2] : !result
  %rank = llvm.extractvalue %made[3] : !result
  %record = llvm.load %tensor : !llvm.ptr -> !tensor
  %given = llvm.extractvalue %record[0] : !tensor
  %shape = llvm.extractvalue %record[5] : !tensor
  %strides = llvm.extractvalue %record[6] : !tensor
  %gave_none = llvm.icmp "eq" %given, %null : !llvm.ptr
  scf.if %gave_none {
    %narrow_rank = arith.trunci %rank : i64 to i32
    %0 = llvm.insertvalue %data, %record[0] : !tensor
    %1 = llvm.insertvalue %device_type, %0[1] : !tensor
    %2 = llvm.insertvalue %device_number, %1[2] : !tensor
    %3 = llvm.insertvalue %narrow_rank, %2[3] : !tensor
    %4 = llvm.insertvalue %dtype, %3[4] : !tensor
    %5 = llvm.insertvalue %zero, %4[7] : !tensor
    llvm.store %5, %tensor : !tensor, !llvm.ptr
  }
  %has_strides = llvm.icmp "ne" %strides, %null : !llvm.ptr
  %count = scf.for %step = %zero to %rank step %one iter_args(%stride = %one) -> i64 : i64 {
    %after = arith.subi %rank, %step : i64
    %axis = arith.subi %after, %one : i64
    %from = llvm.getelementptr %sizes[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %to = llvm.getelementptr %shape[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %size = llvm.load %from : !llvm.ptr -> i64
    llvm.store %size, %to : i64, !llvm.ptr
    scf.if %has_strides {
      %field = llvm.getelementptr %strides[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
      llvm.store %stride, %field : i64, !llvm.ptr
    }
    %next = arith.muli %stride, %size : i64
    scf.yield %next : i64
  }
  return %gave_none : i1
}
