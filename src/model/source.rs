//! Tells a model's format by its content, and takes it through the front end.

use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;

use super::{Lowered, Model, Options};
use crate::error::{Result, bail};
use crate::mlir::Foreign;

pub(super) enum Source {
    /// MLIR text in upstream dialects.
    Upstream(Arc<str>),
}

impl Source {
    pub(super) fn read(file: &Arc<Mmap>, path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        match str::from_utf8(file) {
            Ok(text) => Self::parse(text, &name),
            Err(_) => bail!("{name}: this is neither a .pt2 archive nor MLIR text"),
        }
    }

    pub(super) fn parse(text: &str, _name: &str) -> Result<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Ok(Self::Upstream(text.into()))
    }
}

impl Model {
    pub(super) fn lower(&self, options: &Options) -> Result<Lowered> {
        match &self.source {
            Source::Upstream(text) => Foreign::parse(text, options.entry.as_deref())
                .map(Lowered::Linalg)
                .map_err(|error| error.at(&self.name)),
        }
    }

    pub(super) fn torch_text(&self, _options: &Options) -> Result<Vec<u8>> {
        match &self.source {
            Source::Upstream(_) => bail!("{}: linalg cannot be raised to torch ops", self.name),
        }
    }
}
