//! The inputs and outputs of a model, as its caller sees them.

use std::fmt;

use crate::DType;

/// The size of one dimension.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Size {
    /// The same in every call.
    Fixed(usize),
    /// Known only when the model runs.
    #[non_exhaustive]
    Dynamic {
        /// The size in terms of the model's symbols, such as `2*s0`. Equal text means equal sizes.
        formula: String,
        /// The least that it can be.
        min: usize,
        /// The most that it can be.
        max: usize,
    },
}

/// The name and type of an input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorSpec {
    /// The model's own name for an input, or `output_0`, `output_1` and so on.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// The size of each dimension.
    pub shape: Vec<Size>,
}

/// What a model takes and gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signature {
    /// The tensors that a call must pass, in order.
    pub inputs: Vec<TensorSpec>,
    /// The tensors that a call returns, in order.
    pub outputs: Vec<TensorSpec>,
    /// The positions of the inputs that the model writes to.
    pub written: Vec<usize>,
    /// Whether the model draws random numbers.
    pub random: bool,
}

#[cfg(feature = "mlir")]
impl Signature {
    /// Refuses a call with `given` inputs, unless the model takes that many.
    pub(crate) fn check_count(&self, given: usize) -> crate::Result<()> {
        if given != self.inputs.len() {
            let expected: Vec<_> = self.inputs.iter().map(TensorSpec::to_string).collect();
            let (count, expected) = (expected.len(), expected.join("; "));
            crate::error::bail!("the model takes {count} inputs ({expected}), but got {given}");
        }
        Ok(())
    }
}

impl TensorSpec {
    /// The shape, if no size is dynamic.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        let fixed = |size: &Size| match size {
            Size::Fixed(size) => Some(*size),
            Size::Dynamic { .. } => None,
        };
        self.shape.iter().map(fixed).collect()
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(formatter),
            Self::Dynamic { formula, .. } => formula.fmt(formatter),
        }
    }
}

/// Prints, for example, `x: float32[s0, 4]`.
impl fmt::Display for TensorSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.shape.iter().map(Size::to_string).collect();
        let name = self.name.escape_debug();
        write!(formatter, "{name}: {}[{}]", self.dtype, sizes.join(", "))
    }
}
