//! The types and attributes of upstream ops.

use melior::ir::operation::{OperationLike, OperationRef};
use melior::ir::{Attribute, AttributeLike, TypeLike, Value, ValueLike};
use opsmith_runtime::{DType, Error, Result, Tensor, bail, byte_count, error};
use rustc_hash::FxHashMap;

use crate::back::mlir::instance::integers_in;
use crate::back::mlir::read::values::{describe, resource_name};
use crate::loops::formula::Formula;
use crate::loops::{Dims, Element, Number, TensorType, Variable};

pub(super) type Op<'a> = OperationRef<'a, 'a>;

/// What tells an SSA value from every other.
pub(super) fn key<'c>(value: impl ValueLike<'c>) -> usize {
    value.to_raw().ptr as usize
}

pub(super) fn gives_tensor(op: Op<'_>) -> bool {
    op.results().any(|result| is_tensor(result.into()))
}

pub(super) fn is_tensor(value: Value<'_, '_>) -> bool {
    value.r#type().is_tensor()
}

pub(super) fn unsupported() -> Error {
    error!(Unsupported; "the loop IR has no form for this op")
}

/// The type of the first result. Its dynamic sizes are symbols that mean nothing.
pub(super) fn result_type(op: Op<'_>) -> Result<TensorType> {
    let result = op.results().next().ok_or_else(unsupported)?;
    let (port, dtype) = describe(result.r#type(), "result")?;
    Ok(TensorType {
        dtype,
        shape: port.shape,
    })
}

fn attribute<'a>(op: Op<'a>, key: &str) -> Result<Attribute<'a>> {
    op.attribute(key).map_err(|cause| error!("{cause}"))
}

/// The lists of `[[0, 1], [2]]`.
pub(super) fn groups(op: Op<'_>, key: &str) -> Result<Vec<Vec<i64>>> {
    let mut groups: Vec<_> = attribute(op, key)?
        .to_string()
        .split(']')
        .map(integers_in)
        .collect();
    groups.retain(|group| !group.is_empty());
    Ok(groups)
}

/// The results of each indexing map of a `linalg.generic`, and how many loops they range over.
pub(super) fn indexing_maps(op: Op<'_>) -> Result<(Vec<Vec<Formula>>, usize)> {
    let text = attribute(op, "indexing_maps")?.to_string();
    let (mut maps, mut loops) = (Vec::new(), 0);
    for map in text.split("affine_map<").skip(1) {
        let (dimensions, results) = map.split_once(" -> ").unwrap_or_default();
        loops = dimensions.matches('d').count();
        match Formula::parse(&format!(
            "map{}",
            results.split('>').next().unwrap_or_default()
        ))? {
            Formula::Apply(_, results) => maps.push(results),
            _ => bail!("cannot read the indexing map `{map}`"),
        }
    }
    Ok((maps, loops))
}

/// The loop that a result of an indexing map is, if it is no more than that.
pub(super) fn loop_number(formula: &Formula) -> Option<usize> {
    match formula {
        Formula::Name(name) => name.strip_prefix('d')?.parse().ok(),
        _ => None,
    }
}

pub(super) fn apply_map(map: &[Formula], loops: &[Variable]) -> Result<Dims> {
    let leaf = |formula: &Formula| Some(loops.get(loop_number(formula)?)?.index());
    let index = map.iter().map(|result| result.size(&leaf));
    (index.collect::<Option<_>>())
        .ok_or_else(|| error!("an indexing map has a symbol or a bad divisor"))
}

pub(super) fn scalar_constant(op: Op<'_>, dtype: DType) -> Result<Element> {
    let value = attribute(op, "value")?;
    // SAFETY: the attribute is live, and each getter is used on its own kind.
    let number = unsafe {
        match dtype.is_float() {
            true if value.is_float() => {
                Number::from_float(dtype, mlir_sys::mlirFloatAttrGetValueDouble(value.to_raw()))
            }
            false if value.is_integer() => {
                Number::from_integer(dtype, mlir_sys::mlirIntegerAttrGetValueInt(value.to_raw()))
            }
            _ => bail!("the loop IR has no form for the constant {value}"),
        }
    };
    Ok(Element::constant(dtype, number))
}

/// The data of a constant tensor: 0-d if all its elements are the same.
pub(super) fn tensor_constant(op: Op<'_>, resources: &FxHashMap<&str, &str>) -> Result<Tensor> {
    let (value, TensorType { dtype, shape }) = (attribute(op, "value")?, result_type(op)?);
    let sizes = shape.as_constants().unwrap_or_default().into_iter();
    let mut shape: Vec<_> = sizes.map(|size| size as usize).collect();
    if let Some(digits) = resource_name(value).and_then(|name| resources.get(name.as_str())) {
        // MLIR's parser has checked the digits.
        let digit = |character: u8| (character & 15) + 9 * (character >> 6);
        let mut data = Tensor::zeros(dtype, &shape)?;
        // Of a bool only the lowest bit counts.
        let mask = if dtype == DType::Bool { 1 } else { u8::MAX };
        for (byte, pair) in (data.bytes_mut().iter_mut()).zip(digits.as_bytes().chunks_exact(2)) {
            *byte = (digit(pair[0]) << 4 | digit(pair[1])) & mask;
        }
        return Ok(data);
    }
    if !value.is_dense_elements() {
        bail!("a constant tensor must be dense or a resource");
    }
    if shape.contains(&0) {
        return Tensor::zeros(dtype, &shape);
    }
    let raw = value.to_raw();
    // SAFETY: the attribute is dense. It holds one element if it is a splat and else all of them,
    // which but for bools lie in memory as ours do.
    unsafe {
        if mlir_sys::mlirDenseElementsAttrIsSplat(raw) {
            shape.clear();
        }
        let length = byte_count(dtype, &shape)?;
        if dtype == DType::Bool {
            let bit = |position| {
                mlir_sys::mlirDenseElementsAttrGetBoolValue(raw, position as isize).into()
            };
            return Tensor::from_bytes(dtype, &shape, &(0..length).map(bit).collect::<Vec<u8>>());
        }
        let data = mlir_sys::mlirDenseElementsAttrGetRawData(raw).cast();
        Tensor::from_bytes(dtype, &shape, std::slice::from_raw_parts(data, length))
    }
}
