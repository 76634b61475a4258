//! Tensors in host memory: a model's inputs, outputs and weights.

use std::fmt;
use std::ops::Range;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use crate::dtype::DType;
use crate::error::Result;
use crate::{bail, error};

/// A cache line, so that owned storage suits aligned vector loads.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// Memory that a tensor can borrow, and that never changes.
pub trait Backing: Send + Sync + RefUnwindSafe + 'static {
    fn bytes(&self) -> &[u8];

    /// Lets the system drop the pages of `range`, if they can be read again on demand.
    fn release(&self, _range: Range<usize>) {}

    fn is_in_huge_pages(&self) -> bool {
        false
    }
}

#[derive(Clone)]
enum Storage {
    Owned(Arc<Vec<Line>>),
    Mapped(Arc<dyn Backing>),
}

/// A dense, row-major tensor. Cloning shares the data until one side is written.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    storage: Storage,
    range: Range<usize>,
}

/// A Rust number type that a [`Tensor`] can hold.
pub trait Primitive: sealed::Sealed + bytemuck::Pod {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! primitives {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Primitive for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
primitives!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32);
primitives!(u64 => U64, i64 => I64, f32 => F32, f64 => F64);
primitives!(half::f16 => F16, half::bf16 => BF16);
primitives!(num_complex::Complex32 => C64, num_complex::Complex64 => C128);

/// The bytes that a tensor needs, unless that overflows.
pub fn byte_count(dtype: DType, shape: &[usize]) -> Result<usize> {
    let bytes = (shape.iter().filter(|&&size| size != 0))
        .try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size))
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .ok_or_else(|| error!("the size of a {dtype} tensor of shape {shape:?} overflows"))?;
    Ok(if shape.contains(&0) { 0 } else { bytes })
}

pub(crate) fn check_length(dtype: DType, shape: &[usize], found: usize) -> Result<()> {
    let needed = byte_count(dtype, shape)?;
    if needed != found {
        bail!("a {dtype} tensor of shape {shape:?} needs {needed} bytes, but has {found}");
    }
    Ok(())
}

/// Kernels stream through large tensors, and small pages would cost them a TLB miss every 4 KiB.
fn prefer_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, bytes) = (memory.as_mut_ptr().cast::<u8>(), size_of_val(memory));
    let skipped = start.align_offset(HUGE_PAGE);
    let length = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range lies inside `memory`, and the advice changes no contents.
        unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

impl Tensor {
    /// A tensor of zeros. Fails if the memory cannot be had.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        let bytes = byte_count(dtype, shape)?;
        let count = bytes.div_ceil(size_of::<Line>());
        let mut lines = Vec::new();
        lines
            .try_reserve_exact(count)
            .map_err(|_| error!(OutOfMemory; "cannot allocate {bytes} bytes for a tensor of shape {shape:?}"))?;
        prefer_huge_pages(lines.spare_capacity_mut());
        lines.resize(count, Line([0; 64]));
        Ok(Self {
            dtype,
            shape: shape.to_vec(),
            storage: Storage::Owned(Arc::new(lines)),
            range: 0..bytes,
        })
    }

    /// Copies little-endian, row-major `bytes`. A bool is one byte, 0 or 1.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        check_length(dtype, shape, bytes.len())?;
        let mut tensor = Self::zeros(dtype, shape)?;
        tensor.bytes_mut().copy_from_slice(bytes);
        Ok(tensor)
    }

    /// Copies row-major `values`.
    pub fn from_slice<T: Primitive>(shape: &[usize], values: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// Borrows `range` of `file`, or copies it where it is not aligned to its elements.
    #[doc(hidden)]
    pub fn mapped(
        dtype: DType,
        shape: &[usize],
        file: &Arc<impl Backing>,
        range: Range<usize>,
    ) -> Result<Self> {
        let Some(bytes) = file.bytes().get(range.clone()) else {
            bail!(
                "bytes {range:?} lie outside a file of {}",
                file.bytes().len()
            );
        };
        check_length(dtype, shape, bytes.len())?;
        let borrowed = Self {
            dtype,
            shape: shape.to_vec(),
            storage: Storage::Mapped(file.clone()),
            range,
        };
        if borrowed.range.start.is_multiple_of(dtype.size()) {
            return Ok(borrowed);
        }
        let copy = Self::from_bytes(dtype, shape, bytes);
        borrowed.release_pages();
        copy
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements as little-endian, row-major bytes.
    pub fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Owned(lines) => &bytemuck::cast_slice(lines)[self.range.clone()],
            Storage::Mapped(file) => &file.bytes()[self.range.clone()],
        }
    }

    /// The bytes for writing. Data that is shared or mapped is copied first.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        if let Storage::Mapped(file) = &self.storage {
            let length = self.range.len();
            let mut lines = vec![Line([0; 64]); length.div_ceil(size_of::<Line>())];
            bytemuck::cast_slice_mut(&mut lines)[..length]
                .copy_from_slice(&file.bytes()[self.range.clone()]);
            self.storage = Storage::Owned(Arc::new(lines));
            self.range = 0..length;
        }
        let Storage::Owned(lines) = &mut self.storage else {
            unreachable!("mapped storage was just replaced")
        };
        &mut bytemuck::cast_slice_mut(Arc::make_mut(lines).as_mut_slice())[self.range.clone()]
    }

    /// The elements in row-major order. Fails unless `T` matches the dtype.
    pub fn values<T: Primitive>(&self) -> Result<&[T]> {
        if T::DTYPE != self.dtype {
            bail!("the tensor holds {}, not {}", self.dtype, T::DTYPE);
        }
        Ok(bytemuck::cast_slice(self.bytes()))
    }

    /// The same data as real numbers. A complex tensor gains a last dimension for its two parts.
    #[doc(hidden)]
    pub fn into_parts(mut self) -> Self {
        self.shape.extend(self.dtype.is_complex().then_some(2));
        self.dtype = self.dtype.part();
        self
    }

    pub(crate) fn is_in_huge_pages(&self) -> bool {
        matches!(&self.storage, Storage::Mapped(memory) if memory.is_in_huge_pages())
    }

    /// Lets the system drop the pages of a mapped tensor. They are read again on demand.
    #[doc(hidden)]
    pub fn release_pages(&self) {
        if let Storage::Mapped(file) = &self.storage {
            file.release(self.range.clone());
        }
    }
}

impl PartialEq for Tensor {
    /// Compares bit for bit, so a NaN equals itself.
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, &self.shape) == (other.dtype, &other.shape) && self.bytes() == other.bytes()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?}", self.dtype, self.shape)
    }
}
