//! Questions about a tensor's strides. Sizes are symbolic, so the answer is a condition on them,
//! or `None` for "it depends".

use crate::ir::Layout;
use crate::loops::{Dims, Element, SymInt};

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

    /// When the elements, if there are any, lie one after another in row-major order.
    fn contiguity(self) -> Element {
        let dims = (self.sizes.into_iter().zip(self.strides)).zip(self.sizes.strides());
        let all = dims.fold(Element::from(true), |all, ((size, stride), expected)| {
            all & (size.equals(1) | stride.equals(expected))
        });
        all | self.sizes.product().is(0)
    }

    pub(crate) fn is_contiguous(self) -> bool {
        self.contiguity().as_bool() == Some(true)
    }

    /// `Tensor.is_contiguous(memory_format)`, for sizes at which there are elements.
    pub(crate) fn has_format(self, format: i64) -> Element {
        match (format, self.sizes.len()) {
            (CONTIGUOUS | PRESERVE, _) => self.contiguity(),
            (CHANNELS_LAST, 4) => self.permuted(&[0, 2, 3, 1]).contiguity(),
            (CHANNELS_LAST_3D, 5) => self.permuted(&[0, 2, 3, 4, 1]).contiguity(),
            _ => false.into(),
        }
    }

    /// When PyTorch takes this for channels-last, gaps or not: each stride clears the one before it
    /// in that order. Strides that fit both orders mean contiguous.
    pub(super) fn looks_channels_last(self) -> Element {
        let (mut all, mut reach) = (self.strides[1].differs(0), self.strides[1] * self.sizes[1]);
        for axis in (2..self.sizes.len()).rev() {
            all = all & self.strides[axis].at_least(reach);
            reach = self.strides[axis] * self.sizes[axis];
        }
        all & self.strides[0].at_least(reach) & reach.differs(self.strides[1])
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
        if self.is_contiguous() {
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

    /// When some strides give the same elements, if there are any, the shape `sizes`.
    ///
    /// Neighbouring dimensions form a run if one step of the outer is a whole pass over the inner.
    /// A view exists when no new dimension spans two runs. Sizes of 1 do not part neighbours.
    pub(super) fn allows_view(self, sizes: Dims) -> Element {
        let (new_edges, mut all) = (sizes.strides(), Element::from(true));
        let is_edge = |below: SymInt| {
            (new_edges.into_iter()).fold(Element::from(false), |any, edge| any | edge.equals(below))
        };
        let is_edge: Vec<Element> = self.sizes.strides().into_iter().map(is_edge).collect();
        for outer in 0..self.sizes.len() {
            let (mut between, mut is_excused) = (SymInt::from(1), self.sizes[outer].equals(1));
            for inner in outer + 1..self.sizes.len() {
                let size = self.sizes[inner];
                is_excused = is_excused | is_edge[inner - 1];
                let continues = self.strides[outer].equals(self.strides[inner] * size * between);
                all = all & (is_excused | size.equals(1) | continues);
                (between, is_excused) = (between * size, is_excused | size.differs(1));
            }
        }
        all | self.sizes.product().is(0)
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
        let allows = |from: Geometry, sizes: &[i64]| from.allows_view(sizes.into()).as_bool();
        let columns = geometry(&[3, 2], &[4, 1]);
        assert_eq!(allows(columns, &[3, 2, 1]), Some(true));
        assert_eq!(allows(columns, &[6]), Some(false));
        assert_eq!(allows(columns, &[2, 3]), Some(false));
        assert_eq!(allows(geometry(&[2, 3], &[6, 2]), &[6]), Some(true));
        assert_eq!(allows(geometry(&[2, 1, 3], &[3, 7, 1]), &[6]), Some(true));
        assert_eq!(allows(geometry(&[2, 1, 3], &[4, 3, 1]), &[6]), Some(false));
    }

    #[test]
    fn a_transpose_is_contiguous_only_where_a_size_is_one() {
        let transposed = |rows: SymInt| {
            let geometry = Geometry {
                sizes: [3.into(), rows].into(),
                ..geometry(&[], &[1, 3])
            };
            [
                geometry.contiguity(),
                geometry.allows_view([rows * 3].into()),
            ]
            .map(Element::as_bool)
        };
        assert_eq!(transposed(1.into()), [Some(true); 2]);
        assert_eq!(transposed(SymInt::symbol("rows", 1, 64)), [None; 2]);
        assert_eq!(transposed(SymInt::symbol("rows", 2, 64)), [Some(false); 2]);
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
