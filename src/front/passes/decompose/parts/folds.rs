//! Reductions, products, and the folds that must run in order.

use opsmith_runtime::DType;

use super::writer::{Nest, Part, Writer};
use crate::loops::{BinaryOp, Dims, Element, Fold, Summand, SymInt, Symbol, Variable};
use crate::ops::aten;

impl Writer<'_, '_> {
    /// A fold whose steps may be taken in any order.
    pub(super) fn reduce(&mut self, fold: &Fold) -> Option<Vec<Part>> {
        let result = |((op, term), &first): ((BinaryOp, Element), &Element)| {
            let dtype = term.dtype();
            let total = match Summand::of(term).filter(|_| op == BinaryOp::Add && dtype.is_float())
            {
                Some(summand) if is_contraction(fold, summand) => self.product(fold, summand)?,
                _ => {
                    let loops = [&fold.axes[..], &fold.steps].concat();
                    let terms = self.spread(&mut Nest::new(&loops), term)?;
                    self.reduced(op, terms, fold.steps.len())?
                }
            };
            let (mut nest, running) = (Nest::new(&fold.axes), Element::accumulator(dtype, 0));
            nest.bound.insert(running, total);
            match first.as_number() == op.identity(dtype) {
                true => self.spread(&mut nest, running),
                false => self.spread(&mut nest, Element::binary(op, running, first)),
            }
        };
        let reductions = fold.reductions()?.into_iter();
        reductions.zip(&fold.initial).map(result).collect()
    }

    /// Combines the elements along the last `count` axes.
    pub(super) fn reduced(&mut self, op: BinaryOp, terms: Part, count: usize) -> Option<Part> {
        let (dtype, shape) = (terms.dtype, terms.shape.without_tail(count));
        let rows = self.reshaped(terms, shape.then([terms.shape.tail(count).product()]))?;
        let axis = match op {
            BinaryOp::Add => self.list([shape.len()])?,
            _ => self.replay.size(shape.len().into())?,
        };
        let mut operands = vec![rows.value, axis, self.replay.builder.bool(false)];
        let id = match (op, dtype) {
            (BinaryOp::Add, _) => aten::SUM_DIM_INTLIST,
            (BinaryOp::Multiply, _) => aten::PROD_DIM_INT,
            (BinaryOp::Max, _) => aten::MAX_DIM,
            (BinaryOp::Min, _) => aten::MIN_DIM,
            (BinaryOp::And, DType::Bool) => aten::ALL_DIM,
            (BinaryOp::Or, DType::Bool) => aten::ANY_DIM,
            _ => return None,
        };
        if matches!(op, BinaryOp::Add | BinaryOp::Multiply) && !dtype.is_float() {
            operands.push(self.replay.builder.dtype(dtype));
        }
        self.op(id, &operands, dtype, shape)
    }

    /// As in eager PyTorch, a term that a mask hides is multiplied by its weight of zero.
    fn product(&mut self, fold: &Fold, summand: Summand) -> Option<Part> {
        let uses = summand.factors.map(|factor| factor.uses().variables);
        let [batch, rows, columns] = [[true, true], [true, false], [false, true]].map(|wanted| {
            let is_in = |axis: &&Variable| uses.each_ref().map(|it| it.contains(*axis)) == wanted;
            fold.axes.iter().filter(is_in).copied().collect::<Vec<_>>()
        });
        let matrices = |groups: [&[Variable]; 2]| {
            let sizes = [&batch[..], groups[0], groups[1]].map(|it| Dims::of_extents(it).product());
            Dims::from(sizes).tail(if batch.is_empty() { 2 } else { 3 })
        };
        let mut operands = Vec::new();
        let groups = [[&rows[..], &fold.steps], [&fold.steps, &columns[..]]];
        for (factor, groups) in summand.factors.into_iter().zip(groups) {
            let loops = [&batch[..], groups[0], groups[1]].concat();
            let part = self.spread(&mut Nest::new(&loops), factor)?;
            operands.push(self.reshaped(part, matrices(groups))?.value);
        }
        let id = if batch.is_empty() {
            aten::MM
        } else {
            aten::BMM
        };
        let (dtype, shape) = (summand.factors[0].dtype(), matrices([&rows, &columns]));
        let product = self.op(id, &operands, dtype, shape)?;
        self.arranged(
            &Nest::new(&fold.axes),
            product,
            &[&batch[..], &rows, &columns].concat(),
        )
    }

    /// One trip of a loop for each step. A scan `keeps_steps`.
    pub(super) fn in_order(&mut self, fold: &Fold, keeps_steps: bool) -> Option<Vec<Part>> {
        let (shape, steps) = (Dims::of_extents(&fold.axes), Dims::of_extents(&fold.steps));
        let (count, mut nest) = (steps.product(), Nest::new(&fold.axes));
        let mut initial = Vec::new();
        for &first in &fold.initial {
            initial.push(self.spread(&mut nest, first)?);
        }
        for first in fold.initial.iter().filter(|_| keeps_steps) {
            let zero = self.element(&mut nest, Element::zero(first.dtype()))?;
            initial.push(self.broadcast(zero, shape.then([count]))?);
        }
        // No fold is inside another, so one name will do.
        let last = (count.range().max - 1).clamp(0, SymInt::MAX_SIZE.into());
        let counter = Symbol::new("step#", 0, last as i64);
        let width = fold.initial.len();
        let mut results = self.carry((counter, count), &initial, None, |this, carried| {
            let mut nest = Nest::new(&fold.axes);
            for (position, &part) in carried[..width].iter().enumerate() {
                (nest.bound).insert(Element::accumulator(part.dtype, position), part);
            }
            let mut next = Vec::new();
            for update in &fold.update {
                let update = update.substitute(&fold.steps, steps.unflatten(counter.into()));
                next.push(this.spread(&mut nest, update)?);
            }
            let index = Dims::of_variables(&fold.axes).then([counter]);
            for (position, &kept) in carried[width..].iter().enumerate() {
                next.push(this.overwritten(kept, index, next[position])?);
            }
            Some(next)
        })?;
        match keeps_steps {
            true => (results
                .drain(width..)
                .map(|it| self.reshaped(it, shape.then(steps))))
            .collect(),
            false => Some(results),
        }
    }
}

/// Whether a factor is read again for each index of an axis of the other.
fn is_contraction(fold: &Fold, summand: Summand) -> bool {
    let [left, right] = summand.factors.map(|factor| factor.uses().variables);
    let is_shared = |it: &Variable| left.contains(it) == right.contains(it);
    fold.steps.iter().all(is_shared) && !fold.axes.iter().all(is_shared)
}
