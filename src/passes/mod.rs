//! Passes over the torch and onnx dialects, one file each, and the flags that name them.

pub(crate) mod pipeline;

use crate::error::Result;
use crate::ir::Module;

/// What a user may tell the passes.
#[derive(Clone, Debug, Default)]
pub(crate) struct PassOptions {
    /// Ops that decomposition keeps whole, by names such as `aten.softmax.int`.
    pub(crate) backend_legal_ops: Vec<String>,
}

/// A pass as `opsmith opt` offers it.
pub(crate) struct Pass {
    /// The flag, without its dashes.
    pub(crate) name: &'static str,
    /// One line for `--help`.
    pub(crate) summary: &'static str,
    pub(crate) run: fn(&mut Module, &PassOptions) -> Result<()>,
}

/// Every pass that has a flag.
pub(crate) const PASSES: &[Pass] = &[
    // Pass { name: "cse", summary: "…", run: |module, _| cse::eliminate(module) },
];
