//! Numbers as the bits of a dtype, and floats as MLIR spells them.

use half::{bf16, f16};
use opsmith_runtime::{DType, Encoding};

/// The value of a float's bits.
pub(super) fn float(bits: u64, dtype: DType) -> f64 {
    match dtype.encoding() {
        Encoding::F8(format) => format.decode(bits as u8).into(),
        Encoding::F16 => f16::from_bits(bits as u16).into(),
        Encoding::BF16 => bf16::from_bits(bits as u16).into(),
        Encoding::F32 => f32::from_bits(bits as u32).into(),
        Encoding::F64
        | Encoding::Complex
        | Encoding::Bool
        | Encoding::Unsigned
        | Encoding::Signed => f64::from_bits(bits),
    }
}

/// The bits of the float nearest to `value`.
pub(super) fn float_bits(value: f64, dtype: DType) -> u64 {
    match dtype.encoding() {
        Encoding::F8(format) => format.encode(round_to_odd(value)).into(),
        Encoding::F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
        Encoding::BF16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
        Encoding::F32 => (value as f32).to_bits().into(),
        Encoding::F64
        | Encoding::Complex
        | Encoding::Bool
        | Encoding::Unsigned
        | Encoding::Signed => value.to_bits(),
    }
}

/// Narrows so that rounding once more, to fewer bits, is as good as rounding only once.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if !nearest.is_finite() || f64::from(nearest) == value {
        return nearest;
    }
    let rounded_up = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(rounded_up)) | 1)
}

/// The value of an integer's bits. A `u64` past `i64::MAX` wraps.
pub(super) fn integer(bits: u64, dtype: DType) -> i64 {
    let spare = 64 - dtype.bits();
    match dtype.is_signed() {
        true => (bits << spare) as i64 >> spare,
        false => (bits << spare >> spare) as i64,
    }
}

/// The leading decimal digits of a finite `value`, less trailing zeros, and the power of ten of the
/// first. LLVM cuts the exact expansion short before it rounds, and value names show the result.
fn digits(value: f64, precision: usize) -> (String, i32) {
    if value == 0.0 {
        return ("0".into(), 0);
    }
    let exact = format!("{:.40e}", value.abs());
    let (mantissa, power) = exact.split_once('e').expect("the format has an exponent");
    let mut power: i32 = power.parse().expect("the exponent is a number");

    // LLVM's expansion is the integer `value * 10^places`.
    let (fraction, biased) = (
        value.to_bits() & ((1 << 52) - 1),
        (value.to_bits() >> 52) & 0x7ff,
    );
    let significand = fraction | (u64::from(biased != 0) << 52);
    let places = (1075 - biased.max(1) as i32 - significand.trailing_zeros() as i32).max(0);
    let bits = (value.abs().log2() + f64::from(places) * 10_f64.log2()).floor() as i32 + 1;
    let needed = (precision as i32 * 196 + 58) / 59;
    let kept = power + 1 + places - (bits - needed).max(0) * 59 / 196;

    let all = mantissa.bytes().filter(u8::is_ascii_digit);
    let mut digits: Vec<u8> = all.take(kept.max(1) as usize).collect();
    let round_up = digits.get(precision).is_some_and(|&digit| digit >= b'5');
    digits.truncate(precision);
    let dropped = if round_up { b'9' } else { b'0' };
    while digits.pop_if(|digit| *digit == dropped).is_some() {}
    match digits.last_mut() {
        Some(last) => *last += u8::from(round_up),
        None => (digits, power) = (vec![b'1'], power + 1),
    }
    (digits.into_iter().map(char::from).collect(), power)
}

/// `1.500000e+00`: six digits of a finite `value`.
pub(super) fn short_float(value: f64) -> String {
    let sign = if value.is_sign_negative() { "-" } else { "" };
    let (digits, power) = digits(value, 6);
    format!("{sign}{}.{:0<6}e{power:+03}", &digits[..1], &digits[1..])
}

/// Every digit that `dtype` needs, unless the text would look like an integer.
fn long_float(value: f64, dtype: DType) -> Option<String> {
    let precision = if dtype == DType::F64 { 17 } else { 9 };
    let sign = if value.is_sign_negative() { "-" } else { "" };
    let (digits, power) = digits(value, precision);
    let zeros = power + 1 - digits.len() as i32;
    if power < -3 || zeros > 3 || (zeros >= 0 && power >= precision as i32) {
        return Some(format!(
            "{sign}{}.{:0<1}E{power:+}",
            &digits[..1],
            &digits[1..]
        ));
    }
    match usize::try_from(power) {
        _ if zeros >= 0 => None,
        Ok(point) => Some(format!(
            "{sign}{}.{}",
            &digits[..=point],
            &digits[point + 1..]
        )),
        Err(_) => Some(format!(
            "{sign}0.{}{digits}",
            "0".repeat((-power - 1) as usize)
        )),
    }
}

/// The shortest of MLIR's three spellings that reads back to the same bits.
pub(super) fn float_text(bits: u64, dtype: DType) -> String {
    let value = float(bits, dtype);
    let reads_back = |text: &String| {
        text.parse()
            .is_ok_and(|read| float_bits(read, dtype) == bits)
    };
    let decimal = || {
        let short = Some(short_float(value)).filter(reads_back);
        short.or_else(|| long_float(value, dtype).filter(reads_back))
    };
    (value.is_finite().then(decimal).flatten()).unwrap_or_else(|| format!("0x{bits:X}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_spelt_as_mlir_spells_them() {
        for (value, text) in [
            (1.0, "1.000000e+00"),
            (-0.0, "-0.000000e+00"),
            (0.3, "3.000000e-01"),
            (1e300, "1.000000e+300"),
            (1e-5, "1.000000e-05"),
            (1e-6, "9.9999999999999995E-7"),
            (1e-12, "9.9999999999999998E-13"),
            (0.001234567891234, "0.001234567891234"),
            (f32::MAX.into(), "3.4028234663852886E+38"),
            (123456789.0, "0x419D6F3454000000"),
            (f64::INFINITY, "0x7FF0000000000000"),
        ] {
            assert_eq!(float_text(f64::to_bits(value), DType::F64), text);
        }
        let text = |value, dtype| float_text(float_bits(value, dtype), dtype);
        assert_eq!(text(0.123456789, DType::F32), "0.123456791");
        assert_eq!(text(0.1, DType::F16), "9.997550e-02");
    }

    #[test]
    fn narrowing_rounds_once() {
        let just_past_a_tie = 1.0 + 2_f64.powi(-11) + 2_f64.powi(-40);
        assert_eq!(float_bits(just_past_a_tie, DType::F16), 0x3C01);
    }
}
