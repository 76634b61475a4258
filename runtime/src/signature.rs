//! The inputs and outputs of a model, as its caller sees them.

use std::fmt;

use crate::bail;
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::Tensor;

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
    /// What the model itself calls an output. Only ONNX names them.
    pub own_name: Option<String>,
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
    /// The position of each output that is an input with some places changed, such as a cache with
    /// new rows, and that of the input. One memory may serve both: see [`Input::in_place`](crate::Input::in_place).
    /// Only a compiled model knows these.
    pub continued: Vec<(usize, usize)>,
    /// Whether the model draws random numbers.
    pub random: bool,
}

/// One of the ways to call a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The name that it was compiled under: `forward`, unless one was given.
    pub name: String,
    /// What it takes and gives.
    pub signature: Signature,
}

impl Size {
    #[doc(hidden)]
    pub fn dynamic(formula: String, min: usize, max: usize) -> Self {
        Self::Dynamic { formula, min, max }
    }
}

impl Entry {
    #[doc(hidden)]
    pub fn new(name: String, signature: Signature) -> Self {
        Self { name, signature }
    }
}

impl Signature {
    #[doc(hidden)]
    pub fn new(
        inputs: Vec<TensorSpec>,
        outputs: Vec<TensorSpec>,
        written: Vec<usize>,
        random: bool,
    ) -> Self {
        Self {
            inputs,
            outputs,
            written,
            continued: Vec::new(),
            random,
        }
    }

    /// Refuses a call with `given` inputs, unless the model takes that many.
    pub(crate) fn check_count(&self, given: usize) -> Result<()> {
        if given != self.inputs.len() {
            let expected: Vec<_> = self.inputs.iter().map(TensorSpec::to_string).collect();
            let (count, expected) = (expected.len(), expected.join("; "));
            bail!("the model takes {count} inputs ({expected}), but got {given}");
        }
        Ok(())
    }
}

impl TensorSpec {
    #[doc(hidden)]
    pub fn new(name: String, dtype: DType, shape: Vec<Size>) -> Self {
        Self {
            name,
            own_name: None,
            dtype,
            shape,
        }
    }

    /// Whether `tensor` has this dtype and rank, and each size that is fixed.
    pub(crate) fn admits(&self, tensor: &Tensor) -> bool {
        let suits =
            |(size, found): (&Size, &usize)| !matches!(size, Size::Fixed(size) if size != found);
        (tensor.dtype(), tensor.shape().len()) == (self.dtype, self.shape.len())
            && self.shape.iter().zip(tensor.shape()).all(suits)
    }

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
