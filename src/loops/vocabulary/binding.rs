//! How a schema's arguments and results become Rust values in an entry.
//!
//! | Schema | In an entry | Under `runtime:` |
//! |---|---|---|
//! | `Tensor` | [`Tensor`]; a number passed here is [wrapped](Tensor::wrapping) | |
//! | `Scalar` | [`Element`] | |
//! | `SymInt` | [`SymInt`] | |
//! | `int`, `Layout`, `MemoryFormat` | `i64` | [`SymInt`] |
//! | `float` | `f64` | [`Element`] |
//! | `bool` | `bool` | [`Element`] |
//! | `SymInt[]` | [`Dims`] | |
//! | `int[]` | `Vec<i64>` | [`Dims`] |
//! | `ScalarType` | [`DType`] | |
//! | `str`, `Device` | `String` | |
//! | `T?`, `T[]` | `Option<T>`, `Vec<T>` | |
//! | anything else | [`Value`] | |
//!
//! A result is bound as an argument under `runtime:` is; several results are a tuple.
//!
//! Each entry becomes a function `fn(&[Value]) -> Vec<Value>` that binds its arguments with
//! [`FromValue::bind`], evaluates the body and ends with [`Returned::into_values`]. A `pointwise:`
//! body is wrapped in [`Pointwise::map`](super::Pointwise::map), where each tensor and `Scalar` is
//! an [`Element`] and `common` is the promoted dtype. Unless `promote:` lists others, every tensor
//! takes part in promotion, and so does every `Scalar` that has no default but `None`.
//!
//! Entries call each other through `aten::add_tensor(a, b, 1)`, whose parameters are
//! `impl Argument<T>`.

use opsmith_runtime::DType;

use super::Tensor;
use crate::loops::{Dims, Element, SymInt, refuse};

/// An operand or a result of a torch op, while the model is being lowered.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    None,
    Tensor(Tensor),
    /// A `Bool`, an `I64` or an `F64`, which may be known only at run time.
    Scalar(Element),
    String(String),
    /// A list or a tuple.
    List(Vec<Value>),
}

impl Value {
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::None => "None".to_owned(),
            Self::Tensor(tensor) => {
                format!("a {} tensor of shape {}", tensor.dtype(), tensor.shape())
            }
            Self::Scalar(number) if number.as_number().is_some() => {
                format!("the number {number:?}")
            }
            Self::Scalar(_) => "a number that is known only at run time".to_owned(),
            Self::String(text) => format!("the string {text:?}"),
            Self::List(items) => {
                let shown: Vec<String> = items.iter().take(4).map(Self::describe).collect();
                format!("a list of {} items ({})", items.len(), shown.join(", "))
            }
        }
    }
}

pub(crate) trait FromValue: Sized {
    /// For messages: "a tensor".
    fn expected() -> String;

    fn from_value(value: &Value) -> Option<Self>;

    /// Converts the argument `name`, or refuses.
    fn bind(value: &Value, name: &str) -> Self {
        Self::from_value(value).unwrap_or_else(|| {
            refuse!(
                "`{name}` must be {}, found {}",
                Self::expected(),
                value.describe()
            )
        })
    }
}

pub(crate) trait IntoValue {
    fn into_value(self) -> Value;
}

/// What an entry may pass for a parameter that is bound as a `T`.
pub(crate) trait Argument<T>: IntoValue {}

fn number(value: &Value) -> Option<Element> {
    match value {
        Value::Scalar(number) => Some(number.resolved().to_weak()),
        _ => None,
    }
}

fn integer(value: &Value) -> Option<Element> {
    number(value).filter(|number| !number.dtype().is_inexact())
}

fn scalar(number: Element) -> Value {
    Value::Scalar(number.to_weak())
}

macro_rules! conversions {
    ($($type:ty: $expected:literal, $from:expr, $into:expr;)*) => {$(
        impl FromValue for $type {
            fn expected() -> String {
                $expected.to_owned()
            }

            fn from_value(value: &Value) -> Option<Self> {
                let convert: fn(&Value) -> Option<Self> = $from;
                convert(value)
            }
        }

        impl IntoValue for $type {
            fn into_value(self) -> Value {
                let convert: fn(Self) -> Value = $into;
                convert(self)
            }
        }

        impl Argument<$type> for $type {}
        impl Argument<Option<$type>> for $type {}

        impl Returned for $type {
            fn into_values(self) -> Vec<Value> {
                vec![self.into_value()]
            }

            fn from_values(values: &[Value]) -> Self {
                Self::bind(&values[0], "result")
            }
        }
    )*};
}

conversions! {
    Value: "a value", |value| Some(value.clone()), |value| value;
    Tensor: "a tensor",
        |value| match value {
            Value::Tensor(tensor) => Some(*tensor),
            other => number(other).map(Tensor::wrapping),
        },
        Value::Tensor;
    Element: "a number", number, scalar;
    SymInt: "an integer", |value| Some(integer(value)?.to_size()), |size| scalar(size.into());
    i64: "a constant integer",
        |value| integer(value)?.to(DType::I64).as_index()?.as_constant(),
        |value| scalar(value.into());
    f64: "a constant number", |value| number(value)?.as_f64(), |value| scalar(value.into());
    bool: "a constant bool", |value| number(value)?.as_bool(), |value| scalar(value.into());
    DType: "a supported dtype (not complex32 or quantised)",
        |value| DType::from_scalar_type(i64::from_value(value)?),
        |dtype| dtype.scalar_type().into_value();
    String: "a string",
        |value| match value {
            Value::String(text) => Some(text.clone()),
            _ => None,
        },
        Value::String;
    Dims: "a list of integers",
        |value| Vec::<SymInt>::from_value(value).map(Dims::from),
        |dims| dims.to_vec().into_value();
}

impl<T: FromValue> FromValue for Option<T> {
    fn expected() -> String {
        format!("None or {}", T::expected())
    }

    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::None => Some(None),
            other => T::from_value(other).map(Some),
        }
    }
}

impl<T: FromValue> FromValue for Vec<T> {
    fn expected() -> String {
        format!("a list whose items are each {}", T::expected())
    }

    /// PyTorch takes a lone number for a list of one.
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::List(items) => items.iter().map(T::from_value).collect(),
            Value::Scalar(_) => Some(vec![T::from_value(value)?]),
            _ => None,
        }
    }
}

impl<T: IntoValue> IntoValue for Option<T> {
    fn into_value(self) -> Value {
        self.map_or(Value::None, T::into_value)
    }
}

impl<T: IntoValue> IntoValue for Vec<T> {
    fn into_value(self) -> Value {
        Value::List(self.into_iter().map(T::into_value).collect())
    }
}

impl<T: IntoValue, const N: usize> IntoValue for [T; N] {
    fn into_value(self) -> Value {
        Vec::from(self).into_value()
    }
}

impl<T: IntoValue + Clone> IntoValue for &[T] {
    fn into_value(self) -> Value {
        self.to_vec().into_value()
    }
}

impl IntoValue for &str {
    fn into_value(self) -> Value {
        Value::String(self.to_owned())
    }
}

impl IntoValue for i32 {
    fn into_value(self) -> Value {
        scalar(self.into())
    }
}

impl IntoValue for usize {
    fn into_value(self) -> Value {
        scalar(self.into())
    }
}

macro_rules! accepted {
    ($($parameter:ty: $($given:ty),*;)*) => {$($(
        impl Argument<$parameter> for $given {}
        impl Argument<Option<$parameter>> for $given {}
    )*)*};
}

accepted! {
    Tensor: Element, SymInt, f64, i64, i32;
    Element: SymInt, f64, i64, i32, usize, bool;
    SymInt: i64, i32, usize;
    i64: i32, usize;
    String: &str;
}

// Only `Option<T>` itself fits an optional parameter, so that a bare `None` needs no type.
impl<T: IntoValue> Argument<Option<T>> for Option<T> {}

macro_rules! lists {
    ($($generic:ident)? => $list:ty, $item:ty) => {
        impl<U: Argument<$item>, $($generic)?> Argument<$list> for Vec<U> {}
        impl<U: Argument<$item>, $($generic)?> Argument<Option<$list>> for Vec<U> {}
        impl<U: Argument<$item> + Clone, $($generic)?> Argument<$list> for &[U] {}
        impl<U: Argument<$item> + Clone, $($generic)?> Argument<Option<$list>> for &[U] {}
        impl<U: Argument<$item>, $($generic,)? const N: usize> Argument<$list> for [U; N] {}
        impl<U: Argument<$item>, $($generic,)? const N: usize> Argument<Option<$list>> for [U; N] {}
    };
}
lists!(T => Vec<T>, T);
lists!(=> Dims, SymInt);

/// All the results of an op.
pub(crate) trait Returned {
    fn into_values(self) -> Vec<Value>;

    fn from_values(values: &[Value]) -> Self;
}

impl<T: FromValue + IntoValue> Returned for Vec<T> {
    fn into_values(self) -> Vec<Value> {
        vec![self.into_value()]
    }

    fn from_values(values: &[Value]) -> Self {
        Self::bind(&values[0], "result")
    }
}

impl Returned for () {
    fn into_values(self) -> Vec<Value> {
        Vec::new()
    }

    fn from_values(_: &[Value]) -> Self {}
}

macro_rules! tuples {
    ($(($($item:ident $position:tt),*))*) => {$(
        impl<$($item: FromValue + IntoValue),*> Returned for ($($item,)*) {
            fn into_values(self) -> Vec<Value> {
                vec![$(self.$position.into_value()),*]
            }

            fn from_values(values: &[Value]) -> Self {
                ($($item::bind(&values[$position], "result"),)*)
            }
        }
    )*};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));
tuples!((A 0, B 1, C 2, D 3, E 4, F 5, G 6));
