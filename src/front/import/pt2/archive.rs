//! The zip container, and telling an exported program from PyTorch's other zip files.

use std::borrow::Cow;
use std::io::{Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use opsmith_runtime::files::Snapshot;
use opsmith_runtime::{DType, Result, Tensor, bail, error};
use zip::{CompressionMethod, ZipArchive};

pub(super) const HOW_TO_EXPORT: &str =
    "export the model with `torch.export.save(torch.export.export(model, inputs), \"model.pt2\")`";

pub(super) struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    bytes: &'a [u8],
    place: Option<Place<'a>>,
}

/// A mapped file, and where in it some bytes start.
pub(super) type Place<'a> = (&'a Arc<Snapshot>, usize);

/// One file of the archive.
pub(super) struct Member<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// `None` if they were compressed.
    place: Option<Place<'a>>,
}

impl<'a> Archive<'a> {
    pub(super) fn open(bytes: &'a [u8], place: Option<Place<'a>>) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(bytes))
            .map_err(|cause| error!("the archive is truncated or corrupt: {cause}"))?;
        Ok(Self { zip, bytes, place })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        // Re-zipping on a Mac adds a shadow of each file.
        (self.zip.file_names()).filter(|name| !name.starts_with("__MACOSX/"))
    }

    /// The first file at `path` under any root folder.
    pub(super) fn find(&self, path: &str) -> Option<String> {
        let is_root = |root: &str| root.is_empty() || root.ends_with('/');
        let mut names = self.names();
        let found = names.find(|name| name.strip_suffix(path).is_some_and(is_root));
        found.map(str::to_owned)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(name).is_some()
    }

    /// Reads a file, and checks it against its checksum.
    pub(super) fn read(&mut self, name: &str) -> Result<Member<'a>> {
        let corrupt = |cause: &dyn std::fmt::Display| {
            error!("the archive is truncated or corrupt: `{name}`: {cause}")
        };
        if !self.has(name) {
            bail!("the archive lacks the file `{name}`");
        }
        let mut file = self.zip.by_name(name).map_err(|cause| corrupt(&cause))?;
        if file.compression() != CompressionMethod::Stored {
            let (mut bytes, size) = (Vec::new(), file.size());
            let read = (&mut file)
                .take(size.saturating_add(1))
                .read_to_end(&mut bytes);
            if read.map_err(|cause| corrupt(&cause))? as u64 != size {
                return Err(corrupt(&"it is not of the size recorded"));
            }
            let bytes = bytes.into();
            return Ok(Member { bytes, place: None });
        }
        let start = file.data_start() as usize;
        let bytes = (self.bytes.get(start..))
            .and_then(|rest| rest.get(..file.size() as usize))
            .ok_or_else(|| corrupt(&"it ends after the archive does"))?;
        // PyTorch writes zero when it is told to skip checksums.
        if file.crc32() != 0 && file.crc32() != crc32fast::hash(bytes) {
            return Err(corrupt(&"its checksum is wrong"));
        }
        Ok(Member {
            bytes: bytes.into(),
            place: self.place.map(|(mapping, base)| (mapping, base + start)),
        })
    }

    pub(super) fn require_little_endian(&mut self, root: &str) -> Result<()> {
        let order = format!("{root}byteorder");
        if self.has(&order) && *self.read(&order)?.bytes != *b"little" {
            bail!("the file was written on a big-endian machine, which is not supported");
        }
        Ok(())
    }

    /// What an archive with no exported program is instead.
    pub(super) fn describe(&self) -> &'static str {
        if self.find("constants.pkl").is_some() {
            "a TorchScript file (`torch.jit.save`)"
        } else if self.find("data.pkl").is_some() {
            "a checkpoint (`torch.save`)"
        } else if self.names().any(|name| name.contains("data/aotinductor/")) {
            "an AOTInductor package"
        } else if self.names().any(|name| name.ends_with(".npy")) {
            "a NumPy archive"
        } else {
            "a zip archive without `models/model.json`"
        }
    }
}

impl Member<'_> {
    /// The file as an archive of its own.
    pub(super) fn archive(&self) -> Result<Archive<'_>> {
        Archive::open(&self.bytes, self.place)
    }

    /// The row-major tensor in `range`, which shares the mapped file if it can.
    pub(super) fn tensor(
        &self,
        dtype: DType,
        shape: &[usize],
        range: Range<usize>,
    ) -> Result<Tensor> {
        let Some((mapping, start)) = self.place else {
            return Tensor::from_bytes(dtype, shape, &self.bytes[range]);
        };
        let tensor = Tensor::mapped(
            dtype,
            shape,
            mapping,
            start + range.start..start + range.end,
        )?;
        // The checksum has read every page, and a model need not use them all.
        tensor.release_pages();
        Ok(tensor)
    }
}
