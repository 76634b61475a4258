//! The two ways in which ai.onnx.ml writes a forest, as a [`Forest`].

use rustc_hash::{FxHashMap, FxHashSet};

use super::classical::{self, Transform};
use super::one_of;
use super::trees::{Aggregate, Forest, Link, Test};
use crate::front::passes::onnx::prelude::*;

pub(crate) const AGGREGATES: [Aggregate; 4] = [
    Aggregate::Average,
    Aggregate::Sum,
    Aggregate::Min,
    Aggregate::Max,
];

const MODES: [&str; 8] = [
    "BRANCH_LEQ",
    "BRANCH_LT",
    "BRANCH_GTE",
    "BRANCH_GT",
    "BRANCH_EQ",
    "BRANCH_NEQ",
    "BRANCH_MEMBER",
    "LEAF",
];
const MEMBER: usize = 6;
const LEAF: usize = 7;

fn test(mode: usize, value: f64) -> Test {
    match mode {
        0 => Test::AtMost(value),
        1 => Test::Less(value),
        2 => Test::AtLeast(value),
        3 => Test::Greater(value),
        4 => Test::Among(vec![value]),
        5 => Test::Differs(value),
        _ => refuse!("a node's mode {mode} is not known"),
    }
}

fn index(value: i64, limit: usize, what: &str) -> usize {
    let index = usize::try_from(value).ok().filter(|&index| index < limit);
    index.unwrap_or_else(|| refuse!("{what} {value} is out of range"))
}

fn require_lengths(lengths: impl IntoIterator<Item = usize>, count: usize, lists: &str) {
    if lengths.into_iter().any(|length| length != count) {
        refuse!("the lists that describe the {lists} differ in length");
    }
}

/// An attribute that is a list of floats, or else a tensor.
pub(crate) fn numbers(list: Option<Vec<f64>>, tensor: Option<Tensor>) -> Vec<f64> {
    tensor
        .map(|tensor| tensor.stored_numbers("a list"))
        .or(list)
        .unwrap_or_default()
}

/// The form of TreeEnsembleRegressor and TreeEnsembleClassifier. A node is known by its tree and its id.
pub(crate) struct ById {
    /// For each node: its tree, its id, its feature, and the ids of where a pass and a failure lead.
    pub nodes: [Option<Vec<i64>>; 5],
    pub modes: Option<Vec<String>>,
    pub thresholds: Vec<f64>,
    pub missing_passes: Option<Vec<i64>>,
    /// For each weight: its tree, its leaf's id, and its target.
    pub owners: [Option<Vec<i64>>; 3],
    pub weights: Vec<f64>,
}

impl ById {
    pub(crate) fn forest(self, x: Tensor) -> Forest {
        let nodes = self.nodes.map(Option::unwrap_or_default);
        let modes = self
            .modes
            .iter()
            .flatten()
            .map(|mode| one_of(mode, &MODES, "nodes_modes"));
        let (modes, missing): (Vec<usize>, _) =
            (modes.collect(), self.missing_passes.unwrap_or_default());
        require_lengths(
            nodes.iter().map(Vec::len).chain([self.thresholds.len()]),
            modes.len(),
            "nodes",
        );
        let [trees, ids, features, passed, failed] = nodes;
        let mut forest = Forest::new(x, modes.len());
        let (mut links, mut seen) = (FxHashMap::default(), FxHashSet::default());
        for (node, &mode) in modes.iter().enumerate() {
            let link = if mode == LEAF {
                Link::Leaf(forest.leaves.len())
            } else {
                Link::Split(node)
            };
            forest.leaves.extend((mode == LEAF).then(Vec::new));
            if links.insert((trees[node], ids[node]), link).is_some() {
                refuse!(
                    "tree {} has two nodes with the id {}",
                    trees[node],
                    ids[node]
                );
            }
            // A tree's first node is its root.
            forest
                .roots
                .extend(seen.insert(trees[node]).then_some(link));
        }
        let link = |tree: i64, id: i64| {
            *links
                .get(&(tree, id))
                .unwrap_or_else(|| refuse!("tree {tree} has no node {id}"))
        };
        for (node, &mode) in modes.iter().enumerate().filter(|pair| *pair.1 != LEAF) {
            let children = [passed[node], failed[node]].map(|id| link(trees[node], id));
            let (feature, test) = (
                index(features[node], usize::MAX, "the feature"),
                test(mode, self.thresholds[node]),
            );
            forest.define(node, feature, test, children, missing.get(node) == Some(&1));
        }
        let owners = self.owners.map(Option::unwrap_or_default);
        require_lengths(owners.iter().map(Vec::len), self.weights.len(), "weights");
        for (position, weight) in self.weights.into_iter().enumerate() {
            // Some converters give weights to inner nodes too, which no row ends at.
            if let Link::Leaf(leaf) = link(owners[0][position], owners[1][position]) {
                forest.leaves[leaf]
                    .push((index(owners[2][position], usize::MAX, "the target"), weight));
            }
        }
        forest
    }
}

/// The form of TreeEnsemble, in which nodes and leaves are known by their positions.
pub(crate) struct ByPosition {
    pub roots: Vec<i64>,
    pub features: Vec<i64>,
    /// Where a pass and a failure lead, each with whether that is a leaf.
    pub children: [[Vec<i64>; 2]; 2],
    pub modes: Vec<f64>,
    pub thresholds: Vec<f64>,
    /// The sets of the nodes that test for membership, each ended by a NaN.
    pub members: Vec<f64>,
    pub missing_passes: Option<Vec<i64>>,
    pub targets: Vec<i64>,
    pub weights: Vec<f64>,
}

impl ByPosition {
    pub(crate) fn forest(self, x: Tensor) -> Forest {
        let (count, missing) = (self.modes.len(), self.missing_passes.unwrap_or_default());
        let lengths = self.children.iter().flatten().map(Vec::len);
        require_lengths(
            lengths.chain([self.features.len(), self.thresholds.len()]),
            count,
            "nodes",
        );
        require_lengths([self.targets.len()], self.weights.len(), "leaves");
        let mut forest = Forest::new(x, count);
        let leaf = |(&target, &weight): (&i64, &f64)| {
            vec![(index(target, usize::MAX, "the target"), weight)]
        };
        forest.leaves = self.targets.iter().zip(&self.weights).map(leaf).collect();
        forest.roots = self
            .roots
            .iter()
            .map(|&root| Link::Split(index(root, count, "the root")))
            .collect();
        let mut sets = self.members.split(|member| member.is_nan());
        for node in 0..count {
            let children =
                self.children
                    .each_ref()
                    .map(|[places, are_leaves]| match are_leaves[node] {
                        0 => Link::Split(index(places[node], count, "the node")),
                        _ => Link::Leaf(index(places[node], self.weights.len(), "the leaf")),
                    });
            let test = match self.modes[node] as usize {
                MEMBER => Test::Among(
                    sets.next()
                        .unwrap_or_else(|| refuse!("`membership_values` is too short"))
                        .to_vec(),
                ),
                mode => test(mode, self.thresholds[node]),
            };
            let feature = index(self.features[node], usize::MAX, "the feature");
            forest.define(node, feature, test, children, missing.get(node) == Some(&1));
        }
        forest
    }
}

/// How many targets there are: as the model says, or else as many as the leaves have weights for.
pub(crate) fn target_count(forest: &Forest, stated: Option<i64>) -> usize {
    let most = || {
        forest
            .leaves
            .iter()
            .flatten()
            .map(|weight| weight.0 as i64 + 1)
            .max()
    };
    index(
        stated.or_else(most).unwrap_or(1),
        1 << 24,
        "the number of targets",
    )
}

/// `scores` plus `base`, which has a value for each of the first targets.
pub(crate) fn based(scores: Tensor, base: &[f64]) -> Tensor {
    if base.is_empty() {
        return scores;
    }
    let base = Tensor::from_values(&[base.len()], base).to(scores.dtype());
    scores
        + super::shapes::padded(
            base,
            &[0],
            [0.into(), scores.size(1) - base.size(0)].into(),
            0,
        )
}

/// Each row's class, and its scores.
pub(crate) fn classify(
    forest: &Forest,
    x: Tensor,
    classes: usize,
    base: &[f64],
    transform: Transform,
) -> [Tensor; 2] {
    let weights = || forest.leaves.iter().flatten();
    let targets: FxHashSet<usize> = weights().map(|weight| weight.0).collect();
    let only = targets
        .iter()
        .next()
        .copied()
        .filter(|_| classes == 2 && targets.len() == 1);
    // Then the one score is the second class's probability, and else its margin.
    let is_share = weights().all(|weight| weight.1 >= 0.0);
    // Votes can tie, and the sum of a row of weights is taken tree by tree, as ONNX Runtime takes it.
    let columns = if only == Some(0) && base.len() < 2 && !is_share {
        1
    } else {
        classes
    };
    let scores = based(forest.scores(x, columns, Aggregate::Sum, is_share), base);
    let Some(only) = only else {
        return [
            aten::argmax(scores, 1, false),
            transform.apply(scores).to(DType::F32),
        ];
    };
    let score = scores.narrow(1, only, 1);
    let class = score
        .select(1, 0)
        .greater(if is_share { 0.5 } else { 0.0 })
        .to(DType::I64);
    let scores = match only == 0 && base.len() < 2 {
        true => classical::two_scores(score, is_share, transform),
        false => transform.apply(scores),
    };
    [class, scores.to(DType::F32)]
}
