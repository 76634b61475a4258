//! `overrides.yaml`: where a schema's annotations do not tell the truth.

use std::path::Path;

use serde::Deserialize;

use crate::error::{Result, bail};
use crate::files::read_versioned;
use crate::registry::Registry;

/// Whether an op's results share memory with its first argument.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Aliasing {
    Never,
    Maybe,
    Always,
}

/// When results share memory with operands. `src/ops` documents it, and gets its `Debug` form.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AliasCondition {
    StridesAllow,
    Contiguous,
    Unchanged,
    NotTraining,
    OneOperand,
    Real,
    Undecided,
}

/// One exception, which applies to each of its `ops`. The file's header explains the keys.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Override {
    pub ops: Vec<String>,
    pub cause: String,
    pub aliasing: Option<Aliasing>,
    pub aliases_if: Option<AliasCondition>,
    #[serde(default)]
    pub writes: Vec<String>,
    pub when: Option<String>,
    #[serde(default)]
    pub per_instance: bool,
    pub value_semantics: Option<bool>,
    #[serde(default)]
    pub read_only: bool,
    #[serde(default)]
    pub effect: bool,
    #[serde(default)]
    pub metadata_only: bool,
    #[serde(default)]
    pub dtype_from_out: bool,
    #[serde(default)]
    pub unpaired: bool,
    #[serde(default)]
    pub autocast: bool,
}

/// Reads the file, and lists for each op of the registry the exceptions that apply to it.
pub(crate) fn load(path: &Path, registry: &Registry) -> Result<Vec<Vec<Override>>> {
    #[derive(Deserialize)]
    struct File {
        overrides: Vec<Override>,
    }

    let file: File = read_versioned(path)?;
    let place = path.display();
    let mut by_op = vec![Vec::new(); registry.ops.len()];
    for exception in &file.overrides {
        if exception.cause.trim().is_empty() {
            bail!(
                "{place}: {}: an override needs a cause",
                exception.ops.join(", ")
            );
        }
        for key in &exception.ops {
            let name = crate::names::op_name(key);
            let Some(id) = registry.find(&name) else {
                bail!("{place}: {}", registry.no_such_op(&name));
            };
            for argument in exception.writes.iter().chain(&exception.when) {
                if registry.ops[id].schema.position(argument).is_none() {
                    bail!("{place}: {name}: no argument `{argument}`");
                }
            }
            by_op[id].push(exception.clone());
        }
    }
    Ok(by_op)
}
