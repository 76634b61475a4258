//! The sums of one tile: of floats, of integers a word at a time, or of integers in scaled blocks.

use opsmith_runtime::DType::{self, F32, I16, I32, U8};

use super::Emitter;
use crate::back::mlir::scalar::{Code, Name, Type, Value, list};
use crate::back::mlir::tuned::printer::Printer;
use crate::back::schedule::{Words, column_loads, estimate, mentions, separate};
use crate::loops::{Atom, Dims, Element, Load, Rewriter, SymInt, Variable};

/// Each turn of the innermost loop fetches `step` more bytes of the next panel, in `lines` requests.
#[derive(Clone, Copy)]
pub(super) struct Prefetch {
    next_panel: Name,
    step: Value,
    lines: i64,
}

/// Where a load starts, at one row and panel, and its offset along the steps.
#[derive(Clone, Copy)]
struct Operand {
    start: Name,
    along: SymInt,
    dtype: DType,
}

/// A formula of what the panels hold, with an accumulator in the place of each of their loads.
struct Decoded {
    value: Element,
    /// For each of the tile's panels.
    loads: Vec<Vec<Operand>>,
}

/// The innermost step, and the variable that counts its unrolled turns.
type TurnBody<'a> = &'a dyn Fn(&mut Printer, Variable, Variable, Vec<Value>) -> Vec<Value>;

fn reinterpreted(code: &mut Code, value: Value, ty: Type) -> Value {
    code.pure(ty, format!("llvm.bitcast {value} : {} to {ty}", value.ty))
}

fn intrinsic(code: &mut Code, name: &str, operands: &[Value], ty: Type) -> Value {
    let (values, types) = (list(operands), list(operands.iter().map(|it| it.ty)));
    code.pure(
        ty,
        format!("llvm.call_intrinsic \"{name}\"({values}) : ({types}) -> {ty}"),
    )
}

impl Words {
    /// `sum` plus the products of the words of `row` and `column`.
    pub(crate) fn add_products(
        self,
        code: &mut Code,
        sum: Value,
        row: Value,
        column: Value,
    ) -> Value {
        let [a, b] = if column.ty.dtype == U8 {
            [column, row]
        } else {
            [row, column]
        };
        let name = match self.dot.pairs {
            None => return intrinsic(code, self.dot.intrinsic, &[sum, a, b], sum.ty),
            Some(pairs) if self.is_paired() => pairs,
            Some(_) => self.dot.intrinsic,
        };
        let products = intrinsic(code, name, &[a, b], sum.ty);
        code.simple("arith.addi", sum, products)
    }
}

impl Emitter<'_> {
    fn factors(&self) -> [Element; 2] {
        self.kernel.factors().expect("only contractions are tiled")
    }

    /// How many steps one instruction takes.
    fn group(&self) -> i64 {
        self.shape.words.map_or(1, Words::group)
    }

    /// How many steps one turn of the innermost loop takes.
    pub(super) fn turn_length(&self) -> i64 {
        let Some(&step) = self.kernel.fold.steps.last() else {
            return 1;
        };
        let (group, right) = (self.group(), self.factors()[1]);
        // Two words that share their bytes go together, so that each knows its half.
        let has_nibbles = right
            .uses()
            .atoms
            .contains(&Atom::FloorDiv(step.index(), (2 * group).into()));
        // With an addition for each product, more turns at once would spill.
        let is_tight = self
            .shape
            .words
            .is_some_and(|words| words.dot.pairs.is_some())
            && self.shape.rows > 2;
        let choices: &[i64] = match (is_tight, has_nibbles) {
            (true, true) => &[2],
            (true, false) => &[1],
            (false, true) => &[4, 2],
            (false, false) => &[4, 3, 2, 5, 7],
        };
        let divides = |&&words: &&i64| (step.extent % (words * group)).is(0);
        choices.iter().find(divides).unwrap_or(&1) * group
    }

    fn operand(&self, printer: &mut Printer, load: Load, row: SymInt, panel: SymInt) -> Operand {
        let (fold, dtype) = (&self.kernel.fold, load.dtype);
        let (outer, along) =
            separate(load.index[0], &fold.axes, &fold.steps).expect("the schedule checked it");
        let at = Dims::from([row, panel * (self.shape.columns / self.shape.panels)]);
        let start = Rewriter::new()
            .with_variables(&[self.row, self.column], at)
            .index(outer);
        // Rows at a fixed distance share one register.
        let (base, distance) = (printer.memory.pointers[&load.tensor], start.offset());
        let start = printer.index(start - distance);
        let start = printer.hidden(start);
        let start = printer.code.advance(base, start, dtype);
        let start = printer.code.advance_by(start, distance, dtype);
        Operand {
            start,
            along,
            dtype,
        }
    }

    fn decoded(&self, printer: &mut Printer, value: Element) -> Decoded {
        let loads = column_loads(value, &[self.column]);
        let mut rewriter = Rewriter::new();
        for (position, load) in loads.iter().enumerate() {
            let unknown = Element::accumulator(load.dtype, position);
            rewriter = rewriter.with_element(load.element(), unknown);
        }
        let (count, width) = (self.shape.panels, self.shape.columns / self.shape.panels);
        // A last tile with too few panels repeats one.
        let last = self.column.extent.ceil_div(width) - 1;
        let operands = |offset: i64| {
            let panel = match self.panel.index() * count + offset {
                panel if ((last + 1) % count).is(0) => panel,
                panel => panel.min(last),
            };
            let operand = |&load: &Load| self.operand(printer, load, 0.into(), panel);
            loads.iter().map(operand).collect()
        };
        Decoded {
            value: rewriter.element(value),
            loads: (0..count).map(operands).collect(),
        }
    }

    /// `decoded` for each vector of columns, with `group` values a column, at the point `at`.
    fn columns(
        &self,
        printer: &mut Printer,
        decoded: &Decoded,
        at: &mut Rewriter<'_>,
        group: i64,
    ) -> Vec<Value> {
        let (lanes, value) = (
            self.vector.lanes * group as usize,
            at.element(decoded.value),
        );
        let each = (self.vectors() / self.shape.panels) as usize;
        let vector = |position: usize| {
            let read = |&Operand {
                            start,
                            along,
                            dtype,
                        }: &Operand| {
                let (offset, code) = (at.index(along) + position % each * lanes, &mut printer.code);
                let pointer = printer.memory.pointer(code, start, offset, dtype);
                match self
                    .column
                    .extent
                    .as_constant()
                    .filter(|_| self.shape.masks_columns)
                {
                    Some(columns) => {
                        let count = columns - (position * lanes) as i64;
                        code.read_first(pointer, Type { dtype, lanes }, count)
                    }
                    None => code.read(pointer, Type { dtype, lanes }),
                }
            };
            let loaded: Vec<Value> = decoded.loads[position / each].iter().map(read).collect();
            printer.scoped(|printer| {
                printer.bind_accumulators(&loaded);
                let value = printer.element(value);
                printer.code.splat(value, lanes)
            })
        };
        (0..self.vectors() as usize).map(vector).collect()
    }

    /// Shares the next panel out among the `tiles` of this task, of which `typical` are expected.
    pub(super) fn prefetch(
        &self,
        printer: &mut Printer,
        tiles: SymInt,
        typical: i64,
    ) -> Option<Prefetch> {
        let step = *self.kernel.fold.steps.last()?;
        let loads = column_loads(self.factors()[1], &[self.column]);
        let load = loads
            .into_iter()
            .find(|load| mentions(load.element(), step))?;
        let next = self.operand(printer, load, 0.into(), self.panel.index() + 1);
        let along = |at: i64| {
            Rewriter::new()
                .with_variables(&[step], [at].into())
                .index(next.along)
        };
        let bytes = estimate(along(self.turn_length()) - along(0)) * load.dtype.size() as i64;
        Some(Prefetch {
            next_panel: next.start,
            step: printer.index(SymInt::from(bytes).ceil_div(tiles.max(1))),
            lines: (bytes / typical.max(1) + 63) / 64,
        })
    }

    /// How many bytes of the next panel so many `tiles` fetch.
    pub(super) fn fetched_by(
        &self,
        printer: &mut Printer,
        prefetch: Option<Prefetch>,
        tiles: SymInt,
    ) -> Value {
        let Some(prefetch) = prefetch else {
            return printer.index(0);
        };
        let turns = Dims::of_extents(&self.kernel.fold.steps).product() / self.turn_length();
        let turns = printer.index(turns * tiles);
        printer.code.simple("arith.muli", turns, prefetch.step)
    }

    /// The sums of one tile, row by row, and last how many bytes of the next panel have been fetched.
    pub(super) fn sum(
        &self,
        printer: &mut Printer,
        height: i64,
        overhangs: bool,
        prefetch: Option<Prefetch>,
        fetched: Value,
    ) -> Vec<Value> {
        let ([left, right], words, group) = (self.factors(), self.shape.words, self.group());
        let row = |offset: i64| match self.first.index() + offset {
            row if overhangs => row.min(self.row.extent - 1),
            row => row,
        };
        let rows: Vec<SymInt> = (0..height).map(row).collect();
        let left = left.uses().loads[0];
        let start = |&row: &SymInt| self.operand(printer, left, row, 0.into());
        let starts: Vec<Operand> = rows.iter().map(start).collect();
        let right = self.decoded(printer, words.map_or(right, |it| right.to(it.operands[1])));
        let turn = |printer: &mut Printer, step, turn: Variable, mut running: Vec<Value>| {
            if let (Some(prefetch), Some(fetched)) = (prefetch, running.last_mut()) {
                let place = printer.code.advance(prefetch.next_panel, *fetched, U8);
                for line in 0..prefetch.lines {
                    let line = printer.code.advance_by(place, 64 * line, U8);
                    printer.code.prefetch(line, 2);
                }
                *fetched = printer.code.simple("arith.addi", *fetched, prefetch.step);
            }
            for copy in (0..self.turn_length()).step_by(group as usize) {
                let at = turn.index() * self.turn_length() + copy;
                let mut at = Rewriter::new().with_variables(&[step], [at].into());
                let columns = self.columns(printer, &right, &mut at, group);
                for (row, sums) in starts.iter().zip(running.chunks_mut(columns.len())) {
                    let row = self.broadcast(printer, *row, &mut at);
                    for (sum, &column) in sums.iter_mut().zip(&columns) {
                        *sum = match words {
                            Some(words) => words.add_products(&mut printer.code, *sum, row, column),
                            None if sum.ty.dtype == I32 => {
                                let product = printer.code.simple("arith.muli", row, column);
                                printer.code.simple("arith.addi", *sum, product)
                            }
                            None => printer.code.multiply_add([row, column, *sum]),
                        };
                    }
                }
            }
            running
        };
        let running = self.zeros(printer, self.vector, rows.len(), fetched);
        let steps = &self.kernel.fold.steps;
        match words.zip(self.kernel.blocked()) {
            None => self.steps(printer, steps, running, &turn),
            Some((words, blocked)) => {
                let parts = [blocked.offset, blocked.scale].map(|it| self.decoded(printer, it));
                printer.repeat_nest(&steps[..steps.len() - 1], running, &|printer, running| {
                    self.block(printer, words, &parts, &rows, running, &turn)
                })
            }
        }
    }

    fn zeros(&self, printer: &mut Printer, ty: Type, rows: usize, fetched: Value) -> Vec<Value> {
        let zero = printer.code.constant(ty, Default::default());
        [vec![zero; rows * self.vectors() as usize], vec![fetched]].concat()
    }

    /// One element of a row, or one word of it in every lane.
    fn broadcast(&self, printer: &mut Printer, row: Operand, at: &mut Rewriter<'_>) -> Value {
        let (code, dtype, lanes) = (&mut printer.code, row.dtype, self.group() as usize);
        let pointer = printer
            .memory
            .pointer(code, row.start, at.index(row.along), dtype);
        let value = code.read(pointer, Type { dtype, lanes });
        if lanes == 1 {
            return value;
        }
        let word = reinterpreted(code, value, I32.into());
        let (words, lanes) = (
            code.splat(word, self.vector.lanes),
            lanes * self.vector.lanes,
        );
        reinterpreted(code, words, Type { dtype, lanes })
    }

    /// Adds one block to the `running` floats: its integer sums, offset and scaled.
    fn block(
        &self,
        printer: &mut Printer,
        words: Words,
        parts: &[Decoded; 2],
        rows: &[SymInt],
        mut running: Vec<Value>,
        turn: TurnBody<'_>,
    ) -> Vec<Value> {
        let whole = self.vector.with(I32);
        let (dtype, lanes) = if words.is_paired() {
            (I16, 2 * whole.lanes)
        } else {
            (I32, whole.lanes)
        };
        let (count, steps) = (running.len() - 1, &self.kernel.fold.steps);
        let sums = self.zeros(printer, Type { dtype, lanes }, rows.len(), running[count]);
        let sums = self.steps(printer, &steps[steps.len() - 1..], sums, turn);
        running[count] = sums[count];
        let vectors = self.vectors() as usize;
        for (offset, &row) in rows.iter().enumerate() {
            let mut at = Rewriter::new().with_variables(&[self.row], [row].into());
            let [offsets, scales] = parts
                .each_ref()
                .map(|it| self.columns(printer, it, &mut at, 1));
            for vector in 0..vectors {
                let (code, position) = (&mut printer.code, offset * vectors + vector);
                let mut sum = sums[position];
                if words.is_paired() {
                    let ones = code.integer(sum.ty, 1);
                    sum = intrinsic(code, words.dot.intrinsic, &[sum, ones], whole);
                }
                let sum = code.simple("arith.addi", sum, offsets[vector]);
                let sum = code.cast(sum, F32);
                running[position] = code.multiply_add([sum, scales[vector], running[position]]);
            }
        }
        running
    }

    fn steps(
        &self,
        printer: &mut Printer,
        steps: &[Variable],
        running: Vec<Value>,
        body: TurnBody<'_>,
    ) -> Vec<Value> {
        let (&step, outer) = steps.split_last().expect("a tile has steps");
        let turn = self
            .kernel
            .fresh_variable(4, step.extent / self.turn_length());
        printer.repeat_nest(&[outer, &[turn]].concat(), running, &|printer, running| {
            body(printer, step, turn, running)
        })
    }
}
