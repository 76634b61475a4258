//! Writes to inputs and state in place, so that a call costs what it writes.
//!
//! A written input qualifies if its new value comes from it by scatters alone, and nothing reads a
//! version of it once the next has been written. Before each scatter the old values are logged, so
//! a call that fails afterwards can still take the write back.

mod append;
mod log;
mod views;

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use self::append::append;
pub(super) use self::log::log;
use crate::loops::{Dims, Element, Graph, Node, Operation, SymInt, TensorId, Uses};

/// Copying this much twice takes about as long as one more kernel and its log.
const SMALL_BYTES: usize = 16 << 10;
/// A logged write moves a position and two values for each element, and a copy moves two values.
/// So a write to this part of a tensor or more is left as a copy.
const LARGE_PART: i64 = 3;

#[derive(Default)]
pub(super) struct InPlace {
    /// The results of the scatters that may overwrite an input.
    pub writes: FxHashSet<TensorId>,
    /// The last version of each input that qualifies.
    pub results: FxHashSet<TensorId>,
    /// Tensors that are made from a version and used after it has been overwritten.
    pub stored: FxHashSet<TensorId>,
}

impl InPlace {
    /// Whether the reduction that gives `tensor` may run inside `reader`, and not be stored.
    pub(super) fn may_move(&self, tensor: TensorId, reader: &Node) -> bool {
        let is_logged = match &reader.operation {
            Operation::Scatter(scatter) if self.writes.contains(&reader.results[0]) => {
                let places = scatter.index.into_iter().map(Element::from);
                let loads = Uses::of(places.chain([scatter.condition])).loads;
                loads.iter().any(|load| load.tensor == tensor)
            }
            _ => false,
        };
        !is_logged && !self.stored.contains(&tensor)
    }
}

/// The scatters that lead from an input to what is written back to it.
struct Chain {
    /// Each one's position among the nodes.
    links: Vec<usize>,
    result: TensorId,
}

pub(super) fn find(graph: &mut Graph) -> InPlace {
    let written = graph.outputs.iter().filter_map(|output| output.writes);
    let is_large = |tensor: &TensorId| {
        let ty = graph.tensors[*tensor];
        !(ty.shape.product() * ty.dtype.size()).is_at_most(SMALL_BYTES)
    };
    let large: FxHashSet<_> = written
        .map(|input| graph.inputs[input].tensor)
        .filter(is_large)
        .collect();
    if large.is_empty() {
        return InPlace::default();
    }
    views::write_through(graph, &large);
    let chains = chains(graph, &large);
    let (stored, outlived) = late_readers(graph, &chains);
    let mut in_place = InPlace {
        stored,
        ..InPlace::default()
    };
    for chain in chains
        .iter()
        .filter(|chain| !chain.links.iter().any(|link| outlived.contains(link)))
    {
        in_place
            .writes
            .extend(chain.links.iter().map(|&link| graph.nodes[link].results[0]));
        in_place.results.insert(chain.result);
    }
    in_place
}

fn chains(graph: &Graph, inputs: &FxHashSet<TensorId>) -> Vec<Chain> {
    let mut scatters = FxHashMap::default();
    for (position, node) in graph.nodes.iter().enumerate() {
        if let Operation::Scatter(scatter) = &node.operation {
            scatters.insert(node.results[0], (position, scatter));
        }
    }
    let mut chains = Vec::new();
    for output in &graph.outputs {
        let (mut version, mut links, mut points) = (output.tensor, Vec::new(), SymInt::from(0));
        while let Some(&(position, scatter)) = output.writes.and(scatters.get(&version)) {
            links.push(position);
            points = points + Dims::of_extents(&scatter.domain).product();
            version = scatter.base;
        }
        let is_own = output
            .writes
            .is_some_and(|input| graph.inputs[input].tensor == version);
        if is_own
            && inputs.contains(&version)
            && !(points * LARGE_PART).is_at_least(graph.tensors[version].shape.product())
        {
            chains.push(Chain {
                links,
                result: output.tensor,
            });
        }
    }
    chains
}

/// The position of the first write that a tensor must be computed before: if it is inlined into its
/// readers, and if it holds a reduction that becomes part of its reader.
#[derive(Clone, Copy)]
struct Deadline {
    inlined: usize,
    attached: usize,
}

const NEVER: Deadline = Deadline {
    inlined: usize::MAX,
    attached: usize::MAX,
};

/// The tensors that fusion must not move past a write, and the writes whose old version is read
/// too late for that to help.
fn late_readers(graph: &Graph, chains: &[Chain]) -> (FxHashSet<TensorId>, FxHashSet<usize>) {
    let links = chains.iter().flat_map(|chain| &chain.links);
    let overwritten: FxHashMap<TensorId, usize> = links
        .map(|&link| (graph.nodes[link].operation.operands()[0], link))
        .collect();
    let (mut stored, mut outlived) = (FxHashSet::default(), FxHashSet::default());
    let mut deadlines: FxHashMap<TensorId, Deadline> = FxHashMap::default();
    let results = graph.outputs.iter().map(|output| output.tensor).collect();
    let readers = graph
        .nodes
        .iter()
        .map(|node| (Some(node), node.operation.reads()));
    for (position, (node, reads)) in readers.chain([(None, results)]).enumerate() {
        let mut own = NEVER;
        for &tensor in &reads {
            let mut deadline = deadlines.get(&tensor).copied().unwrap_or(NEVER);
            if deadline.inlined.min(deadline.attached) <= position {
                stored.insert(tensor);
                deadline = NEVER;
            }
            match overwritten.get(&tensor) {
                Some(&write) if write > position => deadline.inlined = write,
                // The write takes its base once.
                Some(&write)
                    if write < position || reads.iter().filter(|&&it| it == tensor).count() > 1 =>
                {
                    _ = outlived.insert(write)
                }
                _ => {}
            }
            own.inlined = own.inlined.min(deadline.inlined);
            own.attached = own.attached.min(deadline.attached);
        }
        match node.map(|node| (&node.operation, &node.results)) {
            Some((Operation::Map { .. }, results)) => _ = deadlines.insert(results[0], own),
            Some((Operation::Reduce(_), results)) => {
                let deadline = Deadline {
                    attached: own.inlined,
                    ..NEVER
                };
                deadlines.extend(results.iter().map(|&result| (result, deadline)));
            }
            _ => {}
        }
    }
    (stored, outlived)
}
