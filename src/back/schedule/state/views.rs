//! Turns a write to a view into one to the tensor itself.
//!
//! With value semantics, `cache[layer][position] = x` reads the view, scatters into a copy of it,
//! and some time later puts all of that copy back. Here the scatter goes to the tensor at once, and
//! the copy becomes a view of the result.

use std::iter::successors;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::back::schedule::access::invert;
use crate::loops::{
    Dims, Element, Graph, Kind, Load, Node, Operation, Predicate, Rewriter, Scatter, Symbol,
    TensorId, Uses, Variable,
};

/// Each level of views multiplies the divisions in an index, and a model's writes go through few.
const MAX_DEPTH: usize = 8;

/// The load that gives a tensor's element at these variables.
type View = (Vec<Variable>, Load);

struct Rewrite<'a> {
    graph: &'a mut Graph,
    /// The nodes that stand in the place of each one so far. A scatter comes first.
    places: Vec<Vec<Node>>,
    /// Where each tensor, and each size that no input has, is defined.
    positions: FxHashMap<TensorId, usize>,
    extents: FxHashMap<Symbol, usize>,
    inputs: &'a FxHashSet<TensorId>,
    /// The maps that only load, from an input, from a write to one, or from a view of those.
    views: FxHashMap<TensorId, View>,
    /// What scatters make of those, each with the first base of its run of scatters.
    writes: FxHashMap<TensorId, TensorId>,
}

fn at((axes, load): &View, index: Dims) -> Load {
    let index = Rewriter::new().with_variables(axes, index).dims(load.index);
    Load { index, ..*load }
}

pub(super) fn write_through(graph: &mut Graph, inputs: &FxHashSet<TensorId>) {
    let nodes = std::mem::take(&mut graph.nodes);
    let (places, positions, extents, views, writes) = Default::default();
    let mut rewrite = Rewrite {
        graph,
        places,
        positions,
        extents,
        inputs,
        views,
        writes,
    };
    for mut node in nodes {
        if let Some(scatter) = rewrite.masked_slice(&node) {
            node.operation = Operation::Scatter(scatter);
        }
        if let Some(written) = rewrite.put_back(&node) {
            let (axes, _) = rewrite.whole(node.results[0]);
            let value = rewrite.whole(written).1.element();
            node.operation = Operation::Map { axes, value };
        }
        rewrite.places.push(Vec::new());
        rewrite.add(node, rewrite.places.len() - 1);
    }
    for position in 0..rewrite.graph.outputs.len() {
        rewrite.graph.outputs[position].tensor =
            rewrite.original(rewrite.graph.outputs[position].tensor);
    }
    graph.nodes = rewrite.places.into_iter().flatten().collect();
    graph.remove_dead_nodes();
}

impl Rewrite<'_> {
    /// A tensor as a view of itself.
    fn whole(&self, tensor: TensorId) -> View {
        let ty = self.graph.tensors[tensor];
        let (dtype, axes) = (ty.dtype, ty.shape.variables(0));
        let index = Dims::of_variables(&axes);
        (
            axes,
            Load {
                dtype,
                tensor,
                index,
            },
        )
    }

    /// The load of an input or a write that `load` comes to.
    fn source(&self, mut load: Load) -> Option<Load> {
        for _ in 0..MAX_DEPTH {
            let Some(view) = self.views.get(&load.tensor) else {
                return (self.inputs.contains(&load.tensor)
                    || self.writes.contains_key(&load.tensor))
                .then_some(load);
            };
            load = at(view, load.index);
        }
        None
    }

    /// The input or the write that `tensor` is in all but name, or else `tensor`.
    fn original(&self, tensor: TensorId) -> TensorId {
        let (types, (_, own)) = (&self.graph.tensors, self.whole(tensor));
        let is_same = |it: &Load| it.index == own.index && types[it.tensor] == types[tensor];
        self.source(own)
            .filter(is_same)
            .map_or(tensor, |it| it.tensor)
    }

    fn add(&mut self, mut node: Node, position: usize) {
        self.positions
            .extend(node.results.iter().map(|&result| (result, position)));
        match &mut node.operation {
            Operation::Map { axes, value } => {
                if let Some(load) = value.as_load().filter(|load| self.source(*load).is_some()) {
                    self.views.insert(node.results[0], (axes.clone(), load));
                }
            }
            Operation::Scatter(scatter) if self.source(self.whole(scatter.base).1).is_some() => {
                scatter.base = self.original(scatter.base);
                let first = self
                    .writes
                    .get(&scatter.base)
                    .copied()
                    .unwrap_or(scatter.base);
                self.writes.insert(node.results[0], first);
            }
            Operation::Extent { symbol, .. } => _ = self.extents.insert(*symbol, position),
            _ => {}
        }
        self.places[position].push(node);
    }

    /// `element` with the maps that it loads written out, to some `depth`.
    fn expanded(&self, element: Element, depth: usize) -> Element {
        element.map_loads(|load| {
            let nodes = &self.places[*self.positions.get(&load.tensor).filter(|_| depth > 0)?];
            match &nodes
                .iter()
                .find(|it| it.results == [load.tensor])?
                .operation
            {
                Operation::Map { axes, value } if value.uses().loads.len() <= 2 => {
                    Some(self.expanded(value.substitute(axes, load.index), depth - 1))
                }
                _ => None,
            }
        })
    }

    /// `where(arange(n) == k, new, old)` as a write to one slice. It is what PyTorch's
    /// decompositions make of `old[k] = new`.
    fn masked_slice(&self, node: &Node) -> Option<Scatter> {
        let Operation::Map { axes, value } = &node.operation else {
            return None;
        };
        let Kind::Select(mask, new, old) = value.kind() else {
            return None;
        };
        let (old, ty, point) = (
            old.as_load()?,
            self.graph.tensors[node.results[0]],
            Dims::of_variables(axes),
        );
        self.source(old)?;
        (old.index == point && self.graph.tensors[old.tensor] == ty).then_some(())?;
        let Kind::Compare(Predicate::Equal, left, right) = self.expanded(mask, MAX_DEPTH).kind()
        else {
            return None;
        };
        let (axis, at) = [(left, right), (right, left)]
            .into_iter()
            .find_map(|(own, other)| {
                let axis = axes
                    .iter()
                    .position(|axis| Element::from(axis.index()) == own)?;
                other
                    .uses()
                    .variables
                    .is_empty()
                    .then(|| (axis, other.to_index()))
            })?;
        let mut domain = axes.clone();
        let variable = domain.remove(axis);
        Some(Scatter {
            base: old.tensor,
            domain,
            condition: at.within(variable.extent),
            index: point.with(axis, at),
            value: new.substitute(&[variable], [at].into()),
            unique: true,
        })
    }

    /// If `node` puts a written copy of a view back where it came from, has the writes go there
    /// instead, and returns what they make.
    fn put_back(&mut self, node: &Node) -> Option<TensorId> {
        let (base, domain, index, value) = match &node.operation {
            Operation::Scatter(it) if it.unique && it.condition.as_bool() == Some(true) => {
                (Some(it.base), &it.domain, it.index, it.value)
            }
            // A reshape or a transpose is undone by another.
            Operation::Map { axes, value } => (None, axes, Dims::of_variables(axes), *value),
            _ => return None,
        };
        let copy = self.source(value.as_load()?)?;
        let view = *self
            .writes
            .get(&copy.tensor)
            .filter(|first| self.views.contains_key(first))?;
        let taken = Load {
            tensor: view,
            ..copy
        };
        let old = self.source(taken)?;
        let mut base = self.original(base.unwrap_or(old.tensor));
        let (ty, shape) = (self.graph.tensors[base], self.graph.tensors[view].shape);
        (ty == self.graph.tensors[node.results[0]]).then_some(())?;
        (self.source(Load {
            tensor: base,
            index,
            ..copy
        })? == old)
            .then_some(())?;

        // The checks of `index` may come after the writes, so the view must have needed them too.
        let mut steps = successors(Some(taken), |load| {
            Some(at(self.views.get(&load.tensor)?, load.index))
        });
        steps.find(|load| load.index == index && self.graph.tensors[load.tensor] == ty)?;

        let place = |point: Dims| {
            let values = invert(domain, copy.index, shape, point)?;
            Some(Rewriter::new().with_variables(domain, values).dims(index))
        };
        let (axes, own) = self.whole(view);
        let (viewed, mut moves, mut write) = (place(own.index)?, Vec::new(), copy.tensor);
        while write != view {
            let position = *self.positions.get(&write)?;
            // It is no scatter any more if another copy that was made from it has been put back.
            let first = self.places[position]
                .first()
                .filter(|it| it.results == [write]);
            let Operation::Scatter(scatter) = &first?.operation else {
                return None;
            };
            moves.push((position, place(scatter.index)?));
            write = scatter.base;
        }
        // The writes stay where they are, so all that they now mention must be known there.
        let &(first, _) = moves.last()?;
        let (base_axes, own_base) = self.whole(base);
        let direct = self.source(own_base)?;
        let needed = Uses::of(
            viewed
                .into_iter()
                .map(Element::from)
                .chain([direct.element()]),
        );
        let sizes = needed
            .symbols
            .iter()
            .filter_map(|symbol| self.extents.get(symbol));
        let tensors = needed
            .loads
            .iter()
            .filter_map(|load| self.positions.get(&load.tensor));
        (tensors.chain(sizes).max() < Some(&first)).then_some(())?;
        // A decomposed program takes the outer view anew for putting back.
        if self.positions.get(&base) >= Some(&first) {
            base = self.graph.tensors.push(ty);
            let operation = Operation::Map {
                axes: base_axes,
                value: direct.element(),
            };
            let (results, origin) = (vec![base], node.origin.clone());
            self.add(
                Node {
                    results,
                    operation,
                    origin,
                },
                first - 1,
            );
        }

        for (position, index) in moves.into_iter().rev() {
            let mut nodes = std::mem::take(&mut self.places[position]);
            let (mut write, result) = (nodes.remove(0), self.graph.tensors.push(ty));
            let value = Load {
                tensor: result,
                index: viewed,
                ..own
            }
            .element();
            let copy = Node {
                results: std::mem::replace(&mut write.results, vec![result]),
                operation: Operation::Map {
                    axes: axes.clone(),
                    value,
                },
                origin: write.origin.clone(),
            };
            if let Operation::Scatter(scatter) = &mut write.operation {
                (scatter.base, scatter.index) = (base, index);
            }
            self.writes.remove(&copy.results[0]);
            [write, copy]
                .into_iter()
                .for_each(|node| self.add(node, position));
            self.places[position].extend(nodes);
            base = result;
        }
        Some(base)
    }
}
