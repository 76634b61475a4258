//! Parameters, buffers and constants: strided views of whole storages.

use rustc_hash::FxHashMap;

use super::archive::{Archive, Member};
use super::pickle;
use super::schema::{self, Payloads, Size, TensorMeta};
use crate::Tensor;
use crate::error::{Result, bail, error};
use crate::tensor::byte_count;

/// A stored tensor. Tied weights are equal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct View {
    /// The archive and its file that hold the storage.
    pub file: (usize, String),
    pub meta: TensorMeta,
}

#[derive(Default)]
pub(super) struct Weights<'a> {
    archives: Vec<Archive<'a>>,
    /// By qualified name; `None` for what is not a plain tensor.
    views: FxHashMap<String, Option<View>>,
    /// The storage last read. Views of one storage tend to be neighbours.
    recent: Option<((usize, String), Member<'a>)>,
}

impl<'a> Weights<'a> {
    /// From PyTorch 2.9 on, JSON files in `root` list the tensors of `model`.
    pub(super) fn listed(mut archive: Archive<'a>, root: &str, model: &str) -> Result<Self> {
        let mut weights = Self::default();
        for kind in ["constants", "weights"] {
            let list = format!("{root}data/{kind}/{model}_{kind}_config.json");
            let payloads: Payloads = serde_json::from_slice(&archive.read(&list)?.bytes)
                .map_err(|cause| error!("`{list}` is malformed: {cause}"))?;
            for (name, payload) in payloads.config {
                let file = (0, format!("{root}data/{kind}/{}", payload.path_name));
                let meta = payload.tensor_meta.filter(|_| !payload.use_pickle);
                weights
                    .views
                    .insert(name, meta.map(|meta| View { file, meta }));
            }
        }
        weights.archives.push(archive);
        Ok(weights)
    }

    /// Before that, they are in dictionaries that `torch.save` wrote.
    pub(super) fn pickled(files: &'a [Member]) -> Result<Self> {
        let mut weights = Self::default();
        for file in files.iter().filter(|file| !file.bytes.is_empty()) {
            let mut archive = file.archive()?;
            let index = archive
                .find("data.pkl")
                .ok_or_else(|| error!("the weights lack `data.pkl`"))?;
            let root = index.trim_end_matches("data.pkl");
            archive.require_little_endian(root)?;
            for (name, tensor) in pickle::tensors(&archive.read(&index)?.bytes)? {
                let file = |key| (weights.archives.len(), format!("{root}data/{key}"));
                let view = tensor.map(|(key, meta)| View {
                    file: file(key),
                    meta,
                });
                weights.views.insert(name, view);
            }
            weights.archives.push(archive);
        }
        Ok(weights)
    }

    pub(super) fn view(&self, name: &str) -> Result<View> {
        match self.views.get(name) {
            Some(Some(view)) => Ok(view.clone()),
            Some(None) => bail!(
                "it is a pickled object or tensor subclass, or is on the meta device, and not a plain tensor"
            ),
            None => bail!("the archive has no data for it"),
        }
    }

    pub(super) fn load(&mut self, view: &View) -> Result<Tensor> {
        let member = match self.recent.take() {
            Some((file, member)) if file == view.file => member,
            _ => self.archives[view.file.0].read(&view.file.1)?,
        };
        let tensor = gather(&member, &view.meta);
        self.recent = Some((view.file.clone(), member));
        tensor
    }
}

fn count(size: &Size) -> Result<usize> {
    match *size {
        Size::Constant(value) if value >= 0 => Ok(value as usize),
        _ => bail!("one of its sizes or strides is negative or symbolic"),
    }
}

/// The row-major elements of a strided view of `storage`.
fn gather(storage: &Member, meta: &TensorMeta) -> Result<Tensor> {
    let element = schema::element_type(meta.dtype);
    let Some(dtype) = element.as_ref().and_then(|element| element.dtype()) else {
        let name = element.map_or(meta.dtype.to_string(), |element| element.to_string());
        bail!("the dtype {name} is not supported");
    };
    let shape: Vec<usize> = meta.sizes.iter().map(count).collect::<Result<_>>()?;
    let strides: Vec<usize> = meta.strides.iter().map(count).collect::<Result<_>>()?;
    let offset = count(&meta.storage_offset)?;
    if meta.layout != schema::STRIDED || strides.len() != shape.len() {
        bail!("it is not a dense tensor");
    }
    let (width, bytes) = (dtype.size(), byte_count(dtype, &shape)?);
    if bytes == 0 {
        return Tensor::zeros(dtype, &shape);
    }
    if storage.bytes.is_empty() {
        bail!(
            "it has no data, as on the meta device or as a fake tensor; load the weights before exporting"
        );
    }
    let reach = |last: usize, (&size, &stride): (&usize, &usize)| {
        last.checked_add((size - 1).checked_mul(stride)?)
    };
    let last = shape.iter().zip(&strides).try_fold(offset, reach);
    if last.is_none_or(|last| last >= storage.bytes.len() / width) {
        bail!(
            "its {} bytes of data are too few for a {dtype} tensor of shape {shape:?}",
            storage.bytes.len()
        );
    }
    // The trailing axes that are row-major already are copied as one run.
    let (mut outer, mut run) = (shape.len(), 1);
    while outer > 0 && (shape[outer - 1] == 1 || strides[outer - 1] == run) {
        outer -= 1;
        run *= shape[outer];
    }
    if outer == 0 {
        return storage.tensor(dtype, &shape, offset * width..offset * width + bytes);
    }
    let mut tensor = Tensor::zeros(dtype, &shape)?;
    let (mut index, mut source) = (vec![0; outer], offset);
    for target in tensor.bytes_mut().chunks_exact_mut(run * width) {
        target.copy_from_slice(&storage.bytes[source * width..][..run * width]);
        for axis in (0..outer).rev() {
            if index[axis] + 1 < shape[axis] {
                index[axis] += 1;
                source += strides[axis];
                break;
            }
            source -= std::mem::take(&mut index[axis]) * strides[axis];
        }
    }
    Ok(tensor)
}
