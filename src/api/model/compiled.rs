//! A model as machine code in this process.

use std::fmt;

use super::gpu::GpuModel;
use crate::runtime::Executable;
use crate::{Result, Signature, Tensor};

/// A model that is ready to run.
///
/// Any number of threads may call it at once. Calls to a model with state, such as a buffer that
/// it writes to, take turns, and so do calls to a model on a GPU. A model on the CPU also works in
/// a forked child.
pub struct CompiledModel(Runner);

enum Runner {
    Cpu(Box<Executable>),
    Gpu(Box<GpuModel>),
}

impl CompiledModel {
    pub(super) fn on_cpu(executable: Executable) -> Self {
        Self(Runner::Cpu(Box::new(executable)))
    }

    pub(super) fn on_gpu(model: GpuModel) -> Self {
        Self(Runner::Gpu(Box::new(model)))
    }

    /// What the model takes and gives.
    pub fn signature(&self) -> &Signature {
        match &self.0 {
            Runner::Cpu(executable) => executable.signature(),
            Runner::Gpu(model) => &model.signature,
        }
    }

    /// What its driver calls the GPU that the model is on, or `None` on the CPU.
    pub fn gpu_name(&self) -> Option<&str> {
        match &self.0 {
            Runner::Cpu(_) => None,
            Runner::Gpu(model) => Some(&model.device_name),
        }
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
        match &self.0 {
            Runner::Cpu(executable) => executable.run(inputs, outputs),
            Runner::Gpu(model) => model.run(inputs, outputs),
        }
    }

    /// Restarts the model's random numbers from `seed`, so that the same calls draw the same again.
    ///
    /// Without this, each compiled model and each forked child takes a seed from the system. An
    /// ONNX node with a `seed` attribute starts again too, but from its own.
    pub fn seed(&self, seed: u64) {
        match &self.0 {
            Runner::Cpu(executable) => executable.seed(seed),
            Runner::Gpu(model) => model.seed(seed),
        }
    }

    /// Gives the model's buffers the values that they had when it was compiled.
    ///
    /// Random numbers start again from the last [`seed`](Self::seed), or else from a new one.
    pub fn reset(&self) {
        match &self.0 {
            Runner::Cpu(executable) => executable.reset(),
            Runner::Gpu(model) => model.reset(),
        }
    }
}

impl fmt::Debug for CompiledModel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = formatter.debug_tuple("CompiledModel");
        tuple.field(self.signature()).finish()
    }
}
