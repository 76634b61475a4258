//! Generates opsmith's op table, rewrites and lowerings from PyTorch's op registry.

mod emit;
mod error;
mod files;
mod model;
mod names;
mod overrides;
mod registry;
pub mod schema;
mod traits;
mod variants;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use error::{Error, Result};
pub use registry::{Op, Registry};

/// Where the generator's inputs are.
#[derive(Clone, Debug)]
pub struct Inputs {
    /// The folder of `pytorch.yaml`, `torch-mlir.yaml` and `overrides.yaml`.
    pub registry: PathBuf,
}

/// What the generator made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generated {
    /// The text of each file, by its path below the output folder.
    pub files: BTreeMap<String, String>,
}

/// Generates every file. The same inputs give the same text.
pub fn generate(inputs: &Inputs) -> Result<Generated> {
    let model = model::Model::new(Registry::load(&inputs.registry)?, &inputs.registry)?;
    let files = [
        ("table.rs", emit::table::emit(&model)),
        ("constants.rs", emit::constants::emit(&model)),
        ("variants.rs", emit::variants::emit(&model)),
        ("manifest.txt", emit::manifest::emit(&model)),
    ];
    Ok(Generated {
        files: files
            .into_iter()
            .map(|(name, text)| (name.into(), text))
            .collect(),
    })
}

impl Generated {
    /// Writes the files whose text changed.
    pub fn write(&self, folder: &Path) -> Result<()> {
        self.files
            .iter()
            .try_for_each(|(name, text)| files::write_if_changed(&folder.join(name), text))
    }
}
