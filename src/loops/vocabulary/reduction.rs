//! Splits a shape into the dimensions that are reduced and those that stay.

use super::{Tensor, reduce};
use crate::loops::{BinaryOp, Dim, Dims, Element, SymInt, refuse};

/// A reduction of a tensor's shape over some of its dims.
pub(crate) struct Reduction {
    source: Dims,
    is_reduced: Vec<bool>,
    keep_dims: bool,
}

impl Reduction {
    /// Over exactly `dims`: an empty list reduces nothing.
    pub(crate) fn new(source: Dims, dims: &[impl Dim], keep_dims: bool) -> Self {
        let mut is_reduced = vec![false; source.len().max(1)];
        for dim in dims {
            if std::mem::replace(&mut is_reduced[dim.axis(source.len())], true) {
                refuse!("dimension {} is listed twice", dim.signed());
            }
        }
        Self {
            source,
            is_reduced,
            keep_dims,
        }
    }

    /// As most of PyTorch's reductions have it: an empty list means every dim.
    pub(crate) fn or_all(source: Dims, dims: &[impl Dim], keep_dims: bool) -> Self {
        let mut reduction = Self::new(source, dims, keep_dims);
        if dims.is_empty() {
            reduction.is_reduced.fill(true);
        }
        reduction
    }

    fn sizes(&self) -> impl Iterator<Item = (SymInt, bool)> {
        self.source.into_iter().zip(self.is_reduced.iter().copied())
    }

    /// The result's shape.
    pub(crate) fn shape(&self) -> Dims {
        let size = |(size, is_reduced)| {
            if is_reduced {
                self.keep_dims.then(|| 1.into())
            } else {
                Some(size)
            }
        };
        self.sizes().filter_map(size).collect()
    }

    /// The reduced sizes.
    pub(crate) fn steps(&self) -> Dims {
        self.sizes()
            .filter_map(|(size, is_reduced)| is_reduced.then_some(size))
            .collect()
    }

    /// The source's index for an `index` of [`shape`](Self::shape) and a `step` of [`steps`](Self::steps).
    pub(crate) fn source(&self, index: Dims, step: Dims) -> Dims {
        let (mut index, mut step) = (index.into_iter(), step.into_iter());
        let next = |(_, is_reduced): (SymInt, bool)| {
            let own = if !is_reduced || self.keep_dims {
                index.next()
            } else {
                None
            };
            if is_reduced { step.next() } else { own }
        };
        self.sizes().filter_map(next).collect()
    }

    /// Combines `term(source index)` by `op`. See [`reduce`].
    pub(crate) fn apply(&self, op: BinaryOp, term: impl FnOnce(Dims) -> Element) -> Tensor {
        reduce(op, self.shape(), self.steps(), |index, step| {
            term(self.source(index, step))
        })
    }
}
