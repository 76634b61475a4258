//! Memory that the system gives page by page: for weights that stream, and for state that is sparse.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use memmap2::{Advice, MmapMut, MmapRaw, UncheckedAdvice};

use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::{Backing, Tensor, byte_count};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// The largest page that Linux gives without being asked.
const LARGEST_PAGE: usize = 64 << 10;
const LINE: usize = 64;
/// How much is mapped at a time. Only what is written takes memory.
const ARENA_BYTES: usize = 32 * HUGE_PAGE;
/// Fewer weights than this are not worth the unused part of a huge page.
const FEW_BYTES: usize = 4 * HUGE_PAGE;

/// Lays weights next to each other in huge pages. A model that reads all its weights for one row
/// would otherwise wait for the page tables.
#[derive(Default)]
pub struct Arena {
    /// The mapping that is being filled, and where its free part starts.
    open: Option<(Arc<MmapRaw>, usize)>,
    /// The bytes of all weights so far.
    total: usize,
}

/// A part of an arena's mapping that no other block has.
struct Block {
    mapping: Arc<MmapRaw>,
    range: Range<usize>,
}

impl Backing for Block {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the range lies in the mapping, and nothing writes it once the block is shared.
        unsafe {
            slice::from_raw_parts(
                self.mapping.as_ptr().add(self.range.start),
                self.range.len(),
            )
        }
    }

    fn is_in_huge_pages(&self) -> bool {
        true
    }
}

impl Drop for Block {
    /// A weight that turns out to be a second copy must not stay for the sake of its neighbours.
    fn drop(&mut self) {
        let base = self.mapping.as_ptr().addr();
        let start = (base + self.range.start).next_multiple_of(LARGEST_PAGE);
        let end = (base + self.range.end) / LARGEST_PAGE * LARGEST_PAGE;
        if start < end {
            let advice = UncheckedAdvice::DontNeed;
            // SAFETY: these pages lie within the block, which nothing borrows any more.
            _ = unsafe { (self.mapping).unchecked_advise_range(advice, start - base, end - start) };
        }
    }
}

impl Arena {
    /// A tensor whose bytes are zeros until `fill` changes them. Any thread that `fill` lends them
    /// to takes its own page faults.
    pub fn tensor(
        &mut self,
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Tensor> {
        let bytes = byte_count(dtype, shape)?;
        self.total = self.total.saturating_add(bytes);
        let Some(block) = (self.total >= FEW_BYTES)
            .then(|| self.take(bytes))
            .flatten()
        else {
            let mut tensor = Tensor::zeros(dtype, shape)?;
            fill(tensor.bytes_mut());
            return Ok(tensor);
        };
        // SAFETY: the range lies in the mapping, and is the block's alone.
        fill(unsafe {
            slice::from_raw_parts_mut(block.mapping.as_mut_ptr().add(block.range.start), bytes)
        });
        Tensor::mapped(dtype, shape, &Arc::new(block), 0..bytes)
    }

    fn take(&mut self, bytes: usize) -> Option<Block> {
        let has_room =
            |(mapping, next): &(Arc<MmapRaw>, usize)| bytes <= mapping.len().saturating_sub(*next);
        if !self.open.as_ref().is_some_and(has_room) {
            let mapping = MmapMut::map_anon(bytes.max(ARENA_BYTES).checked_add(HUGE_PAGE)?).ok()?;
            _ = mapping.advise(Advice::HugePage);
            let start = mapping.as_ptr().align_offset(HUGE_PAGE);
            self.open = Some((Arc::new(mapping.into()), start));
        }
        let (mapping, next) = self.open.as_mut()?;
        let range = *next..*next + bytes;
        *next = range.end.next_multiple_of(LINE);
        let mapping = mapping.clone();
        Some(Block { mapping, range })
    }
}

/// Moves those small `weights` into an arena that are not in one yet.
pub(super) fn gather(weights: &mut [Tensor]) -> Result<()> {
    let total = weights.iter().map(|weight| weight.bytes().len()).sum();
    let mut arena = Arena { open: None, total };
    let is_stray =
        |weight: &&mut Tensor| weight.bytes().len() < 8 * HUGE_PAGE && !weight.is_in_huge_pages();
    for weight in weights
        .iter_mut()
        .filter(|it| total >= FEW_BYTES && is_stray(it))
    {
        let copy = |to: &mut [u8]| to.copy_from_slice(weight.bytes());
        let moved = arena.tensor(weight.dtype(), weight.shape(), copy)?;
        // Each is freed at once, so that the weights are never held twice.
        std::mem::replace(weight, moved).release_pages();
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
