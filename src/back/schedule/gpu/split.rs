//! Cuts kernels whose threads would loop for long into several launches.
//!
//! One workgroup is too few for a long reduction, and drivers end a kernel that runs for seconds.

use opsmith_runtime::DType;

use super::launch::{Mapping, count};
use super::mapping::arrange;
use crate::back::schedule::{Buffer, Buffers, Kernel, Step, Store};
use crate::loops::{Dims, Element, Rewriter, SymInt, Symbol, TensorId, Variable};

/// The most steps that one launch takes in order, and that one workgroup takes of a long reduction.
const STEPS: i64 = 1 << 14;

/// The steps that do the work of `kernel`, whose addresses are flat.
pub(super) fn long_loops(buffers: &mut Buffers, kernel: Kernel) -> Vec<Step> {
    let steps = &kernel.fold.steps;
    if Dims::of_extents(steps).product().is_at_most(STEPS) {
        return vec![Step::Run(kernel)];
    }
    match arrange(kernel.clone()).mapping {
        Mapping::Threads { .. } => vec![in_turns(buffers, kernel)],
        Mapping::Rows(_) if count(steps) > 2 * STEPS => in_parts(buffers, kernel),
        _ => vec![Step::Run(kernel)],
    }
}

/// A new buffer with an element for each point of `axes`, and the position of the current point.
fn scratch(buffers: &mut Buffers, dtype: DType, axes: &[Variable]) -> (TensorId, Dims) {
    let extents = Dims::of_extents(axes);
    let buffer = buffers.push(Buffer::workspace(dtype, [extents.product()].into()));
    (buffer, [Dims::of_variables(axes).flatten(extents)].into())
}

/// A reduction as one kernel that reduces parts side by side, and one that reduces their results.
fn in_parts(buffers: &mut Buffers, mut whole: Kernel) -> Vec<Step> {
    let step = whole.merge_variables(&whole.fold.steps.clone());
    let reductions = whole.fold.reductions().expect("the kernel is a reduction");
    let part = whole.fresh_variable(0, step.extent.ceil_div(STEPS));
    let offset = whole.fresh_variable(1, STEPS.into());
    let position = part.index() * STEPS + offset.index();
    let axes = [&whole.fold.axes[..], &[part]].concat();
    let mut parts = Kernel::map(axes, Vec::new(), whole.origins.clone());
    (parts.fold.steps, whole.fold.steps) = (vec![offset], vec![part]);
    for (number, (op, term)) in reductions.into_iter().enumerate() {
        let dtype = term.dtype();
        let identity = op.identity(dtype).expect("a reduction has an identity");
        let (identity, running) = (
            Element::constant(dtype, identity),
            Element::accumulator(dtype, number),
        );
        let term = term.substitute(&[step], [position].into());
        let term = position.less(step.extent).guard(term, identity);
        let (buffer, index) = scratch(buffers, dtype, &parts.fold.axes);
        parts.fold.initial.push(identity);
        parts.fold.update.push(Element::binary(op, running, term));
        parts.stores.push(Store::new(buffer, index, running));
        let partial = Element::load(dtype, buffer, index);
        whole.fold.update[number] = Element::binary(op, running, partial);
    }
    vec![Step::Run(parts), Step::Run(whole)]
}

/// Steps that must keep their order, as a loop of launches that hand on their accumulators.
fn in_turns(buffers: &mut Buffers, mut kernel: Kernel) -> Step {
    let step = kernel.merge_variables(&kernel.fold.steps.clone());
    let count = step.extent.ceil_div(STEPS).max(1);
    let counter = Symbol::new("turn#", 0, SymInt::MAX_SIZE);
    let turn = SymInt::from(counter);
    let offset = kernel.fresh_variable(0, (step.extent - turn * STEPS).min(STEPS));
    let position = turn * STEPS + offset.index();
    kernel.rewrite(Rewriter::new().with_variables(&[step], [position].into()));
    kernel.fold.steps = vec![offset];
    for store in (kernel.stores.iter_mut()).filter(|_| !kernel.stores_each_step) {
        store.condition = (turn + 1).equals(count).guard(store.condition, false);
    }
    for (number, initial) in kernel.fold.initial.iter_mut().enumerate() {
        let (buffer, index) = scratch(buffers, initial.dtype(), &kernel.fold.axes);
        let store = Store::new(buffer, index, Element::accumulator(initial.dtype(), number));
        *initial = turn.greater(0).guard(store.target().element(), *initial);
        kernel.stores.push(store);
    }
    Step::Loop {
        counter,
        count,
        proceed: true.into(),
        body: vec![Step::Run(kernel)],
    }
}
