//! Results whose size the data decides: the true elements of a mask, distinct values, repeats.

use super::{
    cumulative, ends_passed, index_tensor, over_dim, partition_point, rows_along, sorted_along,
};
use crate::ops::prelude::*;

/// The elements of a mask that are not zero, in row-major order.
pub(crate) struct Compaction {
    shape: Dims,
    /// For each row-major position, how many of them there are up to and including it.
    pub counts: Tensor,
}

impl Compaction {
    pub(crate) fn of(mask: Tensor) -> Self {
        let flags = mask.to(DType::Bool).reshaped([mask.numel()]);
        Self {
            shape: mask.shape(),
            counts: cumulative(BinaryOp::Add, flags, 0, None),
        }
    }

    /// How many there are.
    pub(crate) fn total(&self) -> Element {
        self.counts.at_or([self.counts.numel() - 1], 0)
    }

    /// The row-major positions of the first `length` of them, and then -1.
    pub(crate) fn first_positions(&self, length: SymInt) -> Tensor {
        full([length], -1, DType::I64).scatter(self.counts.shape(), |position, _| {
            let before = self.counts.at_or([position[0] - 1], 0);
            // Of the positions that write one place, the last is the one that counts.
            let is_kept = before.less(self.total().minimum(length));
            (is_kept, [before.to_index()].into(), position[0].into())
        })
    }

    /// The row-major position of each.
    pub(crate) fn positions(&self) -> Tensor {
        let most = self
            .shape
            .product()
            .range()
            .max
            .min(SymInt::MAX_SIZE.into());
        self.first_positions(extent(self.total(), 0, most as i64))
    }

    /// For each dimension of the mask, the index of each along it.
    pub(crate) fn coordinates(&self) -> Vec<Tensor> {
        self.coordinates_of(self.positions())
    }

    pub(crate) fn coordinates_of(&self, positions: Tensor) -> Vec<Tensor> {
        let along = |axis: usize| {
            positions.map(|position| self.shape.unflatten(position.to_index())[axis].into())
        };
        (0..self.shape.len()).map(along).collect()
    }
}

/// The matrix whose columns are these vectors of `length` indices.
pub(crate) fn index_matrix(columns: &[Tensor], length: SymInt) -> Tensor {
    if columns.is_empty() {
        return full([length, 0.into()], 0, DType::I64);
    }
    let columns: Vec<Tensor> = columns
        .iter()
        .map(|column| column.reshaped([length, 1.into()]))
        .collect();
    concat(&columns, 1)
}

/// All of `x` in rising order: by counting each value, if they span a short range.
fn sorted_integers(x: Tensor) -> Tensor {
    let (length, flat) = (x.numel(), x.reshaped([x.numel()]));
    let value = |index: Dims| flat.at(index).to(DType::I64);
    let [low, high] =
        [BinaryOp::Min, BinaryOp::Max].map(|op| over_dim(flat, 0, false).apply(op, value).item());
    let counted = || {
        let span = extent(high - low + 1, 1, SymInt::MAX_SIZE);
        let counts = full([span], 0, DType::I64).scatter([length], |index, old| {
            (
                true.into(),
                [(value(index) - low).to_index()].into(),
                old + 1,
            )
        });
        let ends = cumulative(BinaryOp::Add, counts, 0, None);
        vec![ends_passed(ends, length).map(|passed| (low + passed).to(x.dtype()))]
    };
    // A difference that overflows is negative.
    branch((high - low).within(length * 12), counted, || {
        vec![sorted_along(flat, 0, false).0]
    })[0]
}

/// The distinct slices of `x` along `dim`, or its distinct elements, with the group that each
/// belongs to and the groups' sizes. If it `sorts`, equal ones need not be neighbours.
pub(crate) fn distinct(x: Tensor, dim: Option<i64>, sorts: bool) -> (Tensor, Tensor, Tensor) {
    /// Fewer integers are sorted as any values are.
    const FEWEST_COUNTED: i64 = 1024;
    let is_whole = x.dtype().is_integer() && x.dtype() != DType::U64;
    if dim.is_none() && sorts && is_whole && !x.numel().is_at_most(FEWEST_COUNTED) {
        let (values, _, sizes) = distinct(sorted_integers(x), None, false);
        let groups = partition_point(x.shape(), values.numel(), |index, group| {
            values.at([group]).less(x.at(index))
        });
        return (values, groups, sizes);
    }
    let Some(dim) = dim else {
        let (values, groups, sizes) = distinct(x.reshaped([x.numel()]), Some(0), sorts);
        return (values, groups.reshaped(x.shape()), sizes);
    };
    let length = x.of_rank(1..=usize::MAX, "self").size(dim);
    let columns = rows_along(x, dim).reshaped([x.shape().without(dim).product(), length]);
    let mut order = map([length], |index| index[0].into());
    if sorts {
        // Stable sorts from the last component to the first leave the slices in dictionary order.
        let sorted_by = |component: SymInt, order: Tensor| {
            let keys = order.map(|slice| columns.at([component, slice.to_index()]));
            sorted_along(keys, 0, false)
                .1
                .map(|place| order.at([place.to_index()]))
        };
        let width = columns.size(0);
        order = match width.is(1) {
            true => sorted_by(0.into(), order),
            false => repeat(width, &[order], |pass, order| {
                vec![sorted_by(width - 1 - pass, order[0])]
            })[0],
        };
    }
    let slice = |rank: SymInt| order.at([rank]).to_index();
    let differs = reduce(
        BinaryOp::Or,
        [length],
        [columns.size(0)],
        |rank, component| {
            let at = |rank| columns.at([component[0], slice(rank)]);
            at(rank[0]).differs(at((rank[0] - 1).max(0)))
        },
    );
    let firsts = Compaction::of(map([length], |rank| rank[0].equals(0) | differs.at(rank)));
    let starts = firsts.positions();
    let values = x.view(x.shape().with(dim, starts.numel()), |index| {
        index.with(dim, slice(starts.at([index.at(dim)]).to_index()))
    });
    let groups = full([length], 0, DType::I64)
        .overwritten(firsts.counts.map(|count| count - 1), |rank| {
            [slice(rank[0])].into()
        });
    let sizes = map(starts.shape(), |group| {
        starts.at_or([group[0] + 1], length) - starts.at(group)
    });
    (values, groups, sizes)
}

/// `result` if it was asked for, else the empty tensor that PyTorch returns in its place.
pub(crate) fn if_asked(is_asked: bool, result: Tensor) -> Tensor {
    if is_asked {
        result
    } else {
        full([0], 0, result.dtype())
    }
}

/// The running total of the `lengths` along their last dimension: where each piece ends.
pub(crate) fn piece_ends(lengths: Tensor, name: &str) -> Tensor {
    let ends = cumulative(BinaryOp::Add, index_tensor(lengths, name), -1, None);
    map(ends.shape(), |index| {
        let is_valid = lengths.at(index).at_least(0) & ends.at(index).within(SymInt::MAX_SIZE);
        require(
            is_valid,
            format!("`{name}` holds a negative or too large count"),
        );
        ends.at(index)
    })
}

/// One more than the greatest of the integers `values`, none of which may be negative.
pub(crate) fn bin_count(values: Tensor) -> SymInt {
    let count = over_dim(values, None, false).apply(BinaryOp::Max, |index| {
        let value = values.at(index).to(DType::I64);
        require(
            value.within(SymInt::MAX_SIZE),
            "a value to count is negative or too large",
        );
        value + 1
    });
    extent(count.item().maximum(0), 0, SymInt::MAX_SIZE)
}
