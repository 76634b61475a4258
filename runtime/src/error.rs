//! The one error type: a kind, a place and a cause, and details below them.

use std::fmt;

/// The result of anything in opsmith that can be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file cannot be read or written, or a program such as the linker cannot be run.
    Io,
    /// A model, a tensor file, a library or a saved session is damaged, or is something else.
    InvalidFile,
    /// The model has ops with no lowering, or this device or library lacks what is asked of it.
    Unsupported,
    /// The model cannot be compiled as it stands: its types disagree, or it passes a limit.
    InvalidModel,
    /// An option, or a tensor's dtype, shape or memory.
    InvalidArgument,
    /// A value that a call met, such as an index out of range.
    CheckFailed,
    /// The code for an ONNX model took something for granted that these inputs deny, such as the
    /// rank of a result. Compiling with them as the known inputs may help.
    OtherInputs,
    /// An allocation failed.
    OutOfMemory,
    /// The CPU lacks a feature that the code was compiled for.
    UnsupportedCpu,
    /// A library's weights file is missing, damaged, or from another compilation.
    BadWeights,
    /// A GPU is missing, or its driver failed.
    Device,
    /// A fault of opsmith's own.
    Internal,
}

/// Why a model, a file or a call was refused.
///
/// Its first line names the place and the cause; further lines add detail.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{}{}{}", .0.place, if .0.place.is_empty() { "" } else { ": " }, .0.cause, .0.details)]
pub struct Error(Box<Parts>);

#[derive(Clone, PartialEq, Eq)]
struct Parts {
    /// `None` until some caller knows what was being done.
    kind: Option<ErrorKind>,
    place: String,
    cause: String,
    /// Lines that each start with their line break.
    details: String,
}

impl Error {
    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind.unwrap_or(ErrorKind::InvalidArgument)
    }

    /// The file, line, op or tensor, outermost first, as the message starts.
    ///
    /// Compiled code gives its messages whole, so the error of a call has its place in its cause.
    pub fn place(&self) -> Option<&str> {
        Some(self.0.place.as_str()).filter(|place| !place.is_empty())
    }

    /// The rest of the first line.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }
}

/// What a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Error");
        fields
            .field("kind", &self.kind())
            .field("message", &self.to_string())
            .finish()
    }
}

/// For the compiler.
#[doc(hidden)]
impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        let mut cause = message.into();
        let details = cause.split_off(cause.find('\n').unwrap_or(cause.len()));
        Self(Box::new(Parts {
            kind: None,
            place: String::new(),
            cause,
            details,
        }))
    }

    /// Gives the error a kind, unless it has one from nearer its cause.
    pub fn or_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind.get_or_insert(kind);
        self
    }

    /// Puts a place (a file, an op, an input) in front of the cause.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.place = match self.place() {
            Some(inner) => format!("{place}: {inner}"),
            None => place.to_string(),
        };
        self
    }

    /// Adds a line of detail below the cause.
    pub fn note(mut self, detail: impl fmt::Display) -> Self {
        self.0.details += &format!("\n{detail}");
        self
    }
}

/// An [`Error`] from a format string, which a kind and a semicolon may precede.
#[doc(hidden)]
#[macro_export]
macro_rules! error {
    ($kind:ident; $($format:tt)*) => { $crate::error!($($format)*).or_kind($crate::ErrorKind::$kind) };
    ($($format:tt)*) => { $crate::Error::new(format!($($format)*)) };
}

/// Returns what [`error!`] makes.
#[doc(hidden)]
#[macro_export]
macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::error!($($format)*)) };
}
