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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Constant;

    #[test]
    fn a_built_op_reads_back_with_its_defaults() {
        let mut module = Module::default();
        let top = module.top();
        let (_, body) = Builder::at_end(&mut module, top).function("f", []);
        let mut builder = Builder::at_end(&mut module, body);
        let (left, right) = (builder.int(2), builder.int(3));
        let sum = aten::add_tensor(&mut builder, left, right, None, Type::Number);

        let op = module.defining_op(sum).unwrap();
        let add = aten::AddTensorOperands::of(&module, op).unwrap();
        assert_eq!((add.self_, add.other), (left, right));
        assert_eq!(module.constant(add.alpha), Some(Constant::Int(1)));
        assert!(aten::SubTensorOperands::of(&module, op).is_none());
    }
}
