//! Conversions, from the few that TOSA has. Its integers are signed, and it rounds floats to nearest.

use opsmith_runtime::DType::{self, Bool, F32, I8, I16, I32, I64, U8, U16, U32, U64};

use super::super::arrays::{Array, Writer};

/// TOSA's own conversion.
pub(super) fn direct(writer: &mut Writer, operand: Array, dtype: DType) -> Array {
    match operand.ty.dtype == dtype {
        true => operand,
        false => writer.op("tosa.cast", &[operand], "", operand.read_as(dtype).ty),
    }
}

/// The signed type that holds the bits of `dtype`.
fn signed(dtype: DType) -> DType {
    match dtype {
        U8 => I8,
        U16 => I16,
        U32 => I32,
        U64 => I64,
        _ => dtype,
    }
}

pub(super) fn cast(writer: &mut Writer, operand: Array, dtype: DType) -> Array {
    let from = operand.ty.dtype;
    let by_way_of = |writer: &mut Writer, middle: DType| {
        let middle = cast(writer, operand, middle);
        cast(writer, middle, dtype)
    };
    match (from, dtype) {
        (U64, _) | (_, U64) if from.is_float() || dtype.is_float() => {
            writer.lacks(format_args!("conversion of {from} to {dtype}"))
        }
        _ if signed(from) == signed(dtype) => operand.read_as(dtype),
        (_, U8 | U16 | U32 | U64) => cast(writer, operand, signed(dtype)).read_as(dtype),
        (U8 | U16 | U32 | U64, _) if dtype.is_integer() && dtype.size() < from.size() => {
            cast(writer, operand.read_as(signed(from)), dtype)
        }
        (U8 | U16 | U32, _) => {
            let wider = if from == U32 { I64 } else { I32 };
            let extended = cast(writer, operand.read_as(signed(from)), wider);
            let value = writer.each(extended, |it| it & ((1_i64 << from.bits()) - 1));
            cast(writer, value, dtype)
        }
        (F32, I32) => {
            let whole = writer.each(operand, |it| it.trunc());
            direct(writer, whole, I32)
        }
        // Each part is exact as a float, and fits 32 bits.
        (F32, I64) => writer.each(operand, |mut rest| {
            let parts = [42, 21, 0].map(|shift: i32| {
                let part = (rest * 2f64.powi(-shift)).to(I32);
                rest = rest - part.to(F32) * 2f64.powi(shift);
                part.to(I64) << shift
            });
            parts[0] + parts[1] + parts[2]
        }),
        // The low part has a sign, so that what fits 32 bits is rounded only once.
        (I64, F32) => writer.each(operand, |whole| {
            let low = whole.to(I32);
            let high = ((whole >> 1) - (low.to(I64) >> 1)) >> 31;
            let [upper, lower] = [high >> 16, high & 0xffff].map(|it| it.to(I32).to(F32));
            (upper * 65536.0 + lower) * 2f64.powi(32) + low.to(F32)
        }),
        (Bool, F32 | I64) | (I8 | I16, I64) | (I64, I8 | I16) => by_way_of(writer, I32),
        _ => direct(writer, operand, dtype),
    }
}
