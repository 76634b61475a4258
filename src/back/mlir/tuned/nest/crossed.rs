//! A kernel whose lanes lie across the rows of some of its operands.
//!
//! It runs block by block. Those operands are transposed onto the stack before a block, and such
//! results from the stack after it, so that all memory is read and written in whole vectors.

use super::{Printer, Vectors, evaluate, lane_count, place, point, step, store};
use crate::back::mlir::scalar::{Name, Type, Value};
use crate::back::mlir::tuned::memory::stored;
use crate::back::schedule::{Kernel, Settings, crossing};
use crate::loops::{Dims, Load, Rewriter, SymInt, Variable};

/// The side of a block.
const SIDE: i64 = 64;
/// The side of a square that is transposed in registers.
const SQUARE: i64 = 8;

/// The part of a loop that a block covers.
#[derive(Clone, Copy)]
struct Span {
    variable: Variable,
    start: SymInt,
    length: SymInt,
    /// Whether the length is sure to be a multiple of a square's side.
    is_even: bool,
}

impl Span {
    fn of(variable: Variable, block: Variable) -> Self {
        let start = block.index() * SIDE;
        Self {
            variable,
            start,
            length: (variable.extent - start).min(SIDE),
            is_even: (variable.extent % SQUARE).is(0),
        }
    }

    fn range(self, printer: &mut Printer) -> [Value; 2] {
        [self.start, self.start + self.length].map(|at| printer.index(at))
    }
}

struct Block {
    /// The loop of the lanes, and the one along which the accesses are contiguous.
    spans: [Span; 2],
    /// Each access, its place on the stack, and whether it is a store's.
    copies: Vec<(Load, Load, bool)>,
    /// The number of the first variable that is free for the copies' loops.
    spare: u32,
}

/// Returns the number of tasks.
pub(super) fn emit(
    printer: &mut Printer,
    kernel: &Kernel,
    cross: Variable,
    settings: Settings,
    range: [Value; 2],
) -> SymInt {
    let (&column, outer) = kernel.fold.axes.split_last().expect("it has lanes");
    let rows = kernel.fresh_variable(2, cross.extent.ceil_div(SIDE));
    let mut inner = kernel.clone();
    if outer.contains(&cross) {
        let columns = kernel.fresh_variable(3, column.extent.ceil_div(SIDE));
        let spans = [Span::of(column, columns), Span::of(cross, rows)];
        let block = Block::new(printer, &mut inner, spans, SIDE);
        let vectors = Vectors::split(&mut inner, column, settings);
        let others = outer.iter().copied().filter(|&axis| axis != cross);
        let tasks: Vec<Variable> = others.chain([rows, columns]).collect();
        return printer.each_task(&tasks, range, false.into(), |printer| {
            block.copy(printer, false);
            let range = spans[1].range(printer);
            printer.each(cross, range, |printer| {
                let range = vectors.range(Some((columns, SIDE / vectors.lanes as i64)));
                vectors.each(printer, range, |printer| {
                    point(printer, &inner, vectors.lanes)
                });
            });
            block.copy(printer, true);
        });
    }

    // A task is one vector of rows. The last moves back to fit, and stores a few values again.
    let mut lanes = lane_count(kernel, column.extent, settings).min(2 * settings.lanes() as usize);
    while !column.extent.is_at_least(lanes) {
        lanes /= 2;
    }
    let vector = kernel.fresh_variable(0, column.extent.ceil_div(lanes));
    let lane = kernel.fresh_variable(1, lanes.into());
    let columns = Span {
        variable: column,
        start: (vector.index() * lanes).min(column.extent - lanes),
        length: lanes.into(),
        is_even: lanes as i64 % SQUARE == 0,
    };
    let block = Block::new(
        printer,
        &mut inner,
        [columns, Span::of(cross, rows)],
        lanes as i64,
    );
    place(&mut inner, column, columns.start + lane.index());
    printer.each_task(
        &[outer, &[vector]].concat(),
        range,
        false.into(),
        |printer| {
            printer.vectorise(lane, lanes);
            let first = evaluate(printer, &inner.fold.initial, lanes);
            let results = printer.repeat_all(rows, &first, |printer, running| {
                block.copy(printer, false);
                let range = block.spans[1].range(printer);
                let next = printer.repeat(cross, range, &running, |printer, running| {
                    step(printer, &inner, &running, lanes)
                });
                block.copy(printer, true);
                next
            });
            if !inner.stores_each_step {
                store(printer, &inner.stores, &results);
            }
        },
    )
}

impl Block {
    /// Has `kernel` find its crossing accesses on the stack, in rows of `width`.
    fn new(printer: &mut Printer, kernel: &mut Kernel, spans: [Span; 2], width: i64) -> Self {
        let [column, row] = spans.map(|span| span.variable.index() - span.start);
        let (mut copies, mut rewriter) = (Vec::new(), Rewriter::new());
        for access in crossing(kernel, spans[1].variable) {
            let staged = Load {
                tensor: printer.stack_buffer(SIDE * width, access.dtype),
                index: [row * width + column].into(),
                ..access
            };
            rewriter = rewriter.with_element(access.element(), staged.element());
            let is_store = kernel.stores.iter().any(|store| store.target() == access);
            copies.push((access, staged, is_store));
        }
        kernel.rewrite(rewriter);
        let spare = kernel.fresh_variable(4, 1.into()).number;
        Self {
            spans,
            copies,
            spare,
        }
    }

    /// Copies the block's results from the stack, or else its operands onto it.
    fn copy(&self, printer: &mut Printer, stores: bool) {
        let variable = |spare: u32, extent: i64| Variable {
            number: self.spare + spare,
            extent: extent.into(),
        };
        let squares = [0, 1].map(|spare| variable(spare, SIDE / SQUARE));
        let points = [2, 3].map(|spare| variable(spare, SQUARE));
        let rest = [0, 1].map(|side| self.spans[side].length - squares[side].index() * SQUARE);
        let fits = |side: usize| rest[side].at_least(SQUARE) | self.spans[side].is_even;
        let is_whole = fits(0) & fits(1);
        let pointer = |printer: &mut Printer, load: Load, point: [SymInt; 2]| -> Name {
            let at =
                |side: usize| self.spans[side].start + squares[side].index() * SQUARE + point[side];
            let position = Rewriter::new()
                .with_variables(
                    &self.spans.map(|span| span.variable),
                    Dims::from([at(0), at(1)]),
                )
                .index(load.index[0]);
            let base = printer.memory.pointers[&load.tensor];
            printer
                .memory
                .pointer(&mut printer.code, base, position, load.dtype)
        };
        for &(access, staged, _) in self.copies.iter().filter(|copy| copy.2 == stores) {
            let (dtype, lanes) = (stored(access.dtype), SQUARE as usize);
            let [from, to] = if stores {
                [staged, access]
            } else {
                [access, staged]
            };
            // Where a vector of a square starts: in memory it is a row, and on the stack a column.
            let start = |load: Load, line: i64| match load == access {
                true => [line.into(), 0.into()],
                false => [0.into(), line.into()],
            };
            let counts = self.spans.map(|span| span.length.ceil_div(SQUARE));
            both(printer, squares, counts, |printer| {
                printer.only_if(is_whole, |printer| {
                    let read = |line: i64| {
                        let source = pointer(printer, from, start(from, line));
                        printer.code.read(source, Type { dtype, lanes })
                    };
                    let lines = (0..SQUARE).map(read).collect();
                    for (line, value) in (0..).zip(printer.code.transpose(lines)) {
                        let target = pointer(printer, to, start(to, line));
                        printer.code.write(value, target);
                    }
                });
                printer.only_if(!is_whole, |printer| {
                    both(
                        printer,
                        points,
                        rest.map(|rest| rest.min(SQUARE)),
                        |printer| {
                            let [source, target] = [from, to]
                                .map(|load| pointer(printer, load, points.map(Variable::index)));
                            let value = printer.code.read(source, dtype.into());
                            printer.code.write(value, target);
                        },
                    );
                });
            });
        }
    }
}

/// Two nested loops from zero.
fn both(
    printer: &mut Printer,
    variables: [Variable; 2],
    counts: [SymInt; 2],
    body: impl FnOnce(&mut Printer),
) {
    let [outer, inner] = counts.map(|count| [printer.index(0), printer.index(count)]);
    printer.each(variables[0], outer, |printer| {
        printer.each(variables[1], inner, body)
    });
}
