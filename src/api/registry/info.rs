//! What is known about one op, gathered from the generated tables.

use std::fmt;

use opsmith_runtime::Result;
use serde::Serialize;

use crate::ops::{Aliasing, EntryKind, OpId};

/// One overload of one op. It prints as `opsmith ops NAME` shows it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OpInfo {
    /// `aten.add.Tensor`.
    pub name: &'static str,
    /// The signature, as PyTorch prints it.
    pub schema: String,
    /// PyTorch's tags.
    pub tags: &'static [&'static str],
    /// What passes may assume: `HasValueSemantics`, `ReadOnly`, `Pure`, `ViewLike`, ….
    pub traits: Vec<&'static str>,
    /// For an in-place, `out=` or `_copy` form, the op that computes it.
    pub functional: Option<&'static str>,
    /// The forms that this op computes.
    pub variants: Vec<&'static str>,
    /// Whether a model may use it. An op that lowers may still refuse some arguments.
    pub lowers: bool,
    /// The file and line of its own entry.
    pub entry: Option<String>,
    /// The op whose entry it shares.
    pub same_as: Option<&'static str>,
    /// torch-mlir's class for it; without one it is printed as `torch.operator`.
    pub torch_mlir: Option<&'static str>,
    /// Why its traits differ from what its schema says.
    pub exception: Option<&'static str>,
}

/// Every op, in order of name.
pub fn ops() -> Vec<OpInfo> {
    OpId::all().map(describe).collect()
}

/// The op with this name or, when there is none, its overloads: `aten.add.Tensor`, `aten.add`.
///
/// PyTorch's and torch-mlir's spellings work too, and `aten.` may be left out.
pub fn find(name: &str) -> Result<Vec<OpInfo>> {
    let name = name.replace("::", ".");
    let name = name
        .trim_start_matches("torch.ops.")
        .trim_start_matches("torch.");
    let namespace = name.split_once('.').map(|(namespace, _)| namespace);
    let name = match OpId::all().any(|op| Some(op.namespace()) == namespace) {
        true => name.to_string(),
        false => format!("aten.{name}"),
    };
    if let Some(base) = name.strip_suffix(".default") {
        return Ok(vec![describe(OpId::lookup(base)?)]);
    }

    let prefix = format!("{name}.");
    let overloads: Vec<_> = OpId::all()
        .filter(|op| op.name().starts_with(&prefix))
        .collect();
    // `aten.add` is an op of its own, on two numbers, which nobody who asks for `add` means.
    let takes_tensor = |op: &OpId| {
        op.schema()
            .arguments
            .iter()
            .chain(&op.schema().returns)
            .any(|value| value.ty.innermost() == crate::ops::Type::Tensor)
    };
    let found = match OpId::lookup(&name) {
        Ok(op) if takes_tensor(&op) => vec![op],
        Err(error) if overloads.is_empty() => return Err(error),
        exact => exact.into_iter().chain(overloads).collect(),
    };
    Ok(found.into_iter().map(describe).collect())
}

/// Whether lowering can handle the op, by itself or through its functional partner.
pub(super) fn lowers(op: OpId) -> bool {
    op.has_entry()
        || crate::front::evaluate::BUILT_IN.contains(&op)
        || op
            .variant()
            .is_some_and(|variant| lowers(variant.functional))
}

fn describe(op: OpId) -> OpInfo {
    let own_traits = [
        (op.is_pure(), "Pure"),
        (op.aliasing() == Aliasing::Always, "ViewLike"),
        (op.aliasing() == Aliasing::Maybe, "MaybeViewLike"),
        (op.changes_only_metadata(), "ChangesOnlyMetadata"),
        (op.hidden_writes().is_some(), "HasHiddenWrites"),
        (op.is_random(), "Random"),
        (op.has_effect(), "HasEffect"),
    ];
    let own_traits = own_traits
        .into_iter()
        .filter_map(|(set, name)| set.then_some(name));
    OpInfo {
        name: op.name(),
        schema: op.schema().to_string(),
        tags: op.tags(),
        traits: super::ods::traits(op).chain(own_traits).collect(),
        functional: op.variant().map(|variant| variant.functional.name()),
        variants: op.variants().map(OpId::name).collect(),
        lowers: lowers(op),
        entry: op
            .entry()
            .map(|entry| format!("{}:{}", entry.file, entry.line)),
        same_as: op.entry().and_then(|entry| match entry.kind {
            EntryKind::SameAs(other) => Some(other.name()),
            _ => None,
        }),
        torch_mlir: op.torch_mlir().map(|known| known.def),
        exception: op.override_cause(),
    }
}

impl fmt::Display for OpInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lowers = match (&self.entry, self.functional) {
            _ if !self.lowers => "no".into(),
            (Some(entry), _) => format!("yes, by {entry}"),
            (None, Some(functional)) => format!("yes, through {functional}"),
            (None, None) => "yes, built in".into(),
        };
        let lines = [
            ("schema", self.schema.clone()),
            ("traits", self.traits.join(", ")),
            ("tags", self.tags.join(", ")),
            ("exception", self.exception.unwrap_or_default().into()),
            ("variant of", self.functional.unwrap_or_default().into()),
            ("variants", self.variants.join(", ")),
            ("same as", self.same_as.unwrap_or_default().into()),
            (
                "torch-mlir",
                self.torch_mlir.unwrap_or("torch.operator").into(),
            ),
            ("lowers", lowers),
        ];
        formatter.write_str(self.name)?;
        let mut filled = lines.iter().filter(|(_, value)| !value.is_empty());
        filled.try_for_each(|(label, value)| write!(formatter, "\n  {label:<12}{value}"))
    }
}
