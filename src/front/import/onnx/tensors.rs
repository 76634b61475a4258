//! Stored tensors: inside the model's file, or in files beside it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use opsmith_runtime::files::Snapshot;
use opsmith_runtime::{DType, Result, Tensor, bail, byte_count, error};
use rustc_hash::FxHashMap;

use super::packed::Packed;
use super::{proto, types};
use crate::front::import::record;
use crate::loops::{SymInt, check_rank};

/// `TensorProto.DataLocation.EXTERNAL`.
const EXTERNAL: i32 = 1;
/// The most bytes that a model's sparse tensors may take together once they are dense.
const MAX_DENSIFIED: usize = 1 << 30;

pub(super) struct Store<'f> {
    file: &'f Arc<Snapshot>,
    path: &'f Path,
    external: FxHashMap<PathBuf, Arc<Snapshot>>,
    densified: usize,
}

fn shape_of(dims: &[i64], dtype: DType) -> Result<Vec<usize>> {
    check_rank(dims.len())?;
    let Ok(shape) = (dims.iter().map(|&size| size.try_into())).collect::<Result<Vec<_>, _>>()
    else {
        bail!("the shape {dims:?} has a negative size");
    };
    byte_count(dtype, &shape)?;
    let count: usize = shape.iter().filter(|&&size| size != 0).product();
    if count as i64 > SymInt::MAX_SIZE {
        bail!("the size of a {dtype} tensor of shape {shape:?} overflows");
    }
    Ok(shape)
}

/// The bytes of a tensor whose elements are in one of the typed fields.
fn listed_bytes(stored: &proto::Tensor, dtype: DType) -> Vec<u8> {
    let narrowed = |value: u64| value.to_le_bytes().into_iter().take(dtype.size());
    match dtype {
        DType::F32 => bytemuck::cast_slice(&stored.float_data).to_vec(),
        DType::F64 => bytemuck::cast_slice(&stored.double_data).to_vec(),
        DType::I64 => bytemuck::cast_slice(&stored.int64_data).to_vec(),
        DType::U32 | DType::U64 => {
            (stored.uint64_data.iter().copied().flat_map(narrowed)).collect()
        }
        // The 16-bit floats are here too, as their bits.
        _ => (stored.int32_data.iter().map(|&value| value as u64))
            .flat_map(narrowed)
            .collect(),
    }
}

/// If `folder` is in a snapshot of Hugging Face's cache: where its files' links may lead. That is the
/// repository's own store of blobs, and the one that the cache marks as shared among all.
fn hub_stores(folder: &Path) -> Vec<PathBuf> {
    let snapshots = folder
        .ancestors()
        .skip(1)
        .filter(|it| it.ends_with("snapshots"));
    let is_repository = |path: &&Path| {
        let name = path.file_name().unwrap_or_default().as_bytes();
        [&b"models--"[..], b"datasets--", b"spaces--"]
            .iter()
            .any(|kind| name.starts_with(kind))
    };
    let Some(repository) = snapshots.filter_map(Path::parent).find(is_repository) else {
        return Vec::new();
    };
    let shared = repository.with_file_name("blobs");
    let shared = shared
        .join(".huggingface-shared-blobs")
        .is_file()
        .then_some(shared);
    [repository.join("blobs")]
        .into_iter()
        .chain(shared)
        .collect()
}

impl<'f> Store<'f> {
    pub(super) fn new(file: &'f Arc<Snapshot>, path: &'f Path) -> Self {
        Self {
            file,
            path,
            external: FxHashMap::default(),
            densified: 0,
        }
    }

    pub(super) fn dense(&mut self, stored: &proto::Tensor) -> Result<Tensor> {
        if let Some(packed) = Packed::of(stored.data_type.into()) {
            let shape = shape_of(&stored.dims, DType::I8)?;
            let length = packed.byte_count(shape.iter().product());
            return packed.unpack(&self.read(stored, DType::U8, vec![length])?, &shape);
        }
        let dtype = types::dtype(stored.data_type.into())?;
        self.read(stored, dtype, shape_of(&stored.dims, dtype)?)
    }

    fn read(&mut self, stored: &proto::Tensor, dtype: DType, shape: Vec<usize>) -> Result<Tensor> {
        let raw = &stored.raw_data;
        let mut tensor = if stored.data_location == EXTERNAL {
            self.external(stored, dtype, &shape)?
        } else if raw.is_empty() {
            Tensor::from_bytes(dtype, &shape, &listed_bytes(stored, dtype))?
        } else if self.file.as_ptr_range().contains(&raw.as_ptr()) {
            let start = raw.as_ptr().addr() - self.file.as_ptr().addr();
            Tensor::mapped(dtype, &shape, self.file, start..start + raw.len())?
        } else {
            Tensor::from_bytes(dtype, &shape, raw)?
        };
        // Compiled code takes a bool to be 0 or 1.
        if dtype == DType::Bool && tensor.bytes().iter().any(|&byte| byte > 1) {
            (tensor.bytes_mut().iter_mut()).for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(tensor)
    }

    pub(super) fn sparse(&mut self, stored: &proto::SparseTensor) -> Result<Tensor> {
        // Sparse tensors came before the packed types.
        types::dtype(stored.values.data_type.into())?;
        let (values, indices) = (self.dense(&stored.values)?, self.dense(&stored.indices)?);
        let dtype = values.dtype();
        let shape = shape_of(&stored.dims, dtype)?;
        self.densified += byte_count(dtype, &shape)?;
        if self.densified > MAX_DENSIFIED {
            bail!("the sparse tensors would take more than {MAX_DENSIFIED} bytes as dense ones");
        }
        // An index is a position in row-major order, or one coordinate for each dimension.
        let bounds = match (values.shape(), indices.shape()) {
            ([count], [rows]) if count == rows => vec![shape.iter().product()],
            ([count], &[rows, rank @ (1..)]) if *count == rows && rank == shape.len() => {
                shape.clone()
            }
            (values, indices) => {
                bail!("sparse values of shape {values:?} have indices of shape {indices:?}")
            }
        };
        let mut tensor = Tensor::zeros(dtype, &shape)?;
        let indices = indices.values::<i64>()?.chunks(bounds.len());
        for (index, value) in indices.zip(values.bytes().chunks(dtype.size())) {
            let step = |position: usize, (&coordinate, &bound): (&i64, &usize)| {
                let coordinate = usize::try_from(coordinate).ok().filter(|&at| at < bound)?;
                Some(position * bound + coordinate)
            };
            let Some(position) = index.iter().zip(&bounds).try_fold(0, step) else {
                bail!("the sparse index {index:?} lies outside the shape {shape:?}");
            };
            tensor.bytes_mut()[position * value.len()..][..value.len()].copy_from_slice(value);
        }
        Ok(tensor)
    }

    fn external(
        &mut self,
        stored: &proto::Tensor,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Tensor> {
        let field = |key| stored.external_data.iter().find(|entry| entry.key == key);
        let number = |key, absent| match field(key) {
            None => Ok(absent),
            Some(entry) => (String::from_utf8_lossy(&entry.value).parse::<usize>()).map_err(|_| {
                let text = proto::shown(&entry.value);
                error!("its external data has the {key} `{text}`, which is not a size")
            }),
        };
        let Some(location) = field("location").map(|entry| &entry.value) else {
            bail!("its external data has no location");
        };
        let start = number("offset", 0)?;
        let length = number("length", byte_count(dtype, shape)?)?;
        let read = |store: &mut Self| match length {
            0 => Tensor::from_bytes(dtype, shape, &[]),
            _ => {
                let file = store.open(Path::new(OsStr::from_bytes(location)))?;
                Tensor::mapped(dtype, shape, &file, start..start.saturating_add(length))
            }
        };
        let place = format!("external data `{}`", proto::shown(location));
        read(self).map_err(|error| error.at(place))
    }

    fn open(&mut self, location: &Path) -> Result<Arc<Snapshot>> {
        if let Some(file) = self.external.get(location) {
            return Ok(file.clone());
        }
        let outside = || error!("it must lie inside the model's folder");
        let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !location.components().all(descends) {
            return Err(outside());
        }
        let real = |path: &Path| {
            fs::canonicalize(path).map_err(|cause| error!("cannot read the file: {cause}"))
        };
        let folder = self.path.with_file_name(".");
        let target = real(&folder.join(location))?;
        // In a download cache the model and its data are both links into one other folder.
        let beside_model = target.parent() == real(self.path)?.parent();
        let folder = real(&folder)?;
        let mut homes = hub_stores(&folder).into_iter().chain([folder.clone()]);
        if !homes.any(|home| target.starts_with(home)) && !beside_model {
            return Err(outside());
        }
        if !target.is_file() {
            bail!("it is not a regular file");
        }
        let file = record::read_model(&target)?;
        self.external.insert(location.to_owned(), file.clone());
        Ok(file)
    }
}
