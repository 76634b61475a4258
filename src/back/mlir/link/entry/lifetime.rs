//! The functions that make and free a pool and a context.

use super::NAME;

/// A context has room for that many slots, outputs and notes.
pub(super) fn functions(threads: bool, [slots, outputs, notes]: [usize; 3]) -> String {
    let (declarations, create, revive, destroy) = match threads {
        true => (
            "func.func private @opsmith_create_pool(i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_revive_pool(!llvm.ptr)
func.func private @opsmith_destroy_pool(!llvm.ptr)",
            "func.call @opsmith_create_pool(%threads, %host, %user) \
             : (i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr",
            "func.call @opsmith_revive_pool(%pool) : (!llvm.ptr) -> ()",
            "func.call @opsmith_destroy_pool(%pool) : (!llvm.ptr) -> ()",
        ),
        // Serial code never looks at its pool, which only has to differ from null.
        false => (
            "llvm.mlir.global private constant @opsmith_no_pool(0 : i8) : i8",
            "llvm.mlir.addressof @opsmith_no_pool : !llvm.ptr",
            "",
            "",
        ),
    };
    format!(
        "{declarations}
func.func @{NAME}_create_pool(%threads: i64, %host: !llvm.ptr, %user: !llvm.ptr) -> !llvm.ptr {{
  %pool = {create}
  return %pool : !llvm.ptr
}}
func.func @{NAME}_revive_pool(%pool: !llvm.ptr) {{
  {revive}
  return
}}
func.func @{NAME}_destroy_pool(%pool: !llvm.ptr) {{
  {destroy}
  return
}}
func.func @{NAME}_create_context(%pool: !llvm.ptr, %weights: !llvm.ptr, %state: !llvm.ptr) -> !llvm.ptr {{
  %slots = arith.constant {slots} : i64
  %outputs = arith.constant {outputs} : i64
  %notes = arith.constant {notes} : i64
  %context = func.call @opsmith_create_context(%pool, %weights, %state, %slots, %outputs, %notes)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64, i64) -> !llvm.ptr
  return %context : !llvm.ptr
}}
func.func @{NAME}_notes(%context: !llvm.ptr) -> !llvm.ptr {{
  %notes = func.call @opsmith_notes(%context) : (!llvm.ptr) -> !llvm.ptr
  return %notes : !llvm.ptr
}}
func.func @{NAME}_destroy_context(%context: !llvm.ptr) {{
  func.call @opsmith_destroy_context(%context) : (!llvm.ptr) -> ()
  return
}}
"
    )
}
