//! Moves of whole tensors. TOSA's sizes are constants, of which one may stand for what is left.

use opsmith_runtime::DType;

use super::super::arrays::{Array, Writer};
use super::super::structure::Move;
use crate::back::mlir::scalar::list;
use crate::loops::{Dims, Element, SymInt};

/// `sizes` as a shape, with -1 for a dynamic one.
fn shape_of(writer: &mut Writer, sizes: impl Into<Dims>) -> Array {
    let sizes = sizes.into();
    let values = match list(sizes.iter().map(|size| size.as_constant().unwrap_or(-1))) {
        none if none.is_empty() => none,
        values => format!("[{values}]"),
    };
    let attributes = format!("values = dense<{values}> : tensor<{}xindex>", sizes.len());
    writer.shape_op("tosa.const_shape", &attributes, sizes.len())
}

fn is_dynamic(size: SymInt) -> bool {
    size.as_constant().is_none()
}

/// Whether a reshape can name `shape`.
fn is_named(shape: Dims) -> bool {
    shape.into_iter().filter(|&size| is_dynamic(size)).count() <= 1
}

pub(super) fn can_apply(next: &Move, from: Dims) -> bool {
    match next {
        Move::Reshape(shape) => is_named(*shape),
        Move::Slice {
            starts,
            sizes,
            strides,
        } => (0..from.len()).all(|axis| {
            let is_rest = starts[axis].is(0) && sizes[axis] == from[axis];
            let is_plain = strides[axis] == 1 || is_named(*sizes);
            !is_dynamic(starts[axis]) && (is_rest || !is_dynamic(sizes[axis])) && is_plain
        }),
        Move::Pad { before, after, .. } => before.then(*after).as_constants().is_some(),
        Move::Broadcast { places, shape } => is_named(places.iter().map(|&it| shape[it]).collect()),
        Move::Reverse(_) | Move::Transpose(_) => true,
    }
}

pub(super) fn apply(writer: &mut Writer, next: &Move, operand: Array) -> Array {
    let shape = next.shape(operand.ty.shape);
    let ty = operand.shaped(shape);
    match next {
        Move::Reshape(_) => {
            let shape = shape_of(writer, shape);
            writer.op("tosa.reshape", &[operand, shape], "", ty)
        }
        Move::Slice {
            starts, strides, ..
        } => slice(writer, operand, *starts, shape, strides),
        Move::Reverse(axes) => axes.iter().fold(operand, |array, axis| {
            writer.op(
                "tosa.reverse",
                &[array],
                &format!("axis = {axis} : i32"),
                ty,
            )
        }),
        Move::Transpose(order) => {
            let attributes = format!("perms = array<i32: {}>", list(order));
            writer.op("tosa.transpose", &[operand], &attributes, ty)
        }
        Move::Broadcast { places, .. } => broadcast(writer, operand, places, shape),
        Move::Pad {
            before,
            after,
            fill,
        } => {
            let margins = before.into_iter().zip(*after).flat_map(<[SymInt; 2]>::from);
            let (margins, fill) = (
                shape_of(writer, margins.collect::<Dims>()),
                writer.splat(*fill, [1]),
            );
            writer.op("tosa.pad", &[operand, margins, fill], "", ty)
        }
    }
}

/// A slice has no strides. Each is a dimension of its own, of which the first element is kept.
fn slice(writer: &mut Writer, operand: Array, starts: Dims, sizes: Dims, strides: &[i64]) -> Array {
    let from = operand.ty.shape;
    let span = |axis: usize| match (sizes[axis] * strides[axis], from[axis] - starts[axis]) {
        (whole, left) if whole.is_at_most(left) => whole,
        (whole, _) => whole - (strides[axis] - 1),
    };
    let spans: Dims = (0..sizes.len()).map(span).collect();
    let mut array = operand;
    if spans != from {
        let operands = [operand, shape_of(writer, starts), shape_of(writer, spans)];
        array = writer.op("tosa.slice", &operands, "", operand.shaped(spans));
    }
    for (axis, &stride) in strides
        .iter()
        .enumerate()
        .filter(|it| spans[it.0] != sizes[it.0])
    {
        let (shape, lacking) = (
            array.ty.shape.with(axis, sizes[axis]),
            sizes[axis] * stride - spans[axis],
        );
        array = writer.padded(
            array,
            axis,
            [0.into(), lacking],
            Element::zero(operand.ty.dtype),
        );
        array = writer.reshaped(array, shape.inserted(axis + 1, stride));
        array = writer.narrowed(array, axis + 1, [0.into(), 1.into()]);
        array = writer.reshaped(array, shape);
    }
    array
}

fn broadcast(writer: &mut Writer, operand: Array, places: &[usize], shape: Dims) -> Array {
    let is_new = |axis: &usize| !places.contains(axis);
    let ones = Dims::from(vec![1; shape.len()]);
    let mut sizes = places
        .iter()
        .fold(ones, |it, &axis| it.with(axis, shape[axis]));
    let mut array = writer.reshaped(operand, sizes);
    let (dynamic, fixed): (Vec<_>, Vec<_>) = (0..shape.len())
        .filter(is_new)
        .partition(|&it| is_dynamic(shape[it]));
    let multiples = fixed
        .iter()
        .fold(ones, |it, &axis| it.with(axis, shape[axis]));
    if multiples != ones {
        sizes = fixed
            .iter()
            .fold(sizes, |it, &axis| it.with(axis, shape[axis]));
        let multiples = shape_of(writer, multiples);
        array = writer.op("tosa.tile", &[array, multiples], "", operand.shaped(sizes));
    }
    // Only an elementwise op can stretch a dimension to a dynamic size.
    for axis in dynamic {
        let Some((input, own)) = writer.dimension_of(shape[axis]) else {
            writer.lacks(format_args!(
                "op that broadcasts to the size {}",
                shape[axis]
            ));
        };
        let trues = trues_along(writer, input, own);
        let trues = writer.reshaped(trues, ones.with(axis, shape[axis]));
        let unused = writer.splat(Element::zero(operand.ty.dtype), ones);
        sizes = sizes.with(axis, shape[axis]);
        array = writer.op(
            "tosa.select",
            &[trues, array, unused],
            "",
            operand.shaped(sizes),
        );
    }
    array
}

/// A list of as many trues as `array` is long along `axis`.
pub(super) fn trues_along(writer: &mut Writer, array: Array, axis: usize) -> Array {
    let (rank, length) = (array.ty.shape.len(), array.ty.shape[axis]);
    let sizes = Dims::from(vec![1; rank]).with(axis, length);
    let line = slice(writer, array, vec![0; rank].into(), sizes, &vec![1; rank]);
    let line = writer.reshaped(line, [length]);
    let any = writer.each(line, |it| it.to(DType::Bool));
    let always = writer.splat(true.into(), [1]);
    writer.op("tosa.logical_or", &[any, always], "", any.ty)
}
