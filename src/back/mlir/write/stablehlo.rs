//! StableHLO's ops, with CHLO's for the functions that it lacks.

use std::f64::consts::{LN_2, LN_10};

use opsmith_runtime::DType;

use super::arrays::{Array, Block, Field, Syntax, Target, Writer};
use super::structure::{
    Convolution, Move, Pooling, Product, Window, as_bytes, frame_shape, products,
};
use crate::back::mlir::scalar::{Type, list, literal};
use crate::back::schedule::without_libm;
use crate::loops::{
    BinaryOp, Dims, Element, Kind, Number, Predicate, SymInt, TensorType, UnaryOp, Variable,
};

pub(super) struct StableHlo;

/// By default a TPU or a GPU rounds the factors of a product to fewer bits.
const PRECISION: &str =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

fn is_unsigned(dtype: DType) -> bool {
    dtype.is_integer() && !dtype.is_signed()
}

fn array<T: std::fmt::Display>(values: impl IntoIterator<Item = T>) -> String {
    match list(values) {
        none if none.is_empty() => "array<i64>".to_owned(),
        values => format!("array<i64: {values}>"),
    }
}

fn binary_name(op: BinaryOp, dtype: DType) -> &'static str {
    match op {
        BinaryOp::Add => "stablehlo.add",
        BinaryOp::Subtract => "stablehlo.subtract",
        BinaryOp::Multiply => "stablehlo.multiply",
        BinaryOp::Divide => "stablehlo.divide",
        BinaryOp::Remainder => "stablehlo.remainder",
        BinaryOp::Min => "stablehlo.minimum",
        BinaryOp::Max => "stablehlo.maximum",
        BinaryOp::Power => "stablehlo.power",
        BinaryOp::Atan2 => "stablehlo.atan2",
        BinaryOp::And => "stablehlo.and",
        BinaryOp::Or => "stablehlo.or",
        BinaryOp::Xor => "stablehlo.xor",
        BinaryOp::ShiftLeft => "stablehlo.shift_left",
        BinaryOp::ShiftRight if dtype.is_signed() => "stablehlo.shift_right_arithmetic",
        BinaryOp::ShiftRight => "stablehlo.shift_right_logical",
        BinaryOp::CopySign => unreachable!("{op:?} is expanded"),
    }
}

/// The region that combines two elements by `op`, or without one gives the second.
fn combiner(writer: &mut Writer, op: Option<BinaryOp>, dtype: DType) -> Vec<Block> {
    let shape = Dims::scalar();
    let ty = TensorType { dtype, shape };
    vec![writer.block(&[ty; 2], |writer, pair| {
        vec![op.map_or(pair[1], |op| {
            writer.op(binary_name(op, dtype), pair, "", ty)
        })]
    })]
}

/// A reduction by `op` with the op `name`, starting from its identity.
fn reducing(
    writer: &mut Writer,
    name: (&str, &str),
    op: BinaryOp,
    operand: Array,
    shape: Dims,
) -> Option<Array> {
    let dtype = operand.ty.dtype;
    let start = writer.scalar(Element::constant(dtype, op.identity(dtype)?));
    let regions = combiner(writer, Some(op), dtype);
    Some(writer.op_with_regions(name, &[operand, start], regions, &[operand.shaped(shape)])[0])
}

/// `sizes` as a list that is computed at run time.
fn computed(writer: &mut Writer, sizes: Dims) -> Array {
    let parts = sizes
        .into_iter()
        .map(|size| writer.grouped(size.into(), &[&[]]));
    match parts.collect::<Vec<_>>()[..] {
        [only] => only,
        ref parts => StableHlo.concat(writer, parts, 0, [parts.len()].into()),
    }
}

fn is_static(sizes: Dims) -> bool {
    sizes.as_constants().is_some()
}

/// The `padding` attribute of a window between so many dimensions that it leaves alone.
fn padding(window: &Window, others: [usize; 2]) -> String {
    let [head, tail] = others.map(|count| vec!["[0, 0]".to_owned(); count]);
    let pairs = [
        head,
        window.each(|it| format!("[{}, {}]", it.before, it.after)),
        tail,
    ]
    .concat();
    format!(
        "padding = dense<[{}]> : tensor<{}x2xi64>",
        list(&pairs),
        pairs.len()
    )
}

fn slice(writer: &mut Writer, operand: Array, starts: Dims, sizes: Dims, strides: &[i64]) -> Array {
    let ty = operand.shaped(sizes);
    let limit = |axis: usize| starts[axis] + (sizes[axis] - 1) * strides[axis] + 1;
    let limits: Dims = (0..sizes.len())
        .map(|axis| limit(axis).max(starts[axis]))
        .collect();
    if is_static(starts.then(sizes)) {
        let [starts, limits, strides] = [starts, limits, strides.into()].map(array);
        let attributes =
            format!("start_indices = {starts}, limit_indices = {limits}, strides = {strides}");
        writer.op("stablehlo.slice", &[operand], &attributes, ty)
    } else if is_static(sizes) && strides.iter().all(|&stride| stride == 1) {
        let starts = starts.into_iter().map(|start| writer.scalar(start.into()));
        let operands: Vec<_> = [operand].into_iter().chain(starts).collect();
        let attributes = format!("slice_sizes = {}", array(sizes));
        writer.op("stablehlo.dynamic_slice", &operands, &attributes, ty)
    } else {
        let [starts, limits, strides] =
            [starts, limits, strides.into()].map(|it| computed(writer, it));
        writer.op(
            "stablehlo.real_dynamic_slice",
            &[operand, starts, limits, strides],
            "",
            ty,
        )
    }
}

impl Target for StableHlo {
    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            name: "StableHLO",
            constant: ["stablehlo.constant", "value"],
            branch: "stablehlo.if",
            repeat: "stablehlo.while",
            terminator: "stablehlo.return",
            element: |dtype| {
                format!(
                    "{}{}",
                    if is_unsigned(dtype) { "u" } else { "" },
                    Type::from(dtype)
                )
            },
            number: |dtype, number: Number| match is_unsigned(dtype) {
                true => number.to_bits(dtype).to_string(),
                false => literal(dtype, number),
            },
            isolates_regions: false,
            broadcasts: false,
            combines_rows: true,
            moves_constants: false,
        }
    }

    fn flaw(&self, ty: TensorType) -> Option<String> {
        let dtype = ty.dtype;
        dtype
            .float8()
            .map(|_| format!("{dtype} that is sure to round as the model's does"))
    }

    fn expand(&self, element: Element) -> Option<Element> {
        Some(match element.kind() {
            Kind::Unary(UnaryOp::Trunc, x) => x.less(0).select(x.ceil(), x.floor()),
            Kind::Unary(UnaryOp::Exp | UnaryOp::Log, _) | Kind::Binary(BinaryOp::Power, ..) => {
                return None;
            }
            // Few back ends have the other functions in f64. IREE's CPU code does not link with them.
            _ if element.dtype() == DType::F64 && without_libm(element) != element => {
                without_libm(element)
            }
            Kind::Unary(UnaryOp::Log2, x) => x.log() / LN_2,
            Kind::Unary(UnaryOp::Log10, x) => x.log() / LN_10,
            Kind::Binary(BinaryOp::CopySign, x, sign) => {
                let bits = if x.dtype() == DType::F64 {
                    DType::I64
                } else {
                    DType::I32
                };
                sign.bitcast(bits).less(0).select(-x.abs(), x.abs())
            }
            _ => return None,
        })
    }

    fn unary(&self, writer: &mut Writer, op: UnaryOp, operand: Array) -> Array {
        let name = match op {
            UnaryOp::Negate => "stablehlo.negate",
            UnaryOp::Abs => "stablehlo.abs",
            UnaryOp::Not => "stablehlo.not",
            UnaryOp::Floor => "stablehlo.floor",
            UnaryOp::Ceil => "stablehlo.ceil",
            UnaryOp::RoundEven => "stablehlo.round_nearest_even",
            UnaryOp::Sqrt => "stablehlo.sqrt",
            UnaryOp::Exp => "stablehlo.exponential",
            UnaryOp::Expm1 => "stablehlo.exponential_minus_one",
            UnaryOp::Log => "stablehlo.log",
            UnaryOp::Log1p => "stablehlo.log_plus_one",
            UnaryOp::Sin => "stablehlo.sine",
            UnaryOp::Cos => "stablehlo.cosine",
            UnaryOp::Tan => "stablehlo.tan",
            UnaryOp::Tanh => "stablehlo.tanh",
            UnaryOp::Asin => "chlo.asin",
            UnaryOp::Acos => "chlo.acos",
            UnaryOp::Atan => "chlo.atan",
            UnaryOp::Sinh => "chlo.sinh",
            UnaryOp::Cosh => "chlo.cosh",
            UnaryOp::Asinh => "chlo.asinh",
            UnaryOp::Acosh => "chlo.acosh",
            UnaryOp::Atanh => "chlo.atanh",
            UnaryOp::Erf => "chlo.erf",
            UnaryOp::Erfc => "chlo.erfc",
            UnaryOp::Trunc | UnaryOp::Log2 | UnaryOp::Log10 => unreachable!("{op:?} is expanded"),
        };
        writer.op(name, &[operand], "", operand.ty)
    }

    fn binary(&self, writer: &mut Writer, op: BinaryOp, operands: [Array; 2]) -> Array {
        let ty = operands[0].ty;
        writer.op(binary_name(op, ty.dtype), &operands, "", ty)
    }

    fn compare(&self, writer: &mut Writer, predicate: Predicate, operands: [Array; 2]) -> Array {
        let direction = match predicate {
            Predicate::Equal => "EQ",
            Predicate::NotEqual => "NE",
            Predicate::Less => "LT",
            Predicate::LessOrEqual => "LE",
        };
        let attributes =
            format!("comparison_direction = #stablehlo<comparison_direction {direction}>");
        writer.op(
            "stablehlo.compare",
            &operands,
            &attributes,
            operands[0].read_as(DType::Bool).ty,
        )
    }

    fn select(&self, writer: &mut Writer, operands: [Array; 3]) -> Array {
        writer.op("stablehlo.select", &operands, "", operands[1].ty)
    }

    fn cast(&self, writer: &mut Writer, operand: Array, dtype: DType) -> Array {
        writer.op(
            "stablehlo.convert",
            &[operand],
            "",
            operand.read_as(dtype).ty,
        )
    }

    fn bitcast(&self, writer: &mut Writer, operand: Array, dtype: DType) -> Array {
        writer.op(
            "stablehlo.bitcast_convert",
            &[operand],
            "",
            operand.read_as(dtype).ty,
        )
    }

    fn size(&self, writer: &mut Writer, array: Array, axis: usize) -> Array {
        let ty = array.read_as(DType::I32).shaped(Dims::scalar());
        writer.op(
            "stablehlo.get_dimension_size",
            &[array],
            &format!("dimension = {axis} : i64"),
            ty,
        )
    }

    fn iota(&self, writer: &mut Writer, count: SymInt) -> Array {
        let (dtype, shape) = (DType::I64, [count].into());
        let (ty, attributes) = (TensorType { dtype, shape }, "iota_dimension = 0 : i64");
        if is_static(shape) {
            return writer.op("stablehlo.iota", &[], attributes, ty);
        }
        let shape = computed(writer, shape);
        writer.op("stablehlo.dynamic_iota", &[shape], attributes, ty)
    }

    fn can_apply(&self, next: &Move, _: Dims) -> bool {
        !matches!(next, Move::Pad { before, after, .. } if !is_static(before.then(*after)))
    }

    fn apply(&self, writer: &mut Writer, next: &Move, operand: Array) -> Array {
        let shape = next.shape(operand.ty.shape);
        let mut operands = vec![operand];
        let (name, attributes) = match next {
            Move::Reshape(_) if is_static(shape) => ("stablehlo.reshape", String::new()),
            Move::Reshape(_) => {
                // IREE has no lowering of `stablehlo.dynamic_reshape`, which takes the same operands.
                operands.push(computed(writer, shape));
                ("tensor.reshape", String::new())
            }
            Move::Slice {
                starts, strides, ..
            } => return slice(writer, operand, *starts, shape, strides),
            Move::Reverse(axes) => ("stablehlo.reverse", format!("dimensions = {}", array(axes))),
            Move::Transpose(order) => (
                "stablehlo.transpose",
                format!("permutation = {}", array(order)),
            ),
            Move::Broadcast { places, .. } => {
                let dimensions = format!("broadcast_dimensions = {}", array(places));
                if is_static(shape) {
                    ("stablehlo.broadcast_in_dim", dimensions)
                } else {
                    operands.push(computed(writer, shape));
                    let kept = array(0..places.len());
                    let attributes =
                        format!("{dimensions}, known_nonexpanding_dimensions = {kept}");
                    ("stablehlo.dynamic_broadcast_in_dim", attributes)
                }
            }
            Move::Pad {
                before,
                after,
                fill,
            } => {
                operands.push(writer.scalar(*fill));
                let [low, high, inner] = [*before, *after, vec![0; shape.len()].into()].map(array);
                let attributes = format!(
                    "edge_padding_low = {low}, edge_padding_high = {high}, interior_padding = {inner}"
                );
                ("stablehlo.pad", attributes)
            }
        };
        writer.op(name, &operands, &attributes, operand.shaped(shape))
    }

    fn concat(&self, writer: &mut Writer, parts: &[Array], axis: usize, shape: Dims) -> Array {
        let attributes = format!("dimension = {axis} : i64");
        writer.op(
            "stablehlo.concatenate",
            parts,
            &attributes,
            parts[0].shaped(shape),
        )
    }

    fn take(&self, writer: &mut Writer, table: Array, positions: Array) -> Array {
        let (outer, sizes) = (positions.ty.shape, table.ty.shape.with(0, 1));
        let ty = table.shaped(outer.then(sizes.without(0)));
        let numbers = format!(
            "dimension_numbers = #stablehlo.gather<offset_dims = [{}], collapsed_slice_dims = [0], \
             start_index_map = [0], index_vector_dim = {}>",
            list(outer.len()..ty.shape.len()),
            outer.len()
        );
        if is_static(sizes) {
            let attributes = format!("{numbers}, slice_sizes = {}", array(sizes));
            return writer.op("stablehlo.gather", &[table, positions], &attributes, ty);
        }
        let sizes = computed(writer, sizes);
        writer.op(
            "stablehlo.dynamic_gather",
            &[table, positions, sizes],
            &numbers,
            ty,
        )
    }

    fn put(
        &self,
        writer: &mut Writer,
        [table, positions, rows]: [Array; 3],
        op: Option<BinaryOp>,
    ) -> Array {
        if op.is_none() && positions.ty.shape[0].is(1) {
            let start = writer.reshaped(positions, Dims::scalar());
            let zero = writer.scalar(Element::zero(start.ty.dtype));
            return writer.op(
                "stablehlo.dynamic_update_slice",
                &[table, rows, start, zero],
                "",
                table.ty,
            );
        }
        let attributes = "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], \
             inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>";
        let positions = writer.reshaped(positions, positions.ty.shape.then([1]));
        let regions = combiner(writer, op, table.ty.dtype);
        let name = ("stablehlo.scatter", attributes);
        writer.op_with_regions(name, &[table, positions, rows], regions, &[table.ty])[0]
    }

    fn reduce(
        &self,
        writer: &mut Writer,
        op: BinaryOp,
        operand: Array,
        axes: &[usize],
    ) -> Option<Array> {
        let shape = axes
            .iter()
            .rev()
            .fold(operand.ty.shape, |shape, &axis| shape.without(axis));
        let attributes = format!("dimensions = {}", array(axes));
        reducing(
            writer,
            ("stablehlo.reduce", &attributes),
            op,
            operand,
            shape,
        )
    }

    fn product(&self, writer: &mut Writer, product: &Product) -> Option<Field> {
        let shared = [&product.batch[..], &product.depth].concat();
        let factors = as_bytes(product.factors).map(|factor| {
            let field = writer.element(factor);
            writer.spread(field, &shared)
        });
        let places = |variables: &[Variable]| {
            factors.map(|Field { frame, .. }| {
                list(
                    variables
                        .iter()
                        .filter_map(|it| frame.iter().position(|&item| item == it.index())),
                )
            })
        };
        let (batch, depth) = (places(&product.batch), places(&product.depth));
        let attributes = format!(
            "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{}], \
             rhs_batching_dimensions = [{}], lhs_contracting_dimensions = [{}], \
             rhs_contracting_dimensions = [{}]>, {PRECISION}",
            batch[0], batch[1], depth[0], depth[1]
        );
        let mut free = factors[0].frame.then(factors[1].frame).to_vec();
        free.retain(|item| !Dims::of_variables(&shared).contains(item));
        let frame = Dims::of_variables(&product.batch).then(free);
        let (dtype, shape) = (product.factors[0].dtype(), frame_shape(frame));
        let (operands, ty) = (
            factors.map(|field| field.array),
            TensorType { dtype, shape },
        );
        let array = writer.op("stablehlo.dot_general", &operands, &attributes, ty);
        Some(Field { array, frame })
    }

    fn convolution(&self, writer: &mut Writer, convolution: Convolution) -> Option<Field> {
        let Convolution {
            window,
            batch,
            groups,
            filters,
            channels,
            ..
        } = &convolution;
        let count = Dims::of_extents(groups).product().as_constant()?;
        let [inputs, outputs] = [channels, filters].map(|own| [&groups[..], own].concat());
        let [image, weight] = as_bytes([window.image, convolution.weight]);
        let operands = [
            writer.grouped(
                image,
                &window.among(&[batch, &inputs], |it| &it.source, &[]),
            ),
            writer.grouped(
                weight,
                &window.among(&[&outputs, channels], |it| &it.tap, &[]),
            ),
        ];
        let spatial = list(0..window.slides.len());
        let attributes = format!(
            "dimension_numbers = #stablehlo.conv<[b, f, {spatial}]x[o, i, {spatial}]->[b, f, {spatial}]>, \
             window_strides = {}, {}, rhs_dilation = {}, feature_group_count = {count} : i64, \
             batch_group_count = 1 : i64, {PRECISION}",
            array(window.each(|it| it.stride)),
            padding(window, [0, 0]),
            array(window.each(|it| it.dilation)),
        );
        let result = window.among(&[batch, &outputs], |it| &it.position, &[]);
        let (dtype, shape) = (window.image.dtype(), products(&result));
        let array = writer.op(
            "stablehlo.convolution",
            &operands,
            &attributes,
            TensorType { dtype, shape },
        );
        Some(writer.ungrouped(array, &result))
    }

    fn pooling(&self, writer: &mut Writer, mut pooling: Pooling) -> Option<Field> {
        // IREE takes dynamic sizes only in an image or a volume whose channels come last.
        let is_dynamic = !is_static(frame_shape(writer.element(pooling.window.image).frame));
        pooling.window.lift(if is_dynamic { 2 } else { 1 });
        let Pooling {
            window,
            op,
            batch,
            channels,
        } = &pooling;
        let groups = [&batch[..], channels];
        let (head, tail) = groups.split_at(if is_dynamic { 1 } else { 2 });
        let image = writer.grouped(window.image, &window.among(head, |it| &it.source, tail));
        let each = |values: Dims| {
            array(
                Dims::from(vec![1; head.len()])
                    .then(values)
                    .then(vec![1; tail.len()]),
            )
        };
        let attributes = format!(
            "window_dimensions = {}, window_strides = {}, window_dilations = {}, {}",
            each(window.each(|it| it.tap.extent).into()),
            each(window.each(|it| it.stride).into()),
            each(window.each(|it| it.dilation).into()),
            padding(window, [head.len(), tail.len()])
        );
        let result = window.among(head, |it| &it.position, tail);
        let name = ("stablehlo.reduce_window", attributes.as_str());
        let array = reducing(writer, name, *op, image, products(&result))?;
        Some(writer.ungrouped(array, &result))
    }
}
