//! Expressions as ops on whole tensors.

use opsmith_runtime::{DType, Tensor};

use super::writer::{Nest, Part, Writer};
use crate::front::passes::formulas;
use crate::ir;
use crate::loops::vocabulary::Value;
use crate::loops::{Atom, BinaryOp, Dims, Element, Kind, Predicate, SymInt, UnaryOp};
use crate::ops::{OpId, aten, prim};

/// The same value by other steps, where torch-mlir has no op for the last one or means another.
fn respelled(element: Element) -> Option<Element> {
    use BinaryOp::*;
    let dtype = element.dtype();
    Some(match element.kind() {
        Kind::MultiplyAdd(a, b, c) => a * b + c,
        Kind::Unary(UnaryOp::Trunc, x) => x.less(0).select(x.ceil(), x.floor()),
        // The tail would cancel in f32.
        Kind::Unary(UnaryOp::Erfc, x) => (1.0 - x.to(DType::F64).erf()).to(dtype),
        Kind::Binary(CopySign, a, b) => {
            let is_negative = b.less(0) | (1.0 / b).less(0);
            is_negative.select(-a.abs(), a.abs())
        }
        Kind::Binary(Remainder, a, b) if dtype.is_float() => {
            let [x, y] = [a, b].map(|it| it.to(DType::F64));
            a.abs()
                .less(b.abs())
                .select(a, (x - (x / y).trunc() * y).to(dtype))
        }
        Kind::Binary(Remainder, a, b) => b.equals(0).select(0, a - a / b * b),
        _ => return None,
    })
}

fn unary_op(op: UnaryOp, dtype: DType) -> Option<OpId> {
    let name = match op {
        UnaryOp::Negate => return Some(aten::NEG),
        UnaryOp::Not if dtype == DType::Bool => return Some(aten::LOGICAL_NOT),
        UnaryOp::Not => return Some(aten::BITWISE_NOT),
        UnaryOp::RoundEven => return Some(aten::ROUND),
        // The rest are spelled as PyTorch's are.
        other => format!("aten.{other:?}").to_lowercase(),
    };
    OpId::from_name(&name)
}

fn binary_op(op: BinaryOp, dtype: DType) -> Option<OpId> {
    use BinaryOp::*;
    Some(match (op, dtype) {
        (And, DType::Bool) => aten::LOGICAL_AND,
        (Or, DType::Bool) => aten::LOGICAL_OR,
        (Xor, DType::Bool) => aten::LOGICAL_XOR,
        (And, _) => aten::BITWISE_AND_TENSOR,
        (Or, _) => aten::BITWISE_OR_TENSOR,
        (Xor, _) => aten::BITWISE_XOR_TENSOR,
        (Add, _) => aten::ADD_TENSOR,
        (Subtract, _) => aten::SUB_TENSOR,
        (Multiply, _) => aten::MUL_TENSOR,
        (Divide, _) => aten::DIV_TENSOR,
        (Min, _) => aten::MINIMUM,
        (Max, _) => aten::MAXIMUM,
        (Power, _) => aten::POW_TENSOR_TENSOR,
        (Atan2, _) => aten::ATAN2,
        (ShiftLeft, _) => aten::BITWISE_LEFT_SHIFT_TENSOR,
        (ShiftRight, _) => aten::BITWISE_RIGHT_SHIFT_TENSOR,
        (Remainder | CopySign, _) => return None,
    })
}

impl Writer<'_, '_> {
    /// `element` at every point of the nest.
    pub(super) fn spread(&mut self, nest: &mut Nest, element: Element) -> Option<Part> {
        let part = self.element(nest, element)?;
        self.broadcast(part, Dims::of_extents(&nest.loops))
    }

    pub(super) fn element(&mut self, nest: &mut Nest, element: Element) -> Option<Part> {
        let key = (element, nest.is_guarded);
        if let Some(&part) = nest.bound.get(&element).or(nest.written.get(&key)) {
            return Some(part);
        }
        let given = self.replay.find(&Value::Scalar(element));
        let part = match (
            given.filter(|_| element.as_number().is_none()),
            respelled(element),
        ) {
            (Some(number), _) => self.of_number(number, element.dtype())?,
            (None, Some(other)) => self.element(nest, other)?,
            (None, None) => self.last_step(nest, element)?,
        };
        nest.written.insert(key, part);
        Some(part)
    }

    fn of_number(&mut self, number: ir::Value, dtype: DType) -> Option<Part> {
        self.op(prim::NUMTOTENSOR_SCALAR, &[number], dtype, Dims::scalar())
    }

    /// An op whose first operands broadcast together.
    fn pointwise(
        &mut self,
        nest: &mut Nest,
        id: OpId,
        (operands, rest): (&[Element], &[ir::Value]),
        dtype: DType,
    ) -> Option<Part> {
        let parts = operands.iter().map(|&operand| self.element(nest, operand));
        let parts: Vec<Part> = parts.collect::<Option<_>>()?;
        self.combined(id, &parts, rest, dtype)
    }

    fn combined(
        &mut self,
        id: OpId,
        parts: &[Part],
        rest: &[ir::Value],
        dtype: DType,
    ) -> Option<Part> {
        let values: Vec<_> = parts.iter().map(|part| part.value).collect();
        self.op(id, &[&values, rest].concat(), dtype, common_shape(parts))
    }

    fn last_step(&mut self, nest: &mut Nest, element: Element) -> Option<Part> {
        let dtype = element.dtype();
        let (id, rest) = match element.kind() {
            Kind::Constant(number) => {
                let mut data = Tensor::zeros(dtype, &[]).ok()?;
                number.write(dtype, data.bytes_mut(), 0);
                return self.literal(data);
            }
            Kind::Index(index) => return self.index(nest, index),
            Kind::Load(..) => return self.load(nest, element.as_load()?),
            Kind::Binary(op, a, b) => return self.binary(nest, op, [a, b]),
            Kind::Guard(condition, then, otherwise) => {
                let [condition, otherwise] =
                    [condition, otherwise].map(|it| self.element(nest, it));
                let outer = std::mem::replace(&mut nest.is_guarded, true);
                let then = self.element(nest, then);
                nest.is_guarded = outer;
                return self.combined(
                    aten::WHERE_SELF,
                    &[condition?, then?, otherwise?],
                    &[],
                    dtype,
                );
            }
            Kind::Unary(op, _) => (unary_op(op, dtype)?, None),
            Kind::Compare(Predicate::Equal, ..) => (aten::EQ_TENSOR, None),
            Kind::Compare(Predicate::NotEqual, ..) => (aten::NE_TENSOR, None),
            Kind::Compare(Predicate::Less, ..) => (aten::LT_TENSOR, None),
            Kind::Compare(Predicate::LessOrEqual, ..) => (aten::LE_TENSOR, None),
            Kind::Select(..) => (aten::WHERE_SELF, None),
            Kind::Cast(_) => (aten::TO_DTYPE, Some(self.replay.builder.dtype(dtype))),
            Kind::Bitcast(_) => (aten::VIEW_DTYPE, Some(self.replay.builder.dtype(dtype))),
            Kind::Accumulator(_) | Kind::MultiplyAdd(..) | Kind::Complex(..) => return None,
        };
        let operands: Vec<_> = element.operands().collect();
        self.pointwise(nest, id, (&operands, rest.as_slice()), dtype)
    }

    fn binary(&mut self, nest: &mut Nest, op: BinaryOp, [a, b]: [Element; 2]) -> Option<Part> {
        use BinaryOp::*;
        let dtype = a.dtype();
        let b = match op {
            // The loop IR's division never traps.
            Divide if !dtype.is_float() => {
                let is_lowest = a.equals(Element::constant(dtype, Max.identity(dtype)?));
                let overflows = is_lowest & b.equals(-1) & dtype.is_signed();
                let divisor = (b.equals(0) | overflows).select(1, b);
                let mode = [self.replay.builder.string("trunc")];
                return self.pointwise(nest, aten::DIV_TENSOR_MODE, (&[a, divisor], &mode), dtype);
            }
            ShiftLeft | ShiftRight => b & (i64::from(dtype.bits()) - 1),
            _ => b,
        };
        self.pointwise(nest, binary_op(op, dtype)?, (&[a, b], &[]), dtype)
    }

    fn index(&mut self, nest: &mut Nest, index: SymInt) -> Option<Part> {
        let uses = Element::from(index).uses();
        if uses.variables.is_empty()
            && let Some(number) = self.replay.size(index)
        {
            return self.of_number(number, DType::I64);
        }
        let (id, operands, mode) = match index.as_atom() {
            Some(Atom::Variable(variable)) => {
                let bounds = self.numbers([0.into(), variable.extent, SymInt::from(1)])?;
                let operands = [bounds, vec![self.replay.builder.dtype(DType::I64)]].concat();
                let length = [variable.extent].into();
                let line = self.op(aten::ARANGE_START_STEP, &operands, DType::I64, length)?;
                return self.reshaped(line, nest.shape_along(&[variable]));
            }
            Some(Atom::Symbol(symbol)) => return self.element(nest, symbol.definition()?.into()),
            Some(Atom::FloorDiv(a, b)) => (aten::DIV_TENSOR_MODE, [a, b.max(1)], Some("floor")),
            Some(Atom::Mod(a, b)) => (aten::REMAINDER_TENSOR, [a, b.max(1)], None),
            _ => {
                let (id, a, b) = formulas::last_step(index)?;
                let id = match id {
                    prim::MIN_INT => aten::MINIMUM,
                    prim::MAX_INT => aten::MAXIMUM,
                    aten::MUL_INT => aten::MUL_TENSOR,
                    _ => aten::ADD_TENSOR,
                };
                (id, [a, b], None)
            }
        };
        let mode = mode.map(|mode| self.replay.builder.string(mode));
        let operands = operands.map(Element::from);
        self.pointwise(nest, id, (&operands, mode.as_slice()), DType::I64)
    }
}

/// What parts of one nest broadcast to.
pub(super) fn common_shape(parts: &[Part]) -> Dims {
    let wider = |a: Dims, b: Dims| match a.is_empty() || b.is_empty() {
        true => a.then(b),
        false => (a.into_iter().zip(b))
            .map(|(a, b)| if a.is(1) { b } else { a })
            .collect(),
    };
    parts
        .iter()
        .map(|part| part.shape)
        .fold(Dims::scalar(), wider)
}
