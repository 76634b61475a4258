//! What a PyTorch declares: the ops of a `pytorch.yaml`, sorted by name.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;

use crate::error::{Result, bail};
use crate::files::read_versioned;
use crate::schema::Schema;

/// The ops of one PyTorch.
#[derive(Clone, Debug)]
pub struct Registry {
    /// The release that the ops were exported from.
    pub pytorch: String,
    /// Sorted by name; an op's position is its `OpId`.
    pub ops: Vec<Op>,
}

/// One overload, as PyTorch declares it.
#[derive(Clone, Debug, PartialEq)]
pub struct Op {
    /// `aten.add.Tensor`.
    pub name: String,
    /// The schema as PyTorch printed it.
    pub text: String,
    /// The parsed schema.
    pub schema: Schema,
    /// PyTorch's tags, sorted.
    pub tags: Vec<String>,
}

/// An op as torch-mlir defines it, which may lag behind the live schema.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct TorchMlirOp {
    pub def: String,
    pub operands: u8,
    pub results: u8,
    #[serde(default)]
    pub lowered: bool,
}

impl Op {
    pub(crate) fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }
}

impl Registry {
    /// Reads a `pytorch.yaml`.
    pub fn load(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            pytorch: String,
            ops: Vec<Line>,
        }
        #[derive(Deserialize)]
        struct Line {
            schema: String,
            #[serde(default)]
            tags: Vec<String>,
        }

        let file: File = read_versioned(path)?;
        let mut ops = Vec::with_capacity(file.ops.len());
        for Line { schema: text, tags } in file.ops {
            let schema = text
                .parse::<Schema>()
                .map_err(|error| error.at(path.display()))?;
            ops.push(Op {
                name: schema.name(),
                text,
                schema,
                tags,
            });
        }
        ops.sort_by(|left, right| left.name.cmp(&right.name));
        if let Some(pair) = ops.windows(2).find(|pair| pair[0].name == pair[1].name) {
            bail!("{}: `{}` is declared twice", path.display(), pair[0].name);
        }
        Ok(Self {
            pytorch: file.pytorch,
            ops,
        })
    }

    /// The position of the op with this name.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.ops
            .binary_search_by(|op| op.name.as_str().cmp(name))
            .ok()
    }

    /// The positions of all overloads of `namespace::base`.
    pub(crate) fn overloads(&self, namespace: &str, base: &str) -> Range<usize> {
        self.namespace(&format!("{namespace}.{base}"))
    }

    /// The positions of the ops whose name is `prefix`, or starts with it and a dot.
    pub(crate) fn namespace(&self, prefix: &str) -> Range<usize> {
        // `.` sorts before every character of a name, and `/` directly after `.`.
        let bound = |name: &str| self.ops.partition_point(|op| op.name.as_str() < name);
        bound(prefix)..bound(&format!("{prefix}/"))
    }

    /// The complaint about an unknown op, with the names closest to it.
    pub(crate) fn no_such_op(&self, name: &str) -> String {
        format!(
            "no op `{name}`{}",
            closest(name, self.ops.iter().map(|op| op.name.as_str()))
        )
    }
}

/// "; closest is `a`, `b`" for the candidates that resemble `name`, or nothing.
pub(crate) fn closest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    let mut near: Vec<_> = candidates
        .filter_map(|candidate| {
            let is_overload = candidate
                .strip_prefix(name)
                .is_some_and(|rest| rest.starts_with(['.', '_']));
            let distance = if is_overload {
                0
            } else {
                strsim::damerau_levenshtein(name, candidate)
            };
            (distance <= 3).then_some((distance, candidate))
        })
        .collect();
    near.sort_unstable();
    let best = near
        .iter()
        .take_while(|(distance, _)| *distance == near[0].0)
        .take(4);
    match best
        .map(|(_, name)| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ")
    {
        names if names.is_empty() => names,
        names => format!("; closest is {names}"),
    }
}

/// Reads a `torch-mlir.yaml`.
pub(crate) fn load_torch_mlir(path: &Path) -> Result<BTreeMap<String, TorchMlirOp>> {
    #[derive(Deserialize)]
    struct File {
        ops: BTreeMap<String, TorchMlirOp>,
    }
    Ok(read_versioned::<File>(path)?.ops)
}
