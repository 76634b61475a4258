//! The format of a cache entry.
//!
//! The magic with the format's version, the length of a table of contents, and that table as JSON
//! come first. The objects and the weights follow, each on a multiple of 64 bytes. A hash of
//! the key and all of that ends the file.

use std::io::{self, Write};
use std::sync::Arc;

use opsmith_runtime::abi::{Behaviour, Description, Image, StateLayout, padding};
use opsmith_runtime::files::Snapshot;
use opsmith_runtime::{DType, Tensor};
use serde::{Deserialize, Serialize};

use super::key::Key;

const MAGIC: &[u8; 16] = b"opsmith cache 3\n";

#[derive(Serialize, Deserialize)]
struct Contents {
    /// `None` for code that is kept apart from its model.
    entries: Option<Description>,
    behaviours: Vec<Behaviour>,
    state: StateLayout,
    /// The lengths of the objects, and of the weights.
    lengths: [Vec<usize>; 2],
}

pub(super) struct Writer<'a> {
    key: Key,
    head: Vec<u8>,
    blocks: Vec<&'a [u8]>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(image: &'a Image, key: Key) -> io::Result<Self> {
        let groups: [Vec<&[u8]>; 2] = [
            image.objects.iter().map(Vec::as_slice).collect(),
            image.weights.iter().map(Tensor::bytes).collect(),
        ];
        let json = serde_json::to_vec(&Contents {
            entries: (!image.entries.is_empty()).then(|| Description::of(&image.entries)),
            behaviours: image.behaviours.clone(),
            state: image.state.clone(),
            lengths: (groups.each_ref()).map(|group| group.iter().map(|it| it.len()).collect()),
        })?;
        let head = [&MAGIC[..], &json.len().to_le_bytes(), &json].concat();
        let blocks = groups.concat();
        Ok(Self { key, head, blocks })
    }

    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let blocks = [&self.head[..]]
            .into_iter()
            .chain(self.blocks.iter().copied());
        blocks.flat_map(|block| [block, padding(block)])
    }

    pub(super) fn length(&self) -> u64 {
        (self.pieces().map(<[u8]>::len).sum::<usize>() + blake3::OUT_LEN) as u64
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut hasher = blake3::Hasher::new_keyed(self.key.0.as_bytes());
        for piece in self.pieces() {
            hasher.update(piece);
            out.write_all(piece)?;
        }
        out.write_all(hasher.finalize().as_bytes())
    }
}

/// The image in `file`, if that is an intact entry for `key`. Its weights stay in `file`.
pub(in crate::api) fn read(file: &Arc<Snapshot>, key: Key) -> Option<Image> {
    let (body, hash) = file.split_last_chunk()?;
    let (length, rest) = body.strip_prefix(MAGIC)?.split_first_chunk()?;
    if blake3::keyed_hash(key.0.as_bytes(), body).as_bytes() != hash {
        return None;
    }
    let json = rest.get(..usize::from_le_bytes(*length))?;
    let contents: Contents = serde_json::from_slice(json).ok()?;
    let mut end = body.len() - rest.len() + json.len();
    let [objects, weights] = contents.lengths.map(|lengths| {
        let block = |length: usize| {
            let start = end + padding(body.get(..end)?).len();
            end = start.checked_add(length)?;
            Tensor::mapped(DType::U8, &[length], file, start..end).ok()
        };
        lengths.into_iter().map(block).collect::<Option<Vec<_>>>()
    });
    Some(Image {
        objects: objects?.iter().map(|it| it.bytes().to_vec()).collect(),
        entries: (contents
            .entries
            .map_or(Ok(Vec::new()), Description::into_entries))
        .ok()?,
        behaviours: contents.behaviours,
        weights: weights?,
        state: contents.state,
    })
}
