//! An order of a graph's nodes in which each comes after those it reads.

use opsmith_runtime::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::proto::{self, shown};

/// What errors call a node: its name, or else its first output's.
pub(super) fn label(node: &proto::Node) -> String {
    let mut names = std::iter::once(&node.name).chain(&node.output);
    let name = names.find(|name| !name.is_empty());
    shown(name.map_or(node.op_type.as_bytes(), |name| name))
}

/// The names that a node reads, with those that its subgraphs take from outside.
fn reads(node: &proto::Node) -> Vec<&[u8]> {
    let mut names: Vec<&[u8]> = node.input.iter().map(Vec::as_slice).collect();
    for graph in node.attribute.iter().filter_map(|one| one.g.as_deref()) {
        let own: FxHashSet<&[u8]> = (graph.input.iter().map(|input| &input.name))
            .chain(graph.initializer.iter().map(|tensor| &tensor.name))
            .chain(graph.sparse_initializer.iter().map(|one| &one.values.name))
            .chain(graph.node.iter().flat_map(|node| &node.output))
            .map(Vec::as_slice)
            .collect();
        let outputs = graph.output.iter().map(|output| output.name.as_slice());
        let used = graph.node.iter().flat_map(reads).chain(outputs);
        names.extend(used.filter(|name| !own.contains(name)));
    }
    names
}

/// Keeps the file's order if that is sound, as the specification asks it to be.
pub(super) fn sorted(nodes: &[proto::Node]) -> Result<Vec<&proto::Node>> {
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        New,
        Open,
        Done,
    }
    let mut makers = FxHashMap::default();
    for (position, node) in nodes.iter().enumerate() {
        let outputs = node.output.iter().filter(|name| !name.is_empty());
        makers.extend(outputs.map(|name| (name.as_slice(), position)));
    }
    let (mut states, mut order) = (vec![State::New; nodes.len()], Vec::new());
    let mut pending: Vec<(usize, bool)> = (0..nodes.len()).rev().map(|at| (at, false)).collect();
    while let Some((position, is_ready)) = pending.pop() {
        let node = &nodes[position];
        if is_ready {
            states[position] = State::Done;
            order.push(node);
        } else if states[position] == State::New {
            states[position] = State::Open;
            pending.push((position, true));
            for name in reads(node) {
                match makers.get(name) {
                    Some(&maker) if states[maker] == State::Open => bail!(
                        "node {}: the graph has a cycle through `{}`",
                        label(node),
                        shown(name)
                    ),
                    Some(&maker) => pending.push((maker, false)),
                    None => {}
                }
            }
        }
    }
    Ok(order)
}
