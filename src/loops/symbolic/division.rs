//! Floor division and modulo, simplified so that chains of reshapes cancel.

use super::{Atom, SymInt, Term};
use crate::loops::Element;

impl Term {
    fn divided_by(&self, divisor: &Term) -> Option<Term> {
        let mut factors = self.factors.clone();
        for factor in &divisor.factors {
            factors.remove(factors.iter().position(|other| other == factor)?);
        }
        (self.coefficient.checked_rem(divisor.coefficient)? == 0).then(|| Term {
            coefficient: self.coefficient / divisor.coefficient,
            factors,
        })
    }

    fn common_factor(&self, other: &Term) -> Term {
        let (mut a, mut b) = (
            self.coefficient.saturating_abs(),
            other.coefficient.saturating_abs(),
        );
        while b != 0 {
            (a, b) = (b, a % b);
        }
        let mut factors = self.factors.clone();
        factors.dedup();
        factors.retain(|factor| other.factors.contains(factor));
        Term {
            coefficient: a,
            factors,
        }
    }
}

fn length(value: SymInt) -> usize {
    value.terms().len() + usize::from(value.constant != 0)
}

/// Writes `value` as `quotient * divisor + remainder`, taking out the evident multiples.
fn long_division(value: SymInt, divisor: SymInt) -> (SymInt, SymInt) {
    let (mut quotient, mut remainder) = (SymInt::from(0), value);
    let Some(leading) = divisor.all_terms().max_by_key(|term| term.factors.len()) else {
        return (quotient, remainder);
    };
    let mut terms: Vec<Term> = value.all_terms().collect();
    terms.sort_by_key(|term| std::cmp::Reverse(term.factors.len()));
    for multiple in terms.iter().filter_map(|term| term.divided_by(&leading)) {
        let rest = remainder - multiple.value() * divisor;
        if rest.terms().len() < remainder.terms().len() || length(rest) < length(remainder) {
            (quotient, remainder) = (quotient + multiple.value(), rest);
        }
    }
    if let Some(divisor) = divisor.as_constant() {
        quotient = quotient + remainder.constant.div_euclid(divisor);
        remainder.constant = remainder.constant.rem_euclid(divisor);
    }
    (quotient, remainder)
}

/// Finds a `unit` of the divisor such that `value = unit * high + low` with `0 <= low < unit`.
/// Returns `(unit, high, low, divisor / unit)`.
fn shared_unit(value: SymInt, divisor: SymInt) -> Option<[SymInt; 4]> {
    let whole = divisor.all_terms().reduce(|a, b| a.common_factor(&b))?;
    value.terms().iter().find_map(|term| {
        let unit = term.common_factor(&whole).value();
        if unit.is(1) || !unit.is_at_least(0) {
            return None;
        }
        let (high, low) = long_division(value, unit);
        let rest = divisor.exact_div(unit)?;
        low.is_within(unit).then_some([unit, high, low, rest])
    })
}

pub(super) fn floor_div(value: SymInt, divisor: SymInt) -> SymInt {
    match divisor.as_constant() {
        Some(0) => return 0.into(),
        Some(1) => return value,
        Some(..0) => return floor_div(-value, -divisor),
        None if !divisor.is_at_least(0) => {
            return Atom::Data(Element::from(value).floor_divide(divisor)).into();
        }
        _ => {}
    }
    let (quotient, rest) = long_division(value.recombined(), divisor);
    if rest.is(0) || rest.is_within(divisor) {
        return quotient;
    }
    if let Some([_, high, _, smaller]) = shared_unit(rest, divisor) {
        return quotient + high / smaller;
    }
    for atom in rest.atoms() {
        if let Atom::FloorDiv(inner, first) = atom
            && let (slope, others) = rest.split(atom)
            && slope.is(1)
        {
            return quotient + (inner + first * others) / (first * divisor);
        }
    }
    if let Some(Atom::Mod(inner, modulus)) = rest.as_atom()
        && let Some(smaller) = modulus.exact_div(divisor)
    {
        return quotient + inner / divisor % smaller;
    }
    quotient + Atom::FloorDiv(rest, divisor)
}

pub(super) fn modulo(value: SymInt, divisor: SymInt) -> SymInt {
    match divisor.as_constant() {
        Some(0 | 1) => return 0.into(),
        _ if !divisor.is_at_least(0) => return value - value / divisor * divisor,
        _ => {}
    }
    let (_, rest) = long_division(value.recombined(), divisor);
    if rest.is(0) || rest.is_within(divisor) {
        return rest;
    }
    if let Some([unit, high, low, smaller]) = shared_unit(rest, divisor) {
        return unit * (high % smaller) + low;
    }
    if let Some(Atom::Mod(inner, modulus)) = rest.as_atom()
        && modulus.exact_div(divisor).is_some()
    {
        return inner % divisor;
    }
    Atom::Mod(rest, divisor).into()
}

impl SymInt {
    /// The quotient, if `divisor` evidently divides this.
    pub(crate) fn exact_div(self, divisor: Self) -> Option<Self> {
        let (quotient, remainder) = long_division(self, divisor);
        (remainder.is(0) && !divisor.is(0)).then_some(quotient)
    }

    /// Joins digits again: `x / n * n + x % n` becomes `x`, and
    /// `x / n % m * n + x % n` becomes `x % (n * m)`.
    pub(crate) fn recombined(mut self) -> Self {
        while let Some(joined) = self.atoms().find_map(|atom| self.joined_at(atom)) {
            self = joined;
        }
        self
    }

    fn joined_at(self, low: Atom) -> Option<Self> {
        let Atom::Mod(whole, base) = low else {
            return None;
        };
        if self.terms().len() < 2 {
            return None;
        }
        let (weight, rest) = self.split(low);
        let high = whole / base;
        // Takes out the higher digit, provided that it is there with the matching weight.
        let without = |digit: Self| {
            let reduced = rest - weight * base * digit;
            let gone = |atom| !digit.atoms().any(|other| other == atom) || atom_is_plain(atom);
            (reduced.terms().len() < rest.terms().len() && reduced.atoms().all(gone))
                .then_some(reduced)
        };
        if let Some(reduced) = without(high) {
            return Some(reduced + weight * whole);
        }
        rest.atoms().find_map(|atom| match atom {
            Atom::Mod(_, modulus) if (high % modulus).as_atom() == Some(atom) => {
                Some(without(atom.into())? + weight * (whole % (base * modulus)))
            }
            _ => None,
        })
    }
}

fn atom_is_plain(atom: Atom) -> bool {
    matches!(atom, Atom::Symbol(_) | Atom::Variable(_))
}
