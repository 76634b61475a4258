//! The keys that matter to a row: from the first that its mask leaves, to the last.

use std::sync::Arc;

use opsmith_runtime::DType::{Bool, F32, I64};
use rustc_hash::FxHashMap;

use super::pattern::{Found, hides, mapped};
use super::survey::Survey;
use crate::back::schedule::estimate::{cost, estimate};
use crate::back::schedule::{Buffer, Buffers, Kernel, Step, Store, mentions};
use crate::loops::{
    Atom, BinaryOp, Dims, Element, Fold, Kind, Load, Origin, Predicate, Rewriter, SymInt, UnaryOp,
    Uses, Variable,
};

/// A score that a mask of floats lowers by this much more than another has a weight of zero.
const NEGLIGIBLE: f64 = 1e30;
/// A longer formula for a mask is better stored.
const MAX_COST: usize = 12;

/// Has `found` compute, and not load, each mask that is a short formula of smaller tensors.
/// Returns the positions of the kernels that store those.
pub(super) fn inline_masks(
    found: &mut Found,
    survey: &Survey<'_>,
    buffers: &Buffers,
    position: usize,
) -> Vec<usize> {
    let (mut producers, key) = (Vec::new(), found.key);
    let size = |load: &Load| estimate(buffers[load.tensor].shape.product());
    let mut formula = |load: Load| {
        let (producer, kernel) = survey.producer(load.tensor)?;
        let value = mapped(kernel).filter(|_| mentions(load.element(), key))?;
        let uses = value.uses();
        let is_cheap = cost(&uses) <= MAX_COST
            && (uses.loads.iter()).all(|it| !it.is_lookup() && size(it) < size(&load))
            && survey.is_steady(&uses.loads, producer, position);
        producers.extend(is_cheap.then_some(producer));
        is_cheap.then(|| value.substitute(&kernel.fold.axes, load.index))
    };
    // A mask may be made of smaller ones, such as that of padding.
    for _ in 0..2 {
        found.score = found.score.map_loads(&mut formula);
        found.is_hidden = found.is_hidden.map_loads(&mut formula);
    }
    producers
}

/// Adds the comparisons, and whatever else, that must all hold for `condition` to be `wanted`.
fn conjuncts(condition: Element, wanted: bool, into: &mut Vec<Element>) {
    match (condition.kind(), wanted) {
        (Kind::Unary(UnaryOp::Not, inner), _) => conjuncts(inner, !wanted, into),
        (Kind::Binary(BinaryOp::And, a, b), true) | (Kind::Binary(BinaryOp::Or, a, b), false) => {
            conjuncts(a, wanted, into);
            conjuncts(b, wanted, into);
        }
        (Kind::Compare(Predicate::Less, a, b), false) if a.dtype() == I64 => {
            into.push(b.at_most(a))
        }
        (Kind::Compare(Predicate::LessOrEqual, a, b), false) if a.dtype() == I64 => {
            into.push(b.less(a));
        }
        (_, true) => into.push(condition),
        (_, false) => into.push(!condition),
    }
}

/// What must hold for a key to matter. Without `has_stale_slots`, a value that is not hidden
/// matters even to a weight of zero.
fn conditions(found: &Found, has_stale_slots: bool) -> Vec<Element> {
    let (mut all, elements) = (Vec::new(), found.score.uses().elements);
    // What a guard holds may not be loaded without it.
    let guarded = Uses::of(elements.iter().filter_map(|element| match element.kind() {
        Kind::Guard(_, inner, _) => Some(inner),
        _ => None,
    }));
    for element in elements.difference(&guarded.elements) {
        let Kind::Select(condition, ..) = element.kind() else {
            continue;
        };
        for hidden in [false, true] {
            let mut rewriter = Rewriter::new().with_element(condition, hidden.into());
            let is_absent = rewriter.element(found.is_hidden).as_bool() == Some(true);
            if (is_absent || has_stale_slots)
                && !condition.uses().accumulator
                && hides(found.score, condition, hidden)
            {
                conjuncts(condition, !hidden, &mut all);
            }
        }
    }
    all
}

/// The first key and the end of those that meet `condition`, if that compares the key itself.
fn solved(condition: Element, key: Variable) -> Option<[Element; 2]> {
    let (least, left, right) = match condition.kind() {
        Kind::Compare(Predicate::Less, left, right) => (1, left, right),
        Kind::Compare(Predicate::LessOrEqual, left, right) => (0, left, right),
        _ => return None,
    };
    let own = Element::from(key.index());
    let (is_upper, bound) = match left.as_index().zip(right.as_index()) {
        _ if left == own => (true, right),
        _ if right == own => (false, left),
        // Sizes and positions are far from overflowing, which data may not be.
        Some((left, right)) if condition.uses().loads.is_empty() => {
            match (right - left).split(Atom::Variable(key)) {
                (sign, rest) if sign.is(-1) => (true, rest.into()),
                (sign, rest) if sign.is(1) => (false, (-rest).into()),
                _ => return None,
            }
        }
        _ => return None,
    };
    let [zero, count] = [0.into(), key.extent].map(Element::from);
    let after = |gap: i64| (bound.minimum(count - gap) + gap).maximum(zero);
    (!mentions(bound, key)).then(|| match is_upper {
        true => [zero, after(1 - least)],
        false => [after(least), count],
    })
}

/// What is added to the product to make `score`.
fn bias(score: Element) -> Element {
    match score.kind() {
        _ if !score.uses().accumulator => score,
        Kind::Binary(BinaryOp::Add, a, b) => bias(a) + bias(b),
        Kind::Select(condition, a, b) if !condition.uses().accumulator => {
            condition.select(bias(a), bias(b))
        }
        _ => Element::zero(F32),
    }
}

/// Reduces masks along the keys, once for all the layers that share one.
#[derive(Default)]
pub(super) struct Scans(FxHashMap<(Vec<Element>, Variable), (usize, Vec<Element>)>);

/// The attention at one position of a block, and the steps that go before it.
pub(super) struct Site<'a> {
    pub survey: &'a Survey<'a>,
    pub buffers: &'a mut Buffers,
    pub position: usize,
    pub steps: &'a mut Vec<Step>,
    pub origins: &'a [Arc<Origin>],
}

impl Scans {
    /// The loads of each `(op, first value, term)`, reduced over `key`.
    fn reduce(
        &mut self,
        site: &mut Site<'_>,
        found: &Found,
        reductions: &[(BinaryOp, Element, Element)],
    ) -> Vec<Element> {
        let terms: Vec<Element> = reductions.iter().map(|it| it.2).collect();
        let (uses, name) = (terms[0].uses(), (terms, found.key));
        if let Some((position, results)) = self.0.get(&name)
            && site.survey.is_steady(&uses.loads, *position, site.position)
        {
            return results.clone();
        }
        let axes = found.outer.iter().copied();
        let axes: Vec<Variable> = axes.filter(|it| uses.variables.contains(it)).collect();
        let mut kernel = Kernel::map(axes.clone(), Vec::new(), site.origins.to_vec());
        let Fold {
            steps,
            initial,
            update,
            ..
        } = &mut kernel.fold;
        steps.push(found.key);
        for (position, &(op, first, term)) in reductions.iter().enumerate() {
            let running = Element::accumulator(term.dtype(), position);
            initial.push(first.to(term.dtype()));
            update.push(Element::binary(op, running, term));
            let buffer = Buffer::workspace(term.dtype(), Dims::of_extents(&axes));
            let (buffer, index) = (site.buffers.push(buffer), Dims::of_variables(&axes));
            kernel.stores.push(Store::new(buffer, index, running));
        }
        let results: Vec<Element> =
            (kernel.stores.iter().map(|it| it.target().element())).collect();
        site.steps.push(Step::Run(kernel));
        self.0.insert(name, (site.position, results.clone()));
        results
    }

    /// The first key that matters to each row of `found`, and the one after the last.
    pub(super) fn range(
        &mut self,
        site: &mut Site<'_>,
        found: &Found,
        has_stale_slots: bool,
    ) -> [Element; 2] {
        let key = found.key;
        let [zero, count, own] = [SymInt::from(0), key.extent, key.index()].map(Element::from);
        let mut conditions = conditions(found, has_stale_slots);
        let bias = bias(found.score);
        if has_stale_slots && conditions.is_empty() && mentions(bias, key) {
            let lowest = Element::from(f64::NEG_INFINITY);
            let highest = self.reduce(site, found, &[(BinaryOp::Max, lowest, bias)])[0];
            conditions.push(!(highest - bias).at_least(NEGLIGIBLE));
        }
        let (mut ranges, mut rest) = (Vec::new(), Element::from(true).to(Bool));
        for condition in conditions.into_iter().filter(|&it| mentions(it, key)) {
            match solved(condition, key) {
                Some(range) => ranges.push(range),
                None => rest = rest & condition,
            }
        }
        if rest.as_bool().is_none() {
            let ends = [
                (BinaryOp::Min, count, rest.select(own, count)),
                (BinaryOp::Max, zero, rest.select(own + 1, zero)),
            ];
            let ends = self.reduce(site, found, &ends);
            ranges.push([ends[0], ends[1]]);
        }
        let both = |a: [Element; 2], b: [Element; 2]| [a[0].maximum(b[0]), a[1].minimum(b[1])];
        ranges.into_iter().reduce(both).unwrap_or([zero, count])
    }
}
