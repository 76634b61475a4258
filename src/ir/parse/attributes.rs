//! Reading attributes and locations.

use std::sync::Arc;

use opsmith_runtime::{DType, Result};
use rustc_hash::FxHashSet;

use super::cursor::Cursor;
use crate::ir::{Attribute, Attributes, ElementType, Location, Type};

/// Builtin attributes that are kept as text, and whether `: type` follows their brackets.
const KEPT_AS_TEXT: [(&str, bool); 6] = [
    ("affine_map", false),
    ("affine_set", false),
    ("array", false),
    ("strided", false),
    ("loc", false),
    ("sparse", true),
];

impl Cursor<'_> {
    pub(super) fn attribute(&mut self) -> Result<Attribute> {
        self.attribute_with(true)
    }

    /// An attribute in a place where a colon after a number or string belongs to the op.
    pub(super) fn bare_attribute(&mut self) -> Result<Attribute> {
        self.attribute_with(false)
    }

    fn attribute_with(&mut self, typed: bool) -> Result<Attribute> {
        if self.sees_alias() {
            return self.in_alias(Self::attribute);
        }
        let start = self.here();
        match self.peek() {
            Some(b'"') => {
                return Ok(match str::from_utf8(&self.string_bytes()?) {
                    Ok(text) => Attribute::string(text),
                    Err(_) => Attribute::Other(self.since(start).into()),
                });
            }
            Some(b'-' | b'0'..=b'9') => return self.number_attribute(typed),
            Some(b'@') => return self.symbol_attribute(),
            Some(b'{') => return self.dictionary().map(Attribute::Dictionary),
            Some(b'[') => {
                self.offset += 1;
                let items = self.nested(|cursor| cursor.list("]", Self::attribute))?;
                return Ok(Attribute::Array(items));
            }
            Some(b'#') => {
                let mut text = self.prefixed(b'#', "an attribute")?.to_owned();
                if self.rest().starts_with('<') {
                    text += &self.bracketed()?;
                }
                return self.kept_as_text(text, typed);
            }
            _ if self.sees_type() => return self.ty().map(Attribute::Type),
            _ => {}
        }
        match self.word() {
            Some("true") => Ok(Attribute::Bool(true)),
            Some("false") => Ok(Attribute::Bool(false)),
            Some("unit") => Ok(Attribute::Unit),
            Some("dense") => self.dense().map(Into::into),
            Some("dense_resource") => self.dense_resource().map(Into::into),
            word => match KEPT_AS_TEXT.iter().find(|known| Some(known.0) == word) {
                Some(&(name, typed)) if matches!(self.peek(), Some(b'<' | b'(')) => {
                    let text = format!("{name}{}", self.bracketed()?);
                    self.kept_as_text(text, typed)
                }
                _ => {
                    self.offset = start;
                    Err(self.expected("an attribute"))
                }
            },
        }
    }

    fn kept_as_text(&mut self, mut text: String, typed: bool) -> Result<Attribute> {
        if typed && self.eat(":") {
            text = format!("{text} : {}", self.nested(Self::ty)?);
        }
        Ok(Attribute::Other(text.into()))
    }

    fn symbol_attribute(&mut self) -> Result<Attribute> {
        let start = self.here();
        let name = self.symbol()?;
        if !self.rest().starts_with("::") {
            return Ok(Attribute::Symbol(name));
        }
        while self.rest().starts_with("::") {
            self.offset += 2;
            self.symbol()?;
        }
        Ok(Attribute::Other(self.since(start).into()))
    }

    fn number_attribute(&mut self, typed: bool) -> Result<Attribute> {
        let start = self.here();
        let number = self.number()?;
        let element = match typed && self.eat(":") {
            true => self.element()?,
            false if number.contains('.') => DType::F64.into(),
            false => ElementType::I64,
        };
        let is_index = matches!(&element, ElementType::Other(name) if &**name == "index");
        if element.dtype().is_none_or(DType::is_complex) && !is_index {
            return Ok(Attribute::Other(format!("{number} : {element}").into()));
        }
        self.typed_number(number, element, start)
    }

    /// The attribute for `number`, read at `start`, as a value of `element`.
    pub(super) fn typed_number(
        &mut self,
        number: &str,
        element: ElementType,
        start: usize,
    ) -> Result<Attribute> {
        let dtype = element.dtype().unwrap_or(DType::I64);
        let bits = self.number_bits(number, &element, start)?;
        Ok(match dtype {
            DType::Bool => Attribute::Bool(bits != 0),
            _ if dtype.is_float() => {
                Attribute::Float(crate::ir::number::float(bits, dtype), element)
            }
            _ => Attribute::Int(crate::ir::number::integer(bits, dtype), element),
        })
    }

    /// `{name = value, flag}`.
    pub(super) fn dictionary(&mut self) -> Result<Attributes> {
        self.expect("{")?;
        let mut names = FxHashSet::default();
        let entry = |cursor: &mut Self| {
            let start = cursor.here();
            let name = cursor.name("an attribute's name")?;
            if !names.insert(name.clone()) {
                return Err(cursor.error_at(start, format_args!("`{name}` is given twice")));
            }
            match cursor.eat("=") {
                true => Ok((name, cursor.attribute()?)),
                false => Ok((name, Attribute::Unit)),
            }
        };
        let entries = self.nested(|cursor| cursor.list("}", entry))?;
        Ok(entries.into_iter().collect())
    }

    /// A dictionary, or nothing. `{-#` opens the file's resources instead.
    pub(super) fn optional_dictionary(&mut self) -> Result<Attributes> {
        match self.sees("{") && !self.sees("{-#") {
            true => self.dictionary(),
            false => Ok(Attributes::default()),
        }
    }

    /// The type that an attribute such as `1 : i32` states.
    pub(super) fn type_of(&mut self, attribute: &Attribute, start: usize) -> Result<Type> {
        let scalar = |element: &ElementType| match element {
            ElementType::Other(name) if &**name == "index" => Type::Other(name.clone()),
            element => Type::Scalar(element.clone()),
        };
        match attribute {
            Attribute::Bool(_) => Ok(Type::Scalar(DType::Bool.into())),
            Attribute::Int(_, element) | Attribute::Float(_, element) => Ok(scalar(element)),
            Attribute::Elements(elements) => Ok(elements.ty.clone().into()),
            _ => Err(self.error_at(start, "expected a number or a tensor")),
        }
    }

    /// Passes over `loc(…)`, if it comes next, and returns where it starts. It is read last,
    /// since it may name aliases from further down the file.
    pub(super) fn skip_location(&mut self) -> Result<Option<usize>> {
        let start = self.here();
        if !self.eat("loc") {
            return Ok(None);
        }
        if !self.sees("(") {
            return Err(self.expected("`(`"));
        }
        self.skip_bracketed()?;
        Ok(Some(start))
    }

    /// `loc(…)`.
    pub(super) fn location(&mut self) -> Result<Location> {
        self.expect_text("loc(")?;
        let location = self.inner_location()?;
        self.expect(")")?;
        Ok(location)
    }

    fn inner_location(&mut self) -> Result<Location> {
        let inner = |cursor: &mut Self| cursor.nested(Self::inner_location);
        if self.sees_alias() {
            return self.in_alias(Self::location);
        }
        if self.eat("unknown") {
            return Ok(Location::Unknown);
        }
        if self.eat("callsite") {
            self.expect("(")?;
            let callee = inner(self)?;
            self.expect("at")?;
            let caller = inner(self)?;
            self.expect(")")?;
            return Ok(Location::CallSite(Arc::new(callee), Arc::new(caller)));
        }
        if self.eat("fused") {
            if self.sees("<") {
                self.skip_bracketed()?;
            }
            self.expect("[")?;
            return Ok(Location::Fused(self.list("]", inner)?.into()));
        }
        if !self.sees("\"") {
            return Err(self.expected("a location"));
        }
        let name = self.string()?;
        if self.eat(":") {
            let line = self.unsigned("a line")?;
            let column = if self.eat(":") {
                self.unsigned("a column")?
            } else {
                0
            };
            // Only the start of a range is kept.
            if self.eat("to") {
                self.here();
                self.take_while(|byte| byte.is_ascii_digit() || byte == b':');
            }
            return Ok(Location::file(name, line, column));
        }
        if !self.eat("(") {
            return Ok(Location::Unknown.named(name));
        }
        let location = inner(self)?;
        self.expect(")")?;
        Ok(location.named(name))
    }
}
