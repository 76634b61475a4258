//! The strides that eager PyTorch would give each tensor, and what they mean for aliasing.
//!
//! A `.pt2` records strides. For MLIR text they are inferred where that is certain: arguments and
//! literals are contiguous, views follow from their entries, and pointwise ops follow their
//! operands. None of this bears on the layouts that the compiled code uses.

mod probe;
mod strides;

use rustc_hash::FxHashMap;

pub(crate) use strides::Geometry;

use crate::DType;
use crate::ir::{Constant, Module, Op, Structural, Value};
use crate::loops::Dims;
use crate::ops::{self, AliasCondition, Aliasing, OpId};
use strides::{CHANNELS_LAST, CHANNELS_LAST_3D, CONTIGUOUS, PRESERVE};

/// What an op's results share with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    Nothing,
    /// The result is the first operand itself.
    Same,
    /// The results are views of the first operand.
    View,
    /// The results may share memory with any operand.
    Undecided,
}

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
                Strides::Known(known) => known.offset.is(0) && known.is_contiguous() == Some(true),
            })
    }

    /// `Tensor.is_contiguous(memory_format)`.
    pub(crate) fn has_format(&self, module: &Module, value: Value, format: i64) -> Option<bool> {
        if format == CONTIGUOUS && self.is_row_major(value) {
            return Some(true);
        }
        self.geometry(module, value)?.has_format(format)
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
        let sharing = self.decide(module, op, id).unwrap_or(Sharing::Undecided);
        self.sharing.insert(op, sharing);
        for &result in results {
            let is_open = module.layout(result).is_none();
            let (base, strides) = match sharing {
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
        match (id.alias_condition(), format) {
            _ if named_operand(module, op, "stride").is_some() => None,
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

    fn decide(&self, module: &Module, op: Op, id: OpId) -> Option<Sharing> {
        let operand = |name| named_operand(module, op, name);
        let either = |shares: bool, sharing| if shares { sharing } else { Sharing::Nothing };
        let Some(condition) = id.alias_condition() else {
            // An op over any type, such as the sum of two lists, passes on what it was given.
            let is_generic = |result: &ops::Argument| result.ty.innermost() != ops::Type::Tensor;
            return match id.aliasing() {
                Aliasing::Always => Some(Sharing::View),
                _ if id.schema().returns.iter().all(is_generic) => None,
                _ => id.has_value_semantics().then_some(Sharing::Nothing),
            };
        };
        let (source, result) = (*module.operands(op).first()?, *module.results(op).first()?);
        Some(match condition {
            AliasCondition::StridesAllow if self.is_row_major(source) => Sharing::View,
            AliasCondition::StridesAllow => {
                let geometry = self.geometry(module, source)?;
                let probed = || Some(probe::views_of(module, op, geometry)?.first()?.sizes);
                let sizes = sizes_of(module, result).or_else(probed)?;
                either(geometry.reshaped(sizes)?.is_some(), Sharing::View)
            }
            AliasCondition::Contiguous => {
                let format = operand("memory_format")
                    .map_or(Some(CONTIGUOUS), |format| module.constant_int(format))?;
                either(self.has_format(module, source, format)?, Sharing::View)
            }
            AliasCondition::Unchanged => either(self.is_unchanged(module, op)?, Sharing::Same),
            AliasCondition::NotTraining => {
                let is_training = module.constant_bool(operand("train")?);
                let drops = module
                    .constant(operand("p")?)
                    .map(|p| p != Constant::Float(0.0));
                either(!all_hold([is_training, drops])?, Sharing::Same)
            }
            AliasCondition::OneOperand => {
                let list = operand("tensors").filter(|&list| is_fixed_list(module, list))?;
                either(module.list_items(list)?.len() == 1, Sharing::Undecided)
            }
            AliasCondition::Undecided => Sharing::Undecided,
        })
    }

    /// Whether a conversion has nothing to do.
    fn is_unchanged(&self, module: &Module, op: Op) -> Option<bool> {
        let (source, result) = (module.operands(op)[0], module.result(op));
        let given = |name| {
            named_operand(module, op, name)
                .filter(|&value| module.constant(value) != Some(Constant::None))
        };
        let holds =
            |name, test: &dyn Fn(Value) -> Option<bool>| given(name).map_or(Some(true), test);
        let dtype_of = |value| module.tensor_type(value)?.dtype();
        let keeps = |dtype: Option<DType>| Some(dtype_of(result).or(dtype)? == dtype_of(source)?);
        all_hold([
            holds("copy", &|copy| Some(!module.constant_bool(copy)?)),
            holds("dtype", &|dtype| {
                keeps(module.constant_int(dtype).and_then(DType::from_scalar_type))
            }),
            holds("other", &|other| keeps(dtype_of(other))),
            holds("cpu_enabled", &|_| keeps(None)),
            // The operand's device is not tracked, but nothing leaves a CPU unless it names another.
            holds("device", &|device| {
                (module.constant(device)? == Constant::Device("cpu".into())).then_some(true)
            }),
            holds("size", &|_| {
                let (old, new) = (sizes_of(module, source)?, sizes_of(module, result)?);
                let sizes = old
                    .into_iter()
                    .zip(new)
                    .map(|(old, new)| strides::equal(old, new));
                all_hold(sizes.chain([Some(old.len() == new.len())]))
            }),
            holds("memory_format", &|format| {
                self.suggests(module, source, module.constant_int(format)?)
            }),
        ])
    }

    /// Whether `format` is the one that PyTorch takes `value` to have: contiguous, however it is
    /// strided, unless it looks channels-last.
    fn suggests(&self, module: &Module, value: Value, format: i64) -> Option<bool> {
        if format == PRESERVE {
            return Some(true);
        }
        let channels_last = match module.tensor_type(value)?.rank()? {
            4 => CHANNELS_LAST,
            5 => CHANNELS_LAST_3D,
            _ => return Some(format == CONTIGUOUS),
        };
        let has = |format| self.has_format(module, value, format);
        match (has(CONTIGUOUS)?, has(channels_last)?) {
            (true, false) => Some(format == CONTIGUOUS),
            (false, true) => Some(format == channels_last),
            _ => None,
        }
    }
}

/// "And" over answers that may be unknown.
fn all_hold(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let mut all = Some(true);
    for answer in answers {
        if answer == Some(false) {
            return answer;
        }
        all = all.and(answer);
    }
    all
}
