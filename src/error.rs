//! The one error type: a cause and a place on the first line, details below it.

use std::fmt;

/// The result of anything in opsmith that can be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model, a file or a call was refused.
///
/// Its first line names the place and the cause; further lines add detail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    message: String,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
        }
    }

    /// Puts a place (a file, an op, an input) in front of the cause.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self::new(format!("{place}: {}", self.message))
    }

    /// Adds a line of detail below the cause.
    pub(crate) fn note(self, detail: impl fmt::Display) -> Self {
        Self::new(format!("{}\n{detail}", self.message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// An [`Error`] from a format string.
macro_rules! error {
    ($($format:tt)*) => { $crate::error::Error::new(format!($($format)*)) };
}

/// Returns an [`Error`] from a format string.
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::error::error!($($format)*)) };
}

pub(crate) use {bail, error};
