// A library's session: its state and its random stream.
//
// The same rules as in the run-time crate's `engine::linked`. The statuses are the C header's.

// As in idle.mlir.
!shelf = !llvm.struct<(ptr, array<8 x i64>)>
!session = !llvm.struct<(
  ptr, ptr, ptr,                   // 0 the model, 1 the shelf that it uses, 2 the state's memory
  !shelf, array<8 x i64>,          // 3 a shelf of its own, 4 the state's mutex
  i64, ptr,                        // 5 the owner word, 6 the context that has the state
  i64, i64,                        // 7 `seeded`, 8 the seed that the caller gave
  i64, ptr,                        // 9 whether the whole state is being replaced, 10 by what
  array<0 x ptr>)>                 // 11 the data of each buffer, and then its address on a GPU
// offset, bytes, and the weight that holds them
!first = !llvm.array<3 x i64>

llvm.func @memcmp(!llvm.ptr, !llvm.ptr, i64) -> i32
llvm.func @calloc(i64, i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @mmap(!llvm.ptr, i64, i32, i32, i32, i64) -> !llvm.ptr
llvm.func @munmap(!llvm.ptr, i64) -> i32
llvm.func @pthread_mutex_lock(!llvm.ptr) -> i32
llvm.func @pthread_mutex_unlock(!llvm.ptr) -> i32
func.func private @opsmith_run(!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_run_settle(!llvm.ptr)
func.func private @opsmith_run_attach(!llvm.ptr, !llvm.ptr)
func.func private @opsmith_run_shares_contexts() -> i32
func.func private @opsmith_take_node(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_context_of(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_return_node(!llvm.ptr, !llvm.ptr)
func.func private @opsmith_free_nodes(!llvm.ptr)
func.func private @opsmith_unlock_shelf(!llvm.ptr)
func.func private @opsmith_shelf_of(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_run_move_state(!llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> i32
func.func private @opsmith_stream_field(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_library_last_error() -> !llvm.ptr
func.func private @opsmith_run_notes(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_explain(i64, i32, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_library_begin_repair(!llvm.ptr) -> i1
func.func private @opsmith_library_end_repair(!llvm.ptr)
func.func private @opsmith_library_fail(i32, !llvm.ptr) -> i32
func.func private @opsmith_library_no_model() -> i32
func.func private @opsmith_library_out_of_memory() -> i32
func.func private @opsmith_pool_of(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_weights_of(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_retain(!llvm.ptr)
func.func private @opsmith_library_release(!llvm.ptr)
func.func private @opsmith_library_default_session(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_give_seed(!llvm.ptr, !llvm.ptr, i64)
func.func private @opsmith_ensure_seed(!llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_check_saved(!llvm.ptr, i64) -> i32
func.func private @opsmith_write_saved(!llvm.ptr, !llvm.ptr, i1, i64)
func.func private @opsmith_read_saved(!llvm.ptr) -> (!llvm.ptr, i1, i64)
func.func private @opsmith_library_session_size() -> i64
func.func private @opsmith_entry_count() -> i64
// The offset of each buffer.
func.func private @opsmith_state_buffers() -> !llvm.ptr
func.func private @opsmith_first_values() -> !llvm.ptr
func.func private @opsmith_first_count() -> i64
// How many buffers there are, the bytes that they span, and their fingerprint.
func.func private @opsmith_state_layout() -> (i64, i64, i64)

llvm.mlir.global private constant @opsmith_text_no_entry("the model has no entry of that number\00")
llvm.mlir.global private constant @opsmith_text_no_room(
  "saving a session takes as many bytes as `session_size` gives\00")

// Fresh pages of zeros, which cost nothing until they are written. With `where`, in its place.
func.func private @opsmith_zero_pages(%where: !llvm.ptr, %bytes: i64) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %zero = arith.constant 0 : i64
  %no_file = arith.constant -1 : i32
  %READ_WRITE = arith.constant 0x3 : i32
  %PRIVATE_ANONYMOUS = arith.constant 0x22 : i32
  %FIXED_TOO = arith.constant 0x32 : i32
  %is_fixed = llvm.icmp "ne" %where, %null : !llvm.ptr
  %flags = arith.select %is_fixed, %FIXED_TOO, %PRIVATE_ANONYMOUS : i32
  %pages = llvm.call @mmap(%where, %bytes, %READ_WRITE, %flags, %no_file, %zero)
    : (!llvm.ptr, i64, i32, i32, i32, i64) -> !llvm.ptr
  %address = llvm.ptrtoint %pages : !llvm.ptr to i64
  %MAP_FAILED = arith.constant -1 : i64
  %failed = arith.cmpi eq, %address, %MAP_FAILED : i64
  %result = llvm.select %failed, %null, %pages : i1, !llvm.ptr
  return %result : !llvm.ptr
}

// Points to each buffer in memory that is all zeros, and writes the first values that are not.
func.func private @opsmith_initialise(%session: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %layout:3 = func.call @opsmith_state_layout() : () -> (i64, i64, i64)
  %buffers = func.call @opsmith_state_buffers() : () -> !llvm.ptr
  %model = llvm.load %session : !llvm.ptr -> !llvm.ptr
  %weights = func.call @opsmith_weights_of(%model) : (!llvm.ptr) -> !llvm.ptr
  %memory_field = llvm.getelementptr %session[0, 2] : (!llvm.ptr) -> !llvm.ptr, !session
  %memory = llvm.load %memory_field : !llvm.ptr -> !llvm.ptr
  scf.for %index = %zero to %layout#0 step %one : i64 {
    %field = llvm.getelementptr %buffers[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %offset = llvm.load %field : !llvm.ptr -> i64
    %data = llvm.getelementptr %memory[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %to = llvm.getelementptr %session[0, 11, %index] : (!llvm.ptr, i64) -> !llvm.ptr, !session
    llvm.store %data, %to : !llvm.ptr, !llvm.ptr
  }
  %firsts = func.call @opsmith_first_values() : () -> !llvm.ptr
  %count = func.call @opsmith_first_count() : () -> i64
  scf.for %index = %zero to %count step %one : i64 {
    %row = llvm.getelementptr %firsts[%index] : (!llvm.ptr, i64) -> !llvm.ptr, !first
    %first = llvm.load %row : !llvm.ptr -> !first
    %offset = llvm.extractvalue %first[0] : !first
    %bytes = llvm.extractvalue %first[1] : !first
    %weight = llvm.extractvalue %first[2] : !first
    %data = llvm.getelementptr %memory[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %field = llvm.getelementptr %weights[%weight] : (!llvm.ptr, i64) -> !llvm.ptr, !llvm.ptr
    %values = llvm.load %field : !llvm.ptr -> !llvm.ptr
    "llvm.intr.memcpy"(%data, %values, %bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  }
  return
}

func.func private @opsmith_library_session_create(%model: !llvm.ptr, %result: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %has_result = llvm.icmp "ne" %result, %null : !llvm.ptr
  cf.cond_br %has_result, ^clear, ^no_model
^clear:
  llvm.store %null, %result : !llvm.ptr, !llvm.ptr
  %exists = llvm.icmp "ne" %model, %null : !llvm.ptr
  cf.cond_br %exists, ^allocate, ^no_model
^no_model:
  %invalid = func.call @opsmith_library_no_model() : () -> i32
  return %invalid : i32
^allocate:
  %word = arith.constant 8 : i64
  %header_words = arith.constant 26 : i64
  %layout:3 = func.call @opsmith_state_layout() : () -> (i64, i64, i64)
  %addresses = arith.addi %layout#0, %layout#0 : i64
  %words = arith.addi %header_words, %addresses : i64
  %session = llvm.call @calloc(%words, %word) : (i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %session, %null : !llvm.ptr
  cf.cond_br %made, ^map, ^no_memory
^map:
  %memory = func.call @opsmith_zero_pages(%null, %layout#1) : (!llvm.ptr, i64) -> !llvm.ptr
  %is_mapped = llvm.icmp "ne" %memory, %null : !llvm.ptr
  cf.cond_br %is_mapped, ^fill, ^no_memory
^no_memory:
  llvm.call @free(%session) : (!llvm.ptr) -> ()
  %exhausted = func.call @opsmith_library_out_of_memory() : () -> i32
  return %exhausted : i32
^fill:
  %memory_field = llvm.getelementptr %session[0, 2] : (!llvm.ptr) -> !llvm.ptr, !session
  llvm.store %model, %session : !llvm.ptr, !llvm.ptr
  llvm.store %memory, %memory_field : !llvm.ptr, !llvm.ptr
  %shelf_field = llvm.getelementptr %session[0, 1] : (!llvm.ptr) -> !llvm.ptr, !session
  %own = llvm.getelementptr %session[0, 3] : (!llvm.ptr) -> !llvm.ptr, !session
  %common = func.call @opsmith_shelf_of(%model) : (!llvm.ptr) -> !llvm.ptr
  %answer = func.call @opsmith_run_shares_contexts() : () -> i32
  %shares = arith.trunci %answer : i32 to i1
  %shelf = llvm.select %shares, %common, %own : i1, !llvm.ptr
  llvm.store %shelf, %shelf_field : !llvm.ptr, !llvm.ptr
  func.call @opsmith_retain(%model) : (!llvm.ptr) -> ()
  func.call @opsmith_initialise(%session) : (!llvm.ptr) -> ()
  llvm.store %session, %result : !llvm.ptr, !llvm.ptr
  return %OK : i32
}

// For a model on a GPU: `action` 0 fetches the state from there, 1 sends it, and 2 frees it there.
func.func private @opsmith_move_state(%session: !llvm.ptr, %action: i64) -> i32 {
  %model = llvm.load %session : !llvm.ptr -> !llvm.ptr
  %pool = llvm.load %model : !llvm.ptr -> !llvm.ptr
  %buffers = llvm.getelementptr %session[0, 11] : (!llvm.ptr) -> !llvm.ptr, !session
  %error = func.call @opsmith_library_last_error() : () -> !llvm.ptr
  %status = func.call @opsmith_run_move_state(%pool, %buffers, %action, %error) : (!llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> i32
  return %status : i32
}

// Takes the state from `memory`. A stream that the caller seeded goes on; another starts anew.
func.func private @opsmith_load_state(%session: !llvm.ptr, %memory: !llvm.ptr, %is_seeded: i1, %seed: i64) {
  %layout:3 = func.call @opsmith_state_layout() : () -> (i64, i64, i64)
  %memory_field = llvm.getelementptr %session[0, 2] : (!llvm.ptr) -> !llvm.ptr, !session
  %seeded_field = llvm.getelementptr %session[0, 7] : (!llvm.ptr) -> !llvm.ptr, !session
  %seed_field = llvm.getelementptr %session[0, 8] : (!llvm.ptr) -> !llvm.ptr, !session
  %own = llvm.load %memory_field : !llvm.ptr -> !llvm.ptr
  // A page that is equal already, such as an empty one of a cache, is left untouched.
  %zero = arith.constant 0 : i64
  %page = arith.constant 4096 : i64
  %equal = arith.constant 0 : i32
  scf.for %offset = %zero to %layout#1 step %page : i64 {
    %rest = arith.subi %layout#1, %offset : i64
    %bytes = arith.minsi %rest, %page : i64
    %to = llvm.getelementptr %own[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %from = llvm.getelementptr %memory[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %order = llvm.call @memcmp(%to, %from, %bytes) : (!llvm.ptr, !llvm.ptr, i64) -> i32
    %differs = arith.cmpi ne, %order, %equal : i32
    scf.if %differs {
      "llvm.intr.memcpy"(%to, %from, %bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
    }
  }
  %seeded = arith.extsi %is_seeded : i1 to i64
  llvm.store %seeded, %seeded_field : i64, !llvm.ptr
  llvm.store %seed, %seed_field : i64, !llvm.ptr
  return
}

// The state's memory, whether the caller gave a seed, and that seed.
func.func private @opsmith_state_of(%session: !llvm.ptr) -> (!llvm.ptr, i1, i64) {
  %GIVEN = arith.constant -1 : i64
  %memory_field = llvm.getelementptr %session[0, 2] : (!llvm.ptr) -> !llvm.ptr, !session
  %seeded_field = llvm.getelementptr %session[0, 7] : (!llvm.ptr) -> !llvm.ptr, !session
  %seed_field = llvm.getelementptr %session[0, 8] : (!llvm.ptr) -> !llvm.ptr, !session
  %memory = llvm.load %memory_field : !llvm.ptr -> !llvm.ptr
  %seeded = llvm.load %seeded_field : !llvm.ptr -> i64
  %seed = llvm.load %seed_field : !llvm.ptr -> i64
  %is_seeded = arith.cmpi eq, %seeded, %GIVEN : i64
  return %memory, %is_seeded, %seed : !llvm.ptr, i1, i64
}

func.func private @opsmith_seed_session(%session: !llvm.ptr, %seed: i64) {
  %seeded = llvm.getelementptr %session[0, 7] : (!llvm.ptr) -> !llvm.ptr, !session
  %seed_field = llvm.getelementptr %session[0, 8] : (!llvm.ptr) -> !llvm.ptr, !session
  %buffers = llvm.getelementptr %session[0, 11] : (!llvm.ptr) -> !llvm.ptr, !session
  llvm.store %seed, %seed_field : i64, !llvm.ptr
  func.call @opsmith_give_seed(%seeded, %buffers, %seed) : (!llvm.ptr, !llvm.ptr, i64) -> ()
  return
}

// Replaces the whole state by a saved one, or with null by the first. The session is marked
// meanwhile, so that a child which was forked half way through can do it again.
func.func private @opsmith_replace_state(%session: !llvm.ptr, %saved: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %mark = llvm.getelementptr %session[0, 9] : (!llvm.ptr) -> !llvm.ptr, !session
  %source = llvm.getelementptr %session[0, 10] : (!llvm.ptr) -> !llvm.ptr, !session
  llvm.store %saved, %source : !llvm.ptr, !llvm.ptr
  llvm.store %one, %mark atomic seq_cst {alignment = 8} : i64, !llvm.ptr
  llvm.fence seq_cst
  %is_saved = llvm.icmp "ne" %saved, %null : !llvm.ptr
  scf.if %is_saved {
    %new:3 = func.call @opsmith_read_saved(%saved) : (!llvm.ptr) -> (!llvm.ptr, i1, i64)
    func.call @opsmith_load_state(%session, %new#0, %new#1, %new#2) : (!llvm.ptr, !llvm.ptr, i1, i64) -> ()
  } else {
    %layout:3 = func.call @opsmith_state_layout() : () -> (i64, i64, i64)
    %memory, %is_seeded, %seed = func.call @opsmith_state_of(%session) : (!llvm.ptr) -> (!llvm.ptr, i1, i64)
    %fresh = func.call @opsmith_zero_pages(%memory, %layout#1) : (!llvm.ptr, i64) -> !llvm.ptr
    %is_refused = llvm.icmp "eq" %fresh, %null : !llvm.ptr
    scf.if %is_refused {
      %nothing = arith.constant 0 : i8
      "llvm.intr.memset"(%memory, %nothing, %layout#1) <{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()
    }
    func.call @opsmith_initialise(%session) : (!llvm.ptr) -> ()
    scf.if %is_seeded {
      func.call @opsmith_seed_session(%session, %seed) : (!llvm.ptr, i64) -> ()
    } else {
      %seeded = llvm.getelementptr %session[0, 7] : (!llvm.ptr) -> !llvm.ptr, !session
      llvm.store %zero, %seeded : i64, !llvm.ptr
    }
  }
  %sent = func.call @opsmith_move_state(%session, %one) : (!llvm.ptr, i64) -> i32
  llvm.store %zero, %mark atomic seq_cst {alignment = 8} : i64, !llvm.ptr
  return
}

// Makes the session fit for this process, which may be a forked child, and its model too. What
// another thread was doing to the state is finished, or undone.
func.func private @opsmith_adopt(%session: !llvm.ptr) {
  %model = llvm.load %session : !llvm.ptr -> !llvm.ptr
  %pool = func.call @opsmith_pool_of(%model) : (!llvm.ptr) -> !llvm.ptr
  %owner = llvm.getelementptr %session[0, 5] : (!llvm.ptr) -> !llvm.ptr, !session
  %must_repair = func.call @opsmith_library_begin_repair(%owner) : (!llvm.ptr) -> i1
  scf.if %must_repair {
    %null = llvm.mlir.zero : !llvm.ptr
    %unlocked = llvm.mlir.zero : !llvm.array<8 x i64>
    %shelf = llvm.getelementptr %session[0, 3] : (!llvm.ptr) -> !llvm.ptr, !session
    %turn = llvm.getelementptr %session[0, 4] : (!llvm.ptr) -> !llvm.ptr, !session
    %running_field = llvm.getelementptr %session[0, 6] : (!llvm.ptr) -> !llvm.ptr, !session
    %mark_field = llvm.getelementptr %session[0, 9] : (!llvm.ptr) -> !llvm.ptr, !session
    func.call @opsmith_unlock_shelf(%shelf) : (!llvm.ptr) -> ()
    llvm.store %unlocked, %turn : !llvm.array<8 x i64>, !llvm.ptr
    %running = llvm.load %running_field : !llvm.ptr -> !llvm.ptr
    %was_running = llvm.icmp "ne" %running, %null : !llvm.ptr
    scf.if %was_running {
      func.call @opsmith_run_settle(%running) : (!llvm.ptr) -> ()
      llvm.store %null, %running_field : !llvm.ptr, !llvm.ptr
    }
    %mark = llvm.load %mark_field : !llvm.ptr -> i64
    %was_replacing = arith.trunci %mark : i64 to i1
    scf.if %was_replacing {
      %source_field = llvm.getelementptr %session[0, 10] : (!llvm.ptr) -> !llvm.ptr, !session
      %source = llvm.load %source_field : !llvm.ptr -> !llvm.ptr
      func.call @opsmith_replace_state(%session, %source) : (!llvm.ptr, !llvm.ptr) -> ()
    }
    func.call @opsmith_library_end_repair(%owner) : (!llvm.ptr) -> ()
  }
  return
}

// Waits for the session's turn. False, and nothing is held, if the session is null.
func.func private @opsmith_begin_turn(%session: !llvm.ptr) -> i1 {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %session, %null : !llvm.ptr
  scf.if %exists {
    %turn = llvm.getelementptr %session[0, 4] : (!llvm.ptr) -> !llvm.ptr, !session
    func.call @opsmith_adopt(%session) : (!llvm.ptr) -> ()
    %0 = llvm.call @pthread_mutex_lock(%turn) : (!llvm.ptr) -> i32
  }
  return %exists : i1
}

func.func private @opsmith_end_turn(%session: !llvm.ptr) {
  %turn = llvm.getelementptr %session[0, 4] : (!llvm.ptr) -> !llvm.ptr, !session
  %0 = llvm.call @pthread_mutex_unlock(%turn) : (!llvm.ptr) -> i32
  return
}

func.func private @opsmith_library_session_seed(%session: !llvm.ptr, %seed: i64) {
  %exists = func.call @opsmith_begin_turn(%session) : (!llvm.ptr) -> i1
  scf.if %exists {
    func.call @opsmith_seed_session(%session, %seed) : (!llvm.ptr, i64) -> ()
    func.call @opsmith_end_turn(%session) : (!llvm.ptr) -> ()
  }
  return
}

func.func private @opsmith_library_session_reset(%session: !llvm.ptr) {
  %exists = func.call @opsmith_begin_turn(%session) : (!llvm.ptr) -> i1
  scf.if %exists {
    %null = llvm.mlir.zero : !llvm.ptr
    func.call @opsmith_replace_state(%session, %null) : (!llvm.ptr, !llvm.ptr) -> ()
    func.call @opsmith_end_turn(%session) : (!llvm.ptr) -> ()
  }
  return
}

func.func private @opsmith_library_session_copy(%session: !llvm.ptr, %result: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = func.call @opsmith_begin_turn(%session) : (!llvm.ptr) -> i1
  cf.cond_br %exists, ^create, ^no_session
^no_session:
  %invalid = func.call @opsmith_library_session_create(%null, %result) : (!llvm.ptr, !llvm.ptr) -> i32
  return %invalid : i32
^create:
  %FETCH = arith.constant 0 : i64
  %model = llvm.load %session : !llvm.ptr -> !llvm.ptr
  %fetched = func.call @opsmith_move_state(%session, %FETCH) : (!llvm.ptr, i64) -> i32
  %is_current = arith.cmpi eq, %fetched, %OK : i32
  %status = scf.if %is_current -> i32 {
    %created = func.call @opsmith_library_session_create(%model, %result) : (!llvm.ptr, !llvm.ptr) -> i32
    scf.yield %created : i32
  } else {
    %has_result = llvm.icmp "ne" %result, %null : !llvm.ptr
    scf.if %has_result {
      llvm.store %null, %result : !llvm.ptr, !llvm.ptr
    }
    scf.yield %fetched : i32
  }
  %made = arith.cmpi eq, %status, %OK : i32
  scf.if %made {
    %copy = llvm.load %result : !llvm.ptr -> !llvm.ptr
    %state:3 = func.call @opsmith_state_of(%session) : (!llvm.ptr) -> (!llvm.ptr, i1, i64)
    func.call @opsmith_load_state(%copy, %state#0, %state#1, %state#2) : (!llvm.ptr, !llvm.ptr, i1, i64) -> ()
  }
  func.call @opsmith_end_turn(%session) : (!llvm.ptr) -> ()
  return %status : i32
}

func.func private @opsmith_library_session_save(%session: !llvm.ptr, %bytes: !llvm.ptr, %size: i64) -> i32 {
  %null = llvm.mlir.zero : !llvm.ptr
  %needed = func.call @opsmith_library_session_size() : () -> i64
  %is_enough = arith.cmpi sge, %size, %needed : i64
  %is_given = llvm.icmp "ne" %bytes, %null : !llvm.ptr
  %has_room = arith.andi %is_enough, %is_given : i1
  cf.cond_br %has_room, ^begin, ^no_room
^no_room:
  %OUTPUT_TOO_SMALL = arith.constant 2 : i32
  %message = llvm.mlir.addressof @opsmith_text_no_room : !llvm.ptr
  %small = func.call @opsmith_library_fail(%OUTPUT_TOO_SMALL, %message) : (i32, !llvm.ptr) -> i32
  return %small : i32
^begin:
  %exists = func.call @opsmith_begin_turn(%session) : (!llvm.ptr) -> i1
  cf.cond_br %exists, ^write, ^no_session
^no_session:
  %invalid = func.call @opsmith_library_no_model() : () -> i32
  return %invalid : i32
^write:
  %OK = arith.constant 0 : i32
  %FETCH = arith.constant 0 : i64
  %status = func.call @opsmith_move_state(%session, %FETCH) : (!llvm.ptr, i64) -> i32
  %is_current = arith.cmpi eq, %status, %OK : i32
  scf.if %is_current {
    %state:3 = func.call @opsmith_state_of(%session) : (!llvm.ptr) -> (!llvm.ptr, i1, i64)
    func.call @opsmith_write_saved(%bytes, %state#0, %state#1, %state#2) : (!llvm.ptr, !llvm.ptr, i1, i64) -> ()
  }
  func.call @opsmith_end_turn(%session) : (!llvm.ptr) -> ()
  return %status : i32
}

func.func private @opsmith_library_session_restore(%session: !llvm.ptr, %bytes: !llvm.ptr, %size: i64) -> i32 {
  %OK = arith.constant 0 : i32
  %verdict = func.call @opsmith_check_saved(%bytes, %size) : (!llvm.ptr, i64) -> i32
  %is_sound = arith.cmpi eq, %verdict, %OK : i32
  cf.cond_br %is_sound, ^begin, ^done(%verdict : i32)
^begin:
  %exists = func.call @opsmith_begin_turn(%session) : (!llvm.ptr) -> i1
  cf.cond_br %exists, ^replace, ^no_session
^no_session:
  %invalid = func.call @opsmith_library_no_model() : () -> i32
  cf.br ^done(%invalid : i32)
^replace:
  func.call @opsmith_replace_state(%session, %bytes) : (!llvm.ptr, !llvm.ptr) -> ()
  func.call @opsmith_end_turn(%session) : (!llvm.ptr) -> ()
  cf.br ^done(%OK : i32)
^done(%status: i32):
  return %status : i32
}

// The idle contexts that the session may use.
func.func private @opsmith_shelf_for(%session: !llvm.ptr) -> !llvm.ptr {
  func.call @opsmith_adopt(%session) : (!llvm.ptr) -> ()
  %field = llvm.getelementptr %session[0, 1] : (!llvm.ptr) -> !llvm.ptr, !session
  %shelf = llvm.load %field : !llvm.ptr -> !llvm.ptr
  return %shelf : !llvm.ptr
}

func.func private @opsmith_library_session_release(%session: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %session, %null : !llvm.ptr
  scf.if %exists {
    %shelf = func.call @opsmith_shelf_for(%session) : (!llvm.ptr) -> !llvm.ptr
    func.call @opsmith_free_nodes(%shelf) : (!llvm.ptr) -> ()
  }
  return
}

// A model's default session is left for the model to destroy.
func.func private @opsmith_library_session_destroy(%session: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %session, %null : !llvm.ptr
  cf.cond_br %exists, ^ask, ^done
^ask:
  %model = llvm.load %session : !llvm.ptr -> !llvm.ptr
  %default = func.call @opsmith_library_default_session(%model) : (!llvm.ptr) -> !llvm.ptr
  %is_default = llvm.icmp "eq" %session, %default : !llvm.ptr
  cf.cond_br %is_default, ^done, ^free
^free:
  %layout:3 = func.call @opsmith_state_layout() : () -> (i64, i64, i64)
  %state:3 = func.call @opsmith_state_of(%session) : (!llvm.ptr) -> (!llvm.ptr, i1, i64)
  %shelf = llvm.getelementptr %session[0, 3] : (!llvm.ptr) -> !llvm.ptr, !session
  func.call @opsmith_adopt(%session) : (!llvm.ptr) -> ()
  func.call @opsmith_free_nodes(%shelf) : (!llvm.ptr) -> ()
  %DISCARD = arith.constant 2 : i64
  %discarded = func.call @opsmith_move_state(%session, %DISCARD) : (!llvm.ptr, i64) -> i32
  %0 = llvm.call @munmap(%state#0, %layout#1) : (!llvm.ptr, i64) -> i32
  llvm.call @free(%session) : (!llvm.ptr) -> ()
  func.call @opsmith_library_release(%model) : (!llvm.ptr) -> ()
  cf.br ^done
^done:
  return
}

func.func private @opsmith_call(%context: !llvm.ptr, %entry: i64, %inputs: !llvm.ptr, %outputs: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %verdict = func.call @opsmith_run(%context, %entry, %inputs, %outputs) : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
  %succeeded = arith.cmpi eq, %verdict, %OK : i32
  cf.cond_br %succeeded, ^done, ^explain
^explain:
  %notes = func.call @opsmith_run_notes(%context) : (!llvm.ptr) -> !llvm.ptr
  %status = func.call @opsmith_explain(%entry, %verdict, %inputs, %notes) : (i64, i32, !llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
^done:
  return %OK : i32
}

// As `opsmith_call`, for a model with state.
func.func private @opsmith_call_in_turn(%session: !llvm.ptr, %context: !llvm.ptr, %entry: i64,
                                        %inputs: !llvm.ptr, %outputs: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %running = llvm.getelementptr %session[0, 6] : (!llvm.ptr) -> !llvm.ptr, !session
  %seeded = llvm.getelementptr %session[0, 7] : (!llvm.ptr) -> !llvm.ptr, !session
  %buffers = llvm.getelementptr %session[0, 11] : (!llvm.ptr) -> !llvm.ptr, !session
  %0 = func.call @opsmith_begin_turn(%session) : (!llvm.ptr) -> i1
  %verdict = func.call @opsmith_ensure_seed(%seeded, %buffers) : (!llvm.ptr, !llvm.ptr) -> i32
  %is_seeded = arith.cmpi eq, %verdict, %OK : i32
  %status = scf.if %is_seeded -> i32 {
    llvm.store %context, %running atomic release {alignment = 8} : !llvm.ptr, !llvm.ptr
    %outcome = func.call @opsmith_call(%context, %entry, %inputs, %outputs) : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
    llvm.store %null, %running atomic release {alignment = 8} : !llvm.ptr, !llvm.ptr
    scf.yield %outcome : i32
  } else {
    scf.yield %verdict : i32
  }
  func.call @opsmith_end_turn(%session) : (!llvm.ptr) -> ()
  return %status : i32
}

func.func private @opsmith_library_session_run(%session: !llvm.ptr, %entry: i64, %inputs: !llvm.ptr,
                                               %outputs: !llvm.ptr) -> i32 {
  %null = llvm.mlir.zero : !llvm.ptr
  %status = func.call @opsmith_library_session_call(%session, %entry, %null, %inputs, %outputs)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
}

// To a context, null is no stream at all, so CUDA's default stream goes by its other handle.
func.func private @opsmith_library_session_run_on(%session: !llvm.ptr, %entry: i64, %given: !llvm.ptr,
                                                  %inputs: !llvm.ptr, %outputs: !llvm.ptr) -> i32 {
  %null = llvm.mlir.zero : !llvm.ptr
  %CU_STREAM_LEGACY = arith.constant 1 : i64
  %default = llvm.inttoptr %CU_STREAM_LEGACY : i64 to !llvm.ptr
  %is_default = llvm.icmp "eq" %given, %null : !llvm.ptr
  %stream = llvm.select %is_default, %default, %given : i1, !llvm.ptr
  %status = func.call @opsmith_library_session_call(%session, %entry, %stream, %inputs, %outputs)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
}

func.func private @opsmith_library_session_call(%session: !llvm.ptr, %entry: i64, %stream: !llvm.ptr,
                                                %inputs: !llvm.ptr, %outputs: !llvm.ptr) -> i32 {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %session, %null : !llvm.ptr
  cf.cond_br %exists, ^choose, ^no_session
^no_session:
  %invalid = func.call @opsmith_library_no_model() : () -> i32
  return %invalid : i32
^choose:
  %entries = func.call @opsmith_entry_count() : () -> i64
  %is_entry = arith.cmpi ult, %entry, %entries : i64
  cf.cond_br %is_entry, ^take, ^no_entry
^no_entry:
  %INVALID_ARGUMENT = arith.constant 1 : i32
  %message = llvm.mlir.addressof @opsmith_text_no_entry : !llvm.ptr
  %unknown = func.call @opsmith_library_fail(%INVALID_ARGUMENT, %message) : (i32, !llvm.ptr) -> i32
  return %unknown : i32
^take:
  %model = llvm.load %session : !llvm.ptr -> !llvm.ptr
  %shelf = func.call @opsmith_shelf_for(%session) : (!llvm.ptr) -> !llvm.ptr
  %node = func.call @opsmith_take_node(%model, %shelf) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_node = llvm.icmp "ne" %node, %null : !llvm.ptr
  cf.cond_br %has_node, ^call, ^no_memory
^no_memory:
  %exhausted = func.call @opsmith_library_out_of_memory() : () -> i32
  return %exhausted : i32
^call:
  %zero = arith.constant 0 : i64
  %context = func.call @opsmith_context_of(%node) : (!llvm.ptr) -> !llvm.ptr
  %buffers = llvm.getelementptr %session[0, 11] : (!llvm.ptr) -> !llvm.ptr, !session
  func.call @opsmith_run_attach(%context, %buffers) : (!llvm.ptr, !llvm.ptr) -> ()
  %stream_field = func.call @opsmith_stream_field(%context) : (!llvm.ptr) -> !llvm.ptr
  llvm.store %stream, %stream_field : !llvm.ptr, !llvm.ptr
  %layout:3 = func.call @opsmith_state_layout() : () -> (i64, i64, i64)
  %has_state = arith.cmpi ne, %layout#0, %zero : i64
  %status = scf.if %has_state -> i32 {
    %outcome = func.call @opsmith_call_in_turn(%session, %context, %entry, %inputs, %outputs)
      : (!llvm.ptr, !llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
    scf.yield %outcome : i32
  } else {
    %outcome = func.call @opsmith_call(%context, %entry, %inputs, %outputs) : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
    scf.yield %outcome : i32
  }
  func.call @opsmith_return_node(%shelf, %node) : (!llvm.ptr, !llvm.ptr) -> ()
  return %status : i32
}
