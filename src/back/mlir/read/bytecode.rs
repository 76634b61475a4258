//! MLIR's bytecode, as text.

use std::io::Write;

use opsmith_runtime::{Error, ErrorKind, Result, error};

use super::child;
use crate::back::mlir::instance::Instance;

const ADVICE: &str =
    "bytecode is read in the upstream dialects of MLIR 22: write any other as text";

/// What the child writes last, after the text or after an error.
const ENDINGS: [char; 2] = ['\u{1}', '\u{2}'];

/// Bytecode in upstream dialects, verified and as MLIR prints it.
pub(crate) fn bytecode_as_text(bytes: &[u8]) -> Result<String> {
    let instance = Instance::new();
    let answer = child::answer(bytes.len(), |mut parent| {
        let text = match instance.parse_bytecode(bytes) {
            Ok(module) => format!("{}{}", module.as_operation(), ENDINGS[0]),
            Err(error) => format!("{error}{}", ENDINGS[1]),
        };
        _ = parent.write_all(text.as_bytes());
    });
    let mut text =
        answer.map_err(|cause| error!(Io; "cannot start to read MLIR bytecode: {cause}"))?;
    let cause = match text.pop() {
        Some(ending) if ending == ENDINGS[0] => return Ok(text),
        Some(ending) if ending == ENDINGS[1] => text.trim_start_matches("line 0, column 0: "),
        _ => "it is corrupt",
    };
    Err(Error::new(format!("MLIR bytecode: {cause}"))
        .or_kind(ErrorKind::InvalidFile)
        .note(ADVICE))
}
