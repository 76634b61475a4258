//! Has a lookup read the packed form of its table, so that a tied embedding is stored once.

use rustc_hash::FxHashSet;

use super::pack::Packer;
use crate::back::schedule::{Kernel, Step, Strategy, walk};
use crate::loops::{Element, Load, Rewriter, TensorId, Uses};

fn is_lookup(load: &Load) -> bool {
    !Uses::of(load.index.into_iter().map(Element::from))
        .loads
        .is_empty()
}

/// The buffers that are read where the data says.
pub(super) fn tables(steps: &mut [Step]) -> FxHashSet<TensorId> {
    let mut tables = FxHashSet::default();
    walk(steps, &mut |step| {
        let loads = step.kernels().iter().flat_map(Kernel::loads);
        tables.extend(loads.filter(is_lookup).map(|load| load.tensor));
    });
    tables
}

pub(super) fn redirect(steps: &mut [Step], packer: &Packer) {
    // A row of a panel is strided, which only a lookup of a few rows can afford.
    let mut needed_plain = FxHashSet::default();
    walk(steps, &mut |step| {
        needed_plain.extend(Uses::of(step.scalar()).loads.iter().map(|load| load.tensor));
        for kernel in step.kernels() {
            let is_tile = matches!(kernel.strategy, Strategy::Tile(_));
            let loads = kernel
                .loads()
                .into_iter()
                .filter(|load| packer.has_whole(load.tensor));
            needed_plain.extend(
                loads
                    .filter(|load| is_tile || !is_lookup(load))
                    .map(|load| load.tensor),
            );
        }
    });
    let is_moved =
        |load: &Load| packer.has_whole(load.tensor) && !needed_plain.contains(&load.tensor);
    walk(steps, &mut |step| {
        for kernel in step
            .kernels_mut()
            .iter_mut()
            .filter(|kernel| kernel.loads().iter().any(is_moved))
        {
            kernel.rewrite(
                Rewriter::new().with_loads(|load| is_moved(&load).then(|| packer.in_whole(load))),
            );
        }
    });
}
