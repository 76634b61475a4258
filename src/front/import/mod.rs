//! Readers that turn model files into the IR.

pub(crate) mod numbers;
pub(crate) mod onnx;
pub(crate) mod pt2;
pub(crate) mod record;

use std::path::Path;
use std::sync::Arc;

use opsmith_runtime::files::{self, Snapshot};
use opsmith_runtime::{Result, bail};

use crate::ir::Module;

/// What a model's file holds.
pub(crate) enum Contents<'a> {
    Module(Box<Module>),
    Text(&'a str),
    /// MLIR's bytecode, which only MLIR reads.
    Bytecode,
    /// An archive of several exported programs, which [`pt2::read`] reads one at a time.
    Programs,
}

pub(crate) fn is_bytecode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"ML\xefR")
}

/// Reads `file`, which is at `path`. Its format is told by its content.
pub(crate) fn read<'a>(file: &'a Arc<Snapshot>, path: &Path) -> Result<Contents<'a>> {
    if files::holds_tensors_only(file) {
        bail!(
            "this is a file of tensors with no graph, not a .pt2 archive, an ONNX model or MLIR text"
        );
    }
    let module = if is_bytecode(file) {
        return Ok(Contents::Bytecode);
    } else if pt2::recognises(file) {
        if pt2::has_several_programs(file) {
            return Ok(Contents::Programs);
        }
        pt2::read(file, None)?
    } else if onnx::recognises(file) {
        onnx::read(file, path)?
    } else {
        let unknown = "this is neither a .pt2 archive, an ONNX model nor MLIR text";
        let text = files::as_text(file).map_err(|cause| cause.at(unknown))?;
        return Ok(Contents::Text(text));
    };
    record::require_one_version()?;
    Ok(Contents::Module(Box::new(module)))
}
