//! Creating ops at a position that moves along with them.

use opsmith_runtime::{DType, Result, bail};

use super::{
    Attribute, Block, Constant, Elements, Location, Module, Op, OpKind, Position, Structural,
    TensorKind, Type, Value,
};
use crate::ops::{self, Literal, OpId};

/// Inserts ops in the order in which they are made, all with one location.
pub(crate) struct Builder<'m> {
    pub(crate) module: &'m mut Module,
    pub(crate) position: Position,
    pub(crate) location: Location,
}

impl<'m> Builder<'m> {
    /// Next to an op, new ops take that op's location.
    pub(crate) fn new(module: &'m mut Module, position: Position) -> Self {
        let neighbour = match position {
            Position::Before(op) | Position::After(op) => op,
            Position::Start(block) | Position::End(block) => module.owner(block),
        };
        let location = module.location(neighbour).clone();
        Self {
            module,
            position,
            location,
        }
    }

    pub(crate) fn before(module: &'m mut Module, op: Op) -> Self {
        Self::new(module, Position::Before(op))
    }

    pub(crate) fn after(module: &'m mut Module, op: Op) -> Self {
        Self::new(module, Position::After(op))
    }

    pub(crate) fn at_end(module: &'m mut Module, block: Block) -> Self {
        Self::new(module, Position::End(block))
    }

    /// Moves `op` here.
    pub(crate) fn insert(&mut self, op: Op) {
        self.module.move_op(op, self.position);
        if let Position::Start(_) | Position::After(_) = self.position {
            self.position = Position::After(op);
        }
    }

    /// Inserts any op. Add attributes and regions through the module afterwards.
    pub(crate) fn op(
        &mut self,
        kind: impl Into<OpKind>,
        operands: &[Value],
        results: impl IntoIterator<Item = Type>,
    ) -> Op {
        let op = self.module.create(kind.into(), self.location.clone());
        self.module.set_operands(op, operands);
        for ty in results {
            self.module.add_result(op, ty);
        }
        self.insert(op);
        op
    }

    /// Inserts an op with one result, and returns that.
    pub(crate) fn value(
        &mut self,
        kind: impl Into<OpKind>,
        operands: &[Value],
        ty: impl Into<Type>,
    ) -> Value {
        let op = self.op(kind, operands, [ty.into()]);
        self.module.result(op)
    }

    /// Inserts a registry op. The arguments after `operands` take their defaults.
    pub(crate) fn call(
        &mut self,
        id: OpId,
        operands: &[Value],
        results: impl IntoIterator<Item = Type>,
    ) -> Result<Op> {
        let mut operands = operands.to_vec();
        for index in operands.len()..id.schema().arguments.len() {
            operands.push(self.default_operand(id, index)?);
        }
        Ok(self.op(id, &operands, results))
    }

    /// As [`call`](Self::call), for an op with one result, and returns that.
    pub(crate) fn call_value(
        &mut self,
        id: OpId,
        operands: &[Value],
        ty: impl Into<Type>,
    ) -> Result<Value> {
        let op = self.call(id, operands, [ty.into()])?;
        Ok(self.module.result(op))
    }

    /// The default of one of an op's arguments.
    pub(crate) fn default_operand(&mut self, id: OpId, index: usize) -> Result<Value> {
        let argument = &id.schema().arguments[index];
        match argument.default {
            Some(literal) => Ok(self.schema_literal(literal, argument.ty)),
            None => bail!("{id}: the argument `{}` has no default", argument.name),
        }
    }

    /// A value that a schema spells out, for an argument of type `ty`.
    pub(crate) fn schema_literal(&mut self, literal: Literal, ty: ops::Type) -> Value {
        match (literal, ty.required()) {
            (Literal::None, _) => self.none(),
            (Literal::Bool(value), _) => self.bool(value),
            (Literal::Int(value), ops::Type::Float) => self.float(value as f64),
            (Literal::Int(value), _) => self.int(value),
            (Literal::Float(value), _) => self.float(value),
            (Literal::Str(text), ops::Type::Device) => self.constant(Constant::Device(text.into())),
            (Literal::Str(text), _) => self.string(text),
            (Literal::Ints([]), ops::Type::List(ops::Type::Float)) => self.list(Type::Float, &[]),
            (Literal::Ints([]), ops::Type::List(ops::Type::Str)) => self.list(Type::Str, &[]),
            (Literal::Ints([]), ops::Type::List(ops::Type::Bool)) => self.list(Type::Bool, &[]),
            (Literal::Ints(values), _) => self.int_list(values),
        }
    }

    /// Inserts a public function, and returns it with its empty body.
    pub(crate) fn function(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = Type>,
    ) -> (Op, Block) {
        let function = self.op(Structural::Func, &[], []);
        (self.module).set_attribute(function, "sym_name", Attribute::string(name));
        (function, self.module.add_region(function, arguments))
    }

    fn holding(&mut self, kind: Structural, value: Attribute, ty: Type) -> Value {
        let op = self.op(kind, &[], [ty]);
        self.module.set_attribute(op, "value", value);
        self.module.result(op)
    }

    pub(crate) fn constant(&mut self, constant: Constant) -> Value {
        use Structural as S;
        let (kind, value, ty) = match constant {
            Constant::None => return self.value(S::ConstantNone, &[], Type::None),
            Constant::Bool(value) => (S::ConstantBool, Attribute::Bool(value), Type::Bool),
            Constant::Int(value) => (S::ConstantInt, Attribute::int(value), Type::Int),
            Constant::Float(value) => (S::ConstantFloat, Attribute::float(value), Type::Float),
            Constant::Str(text) => (S::ConstantStr, Attribute::String(text), Type::Str),
            Constant::Device(text) => (S::ConstantDevice, Attribute::String(text), Type::Device),
        };
        self.holding(kind, value, ty)
    }

    pub(crate) fn none(&mut self) -> Value {
        self.constant(Constant::None)
    }

    pub(crate) fn bool(&mut self, value: bool) -> Value {
        self.constant(Constant::Bool(value))
    }

    pub(crate) fn int(&mut self, value: i64) -> Value {
        self.constant(Constant::Int(value))
    }

    pub(crate) fn float(&mut self, value: f64) -> Value {
        self.constant(Constant::Float(value))
    }

    pub(crate) fn string(&mut self, text: &str) -> Value {
        self.constant(Constant::Str(text.into()))
    }

    /// The integer that a `ScalarType` argument takes for `dtype`.
    pub(crate) fn dtype(&mut self, dtype: DType) -> Value {
        self.int(dtype.scalar_type())
    }

    /// A list whose items have type `element`.
    pub(crate) fn list(&mut self, element: Type, items: &[Value]) -> Value {
        self.value(Structural::ListConstruct, items, Type::list(element))
    }

    pub(crate) fn int_list(&mut self, values: &[i64]) -> Value {
        let items: Vec<Value> = values.iter().map(|&value| self.int(value)).collect();
        self.list(Type::Int, &items)
    }

    /// A `vtensor.literal`, or a `tensor.literal` for [`TensorKind::Mutable`].
    pub(crate) fn literal(&mut self, kind: TensorKind, elements: Elements) -> Value {
        let mut ty = elements.ty.with_kind(kind);
        ty.element = ty.dtype().map_or(ty.element, Into::into);
        let structural = match kind {
            TensorKind::Mutable => Structural::TensorLiteral,
            _ => Structural::ValueTensorLiteral,
        };
        self.holding(structural, elements.into(), ty.into())
    }

    /// A copy of a tensor as the other kind, or the value itself if it is of `kind` already.
    pub(crate) fn copy_to(&mut self, kind: TensorKind, value: Value) -> Value {
        let Some(tensor) = self.module.tensor_type(value).filter(|ty| ty.kind != kind) else {
            return value;
        };
        let ty = tensor.with_kind(kind);
        match kind {
            TensorKind::Mutable => self.value(Structural::CopyToTensor, &[value], ty),
            _ => self.value(Structural::CopyToValueTensor, &[value], ty),
        }
    }

    /// `value` as `ty`: itself, a static info cast to a tensor of its kind, or a `derefine`.
    pub(crate) fn cast(&mut self, value: Value, ty: &Type) -> Value {
        match (self.module.ty(value), ty) {
            (found, wanted) if found == wanted => value,
            (Type::Tensor(_), Type::Tensor(_)) => {
                self.value(Structural::StaticInfoCast, &[value], ty.clone())
            }
            _ => self.value(Structural::Derefine, &[value], ty.clone()),
        }
    }
}
