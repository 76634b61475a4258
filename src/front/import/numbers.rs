//! Python's loosely typed operands as the torch dialect's strict ones.

use opsmith_runtime::{Category, DType, Result};

use crate::ir::{Builder, Module, TensorKind, TensorType, Type, Value};
use crate::ops::{self, OpId, aten};

/// The IR's type for the items of a list argument.
pub(crate) fn item_type(declared: ops::Type, kind: TensorKind) -> Type {
    match declared {
        ops::Type::Tensor => Type::unknown_tensor(kind),
        ops::Type::Optional(inner) => Type::optional(item_type(*inner, kind)),
        ops::Type::Float => Type::Float,
        ops::Type::Bool => Type::Bool,
        ops::Type::Str => Type::Str,
        ops::Type::Scalar => Type::Number,
        _ => Type::Int,
    }
}

fn is_complex(module: &Module, number: Value) -> bool {
    let maker = module.defining_op(number);
    maker.and_then(|op| module.registry_op(op)) == Some(aten::COMPLEX_FLOAT_FLOAT)
}

/// Python passes numbers for tensors, which the dialect does not allow. Picks the overload that
/// takes a `Scalar` there, or else makes a tensor that promotes as the number does.
pub(crate) fn with_tensor_operands(
    builder: &mut Builder,
    kind: TensorKind,
    mut id: OpId,
    operands: &mut [Value],
) -> Result<OpId> {
    for position in 0..operands.len() {
        let number = match builder.module.ty(operands[position]) {
            Type::Bool => DType::Bool,
            Type::Int => DType::I64,
            Type::Float => DType::F64,
            Type::Number if is_complex(builder.module, operands[position]) => DType::C128,
            _ => continue,
        };
        if id.schema().arguments[position].ty.required() != ops::Type::Tensor {
            continue;
        }
        if let Some(overload) = scalar_overload(id, position) {
            id = overload;
            continue;
        }
        let module = &*builder.module;
        let partner = operands.iter().find_map(|&other| module.tensor_type(other));
        let dtype = match partner.and_then(|ty| Some((ty.dtype()?, ty.rank()?))) {
            _ if !id.is_read_only() => number,
            Some((other, 0)) if other.category() >= number.category() => other,
            Some((other, _)) if other.category() >= Category::Float && !number.is_complex() => {
                number
            }
            Some((other, _)) if number.is_complex() => other.complex(),
            _ if number.is_float() => DType::F32,
            _ => number,
        };
        let arguments = [operands[position], builder.dtype(dtype)];
        let ty = TensorType::new(kind, [None; 0], dtype);
        let op = builder.call(aten::SCALAR_TENSOR, &arguments, [ty.into()])?;
        operands[position] = builder.module.result(op);
    }
    Ok(id)
}

/// The overload that differs from `id` only by taking a `Scalar` at `position`.
pub(crate) fn scalar_overload(id: OpId, position: usize) -> Option<OpId> {
    let (stem, overload) = match id.name().rsplit_once('.')? {
        (stem, overload) if stem.contains('.') => (stem, overload),
        _ => (id.name(), "Tensor"),
    };
    let other = OpId::from_name(&format!("{stem}.{}", overload.replace("Tensor", "Scalar")))?;
    let types = |op: OpId| op.schema().arguments.iter().map(|argument| argument.ty);
    let mut wanted: Vec<ops::Type> = types(id).collect();
    wanted[position] = ops::Type::Scalar;
    types(other).eq(wanted).then_some(other)
}
