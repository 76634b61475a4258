//! Everything known about the ops before any entry is read.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{Result, bail};
use crate::overrides::{self, Override};
use crate::registry::{Registry, TorchMlirOp, closest, load_torch_mlir};
use crate::traits::Traits;
use crate::variants::{self, Variant};

/// The registry and what follows from it. Each vector has one item per op.
pub(crate) struct Model {
    pub registry: Registry,
    pub torch_mlir: BTreeMap<String, TorchMlirOp>,
    pub overrides: Vec<Vec<Override>>,
    pub traits: Vec<Traits>,
    pub variants: Vec<Option<Variant>>,
    pub identifiers: Vec<String>,
}

impl Model {
    /// Analyses `registry` with the overrides and torch-mlir's names in `folder`.
    pub fn new(registry: Registry, folder: &Path) -> Result<Self> {
        let count = registry.ops.len();
        if count > usize::from(u16::MAX) {
            bail!(
                "the registry has {count} ops, but an `OpId` holds at most {}",
                u16::MAX
            );
        }
        let overrides = overrides::load(&folder.join("overrides.yaml"), &registry)?;
        let traits: Vec<_> = (0..count)
            .map(|id| Traits::of(&registry.ops[id], &overrides[id]))
            .collect();
        Ok(Self {
            torch_mlir: load_torch_mlir(&folder.join("torch-mlir.yaml"))?,
            variants: (0..count)
                .map(|id| variants::pair(&registry, id, &traits[id], &overrides[id]))
                .collect(),
            identifiers: crate::names::identifiers(&registry),
            registry,
            overrides,
            traits,
        })
    }

    /// The op that Rust code calls `add_tensor`, `aten::add_tensor` or `prim::dtype`.
    pub fn find_function(&self, path: &str) -> Result<usize> {
        let (namespace, name) = path.split_once("::").unwrap_or(("aten", path));
        let ids = self.registry.namespace(namespace);
        match ids.clone().find(|&id| self.identifiers[id] == name) {
            Some(id) => Ok(id),
            None => {
                let overloads = self.registry.overloads(namespace, name);
                let candidates = if overloads.is_empty() { ids } else { overloads };
                bail!(
                    "no op function `{path}`{}",
                    closest(
                        name,
                        self.identifiers[candidates].iter().map(String::as_str)
                    )
                )
            }
        }
    }
}
