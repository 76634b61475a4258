//! Turns the calls that an entry made into ops, with the IR's value for each of the entry's.

use opsmith_runtime::DType;

use crate::front::import::numbers::with_tensor_operands;
use crate::front::passes::PassOptions;
use crate::front::passes::fold::constant;
use crate::front::passes::formulas::last_step;
use crate::ir::{self, Builder, Op, Structural, TensorKind, Type};
use crate::loops::SymInt;
use crate::loops::vocabulary::{Tensor, Value};
use crate::ops::{self, Call, aten};

/// What torch-mlir can do with an op.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Support {
    Unknown,
    Defined,
    Lowered,
}

/// An op on numbers alone is taken to be lowered.
pub(super) fn support(call: &Call) -> Support {
    match call.op.torch_mlir() {
        None => Support::Unknown,
        Some(known) if known.lowered || tensors_in(&call.results).is_empty() => Support::Lowered,
        Some(_) => Support::Defined,
    }
}

pub(super) fn tensors_in(values: &[Value]) -> Vec<Tensor> {
    let inside = |value: &Value| match value {
        Value::Tensor(tensor) => vec![*tensor],
        Value::List(items) => tensors_in(items),
        _ => Vec::new(),
    };
    values.iter().flat_map(inside).collect()
}

/// Whether the entry did nothing but call others, and the user does not want it whole.
pub(super) fn is_composite(call: &Call, options: &PassOptions) -> bool {
    !call.inner.is_empty()
        && call.nodes == call.inner.iter().map(|inner| inner.nodes).sum::<usize>()
        && !options.keeps(call.op)
}

pub(super) struct Replay<'m> {
    pub builder: Builder<'m>,
    pub options: &'m PassOptions,
    /// The IR's value for each of the entry's.
    pub known: Vec<(Value, ir::Value)>,
    pub op: Op,
}

impl Replay<'_> {
    /// Runs `work`, and takes back what it added if it fails.
    pub(super) fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (last, count) = (self.builder.module.previous(self.op), self.known.len());
        let result = work(self);
        if result.is_none() {
            self.known.truncate(count);
            while let Some(added) = self
                .builder
                .module
                .previous(self.op)
                .filter(|&op| Some(op) != last)
            {
                self.builder.module.erase(added);
            }
        }
        result
    }

    pub(super) fn learn(&mut self, value: Value, found: ir::Value) {
        let found = self.builder.module.refined(found);
        // An optional or a union would have to be unwrapped first.
        if matches!(
            self.builder.module.ty(found),
            Type::Optional(_) | Type::Union(_) | Type::Any
        ) {
            return;
        }
        if let Value::List(items) = &value {
            let parts = match self.builder.module.list_items(found) {
                Some(parts) => parts.to_vec(),
                None => {
                    let types: Vec<Type> = items.iter().map(type_of).collect();
                    let unpack = self.builder.op(Structural::ListUnpack, &[found], types);
                    self.builder.module.results(unpack).to_vec()
                }
            };
            items
                .iter()
                .zip(parts)
                .for_each(|(item, part)| self.learn(item.clone(), part));
        }
        self.known.push((value, found));
    }

    pub(super) fn inner_calls(&mut self, call: &Call) -> Option<()> {
        for inner in &call.inner {
            let expand = |replay: &mut Self| {
                replay.inner_calls(inner)?;
                let results = inner.results.iter().zip(&inner.op.schema().returns);
                results
                    .into_iter()
                    .try_for_each(|(value, declared)| replay.value(value, declared.ty).map(drop))
            };
            if !is_composite(inner, self.options) || self.attempt(expand).is_none() {
                // An op is worth more than parts that torch-mlir can do less with.
                (support(inner) >= support(call)).then_some(())?;
                self.emit(inner)?;
            }
        }
        Some(())
    }

    pub(super) fn emit(&mut self, call: &Call) -> Option<Op> {
        let arguments = call.operands.iter().zip(&call.op.schema().arguments);
        let operands = arguments.map(|(value, argument)| self.value(value, argument.ty));
        let mut operands: Vec<ir::Value> = operands.collect::<Option<_>>()?;
        let id = with_tensor_operands(&mut self.builder, TensorKind::Value, call.op, &mut operands)
            .ok()?;
        let op = self
            .builder
            .op(id, &operands, call.results.iter().map(type_of));
        for (value, result) in call
            .results
            .iter()
            .zip(self.builder.module.results(op).to_vec())
        {
            self.learn(value.clone(), result);
        }
        Some(op)
    }

    pub(super) fn find(&self, value: &Value) -> Option<ir::Value> {
        self.known
            .iter()
            .find(|known| known.0 == *value)
            .map(|known| known.1)
    }

    /// The IR's value for an argument of type `declared`.
    pub(super) fn value(&mut self, value: &Value, declared: ops::Type) -> Option<ir::Value> {
        match (value, declared.required()) {
            (Value::Scalar(_), ops::Type::List(_)) => {
                self.value(&Value::List(vec![value.clone()]), declared)
            }
            (Value::List(items), ops::Type::List(&item)) => {
                let element = crate::front::import::numbers::item_type(item, TensorKind::Value);
                let same = self
                    .find(value)
                    .filter(|&list| *self.builder.module.ty(list) == Type::list(element.clone()));
                same.or_else(|| {
                    let items = items.iter().map(|value| self.value(value, item));
                    let items: Vec<ir::Value> = items.collect::<Option<_>>()?;
                    Some(self.builder.list(element, &items))
                })
            }
            (Value::Scalar(number), ops::Type::Float) if !number.dtype().is_float() => {
                Some(self.builder.float(number.as_f64()?))
            }
            (_, declared) => {
                let fixed = |replay: &mut Self| {
                    Some(
                        replay
                            .builder
                            .constant(constant(value, declared == ops::Type::Device)?),
                    )
                };
                let formula = |replay: &mut Self| match value {
                    Value::Scalar(number) => replay.size(number.as_index()?),
                    _ => None,
                };
                fixed(self)
                    .or_else(|| self.find(value))
                    .or_else(|| formula(self))
            }
        }
    }

    /// Computes a dynamic size from the tensors and numbers at hand.
    pub(super) fn size(&mut self, size: SymInt) -> Option<ir::Value> {
        if let Some(value) = size.as_constant() {
            return Some(self.builder.int(value));
        }
        let number = Value::Scalar(size.into());
        if let Some(known) = self.find(&number) {
            return Some(known);
        }
        let has_size = |(value, tensor): &(Value, ir::Value)| match value {
            Value::Tensor(found) => {
                Some((*tensor, found.shape().iter().position(|&own| own == size)?))
            }
            _ => None,
        };
        let value = if let Some((tensor, axis)) = self.known.iter().find_map(has_size) {
            let axis = self.builder.int(axis as i64);
            self.builder
                .value(aten::SIZE_INT, &[tensor, axis], Type::Int)
        } else if let Some(definition) = size.as_symbol().and_then(|name| name.definition()) {
            self.size(definition)?
        } else {
            let (id, a, b) = last_step(size)?;
            let operands = [self.size(a)?, self.size(b)?];
            self.builder.value(id, &operands, Type::Int)
        };
        self.known.push((number, value));
        Some(value)
    }
}

fn type_of(value: &Value) -> Type {
    match value {
        Value::Tensor(tensor) => Type::vtensor(tensor.shape(), tensor.dtype()).without_symbols(),
        Value::Scalar(number) => match number.dtype() {
            DType::Bool => Type::Bool,
            DType::I64 => Type::Int,
            DType::C128 => Type::Number,
            _ => Type::Float,
        },
        Value::List(items) => Type::list(match items.first() {
            Some(number @ Value::Scalar(_)) => type_of(number),
            _ => Type::unknown_tensor(TensorKind::Value),
        }),
        Value::String(_) => Type::Str,
        Value::None => Type::None,
    }
}
