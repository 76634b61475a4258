//! Questions about a tensor's strides. Sizes are symbolic, so `None` answers "it depends".

use crate::ir::Layout;
use crate::loops::{Dims, SymInt};

/// PyTorch's numbers for memory formats.
pub(super) const CONTIGUOUS: i64 = 0;
pub(super) const PRESERVE: i64 = 1;
pub(super) const CHANNELS_LAST: i64 = 2;
pub(super) const CHANNELS_LAST_3D: i64 = 3;

/// Where each element of a tensor lies in its storage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Geometry {
    pub(crate) sizes: Dims,
    pub(crate) strides: Dims,
    pub(crate) offset: SymInt,
}

/// Whether two integers are equal.
pub(super) fn equal(a: SymInt, b: SymInt) -> Option<bool> {
    a.equals(b).as_bool()
}

impl Geometry {
    pub(crate) fn row_major(sizes: Dims) -> Self {
        Self {
            sizes,
            strides: sizes.strides(),
            offset: 0.into(),
        }
    }

    pub(crate) fn layout(self) -> Layout {
        Layout {
            strides: self.strides.to_vec(),
            offset: self.offset,
        }
    }

    /// The size and the stride of each dimension along which there may be a step.
    fn steps(self) -> Vec<(SymInt, SymInt)> {
        let all = self.sizes.into_iter().zip(self.strides);
        all.filter(|(size, _)| !size.is(1)).collect()
    }

    fn permuted(self, order: &[usize]) -> Self {
        let pick = |dims: Dims| order.iter().map(|&axis| dims[axis]).collect();
        Self {
            sizes: pick(self.sizes),
            strides: pick(self.strides),
            ..self
        }
    }

    /// Whether the elements lie one after another, in row-major order.
    pub(crate) fn is_contiguous(self) -> Option<bool> {
        let count = self.sizes.product();
        if count.is(0) {
            return Some(true);
        }
        let (mut expected, mut answer) = (SymInt::from(1), Some(true));
        for (size, stride) in self.steps().into_iter().rev() {
            match equal(stride, expected) {
                Some(true) => {}
                Some(false) if size.is_at_least(2) && count.is_at_least(1) => return Some(false),
                _ => answer = None,
            }
            expected = expected * size;
        }
        answer
    }

    /// `Tensor.is_contiguous(memory_format)`.
    pub(crate) fn has_format(self, format: i64) -> Option<bool> {
        match (format, self.sizes.len()) {
            (CONTIGUOUS | PRESERVE, _) => self.is_contiguous(),
            (CHANNELS_LAST, 4) => self.permuted(&[0, 2, 3, 1]).is_contiguous(),
            (CHANNELS_LAST_3D, 5) => self.permuted(&[0, 2, 3, 4, 1]).is_contiguous(),
            _ => Some(false),
        }
    }

    /// Whether strides never grow from one dimension to the next, broadcasts aside. A pointwise
    /// op on such operands gives a contiguous result.
    pub(super) fn is_descending(self) -> bool {
        let mut steps = self.steps();
        steps.retain(|(_, stride)| !stride.is(0));
        steps
            .windows(2)
            .all(|pair| pair[0].1.is_at_least(pair[1].1))
    }

    /// The order of dimensions that makes this contiguous, if there evidently is one.
    pub(crate) fn dense_order(self) -> Option<Vec<usize>> {
        let mut left: Vec<usize> = (0..self.sizes.len()).collect();
        if self.is_contiguous() == Some(true) {
            return Some(left);
        }
        let (mut order, mut expected) = (Vec::new(), SymInt::from(1));
        while !left.is_empty() {
            let fits = |&axis: &usize| self.sizes[axis].is(1) || self.strides[axis] == expected;
            let axis = left.remove(left.iter().rposition(fits)?);
            expected = expected * self.sizes[axis];
            order.insert(0, axis);
        }
        Some(order)
    }

    /// Whether two indices name the same element.
    pub(crate) fn overlaps_itself(self) -> Option<bool> {
        let (count, mut steps) = (self.sizes.product(), self.steps());
        if count.is(0) {
            return Some(false);
        }
        // One step along a dimension may be a whole number of steps along another.
        let collides = |(axis, &(size, stride)): (usize, &(SymInt, SymInt))| {
            let reached_by = |(other, &(length, step)): (usize, &(SymInt, SymInt))| {
                let count = step
                    .is_at_least(1)
                    .then(|| stride.exact_div(step))
                    .flatten();
                other != axis && count.is_some_and(|count| length.is_at_least(count + 1))
            };
            size.is_at_least(2) && (stride.is(0) || steps.iter().enumerate().any(reached_by))
        };
        if count.is_at_least(1) && steps.iter().enumerate().any(collides) {
            return Some(true);
        }
        // None does if each stride clears everything that the smaller ones reach.
        let mut reach = SymInt::from(1);
        while !steps.is_empty() {
            let is_least = |&(_, stride): &(SymInt, SymInt)| {
                steps.iter().all(|&(_, other)| stride.is_at_most(other))
            };
            let (size, stride) = steps.remove(steps.iter().rposition(is_least)?);
            stride.is_at_least(reach).then_some(())?;
            reach = reach + (size - 1) * stride;
        }
        Some(false)
    }

    /// The view of the same elements as `sizes`, or `Some(None)` if no strides give one.
    ///
    /// Neighbouring dimensions form a run if one step of the outer is a whole pass over the inner.
    /// A view exists when no new dimension spans two runs.
    pub(super) fn reshaped(self, sizes: Dims) -> Option<Option<Self>> {
        let count = self.sizes.product();
        if count.is(0) {
            return Some(Some(Self {
                offset: self.offset,
                ..Self::row_major(sizes)
            }));
        }
        let below_each = sizes.strides();
        // For each run, how many elements lie inside one of its steps, and that step.
        let mut runs: Vec<(SymInt, SymInt)> = Vec::new();
        let (mut below, mut inner, mut is_certain) = (SymInt::from(1), None, true);
        for (size, stride) in self.steps().into_iter().rev() {
            let continues = inner.map(|(length, step)| equal(stride, step * length));
            if continues != Some(Some(true)) {
                runs.push((below, stride));
            }
            if let Some((length, _)) = inner
                && continues != Some(Some(true))
                && !below_each.contains(&below)
            {
                let is_spanned = below_each
                    .iter()
                    .all(|&edge| equal(edge, below) == Some(false));
                let is_break = continues == Some(Some(false)) && size.min(length).is_at_least(2);
                if is_spanned && is_break && count.is_at_least(1) {
                    return Some(None);
                }
                is_certain = false;
            }
            (below, inner) = (below * size, Some((size, stride)));
        }
        let mut strides = vec![SymInt::from(1); sizes.len()];
        let mut next = SymInt::from(1);
        for axis in (0..sizes.len()).rev() {
            let run = runs.iter().find(|(below, _)| *below == below_each[axis]);
            strides[axis] = run.map_or(next, |&(_, step)| step);
            next = strides[axis] * sizes[axis];
        }
        is_certain.then(|| {
            Some(Self {
                sizes,
                strides: strides.into(),
                ..self
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn geometry(sizes: &[i64], strides: &[i64]) -> Geometry {
        Geometry {
            sizes: sizes.into(),
            strides: strides.into(),
            offset: 0.into(),
        }
    }

    #[test]
    fn a_reshape_is_a_view_unless_it_spans_two_runs() {
        let columns = geometry(&[3, 2], &[4, 1]);
        let split = geometry(&[3, 2, 1], &[4, 1, 1]);
        assert_eq!(columns.reshaped(split.sizes), Some(Some(split)));
        assert_eq!(columns.reshaped([6].into()), Some(None));
        assert_eq!(columns.reshaped([2, 3].into()), Some(None));
        let stepped = geometry(&[2, 3], &[6, 2]).reshaped([6].into());
        assert_eq!(stepped, Some(Some(geometry(&[6], &[2]))));
    }

    #[test]
    fn a_size_that_may_be_one_leaves_a_transpose_undecided() {
        let transposed = |min| {
            let size = SymInt::symbol("rows", min, 64);
            let (sizes, strides) = ([3.into(), size].into(), [1, 3].into());
            let geometry = Geometry {
                sizes,
                strides,
                offset: 0.into(),
            };
            (
                geometry.is_contiguous(),
                geometry.reshaped([size * 3].into()),
            )
        };
        assert_eq!(transposed(1), (None, None));
        assert_eq!(transposed(2), (Some(false), Some(None)));
    }

    #[test]
    fn overlap_is_claimed_only_when_evident() {
        assert_eq!(geometry(&[4, 3], &[0, 1]).overlaps_itself(), Some(true));
        assert_eq!(geometry(&[1, 3], &[0, 1]).overlaps_itself(), Some(false));
        assert_eq!(geometry(&[3, 3], &[2, 1]).overlaps_itself(), Some(true));
        assert_eq!(geometry(&[3, 2], &[1, 5]).overlaps_itself(), Some(false));
        assert_eq!(geometry(&[2, 3], &[3, 2]).overlaps_itself(), None);
    }
}
