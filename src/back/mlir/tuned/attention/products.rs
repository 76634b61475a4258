//! The two products of attention, for one tile of rows and one block of keys.
//!
//! Many rows meet keys and values that were copied into panels. Few read them where they lie, once
//! for all the rows of a tile, and memory sets their pace.

use super::emitter::{Emitter, Span, Tile};
use super::lanes;
use crate::back::mlir::scalar::Value;
use crate::back::schedule::{Array, Attention, Blocking};
use crate::loops::SymInt;

impl Emitter<'_> {
    /// Copies the `count` keys and values from `first` on into panels.
    pub(super) fn copy_block(&mut self, first: SymInt, count: SymInt) {
        let Attention {
            keys,
            values,
            depth,
            column,
            ..
        } = *self.attention;
        let (blocking, lanes, panel) = (self.blocking, self.blocking.lanes, self.blocking.panel());
        self.each([0.into(), count.ceil_div(panel) * 2], |this, vector| {
            // The last panel repeats the last key.
            let key = |lane: i64| this.settled(first + (vector * lanes + lane).min(count - 1));
            let places: Vec<SymInt> = (0..lanes).map(key).collect();
            let start = vector / 2 * panel * blocking.depth + vector % 2 * lanes;
            for position in 0..blocking.depth / lanes {
                let read = |&key: &SymInt| this.operand(this.at_key(keys, key), depth, position);
                let square = places.iter().map(read).collect();
                let square = this.printer.code.transpose(square);
                for (step, value) in (position * lanes..).zip(square) {
                    this.write(Array::Keys, start + step * panel, value);
                }
            }
        });
        self.each([0.into(), count], |this, key| {
            for position in 0..blocking.columns / lanes {
                let value = this.operand(this.at_key(values, first + key), column, position);
                let start = (key + position / 2 * blocking.keys) * panel;
                this.write(Array::Values, start + position % 2 * lanes, value);
            }
        });
    }

    /// Sums `left(step, row) * right(step, vector)` over the steps of `span`, in registers.
    fn multiply(
        &mut self,
        (span, unrolled): (Span, i64),
        vectors: usize,
        left: impl Fn(&mut Self, SymInt, i64) -> Value,
        right: impl Fn(&mut Self, SymInt) -> Vec<Value>,
    ) -> Vec<Value> {
        let mut sums = vec![self.filled(0.0); self.height() as usize * vectors];
        let turns = self.settled((span[1] - span[0]) / unrolled);
        let loops = [
            (span[0], turns, unrolled),
            (
                span[0] + turns * unrolled,
                (span[1] - span[0]) % unrolled,
                1,
            ),
        ];
        for (start, turns, steps) in loops.into_iter().filter(|it| !it.1.is(0)) {
            sums = self.repeat([0.into(), turns], &sums, |this, turn, mut sums| {
                for step in (0..steps).map(|copy| start + turn * steps + copy) {
                    let columns = right(this, step);
                    for (row, sums) in (0..).zip(sums.chunks_mut(vectors)) {
                        let row = left(this, step, row);
                        for (sum, &column) in sums.iter_mut().zip(&columns) {
                            *sum = this.printer.code.multiply_add([row, column, *sum]);
                        }
                    }
                }
                sums
            });
        }
        sums
    }

    /// Writes the rows of a register tile, `stride` apart.
    fn write_tile(&mut self, array: Array, start: SymInt, stride: i64, sums: &[Value]) {
        for (row, sums) in (0..).zip(sums.chunks(sums.len() / self.height() as usize)) {
            for (vector, &sum) in (0..).zip(sums) {
                self.write(
                    array,
                    start + row * stride + vector * self.blocking.lanes,
                    sum,
                );
            }
        }
    }

    fn read_panel(&mut self, array: Array, line: SymInt) -> Vec<Value> {
        let (start, lanes) = (line * self.blocking.panel(), self.blocking.lanes);
        vec![self.read(array, start), self.read(array, start + lanes)]
    }

    /// Fills the tile's scores with the products of queries and keys.
    pub(super) fn score(&mut self, tile: Tile) {
        if self.is_few {
            return self.score_few(tile);
        }
        let (Blocking { depth, keys, .. }, width) = (self.blocking, self.blocking.panel());
        let panels = [tile.keys[0] / width, tile.keys[1].ceil_div(width)];
        self.each(panels, |this, panel| {
            let sums = this.multiply(
                ([0.into(), this.attention.depth.extent], 4),
                2,
                |this, step, row| {
                    this.read_one(Array::Queries, (tile.rows[0] + row) * depth + step)
                },
                |this, step| this.read_panel(Array::Keys, panel * depth + step),
            );
            this.write_tile(Array::Scores, panel * width, keys, &sums);
        });
    }

    /// Vectors run along each key, and a square of them is then summed to one vector of scores.
    fn score_few(&mut self, tile: Tile) {
        let (attention, blocking, lanes) = (self.attention, self.blocking, self.blocking.lanes);
        self.each(tile.keys, |this, own| {
            let key = tile.first + own;
            // Memory works on the values now, and on the next keys while those are weighed.
            this.prefetch(this.at_key(attention.values, key), attention.column, [0, 1]);
            let mut sums = vec![this.filled(0.0); this.height() as usize];
            for position in 0..blocking.depth / lanes {
                let key = this.operand(this.at_key(attention.keys, key), attention.depth, position);
                for (row, sum) in (0..).zip(&mut sums) {
                    let start = (tile.rows[0] + row) * blocking.depth;
                    let query = this.read(Array::Queries, start + position * lanes);
                    *sum = this.printer.code.multiply_add([query, key, *sum]);
                }
            }
            this.write_tile(Array::Products, own * lanes, blocking.keys * lanes, &sums);
        });
        let vectors = [tile.keys[0] / lanes, tile.keys[1].ceil_div(lanes)];
        self.each([0.into(), tile.rows[1] - tile.rows[0]], |this, row| {
            this.each(vectors, |this, vector| {
                let start = row * blocking.keys + vector * lanes;
                let read = |key: i64| this.read(Array::Products, (start + key) * lanes);
                let square = (0..lanes).map(read).collect();
                let sums = lanes::sums(&mut this.printer.code, square);
                this.write(Array::Scores, start, sums);
            });
        });
    }

    /// Multiplies the tile's weights by the values.
    pub(super) fn weigh(&mut self, tile: Tile) {
        let (attention, blocking, lanes) = (self.attention, self.blocking, self.blocking.lanes);
        let weight = |this: &mut Self, key: SymInt, row: i64| {
            this.read_one(Array::Scores, key + row * blocking.keys)
        };
        if !self.is_few {
            let width = blocking.panel();
            return self.each(
                [0, blocking.columns / width].map(SymInt::from),
                |this, panel| {
                    let values = |this: &mut Self, key| {
                        this.read_panel(Array::Values, panel * blocking.keys + key)
                    };
                    let sums = this.multiply((tile.keys, 4), 2, weight, values);
                    this.write_tile(Array::Weighted, panel * width, blocking.columns, &sums);
                },
            );
        }
        let positions: Vec<i64> = (0..blocking.columns / lanes).collect();
        let passes = positions
            .len()
            .div_ceil((blocking.sums / self.height()).min(8) as usize);
        for (number, pass) in positions
            .chunks(positions.len().div_ceil(passes))
            .enumerate()
        {
            let values = |this: &mut Self, own: SymInt| {
                let next = this.settled((tile.first + tile.keys[1] + own).min(tile.last));
                this.prefetch(
                    this.at_key(attention.keys, next),
                    attention.depth,
                    [number, passes],
                );
                let values = this.at_key(attention.values, tile.first + own);
                let read = |&position: &i64| this.operand(values, attention.column, position);
                pass.iter().map(read).collect()
            };
            let sums = self.multiply((tile.keys, 1), pass.len(), weight, values);
            self.write_tile(
                Array::Weighted,
                (pass[0] * lanes).into(),
                blocking.columns,
                &sums,
            );
        }
    }

    /// A tile multiplies hidden values by zero, which shows as a NaN if one is not finite. This
    /// sums its `row` again without them, and rounds as the tile does.
    pub(super) fn weigh_visible(&mut self, tile: Tile, row: SymInt) {
        let (attention, blocking, lanes) = (self.attention, self.blocking, self.blocking.lanes);
        let positions = 0..blocking.columns / lanes;
        let place = |position: i64| row * blocking.columns + position * lanes;
        for position in positions.clone() {
            let zeros = self.filled(0.0);
            self.write(Array::Weighted, place(position), zeros);
        }
        let is_hidden = self.at_row(attention.is_hidden, tile.base + tile.rows[0] + row);
        self.each(tile.keys, |this, own| {
            this.only_if(!this.at_key(is_hidden, tile.first + own), |this| {
                let weight = this.read_one(Array::Scores, row * blocking.keys + own);
                let values = this.at_key(attention.values, tile.first + own);
                for position in positions {
                    let value = this.operand(values, attention.column, position);
                    let sum = this.read(Array::Weighted, place(position));
                    let sum = this.printer.code.multiply_add([weight, value, sum]);
                    this.write(Array::Weighted, place(position), sum);
                }
            });
        });
    }
}
