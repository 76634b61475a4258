//! What is known about one value before the model runs.

use crate::ir::{ElementType, Size, TensorKind, TensorType, Type};
use crate::loops::vocabulary::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fact {
    /// Something that an entry can take, but never a list. Equal ones are the same at run time.
    Value(Value),
    /// Some tensor of this type, whose kind is always `Value`.
    Tensor(TensorType),
    /// A list or a tuple.
    List(Vec<Fact>),
    Unknown,
}

impl From<Value> for Fact {
    fn from(value: Value) -> Self {
        match value {
            Value::List(items) => Self::List(items.into_iter().map(Self::from).collect()),
            other => Self::Value(other),
        }
    }
}

impl Fact {
    pub(crate) fn value(&self) -> Option<Value> {
        match self {
            Self::Value(value) => Some(value.clone()),
            Self::List(items) => items
                .iter()
                .map(Self::value)
                .collect::<Option<_>>()
                .map(Value::List),
            Self::Tensor(_) | Self::Unknown => None,
        }
    }

    pub(crate) fn tensor_type(&self) -> Option<TensorType> {
        match self {
            Self::Value(Value::Tensor(tensor)) => Some(TensorType::new(
                TensorKind::Value,
                tensor.shape(),
                tensor.dtype(),
            )),
            Self::Tensor(ty) => Some(ty.clone()),
            _ => None,
        }
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Value(Value::Scalar(number)) => number.as_bool(),
            _ => None,
        }
    }

    /// What holds of a value that may be either.
    pub(crate) fn join(&self, other: &Self) -> Self {
        match (self, other, self.tensor_type().zip(other.tensor_type())) {
            _ if self == other => self.clone(),
            (_, _, Some((a, b))) => Self::Tensor(join_types(&a, &b)),
            (Self::List(a), Self::List(b), _) if a.len() == b.len() => {
                Self::List(a.iter().zip(b).map(|(a, b)| a.join(b)).collect())
            }
            _ => Self::Unknown,
        }
    }

    /// This fact with every tensor replaced by what `forget` leaves of its type.
    pub(super) fn map_tensors(&self, forget: &impl Fn(TensorType) -> TensorType) -> Self {
        match (self, self.tensor_type()) {
            (Self::List(items), _) => {
                Self::List(items.iter().map(|item| item.map_tensors(forget)).collect())
            }
            (_, Some(ty)) => Self::Tensor(forget(ty)),
            _ => self.clone(),
        }
    }
}

/// The most precise type that covers both, of the first one's kind.
pub(crate) fn join_types(a: &TensorType, b: &TensorType) -> TensorType {
    let sizes = (a.sizes.as_ref().zip(b.sizes.as_ref())).filter(|(a, b)| a.len() == b.len());
    let size = |(a, b): (&Size, &Size)| a.filter(|_| a == b);
    TensorType {
        sizes: sizes.map(|(a, b)| a.iter().zip(b).map(size).collect()),
        element: match a.element == b.element {
            true => a.element.clone(),
            false => ElementType::Unknown,
        },
        ..a.clone()
    }
}

/// `declared` with its gaps filled from `found`; unchanged if they contradict each other.
pub(crate) fn meet_types(declared: &TensorType, found: &TensorType) -> TensorType {
    if !declared.is_compatible(found) {
        return declared.clone();
    }
    let size = |(declared, found): (&Size, &Size)| match found {
        Some(size) if size.as_constant().is_some() => *found,
        _ => declared.or(*found),
    };
    TensorType {
        sizes: match (&declared.sizes, &found.sizes) {
            (Some(ours), Some(theirs)) => Some(ours.iter().zip(theirs).map(size).collect()),
            (ours, theirs) => ours.clone().or_else(|| theirs.clone()),
        },
        element: match declared.element {
            ElementType::Unknown => found.element.clone(),
            _ => declared.element.clone(),
        },
        ..declared.clone()
    }
}

/// Whether a value of this type is or holds a tensor that may be written.
pub(crate) fn is_mutable(ty: &Type) -> bool {
    ty.contains(&|inner| inner.is_tensor(TensorKind::Mutable))
}
