//! Conversions between f32 and the 8-bit floats, which are printed as their bits.
//!
//! They compute what [`Float8`] does, in integers, because no target converts them all.

use opsmith_runtime::DType::{self, F32, I32, U8};
use opsmith_runtime::Float8;

use super::{Code, Type, Value};
use crate::loops::UnaryOp;

impl Code {
    fn by(&mut self, op: &str, value: Value, constant: impl Into<i64>) -> Value {
        let constant = self.integer(value.ty, constant.into());
        self.simple(&format!("arith.{op}"), value, constant)
    }

    /// `then` where `value` relates to `constant` as `predicate` says, else `otherwise`.
    fn unless(
        &mut self,
        otherwise: Value,
        (value, predicate, constant): (Value, &str, u8),
        then: Value,
    ) -> Value {
        let constant = self.integer(value.ty, constant.into());
        let holds = self.test(predicate, value, constant);
        self.select(holds, then, otherwise)
    }

    pub(super) fn widen_float8(&mut self, value: Value, format: Float8) -> Value {
        let code = self.cast(
            Value {
                ty: value.ty.with(U8),
                ..value
            },
            I32,
        );
        let (magnitude, sign) = (self.by("andi", code, 0x7f), self.by("andi", code, 0x80));
        let moved = self.by("shli", magnitude, 23 - format.mantissa);
        let normal = self.by("addi", moved, (127 - format.bias) << 23);
        let units = self.cast(magnitude, F32);
        let least = self.float(units.ty, format.least().into());
        let small = self.simple("arith.mulf", units, least);
        let small = self.bitcast(small, I32);
        let [nan, infinity] =
            [f32::NAN, f32::INFINITY].map(|it| self.integer(code.ty, it.to_bits().into()));
        let mut bits = self.unless(normal, (magnitude, "slt", 1 << format.mantissa), small);
        bits = match format.has_negative_zero {
            true => self.unless(bits, (magnitude, "sgt", format.greatest), nan),
            false => self.unless(bits, (code, "eq", format.nan()), nan),
        };
        if format.has_infinity {
            bits = self.unless(bits, (magnitude, "eq", format.greatest + 1), infinity);
        }
        let sign = self.by("shli", sign, 24);
        let bits = self.simple("arith.ori", bits, sign);
        self.bitcast(bits, F32)
    }

    pub(super) fn round_to_float8(&mut self, value: Value, to: DType, format: Float8) -> Value {
        let (bits, dropped) = (self.bitcast(value, I32), 23 - format.mantissa);
        let magnitude = self.by("andi", bits, i32::MAX);
        let rebiased = self.by("subi", magnitude, (127 - format.bias) << 23);
        let kept = self.by("shrui", rebiased, dropped);
        let odd = self.by("andi", kept, 1);
        let biased = self.by("addi", rebiased, (1 << (dropped - 1)) - 1);
        let biased = self.simple("arith.addi", biased, odd);
        let normal = self.by("shrui", biased, dropped);

        let first_normal = f64::from(1 << format.mantissa);
        let [inverse, limit] =
            [f64::from(format.least()).recip(), first_normal].map(|it| self.float(value.ty, it));
        let size = self.unary(UnaryOp::Abs, value);
        let units = self.simple("arith.mulf", size, inverse);
        let is_small = self.test("olt", units, limit);
        let units = self.unary(UnaryOp::RoundEven, units);
        let small = self.clamp_to_integer(units, [0.0, first_normal]);
        let rounded = self.select(is_small, small, normal);

        let [beyond, nan, zero] =
            [format.overflow(), format.nan(), 0].map(|it| self.integer(bits.ty, it.into()));
        let code = self.unless(rounded, (rounded, "sgt", format.greatest), beyond);
        let is_nan = self.test("uno", value, value);
        let code = self.select(is_nan, nan, code);
        let top = self.by("shrui", bits, 24);
        let mut sign = self.by("andi", top, 0x80);
        if !format.has_negative_zero {
            sign = self.unless(sign, (code, "eq", 0), zero);
        }
        let code = self.simple("arith.ori", code, sign);
        let byte = self.cast(code, U8);
        Value {
            ty: Type {
                dtype: to,
                ..byte.ty
            },
            ..byte
        }
    }
}
