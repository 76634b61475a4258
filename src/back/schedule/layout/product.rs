//! Recognises a sum of products, and chooses which of its factors to pack.

use opsmith_runtime::DType;

use super::order::is_constant;
use super::pack::loaded;
use super::{Scheduler, words};
use crate::back::schedule::access::{address, is_contiguous, mentions};
use crate::back::schedule::{Kernel, Words, estimate};
use crate::loops::{Dims, Element, Load, Variable};

/// With fewer rows, packing an operand in every call costs more than it saves.
const MIN_ROWS_TO_PACK: i64 = 4;

pub(super) struct Product {
    pub left: Element,
    /// The factor to pack.
    pub right: Element,
    /// Axes that both factors move with, that only the left one does, and only the right one.
    pub batch: Vec<Variable>,
    pub rows: Vec<Variable>,
    pub columns: Vec<Variable>,
    /// For integers. The factors are then the narrow loads themselves.
    pub words: Option<Words>,
}

pub(super) fn count(variables: &[Variable]) -> i64 {
    estimate(Dims::of_extents(variables).product())
}

/// Whether `factor` is made from constants alone.
pub(super) fn is_weight(scheduler: &Scheduler<'_>, factor: Element) -> bool {
    let loads = factor.uses().loads;
    !loads.is_empty()
        && loads
            .iter()
            .all(|load| is_constant(scheduler.buffers, load))
}

/// Whether the factor to pack is a convolution's input: read in windows, or far the larger.
fn packs_an_image(scheduler: &Scheduler<'_>, kernel: &Kernel, product: &Product) -> bool {
    let packed = count(&[&product.batch[..], &product.columns, &kernel.fold.steps].concat());
    let stored = |load: Load| estimate(scheduler.buffers[load.tensor].shape.product());
    loaded(product.right).is_some_and(|load| packed / 3 > stored(load) / 2)
        || (product.columns.len() > 1 && count(&product.columns) / 4 > count(&product.rows))
}

/// Whether a few rows meet a large matrix that is best read once, row by row, where it lies.
fn is_read_once(scheduler: &Scheduler<'_>, kernel: &Kernel, [left, right]: [Element; 2]) -> bool {
    /// Their sums still fit the registers.
    const MOST_ROWS: i64 = 8;
    let axes = kernel.fold.axes.iter().copied();
    let rows: Vec<Variable> = axes.filter(|&axis| !mentions(right, axis)).collect();
    let (Some(load), Some(&column)) = (loaded(right), kernel.fold.axes.last()) else {
        return false;
    };
    let elements = count(&kernel.fold.steps).saturating_mul(estimate(column.extent));
    right.dtype().is_float()
        && rows.len() <= 1
        && count(&rows) <= MOST_ROWS
        && estimate(column.extent) >= 8 * scheduler.settings.lanes()
        && elements > scheduler.settings.cache_bytes() / 4
        && is_contiguous(address(scheduler.buffers, load), column)
        && !mentions(left, column)
        && ![left, right].iter().any(|&it| is_weight(scheduler, it))
}

/// Whether `product` would transpose an operand in every call that is much larger than both the
/// other one and the result. It is cheaper to pack the other, and to write the result across.
fn packs_the_larger(scheduler: &Scheduler<'_>, kernel: &Kernel, product: &Product) -> bool {
    let (rows, columns) = (count(&product.rows), count(&product.columns));
    let is_across = |load: Load| {
        let address = address(scheduler.buffers, load);
        (product.columns.iter()).all(|&column| !is_contiguous(address, column))
    };
    rows <= columns.min(count(&kernel.fold.steps)) / 4
        && !is_weight(scheduler, product.right)
        && loaded(product.right).is_some_and(is_across)
}

pub(super) fn recognise(scheduler: &Scheduler<'_>, kernel: &Kernel) -> Option<Product> {
    let [first, second] = kernel.factors()?;
    let sides = [[first, second], [second, first]];
    if sides.iter().any(|&it| is_read_once(scheduler, kernel, it)) {
        return None;
    }
    let is_constant = |factor| is_weight(scheduler, factor);
    let orient = |(left, right): (Element, Element)| {
        let axes = |in_left: Option<bool>, in_right: bool| -> Vec<Variable> {
            let matches = |&axis: &Variable| {
                mentions(right, axis) == in_right
                    && in_left.is_none_or(|wanted| mentions(left, axis) == wanted)
            };
            kernel.fold.axes.iter().copied().filter(matches).collect()
        };
        let mut product = Product {
            words: None,
            left,
            right,
            batch: axes(Some(true), true),
            rows: axes(None, false),
            columns: axes(Some(false), true),
        };
        let is_whole = |factor: Element| factor.as_load().is_some() && kernel.blocked().is_none();
        if left.dtype() == DType::I32 && !(is_whole(left) && is_whole(right)) {
            let loads = [loaded(left)?, loaded(right)?];
            product.words = Some(words::choose(scheduler, kernel, loads, &product.columns)?);
            [product.left, product.right] = loads.map(Load::element);
        }
        let is_reused = is_constant(right) || count(&product.rows) >= MIN_ROWS_TO_PACK;
        let is_wide = count(&product.columns) >= if product.batch.is_empty() { 2 } else { 4 };
        (is_reused && is_wide && loaded(left).is_some() && count(&kernel.fold.steps) >= 2)
            .then_some(product)
    };
    let preference = |product: &Product| {
        (
            is_constant(product.right),
            !packs_an_image(scheduler, kernel, product),
            !packs_the_larger(scheduler, kernel, product),
            product.columns.last() == kernel.fold.axes.last(),
        )
    };
    [(second, first), (first, second)]
        .into_iter()
        .filter_map(orient)
        .max_by_key(preference)
}
