//! Holds what an entry gives against the type that the model declares for it.

use opsmith_runtime::DType;

use crate::ir::{ElementType, TensorType, Type};
use crate::loops::vocabulary::{IntoValue, Tensor, Value, refuse, require};
use crate::loops::{Dims, Element, SymInt};

/// `value` as one of type `declared`. A difference means that the entry or the model is wrong, and
/// is refused. A size that only the type knows is checked at run time, and then relied on.
///
/// Symbolic sizes in a type are not used: export derives them on the assumption that no size is
/// 0 or 1.
pub(crate) fn conform(value: Value, declared: &Type) -> Value {
    match (value, declared) {
        (Value::Tensor(tensor), Type::Tensor(ty)) => Value::Tensor(conform_tensor(tensor, ty)),
        (Value::List(items), Type::List(ty)) => {
            Value::List(items.into_iter().map(|item| conform(item, ty)).collect())
        }
        (Value::List(items), Type::Tuple(types)) if items.len() == types.len() => {
            let items = items.into_iter().zip(types);
            Value::List(items.map(|(item, ty)| conform(item, ty)).collect())
        }
        // PyTorch leaves the results that nobody asked for undefined.
        (Value::None, Type::Optional(_) | Type::Tensor(_) | Type::None | Type::Generator) => {
            Value::None
        }
        (value, Type::Optional(ty)) => conform(value, ty),
        (Value::Scalar(number), Type::Float) => number.to(DType::F64).into_value(),
        (Value::Scalar(number), Type::Int) if !number.dtype().is_float() => {
            abridged(number.to(DType::I64)).into_value()
        }
        (Value::Scalar(number), Type::Bool) if !number.dtype().is_float() => {
            number.to(DType::Bool).into_value()
        }
        (value @ Value::Scalar(_), Type::Number)
        | (value @ Value::String(_), Type::Str | Type::Device)
        | (value, Type::Any | Type::Union(_)) => value,
        (value, _) => refuse!(
            "it gives {}, but the model declares {declared}",
            value.describe()
        ),
    }
}

/// Integers are chained as sizes are. One that is read from a tensor stays as it is.
fn abridged(number: Element) -> Element {
    number.to_index().abridged().into()
}

fn conform_tensor(tensor: Tensor, declared: &TensorType) -> Tensor {
    let differs = || -> ! {
        let found = Value::Tensor(tensor).describe();
        refuse!("it gives {found}, but the model declares {declared}")
    };
    match &declared.element {
        ElementType::Unknown => {}
        ElementType::Other(name) => refuse!("the dtype {name} is not supported"),
        known if known.dtype() != Some(tensor.dtype()) => differs(),
        _ => {}
    }
    let Some(sizes) = &declared.sizes else {
        return tensor;
    };
    if sizes.len() != tensor.rank() {
        differs();
    }
    let size = |(found, declared): (SymInt, &Option<SymInt>)| match *declared {
        Some(size) if size != found && size.as_constant().is_some() => {
            if found.as_constant().is_some() {
                differs();
            }
            require(
                found.equals(size),
                format!("the size {found} must be {size}, as the model declares"),
            );
            size
        }
        _ => found,
    };
    let shape: Dims = tensor.shape().into_iter().zip(sizes).map(size).collect();
    tensor.with_shape(shape)
}
