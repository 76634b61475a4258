//! Runs an op's entry on values. The passes do so to fold and to infer, and the lowering to record.

mod arguments;
mod conform;

pub(crate) use arguments::{
    Arguments, BINDINGS, argument_name, argument_sizes, bindings, broadcasting, declared_shapes,
    declared_symbol, default_float, output_names,
};
pub(crate) use conform::conform;

use crate::ir::Constant;
use crate::loops::vocabulary::{IntoValue, Value};
use crate::ops::{self, OpId, Source, VariantKind, prim};

/// The view that a `_copy` form copies, with where its arguments come from.
fn copied_view(id: OpId) -> Option<ops::Variant> {
    let is_plain = |source: &Source| matches!(source, Source::Argument(_) | Source::Default);
    id.variant().filter(|variant| {
        variant.kind == VariantKind::Copy
            && variant.functional.has_entry()
            && variant.arguments.iter().all(is_plain)
    })
}

/// Whether [`run`] can record the op.
pub(crate) fn can_run(id: OpId) -> bool {
    id.has_entry() || copied_view(id).is_some()
}

/// Records a registry op.
pub(crate) fn run(id: OpId, operands: &[Value]) -> Vec<Value> {
    let Some(view) = copied_view(id).filter(|_| !id.has_entry()) else {
        return ops::call(id, operands);
    };
    let operand = |(source, argument): (&Source, &ops::Argument)| match *source {
        Source::Argument(position) => operands[position].clone(),
        _ => argument.default.into_value(),
    };
    let arguments = view
        .arguments
        .iter()
        .zip(&view.functional.schema().arguments);
    ops::call(view.functional, &arguments.map(operand).collect::<Vec<_>>())
}

pub(crate) fn scalar_value(constant: Constant) -> Value {
    match constant {
        Constant::None => Value::None,
        Constant::Bool(value) => value.into_value(),
        Constant::Int(value) => value.into_value(),
        Constant::Float(value) => value.into_value(),
        Constant::Str(text) | Constant::Device(text) => Value::String(text.to_string()),
    }
}

/// Ops of the registry that are about control or identity, and so need more than an entry has.
pub(crate) const BUILT_IN: [OpId; 4] = [
    prim::RAISEEXCEPTION,
    prim::UNCHECKED_CAST,
    prim::UNINITIALIZED,
    prim::TUPLEINDEX,
];
