//! How an entry says no.
//!
//! Entries are formulas such as `x.size(dim) / 2`; a `?` after every call would bury them. So a
//! refusal unwinds, silently, to the nearest [`catch`], where it becomes an ordinary error.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use opsmith_runtime::{Error, Result};

pub(crate) fn raise(error: Error) -> ! {
    resume_unwind(Box::new(error))
}

/// Runs `work`, returning its refusal as an error. A real panic goes on unwinding.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match payload.downcast::<Error>() {
        Ok(error) => *error,
        Err(panic) => resume_unwind(panic),
    })
}

/// Refuses the op that is being lowered, with a formatted reason.
macro_rules! refuse {
    ($($format:tt)*) => { $crate::loops::raise(opsmith_runtime::error!($($format)*)) };
}

pub(crate) use refuse;
