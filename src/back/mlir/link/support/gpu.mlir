// A call on a GPU: its memory there, and the launches that it has queued.
//
// A launch is a record of words: its kernel, the count of its arguments, its workgroups, its bytes
// of shared memory, and then the arguments. Records wait in the queue until something must follow
// them, so that a device gets as many at once as it can.
//
// After a fault, the device's functions do nothing, but for those that give something back.

// 0, or else the C API's status, and then its cause
!fault = !llvm.struct<(i64, array<1024 x i8>)>
// address, capacity, and for an output: where it was made, and whether it stays on the device
!slot = !llvm.struct<(ptr, i64, ptr, i64)>
!queue = !llvm.struct<(
  !fault, ptr, ptr,    // 0 the fault, 1 the device, 2 what was current before it
  ptr, i1, i1,         // 3 the stream, 4 whether the call must wait for it, 5 whether it may be busy
  ptr, ptr,            // 6 the status word, 7 what the device remembers of earlier launches
  ptr, i64,            // 8 the records, 9 their bytes
  i64, array<0 x !slot>)>  // 10 the count of slots, 11 the slots
// As in context.mlir.
!result = !llvm.struct<(ptr, i64, ptr, i64, i64)>

llvm.func @calloc(i64, i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @clock_gettime(i32, !llvm.ptr) -> i32
llvm.func @snprintf(!llvm.ptr, i64, !llvm.ptr, ...) -> i32
func.func private @opsmith_destroy_context(!llvm.ptr)
func.func private @opsmith_queue_field(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_stream_field(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_result(!llvm.ptr, i64) -> !llvm.ptr
func.func private @opsmith_output(!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_byte_count(!llvm.ptr, i64, i64) -> i64
// Given the code, it loads the kernels. What it gives is the device of all later calls.
func.func private @opsmith_device_open(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_device_close(!llvm.ptr, !llvm.ptr)
// Makes the device this thread's, and gives what `leave` takes.
func.func private @opsmith_device_enter(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_device_leave(!llvm.ptr, !llvm.ptr, !llvm.ptr)
func.func private @opsmith_device_allocate(!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
func.func private @opsmith_device_free(!llvm.ptr, !llvm.ptr, !llvm.ptr)
// (to, from, bytes, stream). Either address may be the host's.
func.func private @opsmith_device_copy(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr)
// (records, bytes, stream, a word in which to remember what `forget` frees)
func.func private @opsmith_device_launch(!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr, !llvm.ptr)
func.func private @opsmith_device_forget(!llvm.ptr, !llvm.ptr, !llvm.ptr)
// Waits for a stream, or with null for them all.
func.func private @opsmith_device_wait(!llvm.ptr, !llvm.ptr, !llvm.ptr)

llvm.mlir.global private constant @opsmith_text_fault("%s\00")
llvm.mlir.global private constant @opsmith_text_no_host_memory(
  "cannot allocate a tensor: it is too large for memory, or has a negative size\00")
llvm.mlir.global private constant @opsmith_text_grid("a kernel needs more workgroups than a grid holds\00")

func.func private @opsmith_gpu_is_sound(%fault: !llvm.ptr) -> i1 {
  %zero = arith.constant 0 : i64
  %status = llvm.load %fault : !llvm.ptr -> i64
  %answer = arith.cmpi eq, %status, %zero : i64
  return %answer : i1
}

// Makes this the fault, unless there is one already.
func.func private @opsmith_gpu_fail(%fault: !llvm.ptr, %status: i64, %cause: !llvm.ptr) {
  %is_first = func.call @opsmith_gpu_is_sound(%fault) : (!llvm.ptr) -> i1
  scf.if %is_first {
    %room = arith.constant 1024 : i64
    %text = llvm.getelementptr %fault[0, 1] : (!llvm.ptr) -> !llvm.ptr, !fault
    %format = llvm.mlir.addressof @opsmith_text_fault : !llvm.ptr
    %0 = llvm.call @snprintf(%text, %room, %format, %cause) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
      : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
    llvm.store %status, %fault : i64, !llvm.ptr
  }
  return
}

func.func private @opsmith_gpu_out_of_memory(%fault: !llvm.ptr) {
  %OUT_OF_MEMORY = arith.constant 4 : i64
  %cause = llvm.mlir.addressof @opsmith_text_no_host_memory : !llvm.ptr
  func.call @opsmith_gpu_fail(%fault, %OUT_OF_MEMORY, %cause) : (!llvm.ptr, i64, !llvm.ptr) -> ()
  return
}

// The queue, which starts with its fault, its device, and its stream.
func.func private @opsmith_gpu_queue(%context: !llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr) {
  %field = func.call @opsmith_queue_field(%context) : (!llvm.ptr) -> !llvm.ptr
  %queue = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %device_field = llvm.getelementptr %queue[0, 1] : (!llvm.ptr) -> !llvm.ptr, !queue
  %stream_field = llvm.getelementptr %queue[0, 3] : (!llvm.ptr) -> !llvm.ptr, !queue
  %device = llvm.load %device_field : !llvm.ptr -> !llvm.ptr
  %stream = llvm.load %stream_field : !llvm.ptr -> !llvm.ptr
  return %queue, %device, %stream : !llvm.ptr, !llvm.ptr, !llvm.ptr
}

func.func private @opsmith_gpu_slot(%context: !llvm.ptr, %index: i64) -> !llvm.ptr {
  %queue:3 = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  %slot = llvm.getelementptr %queue#0[0, 11, %index] : (!llvm.ptr, i64) -> !llvm.ptr, !queue
  return %slot : !llvm.ptr
}

// Gives a new context its queue. Null, and the context is gone, if there is no memory for that.
func.func private @opsmith_gpu_attach(%context: !llvm.ptr, %slots: i64) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %context, %null : !llvm.ptr
  cf.cond_br %exists, ^allocate, ^done(%null : !llvm.ptr)
^allocate:
  %one = arith.constant 1 : i64
  %RECORD_BYTES = arith.constant 262144 : i64
  %end = llvm.getelementptr %null[0, 11, %slots] : (!llvm.ptr, i64) -> !llvm.ptr, !queue
  %own_bytes = llvm.ptrtoint %end : !llvm.ptr to i64
  %bytes = arith.addi %own_bytes, %RECORD_BYTES : i64
  %queue = llvm.call @calloc(%one, %bytes) : (i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %queue, %null : !llvm.ptr
  cf.cond_br %made, ^fill, ^undo
^fill:
  %field = func.call @opsmith_queue_field(%context) : (!llvm.ptr) -> !llvm.ptr
  %records_field = llvm.getelementptr %queue[0, 8] : (!llvm.ptr) -> !llvm.ptr, !queue
  %count_field = llvm.getelementptr %queue[0, 10] : (!llvm.ptr) -> !llvm.ptr, !queue
  %records = llvm.getelementptr %queue[%own_bytes] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  llvm.store %queue, %field : !llvm.ptr, !llvm.ptr
  llvm.store %records, %records_field : !llvm.ptr, !llvm.ptr
  llvm.store %slots, %count_field : i64, !llvm.ptr
  cf.br ^done(%context : !llvm.ptr)
^undo:
  func.call @opsmith_destroy_context(%context) : (!llvm.ptr) -> ()
  cf.br ^done(%null : !llvm.ptr)
^done(%result: !llvm.ptr):
  return %result : !llvm.ptr
}

func.func private @opsmith_gpu_destroy_context(%context: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %parts:3 = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  %pool = llvm.load %context : !llvm.ptr -> !llvm.ptr
  %device, %before, %is_here = func.call @opsmith_gpu_enter(%parts#0, %pool) : (!llvm.ptr, !llvm.ptr) -> (!llvm.ptr, !llvm.ptr, i1)
  scf.if %is_here {
    %busy_field = llvm.getelementptr %parts#0[0, 5] : (!llvm.ptr) -> !llvm.ptr, !queue
    %memory_field = llvm.getelementptr %parts#0[0, 7] : (!llvm.ptr) -> !llvm.ptr, !queue
    %count_field = llvm.getelementptr %parts#0[0, 10] : (!llvm.ptr) -> !llvm.ptr, !queue
    %is_busy = llvm.load %busy_field : !llvm.ptr -> i1
    scf.if %is_busy {
      func.call @opsmith_device_wait(%parts#0, %device, %null) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    }
    %memory = llvm.load %memory_field : !llvm.ptr -> !llvm.ptr
    func.call @opsmith_device_forget(%parts#0, %device, %memory) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    %count = llvm.load %count_field : !llvm.ptr -> i64
    scf.for %index = %zero to %count step %one : i64 {
      %slot = func.call @opsmith_gpu_slot(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
      func.call @opsmith_gpu_free(%parts#0, %device, %slot) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    }
    func.call @opsmith_device_leave(%parts#0, %device, %before) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  llvm.call @free(%parts#0) : (!llvm.ptr) -> ()
  func.call @opsmith_destroy_context(%context) : (!llvm.ptr) -> ()
  return
}

// A call that is given no stream uses its thread's own. Any other thread spells that the same, so
// such a call waits before it returns.
func.func private @opsmith_gpu_begin(%context: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %queue, %unused, %last = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  %pool = llvm.load %context : !llvm.ptr -> !llvm.ptr
  %device, %before, %is_here = func.call @opsmith_gpu_enter(%queue, %pool) : (!llvm.ptr, !llvm.ptr) -> (!llvm.ptr, !llvm.ptr, i1)
  %given_field = func.call @opsmith_stream_field(%context) : (!llvm.ptr) -> !llvm.ptr
  %given = llvm.load %given_field : !llvm.ptr -> !llvm.ptr
  %own = func.call @opsmith_gpu_own_stream() : () -> !llvm.ptr
  %is_given = llvm.icmp "ne" %given, %null : !llvm.ptr
  %stream = llvm.select %is_given, %given, %own : i1, !llvm.ptr
  %must_wait = llvm.icmp "eq" %stream, %own : !llvm.ptr
  %entered = llvm.select %is_here, %device, %null : i1, !llvm.ptr
  %device_field = llvm.getelementptr %queue[0, 1] : (!llvm.ptr) -> !llvm.ptr, !queue
  %before_field = llvm.getelementptr %queue[0, 2] : (!llvm.ptr) -> !llvm.ptr, !queue
  %stream_field = llvm.getelementptr %queue[0, 3] : (!llvm.ptr) -> !llvm.ptr, !queue
  %wait_field = llvm.getelementptr %queue[0, 4] : (!llvm.ptr) -> !llvm.ptr, !queue
  %busy_field = llvm.getelementptr %queue[0, 5] : (!llvm.ptr) -> !llvm.ptr, !queue
  %status_field = llvm.getelementptr %queue[0, 6] : (!llvm.ptr) -> !llvm.ptr, !queue
  %used_field = llvm.getelementptr %queue[0, 9] : (!llvm.ptr) -> !llvm.ptr, !queue
  llvm.store %entered, %device_field : !llvm.ptr, !llvm.ptr
  llvm.store %before, %before_field : !llvm.ptr, !llvm.ptr
  llvm.store %stream, %stream_field : !llvm.ptr, !llvm.ptr
  llvm.store %must_wait, %wait_field : i1, !llvm.ptr
  llvm.store %null, %status_field : !llvm.ptr, !llvm.ptr
  llvm.store %zero, %used_field : i64, !llvm.ptr
  // The last call may still be using the workspace, and its stream may be gone.
  %is_busy = llvm.load %busy_field : !llvm.ptr -> i1
  %has_moved = llvm.icmp "ne" %stream, %last : !llvm.ptr
  %may_collide = arith.andi %is_busy, %has_moved : i1
  %collides = arith.andi %may_collide, %is_here : i1
  scf.if %collides {
    func.call @opsmith_device_wait(%queue, %device, %null) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  return
}

// After a failure, nothing that the call started may still read the caller's memory.
func.func private @opsmith_gpu_end(%context: !llvm.ptr, %status: i32) {
  %OK = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %queue, %device, %stream = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  %is_here = llvm.icmp "ne" %device, %null : !llvm.ptr
  scf.if %is_here {
    %has_failed = arith.cmpi ne, %status, %OK : i32
    scf.if %has_failed {
      func.call @opsmith_gpu_drain(%device, %stream) : (!llvm.ptr, !llvm.ptr) -> ()
    }
    %before_field = llvm.getelementptr %queue[0, 2] : (!llvm.ptr) -> !llvm.ptr, !queue
    %before = llvm.load %before_field : !llvm.ptr -> !llvm.ptr
    func.call @opsmith_device_leave(%queue, %device, %before) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  }
  return
}

// Waits for a stream, whatever fault there has been.
func.func private @opsmith_gpu_drain(%device: !llvm.ptr, %stream: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %fault = llvm.alloca %one x !fault : (i64) -> !llvm.ptr
  llvm.store %zero, %fault : i64, !llvm.ptr
  func.call @opsmith_device_wait(%fault, %device, %stream) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
  return
}

// The C API's status for the call's fault, or 0, and its cause.
func.func private @opsmith_gpu_fault(%context: !llvm.ptr) -> (i64, !llvm.ptr) {
  %queue:3 = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  %status = llvm.load %queue#0 : !llvm.ptr -> i64
  %cause = llvm.getelementptr %queue#0[0, 1] : (!llvm.ptr) -> !llvm.ptr, !fault
  return %status, %cause : i64, !llvm.ptr
}

// Starts the queued launches. Gives what `queue` does, and whether more may be asked for.
func.func private @opsmith_gpu_flush(%context: !llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i1) {
  %zero = arith.constant 0 : i64
  %queue, %device, %stream = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  %used_field = llvm.getelementptr %queue[0, 9] : (!llvm.ptr) -> !llvm.ptr, !queue
  %used = llvm.load %used_field : !llvm.ptr -> i64
  %has_records = arith.cmpi ne, %used, %zero : i64
  %is_sound = func.call @opsmith_gpu_is_sound(%queue) : (!llvm.ptr) -> i1
  %is_due = arith.andi %has_records, %is_sound : i1
  scf.if %is_due {
    %busy_field = llvm.getelementptr %queue[0, 5] : (!llvm.ptr) -> !llvm.ptr, !queue
    %memory_field = llvm.getelementptr %queue[0, 7] : (!llvm.ptr) -> !llvm.ptr, !queue
    %records_field = llvm.getelementptr %queue[0, 8] : (!llvm.ptr) -> !llvm.ptr, !queue
    %records = llvm.load %records_field : !llvm.ptr -> !llvm.ptr
    llvm.store %is_due, %busy_field : i1, !llvm.ptr
    func.call @opsmith_device_launch(%queue, %device, %records, %used, %stream, %memory_field)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> ()
  }
  llvm.store %zero, %used_field : i64, !llvm.ptr
  return %queue, %device, %stream, %is_sound : !llvm.ptr, !llvm.ptr, !llvm.ptr, i1
}

func.func private @opsmith_gpu_wait(%context: !llvm.ptr) {
  %false = arith.constant false
  %queue, %device, %stream, %is_sound = func.call @opsmith_gpu_flush(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i1)
  %busy_field = llvm.getelementptr %queue[0, 5] : (!llvm.ptr) -> !llvm.ptr, !queue
  %is_busy = llvm.load %busy_field : !llvm.ptr -> i1
  %is_due = arith.andi %is_busy, %is_sound : i1
  scf.if %is_due {
    func.call @opsmith_device_wait(%queue, %device, %stream) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    llvm.store %false, %busy_field : i1, !llvm.ptr
  }
  return
}

// Makes the call wait for its stream before it returns, if `is_needed`.
func.func private @opsmith_gpu_insist(%context: !llvm.ptr, %is_needed: i1) {
  %queue:3 = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  scf.if %is_needed {
    %field = llvm.getelementptr %queue#0[0, 4] : (!llvm.ptr) -> !llvm.ptr, !queue
    llvm.store %is_needed, %field : i1, !llvm.ptr
  }
  return
}

// Starts what is left of the call, and waits for it if the call must.
func.func private @opsmith_gpu_finish(%context: !llvm.ptr) {
  %queue:4 = func.call @opsmith_gpu_flush(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i1)
  %field = llvm.getelementptr %queue#0[0, 4] : (!llvm.ptr) -> !llvm.ptr, !queue
  %must_wait = llvm.load %field : !llvm.ptr -> i1
  scf.if %must_wait {
    func.call @opsmith_gpu_wait(%context) : (!llvm.ptr) -> ()
  }
  return
}

// The host's memory is its caller's again once the call returns, so `with_host` makes the call wait.
func.func private @opsmith_gpu_copy(%context: !llvm.ptr, %to: !llvm.ptr, %from: !llvm.ptr, %bytes: i64, %with_host: i1) {
  %zero = arith.constant 0 : i64
  %queue, %device, %stream, %is_sound = func.call @opsmith_gpu_flush(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i1)
  %is_filled = arith.cmpi sgt, %bytes, %zero : i64
  %is_due = arith.andi %is_filled, %is_sound : i1
  scf.if %is_due {
    %busy_field = llvm.getelementptr %queue[0, 5] : (!llvm.ptr) -> !llvm.ptr, !queue
    llvm.store %is_due, %busy_field : i1, !llvm.ptr
    func.call @opsmith_gpu_insist(%context, %with_host) : (!llvm.ptr, i1) -> ()
    func.call @opsmith_device_copy(%queue, %device, %to, %from, %bytes, %stream)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
  }
  return
}

func.func private @opsmith_gpu_launch(%context: !llvm.ptr, %record: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %MOST_GROUPS = arith.constant 2147450880 : i64
  %queue:3 = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  %header = llvm.load %record : !llvm.ptr -> !llvm.array<4 x i64>
  %arguments = llvm.extractvalue %header[1] : !llvm.array<4 x i64>
  %groups = llvm.extractvalue %header[2] : !llvm.array<4 x i64>
  %is_empty = arith.cmpi eq, %groups, %zero : i64
  cf.cond_br %is_empty, ^done, ^measure
^measure:
  %is_too_large = arith.cmpi ugt, %groups, %MOST_GROUPS : i64
  cf.cond_br %is_too_large, ^refuse, ^make_room
^refuse:
  %DEVICE_ERROR = arith.constant 8 : i64
  %cause = llvm.mlir.addressof @opsmith_text_grid : !llvm.ptr
  func.call @opsmith_gpu_fail(%queue#0, %DEVICE_ERROR, %cause) : (!llvm.ptr, i64, !llvm.ptr) -> ()
  cf.br ^done
^make_room:
  %four = arith.constant 4 : i64
  %eight = arith.constant 8 : i64
  %RECORD_BYTES = arith.constant 262144 : i64
  %words = arith.addi %arguments, %four : i64
  %bytes = arith.muli %words, %eight : i64
  %used_field = llvm.getelementptr %queue#0[0, 9] : (!llvm.ptr) -> !llvm.ptr, !queue
  %so_far = llvm.load %used_field : !llvm.ptr -> i64
  %wanted = arith.addi %so_far, %bytes : i64
  %is_full = arith.cmpi sgt, %wanted, %RECORD_BYTES : i64
  scf.if %is_full {
    %0:4 = func.call @opsmith_gpu_flush(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr, i1)
  }
  %records_field = llvm.getelementptr %queue#0[0, 8] : (!llvm.ptr) -> !llvm.ptr, !queue
  %records = llvm.load %records_field : !llvm.ptr -> !llvm.ptr
  %used = llvm.load %used_field : !llvm.ptr -> i64
  %end = llvm.getelementptr %records[%used] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  "llvm.intr.memcpy"(%end, %record, %bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  %more = arith.addi %used, %bytes : i64
  llvm.store %more, %used_field : i64, !llvm.ptr
  cf.br ^done
^done:
  return
}

// The first `bytes` at `address`, which are at most eight, once all launches so far are done.
func.func private @opsmith_gpu_read(%context: !llvm.ptr, %address: !llvm.ptr, %bytes: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %false = arith.constant false
  %word = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  llvm.store %zero, %word : i64, !llvm.ptr
  func.call @opsmith_gpu_copy(%context, %word, %address, %bytes, %false) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i1) -> ()
  func.call @opsmith_gpu_wait(%context) : (!llvm.ptr) -> ()
  %value = llvm.load %word : !llvm.ptr -> i64
  return %value : i64
}

// Nanoseconds, once all launches so far are done.
func.func private @opsmith_gpu_clock(%context: !llvm.ptr) -> i64 {
  %two = arith.constant 2 : i64
  %billion = arith.constant 1000000000 : i64
  %CLOCK_MONOTONIC = arith.constant 1 : i32
  %time = llvm.alloca %two x i64 : (i64) -> !llvm.ptr
  func.call @opsmith_gpu_wait(%context) : (!llvm.ptr) -> ()
  %0 = llvm.call @clock_gettime(%CLOCK_MONOTONIC, %time) : (i32, !llvm.ptr) -> i32
  %both = llvm.load %time : !llvm.ptr -> !llvm.array<2 x i64>
  %seconds = llvm.extractvalue %both[0] : !llvm.array<2 x i64>
  %rest = llvm.extractvalue %both[1] : !llvm.array<2 x i64>
  %whole = arith.muli %seconds, %billion : i64
  %now = arith.addi %whole, %rest : i64
  return %now : i64
}

// Says where failed checks write their status.
func.func private @opsmith_gpu_watch(%context: !llvm.ptr, %status: !llvm.ptr) {
  %queue:3 = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  %field = llvm.getelementptr %queue#0[0, 6] : (!llvm.ptr) -> !llvm.ptr, !queue
  llvm.store %status, %field : !llvm.ptr, !llvm.ptr
  return
}

// The body's `status`, unless that is a failure and a check on the device failed before.
func.func private @opsmith_gpu_first_failure(%context: !llvm.ptr, %status: i32) -> i32 {
  %OK = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %queue:3 = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
  %field = llvm.getelementptr %queue#0[0, 6] : (!llvm.ptr) -> !llvm.ptr, !queue
  %address = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %is_watched = llvm.icmp "ne" %address, %null : !llvm.ptr
  %has_failed = arith.cmpi ne, %status, %OK : i32
  %is_due = arith.andi %is_watched, %has_failed : i1
  cf.cond_br %is_due, ^read, ^done(%status : i32)
^read:
  %four = arith.constant 4 : i64
  %word = func.call @opsmith_gpu_read(%context, %address, %four) : (!llvm.ptr, !llvm.ptr, i64) -> i64
  %earlier = arith.trunci %word : i64 to i32
  %was_sound = arith.cmpi eq, %earlier, %OK : i32
  %first = arith.select %was_sound, %status, %earlier : i32
  cf.br ^done(%first : i32)
^done(%result: i32):
  return %result : i32
}

// Memory for a slot. Slots only grow, and growing loses the contents.
func.func private @opsmith_gpu_reserve(%context: !llvm.ptr, %index: i64, %bytes: i64) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %least = arith.constant 16 : i64
  %slot = func.call @opsmith_gpu_slot(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
  %capacity_field = llvm.getelementptr %slot[0, 1] : (!llvm.ptr) -> !llvm.ptr, !slot
  %capacity = llvm.load %capacity_field : !llvm.ptr -> i64
  // Compared without sign, a negative size is too large.
  %needed = arith.maxui %bytes, %least : i64
  %must_grow = arith.cmpi ugt, %needed, %capacity : i64
  scf.if %must_grow {
    %null = llvm.mlir.zero : !llvm.ptr
    %queue, %device, %stream = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
    %limit = arith.constant 0x1000000000000 : i64
    %is_absurd = arith.cmpi ugt, %needed, %limit : i64
    scf.if %is_absurd {
      func.call @opsmith_gpu_out_of_memory(%queue) : (!llvm.ptr) -> ()
    }
    %has_old = arith.cmpi ne, %capacity, %zero : i64
    scf.if %has_old {
      func.call @opsmith_gpu_wait(%context) : (!llvm.ptr) -> ()
    }
    %is_sound = func.call @opsmith_gpu_is_sound(%queue) : (!llvm.ptr) -> i1
    scf.if %is_sound {
      // A size that creeps up, as a cache's does, should not allocate in every call.
      %two = arith.constant 2 : i64
      %MOST_SPARE = arith.constant 0x400000 : i64
      %half = arith.divui %capacity, %two : i64
      %spare = arith.minui %half, %MOST_SPARE : i64
      %ample = arith.addi %capacity, %spare : i64
      %wanted = arith.maxui %needed, %ample : i64
      func.call @opsmith_gpu_free(%queue, %device, %slot) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
      %new = func.call @opsmith_device_allocate(%queue, %device, %wanted) : (!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
      %made = llvm.icmp "ne" %new, %null : !llvm.ptr
      %new_capacity = arith.select %made, %wanted, %zero : i64
      llvm.store %new, %slot : !llvm.ptr, !llvm.ptr
      llvm.store %new_capacity, %capacity_field : i64, !llvm.ptr
    }
  }
  %address = llvm.load %slot : !llvm.ptr -> !llvm.ptr
  return %address : !llvm.ptr
}

// A copy in a slot of an input, which `with_host` says is in the host's memory.
func.func private @opsmith_gpu_stage(%context: !llvm.ptr, %index: i64, %data: !llvm.ptr, %bytes: i64,
                                     %with_host: i1) -> !llvm.ptr {
  %address = func.call @opsmith_gpu_reserve(%context, %index, %bytes) : (!llvm.ptr, i64, i64) -> !llvm.ptr
  func.call @opsmith_gpu_copy(%context, %address, %data, %bytes, %with_host) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i1) -> ()
  return %address : !llvm.ptr
}

// Whether kernels can take this address as it is.
func.func private @opsmith_gpu_is_aligned(%data: !llvm.ptr) -> i1 {
  %zero = arith.constant 0 : i64
  %low_bits = arith.constant 15 : i64
  %address = llvm.ptrtoint %data : !llvm.ptr to i64
  %excess = arith.andi %address, %low_bits : i64
  %answer = arith.cmpi eq, %excess, %zero : i64
  return %answer : i1
}

// Says whether the output in a slot stays on the device, where what was offered for it then is.
func.func private @opsmith_gpu_keep(%context: !llvm.ptr, %index: i64, %stays: i1) {
  %slot = func.call @opsmith_gpu_slot(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
  %field = llvm.getelementptr %slot[0, 3] : (!llvm.ptr) -> !llvm.ptr, !slot
  llvm.store %stays, %field : i1, !llvm.ptr
  return
}

// Gives an output its sizes and its final memory, and returns where kernels write it.
func.func private @opsmith_gpu_output(%context: !llvm.ptr, %index: i64, %own: i64, %sizes: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %slot = func.call @opsmith_gpu_slot(%context, %own) : (!llvm.ptr, i64) -> !llvm.ptr
  %stays_field = llvm.getelementptr %slot[0, 3] : (!llvm.ptr) -> !llvm.ptr, !slot
  %stays = llvm.load %stays_field : !llvm.ptr -> i1
  %result = func.call @opsmith_result(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
  %record = llvm.load %result : !llvm.ptr -> !result
  %offered = llvm.extractvalue %record[0] : !result
  %capacity = llvm.extractvalue %record[1] : !result
  %shape = llvm.extractvalue %record[2] : !result
  %rank = llvm.extractvalue %record[3] : !result
  %element = llvm.extractvalue %record[4] : !result
  %bytes = func.call @opsmith_byte_count(%sizes, %rank, %element) : (!llvm.ptr, i64, i64) -> i64
  %is_offered = llvm.icmp "ne" %offered, %null : !llvm.ptr
  %is_within = arith.cmpi ule, %bytes, %capacity : i64
  %fits = arith.andi %is_offered, %is_within : i1
  %is_aligned = func.call @opsmith_gpu_is_aligned(%offered) : (!llvm.ptr) -> i1
  %suits = arith.andi %fits, %is_aligned : i1
  %is_direct = arith.andi %suits, %stays : i1
  %made = scf.if %is_direct -> !llvm.ptr {
    scf.yield %offered : !llvm.ptr
  } else {
    %address = func.call @opsmith_gpu_reserve(%context, %own, %bytes) : (!llvm.ptr, i64, i64) -> !llvm.ptr
    scf.yield %address : !llvm.ptr
  }
  scf.if %stays {
    %word = arith.constant 8 : i64
    %shape_bytes = arith.muli %rank, %word : i64
    %data = llvm.select %fits, %offered, %made : i1, !llvm.ptr
    %bytes_field = llvm.getelementptr %result[0, 1] : (!llvm.ptr) -> !llvm.ptr, !result
    "llvm.intr.memcpy"(%shape, %sizes, %shape_bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
    llvm.store %data, %result : !llvm.ptr, !llvm.ptr
    llvm.store %bytes, %bytes_field : i64, !llvm.ptr
  } else {
    %data = func.call @opsmith_output(%context, %index, %sizes) : (!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
    %is_missing = llvm.icmp "eq" %data, %null : !llvm.ptr
    scf.if %is_missing {
      %queue:3 = func.call @opsmith_gpu_queue(%context) : (!llvm.ptr) -> (!llvm.ptr, !llvm.ptr, !llvm.ptr)
      func.call @opsmith_gpu_out_of_memory(%queue#0) : (!llvm.ptr) -> ()
    }
  }
  %made_field = llvm.getelementptr %slot[0, 2] : (!llvm.ptr) -> !llvm.ptr, !slot
  llvm.store %made, %made_field : !llvm.ptr, !llvm.ptr
  return %made : !llvm.ptr
}

// Takes a finished output to its final memory, unless it was made there.
func.func private @opsmith_gpu_deliver(%context: !llvm.ptr, %index: i64, %own: i64) {
  %true = arith.constant true
  %slot = func.call @opsmith_gpu_slot(%context, %own) : (!llvm.ptr, i64) -> !llvm.ptr
  %made_field = llvm.getelementptr %slot[0, 2] : (!llvm.ptr) -> !llvm.ptr, !slot
  %stays_field = llvm.getelementptr %slot[0, 3] : (!llvm.ptr) -> !llvm.ptr, !slot
  %made = llvm.load %made_field : !llvm.ptr -> !llvm.ptr
  %stays = llvm.load %stays_field : !llvm.ptr -> i1
  %result = func.call @opsmith_result(%context, %index) : (!llvm.ptr, i64) -> !llvm.ptr
  %record = llvm.load %result : !llvm.ptr -> !result
  %data = llvm.extractvalue %record[0] : !result
  %bytes = llvm.extractvalue %record[1] : !result
  %is_elsewhere = llvm.icmp "ne" %data, %made : !llvm.ptr
  scf.if %is_elsewhere {
    %with_host = arith.xori %stays, %true : i1
    func.call @opsmith_gpu_copy(%context, %data, %made, %bytes, %with_host) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i1) -> ()
  }
  return
}
