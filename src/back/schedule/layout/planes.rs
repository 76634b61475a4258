//! Copies a channels-last image into planes for a sum over its pixels, as in a weight's gradient.
//! A matrix that is summed down its columns counts as one.
//!
//! Read where it lies, it would cost a tile a new cache line at every step.

use opsmith_runtime::DType;

use super::order::is_constant;
use crate::back::schedule::access::{address, is_bijection, mentions};
use crate::back::schedule::{Buffer, Buffers, Kernel, Store, stride};
use crate::loops::{Atom, Dims, Element, Load, SymInt, Uses, Variable};

/// The floats of a cache line.
const LINE: i64 = 16;
/// Without windows, an element must meet this many columns to repay its copy.
const FEWEST_COLUMNS: i64 = 256;

/// The kernel that makes the copy, if `product` reads such an image through `left`.
pub(super) fn copy(
    buffers: &mut Buffers,
    product: &Kernel,
    rows: &[Variable],
    columns: &[Variable],
    left: Load,
) -> Option<Kernel> {
    let (steps, shape) = (&product.fold.steps, buffers[left.tensor].shape);
    let moves = |index: SymInt, loops: &[Variable]| loops.iter().any(|&it| mentions(index, it));
    let slides = |index: SymInt| moves(index, rows) && moves(index, steps);
    // With a division, the address may be plain in the present layout alone.
    let divides = |atom: &Atom| matches!(atom, Atom::FloorDiv(..) | Atom::Mod(..));
    let atoms = Uses::of(left.index.into_iter().map(Element::from)).atoms;
    // A constant would be copied in every call, and the rest of a larger tensor for nothing.
    let is_reused = Dims::of_extents(columns)
        .product()
        .is_at_least(FEWEST_COLUMNS)
        && !is_constant(buffers, &left)
        && is_bijection(&[rows, steps].concat(), left.index, shape);
    let pays = left.dtype == DType::F32
        && (left.index.into_iter().any(slides) || is_reused)
        && !atoms.iter().any(divides)
        && (steps.iter()).all(|&step| stride(address(buffers, left), step) >= LINE as f64);
    pays.then_some(())?;

    let variables = shape.variables(0);
    let index = Dims::of_variables(&variables);
    let whole = Load { index, ..left };
    let distance = |&axis: &usize| stride(address(buffers, whole), variables[axis]);
    let mut order: Vec<usize> = (0..shape.len())
        .filter(|&axis| !shape[axis].is(1))
        .collect();
    order.sort_by(|a, b| distance(b).total_cmp(&distance(a)));
    let [outer @ .., pixel, channel] = &order[..] else {
        return None;
    };
    (!moves(left.index[*channel], steps) && moves(left.index[*pixel], steps)).then_some(())?;
    // One row of pixels at a time, which stays in cache for all its channels.
    let loops = [outer, &[*channel, *pixel]].concat();
    let single = (0..shape.len()).filter(|axis| !order.contains(axis));
    let planes = Buffer {
        order: Some(
            single
                .chain([*channel])
                .chain(outer.to_vec())
                .chain([*pixel])
                .collect(),
        ),
        ..Buffer::workspace(left.dtype, shape)
    };
    let store = Store::new(buffers.push(planes), index, whole.element());
    let axes = loops.into_iter().map(|axis| variables[axis]).collect();
    let mut copy = Kernel::map(axes, vec![store], product.origins.clone());
    // A long row goes in pieces.
    if let Some(count) = shape[*pixel].exact_div(LINE.into()) {
        let (piece, lane) = (
            copy.fresh_variable(0, count),
            copy.fresh_variable(1, LINE.into()),
        );
        let place = piece.index() * LINE + lane.index();
        copy.replace_variables(&[variables[*pixel]], &[piece, lane], [place].into());
        copy.fold.axes.swap(outer.len(), outer.len() + 1);
    }
    Some(copy)
}
