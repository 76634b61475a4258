//! Carries a write to a view up to the tensor that it views.

use opsmith_runtime::{DType, Result};

use super::link::{Step, View};
use super::memory::Memory;
use crate::ir::{Builder, TensorKind, TensorType, Type, Value};
use crate::ops::{self, Inverse, aten};

fn any_tensor() -> Type {
    Type::unknown_tensor(TensorKind::Value)
}

fn as_positions(ty: &Type) -> Type {
    ty.map_tensors(&|tensor| TensorType {
        element: DType::I64.into(),
        ..tensor.clone()
    })
}

impl Memory {
    /// The new contents of what is above `view`, once they include those of `view`.
    pub(super) fn undo(&self, builder: &mut Builder, view: View) -> Result<Value> {
        let new = self.views[view].value;
        if let Some(anchor) = self.views[view].anchor {
            let (old, ty) = (self.views[anchor].value, self.views[anchor].ty.clone());
            let (_, positions) = self.positions(builder, view, anchor)?;
            return builder.call_value(aten::PUT, &[old, positions, new], ty);
        }
        let link = self.views[view].link.expect("a base has nothing above it");
        let (Step::Op(op), Some(inverse)) = (link.step, link.inverse(builder.module)) else {
            unreachable!("a link without an inverse has an anchor");
        };
        let parent = &self.views[link.parent];
        let mut arguments = builder.module.operands(op).to_vec();
        arguments[0] = parent.value;
        let value = evaluate(builder, inverse, ops::Type::Tensor, &arguments, new);
        if matches!(inverse, Inverse::Call(..)) {
            builder.module.set_type(value, parent.ty.clone());
        }
        Ok(value)
    }

    /// The row-major position of each element of `anchor`, and the same views taken of those.
    fn positions(&self, builder: &mut Builder, view: View, anchor: View) -> Result<(Value, Value)> {
        let whole = &self.views[anchor];
        let count = builder.call_value(aten::NUMEL, &[whole.value], Type::Int)?;
        let sizes = builder.call_value(aten::SIZE, &[whole.value], Type::list(Type::Int))?;
        let flat = builder.call_value(aten::ARANGE, &[count], as_positions(&any_tensor()))?;
        let all = builder.call_value(aten::VIEW, &[flat, sizes], as_positions(&whole.ty))?;

        let parent = |&view: &View| {
            self.views[view]
                .link
                .map(|link| link.parent)
                .filter(|&parent| parent != anchor)
        };
        let chain: Vec<View> = std::iter::successors(Some(view), parent).collect();
        let mut positions = all;
        for view in chain.into_iter().rev() {
            let link = self.views[view]
                .link
                .expect("the chain ends below the anchor");
            if let Step::Op(op) = link.step
                && let Some(id) = builder.module.registry_op(op)
                && id
                    .schema()
                    .arguments
                    .iter()
                    .any(|argument| argument.ty == ops::Type::ScalarType)
            {
                let message =
                    "cannot write through a change of dtype that follows a view with no inverse";
                return Err(builder.module.error(op, message));
            }
            positions = link.apply(builder, positions, &as_positions(&self.views[view].ty))?;
        }
        Ok((all, positions))
    }

    /// Fails the call if two elements of `view` are one element of its storage.
    pub(super) fn require_no_overlap(&mut self, builder: &mut Builder, view: View) -> Result<()> {
        let Some(anchor) = self.views[view].anchor else {
            return Ok(());
        };
        self.read(builder, anchor)?;
        let (all, positions) = self.positions(builder, view, anchor)?;
        let zeros = builder.call_value(aten::ZEROS_LIKE, &[all], any_tensor())?;
        let ones = builder.call_value(aten::ONES_LIKE, &[positions], any_tensor())?;
        let (accumulate, one) = (builder.bool(true), builder.int(1));
        let counts = builder.call_value(
            aten::PUT,
            &[zeros, positions, ones, accumulate],
            any_tensor(),
        )?;
        let single = builder.call_value(aten::LE_SCALAR, &[counts, one], any_tensor())?;
        let holds = builder.call_value(aten::ALL, &[single], any_tensor())?;
        let message = builder.string(OVERLAP);
        builder.call(aten::_ASSERT_ASYNC_MSG, &[holds, message], [])?;
        Ok(())
    }
}

pub(super) const OVERLAP: &str =
    "a write to a view in which several elements share one place in memory";

/// Builds the ops of an `inverse:`, for an argument of type `wanted`.
fn evaluate(
    builder: &mut Builder,
    inverse: &Inverse,
    wanted: ops::Type,
    arguments: &[Value],
    new: Value,
) -> Value {
    match *inverse {
        Inverse::New => new,
        Inverse::Argument(position) => arguments[position],
        Inverse::Literal(literal) => builder.schema_literal(literal, wanted),
        Inverse::List(items) => {
            let item = |item| evaluate(builder, item, ops::Type::Int, arguments, new);
            let items: Vec<Value> = items.iter().map(item).collect();
            builder.list(Type::Int, &items)
        }
        Inverse::Call(id, given) => {
            let operand = |(given, wanted): (_, &ops::Argument)| {
                evaluate(builder, given, wanted.ty, arguments, new)
            };
            let operands: Vec<Value> = given
                .iter()
                .zip(&id.schema().arguments)
                .map(operand)
                .collect();
            let ty = match id.schema().returns[0].ty {
                ops::Type::Tensor => any_tensor(),
                ops::Type::List(_) => Type::list(Type::Int),
                ops::Type::Bool => Type::Bool,
                ops::Type::Float => Type::Float,
                _ => Type::Int,
            };
            builder.value(id, &operands, ty)
        }
    }
}
