// The DLPack tensors that the caller of a library for CUDA passes, which may be on the device.

// As in tensors.mlir, context.mlir and gpu.mlir.
!tensor = !llvm.struct<(ptr, i32, i32, i32, i32, ptr, ptr, i64)>
!result = !llvm.struct<(ptr, i64, ptr, i64, i64)>
!slot = !llvm.struct<(ptr, i64, ptr, i64)>

func.func private @opsmith_byte_count(!llvm.ptr, i64, i64) -> i64
func.func private @opsmith_result(!llvm.ptr, i64) -> !llvm.ptr
func.func private @opsmith_unpack(!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
func.func private @opsmith_is_direct(!llvm.ptr) -> i1
func.func private @opsmith_gather(!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_scatter(!llvm.ptr, i64, !llvm.ptr)
func.func private @opsmith_describe(!llvm.ptr, i64, !llvm.ptr, i32, i32, i32) -> i1
func.func private @opsmith_hand_over(!llvm.ptr, i64, !llvm.ptr, i32)
func.func private @opsmith_gpu_queue(!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
func.func private @opsmith_gpu_slot(!llvm.ptr, i64) -> !llvm.ptr
func.func private @opsmith_gpu_out_of_memory(!llvm.ptr)
func.func private @opsmith_gpu_is_aligned(!llvm.ptr) -> i1
func.func private @opsmith_gpu_stage(!llvm.ptr, i64, !llvm.ptr, i64, i1) -> !llvm.ptr
func.func private @opsmith_gpu_copy(!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i1)
func.func private @opsmith_cuda_ordinal(!llvm.ptr) -> i32

func.func private @opsmith_gpu_is_there(%tensor: !llvm.ptr) -> i1 {
  %kDLCUDA = arith.constant 2 : i32
  %field = llvm.getelementptr %tensor[0, 1] : (!llvm.ptr) -> !llvm.ptr, !tensor
  %type = llvm.load %field : !llvm.ptr -> i32
  %answer = arith.cmpi eq, %type, %kDLCUDA : i32
  return %answer : i1
}

// DLPack's device type that a tensor should have: CUDA if it is on the model's device, else the CPU.
func.func private @opsmith_gpu_expected_device(%context: !llvm.ptr, %tensor: !llvm.ptr) -> i32 {
  %kDLCPU = arith.constant 1 : i32
  %kDLCUDA = arith.constant 2 : i32
  %pool = llvm.load %context : !llvm.ptr -> !llvm.ptr
  %device = llvm.load %pool : !llvm.ptr -> !llvm.ptr
  %own = func.call @opsmith_cuda_ordinal(%device) : (!llvm.ptr) -> i32
  %field = llvm.getelementptr %tensor[0, 2] : (!llvm.ptr) -> !llvm.ptr, !tensor
  %number = llvm.load %field : !llvm.ptr -> i32
  %is_there = func.call @opsmith_gpu_is_there(%tensor) : (!llvm.ptr) -> i1
  %is_same = arith.cmpi eq, %number, %own : i32
  %is_ours = arith.andi %is_there, %is_same : i1
  %type = arith.select %is_ours, %kDLCUDA, %kDLCPU : i32
  return %type : i32
}

// Whether an input is on the host, or else dense.
func.func private @opsmith_gpu_can_take(%tensor: !llvm.ptr) -> i1 {
  %true = arith.constant true
  %is_there = func.call @opsmith_gpu_is_there(%tensor) : (!llvm.ptr) -> i1
  %is_direct = func.call @opsmith_is_direct(%tensor) : (!llvm.ptr) -> i1
  %answer = arith.select %is_there, %is_direct, %true : i1
  return %answer : i1
}

// An input's address on the device: its own, or that of a copy. Each side has a slot `index` for one.
func.func private @opsmith_gpu_take(%context: !llvm.ptr, %index: i64, %tensor: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %true = arith.constant true
  %false = arith.constant false
  %null = llvm.mlir.zero : !llvm.ptr
  %first, %shape, %strides, %rank, %element = func.call @opsmith_unpack(%tensor)
    : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
  %bytes = func.call @opsmith_byte_count(%shape, %rank, %element) : (!llvm.ptr, i64, i64) -> i64
  %is_there = func.call @opsmith_gpu_is_there(%tensor) : (!llvm.ptr) -> i1
  cf.cond_br %is_there, ^device, ^host
^device:
  %is_aligned = func.call @opsmith_gpu_is_aligned(%first) : (!llvm.ptr) -> i1
  %is_filled = arith.cmpi ne, %bytes, %zero : i64
  %is_direct = arith.andi %is_aligned, %is_filled : i1
  cf.cond_br %is_direct, ^done(%first : !llvm.ptr), ^stage(%first, %false : !llvm.ptr, i1)
^host:
  %dense = func.call @opsmith_gather(%context, %index, %tensor) : (!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
  %made = llvm.icmp "ne" %dense, %null : !llvm.ptr
  cf.cond_br %made, ^stage(%dense, %true : !llvm.ptr, i1), ^no_memory
^no_memory:
  %queue:3 = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  func.call @opsmith_gpu_out_of_memory(%queue#0) : (!llvm.ptr) -> ()
  cf.br ^done(%null : !llvm.ptr)
^stage(%data: !llvm.ptr, %with_host: i1):
  %copy = func.call @opsmith_gpu_stage(%context, %index, %data, %bytes, %with_host) : (!llvm.ptr, i64, !llvm.ptr, i64, i1) -> !llvm.ptr
  cf.br ^done(%copy : !llvm.ptr)
^done(%address: !llvm.ptr):
  return %address : !llvm.ptr
}

// Copies the finished output `index` over the input that the model wrote to, if that is on the device.
func.func private @opsmith_gpu_write_there(%context: !llvm.ptr, %index: i64, %tensor: !llvm.ptr) {
  %is_there = func.call @opsmith_gpu_is_there(%tensor) : (!llvm.ptr) -> i1
  scf.if %is_there {
    %false = arith.constant false
    %parts:5 = func.call @opsmith_unpack(%tensor) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)
    %result = func.call @opsmith_result(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
    %record = llvm.load %result : !llvm.ptr -> !result
    %data = llvm.extractvalue %record[0] : !result
    %bytes = llvm.extractvalue %record[1] : !result
    func.call @opsmith_gpu_copy(%context, %parts#0, %data, %bytes, %false) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i1) -> ()
  }
  return
}

// The same, if the input is on the host.
func.func private @opsmith_gpu_write_here(%context: !llvm.ptr, %index: i64, %tensor: !llvm.ptr) {
  %is_there = func.call @opsmith_gpu_is_there(%tensor) : (!llvm.ptr) -> i1
  cf.cond_br %is_there, ^done, ^write
^write:
  func.call @opsmith_scatter(%context, %index, %tensor) : (!llvm.ptr, i64, !llvm.ptr) -> ()
  cf.br ^done
^done:
  return
}

// As `opsmith_hand_over`. If the caller gave no memory on the device, it now owns the slot's.
func.func private @opsmith_gpu_hand_over(%context: !llvm.ptr, %index: i64, %own: i64, %tensor: !llvm.ptr, %dtype: i32) {
  %is_there = func.call @opsmith_gpu_is_there(%tensor) : (!llvm.ptr) -> i1
  scf.if %is_there {
    %kDLCUDA = arith.constant 2 : i32
    %field = llvm.getelementptr %tensor[0, 2] : (!llvm.ptr) -> !llvm.ptr, !tensor
    %number = llvm.load %field : !llvm.ptr -> i32
    %gave_none = func.call @opsmith_describe(%context, %index, %tensor, %dtype, %kDLCUDA, %number)
      : (!llvm.ptr, i64, !llvm.ptr, i32, i32, i32) -> i1
    scf.if %gave_none {
      %slot = func.call @opsmith_gpu_slot(%context, %own) : (!llvm.ptr, i64) -> !llvm.ptr
      %empty = llvm.mlir.zero : !slot
      llvm.store %empty, %slot : !slot, !llvm.ptr
    }
  } else {
    func.call @opsmith_hand_over(%context, %index, %tensor, %dtype) : (!llvm.ptr, i64, !llvm.ptr, i32) -> ()
  }
  return
}
