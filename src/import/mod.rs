//! Readers that turn model files into the IR.

pub(crate) mod numbers;
pub(crate) mod onnx;
pub(crate) mod pt2;

use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;

use crate::error::{Result, bail};
use crate::ir::Module;

/// What a model's file holds.
pub(crate) enum Contents<'a> {
    Module(Box<Module>),
    Text(&'a str),
}

/// Reads `file`, which is at `path`. Its format is told by its content.
pub(crate) fn read<'a>(file: &'a Arc<Mmap>, path: &Path) -> Result<Contents<'a>> {
    let module = if pt2::recognises(file) {
        pt2::read(file)?
    } else if onnx::recognises(file) {
        onnx::read(file, path)?
    } else if let Ok(text) = str::from_utf8(file) {
        return Ok(Contents::Text(text));
    } else {
        bail!("this is neither a .pt2 archive, an ONNX model nor MLIR text");
    };
    Ok(Contents::Module(Box::new(module)))
}
