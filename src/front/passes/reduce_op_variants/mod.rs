//! ReduceOpVariants: afterwards only views and `torch.overwrite.tensor.contents` need a mutable
//! tensor, and no tensor changes its shape.

mod identity;
mod statistics;
mod strided;
mod variants;

use opsmith_runtime::Result;

use super::layouts::is_fixed_list;
use crate::ir::{self, Builder, Module, Op, OpKind, Structural, TensorKind, Type, Value};
use crate::ops::{self, Aliasing, OpId, aten};

pub(crate) fn reduce_op_variants(module: &mut Module) -> Result<()> {
    for function in module.functions() {
        reduce_to_functional(module, function)?;
        for op in module.walk(module.body(function, 0)) {
            if module.registry_op(op).is_some_and(computes_on_values) {
                use_value_tensors(module, op);
            }
        }
    }
    Ok(())
}

/// The part of the pass that MaximizeValueSemantics needs. Running it again changes nothing.
pub(super) fn reduce_to_functional(module: &mut Module, function: Op) -> Result<()> {
    for op in module.walk(module.body(function, 0)) {
        supply_defaults(module, op)?;
    }
    variants::reduce_writes(module, function)?;
    for op in module.walk(module.body(function, 0)) {
        variants::reduce_copy(module, op)?;
        statistics::make_update_explicit(module, op)?;
    }
    strided::resolve(module, function)
}

/// A `torch.operator` written before its schema gained arguments becomes the registry's op.
fn supply_defaults(module: &mut Module, op: Op) -> Result<()> {
    let OpKind::Operator(name) = module.kind(op) else {
        return Ok(());
    };
    let mut operands = module.operands(op).to_vec();
    let Some(id) = ir::operator_named(name)
        .filter(|id| id.schema().defaults_follow(operands.len()) && module.regions(op).is_empty())
    else {
        return Ok(());
    };
    let mut builder = Builder::before(module, op);
    for index in operands.len()..id.schema().arguments.len() {
        operands.push(builder.default_operand(id, index)?);
    }
    module.set_operands(op, &operands);
    module.set_kind(op, id);
    ir::verify_schema(module, op, id)
}

/// Whether `id` neither changes nor keeps its operands. An op over any type may keep them.
fn computes_on_values(id: OpId) -> bool {
    let is_generic = |value: &ops::Argument| {
        use ops::Type::{Any, Dict, Tuple, Variable};
        matches!(
            value.ty.innermost(),
            Any | Variable(_) | Dict(..) | Tuple(_)
        )
    };
    id.has_value_semantics()
        && id.aliasing() == Aliasing::Never
        && id.alias_condition().is_none()
        && !id.schema().returns.iter().any(is_generic)
}

/// Has `op` read copies of its operands, and copies its results back to mutable tensors.
fn use_value_tensors(module: &mut Module, op: Op) {
    let operands = module.operands(op).to_vec();
    let mut builder = Builder::before(module, op);
    let copies: Vec<Value> = operands
        .iter()
        .map(|&operand| snapshot(&mut builder, operand))
        .collect();
    module.set_operands(op, &copies);
    erase_unused_lists(module, &operands);

    let mut builder = Builder::after(module, op);
    for result in builder.module.results(op).to_vec() {
        let ty = builder.module.ty(result).clone();
        if ty.is_tensor(TensorKind::Mutable) {
            builder.module.set_type(result, ty.with_value_tensors());
            let copy = builder.op(Structural::CopyToTensor, &[result], [ty]);
            let mutable = builder.module.result(copy);
            builder
                .module
                .replace_uses_if(result, mutable, |user| user.op != copy);
            keep_layout(builder.module, result, mutable);
        }
    }
}

/// `value` with a copy in place of each mutable tensor. A list whose items are not evident stays.
fn snapshot(builder: &mut Builder, value: Value) -> Value {
    let module = &*builder.module;
    let ty = module.ty(value).clone();
    if !ty.has_mutable_tensor() {
        return value;
    }
    let inner = module.refined(value);
    let copy = if module.tensor_type(inner).is_some() {
        builder.copy_to(TensorKind::Value, inner)
    } else if is_fixed_list(module, inner) {
        let list_type = module.ty(inner).with_value_tensors();
        let items = module.list_items(inner).unwrap_or_default().to_vec();
        let copies: Vec<Value> = items
            .into_iter()
            .map(|item| snapshot(builder, item))
            .collect();
        if copies
            .iter()
            .any(|&copy| builder.module.ty(copy).has_mutable_tensor())
        {
            return value;
        }
        builder.value(Structural::ListConstruct, &copies, list_type)
    } else if module.ty(inner).has_mutable_tensor() {
        return value;
    } else {
        inner
    };
    builder.cast(copy, &ty.with_value_tensors())
}

/// Erases the lists among `operands` that [`snapshot`] made needless.
fn erase_unused_lists(module: &mut Module, operands: &[Value]) {
    for &operand in operands {
        if let Some(list) = module.defined_by(operand, Structural::ListConstruct)
            && module.uses(operand).is_empty()
        {
            module.erase(list);
        }
    }
}

fn keep_layout(module: &mut Module, from: Value, to: Value) {
    if let Some(layout) = module.layout(from) {
        module.set_layout(to, layout.clone());
    }
}

/// Writes `new` to `destination`, which keeps its shape and its dtype.
fn assign(builder: &mut Builder, destination: Value, new: Value) -> Result<()> {
    let ty = builder.module.ty(destination).with_value_tensors();
    let is_exact = builder
        .module
        .defining_op(new)
        .and_then(|op| builder.module.registry_op(op))
        == Some(aten::COPY);
    let new = if is_exact && *builder.module.ty(new) == ty {
        new
    } else {
        let old = builder.copy_to(TensorKind::Value, destination);
        builder.call_value(aten::COPY, &[old, new], ty)?
    };
    builder.op(Structural::Overwrite, &[new, destination], []);
    Ok(())
}

fn any_value_tensor() -> Type {
    Type::unknown_tensor(TensorKind::Value)
}
