//! Reads a `.onnx` file into the onnx dialect, with local functions inlined.
//!
//! It knows no single op. Only the inputs get types: conversion to torch ops infers the rest.

mod graph;
mod order;
pub(crate) mod packed;
mod proto;
mod tensors;
mod types;

use std::path::Path;
use std::sync::Arc;

use prost::Message;
use prost::bytes::Bytes;

pub(crate) use types::{dtype, dtype_number};

use opsmith_runtime::files::Snapshot;
use opsmith_runtime::{Result, bail};

use crate::ir::Module;

/// The prefix of every op's name.
pub(crate) const PREFIX: &str = "onnx.";
/// The op that names the model's function.
pub(crate) const ENTRY_POINT: &str = "onnx.EntryPoint";
/// Its attribute that lists the rank which the file declares for each output.
pub(crate) const OUTPUT_RANKS: &str = "onnx_output_ranks";
/// The op that stands for an optional input that is left out.
pub(crate) const NO_VALUE: &str = "onnx.NoValue";
/// The attribute that holds the opset of an op's domain. Without it, that is the newest.
pub(crate) const OPSET: &str = "onnx_opset";
/// The attribute that says which graph attribute each of an op's regions is.
pub(crate) const GRAPHS: &str = "onnx_graphs";

/// ONNX has no signature, but its first field is the IR's version or the producer's name, and
/// their tags are control characters.
pub(crate) fn recognises(file: &[u8]) -> bool {
    matches!(file, [0x08 | 0x12, ..])
}

struct Mapped(Arc<Snapshot>);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Reads the model in `file`, whose external data lies beside `path`.
pub(crate) fn read(file: &Arc<Snapshot>, path: &Path) -> Result<Module> {
    let model = match proto::Model::decode(Bytes::from_owner(Mapped(file.clone()))) {
        Ok(model) => model,
        Err(cause) if cause.to_string().contains("recursion limit") => {
            bail!(
                "the ONNX file nests too deeply: the limit is {} graphs",
                graph::MAX_DEPTH
            )
        }
        Err(cause) => bail!("the ONNX file is truncated or corrupt: {cause}"),
    };
    match &model.graph {
        None => bail!("the ONNX file is truncated or corrupt: it has no graph"),
        Some(_) if model.opset_import.is_empty() => {
            bail!("the ONNX file is truncated or corrupt: it imports no opset")
        }
        Some(graph) => graph::read(&model, graph, tensors::Store::new(file, path)),
    }
}
