//! Gathers the checks of tensors' contents in one status word on the device.
//!
//! A check that fails writes its status there, unless an earlier one has. The host reads the word
//! only when it must wait for the device anyway: before it reads a value, and at the end.

use std::sync::Arc;

use opsmith_runtime::DType;

use crate::back::schedule::{Buffer, Buffers, Kernel, Step, Store};
use crate::loops::{Atom, Element, Kind, TensorId, Uses};

/// Gives the status that stands for a message.
pub(crate) type Numbering<'a> = &'a mut dyn FnMut(&str) -> i32;

fn is_on_device(scalar: Element) -> bool {
    !scalar.uses().loads.is_empty()
}

fn has_checks(step: &Step) -> bool {
    let mut found = false;
    step.visit(&mut |step| {
        found |= matches!(step, Step::Check { condition, .. } if is_on_device(*condition));
    });
    found
}

/// Holds while no check has failed.
pub(super) fn is_sound(status: TensorId) -> Element {
    Element::load(DType::I32, status, [0].into()).equals(0)
}

/// Whether what some kernels access depends on contents, which a failed check may be about.
pub(super) fn relies_on_checks(uses: &Uses, kernels: &[Kernel]) -> bool {
    let guards = uses.elements.iter().filter_map(|it| match it.kind() {
        Kind::Guard(condition, ..) => Some(condition),
        _ => None,
    });
    let stores = kernels.iter().flat_map(|kernel| &kernel.stores);
    uses.atoms.iter().any(|atom| matches!(atom, Atom::Data(_)))
        || (guards.chain(stores.map(|store| store.condition))).any(is_on_device)
}

/// Turns the checks into kernels, and gives the buffer of the status word if there are any.
pub(super) fn gather(
    buffers: &mut Buffers,
    steps: &mut Vec<Step>,
    number: Numbering<'_>,
) -> Option<TensorId> {
    let first = steps.iter().position(has_checks)?;
    let status = buffers.push(Buffer::workspace(DType::I32, [1].into()));
    let mut gatherer = Gatherer {
        status,
        number,
        has_value: false,
        is_pending: false,
    };
    if !matches!(steps[first], Step::Check { .. }) {
        let clear = Store::new(status, [0].into(), Element::zero(DType::I32));
        steps.insert(first, Step::Run(single(clear)));
        gatherer.has_value = true;
    }
    gatherer.block(steps);
    // Any failure looks at the word, so it must live to the end.
    steps.push(gatherer.poll());
    Some(status)
}

/// A kernel of one point.
pub(super) fn single(store: Store) -> Kernel {
    Kernel::map(Vec::new(), vec![store], vec![Arc::default()])
}

struct Gatherer<'a> {
    status: TensorId,
    number: Numbering<'a>,
    has_value: bool,
    /// Whether a check may have failed without the host knowing.
    is_pending: bool,
}

impl Gatherer<'_> {
    fn poll(&mut self) -> Step {
        self.is_pending = false;
        Step::Check {
            condition: is_sound(self.status),
            message: String::new(),
        }
    }

    fn block(&mut self, steps: &mut Vec<Step>) {
        for mut step in std::mem::take(steps) {
            let reads = step.scalar().is_some_and(is_on_device);
            if let (Step::Check { condition, message }, true) = (&step, reads) {
                self.check(steps, *condition, message);
                continue;
            }
            if reads && self.is_pending {
                steps.push(self.poll());
            }
            let repeats = matches!(step, Step::Loop { .. });
            let before = self.is_pending || (repeats && !reads && has_checks(&step));
            let mut after = before;
            for block in step.blocks_mut() {
                self.is_pending = before;
                self.block(block);
                if repeats && reads && self.is_pending {
                    block.push(self.poll());
                }
                after |= self.is_pending;
            }
            self.is_pending = after;
            steps.push(step);
        }
    }

    fn check(&mut self, steps: &mut Vec<Step>, condition: Element, message: &str) {
        let failure = Element::from((self.number)(message)).to(DType::I32);
        let (status, has_value) = (self.status, self.has_value);
        let store = |holds: Element| match has_value {
            true => Store {
                condition: !holds & is_sound(status),
                ..Store::new(status, [0].into(), failure)
            },
            false => Store::new(status, [0].into(), holds.select(0, failure)),
        };
        // A check over a whole tensor is a reduction that stores a flag, just before.
        let is_flag = |kernel: &Kernel| {
            kernel.fold.axes.is_empty()
                && !kernel.stores_each_step
                && matches!(kernel.stores[..], [flag] if flag.target().element() == condition
                    && flag.condition.as_bool() == Some(true))
        };
        match steps.last_mut() {
            Some(Step::Run(kernel)) if is_flag(kernel) => {
                kernel.stores.push(store(kernel.stores[0].value));
            }
            _ => steps.push(Step::Run(single(store(condition)))),
        }
        (self.has_value, self.is_pending) = (true, true);
    }
}
