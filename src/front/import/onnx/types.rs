//! ONNX's element types and declared shapes.

use opsmith_runtime::{DType, Result, bail};

use super::proto;
use crate::ir::{Size, TensorKind, TensorType};
use crate::loops::{SymInt, check_rank};

/// `TensorProto.DataType`, from 1 on.
const ELEMENT_TYPES: [Result<DType, &str>; 28] = [
    Ok(DType::F32),
    Ok(DType::U8),
    Ok(DType::I8),
    Ok(DType::U16),
    Ok(DType::I16),
    Ok(DType::I32),
    Ok(DType::I64),
    Err("string"),
    Ok(DType::Bool),
    Ok(DType::F16),
    Ok(DType::F64),
    Ok(DType::U32),
    Ok(DType::U64),
    Err("complex64"),
    Err("complex128"),
    Ok(DType::BF16),
    Ok(DType::F8E4M3FN),
    Ok(DType::F8E4M3FNUZ),
    Ok(DType::F8E5M2),
    Ok(DType::F8E5M2FNUZ),
    Err("uint4"),
    Err("int4"),
    Err("float4e2m1"),
    Err("float8e8m0"),
    Err("uint2"),
    Err("int2"),
    Err("float6e2m3"),
    Err("float6e3m2"),
];

/// The dtype that ONNX gives this number.
pub(crate) fn dtype(number: i64) -> Result<DType> {
    match (1..).zip(ELEMENT_TYPES).find(|row| row.0 == number) {
        Some((_, Ok(dtype))) => Ok(dtype),
        Some((_, Err(name))) => bail!("the element type {name} is not supported"),
        None => bail!("the element type {number} is not known"),
    }
}

/// The inverse of [`dtype`].
pub(crate) fn dtype_number(dtype: DType) -> i64 {
    let found = (1..).zip(ELEMENT_TYPES).find(|row| row.1 == Ok(dtype));
    found.map_or(0, |row| row.0)
}

/// The type of one of the model's inputs. Sizes with one name start as one symbol.
pub(super) fn declared(input: &proto::ValueInfo) -> Result<TensorType> {
    let Some(tensor) = (input.r#type.as_ref()).and_then(|ty| ty.tensor_type.as_ref()) else {
        bail!("it is not a tensor; sequences, maps and optionals cannot be inputs");
    };
    let mut ty = TensorType::unknown(TensorKind::Builtin);
    ty.element = dtype(tensor.elem_type.into())?.into();
    if let Some(shape) = &tensor.shape {
        check_rank(shape.dim.len())?;
        let mut fixed = shape.dim.iter().filter_map(|size| size.dim_value);
        let count = fixed.try_fold(1_i64, |count, size| count.checked_mul(size.max(1)));
        if count.is_none_or(|count| count > SymInt::MAX_SIZE) {
            bail!("its size overflows: the limit is 2^48 elements");
        }
        ty.sizes = Some(shape.dim.iter().map(size).collect());
    }
    Ok(ty)
}

pub(super) fn declared_rank(value: &proto::ValueInfo) -> Option<usize> {
    Some(
        value
            .r#type
            .as_ref()?
            .tensor_type
            .as_ref()?
            .shape
            .as_ref()?
            .dim
            .len(),
    )
}

fn size(dimension: &proto::Dimension) -> Size {
    match (
        dimension.dim_value,
        &*String::from_utf8_lossy(&dimension.dim_param),
    ) {
        (Some(size @ 0..), _) => Some(size.into()),
        // Converters write these for any unknown size, so they do not make two sizes equal.
        (_, "" | "?" | "*" | "-1" | "None") => None,
        // `#` is kept for the compiler's own symbols.
        (_, name) if name.contains('#') => None,
        (_, name) => Some(SymInt::symbol(name, 0, SymInt::MAX_SIZE)),
    }
}
