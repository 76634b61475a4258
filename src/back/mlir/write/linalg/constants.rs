//! Constant tensors: literals, resources, and those that stay outside the module.

use opsmith_runtime::{DType, Tensor};

use super::{Operand, Writer, tensor_type};
use crate::back::mlir::scalar::{list, literal};
use crate::loops::{Node, Number, Operation, TensorId, TensorType};

/// A constant with no more elements than this is printed as a literal.
const LITERAL_ELEMENTS: usize = 4;

fn is_large(data: &Tensor) -> bool {
    data.bytes().len() > LITERAL_ELEMENTS * data.dtype().size()
}

/// Finds the constants that are too large for literals, those of regions included.
pub(super) fn collect_large(nodes: &[Node], found: &mut Vec<(TensorId, Tensor)>) {
    for node in nodes {
        match &node.operation {
            Operation::Constant(data) if is_large(data) => {
                found.push((node.results[0], data.clone()))
            }
            other => {
                (other.regions().iter()).for_each(|region| collect_large(&region.nodes, found))
            }
        }
    }
}

/// Nested lists of the elements from `start` on.
fn nested_literal(data: &Tensor, shape: &[usize], start: usize) -> String {
    let Some((&size, inner)) = shape.split_first() else {
        let number = Number::read(data.dtype(), data.bytes(), start);
        return literal(data.dtype(), number.unwrap_or_default());
    };
    let stride: usize = inner.iter().product();
    let rows = (0..size).map(|row| nested_literal(data, inner, start + row * stride));
    format!("[{}]", list(rows))
}

/// Appends the data of `dense_resource<weight_0>`, `dense_resource<weight_1>` and so on.
pub(crate) fn resource_section(text: &mut String, resources: &[Tensor]) {
    const DIGITS: &[u8; 16] = b"0123456789ABCDEF";
    if resources.is_empty() {
        return;
    }
    *text += "\n{-#\n  dialect_resources: {\n    builtin: {";
    for (number, data) in resources.iter().enumerate() {
        let separator = if number == 0 { "" } else { "," };
        // The first four bytes give the alignment.
        *text += &format!("{separator}\n      weight_{number}: \"0x40000000");
        text.reserve(2 * data.bytes().len());
        for byte in data.bytes() {
            text.push(DIGITS[usize::from(byte >> 4)].into());
            text.push(DIGITS[usize::from(byte & 15)].into());
        }
        text.push('"');
    }
    *text += "\n    }\n  }\n#-}\n";
}

impl Writer<'_> {
    pub(super) fn constant(&mut self, data: &Tensor, ty: TensorType) -> Operand {
        if data.bytes().is_empty() {
            return self.empty(ty);
        }
        // MLIR's tools disagree on how a resource packs `i1`.
        let value = if is_large(data) && data.dtype() != DType::Bool {
            self.resources.push(data.clone());
            format!("dense_resource<weight_{}>", self.resources.len() - 1)
        } else {
            format!("dense<{}>", nested_literal(data, data.shape(), 0))
        };
        let name = (self.code).assign(format_args!("arith.constant {value} : {}", tensor_type(ty)));
        Operand { name, ty }
    }
}
