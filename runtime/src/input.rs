//! The tensors of a call, which it may borrow.

use std::fmt;

use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::{Primitive, Tensor, check_length};

/// A Rust type that an input can hold: a [`Primitive`], or `bool`.
pub trait Element: sealed::Sealed + bytemuck::NoUninit + bytemuck::CheckedBitPattern {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
    impl<T: super::Primitive> Sealed for T {}
    impl Sealed for bool {}
}

impl<T: Primitive> Element for T {
    const DTYPE: DType = <T as Primitive>::DTYPE;
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

/// Dense, row-major memory, aligned to its elements.
pub(crate) trait Memory {
    fn bytes(&self) -> &[u8];

    /// `None` if it is only lent for reading.
    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        None
    }

    /// A call that wrote here has succeeded.
    fn publish(&mut self) {}
}

/// The bytes of `values`, for compiled code to write.
pub(crate) fn writable<T: Element>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: an element has no padding. Any bits are a number, and compiled code writes a bool
    // only as 0 or 1.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

impl<T: Element> Memory for &[T] {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl<T: Element> Memory for &mut [T] {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(writable(self))
    }
}

impl Memory for &mut Tensor {
    fn bytes(&self) -> &[u8] {
        Tensor::bytes(self)
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(Tensor::bytes_mut(self))
    }
}

/// One input of [`Session::call`](crate::Session::call): a tensor, a slice or an ndarray array.
///
/// Dense, row-major data is not copied. An input that the model writes to must be borrowed mutably.
pub struct Input<'a> {
    dtype: DType,
    shape: Vec<usize>,
    pub(crate) memory: Box<dyn Memory + 'a>,
    pub(crate) is_in_place: bool,
}

impl<'a> Input<'a> {
    pub(crate) fn new(dtype: DType, shape: &[usize], memory: impl Memory + 'a) -> Self {
        Self {
            dtype,
            shape: shape.to_vec(),
            memory: Box::new(memory),
            is_in_place: false,
        }
    }

    /// Borrows row-major `values`, which must fill `shape`.
    pub fn from_slice<T: Element>(shape: &[usize], values: &'a [T]) -> Result<Self> {
        check_length(T::DTYPE, shape, size_of_val(values))?;
        Ok(Self::new(T::DTYPE, shape, values))
    }

    /// As [`from_slice`](Self::from_slice), for an input that the model writes to.
    pub fn from_mut_slice<T: Element>(shape: &[usize], values: &'a mut [T]) -> Result<Self> {
        check_length(T::DTYPE, shape, size_of_val(values))?;
        Ok(Self::new(T::DTYPE, shape, values))
    }

    /// Has the output that [continues](crate::Signature::continued) this input take its memory,
    /// which must be borrowed mutably. The call then costs only what it changes.
    ///
    /// That output comes back empty. If it outgrows the input it comes back whole, and the input
    /// stays as it was.
    #[must_use]
    pub fn in_place(mut self) -> Self {
        self.is_in_place = true;
        self
    }
}

impl<'a> From<&'a Tensor> for Input<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::new(tensor.dtype(), tensor.shape(), tensor.bytes())
    }
}

impl<'a> From<&'a mut Tensor> for Input<'a> {
    fn from(tensor: &'a mut Tensor) -> Self {
        let shape = tensor.shape().to_vec();
        Self::new(tensor.dtype(), &shape, tensor)
    }
}

impl fmt::Debug for Input<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?}", self.dtype, self.shape)
    }
}

/// One input as an engine reads it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub dtype: DType,
    pub shape: &'a [usize],
    pub bytes: &'a [u8],
}

/// All the inputs of a call, without a list being made of them.
pub trait Inputs {
    fn count(&self) -> usize;

    fn view(&self, position: usize) -> View<'_>;

    /// `None` if the input is only lent for reading.
    fn bytes_mut(&mut self, position: usize) -> Option<&mut [u8]>;

    /// Whether the output that continues the input is to have its memory.
    fn is_in_place(&self, _position: usize) -> bool {
        false
    }
}

impl Inputs for &mut [Tensor] {
    fn count(&self) -> usize {
        self.len()
    }

    fn view(&self, position: usize) -> View<'_> {
        let tensor = &self[position];
        let (dtype, shape, bytes) = (tensor.dtype(), tensor.shape(), tensor.bytes());
        View {
            dtype,
            shape,
            bytes,
        }
    }

    fn bytes_mut(&mut self, position: usize) -> Option<&mut [u8]> {
        Some(self[position].bytes_mut())
    }
}

impl Inputs for Vec<Input<'_>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn view(&self, position: usize) -> View<'_> {
        let Input {
            dtype,
            shape,
            memory,
            ..
        } = &self[position];
        let (dtype, bytes) = (*dtype, memory.bytes());
        View {
            dtype,
            shape,
            bytes,
        }
    }

    fn bytes_mut(&mut self, position: usize) -> Option<&mut [u8]> {
        self[position].memory.bytes_mut()
    }

    fn is_in_place(&self, position: usize) -> bool {
        self[position].is_in_place
    }
}
