//! A second kernel for each product that may have a single row, as a model has for one new token.
//!
//! Memory sets its pace, and a core reads several runs at once faster than one. So it takes a few
//! of the same panels side by side. Each sum is rounded as in the tile.

use super::{Kernel, Settings, Step, Strategy, Tile, estimate, stride};
use crate::loops::Dims;

pub(super) fn add_kernels(steps: &mut [Step], settings: Settings) {
    for step in steps {
        (step.blocks_mut().into_iter()).for_each(|block| add_kernels(block, settings));
        let Step::Run(kernel) = step else { continue };
        let Some(single) = for_one_row(kernel, settings).map(Step::Run) else {
            continue;
        };
        let condition = kernel.fold.axes[kernel.fold.axes.len() - 2]
            .extent
            .equals(1);
        *step = match condition.as_bool() {
            Some(true) => single,
            _ => Step::If {
                condition,
                then: vec![single],
                otherwise: vec![step.clone()],
            },
        };
    }
}

fn for_one_row(kernel: &Kernel, settings: Settings) -> Option<Kernel> {
    /// More runs of memory at once are no faster.
    const MOST_PANELS: i64 = 4;
    let (Strategy::Tile(tile), &[.., row, _]) = (kernel.strategy, &kernel.fold.axes[..]) else {
        return None;
    };
    (tile.streams && row.extent.equals(1).as_bool() != Some(false)).then_some(())?;
    // Where the rows overlap they are a convolution's windows, which is seldom worth the compile time.
    let left = *kernel.factors()?[0].uses().loads.first()?;
    let depth = estimate(Dims::of_extents(&kernel.fold.steps).product());
    (row.extent.is(1) || 2.0 * stride(left.index[0], row) > depth as f64).then_some(())?;
    // A block of integers has sums of its own.
    let lanes = settings.lanes_of(kernel.fold.initial[0].dtype());
    let sums = tile.columns / lanes * (1 + i64::from(kernel.blocked().is_some()));
    let panels = (settings.vector_registers as i64 * 3 / 4 / sums).clamp(1, MOST_PANELS);
    let (mut single, one) = (kernel.clone(), kernel.fresh_variable(0, 1.into()));
    single.replace_variables(&[row], &[one], [0].into());
    single.strategy = Strategy::Tile(Tile {
        rows: 1,
        columns: panels * tile.columns,
        panels,
        streams: false,
        fetches_results: false,
        ..tile
    });
    Some(single)
}
