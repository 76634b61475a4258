//! The `torch.fft` family: which dimensions, at which sizes and with what scale.

mod frames;
mod transform;

pub(crate) use frames::Frames;

use super::distinct_axes;
use crate::ops::prelude::*;

/// The values of a `normalization` argument.
const UNSCALED: i64 = 0;
const BY_ROOT: i64 = 1;
const BY_SIZE: i64 = 2;

/// `x` as floats or complex numbers that have a transform.
fn operand(x: Tensor) -> Tensor {
    let dtype = if x.dtype().is_inexact() {
        x.dtype()
    } else {
        default_float()
    };
    require(
        dtype.opmath() == dtype,
        format!("{dtype} has no Fourier transform"),
    );
    x.to(dtype)
}

fn last_and_others(axes: &[usize]) -> (usize, &[usize]) {
    match axes.split_last() {
        Some((&last, others)) => (last, others),
        None => refuse!("a transform of real numbers needs at least one dimension"),
    }
}

pub(crate) fn complex_to_complex(x: Tensor, axes: &[usize], is_forward: bool) -> Tensor {
    let along = if is_forward {
        transform::forward
    } else {
        transform::inverse
    };
    let x = operand(x);
    (axes.iter().rev()).fold(x.to(x.dtype().complex()), |x, &axis| along(x, axis))
}

/// With `is_half`, the last of `axes` keeps only the frequencies that determine the others.
pub(crate) fn real_to_complex(x: Tensor, axes: &[usize], is_half: bool) -> Tensor {
    require(
        !x.dtype().is_complex(),
        "expected real numbers, found complex ones",
    );
    let (last, others) = last_and_others(axes);
    let half = transform::of_real(operand(x), last);
    let whole = if is_half {
        half
    } else {
        transform::mirrored(half, last, x.size(last))
    };
    complex_to_complex(whole, others, true)
}

/// The inverse of [`real_to_complex`], unscaled, with `length` points along the last of `axes`.
pub(crate) fn complex_to_real(half: Tensor, axes: &[usize], length: SymInt) -> Tensor {
    let (last, others) = last_and_others(axes);
    let half = resized(half, half.shape().with(last, length / 2 + 1));
    transform::to_real(complex_to_complex(half, others, false), last, length)
}

/// `x` divided as `normalization` asks, for a signal of `shape`.
pub(crate) fn normalized(x: Tensor, shape: Dims, axes: &[usize], normalization: i64) -> Tensor {
    let size = Element::from(
        axes.iter()
            .map(|&axis| shape.size(axis))
            .product::<SymInt>(),
    );
    let divisor = match normalization {
        UNSCALED => return x,
        BY_ROOT => size.to(DType::F64).sqrt(),
        BY_SIZE => size.to(DType::F64),
        other => refuse!("`normalization` must be 0, 1 or 2, found {other}"),
    };
    x.map(|value| value * (1.0 / divisor).to(x.dtype().part()))
}

/// `x` cut, or filled with zeros, to `shape`.
fn resized(x: Tensor, shape: Dims) -> Tensor {
    match shape == x.shape() {
        true => x,
        false => map(shape, |index| x.at_or(index, 0)),
    }
}

/// `count` multiples of the lowest frequency that `length` samples at this `spacing` have.
pub(crate) fn frequencies(
    count: SymInt,
    length: SymInt,
    spacing: f64,
    dtype: Option<DType>,
    multiple: impl FnOnce(SymInt) -> Element,
) -> Tensor {
    let dtype = super::inexact_dtype(dtype.unwrap_or(default_float()), "dtype");
    let lowest = 1.0 / (Element::from(length).to(DType::F64) * spacing);
    map([count], |index| {
        (multiple(index[0]).to(DType::F64) * lowest).to(dtype)
    })
}

/// The arguments of one of the family.
pub(crate) struct Request {
    input: Tensor,
    axes: Vec<usize>,
    /// For each axis, the length of the signal if it is given.
    lengths: Vec<Option<SymInt>>,
    norm: Option<String>,
}

impl Request {
    pub(crate) fn along(
        input: Tensor,
        length: Option<SymInt>,
        dim: i64,
        norm: Option<String>,
    ) -> Self {
        Self {
            input: operand(input),
            axes: vec![input.of_rank(1..=usize::MAX, "input").axis(dim)],
            lengths: vec![length],
            norm,
        }
    }

    pub(crate) fn over(
        input: Tensor,
        sizes: Option<Dims>,
        dims: Option<Vec<i64>>,
        norm: Option<String>,
    ) -> Self {
        let count = (dims.as_ref()).map_or(sizes.map_or(input.rank(), |it| it.len()), Vec::len);
        require(
            count <= input.rank(),
            "there are more dimensions than the input has",
        );
        require(
            sizes.is_none_or(|it| it.len() == count),
            "`s` and `dim` must be equally long",
        );
        let dims = dims.unwrap_or_else(|| (-(count as i64)..0).collect());
        let length = |position: usize| Some(sizes?[position]).filter(|it| !it.is(-1));
        Self {
            input: operand(input),
            axes: distinct_axes(input.rank(), &dims),
            lengths: (0..count).map(length).collect(),
            norm,
        }
    }

    /// The signal's shape. A half spectrum is by default that of an even length.
    fn shape(&self, is_half: bool) -> Dims {
        let with = |shape: Dims, (&axis, &given): (&usize, &Option<SymInt>)| {
            let is_halved = is_half && self.axes.last() == Some(&axis);
            let length = given.unwrap_or(if is_halved {
                (shape[axis] - 1) * 2
            } else {
                shape[axis]
            });
            require(length.at_least(1), "a transform needs at least one point");
            shape.with(axis, length)
        };
        (self.axes.iter().zip(&self.lengths)).fold(self.input.shape(), with)
    }

    /// `direction` is the `norm` under which this transform divides by the size.
    fn scaled(&self, result: Tensor, shape: Dims, direction: &str) -> Tensor {
        let normalization = match self.norm.as_deref().unwrap_or("backward") {
            "ortho" => BY_ROOT,
            norm if norm == direction => BY_SIZE,
            "backward" | "forward" => UNSCALED,
            other => {
                refuse!("`norm` must be \"backward\", \"forward\" or \"ortho\", found {other:?}")
            }
        };
        normalized(result, shape, &self.axes, normalization)
    }

    fn spectrum(&self, is_half: bool, direction: &str) -> Tensor {
        let signal = resized(self.input, self.shape(false));
        self.scaled(
            real_to_complex(signal, &self.axes, is_half),
            signal.shape(),
            direction,
        )
    }

    fn signal(&self, half: Tensor, direction: &str) -> Tensor {
        let (shape, (last, _)) = (self.shape(true), last_and_others(&self.axes));
        let half = resized(half, shape.with(last, shape[last] / 2 + 1));
        self.scaled(
            complex_to_real(half, &self.axes, shape[last]),
            shape,
            direction,
        )
    }

    fn two_sided(&self, is_forward: bool, direction: &str) -> Tensor {
        if !self.input.dtype().is_complex() && !self.axes.is_empty() {
            let spectrum = self.spectrum(false, direction);
            return if is_forward {
                spectrum
            } else {
                spectrum.conjugate()
            };
        }
        let signal = resized(self.input, self.shape(false));
        self.scaled(
            complex_to_complex(signal, &self.axes, is_forward),
            signal.shape(),
            direction,
        )
    }

    pub(crate) fn forward(&self) -> Tensor {
        self.two_sided(true, "forward")
    }

    pub(crate) fn inverse(&self) -> Tensor {
        self.two_sided(false, "backward")
    }

    pub(crate) fn of_real(&self) -> Tensor {
        self.spectrum(true, "forward")
    }

    pub(crate) fn to_real(&self) -> Tensor {
        self.signal(self.input, "backward")
    }

    pub(crate) fn of_hermitian(&self) -> Tensor {
        self.signal(self.input.conjugate(), "forward")
    }

    pub(crate) fn to_hermitian(&self) -> Tensor {
        self.spectrum(true, "backward").conjugate()
    }
}
