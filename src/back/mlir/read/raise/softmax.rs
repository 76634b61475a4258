//! Respells a softmax as the entries do, with the same values, so that attention is recognised.

use opsmith_runtime::DType;

use super::reader::Reader;
use crate::back::schedule::shift;
use crate::loops::{BinaryOp, Dims, Element, Fold, Kind, Load, UnaryOp, Variable};

/// The op and the term of a reduction over one loop that starts from that op's identity.
pub(super) fn plain(fold: &Fold) -> Option<(BinaryOp, Element)> {
    let (&[(op, term)], [_]) = (&fold.reductions()?[..], &fold.steps[..]) else {
        return None;
    };
    (fold.initial[0].as_number() == op.identity(term.dtype())).then_some((op, term))
}

impl Reader<'_> {
    /// How `element` is computed, if it is a load from a map.
    pub(super) fn computed(&self, element: Element) -> Element {
        let definition = element.as_load().and_then(|load| {
            let (axes, value) = self.maps.get(&load.tensor)?;
            Some(value.substitute(axes, load.index))
        });
        self.without_views(definition.unwrap_or(element))
    }

    /// Whether `total` loads what `op` makes of `term` along `step`.
    pub(super) fn is_total(
        &self,
        total: Element,
        (op, term): (BinaryOp, Element),
        step: Variable,
    ) -> bool {
        let is_it = |load: Load| {
            let fold = self.folds.get(&load.tensor)?;
            let (own_op, own) = plain(fold)?;
            let loops = [&fold.axes[..], &fold.steps].concat();
            let own = self.without_views(own.substitute(&loops, load.index.then([step.index()])));
            Some((own_op, own, fold.steps[0].extent) == (op, term, step.extent))
        };
        !total.uses().variables.contains(&step) && total.as_load().and_then(is_it) == Some(true)
    }

    /// `value` with another shift, if it is a softmax along the last of `axes`. A row of nothing
    /// but -inf then has exponentials of zero, and still a quotient that is NaN.
    pub(super) fn as_softmax(&mut self, axes: &[Variable], value: Element) -> Option<Element> {
        let (&key, rows) = axes.split_last().filter(|_| value.dtype() == DType::F32)?;
        matches!(value.kind(), Kind::Binary(BinaryOp::Divide, ..)).then_some(())?;
        let Kind::Binary(_, exponential, sum) = self.without_views(value).kind() else {
            return None;
        };
        let Kind::Unary(UnaryOp::Exp, lowered) = self.computed(exponential).kind() else {
            return None;
        };
        let Kind::Binary(BinaryOp::Subtract, score, peak) = self.computed(lowered).kind() else {
            return None;
        };
        let is_softmax = self.is_total(sum, (BinaryOp::Add, exponential), key)
            && self.is_total(peak, (BinaryOp::Max, score), key);
        is_softmax.then_some(())?;
        let exponentials = self.map_over(axes, (score - shift(peak)).exp());
        let exponential = exponentials.at(Dims::of_variables(axes));
        let sum = Fold {
            axes: rows.to_vec(),
            steps: vec![key],
            initial: vec![Element::zero(DType::F32)],
            update: vec![Element::accumulator(DType::F32, 0) + exponential],
        };
        Some(exponential / self.reduce(sum, &[true]).ok()?[0].0)
    }

    /// If `fold` asks whether a row is all -inf, the same question of the row's maximum.
    pub(super) fn as_empty_row(&self, fold: &Fold) -> Option<Element> {
        let (_, term) = plain(fold).filter(|it| it.0 == BinaryOp::And)?;
        let test = self.computed(self.without_views(term));
        let compared = test.operands().next().filter(|it| it.dtype().is_float())?;
        (test == compared.equals(f64::NEG_INFINITY)).then_some(())?;
        let score = match compared.kind() {
            Kind::Cast(narrow)
                if narrow.dtype() == DType::F32 && compared.dtype() == DType::F64 =>
            {
                narrow
            }
            _ => compared,
        };
        let peaks = self
            .peaks
            .filter(|it| it.shape() == Dims::of_extents(&fold.axes))?;
        let peak = peaks.at(Dims::of_variables(&fold.axes));
        (self.is_total(peak, (BinaryOp::Max, score), fold.steps[0]))
            .then(|| peak.equals(f64::NEG_INFINITY))
    }
}
