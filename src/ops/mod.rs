//! Every op of PyTorch's registry: generated tables, and the hand-written code that reads them.
//!
//! A fixed op is a constant, named `NAME_OVERLOAD`: `aten::ADD_TENSOR`, `aten::RELU_`,
//! `aten::ADD__TENSOR` (for `add_.Tensor`), `prim::DTYPE`.

mod call;
mod entry;
mod schema;
mod table;
#[cfg(test)]
mod tests;
mod trace;
mod variant;
mod view;

use std::fmt;

pub(crate) use call::call;
pub(crate) use entry::{EntryKind, helpers, prelude};
pub(crate) use schema::{Argument, Literal, Schema, Type};
pub(crate) use trace::{Call, trace};
pub(crate) use variant::{Source, Variant, VariantKind};
pub(crate) use view::Inverse;

include!(concat!(env!("OUT_DIR"), "/ops/constants.rs"));

/// The PyTorch release whose registry this build was generated from.
pub(crate) const PYTORCH_VERSION: &str = table::PYTORCH_VERSION;

/// One overload of one op. It prints as its name, and sorts by it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct OpId(pub(crate) u16);

/// Whether an op's results share memory with its first argument. In-place ops are not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aliasing {
    Never,
    /// It depends on strides, dtypes or flags: `reshape`, `contiguous`, `to`, `dropout`.
    Maybe,
    Always,
}

/// When the results of an op share memory with its operands, if they do only sometimes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AliasCondition {
    /// Some strides give the new shape: `reshape`.
    StridesAllow,
    /// The operand is already dense in the `memory_format`: `contiguous`.
    Contiguous,
    /// The dtype, the `size` and the `memory_format` stay, and no `copy` is asked for: `to`.
    Unchanged,
    /// `train` is false or `p` is zero: `dropout`.
    NotTraining,
    /// It never does unless its list holds just one tensor: `einsum`.
    OneOperand,
    /// The operand is real. Of a complex one it is not known: `resolve_conj`.
    Real,
    /// Any result may share memory with any operand: `broadcast_tensors`.
    Undecided,
}

/// Arguments that an op writes although its schema does not say so: `batch_norm`'s statistics.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HiddenWrites {
    pub arguments: &'static [usize],
    /// The `bool` argument that turns the writes on; without one they always happen.
    pub when: Option<usize>,
    /// Whether the statistics are measured for each sample and then averaged, not over the batch.
    pub per_instance: bool,
}

/// torch-mlir's definition of an op, which may be older than the live schema.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TorchMlirOp {
    /// `AtenAddTensorOp`.
    pub def: &'static str,
    /// A variadic group counts as one.
    pub operands: usize,
    pub results: usize,
    /// Whether its linalg back end takes the op, if that gives tensors. Any other must be decomposed.
    pub lowered: bool,
}

impl OpId {
    /// Every op, in order of name.
    pub fn all() -> impl ExactSizeIterator<Item = OpId> + Clone {
        (0..table::OPS.len() as u16).map(OpId)
    }

    /// The op with this name: `aten.add.Tensor`, or `aten.relu` for an empty overload.
    pub fn from_name(name: &str) -> Option<OpId> {
        let position = table::OPS.binary_search_by(|row| row.0.cmp(name)).ok()?;
        Some(OpId(position as u16))
    }

    /// Up to four ops that `name` may be a misspelling of, or that are its overloads.
    pub fn near(name: &str) -> Vec<OpId> {
        const MAX_DISTANCE: usize = 3;
        let distance = |op: OpId| match op.name().strip_prefix(name) {
            Some(rest) if rest.starts_with('.') => Some(0),
            _ if op.name().len().abs_diff(name.len()) > MAX_DISTANCE => None,
            _ => Some(strsim::damerau_levenshtein(name, op.name())),
        };
        let mut near: Vec<_> = OpId::all()
            .filter_map(|op| Some((distance(op).filter(|&found| found <= MAX_DISTANCE)?, op)))
            .collect();
        near.sort_unstable();
        let best = near.iter().take_while(|(found, _)| *found == near[0].0);
        best.take(4).map(|&(_, op)| op).collect()
    }

    /// Like [`OpId::from_name`], with an error that suggests near names.
    pub fn lookup(name: &str) -> opsmith_runtime::Result<OpId> {
        OpId::from_name(name).ok_or_else(|| {
            let near: Vec<_> = OpId::near(name)
                .iter()
                .map(|op| format!("`{op}`"))
                .collect();
            let hint = if near.is_empty() { "" } else { "; closest is " };
            opsmith_runtime::error!("no op `{name}`{hint}{}", near.join(", "))
        })
    }

    /// `aten.add.Tensor`.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// `aten`.
    pub fn namespace(self) -> &'static str {
        self.name().split('.').next().unwrap_or_default()
    }

    pub fn schema(self) -> &'static Schema {
        &table::SCHEMAS[usize::from(self.0)]
    }

    /// PyTorch's tags: `core`, `pointwise`, `reduction`, `dynamic_output_shape`, ….
    pub fn tags(self) -> &'static [&'static str] {
        table::TAGS[usize::from(self.row().4)]
    }

    /// AllowsTypeRefinement: operand and result types may be made more precise. No registry op objects.
    pub fn allows_type_refinement(self) -> bool {
        true
    }

    /// HasValueSemantics: it neither writes nor aliases its operands, but see [`OpId::hidden_writes`].
    pub fn has_value_semantics(self) -> bool {
        self.has(table::VALUE_SEMANTICS)
    }

    /// ReadOnly: it writes no operand, but see [`OpId::hidden_writes`]. It may be a view.
    pub fn is_read_only(self) -> bool {
        self.has(table::READ_ONLY)
    }

    /// Pure: value semantics, with no randomness, effect or hidden write. Equal calls may be merged.
    pub fn is_pure(self) -> bool {
        self.has(table::PURE)
    }

    /// Whether it may draw random numbers. Some do only in training, as `dropout` and attention.
    pub fn is_random(self) -> bool {
        self.has(table::RANDOM)
    }

    /// Whether it checks or prints something, and so must run although nothing uses it.
    pub fn has_effect(self) -> bool {
        self.has(table::EFFECT)
    }

    /// Whether it is an in-place op that changes shape, strides or flags, and no element.
    pub fn changes_only_metadata(self) -> bool {
        self.has(table::METADATA_ONLY)
    }

    /// Whether autocast converts its float operands to the dtype of its result.
    pub fn is_autocast(self) -> bool {
        self.has(table::AUTOCAST)
    }

    /// Whether it is view-like.
    pub fn aliasing(self) -> Aliasing {
        if self.has(table::ALWAYS_ALIASES) {
            Aliasing::Always
        } else if self.has(table::MAYBE_ALIASES) {
            Aliasing::Maybe
        } else {
            Aliasing::Never
        }
    }

    /// The condition of an op that [may alias](Aliasing::Maybe), or whose results are views of a
    /// list's items.
    pub fn alias_condition(self) -> Option<AliasCondition> {
        let listed = self.row_in(&table::ALIAS_CONDITIONS).copied();
        listed.or((self.aliasing() == Aliasing::Maybe).then_some(AliasCondition::Undecided))
    }

    pub fn hidden_writes(self) -> Option<HiddenWrites> {
        self.row_in(&table::HIDDEN_WRITES).copied()
    }

    /// torch-mlir's definition. An op without one must be printed as `torch.operator`.
    pub fn torch_mlir(self) -> Option<TorchMlirOp> {
        self.row_in(&table::TORCH_MLIR).copied()
    }

    /// Why `registry/overrides.yaml` corrects this op, if it does.
    pub fn override_cause(self) -> Option<&'static str> {
        self.row_in(&table::OVERRIDE_CAUSES).copied()
    }

    fn row(self) -> &'static table::Row {
        &table::OPS[usize::from(self.0)]
    }

    fn has(self, flag: u16) -> bool {
        table::FLAGS[usize::from(self.row().3)] & flag != 0
    }

    /// This op's row in a table that is sorted by op and leaves most ops out.
    fn row_in<T>(self, rows: &'static [(u16, T)]) -> Option<&'static T> {
        let position = rows.binary_search_by_key(&self.0, |row| row.0).ok()?;
        Some(&rows[position].1)
    }
}

impl fmt::Display for OpId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for OpId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
