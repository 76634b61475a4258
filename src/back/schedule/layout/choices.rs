//! Computes together all the values that a short axis chooses among, as the results of a butterfly.

use crate::back::schedule::{Buffers, Kernel, owner};
use crate::loops::{Element, Kind, Rewriter, Uses, Variable};

/// A longer axis would not leave its values in registers.
const MOST_CHOICES: i64 = 16;
/// A bound on the code of one kernel.
const MOST_ELEMENTS: usize = 1500;

/// Gives a map one store for each value of such axes.
pub(super) fn unroll(buffers: &mut Buffers, kernel: &mut Kernel) {
    if !kernel.fold.steps.is_empty() || !kernel.fold.update.is_empty() {
        return;
    }
    for axis in kernel.fold.axes.clone() {
        let Some(unrolled) = unrolled(kernel, axis) else {
            continue;
        };
        *kernel = unrolled;
        // No loop is left to give that axis its place in memory.
        for store in &kernel.stores {
            let owner = owner(buffers, store.buffer);
            (buffers[owner].order).get_or_insert_with(|| (0..store.index.len()).collect());
        }
    }
}

fn unrolled(kernel: &Kernel, axis: Variable) -> Option<Kernel> {
    let count = axis.extent.as_constant();
    let count = count.filter(|count| (2..=MOST_CHOICES).contains(count))? as usize;
    let chooses = |element: &&Element| {
        matches!(element.kind(), Kind::Select(condition, ..) if {
            let uses = condition.uses();
            uses.variables.iter().eq([&axis]) && uses.loads.is_empty() && uses.symbols.is_empty()
        })
    };
    let before = Uses::of(kernel.elements()).elements;
    (before.iter().filter(chooses).count() + 1 >= count).then_some(())?;
    let mut unrolled = kernel.clone();
    unrolled.fold.axes.retain(|&other| other != axis);
    unrolled.stores.clear();
    for value in 0..count {
        let mut point = kernel.clone();
        point.rewrite(Rewriter::new().with_variables(&[axis], [value].into()));
        unrolled.stores.extend(point.stores);
    }
    let after = Uses::of(unrolled.elements()).elements.len();
    (after <= MOST_ELEMENTS && 4 * after <= 3 * count * before.len()).then_some(unrolled)
}
