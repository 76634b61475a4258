//! Convolutions and poolings, whose channels come last.

use opsmith_runtime::DType::F32;

use super::super::arrays::{Array, Field, Target, Writer};
use super::super::structure::{Convolution, Pooling, Slide, Window, products};
use super::{Tosa, factors_of, zero};
use crate::back::mlir::scalar::{Type, list};
use crate::loops::{BinaryOp, Dims, Element, TensorType, Variable};

fn numbers(name: &str, values: impl Into<Dims>) -> String {
    format!("{name} = array<i64: {}>", list(values.into()))
}

fn pad_and_stride(window: &Window) -> String {
    let margins = window.each(|it| [it.before, it.after]).concat();
    let strides = numbers("stride", window.each(|it| it.stride));
    format!("{}, {strides}", numbers("pad", margins))
}

/// `value` under `window`, without what lies past the last position, of which TOSA allows nothing.
fn image(
    writer: &mut Writer,
    window: &Window,
    value: Element,
    [batch, channels]: [&[Variable]; 2],
) -> Array {
    let mut image = writer.grouped(value, &window.among(&[batch], |it| &it.source, &[channels]));
    for (axis, slide) in (1..).zip(&window.slides) {
        let reach =
            (slide.position.extent - 1) * slide.stride + (slide.tap.extent - 1) * slide.dilation;
        image = writer.narrowed(
            image,
            axis,
            [0.into(), reach + 1 - slide.before - slide.after],
        );
    }
    image
}

pub(super) fn convolution(writer: &mut Writer, mut convolution: Convolution) -> Option<Field> {
    convolution.window.lift(2);
    let Convolution {
        window,
        batch,
        groups,
        filters,
        channels,
        ..
    } = &convolution;
    let [source, weight] = factors_of([window.image, convolution.weight])?;
    let [inputs, outputs] = [channels, filters].map(|own| [&groups[..], own].concat());
    let result = window.among(&[batch], |it| &it.position, &[&outputs]);
    let (dtype, shape, rank) = (window.image.dtype(), products(&result), window.slides.len());
    let [count, width, _] = products(&[groups, filters, channels]).as_constants()?[..] else {
        return None;
    };
    let image = image(writer, window, source, [batch, &inputs]);
    let attributes = format!(
        "{}, {}, acc_type = {}",
        pad_and_stride(window),
        numbers("dilation", window.each(|it| it.dilation)),
        Type::from(dtype)
    );
    let convolve = |writer: &mut Writer, name: &str, [image, weight]: [Array; 2], width: i64| {
        let (bias, point) = (
            writer.splat(Element::zero(dtype), [width]),
            zero(writer, source.dtype()),
        );
        let shape = shape.with(-1, width);
        writer.op(
            name,
            &[image, weight, bias, point, point],
            &attributes,
            TensorType { dtype, shape },
        )
    };
    if convolution.is_depthwise() && rank == 2 {
        let weight = writer.grouped(weight, &window.among(&[], |it| &it.tap, &[groups, filters]));
        let array = convolve(
            writer,
            "tosa.depthwise_conv2d",
            [image, weight],
            count * width,
        );
        return Some(writer.ungrouped(array, &result));
    }
    // TOSA has no groups, so each is a convolution of its own.
    let weight = writer.grouped(
        weight,
        &window.among(&[&outputs], |it| &it.tap, &[channels]),
    );
    let depth = weight.ty.shape.size(-1);
    let group = |group: i64| {
        let image = writer.narrowed(image, rank + 1, [depth * group, depth]);
        let weight = writer.narrowed(weight, 0, [(width * group).into(), width.into()]);
        convolve(writer, &format!("tosa.conv{rank}d"), [image, weight], width)
    };
    let array = match (0..count).map(group).collect::<Vec<_>>()[..] {
        [only] => only,
        ref parts => Tosa.concat(writer, parts, rank + 1, shape),
    };
    Some(writer.ungrouped(array, &result))
}

pub(super) fn pooling(writer: &mut Writer, mut pooling: Pooling) -> Option<Field> {
    pooling.window.lift(2);
    let Pooling {
        window,
        op,
        batch,
        channels,
    } = &mut pooling;
    let fits =
        |it: &Slide| it.dilation == 1 && it.tap.extent.is_at_least(it.before.max(it.after) + 1);
    if window.slides.len() != 2 || window.image.dtype() != F32 || !window.slides.iter().all(fits) {
        return None;
    }
    let mut image = image(writer, window, window.image, [batch, channels]);
    let kernel = Dims::from(window.each(|it| it.tap.extent));
    let (mut name, mut operands, mut rest) = ("tosa.max_pool2d", vec![image], "");
    if *op == BinaryOp::Add {
        // TOSA's own padding would not count in the divisor.
        for (axis, slide) in (1..).zip(&mut window.slides) {
            let margins = [&mut slide.before, &mut slide.after].map(|it| std::mem::take(it).into());
            image = writer.padded(image, axis, margins, window.fill);
        }
        let point = zero(writer, F32);
        (name, operands, rest) = (
            "tosa.avg_pool2d",
            vec![image, point, point],
            ", acc_type = f32",
        );
    }
    let result = window.among(&[batch], |it| &it.position, &[channels]);
    let attributes = format!(
        "{}, {}{rest}",
        numbers("kernel", kernel),
        pad_and_stride(window)
    );
    let mut array = writer.op(
        name,
        &operands,
        &attributes,
        image.shaped(products(&result)),
    );
    if *op == BinaryOp::Add {
        array = writer.each(array, |mean| mean * kernel.product());
    }
    Some(writer.ungrouped(array, &result))
}
