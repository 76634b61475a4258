//! Makes state of the tensors that a function only reads, but that another entry writes.

use crate::ir::{Attribute, Builder, Location, Module, NAME, Op, Structural, TensorKind};

/// What the model calls a literal: a mutable one has an attribute, and any other its location.
fn name_of(module: &Module, literal: Op) -> Option<&str> {
    match (
        module.text_attribute(literal, NAME),
        module.location(literal),
    ) {
        (Some(name), _) => Some(name),
        (None, Location::Name(name, _)) => Some(name),
        _ => None,
    }
}

/// Has `function` write each literal with one of `names` back as it is, so that nothing folds it.
pub(crate) fn share_state(module: &mut Module, function: Op, names: &[&str]) {
    let ops: Vec<Op> = module.ops(module.body(function, 0)).collect();
    for op in ops {
        let is_literal = module.is(op, Structural::TensorLiteral)
            || module.is(op, Structural::ValueTensorLiteral);
        let Some(name) = name_of(module, op).filter(|name| is_literal && names.contains(name))
        else {
            continue;
        };
        let (name, old) = (Attribute::string(name), module.result(op));
        let (Some(elements), Some(kind)) = (
            module.literal(old).cloned(),
            module.tensor_type(old).map(|ty| ty.kind),
        ) else {
            continue;
        };
        let (ty, mut builder) = (module.ty(old).clone(), Builder::before(module, op));
        let state = builder.literal(TensorKind::Mutable, elements);
        let value = builder.copy_to(TensorKind::Value, state);
        builder.op(Structural::Overwrite, &[value, state], []);
        let new = builder.cast(
            if kind == TensorKind::Mutable {
                state
            } else {
                value
            },
            &ty,
        );
        if let Some(literal) = module.defining_op(state) {
            module.set_attribute(literal, NAME, name);
        }
        module.replace_op(op, &[new]);
    }
}
