//! Memory that the system gives page by page: for weights that stream, and for state that is sparse.

use std::sync::Arc;

use memmap2::{Advice, MmapMut};

use crate::error::Result;
use crate::tensor::{Backing, Tensor};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
const LINE: usize = 64;

struct Arena(MmapMut);

impl Backing for Arena {
    fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Moves small `weights` next to each other, so that they too lie in huge pages. A model that reads
/// all its weights for one row would otherwise wait for the page tables.
pub(super) fn gather(weights: &mut [Tensor]) -> Result<()> {
    let is_small = |weight: &&mut Tensor| weight.bytes().len() < 8 * HUGE_PAGE;
    let room = |weight: &Tensor| weight.bytes().len().next_multiple_of(LINE);
    let small: Vec<&mut Tensor> = weights.iter_mut().filter(is_small).collect();
    let bytes: usize = small.iter().map(|weight| room(weight)).sum();
    let arena = (bytes >= 4 * HUGE_PAGE).then(|| MmapMut::map_anon(bytes + HUGE_PAGE));
    // They work where they are too.
    let Some(Ok(mut arena)) = arena else {
        return Ok(());
    };
    _ = arena.advise(Advice::HugePage);
    let (mut next, mut places) = (arena.as_ptr().align_offset(HUGE_PAGE), Vec::new());
    for weight in small {
        let range = next..next + weight.bytes().len();
        arena[range.clone()].copy_from_slice(weight.bytes());
        next += room(weight);
        weight.release_pages();
        // Each is freed at once, so that the weights are never held twice.
        let old = std::mem::replace(weight, Tensor::zeros(weight.dtype(), &[0])?);
        places.push((weight, old.shape().to_vec(), range));
    }
    let arena = Arc::new(Arena(arena));
    for (weight, shape, range) in places {
        *weight = Tensor::mapped(weight.dtype(), &shape, &arena, range)?;
    }
    Ok(())
}

/// Makes `to` equal to `from`, and leaves untouched the pages that already are.
pub(super) fn copy_changes(to: &mut [u8], from: &[u8]) {
    assert_eq!(to.len(), from.len());
    for (to, from) in to.chunks_mut(PAGE).zip(from.chunks(PAGE)) {
        if to != from {
            to.copy_from_slice(from);
        }
    }
}
