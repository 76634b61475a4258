//! Prints several long formulas in step.
//!
//! One such formula is a chain of latencies, and a core does not look far enough ahead to find the next.

use super::printer::Printer;
use crate::back::mlir::scalar::Value;
use crate::back::schedule::Store;
use crate::loops::{Element, Kind, Uses};

/// More would not leave registers for each.
pub(super) const AT_ONCE: usize = 4;
/// A core overlaps formulas of fewer operations by itself.
const LONG: usize = 16;

/// Whether the values of `stores` are long, apart from each other, and safe to compute before any is stored.
pub(super) fn are_apart(stores: &[Store]) -> bool {
    let operations = |uses: &Uses| {
        let elements = uses.elements.iter();
        elements.filter(|it| it.operands().next().is_some()).count()
    };
    let [first, _, ..] = stores else {
        return false;
    };
    let all = Uses::of(stores.iter().map(|store| store.value));
    let is_plain = |store: &Store| {
        store.condition.as_bool() == Some(true)
            && all.loads.iter().all(|it| it.tensor != store.buffer)
    };
    let own = operations(&first.value.uses());
    own >= LONG
        && 4 * operations(&all) >= 3 * own * stores.len()
        && stores.iter().all(is_plain)
        && !all
            .elements
            .iter()
            .any(|it| matches!(it.kind(), Kind::Guard(..)))
}

/// The `formulas`, none of which has a guard.
pub(super) fn evaluate(printer: &mut Printer, formulas: &[Element]) -> Vec<Value> {
    let orders: Vec<_> = formulas.iter().map(|it| it.uses().elements).collect();
    for step in 0..orders.iter().map(|it| it.len()).max().unwrap_or(0) {
        for &element in orders.iter().filter_map(|order| order.get_index(step)) {
            printer.element(element);
        }
    }
    formulas.iter().map(|&it| printer.element(it)).collect()
}
