//! The passes that finish a conversion: function types, casts and the entry point.

use opsmith_runtime::Result;

use super::is;
use crate::front::import::onnx::ENTRY_POINT;
use crate::ir::{Builder, Module, Position, Structural, TensorKind, TensorType, Type, Value};

/// The value tensor type for a builtin one.
pub(super) fn torch_type(ty: &Type) -> Option<Type> {
    let tensor = ty.as_tensor().filter(|ty| ty.kind == TensorKind::Builtin)?;
    Some(Type::Tensor(TensorType {
        element: tensor.dtype().map_or(tensor.element.clone(), Into::into),
        ..tensor.with_kind(TensorKind::Value)
    }))
}

/// What a cast made `value` from.
fn uncast(module: &Module, value: Value) -> Option<Value> {
    let cast = module.defined_by(value, Structural::UnrealizedCast)?;
    match (module.operands(cast), module.results(cast)) {
        (&[source], [_]) => Some(source),
        _ => None,
    }
}

/// `convert-function-types-to-torch-types`.
pub(crate) fn convert_function_types(module: &mut Module) -> Result<()> {
    for function in module.functions() {
        let body = module.body(function, 0);
        for argument in module.arguments(body).to_vec().into_iter().rev() {
            let old = module.ty(argument).clone();
            if let Some(new) = torch_type(&old) {
                module.set_type(argument, new);
                let mut builder = Builder::new(module, Position::Start(body));
                let cast = builder.op(Structural::UnrealizedCast, &[argument], [old]);
                module.replace_uses_if(argument, module.result(cast), |user| user.op != cast);
            }
        }
        for op in module.walk(body) {
            let is_builtin = |&value: &Value| torch_type(module.ty(value)).is_some();
            let mut values = module.operands(op).iter().chain(module.results(op));
            if module.is(op, Structural::Call) && values.any(is_builtin) {
                return Err(module.error(op, "a call with builtin tensors must be inlined first"));
            }
            if !module.is(op, Structural::Return) {
                continue;
            }
            for (index, result) in module.operands(op).to_vec().into_iter().enumerate() {
                let Some(ty) = torch_type(module.ty(result)) else {
                    continue;
                };
                let source = uncast(module, result)
                    .filter(|&source| module.ty(source).is_tensor(TensorKind::Value));
                let mut builder = Builder::before(module, op);
                let new = source
                    .unwrap_or_else(|| builder.value(Structural::UnrealizedCast, &[result], ty));
                module.set_operand(op, index, new);
            }
        }
    }
    Ok(())
}

/// `finalize-torch-type-conversion`.
pub(crate) fn remove_casts(module: &mut Module) -> Result<()> {
    let mut casts = module.walk(module.top());
    casts.retain(|&op| module.is(op, Structural::UnrealizedCast));
    for &cast in &casts {
        let &[result] = module.results(cast) else {
            continue;
        };
        let source = uncast(module, result).and_then(|inner| uncast(module, inner));
        let plain = |value| module.ty(value).without_symbols();
        if let Some(source) = source.filter(|&source| plain(source) == plain(result)) {
            module.replace_uses(result, source);
        }
    }
    for &cast in casts.iter().rev() {
        let mut results = module.results(cast).iter();
        if results.any(|&result| !module.uses(result).is_empty()) {
            return Err(module.error(cast, "it is still needed: convert the ops and types first"));
        }
        module.erase(cast);
    }
    Ok(())
}

/// `erase-onnx-entry-point`.
pub(crate) fn erase_entry_point(module: &mut Module) {
    for op in module.ops(module.top()).collect::<Vec<_>>() {
        if is(module, op, ENTRY_POINT) && module.results(op).is_empty() {
            module.erase(op);
        }
    }
}
