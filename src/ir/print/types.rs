//! Types in MLIR's syntax.

use std::fmt::{self, Display, Formatter, Write};

use opsmith_runtime::DType;

use crate::ir::commas::Commas;
use crate::ir::{ElementType, Size, TensorKind, TensorType, Type};

/// A string literal, with MLIR's escapes.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_char('"')?;
        for byte in self.0.bytes() {
            match byte {
                b'\\' => out.write_str("\\\\")?,
                b' '..=b'~' if byte != b'"' => out.write_char(byte.into())?,
                _ => write!(out, "\\{byte:02X}")?,
            }
        }
        out.write_char('"')
    }
}

/// What follows an arrow: one type bare, any other number in parentheses.
pub(super) struct ResultTypes<'a>(pub(super) &'a [Type]);

impl Display for ResultTypes<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            [only] if !matches!(only, Type::Function(..)) => only.fmt(out),
            types => write!(out, "({})", Commas(types)),
        }
    }
}

impl Display for ElementType {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unknown => out.write_str("unk"),
            Self::Known(DType::Bool) => out.write_str("i1"),
            Self::Known(DType::BF16) => out.write_str("bf16"),
            Self::Known(dtype) if dtype.float8().is_some() => {
                write!(
                    out,
                    "f8{}",
                    dtype.to_string()["float8_".len()..].to_uppercase()
                )
            }
            Self::Known(dtype) if dtype.is_complex() => {
                write!(out, "complex<f{}>", dtype.part().bits())
            }
            Self::Known(dtype) if dtype.is_float() => write!(out, "f{}", dtype.bits()),
            Self::Known(dtype) if dtype.is_signed() => write!(out, "si{}", dtype.bits()),
            Self::Known(dtype) => write!(out, "ui{}", dtype.bits()),
            Self::Signless(dtype) => write!(out, "i{}", dtype.bits()),
            Self::Other(ref text) => out.write_str(text),
        }
    }
}

fn write_size(out: &mut Formatter<'_>, size: &Size) -> fmt::Result {
    match size.and_then(|size| size.as_constant()) {
        Some(size) => write!(out, "{size}"),
        None => out.write_char('?'),
    }
}

fn write_builtin_tensor(out: &mut Formatter<'_>, tensor: &TensorType) -> fmt::Result {
    out.write_str("tensor<")?;
    match &tensor.sizes {
        None => out.write_str("*x")?,
        Some(sizes) => {
            for size in sizes {
                write_size(out, size)?;
                out.write_char('x')?;
            }
        }
    }
    match &tensor.encoding {
        Some(encoding) => write!(out, "{}, {encoding}>", tensor.element),
        None => write!(out, "{}>", tensor.element),
    }
}

fn write_torch_tensor(out: &mut Formatter<'_>, tensor: &TensorType) -> fmt::Result {
    let is_value = tensor.kind == TensorKind::Value;
    out.write_str(if is_value { "vtensor" } else { "tensor" })?;
    match &tensor.sizes {
        None if tensor.element == ElementType::Unknown => return Ok(()),
        None => out.write_str("<*")?,
        Some(sizes) => {
            out.write_str("<[")?;
            for (index, size) in sizes.iter().enumerate() {
                if index > 0 {
                    out.write_char(',')?;
                }
                write_size(out, size)?;
            }
            out.write_char(']')?;
        }
    }
    match &tensor.encoding {
        Some(encoding) => write!(out, ",{},{encoding}>", tensor.element),
        None => write!(out, ",{}>", tensor.element),
    }
}

/// A type inside a torch type, where torch's own types drop their `!torch.` prefix.
struct Inner<'a>(&'a Type);

impl Display for Inner<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Type::Tensor(tensor) if tensor.kind == TensorKind::Builtin => {
                write_builtin_tensor(out, tensor)
            }
            Type::Tensor(tensor) => write_torch_tensor(out, tensor),
            Type::Int => out.write_str("int"),
            Type::Float => out.write_str("float"),
            Type::Bool => out.write_str("bool"),
            Type::Number => out.write_str("number"),
            Type::Str => out.write_str("str"),
            Type::None => out.write_str("none"),
            Type::Device => out.write_str("Device"),
            Type::Generator => out.write_str("Generator"),
            Type::Any => out.write_str("any"),
            Type::List(inner) => write!(out, "list<{}>", Inner(inner)),
            Type::Optional(inner) => write!(out, "optional<{}>", Inner(inner)),
            Type::Tuple(types) => write!(out, "tuple<{}>", Commas(types.iter().map(Inner))),
            Type::Union(types) => write!(out, "union<{}>", Commas(types.iter().map(Inner))),
            Type::Dict(key, value) => write!(out, "dict<{}, {}>", Inner(key), Inner(value)),
            Type::Object(class) => write!(out, "nn.Module<{}>", Quoted(class)),
            Type::Scalar(element) => element.fmt(out),
            Type::Function(inputs, results) => {
                write!(out, "({}) -> {}", Commas(inputs), ResultTypes(results))
            }
            Type::Other(text) => out.write_str(text.strip_prefix("!torch.").unwrap_or(text)),
        }
    }
}

impl Display for TensorType {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.kind == TensorKind::Builtin {
            return write_builtin_tensor(out, self);
        }
        out.write_str("!torch.")?;
        write_torch_tensor(out, self)
    }
}

impl Display for Type {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(tensor) => tensor.fmt(out),
            Self::Other(text) => out.write_str(text),
            Self::Scalar(_) | Self::Function(..) => Inner(self).fmt(out),
            _ => write!(out, "!torch.{}", Inner(self)),
        }
    }
}
