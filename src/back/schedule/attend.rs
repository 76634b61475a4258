//! Attention as one step of a plan: scores, softmax and weighted sums, a block of keys at a time.

use std::sync::Arc;

use opsmith_runtime::DType::F32;

use crate::loops::{Element, Load, Origin, Rewriter, SymInt, TensorId, Uses, Variable};

/// For each row, and each part of the keys that it sees: the highest score, the sum of
/// `exp(score - highest)`, and the values weighted by those. Other kernels join the parts.
#[derive(Clone, Debug)]
pub(crate) struct Attention {
    /// The loops that keys or values move with. All rows of one point share them.
    pub batch: Vec<Variable>,
    pub part: Variable,
    pub row: Variable,
    pub key: Variable,
    /// Along a query and a key, and along a value. Both extents are static.
    pub depth: Variable,
    pub column: Variable,
    pub queries: Element,
    pub keys: Element,
    pub values: Element,
    /// Of accumulator 0, which is the product of a query and a key.
    pub score: Element,
    /// `exp` of accumulator 0.
    pub exponential: Element,
    /// Where a value adds nothing even if it is not finite.
    pub is_hidden: Element,
    /// The first key that matters to a row, and the one after the last. Both are from zero to the
    /// count of keys.
    pub range: [Element; 2],
    /// The three places that are written, as loads.
    pub results: [Element; 3],
    /// Of [`Blocking::length`] floats for each thread.
    pub scratch: TensorId,
    pub blocking: Blocking,
    pub origins: Vec<Arc<Origin>>,
}

/// How the work is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Blocking {
    pub lanes: i64,
    /// The most rows of a task, and the most keys of a block.
    pub rows: i64,
    pub keys: i64,
    /// Up to this many rows read keys and values where they lie. More repay a copy into panels.
    pub few_rows: i64,
    /// The rows of a register tile, for few and for many.
    pub heights: [i64; 2],
    /// How many running sums fit the registers.
    pub sums: i64,
    /// Those of the attention, in whole vectors and in whole panels.
    pub depth: i64,
    pub columns: i64,
}

/// The arrays in a thread's scratch memory.
#[derive(Clone, Copy)]
pub(crate) enum Array {
    /// For each row of a task: its query, its weighted values so far, its highest score so far in
    /// every lane, and lanes that add up to its sum.
    Queries,
    Totals,
    Peaks,
    Sums,
    /// For each row of a tile: its scores and then weights in this block, the values weighted by
    /// those, what the totals shrink by, and lanes that add up to each product.
    Scores,
    Weighted,
    Shrinking,
    Products,
    /// The block, in panels.
    Keys,
    Values,
}

impl Blocking {
    /// The width of a panel.
    pub(crate) fn panel(self) -> i64 {
        2 * self.lanes
    }

    fn lengths(self) -> [i64; 10] {
        let height = self.heights[0].max(self.heights[1]);
        // The last tile may reach past the rows.
        let rows = self.rows + height;
        [
            rows * self.depth,
            rows * self.columns,
            rows * self.lanes,
            rows * self.lanes,
            height * self.keys,
            height * self.columns,
            height * self.lanes,
            self.heights[0] * self.keys * self.lanes,
            self.keys * self.depth,
            self.keys * self.columns,
        ]
    }

    pub(crate) fn start(self, array: Array) -> i64 {
        self.lengths()[..array as usize].iter().sum()
    }

    pub(crate) fn length(self) -> i64 {
        self.lengths().iter().sum()
    }
}

impl Attention {
    pub(crate) fn variables(&self) -> Vec<Variable> {
        let own = [self.part, self.row, self.key, self.depth, self.column];
        [&self.batch[..], &own].concat()
    }

    /// The expressions that read memory, each with what the plan's text calls it.
    pub(crate) fn operands(&self) -> [(&'static str, Element); 7] {
        [
            ("from key", self.range[0]),
            ("until key", self.range[1]),
            ("query", self.queries),
            ("key", self.keys),
            ("score", self.score),
            ("value", self.values),
            ("hidden", self.is_hidden),
        ]
    }

    pub(crate) fn elements(&self) -> impl Iterator<Item = Element> {
        let scratch = Element::load(F32, self.scratch, [0].into());
        let operands = self.operands().map(|operand| operand.1);
        operands.into_iter().chain(self.results).chain([scratch])
    }

    pub(crate) fn loads(&self) -> Vec<Load> {
        Uses::of(self.operands().map(|operand| operand.1)).loads
    }

    pub(crate) fn written(&self) -> [Load; 3] {
        (self.results).map(|result| result.as_load().expect("a result is a place"))
    }

    pub(super) fn rewrite(&mut self, mut rewriter: Rewriter<'_>) {
        let single = [
            &mut self.queries,
            &mut self.keys,
            &mut self.values,
            &mut self.score,
            &mut self.exponential,
            &mut self.is_hidden,
        ];
        let several = self.range.iter_mut().chain(&mut self.results);
        for element in single.into_iter().chain(several) {
            *element = rewriter.element(*element);
        }
    }

    /// How many multiply-adds there are if every row sees every key.
    pub(crate) fn most_products(&self) -> SymInt {
        let batch: SymInt = self.batch.iter().map(|it| it.extent).product();
        batch * self.row.extent * self.key.extent * (self.depth.extent + self.column.extent)
    }
}
