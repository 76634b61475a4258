//! Tells a caller how far a compilation has come.

use std::fmt;
use std::sync::Arc;

type Listener = dyn Fn(&str, usize, usize) + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Progress(pub Option<Arc<Listener>>);

impl Progress {
    /// `done` of the stage's `total` parts are finished. A total of 0 is unknown.
    pub(crate) fn report(&self, stage: &str, done: usize, total: usize) {
        if let Some(listener) = &self.0 {
            listener(stage, done, total);
        }
    }

    pub(crate) fn begin(&self, stage: &str) {
        self.report(stage, 0, 0);
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Progress")
    }
}
