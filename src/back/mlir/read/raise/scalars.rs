//! The ops that give scalars. An integer without a sign is held as a signed one.

use melior::ir::RegionLike;
use melior::ir::operation::OperationLike;
use opsmith_runtime::{DType, Result, bail, error};

use super::attributes::{integers, result_type, scalar_constant};
use super::{Held, Op, Reader, name};
use crate::back::mlir::instance::string_attribute;
use crate::loops::{BinaryOp, Dims, Element, UnaryOp};

impl Reader<'_> {
    pub(super) fn scalar_operation(
        &mut self,
        op: Op<'_>,
        operands: &[Held],
    ) -> Result<Vec<Element>> {
        let name = name(op);
        let scalars = |held: &[Held]| {
            held.iter()
                .map(|each| each.scalar())
                .collect::<Result<Vec<_>>>()
        };
        let value = match (name.as_str(), operands) {
            ("cf.assert", [condition]) => {
                let text = string_attribute(op, "msg").unwrap_or_default();
                self.require(condition.scalar()?, &format!("assertion failed: {text}"))?;
                return Ok(Vec::new());
            }
            ("scf.if", [condition]) => return self.branch(op, condition.scalar()?),
            ("arith.constant", []) => scalar_constant(op, result_type(op)?.dtype)?,
            ("linalg.index", []) => {
                let loops = self.loops.as_deref().unwrap_or_default();
                loops[integers(op, "dim")?[0] as usize].index().into()
            }
            ("tensor.dim", [tensor, axis]) => {
                let (shape, axis) = (self.shape(tensor.tensor()?), axis.scalar()?);
                self.require(axis.within(shape.len()), "the dimension is out of range")?;
                let choose = |rest, (position, &size)| axis.equals(position).select(size, rest);
                shape.iter().enumerate().fold(Element::from(0), choose)
            }
            ("tensor.extract", [tensor, index @ ..]) => {
                let index: Dims = scalars(index)?.into_iter().map(Element::to_index).collect();
                let tensor = tensor.tensor()?;
                self.require(index.inside(self.shape(tensor)), "out-of-bounds access")?;
                self.load(tensor, index)
            }
            _ if op.result_count() != 1 || op.region_count() > 0 => {
                bail!("this op is not supported on a GPU")
            }
            (name, _) => {
                let (operands, dtype) = (scalars(operands)?, result_type(op)?.dtype);
                let value = match (name, &operands[..]) {
                    ("arith.cmpi" | "arith.cmpf", &[a, b]) => {
                        Some(compare(integers(op, "predicate")?[0], a, b))
                    }
                    ("arith.select", &[condition, a, b]) => Some(condition.select(a, b)),
                    ("math.fma", &[a, b, c]) => Some(a * b + c),
                    ("arith.truncf", _) if op.has_attribute("roundingmode") => None,
                    (_, &[a]) => unary(name, a, dtype),
                    (_, &[a, b]) => self.binary(name, a, b)?,
                    _ => None,
                };
                value
                    .ok_or_else(|| error!("this op is not supported on a GPU"))?
                    .to(dtype)
            }
        };
        Ok(vec![value])
    }

    fn branch(&mut self, op: Op<'_>, condition: Element) -> Result<Vec<Element>> {
        let (outer, loops) = (self.reached, self.loops.clone().unwrap_or_default());
        let mut results = [Vec::new(), Vec::new()];
        for (number, taken) in [condition, !condition].into_iter().enumerate() {
            if op
                .region(number)
                .is_ok_and(|region| region.first_block().is_some())
            {
                self.reached = outer.guard(taken, false);
                results[number] = self.body(op, number, &loops, &[])?;
            }
        }
        self.reached = outer;
        let choose = |(&then, &otherwise): (&Element, &Element)| {
            condition.guard(
                then,
                (!condition).guard(otherwise, Element::zero(then.dtype())),
            )
        };
        Ok(results[0].iter().zip(&results[1]).map(choose).collect())
    }

    fn binary(&mut self, name: &str, a: Element, b: Element) -> Result<Option<Element>> {
        use BinaryOp::*;
        let name = name.split_once('.').map_or(name, |(_, name)| name);
        let (a, b) = match name {
            "andi" | "ori" | "xori" => (a, b),
            "addi" | "subi" if a.dtype() == DType::Bool => return Ok(Some(a ^ b)),
            _ if name.ends_with("ui") => (unsigned(a), unsigned(b)),
            _ if a.dtype() == DType::Bool => return Ok(None),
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
            )?;
        }
        let op = match name {
            "addf" | "addi" => Add,
            "subf" | "subi" => Subtract,
            "mulf" | "muli" => Multiply,
            "divf" | "divsi" | "divui" => Divide,
            "remf" | "remsi" | "remui" => Remainder,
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
            "minnumf" => return Ok(Some((b.less(a) | a.is_nan()).select(b, a))),
            "maxnumf" => return Ok(Some((b.greater(a) | a.is_nan()).select(b, a))),
            "fpowi" => return Ok(Some(a.to(DType::F64).powf(signed(b).to(DType::F64)))),
            "floordivsi" => return Ok(Some(a.floor_divide(b))),
            "ceildivsi" | "ceildivui" => {
                let is_short = (a % b).differs(0) & !(a.less(0) ^ b.less(0));
                return Ok(Some(is_short.select(a / b + 1, a / b)));
            }
            _ => return Ok(None),
        };
        // A reduction is recognised by the accumulator on its left.
        let commutes = op.identity(a.dtype()).is_some() && b.uses().accumulator;
        Ok(Some(if commutes {
            Element::binary(op, b, a)
        } else {
            Element::binary(op, a, b)
        }))
    }
}

fn unsigned(value: Element) -> Element {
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
fn compare(predicate: i64, a: Element, b: Element) -> Element {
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
        (true, 8..=13) => is_unordered | ordered(predicate - 8, a, b),
        (true, 14) => is_unordered,
        (true, _) => true.into(),
        (false, 0) => a.equals(b),
        (false, 1) => a.differs(b),
        (false, 2..=5) => ordered(predicate % 4 + 1, signed(a), signed(b)),
        (false, _) => ordered(predicate % 4 + 1, unsigned(a), unsigned(b)),
    }
}

/// The caller converts the result to `dtype`.
fn unary(name: &str, x: Element, dtype: DType) -> Option<Element> {
    use UnaryOp::*;
    let op = match name.split_once('.')?.1 {
        "extf" | "truncf" | "fptosi" => return Some(x),
        "trunci" | "index_cast" | "index_castui" if dtype == DType::Bool => return Some(x & 1),
        "trunci" | "extsi" | "sitofp" | "index_cast" => return Some(signed(x)),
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
