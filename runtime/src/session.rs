//! One user's run of a model.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::Engine;
use crate::error::Result;
use crate::input::{Input, Inputs};
use crate::signature::{Entry, Signature};
use crate::tensor::Tensor;
use crate::{bail, error};

/// A model's state and random stream, for one user such as one conversation.
///
/// All sessions of a model share its code, weights, workspace and threads, keep them alive, and run at the
/// same time. Any number of threads may call one session; if it has state, their calls take turns.
pub struct Session {
    pub(crate) entries: Arc<[Entry]>,
    pub(crate) engine: Box<dyn Engine>,
}

impl Session {
    pub(crate) fn beside(&self, engine: Box<dyn Engine>) -> Self {
        let entries = self.entries.clone();
        Self { entries, engine }
    }

    /// The model's entry points. The first is the one that [`run`](Self::run) calls.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// What the first entry takes and gives.
    pub fn signature(&self) -> &Signature {
        &self.entries[0].signature
    }

    /// Runs the first entry, and returns its outputs in flattened order.
    ///
    /// As in PyTorch, the model's writes to its inputs are seen in `inputs`, and those to its
    /// buffers by the next call. A call that fails changes neither.
    pub fn run(&self, inputs: &mut [Tensor]) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::new();
        self.run_into(inputs, &mut outputs)?;
        Ok(outputs)
    }

    /// As [`run`](Self::run), but reuses the tensors that an earlier call left in `outputs`.
    pub fn run_into(&self, mut inputs: &mut [Tensor], outputs: &mut Vec<Tensor>) -> Result<()> {
        self.enter(0, &mut inputs, outputs)
    }

    /// As [`run`](Self::run), for the entry called `entry`, and with borrowed inputs.
    pub fn call<'a>(
        &self,
        entry: &str,
        inputs: impl IntoIterator<Item = Input<'a>>,
    ) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::new();
        self.call_into(entry, inputs, &mut outputs)?;
        Ok(outputs)
    }

    /// As [`call`](Self::call), but reuses the tensors that an earlier call left in `outputs`.
    pub fn call_into<'a>(
        &self,
        entry: &str,
        inputs: impl IntoIterator<Item = Input<'a>>,
        outputs: &mut Vec<Tensor>,
    ) -> Result<()> {
        let Some(position) = self.entries.iter().position(|it| it.name == entry) else {
            let names: Vec<_> = self.entries.iter().map(|it| &it.name).collect();
            bail!("the model has no entry {entry:?}, only {names:?}");
        };
        let mut inputs: Vec<Input> = inputs.into_iter().collect();
        self.enter(position, &mut inputs, outputs)?;
        let written = &self.entries[position].signature.written;
        for (position, input) in inputs.iter_mut().enumerate() {
            if input.is_in_place || written.contains(&position) {
                input.memory.publish();
            }
        }
        Ok(())
    }

    fn enter(
        &self,
        entry: usize,
        inputs: &mut dyn Inputs,
        outputs: &mut Vec<Tensor>,
    ) -> Result<()> {
        let signature = &self.entries[entry].signature;
        signature.check_count(inputs.count())?;
        for (position, spec) in signature.inputs.iter().enumerate() {
            let is_in_place = inputs.is_in_place(position);
            let cause = if is_in_place && signature.continued.iter().all(|it| it.1 != position) {
                "no output of the model can take its place"
            } else if (is_in_place || signature.written.contains(&position))
                && inputs.bytes_mut(position).is_none()
            {
                "the model writes to it, so it must be borrowed mutably"
            } else {
                continue;
            };
            return Err(error!("{cause}").at(format_args!("input `{}`", spec.name.escape_debug())));
        }
        self.engine.call(entry, signature, inputs, outputs)
    }

    /// Times one run of a new session and takes back its writes, so that each does the same work.
    #[doc(hidden)]
    pub fn rehearse(&self, inputs: &mut [Tensor], outputs: &mut Vec<Tensor>) -> Result<Duration> {
        self.signature().check_count(inputs.len())?;
        self.engine.rehearse(self.signature(), inputs, outputs)
    }

    /// Restarts the random numbers from `seed`, so that the same calls draw the same again.
    ///
    /// Without this, each session, copy and forked child takes a seed from the system. An ONNX
    /// node with a `seed` attribute starts again too, but from its own.
    pub fn seed(&self, seed: u64) -> Result<()> {
        self.engine.seed(seed)
    }

    /// Gives the model's buffers the values that they had when it was compiled.
    ///
    /// Random numbers start again from the last [`seed`](Self::seed), or else from a new one.
    pub fn reset(&self) -> Result<()> {
        self.engine.reset()
    }

    /// A session that goes on from this one's state, and from its random stream if that was seeded.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(self.beside(self.engine.copy()?))
    }

    /// The state and the random stream, for [`restore`](Self::restore) in any process.
    pub fn save(&self) -> Result<Vec<u8>> {
        self.engine.save()
    }

    /// Goes on from what [`save`](Self::save) gave, for a model with the same buffers. Bytes that
    /// are damaged, or for other buffers, are refused and change nothing.
    pub fn restore(&self, saved: &[u8]) -> Result<()> {
        self.engine.restore(saved)
    }

    /// Frees the memory that the model's calls have kept for later ones. The state stays.
    pub fn release_workspace(&self) -> Result<()> {
        self.engine.release_workspace()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Session")
            .field(&self.entries)
            .finish()
    }
}
