//! What the models of ai.onnx.ml share, and its linear models and encoders.

use std::f64::consts::{PI, SQRT_2};

use super::{one_of, shapes};
use crate::front::passes::onnx::prelude::*;

/// `post_transform`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax that leaves out the scores of zero.
    SoftmaxZero,
    Probit,
}

impl Transform {
    pub(crate) fn numbered(number: i64) -> Self {
        let mut all = (0..).zip([
            Self::None,
            Self::Softmax,
            Self::Logistic,
            Self::SoftmaxZero,
            Self::Probit,
        ]);
        all.find(|pair| pair.0 == number)
            .unwrap_or_else(|| refuse!("`post_transform` must be from 0 to 4, found {number}"))
            .1
    }

    pub(crate) fn named(name: &str) -> Self {
        Self::numbered(one_of(
            name,
            &["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"],
            "post_transform",
        ) as i64)
    }

    /// On `[rows, scores]`. ONNX Runtime applies none but the probit to a single score.
    pub(crate) fn apply(self, scores: Tensor) -> Tensor {
        match self {
            Self::Probit => probit(scores),
            _ if scores.size(1).is(1) => scores,
            Self::None => scores,
            Self::Softmax => aten::softmax_int(scores, 1, None),
            Self::Logistic => aten::sigmoid(scores),
            Self::SoftmaxZero => aten::softmax_int(
                aten::abs(scores)
                    .at_most(1e-7)
                    .choose(f64::NEG_INFINITY, scores),
                1,
                None,
            ),
        }
    }
}

/// By Winitzki's formula for the inverse error function, which ONNX's reference and ONNX Runtime both use.
fn probit(p: Tensor) -> Tensor {
    const A: f64 = 0.147;
    let x = p * 2 - 1;
    let logarithm = aten::log((-x + 1) * (x + 1));
    let middle = logarithm * 0.5 + 2.0 / (PI * A);
    aten::copysign_tensor(
        aten::sqrt(aten::sqrt(middle * middle - logarithm / A) - middle),
        x,
    ) * SQRT_2
}

/// The scores of two classes, from a column with the second's share, or else its margin.
pub(crate) fn two_scores(score: Tensor, is_share: bool, transform: Transform) -> Tensor {
    let is_margin = !is_share || transform == Transform::Logistic;
    let both = aten::cat([if is_margin { -score } else { -score + 1 }, score], 1);
    if matches!(transform, Transform::Logistic | Transform::Probit) {
        transform.apply(both)
    } else {
        both
    }
}

/// `[rows, features]`. A vector is one row.
pub(crate) fn rows(x: Tensor) -> Tensor {
    aten::atleast_2d(x.of_rank(1..=2, "X"))
}

/// `values` as `count` rows.
pub(crate) fn matrix(values: &[f64], count: usize, name: &str) -> Tensor {
    if count == 0 || !values.len().is_multiple_of(count) {
        refuse!(
            "the {} values of `{name}` do not make {count} rows",
            values.len()
        );
    }
    Tensor::from_floats(values).reshape([count, values.len() / count])
}

/// The product of `x` with each of `count` rows of coefficients, plus the intercepts.
pub(crate) fn linear(
    x: Tensor,
    coefficients: &[f64],
    count: usize,
    intercepts: Option<Vec<f64>>,
) -> Tensor {
    let intercepts = intercepts
        .filter(|all| all.len() == count)
        .map(|all| Tensor::from_floats(&all));
    aten::linear(
        rows(x).to(DType::F32),
        matrix(coefficients, count, "coefficients"),
        intercepts,
    )
}

/// The names of a classifier's classes.
pub(crate) struct Labels(pub Option<Vec<i64>>, pub Option<Vec<String>>);

impl Labels {
    pub(crate) fn count(&self) -> usize {
        self.1
            .as_ref()
            .map_or(0, Vec::len)
            .max(self.0.as_ref().map_or(0, Vec::len))
    }

    /// The label of each class, and the scores. Labels that are strings matter only if they are used.
    pub(crate) fn results(&self, [classes, scores]: [Tensor; 2], outputs: &[bool]) -> Vec<Tensor> {
        if self.1.as_ref().is_some_and(|all| !all.is_empty()) && outputs.first() == Some(&true) {
            refuse!("its labels are strings, and the element type string is not supported");
        }
        let labels = self
            .0
            .as_ref()
            .filter(|all| all.len() > 1 || scores.size(1).is(all.len() as i64));
        let named = labels.map(|all| Tensor::from_values(&[all.len()], all).take(0, classes));
        vec![named.unwrap_or(classes), scores]
    }
}

pub(crate) fn refuse_strings(lists: &[&Option<Vec<String>>]) {
    if lists
        .iter()
        .any(|list| list.as_ref().is_some_and(|list| !list.is_empty()))
    {
        refuse!("the element type string is not supported");
    }
}

/// The first of these attributes that is given, as a vector.
pub(crate) fn listed(
    tensor: Option<Tensor>,
    integers: Option<Vec<i64>>,
    floats: Option<Vec<f64>>,
    name: &str,
) -> Tensor {
    let integers = integers
        .filter(|all| !all.is_empty())
        .map(|all| Tensor::from_values(&[all.len()], &all));
    let floats = floats.map(|all| Tensor::from_floats(&all));
    tensor
        .or(integers)
        .or(floats)
        .unwrap_or_else(|| refuse!("it has no {name}"))
}

/// Where `a` equals `b`, or both are NaN.
pub(crate) fn is_same(a: Tensor, b: Tensor) -> Tensor {
    a.equals(b) | (a.differs(a) & b.differs(b))
}

/// The value of each element's key, or `default`.
pub(crate) fn encode(x: Tensor, [keys, values]: [Tensor; 2], default: Tensor) -> Tensor {
    require(
        keys.numel().equals(values.numel()) & keys.numel().at_least(1),
        "there must be a value for each key",
    );
    let (keys, order) = aten::sort_stable(keys.to(x.dtype()), true, 0, false);
    let places =
        aten::searchsorted_tensor(keys, x, false, false, None, None).clamp(None, keys.numel() - 1);
    is_same(keys.take(0, places), x).choose(values.take(0, order).take(0, places), default)
}

/// The rows of each input, cut or filled up with zeros to its width, side by side.
pub(crate) fn side_by_side(inputs: &[Tensor], widths: Dims) -> Tensor {
    let fitted = |(&x, width): (&Tensor, SymInt)| {
        let x = shapes::matrix(aten::atleast_2d(x), 1).to(DType::F32);
        shapes::padded(x, &[1], [0.into(), width - x.size(1)].into(), 0)
    };
    aten::cat(inputs.iter().zip(widths).map(fitted).collect::<Vec<_>>(), 1)
}
