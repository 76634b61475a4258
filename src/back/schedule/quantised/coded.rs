//! Values of the form `(code - zero) * scale`, where the codes are bytes in memory.

use opsmith_runtime::DType::{self, F32, F64, I16, I32, I64};

use super::{Pass, is_byte};
use crate::loops::{BinaryOp, Element, Kind, Load, Number, Rewriter, TensorId, Uses, Variable};

#[derive(Clone, Copy)]
pub(super) struct Coded {
    pub codes: Load,
    /// An `I32` that the codes' dtype can hold.
    pub zero: Element,
    /// An `F32`.
    pub scale: Element,
}

impl Coded {
    pub(super) fn is_scaled(self) -> bool {
        self.scale.as_f64() != Some(1.0)
    }

    fn is_plain(self) -> bool {
        !self.is_scaled() && self.zero == Element::zero(I32)
    }

    pub(super) fn rewritten(self, mut rewriter: Rewriter<'_>) -> Self {
        Self {
            codes: Load {
                index: rewriter.dims(self.codes.index),
                ..self.codes
            },
            zero: rewriter.element(self.zero),
            scale: rewriter.element(self.scale),
        }
    }

    /// What the zero point and the scale depend on.
    pub(super) fn grid(self) -> Uses {
        Uses::of([self.zero, self.scale])
    }
}

/// Whether `dtype` holds the difference of two bytes exactly.
fn is_wide(dtype: DType) -> bool {
    matches!(dtype, I16 | I32 | I64 | F32 | F64)
}

impl Pass<'_> {
    pub(super) fn coded(&self, value: Element) -> Option<Coded> {
        let dtype = value.dtype();
        match value.kind() {
            Kind::Load(..) if is_byte(dtype) => Some(Coded {
                codes: value.as_load()?,
                zero: Element::zero(I32),
                scale: Element::from(1).to(F32),
            }),
            _ if !is_wide(dtype) => None,
            Kind::Load(tensor, index) => {
                let (axes, coded) = self.coded.get(&tensor)?;
                Some(coded.rewritten(Rewriter::new().with_variables(axes, index)))
            }
            Kind::Cast(inner) => {
                (self.coded(inner)).filter(|it| dtype.is_float() || !it.is_scaled())
            }
            Kind::Binary(BinaryOp::Subtract, codes, zero) => {
                let coded = self.coded(codes).filter(|it| it.is_plain())?;
                let zero = self.zero_point(zero, coded.codes.dtype)?;
                Some(Coded { zero, ..coded })
            }
            Kind::Binary(BinaryOp::Multiply, a, b) if dtype.is_float() => {
                [(a, b), (b, a)].into_iter().find_map(|(centred, scale)| {
                    let coded = self.coded(centred).filter(|it| !it.is_scaled())?;
                    let scale = scale.to(F32);
                    Some(Coded { scale, ..coded })
                })
            }
            _ => None,
        }
    }

    /// `value` as an `I32`, if it is sure to be one of the numbers of `dtype`.
    fn zero_point(&self, value: Element, dtype: DType) -> Option<Element> {
        let from = value.dtype();
        let fits =
            |number: Number| number.cast(from, dtype).cast(dtype, F64) == number.cast(from, F64);
        let is_code = match value.kind() {
            _ if from == dtype => true,
            Kind::Constant(number) => fits(number),
            Kind::Cast(inner) if is_wide(from) => return self.zero_point(inner, dtype),
            Kind::Load(tensor, _) if self.constants.contains_key(&tensor) => {
                let bytes = self.constants[&tensor].bytes();
                (0..)
                    .map_while(|at| Number::read(from, bytes, at))
                    .all(fits)
            }
            _ => {
                let coded = self.coded(value).filter(|it| it.is_plain())?;
                return (coded.codes.dtype == dtype).then(|| coded.codes.element().to(I32));
            }
        };
        is_code.then(|| value.to(I32))
    }

    pub(super) fn note_coded(&mut self, tensor: TensorId, axes: &[Variable], value: Element) {
        let coded = match value.kind() {
            _ if is_byte(value.dtype()) => None,
            Kind::Guard(inside, inner, fill) if fill.as_f64() == Some(0.0) => {
                self.padded(axes, inside, inner)
            }
            _ => self.coded(value),
        };
        (self.coded).extend(coded.map(|coded| (tensor, (axes.to_vec(), coded))));
    }

    /// A border of zeros is one of zero points around the codes.
    fn padded(&mut self, axes: &[Variable], inside: Element, inner: Element) -> Option<Coded> {
        let (coded, border) = (self.coded(inner)?, inside.uses());
        let grid = coded.grid().variables;
        let is_even = !border.variables.is_empty()
            && border.loads.is_empty()
            && border.variables.iter().all(|it| !grid.contains(it));
        is_even.then_some(())?;
        let value = inside.guard(coded.codes.element(), coded.zero.to(coded.codes.dtype));
        let codes = self.map(axes.to_vec(), value);
        Some(Coded { codes, ..coded })
    }
}
