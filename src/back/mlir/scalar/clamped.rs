//! Conversions of clamped floats to integers, which is how every quantiser ends.
//!
//! In general a float goes through 64 bits, and few CPUs do that to a vector.

use opsmith_runtime::DType;

use super::{Code, Value};
use crate::loops::{BinaryOp, Element, Kind, Number};

/// `value`, held between constants that fit 32 bits.
pub(super) struct Clamped {
    pub value: Element,
    pub bounds: [f64; 2],
}

impl Clamped {
    fn of(element: Element) -> Option<Self> {
        let Kind::Binary(BinaryOp::Min, raised, high) = element.kind() else {
            return None;
        };
        let Kind::Binary(BinaryOp::Max, value, low) = raised.kind() else {
            return None;
        };
        let value = match value.kind() {
            // No integer shows the sign of a zero.
            Kind::Binary(BinaryOp::Add, value, zero) if zero.as_f64() == Some(0.0) => value,
            _ => value,
        };
        let bounds = [low.as_f64()?, high.as_f64()?];
        let fits = bounds.iter().all(|it| it.abs() <= f64::from(1 << 30));
        (fits && element.dtype().is_float()).then_some(Self { value, bounds })
    }

    /// What `operand` is as an `I32`, if that converts to the same `dtype`.
    pub(super) fn cast(operand: Element, dtype: DType) -> Option<Self> {
        let is_short = |dtype: DType| dtype.is_integer() && dtype.size() <= 4;
        let holds = |&bound: &f64| {
            Number::from_integer(operand.dtype(), bound as i64).integer() == bound as i64
        };
        match operand.kind() {
            Kind::Cast(inner) if is_short(operand.dtype()) => {
                Self::of(inner).filter(|it| it.bounds.iter().all(holds))
            }
            _ => Self::of(operand).filter(|_| is_short(dtype)),
        }
    }
}

impl Code {
    /// `value` within `bounds`, as an `I32`. A NaN gives zero, as the low bits of `i64::MIN` do.
    pub(super) fn clamp_to_integer(&mut self, value: Value, bounds: [f64; 2]) -> Value {
        let [low, high, zero] = [bounds[0], bounds[1], 0.0].map(|it| self.float(value.ty, it));
        let is_above = self.test("ogt", value, low);
        let raised = self.select(is_above, value, low);
        let is_below = self.test("olt", raised, high);
        let mut inside = self.select(is_below, raised, high);
        if bounds[0].min(bounds[1]) != 0.0 {
            let is_nan = self.test("uno", value, value);
            inside = self.select(is_nan, zero, inside);
        }
        self.convert("fptosi", inside, DType::I32)
    }
}
