// Whether a tensor that a call writes shares memory with itself or with another.
//
// Strides and spans settle nearly every case. The rest are settled by visiting each element.

// As in tensors.mlir.
!tensor = !llvm.struct<(ptr, i32, i32, i32, i32, ptr, ptr, i64)>

llvm.func @calloc(i64, i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @memcmp(!llvm.ptr, !llvm.ptr, i64) -> i32
func.func private @opsmith_is_direct(!llvm.ptr) -> i1
func.func private @opsmith_byte_count(!llvm.ptr, i64, i64) -> i64
func.func private @opsmith_unpack(!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)

// The addresses that bound a tensor's elements, and its bytes. All are 0 if it has no elements.
func.func private @opsmith_span(%tensor: !llvm.ptr) -> (i64, i64, i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %first, %shape, %strides, %rank, %element = func.call @opsmith_unpack(%tensor)
    : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %has_data = llvm.icmp "ne" %first, %null : !llvm.ptr
  cf.cond_br %has_data, ^count, ^nothing
^count:
  %bytes = func.call @opsmith_byte_count(%shape, %rank, %element) : (!llvm.ptr, i64, i64) -> i64
  %is_empty = arith.cmpi eq, %bytes, %zero : i64
  cf.cond_br %is_empty, ^nothing, ^measure
^nothing:
  return %zero, %zero, %zero : i64, i64, i64
^measure:
  %start = llvm.ptrtoint %first : !llvm.ptr to i64
  %has_strides = llvm.icmp "ne" %strides, %null : !llvm.ptr
  %axes = arith.select %has_strides, %rank, %zero : i64
  %least = arith.select %has_strides, %element, %bytes : i64
  %end = arith.addi %start, %least : i64
  %bounds:2 = scf.for %axis = %zero to %axes step %one iter_args(%low = %start, %high = %end) -> (i64, i64) : i64 {
    %size_field = llvm.getelementptr %shape[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %stride_field = llvm.getelementptr %strides[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %size = llvm.load %size_field : !llvm.ptr -> i64
    %stride = llvm.load %stride_field : !llvm.ptr -> i64
    %last = arith.subi %size, %one : i64
    %elements = arith.muli %last, %stride : i64
    %reach = arith.muli %elements, %element : i64
    %down = arith.minsi %reach, %zero : i64
    %up = arith.maxsi %reach, %zero : i64
    %lower = arith.addi %low, %down : i64
    %higher = arith.addi %high, %up : i64
    scf.yield %lower, %higher : i64, i64
  }
  return %bounds#0, %bounds#1, %bytes : i64, i64, i64
}

// An axis's size and its stride.
func.func private @opsmith_axis(%shape: !llvm.ptr, %strides: !llvm.ptr, %axis: i64) -> (i64, i64) {
  %size_field = llvm.getelementptr %shape[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %stride_field = llvm.getelementptr %strides[%axis] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %size = llvm.load %size_field : !llvm.ptr -> i64
  %stride = llvm.load %stride_field : !llvm.ptr -> i64
  return %size, %stride : i64, i64
}

// Whether each stride steps over all that the strides which are no longer can reach.
func.func private @opsmith_is_nested(%tensor: !llvm.ptr) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %first, %shape, %strides, %rank, %element = func.call @opsmith_unpack(%tensor)
    : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %has_strides = llvm.icmp "ne" %strides, %null : !llvm.ptr
  %axes = arith.select %has_strides, %rank, %zero : i64
  %answer = scf.for %axis = %zero to %axes step %one iter_args(%so_far = %true) -> i1 : i64 {
    %own:2 = func.call @opsmith_axis(%shape, %strides, %axis) : (!llvm.ptr, !llvm.ptr, i64) -> (i64, i64)
    %step = "llvm.intr.abs"(%own#1) <{is_int_min_poison = false}> : (i64) -> i64
    %reach = scf.for %other = %zero to %axes step %one iter_args(%sum = %zero) -> i64 : i64 {
      %its:2 = func.call @opsmith_axis(%shape, %strides, %other) : (!llvm.ptr, !llvm.ptr, i64) -> (i64, i64)
      %its_step = "llvm.intr.abs"(%its#1) <{is_int_min_poison = false}> : (i64) -> i64
      %last = arith.subi %its#0, %one : i64
      %its_reach = arith.muli %last, %its_step : i64
      %is_other = arith.cmpi ne, %other, %axis : i64
      %is_shorter = arith.cmpi ule, %its_step, %step : i64
      %counts = arith.andi %is_other, %is_shorter : i1
      %part = arith.select %counts, %its_reach, %zero : i64
      %next = arith.addi %sum, %part : i64
      scf.yield %next : i64
    }
    %is_unused = arith.cmpi eq, %own#0, %one : i64
    %clears = arith.cmpi ugt, %step, %reach : i64
    %is_fine = arith.ori %is_unused, %clears : i1
    %all = arith.andi %so_far, %is_fine : i1
    scf.yield %all : i1
  }
  return %answer : i1
}

// Whether a byte of a tensor that is not empty is marked. `marks` has a byte for each of the `room`
// addresses from `low`, and those that are met get `mark` added.
func.func private @opsmith_meets_mark(%tensor: !llvm.ptr, %marks: !llvm.ptr, %low: i64, %room: i64,
                                      %mark: i1) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %false = arith.constant false
  %null = llvm.mlir.zero : !llvm.ptr
  %first, %shape, %strides, %rank, %element = func.call @opsmith_unpack(%tensor)
    : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %count = func.call @opsmith_byte_count(%shape, %rank, %one) : (!llvm.ptr, i64, i64) -> i64
  %has_strides = llvm.icmp "ne" %strides, %null : !llvm.ptr
  %axes = arith.select %has_strides, %rank, %zero : i64
  %address = llvm.ptrtoint %first : !llvm.ptr to i64
  %origin = arith.subi %address, %low : i64
  %answer = scf.for %index = %zero to %count step %one iter_args(%so_far = %false) -> i1 : i64 {
    // Without strides nothing is divided out, so all of the index is left.
    %parts:2 = scf.for %axis = %zero to %axes step %one iter_args(%sum = %zero, %rest = %index) -> (i64, i64) : i64 {
      %size, %stride = func.call @opsmith_axis(%shape, %strides, %axis) : (!llvm.ptr, !llvm.ptr, i64) -> (i64, i64)
      %position = arith.remui %rest, %size : i64
      %left = arith.divui %rest, %size : i64
      %distance = arith.muli %position, %stride : i64
      %next = arith.addi %sum, %distance : i64
      scf.yield %next, %left : i64, i64
    }
    %elements = arith.addi %parts#0, %parts#1 : i64
    %offset = arith.muli %elements, %element : i64
    %start = arith.addi %origin, %offset : i64
    %any = scf.for %byte = %zero to %element step %one iter_args(%earlier = %so_far) -> i1 : i64 {
      %place = arith.addi %start, %byte : i64
      %is_inside = arith.cmpi ult, %place, %room : i64
      %is_marked = scf.if %is_inside -> i1 {
        %field = llvm.getelementptr %marks[%place] : (!llvm.ptr, i64) -> !llvm.ptr, i8
        %old = llvm.load %field : !llvm.ptr -> i8
        %bit = arith.extui %mark : i1 to i8
        %new = arith.ori %old, %bit : i8
        llvm.store %new, %field : i8, !llvm.ptr
        %was_marked = arith.trunci %old : i8 to i1
        scf.yield %was_marked : i1
      } else {
        scf.yield %false : i1
      }
      %either = arith.ori %earlier, %is_marked : i1
      scf.yield %either : i1
    }
    scf.yield %any : i1
  }
  return %answer : i1
}

// Whether `tensor` overlaps itself, or `other` unless that is null. Without memory to tell, it may.
func.func private @opsmith_overlaps(%tensor: !llvm.ptr, %other: !llvm.ptr, %low: i64, %room: i64) -> i1 {
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %false = arith.constant false
  %null = llvm.mlir.zero : !llvm.ptr
  %marks = llvm.call @calloc(%room, %one) : (i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %marks, %null : !llvm.ptr
  cf.cond_br %made, ^mark, ^done(%true : i1)
^mark:
  %itself = func.call @opsmith_meets_mark(%tensor, %marks, %low, %room, %true)
    : (!llvm.ptr, !llvm.ptr, i64, i64, i1) -> i1
  %has_other = llvm.icmp "ne" %other, %null : !llvm.ptr
  cf.cond_br %has_other, ^compare, ^done(%itself : i1)
^compare:
  %meets = func.call @opsmith_meets_mark(%other, %marks, %low, %room, %false)
    : (!llvm.ptr, !llvm.ptr, i64, i64, i1) -> i1
  cf.br ^done(%meets : i1)
^done(%answer: i1):
  llvm.call @free(%marks) : (!llvm.ptr) -> ()
  return %answer : i1
}

// Whether two tensors of one dtype and rank are the same dense memory.
func.func private @opsmith_is_twin(%tensor: !llvm.ptr, %other: !llvm.ptr) -> i1 {
  %word = arith.constant 8 : i64
  %equal = arith.constant 0 : i32
  %own:5 = func.call @opsmith_unpack(%tensor) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %its:5 = func.call @opsmith_unpack(%other) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %bytes = arith.muli %own#3, %word : i64
  %order = llvm.call @memcmp(%own#1, %its#1, %bytes) : (!llvm.ptr, !llvm.ptr, i64) -> i32
  %same_shape = arith.cmpi eq, %order, %equal : i32
  %same_start = llvm.icmp "eq" %own#0, %its#0 : !llvm.ptr
  %is_direct = func.call @opsmith_is_direct(%other) : (!llvm.ptr) -> i1
  %is_alike = arith.andi %same_shape, %same_start : i1
  %answer = arith.andi %is_alike, %is_direct : i1
  return %answer : i1
}

// Whether a tensor shares no byte with itself, nor with the others in `array`. It may be `twin`.
func.func private @opsmith_is_apart(%tensor: !llvm.ptr, %twin: !llvm.ptr, %array: !llvm.ptr, %count: i64) -> i1 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %low, %high, %bytes = func.call @opsmith_span(%tensor) : (!llvm.ptr) -> (i64, i64, i64)
  %room = arith.subi %high, %low : i64
  %is_empty = arith.cmpi eq, %bytes, %zero : i64
  cf.cond_br %is_empty, ^done(%true : i1), ^measure
^measure:
  %has_room = arith.cmpi ule, %bytes, %room : i64
  cf.cond_br %has_room, ^strides, ^done(%has_room : i1)
^strides:
  %is_nested = func.call @opsmith_is_nested(%tensor) : (!llvm.ptr) -> i1
  cf.cond_br %is_nested, ^next(%zero : i64), ^visit(%null, %zero : !llvm.ptr, i64)
^visit(%rival: !llvm.ptr, %resume: i64):
  %overlaps = func.call @opsmith_overlaps(%tensor, %rival, %low, %room) : (!llvm.ptr, !llvm.ptr, i64, i64) -> i1
  %is_clear = arith.xori %overlaps, %true : i1
  cf.cond_br %is_clear, ^next(%resume : i64), ^done(%is_clear : i1)
^next(%index: i64):
  %remains = arith.cmpi ult, %index, %count : i64
  cf.cond_br %remains, ^compare, ^done(%true : i1)
^compare:
  %other = llvm.getelementptr %array[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !tensor
  %its:3 = func.call @opsmith_span(%other) : (!llvm.ptr) -> (i64, i64, i64)
  %is_self = llvm.icmp "eq" %other, %tensor : !llvm.ptr
  %is_below = arith.cmpi ule, %its#1, %low : i64
  %is_above = arith.cmpi uge, %its#0, %high : i64
  %is_outside = arith.ori %is_below, %is_above : i1
  %is_fine = arith.ori %is_self, %is_outside : i1
  %later = arith.addi %index, %one : i64
  cf.cond_br %is_fine, ^next(%later : i64), ^near
^near:
  %may_be_twin = llvm.icmp "eq" %other, %twin : !llvm.ptr
  cf.cond_br %may_be_twin, ^match, ^visit(%other, %later : !llvm.ptr, i64)
^match:
  %is_twin = func.call @opsmith_is_twin(%tensor, %other) : (!llvm.ptr, !llvm.ptr) -> i1
  cf.cond_br %is_twin, ^next(%later : i64), ^visit(%other, %later : !llvm.ptr, i64)
^done(%answer: i1):
  return %answer : i1
}
