// Launches on CUDA. It continues cuda.mlir.
//
// When a context starts the same kernels twice in a row, they become a graph. From then on a call
// updates the nodes whose arguments or grids have changed, and starts them all at once.

// the graph, its instance, the bytes of the last records, those records, and the node of each
!memory = !llvm.struct<(ptr, ptr, i64, array<32768 x i64>, array<8192 x ptr>)>
// CUDA_KERNEL_NODE_PARAMS_v1: the kernel, the grid, the block, shared bytes, arguments, and null
!node = !llvm.struct<(ptr, array<7 x i32>, ptr, ptr)>
// As in gpu.mlir: kernel, the count of arguments, workgroups, shared bytes
!header = !llvm.array<4 x i64>

llvm.func @memcmp(!llvm.ptr, !llvm.ptr, i64) -> i32

// The bytes of the record at `record`.
func.func private @opsmith_cuda_record_bytes(%record: !llvm.ptr) -> i64 {
  %four = arith.constant 4 : i64
  %eight = arith.constant 8 : i64
  %header = llvm.load %record : !llvm.ptr -> !header
  %arguments = llvm.extractvalue %header[1] : !header
  %words = arith.addi %arguments, %four : i64
  %bytes = arith.muli %words, %eight : i64
  return %bytes : i64
}

// How many records there are, and whether those at `others` start the same kernels.
func.func private @opsmith_cuda_compare(%records: !llvm.ptr, %bytes: i64, %others: !llvm.ptr) -> (i64, i1) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %true = arith.constant true
  cf.br ^look(%zero, %zero, %true : i64, i64, i1)
^look(%offset: i64, %count: i64, %so_far: i1):
  %remains = arith.cmpi slt, %offset, %bytes : i64
  cf.cond_br %remains, ^compare, ^done
^compare:
  %record = llvm.getelementptr %records[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %other = llvm.getelementptr %others[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %kernel = llvm.load %record : !llvm.ptr -> i64
  %its_kernel = llvm.load %other : !llvm.ptr -> i64
  %is_same = arith.cmpi eq, %kernel, %its_kernel : i64
  %all = arith.andi %so_far, %is_same : i1
  %length = func.call @opsmith_cuda_record_bytes(%record) : (!llvm.ptr) -> i64
  %next = arith.addi %offset, %length : i64
  %more = arith.addi %count, %one : i64
  cf.br ^look(%next, %more, %all : i64, i64, i1)
^done:
  return %count, %so_far : i64, i1
}

// Starts a record on `stream`, or with a `graph` makes it its next `node`, or with an `instance` too
// gives that node its values.
func.func private @opsmith_cuda_record(%fault: !llvm.ptr, %driver: !llvm.ptr, %record: !llvm.ptr, %stream: !llvm.ptr,
                                       %graph: !llvm.ptr, %instance: !llvm.ptr, %node: !llvm.ptr, %position: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %ARGUMENTS_AND_NULL = arith.constant 513 : i64
  %GRID_WIDTH = arith.constant 32768 : i64
  %THREADS = arith.constant 256 : i32
  %single = arith.constant 1 : i32
  %arguments = llvm.alloca %ARGUMENTS_AND_NULL x !llvm.ptr : (i64) -> !llvm.ptr
  %description = llvm.alloca %one x !node : (i64) -> !llvm.ptr
  %header = llvm.load %record : !llvm.ptr -> !header
  %number = llvm.extractvalue %header[0] : !header
  %count = llvm.extractvalue %header[1] : !header
  %groups = llvm.extractvalue %header[2] : !header
  %wide_shared = llvm.extractvalue %header[3] : !header
  %words = llvm.getelementptr %record[1] : (!llvm.ptr) -> !llvm.ptr, !header
  scf.for %index = %zero to %count step %one : i64 {
    %word = llvm.getelementptr %words[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %field = llvm.getelementptr %arguments[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
    llvm.store %word, %field : !llvm.ptr, !llvm.ptr
  }
  // The driver needs no end to the list, but the tests' stand-in for it counts the arguments.
  %end = llvm.getelementptr %arguments[%count] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
  llvm.store %null, %end : !llvm.ptr, !llvm.ptr
  %kernel_field = llvm.getelementptr %driver[0, 4, %number] : (!llvm.ptr, i64) -> !llvm.ptr, !driver
  %kernel = llvm.load %kernel_field : !llvm.ptr -> !llvm.ptr
  %last = arith.subi %groups, %one : i64
  %last_row = arith.divui %last, %GRID_WIDTH : i64
  %rows = arith.addi %last_row, %one : i64
  %columns = arith.minui %groups, %GRID_WIDTH : i64
  %width = arith.trunci %columns : i64 to i32
  %height = arith.trunci %rows : i64 to i32
  %shared = arith.trunci %wide_shared : i64 to i32
  %has_graph = llvm.icmp "ne" %graph, %null : !llvm.ptr
  cf.cond_br %has_graph, ^describe, ^launch
^launch:
  func.call @opsmith_cuLaunchKernel(%fault, %driver, %kernel, %width, %height, %single, %THREADS, %single, %single,
                                    %shared, %stream, %arguments, %null)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i32, i32, i32, i32, i32, i32, i32, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  return
^describe:
  %0 = llvm.mlir.zero : !node
  %1 = llvm.insertvalue %kernel, %0[0] : !node
  %2 = llvm.insertvalue %width, %1[1, 0] : !node
  %3 = llvm.insertvalue %height, %2[1, 1] : !node
  %4 = llvm.insertvalue %single, %3[1, 2] : !node
  %5 = llvm.insertvalue %THREADS, %4[1, 3] : !node
  %6 = llvm.insertvalue %single, %5[1, 4] : !node
  %7 = llvm.insertvalue %single, %6[1, 5] : !node
  %8 = llvm.insertvalue %shared, %7[1, 6] : !node
  %9 = llvm.insertvalue %arguments, %8[2] : !node
  llvm.store %9, %description : !node, !llvm.ptr
  %has_instance = llvm.icmp "ne" %instance, %null : !llvm.ptr
  cf.cond_br %has_instance, ^update, ^add
^add:
  %before = llvm.getelementptr %node[-1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %waits = arith.minui %position, %one : i64
  func.call @opsmith_cuGraphAddKernelNode(%fault, %driver, %node, %graph, %before, %waits, %description)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
  return
^update:
  %handle = llvm.load %node : !llvm.ptr -> !llvm.ptr
  func.call @opsmith_cuGraphExecKernelNodeSetParams(%fault, %driver, %instance, %handle, %description)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  return
}

// Calls `opsmith_cuda_record` on each record, or for an instance on each that has changed.
func.func private @opsmith_cuda_records(%fault: !llvm.ptr, %driver: !llvm.ptr, %records: !llvm.ptr, %count: i64,
                                        %stream: !llvm.ptr, %memory: !llvm.ptr, %graph: !llvm.ptr, %instance: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %same = arith.constant 0 : i32
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %updates = llvm.icmp "ne" %instance, %null : !llvm.ptr
  %old = llvm.getelementptr %memory[0, 3] : (!llvm.ptr) -> !llvm.ptr, !memory
  %end = scf.for %position = %zero to %count step %one iter_args(%offset = %zero) -> i64 : i64 {
    %record = llvm.getelementptr %records[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %bytes = func.call @opsmith_cuda_record_bytes(%record) : (!llvm.ptr) -> i64
    %is_due = scf.if %updates -> i1 {
      %other = llvm.getelementptr %old[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
      %order = llvm.call @memcmp(%record, %other, %bytes) : (!llvm.ptr, !llvm.ptr, i64) -> i32
      %has_changed = arith.cmpi ne, %order, %same : i32
      scf.yield %has_changed : i1
    } else {
      scf.yield %true : i1
    }
    scf.if %is_due {
      %node = llvm.getelementptr %memory[0, 4, %position] : (!llvm.ptr, i64) -> !llvm.ptr, !memory
      func.call @opsmith_cuda_record(%fault, %driver, %record, %stream, %graph, %instance, %node, %position)
        : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> ()
    }
    %next = arith.addi %offset, %bytes : i64
    scf.yield %next : i64
  }
  return
}

func.func private @opsmith_cuda_drop_graph(%driver: !llvm.ptr, %memory: !llvm.ptr) {
  %none = llvm.mlir.zero : !llvm.struct<(ptr, ptr, i64)>
  %old = llvm.load %memory : !llvm.ptr -> !llvm.struct<(ptr, ptr)>
  %graph = llvm.extractvalue %old[0] : !llvm.struct<(ptr, ptr)>
  %instance = llvm.extractvalue %old[1] : !llvm.struct<(ptr, ptr)>
  %drop_instance = func.constant @opsmith_cuGraphExecDestroy : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  %drop_graph = func.constant @opsmith_cuGraphDestroy : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  func.call @opsmith_cuda_try(%driver, %drop_instance, %instance) : (!llvm.ptr, (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> (), !llvm.ptr) -> ()
  func.call @opsmith_cuda_try(%driver, %drop_graph, %graph) : (!llvm.ptr, (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> (), !llvm.ptr) -> ()
  llvm.store %none, %memory : !llvm.struct<(ptr, ptr, i64)>, !llvm.ptr
  return
}

func.func private @opsmith_device_forget(%unused: !llvm.ptr, %driver: !llvm.ptr, %memory: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %memory, %null : !llvm.ptr
  scf.if %exists {
    func.call @opsmith_cuda_drop_graph(%driver, %memory) : (!llvm.ptr, !llvm.ptr) -> ()
    llvm.call @free(%memory) : (!llvm.ptr) -> ()
  }
  return
}

func.func private @opsmith_device_launch(%fault: !llvm.ptr, %driver: !llvm.ptr, %records: !llvm.ptr, %bytes: i64,
                                         %stream: !llvm.ptr, %memory_field: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  // Fewer kernels start as quickly by themselves.
  %FEWEST = arith.constant 4 : i64
  %count, %unused = func.call @opsmith_cuda_compare(%records, %bytes, %records) : (!llvm.ptr, i64, !llvm.ptr) -> (i64, i1)
  %are_many = arith.cmpi sge, %count, %FEWEST : i64
  %known = llvm.load %memory_field : !llvm.ptr -> !llvm.ptr
  %is_new = llvm.icmp "eq" %known, %null : !llvm.ptr
  cf.cond_br %are_many, ^recall, ^plain
^recall:
  scf.if %is_new {
    %end = llvm.getelementptr %null[1] : (!llvm.ptr) -> !llvm.ptr, !memory
    %size = llvm.ptrtoint %end : !llvm.ptr to i64
    %new = llvm.call @calloc(%one, %size) : (i64, i64) -> !llvm.ptr
    llvm.store %new, %memory_field : !llvm.ptr, !llvm.ptr
  }
  %memory = llvm.load %memory_field : !llvm.ptr -> !llvm.ptr
  %has_memory = llvm.icmp "ne" %memory, %null : !llvm.ptr
  cf.cond_br %has_memory, ^compare, ^plain
^plain:
  func.call @opsmith_cuda_records(%fault, %driver, %records, %count, %stream, %null, %null, %null)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  return
^compare:
  %instance_field = llvm.getelementptr %memory[0, 1] : (!llvm.ptr) -> !llvm.ptr, !memory
  %bytes_field = llvm.getelementptr %memory[0, 2] : (!llvm.ptr) -> !llvm.ptr, !memory
  %old = llvm.getelementptr %memory[0, 3] : (!llvm.ptr) -> !llvm.ptr, !memory
  %old_bytes = llvm.load %bytes_field : !llvm.ptr -> i64
  %is_as_long = arith.cmpi eq, %bytes, %old_bytes : i64
  %compared:2 = func.call @opsmith_cuda_compare(%records, %bytes, %old) : (!llvm.ptr, i64, !llvm.ptr) -> (i64, i1)
  %is_alike = arith.andi %is_as_long, %compared#1 : i1
  scf.if %is_alike {
    %flags = arith.constant 0 : i32
    %earlier = llvm.load %instance_field : !llvm.ptr -> !llvm.ptr
    %is_first = llvm.icmp "eq" %earlier, %null : !llvm.ptr
    scf.if %is_first {
      func.call @opsmith_cuGraphCreate(%fault, %driver, %memory, %flags) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i32) -> ()
    }
    %graph = llvm.load %memory : !llvm.ptr -> !llvm.ptr
    func.call @opsmith_cuda_records(%fault, %driver, %records, %count, %stream, %memory, %graph, %earlier)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    scf.if %is_first {
      func.call @opsmith_cuGraphInstantiateWithFlags(%fault, %driver, %instance_field, %graph, %zero)
        : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> ()
    }
    %instance = llvm.load %instance_field : !llvm.ptr -> !llvm.ptr
    func.call @opsmith_cuGraphLaunch(%fault, %driver, %instance, %stream) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  } else {
    func.call @opsmith_cuda_drop_graph(%driver, %memory) : (!llvm.ptr, !llvm.ptr) -> ()
    func.call @opsmith_cuda_records(%fault, %driver, %records, %count, %stream, %null, %null, %null)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  %is_sound = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  scf.if %is_sound {
    "llvm.intr.memcpy"(%old, %records, %bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
    llvm.store %bytes, %bytes_field : i64, !llvm.ptr
  } else {
    func.call @opsmith_cuda_drop_graph(%driver, %memory) : (!llvm.ptr, !llvm.ptr) -> ()
  }
  return
}
