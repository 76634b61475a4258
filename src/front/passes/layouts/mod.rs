//! The strides that eager PyTorch would give each tensor, and what they mean for aliasing.
//!
//! A `.pt2` records strides. For MLIR text they are inferred where that is certain: arguments and
//! literals are contiguous, views follow from their entries, and pointwise ops follow their
//! operands. None of this bears on the layouts that the compiled code uses.

mod probe;
mod sharing;
mod strides;

use rustc_hash::FxHashMap;

pub(crate) use sharing::Sharing;
pub(crate) use strides::Geometry;

use crate::ir::{Constant, Module, Op, Structural, Value};
use crate::loops::{Dims, Element};
use crate::ops::{self, AliasCondition, OpId};
use strides::{CONTIGUOUS, PRESERVE};

/// What is known about a tensor's strides.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Strides {
    /// Contiguous from offset 0, whatever its sizes are.
    RowMajor,
    Known(Geometry),
}

#[derive(Default)]
pub(crate) struct Layouts {
    strides: FxHashMap<Value, Strides>,
    /// The items of lists of views.
    pieces: FxHashMap<Value, Vec<Geometry>>,
    /// The tensor that was allocated with a value's storage, where that is certain.
    bases: FxHashMap<Value, Value>,
    sharing: FxHashMap<Op, Sharing>,
    exceptions: FxHashMap<Op, Element>,
}

pub(crate) fn sizes_of(module: &Module, value: Value) -> Option<Dims> {
    module
        .tensor_type(value)?
        .sizes
        .as_ref()?
        .iter()
        .copied()
        .collect()
}

/// Whether `op` is a literal that keeps what is written to it from one call to the next.
pub(crate) fn is_state(module: &Module, op: Op) -> bool {
    module.is(op, Structural::TensorLiteral)
        && module.attribute(op, crate::ir::NAME).is_some()
        && module
            .parent_op(op)
            .is_some_and(|parent| module.is(parent, Structural::Func))
}

/// The operand for the schema's argument `name`.
pub(crate) fn named_operand(module: &Module, op: Op, name: &str) -> Option<Value> {
    let position = module.registry_op(op)?.schema().position(name)?;
    module.operands(op).get(position).copied()
}

/// Whether `list` keeps the items that a `prim.ListConstruct` gave it.
pub(crate) fn is_fixed_list(module: &Module, list: Value) -> bool {
    let only_reads =
        |op: Op, index: usize| match module.registry_op(op) {
            Some(id) => !id.schema().arguments.get(index).is_some_and(|argument| {
                argument.write && argument.ty.innermost() != ops::Type::Tensor
            }),
            None => module.is(op, Structural::ListUnpack) || module.is(op, Structural::Return),
        };
    module.defined_by(list, Structural::ListConstruct).is_some()
        && module
            .uses(list)
            .iter()
            .all(|user| only_reads(user.op, user.index))
}

/// Whether `id` takes a list and a position, and gives that item.
pub(crate) fn gives_item(id: OpId) -> bool {
    use ops::Type::{Int, List, Variable};
    let types = |values: &[ops::Argument]| values.iter().map(|value| value.ty).collect::<Vec<_>>();
    id.is_read_only()
        && matches!(types(&id.schema().returns)[..], [Variable(_)])
        && matches!(types(&id.schema().arguments)[..], [List(Variable(_)), Int])
}

/// The item that Python's `index` picks.
pub(crate) fn item_at<T: Copy>(items: &[T], index: i64) -> Option<T> {
    let position = if index < 0 {
        index + items.len() as i64
    } else {
        index
    };
    items.get(usize::try_from(position).ok()?).copied()
}

impl Layouts {
    /// Knows only the function's arguments; [`visit`](Self::visit) each op in order.
    pub(crate) fn starting(module: &Module, function: Op) -> Self {
        let mut layouts = Self::default();
        for &argument in module.arguments(module.body(function, 0)) {
            if module.tensor_type(argument).is_some() {
                layouts.define(module, argument, Some(argument), Some(Strides::RowMajor));
            }
        }
        layouts
    }

    pub(crate) fn of(module: &Module, function: Op) -> Self {
        let mut layouts = Self::starting(module, function);
        for op in module.walk(module.body(function, 0)) {
            layouts.visit(module, op);
        }
        layouts
    }

    pub(crate) fn sharing(&self, op: Op) -> Sharing {
        self.sharing.get(&op).copied().unwrap_or(Sharing::Undecided)
    }

    /// The condition on sizes under which [`sharing`](Self::sharing) is wrong: see Note "Exceptions".
    pub(crate) fn exception(&self, op: Op) -> Option<Element> {
        self.exceptions.get(&op).copied()
    }

    pub(crate) fn base(&self, value: Value) -> Option<Value> {
        self.bases.get(&value).copied()
    }

    pub(crate) fn geometry(&self, module: &Module, value: Value) -> Option<Geometry> {
        match *self.strides.get(&value)? {
            Strides::RowMajor => Some(Geometry::row_major(sizes_of(module, value)?)),
            Strides::Known(geometry) => Some(geometry),
        }
    }

    /// Whether `value` is certainly contiguous from offset 0.
    pub(crate) fn is_row_major(&self, value: Value) -> bool {
        self.strides
            .get(&value)
            .is_some_and(|strides| match strides {
                Strides::RowMajor => true,
                Strides::Known(known) => known.offset.is(0) && known.is_contiguous(),
            })
    }

    /// See [`Geometry::has_format`].
    pub(crate) fn has_format(&self, module: &Module, value: Value, format: i64) -> Option<Element> {
        if format == CONTIGUOUS && self.is_row_major(value) {
            return Some(true.into());
        }
        Some(self.geometry(module, value)?.has_format(format))
    }

    fn define(
        &mut self,
        module: &Module,
        value: Value,
        base: Option<Value>,
        inferred: Option<Strides>,
    ) {
        let recorded = module.layout(value).map(|layout| {
            let sizes =
                sizes_of(module, value).filter(|sizes| sizes.len() == layout.strides.len())?;
            let (strides, offset) = (layout.strides.as_slice().into(), layout.offset);
            Some(Strides::Known(Geometry {
                sizes,
                strides,
                offset,
            }))
        });
        self.strides
            .extend(recorded.unwrap_or(inferred).map(|strides| (value, strides)));
        self.bases.extend(base.map(|base| (value, base)));
    }

    /// The operand's strides, with sizes if its type has them.
    fn sized(&self, module: &Module, value: Value) -> Option<Strides> {
        let known = self.geometry(module, value).map(Strides::Known);
        known.or(self.strides.get(&value).copied())
    }

    pub(crate) fn visit(&mut self, module: &Module, op: Op) {
        use Structural as S;
        let (operands, results) = (module.operands(op), module.results(op));
        if let Some(id) = module.registry_op(op) {
            return self.visit_registry_op(module, op, id);
        }
        for (index, &result) in results.iter().enumerate() {
            let (base, strides) = match module.structural(op) {
                Some(S::StaticInfoCast | S::Derefine) => {
                    (self.base(operands[0]), self.sized(module, operands[0]))
                }
                // An op that reads this copy sees the strides of the original.
                Some(S::CopyToValueTensor) => (Some(result), self.sized(module, operands[0])),
                Some(S::CopyToTensor) => (Some(result), self.like(module, operands)),
                Some(S::TensorLiteral | S::ValueTensorLiteral) => {
                    (Some(result), Some(Strides::RowMajor))
                }
                Some(S::ListUnpack) => self.item(module, operands[0], Some(index as i64), result),
                _ => (None, None),
            };
            self.define(module, result, base, strides);
        }
    }

    /// The base and the strides of `result`, an item of `list`.
    fn item(
        &self,
        module: &Module,
        list: Value,
        index: Option<i64>,
        result: Value,
    ) -> (Option<Value>, Option<Strides>) {
        match (module.list_items(list), index) {
            (Some(items), Some(index)) if is_fixed_list(module, list) => {
                match item_at(items, index) {
                    Some(item) => (self.base(item), self.sized(module, item)),
                    None => (None, None),
                }
            }
            _ if self.base(list) == Some(list) => (Some(result), None),
            _ => {
                let piece = self
                    .pieces
                    .get(&list)
                    .zip(index)
                    .and_then(|(all, index)| item_at(all, index));
                (self.base(list), piece.map(Strides::Known))
            }
        }
    }

    fn visit_registry_op(&mut self, module: &Module, op: Op, id: OpId) {
        let (operands, results) = (module.operands(op), module.results(op));
        if gives_item(id) {
            let index = module.constant_int(operands[1]);
            let (base, strides) = self.item(module, operands[0], index, results[0]);
            return self.define(module, results[0], base, strides);
        }
        let (sharing, exception) =
            (self.decide(module, op, id)).unwrap_or((Sharing::Undecided, None));
        self.sharing.insert(op, sharing);
        self.exceptions
            .extend(exception.map(|exception| (op, exception)));
        for &result in results {
            let is_open = module.layout(result).is_none();
            let (base, strides) = match sharing {
                // Copy or not, what `contiguous` gives is contiguous.
                _ if exception.is_some() => {
                    let from_start = self
                        .geometry(module, operands[0])
                        .is_some_and(|known| known.offset.is(0));
                    let is_certain =
                        from_start && id.alias_condition() == Some(AliasCondition::Contiguous);
                    (
                        None,
                        is_certain.then(|| self.allocated(module, op, id)).flatten(),
                    )
                }
                Sharing::Nothing => (
                    Some(result),
                    is_open.then(|| self.allocated(module, op, id)).flatten(),
                ),
                Sharing::Same => (self.base(operands[0]), self.sized(module, operands[0])),
                Sharing::View => (
                    self.base(operands[0]),
                    is_open.then(|| self.viewed(module, op, id)).flatten(),
                ),
                Sharing::Undecided => (None, None),
            };
            self.define(module, result, base, strides);
        }
    }

    /// The strides of a view. Those of a list of views go to `pieces`.
    fn viewed(&mut self, module: &Module, op: Op, id: OpId) -> Option<Strides> {
        let (operand, result) = (module.operands(op)[0], module.result(op));
        if id.alias_condition().is_some() && self.is_row_major(operand) {
            return Some(Strides::RowMajor);
        }
        let views = probe::views_of(module, op, self.geometry(module, operand)?)?;
        if module.tensor_type(result).is_none() {
            self.pieces.insert(result, views);
            return None;
        }
        views.first().copied().map(Strides::Known)
    }

    /// The strides of a result that has storage of its own.
    fn allocated(&self, module: &Module, op: Op, id: OpId) -> Option<Strides> {
        let is_tensor = |&value: &Value| module.ty(value).contains(&|ty| ty.as_tensor().is_some());
        let tensors: Vec<Value> = module
            .operands(op)
            .iter()
            .copied()
            .filter(is_tensor)
            .collect();
        let format =
            named_operand(module, op, "memory_format").map(|format| module.constant(format));
        let takes = |name| named_operand(module, op, name).is_some();
        match (id.alias_condition(), format) {
            _ if ["stride", "strides", "physical_layout"]
                .into_iter()
                .any(takes) =>
            {
                None
            }
            (_, Some(Some(Constant::Int(CONTIGUOUS)))) => Some(Strides::RowMajor),
            (_, Some(Some(Constant::None | Constant::Int(PRESERVE)))) => {
                self.like(module, &tensors)
            }
            (_, Some(_)) => None,
            (Some(AliasCondition::StridesAllow | AliasCondition::Contiguous), _) => {
                Some(Strides::RowMajor)
            }
            _ if tensors.is_empty() || id.tags().contains(&"pointwise") => {
                self.like(module, &tensors)
            }
            _ if id.tags().contains(&"reduction") => self
                .like(module, &tensors)
                .filter(|&strides| strides == Strides::RowMajor),
            _ => None,
        }
    }

    /// The strides that a pointwise op on `operands` gives its result.
    fn like(&self, module: &Module, operands: &[Value]) -> Option<Strides> {
        let is_descending = |&operand: &Value| {
            self.is_row_major(operand)
                || self
                    .geometry(module, operand)
                    .is_some_and(Geometry::is_descending)
        };
        if operands.iter().all(is_descending) {
            return Some(Strides::RowMajor);
        }
        let dense = |&operand: &Value| {
            let geometry = self
                .geometry(module, operand)
                .filter(|known| known.dense_order().is_some())?;
            Some(Strides::Known(Geometry {
                offset: 0.into(),
                ..geometry
            }))
        };
        let first = dense(&operands[0]);
        first.filter(|_| operands.iter().all(|operand| dense(operand) == first))
    }
}
