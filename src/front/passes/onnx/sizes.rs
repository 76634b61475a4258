//! Integers that are known before the model runs, in full or as formulas of its sizes.

use std::collections::BTreeSet;

use opsmith_runtime::DType;
use rustc_hash::FxHashSet;

use super::emit::{Emitter, Source, with};
use super::narrow::Widening;
use super::prelude;
use super::tensor::Tensor;
use crate::front::passes::formulas;
use crate::ir::{self, Definition, Elements, Type};
use crate::loops::{
    Atom, BinaryOp, Dims, Element, Kind, Number, Predicate, SymInt, Symbol, UnaryOp, catch, raise,
    refuse, vocabulary,
};
use crate::ops::{OpId, aten};

/// The most elements of a tensor whose contents are followed.
const SMALL: i64 = 64;
/// The most sizes that are read from one tensor when the model runs.
const MAX_LISTED: i64 = 4096;

/// Where a number that is not a constant comes from.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Value(ir::Value),
    /// A tensor's size along an axis.
    Size(ir::Value, usize),
}

impl Emitter {
    fn origin(&self, number: Element) -> Option<Origin> {
        (self.scopes.iter().rev()).find_map(|scope| scope.numbers.get(&number).copied())
    }

    pub(super) fn learn(&mut self, number: Element, origin: Origin) {
        if self.origin(number).is_none() {
            self.remember(number, origin);
        }
    }

    fn remember(&mut self, number: Element, origin: Origin) {
        self.scope().numbers.insert(number, origin);
    }

    /// Adds the ops that compute an `int`, a `float` or a `bool`.
    pub(super) fn number(&mut self, number: Element) -> ir::Value {
        if let Some(constant) = number.as_number() {
            return match number.dtype() {
                DType::Bool => self.builder().bool(constant.integer() != 0),
                dtype if dtype.is_float() => self.builder().float(constant.float()),
                _ => self.builder().int(constant.integer()),
            };
        }
        let value = match self.origin(number) {
            Some(Origin::Value(value)) => return value,
            Some(Origin::Size(tensor, axis)) => {
                let axis = self.builder().int(axis as i64);
                (self.builder()).value(aten::SIZE_INT, &[tensor, axis], Type::Int)
            }
            None if let Some(definition) = definition(number) => self.number(definition.into()),
            None => {
                let Some((id, parts)) = last_step(number) else {
                    refuse!(
                        "it needs a size that is not known here, outside the loop or branch that computes it"
                    );
                };
                let parts: Vec<_> = parts.into_iter().map(|part| self.number(part)).collect();
                let is_bool = number.dtype() == DType::Bool;
                let ty = if is_bool { Type::Bool } else { Type::Int };
                self.builder().value(id, &parts, ty)
            }
        };
        self.remember(number, Origin::Value(value));
        value
    }

    /// The inputs whose contents `value` depends on.
    pub(super) fn inputs_behind(&self, value: ir::Value) -> BTreeSet<usize> {
        let (module, mut inputs) = (&self.module, BTreeSet::new());
        let (mut pending, mut seen) = (vec![value], FxHashSet::default());
        while let Some(value) = pending.pop() {
            match module.definition(value) {
                Definition::Argument(block, position) if module.owner(block) == self.function => {
                    inputs.insert(position);
                }
                Definition::Result(op, _)
                    if module.registry_op(op) != Some(aten::SIZE_INT) && seen.insert(op) =>
                {
                    let blocks = module.regions(op).iter().flatten();
                    let ops = blocks.flat_map(|&block| module.walk(block)).chain([op]);
                    pending.extend(ops.flat_map(|op| module.operands(op)));
                }
                _ => {}
            }
        }
        inputs
    }
}

/// The value of a condition on the path that is being converted.
pub(crate) fn decide(condition: Element) -> bool {
    let key = condition.resolved();
    key.as_bool().unwrap_or_else(|| {
        with(|emitter| {
            let mut scopes = emitter.scopes.iter().rev();
            scopes
                .find_map(|scope| scope.answers.get(&key).copied())
                .unwrap_or_else(|| {
                    emitter.question = Some(condition);
                    refuse!("a rank depends on a condition that is not known here")
                })
        })
    })
}

/// Whether `size` can be computed here, and not only in a region that has ended.
pub(super) fn is_at_hand(size: SymInt) -> bool {
    catch(|| with(|emitter| emitter.number(size.into()))).is_ok()
}

/// The elements of `data`, in order.
pub(super) fn numbers(data: &opsmith_runtime::Tensor) -> impl Iterator<Item = Number> {
    (0..).map_while(|position| Number::read(data.dtype(), data.bytes(), position))
}

/// The formula behind `number`, if it is a named size.
fn definition(number: Element) -> Option<SymInt> {
    number.as_index()?.as_symbol().and_then(Symbol::definition)
}

/// The op that gives `number`, with its operands.
fn last_step(number: Element) -> Option<(OpId, Vec<Element>)> {
    let is_bool = number.dtype() == DType::Bool;
    let size = match number.kind() {
        Kind::Index(size) => size,
        Kind::Unary(UnaryOp::Not, a) if is_bool => return Some((aten::__NOT__, vec![a])),
        Kind::Binary(BinaryOp::And, a, b) if is_bool => {
            return Some((aten::__AND___BOOL, vec![a, b]));
        }
        Kind::Binary(BinaryOp::Or, a, b) if is_bool => {
            return Some((aten::__OR___BOOL, vec![a, b]));
        }
        Kind::Compare(predicate, a, b) => {
            let id = match predicate {
                Predicate::Equal => aten::EQ_INT,
                Predicate::NotEqual => aten::NE_INT,
                Predicate::Less => aten::LT_INT,
                Predicate::LessOrEqual => aten::LE_INT,
            };
            return Some((id, vec![a, b]));
        }
        _ => return None,
    };
    let (id, a, b) = formulas::last_step(size)?;
    Some((id, vec![a.into(), b.into()]))
}

/// Refuses the model if a condition on sizes is false now, and fails the call if it is false then.
pub(crate) fn require(condition: impl Into<Element>, message: impl Into<String>) {
    let (condition, message) = (condition.into(), message.into());
    if condition.as_bool() == Some(true) {
        return;
    }
    vocabulary::require(condition, message.as_str());
    with(|emitter| {
        let condition = emitter.number(condition);
        emitter.assert(condition, true, &message);
    });
}

/// An integer that is made of sizes and constants alone.
fn formula(element: Element) -> Option<SymInt> {
    let size = element.to(DType::I64).as_index()?;
    let uses = Element::from(size).uses();
    let has_data = uses.atoms.iter().any(|atom| matches!(atom, Atom::Data(_)));
    (!has_data && uses.loads.is_empty()).then(|| size.abridged())
}

/// As [`formula`], for a value that serves as a size. It may have passed through `int32`, where
/// no size that wraps around could still be what the model means.
fn size_formula(element: Element) -> Option<SymInt> {
    formula(element).or_else(|| {
        let mut widening = Widening::default();
        let size = formula(widening.element(element)?)?;
        let uses = crate::loops::Uses::of(widening.conditions.iter().copied());
        (!uses.atoms.iter().any(|atom| matches!(atom, Atom::Data(_)))).then_some(())?;
        for condition in widening.conditions {
            require(
                condition,
                "a size does not fit the int32 that the model holds it in",
            );
        }
        Some(size)
    })
}

impl Tensor {
    /// The elements, as far as they can be told now.
    fn contents(self) -> Option<Vec<Element>> {
        let count = self.numel().as_constant().filter(|&count| count <= SMALL)?;
        (count == 0 || self.is_foldable()).then(|| self.0.contents())
    }

    /// Whether it depends on nothing but constants and sizes.
    pub(super) fn is_foldable(self) -> bool {
        with(|emitter| emitter.foldable.contains(&self))
    }

    /// What a literal holds, however large it is.
    pub(super) fn elements(self) -> Option<opsmith_runtime::Tensor> {
        with(|emitter| match &emitter.sources[&self] {
            Source::Literal(elements) => elements.tensor().ok(),
            &Source::Value(value) => emitter.module.literal(value)?.tensor().ok(),
            Source::Sizes(_) => None,
        })
    }

    /// The elements of an attribute or an initializer.
    pub(crate) fn stored_numbers(self, name: &str) -> Vec<f64> {
        let data = self.elements().unwrap_or_else(|| self.refuse_unknown(name));
        numbers(&data)
            .map(|number| number.cast(data.dtype(), DType::F64).float())
            .collect()
    }

    /// A vector of `int64` that holds `sizes`.
    pub(crate) fn from_sizes(sizes: impl Into<Dims>) -> Self {
        let sizes = sizes.into();
        if let Some(values) = sizes.as_constants() {
            return Self::from_values(&[values.len()], &values);
        }
        let part = |size| vocabulary::full([1], size, DType::I64);
        let parts: Vec<_> = sizes.into_iter().map(part).collect();
        Self::made(vocabulary::concat(&parts, 0), Source::Sizes(sizes))
    }

    /// The same tensor, without the ops that led to it if its elements are known.
    pub(super) fn folded(self) -> Self {
        let is_plain = with(|emitter| !matches!(emitter.sources[&self], Source::Value(_)));
        let Some(elements) = (!is_plain).then(|| self.contents()).flatten() else {
            return self;
        };
        let dtype = self.dtype();
        let numbers = elements.iter().map(|element| element.to(dtype).as_number());
        if let (Some(numbers), Some(shape)) = (
            numbers.collect::<Option<Vec<_>>>(),
            self.shape().as_constants(),
        ) {
            let shape: Vec<usize> = shape.into_iter().map(|size| size as usize).collect();
            let mut data =
                opsmith_runtime::Tensor::zeros(dtype, &shape).unwrap_or_else(|error| raise(error));
            for (position, number) in numbers.into_iter().enumerate() {
                number.write(dtype, data.bytes_mut(), position);
            }
            return Self::literal(&Elements::dense(data));
        }
        match elements.into_iter().map(formula).collect::<Option<Dims>>() {
            Some(sizes) if dtype == DType::I64 => Self::from_sizes(sizes).reshape(self.shape()),
            _ => self,
        }
    }

    /// The elements, if all are constants.
    pub(crate) fn known_numbers(self) -> Option<Vec<f64>> {
        self.contents()?.into_iter().map(Element::as_f64).collect()
    }

    /// The only element, if it is a constant.
    pub(crate) fn known_number(self) -> Option<f64> {
        self.numel().is(1).then(|| self.known_numbers()?.pop())?
    }

    /// The elements, if all are constants or formulas of sizes.
    pub(crate) fn known_sizes(self) -> Option<Dims> {
        self.contents()?.into_iter().map(formula).collect()
    }

    /// Refuses, and notes which inputs would have helped.
    pub(crate) fn refuse_unknown(self, name: &str) -> ! {
        with(|emitter| {
            let value = emitter.tensor(self);
            emitter.needed.extend(emitter.inputs_behind(value));
        });
        refuse!(
            "`{name}` must be known when the model is compiled; `opsmith run` takes it from the inputs"
        )
    }

    /// The elements of an operand, such as a list of axes, that decides what code there is.
    pub(crate) fn constants(self, name: &str) -> Vec<i64> {
        let known = self.known_sizes().and_then(Dims::as_constants);
        known.unwrap_or_else(|| self.refuse_unknown(name))
    }

    pub(crate) fn constant(self, name: &str) -> i64 {
        self.scalar_of(name).constants(name)[0]
    }

    /// The elements as integers that shapes may use. Those that only the data tells are limited to
    /// the range that sizes have, from either end.
    pub(crate) fn sizes(self, name: &str) -> Dims {
        if let Some(sizes) = self.known_sizes() {
            return sizes;
        }
        if let Some(data) = self.elements().filter(|data| data.dtype().is_integer()) {
            return numbers(&data)
                .map(|number| SymInt::from(number.integer()))
                .collect();
        }
        let Some(count) = self
            .numel()
            .as_constant()
            .filter(|&count| count <= MAX_LISTED)
        else {
            self.refuse_unknown(name);
        };
        let (flat, known) = (self.reshape([count]), self.contents().unwrap_or_default());
        let size = |position: i64| {
            let known = known.get(position as usize).copied().and_then(size_formula);
            known.unwrap_or_else(|| {
                let size = prelude::aten::int_tensor(flat.select(0, position));
                size.clamp(-SymInt::MAX_SIZE, SymInt::MAX_SIZE)
            })
        };
        (0..count).map(size).collect()
    }

    /// As [`sizes`](Self::sizes), for sizes that must not be negative.
    pub(crate) fn counts(self, name: &str) -> Dims {
        let count = |size: SymInt| {
            require(size.at_least(0), format!("`{name}` must not be negative"));
            size.max(0)
        };
        self.sizes(name).into_iter().map(count).collect()
    }

    pub(crate) fn count(self, name: &str) -> SymInt {
        self.scalar_of(name).counts(name)[0]
    }
}
