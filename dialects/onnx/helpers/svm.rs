//! Support vector machines, in the form that LIBSVM gives them.

use super::classical::{self, Transform, matrix};
use super::{one_of, positive};
use crate::front::passes::onnx::prelude::*;

/// The most sweeps in which pairwise probabilities are brought together, and how near is enough.
const MAX_SWEEPS: i64 = 100;
const TOLERANCE: f64 = 0.005;

/// The squared distance from each row of `a` to each of `b`. Differences keep the digits that products would lose.
pub(crate) fn squared_distances(a: Tensor, b: Tensor) -> Tensor {
    aten::square(a.unsqueeze(1) - b).sum(&[2], false)
}

pub(crate) struct Kernel {
    pub kind: String,
    /// Gamma, the constant term and the degree.
    pub parameters: Option<Vec<f64>>,
    pub vectors: Option<Vec<f64>>,
}

impl Kernel {
    /// `[rows, count]`: how like each support vector each row is.
    pub(crate) fn apply(&self, x: Tensor, count: usize) -> Tensor {
        let vectors = matrix(
            self.vectors.as_deref().unwrap_or_default(),
            count,
            "support_vectors",
        );
        let parameter = |which: usize| {
            self.parameters
                .iter()
                .flatten()
                .nth(which)
                .copied()
                .unwrap_or(0.0)
        };
        let (x, [gamma, constant, degree]) =
            (classical::rows(x).to(DType::F32), [0, 1, 2].map(parameter));
        require(
            x.size(1).equals(vectors.size(1)),
            "the rows and the support vectors differ in length",
        );
        let products = || aten::linear(x, vectors, None);
        match one_of(
            &self.kind,
            &["LINEAR", "POLY", "RBF", "SIGMOID"],
            "kernel_type",
        ) {
            0 => products(),
            1 => aten::pow_tensor_scalar(products() * gamma + constant, degree),
            2 => aten::exp(squared_distances(x, vectors) * -gamma),
            _ => aten::tanh(products() * gamma + constant),
        }
    }
}

/// One machine for each pair of classes.
pub(crate) struct Classifier {
    pub kernel: Kernel,
    /// How many of the support vectors each class has.
    pub counts: Vec<i64>,
    /// `[classes - 1, vectors]`: each vector's weight against each of the other classes.
    pub coefficients: Vec<f64>,
    pub intercepts: Vec<f64>,
    /// The slope and the offset of the sigmoid that makes each pair's margin a probability.
    pub calibration: [Option<Vec<f64>>; 2],
}

impl Classifier {
    /// Each row's class, and its scores.
    pub(crate) fn classify(&self, x: Tensor, classes: usize, transform: Transform) -> [Tensor; 2] {
        let Some(&intercept) = self.intercepts.first() else {
            refuse!("`rho` is missing");
        };
        if self.counts.iter().all(|&count| count == 0) {
            let scores = classical::linear(x, &self.coefficients, classes, None) + intercept;
            return [aten::argmax(scores, 1, false), transform.apply(scores)];
        }
        if self.counts.len() != classes || !(2..=4096).contains(&classes) {
            refuse!("`vectors_per_class` must have a count for each of 2 to 4096 classes");
        }
        let pairs: Vec<[usize; 2]> = (0..classes)
            .flat_map(|a| (a + 1..classes).map(move |b| [a, b]))
            .collect();
        let margins = self.margins(x, &pairs);
        // `[rows, classes, classes]`, with each pair's value above the diagonal and its `mirror` below.
        let square = |values: Tensor, mirror: Tensor| {
            let mut places = vec![2 * pairs.len() as i64; classes * classes];
            for (place, &[a, b]) in (0..).zip(&pairs) {
                (places[a * classes + b], places[b * classes + a]) =
                    (place, pairs.len() as i64 + place);
            }
            let zeros = Tensor::full(values.shape().with(1, 1), 0, values.dtype());
            aten::cat([values, mirror, zeros], 1)
                .take(1, Tensor::from_values(&[classes, classes], &places))
        };
        let wins = margins.greater(0).to(DType::I32);
        let class = aten::argmax(square(wins, -wins + 1).sum(&[2], false), 1, false);
        let scores = match &self.calibration {
            [Some(slopes), Some(offsets)] if !slopes.is_empty() => {
                let [slopes, offsets] =
                    [slopes, offsets].map(|all| Tensor::from_floats(all).narrow(0, 0, pairs.len()));
                let shares = aten::sigmoid(-(margins * slopes + offsets)).clamp(1e-7, 1.0 - 1e-7);
                transform.apply(coupled(square(shares, -shares + 1)))
            }
            _ if classes == 2 => {
                classical::two_scores(margins, transform != Transform::None, transform)
            }
            _ => transform.apply(margins),
        };
        [class, scores]
    }

    /// `[rows, pairs]`: positive where the first class of the pair wins.
    fn margins(&self, x: Tensor, pairs: &[[usize; 2]]) -> Tensor {
        let counts: Dims = self
            .counts
            .iter()
            .map(|&count| positive(count.saturating_add(1), "vectors_per_class") - 1)
            .collect();
        let (total, others) = (
            self.counts.iter().sum::<i64>() as usize,
            self.counts.len() - 1,
        );
        let likeness = super::shapes::split(self.kernel.apply(x, total), 1, counts);
        let weights = super::shapes::split(
            matrix(&self.coefficients, others, "coefficients"),
            1,
            counts,
        );
        let pulls = likeness
            .into_iter()
            .zip(weights)
            .map(|(x, weights)| aten::linear(x, weights, None));
        let pulls = aten::cat(pulls.collect::<Vec<_>>(), 1);
        let side = |place: &dyn Fn(&[usize; 2]) -> usize| {
            let places: Vec<i64> = pairs.iter().map(|pair| place(pair) as i64).collect();
            pulls.take(1, Tensor::from_values(&[places.len()], &places))
        };
        let intercepts = Tensor::from_floats(&self.intercepts).narrow(0, 0, pairs.len());
        side(&|[a, b]| a * others + b - 1) + side(&|[a, b]| b * others + a) + intercepts
    }
}

/// The probabilities of the classes that best fit those of each against each other, by the iteration
/// of Wu, Lin and Weng. It stops where LIBSVM's does, since that is early enough to show.
fn coupled(shares: Tensor) -> Tensor {
    let (classes, against) = (shares.size(1), shares.transpose(1, 2));
    let (class, squares) = (Tensor::range(classes), (against * against).sum(&[2], false));
    let form = class
        .unsqueeze(1)
        .equals(class)
        .choose(squares.unsqueeze(2), -(shares * against));
    let even = Tensor::full(squares.shape(), 1, DType::F32) / classes;
    let (last, _) = repeat(MAX_SWEEPS.into(), None, &[even], |_, before| {
        let level = |p: Tensor, slopes: Tensor| (p * slopes).sum(&[1], true);
        let slopes = (form * before[0].unsqueeze(1)).sum(&[2], false);
        let error = aten::amax(aten::abs(slopes - level(before[0], slopes)), [1], true);
        let is_open = (error * classes).at_least(TOLERANCE);
        let (after, _) = repeat(classes, None, &[before[0], slopes], |own, now| {
            let step =
                (level(now[0], now[1]) - now[1].narrow(1, own, 1)) / squares.narrow(1, own, 1);
            let moved = [
                now[0] + class.equals(own).choose(step, 0),
                now[1] + step * form.select(1, own),
            ];
            Trip {
                proceed: None,
                carried: moved.map(|x| x / (step + 1)).into(),
                collected: Vec::new(),
            }
        });
        Trip {
            proceed: Some(aten::any(is_open)),
            carried: vec![is_open.choose(after[0], before[0])],
            collected: Vec::new(),
        }
    });
    last[0]
}
