//! Reading numbers, dense constants and the resources that follow a module.

use std::sync::{Arc, LazyLock};

use opsmith_runtime::{DType, Result, Tensor};
use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use crate::ir::{Attribute, ElementType, Elements, ElementsData, TensorKind, TensorType, number};

/// The byte that each pair of characters spells, or a larger number if they are not hex digits.
static HEX_PAIRS: LazyLock<Vec<u16>> = LazyLock::new(|| {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let pair = |[high, low]: [u8; 2]| Some((digit(high)? * 16 + digit(low)?) as u16);
    (0..=u16::MAX)
        .map(|index| pair(index.to_be_bytes()).unwrap_or(u16::MAX))
        .collect()
});

/// Fills `bytes` from twice as many hex digits; false if one is not a digit.
fn decode_hex(digits: &[u8], bytes: &mut [u8]) -> bool {
    let (pairs, length) = (HEX_PAIRS.as_slice(), bytes.len());
    let (mut index, mut seen) = (0, 0);
    // Indexing in a plain loop stays quick in an unoptimised build too.
    while index < length {
        let byte = pairs[(digits[2 * index] as usize) << 8 | digits[2 * index + 1] as usize];
        seen |= byte;
        bytes[index] = byte as u8;
        index += 1;
    }
    seen <= 0xff
}

/// A hex string, less its `0x`, and where it stands.
#[derive(Clone, Copy)]
struct Hex<'t> {
    digits: &'t [u8],
    start: usize,
}

/// The data of each resource, decoded when a constant first names it.
#[derive(Default)]
pub(super) struct Resources<'t> {
    blobs: FxHashMap<Arc<str>, Hex<'t>>,
    decoded: FxHashMap<(Arc<str>, TensorType), Tensor>,
}

impl<'t> Cursor<'t> {
    /// The text of an integer or a float.
    pub(super) fn number(&mut self) -> Result<&'t str> {
        let start = self.here();
        self.offset += usize::from(self.rest().starts_with('-'));
        let digits = |cursor: &mut Self| cursor.take_while(|byte| byte.is_ascii_digit());
        if self.rest().starts_with("0x") {
            self.offset += 2;
            self.take_while(|byte| byte.is_ascii_hexdigit());
        } else if digits(self).is_empty() {
            self.offset = start;
            return Err(self.expected("a number"));
        } else if self.rest().starts_with('.') {
            self.offset += 1;
            digits(self);
            if self.rest().starts_with(['e', 'E']) {
                self.offset += 1;
                self.offset += usize::from(self.rest().starts_with(['+', '-']));
                digits(self);
            }
        }
        Ok(self.since(start))
    }

    /// The bits of `text`, read at `start`, as a value of `element`.
    pub(super) fn number_bits(
        &mut self,
        text: &str,
        element: &ElementType,
        start: usize,
    ) -> Result<u64> {
        let dtype = element.dtype().unwrap_or(DType::I64);
        let magnitude = text.trim_start_matches('-');
        let hex = magnitude.strip_prefix("0x");
        let width = if dtype == DType::Bool {
            1
        } else {
            dtype.bits()
        };
        let bits = if dtype.is_float() && hex.is_none() {
            text.parse()
                .ok()
                .map(|value| number::float_bits(value, dtype))
        } else {
            // A signless integer may be written signed or unsigned.
            let (low, high) = match element {
                ElementType::Known(dtype) if dtype.is_signed() => {
                    (-1 << (width - 1), 1 << (width - 1))
                }
                ElementType::Known(_) => (0, 1_i128 << width),
                _ => (-1 << (width - 1), 1 << width),
            };
            let value = match hex {
                Some(digits) => i128::from_str_radix(digits, 16),
                None => magnitude.parse(),
            };
            let sign = if text.starts_with('-') { -1 } else { 1 };
            let value = value.ok().map(|value| sign * value);
            value
                .filter(|value| (low..high).contains(value))
                .map(|value| value as u64)
        };
        bits.ok_or_else(|| self.error_at(start, format_args!("{text} is not a value of {element}")))
    }

    /// `: tensor<…>` with constant sizes.
    fn elements_type(&mut self) -> Result<(TensorType, Vec<usize>)> {
        self.expect(":")?;
        let start = self.here();
        let ty = self.nested(Self::ty)?;
        let tensor = ty
            .as_tensor()
            .filter(|tensor| tensor.kind == TensorKind::Builtin);
        match tensor.and_then(|tensor| Some((tensor.clone(), tensor.static_shape()?))) {
            Some(found) => Ok(found),
            None => {
                let message = format!("expected a builtin tensor with constant sizes, found {ty}");
                Err(self.error_at(start, message))
            }
        }
    }

    /// What follows the word `dense`.
    pub(super) fn dense(&mut self) -> Result<Elements> {
        // The type comes after the data, and says how to read it.
        let open = self.here();
        self.expect("<")?;
        self.offset = open;
        self.skip_bracketed()?;
        let written = self.since(open);
        let (ty, shape) = self.elements_type()?;
        let Some(dtype) = ty.dtype() else {
            let data = ElementsData::Text(written[1..written.len() - 1].trim_matches(' ').into());
            return Ok(Elements { ty, data });
        };
        let end = std::mem::replace(&mut self.offset, open + 1);
        let data = if self.sees("\"") {
            let hex = self.hex()?;
            self.dense_hex(hex, dtype, &shape)?
        } else if self.sees("[") || self.sees(">") {
            let (start, mut bytes) = (self.here(), Vec::new());
            if !self.sees(">") {
                self.dense_level(&ty.element, &shape, &mut bytes)?;
            }
            let tensor = Tensor::from_bytes(dtype, &shape, &bytes);
            ElementsData::Dense(tensor.map_err(|error| self.error_at(start, error))?)
        } else {
            let mut bytes = Vec::new();
            self.dense_level(&ty.element, &[], &mut bytes)?;
            ElementsData::Splat(Tensor::from_bytes(dtype, &[], &bytes)?)
        };
        self.expect(">")?;
        self.offset = end;
        Ok(Elements { ty, data })
    }

    /// Appends the nested lists for `shape`, or one element if it is empty.
    fn dense_level(
        &mut self,
        element: &ElementType,
        shape: &[usize],
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let start = self.here();
        let Some((&size, inner)) = shape.split_first() else {
            let dtype = element.dtype().unwrap_or(DType::I64);
            if dtype.is_complex() {
                for before in ["(", ","] {
                    self.expect(before)?;
                    self.dense_level(&dtype.part().into(), &[], bytes)?;
                }
                return self.expect(")");
            }
            let bits = match dtype {
                DType::Bool if self.eat("true") => 1,
                DType::Bool if self.eat("false") => 0,
                _ => {
                    let text = self.number()?;
                    self.number_bits(text, element, start)?
                }
            };
            bytes.extend(&bits.to_le_bytes()[..dtype.size()]);
            return Ok(());
        };
        self.expect("[")?;
        let item = |cursor: &mut Self| cursor.dense_level(element, inner, bytes);
        let found = self.nested(|cursor| cursor.list("]", item))?.len();
        if found != size {
            let message = format!("this list has {found} items, but the type says {size}");
            return Err(self.error_at(start, message));
        }
        Ok(())
    }

    fn hex(&mut self) -> Result<Hex<'t>> {
        let start = self.here();
        match self.raw_string()?.strip_prefix("0x") {
            Some(digits) if digits.len() % 2 == 0 => Ok(Hex {
                digits: digits.as_bytes(),
                start,
            }),
            _ => Err(self.error_at(start, "expected `0x` and pairs of hex digits")),
        }
    }

    fn decode(&mut self, hex: Hex, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let fail = |cursor: &mut Self, error| cursor.error_at(hex.start, error);
        let needed =
            opsmith_runtime::byte_count(dtype, shape).map_err(|error| fail(self, error))?;
        let found = hex.digits.len() / 2;
        if needed != found {
            let message = format!(
                "a {dtype} tensor of shape {shape:?} needs {needed} bytes, but this has {found}"
            );
            return Err(self.error_at(hex.start, message));
        }
        let mut tensor = Tensor::zeros(dtype, shape).map_err(|error| fail(self, error))?;
        if !decode_hex(hex.digits, tensor.bytes_mut()) {
            return Err(self.error_at(
                hex.start,
                "this data has a character that is not a hex digit",
            ));
        }
        if dtype == DType::Bool {
            tensor
                .bytes_mut()
                .iter_mut()
                .for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(tensor)
    }

    fn dense_hex(&mut self, hex: Hex, dtype: DType, shape: &[usize]) -> Result<ElementsData> {
        let length = hex.digits.len() / 2;
        let count = shape
            .iter()
            .fold(1_usize, |count, &size| count.saturating_mul(size));
        // Up to LLVM 22, bools are packed eight to a byte; since then, each has its own.
        let is_packed = dtype == DType::Bool && length != count && length == count.div_ceil(8);
        if is_packed && hex.digits != b"01" {
            let packed = self.decode(hex, DType::U8, &[length])?;
            let bit = |index: usize| packed.bytes()[index / 8] >> (index % 8) & 1;
            let bytes: Vec<u8> = (0..count).map(bit).collect();
            return Tensor::from_bytes(dtype, shape, &bytes).map(ElementsData::Dense);
        }
        match length == dtype.size() {
            true => self.decode(hex, dtype, &[]).map(ElementsData::Splat),
            false => self.decode(hex, dtype, shape).map(ElementsData::Dense),
        }
    }

    /// What follows the word `dense_resource`. The data is attached at the end of the file.
    pub(super) fn dense_resource(&mut self) -> Result<Elements> {
        self.expect("<")?;
        let data = ElementsData::Resource(self.name("a resource's name")?, None);
        self.expect(">")?;
        Ok(Elements {
            ty: self.elements_type()?.0,
            data,
        })
    }

    /// What stands between `{-#` and `#-}`.
    pub(super) fn file_metadata(&mut self, resources: &mut Resources<'t>) -> Result<()> {
        let key = |cursor: &mut Self| {
            let name = cursor.name("a key")?;
            cursor.expect(":").map(|()| name)
        };
        self.list("#-}", |cursor| {
            let section = key(cursor)?;
            cursor.expect("{")?;
            cursor.list("}", |cursor| {
                let owner = key(cursor)?;
                if (&*section, &*owner) != ("dialect_resources", "builtin") {
                    return cursor.skip_bracketed();
                }
                cursor.expect("{")?;
                let blobs = cursor.list("}", |cursor| Ok((key(cursor)?, cursor.hex()?)))?;
                for (name, hex) in blobs {
                    if resources.blobs.insert(name.clone(), hex).is_some() {
                        return Err(
                            cursor.error_at(hex.start, format_args!("`{name}` is defined twice"))
                        );
                    }
                }
                Ok(())
            })
        })?;
        Ok(())
    }

    /// Gives each `dense_resource` in `attribute` its data, if the file has any.
    pub(super) fn attach(
        &mut self,
        attribute: &mut Attribute,
        resources: &mut Resources,
    ) -> Result<()> {
        let elements = match attribute {
            Attribute::Array(items) => {
                return items
                    .iter_mut()
                    .try_for_each(|item| self.attach(item, resources));
            }
            Attribute::Dictionary(entries) => {
                return entries
                    .values_mut()
                    .try_for_each(|item| self.attach(item, resources));
            }
            Attribute::Elements(elements) => &mut **elements,
            _ => return Ok(()),
        };
        let ElementsData::Resource(name, data) = &mut elements.data else {
            return Ok(());
        };
        let Some(&Hex { digits, start }) = resources.blobs.get(name) else {
            return Ok(());
        };
        let key = (name.clone(), elements.ty.clone());
        if !resources.decoded.contains_key(&key) {
            // The first four bytes give the alignment.
            let Some(digits) = digits.get(8..) else {
                return Err(self.error_at(start, "a resource must start with its alignment"));
            };
            let (dtype, shape) = (elements.ty.dtype().zip(elements.ty.static_shape()))
                .unwrap_or((DType::U8, vec![digits.len() / 2]));
            let tensor = self.decode(Hex { digits, start }, dtype, &shape)?;
            resources.decoded.insert(key.clone(), tensor);
        }
        *data = resources.decoded.get(&key).cloned();
        Ok(())
    }
}
