//! Where an op came from, for error messages.

use std::fmt;
use std::sync::Arc;

/// A place in a source file or a model. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Location {
    #[default]
    Unknown,
    /// Lines and columns count from 1; 0 means not known.
    File {
        file: Arc<str>,
        line: u32,
        column: u32,
    },
    /// A graph node's name, and the source that made it.
    Name(Arc<str>, Arc<Location>),
    /// A place in a callee, and the call that reached it.
    CallSite(Arc<Location>, Arc<Location>),
    Fused(Arc<[Location]>),
}

impl Location {
    pub(crate) fn file(file: impl Into<Arc<str>>, line: u32, column: u32) -> Self {
        let file = file.into();
        Self::File { file, line, column }
    }

    /// This place under a node's name.
    pub(crate) fn named(self, name: impl Into<Arc<str>>) -> Self {
        Self::Name(name.into(), Arc::new(self))
    }

    /// The place as it prints, but with no folder: what compiled code may carry to other machines.
    pub(crate) fn without_folders(&self) -> Self {
        match self {
            Self::Unknown => Self::Unknown,
            Self::File { file, line, column } => Self::file(
                file.rsplit(['/', '\\']).next().unwrap_or(file),
                *line,
                *column,
            ),
            Self::Name(name, inner) => inner.without_folders().named(name.clone()),
            Self::CallSite(callee, _) => callee.without_folders(),
            Self::Fused(parts) => (parts.iter().find(|part| !part.is_unknown()))
                .map_or(Self::Unknown, Self::without_folders),
        }
    }

    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }
}

/// The form for people: `model.py:12 (relu_1)`.
impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => formatter.write_str("unknown location"),
            Self::File { file, line, column } => match (line, column) {
                (0, _) => write!(formatter, "{file}"),
                (_, 0) => write!(formatter, "{file}:{line}"),
                _ => write!(formatter, "{file}:{line}:{column}"),
            },
            Self::Name(name, inner) if inner.is_unknown() => write!(formatter, "node {name}"),
            Self::Name(name, inner) => write!(formatter, "{inner} ({name})"),
            Self::CallSite(callee, _) => callee.fmt(formatter),
            Self::Fused(parts) => match parts.iter().find(|part| !part.is_unknown()) {
                Some(part) => part.fmt(formatter),
                None => Self::Unknown.fmt(formatter),
            },
        }
    }
}
