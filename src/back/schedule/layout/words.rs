//! What a contraction of integers needs: a dot product, and rows that lie in whole words.

use opsmith_runtime::DType::{I8, I16, U8};
use opsmith_runtime::Result;

use super::Scheduler;
use super::narrow::is_packable;
use crate::back::schedule::access::{address, mentions};
use crate::back::schedule::quantised::{byte_range, is_byte};
use crate::back::schedule::{Kernel, Place, Words, estimate};
use crate::back::targets::dots::Dot;
use crate::loops::{Atom, Dims, Element, Load, Variable};

/// How this CPU multiplies `left` by `right`, which has these `columns`, if it can.
pub(super) fn choose(
    scheduler: &Scheduler<'_>,
    kernel: &Kernel,
    [left, right]: [Load; 2],
    columns: &[Variable],
) -> Option<Words> {
    let (dot, blocked) = (scheduler.settings.dot?, kernel.blocked());
    let depth = kernel.fold.steps.last()?.extent;
    if let Some(blocked) = blocked {
        let parts = [right.element(), blocked.offset, blocked.scale];
        let can_pack = |&part: &Element| is_packable(scheduler.buffers, part, columns);
        (parts.iter().all(can_pack) && (depth % 4).is(0)).then_some(())?;
    }
    let has_nibbles = || matches!(&scheduler.buffers[right.tensor].place, Place::Constant(data) if byte_range(data).1 < 16);
    let operands = match ([left.dtype, right.dtype], dot.operands) {
        ([I16, right], [I16, _]) if is_byte(right) => dot.operands,
        (own, [a, b]) if own == [a, b] || own == [b, a] => own,
        ([I8, U8], _)
            if dot.pairs.is_some()
                && blocked.is_some()
                && depth.is_at_most(Dot::PAIRED_DEPTH)
                && has_nibbles() =>
        {
            [I8, U8]
        }
        _ => return None,
    };
    Some(Words { dot, operands })
}

/// Makes the last step one along which `left` lies in whole words, by a copy if need be, and
/// returns the load. Past the step's end, up to that of its word, the load reads zeros.
pub(super) fn align(
    scheduler: &mut Scheduler<'_>,
    kernel: &mut Kernel,
    left: Load,
    group: i64,
    kernels: &mut Vec<Kernel>,
) -> Result<Element> {
    let steps = &kernel.fold.steps;
    // A block must stay innermost.
    let candidates = &steps[kernel.blocked().map_or(0, |_| steps.len() - 1)..];
    let position = address(scheduler.buffers, left);
    let is_ready = |step: &&Variable| {
        let (stride, rest) = position.split(Atom::Variable(**step));
        stride.is(1) && !mentions(rest, **step) && (step.extent % group).is(0)
    };
    let (ready, shape) = (
        candidates.iter().find(is_ready),
        scheduler.buffers[left.tensor].shape,
    );
    let own_dim = |step: Variable| {
        let mut dims = (0..shape.len()).filter(|&dim| mentions(left.index[dim], step));
        let dim = dims.next().filter(|_| dims.next().is_none())?;
        (left.index[dim] == step.index() && shape[dim] == step.extent).then_some(dim)
    };
    let longest = |step: &&Variable| (own_dim(**step).is_some(), estimate(step.extent));
    let step = *(ready.or(candidates.iter().max_by_key(longest))).expect("a sum has steps");
    let is_ready = ready.is_some();
    kernel.fold.steps.retain(|&other| other != step);
    kernel.fold.steps.push(step);
    if is_ready {
        return Ok(left.element());
    }
    // Where the step is a dimension, the tensor is copied once, and else once for each window.
    let (mut variables, value, index) = match own_dim(step) {
        Some(dim) => {
            let mut axes = shape.variables(kernel.fresh_variable(0, 1.into()).number);
            axes[dim] = step;
            let whole = Element::load(left.dtype, left.tensor, Dims::of_variables(&axes));
            axes.remove(dim);
            (axes, whole, left.index.without(dim))
        }
        None => {
            let is_used = |&other: &Variable| other != step && mentions(left.element(), other);
            let axes: Vec<Variable> = kernel.variables().filter(is_used).collect();
            let index = Dims::of_variables(&axes);
            (axes, left.element(), index)
        }
    };
    let padded = in_whole_words(step, group);
    variables.push(padded);
    let value = value.substitute(&[step], [padded.index()].into());
    let value = padded.index().less(step.extent).guard(value, 0);
    let copy = scheduler.materialise(kernel, variables, value, kernels)?;
    let copy = copy.as_load().expect("it was just stored").tensor;
    Ok(Element::load(left.dtype, copy, index.then([step.index()])))
}

pub(super) fn in_whole_words(step: Variable, group: i64) -> Variable {
    Variable {
        extent: step.extent.ceil_div(group) * group,
        ..step
    }
}
