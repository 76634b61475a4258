//! A kernel in which one thread takes all the steps of its points.

use opsmith_runtime::DType;

use super::printer::{Printer, spread};
use crate::back::mlir::scalar::Value;
use crate::back::schedule::Kernel;
use crate::back::schedule::gpu::THREADS;
use crate::loops::{BinaryOp, Dims, Element, Kind, Summand, SymInt, Uses, Variable};

/// About how many operations a loop may have once it is unrolled.
const MAX_UNROLLED: usize = 1024;

/// `running` combined with one more `term`. The product in a sum need not be rounded.
pub(super) fn accumulate(op: BinaryOp, running: Element, term: Element) -> Element {
    match Summand::of(term) {
        Some(summand) if op == BinaryOp::Add && term.dtype().is_float() => {
            summand.added_to(running)
        }
        _ => Element::binary(op, running, term),
    }
}

/// How many copies of a loop's body, which computes `elements`, are worth their size.
pub(super) fn copies(printer: &Printer, elements: &[Element]) -> i64 {
    let size = Uses::of(printer.settings.arithmetic.expand(elements))
        .elements
        .len();
    (MAX_UNROLLED / size.max(1)).clamp(1, 8) as i64
}

/// The updates of `kernel`, whose accumulators may have any numbers.
pub(super) fn updates(kernel: &Kernel, is_reduction: bool) -> impl Iterator<Item = Element> {
    kernel
        .fold
        .update
        .iter()
        .map(move |&update| match update.kind() {
            Kind::Binary(op, running, term) if is_reduction => accumulate(op, running, term),
            _ => update,
        })
}

pub(super) fn emit(printer: &mut Printer, kernel: &Kernel, group: SymInt, width: i64) {
    let (mut axes, mut copies) = (kernel.fold.axes.clone(), vec![kernel.clone()]);
    if let Some(last) = axes.last_mut().filter(|_| width > 1) {
        let dtypes: Vec<DType> = kernel.fold.initial.iter().map(|it| it.dtype()).collect();
        let whole = std::mem::replace(last, printer.variable(last.extent / width));
        copies = spread(kernel, whole, (last.index() * width, width), &dtypes);
    }
    let is_reduction = !kernel.stores_each_step && kernel.fold.reductions().is_some();
    let nest = Nest {
        updates: (copies.iter().flat_map(|it| updates(it, is_reduction))).collect(),
        copies,
    };
    let (extents, point) = (Dims::of_extents(&axes), group * THREADS + printer.thread);
    printer.only_if(point.less(extents.product()), |printer| {
        let point = printer.define(point, extents.product());
        for (&axis, index) in axes.iter().zip(extents.unflatten(point)) {
            printer.bind(axis, index);
        }
        let initial = nest.copies.iter().flat_map(|it| it.fold.initial.clone());
        let initial = printer.evaluate(&[], &initial.collect::<Vec<_>>());
        let last = nest.fold(printer, &kernel.fold.steps, initial);
        if !kernel.stores_each_step {
            printer.stores(&last, &nest.copies);
        }
    });
}

/// A kernel at the points of one thread.
struct Nest {
    copies: Vec<Kernel>,
    updates: Vec<Element>,
}

impl Nest {
    fn fold(&self, printer: &mut Printer, steps: &[Variable], running: Vec<Value>) -> Vec<Value> {
        let stores_each_step = self.copies[0].stores_each_step;
        let Some((&step, inner)) = steps.split_first() else {
            let next = printer.evaluate(&running, &self.updates);
            if stores_each_step {
                printer.stores(&next, &self.copies);
            }
            return next;
        };
        let nested = Dims::of_extents(inner).product().as_constant();
        let copies = match nested.filter(|_| !stores_each_step) {
            Some(nested @ 0..=4) => (2 * copies(printer, &self.updates) / nested.max(1)).max(1),
            _ => 1,
        };
        printer.repeat(step, copies, &running, |printer, running| {
            self.fold(printer, inner, running)
        })
    }
}
