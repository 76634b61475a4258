//! Matrix products. Sums come back in the dtype that they accumulate in, for the caller to round once.

use super::float_dtype;
use crate::ops::prelude::*;

/// The dtype that all of `operands` must share: products do not promote.
pub(crate) fn shared_dtype(operands: &[Tensor]) -> DType {
    let Some(dtype) = operands.first().map(|first| first.dtype()) else {
        refuse!("expected at least one tensor");
    };
    if let Some(other) = operands.iter().find(|other| other.dtype() != dtype) {
        refuse!(
            "the operands must have one dtype, found {dtype} and {}",
            other.dtype()
        );
    }
    dtype
}

/// As [`shared_dtype`], for ops that take only floats.
pub(crate) fn shared_float_dtype(operands: &[Tensor]) -> DType {
    float_dtype(shared_dtype(operands), "input")
}

/// `torch.matmul`: a vector counts as one row or column, and leading dimensions broadcast.
pub(crate) fn multiply(left: Tensor, right: Tensor) -> Tensor {
    if shared_dtype(&[left, right]) == DType::Bool {
        refuse!("bool tensors have no matrix product");
    }
    if left.rank() == 0 || right.rank() == 0 {
        refuse!("a matrix product needs operands of rank 1 or more");
    }
    let (left_matrix, right_matrix) = (left.shape().tail(2), right.shape().tail(2));
    let inner = require_equal(left.size(-1), right_matrix[0], "inner sizes");
    let batch = broadcast_shapes([left, right].map(|operand| operand.shape().without_tail(2)));
    let (rows, columns) = (left_matrix.without(-1), right_matrix.without(0));
    reduce(
        BinaryOp::Add,
        batch.then(rows).then(columns),
        [inner],
        |i, k| {
            let left_index = i.without_tail(columns.len()).then(k);
            let right_index = i.head(batch.len()).then(k).then(i.tail(columns.len()));
            left.at_broadcast(left_index, batch.then(left_matrix))
                * right.at_broadcast(right_index, batch.then(right_matrix))
        },
    )
}

/// As [`multiply`], for operands of exactly these ranks, whose batches do not broadcast.
pub(crate) fn multiply_ranked(left: Tensor, right: Tensor, ranks: [usize; 2]) -> Tensor {
    if [left.rank(), right.rank()] != ranks {
        refuse!(
            "expected operands of ranks {} and {}, found the shapes {} and {}",
            ranks[0],
            ranks[1],
            left.shape(),
            right.shape()
        );
    }
    if left.rank() == 3 {
        require_equal(left.size(0), right.size(0), "batch sizes");
    }
    multiply(left, right)
}

/// The sum of the products of two batches of matrices.
pub(crate) fn multiply_and_sum(left: Tensor, right: Tensor) -> Tensor {
    let (left, right) = (
        left.of_rank(3..=3, "batch1"),
        right.of_rank(3..=3, "batch2"),
    );
    let steps = [
        require_equal(left.size(0), right.size(0), "batch sizes"),
        require_equal(left.size(2), right.size(1), "inner sizes"),
    ];
    reduce(
        BinaryOp::Add,
        [left.size(1), right.size(2)],
        steps,
        |i, k| left.at([k[0], i[0], k[1]]) * right.at([k[0], k[1], i[1]]),
    )
}

/// `_grouped_mm`. `ends` cuts the rows of a matrix `left`, or the columns of a matrix `right`, or
/// if both are matrices what they share. What lies past the last end is zero.
pub(crate) fn grouped(left: Tensor, right: Tensor, ends: Option<Tensor>) -> Tensor {
    /// With fewer rows to a group, packing its matrix costs more than it saves.
    const FEW_ROWS: i64 = 4;
    let ranks = [
        left.of_rank(2..=3, "self").rank(),
        right.of_rank(2..=3, "mat2").rank(),
    ];
    let Some(ends) = ends else {
        return multiply_ranked(left, right, [3, 3]);
    };
    let ends = super::index_tensor(ends, "offs")
        .of_rank(1..=1, "offs")
        .to(DType::I64);
    let (dtype, count) = (shared_dtype(&[left, right]).opmath(), ends.size(0));
    let inner = require_equal(left.size(-1), right.size(-2), "inner sizes");
    let (cut, shape) = match ranks {
        [2, 2] => (inner, Dims::from([count, left.size(0), right.size(1)])),
        [2, 3] => (left.size(0), [left.size(0), right.size(2)].into()),
        [3, 2] => {
            return grouped(
                right.permuted(&[1, 0]),
                left.permuted(&[0, 2, 1]),
                Some(ends),
            )
            .permuted(&[1, 0]);
        }
        _ => refuse!("two batches of matrices take no `offs`"),
    };
    let start = |group: SymInt| ends.at_or([group - 1], 0);
    let rises = map([count], |i| {
        start(i[0]).at_most(ends.at(i)) & ends.at(i).at_most(cut)
    });
    require(
        super::math::holds_everywhere(rises),
        "`offs` must rise, and stay within the size that it cuts",
    );
    let by_groups = || {
        repeat(count, &[full(shape, 0, dtype)], |group, result| {
            let first = extent(start(group), 0, SymInt::MAX_SIZE);
            let length = extent(ends.at([group]) - start(group), 0, SymInt::MAX_SIZE);
            vec![if right.rank() == 2 {
                let product = multiply(
                    left.narrowed(1, first, length),
                    right.narrowed(0, first, length),
                );
                result[0].overwritten(product, |i| i.inserted(0, group))
            } else {
                let matrix = right.view(right.shape().tail(2), |i| i.inserted(0, group));
                let product = multiply(left.narrowed(0, first, length), matrix);
                result[0].overwritten(product, |i| i.with(0, i[0] + first))
            }]
        })
    };
    if right.rank() == 2 {
        return by_groups()[0];
    }
    require_equal(
        count,
        right.size(0),
        "the numbers of offsets and of matrices",
    );
    let by_rows = || {
        let groups =
            super::partition_point([cut], count, |row, group| ends.at([group]).at_most(row[0]));
        let sums = reduce(BinaryOp::Add, shape, [inner], |i, k| {
            left.at([i[0], k[0]])
                * right.at([groups.at([i[0]]).to_index().clamp(0, count - 1), k[0], i[1]])
        });
        vec![map(shape, |i| {
            groups.at([i[0]]).less(count).select(sums.at(i), 0)
        })]
    };
    branch(cut.less(count * FEW_ROWS), by_rows, by_groups)[0]
}

/// `beta * addend + alpha * product`. As in BLAS, a zero `beta` hides even a NaN in `addend`.
pub(crate) fn blend(addend: Tensor, product: Tensor, beta: Element, alpha: Element) -> Tensor {
    let addend = addend.broadcast_to(product.shape());
    let (beta, alpha) = (beta.to(product.dtype()), alpha.to(product.dtype()));
    map(product.shape(), |i| {
        let scaled = product.at(i) * alpha;
        let sum = scaled + addend.at(i).to(product.dtype()) * beta;
        beta.equals(0).select(scaled, sum)
    })
}

/// `input` times the transpose of `weight`, plus `bias`. The operands' dtypes may differ.
pub(crate) fn project(input: Tensor, weight: Tensor, bias: Option<Tensor>) -> Tensor {
    let (input, weight) = (
        input.of_rank(1..=usize::MAX, "input"),
        weight.of_rank(1..=2, "weight"),
    );
    let inner = require_equal(input.size(-1), weight.size(-1), "inner sizes");
    let (rows, columns) = (input.shape().without(-1), weight.shape().without(-1));
    let product = reduce(BinaryOp::Add, rows.then(columns), [inner], |i, k| {
        input.at(i.head(rows.len()).then(k)) * weight.at(i.tail(columns.len()).then(k))
    });
    bias.map_or(product, |bias| blend(bias, product, 1.into(), 1.into()))
}

pub(crate) fn bilinear(first: Tensor, second: Tensor, weight: Tensor) -> Tensor {
    let first = first.of_rank(1..=usize::MAX, "input1");
    let second = second.of_rank(1..=usize::MAX, "input2");
    let weight = weight.of_rank(3..=3, "weight");
    let batch = require_same_shape(
        first.shape().without(-1),
        second.shape().without(-1),
        "the batches of the inputs",
    );
    let rows = require_equal(
        first.size(-1),
        weight.size(1),
        "the first input's and the weight's sizes",
    );
    let columns = require_equal(
        second.size(-1),
        weight.size(2),
        "the second input's and the weight's sizes",
    );
    let partial = reduce(
        BinaryOp::Add,
        batch.then([weight.size(0), rows]),
        [columns],
        |i, k| second.at(i.without_tail(2).then(k)) * weight.at(i.tail(2).then(k)),
    );
    reduce(
        BinaryOp::Add,
        batch.then([weight.size(0)]),
        [rows],
        |i, k| partial.at(i.then(k)) * first.at(i.without_tail(1).then(k)),
    )
}

pub(crate) fn kronecker(left: Tensor, right: Tensor) -> Tensor {
    let rank = left.rank().max(right.rank());
    let dtype = left.dtype().promote(right.dtype());
    let padded = |operand: Tensor| Dims::from(vec![1; rank - operand.rank()]).then(operand.shape());
    let pairs = || padded(left).into_iter().zip(padded(right));
    let interleaved: Dims = pairs().flat_map(|(coarse, fine)| [coarse, fine]).collect();
    let product = map(interleaved, |i| {
        let element = |operand: Tensor, first: usize| {
            let index: Dims = i.into_iter().skip(first).step_by(2).collect();
            operand.at(index.tail(operand.rank())).to(dtype)
        };
        (element(left, 0) * element(right, 1)).to(dtype)
    });
    product.reshaped(
        pairs()
            .map(|(coarse, fine)| coarse * fine)
            .collect::<Dims>(),
    )
}

/// The product of a chain of matrices, in the cheapest order. Its ends may be vectors.
pub(crate) fn chain(factors: &[Tensor]) -> Tensor {
    /// What a dynamic size counts as when costs are compared.
    const TYPICAL_SIZE: f64 = 64.0;

    shared_dtype(factors);
    let count = factors.len();
    for (position, factor) in factors.iter().enumerate() {
        let is_end = position == 0 || position == count - 1;
        factor.of_rank(if is_end { 1..=2 } else { 2..=2 }, "tensors");
    }
    let ends = [
        factors[0].shape().without(-1),
        factors[count - 1].shape().without(0),
    ];
    let inner = factors[1..].iter().map(|factor| factor.size(0));
    let sizes: Vec<f64> = ([ends[0].product()]
        .into_iter()
        .chain(inner)
        .chain([ends[1].product()]))
    .map(|size| size.as_constant().map_or(TYPICAL_SIZE, |size| size as f64))
    .collect();
    // For the run `first..=last`: its cost, and the last factor of its left half.
    let mut best = vec![vec![(0.0, 0); count]; count];
    for length in 1..count {
        for (first, last) in (0..).zip(length..count) {
            let split_at = |split: usize| {
                let joining = sizes[first] * sizes[split + 1] * sizes[last + 1];
                (
                    best[first][split].0 + best[split + 1][last].0 + joining,
                    split,
                )
            };
            let cheapest = (first..last)
                .map(split_at)
                .min_by(|a, b| a.0.total_cmp(&b.0));
            best[first][last] = cheapest.unwrap_or_default();
        }
    }
    multiply_run(factors, &best, 0, count - 1)
}

fn multiply_run(
    factors: &[Tensor],
    best: &[Vec<(f64, usize)>],
    first: usize,
    last: usize,
) -> Tensor {
    if first == last {
        return factors[first];
    }
    let split = best[first][last].1;
    aten::matmul(
        multiply_run(factors, best, first, split),
        multiply_run(factors, best, split + 1, last),
    )
}
