//! Names for long formulas.
//!
//! Each layer of a model builds its sizes from those of the layer before. A named size is a
//! [`Symbol`] that knows its formula. Proofs, messages and kernels see the symbol alone, so what
//! they cost does not depend on how many layers came before. The compiled code computes it once.

use std::hash::BuildHasher;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::{Atom, Identity, NAMES, SymInt, Symbol};
use crate::loops::intern::intern;
use crate::loops::{Element, Uses};

/// The most distinct parts of an atom that goes unnamed.
const MAX_PARTS: usize = 8;
/// Likewise, the most terms that are not products, and the most factors of all terms together.
/// They allow for a product of a few sizes, which a reshape must be able to take apart again.
const MAX_SUMMANDS: usize = 4;
const MAX_FACTORS: usize = 40;
/// How many of the sizes that went into a broadcast are searched for one.
const MAX_SEARCHED: usize = 32;

impl Symbol {
    /// The formula of a named size.
    pub(crate) fn definition(self) -> Option<SymInt> {
        self.identity.definition
    }

    /// `symbols` and all that they are defined by, each after those that its definition mentions.
    pub(crate) fn with_sources(
        symbols: impl IntoIterator<Item = Self>,
    ) -> IndexSet<Self, FxBuildHasher> {
        let mut found = IndexSet::default();
        for symbol in symbols {
            let mut pending = vec![(symbol, false)];
            while let Some((symbol, has_sources)) = pending.pop() {
                match symbol.definition() {
                    _ if found.contains(&symbol) => {}
                    Some(definition) if !has_sources => {
                        pending.push((symbol, true));
                        let sources = Element::from(definition).uses().symbols;
                        pending.extend(sources.into_iter().rev().map(|source| (source, false)));
                    }
                    _ => drop(found.insert(symbol)),
                }
            }
        }
        found
    }
}

/// Whether a formula has one value wherever its symbols are defined.
fn is_of_symbols(uses: &Uses) -> bool {
    uses.loads.is_empty() && uses.variables.is_empty() && !uses.accumulator
}

impl SymInt {
    pub(crate) fn as_symbol(self) -> Option<Symbol> {
        match self.as_atom()? {
            Atom::Symbol(symbol) => Some(symbol),
            _ => None,
        }
    }

    /// A symbol for this formula, unless it is as simple already or depends on more than symbols.
    pub(crate) fn named(self) -> Self {
        let is_simple = self.as_constant().is_some() || self.as_symbol().is_some();
        if is_simple || !is_of_symbols(&Element::from(self).uses()) {
            return self;
        }
        let range = self.range();
        let [min, max] = [range.min, range.max]
            .map(|limit| limit.clamp(i64::MIN.into(), i64::MAX.into()) as i64);
        let proved = |&least: &i64| least > min && self.is_at_least(least);
        let identity = Identity {
            name: format!("size#{:08x}", FxBuildHasher.hash_one(self) as u32),
            definition: Some(self),
        };
        Symbol {
            identity: intern(&NAMES, identity),
            min: [1, 0].into_iter().find(proved).unwrap_or(min),
            max,
        }
        .into()
    }

    /// The same value as a formula of bounded length. Abridging that again changes nothing.
    pub(crate) fn abridged(self) -> Self {
        if self.atoms().count() == 2 && self.as_broadcast().is_some() {
            return self.named();
        }
        let is_long = |atom: Atom| match atom {
            Atom::Symbol(_) | Atom::Variable(_) => false,
            // No proof gets past such a divisor.
            Atom::FloorDiv(_, divisor) if divisor.atoms().any(|part| part.depth() > 0) => true,
            _ => {
                let uses = Element::from(SymInt::from(atom)).uses();
                uses.atoms.len() + uses.elements.len() > MAX_PARTS
            }
        };
        // Atoms go first, because the polynomial over their names still cancels against others.
        let short = match self.atoms().any(is_long) {
            true => self.map_atoms(|atom| match is_long(atom) {
                true => Self::from(atom).named(),
                false => atom.into(),
            }),
            false => self,
        };
        let summands = (short.terms().iter()).filter(|term| term.factors.len() == 1);
        match summands.count() > MAX_SUMMANDS || short.atoms().count() > MAX_FACTORS {
            true => short.named(),
            false => short,
        }
    }

    /// What two tensors' sizes broadcast to, given that they are equal or that one of them is 1.
    pub(crate) fn broadcast(self, other: Self) -> Self {
        // Neither is negative, even where its formula could be.
        let (a, b) = (self.max(0), other.max(0));
        match () {
            () if a == b => [self, other][usize::from(self == a)],
            () if a.has_absorbed(b) => self,
            () if b.has_absorbed(a) => other,
            () => broadcast_formula(a, b).abridged(),
        }
    }

    /// The two sizes that this is the broadcast of.
    fn as_broadcast(self) -> Option<[Self; 2]> {
        let [term] = self.terms() else {
            return None;
        };
        term.factors.iter().find_map(|&factor| match factor {
            Atom::Max(a, b) if a.is_at_least(0) && b.is_at_least(0) => {
                (broadcast_formula(a, b) == self).then_some([a, b])
            }
            _ => None,
        })
    }

    /// Whether this is the broadcast of `size` and others.
    fn has_absorbed(self, size: Self) -> bool {
        let mut parts = vec![self];
        for next in 0..MAX_SEARCHED {
            let Some(&part) = parts.get(next) else { break };
            let formula = part.as_symbol().and_then(Symbol::definition);
            parts.extend(formula.unwrap_or(part).as_broadcast().into_iter().flatten());
        }
        parts.contains(&size)
    }
}

/// The larger size, or 0 if either is.
fn broadcast_formula(a: SymInt, b: SymInt) -> SymInt {
    a.max(b) * a.min(b).min(1)
}
