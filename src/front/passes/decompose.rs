//! Decomposition: an op whose entry only calls other ops is replaced by those calls.
//!
//! Nothing here knows a decomposition. The entry is run and traced, and the trace becomes ops.

use opsmith_runtime::{DType, Result};

use super::PassOptions;
use super::fold::constant;
use super::formulas::last_step;
use super::inference::{Facts, is_mutable};
use crate::front::import::numbers::with_tensor_operands;
use crate::ir::{self, Builder, Module, Op, Structural, TensorKind, Type};
use crate::loops::SymInt;
use crate::loops::vocabulary::Value;
use crate::ops::{self, Call, aten};

pub(crate) fn decompose(module: &mut Module, options: &PassOptions) -> Result<()> {
    decomposed(module, options);
    Ok(())
}

/// Decomposes, and returns the ops that were replaced.
pub(super) fn decomposed(module: &mut Module, options: &PassOptions) -> Vec<Op> {
    let mut replaced = Vec::new();
    for function in module.functions() {
        let facts = Facts::of(module, function);
        // Uses move only at the end, since the facts are about the old values.
        let mut replacements = Vec::new();
        for op in module.walk(module.body(function, 0)) {
            let mut values = module.operands(op).iter().chain(module.results(op));
            let on_values = !values.any(|&value| is_mutable(module.ty(value)));
            if let Some(call) = facts.calls.get(&op).filter(|_| on_values) {
                replacements.extend(replay(module, &facts, options, op, call).map(|new| (op, new)));
            }
        }
        // A replacement may be an earlier op's result, so that one goes last.
        for (op, values) in replacements.into_iter().rev() {
            module.replace_op(op, &values);
            replaced.push(op);
        }
    }
    replaced.reverse();
    replaced
}

/// Adds the ops that stand for `op` in front of it, and returns their results.
fn replay(
    module: &mut Module,
    facts: &Facts,
    options: &PassOptions,
    op: Op,
    call: &Call,
) -> Option<Vec<ir::Value>> {
    let is_copy_form = module.registry_op(op) != Some(call.op);
    if is_copy_form || !is_composite(call, options) {
        return None;
    }
    let (operands, results) = (module.operands(op).to_vec(), module.results(op).to_vec());
    let mut replay = Replay {
        builder: Builder::before(module, op),
        options,
        known: Vec::new(),
        op,
    };
    replay.attempt(|replay| {
        for operand in operands {
            replay.learn(facts.get(operand).value()?, operand);
        }
        replay.inner_calls(call)?;
        let result = |((value, declared), &old): ((&Value, &ops::Argument), &ir::Value)| {
            let new = replay.value(value, declared.ty)?;
            let (found, wanted) = (
                replay.builder.module.ty(new),
                replay.builder.module.ty(old).clone(),
            );
            match (found, &wanted) {
                _ if found.without_symbols() == wanted.without_symbols() => Some(new),
                (Type::Tensor(a), Type::Tensor(b)) => a
                    .is_compatible(b)
                    .then_some(())
                    .map(|()| replay.builder.cast(new, &wanted)),
                _ => ir::is_subtype(found, &wanted).then(|| replay.builder.cast(new, &wanted)),
            }
        };
        let all = call
            .results
            .iter()
            .zip(&call.op.schema().returns)
            .zip(&results);
        all.map(result).collect()
    })
}

/// Whether the entry did nothing but call others, and the user does not want it whole.
fn is_composite(call: &Call, options: &PassOptions) -> bool {
    !call.inner.is_empty()
        && call.nodes == call.inner.iter().map(|inner| inner.nodes).sum::<usize>()
        && !options
            .backend_legal_ops
            .iter()
            .any(|name| name == call.op.name())
}

struct Replay<'m> {
    builder: Builder<'m>,
    options: &'m PassOptions,
    /// The IR's value for each of the entry's.
    known: Vec<(Value, ir::Value)>,
    op: Op,
}

impl Replay<'_> {
    /// Runs `work`, and takes back what it added if it fails.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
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

    fn learn(&mut self, value: Value, found: ir::Value) {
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

    fn inner_calls(&mut self, call: &Call) -> Option<()> {
        for inner in &call.inner {
            let expand = |replay: &mut Self| {
                replay.inner_calls(inner)?;
                let results = inner.results.iter().zip(&inner.op.schema().returns);
                results
                    .into_iter()
                    .try_for_each(|(value, declared)| replay.value(value, declared.ty).map(drop))
            };
            if !is_composite(inner, self.options) || self.attempt(expand).is_none() {
                // An op that torch-mlir knows is worth more than parts that it does not know.
                (inner.op.torch_mlir().is_some() || call.op.torch_mlir().is_none()).then_some(())?;
                self.emit(inner)?;
            }
        }
        Some(())
    }

    fn emit(&mut self, call: &Call) -> Option<()> {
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
        Some(())
    }

    fn find(&self, value: &Value) -> Option<ir::Value> {
        self.known
            .iter()
            .find(|known| known.0 == *value)
            .map(|known| known.1)
    }

    /// The IR's value for an argument of type `declared`.
    fn value(&mut self, value: &Value, declared: ops::Type) -> Option<ir::Value> {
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
    fn size(&mut self, size: SymInt) -> Option<ir::Value> {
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
