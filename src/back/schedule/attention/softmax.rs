//! Recognises the kernels of a softmax.

use opsmith_runtime::DType::F32;

use crate::back::schedule::Kernel;
use crate::loops::{BinaryOp, Dims, Element, Variable};

/// The load of what `kernel` stores, if that is one value at each point of its axes.
pub(crate) fn stored(kernel: &Kernel) -> Option<Element> {
    let [store] = kernel.stores[..] else {
        return None;
    };
    let is_plain = store.condition.as_bool() == Some(true)
        && store.index == Dims::of_variables(&kernel.fold.axes)
        && !kernel.stores_each_step;
    is_plain.then(|| store.target().element())
}

/// As [`stored`], if `kernel` does nothing but reduce `term` over the last of `loops`.
pub(crate) fn reduced(
    kernel: &Kernel,
    op: BinaryOp,
    term: Element,
    loops: &[Variable],
) -> Option<Element> {
    let (fold, load) = (&kernel.fold, stored(kernel)?);
    let is_alike = fold.reductions()? == [(op, term)]
        && fold.initial[0].as_number() == op.identity(F32)
        && kernel.stores[0].value == Element::accumulator(F32, 0)
        && fold.steps.len() == 1
        && kernel.variables().eq(loops.iter().copied());
    is_alike.then_some(load)
}

/// What the scores of a row are lowered by, so that a row of nothing but -inf gets zeros.
pub(crate) fn shift(peak: Element) -> Element {
    peak.equals(f64::NEG_INFINITY).select(0.0, peak)
}
