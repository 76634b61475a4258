//! The values of formulas of sizes, for given values of the inputs' sizes.

use rustc_hash::FxHashMap;

use crate::loops::{Atom, Element, Rewriter, Symbol, catch};

pub(super) struct Evaluation<F> {
    given: F,
    known: FxHashMap<Symbol, Option<i64>>,
}

impl<F: Fn(Symbol) -> Option<i64>> Evaluation<F> {
    /// `given` is asked about the symbols that have no formula.
    pub(super) fn new(given: F) -> Self {
        Self {
            given,
            known: FxHashMap::default(),
        }
    }

    /// `None` if the condition depends on more than was given.
    pub(super) fn truth(&mut self, condition: Element) -> Option<bool> {
        let mut new = condition.uses().symbols;
        new.retain(|symbol| !self.known.contains_key(symbol));
        for symbol in Symbol::with_sources(new) {
            if !self.known.contains_key(&symbol) {
                let value = match symbol.definition() {
                    Some(formula) => self
                        .substituted(formula.into())
                        .and_then(Element::as_number)
                        .map(|it| it.integer()),
                    None => (self.given)(symbol),
                };
                self.known.insert(symbol, value);
            }
        }
        self.substituted(condition)?.as_bool()
    }

    fn substituted(&self, element: Element) -> Option<Element> {
        let mut rewriter = Rewriter::new();
        for symbol in element.uses().symbols {
            rewriter = rewriter.with_atom(Atom::Symbol(symbol), self.known[&symbol]?.into());
        }
        // Sizes that the model does not allow may divide by zero or overflow.
        catch(|| rewriter.element(element)).ok()
    }
}
