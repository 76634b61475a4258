//! Products, convolutions and poolings, as linalg's named ops.

use opsmith_runtime::DType;

use super::super::structure::{
    Convolution, Move, Pooling, Product, Slide, Structure, View, Window, as_bytes, products,
};
use super::{Operand, Writer, tensor_type, typed};
use crate::back::mlir::scalar::list;
use crate::loops::{BinaryOp, Dims, Element, Fold, TensorType, Variable};

/// One dimension of an operand for each.
type Groups<'a> = [&'a [Variable]];

/// A named op, and the view of its result from which to go on.
struct Named {
    op: String,
    ins: [Operand; 2],
    result: View,
}

fn spatial_names(window: &Window) -> &'static str {
    &"dhw"[3 - window.slides.len()..]
}

/// The op's name with the window's strides and dilations.
fn sliding(name: &str, window: &Window) -> String {
    let dense = |pick: fn(&Slide) -> i64| {
        let values = window.each(pick);
        format!("dense<[{}]> : vector<{}xi64>", list(&values), values.len())
    };
    let (dilations, strides) = (dense(|it| it.dilation), dense(|it| it.stride));
    format!("{name} {{dilations = {dilations}, strides = {strides}}}")
}

impl Writer<'_> {
    /// The result of `fold`, if linalg has a name for it.
    pub(super) fn named(&mut self, fold: &Fold, ty: TensorType) -> Option<Operand> {
        // Named ops take integers as signed.
        let is_signed = ty.dtype.is_float() || ty.dtype.is_signed();
        let start = fold.initial[0];
        (is_signed && start.as_number().is_some()).then_some(())?;
        let Named { op, ins, result } = match Structure::of(fold, self.tensors.graph, &|_| None)? {
            Structure::Product(product) => self.product(&product),
            Structure::Convolution(convolution) => self.convolution(convolution)?,
            Structure::Pooling(pooling) => self.pooling(&pooling, ty.dtype),
        };
        let shape = result.source_shape();
        let outs = self.map(&shape.variables(0), start, TensorType { shape, ..ty });
        let name = self.code.assign(format_args!(
            "linalg.{op} ins({}) outs({}) -> {}",
            typed(&ins, None),
            typed(&[outs], None),
            tensor_type(outs.ty)
        ));
        let moves = result.arranged(Dims::of_variables(&fold.axes)).moves;
        Some(self.moved(Operand { name, ..outs }, &moves))
    }

    /// `value` as a tensor with a dimension for each group.
    fn grouped(&mut self, value: Element, groups: &Groups<'_>) -> Operand {
        let (source, view) = self.view(value, &[]).unwrap_or_else(|| {
            let (axes, dtype) = (groups.concat(), value.dtype());
            let shape = Dims::of_extents(&axes);
            let whole = self.map(&axes, value, TensorType { dtype, shape });
            (whole, View::at(Dims::of_variables(&axes)))
        });
        self.moved(source, &view.grouped(groups))
    }

    /// What the window slides over, with its padding, between the dimensions `head` and `tail`.
    fn image(
        &mut self,
        window: &Window,
        value: Element,
        [head, tail]: [&Groups<'_>; 2],
    ) -> Operand {
        let image = self.grouped(value, &window.among(head, |it| &it.source, tail));
        let margins = |pick: fn(&Slide) -> i64| {
            Dims::from([vec![0; head.len()], window.each(pick), vec![0; tail.len()]].concat())
        };
        let padding = window.is_padded().then(|| Move::Pad {
            before: margins(|it| it.before),
            after: margins(|it| it.after),
            fill: window.fill.to(value.dtype()),
        });
        self.moved(image, padding.as_slice())
    }

    fn product(&mut self, product: &Product) -> Named {
        let Product {
            batch,
            rows,
            columns,
            depth,
            ..
        } = product;
        let (op, skipped) = match batch.is_empty() {
            true => ("matmul", 1),
            false => ("batch_matmul", 0),
        };
        let [left, right] = as_bytes(product.factors);
        Named {
            op: op.to_owned(),
            ins: [
                self.grouped(left, &[&batch[..], rows, depth][skipped..]),
                self.grouped(right, &[&batch[..], depth, columns][skipped..]),
            ],
            result: View::of_groups(&[&batch[..], rows, columns][skipped..]),
        }
    }

    fn convolution(&mut self, mut convolution: Convolution) -> Option<Named> {
        let is_depthwise = convolution.is_depthwise() && convolution.filters.is_empty();
        let is_grouped = !convolution.groups.is_empty() && !is_depthwise;
        if is_grouped {
            convolution.window.lift(2);
        }
        let Convolution {
            window,
            batch,
            groups,
            filters,
            channels,
            ..
        } = &convolution;
        let (rank, names) = (window.slides.len(), spatial_names(window));
        let (name, [image, weight, result]): (_, [&Groups<'_>; 3]) = match rank {
            _ if is_depthwise => (
                format!("depthwise_conv_{rank}d_nc{names}_c{names}"),
                [&[batch, groups], &[groups], &[batch, groups]],
            ),
            _ if !is_grouped => (
                format!("conv_{rank}d_nc{names}_fc{names}"),
                [&[batch, channels], &[filters, channels], &[batch, filters]],
            ),
            2 => (
                "conv_2d_ngchw_gfchw".to_owned(),
                [
                    &[batch, groups, channels],
                    &[groups, filters, channels],
                    &[batch, groups, filters],
                ],
            ),
            _ => return None,
        };
        let [left, right] = as_bytes([window.image, convolution.weight]);
        Some(Named {
            op: sliding(&name, window),
            ins: [
                self.image(window, left, [image, &[]]),
                self.grouped(right, &window.among(weight, |it| &it.tap, &[])),
            ],
            result: View::of_groups(&window.among(result, |it| &it.position, &[])),
        })
    }

    fn pooling(&mut self, pooling: &Pooling, dtype: DType) -> Named {
        let Pooling {
            window,
            batch,
            channels,
            ..
        } = pooling;
        let kind = if pooling.op == BinaryOp::Max {
            "max"
        } else {
            "sum"
        };
        let (layout, head, tail): (_, &Groups<'_>, &Groups<'_>) = match window.slides.len() {
            3 => ("ndhwc".to_owned(), &[batch], &[channels]),
            _ => (
                format!("nc{}", spatial_names(window)),
                &[batch, channels],
                &[],
            ),
        };
        let shape = products(&window.among(&[], |it| &it.tap, &[]));
        Named {
            op: sliding(&format!("pooling_{layout}_{kind}"), window),
            ins: [
                self.image(window, window.image, [head, tail]),
                self.empty(TensorType { dtype, shape }),
            ],
            result: View::of_groups(&window.among(head, |it| &it.position, tail)),
        }
    }
}
