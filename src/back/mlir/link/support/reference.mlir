// The body of a model in the reference pipeline, and what code lowered from memrefs calls.
//
// A failed check or allocation jumps straight back to the body, which frees what is still live.

// previous and next allocation (a ring through this frame), a `jmp_buf`
!frame = !llvm.struct<(ptr, ptr, array<64 x i64>)>
// previous, next; the data follows
!allocation = !llvm.struct<(ptr, ptr)>
// The start of a memref descriptor: allocated, aligned, offset, then the sizes and the strides.
!memref = !llvm.struct<(ptr, ptr, i64, array<0 x i64>)>
// rank, descriptor
!unranked = !llvm.struct<(i64, ptr)>

llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @_setjmp(!llvm.ptr) -> i32 attributes {passthrough = ["returns_twice"]}
llvm.func @_longjmp(!llvm.ptr, i32)

func.func private @opsmith_guard(%function: !llvm.ptr, %context: !llvm.ptr, %inputs: !llvm.ptr,
                                 %weights: !llvm.ptr, %symbols: !llvm.ptr) -> i32 {
  %one = arith.constant 1 : i64
  %success = arith.constant 0 : i32
  %frame = llvm.alloca %one x !frame {alignment = 16} : (i64) -> !llvm.ptr
  %first = llvm.getelementptr %frame[0, 1] : (!llvm.ptr) -> !llvm.ptr, !frame
  %jump = llvm.getelementptr %frame[0, 2] : (!llvm.ptr) -> !llvm.ptr, !frame
  llvm.store %frame, %frame : !llvm.ptr, !llvm.ptr
  llvm.store %frame, %first : !llvm.ptr, !llvm.ptr
  %thrown = llvm.call @_setjmp(%jump) : (!llvm.ptr) -> i32
  %is_start = arith.cmpi eq, %thrown, %success : i32
  cf.cond_br %is_start, ^run, ^sweep(%thrown : i32)
^run:
  %returned = llvm.call %function(%frame, %context, %inputs, %weights, %symbols)
    : !llvm.ptr, (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  cf.br ^sweep(%returned : i32)
^sweep(%status: i32):
  %live = llvm.load volatile %first : !llvm.ptr -> !llvm.ptr
  %is_clean = llvm.icmp "eq" %live, %frame : !llvm.ptr
  cf.cond_br %is_clean, ^done, ^release
^release:
  %data = llvm.getelementptr %live[1] : (!llvm.ptr) -> !llvm.ptr, !allocation
  func.call @opsmith_release(%data) : (!llvm.ptr) -> ()
  cf.br ^sweep(%status : i32)
^done:
  return %status : i32
}

func.func private @opsmith_require(%frame: !llvm.ptr, %holds: i1, %status: i32) {
  cf.cond_br %holds, ^done, ^fail
^fail:
  %jump = llvm.getelementptr %frame[0, 2] : (!llvm.ptr) -> !llvm.ptr, !frame
  llvm.call @_longjmp(%jump, %status) : (!llvm.ptr, i32) -> ()
  llvm.unreachable
^done:
  return
}

func.func private @opsmith_allocate(%frame: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %header = arith.constant 16 : i64
  %limit = arith.constant 0x1000000000000000 : i64
  %out_of_memory = arith.constant 1 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %sane = arith.cmpi ule, %bytes, %limit : i64
  func.call @opsmith_require(%frame, %sane, %out_of_memory) : (!llvm.ptr, i1, i32) -> ()
  %total = arith.addi %bytes, %header : i64
  %new = llvm.call @malloc(%total) : (i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %new, %null : !llvm.ptr
  func.call @opsmith_require(%frame, %made, %out_of_memory) : (!llvm.ptr, i1, i32) -> ()
  %last = llvm.load %frame : !llvm.ptr -> !llvm.ptr
  %after_last = llvm.getelementptr %last[0, 1] : (!llvm.ptr) -> !llvm.ptr, !allocation
  %after_new = llvm.getelementptr %new[0, 1] : (!llvm.ptr) -> !llvm.ptr, !allocation
  llvm.store %last, %new : !llvm.ptr, !llvm.ptr
  llvm.store %frame, %after_new : !llvm.ptr, !llvm.ptr
  llvm.store %new, %after_last : !llvm.ptr, !llvm.ptr
  llvm.store %new, %frame : !llvm.ptr, !llvm.ptr
  %data = llvm.getelementptr %new[1] : (!llvm.ptr) -> !llvm.ptr, !allocation
  return %data : !llvm.ptr
}

func.func private @opsmith_release(%data: !llvm.ptr) {
  %old = llvm.getelementptr %data[-1] : (!llvm.ptr) -> !llvm.ptr, !allocation
  %after_old = llvm.getelementptr %old[0, 1] : (!llvm.ptr) -> !llvm.ptr, !allocation
  %previous = llvm.load %old : !llvm.ptr -> !llvm.ptr
  %next = llvm.load %after_old : !llvm.ptr -> !llvm.ptr
  %after_previous = llvm.getelementptr %previous[0, 1] : (!llvm.ptr) -> !llvm.ptr, !allocation
  llvm.store %next, %after_previous : !llvm.ptr, !llvm.ptr
  llvm.store %previous, %next : !llvm.ptr, !llvm.ptr
  llvm.call @free(%old) : (!llvm.ptr) -> ()
  return
}

// The address of the element that comes `number`th in row-major order.
func.func private @opsmith_element(%unranked: !llvm.ptr, %number: i64, %element: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %descriptor_field = llvm.getelementptr %unranked[0, 1] : (!llvm.ptr) -> !llvm.ptr, !unranked
  %rank = llvm.load %unranked : !llvm.ptr -> i64
  %descriptor = llvm.load %descriptor_field : !llvm.ptr -> !llvm.ptr
  %data_field = llvm.getelementptr %descriptor[0, 1] : (!llvm.ptr) -> !llvm.ptr, !memref
  %start_field = llvm.getelementptr %descriptor[0, 2] : (!llvm.ptr) -> !llvm.ptr, !memref
  %data = llvm.load %data_field : !llvm.ptr -> !llvm.ptr
  %start = llvm.load %start_field : !llvm.ptr -> i64
  %offset, %unused = scf.for %step = %zero to %rank step %one
      iter_args(%sum = %start, %rest = %number) -> (i64, i64) : i64 {
    %after = arith.subi %rank, %step : i64
    %axis = arith.subi %after, %one : i64
    %size_field = llvm.getelementptr %descriptor[0, 3, %axis] : (!llvm.ptr, i64) -> !llvm.ptr, !memref
    %stride_field = llvm.getelementptr %size_field[%rank] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %size = llvm.load %size_field : !llvm.ptr -> i64
    %stride = llvm.load %stride_field : !llvm.ptr -> i64
    %position = arith.remui %rest, %size : i64
    %outer = arith.divui %rest, %size : i64
    %distance = arith.muli %position, %stride : i64
    %next = arith.addi %sum, %distance : i64
    scf.yield %next, %outer : i64, i64
  }
  %bytes = arith.muli %offset, %element : i64
  %address = llvm.getelementptr %data[%bytes] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  return %address : !llvm.ptr
}

// MLIR lowers a copy between memrefs that are not both contiguous to this name.
func.func private @memrefCopy(%element: i64, %source: !llvm.ptr, %destination: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %descriptor_field = llvm.getelementptr %source[0, 1] : (!llvm.ptr) -> !llvm.ptr, !unranked
  %rank = llvm.load %source : !llvm.ptr -> i64
  %descriptor = llvm.load %descriptor_field : !llvm.ptr -> !llvm.ptr
  %sizes = llvm.getelementptr %descriptor[0, 3] : (!llvm.ptr) -> !llvm.ptr, !memref
  %count = func.call @opsmith_byte_count(%sizes, %rank, %one) : (!llvm.ptr, i64, i64) -> i64
  scf.for %number = %zero to %count step %one : i64 {
    %from = func.call @opsmith_element(%source, %number, %element) : (!llvm.ptr, i64, i64) -> !llvm.ptr
    %to = func.call @opsmith_element(%destination, %number, %element) : (!llvm.ptr, i64, i64) -> !llvm.ptr
    "llvm.intr.memcpy"(%to, %from, %element) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  }
  return
}

func.func private @opsmith_byte_count(!llvm.ptr, i64, i64) -> i64
