//! Attention under a mask of floats that is a formula of the positions, as a causal one is.
//!
//! Adding -inf hides no NaN, so the hidden keys cannot simply be skipped. But they can be in a call
//! whose operands are all of modest size. The graph gets both forms, and tests for that.

use opsmith_runtime::DType::F32;

use super::reader::Reader;
use super::softmax::plain;
use crate::back::schedule::{mentions, shift};
use crate::loops::vocabulary::{Tensor, branch, map, reduce};
use crate::loops::{BinaryOp, Dims, Element, Fold, Kind, Summand, UnaryOp, Variable};

/// No score of operands and a scale below this can overflow, if it has at most `MAX_DEPTH` terms.
const MODEST: f64 = (1u64 << 32) as f64;
const MAX_DEPTH: i64 = 1024;
/// Over fewer keys than this, skipping some saves nothing.
const FEW_KEYS: i64 = 32;

/// Every element is in these loops: the rows, a key, a depth and a column.
struct Attention {
    rows: Vec<Variable>,
    inner: [Variable; 3],
    factors: [Element; 2],
    scale: Element,
    is_visible: Element,
    values: Element,
    /// Whether a row that sees no key has weights of zero, and not of NaN.
    spares_empty_rows: bool,
}

/// The operands of `element`, if it is this op.
fn operands(element: Element, wanted: BinaryOp) -> Option<[Element; 2]> {
    match element.kind() {
        Kind::Binary(op, a, b) if op == wanted => Some([a, b]),
        _ => None,
    }
}

impl Reader<'_> {
    /// What `fold` gives at a point of its axes, if it weighs values by such a softmax.
    pub(super) fn as_causal_attention(&self, fold: &Fold) -> Option<Element> {
        let attention = self.attention_in(fold)?;
        let [key, depth, column] = attention.inner;
        let [first, second] = attention.factors;
        let modest = |(element, inner): (Element, Variable)| {
            let mut loops = [&attention.rows[..], &[key, inner]].concat();
            loops.retain(|&it| mentions(element, it));
            let size = |_, point| element.abs().substitute(&loops, point);
            reduce(
                BinaryOp::Max,
                Dims::scalar(),
                Dims::of_extents(&loops),
                size,
            )
            .item()
            .less(MODEST)
        };
        let [a, b, c] = [(first, depth), (second, depth), (attention.values, column)].map(modest);
        let result = branch(
            a & b & c,
            || vec![attention.record(true)],
            || vec![attention.record(false)],
        );
        Some(result[0].at(Dims::of_variables(&attention.rows).then([column.index()])))
    }

    fn attention_in(&self, fold: &Fold) -> Option<Attention> {
        let (_, term) = plain(fold).filter(|it| it.0 == BinaryOp::Add && it.1.dtype() == F32)?;
        let [weight, values] = operands(self.without_views(term), BinaryOp::Multiply)?;
        let (quotient, is_empty) = match self.computed(weight).kind() {
            Kind::Select(is_empty, zero, quotient) if zero == Element::zero(F32) => {
                (self.computed(quotient), Some(is_empty))
            }
            _ => (self.computed(weight), None),
        };
        let [exponential, sum] = operands(quotient, BinaryOp::Divide)?;
        let Kind::Unary(UnaryOp::Exp, lowered) = self.computed(exponential).kind() else {
            return None;
        };
        let ([score, by], key) = (operands(lowered, BinaryOp::Subtract)?, fold.steps[0]);
        let peak = by.operands().last().filter(|&peak| by == shift(peak))?;
        let (rows, columns): (Vec<Variable>, Vec<Variable>) =
            (fold.axes.iter()).partition(|&&it| it.extent.is(1) || mentions(weight, it));
        let is_softmax = self.is_total(sum, (BinaryOp::Add, exponential), key)
            && self.is_total(peak, (BinaryOp::Max, score), key)
            && is_empty.is_none_or(|it| it == peak.equals(f64::NEG_INFINITY));
        (is_softmax && columns.len() == 1 && !key.extent.is_at_most(FEW_KEYS)).then_some(())?;

        let [scaled, bias] = operands(self.computed(score), BinaryOp::Add)?;
        let is_visible = self.visible_by(bias).filter(|&it| mentions(it, key))?;
        let [product, scale] = operands(self.computed(scaled), BinaryOp::Multiply)
            .unwrap_or([scaled, Element::from(1.0).to(F32)]);
        let (load, _) = product
            .as_load()
            .zip(scale.as_f64().filter(|it| it.abs() < MODEST))?;
        let scores = self.folds.get(&load.tensor)?;
        let (_, term) = plain(scores).filter(|it| it.0 == BinaryOp::Add)?;
        let number = fold
            .axes
            .iter()
            .chain([&key])
            .map(|it| it.number + 1)
            .max()?;
        let depth = Variable {
            number,
            extent: scores.steps[0].extent,
        };
        let loops = [&scores.axes[..], &scores.steps].concat();
        let term = self.without_views(term.substitute(&loops, load.index.then([depth.index()])));
        depth.extent.is_at_most(MAX_DEPTH).then_some(Attention {
            rows,
            inner: [key, depth, columns[0]],
            factors: operands(term, BinaryOp::Multiply)?,
            scale,
            is_visible,
            values,
            spares_empty_rows: is_empty.is_some(),
        })
    }

    /// Where `bias` is zero, if that is a formula of the index and it is -inf elsewhere.
    fn visible_by(&self, mut bias: Element) -> Option<Element> {
        // Masks are made in a few steps.
        for _ in 0..6 {
            bias = bias.map_loads(|load| Some(self.computed(load.element())));
        }
        let Kind::Select(condition, then, otherwise) = bias.kind() else {
            return None;
        };
        condition.uses().loads.is_empty().then_some(())?;
        match (then.as_f64()?, otherwise.as_f64()?) {
            (0.0, f64::NEG_INFINITY) => Some(condition),
            (f64::NEG_INFINITY, 0.0) => Some(!condition),
            _ => None,
        }
    }
}

impl Attention {
    /// The result by rows and columns, as the entries spell it if it `hides`, and else as the text does.
    fn record(&self, hides: bool) -> Tensor {
        let [key, depth, column] = self.inner;
        let rows = Dims::of_extents(&self.rows);
        let (pairs, results) = (rows.then([key.extent]), rows.then([column.extent]));
        let at = |element: Element, inner: &[Variable], index: Dims| {
            element.substitute(&[&self.rows[..], inner].concat(), index)
        };
        let product = self.factors[0] * self.factors[1];
        let products = reduce(BinaryOp::Add, pairs, [depth.extent], |i, k| {
            at(product, &[key, depth], i.then(k))
        });
        let is_visible = |i: Dims| at(self.is_visible, &[key], i);
        let [zero, lowest] = [0.0, f64::NEG_INFINITY].map(|it| Element::from(it).to(F32));
        let scores = map(pairs, |i| match (hides, products.at(i) * self.scale) {
            (true, score) => is_visible(i).select(score, lowest),
            (false, score) => score + is_visible(i).select(zero, lowest),
        });
        let peaks = reduce(BinaryOp::Max, rows, [key.extent], |i, k| {
            scores.at(i.then(k))
        });
        let powers = map(pairs, |i| {
            (scores.at(i) - shift(peaks.at(i.without(-1)))).exp()
        });
        let sums = reduce(BinaryOp::Add, rows, [key.extent], |i, k| {
            powers.at(i.then(k))
        });
        let normalized = |all: Tensor| {
            map(all.shape(), |i| {
                let is_empty = peaks.at(i.without(-1)).equals(lowest) & self.spares_empty_rows;
                is_empty.select(zero, all.at(i) / sums.at(i.without(-1)))
            })
        };
        let weights = if hides { powers } else { normalized(powers) };
        let weighted = reduce(BinaryOp::Add, results, [key.extent], |i, k| {
            let (pair, value) = (i.with(-1, k[0]), at(self.values, &[column, key], i.then(k)));
            Summand::weighted(weights.at(pair), value, !is_visible(pair) & hides).element()
        });
        if hides {
            normalized(weighted)
        } else {
            weighted
        }
    }
}
