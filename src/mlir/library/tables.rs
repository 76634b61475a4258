//! The constant data of a library, and the functions through which the support code reads it.

use rustc_hash::FxHashMap;

use super::Status;
use crate::Signature;
use crate::error::{Result, error};
use crate::mlir::Messages;
use crate::mlir::scalar::list;
use crate::runtime::{Description, RandomState, WeightBlock};

/// A private global that holds `text` as a C string. Any bytes stay data.
pub(super) fn string(name: &str, text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    let escaped: String = text.bytes().chain([0]).map(escape).collect();
    format!("llvm.mlir.global private constant @{name}(\"{escaped}\")\n")
}

/// A private array of `i64`s. It ends with a spare zero, so it is never empty.
fn words(name: &str, values: &[usize]) -> String {
    let (count, values) = (values.len() + 1, list(values.iter().chain(&[0])));
    format!(
        "llvm.mlir.global private constant @{name}(dense<[{values}]> : tensor<{count}xi64>) \
         : !llvm.array<{count} x i64>\n"
    )
}

fn address_function(name: &str, global: &str) -> String {
    format!(
        "func.func private @{name}() -> !llvm.ptr {{
  %address = llvm.mlir.addressof @{global} : !llvm.ptr
  return %address : !llvm.ptr
}}
"
    )
}

fn constant_function<const N: usize>(name: &str, values: [u64; N]) -> String {
    let (names, types) = (list((0..N).map(|n| format!("%{n}"))), list(["i64"; N]));
    let mut text = format!("func.func private @{name}() -> ({types}) {{\n");
    for (position, value) in values.iter().enumerate() {
        text += &format!("  %{position} = arith.constant {} : i64\n", *value as i64);
    }
    text + &format!("  return {names} : {types}\n}}\n")
}

pub(super) fn random(state: RandomState) -> String {
    let word = |position: Option<usize>| position.map_or(u64::MAX, |it| it as u64);
    constant_function(
        "opsmith_random_state",
        [state.stream, state.calls].map(word),
    )
}

pub(super) fn signature(signature: &Signature) -> Result<String> {
    let json = serde_json::to_string(&Description::from(signature));
    let json = json.map_err(|cause| error!("{cause}"))?;
    Ok(string("opsmith_text_signature", &json)
        + &address_function("opsmith_library_signature", "opsmith_text_signature"))
}

/// `@opsmith_library_explain`, which turns the body's status into the API's and a last error.
pub(super) fn messages(messages: &[String], statuses: &FxHashMap<i32, Status>) -> String {
    let (mut text, mut rows) = (String::new(), Vec::new());
    for (own, message) in (1..).zip(messages) {
        let status = match own {
            Messages::OUT_OF_MEMORY => Status::OutOfMemory,
            _ => statuses.get(&own).copied().unwrap_or(Status::CheckFailed),
        };
        rows.extend([text.len(), status as usize]);
        text += &message.replace('\0', "\\0");
        text.push('\0');
    }
    string("opsmith_text_messages", &text)
        + &words("opsmith_message_rows", &rows)
        + "func.func private @opsmith_library_fail(i32, !llvm.ptr) -> i32
func.func private @opsmith_library_explain(%own: i32) -> i32 {
  %one = arith.constant 1 : i32
  %index = arith.subi %own, %one : i32
  %rows = llvm.mlir.addressof @opsmith_message_rows : !llvm.ptr
  %texts = llvm.mlir.addressof @opsmith_text_messages : !llvm.ptr
  %field = llvm.getelementptr %rows[%index] : (!llvm.ptr, i32) -> !llvm.ptr, !llvm.array<2 x i64>
  %row = llvm.load %field : !llvm.ptr -> !llvm.array<2 x i64>
  %start = llvm.extractvalue %row[0] : !llvm.array<2 x i64>
  %wide = llvm.extractvalue %row[1] : !llvm.array<2 x i64>
  %status = arith.trunci %wide : i64 to i32
  %message = llvm.getelementptr %texts[%start] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %result = func.call @opsmith_library_fail(%status, %message) : (i32, !llvm.ptr) -> i32
  return %result : i32
}
"
}

/// Where things are in `block`, whose first `count` tensors are weights and the rest state.
pub(super) fn weights(block: &WeightBlock, count: usize) -> String {
    let state_bytes = block.length - block.state_start;
    let layout = [count, block.offsets.len(), block.state_start, state_bytes];
    words("opsmith_offsets", &block.offsets)
        + &address_function("opsmith_weight_offsets", "opsmith_offsets")
        + &constant_function("opsmith_weight_layout", layout.map(|word| word as u64))
        + &constant_function("opsmith_weight_header", block.header)
}
