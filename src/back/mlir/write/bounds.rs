//! Makes static the sizes that change from trip to trip of a loop, as those of a factorisation do.
//!
//! Each becomes its greatest value, and a guard keeps the points beyond the true size from counting.
//! TOSA has no such sizes, and StableHLO's compilers lack them or get them wrong.

use rustc_hash::FxHashSet;

use crate::loops::{
    Dims, Element, Fold, Graph, Node, Operation, Rewriter, SymInt, Symbol, Variable,
};

/// A greater bound is that of a dynamic size, and says nothing.
const MAX_BOUND: i128 = 1 << 16;

/// The counters of loops, and the sizes that are formulas of them.
#[derive(Default)]
struct Varying(FxHashSet<Symbol>);

pub(super) fn bound_sizes(graph: &mut Graph) {
    let (mut varying, nodes) = (Varying::default(), graph.all_nodes());
    for node in &nodes {
        let symbol = match &node.operation {
            Operation::Loop(repeat) => Some(repeat.counter),
            Operation::Extent { symbol, value } => varying.changes(*value).then_some(*symbol),
            _ => None,
        };
        varying.0.extend(symbol);
    }
    // These take a tensor whole, so it could have nothing beyond its true size.
    let needs_true_sizes = |node: &&Node| {
        let operation = &node.operation;
        let mut tensors = operation.operands().into_iter().chain(node.results.clone());
        (matches!(operation, Operation::Concat { .. }) || !operation.regions().is_empty())
            && tensors.any(|it| varying.shape(graph.tensors[it].shape) != graph.tensors[it].shape)
    };
    if varying.0.is_empty() || nodes.iter().any(needs_true_sizes) {
        return;
    }
    for ty in graph.tensors.values_mut() {
        ty.shape = varying.shape(ty.shape);
    }
    varying.nodes(&mut graph.nodes);
}

impl Varying {
    fn changes(&self, value: Element) -> bool {
        let uses = value.uses();
        uses.loads.is_empty() && uses.symbols.iter().any(|it| self.0.contains(it))
    }

    fn size(&self, size: SymInt) -> SymInt {
        match size.range().max {
            most @ 0..=MAX_BOUND if self.changes(size.into()) => (most.max(1) as i64).into(),
            _ => size,
        }
    }

    fn shape(&self, shape: Dims) -> Dims {
        shape.into_iter().map(|size| self.size(size)).collect()
    }

    /// Lengthens `variables`, and gives whether they are all below their true extents.
    fn lengthen(&self, variables: &mut [Variable]) -> Element {
        variables.iter_mut().fold(true.into(), |all, variable| {
            let extent = variable.extent;
            variable.extent = self.size(extent);
            match variable.extent == extent {
                true => all,
                false => all & variable.index().less(extent),
            }
        })
    }

    fn nodes(&self, nodes: &mut [Node]) {
        for Node { operation, .. } in nodes {
            for region in operation.regions_mut() {
                self.nodes(&mut region.nodes);
            }
            let old = operation.variables();
            let mut new = old.clone();
            self.lengthen(&mut new);
            if new == old {
                continue;
            }
            let mut rewriter = Rewriter::new().with_variables(&old, Dims::of_variables(&new));
            operation.map_elements(|element| rewriter.element(element));
            match operation {
                Operation::Map { axes, value } => {
                    *value = self
                        .lengthen(axes)
                        .guard(*value, Element::zero(value.dtype()));
                }
                Operation::Reduce(fold) | Operation::Scan(fold) => self.fold(fold),
                Operation::Scatter(scatter) => {
                    let counts = self.lengthen(&mut scatter.domain);
                    scatter.condition = counts.guard(scatter.condition, false);
                }
                Operation::Check {
                    domain, condition, ..
                } => {
                    *condition = self.lengthen(domain).guard(*condition, true);
                }
                _ => {}
            }
        }
    }

    fn fold(&self, fold: &mut Fold) {
        let (reductions, is_result) = (fold.reductions(), self.lengthen(&mut fold.axes));
        let counts = is_result & self.lengthen(&mut fold.steps);
        for (which, (initial, update)) in fold.initial.iter_mut().zip(&mut fold.update).enumerate()
        {
            let dtype = initial.dtype();
            let running = Element::accumulator(dtype, which);
            *initial = is_result.guard(*initial, Element::zero(dtype));
            *update = match reductions.as_ref().map(|all| all[which]) {
                Some((op, term)) => {
                    let identity = Element::constant(dtype, op.identity(dtype).unwrap_or_default());
                    Element::binary(op, running, counts.guard(term, identity))
                }
                None => counts.guard(*update, running),
            };
        }
    }
}
