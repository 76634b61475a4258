//! Reading types.

use std::sync::Arc;

use opsmith_runtime::{DType, Result};

use super::cursor::Cursor;
use crate::ir::{ElementType, Size, TensorKind, TensorType, Type};
use crate::loops::SymInt;

/// The builtin integer or float type that `word` names.
fn scalar(word: &str) -> Option<ElementType> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    Some(match word {
        "f32" => DType::F32.into(),
        "f64" => DType::F64.into(),
        "f16" => DType::F16.into(),
        "bf16" => DType::BF16.into(),
        "f8E4M3FN" => DType::F8E4M3FN.into(),
        "f8E4M3FNUZ" => DType::F8E4M3FNUZ.into(),
        "f8E5M2" => DType::F8E5M2.into(),
        "f8E5M2FNUZ" => DType::F8E5M2FNUZ.into(),
        "i1" => DType::Bool.into(),
        "si8" => DType::I8.into(),
        "si16" => DType::I16.into(),
        "si32" => DType::I32.into(),
        "si64" => DType::I64.into(),
        "ui8" => DType::U8.into(),
        "ui16" => DType::U16.into(),
        "ui32" => DType::U32.into(),
        "ui64" => DType::U64.into(),
        "i8" => ElementType::Signless(DType::I8),
        "i16" => ElementType::Signless(DType::I16),
        "i32" => ElementType::Signless(DType::I32),
        "i64" => ElementType::Signless(DType::I64),
        _ => {
            let mut widths = ["i", "si", "ui"]
                .iter()
                .filter_map(|sign| word.strip_prefix(sign));
            let is_float = ["f4E", "f6E", "f8E"]
                .iter()
                .any(|start| word.starts_with(start))
                || matches!(word, "f80" | "f128" | "tf32");
            (is_float || widths.any(is_number)).then(|| ElementType::Other(word.into()))?
        }
    })
}

const QUANTIZED: [&str; 4] = ["qint8", "quint8", "qint16", "qint32"];
const BUILTIN_WORDS: [&str; 7] = [
    "tensor", "index", "none", "complex", "tuple", "vector", "memref",
];

impl Cursor<'_> {
    /// Whether a type comes next, for the places where a list of them may be empty.
    pub(super) fn sees_type(&mut self) -> bool {
        let start = self.here();
        let found = match self.word() {
            Some(word) => BUILTIN_WORDS.contains(&word) || scalar(word).is_some(),
            None => matches!(self.peek(), Some(b'!' | b'(')),
        };
        self.offset = start;
        found
    }

    pub(super) fn ty(&mut self) -> Result<Type> {
        if self.sees_alias() {
            return self.in_alias(Self::ty);
        }
        if !self.sees_type() {
            return Err(self.expected("a type"));
        }
        if self.eat("!torch.") {
            return self.torch_type();
        }
        if self.sees("(") {
            let (inputs, results) = self.nested(Self::signature)?;
            return Ok(Type::Function(inputs, results));
        }
        let name = match self.word() {
            Some(word) => word,
            None => self.prefixed(b'!', "a type")?,
        };
        Ok(match (name, scalar(name)) {
            (_, Some(element)) => Type::Scalar(element),
            ("tensor", _) => self.nested(Self::builtin_tensor)?.into(),
            _ if self.rest().starts_with('<') => {
                match format!("{name}{}", self.bracketed()?).as_str() {
                    "complex<f32>" => Type::Scalar(DType::C64.into()),
                    "complex<f64>" => Type::Scalar(DType::C128.into()),
                    other => Type::Other(other.into()),
                }
            }
            _ => Type::Other(name.into()),
        })
    }

    /// Zero or more types with commas between them.
    pub(super) fn types(&mut self) -> Result<Vec<Type>> {
        let mut types = Vec::new();
        while (types.is_empty() && self.sees_type()) || (!types.is_empty() && self.eat(",")) {
            types.push(self.ty()?);
        }
        Ok(types)
    }

    /// `(inputs) -> results`.
    pub(super) fn signature(&mut self) -> Result<(Vec<Type>, Vec<Type>)> {
        self.expect("(")?;
        let inputs = self.list(")", Self::ty)?;
        self.expect("->")?;
        match self.eat("(") {
            true => Ok((inputs, self.list(")", Self::ty)?)),
            false => Ok((inputs, vec![self.ty()?])),
        }
    }

    /// A torch type less its `!torch.`, which is how it stands inside another.
    fn torch_type(&mut self) -> Result<Type> {
        let start = self.here();
        let Some(word) = self.word() else {
            return Err(self.expected("a torch type"));
        };
        Ok(match word {
            "vtensor" => self.torch_tensor(TensorKind::Value)?.into(),
            "tensor" => self.torch_tensor(TensorKind::Mutable)?.into(),
            "int" => Type::Int,
            "float" => Type::Float,
            "bool" => Type::Bool,
            "number" => Type::Number,
            "str" => Type::Str,
            "none" => Type::None,
            "Device" => Type::Device,
            "Generator" => Type::Generator,
            "any" => Type::Any,
            "nn.Module" => {
                self.expect("<")?;
                let class = self.string()?;
                self.expect(">")?;
                Type::Object(class)
            }
            "list" | "optional" | "dict" | "tuple" | "union" => self.container(word, start)?,
            _ if word == "LinearParams" || QUANTIZED.contains(&word) => {
                Type::Other(format!("!torch.{word}").into())
            }
            _ => return Err(self.error_at(start, format_args!("no type `!torch.{word}`"))),
        })
    }

    fn container(&mut self, name: &str, start: usize) -> Result<Type> {
        self.expect("<")?;
        let types = self.list(">", |cursor| {
            // Older files repeat the prefix inside a container.
            cursor.eat("!torch.");
            cursor.nested(Self::torch_type)
        })?;
        let boxed = |ty: &Type| Box::new(ty.clone());
        Ok(match (name, types.as_slice()) {
            ("tuple", _) => Type::Tuple(types),
            ("union", _) => Type::Union(types),
            ("list", [inner]) => Type::List(boxed(inner)),
            ("optional", [inner]) => Type::Optional(boxed(inner)),
            ("dict", [key, value]) => Type::Dict(boxed(key), boxed(value)),
            _ => {
                let (wanted, found) = (if name == "dict" { 2 } else { 1 }, types.len());
                let message = format!("`{name}` takes {wanted} type(s), but has {found}");
                return Err(self.error_at(start, message));
            }
        })
    }

    fn size(&mut self) -> Result<Size> {
        if self.eat("?") || self.eat("-1") {
            return Ok(None);
        }
        Ok(Some(SymInt::from(self.unsigned::<i64>("a size or `?`")?)))
    }

    fn torch_tensor(&mut self, kind: TensorKind) -> Result<TensorType> {
        let mut tensor = TensorType::unknown(kind);
        if !self.eat("<") {
            return Ok(tensor);
        }
        if self.eat("[") {
            tensor.sizes = Some(self.list("]", Self::size)?);
            self.expect(",")?;
        } else if !self.eat("*") {
            return Err(self.expected("`[` or `*`"));
        } else if self.rest().starts_with('x') {
            // `<*xf32>` is how torch-mlir's first talks spelt it.
            self.offset += 1;
        } else {
            self.expect(",")?;
        }
        if !self.eat("unk") {
            let start = self.here();
            tensor.element = self.nested(Self::element)?;
            self.check_torch_element(&tensor.element, start)?;
        }
        tensor.encoding = self.encoding()?;
        Ok(tensor)
    }

    fn check_torch_element(&mut self, element: &ElementType, start: usize) -> Result<()> {
        let starts = ["si", "ui", "f", "complex<", "!torch.q"];
        let message = match element {
            ElementType::Signless(dtype) => {
                format!(
                    "a torch tensor's integers need a sign: `si{}`",
                    dtype.bits()
                )
            }
            ElementType::Other(text) if !starts.iter().any(|start| text.starts_with(start)) => {
                format!("`{text}` is not a dtype")
            }
            _ => return Ok(()),
        };
        Err(self.error_at(start, message))
    }

    fn builtin_tensor(&mut self) -> Result<TensorType> {
        let mut tensor = TensorType::unknown(TensorKind::Builtin);
        self.expect("<")?;
        let ranked = !self.eat("*");
        let mut sizes = Vec::new();
        while !ranked || matches!(self.peek(), Some(b'?' | b'0'..=b'9')) {
            if ranked {
                sizes.push(self.size()?);
            }
            if self.peek() != Some(b'x') {
                return Err(self.expected("`x`"));
            }
            self.offset += 1;
            if !ranked {
                break;
            }
        }
        tensor.sizes = ranked.then_some(sizes);
        tensor.element = self.element()?;
        tensor.encoding = self.encoding()?;
        Ok(tensor)
    }

    /// What ends a tensor type.
    fn encoding(&mut self) -> Result<Option<Arc<str>>> {
        let encoding = match self.eat(",") {
            true => Some(self.nested(Self::attribute)?.to_string().into()),
            false => None,
        };
        self.expect(">")?;
        Ok(encoding)
    }

    pub(super) fn element(&mut self) -> Result<ElementType> {
        let start = self.here();
        match self.ty()? {
            Type::Scalar(element) => Ok(element),
            Type::Other(text) => Ok(ElementType::Other(text)),
            other => Err(self.error_at(start, format_args!("`{other}` is not an element type"))),
        }
    }
}
