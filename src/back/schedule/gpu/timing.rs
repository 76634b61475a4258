//! Makes a plan time its launches, into a table that it gives as its first output.
//!
//! A kernel of one thread reads the clock before each launch, and another after it. The table's
//! first row times no launch at all, which is what the two readings cost.

use opsmith_runtime::DType::I64;

use super::checks::single;
use super::launch::{Launch, Mapping, Part};
use crate::back::schedule::{Kernel, Plan, Step, Store, walk};
use crate::loops::{Dims, Element, Graph, SymInt, Symbol, Variable};

/// Each row of the table holds nanoseconds, floating-point operations, and how often it ran.
pub(crate) const COLUMNS: usize = 3;

/// Nanoseconds, at the moment when a kernel runs.
pub(crate) fn clock() -> Symbol {
    Symbol::new("clock#", 0, i64::MAX)
}

/// Row `n + 1` is for launch `n`. The launches that do the timing are added after the others.
pub(super) fn instrument(plan: &mut Plan, launches: &mut Vec<Launch>, interface: &mut Graph) {
    let length = COLUMNS * (1 + launches.len());
    let table = plan.add_table(interface, length);
    let operations = |launch: &Launch| launch.parts.iter().map(Part::operations).sum();
    let operations: Vec<SymInt> = launches.iter().map(operations).collect();
    let mut launch = |kernel: Kernel| {
        let part = Part::new(vec![kernel], Mapping::Threads { width: 1 });
        launches.push(Launch::new(vec![part]));
        Step::Launch {
            position: launches.len() - 1,
            buffers: vec![table],
        }
    };
    let add = |row: usize, column: usize, amount: Element| {
        let cell: Dims = [COLUMNS * row + column].into();
        Store::new(table, cell, Element::load(I64, table, cell) + amount)
    };
    let now = Element::from(SymInt::from(clock()));
    let readings = |row: usize, operations: SymInt| {
        let mut after = single(add(row, 0, now));
        (after.stores).extend([add(row, 1, operations.into()), add(row, 2, 1.into())]);
        [single(add(row, 0, -now)), after]
    };
    let cell = Variable {
        number: 0,
        extent: length.into(),
    };
    let zero = Store::new(table, [cell.index()].into(), Element::zero(I64));
    let clear = Kernel::map(vec![cell], vec![zero], Vec::new());
    let [before, after] = readings(0, 0.into());
    let first = [clear, before, after].map(&mut launch);

    let mut surround = |steps: &mut Vec<Step>| {
        for step in std::mem::take(steps) {
            match step {
                Step::Launch { position, .. } => {
                    let [before, after] =
                        readings(position + 1, operations[position]).map(&mut launch);
                    steps.extend([before, step, after]);
                }
                _ => steps.push(step),
            }
        }
    };
    surround(&mut plan.steps);
    walk(&mut plan.steps, &mut |step| {
        step.blocks_mut().into_iter().for_each(&mut surround)
    });
    plan.steps.splice(0..0, first);
}
