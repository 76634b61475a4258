//! Generated builders and accessors, for the ops that have an entry.
//!
//! `aten::add_tensor(builder, a, b, None, ty)` inserts an op and returns its result. An argument
//! with a default is an `Option`, and each result that is not an `int`, a `float` or a `bool` takes
//! a type. `aten::AddTensorOperands::of(module, op)` names the operands, if `op` is that op.

use super::{Builder, Module, Op, Type, Value};
use crate::ops::{Literal, OpId};

include!(concat!(env!("OUT_DIR"), "/ops/typed.rs"));

fn build<const N: usize>(
    builder: &mut Builder,
    id: OpId,
    given: &[Option<Value>],
    types: [Type; N],
) -> [Value; N] {
    let mut operands = Vec::new();
    for (value, argument) in given.iter().zip(&id.schema().arguments) {
        let default = argument.default.unwrap_or(Literal::None);
        operands.push(value.unwrap_or_else(|| builder.schema_literal(default, argument.ty)));
    }
    let op = builder.op(id, &operands, types);
    std::array::from_fn(|index| builder.module.results(op)[index])
}

fn operands<const N: usize>(module: &Module, op: Op, id: OpId) -> Option<[Value; N]> {
    let matches = module.registry_op(op) == Some(id);
    matches.then(|| module.operands(op).try_into().ok())?
}
