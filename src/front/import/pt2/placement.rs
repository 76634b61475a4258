//! Where a stored tensor's elements lie in its storage.

use std::ops::Range;

use opsmith_runtime::{DType, Result, Tensor, bail, byte_count};

use super::archive::Member;
use super::schema::{self, Size, TensorMeta};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Placement {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub offset: usize,
    /// The number of elements in the storage.
    pub capacity: usize,
}

fn count(size: &Size) -> Result<usize> {
    match *size {
        Size::Constant(value) if value >= 0 => Ok(value as usize),
        _ => bail!("one of its sizes or strides is negative or symbolic"),
    }
}

impl Placement {
    /// As recorded. Nothing else may be asked before [`within`](Self::within) has checked it.
    pub(super) fn of(meta: &TensorMeta) -> Result<Self> {
        let element = schema::element_type(meta.dtype);
        let Some(dtype) = element.as_ref().and_then(|element| element.dtype()) else {
            let name = element.map_or(meta.dtype.to_string(), |element| element.to_string());
            bail!("the dtype {name} is not supported");
        };
        let shape: Vec<usize> = meta.sizes.iter().map(count).collect::<Result<_>>()?;
        let strides: Vec<usize> = meta.strides.iter().map(count).collect::<Result<_>>()?;
        if meta.layout != schema::STRIDED || strides.len() != shape.len() {
            bail!("it is not a dense tensor");
        }
        byte_count(dtype, &shape)?;
        Ok(Self {
            dtype,
            shape,
            strides,
            offset: count(&meta.storage_offset)?,
            capacity: 0,
        })
    }

    /// The same in a storage of `length` bytes, which must hold it.
    pub(super) fn within(self, length: usize) -> Result<Self> {
        let (capacity, dtype, shape) = (length / self.dtype.size(), self.dtype, &self.shape);
        if self.span().is_none_or(|span| span.end > capacity) {
            bail!("its {length} bytes of data are too few for a {dtype} tensor of shape {shape:?}");
        }
        Ok(Self { capacity, ..self })
    }

    /// All of the storage, as a vector.
    pub(super) fn whole(&self) -> Self {
        Self {
            shape: vec![self.capacity],
            strides: vec![1],
            offset: 0,
            ..*self
        }
    }

    pub(super) fn fills_storage(&self) -> bool {
        self.span() == Some(0..self.capacity)
    }

    /// From the first element to the last. `None` if that overflows.
    fn span(&self) -> Option<Range<usize>> {
        if self.shape.contains(&0) {
            return Some(0..0);
        }
        let reach = |end: usize, (&size, &stride): (&usize, &usize)| {
            end.checked_add((size - 1).checked_mul(stride)?)
        };
        let mut dims = self.shape.iter().zip(&self.strides);
        Some(self.offset..dims.try_fold(self.offset + 1, reach)?)
    }

    /// The stretches of the storage's bytes that hold the elements, in row-major order.
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let (shape, strides, width) = (&self.shape, &self.strides, self.dtype.size());
        let (mut outer, mut run) = (shape.len(), 1);
        while outer > 0 && (shape[outer - 1] == 1 || strides[outer - 1] == run) {
            outer -= 1;
            run = run.saturating_mul(shape[outer]);
        }
        let mut index = vec![0; outer];
        let next = move |&(mut start): &usize| {
            for axis in (0..outer).rev() {
                if index[axis] + 1 < shape[axis] {
                    index[axis] += 1;
                    return Some(start + strides[axis]);
                }
                start -= std::mem::take(&mut index[axis]) * strides[axis];
            }
            None
        };
        std::iter::successors((!shape.contains(&0)).then_some(self.offset), next)
            .map(move |start| start * width..(start + run) * width)
    }

    /// Whether the two would have a byte in common, were they in one storage.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|placement| {
            let (span, width) = (placement.span().unwrap_or(0..0), placement.dtype.size());
            span.start * width..span.end * width
        });
        let (start, end) = (own.start.max(theirs.start), own.end.min(theirs.end));
        if start >= end {
            return false;
        }
        let common = |run: Range<usize>| {
            run.start.clamp(start, end) - start..run.end.clamp(start, end) - start
        };
        let mut is_taken = vec![false; end - start];
        self.runs().for_each(|run| is_taken[common(run)].fill(true));
        other
            .runs()
            .any(|run| is_taken[common(run)].contains(&true))
    }

    /// The elements in row-major order.
    pub(super) fn gather(&self, storage: &Member) -> Result<Tensor> {
        let mut runs = self.runs();
        if let (Some(only), None) = (runs.next(), runs.next()) {
            return storage.tensor(self.dtype, &self.shape, only);
        }
        let mut tensor = Tensor::zeros(self.dtype, &self.shape)?;
        let (bytes, mut done) = (tensor.bytes_mut(), 0);
        for run in self.runs() {
            bytes[done..][..run.len()].copy_from_slice(&storage.bytes[run.clone()]);
            done += run.len();
        }
        Ok(tensor)
    }
}
