//! Folds several neighbouring points at once where they share loads, as in a depthwise convolution.

use super::access::mentions;
use super::{Kernel, Strategy};
use crate::loops::{Element, Load, Rewriter, Uses};

/// More running sums than this would not leave registers for the operands.
const MOST_POINTS: i64 = 8;
/// A longer update is bound by its arithmetic, so sharing its loads would gain nothing.
const MOST_ELEMENTS: usize = 9;
/// With a longer epilogue, half as many points are folded.
const MOST_LIGHT: usize = 32;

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
    let extent = axis.extent.as_constant().filter(|&extent| extent > 1)?;
    let is_light = Uses::of(kernel.elements()).elements.len() <= MOST_LIGHT;
    let most = if is_light {
        MOST_POINTS
    } else {
        MOST_POINTS / 2
    };
    let blocks = (extent + most - 1) / most;
    let points = (extent + blocks - 1) / blocks;
    let block = kernel.fresh_variable(0, blocks.into());
    // The last block moves back to fit, and stores a few points again with the same values.
    let start = (block.index() * points).min(extent - points);

    let (original, dtype) = (kernel.clone(), update.dtype());
    let position = kernel.fold.axes.len() - 2;
    kernel.fold.axes[position] = block;
    (kernel.fold.initial, kernel.fold.update, kernel.stores) = Default::default();
    for point in 0..points as usize {
        let mut copy = original.clone();
        let own = Element::accumulator(dtype, point);
        let rewriter = Rewriter::new().with_variables(&[axis], [start + point].into());
        copy.rewrite(rewriter.with_element(Element::accumulator(dtype, 0), own));
        kernel.fold.initial.extend(copy.fold.initial);
        kernel.fold.update.extend(copy.fold.update);
        kernel.stores.extend(copy.stores);
    }
    Some(())
}
