//! Parameters, buffers and constants: strided views of whole storages.

use opsmith_runtime::{Result, Tensor, bail, error};
use rustc_hash::FxHashMap;

use super::archive::{Archive, Member};
use super::pickle::{self, Described};
use super::placement::Placement;
use super::schema::{Payloads, TensorMeta};

const WITHOUT_DATA: &str = "it has no data: it was exported on the meta device or as a fake tensor; \
    load the real weights first";
const NOT_PLAIN: &str = "it is a pickled object or tensor subclass, not a plain tensor; for a model \
    that torchao quantised, call `torchao.utils.unwrap_tensor_subclass(model)` before the export";

/// A stored tensor. Tied weights are equal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct View {
    /// The archive and its file that hold the storage.
    pub file: (usize, String),
    /// The file lists persistent tensors apart from the others, and records no sharing between lists.
    pub list: usize,
    pub meta: TensorMeta,
}

/// Enough of a storage's bytes to tell it from another's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Contents {
    length: usize,
    checksum: u32,
    /// Whether it is one value throughout, as `zeros` and `ones` give.
    pub is_uniform: bool,
}

#[derive(Default)]
pub(super) struct Weights<'a> {
    archives: Vec<Archive<'a>>,
    /// By qualified name; for what cannot be loaded, the reason.
    views: FxHashMap<String, Result<View, &'static str>>,
    /// The storage last read. Views of one storage tend to be neighbours.
    recent: Option<((usize, String), Member<'a>)>,
}

impl<'a> Weights<'a> {
    /// From PyTorch 2.9 on, JSON files in `root` list the tensors of `model`.
    pub(super) fn listed(mut archive: Archive<'a>, root: &str, model: &str) -> Result<Self> {
        let mut weights = Self::default();
        for (list, kind) in ["constants", "weights"].into_iter().enumerate() {
            let index = format!("{root}data/{kind}/{model}_{kind}_config.json");
            let payloads: Payloads = serde_json::from_slice(&archive.read(&index)?.bytes)
                .map_err(|cause| error!("`{index}` is malformed: {cause}"))?;
            for (name, payload) in payloads.config {
                let file = (0, format!("{root}data/{kind}/{}", payload.path_name));
                let meta = payload.tensor_meta.filter(|_| !payload.use_pickle);
                let view = meta.map(|meta| View { file, list, meta });
                weights.views.insert(name, view.ok_or(NOT_PLAIN));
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
                let list = weights.archives.len();
                let view = match tensor {
                    Described::Tensor(key, meta) => {
                        let file = (list, format!("{root}data/{key}"));
                        Ok(View { file, list, meta })
                    }
                    Described::WithoutData => Err(WITHOUT_DATA),
                    Described::Other => Err(NOT_PLAIN),
                };
                weights.views.insert(name, view);
            }
            weights.archives.push(archive);
        }
        Ok(weights)
    }

    pub(super) fn view(&self, name: &str) -> Result<View> {
        match self.views.get(name) {
            Some(Ok(view)) => Ok(view.clone()),
            Some(Err(reason)) => bail!("{reason}"),
            None => bail!("the archive has no data for it"),
        }
    }

    fn storage(&mut self, view: &View) -> Result<&Member<'a>> {
        let member = match self.recent.take() {
            Some((file, member)) if file == view.file => member,
            _ => self.archives[view.file.0].read(&view.file.1)?,
        };
        Ok(&self.recent.insert((view.file.clone(), member)).1)
    }

    /// Where the elements lie, all of which the storage holds.
    pub(super) fn placement(&mut self, view: &View) -> Result<Placement> {
        let length = self.storage(view)?.bytes.len();
        let placement = Placement::of(&view.meta)?;
        if length == 0 && !placement.shape.contains(&0) {
            bail!("{WITHOUT_DATA}");
        }
        placement.within(length)
    }

    pub(super) fn load(&mut self, view: &View, placement: &Placement) -> Result<Tensor> {
        placement.gather(self.storage(view)?)
    }

    pub(super) fn contents(&mut self, view: &View) -> Result<Contents> {
        let width = self.placement(view)?.dtype.size();
        let bytes = &self.storage(view)?.bytes;
        let mut elements = bytes.chunks(width);
        let first = elements.next();
        Ok(Contents {
            length: bytes.len(),
            checksum: crc32fast::hash(bytes),
            is_uniform: elements.all(|element| Some(element) == first),
        })
    }
}
