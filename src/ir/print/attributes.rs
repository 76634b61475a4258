//! Attributes and locations in MLIR's syntax, and the resources that follow a module.

use std::cell::RefCell;
use std::fmt::{self, Display, Formatter, Write};
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use opsmith_runtime::{DType, Tensor};

use super::types::Quoted;
use crate::ir::commas::Commas;
use crate::ir::{Attribute, ElementType, Elements, ElementsData, Location, number};

/// Beyond this many elements, a dense constant prints as hex.
const MAX_LISTED: usize = 100;

/// A name: bare where it can be, else quoted.
pub(super) struct Name<'a>(pub(super) &'a str);

impl Display for Name<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let is_bare = self
            .0
            .starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && self
                .0
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_$.".contains(c));
        if is_bare {
            out.write_str(self.0)
        } else {
            Quoted(self.0).fmt(out)
        }
    }
}

/// The two digits of each byte, in the order in which they lie in memory.
static HEX_PAIRS: LazyLock<[u16; 256]> = LazyLock::new(|| {
    let digit = |nibble: usize| b"0123456789ABCDEF"[nibble];
    std::array::from_fn(|byte| u16::from_ne_bytes([digit(byte >> 4), digit(byte & 15)]))
});

fn write_hex(out: &mut dyn Write, bytes: &[u8]) -> fmt::Result {
    const CHUNK: usize = 1 << 15;
    let (pairs, mut buffer) = (&*HEX_PAIRS, vec![0_u16; bytes.len().min(CHUNK)]);
    for chunk in bytes.chunks(CHUNK) {
        let (length, mut index) = (chunk.len(), 0);
        let digits = &mut buffer[..length];
        // Indexing in a plain loop stays quick in an unoptimised build too.
        while index < length {
            digits[index] = pairs[chunk[index] as usize];
            index += 1;
        }
        out.write_str(str::from_utf8(bytemuck::cast_slice(digits)).map_err(|_| fmt::Error)?)?;
    }
    Ok(())
}

/// The resources that printed ops have named, each under a name of its own.
#[derive(Default)]
pub(super) struct Resources(RefCell<IndexMap<Arc<str>, Option<Tensor>>>);

impl Resources {
    fn name(&self, wanted: &Arc<str>, data: &Option<Tensor>) -> Arc<str> {
        let mut known = self.0.borrow_mut();
        let mut name = wanted.clone();
        loop {
            let taken = known.entry(name.clone()).or_insert_with(|| data.clone());
            let [taken, data] = [&*taken, data].map(|data| data.as_ref().map(Tensor::bytes));
            if taken.zip(data).is_some_and(|(a, b)| std::ptr::eq(a, b)) || taken == data {
                return name;
            }
            name = format!("{name}_{}", known.len()).into();
        }
    }

    /// The `{-# … #-}` section, if there is any data.
    pub(super) fn write(&self, out: &mut dyn Write) -> fmt::Result {
        let known = self.0.borrow();
        let blobs = known
            .iter()
            .filter_map(|(name, data)| Some((name, data.as_ref()?)));
        let mut separator = "\n{-#\n  dialect_resources: {\n    builtin: {\n";
        for (name, tensor) in blobs.clone() {
            let alignment = tensor.dtype().size();
            write!(
                out,
                "{separator}      {}: \"0x{alignment:02X}000000",
                Name(name)
            )?;
            write_hex(out, tensor.bytes())?;
            out.write_char('"')?;
            tensor.release_pages();
            separator = ",\n";
        }
        match blobs.count() {
            0 => Ok(()),
            _ => out.write_str("\n    }\n  }\n#-}\n"),
        }
    }
}

fn write_element(out: &mut Formatter<'_>, bytes: &[u8], dtype: DType) -> fmt::Result {
    if dtype.is_complex() {
        let (real, imaginary) = bytes.split_at(bytes.len() / 2);
        out.write_char('(')?;
        write_element(out, real, dtype.part())?;
        out.write_char(',')?;
        write_element(out, imaginary, dtype.part())?;
        return out.write_char(')');
    }
    let bits = bytes
        .iter()
        .rev()
        .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    match dtype {
        DType::Bool => write!(out, "{}", bits != 0),
        _ if dtype.is_float() => out.write_str(&number::float_text(bits, dtype)),
        _ if dtype.is_signed() => write!(out, "{}", number::integer(bits, dtype)),
        _ => write!(out, "{bits}"),
    }
}

fn write_dense(out: &mut Formatter<'_>, tensor: &Tensor) -> fmt::Result {
    let (bytes, dtype) = (tensor.bytes(), tensor.dtype());
    let (size, count) = (dtype.size(), bytes.len() / dtype.size());
    if count == 0 {
        return Ok(());
    }
    if bytes[size..] == bytes[..bytes.len() - size] {
        return write_element(out, &bytes[..size], dtype);
    }
    // MLIR's releases disagree on how hex packs bools, and all read a list.
    if count > MAX_LISTED && dtype != DType::Bool {
        out.write_str("\"0x")?;
        write_hex(out, bytes)?;
        return out.write_char('"');
    }
    // A bracket opens or closes for each trailing dimension that starts afresh at an index.
    let brackets = |index: usize| {
        let spans = tensor.shape().iter().rev().scan(1, |span, size| {
            *span *= size;
            Some(*span)
        });
        spans.take_while(|span| index.is_multiple_of(*span)).count()
    };
    for (index, element) in bytes.chunks(size).enumerate() {
        write!(
            out,
            "{}{}",
            if index > 0 { ", " } else { "" },
            "[".repeat(brackets(index))
        )?;
        write_element(out, element, dtype)?;
        out.write_str(&"]".repeat(brackets(index + 1)))?;
    }
    Ok(())
}

/// An attribute as it stands in a module.
#[derive(Clone, Copy)]
pub(super) struct Shown<'a> {
    pub(super) attribute: &'a Attribute,
    pub(super) resources: &'a Resources,
    /// Whether `: i64` and `: f64` go without saying.
    pub(super) bare: bool,
}

impl Shown<'_> {
    fn write_elements(&self, out: &mut Formatter<'_>, elements: &Elements) -> fmt::Result {
        match &elements.data {
            ElementsData::Dense(tensor) | ElementsData::Splat(tensor) => {
                out.write_str("dense<")?;
                write_dense(out, tensor)?;
            }
            ElementsData::Text(text) => write!(out, "dense<{text}")?,
            ElementsData::Resource(name, data) => {
                write!(
                    out,
                    "dense_resource<{}",
                    Name(&self.resources.name(name, data))
                )?;
            }
        }
        write!(out, "> : {}", elements.ty)
    }
}

impl Display for Shown<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (text, element, is_default) = match self.attribute {
            Attribute::Unit => return out.write_str("unit"),
            Attribute::Bool(value) => return value.fmt(out),
            Attribute::String(text) => return Quoted(text).fmt(out),
            Attribute::Symbol(name) => return write!(out, "@{}", Name(name)),
            Attribute::Type(ty) => return ty.fmt(out),
            Attribute::Other(text) => return out.write_str(text),
            Attribute::Elements(elements) => return self.write_elements(out, elements),
            Attribute::Array(items) => {
                let items = items.iter().map(|attribute| Shown {
                    attribute,
                    bare: true,
                    ..*self
                });
                return write!(out, "[{}]", Commas(items));
            }
            Attribute::Dictionary(entries) => {
                return Dictionary::new(entries.iter(), self.resources).fmt(out);
            }
            Attribute::Int(value, element) => {
                let is_unsigned = element.dtype() == Some(DType::U64);
                let text = if is_unsigned {
                    (*value as u64).to_string()
                } else {
                    value.to_string()
                };
                (text, element, *element == ElementType::I64)
            }
            Attribute::Float(value, element) => {
                let dtype = element.dtype().unwrap_or(DType::F64);
                let text = number::float_text(number::float_bits(*value, dtype), dtype);
                // Bare hex would read back as an integer.
                let is_default = dtype == DType::F64 && !text.starts_with("0x");
                (text, element, is_default)
            }
        };
        match self.bare && is_default {
            true => out.write_str(&text),
            false => write!(out, "{text} : {element}"),
        }
    }
}

impl Display for Attribute {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        Shown {
            attribute: self,
            resources: &Resources::default(),
            bare: false,
        }
        .fmt(out)
    }
}

/// `{name = value, flag}`, sorted by name as MLIR has it.
pub(super) struct Dictionary<'a> {
    entries: Vec<(&'a str, &'a Attribute)>,
    resources: &'a Resources,
}

impl<'a> Dictionary<'a> {
    pub(super) fn new(
        entries: impl IntoIterator<Item = (&'a str, &'a Attribute)>,
        resources: &'a Resources,
    ) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_key(|entry| entry.0);
        Self { entries, resources }
    }

    /// Writes the dictionary between `before` and `after`, unless it is empty.
    pub(super) fn write_any(&self, out: &mut dyn Write, before: &str, after: &str) -> fmt::Result {
        match self.entries.is_empty() {
            true => Ok(()),
            false => write!(out, "{before}{self}{after}"),
        }
    }
}

impl Display for Dictionary<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_char('{')?;
        for (index, &(name, attribute)) in self.entries.iter().enumerate() {
            write!(out, "{}{}", if index > 0 { ", " } else { "" }, Name(name))?;
            if *attribute != Attribute::Unit {
                write!(
                    out,
                    " = {}",
                    Shown {
                        attribute,
                        resources: self.resources,
                        bare: false
                    }
                )?;
            }
        }
        out.write_char('}')
    }
}

/// What stands inside `loc(…)`.
pub(crate) struct Place<'a>(pub(crate) &'a Location);

impl Display for Place<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Location::Unknown => out.write_str("unknown"),
            Location::File { file, line, column } => {
                write!(out, "{}:{line}:{column}", Quoted(file))
            }
            Location::Name(name, inner) if inner.is_unknown() => Quoted(name).fmt(out),
            Location::Name(name, inner) => write!(out, "{}({})", Quoted(name), Place(inner)),
            Location::CallSite(callee, caller) => {
                write!(out, "callsite({} at {})", Place(callee), Place(caller))
            }
            Location::Fused(parts) => write!(out, "fused[{}]", Commas(parts.iter().map(Place))),
        }
    }
}
