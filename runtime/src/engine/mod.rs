//! What stands behind a session: a library, or code that was linked into this process.

pub mod fork;
pub(crate) mod library;
pub mod linked;
mod outputs;
pub mod pages;
pub mod seed;

use std::time::{Duration, Instant};

use crate::error::Result;
pub use crate::input::{Inputs, View};
use crate::signature::Signature;
use crate::tensor::Tensor;

/// The methods of a [`Session`](crate::Session), which says what each does.
pub trait Engine: Send + Sync {
    /// `signature` is the entry's. There is an input for each of its own, writable if need be.
    fn call(
        &self,
        entry: usize,
        signature: &Signature,
        inputs: &mut dyn Inputs,
        outputs: &mut Vec<Tensor>,
    ) -> Result<()>;

    fn rehearse(
        &self,
        signature: &Signature,
        inputs: &mut [Tensor],
        outputs: &mut Vec<Tensor>,
    ) -> Result<Duration> {
        let mut copies = inputs.to_vec();
        let start = Instant::now();
        self.call(0, signature, &mut &mut copies[..], outputs)?;
        let elapsed = start.elapsed();
        self.reset().map(|()| elapsed)
    }

    fn seed(&self, seed: u64) -> Result<()>;

    fn reset(&self) -> Result<()>;

    /// A new session of the same model.
    fn start(&self) -> Result<Box<dyn Engine>>;

    fn copy(&self) -> Result<Box<dyn Engine>>;

    fn save(&self) -> Result<Vec<u8>>;

    fn restore(&self, saved: &[u8]) -> Result<()>;

    fn release_workspace(&self) -> Result<()>;
}
