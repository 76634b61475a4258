//! Constant tensors: literals, resources, and those that stay outside the text.

use opsmith_runtime::{DType, Tensor};

use crate::back::mlir::scalar::list;
use crate::loops::Number;

/// A constant with no more elements than this is printed as a literal.
const LITERAL_ELEMENTS: usize = 4;

pub(crate) fn is_large(data: &Tensor) -> bool {
    data.bytes().len() > LITERAL_ELEMENTS * data.dtype().size()
}

/// What a weight is called as a resource, or in a file beside the text.
pub(crate) fn weight_name(position: usize) -> String {
    format!("weight_{position}")
}

/// The attribute that gives an argument the name of its weight in the file.
pub(crate) const WEIGHT_ATTRIBUTE: &str = "opsmith.weight";

pub(super) fn weight_attribute(position: usize) -> String {
    format!("{WEIGHT_ATTRIBUTE} = \"{}\"", weight_name(position))
}

/// How a dialect writes a number.
pub(super) type Spelling = fn(DType, Number) -> String;

/// Nested lists of the elements from `start` on.
fn nested_literal(data: &Tensor, shape: &[usize], start: usize, spell: Spelling) -> String {
    let Some((&size, inner)) = shape.split_first() else {
        let number = Number::read(data.dtype(), data.bytes(), start);
        return spell(data.dtype(), number.unwrap_or_default());
    };
    let stride: usize = inner.iter().product();
    let rows = (0..size).map(|row| nested_literal(data, inner, start + row * stride, spell));
    format!("[{}]", list(rows))
}

pub(super) fn literal_attribute(data: &Tensor, spell: Spelling) -> String {
    format!("dense<{}>", nested_literal(data, data.shape(), 0, spell))
}

/// The constants that follow the function as `dense_resource` data.
#[derive(Default)]
pub(super) struct Resources(Vec<Tensor>);

impl Resources {
    /// The attribute for `data`, but for its type.
    pub(super) fn attribute(&mut self, data: &Tensor, spell: Spelling) -> String {
        // MLIR's tools disagree on how a resource packs `i1`.
        if !is_large(data) || data.dtype() == DType::Bool {
            return literal_attribute(data, spell);
        }
        self.0.push(data.clone());
        format!("dense_resource<{}>", weight_name(self.0.len() - 1))
    }

    pub(super) fn append_to(&self, text: &mut String) {
        resource_section(text, &self.0);
    }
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
        *text += &format!("{separator}\n      {}: \"0x40000000", weight_name(number));
        text.reserve(2 * data.bytes().len());
        for byte in data.bytes() {
            text.push(DIGITS[usize::from(byte >> 4)].into());
            text.push(DIGITS[usize::from(byte & 15)].into());
        }
        text.push('"');
    }
    *text += "\n    }\n  }\n#-}\n";
}
