// A library's model: its weights, its threads and its default session.
//
// Functions named `opsmith_library_*` are compiled for the architecture's baseline, because they
// run before the CPU has been checked. The statuses are those of the C header.

// As in idle.mlir.
!shelf = !llvm.struct<(ptr, array<8 x i64>)>
!model = !llvm.struct<(
  ptr, ptr, ptr,    // 0 pool, 1 the weights file's copy, 2 the default session
  i64, i64,         // 3 how many hold it: the caller and each session, 4 the pool's owner word
  !shelf,           // 5 the contexts that its sessions share
  array<0 x ptr>)>  // 6 the data of each weight
// threads, parallel_for, user, weights
!options = !llvm.struct<(i64, ptr, ptr, ptr)>

llvm.func @calloc(i64, i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @snprintf(!llvm.ptr, i64, !llvm.ptr, ...) -> i32
llvm.func @strcmp(!llvm.ptr, !llvm.ptr) -> i32
llvm.func @strlen(!llvm.ptr) -> i64
func.func private @opsmith_run_create_pool(i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_run_start(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_run_revive_pool(!llvm.ptr)
func.func private @opsmith_run_destroy_pool(!llvm.ptr)
func.func private @opsmith_library_check_cpu() -> i32
func.func private @opsmith_library_begin_repair(!llvm.ptr) -> i1
func.func private @opsmith_library_end_repair(!llvm.ptr)
func.func private @opsmith_library_session_create(!llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_library_session_seed(!llvm.ptr, i64)
func.func private @opsmith_library_session_run(!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_library_session_destroy(!llvm.ptr)
func.func private @opsmith_free_nodes(!llvm.ptr)
func.func private @opsmith_unlock_shelf(!llvm.ptr)
func.func private @opsmith_default_threads() -> i64
func.func private @opsmith_map_weights(!llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_unmap_weights(!llvm.ptr)
func.func private @opsmith_embedded_weights() -> !llvm.ptr
func.func private @opsmith_weight_offsets() -> !llvm.ptr
func.func private @opsmith_weight_count() -> i64
func.func private @opsmith_entry_count() -> i64
// One C string after another.
func.func private @opsmith_entry_names() -> !llvm.ptr

llvm.mlir.global private constant @opsmith_text_plain("%s\00")
llvm.mlir.global private constant @opsmith_text_no_model("the session or the model is NULL\00")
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
  %header_words = arith.constant 14 : i64
  %weights = func.call @opsmith_weight_count() : () -> i64
  %words = arith.addi %header_words, %weights : i64
  %model = llvm.call @calloc(%words, %word) : (i64, i64) -> !llvm.ptr
  %made = llvm.icmp "ne" %model, %null : !llvm.ptr
  cf.cond_br %made, ^fill, ^no_memory
^no_memory:
  %exhausted = func.call @opsmith_library_out_of_memory() : () -> i32
  cf.br ^done(%exhausted : i32)
^fill:
  func.call @opsmith_retain(%model) : (!llvm.ptr) -> ()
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
  cf.cond_br %has_weights, ^open, ^undo(%loaded : i32)
^open:
  %pool = llvm.load %model : !llvm.ptr -> !llvm.ptr
  %data = func.call @opsmith_weights_of(%model) : (!llvm.ptr) -> !llvm.ptr
  %error = func.call @opsmith_library_last_error() : () -> !llvm.ptr
  %opened = func.call @opsmith_run_start(%pool, %data, %null, %error) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %has_device = arith.cmpi eq, %opened, %OK : i32
  cf.cond_br %has_device, ^start, ^undo(%opened : i32)
^start:
  %session_field = llvm.getelementptr %model[0, 2] : (!llvm.ptr) -> !llvm.ptr, !model
  %created = func.call @opsmith_library_session_create(%model, %session_field) : (!llvm.ptr, !llvm.ptr) -> i32
  %has_session = arith.cmpi eq, %created, %OK : i32
  cf.cond_br %has_session, ^ready, ^undo(%created : i32)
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

// Finds the weights, in the file `path` or else in the library.
func.func private @opsmith_attach_weights(%model: !llvm.ptr, %path: !llvm.ptr) -> i32 {
  %OK = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %has_path = llvm.icmp "ne" %path, %null : !llvm.ptr
  cf.cond_br %has_path, ^file, ^embedded
^file:
  %mapping_field = llvm.getelementptr %model[0, 1] : (!llvm.ptr) -> !llvm.ptr, !model
  %verdict = func.call @opsmith_map_weights(%path, %mapping_field) : (!llvm.ptr, !llvm.ptr) -> i32
  %mapping = llvm.load %mapping_field : !llvm.ptr -> !llvm.ptr
  %is_mapped = arith.cmpi eq, %verdict, %OK : i32
  cf.cond_br %is_mapped, ^point(%mapping : !llvm.ptr), ^done(%verdict : i32)
^embedded:
  %own = func.call @opsmith_embedded_weights() : () -> !llvm.ptr
  %is_embedded = llvm.icmp "ne" %own, %null : !llvm.ptr
  cf.cond_br %is_embedded, ^point(%own : !llvm.ptr), ^missing
^missing:
  %BAD_WEIGHTS = arith.constant 6 : i32
  %message = llvm.mlir.addressof @opsmith_text_no_weights : !llvm.ptr
  %0 = func.call @opsmith_library_fail(%BAD_WEIGHTS, %message) : (i32, !llvm.ptr) -> i32
  return %BAD_WEIGHTS : i32
^point(%base: !llvm.ptr):
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %count = func.call @opsmith_weight_count() : () -> i64
  %offsets = func.call @opsmith_weight_offsets() : () -> !llvm.ptr
  scf.for %index = %zero to %count step %one : i64 {
    %from = llvm.getelementptr %offsets[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %offset = llvm.load %from : !llvm.ptr -> i64
    %data = llvm.getelementptr %base[%offset] : (!llvm.ptr, i64) -> !llvm.ptr, i8
    %to = llvm.getelementptr %model[0, 6, %index] : (!llvm.ptr, i64) -> !llvm.ptr, !model
    llvm.store %data, %to : !llvm.ptr, !llvm.ptr
  }
  return %OK : i32
^done(%status: i32):
  return %status : i32
}

func.func private @opsmith_weights_of(%model: !llvm.ptr) -> !llvm.ptr {
  %weights = llvm.getelementptr %model[0, 6] : (!llvm.ptr) -> !llvm.ptr, !model
  return %weights : !llvm.ptr
}

func.func private @opsmith_shelf_of(%model: !llvm.ptr) -> !llvm.ptr {
  %shelf = llvm.getelementptr %model[0, 5] : (!llvm.ptr) -> !llvm.ptr, !model
  return %shelf : !llvm.ptr
}

// The pool, once it is fit for this process, which may be a forked child.
func.func private @opsmith_pool_of(%model: !llvm.ptr) -> !llvm.ptr {
  %pool = llvm.load %model : !llvm.ptr -> !llvm.ptr
  %owner = llvm.getelementptr %model[0, 4] : (!llvm.ptr) -> !llvm.ptr, !model
  %must_repair = func.call @opsmith_library_begin_repair(%owner) : (!llvm.ptr) -> i1
  scf.if %must_repair {
    %shelf = func.call @opsmith_shelf_of(%model) : (!llvm.ptr) -> !llvm.ptr
    func.call @opsmith_unlock_shelf(%shelf) : (!llvm.ptr) -> ()
    func.call @opsmith_run_revive_pool(%pool) : (!llvm.ptr) -> ()
    func.call @opsmith_library_end_repair(%owner) : (!llvm.ptr) -> ()
  }
  return %pool : !llvm.ptr
}

func.func private @opsmith_retain(%model: !llvm.ptr) {
  %one = arith.constant 1 : i64
  %holders = llvm.getelementptr %model[0, 3] : (!llvm.ptr) -> !llvm.ptr, !model
  %0 = llvm.atomicrmw add %holders, %one monotonic : !llvm.ptr, i64
  return
}

// The last holder frees the model.
func.func private @opsmith_library_release(%model: !llvm.ptr) {
  %one = arith.constant 1 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %holders = llvm.getelementptr %model[0, 3] : (!llvm.ptr) -> !llvm.ptr, !model
  %before = llvm.atomicrmw sub %holders, %one acq_rel : !llvm.ptr, i64
  %was_last = arith.cmpi eq, %before, %one : i64
  scf.if %was_last {
    %made = llvm.load %model : !llvm.ptr -> !llvm.ptr
    %has_pool = llvm.icmp "ne" %made, %null : !llvm.ptr
    scf.if %has_pool {
      %pool = func.call @opsmith_pool_of(%model) : (!llvm.ptr) -> !llvm.ptr
      %shelf = func.call @opsmith_shelf_of(%model) : (!llvm.ptr) -> !llvm.ptr
      func.call @opsmith_free_nodes(%shelf) : (!llvm.ptr) -> ()
      func.call @opsmith_run_destroy_pool(%pool) : (!llvm.ptr) -> ()
    }
    %mapping_field = llvm.getelementptr %model[0, 1] : (!llvm.ptr) -> !llvm.ptr, !model
    %mapping = llvm.load %mapping_field : !llvm.ptr -> !llvm.ptr
    %is_mapped = llvm.icmp "ne" %mapping, %null : !llvm.ptr
    scf.if %is_mapped {
      func.call @opsmith_unmap_weights(%mapping) : (!llvm.ptr) -> ()
    }
    llvm.call @free(%model) : (!llvm.ptr) -> ()
  }
  return
}

func.func private @opsmith_library_default_session(%model: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %model, %null : !llvm.ptr
  cf.cond_br %exists, ^read, ^done(%null : !llvm.ptr)
^read:
  %field = llvm.getelementptr %model[0, 2] : (!llvm.ptr) -> !llvm.ptr, !model
  %default = llvm.load %field atomic monotonic {alignment = 8} : !llvm.ptr -> !llvm.ptr
  cf.br ^done(%default : !llvm.ptr)
^done(%session: !llvm.ptr):
  return %session : !llvm.ptr
}

func.func private @opsmith_library_seed(%model: !llvm.ptr, %seed: i64) {
  %session = func.call @opsmith_library_default_session(%model) : (!llvm.ptr) -> !llvm.ptr
  func.call @opsmith_library_session_seed(%session, %seed) : (!llvm.ptr, i64) -> ()
  return
}

func.func private @opsmith_library_run(%model: !llvm.ptr, %inputs: !llvm.ptr, %outputs: !llvm.ptr) -> i32 {
  %first = arith.constant 0 : i64
  %session = func.call @opsmith_library_default_session(%model) : (!llvm.ptr) -> !llvm.ptr
  %status = func.call @opsmith_library_session_run(%session, %first, %inputs, %outputs)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
}

func.func private @opsmith_library_destroy(%model: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %exists = llvm.icmp "ne" %model, %null : !llvm.ptr
  scf.if %exists {
    %field = llvm.getelementptr %model[0, 2] : (!llvm.ptr) -> !llvm.ptr, !model
    %session = llvm.load %field : !llvm.ptr -> !llvm.ptr
    llvm.store %null, %field atomic monotonic {alignment = 8} : !llvm.ptr, !llvm.ptr
    func.call @opsmith_library_session_destroy(%session) : (!llvm.ptr) -> ()
    func.call @opsmith_library_release(%model) : (!llvm.ptr) -> ()
  }
  return
}

// The number of the entry called `wanted`, or -1.
func.func private @opsmith_library_entry(%wanted: !llvm.ptr) -> i64 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %none = arith.constant -1 : i64
  %same = arith.constant 0 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %count = func.call @opsmith_entry_count() : () -> i64
  %names = func.call @opsmith_entry_names() : () -> !llvm.ptr
  %is_given = llvm.icmp "ne" %wanted, %null : !llvm.ptr
  cf.cond_br %is_given, ^compare(%zero, %names : i64, !llvm.ptr), ^done(%none : i64)
^compare(%entry: i64, %name: !llvm.ptr):
  %order = llvm.call @strcmp(%name, %wanted) : (!llvm.ptr, !llvm.ptr) -> i32
  %is_found = arith.cmpi eq, %order, %same : i32
  cf.cond_br %is_found, ^done(%entry : i64), ^advance
^advance:
  %length = llvm.call @strlen(%name) : (!llvm.ptr) -> i64
  %skipped = arith.addi %length, %one : i64
  %next_name = llvm.getelementptr %name[%skipped] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %next = arith.addi %entry, %one : i64
  %remains = arith.cmpi ult, %next, %count : i64
  cf.cond_br %remains, ^compare(%next, %next_name : i64, !llvm.ptr), ^done(%none : i64)
^done(%number: i64):
  return %number : i64
}
