//! How scales and zero points spread over a tensor, and rounding to their grid.

use crate::ops::prelude::*;

/// One value for each position along `axis` of `input`, shaped to broadcast against it.
pub(crate) fn along(values: Tensor, input: Tensor, axis: i64) -> Tensor {
    values.reshaped(Dims::from(vec![1; input.rank()]).with(axis, input.size(axis)))
}

/// One value for each run of `size` elements in a row of `input`, repeated to its shape.
pub(crate) fn over_groups(values: Tensor, input: Tensor, size: i64) -> Tensor {
    require(size > 0, "`group_size` must be positive");
    let (rows, width) = (input.of_rank(2..=2, "input").size(0), input.size(1));
    let groups = values.reshaped([rows, width.ceil_div(size)]);
    groups.view(input.shape(), |index| [index[0], index[1] / size].into())
}

/// `input` rounded to the nearest of the levels `low..=high`, and where no clamping was needed.
pub(crate) fn simulate(
    input: Tensor,
    scale: Value,
    zero: Value,
    axis: Option<i64>,
    [low, high]: [i64; 2],
) -> (Tensor, Tensor) {
    require(low <= high, "`quant_min` must not exceed `quant_max`");
    let [scale, zero] = [scale, zero].map(|values| {
        let values = Tensor::bind(&values, "scale or zero_point");
        axis.map_or_else(
            || values.reshaped(Dims::scalar()),
            |axis| along(values, input, axis),
        )
        .broadcast_to(input.shape())
    });
    let parts = |index: Dims| {
        let (scale, zero) = (scale.at(index).to(DType::F32), zero.at(index));
        let scaled = input.at(index) * (1.0 / scale);
        // A fractional zero point moves the grid itself.
        let level = if zero.dtype().is_float() {
            (scaled + zero).round_even()
        } else {
            scaled.round_even() + zero
        };
        (level, scale, zero)
    };
    let output = map(input.shape(), |index| {
        let (level, scale, zero) = parts(index);
        let clamped = level.greater(low).select(level.minimum(high), low);
        ((clamped - zero).to(DType::F32) * scale).to(input.dtype())
    });
    (
        output,
        map(input.shape(), |index| {
            parts(index).0.at_least(low) & parts(index).0.at_most(high)
        }),
    )
}

/// How many blocks of `sizes` lie along each dimension of `input`.
fn block_counts(input: Tensor, sizes: Dims) -> Dims {
    require(
        sizes.len() == input.rank(),
        "`block_size` must have a size for each dimension",
    );
    let count = |(whole, size): (SymInt, SymInt)| match whole == size {
        true => 1.into(),
        false => {
            require(
                size.at_least(1) & (whole % size.max(1)).equals(0),
                "the blocks must divide the input",
            );
            whole / size.max(1)
        }
    };
    input.shape().into_iter().zip(sizes).map(count).collect()
}

/// One value for each block of `input`, repeated to its shape.
pub(crate) fn over_blocks(values: Tensor, input: Tensor, sizes: Dims) -> Tensor {
    let counts = block_counts(input, sizes);
    require_equal(
        values.shape().product(),
        counts.product(),
        "the numbers of values and of blocks",
    );
    let block = |index: Dims, dim: usize| {
        if counts[dim].is(1) {
            0.into()
        } else {
            index[dim] / sizes[dim].max(1)
        }
    };
    (values.reshaped(counts)).view(input.shape(), |index| {
        (0..index.len()).map(|dim| block(index, dim)).collect()
    })
}

/// The least and the greatest value of each block of `input`, and of zero.
pub(crate) fn block_range(input: Tensor, sizes: Dims) -> [Tensor; 2] {
    let counts = block_counts(input, sizes);
    [BinaryOp::Min, BinaryOp::Max].map(|op| {
        let extreme = reduce(op, counts, sizes, |block, inner| {
            let index: Dims = (0..block.len())
                .map(|dim| block[dim] * sizes[dim] + inner[dim])
                .collect();
            input.at(index)
        });
        extreme.map(|value| Element::binary(op, value, 0.into()).to(input.dtype()))
    })
}

/// The given limits, or else those of the integers of `dtype`.
pub(crate) fn limits(dtype: DType, low: Option<Element>, high: Option<Element>) -> [Element; 2] {
    if !dtype.is_integer() || dtype.size() > 4 {
        refuse!("quantising to {dtype} is not supported");
    }
    let least = -i64::from(dtype.is_signed()) << (dtype.bits() - 1);
    [
        low.unwrap_or(least.into()),
        high.unwrap_or((least + (1 << dtype.bits()) - 1).into()),
    ]
}
