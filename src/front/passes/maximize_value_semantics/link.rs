//! The step from a tensor to one of its views.

use cranelift_entity::entity_impl;
use opsmith_runtime::Result;

use crate::ir::{Builder, Module, Op, Type, Value, ValueMap};
use crate::ops::{Inverse, aten};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct View(u32);
entity_impl!(View);

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) parent: View,
    pub(super) step: Step,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// An op whose first operand is the parent. Its result may be a list of views.
    Op(Op),
    /// An item of such a list.
    Item(usize),
}

impl Link {
    pub(super) fn inverse(self, module: &Module) -> Option<&'static Inverse> {
        match self.step {
            Step::Op(op) => module.registry_op(op)?.inverse(),
            Step::Item(_) => None,
        }
    }

    /// The view of `parent`, as a value of type `ty`.
    pub(super) fn apply(self, builder: &mut Builder, parent: Value, ty: &Type) -> Result<Value> {
        match self.step {
            Step::Op(op) => {
                let copy = builder.clone_op(op, &mut ValueMap::default());
                builder.module.set_operand(copy, 0, parent);
                builder
                    .module
                    .set_type(builder.module.result(copy), ty.clone());
                Ok(builder.module.result(copy))
            }
            Step::Item(position) => {
                let item_type = match builder.module.ty(parent) {
                    Type::List(item) => (**item).clone(),
                    _ => ty.clone(),
                };
                let index = builder.int(position as i64);
                let item = builder.call_value(aten::__GETITEM___T, &[parent, index], item_type)?;
                Ok(builder.cast(item, ty))
            }
        }
    }
}
