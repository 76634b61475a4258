//! Decodes a narrow weight once for a call with many rows, where a tile would do so every few rows.

use opsmith_runtime::DType::F32;

use super::{Buffer, Buffers, Kernel, Place, Step, Store, Strategy, estimate};
use crate::loops::{Dims, Element, Kind};

/// Fewer rows do not repay the floats that are written and read again.
const MIN_ROWS: i64 = 24;
/// A larger weight would take more workspace than keeping it narrow saves.
const MAX_ELEMENTS: i64 = 1 << 22;

pub(super) fn add_kernels(steps: &mut Vec<Step>, buffers: &mut Buffers) {
    for mut step in std::mem::take(steps) {
        (step.blocks_mut().into_iter()).for_each(|block| add_kernels(block, buffers));
        let found = match &step {
            Step::Run(kernel) => unpacked(kernel, buffers),
            _ => None,
        };
        match found {
            None => steps.push(step),
            Some((condition, then)) if condition.as_bool().is_some() => steps.extend(then),
            Some((condition, then)) => steps.push(Step::If {
                condition,
                then,
                otherwise: vec![step],
            }),
        }
    }
}

/// When to run these steps in the place of `kernel`, whose addresses are flat. They round as it does.
fn unpacked(kernel: &Kernel, buffers: &mut Buffers) -> Option<(Element, Vec<Step>)> {
    let (Strategy::Tile(tile), &[row, column]) = (kernel.strategy, &kernel.fold.axes[..]) else {
        return None;
    };
    let ([left, right], steps) = (kernel.factors()?, &kernel.fold.steps);
    let is_loaded = match right.kind() {
        Kind::Cast(inner) => inner.as_load().is_some(),
        _ => right.as_load().is_some(),
    };
    let (condition, width) = (row.extent.at_least(MIN_ROWS), tile.columns);
    let panel = kernel.fresh_variable(0, column.extent.ceil_div(width));
    let lane = kernel.fresh_variable(1, width.into());
    let axes = [&[panel], &steps[..], &[lane]].concat();
    let shape = Dims::of_extents(&axes);
    let pays = !is_loaded
        && right.dtype() == F32
        && condition.as_bool() != Some(false)
        && estimate(shape.product()) <= MAX_ELEMENTS;
    pays.then_some(())?;

    let buffer = Buffer::workspace(F32, [shape.product()].into()).at(Place::Workspace);
    let (buffer, point) = (buffers.push(buffer), Dims::of_variables(&axes));
    let value = right.substitute(&[column], [panel.index() * width + lane.index()].into());
    let store = Store::new(buffer, [point.flatten(shape)].into(), value);
    let place = (point.with(0, column.index() / width)).with(-1, column.index() % width);
    let mut product = kernel.clone();
    product.set_factors(
        left,
        Element::load(F32, buffer, [place.flatten(shape)].into()),
    );
    let decoding = Kernel::map(axes, vec![store], kernel.origins.clone());
    Some((condition, vec![Step::Run(decoding), Step::Run(product)]))
}
