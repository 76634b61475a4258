//! Normalisations and softmax.

use super::products::shared_float_dtype;
use crate::ops::prelude::*;

/// The learnt scale and shift that follow a normalisation.
#[derive(Clone, Copy)]
pub(crate) struct Affine {
    weight: Option<Tensor>,
    bias: Option<Tensor>,
}

impl Affine {
    /// Requires both to have this `shape`.
    fn new(weight: Option<Tensor>, bias: Option<Tensor>, shape: Dims) -> Self {
        for parameter in weight.iter().chain(&bias) {
            require_same_shape(parameter.shape(), shape, "a parameter and what it scales");
        }
        Self { weight, bias }
    }

    fn apply(self, value: Element, index: Dims) -> Element {
        let read = |parameter: Tensor| parameter.at(index).to(value.dtype());
        let scaled = self.weight.map_or(value, |weight| value * read(weight));
        self.bias.map_or(scaled, |bias| scaled + read(bias))
    }

    /// The dtype of saved statistics: f32 when a 16-bit input has f32 parameters.
    fn saved_dtype(self, input: Tensor) -> DType {
        self.weight.or(self.bias).unwrap_or(input).dtype()
    }
}

/// The mean and the biased variance over some dimensions, which the tensors do not keep.
#[derive(Clone, Copy)]
struct Moments {
    mean: Tensor,
    variance: Tensor,
    count: SymInt,
}

impl Moments {
    /// Over every dimension but those in `kept`.
    fn of(input: Tensor, kept: std::ops::Range<usize>) -> Self {
        let dtype = shared_float_dtype(&[input]).opmath();
        let dims: Vec<usize> = (0..input.rank())
            .filter(|dim| !kept.contains(dim))
            .collect();
        let over = Reduction::new(input.shape(), &dims, false);
        let count = over.count();
        // PyTorch gives no elements a mean of zero.
        let mean = over
            .sum(|i| input.at(i))
            .map(|sum| (sum / count.max(1)).to(dtype));
        let squares = over.sum(|i| {
            let deviation = input.at(i) - mean.at(&i[kept.clone()]);
            deviation * deviation
        });
        Self {
            mean,
            variance: squares.map(|sum| (sum / count).to(dtype)),
            count,
        }
    }

    fn inverse_deviation(self, eps: f64) -> Tensor {
        self.variance.map(|variance| 1.0 / (variance + eps).sqrt())
    }
}

/// How many leading dimensions `input` has before `normalized`.
fn leading_rank(input: Tensor, normalized: Dims) -> usize {
    if normalized.is_empty() {
        refuse!("`normalized_shape` must have at least one size");
    }
    require_same_shape(
        input.shape().tail(normalized.len()),
        normalized,
        "the input's end and `normalized_shape`",
    );
    input.rank() - normalized.len()
}

/// The result, the mean and the inverse standard deviation.
pub(crate) fn layer(
    input: Tensor,
    normalized: Dims,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    eps: f64,
) -> (Tensor, Tensor, Tensor) {
    let (leading, affine) = (
        leading_rank(input, normalized),
        Affine::new(weight, bias, normalized),
    );
    let moments = Moments::of(input, 0..leading);
    let inverse = moments.inverse_deviation(eps);
    let result = map(input.shape(), |i| {
        let standard =
            (input.at(i) - moments.mean.at(i.head(leading))) * inverse.at(i.head(leading));
        affine
            .apply(standard, i.tail(normalized.len()))
            .to(input.dtype())
    });
    let saved = |row: Tensor| {
        row.reshaped(row.shape().then(vec![1; normalized.len()]))
            .to(affine.saved_dtype(input))
    };
    (result, saved(moments.mean), saved(inverse))
}

/// The result and the inverse root mean square.
pub(crate) fn root_mean_square(
    input: Tensor,
    normalized: Dims,
    weight: Option<Tensor>,
    eps: Option<f64>,
) -> (Tensor, Tensor) {
    let dtype = shared_float_dtype(&[input]);
    let (leading, affine) = (
        leading_rank(input, normalized),
        Affine::new(weight, None, normalized),
    );
    let eps = eps.unwrap_or(if dtype == DType::F64 {
        f64::EPSILON
    } else {
        f32::EPSILON.into()
    });
    let squares = reduce(
        BinaryOp::Add,
        input.shape().head(leading),
        normalized,
        |i, k| input.at(i.then(k)) * input.at(i.then(k)),
    );
    let inverse = squares.map(|sum| 1.0 / (sum / normalized.product() + eps).sqrt());
    let result = map(input.shape(), |i| {
        affine
            .apply(
                input.at(i) * inverse.at(i.head(leading)),
                i.tail(normalized.len()),
            )
            .to(dtype)
    });
    (
        result,
        inverse.reshaped(inverse.shape().then(vec![1; normalized.len()])),
    )
}

/// The result, and the mean and inverse standard deviation of each sample's groups of channels.
pub(crate) fn group(
    input: Tensor,
    groups: i64,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    eps: f64,
) -> (Tensor, Tensor, Tensor) {
    let channels = input.of_rank(2..=usize::MAX, "input").size(1);
    require(
        SymInt::from(groups).at_least(1) & (channels % groups).equals(0),
        format!("{channels} channels do not divide into {groups} groups"),
    );
    let (affine, members) = (
        Affine::new(weight, bias, [channels].into()),
        channels / groups,
    );
    let moments = Moments::of(
        input.reshaped(input.shape().with(1, members).inserted(1, groups)),
        0..2,
    );
    let inverse = moments.inverse_deviation(eps);
    let result = map(input.shape(), |i| {
        let group = [i[0], i[1] / members];
        let standard = (input.at(i) - moments.mean.at(group)) * inverse.at(group);
        affine.apply(standard, [i[1]].into()).to(input.dtype())
    });
    let dtype = affine.saved_dtype(input);
    (result, moments.mean.to(dtype), inverse.to(dtype))
}

/// A batch or instance normalisation: one with parameters and running statistics for each channel.
pub(crate) struct PerChannel {
    input: Tensor,
    affine: Affine,
    running: [Option<Tensor>; 2],
    eps: f64,
}

/// What a [`PerChannel`] normalisation gives.
pub(crate) struct Normalized {
    pub result: Tensor,
    /// The mean and inverse standard deviation that were measured; empty if none were.
    pub saved: [Tensor; 2],
    /// The mean and the unbiased variance of each channel, if they were measured.
    measured: Option<[Tensor; 2]>,
}

impl PerChannel {
    /// `running` is the running mean and variance.
    pub(crate) fn new(
        input: Tensor,
        weight: Option<Tensor>,
        bias: Option<Tensor>,
        running: [Option<Tensor>; 2],
        eps: f64,
    ) -> Self {
        shared_float_dtype(&[input]);
        let channels = Dims::from([input.of_rank(2..=usize::MAX, "input").size(1)]);
        for statistic in running.iter().flatten() {
            require_same_shape(
                statistic.shape(),
                channels,
                "a running statistic and the channels",
            );
        }
        Self {
            input,
            affine: Affine::new(weight, bias, channels),
            running,
            eps,
        }
    }

    fn saved_dtype(&self) -> DType {
        self.affine
            .saved_dtype(self.running[0].unwrap_or(self.input))
    }

    pub(crate) fn batch(&self, training: bool) -> Normalized {
        if training {
            self.measuring(1)
        } else {
            self.with_running_statistics()
        }
    }

    pub(crate) fn instance(&self, use_input_statistics: bool) -> Normalized {
        if use_input_statistics {
            self.measuring(0)
        } else {
            self.with_running_statistics()
        }
    }

    /// One scale and one shift for each channel, which can fold into the weights before them.
    fn with_running_statistics(&self) -> Normalized {
        let [Some(mean), Some(variance)] = self.running else {
            refuse!("`running_mean` and `running_var` are needed outside training");
        };
        let (input, dtype) = (self.input, self.input.dtype().opmath());
        let scale = map(mean.shape(), |i| {
            let inverse = 1.0 / (variance.at(i).to(dtype) + self.eps).sqrt();
            Affine {
                bias: None,
                ..self.affine
            }
            .apply(inverse, i)
        });
        let shift = map(mean.shape(), |i| {
            Affine {
                weight: None,
                ..self.affine
            }
            .apply(-(mean.at(i).to(dtype) * scale.at(i)), i)
        });
        let result = map(input.shape(), |i| {
            (input.at(i) * scale.at([i[1]]) + shift.at([i[1]])).to(input.dtype())
        });
        Normalized {
            result,
            saved: [full([0], 0, self.saved_dtype()); 2],
            measured: None,
        }
    }

    /// With statistics of the input itself, kept apart along the dimensions `first_kept..2`.
    fn measuring(&self, first_kept: usize) -> Normalized {
        let input = self.input;
        let moments = Moments::of(input, first_kept..2);
        let inverse = moments.variance.map(|variance| {
            (variance + self.eps)
                .equals(0)
                .select(0.0, 1.0 / (variance + self.eps).sqrt())
        });
        let result = map(input.shape(), |i| {
            let kept = &i[first_kept..2];
            let standard = (input.at(i) - moments.mean.at(kept)) * inverse.at(kept);
            self.affine.apply(standard, [i[1]].into()).to(input.dtype())
        });
        let unbiased = moments
            .variance
            .map(|variance| variance * moments.count / (moments.count - 1));
        let per_channel = |statistic: Tensor| {
            let samples = statistic.shape().without(-1);
            let sums = reduce(BinaryOp::Add, [input.size(1)], samples, |i, k| {
                statistic.at(k.then(i))
            });
            sums.map(|sum| sum / samples.product())
        };
        Normalized {
            result,
            saved: [moments.mean, inverse].map(|statistic| statistic.to(self.saved_dtype())),
            measured: Some([moments.mean, unbiased].map(per_channel)),
        }
    }
}

impl Normalized {
    pub(crate) fn with_saved(&self) -> (Tensor, Tensor, Tensor) {
        (self.result, self.saved[0], self.saved[1])
    }

    /// The `running` mean and variance, moved by `momentum` toward what was measured.
    pub(crate) fn updated(&self, running: [Tensor; 2], momentum: f64) -> [Tensor; 2] {
        let Some(measured) = self.measured else {
            return running;
        };
        [0, 1].map(|which| {
            let (old, new) = (running[which], measured[which]);
            map(old.shape(), |i| {
                (new.at(i) * momentum + old.at(i) * (1.0 - momentum)).to(old.dtype())
            })
        })
    }
}

/// `direction` scaled to have the norms `magnitude`, one for each index of `dim`; and its own norms.
/// A `dim` of -1 means one norm for the whole.
pub(crate) fn weight(direction: Tensor, magnitude: Tensor, dim: i64) -> (Tensor, Tensor) {
    let (dtype, shape) = (
        shared_float_dtype(&[direction, magnitude]),
        direction.shape(),
    );
    let others: Vec<usize> = (0..shape.len())
        .filter(|&other| dim == -1 || other != direction.axis(dim))
        .collect();
    let squares = Reduction::new(shape, &others, true)
        .apply(BinaryOp::Add, |i| direction.at(i) * direction.at(i));
    let norms = squares.map(Element::sqrt);
    let magnitude = magnitude.broadcast_to(shape);
    (
        map(shape, |i| {
            (direction.at(i) * (magnitude.at(i) / norms.at_broadcast(i, shape))).to(dtype)
        }),
        norms,
    )
}

/// The parts that softmax and its logarithm share, in the dtype that they compute in.
pub(crate) struct Softmax {
    input: Tensor,
    axis: usize,
    peaks: Tensor,
    exponentials: Tensor,
    sums: Tensor,
}

impl Softmax {
    pub(crate) fn new(input: Tensor, dim: i64) -> Self {
        Self::where_visible(input, dim, |_| true.into())
    }

    /// For an input that is -inf wherever it is not `visible`. Saying so lets a schedule skip it.
    pub(crate) fn where_visible(
        input: Tensor,
        dim: i64,
        visible: impl Fn(Dims) -> Element,
    ) -> Self {
        shared_float_dtype(&[input]);
        let (axis, rows) = (
            input.axis(dim),
            Reduction::new(input.shape(), &[dim], false),
        );
        let peaks = rows.apply(BinaryOp::Max, |i| input.at(i));
        let exponentials = map(input.shape(), |i| {
            // A row of nothing but -inf gets zeros: a NaN would send its sums the slow way.
            let peak = peaks.at(i.without(axis));
            let shift = peak.equals(f64::NEG_INFINITY).select(0.0, peak);
            visible(i).select((input.at(i) - shift).exp(), 0.0)
        });
        let sums = rows.apply(BinaryOp::Add, |i| exponentials.at(i));
        Self {
            input,
            axis,
            peaks,
            exponentials,
            sums,
        }
    }

    pub(crate) fn probabilities(&self) -> Tensor {
        self.normalized(self.exponentials, None)
    }

    pub(crate) fn exponentials(&self) -> Tensor {
        self.exponentials
    }

    /// Divides the rows of `values` by the sums. A row of nothing but -inf becomes `masked`, if given.
    pub(crate) fn normalized(&self, values: Tensor, masked: Option<f64>) -> Tensor {
        map(values.shape(), |i| {
            let row = i.without(self.axis);
            let quotient = values.at(i) / self.sums.at(row);
            masked.map_or(quotient, |masked| {
                self.peaks
                    .at(row)
                    .equals(f64::NEG_INFINITY)
                    .select(masked, quotient)
            })
        })
    }

    pub(crate) fn logarithms(&self) -> Tensor {
        let logarithms = self.sums.map(Element::log);
        map(self.input.shape(), |i| {
            let row = i.without(self.axis);
            self.input.at(i) - self.peaks.at(row) - logarithms.at(row)
        })
    }

    /// Each row's log-sum-exp, or 0 for a row of nothing but -inf.
    pub(crate) fn log_sums(&self) -> Tensor {
        map(self.sums.shape(), |i| {
            let peak = self.peaks.at(i);
            peak.equals(f64::NEG_INFINITY)
                .select(0.0, peak + self.sums.at(i).log())
        })
    }
}
