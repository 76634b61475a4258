//! Brings a block of one factor into shared memory.

use super::memory::Array;
use super::printer::Printer;
use crate::back::mlir::scalar::Value;
use crate::back::schedule::gpu::{Operand, THREADS, Tile};
use crate::loops::{Atom, Element, SymInt};

/// Where a block of a factor starts in shared memory.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub array: Array,
    pub start: SymInt,
}

/// One thread's share of the work on each block.
pub(super) struct Filler<'a> {
    operand: &'a Operand,
    /// How many runs a row of the block has.
    runs: i64,
    slots: Vec<Slot>,
}

/// A run that this thread brings.
struct Slot {
    exists: Element,
    /// The value of the operand's own axis.
    own: Value,
    run: SymInt,
    /// Its position in the block.
    place: SymInt,
}

impl<'a> Filler<'a> {
    /// For the factor on this `side` of `tile`, whose own axis starts at `corner`.
    pub(super) fn new(
        printer: &mut Printer,
        operand: &'a Operand,
        (tile, side): (Tile, usize),
        corner: SymInt,
    ) -> Self {
        let (rows, runs) = (tile.size[side], tile.depth / tile.run());
        let slot = |first: i64| {
            let item = printer.thread + first;
            let (row, run) = match operand.is_copied || operand.is_along_steps {
                true => (item / runs, item % runs),
                false => (item % rows, item / rows),
            };
            Slot {
                exists: item.less(rows * runs),
                // Rows past the end repeat the last one, and their results are dropped.
                own: printer.element((corner + row).min(operand.own.extent - 1)),
                run,
                place: row * tile.pitch() + run * tile.run(),
            }
        };
        let firsts = (0..rows * runs).step_by(THREADS as usize);
        Self {
            operand,
            runs,
            slots: firsts.map(slot).collect(),
        }
    }

    /// Runs `work` on each slot of the block of steps `number`. It gets whether the run is before the
    /// last step, and what an expression of the operand is there.
    fn each<T>(
        &self,
        printer: &mut Printer,
        number: SymInt,
        mut work: impl FnMut(&mut Printer, &Slot, Element, &dyn Fn(Element) -> Element) -> T,
    ) -> Vec<T> {
        let Operand { own, run, .. } = *self.operand;
        let each = |slot: &Slot| {
            let at = number * self.runs + slot.run;
            printer.with(&[], |printer| {
                printer.code.bind_atom(Atom::Variable(own), slot.own);
                let there = |element: Element| element.substitute(&[run], [at].into());
                work(printer, slot, at.less(run.extent), &there)
            })
        };
        self.slots.iter().map(each).collect()
    }

    /// The runs of the block of steps `number`.
    pub(super) fn fetch(&self, printer: &mut Printer, number: SymInt) -> Vec<Vec<Value>> {
        self.each(printer, number, |printer, slot, is_inside, there| {
            let values: Vec<_> = self.operand.values.iter().map(|&it| there(it)).collect();
            let zeros = printer.zeros(values[0].dtype(), values.len());
            printer.update_if(slot.exists & is_inside, &zeros, |it| it.elements(&values))
        })
    }

    /// Stores what [`fetch`](Self::fetch) gave.
    pub(super) fn deposit(&self, printer: &mut Printer, runs: &[Vec<Value>], to: Block) {
        for (slot, run) in self.slots.iter().zip(runs) {
            printer.only_if(slot.exists, |it| {
                it.write(to.array, to.start + slot.place, run)
            });
        }
    }
}
