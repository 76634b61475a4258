//! A model as machine code in this process.

use std::fmt;

use crate::runtime::Executable;
use crate::{Result, Signature, Tensor};

/// A model that is ready to run.
///
/// Any number of threads may call it at once. Calls to a model with state, such as a buffer that
/// it writes to, take turns.
pub struct CompiledModel(pub(super) Executable);

impl CompiledModel {
    /// What the model takes and gives.
    pub fn signature(&self) -> &Signature {
        self.0.signature()
    }

    /// Runs the model, and returns its outputs in flattened order.
    ///
    /// As in PyTorch, the model's writes to its inputs are seen in `inputs`, and those to its
    /// buffers by the next call. A call that fails changes neither.
    pub fn run(&self, inputs: &mut [Tensor]) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::new();
        self.run_into(inputs, &mut outputs)?;
        Ok(outputs)
    }

    /// As [`run`](Self::run), but reuses the tensors that an earlier call left in `outputs`.
    ///
    /// While shapes stay the same, the tuned pipeline then allocates nothing.
    pub fn run_into(&self, inputs: &mut [Tensor], outputs: &mut Vec<Tensor>) -> Result<()> {
        self.0.run(inputs, outputs)
    }

    /// Gives the model's buffers the values that they had when it was compiled.
    pub fn reset(&self) {
        self.0.reset();
    }
}

impl fmt::Debug for CompiledModel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = formatter.debug_tuple("CompiledModel");
        tuple.field(self.signature()).finish()
    }
}
