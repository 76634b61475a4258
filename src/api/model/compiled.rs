//! A model as machine code in this process.

use std::fmt;

use opsmith_runtime::{Entry, Input, Result, Session, Signature, Tensor};

/// A model that is ready to run: code and weights, with one [`Session`] of its own.
///
/// Its methods that run, seed and reset mean that default session. Any number of threads may call
/// it at once. Calls to one session of a model with state, such as a buffer that it writes to,
/// take turns. A model on the CPU also works in a forked child.
pub struct CompiledModel {
    pub(super) model: opsmith_runtime::Model,
    pub(super) gpu_name: Option<String>,
}

impl CompiledModel {
    /// What the first entry takes and gives.
    pub fn signature(&self) -> &Signature {
        self.model.signature()
    }

    /// The entry points, in the order in which they were compiled.
    pub fn entries(&self) -> &[Entry] {
        self.model.entries()
    }

    /// What its driver calls the GPU that the model is on, or `None` on the CPU.
    pub fn gpu_name(&self) -> Option<&str> {
        self.gpu_name.as_deref()
    }

    /// A new session, whose buffers have the values that they had when the model was compiled.
    pub fn session(&self) -> Result<Session> {
        self.model.session()
    }

    /// The session that the other methods use.
    pub fn default_session(&self) -> &Session {
        self.model.default_session()
    }

    /// Runs the first entry, and returns its outputs in flattened order.
    ///
    /// As in PyTorch, the model's writes to its inputs are seen in `inputs`, and those to its
    /// buffers by the next call. A call that fails changes neither.
    pub fn run(&self, inputs: &mut [Tensor]) -> Result<Vec<Tensor>> {
        self.model.run(inputs)
    }

    /// As [`run`](Self::run), but reuses the tensors that an earlier call left in `outputs`.
    ///
    /// While shapes stay the same, the tuned pipeline then allocates nothing.
    pub fn run_into(&self, inputs: &mut [Tensor], outputs: &mut Vec<Tensor>) -> Result<()> {
        self.default_session().run_into(inputs, outputs)
    }

    /// As [`run`](Self::run), for the entry called `entry`, and with borrowed inputs.
    pub fn call<'a>(
        &self,
        entry: &str,
        inputs: impl IntoIterator<Item = Input<'a>>,
    ) -> Result<Vec<Tensor>> {
        self.model.call(entry, inputs)
    }

    /// Restarts the model's random numbers from `seed`, so that the same calls draw the same again.
    ///
    /// Without this, each compiled model and each forked child takes a seed from the system. An
    /// ONNX node with a `seed` attribute starts again too, but from its own.
    pub fn seed(&self, seed: u64) {
        // It fails only for a library of release 1.
        _ = self.default_session().seed(seed);
    }

    /// Gives the model's buffers the values that they had when it was compiled.
    ///
    /// Random numbers start again from the last [`seed`](Self::seed), or else from a new one.
    pub fn reset(&self) {
        _ = self.default_session().reset();
    }
}

impl fmt::Debug for CompiledModel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = formatter.debug_tuple("CompiledModel");
        tuple.field(self.signature()).finish()
    }
}
