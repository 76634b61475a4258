//! Where a model's random numbers start from. `support/random.mlir` does the same for a library.

use serde::{Deserialize, Serialize};

use super::fork;
use crate::error::{Result, error};

/// Which of a model's state tensors, each one word, its random ops draw from.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct RandomState {
    /// The one that takes the seed.
    pub stream: Option<usize>,
    /// The one for ops with a seed of their own, which starts at zero.
    pub calls: Option<usize>,
}

/// What a model's stream was started from.
#[derive(Clone, Copy, Default)]
pub(crate) struct Seed {
    given: Option<u64>,
    /// The [`fork::generation`] that started it, unless it has yet to start.
    started: Option<i64>,
}

impl Seed {
    pub(crate) fn given(seed: u64) -> Self {
        let (given, started) = (Some(seed), None);
        Self { given, started }
    }

    /// Has the stream start again: from the caller's seed, or else from a new one.
    pub(crate) fn restart(&mut self) {
        self.started = None;
    }

    /// The word that the stream must be set to before a call, if any.
    pub(crate) fn take(&mut self) -> Result<Option<u64>> {
        let now = fork::generation();
        let word = match (self.given, self.started) {
            (Some(_), Some(_)) => return Ok(None),
            (None, Some(then)) if then == now => return Ok(None),
            (Some(seed), None) => seed,
            (None, _) => getrandom::u64()
                .map_err(|cause| error!("the system gives no random seed: {cause}"))?,
        };
        self.started = Some(now);
        Ok(Some(word))
    }
}
