//! The mathematical functions as plain arithmetic: a call to libm cannot be vectorised, and a GPU
//! has no libm.
//!
//! NaN, infinities, signed zeros and subnormal results are as libm has them. The tests state each
//! function's accuracy. Both rules replace an element itself, not its operands.

mod double;
mod series;
mod single;
mod trigonometry;

pub(crate) use single::scaled_erfc;

use opsmith_runtime::DType::{F32, F64};

use crate::loops::{BinaryOp, Element, Kind, UnaryOp};

/// For a CPU, which leaves to libm what is rare and long: huge angles and quotients, and `fmod` and
/// `pow` in f64.
pub(super) fn vectorised(element: Element) -> Element {
    use UnaryOp::{Cos, Sin, Tan};
    let dtype = element.dtype();
    single::expand(element).unwrap_or_else(|| match element.kind() {
        Kind::Unary(op @ (Sin | Cos | Tan), x) => {
            let value = trigonometry::of_moderate_angle(op, x.to(F64));
            trigonometry::is_huge(x).guard(element, value.to(dtype))
        }
        Kind::Unary(..) | Kind::Binary(BinaryOp::Atan2, ..) => double::expand(element),
        _ => element,
    })
}

/// For a GPU. No call is left.
pub(crate) fn without_libm(element: Element) -> Element {
    use UnaryOp::{Erf, Exp, Expm1, Log, Log1p, Log2, Tanh};
    match element.kind() {
        // These need neither f64 nor libm. The others are more accurate through f64.
        Kind::Unary(Exp | Expm1 | Log | Log1p | Log2 | Tanh | Erf, x) if x.dtype() == F32 => {
            vectorised(element)
        }
        _ => double::expand(element),
    }
}
