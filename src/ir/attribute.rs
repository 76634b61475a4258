//! Attributes: the data that an op holds besides its operands.

use std::sync::Arc;

use opsmith_runtime::{DType, Result, Tensor, bail};

use super::{ElementType, TensorKind, TensorType, Type};

/// An MLIR attribute.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Attribute {
    Unit,
    Bool(bool),
    Int(i64, ElementType),
    Float(f64, ElementType),
    String(Arc<str>),
    /// `@name`.
    Symbol(Arc<str>),
    Type(Type),
    Array(Vec<Attribute>),
    Dictionary(Attributes),
    Elements(Box<Elements>),
    /// Any other attribute, such as an affine map, as it is spelt.
    Other(Arc<str>),
}

impl Attribute {
    pub(crate) fn int(value: i64) -> Self {
        Self::Int(value, ElementType::I64)
    }

    pub(crate) fn float(value: f64) -> Self {
        Self::Float(value, DType::F64.into())
    }

    pub(crate) fn string(text: impl Into<Arc<str>>) -> Self {
        Self::String(text.into())
    }

    pub(crate) fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Int(value, _) => Some(value),
            _ => None,
        }
    }

    /// The text of a string, or the name in a symbol reference.
    pub(crate) fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Symbol(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn as_type(&self) -> Option<&Type> {
        match self {
            Self::Type(ty) => Some(ty),
            _ => None,
        }
    }

    pub(crate) fn as_array(&self) -> Option<&[Self]> {
        match self {
            Self::Array(items) => Some(items),
            _ => None,
        }
    }

    pub(crate) fn as_dictionary(&self) -> Option<&Attributes> {
        match self {
            Self::Dictionary(entries) => Some(entries),
            _ => None,
        }
    }

    pub(crate) fn as_elements(&self) -> Option<&Elements> {
        match self {
            Self::Elements(elements) => Some(elements),
            _ => None,
        }
    }
}

impl From<Elements> for Attribute {
    fn from(elements: Elements) -> Self {
        Self::Elements(Box::new(elements))
    }
}

/// A constant tensor: `dense<…>` or `dense_resource<…>`. Cloning shares the data.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Elements {
    /// A builtin tensor type with constant sizes.
    pub(crate) ty: TensorType,
    pub(crate) data: ElementsData,
}

/// Where a constant tensor's elements are.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ElementsData {
    Dense(Tensor),
    /// One element, as a 0-d tensor, that stands for all.
    Splat(Tensor),
    /// Named data that prints after the module; `None` when the file left it out.
    /// With an element type that has no dtype, the tensor holds the raw bytes.
    Resource(Arc<str>, Option<Tensor>),
    /// What stood inside `dense<…>`, for an element type that has no dtype.
    Text(Arc<str>),
}

impl Elements {
    /// Data that prints in place.
    pub(crate) fn dense(tensor: Tensor) -> Self {
        Self {
            ty: TensorType::of(TensorKind::Builtin, &tensor),
            data: ElementsData::Dense(tensor),
        }
    }

    /// Data that prints after the module. The printer makes names legal and distinct.
    pub(crate) fn resource(name: impl Into<Arc<str>>, tensor: Tensor) -> Self {
        Self {
            ty: TensorType::of(TensorKind::Builtin, &tensor),
            data: ElementsData::Resource(name.into(), Some(tensor)),
        }
    }

    /// The elements, shared unless they are a splat. Fails for a missing resource.
    pub(crate) fn tensor(&self) -> Result<Tensor> {
        let (Some(dtype), Some(shape)) = (self.ty.dtype(), self.ty.static_shape()) else {
            bail!("constants of type {} are not supported", self.ty);
        };
        match &self.data {
            ElementsData::Dense(tensor) | ElementsData::Resource(_, Some(tensor)) => {
                Ok(tensor.clone())
            }
            ElementsData::Splat(element) => {
                let mut tensor = Tensor::zeros(dtype, &shape)?;
                for slot in tensor.bytes_mut().chunks_exact_mut(dtype.size()) {
                    slot.copy_from_slice(element.bytes());
                }
                Ok(tensor)
            }
            ElementsData::Resource(name, None) => {
                bail!("the file has no data for the resource `{name}`")
            }
            ElementsData::Text(_) => bail!("constants of type {} are not supported", self.ty),
        }
    }
}

/// Named attributes, in the order in which they were set.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Attributes(Vec<(Arc<str>, Attribute)>);

impl Attributes {
    pub(crate) fn get(&self, name: &str) -> Option<&Attribute> {
        self.iter()
            .find(|entry| entry.0 == name)
            .map(|entry| entry.1)
    }

    pub(crate) fn get_mut(&mut self, name: &str) -> Option<&mut Attribute> {
        let entry = self.0.iter_mut().find(|entry| &*entry.0 == name)?;
        Some(&mut entry.1)
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<Attribute>) {
        match self.get_mut(name) {
            Some(slot) => *slot = value.into(),
            None => self.0.push((name.into(), value.into())),
        }
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<Attribute> {
        let index = self.0.iter().position(|entry| &*entry.0 == name)?;
        Some(self.0.remove(index).1)
    }

    /// Moves in attributes whose names are new.
    pub(super) fn append(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Attribute)> + Clone {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut Attribute> {
        self.0.iter_mut().map(|entry| &mut entry.1)
    }
}

/// The names must be distinct.
impl<Name: Into<Arc<str>>> FromIterator<(Name, Attribute)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (Name, Attribute)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        Self(entries.map(|(name, value)| (name.into(), value)).collect())
    }
}
