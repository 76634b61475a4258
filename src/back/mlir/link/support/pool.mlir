// The thread pool. Contexts share it; a call that finds it busy does the work on its own thread.
//
// A job is cut into chunks, and each thread is dealt a run of them: the same run in every job, so
// that it finds its data in its own cache. It helps the others once its own are done.
//
// Taking a chunk from a seat's count is the only way in. The job's other fields are read after
// that, and stay put until `unfinished` falls to zero, so the caller never waits for a worker that
// was too slow to claim anything.

// The counter, the job, the rest and every seat each have a cache line or more.
!seat = !llvm.struct<(i64, i64, array<14 x i64>)>  // 0 unclaimed chunks, 1 a worker's handle
!pool = !llvm.struct<(
  i64, array<15 x i64>,              // 0 unfinished chunks
  ptr, ptr, i64, i64,                // 2 function, 3 arguments, 4 count, 5 chunks
  i64, array<11 x i64>,              // 6 chunks of each seat
  i64, array<15 x i64>,              // 8 busy
  i64, ptr, ptr,                     // 10 threads, 11 the host's parallel_for, 12 its first argument
  i64, i64, i64, i64, i64,           // 13 stopping, 14 sleepers, 15 started, 16 workers, 17 last id
  array<8 x i64>, array<16 x i64>,   // 18 mutex, 19 condition
  array<0 x !seat>)>                 // 20 a seat for each thread, the caller's first

llvm.func @calloc(i64, i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @sched_yield() -> i32
llvm.func @pthread_create(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_join(i64, !llvm.ptr) -> i32
llvm.func @pthread_mutex_lock(!llvm.ptr) -> i32
llvm.func @pthread_mutex_unlock(!llvm.ptr) -> i32
llvm.func @pthread_cond_wait(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @pthread_cond_broadcast(!llvm.ptr) -> i32
func.func private @opsmith_pause()

// `host`, unless null, replaces the pool: host(user, function, arguments, count). On Linux a
// zeroed mutex or condition is ready for use. Workers start when there is first work for them.
func.func private @opsmith_create_pool(%wanted: i64, %host: !llvm.ptr, %user: !llvm.ptr) -> !llvm.ptr {
  %one = arith.constant 1 : i64
  %seat_bytes = arith.constant 128 : i64
  %header_seats = arith.constant 5 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %threads = arith.maxsi %wanted, %one : i64
  %seats = arith.addi %header_seats, %threads : i64
  %pool = llvm.call @calloc(%seats, %seat_bytes) : (i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %pool, %null : !llvm.ptr
  scf.if %made {
    %threads_field = llvm.getelementptr %pool[0, 10] : (!llvm.ptr) -> !llvm.ptr, !pool
    %host_field = llvm.getelementptr %pool[0, 11] : (!llvm.ptr) -> !llvm.ptr, !pool
    %user_field = llvm.getelementptr %pool[0, 12] : (!llvm.ptr) -> !llvm.ptr, !pool
    llvm.store %threads, %threads_field : i64, !llvm.ptr
    llvm.store %host, %host_field : !llvm.ptr, !llvm.ptr
    llvm.store %user, %user_field : !llvm.ptr, !llvm.ptr
  }
  return %pool : !llvm.ptr
}

// In a forked child the workers are gone, whatever they were doing. The pool becomes as new.
func.func private @opsmith_revive_pool(%pool: !llvm.ptr) {
  %blank = arith.constant 0 : i8
  %job_bytes = arith.constant 384 : i64
  %rest_bytes = arith.constant 232 : i64
  %seat_bytes = arith.constant 128 : i64
  %threads_field = llvm.getelementptr %pool[0, 10] : (!llvm.ptr) -> !llvm.ptr, !pool
  %rest = llvm.getelementptr %pool[0, 13] : (!llvm.ptr) -> !llvm.ptr, !pool
  %threads = llvm.load %threads_field : !llvm.ptr -> i64
  %all_seats = arith.muli %threads, %seat_bytes : i64
  %bytes = arith.addi %rest_bytes, %all_seats : i64
  "llvm.intr.memset"(%pool, %blank, %job_bytes) <{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()
  "llvm.intr.memset"(%rest, %blank, %bytes) <{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()
  return
}

func.func private @opsmith_destroy_pool(%pool: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %stopping = llvm.getelementptr %pool[0, 13] : (!llvm.ptr) -> !llvm.ptr, !pool
  %workers_field = llvm.getelementptr %pool[0, 16] : (!llvm.ptr) -> !llvm.ptr, !pool
  llvm.store %one, %stopping atomic seq_cst {alignment = 8} : i64, !llvm.ptr
  func.call @opsmith_wake(%pool) : (!llvm.ptr) -> ()
  %workers = llvm.load %workers_field : !llvm.ptr -> i64
  scf.for %index = %zero to %workers step %one : i64 {
    %field = llvm.getelementptr %pool[0, 20, %index, 1] : (!llvm.ptr, i64) -> !llvm.ptr, !pool
    %handle = llvm.load %field : !llvm.ptr -> i64
    %joined = llvm.call @pthread_join(%handle, %null) : (i64, !llvm.ptr) -> i32
  }
  llvm.call @free(%pool) : (!llvm.ptr) -> ()
  return
}

func.func private @opsmith_wake(%pool: !llvm.ptr) {
  %mutex = llvm.getelementptr %pool[0, 18] : (!llvm.ptr) -> !llvm.ptr, !pool
  %condition = llvm.getelementptr %pool[0, 19] : (!llvm.ptr) -> !llvm.ptr, !pool
  %0 = llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  %1 = llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  %2 = llvm.call @pthread_cond_broadcast(%condition) : (!llvm.ptr) -> i32
  return
}

// One turn of a wait. Now and then it gives way, in case the awaited thread needs this core.
func.func private @opsmith_spin(%turn: i64) -> i64 {
  %one = arith.constant 1 : i64
  %period = arith.constant 255 : i64
  %phase = arith.andi %turn, %period : i64
  %give_way = arith.cmpi eq, %phase, %period : i64
  scf.if %give_way {
    %0 = llvm.call @sched_yield() : () -> i32
  }
  func.call @opsmith_pause() : () -> ()
  %next = arith.addi %turn, %one : i64
  return %next : i64
}

// Runs chunks until none is left to claim, starting with the thread's own.
func.func private @opsmith_work(%pool: !llvm.ptr, %thread: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %threads_field = llvm.getelementptr %pool[0, 10] : (!llvm.ptr) -> !llvm.ptr, !pool
  %threads = llvm.load %threads_field : !llvm.ptr -> i64
  scf.for %offset = %zero to %threads step %one : i64 {
    %next = arith.addi %thread, %offset : i64
    %seat = arith.remui %next, %threads : i64
    func.call @opsmith_drain(%pool, %seat, %thread) : (!llvm.ptr, i64, i64) -> ()
  }
  return
}

func.func private @opsmith_drain(%pool: !llvm.ptr, %seat: i64, %thread: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %unclaimed = llvm.getelementptr %pool[0, 20, %seat] : (!llvm.ptr, i64) -> !llvm.ptr, !pool
  %function_field = llvm.getelementptr %pool[0, 2] : (!llvm.ptr) -> !llvm.ptr, !pool
  %arguments_field = llvm.getelementptr %pool[0, 3] : (!llvm.ptr) -> !llvm.ptr, !pool
  %count_field = llvm.getelementptr %pool[0, 4] : (!llvm.ptr) -> !llvm.ptr, !pool
  %chunks_field = llvm.getelementptr %pool[0, 5] : (!llvm.ptr) -> !llvm.ptr, !pool
  %share_field = llvm.getelementptr %pool[0, 6] : (!llvm.ptr) -> !llvm.ptr, !pool
  cf.br ^look(%zero : i64)
^look(%finished: i64):
  %seen = llvm.load %unclaimed atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %some = arith.cmpi sgt, %seen, %zero : i64
  cf.cond_br %some, ^claim, ^report
^claim:
  %left = llvm.atomicrmw sub %unclaimed, %one acq_rel : !llvm.ptr, i64
  %claimed = arith.cmpi sgt, %left, %zero : i64
  cf.cond_br %claimed, ^run, ^report
^run:
  %function = llvm.load %function_field : !llvm.ptr -> !llvm.ptr
  %arguments = llvm.load %arguments_field : !llvm.ptr -> !llvm.ptr
  %count = llvm.load %count_field : !llvm.ptr -> i64
  %chunks = llvm.load %chunks_field : !llvm.ptr -> i64
  %share = llvm.load %share_field : !llvm.ptr -> i64
  %next_seat = arith.addi %seat, %one : i64
  %seat_end = arith.muli %next_seat, %share : i64
  %chunk = arith.subi %seat_end, %left : i64
  %next_chunk = arith.addi %chunk, %one : i64
  %begin = func.call @opsmith_chunk_start(%chunk, %chunks, %count) : (i64, i64, i64) -> i64
  %end = func.call @opsmith_chunk_start(%next_chunk, %chunks, %count) : (i64, i64, i64) -> i64
  llvm.call %function(%arguments, %begin, %end, %thread) : !llvm.ptr, (!llvm.ptr, i64, i64, i64) -> ()
  %more = arith.addi %finished, %one : i64
  cf.br ^look(%more : i64)
^report:
  %worked = arith.cmpi sgt, %finished, %zero : i64
  scf.if %worked {
    %0 = llvm.atomicrmw sub %pool, %finished acq_rel : !llvm.ptr, i64
  }
  return
}

// `count * chunk / chunks`, without a product that could overflow.
func.func private @opsmith_chunk_start(%chunk: i64, %chunks: i64, %count: i64) -> i64 {
  %length = arith.divui %count, %chunks : i64
  %rest = arith.remui %count, %chunks : i64
  %even = arith.muli %chunk, %length : i64
  %scaled = arith.muli %chunk, %rest : i64
  %extra = arith.divui %scaled, %chunks : i64
  %start = arith.addi %even, %extra : i64
  return %start : i64
}

llvm.func internal @opsmith_worker(%pool: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  // Long enough to bridge the serial steps between kernels, and under a millisecond.
  %patience = arith.constant 8192 : i64
  %stopping = llvm.getelementptr %pool[0, 13] : (!llvm.ptr) -> !llvm.ptr, !pool
  %sleepers = llvm.getelementptr %pool[0, 14] : (!llvm.ptr) -> !llvm.ptr, !pool
  %last_id = llvm.getelementptr %pool[0, 17] : (!llvm.ptr) -> !llvm.ptr, !pool
  %mutex = llvm.getelementptr %pool[0, 18] : (!llvm.ptr) -> !llvm.ptr, !pool
  %condition = llvm.getelementptr %pool[0, 19] : (!llvm.ptr) -> !llvm.ptr, !pool
  %previous = llvm.atomicrmw add %last_id, %one monotonic : !llvm.ptr, i64
  %thread = arith.addi %previous, %one : i64
  %unclaimed = llvm.getelementptr %pool[0, 20, %thread] : (!llvm.ptr, i64) -> !llvm.ptr, !pool
  cf.br ^look(%zero : i64)
^look(%turn: i64):
  %left = llvm.load %unclaimed atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %has_work = arith.cmpi sgt, %left, %zero : i64
  cf.cond_br %has_work, ^work, ^idle
^work:
  func.call @opsmith_work(%pool, %thread) : (!llvm.ptr, i64) -> ()
  cf.br ^look(%zero : i64)
^idle:
  %stop = llvm.load %stopping atomic monotonic {alignment = 8} : !llvm.ptr -> i64
  %must_stop = arith.cmpi ne, %stop, %zero : i64
  cf.cond_br %must_stop, ^done, ^spin
^spin:
  %next = func.call @opsmith_spin(%turn) : (i64) -> i64
  %tired = arith.cmpi uge, %next, %patience : i64
  cf.cond_br %tired, ^sleep, ^look(%next : i64)
^sleep:
  // Announce, then look again: either this thread sees the job, or the caller sees the sleeper.
  %0 = llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  %1 = llvm.atomicrmw add %sleepers, %one seq_cst : !llvm.ptr, i64
  %late_work = llvm.load %unclaimed atomic seq_cst {alignment = 8} : !llvm.ptr -> i64
  %late_stop = llvm.load %stopping atomic seq_cst {alignment = 8} : !llvm.ptr -> i64
  %reason = arith.maxsi %late_work, %late_stop : i64
  %quiet = arith.cmpi eq, %reason, %zero : i64
  scf.if %quiet {
    %2 = llvm.call @pthread_cond_wait(%condition, %mutex) : (!llvm.ptr, !llvm.ptr) -> i32
  }
  %3 = llvm.atomicrmw sub %sleepers, %one seq_cst : !llvm.ptr, i64
  %4 = llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  cf.br ^look(%zero : i64)
^done:
  llvm.return %pool : !llvm.ptr
}

// A worker that cannot start only leaves its share to the others.
func.func private @opsmith_start_workers(%pool: !llvm.ptr, %threads: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %success = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %started = llvm.getelementptr %pool[0, 15] : (!llvm.ptr) -> !llvm.ptr, !pool
  %workers_field = llvm.getelementptr %pool[0, 16] : (!llvm.ptr) -> !llvm.ptr, !pool
  %worker = llvm.mlir.addressof @opsmith_worker : !llvm.ptr
  %workers = scf.for %index = %one to %threads step %one iter_args(%count = %zero) -> i64 : i64 {
    %handle = llvm.getelementptr %pool[0, 20, %count, 1] : (!llvm.ptr, i64) -> !llvm.ptr, !pool
    %verdict = llvm.call @pthread_create(%handle, %null, %worker, %pool)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    %runs = arith.cmpi eq, %verdict, %success : i32
    %added = arith.extui %runs : i1 to i64
    %next = arith.addi %count, %added : i64
    scf.yield %next : i64
  }
  llvm.store %workers, %workers_field : i64, !llvm.ptr
  llvm.store %one, %started : i64, !llvm.ptr
  return
}

func.func private @opsmith_threads(%context: !llvm.ptr) -> i64 {
  %pool = llvm.load %context : !llvm.ptr -> !llvm.ptr
  %field = llvm.getelementptr %pool[0, 10] : (!llvm.ptr) -> !llvm.ptr, !pool
  %threads = llvm.load %field : !llvm.ptr -> i64
  return %threads : i64
}

func.func private @opsmith_parallel_for(%context: !llvm.ptr, %function: !llvm.ptr,
                                        %arguments: !llvm.ptr, %count: i64) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %pool = llvm.load %context : !llvm.ptr -> !llvm.ptr
  %threads = func.call @opsmith_threads(%context) : (!llvm.ptr) -> i64
  %useful = arith.minsi %threads, %count : i64
  %is_parallel = arith.cmpi sgt, %useful, %one : i64
  cf.cond_br %is_parallel, ^choose, ^alone
^choose:
  %host_field = llvm.getelementptr %pool[0, 11] : (!llvm.ptr) -> !llvm.ptr, !pool
  %host = llvm.load %host_field : !llvm.ptr -> !llvm.ptr
  %has_host = llvm.icmp "ne" %host, %null : !llvm.ptr
  cf.cond_br %has_host, ^hosted, ^acquire
^hosted:
  %user_field = llvm.getelementptr %pool[0, 12] : (!llvm.ptr) -> !llvm.ptr, !pool
  %user = llvm.load %user_field : !llvm.ptr -> !llvm.ptr
  llvm.call %host(%user, %function, %arguments, %count) : !llvm.ptr, (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> ()
  return
^acquire:
  %busy = llvm.getelementptr %pool[0, 8] : (!llvm.ptr) -> !llvm.ptr, !pool
  %was_busy = llvm.atomicrmw xchg %busy, %one acquire : !llvm.ptr, i64
  %is_ours = arith.cmpi eq, %was_busy, %zero : i64
  cf.cond_br %is_ours, ^publish, ^alone
^alone:
  %length = arith.maxsi %count, %zero : i64
  llvm.call %function(%arguments, %zero, %length, %zero) : !llvm.ptr, (!llvm.ptr, i64, i64, i64) -> ()
  return
^publish:
  %function_field = llvm.getelementptr %pool[0, 2] : (!llvm.ptr) -> !llvm.ptr, !pool
  %arguments_field = llvm.getelementptr %pool[0, 3] : (!llvm.ptr) -> !llvm.ptr, !pool
  %count_field = llvm.getelementptr %pool[0, 4] : (!llvm.ptr) -> !llvm.ptr, !pool
  %chunks_field = llvm.getelementptr %pool[0, 5] : (!llvm.ptr) -> !llvm.ptr, !pool
  %share_field = llvm.getelementptr %pool[0, 6] : (!llvm.ptr) -> !llvm.ptr, !pool
  %sleepers_field = llvm.getelementptr %pool[0, 14] : (!llvm.ptr) -> !llvm.ptr, !pool
  %started_field = llvm.getelementptr %pool[0, 15] : (!llvm.ptr) -> !llvm.ptr, !pool
  %started = llvm.load %started_field : !llvm.ptr -> i64
  %is_first = arith.cmpi eq, %started, %zero : i64
  scf.if %is_first {
    func.call @opsmith_start_workers(%pool, %threads) : (!llvm.ptr, i64) -> ()
  }
  %largest_share = arith.constant 16 : i64
  %before_last = arith.subi %count, %one : i64
  %fewer = arith.divui %before_last, %useful : i64
  %items_each = arith.addi %fewer, %one : i64
  %share = arith.minsi %items_each, %largest_share : i64
  %chunks = arith.muli %useful, %share : i64
  llvm.store %function, %function_field : !llvm.ptr, !llvm.ptr
  llvm.store %arguments, %arguments_field : !llvm.ptr, !llvm.ptr
  llvm.store %count, %count_field : i64, !llvm.ptr
  llvm.store %chunks, %chunks_field : i64, !llvm.ptr
  llvm.store %share, %share_field : i64, !llvm.ptr
  llvm.store %chunks, %pool atomic monotonic {alignment = 8} : i64, !llvm.ptr
  scf.for %seat = %zero to %useful step %one : i64 {
    %unclaimed = llvm.getelementptr %pool[0, 20, %seat] : (!llvm.ptr, i64) -> !llvm.ptr, !pool
    llvm.store %share, %unclaimed atomic release {alignment = 8} : i64, !llvm.ptr
  }
  llvm.fence seq_cst
  %sleepers = llvm.load %sleepers_field atomic seq_cst {alignment = 8} : !llvm.ptr -> i64
  %some_sleep = arith.cmpi ne, %sleepers, %zero : i64
  scf.if %some_sleep {
    func.call @opsmith_wake(%pool) : (!llvm.ptr) -> ()
  }
  func.call @opsmith_work(%pool, %zero) : (!llvm.ptr, i64) -> ()
  cf.br ^look(%zero : i64)
^look(%turn: i64):
  %left = llvm.load %pool atomic acquire {alignment = 8} : !llvm.ptr -> i64
  %finished = arith.cmpi eq, %left, %zero : i64
  cf.cond_br %finished, ^release, ^spin
^spin:
  %next = func.call @opsmith_spin(%turn) : (i64) -> i64
  cf.br ^look(%next : i64)
^release:
  llvm.store %zero, %busy atomic release {alignment = 8} : i64, !llvm.ptr
  return
}
