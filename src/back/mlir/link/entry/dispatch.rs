//! The function that picks an entry, and that makes all of its writes last or none.
//!
//! A context's mark says how far a call has come, so that a forked child can finish it: 0 while it
//! may still fail, then the entry's number plus one while the state is replaced, and then -1.

use super::NAME;
use crate::back::mlir::link::state::State;
use crate::back::mlir::program::Body;

const DECLARATIONS: &str = "
func.func private @opsmith_begin(!llvm.ptr)
func.func private @opsmith_set_mark(!llvm.ptr, i64)
func.func private @opsmith_mark(!llvm.ptr) -> i64
func.func private @opsmith_undo(!llvm.ptr)
func.func private @opsmith_write_state(!llvm.ptr, i64, i64)
";

/// The calls that copy an entry's outputs over the buffers that it replaces.
fn replacements(body: &Body, buffers: &[usize], entry: usize) -> String {
    let (graph, mut text) = (&body.interface, String::new());
    for (position, output) in graph.outputs.iter().enumerate() {
        let input = output
            .writes
            .filter(|it| !body.in_place.contains(it) && !body.is_resident(*it));
        if let Some(state) = input.and_then(|input| input.checked_sub(graph.given())) {
            let [output, buffer] =
                ["output", "buffer"].map(|it| format!("%{it}_{entry}_{position}"));
            text += &format!(
                "  {output} = arith.constant {position} : i64
  {buffer} = arith.constant {} : i64
  func.call @opsmith_write_state(%context, {output}, {buffer}) : (!llvm.ptr, i64, i64) -> ()\n",
                buffers[state]
            );
        }
    }
    text
}

pub(super) fn functions(bodies: &[Body], state: &State, has_log: bool) -> String {
    let [mut entries, mut calls, mut marks, mut commits] = [const { String::new() }; 4];
    for (entry, (body, buffers)) in bodies.iter().zip(&state.buffers).enumerate() {
        entries += &format!(", {entry}: ^entry_{entry}");
        calls += &format!(
            "^entry_{entry}:
  %status_{entry} = func.call @opsmith_enter_{entry}(%context, %inputs, %outputs) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  cf.br ^done(%status_{entry} : i32)\n"
        );
        marks += &format!(", {}: ^commit_{entry}", entry + 1);
        commits += &format!(
            "^commit_{entry}:\n{}  cf.br ^done\n",
            replacements(body, buffers, entry)
        );
    }
    let undo = if has_log {
        "func.call @opsmith_undo(%context) : (!llvm.ptr) -> ()"
    } else {
        ""
    };
    let (begin, end, settle) = match has_log || !state.layout.buffers.is_empty() {
        false => ("", String::new(), String::new()),
        true => (
            "func.call @opsmith_begin(%context) : (!llvm.ptr) -> ()",
            format!(
                "%success = arith.constant 0 : i32
  %succeeded = arith.cmpi eq, %status, %success : i32
  scf.if %succeeded {{
    %one = arith.constant 1 : i64
    %mark = arith.addi %entry, %one : i64
    func.call @opsmith_set_mark(%context, %mark) : (!llvm.ptr, i64) -> ()
  }}
  func.call @{NAME}_settle(%context) : (!llvm.ptr) -> ()"
            ),
            format!(
                "%mark = func.call @opsmith_mark(%context) : (!llvm.ptr) -> i64
  cf.switch %mark : i64, [default: ^done, 0: ^undo{marks}]
^undo:
  {undo}
  cf.br ^done
{commits}^done:
  %settled = arith.constant -1 : i64
  func.call @opsmith_set_mark(%context, %settled) : (!llvm.ptr, i64) -> ()"
            ),
        ),
    };
    let [enter, leave] = match bodies[0].is_on_gpu {
        true => [
            "func.call @opsmith_gpu_begin(%context) : (!llvm.ptr) -> ()",
            "func.call @opsmith_gpu_end(%context, %status) : (!llvm.ptr, i32) -> ()",
        ],
        false => [""; 2],
    };
    format!(
        "{DECLARATIONS}
func.func @{NAME}(%context: !llvm.ptr, %entry: i64, %inputs: !llvm.ptr, %outputs: !llvm.ptr) -> i32 {{
  {begin}
  {enter}
  cf.switch %entry : i64, [default: ^entry_0{entries}]
{calls}^done(%status: i32):
  {leave}
  {end}
  return %status : i32
}}
func.func @{NAME}_settle(%context: !llvm.ptr) {{
  {settle}
  return
}}
func.func @{NAME}_undo(%context: !llvm.ptr) {{
  {undo}
  return
}}
"
    )
}
