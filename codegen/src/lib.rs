//! Generates opsmith's op table, rewrites and lowerings from PyTorch's op registry.
//!
//! [`generate`] reads what PyTorch declares (`registry/`) and what each op means (`dialects/`), and
//! returns Rust source, which opsmith's build script writes to `OUT_DIR`.

mod binding;
mod emit;
mod entries;
mod error;
mod files;
mod layers;
mod model;
mod names;
mod onnx;
mod overrides;
mod registry;
pub mod schema;
mod traits;
mod variants;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use entries::File;
pub use error::{Error, Result};
use error::{bail, error};
pub use onnx::generate_onnx;
pub use registry::{Op, Registry};

/// Where the generator's inputs are.
#[derive(Clone, Debug)]
pub struct Inputs {
    /// The folder of `pytorch.yaml`, `torch-mlir.yaml`, `overrides.yaml` and any `baseline.yaml`.
    pub registry: PathBuf,
    /// The folder of the entries' YAML files.
    pub entries: PathBuf,
    /// Folders that add to both. Each holds `registry/pytorch.yaml`, `dialects/*.yaml` or both, and
    /// perhaps `dialects/helpers/mod.rs`.
    pub extensions: Vec<PathBuf>,
}

/// What the generator made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generated {
    /// The text of each file, by its path below the output folder.
    pub files: BTreeMap<String, String>,
    /// One line for each entry that is behind its op's exported signature.
    pub warnings: Vec<String>,
}

/// Generates every file. The same inputs give the same text.
pub fn generate(inputs: &Inputs) -> Result<Generated> {
    let mut files = File::read_folder(&inputs.entries)?;
    let mut registry = Registry::load(&inputs.registry.join("pytorch.yaml"))?;
    let mut behind = Vec::new();
    let mut overlay = |registry: &mut Registry, layer: Registry, files: &[File]| {
        let written: HashSet<_> = files.iter().flat_map(File::op_names).collect();
        behind.extend(layers::overlay(registry, layer, |name| {
            written.contains(name)
        }));
    };

    let baseline = inputs.registry.join("baseline.yaml");
    if baseline.exists() {
        let exported = std::mem::replace(&mut registry, Registry::load(&baseline)?);
        overlay(&mut registry, exported, &files);
    }
    let mut helpers = Vec::new();
    for extension in &inputs.extensions {
        let (ops, dialects) = (
            extension.join("registry/pytorch.yaml"),
            extension.join("dialects"),
        );
        if !ops.exists() && !dialects.exists() {
            bail!(
                "{}: an extension needs registry/pytorch.yaml or dialects/",
                extension.display()
            );
        }
        if ops.exists() {
            overlay(&mut registry, Registry::load(&ops)?, &files);
        }
        if dialects.exists() {
            files.extend(File::read_folder(&dialects)?);
        }
        let module = dialects.join("helpers/mod.rs");
        if module.exists() {
            helpers.push(
                std::path::absolute(&module)
                    .map_err(|cause| error!("{}: {cause}", module.display()))?,
            );
        }
    }

    let model = model::Model::new(registry, &inputs.registry)?;
    let entries = entries::check(&files, &model)?;
    let warnings = behind.iter().filter_map(|name| {
        let entry = entries.get(&model.registry.find(name)?)?;
        let (file, release) = (&files[entry.file].shown, &model.registry.pytorch);
        Some(format!("{file}:{}: {name}: the signature differs in PyTorch {release}; keeping the one that the entry was written for", entry.line))
    });

    let mut generated = BTreeMap::from([
        ("table.rs".into(), emit::table::emit(&model)),
        ("constants.rs".into(), emit::constants::emit(&model)),
        ("variants.rs".into(), emit::variants::emit(&model)),
        (
            "typed.rs".into(),
            emit::typed::emit(&model, entries.keys().copied()),
        ),
        ("manifest.txt".into(), emit::manifest::emit(&model)),
    ]);
    generated.extend(emit::entries::emit(&model, &files, &entries, &helpers));
    Ok(Generated {
        files: generated,
        warnings: warnings.collect(),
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
