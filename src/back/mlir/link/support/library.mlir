// A library's model: its weights, its state, its threads, and a context for each call in progress.
//
// Functions named `opsmith_library_*` are compiled for the architecture's baseline, because they
// run before the CPU has been checked. The statuses are those of the C header.

!model = !llvm.struct<(
  ptr, ptr,                        // 0 pool, 1 the first idle node
  ptr, ptr,                        // 2 the weights file's copy, 3 the state's memory
  array<8 x i64>, array<8 x i64>,  // 4 the idle list's mutex, 5 the state's mutex
  i64, ptr, i64,                   // 6 the owner word, 7 the context that has the state, 8 `seeded`
  array<0 x ptr>)>                 // 9 the data of each weight, and then of each state tensor
// next, context
!node = !llvm.struct<(ptr, ptr)>
// threads, parallel_for, user, weights
!options = !llvm.struct<(i64, ptr, ptr, ptr)>

llvm.func @calloc(i64, i64) -> !llvm.ptr
llvm.func @aligned_alloc(i64, i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @snprintf(!llvm.ptr, i64, !llvm.ptr, ...) -> i32
llvm.func @pthread_mutex_lock(!llvm.ptr) -> i32
llvm.func @pthread_mutex_unlock(!llvm.ptr) -> i32
func.func private @opsmith_run(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_run_create_pool(i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_run_commit(!llvm.ptr)
func.func private @opsmith_run_revive_pool(!llvm.ptr)
func.func private @opsmith_run_destroy_pool(!llvm.ptr)
func.func private @opsmith_run_create_context(!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_run_destroy_context(!llvm.ptr)
func.func private @opsmith_library_check_cpu() -> i32
func.func private @opsmith_run_notes(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_explain(i32, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_library_begin_repair(!llvm.ptr) -> i1
func.func private @opsmith_library_end_repair(!llvm.ptr)
func.func private @opsmith_give_seed(!llvm.ptr, !llvm.ptr, i64)
func.func private @opsmith_ensure_seed(!llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_default_threads() -> i64
func.func private @opsmith_map_weights(!llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_unmap_weights(!llvm.ptr)
func.func private @opsmith_embedded_weights() -> !llvm.ptr
func.func private @opsmith_weight_offsets() -> !llvm.ptr
// How many weights, how many with the state, and the state's first byte and its length.
func.func private @opsmith_weight_layout() -> (i64, i64, i64, i64)

llvm.mlir.global private constant @opsmith_text_plain("%s\00")
llvm.mlir.global private constant @opsmith_text_no_model("the model is NULL\00")
llvm.mlir.global private constant @opsmith_text_no_memory("cannot allocate memory for the model\00")
llvm.mlir.global private constant @opsmith_text_threads(
  "`threads` must be between 0 and 4096, and at least 1 with `parallel_for`\00")
llvm.mlir.global private constant @opsmith_text_no_weights(
  "the model's weights are in a file: give its path as the option `weights`\00")
llvm.mlir.global private constant @opsmith_default_options(dense<0> : tensor<4xi64>) : !llvm.array<4 x i64>
llvm.mlir.global internal thread_local @opsmith_error(dense<0> : tensor<1024xi8>) : !llvm.array<1024 x i8>

func.func private @opsmith_library_last_error() -> !llvm.ptr {
  %global = llvm.mlir.addressof @opsmith_error : !llvm.ptr
  %text = "llvm.intr.threadlocal.address"(%global) : (!llvm.ptr) -> !llvm.ptr
  return %text : !llvm.ptr
}

// Makes this thread's last error from a format and a string, and returns `status`.
func.func private @opsmith_library_report(%status: i32, %format: !llvm.ptr, %string: !llvm.ptr) -> i32 {
  %room = arith.constant 1024 : i64
  %text = func.call @opsmith_library_last_error() : () -> !llvm.ptr
  %0 = llvm.call @snprintf(%text, %room, %format, %string) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
}

func.func private @opsmith_library_fail(%status: i32, %message: !llvm.ptr) -> i32 {
  %plain = llvm.mlir.addressof @opsmith_text_plain : !llvm.ptr
  %0 = func.call @opsmith_library_report(%status, %plain, %message) : (i32, !llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
}

func.func private @opsmith_library_out_of_memory() -> i32 {
  %OUT_OF_MEMORY = arith.constant 4 : i32
  %message = llvm.mlir.addressof @opsmith_text_no_memory : !llvm.ptr
  %0 = func.call @opsmith_library_fail(%OUT_OF_MEMORY, %message) : (i32, !llvm.ptr) -> i32
  return %OUT_OF_MEMORY : i32
}

func.func private @opsmith_library_no_model() -> i32 {
  %INVALID_ARGUMENT = arith.constant 1 : i32
  %message = llvm.mlir.addressof @opsmith_text_no_model : !llvm.ptr
  %0 = func.call @opsmith_library_fail(%INVALID_ARGUMENT, %message) : (i32, !llvm.ptr) -> i32
  return %INVALID_ARGUMENT : i32
}

func.func private @opsmith_library_create(%given: !llvm.ptr, %result: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %has_result = llvm.icmp "ne" %result, %null : !llvm.ptr
  cf.cond_br %has_result, ^check, ^no_result
^no_result:
  %invalid = func.call @opsmith_library_no_model() : () -> i32
  cf.br ^done(%invalid : i32)
^check:
  llvm.store %null, %result : !llvm.ptr, !llvm.ptr
  %verdict = func.call @opsmith_library_check_cpu() : () -> i32
  %can_run = arith.cmpi eq, %verdict, %OK : i32
  cf.cond_br %can_run, ^allocate, ^done(%verdict : i32)
^allocate:
  %word = arith.constant 8 : i64
  %header_words = arith.constant 23 : i64
  %layout:4 = func.call @opsmith_weight_layout() : () -> (i64, i64, i64, i64)
  %words = arith.addi %header_words, %layout#1 : i64
  %model = llvm.call @calloc(%words, %word) : (i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %model, %null : !llvm.ptr
  cf.cond_br %made, ^fill, ^no_memory
^no_memory:
  %exhausted = func.call @opsmith_library_out_of_memory() : () -> i32
  cf.br ^done(%exhausted : i32)
^fill:
  %defaults = llvm.mlir.addressof @opsmith_default_options : !llvm.ptr
  %has_options = llvm.icmp "ne" %given, %null : !llvm.ptr
  %address = llvm.select %has_options, %given, %defaults : i1, !llvm.ptr
  %options = llvm.load %address : !llvm.ptr -> !options
  %threads = llvm.extractvalue %options[0] : !options
  %host = llvm.extractvalue %options[1] : !options
  %user = llvm.extractvalue %options[2] : !options
  %path = llvm.extractvalue %options[3] : !options
  %started = func.call @opsmith_attach_pool(%model, %threads, %host, %user)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
  %has_pool = arith.cmpi eq, %started, %OK : i32
  cf.cond_br %has_pool, ^load, ^undo(%started : i32)
^load:
  %loaded = func.call @opsmith_attach_weights(%model, %path) : (!llvm.ptr, !llvm.ptr) -> i32
  %has_weights = arith.cmpi eq, %loaded, %OK : i32
  cf.cond_br %has_weights, ^ready, ^undo(%loaded : i32)
^ready:
  llvm.store %model, %result : !llvm.ptr, !llvm.ptr
  return %OK : i32
^undo(%cause: i32):
  func.call @opsmith_library_destroy(%model) : (!llvm.ptr) -> ()
  cf.br ^done(%cause : i32)
^done(%status: i32):
  return %status : i32
}

func.func private @opsmith_attach_pool(%model: !llvm.ptr, %wanted: i64, %host: !llvm.ptr,
                                       %user: !llvm.ptr) -> i32 {
  %zero = arith.constant 0 : i64
  %most = arith.constant 4096 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %is_default = arith.cmpi eq, %wanted, %zero : i64
  %has_host = llvm.icmp "ne" %host, %null : !llvm.ptr
  %is_unknown = arith.andi %is_default, %has_host : i1
  %is_absurd = arith.cmpi ugt, %wanted, %most : i64
  %is_invalid = arith.ori %is_unknown, %is_absurd : i1
  cf.cond_br %is_invalid, ^invalid, ^create
^invalid:
  %INVALID_ARGUMENT = arith.constant 1 : i32
  %message = llvm.mlir.addressof @opsmith_text_threads : !llvm.ptr
  %0 = func.call @opsmith_library_fail(%INVALID_ARGUMENT, %message) : (i32, !llvm.ptr) -> i32
  return %INVALID_ARGUMENT : i32
^create:
  %threads = scf.if %is_default -> i64 {
    %cores = func.call @opsmith_default_threads() : () -> i64
    scf.yield %cores : i64
  } else {
    scf.yield %wanted : i64
  }
  %pool = func.call @opsmith_run_create_pool(%threads, %host, %user) : (i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  llvm.store %pool, %model : !llvm.ptr, !llvm.ptr
  %made = llvm.icmp "ne" %pool, %null : !llvm.ptr
  cf.cond_br %made, ^done, ^no_memory
^no_memory:
  %exhausted = func.call @opsmith_library_out_of_memory() : () -> i32
  return %exhausted : i32
^done:
  %OK = arith.constant 0 : i32
  return %OK : i32
}

// Finds the weights, in the file `path` or else in the library, and copies the first state.
func.func private @opsmith_attach_weights(%model: !llvm.ptr, %path: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %has_path = llvm.icmp "ne" %path, %null : !llvm.ptr
  cf.cond_br %has_path, ^file, ^embedded
^file:
  %mapping_field = llvm.getelementptr %model[0, 2] : (!llvm.ptr) -> !llvm.ptr, !model
  %verdict = func.call @opsmith_map_weights(%path, %mapping_field) : (!llvm.ptr, !llvm.ptr) -> i32
  %mapping = llvm.load %mapping_field : !llvm.ptr -> !llvm.ptr
  %is_mapped = arith.cmpi eq, %verdict, %OK : i32
  cf.cond_br %is_mapped, ^state(%mapping : !llvm.ptr), ^done(%verdict : i32)
^embedded:
  %own = func.call @opsmith_embedded_weights() : () -> !llvm.ptr
  %is_embedded = llvm.icmp "ne" %own, %null : !llvm.ptr
  cf.cond_br %is_embedded, ^state(%own : !llvm.ptr), ^missing
^missing:
  %BAD_WEIGHTS = arith.constant 6 : i32
  %message = llvm.mlir.addressof @opsmith_text_no_weights : !llvm.ptr
  %0 = func.call @opsmith_library_fail(%BAD_WEIGHTS, %message) : (i32, !llvm.ptr) -> i32
  return %BAD_WEIGHTS : i32
^state(%base: !llvm.ptr):
  %line = arith.constant 64 : i64
  %weights, %count, %start, %bytes = func.call @opsmith_weight_layout() : () -> (i64, i64, i64, i64)
  %state = llvm.call @aligned_alloc(%line, %bytes) : (i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %state, %null : !llvm.ptr
  cf.cond_br %made, ^point, ^no_memory
^no_memory:
  %exhausted = func.call @opsmith_library_out_of_memory() : () -> i32
  return %exhausted : i32
^point:
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %state_field = llvm.getelementptr %model[0, 3] : (!llvm.ptr) -> !llvm.ptr, !model
  llvm.store %state, %state_field : !llvm.ptr, !llvm.ptr
  %first = llvm.getelementptr %base[%start] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  "llvm.intr.memcpy"(%state, %first, %bytes) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i64) -> ()
  %offsets = func.call @opsmith_weight_offsets() : () -> !llvm.ptr
  scf.for %index = %zero to %count step %one : i64 {
    %is_weight = arith.cmpi ult, %index, %weights : i64
    %origin = llvm.select %is_weight, %base, %state : i1, !llvm.ptr
    %skipped = arith.select %is_weight, %zero, %start : i64
    %from = llvm.getelementptr %offsets[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %offset = llvm.load %from : !llvm.ptr -> i64
    %distance = arith.subi %offset, %skipped : i64
    %data = llvm.getelementptr %origin[%distance] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %to = llvm.getelementptr %model[0, 9, %index] : (!llvm.ptr, i64) -> !llvm.ptr, !model
    llvm.store %data, %to : !llvm.ptr, !llvm.ptr
  }
  return %OK : i32
^done(%status: i32):
  return %status : i32
}

func.func private @opsmith_state_of(%model: !llvm.ptr) -> !llvm.ptr {
  %layout:4 = func.call @opsmith_weight_layout() : () -> (i64, i64, i64, i64)
  %state = llvm.getelementptr %model[0, 9, %layout#0] : (!llvm.ptr, i64) -> !llvm.ptr, !model
  return %state : !llvm.ptr
}

// Makes the model fit for this process, which may be a forked child. The idle list is whole at
// every moment. A call that another thread was in has written all of the state, or none.
func.func private @opsmith_adopt(%model: !llvm.ptr) {
  %owner = llvm.getelementptr %model[0, 6] : (!llvm.ptr) -> !llvm.ptr, !model
  %must_repair = func.call @opsmith_library_begin_repair(%owner) : (!llvm.ptr) -> i1
  scf.if %must_repair {
    %null = llvm.mlir.zero : !llvm.ptr
    %unlocked = llvm.mlir.zero : !llvm.array<16 x i64>
    %mutexes = llvm.getelementptr %model[0, 4] : (!llvm.ptr) -> !llvm.ptr, !model
    %running_field = llvm.getelementptr %model[0, 7] : (!llvm.ptr) -> !llvm.ptr, !model
    llvm.store %unlocked, %mutexes : !llvm.array<16 x i64>, !llvm.ptr
    %pool = llvm.load %model : !llvm.ptr -> !llvm.ptr
    func.call @opsmith_run_revive_pool(%pool) : (!llvm.ptr) -> ()
    %running = llvm.load %running_field : !llvm.ptr -> !llvm.ptr
    %was_running = llvm.icmp "ne" %running, %null : !llvm.ptr
    scf.if %was_running {
      func.call @opsmith_run_commit(%running) : (!llvm.ptr) -> ()
      llvm.store %null, %running_field : !llvm.ptr, !llvm.ptr
    }
    func.call @opsmith_library_end_repair(%owner) : (!llvm.ptr) -> ()
  }
  return
}

func.func private @opsmith_library_seed(%model: !llvm.ptr, %seed: i64) {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %model, %null : !llvm.ptr
  scf.if %exists {
    %turn = llvm.getelementptr %model[0, 5] : (!llvm.ptr) -> !llvm.ptr, !model
    %seeded = llvm.getelementptr %model[0, 8] : (!llvm.ptr) -> !llvm.ptr, !model
    %state = func.call @opsmith_state_of(%model) : (!llvm.ptr) -> !llvm.ptr
    func.call @opsmith_adopt(%model) : (!llvm.ptr) -> ()
    %0 = llvm.call @pthread_mutex_lock(%turn) : (!llvm.ptr) -> i32
    func.call @opsmith_give_seed(%seeded, %state, %seed) : (!llvm.ptr, !llvm.ptr, i64) -> ()
    %1 = llvm.call @pthread_mutex_unlock(%turn) : (!llvm.ptr) -> i32
  }
  return
}

func.func private @opsmith_library_destroy(%model: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %model, %null : !llvm.ptr
  cf.cond_br %exists, ^begin, ^done
^begin:
  %parts = llvm.load %model : !llvm.ptr -> !llvm.struct<(ptr, ptr, ptr, ptr)>
  %pool = llvm.extractvalue %parts[0] : !llvm.struct<(ptr, ptr, ptr, ptr)>
  %idle = llvm.extractvalue %parts[1] : !llvm.struct<(ptr, ptr, ptr, ptr)>
  %mapping = llvm.extractvalue %parts[2] : !llvm.struct<(ptr, ptr, ptr, ptr)>
  %state = llvm.extractvalue %parts[3] : !llvm.struct<(ptr, ptr, ptr, ptr)>
  cf.br ^look(%idle : !llvm.ptr)
^look(%node: !llvm.ptr):
  %is_node = llvm.icmp "ne" %node, %null : !llvm.ptr
  cf.cond_br %is_node, ^release, ^rest
^release:
  %record = llvm.load %node : !llvm.ptr -> !node
  %next = llvm.extractvalue %record[0] : !node
  %context = llvm.extractvalue %record[1] : !node
  func.call @opsmith_run_destroy_context(%context) : (!llvm.ptr) -> ()
  llvm.call @free(%node) : (!llvm.ptr) -> ()
  cf.br ^look(%next : !llvm.ptr)
^rest:
  %has_pool = llvm.icmp "ne" %pool, %null : !llvm.ptr
  scf.if %has_pool {
    func.call @opsmith_adopt(%model) : (!llvm.ptr) -> ()
    func.call @opsmith_run_destroy_pool(%pool) : (!llvm.ptr) -> ()
  }
  %is_mapped = llvm.icmp "ne" %mapping, %null : !llvm.ptr
  scf.if %is_mapped {
    func.call @opsmith_unmap_weights(%mapping) : (!llvm.ptr) -> ()
  }
  llvm.call @free(%state) : (!llvm.ptr) -> ()
  llvm.call @free(%model) : (!llvm.ptr) -> ()
  cf.br ^done
^done:
  return
}

// An idle node, else a new one, else null.
func.func private @opsmith_take_node(%model: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %head = llvm.getelementptr %model[0, 1] : (!llvm.ptr) -> !llvm.ptr, !model
  %mutex = llvm.getelementptr %model[0, 4] : (!llvm.ptr) -> !llvm.ptr, !model
  %0 = llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  %idle = llvm.load %head : !llvm.ptr -> !llvm.ptr
  %is_there = llvm.icmp "ne" %idle, %null : !llvm.ptr
  scf.if %is_there {
    %next = llvm.load %idle : !llvm.ptr -> !llvm.ptr
    llvm.store %next, %head : !llvm.ptr, !llvm.ptr
  }
  %1 = llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  cf.cond_br %is_there, ^done(%idle : !llvm.ptr), ^allocate
^allocate:
  %two = arith.constant 2 : i64
  %word = arith.constant 8 : i64
  %new = llvm.call @calloc(%two, %word) : (i64, i64) -> !llvm.ptr
  %has_node = llvm.icmp "ne" %new, %null : !llvm.ptr
  cf.cond_br %has_node, ^create, ^done(%null : !llvm.ptr)
^create:
  %pool = llvm.load %model : !llvm.ptr -> !llvm.ptr
  %weights = llvm.getelementptr %model[0, 9] : (!llvm.ptr) -> !llvm.ptr, !model
  %state = func.call @opsmith_state_of(%model) : (!llvm.ptr) -> !llvm.ptr
  %context = func.call @opsmith_run_create_context(%pool, %weights, %state)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %field = llvm.getelementptr %new[0, 1] : (!llvm.ptr) -> !llvm.ptr, !node
  llvm.store %context, %field : !llvm.ptr, !llvm.ptr
  %has_context = llvm.icmp "ne" %context, %null : !llvm.ptr
  cf.cond_br %has_context, ^done(%new : !llvm.ptr), ^undo
^undo:
  llvm.call @free(%new) : (!llvm.ptr) -> ()
  cf.br ^done(%null : !llvm.ptr)
^done(%node: !llvm.ptr):
  return %node : !llvm.ptr
}

func.func private @opsmith_call(%context: !llvm.ptr, %inputs: !llvm.ptr, %outputs: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %verdict = func.call @opsmith_run(%context, %inputs, %outputs) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %succeeded = arith.cmpi eq, %verdict, %OK : i32
  cf.cond_br %succeeded, ^done, ^explain
^explain:
  %notes = func.call @opsmith_run_notes(%context) : (!llvm.ptr) -> !llvm.ptr
  %status = func.call @opsmith_explain(%verdict, %inputs, %notes) : (i32, !llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
^done:
  return %OK : i32
}

// As `opsmith_call`, for a model with state.
func.func private @opsmith_call_in_turn(%model: !llvm.ptr, %context: !llvm.ptr, %inputs: !llvm.ptr,
                                        %outputs: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %turn = llvm.getelementptr %model[0, 5] : (!llvm.ptr) -> !llvm.ptr, !model
  %running = llvm.getelementptr %model[0, 7] : (!llvm.ptr) -> !llvm.ptr, !model
  %seeded = llvm.getelementptr %model[0, 8] : (!llvm.ptr) -> !llvm.ptr, !model
  %state = func.call @opsmith_state_of(%model) : (!llvm.ptr) -> !llvm.ptr
  %0 = llvm.call @pthread_mutex_lock(%turn) : (!llvm.ptr) -> i32
  %verdict = func.call @opsmith_ensure_seed(%seeded, %state) : (!llvm.ptr, !llvm.ptr) -> i32
  %is_seeded = arith.cmpi eq, %verdict, %OK : i32
  %status = scf.if %is_seeded -> i32 {
    llvm.store %context, %running atomic release {alignment = 8} : !llvm.ptr, !llvm.ptr
    %outcome = func.call @opsmith_call(%context, %inputs, %outputs) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    llvm.store %null, %running atomic release {alignment = 8} : !llvm.ptr, !llvm.ptr
    scf.yield %outcome : i32
  } else {
    scf.yield %verdict : i32
  }
  %1 = llvm.call @pthread_mutex_unlock(%turn) : (!llvm.ptr) -> i32
  return %status : i32
}

func.func private @opsmith_library_run(%model: !llvm.ptr, %inputs: !llvm.ptr, %outputs: !llvm.ptr) -> i32 {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %model, %null : !llvm.ptr
  cf.cond_br %exists, ^take, ^no_model
^no_model:
  %invalid = func.call @opsmith_library_no_model() : () -> i32
  return %invalid : i32
^take:
  func.call @opsmith_adopt(%model) : (!llvm.ptr) -> ()
  %node = func.call @opsmith_take_node(%model) : (!llvm.ptr) -> !llvm.ptr
  %has_node = llvm.icmp "ne" %node, %null : !llvm.ptr
  cf.cond_br %has_node, ^call, ^no_memory
^no_memory:
  %exhausted = func.call @opsmith_library_out_of_memory() : () -> i32
  return %exhausted : i32
^call:
  %head = llvm.getelementptr %model[0, 1] : (!llvm.ptr) -> !llvm.ptr, !model
  %mutex = llvm.getelementptr %model[0, 4] : (!llvm.ptr) -> !llvm.ptr, !model
  %field = llvm.getelementptr %node[0, 1] : (!llvm.ptr) -> !llvm.ptr, !node
  %context = llvm.load %field : !llvm.ptr -> !llvm.ptr
  %layout:4 = func.call @opsmith_weight_layout() : () -> (i64, i64, i64, i64)
  %has_state = arith.cmpi ne, %layout#0, %layout#1 : i64
  %status = scf.if %has_state -> i32 {
    %outcome = func.call @opsmith_call_in_turn(%model, %context, %inputs, %outputs)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    scf.yield %outcome : i32
  } else {
    %outcome = func.call @opsmith_call(%context, %inputs, %outputs) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    scf.yield %outcome : i32
  }
  %0 = llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  %next = llvm.load %head : !llvm.ptr -> !llvm.ptr
  llvm.store %next, %node : !llvm.ptr, !llvm.ptr
  llvm.store %node, %head atomic release {alignment = 8} : !llvm.ptr, !llvm.ptr
  %1 = llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  return %status : i32
}
