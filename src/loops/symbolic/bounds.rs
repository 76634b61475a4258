//! What can be proved about the range of a symbolic integer.

use super::{Atom, PROOFS, SymInt, Term, remembered};

/// The values from `min` to `max`. Wider than `i64`, so that products of sizes fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interval {
    pub min: i128,
    pub max: i128,
}

/// How many atoms one proof may eliminate before it gives up.
const PROOF_STEPS: u32 = 48;
/// A step costs the square of the number of terms, and may multiply that number.
const PROOF_TERMS: usize = 64;

impl Interval {
    fn new(min: impl Into<i128>, max: impl Into<i128>) -> Self {
        Self {
            min: min.into(),
            max: max.into(),
        }
    }

    fn corners(self, other: Self, combine: fn(i128, i128) -> i128) -> Self {
        let [a, b, c, d] = [
            combine(self.min, other.min),
            combine(self.min, other.max),
            combine(self.max, other.min),
            combine(self.max, other.max),
        ];
        Self::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }

    fn plus(self, other: Self) -> Self {
        Self::new(
            self.min.saturating_add(other.min),
            self.max.saturating_add(other.max),
        )
    }

    fn of_atom(atom: Atom) -> Self {
        match atom {
            Atom::Symbol(symbol) => Self::new(symbol.min, symbol.max),
            Atom::Variable(variable) => Self::new(0, variable.extent.range().max.max(1) - 1),
            Atom::FloorDiv(a, b) => {
                let divisor = Self::new(b.range().min.max(1), b.range().max.max(1));
                a.range().corners(divisor, i128::div_euclid)
            }
            Atom::Mod(_, b) => Self::new(0, b.range().max.max(1) - 1),
            Atom::Min(a, b) => a.range().corners(b.range(), i128::min),
            Atom::Max(a, b) => a.range().corners(b.range(), i128::max),
            Atom::Data(_) => Self::new(i64::MIN, i64::MAX),
        }
    }

    pub(super) fn of_terms(terms: &[Term]) -> Self {
        let of_term = |term: &Term| {
            let start = Self::new(term.coefficient, term.coefficient);
            (term.factors.iter()).fold(start, |range, &atom| {
                range.corners(Self::of_atom(atom), i128::saturating_mul)
            })
        };
        terms.iter().map(of_term).fold(Self::new(0, 0), Self::plus)
    }

    pub(crate) fn fits_i64(self) -> bool {
        self.min > i64::MIN.into() && self.max < i64::MAX.into()
    }
}

impl SymInt {
    pub(crate) fn range(self) -> Interval {
        let constant = Interval::new(self.constant, self.constant);
        self.terms
            .map_or(constant, |terms| terms.range.plus(constant))
    }

    /// Whether `self <= other` is certain. `false` means "not proved".
    pub(crate) fn is_at_most(self, other: impl Into<Self>) -> bool {
        let other = other.into();
        if self.range().max <= other.range().min {
            return true;
        }
        // A saturated difference proves nothing.
        let exact = |value: Self| value.constant.unsigned_abs() < 1 << 62;
        let prove = |low: Self, high: Self| is_non_negative(high - low, &mut { PROOF_STEPS });
        exact(self) && exact(other) && remembered(&PROOFS, [self, other], prove)
    }

    /// Whether `self >= other` is certain.
    pub(crate) fn is_at_least(self, other: impl Into<Self>) -> bool {
        other.into().is_at_most(self)
    }

    /// Whether `0 <= self < size` is certain.
    pub(crate) fn is_within(self, size: impl Into<Self>) -> bool {
        self.is_at_least(0) && (self + 1).is_at_most(size)
    }
}

/// Replaces one atom at a time by its least favourable bound, until intervals can decide.
fn is_non_negative(value: SymInt, steps: &mut u32) -> bool {
    let range = value.range();
    if range.min >= 0 || range.max < 0 || *steps == 0 || value.terms().len() > PROOF_TERMS {
        return range.min >= 0;
    }
    *steps -= 1;
    // Compound atoms go first: their bounds mention the variables, which may then cancel.
    let mut atoms: Vec<Atom> = value.atoms().collect();
    atoms.sort_by(|a, b| b.cmp(a));
    for atom in atoms {
        let (slope, rest) = value.split(atom);
        let rising = slope.range().min >= 0;
        if (!rising && slope.range().max > 0) || slope.atoms().any(|other| other == atom) {
            continue;
        }
        let mut holds = |bound: SymInt| is_non_negative(bound, steps);
        return match atom {
            Atom::Variable(_) | Atom::Mod(..) if rising => holds(rest),
            Atom::Variable(variable) => holds(slope * (variable.extent - 1) + rest),
            Atom::Mod(_, divisor) => holds(slope * (divisor - 1) + rest),
            Atom::FloorDiv(a, divisor) => {
                let bound = if rising { a - divisor + 1 } else { a };
                holds(slope * bound + (rest + 1) * divisor - 1)
                    || (rising && a.range().min >= 0 && holds(rest))
            }
            Atom::Min(a, b) | Atom::Max(a, b) if matches!(atom, Atom::Min(..)) == rising => {
                holds(slope * a + rest) && holds(slope * b + rest)
            }
            Atom::Min(a, b) | Atom::Max(a, b) => holds(slope * a + rest) || holds(slope * b + rest),
            // A product such as `s*t - s` is decided by fixing one symbol at its limit.
            Atom::Symbol(symbol) if slope.as_constant().is_none() && rising => {
                holds(slope * symbol.min + rest)
            }
            Atom::Symbol(_) | Atom::Data(_) => continue,
        };
    }
    false
}
