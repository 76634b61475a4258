//! Joining, padding and rearranging tensors.

use super::views::{Diagonal, at_least_rank, distinct_axes, whole_quotient};
use crate::ops::prelude::*;

fn promoted_dtype(parts: &[Tensor]) -> DType {
    let dtype = parts.iter().map(|part| part.dtype()).reduce(DType::promote);
    dtype.unwrap_or_else(|| refuse!("expected at least one tensor"))
}

/// `cat`. An empty vector takes part in promotion, but is skipped whatever the others' rank.
pub(crate) fn joined(parts: &[Tensor], dim: i64) -> Tensor {
    let dtype = promoted_dtype(parts);
    let kept: Vec<Tensor> = (parts.iter())
        .filter(|part| part.rank() != 1 || !part.size(0).is(0))
        .map(|part| part.to(dtype))
        .collect();
    if kept.is_empty() {
        return full([0], 0, dtype);
    }
    concat(&kept, dim)
}

/// `_chunk_cat`: pads each part to a whole number of chunks, and joins the chunks row by row.
pub(crate) fn chunks_joined(parts: &[Tensor], dim: i64, chunks: i64) -> Tensor {
    require(chunks >= 1, "the number of chunks must be positive");
    let rows = |part: &Tensor| {
        let axis = part.of_rank(1..=usize::MAX, "tensors").axis(dim);
        let length = part.size(axis).ceil_div(chunks);
        let shape = part.shape().with(axis, length * chunks);
        let row = length * shape.tail(part.rank() - axis - 1).product();
        map(shape, |index| part.at_or(index, 0))
            .reshaped(shape.head(axis).then([chunks.into(), row]))
    };
    joined(&parts.iter().map(rows).collect::<Vec<_>>(), -1)
}

pub(crate) fn block_diagonal(parts: &[Tensor]) -> Tensor {
    if parts.is_empty() {
        return full([1, 0], 0, DType::F32);
    }
    let blocks: Vec<Tensor> = (parts.iter())
        .map(|part| at_least_rank(part.of_rank(0..=2, "tensors"), 2))
        .collect();
    let total = |axis: usize| blocks.iter().map(|block| block.size(axis)).sum::<SymInt>();
    let mut result = full([total(0), total(1)], 0, promoted_dtype(parts));
    let (mut row, mut column) = (SymInt::from(0), SymInt::from(0));
    for block in blocks {
        result = result.overwritten(block, |index| [row + index[0], column + index[1]].into());
        (row, column) = (row + block.size(0), column + block.size(1));
    }
    result
}

/// `pad_sequence`: stacks tensors whose first dimensions differ.
pub(crate) fn padded_sequences(
    parts: &[Tensor],
    batch_first: bool,
    value: f64,
    side: &str,
) -> Tensor {
    if !["left", "right"].contains(&side) {
        refuse!("`padding_side` must be \"left\" or \"right\", found {side:?}");
    }
    let length = |part: &Tensor| part.of_rank(1..=usize::MAX, "sequences").size(0);
    let longest = parts.iter().map(length).fold(SymInt::from(0), SymInt::max);
    let pad = |part: &Tensor| {
        let before = if side == "left" {
            longest - length(part)
        } else {
            0.into()
        };
        let part = part.to(parts[0].dtype());
        map(part.shape().with(0, longest), |index| {
            part.at_or(index.with(0, index[0] - before), value)
        })
    };
    aten::stack(
        parts.iter().map(pad).collect::<Vec<_>>(),
        i64::from(!batch_first),
    )
}

/// Amounts before and after the last dimensions, the last one's first. A negative amount crops.
pub(crate) struct Padding {
    pub(crate) shape: Dims,
    edges: Vec<Edges>,
}

/// One padded dimension.
#[derive(Clone, Copy)]
pub(crate) struct Edges {
    axis: usize,
    size: SymInt,
    before: SymInt,
    after: SymInt,
}

impl Padding {
    pub(crate) fn new(tensor: Tensor, amounts: Dims) -> Self {
        let rank = tensor.rank();
        if amounts.len() % 2 == 1 || amounts.len() > 2 * rank {
            refuse!("the padding {amounts} is not a list of pairs for a tensor of rank {rank}");
        }
        let pair = |(pair, axis): (&[SymInt], usize)| Edges {
            axis,
            size: tensor.size(axis),
            before: pair[0],
            after: pair[1],
        };
        let mut edges: Vec<Edges> = amounts.chunks(2).zip((0..rank).rev()).map(pair).collect();
        edges.retain(|edges| !edges.before.is(0) || !edges.after.is(0));
        let shape = edges.iter().fold(tensor.shape(), |shape, edges| {
            shape.with(edges.axis, edges.before + edges.size + edges.after)
        });
        Self { shape, edges }
    }

    /// The source of a result's `index`. `place` may bring a position outside the source back in.
    pub(crate) fn source(&self, index: Dims, place: impl Fn(SymInt, Edges) -> SymInt) -> Dims {
        self.edges.iter().fold(index, |index, &edges| {
            index.with(edges.axis, place(index[edges.axis] - edges.before, edges))
        })
    }

    fn require(&self, message: &str, holds: impl Fn(Edges) -> Element) {
        for &edges in &self.edges {
            require(
                holds(edges),
                format!("{message}: its size is {}", edges.size),
            );
        }
    }
}

/// `tensor`, which must be `count` padded dimensions after a channel and perhaps a batch.
pub(crate) fn spatial_padding(tensor: Tensor, amounts: Dims, count: usize) -> Tensor {
    require_equal(
        amounts.len(),
        2 * count,
        "the given and expected counts of paddings",
    );
    tensor.of_rank(count + 1..=count + 2, "self")
}

pub(crate) fn reflected(tensor: Tensor, amounts: Dims) -> Tensor {
    let padding = Padding::new(tensor, amounts);
    padding.require("the padding must be smaller than the dimension", |edges| {
        edges.before.max(edges.after).max(0).less(edges.size)
    });
    let mirror = |position: SymInt, edges: Edges| {
        let position = position.max(-position);
        position.min((edges.size - 1) * 2 - position)
    };
    tensor.view(padding.shape, |index| padding.source(index, mirror))
}

pub(crate) fn replicated(tensor: Tensor, amounts: Dims) -> Tensor {
    let padding = Padding::new(tensor, amounts);
    padding.require("the dimension has no element to repeat", |edges| {
        edges.size.at_least(1)
    });
    let nearest = |position: SymInt, edges: Edges| position.clamp(0, edges.size - 1);
    tensor.view(padding.shape, |index| padding.source(index, nearest))
}

/// Circular padding, which wraps around what is left after cropping.
pub(crate) fn wrapped_around(tensor: Tensor, amounts: Dims) -> Tensor {
    let padding = Padding::new(tensor, amounts);
    let kept = |edges: Edges| edges.size + edges.before.min(0) + edges.after.min(0);
    padding.require("the padding wraps around more than once", |edges| {
        edges.before.max(edges.after).at_most(kept(edges))
    });
    let wrap = |position: SymInt, edges: Edges| {
        let cropped = -edges.before.min(0);
        cropped + (position - cropped + kept(edges)) % kept(edges).max(1)
    };
    tensor.view(padding.shape, |index| padding.source(index, wrap))
}

/// `torch.nn.functional.pad`.
pub(crate) fn padded(tensor: Tensor, amounts: Dims, mode: &str, value: Option<Element>) -> Tensor {
    let value = value.unwrap_or(0.0.into());
    if mode != "constant" {
        require(
            value.equals(0.0),
            format!("the mode {mode:?} takes no value"),
        );
    }
    match (mode, amounts.len()) {
        ("constant", _) => aten::constant_pad_nd(tensor, amounts, value),
        ("circular", _) => aten::_pad_circular(tensor, amounts),
        ("reflect", 2) => aten::reflection_pad1d(tensor, amounts),
        ("reflect", 4) => aten::reflection_pad2d(tensor, amounts),
        ("reflect", _) => aten::reflection_pad3d(tensor, amounts),
        ("replicate", 2) => aten::replication_pad1d(tensor, amounts),
        ("replicate", 4) => aten::replication_pad2d(tensor, amounts),
        ("replicate", _) => aten::replication_pad3d(tensor, amounts),
        _ => refuse!("there is no padding mode {mode:?}"),
    }
}

/// `roll`. Without `dims` it rolls the elements in row-major order.
pub(crate) fn rolled(tensor: Tensor, shifts: Dims, dims: &[i64]) -> Tensor {
    if dims.is_empty() && shifts.len() == 1 {
        return rolled(tensor.reshaped([tensor.numel()]), shifts, &[0]).reshaped(tensor.shape());
    }
    require_equal(
        shifts.len(),
        dims.len(),
        "the counts of shifts and dimensions",
    );
    tensor.view(tensor.shape(), |index| {
        dims.iter().zip(shifts).fold(index, |index, (&dim, shift)| {
            let size = tensor.size(dim).max(1);
            index.with(dim, (index.at(dim) + size - shift % size) % size)
        })
    })
}

/// Rolls `dims`, or all dimensions, each by `half` of its size.
pub(crate) fn rolled_by_half(
    tensor: Tensor,
    dims: Option<Vec<i64>>,
    half: fn(SymInt) -> SymInt,
) -> Tensor {
    let dims = dims.unwrap_or_else(|| (0..tensor.rank() as i64).collect());
    let shifts: Dims = dims.iter().map(|&dim| half(tensor.size(dim))).collect();
    aten::roll(tensor, shifts, dims)
}

pub(crate) fn repeated(tensor: Tensor, counts: Dims) -> Tensor {
    let Some(added) = counts.len().checked_sub(tensor.rank()) else {
        refuse!(
            "{counts} has too few repeats for the shape {}",
            tensor.shape()
        );
    };
    for count in counts {
        require(count.at_least(0), "a number of repeats is negative");
    }
    let sizes = Dims::from(vec![1; added]).then(tensor.shape());
    let shape: Dims = sizes.into_iter().zip(counts).map(|(a, b)| a * b).collect();
    tensor.view(shape, |index| {
        let own = |k: usize| {
            if counts[k].is(1) {
                index[k]
            } else {
                index[k] % sizes[k].max(1)
            }
        };
        (added..counts.len()).map(own).collect()
    })
}

/// The channel, the row and the column: the last three of `dims`.
fn pixel(dims: Dims) -> [SymInt; 3] {
    [-3, -2, -1].map(|dim: i64| dims.at(dim))
}

pub(crate) fn pixels_shuffled(tensor: Tensor, factor: i64) -> Tensor {
    require(factor >= 1, "the factor must be positive");
    let [channels, height, width] = pixel(tensor.of_rank(3..=usize::MAX, "self").shape());
    let channels = whole_quotient(channels, SymInt::from(factor) * factor, "channels");
    let batch = tensor.shape().without_tail(3);
    tensor.view(
        batch.then([channels, height * factor, width * factor]),
        |index| {
            let [channel, row, column] = pixel(index);
            let channel = (channel * factor + row % factor) * factor + column % factor;
            (index.without_tail(3)).then([channel, row / factor, column / factor])
        },
    )
}

pub(crate) fn pixels_unshuffled(tensor: Tensor, factor: i64) -> Tensor {
    let [channels, height, width] = pixel(tensor.of_rank(3..=usize::MAX, "self").shape());
    let height = whole_quotient(height, factor.into(), "rows");
    let width = whole_quotient(width, factor.into(), "columns");
    let batch = tensor.shape().without_tail(3);
    tensor.view(
        batch.then([channels * factor * factor, height, width]),
        |index| {
            let [channel, row, column] = pixel(index);
            let row = row * factor + channel / factor % factor;
            let column = column * factor + channel % factor;
            (index.without_tail(3)).then([channel / factor / factor, row, column])
        },
    )
}

/// `diag_embed`: zeros, but for a diagonal that holds the last dimension.
pub(crate) fn embedded_diagonal(tensor: Tensor, offset: i64, dim1: i64, dim2: i64) -> Tensor {
    let side = tensor.of_rank(1..=usize::MAX, "self").size(-1) + offset.saturating_abs();
    let mut axes = distinct_axes(tensor.rank() + 1, &[dim1, dim2]);
    axes.sort_unstable();
    let shape = (tensor.shape().without(-1))
        .inserted(axes[0], side)
        .inserted(axes[1], side);
    let diagonal = Diagonal::new(shape, offset, dim1, dim2);
    map(shape, |index| {
        let (is_on, source) = diagonal.locate(index);
        is_on.guard(tensor.at(source), Element::zero(tensor.dtype()))
    })
}

/// `sum_to_size`: undoes a broadcast from `shape`.
pub(crate) fn summed_to(tensor: Tensor, shape: Dims) -> Tensor {
    let Some(added) = tensor.rank().checked_sub(shape.len()) else {
        refuse!("the shape {shape} does not broadcast to {}", tensor.shape());
    };
    let is_summed =
        |&axis: &usize| axis < added || (shape[axis - added].is(1) && !tensor.size(axis).is(1));
    let axes: Vec<usize> = (0..tensor.rank()).filter(is_summed).collect();
    let reduction = Reduction::new(tensor.shape(), &axes, true);
    require_same_shape(
        reduction.shape().tail(shape.len()),
        shape,
        "the sum and `size`",
    );
    if axes.is_empty() {
        return tensor;
    }
    let dtype = if tensor.dtype().is_inexact() {
        tensor.dtype()
    } else {
        DType::I64
    };
    let sums = reduction.apply(BinaryOp::Add, |index| tensor.at(index).to(dtype));
    sums.to(dtype).reshaped(shape)
}
