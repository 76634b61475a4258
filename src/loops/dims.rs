//! A shape or an index: one symbolic integer for each dimension.

use std::fmt;
use std::ops::Deref;

use opsmith_runtime::bail;

use super::intern::{Interned, Pool, intern};
use super::{Element, SymInt, Variable, refuse};

/// An immutable list of sizes or indices. Its methods take PyTorch's dims: a negative one counts
/// from the end, and a 0-d tensor accepts 0 and -1, where they change nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Dims(Interned<Vec<SymInt>>);

/// The most dimensions that a tensor may have. Compile time grows with the cube of the rank.
pub(crate) const MAX_RANK: usize = 64;

pub(crate) fn check_rank(rank: usize) -> opsmith_runtime::Result<()> {
    if rank > MAX_RANK {
        bail!("a tensor's rank is {rank}; the limit is {MAX_RANK}");
    }
    Ok(())
}

thread_local! {
    static LISTS: Pool<Vec<SymInt>> = Pool::default();
}

/// A dimension as an op names it, before it is checked against a rank.
pub(crate) trait Dim: Copy {
    fn signed(self) -> i64;

    /// The position in `0..rank`, or 0 for a rank of 0. Refuses one that is out of range.
    fn axis(self, rank: usize) -> usize {
        let (dim, span) = (self.signed(), rank.max(1) as i64);
        if !(-span..span).contains(&dim) {
            refuse!("dimension {dim} is out of range for a tensor of rank {rank}");
        }
        dim.rem_euclid(span) as usize
    }
}

macro_rules! dims {
    ($($integer:ty),*) => {$(
        impl Dim for $integer {
            fn signed(self) -> i64 {
                self as i64
            }
        }
    )*};
}
dims!(i32, i64, usize);

impl Dims {
    /// The shape of a 0-d tensor, and the index of its element.
    pub(crate) fn scalar() -> Self {
        Self(intern(&LISTS, Vec::new()))
    }

    pub(crate) fn of_variables(variables: &[Variable]) -> Self {
        variables.iter().map(|variable| variable.index()).collect()
    }

    pub(crate) fn of_extents(variables: &[Variable]) -> Self {
        variables.iter().map(|variable| variable.extent).collect()
    }

    /// One variable for each size, numbered from `first`.
    pub(crate) fn variables(self, first: u32) -> Vec<Variable> {
        let variable = |(number, extent)| Variable { number, extent };
        (first..).zip(self).map(variable).collect()
    }

    fn edited(self, edit: impl FnOnce(&mut Vec<SymInt>)) -> Self {
        let mut list = self.to_vec();
        edit(&mut list);
        Self(intern(&LISTS, list))
    }

    /// The index along `dim`; 0 in a 0-d tensor.
    pub(crate) fn at(self, dim: impl Dim) -> SymInt {
        self.get(dim.axis(self.len())).copied().unwrap_or(0.into())
    }

    /// The size along `dim`; 1 in a 0-d tensor.
    pub(crate) fn size(self, dim: impl Dim) -> SymInt {
        self.get(dim.axis(self.len())).copied().unwrap_or(1.into())
    }

    pub(crate) fn with(self, dim: impl Dim, value: impl Into<SymInt>) -> Self {
        let axis = dim.axis(self.len());
        self.edited(|list| {
            list.get_mut(axis)
                .into_iter()
                .zip([value.into()])
                .for_each(|(old, new)| *old = new)
        })
    }

    pub(crate) fn without(self, dim: impl Dim) -> Self {
        let axis = dim.axis(self.len());
        (0..self.len())
            .filter(|&other| other != axis)
            .map(|other| self[other])
            .collect()
    }

    /// A list one longer, with `value` at `dim` of the result.
    pub(crate) fn inserted(self, dim: impl Dim, value: impl Into<SymInt>) -> Self {
        self.edited(|list| list.insert(dim.axis(self.len() + 1), value.into()))
    }

    pub(crate) fn swap(self, first: impl Dim, second: impl Dim) -> Self {
        self.with(first, self.at(second))
            .with(second, self.at(first))
    }

    /// This list followed by `other`.
    pub(crate) fn then(self, other: impl Into<Dims>) -> Self {
        self.edited(|list| list.extend(other.into()))
    }

    /// The first `count` values.
    pub(crate) fn head(self, count: usize) -> Self {
        self.into_iter().take(count).collect()
    }

    /// The last `count` values.
    pub(crate) fn tail(self, count: usize) -> Self {
        self.into_iter()
            .skip(self.len().saturating_sub(count))
            .collect()
    }

    /// All but the last `count` values.
    pub(crate) fn without_tail(self, count: usize) -> Self {
        self.head(self.len().saturating_sub(count))
    }

    pub(crate) fn product(self) -> SymInt {
        self.into_iter().product()
    }

    pub(crate) fn as_constants(self) -> Option<Vec<i64>> {
        self.iter().map(|size| size.as_constant()).collect()
    }

    /// The strides of a row-major tensor of this shape.
    pub(crate) fn strides(self) -> Self {
        (1..=self.len())
            .map(|next| self[next..].iter().copied().product::<SymInt>())
            .collect()
    }

    pub(crate) fn dot(self, other: Self) -> SymInt {
        let products = self.into_iter().zip(other).map(|(a, b)| a * b);
        products.sum::<SymInt>().recombined()
    }

    /// The row-major position of this index in `shape`.
    pub(crate) fn flatten(self, shape: Self) -> SymInt {
        self.dot(shape.strides())
    }

    /// The index in this shape of a row-major `position`.
    pub(crate) fn unflatten(self, position: SymInt) -> Self {
        let mut is_first = true;
        let digit = |(size, stride): (SymInt, SymInt)| match size.is(1) {
            true => 0.into(),
            false if std::mem::take(&mut is_first) => position / stride,
            false => position / stride % size,
        };
        self.into_iter().zip(self.strides()).map(digit).collect()
    }

    /// Whether this index lies inside `shape`.
    pub(crate) fn inside(self, shape: Self) -> Element {
        let each = self
            .into_iter()
            .zip(shape)
            .map(|(index, size)| index.within(size));
        each.fold(true.into(), |all: Element, next| all & next)
    }
}

impl Deref for Dims {
    type Target = [SymInt];

    fn deref(&self) -> &[SymInt] {
        self.0.get()
    }
}

impl IntoIterator for Dims {
    type Item = SymInt;
    type IntoIter = std::iter::Copied<std::slice::Iter<'static, SymInt>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.get().iter().copied()
    }
}

impl<T: Into<SymInt>> FromIterator<T> for Dims {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let list = values.into_iter().map(Into::into).collect();
        Self(intern(&LISTS, list))
    }
}

impl<T: Into<SymInt>, const N: usize> From<[T; N]> for Dims {
    fn from(values: [T; N]) -> Self {
        values.into_iter().collect()
    }
}

impl<T: Into<SymInt>> From<Vec<T>> for Dims {
    fn from(values: Vec<T>) -> Self {
        values.into_iter().collect()
    }
}

impl<T: Into<SymInt> + Copy> From<&[T]> for Dims {
    fn from(values: &[T]) -> Self {
        values.iter().copied().collect()
    }
}

impl fmt::Display for Dims {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}

impl fmt::Debug for Dims {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
