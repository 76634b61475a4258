//! Reductions and scans: as the dialect's own ops, else as a tree of elementwise ones, else step by step.

use super::super::structure::{Structure, variable_of};
use super::loads::narrow;
use super::{Field, Writer};
use crate::back::schedule::estimate;
use crate::loops::{BinaryOp, Dims, Element, Fold, Rewriter, SymInt, Uses, Variable};

/// A fold whose steps have no more operations than this in all needs no loop.
const MAX_UNROLLED: i64 = 512;
/// The terms of a reduction are not all held at once if they are more than this, and also
/// `MAX_GROWTH` times the largest tensor that it reads or makes.
const MAX_TERMS: i64 = 1 << 22;
const MAX_GROWTH: i64 = 16;

fn identity(op: BinaryOp, like: Element) -> Element {
    Element::constant(like.dtype(), op.identity(like.dtype()).unwrap_or_default())
}

/// The fold's updates at these values of `steps`.
fn updates_at(fold: &Fold, steps: &[Variable], values: Dims) -> Vec<Element> {
    let mut rewriter = Rewriter::new().with_variables(steps, values);
    fold.update.iter().map(|&it| rewriter.element(it)).collect()
}

impl Writer<'_> {
    pub(super) fn reduce(&mut self, fold: &Fold) -> Vec<Field> {
        let mut fold = fold.clone();
        for update in &mut fold.update {
            *update = self.without_broadcasts(*update);
        }
        let Some(reductions) = fold.reductions() else {
            return self.step_by_step(&fold);
        };
        let totals = match self.structured(&fold) {
            Some(total) => vec![total],
            None => (reductions.iter())
                .map(|&(op, term)| self.reduction(op, term, &fold.steps))
                .collect(),
        };
        let each = totals.into_iter().zip(reductions).zip(&fold.initial);
        each.map(|((total, (op, _)), &initial)| self.starting_from(initial, op, total))
            .collect()
    }

    fn starting_from(&mut self, initial: Element, op: BinaryOp, total: Field) -> Field {
        if initial == identity(op, initial) {
            return total;
        }
        let initial = self.element(initial);
        self.combined(op, [initial, total])
    }

    fn structured(&mut self, fold: &Fold) -> Option<Field> {
        let structure = Structure::of(fold, self.graph, &|load| self.unpadded(load));
        match structure? {
            Structure::Product(product) => self.target.product(self, &product),
            Structure::Convolution(convolution) => self.target.convolution(self, convolution),
            Structure::Pooling(pooling) => self.target.pooling(self, pooling),
        }
    }

    /// Whether the terms would take far more memory than anything else in the model.
    fn is_too_large(&self, term: Element, steps: &[Variable]) -> bool {
        let uses = term.uses();
        let mut axes: Vec<_> = uses.variables.into_iter().collect();
        axes.retain(|it| !steps.contains(it));
        let results = Dims::of_extents(&axes).product();
        let shapes = uses
            .loads
            .iter()
            .map(|load| self.graph.tensors[load.tensor].shape);
        let largest = shapes
            .map(Dims::product)
            .chain([results])
            .map(estimate)
            .max();
        let terms = estimate(results * Dims::of_extents(steps).product());
        terms > MAX_TERMS && terms / MAX_GROWTH > largest.unwrap_or(0)
    }

    /// `term` combined by `op` over `steps`.
    pub(super) fn reduction(&mut self, op: BinaryOp, term: Element, steps: &[Variable]) -> Field {
        let steps: Vec<_> = steps
            .iter()
            .copied()
            .filter(|it| !it.extent.is(1))
            .collect();
        if let Some((&first, rest)) = steps
            .split_first()
            .filter(|_| self.is_too_large(term, &steps))
        {
            let mut axes: Vec<_> = term.uses().variables.into_iter().collect();
            axes.retain(|it| !steps.contains(it));
            let start = self.element(identity(op, term));
            let start = self.arranged(start, Dims::of_variables(&axes));
            return self.counted(first.extent, &[start], |writer, at, running| {
                let part = writer.reduction(op, term.substitute(&[first], [at].into()), rest);
                vec![writer.combined(op, [running[0], part])]
            })[0];
        }
        let terms = self.element(term);
        let Field { array, frame } = self.spread(terms, &steps);
        let is_step = |item: SymInt| variable_of(item).is_some_and(|it| steps.contains(&it));
        let axes: Vec<_> = (0..frame.len()).filter(|&it| is_step(frame[it])).collect();
        if axes.is_empty() {
            return terms;
        }
        let Some(array) = self.target.reduce(self, op, array, &axes) else {
            let field = Field { array, frame };
            return axes
                .iter()
                .fold(field, |it, &axis| self.halved(op, it, axis));
        };
        let kept = (array.ty.shape.len() == frame.len()).then_some(0.into());
        let items = frame.into_iter();
        let frame = items
            .filter_map(|it| if is_step(it) { kept } else { Some(it) })
            .collect();
        Field { array, frame }
    }

    /// Reduces along `axis`, which stays with one element, by combining its halves again and again.
    fn halved(&mut self, op: BinaryOp, Field { mut array, frame }: Field, axis: usize) -> Field {
        let dtype = array.ty.dtype;
        let Some(mut length) = array.ty.shape[axis].as_constant() else {
            self.lacks(format_args!(
                "such reduction of {dtype} over a dynamic size"
            ));
        };
        while length > 1 {
            let fill = identity(op, Element::zero(dtype));
            array = self.padded(array, axis, [0.into(), (length % 2).into()], fill);
            length = (length + 1) / 2;
            let halves = [0, length]
                .map(|start| Field::of(self.narrowed(array, axis, [start.into(), length.into()])));
            let both = self.combined(op, halves);
            array = self.arranged(both, halves[0].frame).array;
        }
        let frame = frame.with(axis, 0);
        Field { array, frame }
    }

    fn initial(&mut self, fold: &Fold) -> Vec<Field> {
        let frame = Dims::of_variables(&fold.axes);
        let fields = self.step(&fold.initial, &[]).into_iter();
        fields.map(|field| self.arranged(field, frame)).collect()
    }

    fn step_by_step(&mut self, fold: &Fold) -> Vec<Field> {
        let steps = Dims::of_extents(&fold.steps);
        let step = |writer: &mut Self, at: SymInt, running: &[Field]| {
            writer.step(&updates_at(fold, &fold.steps, steps.unflatten(at)), running)
        };
        let size = Uses::of(fold.update.iter().copied()).elements.len() as i64;
        match steps.product().as_constant() {
            Some(count) if count.saturating_mul(size) <= MAX_UNROLLED => {
                let initial = self.step(&fold.initial, &[]);
                (0..count).fold(initial, |running, at| step(self, at.into(), &running))
            }
            _ => {
                let initial = self.initial(fold);
                self.counted(steps.product(), &initial, step)
            }
        }
    }

    pub(super) fn scan(&mut self, fold: &Fold) -> Vec<Field> {
        if let ([step], Some(reductions)) = (&fold.steps[..], fold.reductions())
            && let Some(length) = step.extent.as_constant()
        {
            let each = reductions
                .into_iter()
                .zip(&fold.initial)
                .map(|((op, term), &initial)| {
                    let totals = self.prefixes(op, term, *step, length);
                    self.starting_from(initial, op, totals)
                });
            return each.collect();
        }
        let (steps, count) = (Dims::of_extents(&fold.steps), fold.update.len());
        let groups = [&fold.steps[..], &fold.axes];
        let mut carried = self.initial(fold);
        for initial in &fold.initial {
            carried.push(Field::of(
                self.grouped(Element::zero(initial.dtype()), &groups),
            ));
        }
        let last = self.counted(steps.product(), &carried, |writer, at, carried| {
            let updates = updates_at(fold, &fold.steps, steps.unflatten(at));
            let mut next = writer.step(&updates, &carried[..count]);
            let position = writer.grouped(narrow(at.into(), steps.product()), &[&[]]);
            for which in 0..count {
                let row = writer.regrouped(next[which], &[&[], &fold.axes]);
                let operands = [carried[count + which].array, position, row];
                next.push(Field::of(writer.target.put(writer, operands, None)));
            }
            next
        });
        let results = last[count..].iter();
        results
            .map(|it| self.ungrouped(it.array, &groups))
            .collect()
    }

    /// Each round doubles how many of the terms up to a point are combined there.
    fn prefixes(&mut self, op: BinaryOp, term: Element, step: Variable, length: i64) -> Field {
        let terms = self.element(term);
        let mut totals = self.spread(terms, &[step]);
        let frame = totals.frame;
        let axis = frame.iter().take_while(|&&it| it != step.index()).count();
        for shift in (0..).map(|round| 1 << round).take_while(|&it| it < length) {
            let earlier = self.narrowed(totals.array, axis, [0.into(), (length - shift).into()]);
            let array = self.padded(earlier, axis, [shift.into(), 0.into()], identity(op, term));
            let both = self.combined(op, [totals, Field { array, frame }]);
            totals = self.arranged(both, frame);
        }
        totals
    }
}
