//! The constant data of a program, and the functions through which the support code reads it.

use opsmith_runtime::abi::{Behaviour, Description, Piece, StateLayout, WeightBlock};
use opsmith_runtime::{Entry, Result, error};

use crate::back::mlir::scalar::list;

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
pub(super) fn words(name: &str, values: &[usize]) -> String {
    let (count, values) = (
        values.len() + 1,
        list(values.iter().chain(&[0]).map(|&it| it as i64)),
    );
    format!(
        "llvm.mlir.global private constant @{name}(dense<[{values}]> : tensor<{count}xi64>) \
         : !llvm.array<{count} x i64>\n"
    )
}

pub(super) fn address_function(name: &str, global: &str) -> String {
    format!(
        "func.func private @{name}() -> !llvm.ptr {{
  %address = llvm.mlir.addressof @{global} : !llvm.ptr
  return %address : !llvm.ptr
}}
"
    )
}

pub(super) fn constant_function<const N: usize>(name: &str, values: [u64; N]) -> String {
    let (names, types) = (list((0..N).map(|n| format!("%{n}"))), list(["i64"; N]));
    let mut text = format!("func.func private @{name}() -> ({types}) {{\n");
    for (position, value) in values.iter().enumerate() {
        text += &format!("  %{position} = arith.constant {} : i64\n", *value as i64);
    }
    text + &format!("  return {names} : {types}\n}}\n")
}

/// What `support/session.mlir` and `support/random.mlir` read. -1 stands for none.
pub(super) fn state(layout: &StateLayout) -> String {
    let word = |position: Option<usize>| position.unwrap_or(usize::MAX);
    let offsets: Vec<_> = layout.buffers.iter().map(|it| it.offset).collect();
    let first = (layout.first.iter()).flat_map(|it| [it.offset, it.bytes, it.weight]);
    let random = [layout.random.stream, layout.random.calls].map(|it| word(it) as u64);
    let totals = [
        layout.buffers.len() as u64,
        layout.bytes as u64,
        layout.fingerprint,
    ];
    words("opsmith_buffers", &offsets)
        + &words("opsmith_firsts", &first.collect::<Vec<_>>())
        + &address_function("opsmith_first_values", "opsmith_firsts")
        + &constant_function("opsmith_first_count", [layout.first.len() as u64])
        + &address_function("opsmith_state_buffers", "opsmith_buffers")
        + &constant_function("opsmith_state_layout", totals)
        + &constant_function("opsmith_random_state", random)
}

pub(super) fn entries(entries: &[Entry], cpu: &str) -> Result<String> {
    let json = serde_json::to_string(&Description::of(entries).for_cpu(cpu));
    let json = json.map_err(|cause| error!("{cause}"))?;
    let names: Vec<_> = entries.iter().map(|entry| entry.name.as_str()).collect();
    Ok(string("opsmith_text_signature", &json)
        + &address_function("opsmith_library_signature", "opsmith_text_signature")
        + &string("opsmith_text_entries", &names.join("\0"))
        + &address_function("opsmith_entry_names", "opsmith_text_entries")
        + &constant_function("opsmith_entry_count", [entries.len() as u64]))
}

/// What `support/message.mlir` reads. A piece of kind 0 ends a message, and has the API's status.
pub(super) fn messages(behaviours: &[Behaviour]) -> String {
    let (mut texts, mut starts, mut pieces) = (String::new(), Vec::new(), Vec::new());
    for message in behaviours.iter().flat_map(|it| &it.messages) {
        starts.push(pieces.len());
        for piece in &message.pieces {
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
                Piece::Cause(position) => [5, position, 0],
            });
        }
        pieces.push([0, message.status as usize, 0]);
    }
    string("opsmith_texts", &texts)
        + &words("opsmith_starts", &starts)
        + &words("opsmith_pieces", pieces.as_flattened())
        + &address_function("opsmith_message_texts", "opsmith_texts")
        + &address_function("opsmith_message_starts", "opsmith_starts")
        + &address_function("opsmith_message_pieces", "opsmith_pieces")
        + &constant_function(
            "opsmith_message_count",
            [behaviours[0].messages.len() as u64],
        )
}

/// The code's weights are those at these `positions` of the block.
pub(super) fn weights(block: &WeightBlock, positions: &[usize]) -> String {
    let offsets: Vec<_> = positions.iter().map(|&it| block.offsets[it]).collect();
    words("opsmith_offsets", &offsets)
        + &address_function("opsmith_weight_offsets", "opsmith_offsets")
        + &constant_function("opsmith_weight_count", [offsets.len() as u64])
        + &words("opsmith_header", &block.header.map(|word| word as usize))
        + &address_function("opsmith_header_words", "opsmith_header")
}
