//! The functions that make, start and free a pool and a context, and that move a session's state.

use super::NAME;

/// What a program's pool is.
#[derive(Clone, Copy)]
pub(super) enum Pool {
    Serial,
    Threads,
    /// A GPU, on which each context has this many slots.
    Gpu(usize),
}

const THREADS: &str =
    "func.func private @opsmith_create_pool(i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_revive_pool(!llvm.ptr)
func.func private @opsmith_destroy_pool(!llvm.ptr)";

const GPU: &str = "func.func private @opsmith_gpu_create_pool() -> !llvm.ptr
func.func private @opsmith_gpu_destroy_pool(!llvm.ptr)
func.func private @opsmith_gpu_start(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_gpu_move_state(!llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> i32
func.func private @opsmith_gpu_attach(!llvm.ptr, i64) -> !llvm.ptr
func.func private @opsmith_gpu_destroy_context(!llvm.ptr)";

/// A context has room for that many slots, outputs and notes.
pub(super) fn functions(pool: Pool, [slots, outputs, notes]: [usize; 3]) -> String {
    let (declarations, create, revive, destroy) = match pool {
        Pool::Threads => (
            THREADS,
            "func.call @opsmith_create_pool(%threads, %host, %user) \
             : (i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr",
            "func.call @opsmith_revive_pool(%pool) : (!llvm.ptr) -> ()",
            "func.call @opsmith_destroy_pool(%pool) : (!llvm.ptr) -> ()",
        ),
        // Serial code never looks at its pool, which only has to differ from null.
        Pool::Serial => (
            "llvm.mlir.global private constant @opsmith_no_pool(0 : i8) : i8",
            "llvm.mlir.addressof @opsmith_no_pool : !llvm.ptr",
            "",
            "",
        ),
        Pool::Gpu(_) => (
            GPU,
            "func.call @opsmith_gpu_create_pool() : () -> !llvm.ptr",
            "",
            "func.call @opsmith_gpu_destroy_pool(%pool) : (!llvm.ptr) -> ()",
        ),
    };
    let (start, move_state, attach, owner) = match pool {
        Pool::Gpu(slots) => (
            "func.call @opsmith_gpu_start(%pool, %weights, %device, %error) \
             : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32",
            "func.call @opsmith_gpu_move_state(%pool, %state, %action, %error) \
             : (!llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> i32",
            format!(
                "%there = arith.constant {slots} : i64
  %whole = func.call @opsmith_gpu_attach(%context, %there) : (!llvm.ptr, i64) -> !llvm.ptr
  return %whole"
            ),
            "gpu_",
        ),
        _ => (
            "arith.constant 0 : i32",
            "arith.constant 0 : i32",
            "return %context".to_owned(),
            "",
        ),
    };
    let shares = i32::from(!matches!(pool, Pool::Gpu(_)));
    format!(
        "{declarations}
func.func @{NAME}_create_pool(%threads: i64, %host: !llvm.ptr, %user: !llvm.ptr) -> !llvm.ptr {{
  %pool = {create}
  return %pool : !llvm.ptr
}}
func.func @{NAME}_start(%pool: !llvm.ptr, %weights: !llvm.ptr, %device: !llvm.ptr, %error: !llvm.ptr) -> i32 {{
  %status = {start}
  return %status : i32
}}
func.func @{NAME}_move_state(%pool: !llvm.ptr, %state: !llvm.ptr, %action: i64, %error: !llvm.ptr) -> i32 {{
  %status = {move_state}
  return %status : i32
}}
func.func @{NAME}_revive_pool(%pool: !llvm.ptr) {{
  {revive}
  return
}}
func.func @{NAME}_destroy_pool(%pool: !llvm.ptr) {{
  {destroy}
  return
}}
func.func @{NAME}_create_context(%pool: !llvm.ptr, %weights: !llvm.ptr) -> !llvm.ptr {{
  %slots = arith.constant {slots} : i64
  %outputs = arith.constant {outputs} : i64
  %notes = arith.constant {notes} : i64
  %context = func.call @opsmith_create_context(%pool, %weights, %slots, %outputs, %notes)
    : (!llvm.ptr, !llvm.ptr, i64, i64, i64) -> !llvm.ptr
  {attach} : !llvm.ptr
}}
func.func @{NAME}_attach(%context: !llvm.ptr, %state: !llvm.ptr) {{
  func.call @opsmith_attach(%context, %state) : (!llvm.ptr, !llvm.ptr) -> ()
  return
}}
func.func @{NAME}_shares_contexts() -> i32 {{
  %answer = arith.constant {shares} : i32
  return %answer : i32
}}
func.func @{NAME}_notes(%context: !llvm.ptr) -> !llvm.ptr {{
  %notes = func.call @opsmith_notes(%context) : (!llvm.ptr) -> !llvm.ptr
  return %notes : !llvm.ptr
}}
func.func @{NAME}_destroy_context(%context: !llvm.ptr) {{
  func.call @opsmith_{owner}destroy_context(%context) : (!llvm.ptr) -> ()
  return
}}
"
    )
}
