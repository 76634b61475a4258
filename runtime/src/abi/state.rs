//! Where a session's buffers lie in its memory, and the format in which it is saved.
//!
//! A saved session starts with eight little-endian words: the magic, the version, its length, a
//! checksum of all that follows that word, the layout's fingerprint, 1 if the caller gave a seed,
//! that seed, and a zero. The memory follows as it is. `support/saved.mlir` reads and writes the same.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::weights::{LINE, mix};
use crate::bail;
use crate::error::Result;
use crate::tensor::Tensor;

const MAGIC: [u8; 8] = *b"OPSMITHS";
const VERSION: u64 = 1;
const HEADER_BYTES: usize = 64;
/// Where the checksum starts to count.
const SUMMED_FROM: usize = 32;

/// Which of a model's buffers, each one word, its random ops draw from.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct RandomState {
    /// The one that takes the seed.
    pub stream: Option<usize>,
    /// The one for ops with a seed of their own, which starts at zero.
    pub calls: Option<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StateBuffer {
    pub offset: usize,
    pub bytes: usize,
}

/// A part of the state that does not start as zeros.
#[derive(Clone, Serialize, Deserialize)]
pub struct FirstValues {
    pub offset: usize,
    pub bytes: usize,
    /// The weight that holds them.
    pub weight: usize,
}

impl StateBuffer {
    pub(crate) fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.bytes
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StateLayout {
    pub buffers: Vec<StateBuffer>,
    pub first: Vec<FirstValues>,
    /// Whole cache lines, of which the first is spare, so that there is always something to map.
    pub bytes: usize,
    /// Of the buffers' names, dtypes and shapes. It is the same for every target and pipeline.
    pub fingerprint: u64,
    pub random: RandomState,
}

impl Default for StateLayout {
    fn default() -> Self {
        Self {
            buffers: Vec::new(),
            first: Vec::new(),
            bytes: LINE,
            fingerprint: 0,
            random: RandomState::default(),
        }
    }
}

impl StateLayout {
    /// Adds a buffer with the type of `like`.
    pub fn push(&mut self, name: &str, like: &Tensor) {
        let (offset, bytes) = (self.bytes, like.bytes().len());
        self.buffers.push(StateBuffer { offset, bytes });
        self.bytes += bytes.next_multiple_of(LINE);
        let numbers = [
            name.len(),
            like.dtype().scalar_type() as usize,
            like.shape().len(),
        ];
        let words = numbers
            .into_iter()
            .chain(like.shape().iter().copied())
            .chain(name.bytes().map(usize::from));
        self.fingerprint = words.fold(self.fingerprint, |sum, word| {
            mix(sum, &(word as u64).to_le_bytes())
        });
    }

    pub(crate) fn save(&self, memory: &[u8], seed: Option<u64>) -> Vec<u8> {
        let bytes = |words: [u64; 4]| words.map(u64::to_le_bytes).concat();
        let rest = bytes([
            self.fingerprint,
            seed.is_some().into(),
            seed.unwrap_or(0),
            0,
        ]);
        let (length, checksum) = (HEADER_BYTES + memory.len(), mix(mix(0, &rest), memory));
        let first = bytes([u64::from_le_bytes(MAGIC), VERSION, length as u64, checksum]);
        [&first, &rest, memory].concat()
    }

    /// The memory of a saved session, and the seed that it goes on from.
    pub(crate) fn open<'a>(&self, saved: &'a [u8]) -> Result<(&'a [u8], Option<u64>)> {
        let (words, _) = saved.as_chunks();
        let Some(header) = words.first_chunk::<8>().filter(|header| header[0] == MAGIC) else {
            bail!(InvalidFile; "these bytes are not a saved session");
        };
        let [
            _,
            version,
            length,
            checksum,
            fingerprint,
            is_seeded,
            seed,
            zero,
        ] = header.map(u64::from_le_bytes);
        if version != VERSION {
            bail!(InvalidFile; "the session was saved in a newer format");
        }
        let is_intact = length == saved.len() as u64
            && checksum == mix(0, &saved[SUMMED_FROM..])
            && is_seeded <= 1
            && zero == 0;
        if !is_intact {
            bail!(InvalidFile; "the saved session is truncated or damaged");
        } else if (fingerprint, saved.len()) != (self.fingerprint, HEADER_BYTES + self.bytes) {
            bail!(InvalidFile; "the session was saved from a model with other buffers");
        }
        Ok((&saved[HEADER_BYTES..], (is_seeded != 0).then_some(seed)))
    }
}
