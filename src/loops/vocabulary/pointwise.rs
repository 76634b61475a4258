//! Type promotion, and the frame that a `pointwise:` entry runs in.

use opsmith_runtime::{Category, DType};

use super::{Tensor, Value, broadcast_shapes, default_float, map};
use crate::loops::{Dims, Element, refuse};

/// The `dtype:` of a pointwise entry: what it computes in, and what it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Promotion {
    /// `common`, the default: the operands' [`result_type`].
    Common,
    /// `int_to_float`: as `Common`, but integers and bools become the default float.
    IntToFloat,
    /// `float`: as `Common`, but integers and bools are refused.
    Float,
    /// `bool_to_int`: as `Common`, but bools become i64.
    #[allow(dead_code, reason = "an extension's entry may ask for it")]
    BoolToInt,
    /// `bool`: computes as `Common` and returns bools.
    Bool,
}

/// `torch.result_type`: tensors outrank 0-d tensors, which outrank numbers, unless the lower tier
/// is of a higher category. Absent optional values are skipped.
pub(crate) fn result_type(operands: &[Value]) -> DType {
    let mut tiers: [Option<DType>; 3] = [None; 3];
    let of_number = |number: Element| match number.dtype().category() {
        Category::Bool => DType::Bool,
        Category::Float => default_float(),
        Category::Complex => default_float().complex(),
        Category::Integer => DType::I64,
    };
    for operand in operands {
        let (tier, dtype) = match operand {
            Value::Scalar(number) => (2, of_number(*number)),
            Value::Tensor(tensor) => match tensor.wrapped_number() {
                Some(number) => (2, of_number(number)),
                None => (usize::from(tensor.rank() == 0), tensor.dtype()),
            },
            _ => continue,
        };
        tiers[tier] = Some(tiers[tier].map_or(dtype, |known| known.promote(dtype)));
    }
    let outrank = |high: DType, low: DType| match low.category() > high.category() {
        true if low.is_complex() && high.is_float() => high.complex(),
        true => low,
        false => high,
    };
    tiers
        .into_iter()
        .flatten()
        .reduce(outrank)
        .unwrap_or(default_float())
}

/// One point of a pointwise op.
pub(crate) struct Pointwise {
    rule: Promotion,
    common: DType,
    shape: Dims,
    index: Dims,
}

impl Pointwise {
    /// Maps `element` over the broadcast shape of `promoted` and `others`. The dtype comes from
    /// `promoted` alone, but stays real if `element` makes a real number of complex ones.
    pub(crate) fn map(
        rule: Promotion,
        promoted: &[Value],
        others: &[Value],
        element: impl FnOnce(&Self) -> Element,
    ) -> Tensor {
        let common = match (rule, result_type(promoted)) {
            (Promotion::IntToFloat, dtype) if !dtype.is_inexact() => default_float(),
            (Promotion::Float, dtype) if !dtype.is_inexact() => {
                refuse!("expected floats, found {dtype}")
            }
            (Promotion::BoolToInt, DType::Bool) => DType::I64,
            (_, dtype) => dtype,
        };
        let shape =
            broadcast_shapes(
                promoted
                    .iter()
                    .chain(others)
                    .filter_map(|operand| match operand {
                        Value::Tensor(tensor) => Some(tensor.shape()),
                        _ => None,
                    }),
            );
        map(shape, |index| {
            let value = element(&Self {
                rule,
                common,
                shape,
                index,
            });
            value.to(match rule {
                Promotion::Bool => DType::Bool,
                _ if !value.dtype().is_complex() => common.part(),
                _ => common,
            })
        })
    }

    /// The promoted dtype, before 16-bit floats are widened.
    pub(crate) fn common(&self) -> DType {
        self.common
    }

    /// A promoted tensor's element, in the dtype that the op computes in.
    pub(crate) fn promoted(&self, tensor: Tensor) -> Element {
        match tensor.wrapped_number() {
            Some(number) => self.number(number),
            None => self.own(tensor).to(self.common).to(self.common.opmath()),
        }
    }

    /// A `Scalar` argument, in the dtype that the op computes in. Only a comparison first rounds
    /// it to a 16-bit float, so that `x == 0.1` can hold.
    pub(crate) fn number(&self, number: Element) -> Element {
        let rounded = if self.rule == Promotion::Bool {
            number.to(self.common)
        } else {
            number
        };
        rounded.to(self.common.opmath())
    }

    /// The element of a tensor that takes no part in promotion, such as a mask.
    pub(crate) fn own(&self, tensor: Tensor) -> Element {
        tensor.at_broadcast(self.index, self.shape)
    }
}
