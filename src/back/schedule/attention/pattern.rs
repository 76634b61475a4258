//! Finds attention by its structure, from the product with the values back to the scores.

use opsmith_runtime::DType::{F32, F64};

use super::softmax::{reduced, shift, stored};
use super::survey::Survey;
use crate::back::schedule::access::{invert, is_bijection, mentions};
use crate::back::schedule::{Buffers, Kernel, Step};
use crate::loops::{BinaryOp, Dims, Element, Kind, Load, Rewriter, UnaryOp, Uses, Variable};

/// Attention in the loops of its last kernel.
pub(super) struct Found {
    /// That kernel. Its stores take the values weighted by exponentials, not yet divided.
    pub result: Kernel,
    /// The positions of the others.
    pub members: Vec<usize>,
    /// The result's axes but for the column.
    pub outer: Vec<Variable>,
    pub column: Variable,
    pub key: Variable,
    pub depth: Variable,
    pub queries: Element,
    pub keys: Element,
    pub values: Element,
    /// Of accumulator 0.
    pub score: Element,
    pub is_hidden: Element,
    /// Where a row's highest score and its sum belong.
    pub peak: Load,
    pub sum: Load,
}

/// The kernels of a softmax along the last of `loops`, with loads at those.
struct Softmax {
    loops: Vec<Variable>,
    /// Those of the peaks, the exponentials and the sums.
    positions: [usize; 3],
    score: Load,
    peak: Load,
    sum: Load,
    /// Where this is false, an exponential is zero whatever the score.
    is_visible: Element,
}

/// The value of a kernel that only maps.
pub(super) fn mapped(kernel: &Kernel) -> Option<Element> {
    stored(kernel).filter(|_| kernel.fold.update.is_empty())?;
    Some(kernel.stores[0].value)
}

/// `then` and the condition, if `value` is `condition ? then : 0`.
fn unless_zero(value: Element) -> (Element, Element) {
    match value.kind() {
        Kind::Select(condition, then, zero) if zero == Element::zero(F32) => (then, condition),
        _ => (value, true.into()),
    }
}

fn softmax(survey: &Survey<'_>, exponentials: Load) -> Option<Softmax> {
    let (position, kernel) = survey.producer(exponentials.tensor)?;
    let (loops, (value, is_visible)) = (&kernel.fold.axes, unless_zero(mapped(kernel)?));
    let Kind::Unary(UnaryOp::Exp, lowered) = value.kind() else {
        return None;
    };
    let Kind::Binary(BinaryOp::Subtract, score, by) = lowered.kind() else {
        return None;
    };
    let (highest, peaks) = survey.producer(by.operands().last()?.as_load()?.tensor)?;
    let peak = reduced(peaks, BinaryOp::Max, score, loops).filter(|&it| by == shift(it))?;
    let sums = |&user: &usize| match &survey.steps[user] {
        Step::Run(sums) => Some((user, reduced(sums, BinaryOp::Add, stored(kernel)?, loops)?)),
        _ => None,
    };
    let (total, sum) = survey.users(exponentials.tensor).iter().find_map(sums)?;
    survey.producer(sum.as_load()?.tensor)?;
    Some(Softmax {
        loops: loops.clone(),
        positions: [highest, position, total],
        score: score.as_load()?,
        peak: peak.as_load()?,
        sum: sum.as_load()?,
        is_visible,
    })
}

/// For weights that are exponentials divided by something of their row: the position of the kernel
/// that divides, the load of the exponential, and the weight with accumulator 0 in its place.
fn quotient(survey: &Survey<'_>, weight: Load) -> Option<(usize, Load, Element)> {
    let (position, kernel) = survey.producer(weight.tensor)?;
    let (value, key) = (mapped(kernel)?, *kernel.fold.axes.last()?);
    let divided = match value.kind() {
        Kind::Select(_, zero, divided) if zero == Element::zero(F32) => divided,
        _ => value,
    };
    let Kind::Binary(BinaryOp::Divide, exponential, _) = divided.kind() else {
        return None;
    };
    let mut rewriter = Rewriter::new().with_element(exponential, Element::accumulator(F32, 0));
    let (formula, axes) = (rewriter.element(value), &kernel.fold.axes);
    let uses = formula.uses().elements.into_iter();
    let readers = uses.filter(|it| it.operands().any(|it| it == Element::accumulator(F32, 0)));
    (!mentions(formula, key) && readers.count() == 1).then_some(())?;
    let exponential = exponential.substitute(axes, weight.index).as_load()?;
    Some((
        position,
        exponential,
        formula.substitute(axes, weight.index),
    ))
}

/// Whether `score` is -inf wherever `condition` has the value `hidden`.
pub(super) fn hides(score: Element, condition: Element, hidden: bool) -> bool {
    let mut rewriter = Rewriter::new().with_element(condition, hidden.into());
    rewriter.element(score).as_f64() == Some(f64::NEG_INFINITY)
}

/// The attention that ends in the step at `position`.
pub(super) fn find(survey: &Survey<'_>, buffers: &Buffers, position: usize) -> Option<Found> {
    let Step::Run(result) = &survey.steps[position] else {
        return None;
    };
    let weighs = |factor: &Element| {
        let load = factor.as_load().filter(|load| load.dtype == F32)?;
        softmax(survey, quotient(survey, load).map_or(load, |it| it.1))
    };
    let factors = result.summand()?.factors;
    let (side, softmax) = (0..2).find_map(|side| Some((side, weighs(&factors[side])?)))?;
    // Split, the heads that share keys are a loop of their own. But an address may split others too.
    let (mut split, mut whole) = (result.clone(), result.clone());
    split.split_digits(buffers);
    whole.fold.axes.retain(|axis| !axis.extent.is(1));
    let in_loops = |result| in_loops_of(survey, buffers, (position, result), side, &softmax);
    in_loops(split).or_else(|| in_loops(whole))
}

/// The factor at `side` of `result` is the weight.
fn in_loops_of(
    survey: &Survey<'_>,
    buffers: &Buffers,
    (position, mut result): (usize, Kernel),
    side: usize,
    softmax: &Softmax,
) -> Option<Found> {
    let (summand, sum_so_far) = (result.summand()?, Element::accumulator(F32, 0));
    let (weight, values) = (summand.factors[side].as_load()?, summand.factors[1 - side]);
    let (mut members, mut exponential) = (softmax.positions.to_vec(), weight);
    if let Some((divider, load, formula)) = quotient(survey, weight) {
        (survey.is_steady(&formula.uses().loads, divider, position)).then_some(())?;
        result.rewrite(Rewriter::new().with_element(sum_so_far, formula));
        members.push(divider);
        exponential = load;
    }
    let (outer, columns): (Vec<Variable>, Vec<Variable>) =
        (result.fold.axes.iter()).partition(|&&axis| mentions(weight.element(), axis));
    let (&[key], &[column]) = (&result.fold.steps[..], &columns[..]) else {
        return None;
    };
    let at = |element: Element| element.substitute(&softmax.loops, exponential.index);
    let [score, peak, sum] = [softmax.score, softmax.peak, softmax.sum].map(|it| at(it.element()));
    let (score, peak, sum) = (score.as_load()?, peak.as_load()?, sum.as_load()?);
    let covers = exponential.index.at(-1) == key.index()
        && softmax.loops.last()?.extent == key.extent
        && !mentions(peak.element(), key)
        && is_bijection(&outer, peak.index, buffers[peak.tensor].shape);
    covers.then_some(())?;

    let (first, scores) = survey.producer(score.tensor)?;
    let ([store], [step]) = (&scores.stores[..], &scores.fold.steps[..]) else {
        return None;
    };
    let product = scores.summand().filter(|it| !it.is_masked())?.factors;
    (product[0].dtype() != F64).then_some(())?;
    let shape = buffers[score.tensor].shape;
    let point = invert(&scores.fold.axes, store.index, shape, score.index)?;
    let depth = result.fresh_variable(0, step.extent);
    let loops: Vec<Variable> = scores.variables().collect();
    let here = |it: Element| it.substitute(&loops, point.then(Dims::of_variables(&[depth])));
    let mut product = product.map(here);
    product.sort_by_key(|&factor| mentions(factor, key));
    let ([queries, keys], score) = (product, here(store.value));
    let is_visible = at(softmax.is_visible);
    members.push(first);

    let all = [&members[..], &[position]].concat();
    let is_gone = |buffer| survey.is_private(buffers, buffer, &all);
    let is_late = |user: &usize| *user >= position || members.contains(user);
    let is_hidden = summand.hiding(side)?;
    let inside = Uses::of([queries, keys, values, score, is_hidden]).loads;
    let epilogue = Uses::of(
        (result.stores.iter()).flat_map(|it| [it.condition, it.value, it.target().element()]),
    );
    let gone = [store.buffer, exponential.tensor, weight.tensor];
    let is_own = |it: &Load| gone.contains(&it.tensor);
    let is_fused = store.condition.as_bool() == Some(true)
        && queries.dtype() == F32
        && !mentions(queries, key)
        && (is_visible.as_bool() == Some(true) || hides(score, is_visible, false))
        && gone.into_iter().all(is_gone)
        && !epilogue.loads.iter().any(is_own)
        && !(inside.iter()).any(|it| is_own(it) || [peak.tensor, sum.tensor].contains(&it.tensor))
        && [peak, sum]
            .iter()
            .all(|it| survey.users(it.tensor).iter().all(is_late))
        && members.iter().all(|&member| member < position)
        && survey.is_steady(&scores.loads(), first, position);
    is_fused.then_some(Found {
        result,
        members,
        outer,
        column,
        key,
        depth,
        queries,
        keys,
        values,
        score,
        is_hidden,
        peak,
        sum,
    })
}
