//! One symbolic integer type for sizes and indices.
//!
//! A [`SymInt`] is a polynomial over [`Atom`]s, kept in a normal form, so `==` means "the same
//! expression". Atoms carry their own ranges, so no context is needed to simplify.

mod answers;
mod bounds;
mod division;
mod naming;
#[cfg(test)]
mod tests;
mod text;

use std::hash::{Hash, Hasher};
use std::iter::{Product, Sum};
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use answers::{Answers, remembered};
pub(crate) use bounds::Interval;

use opsmith_runtime::DType;

use super::intern::{Interned, Pool, intern};
use super::{Element, Kind};

/// An integer known when the model is compiled, or a formula for one that is known when it runs.
///
/// `/` and `%` round toward negative infinity, as Python's `//` and `%` do.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SymInt {
    constant: i64,
    /// `None` for a constant.
    terms: Option<Interned<Terms>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Terms {
    list: Vec<Term>,
    range: Interval,
    depth: u32,
}

/// A coefficient times a sorted product of atoms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    pub coefficient: i64,
    pub factors: Vec<Atom>,
}

/// A named integer that is fixed while a loop nest runs: a dynamic size or a loop counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Symbol {
    identity: Interned<Identity>,
    pub min: i64,
    pub max: i64,
}

#[derive(Debug, PartialEq, Eq)]
struct Identity {
    name: String,
    /// See [`SymInt::named`].
    definition: Option<SymInt>,
}

/// The order of a formula's terms follows from this, and for a model's own sizes from their names.
impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
        if let Some(definition) = self.definition {
            definition.hash(state);
        }
    }
}

/// One axis of a loop nest, running over `0..extent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variable {
    /// Tells apart the variables of one node; other nodes use the same numbers.
    pub number: u32,
    pub extent: SymInt,
}

/// What polynomials are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Atom {
    Symbol(Symbol),
    Variable(Variable),
    /// The divisor is never negative. Where it is zero the result is arbitrary, but must not trap.
    FloorDiv(SymInt, SymInt),
    /// The divisor is as for `FloorDiv`.
    Mod(SymInt, SymInt),
    Min(SymInt, SymInt),
    Max(SymInt, SymInt),
    /// An `I64` element, such as an index read from a tensor.
    Data(Element),
}

thread_local! {
    static NAMES: Pool<Identity> = Pool::default();
    static TERMS: Pool<Terms> = Pool::default();
    static PRODUCTS: Answers<SymInt> = Answers::default();
    static QUOTIENTS: Answers<SymInt> = Answers::default();
    static REMAINDERS: Answers<SymInt> = Answers::default();
    static PROOFS: Answers<bool> = Answers::default();
}

impl Symbol {
    pub(crate) fn new(name: &str, min: i64, max: i64) -> Self {
        let (name, definition) = (name.to_owned(), None);
        let identity = intern(&NAMES, Identity { name, definition });
        Self { identity, min, max }
    }

    pub(crate) fn name(self) -> &'static str {
        &self.identity.get().name
    }
}

impl Variable {
    /// The variable as an index. An axis of one element is always at zero.
    pub(crate) fn index(self) -> SymInt {
        match self.extent.as_constant() {
            Some(1) => 0.into(),
            _ => Atom::Variable(self).into(),
        }
    }
}

type AtomKey = (
    u8,
    Option<Symbol>,
    u32,
    [SymKey; 2],
    Option<Interned<(DType, Kind)>>,
);

impl Atom {
    /// An arbitrary but repeatable order, for the normal form.
    fn key(&self) -> AtomKey {
        let none = SymInt::from(0).key();
        let pair = |tag, a: SymInt, b: SymInt| (tag, None, 0, [a.key(), b.key()], None);
        match *self {
            Self::Symbol(symbol) => (0, Some(symbol), 0, [none; 2], None),
            Self::Variable(axis) => (1, None, axis.number, [axis.extent.key(), none], None),
            Self::FloorDiv(a, b) => pair(2, a, b),
            Self::Mod(a, b) => pair(3, a, b),
            Self::Min(a, b) => pair(4, a, b),
            Self::Max(a, b) => pair(5, a, b),
            Self::Data(element) => (6, None, 0, [none; 2], Some(element.key())),
        }
    }

    /// How deeply divisions, minima and maxima nest in this.
    pub(crate) fn depth(self) -> u32 {
        let depth = |operand: SymInt| operand.terms.map_or(0, |terms| terms.depth);
        self.operands()
            .map_or(0, |(a, b)| depth(a).max(depth(b)) + 1)
    }

    pub(crate) fn operands(self) -> Option<(SymInt, SymInt)> {
        match self {
            Self::FloorDiv(a, b) | Self::Mod(a, b) | Self::Min(a, b) | Self::Max(a, b) => {
                Some((a, b))
            }
            _ => None,
        }
    }
}

type SymKey = (i64, Option<Interned<Terms>>);

impl Ord for Atom {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Atom {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Term {
    fn times(&self, other: &Self) -> Self {
        let mut factors = [&self.factors[..], &other.factors[..]].concat();
        factors.sort();
        let coefficient = self.coefficient.saturating_mul(other.coefficient);
        Self {
            coefficient,
            factors,
        }
    }

    pub(crate) fn value(&self) -> SymInt {
        SymInt::from_terms([self.clone()])
    }
}

impl SymInt {
    /// No size exceeds this, which bounds a size symbol that was exported without a maximum.
    pub(crate) const MAX_SIZE: i64 = 1 << 48;

    pub(crate) fn symbol(name: &str, min: i64, max: i64) -> Self {
        Symbol::new(name, min, max).into()
    }

    /// Constants saturate: a size that overflows stays too large to allocate.
    fn from_terms(terms: impl IntoIterator<Item = Term>) -> Self {
        let mut sorted: Vec<Term> = terms.into_iter().collect();
        sorted.sort_by(|a, b| a.factors.cmp(&b.factors));
        let mut constant = 0i64;
        let mut list: Vec<Term> = Vec::with_capacity(sorted.len());
        for term in sorted {
            match list.last_mut() {
                _ if term.factors.is_empty() => {
                    constant = constant.saturating_add(term.coefficient)
                }
                Some(last) if last.factors == term.factors => {
                    last.coefficient = last.coefficient.saturating_add(term.coefficient);
                }
                _ => list.push(term),
            }
        }
        list.retain(|term| term.coefficient != 0);
        let terms = (!list.is_empty()).then(|| {
            let range = Interval::of_terms(&list);
            let atoms = list.iter().flat_map(|term| &term.factors);
            let depth = atoms.map(|atom| atom.depth()).max().unwrap_or(0);
            intern(&TERMS, Terms { list, range, depth })
        });
        Self { constant, terms }
    }

    fn key(self) -> SymKey {
        (self.constant, self.terms)
    }

    pub(crate) fn as_constant(self) -> Option<i64> {
        self.terms.is_none().then_some(self.constant)
    }

    pub(crate) fn as_atom(self) -> Option<Atom> {
        match self.terms() {
            [term] if (self.constant, term.coefficient, term.factors.len()) == (0, 1, 1) => {
                Some(term.factors[0])
            }
            _ => None,
        }
    }

    /// Whether this is known to be `value` when the model is compiled.
    pub(crate) fn is(self, value: i64) -> bool {
        self.as_constant() == Some(value)
    }

    /// The constant part of the polynomial.
    pub(crate) fn offset(self) -> i64 {
        self.constant
    }

    pub(crate) fn without_offset(self) -> Self {
        Self {
            constant: 0,
            ..self
        }
    }

    /// The other parts of the polynomial.
    pub(crate) fn terms(self) -> &'static [Term] {
        self.terms.map_or(&[], |terms| &terms.get().list)
    }

    fn all_terms(self) -> impl Iterator<Item = Term> {
        let constant = (self.constant != 0).then(|| Term {
            coefficient: self.constant,
            factors: Vec::new(),
        });
        self.terms().iter().cloned().chain(constant)
    }

    /// The atoms of the polynomial itself, without those nested in them.
    pub(crate) fn atoms(self) -> impl Iterator<Item = Atom> {
        self.terms()
            .iter()
            .flat_map(|term| term.factors.iter().copied())
    }

    /// Writes this as `slope * atom + rest`, where `rest` has no such factor.
    pub(crate) fn split(self, atom: Atom) -> (Self, Self) {
        let (mut slope, mut rest) = (Vec::new(), Vec::new());
        for mut term in self.all_terms() {
            match term.factors.iter().position(|&factor| factor == atom) {
                Some(position) => {
                    term.factors.remove(position);
                    slope.push(term);
                }
                None => rest.push(term),
            }
        }
        (Self::from_terms(slope), Self::from_terms(rest))
    }

    pub(crate) fn min(self, other: impl Into<Self>) -> Self {
        self.extreme(other.into(), false)
    }

    pub(crate) fn max(self, other: impl Into<Self>) -> Self {
        self.extreme(other.into(), true)
    }

    fn extreme(self, other: Self, greatest: bool) -> Self {
        for (low, high) in [(self, other), (other, self)] {
            if low.is_at_most(high) {
                return if greatest { high } else { low };
            }
        }
        for (nested, outer) in [(self, other), (other, self)] {
            if let Some(rest) = nested.without_weaker_limit(outer, greatest) {
                return rest.extreme(outer, greatest);
            }
        }
        let (a, b) = if self.key() < other.key() {
            (self, other)
        } else {
            (other, self)
        };
        if greatest {
            Atom::Max(a, b)
        } else {
            Atom::Min(a, b)
        }
        .into()
    }

    /// In `max(max(a, b) + k, limit)`, `b` never counts if `b + k <= limit`: gives `a + k`.
    /// The same goes for `min`. So a chain of crops has one formula, as long as one crop's.
    fn without_weaker_limit(self, limit: Self, greatest: bool) -> Option<Self> {
        let (offset, limit) = (self.constant, limit.range());
        let (a, b) = match (self.without_offset().as_atom()?, greatest) {
            (Atom::Max(a, b), true) | (Atom::Min(a, b), false) => (a, b),
            _ => return None,
        };
        let is_weaker = |own: Self| match greatest {
            true => own.range().max.saturating_add(offset.into()) <= limit.min,
            false => own.range().min.saturating_add(offset.into()) >= limit.max,
        };
        let (kept, _) = [(a, b), (b, a)]
            .into_iter()
            .find(|pair| is_weaker(pair.1))?;
        Some(Self {
            constant: kept.constant.checked_add(offset)?,
            ..kept
        })
    }

    /// The nearest value in `low..=high`; `low` if that range is empty.
    pub(crate) fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.min(high).max(low)
    }

    pub(crate) fn ceil_div(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        if divisor.is_at_least(0) {
            (self + divisor - 1) / divisor
        } else {
            -(-self / divisor)
        }
    }

    /// Builds the polynomial again from other values for its atoms.
    pub(crate) fn map_atoms(self, mut replace: impl FnMut(Atom) -> Self) -> Self {
        let term = |term: &Term| {
            let factors = term.factors.iter().map(|&atom| replace(atom));
            factors.product::<Self>() * term.coefficient
        };
        self.terms().iter().map(term).sum::<Self>() + self.constant
    }
}

impl From<Atom> for SymInt {
    fn from(atom: Atom) -> Self {
        let term = Term {
            coefficient: 1,
            factors: vec![atom],
        };
        term.value()
    }
}

impl From<Symbol> for SymInt {
    fn from(symbol: Symbol) -> Self {
        Atom::Symbol(symbol).into()
    }
}

impl From<&SymInt> for SymInt {
    fn from(value: &SymInt) -> Self {
        *value
    }
}

impl<T: Into<SymInt>> Add<T> for SymInt {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        if self.terms.is_some() && other.terms.is_some() {
            return Self::from_terms(self.all_terms().chain(other.all_terms()));
        }
        Self {
            constant: self.constant.saturating_add(other.constant),
            terms: self.terms.or(other.terms),
        }
    }
}

impl<T: Into<SymInt>> Mul<T> for SymInt {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let other = other.into();
        match (self.as_constant(), other.as_constant()) {
            (Some(a), Some(b)) => a.saturating_mul(b).into(),
            (Some(1), _) => other,
            (_, Some(1)) => self,
            _ => remembered(&PRODUCTS, [self, other], |a, b| {
                Self::from_terms(
                    (a.all_terms()).flat_map(|a| b.all_terms().map(move |b| a.times(&b))),
                )
            }),
        }
    }
}

impl Neg for SymInt {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}

impl<T: Into<SymInt>> Sub<T> for SymInt {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self + -other.into()
    }
}

impl<T: Into<SymInt>> Div<T> for SymInt {
    type Output = Self;

    fn div(self, divisor: T) -> Self {
        remembered(&QUOTIENTS, [self, divisor.into()], division::floor_div)
    }
}

impl<T: Into<SymInt>> Rem<T> for SymInt {
    type Output = Self;

    fn rem(self, divisor: T) -> Self {
        remembered(&REMAINDERS, [self, divisor.into()], division::modulo)
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for SymInt {
            fn from(value: $integer) -> Self {
                let constant = i64::try_from(value).unwrap_or(i64::MAX);
                Self { constant, terms: None }
            }
        }
    )*};
}
integers!(i32, i64, usize);

macro_rules! integer_on_the_left {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator<SymInt> for i64 {
            type Output = SymInt;

            fn $method(self, other: SymInt) -> SymInt {
                SymInt::from(self).$method(other)
            }
        }
    )*};
}
integer_on_the_left!(Add add, Sub sub, Mul mul, Div div, Rem rem);

impl Sum for SymInt {
    fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
        Self::from_terms(values.flat_map(Self::all_terms))
    }
}

impl Product for SymInt {
    fn product<I: Iterator<Item = Self>>(values: I) -> Self {
        values.fold(1.into(), Mul::mul)
    }
}
