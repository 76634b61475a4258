//! The ops that give scalars. An integer without a sign is held as a signed one.

use melior::ir::operation::OperationLike;
use opsmith_runtime::{DType, Result};

use super::attributes::{Op, result_type, scalar_constant, unsupported};
use super::reader::{Held, Reader};
use crate::back::mlir::instance::{integers, name_of, string_attribute};
use crate::loops::{BinaryOp, Element, Kind, Predicate, UnaryOp, Uses};

impl Reader<'_> {
    pub(super) fn scalar_operation(
        &mut self,
        op: Op<'_>,
        operands: &[Held],
    ) -> Result<Vec<Element>> {
        let name = name_of(op);
        let value = match (name.as_str(), operands) {
            ("cf.assert", [condition]) => {
                let text = string_attribute(op, "msg").unwrap_or_default();
                self.require(condition.scalar()?, &format!("assertion failed: {text}"));
                return Ok(Vec::new());
            }
            ("arith.constant", []) => scalar_constant(op, result_type(op)?.dtype)?,
            ("linalg.index", []) => {
                let loops = self.loops.as_deref().unwrap_or_default();
                let variable = loops.get(integers(op, "dim")?[0] as usize);
                variable.ok_or_else(unsupported)?.index().into()
            }
            ("tensor.dim", [tensor, axis]) => {
                let (shape, axis) = (tensor.tensor()?.shape(), axis.scalar()?);
                self.require(axis.within(shape.len()), "the dimension is out of range");
                let choose = |rest, (position, &size)| axis.equals(position).select(size, rest);
                shape.iter().enumerate().fold(Element::from(0), choose)
            }
            ("tensor.extract", [tensor, index @ ..]) => self.extract(tensor.tensor()?, index)?,
            _ if op.result_count() != 1 || op.region_count() > 0 => return Err(unsupported()),
            (name, _) => {
                let (operands, dtype) = (Held::scalars(operands)?, result_type(op)?.dtype);
                let value = match (name, &operands[..]) {
                    ("arith.cmpi" | "arith.cmpf", &[a, b]) => {
                        Some(compare(integers(op, "predicate")?[0], a, b))
                    }
                    ("arith.select", &[condition, a, b]) => Some(select(condition, a, b)),
                    // An f64 holds the product exactly.
                    ("math.fma", &[a, b, c]) if dtype != DType::F64 => {
                        Some(a.to(DType::F64) * b + c)
                    }
                    ("arith.truncf", _) if op.has_attribute("roundingmode") => None,
                    (_, &[a]) => unary(name, a, dtype),
                    (_, &[a, b]) => self.binary(name, a, b),
                    _ => None,
                };
                value.ok_or_else(unsupported)?.to(dtype)
            }
        };
        Ok(vec![value])
    }

    fn binary(&mut self, name: &str, a: Element, b: Element) -> Option<Element> {
        use BinaryOp::*;
        let name = name.split_once('.').map_or(name, |(_, name)| name);
        let (a, b) = match name {
            "andi" | "ori" | "xori" => (a, b),
            "addi" | "subi" if a.dtype() == DType::Bool => return Some(a ^ b),
            _ if name.ends_with("ui") => both_unsigned(a, b),
            _ if a.dtype() == DType::Bool => return None,
            _ => (a, b),
        };
        if !a.dtype().is_float() && (name.contains("div") || name.starts_with("rem")) {
            let overflows = match a.dtype().is_signed() {
                true => a.equals(-1_i64 << (a.dtype().bits() - 1)) & b.equals(-1),
                false => false.into(),
            };
            self.require(
                b.differs(0) & !overflows,
                "integer division by zero, or overflow",
            );
            let sizes = a
                .as_index()
                .zip(b.as_index())
                .filter(|_| name.contains("div"));
            if let Some(quotient) = sizes.and_then(|(a, b)| a.exact_div(b)) {
                return Some(quotient.into());
            }
        }
        let op = match name {
            "addf" | "addi" => Add,
            "subf" | "subi" => Subtract,
            "mulf" | "muli" => Multiply,
            "divf" | "divsi" | "divui" => Divide,
            "remf" | "remsi" | "remui" => Remainder,
            "minimumf" | "maximumf" if !Uses::of([a, b]).accumulator => {
                return Some(extreme(name == "maximumf", a, b));
            }
            "minimumf" | "minsi" | "minui" => Min,
            "maximumf" | "maxsi" | "maxui" => Max,
            "andi" => And,
            "ori" => Or,
            "xori" => Xor,
            "shli" => ShiftLeft,
            "shrsi" | "shrui" => ShiftRight,
            "powf" => Power,
            "atan2" => Atan2,
            "copysign" => CopySign,
            "minnumf" => return Some((b.less(a) | a.is_nan()).select(b, a)),
            "maxnumf" => return Some((b.greater(a) | a.is_nan()).select(b, a)),
            "fpowi" => return Some(a.to(DType::F64).powf(signed(b).to(DType::F64))),
            "floordivsi" => return Some(a.floor_divide(b)),
            "ceildivsi" | "ceildivui" => {
                let is_short = (a % b).differs(0) & !(a.less(0) ^ b.less(0));
                return Some(is_short.select(a / b + 1, a / b));
            }
            _ => return None,
        };
        // A reduction is recognised by the accumulator on its left.
        let commutes = op.identity(a.dtype()).is_some() && b.uses().accumulator;
        Some(if commutes {
            Element::binary(op, b, a)
        } else {
            Element::binary(op, a, b)
        })
    }
}

/// The loop IR's own minimum and maximum may give either zero, where these put -0 below 0.
fn extreme(is_maximum: bool, a: Element, b: Element) -> Element {
    let (a, b) = if a.as_number().is_some() {
        (b, a)
    } else {
        (a, b)
    };
    let plain = if is_maximum {
        a.maximum(b)
    } else {
        a.minimum(b)
    };
    let integer = if plain.dtype() == DType::F64 {
        DType::I64
    } else {
        DType::I32
    };
    match b.as_f64() {
        Some(bound) if bound != 0.0 => plain,
        Some(zero) if zero.is_sign_positive() && is_maximum => a.at_most(b).select(b, a),
        Some(zero) if zero.is_sign_positive() => a.greater(b).select(b, a),
        _ => {
            let [x, y] = [a, b].map(|it| it.to(plain.dtype()).bitcast(integer));
            let bits = if is_maximum { x & y } else { x | y };
            a.equals(b).select(bits.bitcast(plain.dtype()), plain)
        }
    }
}

/// A choice of the lesser or the greater of two sizes stays a formula.
fn select(condition: Element, then: Element, otherwise: Element) -> Element {
    match condition.kind() {
        Kind::Unary(UnaryOp::Not, opposite) => select(opposite, otherwise, then),
        Kind::Compare(Predicate::Less | Predicate::LessOrEqual, a, b)
            if a.as_index().and(b.as_index()).is_some() =>
        {
            match (then, otherwise) {
                pair if pair == (a, b) => a.minimum(b),
                pair if pair == (b, a) => a.maximum(b),
                _ => condition.select(then, otherwise),
            }
        }
        // A broadcast of a dynamic size changes no index that is below that size.
        Kind::Compare(Predicate::Equal, size, one)
            if [one, then].map(Element::as_index) == [Some(1.into()), Some(0.into())]
                && (size.as_index().zip(otherwise.as_index()))
                    .is_some_and(|(size, index)| index.is_within(size)) =>
        {
            otherwise
        }
        _ => condition.select(then, otherwise),
    }
}

/// Sizes stay formulas.
fn both_unsigned(a: Element, b: Element) -> (Element, Element) {
    let is_size = |it: Element| it.as_index().is_some_and(|it| it.is_at_least(0));
    match is_size(a) && is_size(b) {
        true => (a, b),
        false => (unsigned(a), unsigned(b)),
    }
}

pub(super) fn unsigned(value: Element) -> Element {
    value.to(match value.dtype().size() {
        1 => DType::U8,
        2 => DType::U16,
        4 => DType::U32,
        _ => DType::U64,
    })
}

/// With a sign, a true `i1` is minus one.
fn signed(value: Element) -> Element {
    if value.dtype() == DType::Bool {
        -value
    } else {
        value
    }
}

/// `predicate` is the number that `arith.cmpf` or `arith.cmpi` gives it.
pub(super) fn compare(predicate: i64, a: Element, b: Element) -> Element {
    let ordered = |relation, a: Element, b: Element| match relation {
        0 => a.equals(b),
        1 => a.greater(b),
        2 => a.at_least(b),
        3 => a.less(b),
        4 => a.at_most(b),
        _ => a.less(b) | a.greater(b),
    };
    let is_unordered = a.is_nan() | b.is_nan();
    match (a.dtype().is_float(), predicate) {
        (true, 0) => false.into(),
        (true, 1..=6) => ordered(predicate - 1, a, b),
        (true, 7) => !is_unordered,
        // Each is the opposite of an ordered relation.
        (true, 8..=12) => !ordered(13 - predicate, a, b),
        (true, 13) => a.differs(b),
        (true, 14) => is_unordered,
        (true, _) => true.into(),
        (false, 0) => a.equals(b),
        (false, 1) => a.differs(b),
        (false, 2..=5) => ordered(predicate % 4 + 1, signed(a), signed(b)),
        (false, _) => {
            let (a, b) = both_unsigned(a, b);
            ordered(predicate % 4 + 1, a, b)
        }
    }
}

/// The caller converts the result to `dtype`.
fn unary(name: &str, x: Element, dtype: DType) -> Option<Element> {
    use UnaryOp::*;
    let op = match name.split_once('.')?.1 {
        "extf" | "truncf" | "fptosi" => return Some(x),
        "trunci" | "index_cast" | "index_castui" if dtype == DType::Bool => return Some(x & 1),
        "trunci" | "extsi" | "sitofp" | "index_cast" => return Some(signed(x)),
        "index_castui" if x.as_index().is_some() && dtype == DType::I64 => return Some(x),
        "extui" | "uitofp" | "index_castui" => return Some(unsigned(x)),
        "fptoui" => return Some(x.to(DType::U64)),
        "bitcast" => return Some(x.bitcast(dtype)),
        "rsqrt" => return Some(1.0 / x.sqrt()),
        "exp2" => return Some(Element::from(2.0).powf(x)),
        "isnan" => return Some(x.is_nan()),
        "isinf" => return Some(x.abs().equals(f64::INFINITY)),
        "isfinite" => return Some(x.abs().less(f64::INFINITY)),
        "round" => {
            let is_away = (x - x.trunc()).abs().at_least(0.5);
            return Some(is_away.select(x.abs().ceil().copysign(x), x.trunc()));
        }
        "negf" => Negate,
        "absf" | "absi" => Abs,
        "floor" => Floor,
        "ceil" => Ceil,
        "trunc" => Trunc,
        "roundeven" => RoundEven,
        // The rest are spelled as ours are.
        other => [
            Sqrt, Exp, Expm1, Log, Log1p, Log2, Log10, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh,
            Tanh, Asinh, Acosh, Atanh, Erf, Erfc,
        ]
        .into_iter()
        .find(|op| format!("{op:?}").eq_ignore_ascii_case(other))?,
    };
    Some(Element::unary(op, x))
}
