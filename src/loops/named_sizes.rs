//! Gives each named size the node that computes it, so that later stages see a symbol like any other.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Element, Graph, Node, Operation, Symbol, Uses};

impl Node {
    /// The node that computes `symbol`, if it is a named size.
    pub(crate) fn defining(symbol: Symbol) -> Option<Self> {
        let value = symbol.definition()?.into();
        Some(Self {
            results: Vec::new(),
            operation: Operation::Extent { symbol, value },
            origin: Arc::default(),
        })
    }
}

/// What the nodes mention, and the symbols that they define, in order.
#[derive(Default)]
struct Survey {
    mentioned: Vec<Element>,
    defined: Vec<Symbol>,
}

impl Survey {
    fn block(&mut self, graph: &Graph, nodes: &[Node]) {
        for node in nodes {
            let operation = &node.operation;
            let shapes = (node.results.iter()).flat_map(|&result| graph.tensors[result].shape);
            let extents = operation.variables().into_iter().map(|axis| axis.extent);
            (self.mentioned).extend(shapes.chain(extents).map(Element::from));
            self.mentioned.extend(operation.elements());
            match operation {
                Operation::Extent { symbol, .. } => self.defined.push(*symbol),
                Operation::Loop(repeat) => self.defined.push(repeat.counter),
                _ => {}
            }
            for region in operation.regions() {
                self.block(graph, &region.nodes);
            }
        }
    }
}

/// The nodes to put after each symbol's definition; under `None`, those that the inputs suffice for.
type Followers = FxHashMap<Option<Symbol>, Vec<Node>>;

impl Graph {
    /// Computes each named size as soon as its symbols are defined. A formula cannot trap, and
    /// there it is in scope for every reader and comes between no kernels that could be fused.
    pub(super) fn define_named_sizes(&mut self) {
        let mut survey = Survey::default();
        survey.block(self, &self.nodes);
        // For each symbol, the position in `defined` of the last one that it depends on.
        let mut last: FxHashMap<Symbol, usize> = survey.defined.iter().copied().zip(0..).collect();
        let mut followers = Followers::default();
        for symbol in Symbol::with_sources(Uses::of(survey.mentioned).symbols) {
            let Some(node) = Node::defining(symbol) else {
                continue;
            };
            let sources = Uses::of(node.operation.elements()).symbols;
            let after = sources
                .iter()
                .filter_map(|one| last.get(one))
                .max()
                .copied();
            last.extend(after.map(|after| (symbol, after)));
            let after = after.map(|after| survey.defined[after]);
            followers.entry(after).or_default().push(node);
        }
        if !followers.is_empty() {
            insert(&mut self.nodes, None, &mut followers);
        }
    }
}

/// `counter` is the symbol that is defined at the start of `nodes`.
fn insert(nodes: &mut Vec<Node>, counter: Option<Symbol>, followers: &mut Followers) {
    let first = followers.remove(&counter).unwrap_or_default();
    for mut node in std::mem::replace(nodes, first) {
        let (counter, defined) = match &node.operation {
            Operation::Loop(repeat) => (Some(repeat.counter), None),
            Operation::Extent { symbol, .. } => (None, Some(*symbol)),
            _ => (None, None),
        };
        for region in node.operation.regions_mut() {
            insert(&mut region.nodes, counter, followers);
        }
        nodes.push(node);
        nodes.extend(followers.remove(&defined).into_iter().flatten());
    }
}
