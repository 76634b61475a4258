//! TOSA's ops, in the combinations of types that its specification lists.

mod casts;
mod functions;
mod moves;
mod precision;
mod windows;

pub(super) use precision::narrow_sums;

use opsmith_runtime::DType::{self, Bool, F32, F64, I8, I16, I32, I64};
use opsmith_runtime::{Result, Tensor, bail};

use super::arrays::{Array, Field, Syntax, Target, Writer};
use super::structure::{Convolution, Move, Pooling, Product, as_bytes, products};
use crate::back::mlir::scalar::{Type, literal};
use crate::loops::{BinaryOp, Dims, Element, Graph, Predicate, SymInt, TensorType, UnaryOp, raise};

pub(super) struct Tosa;

/// Integers have no sign in TOSA, so an unsigned result would be taken for a signed one.
pub(super) fn check_results(graph: &Graph) -> Result<()> {
    for output in graph.outputs.iter().filter(|it| it.writes.is_none()) {
        let dtype = graph.tensors[output.tensor].dtype;
        if dtype.is_integer() && !dtype.is_signed() {
            let maker = graph
                .nodes
                .iter()
                .find(|it| it.results.contains(&output.tensor));
            let origin = maker.map(|node| node.origin.clone()).unwrap_or_default();
            bail!(Unsupported; "{}", origin.describe(&format!("TOSA has no {dtype} results")));
        }
    }
    Ok(())
}

/// An elementwise op that gives a `dtype`. It stretches its `operands`, and then takes `settings`.
fn elementwise(
    writer: &mut Writer,
    name: &str,
    [operands, settings]: [&[Array]; 2],
    dtype: DType,
) -> Array {
    let size = |axis: usize| {
        let mut sizes = operands.iter().map(|operand| operand.ty.shape[axis]);
        sizes.find(|size| !size.is(1)).unwrap_or(1.into())
    };
    let shape = (0..operands[0].ty.shape.len()).map(size).collect();
    let attributes = if name == "arithmetic_right_shift" {
        "round = false"
    } else {
        ""
    };
    let operands = [operands, settings].concat();
    writer.op(
        &format!("tosa.{name}"),
        &operands,
        attributes,
        TensorType { dtype, shape },
    )
}

fn plain(writer: &mut Writer, name: &str, operands: &[Array]) -> Array {
    elementwise(writer, name, [operands, &[]], operands[0].ty.dtype)
}

/// A zero point or a shift that changes nothing.
fn zero(writer: &mut Writer, dtype: DType) -> Array {
    writer.splat(Element::zero(dtype), [1])
}

/// Runs `work` on bytes in place of the bools of `arrays`, for the ops that take none.
fn without_bools<const N: usize>(
    writer: &mut Writer,
    arrays: [Array; N],
    work: impl FnOnce(&mut Writer, [Array; N]) -> Array,
) -> Array {
    if arrays[0].ty.dtype != Bool {
        return work(writer, arrays);
    }
    let bytes = arrays.map(|it| casts::direct(writer, it, I8));
    let result = work(writer, bytes);
    casts::direct(writer, result, Bool)
}

/// A table of `I64`s takes no narrower positions.
fn positions_in(writer: &mut Writer, table: Array, positions: Array) -> Array {
    match table.ty.dtype.size() == I64.size() {
        true => casts::direct(writer, positions, I64),
        false => positions,
    }
}

/// The factors as TOSA's products take them, if it has one of their type.
fn factors_of(factors: [Element; 2]) -> Option<[Element; 2]> {
    Some(as_bytes(factors))
        .filter(|it| matches!(it[0].dtype(), F32 | I8) && factors[0].dtype() != I8)
}

impl Target for Tosa {
    fn syntax(&self) -> &'static Syntax {
        &Syntax {
            name: "TOSA",
            constant: ["tosa.const", "values"],
            branch: "tosa.cond_if",
            repeat: "tosa.while_loop",
            terminator: "tosa.yield",
            element: |dtype| Type::from(dtype).to_string(),
            number: literal,
            isolates_regions: true,
            broadcasts: true,
            combines_rows: false,
            moves_constants: true,
        }
    }

    fn flaw(&self, TensorType { dtype, shape }: TensorType) -> Option<String> {
        if dtype == F64 || dtype.float8().is_some() {
            return Some(format!("{dtype} arithmetic"));
        }
        shape.product().is(0).then(|| "empty tensors".to_owned())
    }

    fn expand(&self, element: Element) -> Option<Element> {
        functions::expand(element)
    }

    fn unary(&self, writer: &mut Writer, op: UnaryOp, operand: Array) -> Array {
        let dtype = operand.ty.dtype;
        let name = match op {
            UnaryOp::Negate => {
                let zeros = [zero(writer, dtype); 2];
                return elementwise(writer, "negate", [&[operand], &zeros], dtype);
            }
            UnaryOp::Sqrt => {
                let inverse = plain(writer, "rsqrt", &[operand]);
                return plain(writer, "reciprocal", &[inverse]);
            }
            UnaryOp::Not if dtype == Bool => "logical_not",
            UnaryOp::Not => "bitwise_not",
            UnaryOp::Abs => "abs",
            UnaryOp::Floor => "floor",
            UnaryOp::Ceil => "ceil",
            UnaryOp::Exp => "exp",
            UnaryOp::Log => "log",
            UnaryOp::Sin => "sin",
            UnaryOp::Cos => "cos",
            UnaryOp::Tanh => "tanh",
            UnaryOp::Erf => "erf",
            _ => writer.lacks(format_args!("{dtype} arithmetic")),
        };
        plain(writer, name, &[operand])
    }

    fn binary(
        &self,
        writer: &mut Writer,
        op: BinaryOp,
        operands @ [left, right]: [Array; 2],
    ) -> Array {
        let dtype = left.ty.dtype;
        let name = match op {
            BinaryOp::Multiply => {
                let shift = zero(writer, I8);
                return elementwise(writer, "mul", [&operands, &[shift]], dtype);
            }
            BinaryOp::Divide if dtype.is_float() => {
                let root = writer.made_by(right, "tosa.reciprocal");
                let root = root.filter(|&it| writer.made_by(it, "tosa.rsqrt").is_some());
                let inverse = root.unwrap_or_else(|| plain(writer, "reciprocal", &[right]));
                let is_one = writer
                    .splat_of(left)
                    .is_some_and(|it| it.as_f64() == Some(1.0));
                return match is_one && left.ty.shape.product().is(1) {
                    true => inverse,
                    false => self.binary(writer, BinaryOp::Multiply, [left, inverse]),
                };
            }
            BinaryOp::Divide | BinaryOp::Min | BinaryOp::Max if dtype == DType::U64 => {
                writer.lacks(format_args!("{dtype} arithmetic"))
            }
            BinaryOp::Add => "add",
            BinaryOp::Subtract => "sub",
            BinaryOp::Divide => "intdiv",
            BinaryOp::Min => "minimum",
            BinaryOp::Max => "maximum",
            BinaryOp::Power => "pow",
            BinaryOp::And if dtype == Bool => "logical_and",
            BinaryOp::Or if dtype == Bool => "logical_or",
            BinaryOp::Xor if dtype == Bool => "logical_xor",
            BinaryOp::And => "bitwise_and",
            BinaryOp::Or => "bitwise_or",
            BinaryOp::Xor => "bitwise_xor",
            BinaryOp::ShiftLeft => "logical_left_shift",
            BinaryOp::ShiftRight if dtype.is_signed() => "arithmetic_right_shift",
            BinaryOp::ShiftRight => "logical_right_shift",
            BinaryOp::Remainder => writer.lacks("exact remainder of floats"),
            BinaryOp::Atan2 | BinaryOp::CopySign => {
                writer.lacks(format_args!("{dtype} arithmetic"))
            }
        };
        plain(writer, name, &operands)
    }

    fn compare(
        &self,
        writer: &mut Writer,
        predicate: Predicate,
        [left, right]: [Array; 2],
    ) -> Array {
        let (name, operands) = match predicate {
            Predicate::Equal | Predicate::NotEqual => ("equal", [left, right]),
            Predicate::Less => ("greater", [right, left]),
            Predicate::LessOrEqual => ("greater_equal", [right, left]),
        };
        let result = elementwise(writer, name, [&operands, &[]], Bool);
        match predicate {
            Predicate::NotEqual => self.unary(writer, UnaryOp::Not, result),
            _ => result,
        }
    }

    fn select(&self, writer: &mut Writer, operands: [Array; 3]) -> Array {
        elementwise(writer, "select", [&operands, &[]], operands[1].ty.dtype)
    }

    fn cast(&self, writer: &mut Writer, operand: Array, dtype: DType) -> Array {
        casts::cast(writer, operand, dtype)
    }

    fn bitcast(&self, writer: &mut Writer, operand: Array, dtype: DType) -> Array {
        match [operand.ty.dtype, dtype]
            .into_iter()
            .find(|it| it.is_float())
        {
            Some(float) => writer.lacks(format_args!("way to reach the bits of a {float}")),
            None => operand.read_as(dtype),
        }
    }

    fn size(&self, writer: &mut Writer, array: Array, axis: usize) -> Array {
        let trues = moves::trues_along(writer, array, axis);
        let ones = casts::direct(writer, trues, I32);
        let count = reduced(writer, "sum", ones, &[0]);
        writer.reshaped(count, Dims::scalar())
    }

    fn iota(&self, writer: &mut Writer, count: SymInt) -> Array {
        let Some(count) = count.as_constant() else {
            writer.lacks("op that counts along a dynamic size");
        };
        let values: Vec<i64> = (0..count).collect();
        writer.constant(
            Tensor::from_slice(&[values.len()], &values).unwrap_or_else(|error| raise(error)),
        )
    }

    fn can_apply(&self, next: &Move, shape: Dims) -> bool {
        moves::can_apply(next, shape)
    }

    fn apply(&self, writer: &mut Writer, next: &Move, operand: Array) -> Array {
        moves::apply(writer, next, operand)
    }

    fn concat(&self, writer: &mut Writer, parts: &[Array], axis: usize, shape: Dims) -> Array {
        writer.op(
            "tosa.concat",
            parts,
            &format!("axis = {axis} : i32"),
            parts[0].shaped(shape),
        )
    }

    fn take(&self, writer: &mut Writer, table: Array, positions: Array) -> Array {
        let (outer, row) = (positions.ty.shape, table.ty.shape.without(0));
        let matrix = writer.reshaped(table, [1.into(), table.ty.shape[0], row.product()]);
        let list = writer.reshaped(positions, [1.into(), outer.product()]);
        let list = positions_in(writer, table, list);
        let rows = without_bools(writer, [matrix], |writer, [matrix]| {
            let ty = matrix.shaped(list.ty.shape.then([row.product()]));
            writer.op("tosa.gather", &[matrix, list], "", ty)
        });
        writer.reshaped(rows, outer.then(row))
    }

    fn put(&self, writer: &mut Writer, operands: [Array; 3], _: Option<BinaryOp>) -> Array {
        let [table, positions, rows] =
            operands.map(|it| writer.reshaped(it, it.ty.shape.inserted(0, 1)));
        let positions = positions_in(writer, table, positions);
        let result = without_bools(writer, [table, rows], |writer, [table, rows]| {
            writer.op("tosa.scatter", &[table, positions, rows], "", table.ty)
        });
        writer.reshaped(result, operands[0].ty.shape)
    }

    fn reduce(
        &self,
        writer: &mut Writer,
        op: BinaryOp,
        operand: Array,
        axes: &[usize],
    ) -> Option<Array> {
        let name = match (op, operand.ty.dtype) {
            (BinaryOp::And, Bool) => "all",
            (BinaryOp::Or, Bool) => "any",
            (BinaryOp::Add, F32 | I32 | I64) => "sum",
            (BinaryOp::Multiply, F32) => "product",
            (BinaryOp::Min, F32 | I8 | I16 | I32 | I64) => "min",
            (BinaryOp::Max, F32 | I8 | I16 | I32 | I64) => "max",
            _ => return None,
        };
        Some(reduced(writer, name, operand, axes))
    }

    fn product(&self, writer: &mut Writer, product: &Product) -> Option<Field> {
        let Product {
            batch,
            rows,
            columns,
            depth,
            ..
        } = product;
        let [left, right] = factors_of(product.factors)?;
        let operands = [
            writer.grouped(left, &[batch, rows, depth]),
            writer.grouped(right, &[batch, depth, columns]),
            zero(writer, left.dtype()),
            zero(writer, right.dtype()),
        ];
        let result = [&batch[..], rows, columns];
        let (dtype, shape) = (product.factors[0].dtype(), products(&result));
        let array = writer.op("tosa.matmul", &operands, "", TensorType { dtype, shape });
        Some(writer.ungrouped(array, &result))
    }

    fn convolution(&self, writer: &mut Writer, convolution: Convolution) -> Option<Field> {
        windows::convolution(writer, convolution)
    }

    fn pooling(&self, writer: &mut Writer, pooling: Pooling) -> Option<Field> {
        windows::pooling(writer, pooling)
    }
}

fn reduced(writer: &mut Writer, name: &str, operand: Array, axes: &[usize]) -> Array {
    axes.iter().rev().fold(operand, |array, &axis| {
        let ty = array.shaped(array.ty.shape.with(axis, 1));
        writer.op(
            &format!("tosa.reduce_{name}"),
            &[array],
            &format!("axis = {axis} : i32"),
            ty,
        )
    })
}
