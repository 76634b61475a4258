//! Takes arrays from one frame to another, with as few ops as will do.

use opsmith_runtime::Tensor;

use super::super::structure::{Move, View, frame, frame_shape};
use super::ops::{Array, Source};
use super::{Field, Writer};
use crate::loops::{Dims, Element, SymInt, Variable, raise};

/// `data` after a move that keeps each of its elements once.
fn rearranged(data: &Tensor, next: &Move) -> Option<Tensor> {
    let (shape, size) = (Dims::from(data.shape()), data.dtype().size());
    let sizes = next.shape(shape).as_constants()?;
    let (mut strides, mut start) = (shape.strides().as_constants()?, 0);
    match next {
        Move::Reshape(shape) => strides = shape.strides().as_constants()?,
        Move::Transpose(order) => strides = order.iter().map(|&axis| strides[axis]).collect(),
        Move::Reverse(axes) => {
            for &axis in axes {
                start += strides[axis] * (sizes[axis] - 1);
                strides[axis] = -strides[axis];
            }
        }
        _ => return None,
    }
    let lengths: Vec<_> = sizes.iter().map(|&size| size as usize).collect();
    let mut result = Tensor::zeros(data.dtype(), &lengths).unwrap_or_else(|error| raise(error));
    let (source, mut index) = (data.bytes(), vec![0; sizes.len()]);
    if matches!(next, Move::Reshape(_)) {
        result.bytes_mut().copy_from_slice(source);
        return Some(result);
    }
    for element in result.bytes_mut().chunks_exact_mut(size) {
        let first = start as usize * size;
        element.copy_from_slice(&source[first..first + size]);
        let mut axis = sizes.len();
        while axis > 0 {
            axis -= 1;
            (index[axis], start) = (index[axis] + 1, start + strides[axis]);
            if index[axis] < sizes[axis] {
                break;
            }
            (index[axis], start) = (0, start - strides[axis] * sizes[axis]);
        }
    }
    Some(result)
}

impl Writer<'_> {
    pub(crate) fn moved(&mut self, array: Array, moves: &[Move]) -> Array {
        moves.iter().fold(array, |it, next| self.apply(it, next))
    }

    pub(super) fn can_move(&self, view: &View) -> bool {
        let mut shape = view.source_shape();
        view.moves.iter().all(|next| {
            let from = shape;
            shape = next.shape(from);
            self.target.can_apply(next, from)
        })
    }

    pub(crate) fn apply(&mut self, array: Array, next: &Move) -> Array {
        let (dtype, shape) = (array.ty.dtype, next.shape(array.ty.shape));
        let splat = self
            .splat_of(array)
            .filter(|_| !matches!(next, Move::Pad { .. }));
        let source = self.ops.sources.get(&array.number).cloned();
        match (next, source) {
            (Move::Reshape(_), _) if shape == array.ty.shape => array,
            _ if let Some(value) = splat.filter(|_| shape.as_constants().is_some()) => {
                self.splat(value, shape)
            }
            (Move::Reshape(_), Some(Source::Reshaped(first))) => {
                self.apply(first.read_as(dtype), next)
            }
            (_, Some(Source::Data(data)))
                if self.target.syntax().moves_constants
                    && let Some(data) = rearranged(&data, next) =>
            {
                self.constant(data).read_as(dtype)
            }
            _ if !self.target.can_apply(next, array.ty.shape) => {
                let from = array.ty.shape;
                self.lacks(format_args!("op that takes the shape {from} to {shape}"))
            }
            _ => {
                let result = self.target.apply(self, next, array);
                if matches!(next, Move::Reshape(_)) {
                    (self.ops.sources).insert(result.number, Source::Reshaped(array));
                }
                result
            }
        }
    }

    pub(crate) fn reshaped(&mut self, array: Array, shape: impl Into<Dims>) -> Array {
        self.apply(array, &Move::Reshape(shape.into()))
    }

    /// `length` elements along `axis`, from `start` on.
    pub(crate) fn narrowed(
        &mut self,
        array: Array,
        axis: usize,
        [start, length]: [SymInt; 2],
    ) -> Array {
        let shape = array.ty.shape;
        if length == shape[axis] {
            return array;
        }
        let slice = Move::Slice {
            starts: Dims::from(vec![0; shape.len()]).with(axis, start),
            sizes: shape.with(axis, length),
            strides: vec![1; shape.len()],
        };
        self.apply(array, &slice)
    }

    /// `array` with so many of `fill` before and after it along `axis`.
    pub(crate) fn padded(
        &mut self,
        array: Array,
        axis: usize,
        margins: [SymInt; 2],
        fill: Element,
    ) -> Array {
        if margins.iter().all(|margin| margin.is(0)) {
            return array;
        }
        let [before, after] =
            margins.map(|it| Dims::from(vec![0; array.ty.shape.len()]).with(axis, it));
        self.apply(
            array,
            &Move::Pad {
                before,
                after,
                fill,
            },
        )
    }

    /// `field` in `frame`, which has all of its variables.
    pub(super) fn arranged(&mut self, field: Field, frame: Dims) -> Field {
        let array = self.moved(field.array, &View::at(field.frame).arranged(frame).moves);
        Field { array, frame }
    }

    /// As [`arranged`](Self::arranged), for an elementwise op, which may stretch it by itself.
    pub(super) fn aligned(&mut self, field: Field, frame: Dims) -> Array {
        let own = |item| match !self.target.syntax().broadcasts || field.frame.contains(&item) {
            true => item,
            false => 0.into(),
        };
        self.arranged(field, frame.into_iter().map(own).collect())
            .array
    }

    /// `field` over each of `variables` too.
    pub(crate) fn spread(&mut self, field: Field, variables: &[Variable]) -> Field {
        let mut missing = Dims::of_variables(variables).to_vec();
        missing.retain(|item| !item.is(0) && !field.frame.contains(item));
        self.arranged(field, field.frame.then(missing))
    }

    /// `value` with one dimension for each of `groups`.
    pub(crate) fn grouped(&mut self, value: Element, groups: &[&[Variable]]) -> Array {
        let field = self.element(value);
        self.regrouped(field, groups)
    }

    pub(super) fn regrouped(&mut self, field: Field, groups: &[&[Variable]]) -> Array {
        self.moved(field.array, &View::at(field.frame).grouped(groups))
    }

    /// The reverse of [`grouped`](Self::grouped).
    pub(crate) fn ungrouped(&mut self, array: Array, groups: &[&[Variable]]) -> Field {
        let frame = frame(groups);
        let array = self.reshaped(array, frame_shape(frame));
        Field { array, frame }
    }
}
