//! Reductions over groups that the data marks out: embedding bags, segments and histogram bins.

use super::{
    Update, ends_passed, factory, float_dtype, identity_of, index_tensor, math, over_dim,
    over_dims, partition_point, piece_ends, source_for,
};
use crate::ops::prelude::*;

/// The arguments of `embedding_bag`: which rows of `weight` go into which bag.
pub(crate) struct Bags {
    weight: Tensor,
    indices: Tensor,
    count: SymInt,
    /// The bag of each index.
    owners: Tensor,
    /// The row that bags leave out, or a negative number.
    padding: SymInt,
}

impl Bags {
    pub(crate) fn new(
        weight: Tensor,
        indices: Tensor,
        offsets: Tensor,
        has_end: bool,
        padding: impl Into<SymInt>,
    ) -> Self {
        float_dtype(weight.of_rank(2..=2, "weight").dtype(), "weight");
        let indices = index_tensor(indices, "indices").of_rank(1..=1, "indices");
        let offsets = index_tensor(offsets, "offsets").of_rank(1..=1, "offsets");
        let dtype = indices.dtype().promote(offsets.dtype());
        let (offsets, length) = (offsets.to(DType::I64), indices.numel());
        let rises = map(offsets.shape(), |bag| {
            offsets.at(bag).at_most(offsets.at_or([bag[0] + 1], length))
        });
        let starts_at_zero = offsets.at_or([0], 0).equals(0);
        require(
            starts_at_zero & math::holds_everywhere(rises),
            "`offsets` must rise from 0 to at most the number of indices",
        );
        if has_end {
            let end = offsets.at_or([offsets.numel() - 1], -1);
            require(
                end.equals(length),
                "the last offset must be the number of indices",
            );
        }
        let count = offsets.numel() - i64::from(has_end);
        let owners = ends_passed(offsets.narrowed(0, 0, count), length).map(|later| later - 1);
        Self {
            weight,
            indices: indices.to(dtype),
            count,
            owners,
            padding: padding.into(),
        }
    }

    fn row(&self, position: SymInt) -> SymInt {
        self.indices.at([position]).checked(self.weight.size(0))
    }

    /// `start`, which has a row for each bag, after `update(old, position, weight)` has run for
    /// each index that is not padding.
    fn gather(
        &self,
        start: Tensor,
        update: impl FnOnce(Element, SymInt, Element) -> Element,
    ) -> Tensor {
        start.scatter(start.shape().with(0, self.indices.numel()), |point, old| {
            let (row, bag) = (self.row(point[0]), self.owners.at([point[0]]));
            let weight = self.weight.at([row, point.then([0])[1]]);
            (
                (self.padding.less(0) | row.differs(self.padding)) & self.count.at_least(1),
                point.with(0, bag.to_index()),
                update(old, point[0], weight),
            )
        })
    }

    /// The gradient by the weight, for sums or for means, given that by the bags.
    pub(crate) fn gradient(
        &self,
        by_bags: Tensor,
        is_mean: bool,
        factors: Option<Tensor>,
    ) -> Tensor {
        let sizes = self.gather(full([self.count], 0, DType::I64), |old, _, _| old + 1);
        let shares = map([self.indices.numel(), by_bags.size(1)], |point| {
            let bag = self.owners.at([point[0]]).to_index();
            let share = by_bags
                .at_or(point.with(0, bag), 0)
                .to(by_bags.dtype().opmath());
            let share = factors.map_or(share, |factors| share * factors.at([point[0]]));
            if is_mean {
                share / sizes.at_or([bag], 1).maximum(1)
            } else {
                share
            }
        });
        super::backward::embedding(
            shares,
            self.indices,
            self.weight.size(0),
            self.padding,
            false,
        )
    }

    /// The gradient by the factor of each index.
    pub(crate) fn gradient_by_factors(&self, by_bags: Tensor) -> Tensor {
        let sums = reduce(
            BinaryOp::Add,
            self.indices.shape(),
            [by_bags.size(1)],
            |position, column| {
                let (row, bag) = (self.row(position[0]), self.owners.at(position).to_index());
                let product = by_bags.at_or([bag, column[0]], 0) * self.weight.at([row, column[0]]);
                row.differs(self.padding).select(product, 0)
            },
        );
        sums.to(by_bags.dtype())
    }

    /// The greatest weights of each bag, and their rows. As in PyTorch, a NaN wins only if first.
    fn greatest(&self, shape: Dims) -> (Tensor, Tensor) {
        let firsts = self.gather(
            full([self.count], i64::MAX, DType::I64),
            |old, position, _| old.minimum(position),
        );
        let values = self.gather(
            full(shape, 0, self.weight.dtype()),
            |old, position, weight| {
                let first = firsts.at([self.owners.at([position]).to_index()]);
                first
                    .equals(position)
                    .select(weight, weight.greater(old).select(weight, old))
            },
        );
        let places = full(shape, i64::MAX, DType::I64).scatter(
            shape.with(0, self.indices.numel()),
            |point, old| {
                let (row, bag) = (self.row(point[0]), self.owners.at([point[0]]));
                let target = point.with(0, bag.to_index());
                let (weight, best) = (self.weight.at([row, point[1]]), values.at_or(target, 0));
                let is_best = row.differs(self.padding)
                    & bag.at_least(0)
                    & (weight.equals(best) | best.is_nan());
                (is_best, target, old.minimum(point[0]))
            },
        );
        (
            values,
            places.map(|place| self.indices.at_or([place.to_index()], 0)),
        )
    }

    /// The bags' sums, means or maxima for a `mode` of 0, 1 or 2, and what PyTorch's CPU kernel
    /// keeps for the gradient: each index's bag, the bags' sizes and the rows of the maxima.
    pub(crate) fn reduce(
        &self,
        mode: i64,
        scales: Option<Tensor>,
    ) -> (Tensor, Tensor, Tensor, Tensor) {
        let (dtype, index_dtype) = (self.weight.dtype(), self.indices.dtype());
        let shape = self.weight.shape().with(0, self.count);
        let scales = scales.map(|scales| {
            require(mode == 0, "`per_sample_weights` need the mode sum");
            require_same_shape(
                scales.shape(),
                self.indices.shape(),
                "`per_sample_weights` and `indices`",
            );
            source_for(self.weight, scales)
        });
        let sums = self.gather(full(shape, 0, dtype.opmath()), |old, position, weight| {
            old + scales.map_or(weight, |scales| weight * scales.at([position]))
        });
        let zeros = full([self.count], 0, index_dtype);
        let sizes = self.gather(zeros, |old, _, _| old + 1);
        let owners = self.owners.to(index_dtype);
        match mode {
            0 => {
                let is_fast =
                    matches!(dtype, DType::F32 | DType::F16) && self.padding.is_at_most(-1);
                (
                    sums.to(dtype),
                    if is_fast {
                        full([0], 0, index_dtype)
                    } else {
                        owners
                    },
                    zeros,
                    zeros,
                )
            }
            1 => {
                let means = map(shape, |index| {
                    sums.at(index) / sizes.at([index[0]]).maximum(1)
                });
                (means.to(dtype), owners, sizes, sizes)
            }
            2 => {
                let (values, rows) = self.greatest(shape);
                (values, owners, sizes, rows)
            }
            _ => refuse!("the mode must be 0, 1 or 2, found {mode}"),
        }
    }
}

/// `torch.segment_reduce`, with the segments' `offsets` along their last dimension.
pub(crate) fn reduced_segments(
    data: Tensor,
    name: &str,
    offsets: Tensor,
    axis: i64,
    initial: Option<Element>,
) -> Tensor {
    let (axis, dtype) = (data.axis(axis), float_dtype(data.dtype(), "data"));
    let offsets = index_tensor(offsets, "offsets")
        .of_rank(axis + 1..=axis + 1, "offsets")
        .to(DType::I64);
    require_same_shape(
        offsets.shape().head(axis),
        data.shape().head(axis),
        "the leading dimensions of the segments and the data",
    );
    let (count, length) = (
        offsets.size(-1) - 1,
        data.of_rank(1..=usize::MAX, "data").size(axis),
    );
    let offset = |index: Dims, segment: SymInt| offsets.at(index.head(axis).then([segment]));
    let lengths = map(offsets.shape().with(-1, count), |index| {
        let (start, end) = (offset(index, index[axis]), offset(index, index[axis] + 1));
        require(
            start.at_least(0) & start.at_most(end) & end.at_most(length),
            "a segment lies outside the data",
        );
        end - start
    });
    let passed = ends_passed(offsets, length);
    let update = Update::named(name, &["sum", "prod", "mean", "max", "min", "amax", "amin"]);
    let op = if let Update::Combine(op) = update {
        op
    } else {
        BinaryOp::Add
    };
    let start = full(
        data.shape().with(axis, count),
        initial.unwrap_or(identity_of(op, dtype)),
        dtype,
    );
    let totals = start.to_opmath().scatter(data.shape(), |point, old| {
        let segment = passed.at(point.head(axis + 1)) - 1;
        (
            segment.within(count),
            point.with(axis, segment.to_index()),
            Element::binary(op, old, data.at(point)),
        )
    });
    let mean = |index: Dims| {
        let length = lengths.at(index.head(axis + 1));
        totals.at(index) / length.maximum(i64::from(initial.is_some()))
    };
    if update == Update::Average {
        map(totals.shape(), mean)
    } else {
        totals
    }
    .to(dtype)
}

/// The offsets of segments with these `lengths`, which unless `is_unsafe` must add up to `total`.
pub(crate) fn segment_offsets(lengths: Tensor, total: SymInt, is_unsafe: bool) -> Tensor {
    let ends = piece_ends(lengths.of_rank(1..=usize::MAX, "lengths"), "lengths");
    map(ends.shape().with(-1, ends.size(-1) + 1), |index| {
        let end = |segment| ends.at_or(index.with(-1, segment), 0);
        require(
            end(ends.size(-1) - 1).equals(total) | is_unsafe,
            "`lengths` must add up to the data's length",
        );
        end(index.at(-1) - 1)
    })
}

/// The finite limits of a histogram of `x`: the `given` ones, or its extremes, moved apart by
/// `margin` if they are equal.
fn histogram_limits(x: Tensor, given: Option<[Element; 2]>, margin: f64) -> [Element; 2] {
    let extreme = |op, of_nothing: f64| {
        let extreme = over_dims(x, None, false)
            .apply(op, |index| x.at(index))
            .item();
        x.numel()
            .equals(0)
            .select(of_nothing, extreme.to(DType::F64))
    };
    let [low, high] =
        given.unwrap_or_else(|| [extreme(BinaryOp::Min, 0.0), extreme(BinaryOp::Max, 1.0)]);
    require(
        math::is_finite(low) & math::is_finite(high) & low.at_most(high),
        "the histogram's range must be finite and in order",
    );
    let margin = low.equals(high).select(margin, 0.0).to(DType::F64);
    [low - margin, high + margin]
}

/// `torch.histc`, which computes each element's bin where `torch.histogram` searches the edges.
pub(crate) fn counts_in_even_bins(x: Tensor, bins: i64, low: Element, high: Element) -> Tensor {
    let dtype = float_dtype(x.dtype(), "self");
    require(bins > 0, "there must be at least one bin");
    let Some(is_open) = low.equals(high).as_bool() else {
        refuse!("`min` and `max` must be constants");
    };
    let given = (!is_open).then(|| [low.to(DType::F64), high.to(DType::F64)]);
    let [low, high] = histogram_limits(x, given, 1.0).map(|limit| limit.to(dtype));
    let counts = full([bins], 0, DType::I64).scatter(x.shape(), |index, old| {
        let (value, rounded) = (x.at(index), |step: Element| step.to(dtype));
        let bin = rounded(rounded(rounded(value - low) * bins) / rounded(high - low));
        (
            value.at_least(low) & value.at_most(high),
            [bin.to_index().clamp(0, bins - 1)].into(),
            old + 1,
        )
    });
    counts.to(dtype)
}

/// For each coordinate of `points`, the edges of that many even `bins`.
pub(crate) fn even_edges(points: Tensor, bins: &[i64], range: Option<Vec<f64>>) -> Vec<Tensor> {
    require_equal(
        points.of_rank(2..=usize::MAX, "self").size(-1),
        bins.len(),
        "the counts of coordinates and bins",
    );
    if let Some(range) = &range {
        require_equal(
            range.len(),
            2 * bins.len(),
            "the found and the expected length of `range`,",
        );
    }
    let edges = |(axis, &count): (usize, &i64)| {
        require(count > 0, "there must be at least one bin");
        let given = range
            .as_ref()
            .map(|range| [range[2 * axis].into(), range[2 * axis + 1].into()]);
        let [low, high] = histogram_limits(points.narrowed(-1, axis, 1), given, 0.5);
        factory::spaced(
            low,
            high,
            SymInt::from(count) + 1,
            Some(points.dtype()),
            |edge| edge,
        )
    };
    bins.iter().enumerate().map(edges).collect()
}

/// The weight of `points` in each cell between `edges`. The last bin includes its right edge.
pub(crate) fn histogram_between(
    points: Tensor,
    edges: &[Tensor],
    weights: Option<Tensor>,
    is_density: bool,
) -> Tensor {
    let dtype = float_dtype(points.of_rank(2..=usize::MAX, "self").dtype(), "self");
    require_equal(
        points.size(-1),
        edges.len(),
        "the counts of coordinates and bins",
    );
    let samples = points.shape().without(-1);
    let weights = weights.map_or_else(
        || full(samples, 1, dtype),
        |weights| source_for(points, weights).reshaped(samples),
    );
    let bins = |(axis, &edges): (usize, &Tensor)| {
        let (edges, last) = (
            source_for(points, edges.of_rank(1..=1, "bins")),
            edges.numel() - 1,
        );
        require(last.at_least(1), "there must be at least one bin");
        let value = |sample: Dims| points.at(sample.then([axis]));
        let passed = partition_point(samples, last, |sample, edge| {
            edges.at([edge]).at_most(value(sample))
        });
        map(samples, |sample| {
            value(sample)
                .at_most(edges.at([last]))
                .select(passed.at(sample) - 1, -1)
        })
    };
    let bins: Vec<Tensor> = edges.iter().enumerate().map(bins).collect();
    let shape: Dims = edges.iter().map(|edges| edges.numel() - 1).collect();
    let totals = full(shape, 0, DType::F64).scatter(samples, |sample, old| {
        let cell: Dims = bins.iter().map(|bins| bins.at(sample).to_index()).collect();
        (cell.inside(shape), cell, old + weights.at(sample))
    });
    if !is_density {
        return totals.to(dtype);
    }
    let total = over_dim(totals, None, false)
        .sum(|cell| totals.at(cell))
        .item();
    map(shape, |cell| {
        let widths = edges
            .iter()
            .zip(cell)
            .map(|(edges, bin)| edges.at([bin + 1]) - edges.at([bin]));
        widths
            .fold(totals.at(cell) / total, |density, width| density / width)
            .to(dtype)
    })
}
