//! A tensor of the graph: its type, its elements, and views of it.

use opsmith_runtime::DType;

use super::checks::{may_broadcast, require_broadcasts};
use super::{map, require, require_equal};
use crate::loops::{Dim, Dims, Element, SymInt, TensorId, refuse};

/// A tensor that the graph defines. It never changes, and has no strides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tensor {
    id: TensorId,
    /// The graph holds a complex tensor as two real ones, of which `id` is the first.
    pub(super) imaginary: Option<TensorId>,
    dtype: DType,
    shape: Dims,
    /// The Python number that was passed where a tensor was expected.
    number: Option<Element>,
}

impl Tensor {
    pub(super) fn new(id: TensorId, dtype: DType, shape: Dims) -> Self {
        Self {
            id,
            imaginary: None,
            dtype,
            shape,
            number: None,
        }
    }

    /// A 0-d tensor that promotes as a Python number does.
    pub(crate) fn wrapping(number: impl Into<Element>) -> Self {
        let number = number.into();
        Self {
            number: Some(number),
            ..map(Dims::scalar(), |_| number)
        }
    }

    pub(crate) fn wrapped_number(self) -> Option<Element> {
        self.number
    }

    pub(crate) fn id(self) -> TensorId {
        self.id
    }

    pub(crate) fn dtype(self) -> DType {
        self.dtype
    }

    pub(crate) fn shape(self) -> Dims {
        self.shape
    }

    pub(crate) fn rank(self) -> usize {
        self.shape.len()
    }

    pub(crate) fn size(self, dim: impl Dim) -> SymInt {
        self.shape.size(dim)
    }

    pub(crate) fn numel(self) -> SymInt {
        self.shape.product()
    }

    /// `dim` as a position in the shape.
    pub(crate) fn axis(self, dim: impl Dim) -> usize {
        dim.axis(self.rank())
    }

    /// This tensor, unless its rank is outside `ranks`. `name` is the argument's.
    pub(crate) fn of_rank(self, ranks: std::ops::RangeInclusive<usize>, name: &str) -> Self {
        let (low, high) = (*ranks.start(), *ranks.end());
        match self.rank() {
            rank if ranks.contains(&rank) => self,
            rank if low == high => refuse!("`{name}` must have rank {low}, found {rank}"),
            rank if rank < low => refuse!("`{name}` must have rank {low} or more, found {rank}"),
            rank => refuse!("`{name}` must have rank {high} or less, found {rank}"),
        }
    }

    /// The element at `index`, which the entry must keep in bounds: see [`Element::checked`].
    pub(crate) fn at(self, index: impl Into<Dims>) -> Element {
        let index = index.into();
        if index.len() != self.rank() {
            refuse!(
                "expected a tensor of rank {}, found the shape {}",
                index.len(),
                self.shape
            );
        }
        match self.number {
            Some(number) => number,
            None if self.numel().is(0) => Element::zero(self.dtype),
            None if self.dtype.is_complex() => {
                Element::complex(self.real().at(index), self.imaginary().at(index))
            }
            None => {
                let pinned =
                    |(index, size): (SymInt, SymInt)| if size.is(1) { 0.into() } else { index };
                Element::load(
                    self.dtype,
                    self.id,
                    index.into_iter().zip(self.shape).map(pinned).collect(),
                )
            }
        }
    }

    /// The element at `index`, or `outside` where that is out of bounds.
    pub(crate) fn at_or(self, index: impl Into<Dims>, outside: impl Into<Element>) -> Element {
        let index = index.into();
        index
            .inside(self.shape)
            .guard(self.at(index), outside.into().to(self.dtype))
    }

    /// The element at `index` of `shape`, which this tensor is known to broadcast to.
    pub(crate) fn at_broadcast(self, index: Dims, shape: Dims) -> Element {
        let targets = index
            .tail(self.rank())
            .into_iter()
            .zip(shape.tail(self.rank()));
        let own = |(size, (index, target)): (SymInt, (SymInt, SymInt))| {
            if size != target && may_broadcast(size) {
                index.min(size - 1)
            } else {
                index
            }
        };
        self.at(self
            .shape
            .into_iter()
            .zip(targets)
            .map(own)
            .collect::<Dims>())
    }

    /// The element at a row-major `position`.
    pub(crate) fn flat(self, position: impl Into<SymInt>) -> Element {
        self.at(self.shape.unflatten(position.into()))
    }

    /// The only element.
    pub(crate) fn item(self) -> Element {
        require(
            self.numel().equals(1),
            format!("expected one element, found the shape {}", self.shape),
        );
        self.flat(0).resolved()
    }

    /// Applies `function` to each element.
    pub(crate) fn map(self, function: impl FnOnce(Element) -> Element) -> Self {
        map(self.shape, |index| function(self.at(index)))
    }

    pub(crate) fn to(self, dtype: DType) -> Self {
        if dtype == self.dtype && self.number.is_none() {
            self
        } else {
            self.map(|x| x.to(dtype))
        }
    }

    /// See [`Element::converted`].
    pub(crate) fn converted(self, dtype: DType) -> Self {
        match self.dtype.is_complex() && dtype != self.dtype {
            true => self.map(|x| x.converted(dtype)),
            false => self.to(dtype),
        }
    }

    /// Widens 16-bit floats to f32.
    pub(crate) fn to_opmath(self) -> Self {
        self.to(self.dtype.opmath())
    }

    /// The tensor of `shape` whose element at each index is this one's at `source(index)`.
    pub(crate) fn view(self, shape: impl Into<Dims>, source: impl FnOnce(Dims) -> Dims) -> Self {
        map(shape, |index| self.at(source(index)))
    }

    /// The same tensor under other formulas for its sizes, which are known to be equal.
    pub(crate) fn with_shape(self, shape: Dims) -> Self {
        if shape == self.shape {
            self
        } else {
            self.view(shape, |index| index)
        }
    }

    /// The same elements in row-major order. `shape` has no -1.
    pub(crate) fn reshaped(self, shape: impl Into<Dims>) -> Self {
        let shape = super::checks::valid_shape(shape.into());
        if shape == self.shape {
            return self;
        }
        let what = format!(
            "the shape {} cannot become {shape}: element counts",
            self.shape
        );
        require_equal(self.numel(), shape.product(), &what);
        // Sizes that stay at either end keep their index, whatever the simplifier can prove.
        let (old, new) = (self.shape, shape);
        let head = old
            .iter()
            .zip(new.iter())
            .take_while(|(a, b)| a == b)
            .count();
        let tail = (old[head..].iter().rev().zip(new[head..].iter().rev()))
            .take_while(|(a, b)| a == b)
            .count();
        let middle = |dims: Dims| Dims::from(&dims[head..dims.len() - tail]);
        self.view(shape, |index| {
            let position = middle(index).flatten(middle(new));
            index
                .head(head)
                .then(middle(old).unflatten(position))
                .then(index.tail(tail))
        })
    }

    /// The tensor whose dimension `k` is this one's `order[k]`.
    pub(crate) fn permuted(self, order: &[impl Dim]) -> Self {
        let axes: Vec<usize> = order.iter().map(|&dim| self.axis(dim)).collect();
        let places = (0..self.rank()).map(|axis| axes.iter().position(|&other| other == axis));
        let Some(places) = places
            .collect::<Option<Vec<usize>>>()
            .filter(|_| axes.len() == self.rank())
        else {
            refuse!(
                "{axes:?} is not a permutation of {} dimensions",
                self.rank()
            );
        };
        let shape: Dims = axes.iter().map(|&axis| self.shape[axis]).collect();
        self.view(shape, |index| {
            places.iter().map(|&place| index[place]).collect()
        })
    }

    /// `length` elements along `dim`, from `start`. The range must be in bounds.
    pub(crate) fn narrowed(
        self,
        dim: impl Dim,
        start: impl Into<SymInt>,
        length: impl Into<SymInt>,
    ) -> Self {
        self.view(self.shape.with(dim, length), |index| {
            index.with(dim, index.at(dim) + start)
        })
    }

    pub(crate) fn broadcast_to(self, shape: impl Into<Dims>) -> Self {
        let shape = super::checks::valid_shape(shape.into());
        if shape == self.shape {
            return self;
        }
        let what = format!("the shape {} does not broadcast to {shape}", self.shape);
        if self.rank() > shape.len() {
            refuse!("{what}");
        }
        for (size, target) in self.shape.into_iter().zip(shape.tail(self.rank())) {
            require_broadcasts(size, target, &format!("{what}: sizes"));
        }
        map(shape, |index| self.at_broadcast(index, shape))
    }
}
