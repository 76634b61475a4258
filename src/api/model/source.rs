//! What a model was read from. Its format is told by its content.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use opsmith_runtime::files::Snapshot;
use opsmith_runtime::{Error, ErrorKind, Result};

use super::beside;
use crate::back::mlir::{self, NamedWeights};
use crate::back::threads::on_large_stack;
use crate::front::import::record::{self, Opened};
use crate::front::import::{self, Contents};
use crate::ir::{self, Module};
use crate::loops::Arena;

pub(super) enum Source {
    /// Torch or onnx ops, whatever format they came in.
    Torch(Box<Module>),
    /// An archive of several exported programs, each of which is read when it is asked for.
    Programs(Arc<Snapshot>),
    /// MLIR text in upstream dialects, with the weights that were beside it.
    Upstream(Arc<str>, Option<NamedWeights>),
}

/// One file or text of a model.
pub(super) struct Part {
    /// The entry that it is, if it was joined to others.
    pub entry: Option<String>,
    pub source: Source,
    /// What errors call it.
    pub name: String,
    /// The files that it was read from, its own first.
    pub files: Opened,
    pub identities: Vec<Identity>,
    /// Holds the sizes in the types of `source`.
    pub _arena: Arc<Arena>,
}

/// What tells a regular file from every other, whatever name or link leads to it.
pub(super) type Identity = (u64, u64);

pub(super) fn identity(path: &Path) -> Option<Identity> {
    let file = fs::metadata(path).ok().filter(|file| file.is_file())?;
    Some((file.dev(), file.ino()))
}

/// Whether the place of `error` starts with the model called `name`.
pub(super) fn is_in(error: &Error, name: &str) -> bool {
    let rest = error.place().and_then(|place| place.strip_prefix(name));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
}

/// Makes an error start with the model's name, unless its location already does.
pub(super) fn in_model(name: &str) -> impl Fn(Error) -> Error {
    move |error| {
        if is_in(&error, name) {
            error
        } else {
            error.at(name)
        }
    }
}

impl Source {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let file = record::read_model(path)?;
        let text = match import::read(&file, path)? {
            Contents::Module(module) => return Ok(Self::Torch(module)),
            Contents::Programs => return Ok(Self::Programs(file.clone())),
            Contents::Bytecode => &mlir::bytecode_as_text(&file)?,
            Contents::Text(text) => text,
        };
        let mut source = Self::parse(text, &path.display().to_string())?;
        match (&mut source, beside::read(text, path)?) {
            (Self::Torch(module), Some(weights)) => beside::bind(module, &weights)?,
            (Self::Upstream(_, own), weights) => *own = weights,
            _ => {}
        }
        Ok(source)
    }

    pub(super) fn parse(text: &str, name: &str) -> Result<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        if !ir::is_torch_text(text) {
            return Ok(Self::Upstream(text.into(), None));
        }
        Ok(Self::Torch(Box::new(ir::parse(text, name)?)))
    }
}

impl Part {
    pub(super) fn new(name: &str, read: impl FnOnce() -> Result<Source> + Send) -> Result<Self> {
        let ((source, files), arena) = on_large_stack(|| {
            // SAFETY: the thread ends here. Its expressions are in `source` alone, which is kept
            // with the arena and lent only to compilations that end before the model does.
            Ok((record::opened_by(read), unsafe { Arena::of_this_thread() }))
        })?;
        let source =
            source.map_err(|error| in_model(name)(error.or_kind(ErrorKind::InvalidFile)))?;
        Ok(Self {
            entry: None,
            source,
            name: name.to_owned(),
            identities: files
                .iter()
                .filter_map(|(path, _)| identity(path))
                .collect(),
            files,
            _arena: Arc::new(arena),
        })
    }
}
