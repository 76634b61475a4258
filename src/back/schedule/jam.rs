//! Folds several neighbouring points at once where they share loads, as in a depthwise convolution.

use super::access::mentions;
use super::{Kernel, Strategy, estimate};
use crate::loops::{Dims, Element, Load, Rewriter, Uses};

/// More running sums than this would not leave registers for the operands.
const MOST_POINTS: i64 = 8;
/// A longer update is bound by its arithmetic, so sharing its loads would gain nothing.
const MOST_ELEMENTS: usize = 9;
/// With a longer epilogue, half as many points are folded.
const MOST_LIGHT: usize = 32;
/// After so many steps, no epilogue counts.
const DEEP: i64 = 256;
/// Along a dynamic axis each point has its own address, which only so large a window repays.
const WIDE_WINDOW: i64 = 36;

pub(super) fn jam(kernel: &mut Kernel) -> Option<()> {
    let (&[.., axis, lane], &[update]) = (&kernel.fold.axes[..], &kernel.fold.update[..]) else {
        return None;
    };
    let uses = Uses::of([update]);
    let is_shared = |load: &Load| mentions(load.element(), lane) && !mentions(load.element(), axis);
    let is_written = |buffer| kernel.stores.iter().any(|store| store.buffer == buffer);
    let pays = kernel.strategy == Strategy::AlongAxis
        && !kernel.stores_each_step
        && uses.elements.len() <= MOST_ELEMENTS
        && uses.loads.iter().any(is_shared)
        && !kernel.loads().iter().any(|load| is_written(load.tensor));
    pays.then_some(())?;
    let depth = estimate(Dims::of_extents(&kernel.fold.steps).product());
    let is_light = Uses::of(kernel.elements()).elements.len() <= MOST_LIGHT;
    let (blocks, points) = match axis.extent.as_constant() {
        Some(extent @ 2..) => {
            let most = if is_light || depth >= DEEP {
                MOST_POINTS
            } else {
                MOST_POINTS / 2
            };
            let blocks = (extent + most - 1) / most;
            (blocks.into(), (extent + blocks - 1) / blocks)
        }
        None if depth >= WIDE_WINDOW && estimate(axis.extent) >= MOST_POINTS => {
            (axis.extent.ceil_div(MOST_POINTS / 2), MOST_POINTS / 2)
        }
        _ => return None,
    };
    let block = kernel.fresh_variable(0, blocks);
    // The last block moves back to fit, or repeats its last point. So it stores a few again, with the same values.
    let place = |point: usize| match axis.extent.is_at_least(points) {
        true => (block.index() * points).min(axis.extent - points) + point,
        false => (block.index() * points + point).min(axis.extent - 1),
    };

    let (original, dtype) = (kernel.clone(), update.dtype());
    let position = kernel.fold.axes.len() - 2;
    kernel.fold.axes[position] = block;
    (kernel.fold.initial, kernel.fold.update, kernel.stores) = Default::default();
    for point in 0..points as usize {
        let mut copy = original.clone();
        let own = Element::accumulator(dtype, point);
        let rewriter = Rewriter::new().with_variables(&[axis], [place(point)].into());
        copy.rewrite(rewriter.with_element(Element::accumulator(dtype, 0), own));
        kernel.fold.initial.extend(copy.fold.initial);
        kernel.fold.update.extend(copy.fold.update);
        kernel.stores.extend(copy.stores);
    }
    Some(())
}
