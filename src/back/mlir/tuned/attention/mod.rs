//! The attention kernel, with an online softmax.
//!
//! A task is some rows against one part of the keys that they see. It takes those keys a block at a
//! time, and keeps for each row the highest score so far, and sums that are relative to it.

mod emitter;
mod lanes;
mod products;

use opsmith_runtime::DType::F32;

use self::emitter::{Emitter, Span, Tile};
use super::printer::Printer;
use crate::back::mlir::scalar::Value;
use crate::back::schedule::{Array, Attention, Blocking, MIN_PART, Store, shift};
use crate::loops::{BinaryOp, Dims, Element, Predicate, SymInt};

/// Returns the number of tasks.
pub(super) fn emit(
    printer: Printer,
    attention: &Attention,
    range: [Value; 2],
) -> (Printer, SymInt) {
    let mut emitter = Emitter::new(printer, attention);
    let (count, blocking) = (attention.row.extent, attention.blocking);
    let blocks = count.ceil_div(blocking.rows);
    let loops = [&attention.batch[..], &[attention.part]].concat();
    let extents = Dims::of_extents(&loops).then([blocks]);
    let range = range.map(|end| emitter.named(end));
    emitter.each(range, |this, task| {
        let point = extents.unflatten(task);
        for (&variable, index) in loops.iter().zip(point) {
            this.printer.bind(variable, index);
        }
        // The blocks have nearly the same count of whole tiles.
        let height = blocking.heights[1];
        let length = this.settled(count.ceil_div(height).ceil_div(blocks.max(1)) * height);
        let base = this.settled(point.at(-1) * length);
        let rows = this.settled((count - base).clamp(0, length));
        let is_few = count.at_most(blocking.few_rows);
        for (applies, is_few) in [(is_few, true), (!is_few, false)] {
            this.is_few = is_few;
            this.only_if(applies, |this| this.task(base, rows));
        }
    });
    (emitter.printer, extents.product())
}

impl Emitter<'_> {
    /// From the first key that matters to any of `rows` until after the last. It may be reversed.
    fn keys_of(&mut self, rows: Span) -> Span {
        let none = [self.attention.key.extent, 0.into()].map(|it| self.printer.index(it));
        let ends = self.repeat(rows, &none, |this, row, so_far| {
            let ends =
                (this.attention.range).map(|end| this.printer.element(this.at_row(end, row)));
            let code = &mut this.printer.code;
            vec![
                code.binary(BinaryOp::Min, so_far[0], ends[0]),
                code.binary(BinaryOp::Max, so_far[1], ends[1]),
            ]
        });
        [self.named(ends[0]), self.named(ends[1])]
    }

    /// For `rows` rows from `base` on.
    fn task(&mut self, base: SymInt, rows: SymInt) {
        let (part, blocking, height) = (self.attention.part, self.blocking, self.height());
        let tiles = self.settled(rows.ceil_div(height));
        self.start(base, rows, tiles * height);
        let [first, end] = self.keys_of([base, base + rows]);
        let share = (end - first).max(0).ceil_div(part.extent).max(MIN_PART);
        let share = self.settled(share.ceil_div(blocking.lanes) * blocking.lanes);
        let begin = self.settled(first + part.index() * share);
        let length = self.settled((end - begin).clamp(0, share));
        self.each([0.into(), length.ceil_div(blocking.keys)], |this, block| {
            let first = this.settled(begin + block * blocking.keys);
            let count = this.settled((length - block * blocking.keys).min(blocking.keys));
            if !this.is_few {
                this.copy_block(first, count);
            }
            this.each([0.into(), tiles], |this, tile| {
                let own = [tile * height, this.settled(((tile + 1) * height).min(rows))];
                let seen = this.keys_of(own.map(|row| base + row));
                let [from, until] = seen.map(|key| this.settled((key - first).clamp(0, count)));
                let panel = blocking.panel();
                let tile = Tile {
                    base,
                    rows: own,
                    first,
                    keys: [this.settled(from / panel) * panel, until],
                    last: end - 1,
                };
                this.only_if(from.less(until), |this| this.tile(tile));
            });
        });
        self.each([0.into(), rows], |this, row| this.finish(base, row));
    }

    /// Copies the queries, of which the last fills the last tile, and clears the sums.
    fn start(&mut self, base: SymInt, rows: SymInt, padded: SymInt) {
        let (attention, blocking, lanes) = (self.attention, self.blocking, self.blocking.lanes);
        self.each([0.into(), padded], |this, row| {
            let source = this.settled(base + row.min(rows - 1));
            let query = this.at_row(attention.queries, source);
            for position in 0..blocking.depth / lanes {
                let value = this.operand(query, attention.depth, position);
                this.write(
                    Array::Queries,
                    row * blocking.depth + position * lanes,
                    value,
                );
            }
            let [zeros, lowest] = [0.0, f64::NEG_INFINITY].map(|it| this.filled(it));
            for column in (0..blocking.columns).step_by(lanes as usize) {
                this.write(Array::Totals, row * blocking.columns + column, zeros);
            }
            this.write(Array::Peaks, row * lanes, lowest);
            this.write(Array::Sums, row * lanes, zeros);
        });
    }

    fn tile(&mut self, tile: Tile) {
        let rows = [0.into(), tile.rows[1] - tile.rows[0]];
        self.score(tile);
        self.each(rows, |this, row| this.find_peak(tile, row));
        self.each(rows, |this, row| this.exponentiate(tile, row));
        self.weigh(tile);
        self.each(rows, |this, row| this.accumulate(tile, row));
    }

    /// Makes scores of the products in the tile's `row`, and raises its peak to them.
    fn find_peak(&mut self, tile: Tile, row: SymInt) {
        let (attention, Blocking { lanes, keys, .. }) = (self.attention, self.blocking);
        let (own, until) = (tile.rows[0] + row, tile.keys[1]);
        let source = self.settled(tile.base + own);
        let formula = self.at_row(attention.score, source);
        let raise = |this: &mut Self, vector: SymInt, peak: Value, count: Option<SymInt>| {
            let formula = this.in_lanes(formula, attention.key, tile.first + vector * lanes);
            let product = [this.read(Array::Scores, row * keys + vector * lanes)];
            let score = match count {
                Some(count) => this.apply_partly(formula, &product, count, f64::NEG_INFINITY),
                None => this.apply(formula, &product),
            };
            this.write(Array::Scores, row * keys + vector * lanes, score);
            // A NaN is passed over here, and shows in the sum.
            let is_higher = this.printer.code.compare(Predicate::Less, peak, score);
            vec![this.printer.code.select(is_higher, score, peak)]
        };
        let before = self.read(Array::Peaks, own * lanes);
        let peak = self.repeat(
            [tile.keys[0] / lanes, until / lanes],
            &[before],
            |this, vector, peak| raise(this, vector, peak[0], None),
        );
        let peak = self.repeat(
            [until / lanes, until.ceil_div(lanes)],
            &peak,
            |this, vector, peak| raise(this, vector, peak[0], Some(until % lanes)),
        );
        let peak = lanes::combined(&mut self.printer.code, BinaryOp::Max, peak[0]);
        self.write(Array::Peaks, own * lanes, peak);
        let shrinking = self.weight(before, peak);
        self.write(Array::Shrinking, row * lanes, shrinking);
    }

    fn weight(&mut self, score: Value, peak: Value) -> Value {
        let [own, highest] = [0, 1].map(|position| Element::accumulator(F32, position));
        let lowered = self.apply(own - shift(highest), &[score, peak]);
        self.apply(self.attention.exponential, &[lowered])
    }

    /// Makes weights of the scores in the tile's `row`, and adds them to its sum.
    fn exponentiate(&mut self, tile: Tile, row: SymInt) {
        let (Blocking { lanes, keys, .. }, own) = (self.blocking, tile.rows[0] + row);
        let peak = self.read(Array::Peaks, own * lanes);
        let sum = self.read(Array::Sums, own * lanes);
        let shrinking = self.read(Array::Shrinking, row * lanes);
        let sum = self.printer.code.binary(BinaryOp::Multiply, sum, shrinking);
        let vectors = [tile.keys[0] / lanes, tile.keys[1].ceil_div(lanes)];
        let sum = self.repeat(vectors, &[sum], |this, vector, sum| {
            let score = this.read(Array::Scores, row * keys + vector * lanes);
            let weight = this.weight(score, peak);
            this.write(Array::Scores, row * keys + vector * lanes, weight);
            vec![this.printer.code.binary(BinaryOp::Add, sum[0], weight)]
        });
        self.write(Array::Sums, own * lanes, sum[0]);
    }

    /// Adds the weighted values of the tile's `row` to its totals.
    fn accumulate(&mut self, tile: Tile, row: SymInt) {
        let Blocking { lanes, columns, .. } = self.blocking;
        let starts = (0..columns).step_by(lanes as usize);
        if self.attention.is_hidden.as_bool() != Some(false) {
            let mut all = self.filled(0.0);
            for column in starts.clone() {
                let weighted = self.read(Array::Weighted, row * columns + column);
                all = self.printer.code.binary(BinaryOp::Add, all, weighted);
            }
            let is_nan = self.printer.code.compare(Predicate::NotEqual, all, all);
            let is_spoiled = self.printer.code.any(is_nan);
            self.branch(is_spoiled, |this| this.weigh_visible(tile, row));
        }
        let shrinking = self.read(Array::Shrinking, row * lanes);
        for column in starts {
            let place = (tile.rows[0] + row) * columns + column;
            let weighted = self.read(Array::Weighted, row * columns + column);
            let total = self.read(Array::Totals, place);
            let total = self.printer.code.multiply_add([total, shrinking, weighted]);
            self.write(Array::Totals, place, total);
        }
    }

    fn finish(&mut self, base: SymInt, row: SymInt) {
        let (attention, Blocking { lanes, columns, .. }) = (self.attention, self.blocking);
        let source = self.settled(base + row);
        let [peaks, sums, weighted] = attention.results.map(|it| self.at_row(it, source));
        let sum = self.read(Array::Sums, row * lanes);
        let sum = lanes::combined(&mut self.printer.code, BinaryOp::Add, sum);
        self.write(Array::Sums, row * lanes, sum);
        let [peak, sum] = [Array::Peaks, Array::Sums].map(|it| self.read_one(it, row * lanes));
        let Printer { code, memory } = &mut self.printer;
        let is_nan = code.compare(Predicate::NotEqual, sum, sum);
        let peak = code.select(is_nan, sum, peak);
        for (target, value) in [(peaks, peak), (sums, sum)] {
            let target = target.as_load().expect("a result is a place");
            let place = memory.pointer(code, memory.pointers[&target.tensor], target.index[0], F32);
            code.write(value, place);
        }
        for column in (0..columns).step_by(lanes as usize) {
            let rest = attention.column.extent - column;
            if rest.is_at_most(0) {
                break;
            }
            let target = self.in_lanes(weighted, attention.column, column.into());
            let target = target.as_load().expect("a result is a place");
            let store = Store::new(target.tensor, target.index, Element::accumulator(F32, 0));
            let total = [self.read(Array::Totals, row * columns + column)];
            let write = |printer: &mut Printer| super::nest::store(printer, &[store], &total);
            match rest.is_at_least(lanes) {
                true => write(&mut self.printer),
                false => (self.printer).partial(lanes as usize, rest, |printer, _| write(printer)),
            }
        }
    }
}
