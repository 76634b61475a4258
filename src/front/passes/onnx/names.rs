//! Which sizes with one name are one size.
//!
//! ONNX Runtime reads no names, so files give the same one to sizes that differ. Yet code is faster
//! where it knows two sizes to be equal. So a name is believed just where the graph brings
//! its sizes together, as an `Add` of two tensors does, and the inputs at hand do not deny it.

use std::hash::BuildHasher;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::formulas::Evaluation;
use crate::ir::{Module, Op, Size};
use crate::loops::{Element, Graph, Kind, Operation, Predicate, SymInt, Symbol};

/// One of the sizes that share a name.
#[derive(Clone, Copy)]
struct Mention {
    name: Symbol,
    input: usize,
    axis: usize,
    /// The first mention that this one is known to equal.
    leader: usize,
}

/// Each mention of a name that has several, by a symbol of its own.
pub(super) struct Names(IndexMap<Symbol, Mention>);

impl Names {
    /// `None` if no name is used twice.
    pub(super) fn of(module: &Module, function: Op) -> Option<Self> {
        let mut by_name: IndexMap<Symbol, Vec<(usize, usize)>> = IndexMap::new();
        for (input, &value) in module
            .arguments(module.body(function, 0))
            .iter()
            .enumerate()
        {
            let sizes = module.tensor_type(value).and_then(|ty| ty.sizes.as_ref());
            for (axis, size) in sizes.into_iter().flatten().enumerate() {
                if let Some(name) = size.and_then(SymInt::as_symbol) {
                    by_name.entry(name).or_default().push((input, axis));
                }
            }
        }
        let mut mentions = IndexMap::new();
        for (name, places) in by_name.into_iter().filter(|(_, places)| places.len() > 1) {
            for (input, axis) in places {
                let leader = mentions.len();
                let own = Symbol::new(
                    &format!("{}#{input}.{axis}", name.name()),
                    name.min,
                    name.max,
                );
                mentions.insert(
                    own,
                    Mention {
                        name,
                        input,
                        axis,
                        leader,
                    },
                );
            }
        }
        (!mentions.is_empty()).then_some(Self(mentions))
    }

    /// Whether there are inputs at hand, and every name is true of them.
    pub(super) fn are_borne_out(&self, given: impl Fn(usize, usize) -> Option<usize>) -> bool {
        let mut sizes = FxHashMap::default();
        self.0.values().all(|mention| {
            given(mention.input, mention.axis)
                .is_some_and(|size| *sizes.entry(mention.name).or_insert(size) == size)
        })
    }

    /// Gives the function's inputs a symbol for each set of equal sizes. A name's first set keeps it.
    pub(super) fn apply(&self, module: &mut Module, function: Op) {
        let mut firsts = FxHashMap::default();
        for mention in self.0.values() {
            let size: Size =
                match *firsts.entry(mention.name).or_insert(mention.leader) == mention.leader {
                    true => Some(mention.name.into()),
                    false => self.0.get_index(mention.leader).map(|(&own, _)| own.into()),
                };
            let value = module.arguments(module.body(function, 0))[mention.input];
            if let Some(mut ty) = module.tensor_type(value).cloned() {
                ty.sizes
                    .iter_mut()
                    .for_each(|sizes| sizes[mention.axis] = size);
                module.set_type(value, ty);
            }
        }
    }

    /// Joins the sizes that the checks of `graph` compare, which was made from [`apply`](Self::apply)'s
    /// symbols. `given(input, axis)` is a size of the inputs at hand.
    pub(super) fn learn(&mut self, graph: &Graph, given: impl Fn(usize, usize) -> Option<usize>) {
        let positions: FxHashMap<Symbol, usize> = (self.0.iter().enumerate().rev())
            .flat_map(|(position, (&own, mention))| [(own, position), (mention.name, position)])
            .collect();
        let names: Vec<Symbol> = self.0.values().map(|mention| mention.name).collect();
        // Two formulas that agree on arbitrary values, one for each name, are the same if the names are true.
        let mut evaluation = Evaluation::new(|symbol| {
            let name = positions
                .get(&symbol)
                .map_or(symbol, |&position| names[position]);
            Some(
                (256 + (FxBuildHasher.hash_one(name.name()) % 251) as i64)
                    .clamp(name.min, name.max),
            )
        });
        let mut seen = FxHashSet::default();
        for node in &graph.nodes {
            let Operation::Check { condition, .. } = &node.operation else {
                continue;
            };
            for element in condition.uses().elements {
                let Kind::Compare(Predicate::Equal, a, b) = element.kind() else {
                    continue;
                };
                let is_constant = a.as_number().is_some() || b.as_number().is_some();
                if is_constant || !seen.insert(element) || evaluation.truth(element) != Some(true) {
                    continue;
                }
                let [left, right] = [a, b].map(|side: Element| {
                    let sources = Symbol::with_sources(side.uses().symbols);
                    let mut found: Vec<usize> = sources
                        .iter()
                        .filter_map(|it| positions.get(it).copied())
                        .collect();
                    found.sort_unstable();
                    found
                });
                self.pair(&left, &right, &given);
            }
        }
    }

    /// Joins each mention that only `left` has with the next of its name that only `right` has.
    fn pair(
        &mut self,
        left: &[usize],
        right: &[usize],
        given: &impl Fn(usize, usize) -> Option<usize>,
    ) {
        let only = |these: &[usize], those: &[usize]| -> Vec<usize> {
            these
                .iter()
                .copied()
                .filter(|one| those.binary_search(one).is_err())
                .collect()
        };
        let mut others = only(right, left);
        for first in only(left, right) {
            let a = self.0[first];
            let Some(position) = others
                .iter()
                .position(|&other| self.0[other].name == a.name)
            else {
                continue;
            };
            let b = self.0[others.remove(position)];
            if a.leader != b.leader && given(a.input, a.axis) == given(b.input, b.axis) {
                let (kept, lost) = (a.leader.min(b.leader), a.leader.max(b.leader));
                (self.0.values_mut().filter(|it| it.leader == lost))
                    .for_each(|it| it.leader = kept);
            }
        }
    }
}
