//! Plain Rust that ONNX entries call. What this module exports is in scope in every entry.

mod activation;
pub(super) mod attention;
pub(super) mod blocks;
pub(super) mod classical;
pub(super) mod control;
pub(super) mod ensembles;
pub(super) mod fused;
pub(super) mod grouped;
pub(super) mod indexing;
pub(super) mod multi_head;
pub(super) mod ngrams;
pub(super) mod pooling;
pub(super) mod quantisation;
pub(super) mod recurrent;
pub(super) mod reduce;
pub(super) mod resize;
pub(super) mod sampling;
pub(super) mod sequences;
pub(super) mod shapes;
pub(super) mod signal;
pub(super) mod svm;
mod trees;
mod window;

pub(super) use window::Window;

use crate::front::import::onnx;
use crate::front::passes::onnx::prelude::*;
use crate::loops::raise;

/// The dtype for one of ONNX's numbers.
pub(super) fn dtype_of(number: i64) -> DType {
    onnx::dtype(number).unwrap_or_else(|error| raise(error))
}

/// As [`dtype_of`], where 0 leaves the choice to the op.
pub(super) fn stated_dtype(number: i64) -> Option<DType> {
    (number != 0).then(|| dtype_of(number))
}

/// The position of the attribute `name`'s value among `choices`.
pub(super) fn one_of(value: &str, choices: &[&str], name: &str) -> usize {
    let position = choices.iter().position(|&choice| choice == value);
    position.unwrap_or_else(|| refuse!("`{name}` must be one of {choices:?}, found {value:?}"))
}

/// An attribute that counts something. The bound keeps products of a few from overflowing.
pub(super) fn positive(value: i64, name: &str) -> SymInt {
    if !(1..=1 << 24).contains(&value) {
        refuse!("`{name}` must be from 1 to 2^24, found {value}");
    }
    value.into()
}

/// As [`positive`], where 0 or nothing leaves the choice to the op.
pub(super) fn stated(value: impl Into<Option<i64>>, name: &str) -> Option<SymInt> {
    let value = value.into().filter(|&value| value != 0);
    value.map(|value| positive(value, name))
}

/// Whether a switch that has no default is on.
pub(super) fn is_on(switch: Option<i64>) -> bool {
    switch == Some(1)
}

/// Two inputs that mean something only together.
pub(super) fn both(pair: [Option<Tensor>; 2], names: &str) -> Option<[Tensor; 2]> {
    match pair {
        [Some(first), Some(second)] => Some([first, second]),
        [None, None] => None,
        _ => refuse!("{names} must be given together"),
    }
}

/// `x` plus `other`, if there is one.
pub(super) fn plus(x: Tensor, other: Option<Tensor>) -> Tensor {
    other.map_or(x, |other| x + other)
}

/// Fails the call unless all of these bools are true.
pub(super) fn require_all(conditions: Tensor, message: &str) {
    aten::_assert_async_msg(aten::all(conditions), message);
}

pub(super) fn with_length(values: impl Into<Dims>, length: usize, name: &str) -> Dims {
    let values = values.into();
    if values.len() != length {
        refuse!("`{name}` must have {length} values, found {}", values.len());
    }
    values
}

/// The sizes of a tensor that must have rank `N`.
pub(super) fn sizes_of<const N: usize>(tensor: Tensor, name: &str) -> [SymInt; N] {
    let shape = tensor.of_rank(N..=N, name).shape();
    std::array::from_fn(|axis| shape[axis])
}

pub(super) fn distinct_axes(axes: &[i64], rank: usize) -> Vec<usize> {
    if axes.len() > rank || rank > crate::loops::MAX_RANK {
        refuse!("{} axes do not fit a rank of {rank}", axes.len());
    }
    let found: Vec<usize> = axes.iter().map(|&axis| axis.axis(rank)).collect();
    if (1..found.len()).any(|count| found[..count].contains(&found[count])) {
        refuse!("the axes {axes:?} name one twice");
    }
    found
}

pub(super) fn axes_or_all(axes: Option<Vec<i64>>, rank: usize) -> Vec<usize> {
    axes.map_or_else(|| (0..rank).collect(), |axes| distinct_axes(&axes, rank))
}

/// Each element's position along `axis`, in a shape that broadcasts to the tensor's.
pub(super) fn positions(tensor: Tensor, axis: impl Dim) -> Tensor {
    Tensor::range(tensor.size(axis)).along(axis, tensor.rank())
}

/// `b` in a shape that broadcasts to `a`. Before opset 7, `axis` may say where its own axes start.
pub(super) fn aligned(b: Tensor, a: Tensor, axis: Option<i64>) -> Tensor {
    let axis = axis.filter(|_| b.rank() > 0 && !b.numel().is(1));
    let after = axis.map_or(0, |axis| (a.rank() - a.axis(axis)).saturating_sub(b.rank()));
    (0..after).fold(b, |b, _| b.unsqueeze(-1))
}

pub(super) fn combine(all: &[Tensor], pair: impl Fn(Tensor, Tensor) -> Tensor) -> Tensor {
    (all.iter().copied().reduce(pair)).unwrap_or_else(|| refuse!("it has no input"))
}

/// ONNX's division, which truncates integers.
pub(super) fn divide(a: Tensor, b: impl Argument<Tensor>) -> Tensor {
    match a.dtype().is_float() {
        true => a / b,
        false => aten::div_tensor_mode(a, b, "trunc"),
    }
}

/// Checks an integer divisor here, since a division that folds takes its own check with it.
pub(super) fn divisor(tensor: Tensor) -> Tensor {
    if !tensor.dtype().is_float() {
        for value in tensor.known_sizes().into_iter().flatten() {
            require(value.differs(0), "an integer is divided by zero");
        }
    }
    tensor
}

pub(super) fn swish(x: Tensor, alpha: f64) -> Tensor {
    match alpha {
        1.0 => aten::silu(x),
        _ => x * aten::sigmoid(x * alpha),
    }
}

/// Applies `function` along `axis`, which before opset 13 stands for all axes from there on.
pub(super) fn over_rows(
    x: Tensor,
    axis: i64,
    opset: i64,
    function: impl Fn(Tensor, i64) -> Tensor,
) -> Tensor {
    match opset >= 13 || x.axis(axis) + 1 == x.rank() {
        true => function(x, axis),
        false => function(shapes::matrix(x, axis), 1).reshape(x.shape()),
    }
}

/// As [`seeded`], for the ops whose `seed` is a float.
pub(super) fn seeded_by_float(seed: Option<f64>, draw: impl FnOnce() -> Tensor) -> Tensor {
    seeded(seed.map(|seed| seed.to_bits() as i64), draw)
}
