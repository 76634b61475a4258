//! Walking and rebuilding expressions. Both visit a shared subexpression once.

use indexmap::IndexSet;
use opsmith_runtime::DType;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Atom, Dims, Element, Kind, SymInt, Symbol, TensorId, Variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Load {
    pub dtype: DType,
    pub tensor: TensorId,
    pub index: Dims,
}

impl Load {
    /// Whether the data says where it reads.
    pub(crate) fn is_lookup(&self) -> bool {
        !Uses::of(self.index.into_iter().map(Element::from))
            .loads
            .is_empty()
    }

    pub(crate) fn element(self) -> Element {
        Element::load(self.dtype, self.tensor, self.index)
    }
}

/// What some expressions mention, in order of first appearance.
#[derive(Default)]
pub(crate) struct Uses {
    pub loads: Vec<Load>,
    pub variables: IndexSet<Variable, FxBuildHasher>,
    pub symbols: IndexSet<Symbol, FxBuildHasher>,
    pub accumulator: bool,
    /// Every distinct element, operands before their users.
    pub elements: IndexSet<Element, FxBuildHasher>,
    /// Every distinct atom, nested ones included.
    pub atoms: FxHashSet<Atom>,
}

impl Uses {
    pub(crate) fn of(elements: impl IntoIterator<Item = Element>) -> Self {
        let mut uses = Self::default();
        elements
            .into_iter()
            .for_each(|element| uses.element(element));
        uses
    }

    fn element(&mut self, element: Element) {
        if self.elements.contains(&element) {
            return;
        }
        match element.kind() {
            Kind::Index(index) => self.index(index),
            Kind::Load(tensor, index) => {
                index.into_iter().for_each(|index| self.index(index));
                self.loads.push(Load {
                    dtype: element.dtype(),
                    tensor,
                    index,
                });
            }
            Kind::Accumulator(_) => self.accumulator = true,
            _ => element.operands().for_each(|operand| self.element(operand)),
        }
        self.elements.insert(element);
    }

    fn index(&mut self, index: SymInt) {
        for atom in index.atoms() {
            if !self.atoms.insert(atom) {
                continue;
            }
            match atom {
                Atom::Symbol(symbol) => drop(self.symbols.insert(symbol)),
                Atom::Variable(variable) => drop(self.variables.insert(variable)),
                Atom::Data(element) => self.element(element),
                _ => atom.operands().into_iter().for_each(|(a, b)| {
                    self.index(a);
                    self.index(b);
                }),
            }
        }
    }
}

impl Element {
    pub(crate) fn uses(self) -> Uses {
        Uses::of([self])
    }

    pub(crate) fn as_load(self) -> Option<Load> {
        match self.kind() {
            Kind::Load(tensor, index) => Some(Load {
                dtype: self.dtype(),
                tensor,
                index,
            }),
            _ => None,
        }
    }

    /// This expression at one point of its loop nest.
    pub(crate) fn substitute(self, variables: &[Variable], values: Dims) -> Self {
        Rewriter::new()
            .with_variables(variables, values)
            .element(self)
    }

    /// Replaces the loads for which `replace` has an answer.
    pub(crate) fn map_loads(self, replace: impl FnMut(Load) -> Option<Element>) -> Self {
        Rewriter::new().with_loads(replace).element(self)
    }
}

type LoadRule<'a> = Box<dyn FnMut(Load) -> Option<Element> + 'a>;

/// Makes several replacements at once, and folds what they expose. It does not look inside a
/// replacement, so old and new variables may share numbers.
#[derive(Default)]
pub(crate) struct Rewriter<'a> {
    atoms: FxHashMap<Atom, SymInt>,
    indices: FxHashMap<SymInt, SymInt>,
    elements: FxHashMap<Element, Element>,
    loads: Option<LoadRule<'a>>,
    rule: Option<fn(Element) -> Element>,
}

impl<'a> Rewriter<'a> {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn with_atom(mut self, atom: Atom, value: SymInt) -> Self {
        self.atoms.insert(atom, value);
        self.indices.clear();
        self
    }

    pub(crate) fn with_variables(mut self, variables: &[Variable], values: Dims) -> Self {
        self.atoms
            .extend(variables.iter().copied().map(Atom::Variable).zip(values));
        self.indices.clear();
        self
    }

    pub(crate) fn with_element(mut self, old: Element, new: Element) -> Self {
        self.elements.insert(old, new);
        self
    }

    /// `replace` sees each load after its index was rewritten.
    pub(crate) fn with_loads(mut self, replace: impl FnMut(Load) -> Option<Element> + 'a) -> Self {
        self.loads = Some(Box::new(replace));
        self
    }

    /// `rule` sees each element after its operands were rewritten.
    pub(crate) fn with_rule(mut self, rule: fn(Element) -> Element) -> Self {
        self.rule = Some(rule);
        self
    }

    pub(crate) fn dims(&mut self, dims: Dims) -> Dims {
        dims.into_iter().map(|index| self.index(index)).collect()
    }

    pub(crate) fn index(&mut self, index: SymInt) -> SymInt {
        if index.as_constant().is_some() {
            return index;
        }
        // Unrolled code has many indices that differ only in their offsets.
        let (offset, rest) = (index.offset(), index.without_offset());
        let rewritten = self.indices.get(&rest).copied().unwrap_or_else(|| {
            let stays = |atom| self.atom(atom).as_atom() == Some(atom);
            let rewritten = match rest.atoms().all(stays) {
                true => rest,
                false => rest.map_atoms(|atom| self.atom(atom)),
            };
            self.indices.insert(rest, rewritten);
            rewritten
        });
        (rewritten + offset).recombined()
    }

    fn atom(&mut self, atom: Atom) -> SymInt {
        if let Some(&known) = self.atoms.get(&atom) {
            return known;
        }
        let result = match atom {
            Atom::Symbol(_) | Atom::Variable(_) => atom.into(),
            Atom::FloorDiv(a, b) => self.index(a) / self.index(b),
            Atom::Mod(a, b) => self.index(a) % self.index(b),
            Atom::Min(a, b) => self.index(a).min(self.index(b)),
            Atom::Max(a, b) => self.index(a).max(self.index(b)),
            Atom::Data(element) => self.element(element).to_index(),
        };
        self.atoms.insert(atom, result);
        result
    }

    /// What folds promotes as it did before.
    pub(crate) fn element(&mut self, element: Element) -> Element {
        if let Some(&known) = self.elements.get(&element) {
            return known.weak_if(element.is_weak());
        }
        let dtype = element.dtype();
        let result = match element.kind() {
            Kind::Constant(_) | Kind::Accumulator(_) => element,
            Kind::Index(index) => self.index(index).into(),
            Kind::Load(tensor, index) => {
                let load = Load {
                    dtype,
                    tensor,
                    index: self.dims(index),
                };
                let replaced = self.loads.as_mut().and_then(|replace| replace(load));
                replaced.unwrap_or_else(|| load.element())
            }
            Kind::Unary(op, a) => Element::unary(op, self.element(a)),
            Kind::Binary(op, a, b) => Element::binary(op, self.element(a), self.element(b)),
            Kind::MultiplyAdd(a, b, c) => self
                .element(a)
                .multiply_add(self.element(b), self.element(c)),
            Kind::Compare(predicate, a, b) => {
                Element::compare(predicate, self.element(a), self.element(b))
            }
            Kind::Select(condition, a, b) => self
                .element(condition)
                .select(self.element(a), self.element(b)),
            Kind::Guard(condition, a, b) => match self.element(condition) {
                // The guarded loads may be out of bounds, so they are not even looked at.
                never if never.as_bool() == Some(false) => self.element(b),
                condition => condition.guard(self.element(a), self.element(b)),
            },
            Kind::Cast(a) => self.element(a).to(dtype),
            Kind::Bitcast(a) => self.element(a).bitcast(dtype),
            Kind::Complex(a, b) => Element::complex(self.element(a), self.element(b)),
        };
        let result = (self.rule).map_or(result, |rule| rule(result.weak_if(false)));
        self.elements.insert(element, result);
        result.weak_if(element.is_weak())
    }
}
