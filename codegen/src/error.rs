//! The generator's error: a place and a cause.

use std::fmt;

/// The result of reading or generating anything.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a registry or an entry was refused. Each line reads `file:line: op: cause`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub(crate) String);

impl Error {
    /// Puts a place in front of the cause.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// An [`Error`] from a format string.
macro_rules! error {
    ($($format:tt)*) => { $crate::error::Error(format!($($format)*)) };
}

/// Returns an [`Error`] from a format string.
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::error::error!($($format)*)) };
}

pub(crate) use {bail, error};
