//! The circular functions in f64.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, PI, SQRT_2, TAU};

use opsmith_runtime::DType::{F64, I64, U64};

use super::series::{factorial, integer, leading, series};
use crate::loops::{Element, UnaryOp};

/// What `FRAC_PI_2` lacks, and what that lacks.
const HALF_PI_LOW: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// The binary digits of `1 / 2π`, from 64 places before the point.
const TURNS_PER_RADIAN: [u64; 20] = [
    0,
    0x28be_60db_9391_054a,
    0x7f09_d5f4_7d4d_3770,
    0x36d8_a566_4f10_e410,
    0x7f94_58ea_f7ae_f158,
    0x6dc9_1b8e_9093_74b8,
    0x0192_4bba_8274_6487,
    0x3f87_7ac7_2c4a_69cf,
    0xba20_8d7d_4bae_d121,
    0x3a67_1c09_ad17_df90,
    0x4e64_758e_60d4_ce7d,
    0x2721_17e2_ef7e_4a0e,
    0xc7fe_25ff_f781_6603,
    0xfbcb_c462_d682_9b47,
    0xdb4d_9fb3_c9f2_c26d,
    0xd3d1_8fd9_a797_fa8b,
    0x5d49_eeb1_faf9_7c5e,
    0xcf41_ce7d_e294_a4ba,
    0x9afe_d7ec_47e3_5742,
    0x1580_cc11_bf1e_daea,
];

/// Whether `x` is finite, but too large for [`of_moderate_angle`].
pub(super) fn is_huge(x: Element) -> Element {
    x.abs().greater(2f64.powi(20)) & x.abs().less(f64::INFINITY)
}

/// `op` is the sine, the cosine or the tangent.
pub(super) fn of_moderate_angle(op: UnaryOp, x: Element) -> Element {
    circular(op, x, reduce_moderate(x))
}

pub(super) fn of_any_angle(op: UnaryOp, x: Element) -> Element {
    circular(op, x, reduce(x))
}

/// `x` as a whole number of quarter turns, of which only the last two bits count, and the rest.
fn reduce_moderate(x: Element) -> (Element, Element) {
    let quarters = (x * FRAC_2_PI).round_even();
    // Each part is short enough for its product with `quarters` to be exact.
    let [first, third] = [FRAC_PI_2, HALF_PI_LOW[0]].map(|part| leading(part, 26));
    let last = (HALF_PI_LOW[0] - third) + HALF_PI_LOW[1];
    let parts = [first, FRAC_PI_2 - first, third, last];
    let rest = parts.iter().fold(x, |rest, &part| rest - quarters * part);
    (integer(quarters), rest)
}

fn reduce(x: Element) -> (Element, Element) {
    let ((quarters, rest), is_huge) = (reduce_moderate(x), is_huge(x));
    let (far_quarters, far_rest) = reduce_huge(x.abs());
    let is_negative = x.less(0.0);
    (
        is_huge.guard(is_negative.select(-far_quarters, far_quarters), quarters),
        is_huge.guard(is_negative.select(-far_rest, far_rest), rest),
    )
}

/// The high 64 bits of a product of two `U64`s.
fn multiply_high(a: Element, b: Element) -> Element {
    const LOW: i64 = 0xffff_ffff;
    let middle = (a >> 32) * (b & LOW) + (((a & LOW) * (b & LOW)) >> 32);
    let other = (a & LOW) * (b >> 32) + (middle & LOW);
    (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32)
}

/// Payne and Hanek's reduction: only 192 digits of `1 / 2π` matter to the fraction of a turn.
fn reduce_huge(x: Element) -> (Element, Element) {
    let bits = x.bitcast(U64);
    let mantissa = (bits & ((1_i64 << 52) - 1)) | (1_i64 << 52);
    let start = (bits >> 52) - (1075 - 64);
    let word = |offset: usize| {
        let words = TURNS_PER_RADIAN[offset..].iter().take(17).enumerate();
        words.fold(Element::zero(U64), |found, (position, &word)| {
            (start >> 6).equals(position).select(word as i64, found)
        })
    };
    let [first, second, third] =
        [0, 1, 2].map(|n| word(n) << (start & 63) | word(n + 1) >> 1 >> (63 - (start & 63)));
    let low = mantissa * second + multiply_high(mantissa, third);
    let carry = low.less(mantissa * second).to(U64);
    // The low word is read as signed below, so its sign bit is carried too.
    let high = mantissa * first + multiply_high(mantissa, second) + carry + (low >> 63);
    let quarters = (high + (1_i64 << 61)) >> 62;
    let [high, low] = [high - (quarters << 62), low].map(|word| word.bitcast(I64).to(F64));
    let rest = (low * 2f64.powi(-64) + high) * (TAU * 2f64.powi(-64));
    (quarters.to(I64), rest)
}

/// The sine and the cosine, for `|x| <= π/4`.
fn near_zero(x: Element) -> [Element; 2] {
    let tail = |first: i32| series(x * x, 8, |n| -(-1f64).powi(n) / factorial(2 * n + first));
    [tail(3) * (x * x) * x + x, tail(2) * (x * x) + 1.0]
}

fn circular(op: UnaryOp, x: Element, (quarters, rest): (Element, Element)) -> Element {
    let [sine, cosine] = near_zero(rest);
    let sine_at = |quarters: Element| {
        let value = (quarters & 1).equals(0).select(sine, cosine);
        (quarters & 2).equals(0).select(value, -value)
    };
    let is_even = (quarters & 1).equals(0);
    let odd_function = match op {
        UnaryOp::Cos => return sine_at(quarters + 1),
        UnaryOp::Tan => is_even.select(sine, -cosine) / is_even.select(cosine, sine),
        _ => sine_at(quarters),
    };
    x.equals(0.0).select(x, odd_function)
}

/// C's `atan2`.
pub(super) fn angle(y: Element, x: Element) -> Element {
    let (low, high) = (x.abs().minimum(y.abs()), x.abs().maximum(y.abs()));
    let ratio = (high.equals(0.0)).select(0.0, low.equals(high).select(1.0, low / high));
    let is_turned = ratio.greater(SQRT_2 - 1.0);
    let small = is_turned.select((ratio - 1.0) / (ratio + 1.0), ratio);
    let square = small * small;
    let tail = series(square, 20, |n| -(-1f64).powi(n) / f64::from(2 * n + 3));
    let eighth = tail * square * small + small;
    let eighth = is_turned.select(eighth + FRAC_PI_4, eighth);
    let quarter = y.abs().greater(x.abs()).select(FRAC_PI_2 - eighth, eighth);
    let half = x.bitcast(I64).less(0).select(PI - quarter, quarter);
    half.copysign(y)
}
