//! The constant data of a library, and the functions through which the support code reads it.

use rustc_hash::FxHashMap;

use super::Status;
use crate::Signature;
use crate::back::mlir::Messages;
use crate::back::mlir::scalar::list;
use crate::error::{Result, error};
use crate::runtime::{Description, Message, Piece, RandomState, WeightBlock};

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

/// What `support/message.mlir` reads. A piece of kind 0 ends a message, and has the API's status.
pub(super) fn messages(messages: &[Message], statuses: &FxHashMap<i32, Status>) -> String {
    let (mut texts, mut starts, mut pieces) = (String::new(), Vec::new(), Vec::new());
    for (own, message) in (1..).zip(messages) {
        starts.push(pieces.len());
        for piece in &message.0 {
            pieces.push(match *piece {
                Piece::Text(ref text) => {
                    let start = texts.len();
                    texts += &text.replace('\0', "\\0");
                    texts.push('\0');
                    [1, start, 0]
                }
                Piece::Size { input, axis } => [2, input, axis],
                Piece::Note(position) => [3, position, 0],
                Piece::Input(input) => [4, input, 0],
            });
        }
        let status = match own {
            Messages::OUT_OF_MEMORY => Status::OutOfMemory,
            _ => statuses.get(&own).copied().unwrap_or(Status::CheckFailed),
        };
        pieces.push([0, status as usize, 0]);
    }
    string("opsmith_texts", &texts)
        + &words("opsmith_starts", &starts)
        + &words("opsmith_pieces", pieces.as_flattened())
        + &address_function("opsmith_message_texts", "opsmith_texts")
        + &address_function("opsmith_message_starts", "opsmith_starts")
        + &address_function("opsmith_message_pieces", "opsmith_pieces")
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
