//! A program's constant data, of which equal contents are kept once.

use opsmith_runtime::Tensor;
use rustc_hash::FxHashMap;

/// Enough of each end to tell nearly all weights apart, so that few are read whole.
const SAMPLE_BYTES: usize = 256;

/// An element's bytes, which decide the alignment; the length; and a checksum of the two ends.
type Sample = (usize, usize, [u32; 2]);

#[derive(Default)]
pub(super) struct Weights {
    pub tensors: Vec<Tensor>,
    /// The one weight with a sample, until there is a second and both go by their hashes.
    by_sample: FxHashMap<Sample, Option<usize>>,
    by_hash: FxHashMap<(usize, blake3::Hash), usize>,
}

fn hash(data: &Tensor) -> (usize, blake3::Hash) {
    let hash = blake3::hash(data.bytes());
    data.release_pages();
    (data.dtype().size(), hash)
}

impl Weights {
    /// The position of a weight with the bytes of `data`.
    pub(super) fn add(&mut self, data: &Tensor) -> usize {
        let (bytes, next) = (data.bytes(), self.tensors.len());
        let length = bytes.len().min(SAMPLE_BYTES);
        let ends = [&bytes[..length], &bytes[bytes.len() - length..]].map(crc32fast::hash);
        let first = (self
            .by_sample
            .entry((data.dtype().size(), bytes.len(), ends)))
        .or_insert(Some(next));
        let mut position = next;
        if *first != Some(next) {
            self.by_hash.extend(
                first
                    .take()
                    .map(|first| (hash(&self.tensors[first]), first)),
            );
            position = *self.by_hash.entry(hash(data)).or_insert(next);
        }
        if position == next {
            self.tensors.push(data.clone());
        }
        position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_equal_contents_are_shared() {
        let with_middle = |middle: f32| {
            let mut values = [1.0_f32; 1001];
            values[500] = middle;
            Tensor::from_slice(&[1001], &values).unwrap()
        };
        let mut weights = Weights::default();
        let positions = [2.0, 3.0, 2.0, 4.0, 3.0].map(|it| weights.add(&with_middle(it)));
        assert_eq!((positions, weights.tensors.len()), ([0, 1, 0, 2, 1], 3));
    }
}
