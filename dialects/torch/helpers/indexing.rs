//! Reading and writing at positions that tensors give: gather, scatter and advanced indexing.

use super::{Compaction, at_least_rank, identity_of};
use crate::ops::prelude::*;

/// `index`, unless it has a dtype that PyTorch does not take for positions. `name` is the argument's.
pub(crate) fn index_tensor(index: Tensor, name: &str) -> Tensor {
    match index.dtype() {
        DType::I64 | DType::I32 => index,
        _ if index.numel().is(0) => index.to(DType::I64),
        other => refuse!("`{name}` must hold i64 or i32 indices, found {other}"),
    }
}

/// `source`, which must have the dtype of the tensor that it is written into.
pub(crate) fn source_for(base: Tensor, source: Tensor) -> Tensor {
    if source.dtype() != base.dtype() && source.wrapped_number().is_none() {
        refuse!(
            "{} values cannot be written into a tensor of {}",
            source.dtype(),
            base.dtype()
        );
    }
    source.to(base.dtype())
}

/// Requires that each point of `index` is also one of `other`, but for the dim `except`.
pub(crate) fn require_covers(other: Tensor, index: Tensor, except: Option<i64>, name: &str) {
    let except = except.map(|dim| other.axis(dim));
    if index.numel().is(0) {
        return;
    }
    let shapes = format!(
        "`index` has the shape {} and `{name}` {}",
        index.shape(),
        other.shape()
    );
    if index.rank().max(1) != other.rank().max(1) {
        refuse!("{shapes}, of different ranks");
    }
    for axis in (0..index.rank().max(1)).filter(|&axis| Some(axis) != except) {
        let fits = index.size(axis).at_most(other.size(axis)) | index.numel().equals(0);
        require(
            fits,
            format!("{shapes}, which is smaller in dimension {axis}"),
        );
    }
}

/// `point`, an index of a gather's or a scatter's `index`, as one of a tensor of `rank`.
pub(crate) fn point_of_rank(point: Dims, rank: usize) -> Dims {
    point.then(vec![0; rank]).head(rank)
}

/// What becomes of an element that is written to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Update {
    Replace,
    Combine(BinaryOp),
    Average,
}

impl Update {
    pub(crate) const ADD: Self = Self::Combine(BinaryOp::Add);

    /// The update that a `reduce` argument names, which must be among the op's `known` ones.
    pub(crate) fn named(name: &str, known: &[&str]) -> Self {
        match name {
            _ if !known.contains(&name) => refuse!("the reduction {name:?} is none of {known:?}"),
            "sum" | "add" => Self::ADD,
            "prod" | "multiply" => Self::Combine(BinaryOp::Multiply),
            "amax" | "max" => Self::Combine(BinaryOp::Max),
            "amin" | "min" => Self::Combine(BinaryOp::Min),
            _ => Self::Average,
        }
    }

    pub(crate) fn adding_if(accumulates: bool) -> Self {
        if accumulates {
            Self::ADD
        } else {
            Self::Replace
        }
    }

    /// `base` after each point of `values`, in order, has updated the element at `target(point)`.
    /// Unless `includes_base`, an element that is written to forgets its old value.
    pub(crate) fn apply(
        self,
        base: Tensor,
        values: Tensor,
        includes_base: bool,
        target: &dyn Fn(Dims) -> Dims,
    ) -> Tensor {
        let write = |base: Tensor, new: &dyn Fn(Element, Element) -> Element| {
            base.scatter(values.shape(), |point, old| {
                (true.into(), target(point), new(old, values.at(point)))
            })
        };
        let op = match self {
            Self::Replace => return write(base, &|_, value| value),
            Self::Combine(op) => op,
            Self::Average => BinaryOp::Add,
        };
        let mut start = base.to_opmath();
        if !includes_base {
            start = write(start, &|old, _| identity_of(op, old.dtype()));
        }
        let totals = write(start, &|old, value| Element::binary(op, old, value));
        if self != Self::Average {
            return totals.to(base.dtype());
        }
        let counts = write(full(base.shape(), includes_base, DType::I64), &|old, _| {
            old + 1
        });
        map(base.shape(), |index| {
            let (total, count) = (totals.at(index), counts.at(index).maximum(1));
            match base.dtype() {
                DType::Bool => refuse!("bools have no mean"),
                dtype if dtype.is_inexact() => (total / count).to(dtype),
                dtype => total.floor_divide(count).to(dtype),
            }
        })
    }

    /// `torch.scatter`: each point of `index` names a position along `dim`.
    pub(crate) fn elements(
        self,
        base: Tensor,
        dim: i64,
        index: Tensor,
        source: Tensor,
        includes_base: bool,
    ) -> Tensor {
        let index = index_tensor(index, "index");
        require_covers(base, index, Some(dim), "self");
        require_covers(source, index, None, "src");
        let source = source_for(base, source);
        let values = source.view(index.shape(), |point| point_of_rank(point, source.rank()));
        self.apply(base, values, includes_base, &|point| {
            point_of_rank(point, base.rank()).with(dim, index.at(point).checked(base.size(dim)))
        })
    }

    /// `torch.index_add` and its kin: the vector `index` names whole slices along `dim`.
    pub(crate) fn slices(
        self,
        base: Tensor,
        dim: i64,
        index: Tensor,
        source: Tensor,
        includes_base: bool,
    ) -> Tensor {
        let index = index_vector(index);
        let shape = at_least_rank(base, 1).shape().with(dim, index.numel());
        let values = at_least_rank(source_for(base, source), 1);
        require_same_shape(shape, values.shape(), "the indexed slices and `source`");
        self.apply(base, values, includes_base, &|point| {
            point
                .with(dim, index.at([point.at(dim)]).checked(base.size(dim)))
                .head(base.rank())
        })
    }
}

/// The `index` of an op that takes whole slices, as a vector.
pub(crate) fn index_vector(index: Tensor) -> Tensor {
    at_least_rank(index_tensor(index, "index").of_rank(0..=1, "index"), 1)
}

/// What `x[indices]` selects, by NumPy's rules.
pub(crate) struct Selection {
    source: Dims,
    /// For each dimension of the source, its positions, or `None` if it is taken whole.
    positions: Vec<Option<Tensor>>,
    /// The dimensions whose positions come from a mask, and so are in range.
    masked: Vec<usize>,
    /// The shape that the positions broadcast to.
    picked: Dims,
    /// Where that lies in the result: in their place if they are adjacent, else first.
    place: usize,
}

impl Selection {
    pub(crate) fn new(source: Dims, indices: &[Option<Tensor>]) -> Self {
        let (mut positions, mut masked) = (Vec::new(), Vec::new());
        for &index in indices {
            match index {
                Some(mask) if is_mask(mask) => {
                    require_mask_fits(mask, source, positions.len());
                    masked.extend(positions.len()..positions.len() + mask.rank());
                    positions.extend(Compaction::of(mask).coordinates().into_iter().map(Some));
                }
                _ => positions.push(index.map(|index| index_tensor(index, "indices"))),
            }
        }
        if positions.len() > source.len() {
            refuse!(
                "{} indices are too many for the shape {source}",
                positions.len()
            );
        }
        positions.resize(source.len(), None);
        let indexed: Vec<usize> = (0..source.len())
            .filter(|&axis| positions[axis].is_some())
            .collect();
        let Some(&first) = indexed.first() else {
            refuse!("at least one index must be a tensor");
        };
        let are_adjacent = indexed.last() == Some(&(first + indexed.len() - 1));
        let picked = broadcast_shapes(positions.iter().flatten().map(|index| index.shape()));
        Self {
            source,
            positions,
            masked,
            picked,
            place: if are_adjacent { first } else { 0 },
        }
    }

    /// The shape of what is selected.
    pub(crate) fn shape(&self) -> Dims {
        let sizes = self.source.into_iter().zip(&self.positions);
        let whole: Dims = sizes
            .filter_map(|(size, index)| index.is_none().then_some(size))
            .collect();
        whole
            .head(self.place)
            .then(self.picked)
            .then(&whole[self.place..])
    }

    /// The source's index for a `point` of the selection. The call fails if it is out of range.
    pub(crate) fn source(&self, point: Dims) -> Dims {
        self.locate(point, |position, size| {
            position.checked_from_either_end(size)
        })
    }

    /// As [`source`](Self::source), with the nearest position for one that is out of range.
    /// An empty dimension has none.
    pub(crate) fn nearest_source(&self, point: Dims) -> Dims {
        self.locate(point, |position, size| {
            let position = position.to(DType::I64);
            position
                .less(0)
                .select(position + size, position)
                .to_index()
                .clamp(0, size - 1)
        })
    }

    fn locate(&self, point: Dims, resolve: fn(Element, SymInt) -> SymInt) -> Dims {
        let (before, rest) = point.split_at(self.place);
        let (picked, after) = rest.split_at(self.picked.len());
        let mut whole = before.iter().chain(after).copied();
        let position = |(axis, (size, index)): (usize, (SymInt, &Option<Tensor>))| match index {
            Some(index) if self.masked.contains(&axis) => {
                Some(index.at_broadcast(picked.into(), self.picked).to_index())
            }
            Some(index) => Some(resolve(
                index.at_broadcast(picked.into(), self.picked),
                size,
            )),
            None => whole.next(),
        };
        self.source
            .into_iter()
            .zip(&self.positions)
            .enumerate()
            .filter_map(position)
            .collect()
    }
}

fn is_mask(index: Tensor) -> bool {
    matches!(index.dtype(), DType::Bool | DType::U8)
}

fn require_mask_fits(mask: Tensor, source: Dims, first_axis: usize) {
    let covered = source
        .into_iter()
        .skip(first_axis)
        .take(mask.of_rank(1..=usize::MAX, "mask").rank());
    require_same_shape(
        mask.shape(),
        covered.collect(),
        "a mask and the dimensions that it indexes",
    );
}

/// `base` after `base[indices] = values`, or `+=`.
pub(crate) fn put_at_indices(
    base: Tensor,
    indices: &[Option<Tensor>],
    values: Tensor,
    accumulates: bool,
) -> Tensor {
    let values = source_for(base, values);
    let mut given = indices
        .iter()
        .enumerate()
        .filter_map(|(axis, index)| Some((axis, (*index)?)));
    // One value under one mask needs no list of positions.
    if let (Some((axis, mask)), None) = (given.next(), given.next())
        && is_mask(mask)
        && values.numel().is(1)
    {
        require_mask_fits(mask, base.shape(), axis);
        return map(base.shape(), |index| {
            let (old, value) = (base.at(index), values.flat(0));
            let new = if accumulates {
                (old + value).to(base.dtype())
            } else {
                value
            };
            mask.at(&index[axis..axis + mask.rank()]).select(new, old)
        });
    }
    let selection = Selection::new(base.shape(), indices);
    let values = values.broadcast_to(selection.shape());
    Update::adding_if(accumulates).apply(base, values, true, &|point| selection.source(point))
}

/// `mask`, which must hold bools.
pub(crate) fn bool_mask(mask: Tensor) -> Tensor {
    if mask.dtype() != DType::Bool {
        refuse!("`mask` must hold bools, found {}", mask.dtype());
    }
    mask
}
