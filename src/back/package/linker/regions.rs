//! The parts of a library, and places in them.

use std::ops::{Index, IndexMut};

use opsmith_runtime::{Result, error};

/// A part of the library, in the order of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Region {
    Constants,
    /// Unwinding tables.
    Frames,
    Code,
    /// The first values of thread-local variables.
    Local,
    /// What only the loader writes.
    Pointers,
    Data,
    /// They come last, so that no limit on distances bounds them.
    Weights,
}

/// A value for each region.
#[derive(Default)]
pub(super) struct Regions<T>([T; Region::Weights as usize + 1]);

impl<T> Index<Region> for Regions<T> {
    type Output = T;

    fn index(&self, region: Region) -> &T {
        &self.0[region as usize]
    }
}

impl<T> IndexMut<Region> for Regions<T> {
    fn index_mut(&mut self, region: Region) -> &mut T {
        &mut self.0[region as usize]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Spot {
    pub region: Region,
    pub offset: i64,
}

impl Spot {
    pub(super) fn plus(self, bytes: i64) -> Self {
        let offset = self.offset + bytes;
        Self { offset, ..self }
    }
}

/// Every region starts on a multiple of this.
pub(super) const ALIGNMENT: usize = 256;

impl Regions<Vec<u8>> {
    pub(super) fn append(&mut self, region: Region, bytes: &[u8], alignment: usize) -> Spot {
        let start = self[region].len().next_multiple_of(alignment);
        self[region].resize(start, 0);
        self[region].extend(bytes);
        let offset = start as i64;
        Spot { region, offset }
    }

    pub(super) fn at<const N: usize>(&mut self, spot: Spot) -> Result<&mut [u8; N]> {
        let rest = self[spot.region].get_mut(spot.offset as usize..);
        (rest.and_then(|rest| rest.first_chunk_mut()))
            .ok_or_else(|| error!("a relocation lies outside its section"))
    }
}
