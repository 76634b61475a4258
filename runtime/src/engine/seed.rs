//! Where a model's random numbers start from. `support/random.mlir` does the same for a library.

use super::fork;
use crate::error;
use crate::error::Result;

/// What a model's stream was started from.
#[derive(Clone, Copy, Default)]
pub struct Seed {
    pub(super) given: Option<u64>,
    /// The [`fork::generation`] that started it, unless it has yet to start.
    started: Option<i64>,
}

impl Seed {
    pub fn given(seed: u64) -> Self {
        let (given, started) = (Some(seed), None);
        Self { given, started }
    }

    /// For a stream that has been loaded. It goes on if the caller had seeded it.
    pub(super) fn resumed(given: Option<u64>) -> Self {
        let started = given.map(|_| fork::generation());
        Self { given, started }
    }

    /// Has the stream start again: from the caller's seed, or else from a new one.
    pub fn restart(&mut self) {
        self.started = None;
    }

    /// The word that the stream must be set to before a call, if any.
    pub fn take(&mut self) -> Result<Option<u64>> {
        let now = fork::generation();
        let word = match (self.given, self.started) {
            (Some(_), Some(_)) => return Ok(None),
            (None, Some(then)) if then == now => return Ok(None),
            (Some(seed), None) => seed,
            (None, _) => getrandom::u64()
                .map_err(|cause| error!(Io; "the system gives no random seed: {cause}"))?,
        };
        self.started = Some(now);
        Ok(Some(word))
    }
}
