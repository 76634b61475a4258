//! The safetensors format: a length, a JSON header, and the data of each tensor.

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use safetensors::{Dtype, SafeTensors};
use serde_json::{Map, json};

use super::{Snapshot, in_tensor};
use crate::dtype::DType;
use crate::error;
use crate::error::{Error, Result};
use crate::tensor::Tensor;

fn stored(dtype: DType) -> Option<Dtype> {
    Some(match dtype {
        DType::Bool => Dtype::BOOL,
        DType::U8 => Dtype::U8,
        DType::I8 => Dtype::I8,
        DType::U16 => Dtype::U16,
        DType::I16 => Dtype::I16,
        DType::U32 => Dtype::U32,
        DType::I32 => Dtype::I32,
        DType::U64 => Dtype::U64,
        DType::I64 => Dtype::I64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::F8E4M3FN => Dtype::F8_E4M3,
        DType::F8E4M3FNUZ => Dtype::F8_E4M3FNUZ,
        DType::F8E5M2 => Dtype::F8_E5M2,
        DType::F8E5M2FNUZ => Dtype::F8_E5M2FNUZ,
        DType::C64 => Dtype::C64,
        DType::C128 => return None,
    })
}

pub(super) fn recognises(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

/// The first tensor whose dtype the crate does not know. The format gains new ones.
fn unknown_dtype(file: &[u8]) -> Option<Error> {
    let (length, rest) = file.split_first_chunk()?;
    let header = rest.get(..usize::from_le_bytes(*length))?;
    let mut entries: Map<_, _> = serde_json::from_slice(header).ok()?;
    entries.remove("__metadata__");
    entries.iter().find_map(|(name, entry)| {
        let dtype = entry["dtype"].as_str()?;
        let is_unknown = serde_json::from_value::<Dtype>(dtype.into()).is_err();
        is_unknown.then(|| in_tensor(name)(unsupported(dtype.escape_debug())))
    })
}

fn unsupported(dtype: impl fmt::Display) -> Error {
    error!("the dtype {dtype} is not supported")
}

/// The tensors in the order of their names. Their data stays in `file`.
pub(super) fn read(file: &Arc<Snapshot>) -> Result<Vec<(String, Tensor)>> {
    let (header_bytes, header) = SafeTensors::read_metadata(file).map_err(|cause| {
        unknown_dtype(file)
            .unwrap_or_else(|| error!("the safetensors file is truncated or corrupt: {cause}"))
    })?;
    let start = size_of::<u64>() + header_bytes;
    let mut entries: Vec<_> = header.tensors().into_iter().collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    let mut tensors = Vec::new();
    for (name, entry) in entries {
        let (begin, end) = entry.data_offsets;
        let tensor = (DType::all().find(|&dtype| stored(dtype) == Some(entry.dtype)))
            .ok_or_else(|| unsupported(entry.dtype))
            .and_then(|dtype| Tensor::mapped(dtype, &entry.shape, file, start + begin..start + end))
            .map_err(in_tensor(&name))?;
        tensors.push((name, tensor));
    }
    Ok(tensors)
}

/// Streams the tensors, where the crate's own writer would copy them or need a path.
pub fn write(out: &mut dyn Write, tensors: &[(String, Tensor)]) -> io::Result<()> {
    // Widest first, so that every tensor is aligned although the format allows no padding.
    let mut tensors: Vec<_> = tensors.iter().collect();
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));
    let (mut header, mut begin) = (Map::new(), 0);
    for (name, tensor) in &tensors {
        let end = begin + tensor.bytes().len();
        let Some(dtype) = stored(tensor.dtype()) else {
            let cause = format!("safetensors has no {}; use .npz", tensor.dtype());
            return Err(io::Error::other(cause));
        };
        let entry = json!({"dtype": dtype, "shape": tensor.shape(), "data_offsets": [begin, end]});
        if name == "__metadata__" || header.insert(name.clone(), entry).is_some() {
            return Err(io::Error::other(format!(
                "the name `{name}` is already taken"
            )));
        }
        begin = end;
    }
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    (tensors.iter()).try_for_each(|(_, tensor)| out.write_all(tensor.bytes()))
}
