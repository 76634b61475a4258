//! The types and the constants that opsmith takes from upstream dialects.

use melior::ir::r#type::{DimSize, RankedTensorType};
use melior::ir::{Attribute, AttributeLike, ShapedTypeLike, Type};
use opsmith_runtime::{DType, Result, bail};
use rustc_hash::FxHashMap;

use crate::back::mlir::reference::Port;
use crate::back::mlir::scalar;
use crate::loops::{SymInt, check_rank};

/// The hexadecimal digits of each resource. MLIR reads past the end of one that is too short.
pub(crate) fn resources(text: &str) -> FxHashMap<&str, &str> {
    let section = text.rsplit_once("{-#").map_or("", |(_, section)| section);
    let mut found = FxHashMap::default();
    let mut rest = section;
    while let Some((before, data)) = rest.split_once("\"0x") {
        let key = before.trim_end().trim_end_matches(':').trim_end();
        let key = match key.strip_suffix('"') {
            Some(quoted) => quoted.rsplit('"').next(),
            None => key
                .rsplit(|c: char| c.is_whitespace() || c == '{' || c == ',')
                .next(),
        };
        let digits;
        (digits, rest) = data.split_once('"').unwrap_or((data, ""));
        // The first four bytes are the alignment.
        found.insert(key.unwrap_or_default(), digits.get(8..).unwrap_or_default());
    }
    found
}

/// The resource that holds an attribute's elements, if one does.
pub(crate) fn resource_name(value: Attribute<'_>) -> Option<String> {
    // SAFETY: the attribute is live.
    let is_resource = unsafe { mlir_sys::mlirAttributeIsADenseResourceElements(value.to_raw()) };
    let spelling = is_resource.then(|| value.to_string())?;
    let (name, _) = spelling
        .strip_prefix("dense_resource<")?
        .split_once("> :")?;
    Some(name.trim_matches('"').to_owned())
}

/// Why the resource that holds `value` cannot be used, if it cannot.
pub(super) fn resource_fault(
    value: Attribute<'_>,
    resources: &FxHashMap<&str, &str>,
) -> Option<String> {
    let name = resource_name(value)?;
    let Some(found) = resources.get(name.as_str()).map(|digits| digits.len() / 2) else {
        return Some(format!("the text has no data for the resource `{name}`"));
    };
    let (port, dtype) = describe(value.r#type(), &name).ok()?;
    let needed = port.shape.product() * dtype.size();
    (!needed.is(found as i64))
        .then(|| format!("the resource `{name}` has {found} bytes, not {needed}"))
}

/// MLIR writes a repeated value out in full, so a few characters could ask for terabytes.
pub(super) fn splat_fault(value: Attribute<'_>) -> Option<String> {
    const MAX_BYTES: i64 = 1 << 28;
    // SAFETY: the attribute is live, and is asked about its elements only if it has some.
    let is_splat = value.is_dense_elements()
        && unsafe { mlir_sys::mlirDenseElementsAttrIsSplat(value.to_raw()) };
    let (port, dtype) = describe(value.r#type(), "").ok().filter(|_| is_splat)?;
    (!(port.shape.product() * dtype.size()).is_at_most(MAX_BYTES)).then(|| {
        format!("a constant of one value has more than {MAX_BYTES} bytes: use linalg.fill")
    })
}

/// A ranked tensor or a number. Each dynamic size gets a symbol named after `label`.
pub(crate) fn describe(ty: Type<'_>, label: &str) -> Result<(Port, DType)> {
    let tensor = RankedTensorType::try_from(ty).ok();
    check_rank(tensor.map_or(0, |tensor| tensor.rank()))?;
    let size = |(axis, size)| match size {
        Ok(DimSize::Static(size)) => SymInt::from(size as i64),
        _ => SymInt::symbol(&format!("{label}.size({axis})"), 0, SymInt::MAX_SIZE),
    };
    let sizes = tensor
        .iter()
        .flat_map(|tensor| (0..tensor.rank()).map(|axis| tensor.dim_size(axis)));
    let port = Port {
        shape: sizes.enumerate().map(size).collect(),
        element: tensor.map_or(ty, |tensor| tensor.element()).to_string(),
        is_scalar: tensor.is_none(),
    };
    // An integer with no sign counts as signed.
    let spells = |dtype: &DType| {
        let plain = scalar::Type::from(*dtype).to_string();
        match dtype.is_integer() && !dtype.is_signed() {
            true => port.element == format!("u{plain}"),
            false => port.element == plain || port.element == format!("s{plain}"),
        }
    };
    let dtype = DType::all()
        .filter(|dtype| !dtype.is_complex())
        .find(spells)
        .or((port.element == "index").then_some(DType::I64));
    match dtype {
        Some(dtype) if tensor.is_none_or(|tensor| tensor.encoding().is_none()) => Ok((port, dtype)),
        _ => bail!("expected a ranked tensor of bools, integers or floats, found {ty}"),
    }
}
