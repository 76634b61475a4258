//! Plausible values for symbolic integers. They steer choices, and never affect a result.

use crate::loops::{Atom, SymInt, Variable};

/// What a dynamic size is taken to be, as far as its range allows.
const TYPICAL_SIZE: i64 = 128;

/// A typical value, with every loop variable at zero.
pub(crate) fn estimate(value: SymInt) -> i64 {
    evaluate(value, None)
}

/// The mean distance between the addresses of neighbouring values of `variable`.
pub(crate) fn stride(address: SymInt, variable: Variable) -> f64 {
    let last = (estimate(variable.extent) - 1).max(1);
    let distance = evaluate(address, Some((variable, last))).saturating_sub(estimate(address));
    (distance as f64 / last as f64).abs()
}

fn evaluate(value: SymInt, moved: Option<(Variable, i64)>) -> i64 {
    let at = |value| evaluate(value, moved);
    let atom = |atom: &Atom| match *atom {
        Atom::Symbol(symbol) => TYPICAL_SIZE.min(symbol.max).max(symbol.min),
        Atom::Variable(variable) => moved
            .filter(|moved| moved.0 == variable)
            .map_or(0, |moved| moved.1),
        Atom::FloorDiv(a, b) => at(a).div_euclid(at(b).max(1)),
        Atom::Mod(a, b) => at(a).rem_euclid(at(b).max(1)),
        Atom::Min(a, b) => at(a).min(at(b)),
        Atom::Max(a, b) => at(a).max(at(b)),
        Atom::Data(_) => 0,
    };
    let terms = value.terms().iter();
    terms
        .map(|term| {
            term.factors
                .iter()
                .map(atom)
                .fold(term.coefficient, i64::saturating_mul)
        })
        .fold(value.offset(), i64::saturating_add)
}
