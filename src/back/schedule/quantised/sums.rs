//! Sums of products of coded values, as sums of the codes' products.
//!
//! Σ(a − y)(w − z) = Σaw − y·Σw − z·Σ(a − y). In wrapping arithmetic that is exact wherever the
//! sum itself fits 32 bits.

use opsmith_runtime::DType::{self, F32, I8, I16, I32, U8};

use super::coded::Coded;
use super::{Pass, byte_range};
use crate::back::schedule::{estimate, mentions};
use crate::back::targets::dots::Dot;
use crate::loops::{
    Atom, BinaryOp, Dims, Element, Fold, Kind, Node, Operation, Rewriter, Summand, Variable,
};

/// So many products of two differences of bytes fit 32 bits.
const MAX_DEPTH: i64 = (i32::MAX / (255 * 255)) as i64;
/// Two words of the widest dot product, which share their bytes if the weights have four bits.
const BLOCK_UNIT: i64 = 8;

/// The term of an f32 sum whose last step runs through a block with one scale.
#[derive(Clone, Copy)]
pub(crate) struct Blocked {
    /// `I32`s.
    pub factors: [Element; 2],
    /// What the zero points add to a block's sum, and where in the block the term holds it.
    pub offset: Element,
    is_first: Element,
    pub scale: Element,
}

impl Blocked {
    pub(crate) fn element(self) -> Element {
        let offset = self.is_first.select(self.offset, Element::zero(I32));
        (self.factors[0] * self.factors[1] + offset).to(F32) * self.scale
    }

    /// The inverse of [`element`](Self::element).
    pub(crate) fn of(term: Element, step: Variable) -> Option<Self> {
        let Kind::Binary(BinaryOp::Multiply, sum, scale) = term.kind() else {
            return None;
        };
        let Kind::Cast(sum) = sum.kind() else {
            return None;
        };
        let (is_first, zero) = (step.index().equals(0), Element::zero(I32));
        let (product, offset) = match sum.kind() {
            Kind::Binary(BinaryOp::Add, product, rest) => match rest.kind() {
                Kind::Select(when, offset, other) if (when, other) == (is_first, zero) => {
                    (product, offset)
                }
                _ => return None,
            },
            _ => (sum, zero),
        };
        let Kind::Binary(BinaryOp::Multiply, left, right) = product.kind() else {
            return None;
        };
        // A longer block of bytes could overflow, where the terms one by one would not.
        let is_block = (sum.dtype(), term.dtype()) == (I32, F32)
            && step.extent.is_at_most(MAX_DEPTH)
            && !mentions(scale, step)
            && !mentions(offset, step);
        is_block.then_some(Self {
            factors: [left, right],
            offset,
            is_first,
            scale,
        })
    }
}

fn sum_of(axes: Vec<Variable>, steps: Vec<Variable>, term: Element) -> Fold {
    Fold {
        axes,
        steps,
        initial: vec![Element::zero(term.dtype())],
        update: vec![Element::accumulator(term.dtype(), 0) + term],
    }
}

fn mentioned(variables: &[Variable], value: Element) -> Vec<Variable> {
    let used = value.uses().variables;
    (variables.iter().copied().filter(|it| used.contains(it))).collect()
}

/// Whether `right` has columns of its own, as all weights do but a depthwise convolution's.
fn has_columns(fold: &Fold, left: Element, right: Element) -> bool {
    (mentioned(&fold.axes, right).iter()).any(|&axis| !mentions(left, axis))
}

impl Pass<'_> {
    pub(super) fn rewrite_sum(&mut self, node: &mut Node) -> Option<()> {
        let Operation::Reduce(fold) = &node.operation else {
            return None;
        };
        let [(BinaryOp::Add, term)] = fold.reductions()?[..] else {
            return None;
        };
        let dtype = term.dtype();
        (matches!(dtype, F32 | I32) && fold.initial == [Element::zero(dtype)]).then_some(())?;
        let [first, second] = Summand::of(term).filter(|it| !it.is_masked())?.factors;
        if let Some(operation) = self.in_integers(fold, [first, second]) {
            node.operation = operation;
            return Some(());
        }
        let decoded = |(factor, other): (Element, Element)| match has_columns(fold, other, factor) {
            true if dtype == F32 => factor.map_loads(|load| self.decoded(load)),
            _ => factor,
        };
        let [first, second] = [(first, second), (second, first)].map(decoded);
        let fold = sum_of(fold.axes.clone(), fold.steps.clone(), first * second);
        node.operation = Operation::Reduce(fold);
        Some(())
    }

    fn in_integers(&mut self, fold: &Fold, factors: [Element; 2]) -> Option<Operation> {
        let dtype = factors[0].dtype();
        let mut pair = [self.coded(factors[0])?, self.coded(factors[1])?];
        let is_constant = |coded: Coded| self.constants.contains_key(&coded.codes.tensor);
        if is_constant(pair[0]) && !is_constant(pair[1]) {
            pair.swap(0, 1);
        }
        let depth = Dims::of_extents(&fold.steps).product();
        (estimate(depth) >= 2 && (dtype == I32 || depth.is_at_most(MAX_DEPTH))).then_some(())?;
        let moves = |it: &Coded| {
            fold.steps
                .iter()
                .any(|step| it.grid().variables.contains(step))
        };
        let is_blocked = pair.iter().any(moves);
        if self.is_exported {
            (!is_blocked).then_some(())?;
        } else if !has_columns(fold, pair[0].codes.element(), pair[1].codes.element()) {
            return (!is_blocked && is_constant(pair[1]))
                .then(|| self.in_floats(fold, pair, dtype))?;
        }
        let dot = self.dot?;
        if is_blocked {
            return (dtype == F32).then(|| self.in_blocks(dot, fold, pair))?;
        }
        let pair = [
            self.stored_as(pair[0], dot.operands[0]),
            self.stored_as(pair[1], I8),
        ];
        let [left, right] = pair.map(|it| it.codes.element().to(I32));
        let offset = self.offset(&fold.axes, &fold.steps, pair);
        let scale = self.once_for_all_rows(&fold.axes, pair[1], pair[0].scale * pair[1].scale);
        let axes = fold.axes.clone();
        let products = sum_of(axes.clone(), fold.steps.clone(), left * right);
        let sum = self
            .define(&axes, I32, Operation::Reduce(products))
            .element()
            + offset;
        let value = if dtype == F32 {
            sum.to(F32) * scale
        } else {
            sum
        };
        Some(Operation::Map { axes, value })
    }

    /// For a short sum without columns. Its floats are whole and exact, and multiply faster.
    fn in_floats(&mut self, fold: &Fold, pair: [Coded; 2], dtype: DType) -> Option<Operation> {
        const EXACT: i64 = 1 << f32::MANTISSA_DIGITS;
        /// Fewer floats stay in cache, where they are faster than bytes that are converted for each tap.
        const MIN_ELEMENTS: i64 = 1 << 17;
        let count = estimate(self.graph.tensors[pair[0].codes.tensor].shape.product());
        let depth = Dims::of_extents(&fold.steps).product();
        (depth.is_at_most(EXACT / (255 * 255)) && (dtype == I32 || count >= MIN_ELEMENTS))
            .then_some(())?;
        let [left, right] = pair.map(|it| (it.codes.element().to(I32) - it.zero).to(F32));
        let right = self.map(
            mentioned(&[&fold.steps[..], &fold.axes].concat(), right),
            right,
        );
        let axes = fold.axes.clone();
        let products = sum_of(axes.clone(), fold.steps.clone(), left * right.element());
        let sum = self
            .define(&axes, F32, Operation::Reduce(products))
            .element();
        let value = match dtype {
            F32 => sum * self.once_for_all_rows(&axes, pair[1], pair[0].scale * pair[1].scale),
            // The bounds tell the back end that 32 bits are enough.
            _ => sum.maximum(-EXACT).minimum(EXACT).to(I32),
        };
        Some(Operation::Map { axes, value })
    }

    /// For scales that change along the sum, once in each block.
    fn in_blocks(&mut self, dot: &Dot, fold: &Fold, pair: [Coded; 2]) -> Option<Operation> {
        let [step] = fold.steps[..] else { return None };
        let (depth, weights) = (step.extent.as_constant()?, pair[1].codes);
        let (low, high) = byte_range(self.constants.get(&weights.tensor)?);
        let has_nibbles = high - low.min(0) < 16;
        let is_paired = has_nibbles && dot.pairs.is_some();
        let divisor = |atom: Atom| match atom {
            Atom::FloorDiv(whole, base) if mentions(whole, step) => base.as_constant(),
            _ => None,
        };
        let divisors = pair
            .iter()
            .flat_map(|it| it.grid().atoms)
            .filter_map(divisor);
        let most = if is_paired { Dot::PAIRED_DEPTH } else { depth };
        let bounds: Vec<i64> = divisors.chain([depth, most]).collect();
        let fits = |size: &i64| bounds.iter().all(|bound| bound % size == 0);
        let size = (1..=most / BLOCK_UNIT)
            .rev()
            .map(|units| units * BLOCK_UNIT)
            .find(fits)?;

        let number = (fold.axes.iter().chain([&step]))
            .map(|it| it.number)
            .max()?;
        let [block, inner] = [(1, depth / size), (2, size)].map(|(spare, extent)| Variable {
            number: number + spare,
            extent: extent.into(),
        });
        let at = [block.index() * size + inner.index()].into();
        let pair = pair.map(|it| it.rewritten(Rewriter::new().with_variables(&[step], at)));
        (pair.iter().all(|it| !it.grid().variables.contains(&inner))).then_some(())?;

        // The weights take the unsigned side, so that only the rows need sums.
        let (left, right) = match dot.operands {
            _ if is_paired => (I8, U8),
            [I16, _] => (I16, weights.dtype),
            [right, left] => (left, right),
        };
        let right = match has_nibbles {
            true => self.shifted(pair[1], right, -low.min(0)),
            false => self.stored_as(pair[1], right),
        };
        let pair = [self.stored_as(pair[0], left), right];
        let term = Blocked {
            factors: pair.map(|it| it.codes.element().to(I32)),
            offset: self.offset(&[&fold.axes[..], &[block]].concat(), &[inner], pair),
            is_first: inner.index().equals(0),
            scale: pair[0].scale * pair[1].scale,
        };
        let fold = sum_of(fold.axes.clone(), vec![block, inner], term.element());
        Some(Operation::Reduce(fold))
    }

    /// The same values, with codes of this `dtype`.
    fn stored_as(&mut self, coded: Coded, dtype: DType) -> Coded {
        let shift = match (coded.codes.dtype, dtype) {
            (U8, I8) => -128,
            (I8, U8) => 128,
            _ => 0,
        };
        self.shifted(coded, dtype, shift)
    }

    fn shifted(&mut self, coded: Coded, dtype: DType, shift: i64) -> Coded {
        Coded {
            codes: self.converted(coded.codes, dtype, shift),
            zero: coded.zero + shift,
            ..coded
        }
    }

    /// What the zero points add to the sum of the codes' products over `steps`.
    fn offset(&mut self, axes: &[Variable], steps: &[Variable], pair: [Coded; 2]) -> Element {
        let [left, right] = pair;
        let mut times_sum = |zero: Element, term: Element| {
            if zero == Element::zero(I32) {
                return zero;
            }
            let axes = mentioned(axes, term);
            let name = (term, steps.to_vec());
            if !self.block.sums.contains_key(&name) {
                let fold = sum_of(axes.clone(), steps.to_vec(), term);
                let sum = self.define(&axes, I32, Operation::Reduce(fold)).element();
                self.block.sums.insert(name.clone(), sum);
            }
            -zero * self.block.sums[&name]
        };
        let columns = times_sum(left.zero, right.codes.element().to(I32));
        let rows = times_sum(right.zero, left.codes.element().to(I32) - left.zero);
        self.once_for_all_rows(axes, right, columns) + rows
    }

    /// Stores `value` if it moves only with the weights, so that no row computes it again.
    fn once_for_all_rows(&mut self, axes: &[Variable], weights: Coded, value: Element) -> Element {
        let own = mentioned(axes, value);
        match own
            .iter()
            .all(|&axis| mentions(weights.codes.element(), axis))
        {
            true if matches!(value.kind(), Kind::Binary(..)) => self.map(own, value).element(),
            _ => value,
        }
    }
}
