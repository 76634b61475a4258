//! Questions that passes ask of a module: walks, constants, lists and functions.

use std::fmt;
use std::sync::Arc;

use opsmith_runtime::{Error, error};

use super::{
    Attribute, Attributes, Block, Definition, Elements, Module, Op, OpKind, Structural, TensorType,
    Type, Value,
};
use crate::ops::OpId;

/// The value of a `torch.constant.*` op.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Constant {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Arc<str>),
    Device(Arc<str>),
}

impl Module {
    /// Every op in `block` at any depth, in program order: an op comes before those inside it.
    pub(crate) fn walk(&self, block: Block) -> Vec<Op> {
        let mut found = Vec::new();
        let mut pending: Vec<Op> = self.ops(block).take(1).collect();
        while let Some(op) = pending.pop() {
            found.push(op);
            pending.extend(self.next(op));
            let blocks = self.regions(op).iter().flatten().rev();
            pending.extend(blocks.filter_map(|&block| self.ops(block).next()));
        }
        found
    }

    pub(crate) fn parent_op(&self, op: Op) -> Option<Op> {
        self.parent_block(op).map(|block| self.owner(block))
    }

    pub(crate) fn structural(&self, op: Op) -> Option<Structural> {
        match *self.kind(op) {
            OpKind::Structural(structural) => Some(structural),
            _ => None,
        }
    }

    pub(crate) fn is(&self, op: Op, structural: Structural) -> bool {
        self.structural(op) == Some(structural)
    }

    pub(crate) fn registry_op(&self, op: Op) -> Option<OpId> {
        match *self.kind(op) {
            OpKind::Registry(id) => Some(id),
            _ => None,
        }
    }

    /// An error that names the op and its place: `model.py:3: aten.mm: message`.
    pub(crate) fn error(&self, op: Op, message: impl fmt::Display) -> Error {
        let error = error!("{}: {message}", self.kind(op));
        match self.location(op) {
            location if location.is_unknown() => error,
            location => error.at(location),
        }
    }

    /// The op that gives `value`, unless it is a block's argument.
    pub(crate) fn defining_op(&self, value: Value) -> Option<Op> {
        match self.definition(value) {
            Definition::Result(op, _) => Some(op),
            Definition::Argument(..) => None,
        }
    }

    /// The op that gives `value`, if it is of that kind.
    pub(crate) fn defined_by(&self, value: Value, structural: Structural) -> Option<Op> {
        self.defining_op(value)
            .filter(|&op| self.is(op, structural))
    }

    pub(crate) fn tensor_type(&self, value: Value) -> Option<&TensorType> {
        self.ty(value).as_tensor()
    }

    pub(crate) fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }

    /// The text of a string or symbol attribute.
    pub(crate) fn text_attribute(&self, op: Op, name: &str) -> Option<&str> {
        self.attribute(op, name)?.as_str()
    }

    /// `value` before any `torch.derefine` widened its type.
    pub(crate) fn refined(&self, mut value: Value) -> Value {
        while let Some(op) = self.defined_by(value, Structural::Derefine) {
            value = self.operands(op)[0];
        }
        value
    }

    /// The constant that `value` is, looking through `torch.derefine`.
    pub(crate) fn constant(&self, value: Value) -> Option<Constant> {
        use Structural as S;
        let op = self.defining_op(self.refined(value))?;
        Some(match (self.structural(op)?, self.attribute(op, "value")) {
            (S::ConstantNone, _) => Constant::None,
            (S::ConstantBool, Some(&Attribute::Bool(value))) => Constant::Bool(value),
            (S::ConstantInt | S::ConstantNumber, Some(&Attribute::Int(value, _))) => {
                Constant::Int(value)
            }
            (S::ConstantFloat | S::ConstantNumber, Some(&Attribute::Float(value, _))) => {
                Constant::Float(value)
            }
            (S::ConstantStr, Some(Attribute::String(text))) => Constant::Str(text.clone()),
            (S::ConstantDevice, Some(Attribute::String(text))) => Constant::Device(text.clone()),
            _ => return None,
        })
    }

    pub(crate) fn constant_int(&self, value: Value) -> Option<i64> {
        match self.constant(value)? {
            Constant::Int(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn constant_bool(&self, value: Value) -> Option<bool> {
        match self.constant(value)? {
            Constant::Bool(value) => Some(value),
            _ => None,
        }
    }

    /// The items that a `prim.ListConstruct` was given, looking through `torch.derefine`.
    /// An op such as `aten.append.t` may have changed the list since.
    pub(crate) fn list_items(&self, value: Value) -> Option<&[Value]> {
        let op = self.defined_by(self.refined(value), Structural::ListConstruct)?;
        Some(self.operands(op))
    }

    pub(crate) fn constant_ints(&self, value: Value) -> Option<Vec<i64>> {
        let items = self.list_items(value)?.iter();
        items.map(|&item| self.constant_int(item)).collect()
    }

    /// The data of a `tensor.literal` or `vtensor.literal`.
    pub(crate) fn literal(&self, value: Value) -> Option<&Elements> {
        let op = self.defining_op(value)?;
        match self.structural(op)? {
            Structural::TensorLiteral | Structural::ValueTensorLiteral => {
                self.attribute(op, "value")?.as_elements()
            }
            _ => None,
        }
    }

    /// The top-level functions that have a body.
    pub(crate) fn functions(&self) -> Vec<Op> {
        let has_body = |op| self.regions(op).iter().any(|blocks| !blocks.is_empty());
        (self.ops(self.top()))
            .filter(|&op| self.is(op, Structural::Func) && has_body(op))
            .collect()
    }

    /// The name of a function, class or global slot.
    pub(crate) fn symbol_name(&self, op: Op) -> Option<&str> {
        self.text_attribute(op, "sym_name")
    }

    pub(crate) fn is_public(&self, op: Op) -> bool {
        matches!(
            self.text_attribute(op, "sym_visibility"),
            None | Some("public")
        )
    }

    /// A function's argument and result types. They are read from its body, so that a pass
    /// changes them just by changing the arguments or what is returned.
    pub(crate) fn function_type(&self, function: Op) -> (Vec<Type>, Vec<Type>) {
        let (mut inputs, mut results) = match self.attribute(function, "function_type") {
            Some(Attribute::Type(Type::Function(inputs, results))) => {
                (inputs.clone(), results.clone())
            }
            _ => Default::default(),
        };
        let blocks = self
            .regions(function)
            .first()
            .map_or(&[][..], Vec::as_slice);
        if let Some(&entry) = blocks.first() {
            inputs = self.types(self.arguments(entry));
        }
        let mut terminators = blocks.iter().filter_map(|&block| self.terminator(block));
        if let Some(last) = terminators.find(|&op| self.is(op, Structural::Return)) {
            results = self.types(self.operands(last));
        }
        (inputs, results)
    }

    /// The attributes of a function's argument, such as `torch.type_bound`.
    pub(crate) fn argument_attributes(&self, function: Op, index: usize) -> Option<&Attributes> {
        let all = self.attribute(function, "arg_attrs")?.as_array()?;
        all.get(index)?.as_dictionary()
    }

    /// The attributes of a function's result.
    pub(crate) fn result_attributes(&self, function: Op, index: usize) -> Option<&Attributes> {
        let all = self.attribute(function, "res_attrs")?.as_array()?;
        all.get(index)?.as_dictionary()
    }

    /// `arg_attrs` may be shorter than the arguments; the printer fills it up.
    pub(crate) fn argument_attributes_mut(
        &mut self,
        function: Op,
        index: usize,
    ) -> &mut Attributes {
        let (attributes, name) = (self.attributes_mut(function), "arg_attrs");
        if !matches!(attributes.get(name), Some(Attribute::Array(_))) {
            attributes.set(name, Attribute::Array(Vec::new()));
        }
        let Some(Attribute::Array(all)) = attributes.get_mut(name) else {
            unreachable!("the array was just set")
        };
        let empty = Attribute::Dictionary(Attributes::default());
        all.resize(all.len().max(index + 1), empty);
        match &mut all[index] {
            Attribute::Dictionary(entries) => entries,
            _ => unreachable!("the verifier admits only dictionaries here"),
        }
    }
}
