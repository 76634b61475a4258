//! Readers that turn model files into the IR.

pub(crate) mod numbers;
pub(crate) mod onnx;
pub(crate) mod pt2;

use std::path::Path;
use std::sync::Arc;

use crate::error::{Result, bail};
use crate::files::{self, Snapshot};
use crate::ir::Module;

/// What a model's file holds.
pub(crate) enum Contents<'a> {
    Module(Box<Module>),
    Text(&'a str),
}

/// Reads `file`, which is at `path`. Its format is told by its content.
pub(crate) fn read<'a>(file: &'a Arc<Snapshot>, path: &Path) -> Result<Contents<'a>> {
    if files::holds_tensors_only(file) {
        bail!(
            "this is a file of tensors with no graph, not a .pt2 archive, an ONNX model or MLIR text"
        );
    }
    let module = if pt2::recognises(file) {
        pt2::read(file)?
    } else if onnx::recognises(file) {
        onnx::read(file, path)?
    } else {
        let unknown = "this is neither a .pt2 archive, an ONNX model nor MLIR text";
        let text = files::as_text(file).map_err(|cause| cause.at(unknown))?;
        return Ok(Contents::Text(text));
    };
    files::record::require_one_version()?;
    Ok(Contents::Module(Box::new(module)))
}
