// The contexts that no call is using. On the CPU all sessions of a model share them, so that a
// session costs only its state. On a GPU a call may still be running, so each session has its own.

// the first idle node, and the list's mutex
!shelf = !llvm.struct<(ptr, array<8 x i64>)>
// next, context
!node = !llvm.struct<(ptr, ptr)>

llvm.func @calloc(i64, i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @pthread_mutex_lock(!llvm.ptr) -> i32
llvm.func @pthread_mutex_unlock(!llvm.ptr) -> i32
func.func private @opsmith_run_create_context(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_run_destroy_context(!llvm.ptr)
func.func private @opsmith_pool_of(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_weights_of(!llvm.ptr) -> !llvm.ptr

// An idle node, else a new one, else null.
func.func private @opsmith_take_node(%model: !llvm.ptr, %shelf: !llvm.ptr) -> !llvm.ptr {
  %null = llvm.mlir.zero : !llvm.ptr
  %mutex = llvm.getelementptr %shelf[0, 1] : (!llvm.ptr) -> !llvm.ptr, !shelf
  %0 = llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  %idle = llvm.load %shelf : !llvm.ptr -> !llvm.ptr
  %is_there = llvm.icmp "ne" %idle, %null : !llvm.ptr
  scf.if %is_there {
    %next = llvm.load %idle : !llvm.ptr -> !llvm.ptr
    llvm.store %next, %shelf : !llvm.ptr, !llvm.ptr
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
  %pool = func.call @opsmith_pool_of(%model) : (!llvm.ptr) -> !llvm.ptr
  %weights = func.call @opsmith_weights_of(%model) : (!llvm.ptr) -> !llvm.ptr
  %context = func.call @opsmith_run_create_context(%pool, %weights) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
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

func.func private @opsmith_context_of(%node: !llvm.ptr) -> !llvm.ptr {
  %field = llvm.getelementptr %node[0, 1] : (!llvm.ptr) -> !llvm.ptr, !node
  %context = llvm.load %field : !llvm.ptr -> !llvm.ptr
  return %context : !llvm.ptr
}

// The list is whole at every moment, as a forked child sees it.
func.func private @opsmith_return_node(%shelf: !llvm.ptr, %node: !llvm.ptr) {
  %mutex = llvm.getelementptr %shelf[0, 1] : (!llvm.ptr) -> !llvm.ptr, !shelf
  %0 = llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  %next = llvm.load %shelf : !llvm.ptr -> !llvm.ptr
  llvm.store %next, %node : !llvm.ptr, !llvm.ptr
  llvm.store %node, %shelf atomic release {alignment = 8} : !llvm.ptr, !llvm.ptr
  %1 = llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  return
}

func.func private @opsmith_free_nodes(%shelf: !llvm.ptr) {
  %null = llvm.mlir.zero : !llvm.ptr
  %mutex = llvm.getelementptr %shelf[0, 1] : (!llvm.ptr) -> !llvm.ptr, !shelf
  %0 = llvm.call @pthread_mutex_lock(%mutex) : (!llvm.ptr) -> i32
  %idle = llvm.load %shelf : !llvm.ptr -> !llvm.ptr
  llvm.store %null, %shelf : !llvm.ptr, !llvm.ptr
  %1 = llvm.call @pthread_mutex_unlock(%mutex) : (!llvm.ptr) -> i32
  cf.br ^look(%idle : !llvm.ptr)
^look(%node: !llvm.ptr):
  %is_node = llvm.icmp "ne" %node, %null : !llvm.ptr
  cf.cond_br %is_node, ^release, ^done
^release:
  %record = llvm.load %node : !llvm.ptr -> !node
  %next = llvm.extractvalue %record[0] : !node
  %context = llvm.extractvalue %record[1] : !node
  func.call @opsmith_run_destroy_context(%context) : (!llvm.ptr) -> ()
  llvm.call @free(%node) : (!llvm.ptr) -> ()
  cf.br ^look(%next : !llvm.ptr)
^done:
  return
}

// For a forked child, where a thread that it lacks may have held the mutex.
func.func private @opsmith_unlock_shelf(%shelf: !llvm.ptr) {
  %unlocked = llvm.mlir.zero : !llvm.array<8 x i64>
  %mutex = llvm.getelementptr %shelf[0, 1] : (!llvm.ptr) -> !llvm.ptr, !shelf
  llvm.store %unlocked, %mutex : !llvm.array<8 x i64>, !llvm.ptr
  return
}
