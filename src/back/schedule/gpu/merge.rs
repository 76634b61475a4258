//! Starts independent parts in one launch, where each alone would leave most of the device idle.

use rustc_hash::FxHashSet;

use super::launch::{Launch, Mapping, Part};
use super::settings::{PROCESSORS, Settings};
use crate::back::schedule::estimate;
use crate::loops::{Symbol, TensorId};

/// How many launches a part may move up. Its results are live for that much longer.
const MAX_DISTANCE: usize = 4;
/// Each part is code of its own.
const MAX_PARTS: usize = 4;
/// A part with more workgroups fills the device, and should not get the registers of another.
const MAX_GROUPS: i64 = 4 * PROCESSORS;

#[derive(Default)]
struct Open {
    parts: Vec<Part>,
    touched: FxHashSet<TensorId>,
    written: FxHashSet<TensorId>,
    symbols: FxHashSet<Symbol>,
}

impl Open {
    fn of(part: Part) -> Self {
        let uses = part.uses();
        Self {
            touched: uses.loads.iter().map(|load| load.tensor).collect(),
            written: part.written().collect(),
            symbols: uses.symbols.into_iter().collect(),
            parts: vec![part],
        }
    }

    fn depends_on(&self, earlier: &Self) -> bool {
        !self.touched.is_disjoint(&earlier.written) || !self.written.is_disjoint(&earlier.touched)
    }

    fn has_room_for(&self, other: &Self, settings: Settings) -> bool {
        let parts = || self.parts.iter().chain(&other.parts);
        let arguments =
            self.touched.union(&other.touched).count() + self.symbols.union(&other.symbols).count();
        // Arrays of different types cannot share their memory on every device.
        let sums: FxHashSet<_> = parts()
            .filter_map(|part| match &part.mapping {
                Mapping::Product(product) => Some(product.tile.dtype),
                Mapping::Attention(attention) => Some(attention.scoring.dtype),
                _ => None,
            })
            .collect();
        parts().count() <= MAX_PARTS
            && parts().all(|part| estimate(part.groups()) <= MAX_GROUPS)
            && arguments <= settings.max_arguments
            && sums.len() <= 1
    }
}

pub(super) fn launches(parts: Vec<Part>, settings: Settings) -> Vec<Launch> {
    let mut launches: Vec<Open> = Vec::new();
    for new in parts.into_iter().map(Open::of) {
        let recent = launches.iter_mut().rev().take(MAX_DISTANCE);
        let free = recent.take_while(|launch| !new.depends_on(launch));
        match free.filter(|it| it.has_room_for(&new, settings)).last() {
            Some(launch) => {
                launch.parts.extend(new.parts);
                launch.touched.extend(new.touched);
                launch.written.extend(new.written);
                launch.symbols.extend(new.symbols);
            }
            None => launches.push(new),
        }
    }
    let launches = launches.into_iter();
    launches.map(|open| Launch::new(open.parts)).collect()
}
