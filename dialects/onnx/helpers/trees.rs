//! Decision trees as tables, which every row walks down at once, one level at a time.
//!
//! Each test becomes `column <= threshold`, which a NaN fails. The columns are the features and then
//! their negatives, so a NaN can be sent either way. A node's two children lie side by side, and a leaf
//! is its own child. So a level is three lookups and a comparison, with no branch to mispredict.

use indexmap::IndexSet;

use super::reduce;
use crate::front::passes::onnx::prelude::*;

/// Deeper forests are walked in a loop, so many levels a trip, until every row is at a leaf.
const MAX_UNROLLED: usize = 32;
const LEVELS_PER_TRIP: usize = 8;
/// So many trees are walked side by side by every row, before the next. Their nodes stay in cache.
const GROUP: usize = 32;
/// Trees of different depths are walked apart, in at most so many batches.
const MAX_BATCHES: usize = 4;
/// The most elements of one table.
const MAX_TABLE: usize = 1 << 28;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Link {
    Split(usize),
    Leaf(usize),
}

/// What a node asks of its feature.
pub(crate) enum Test {
    AtMost(f64),
    Less(f64),
    AtLeast(f64),
    Greater(f64),
    Among(Vec<f64>),
    Differs(f64),
}

struct Split {
    feature: usize,
    is_negated: bool,
    threshold: f64,
    /// For a column that is at most the threshold, and for any other.
    children: [Link; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Aggregate {
    Average,
    Sum,
    Min,
    Max,
}

pub(crate) struct Forest {
    /// Of the features and thresholds.
    dtype: DType,
    splits: Vec<Split>,
    pub roots: Vec<Link>,
    /// The targets that each leaf has a weight for.
    pub leaves: Vec<Vec<(usize, f64)>>,
}

impl Forest {
    /// For features like `x`, with room for the first `count` splits.
    pub(crate) fn new(x: Tensor, count: usize) -> Self {
        let blank = |_| Split {
            feature: 0,
            is_negated: false,
            threshold: 0.0,
            children: [Link::Leaf(0); 2],
        };
        Self {
            dtype: if x.dtype() == DType::F64 {
                DType::F64
            } else {
                DType::F32
            },
            splits: (0..count).map(blank).collect(),
            roots: Vec::new(),
            leaves: Vec::new(),
        }
    }

    fn rounded(&self, value: f64) -> f64 {
        if self.dtype == DType::F64 {
            value
        } else {
            f64::from(value as f32)
        }
    }

    /// The next number up, or NaN if there is none.
    fn above(&self, value: f64) -> f64 {
        match self.dtype {
            _ if value == f64::INFINITY => f64::NAN,
            DType::F64 => value.next_up(),
            _ => f64::from((value as f32).next_up()),
        }
    }

    /// Defines the split at `place`. A NaN fails any test but `Differs`, unless `missing_passes`.
    pub(crate) fn define(
        &mut self,
        place: usize,
        feature: usize,
        test: Test,
        [passed, failed]: [Link; 2],
        missing_passes: bool,
    ) {
        let below = |value: f64| -self.above(-value);
        // The greatest number that goes to the low side, the least that goes to the high, and whether the low passes.
        let ((most, least), passes_low) = match test {
            Test::AtMost(value) | Test::Greater(value) if !value.is_nan() => {
                let value = self.rounded(value);
                ((value, self.above(value)), matches!(test, Test::AtMost(_)))
            }
            Test::Less(value) | Test::AtLeast(value) if !value.is_nan() => {
                let value = self.rounded(value);
                ((below(value), value), matches!(test, Test::Less(_)))
            }
            Test::Differs(value) => {
                return self.define_set(place, feature, vec![value], [failed, passed], false);
            }
            Test::Among(values) => {
                return self.define_set(place, feature, values, [passed, failed], missing_passes);
            }
            _ => {
                return self.define_set(
                    place,
                    feature,
                    Vec::new(),
                    [passed, failed],
                    missing_passes,
                );
            }
        };
        let [low, high] = if passes_low {
            [passed, failed]
        } else {
            [failed, passed]
        };
        self.splits[place] = match missing_passes == passes_low {
            true => Split {
                feature,
                is_negated: true,
                threshold: -least,
                children: [high, low],
            },
            false => Split {
                feature,
                is_negated: false,
                threshold: most,
                children: [low, high],
            },
        };
    }

    /// A binary search among the members and the gaps between them.
    fn define_set(
        &mut self,
        place: usize,
        feature: usize,
        mut members: Vec<f64>,
        [inside, outside]: [Link; 2],
        has_nan: bool,
    ) {
        members.retain(|member| !member.is_nan());
        members.sort_by(f64::total_cmp);
        let rounded = members.into_iter().map(|member| self.rounded(member));
        let cuts: Vec<f64> = rounded
            .flat_map(|member| [-self.above(-member), member])
            .collect();
        let mut level: Vec<(f64, Link)> = cuts
            .into_iter()
            .zip([outside, inside].into_iter().cycle())
            .collect();
        if has_nan || level.is_empty() {
            level.push((f64::INFINITY, outside));
        }
        level.push((f64::NAN, if has_nan { inside } else { outside }));
        let split = |[low, high]: [(f64, Link); 2]| Split {
            feature,
            is_negated: false,
            threshold: low.0,
            children: [low.1, high.1],
        };
        while level.len() > 2 {
            let paired = |pair: &[(f64, Link)]| match *pair {
                [low, high] => {
                    self.splits.push(split([low, high]));
                    (high.0, Link::Split(self.splits.len() - 1))
                }
                _ => pair[0],
            };
            level = level.chunks(2).map(paired).collect();
        }
        self.splits[place] = split([level[0], level[1]]);
    }

    /// The splits that the roots lead to, each tree's together and its upper levels first; and each tree's depth.
    fn ordered(&self) -> (IndexSet<usize>, Vec<usize>) {
        let splits_among = |links: &[Link]| -> Vec<usize> {
            links
                .iter()
                .filter_map(|link| {
                    if let Link::Split(split) = link {
                        Some(*split)
                    } else {
                        None
                    }
                })
                .collect()
        };
        let (mut order, mut parents) = (IndexSet::new(), vec![0_usize; self.splits.len()]);
        for root in splits_among(&self.roots) {
            let mut next = order.len();
            order.insert(root);
            while let Some(&split) = order.get_index(next) {
                for child in splits_among(&self.splits[split].children) {
                    parents[child] += 1;
                    order.insert(child);
                }
                next += 1;
            }
        }
        // Nodes may share a child, so each waits for all of its parents.
        let mut ready: Vec<usize> = order
            .iter()
            .copied()
            .filter(|&split| parents[split] == 0)
            .collect();
        let mut downwards = Vec::new();
        while let Some(split) = ready.pop() {
            downwards.push(split);
            for child in splits_among(&self.splits[split].children) {
                parents[child] -= 1;
                ready.extend((parents[child] == 0).then_some(child));
            }
        }
        if downwards.len() < order.len() {
            refuse!("the nodes of a tree form a cycle");
        }
        let mut heights = vec![0; self.splits.len()];
        let height = |heights: &[usize], link: &Link| match link {
            Link::Split(split) => heights[*split],
            Link::Leaf(_) => 0,
        };
        for split in downwards.into_iter().rev() {
            let [low, high] = self.splits[split]
                .children
                .map(|child| height(&heights, &child));
            heights[split] = 1 + low.max(high);
        }
        (
            order,
            self.roots
                .iter()
                .map(|root| height(&heights, root))
                .collect(),
        )
    }

    /// The slots at which the rows of `x` end, as `[groups, rows, trees]` for each batch; and what each slot holds.
    fn walk(&self, x: Tensor, keeps_order: bool) -> (Vec<Tensor>, Vec<Link>) {
        let (order, depths) = self.ordered();
        // A leaf with no weights fills up the last group. It comes twice, so that every leaf in use has a slot before it.
        let blanks = [Link::Leaf(self.leaves.len()); 2];
        let children = order.iter().flat_map(|&split| self.splits[split].children);
        let mut slots: Vec<Link> = blanks
            .into_iter()
            .chain(self.roots.iter().copied())
            .chain(children)
            .collect();
        let used = || order.iter().map(|&split| &self.splits[split]);
        let features = used().map(|split| split.feature + 1).max().unwrap_or(0);
        if slots.len().max(features) > MAX_TABLE {
            refuse!("the trees have more than {MAX_TABLE} nodes or features");
        }
        require(
            x.size(1).at_least(features),
            format!("the trees read {features} features"),
        );
        let x = x.narrow(1, 0, features).to(self.dtype);
        let x = if used().any(|split| split.is_negated) {
            aten::cat([x, -x], 1)
        } else {
            x
        };

        // Where both fit one word, one lookup gives a column and a child. Whatever its low bits say is then a slot.
        let bits = slots.len().next_power_of_two().ilog2();
        let shift = x
            .size(1)
            .is_at_most(i64::from(i32::MAX >> bits))
            .then_some(bits);
        if shift.is_some() {
            slots.resize((1 << bits) + 1, blanks[0]);
        }
        let (mut columns, mut thresholds, mut firsts) = (Vec::new(), Vec::new(), Vec::new());
        for (slot, link) in slots.iter().enumerate() {
            let (column, threshold, first) = match *link {
                Link::Leaf(_) => (0, f64::NAN, slot.saturating_sub(1)),
                Link::Split(split) => {
                    let Split {
                        feature,
                        is_negated,
                        threshold,
                        ..
                    } = self.splits[split];
                    let position = order
                        .get_index_of(&split)
                        .expect("a slot's split is reached");
                    let first = blanks.len() + self.roots.len() + 2 * position;
                    (
                        feature + usize::from(is_negated) * features,
                        threshold,
                        first,
                    )
                }
            };
            columns.push(shift.map_or(column, |bits| column << bits | first) as i32);
            thresholds.push(threshold);
            firsts.push(first as i32);
        }
        let vector = |table: Vec<i32>| Tensor::from_values(&[table.len()], &table);
        let links = match shift {
            Some(bits) => Links::Packed(vector(columns), bits),
            None => Links::Apart([columns, firsts].map(vector)),
        };
        let nodes = Nodes {
            links,
            thresholds: self.table(&[slots.len()], &thresholds),
        };
        let mut trees: Vec<(usize, i32)> = depths.into_iter().zip(blanks.len() as i32..).collect();
        if !keeps_order {
            trees.sort_by_key(|tree| tree.0);
        }
        let walk = |batch: &[(usize, i32)]| {
            let mut roots: Vec<i32> = batch.iter().map(|tree| tree.1).collect();
            roots.resize(roots.len().next_multiple_of(GROUP), 1);
            nodes.ends(
                x,
                Tensor::from_values(&[roots.len() / GROUP, 1, GROUP], &roots),
                depth_of(batch),
            )
        };
        let batches = if keeps_order {
            vec![&trees[..]]
        } else {
            batches(&trees)
        };
        (batches.into_iter().map(walk).collect(), slots)
    }

    fn table(&self, shape: &[usize], values: &[f64]) -> Tensor {
        match self.dtype {
            DType::F64 => Tensor::from_values(shape, values),
            _ => Tensor::from_values(
                shape,
                &Vec::from_iter(values.iter().map(|&value| value as f32)),
            ),
        }
    }

    /// `[rows, targets]`: the weights of the leaves that each row of `x` reaches, put together.
    /// If it `keeps_order`, several targets are summed tree by tree.
    pub(crate) fn scores(
        &self,
        x: Tensor,
        targets: usize,
        aggregate: Aggregate,
        keeps_order: bool,
    ) -> Tensor {
        let (absent, combine): (f64, fn(f64, f64) -> f64) = match aggregate {
            Aggregate::Min => (f64::INFINITY, f64::min),
            Aggregate::Max => (f64::NEG_INFINITY, f64::max),
            _ => (0.0, |a, b| a + b),
        };
        // Leaves are often alike, such as those that vote for one class.
        let mut rows: IndexSet<Vec<u64>> = IndexSet::new();
        let mut row_of = |weights: &Vec<(usize, f64)>| {
            let mut row = vec![absent; targets];
            for &(target, weight) in weights {
                let Some(cell) = row.get_mut(target) else {
                    refuse!("a leaf has a weight for the target {target}, but there are {targets}");
                };
                *cell = combine(*cell, weight);
            }
            if rows.len() * targets > MAX_TABLE {
                refuse!("the leaves have more than {MAX_TABLE} weights in all");
            }
            rows.insert_full(row.into_iter().map(f64::to_bits).collect())
                .0 as i32
        };
        let leaf_rows: Vec<i32> = self
            .leaves
            .iter()
            .chain([&Vec::new()])
            .map(&mut row_of)
            .collect();
        let (ends, slots) = self.walk(x, keeps_order);
        let row = |link: &Link| {
            if let Link::Leaf(leaf) = link {
                leaf_rows[*leaf]
            } else {
                0
            }
        };
        let (table, places) = if targets == 1 {
            let values = slots
                .iter()
                .map(|link| f64::from_bits(rows[row(link) as usize][0]));
            (self.table(&[slots.len(), 1], &Vec::from_iter(values)), None)
        } else {
            let values: Vec<f64> = rows.iter().flatten().copied().map(f64::from_bits).collect();
            let places =
                Tensor::from_values(&[slots.len()], &Vec::from_iter(slots.iter().map(row)));
            (self.table(&[rows.len(), targets], &values), Some(places))
        };
        let of_batch = |ends: Tensor| {
            let weights = looked_up(table, places.map_or(ends, |places| looked_up(places, ends)));
            match aggregate {
                Aggregate::Min | Aggregate::Max => {
                    reduce::extreme(weights, &[0, 2], false, aggregate == Aggregate::Max)
                }
                _ if targets == 1 => weights.sum(&[2], false).sum(&[0], false),
                _ => weights.sum(&[0, 2], false),
            }
        };
        let parts: Vec<Tensor> = ends.into_iter().map(of_batch).collect();
        let or_zero = |best: Tensor| best.equals(absent).choose(0, best);
        match aggregate {
            Aggregate::Sum => super::combine(&parts, |a, b| a + b),
            Aggregate::Average => super::combine(&parts, |a, b| a + b) / self.roots.len() as i64,
            Aggregate::Min => or_zero(super::combine(&parts, aten::minimum)),
            Aggregate::Max => or_zero(super::combine(&parts, aten::maximum)),
        }
    }
}

/// For each slot: the column that it tests, and where its first child lies.
enum Links {
    Apart([Tensor; 2]),
    /// The child in so many low bits, and the column above them.
    Packed(Tensor, u32),
}

struct Nodes {
    links: Links,
    thresholds: Tensor,
}

impl Nodes {
    /// Where each row of `x` is after `depth` levels down from `[groups, 1, trees]` roots.
    fn ends(&self, x: Tensor, roots: Tensor, depth: usize) -> Tensor {
        let shape = roots.shape().with(1, x.size(0));
        let x = x.expand(shape.with(2, x.size(1)));
        let descend = |at: Tensor, _| {
            let [columns, firsts] = match self.links {
                Links::Apart(tables) => tables.map(|table| looked_up(table, at)),
                Links::Packed(table, bits) => {
                    let words = looked_up(table, at);
                    [
                        aten::bitwise_right_shift_tensor_scalar(words, i64::from(bits)),
                        aten::bitwise_and_scalar(words, (1_i64 << bits) - 1),
                    ]
                }
            };
            let values = aten::gather(x, 2, columns.to(DType::I64).expand(shape), false);
            firsts + (!values.at_most(looked_up(self.thresholds, at))).to(DType::I32)
        };
        if depth <= MAX_UNROLLED {
            return (0..depth).fold(roots, descend).expand(shape);
        }
        let (last, _) = repeat(
            depth.div_ceil(LEVELS_PER_TRIP).into(),
            None,
            &[roots.expand(shape)],
            |_, before| {
                let after = (0..LEVELS_PER_TRIP).fold(before[0], descend);
                let proceed = Some(aten::any(after.differs(before[0])));
                Trip {
                    proceed,
                    carried: vec![after],
                    collected: Vec::new(),
                }
            },
        );
        last[0]
    }
}

fn depth_of(trees: &[(usize, i32)]) -> usize {
    trees.iter().map(|tree| tree.0).max().unwrap_or(0)
}

/// Cuts `trees`, which are sorted by depth, between groups wherever that saves many levels.
fn batches(trees: &[(usize, i32)]) -> Vec<&[(usize, i32)]> {
    let mut batches = vec![trees];
    let worthwhile = trees.len() * depth_of(trees) / 20;
    while batches.len() < MAX_BATCHES {
        let cuts = batches.iter().enumerate().flat_map(|(which, batch)| {
            let saved = move |cut: usize| {
                (
                    cut * (batch[batch.len() - 1].0 - batch[cut - 1].0),
                    which,
                    cut,
                )
            };
            (GROUP..batch.len()).step_by(GROUP).map(saved)
        });
        let Some((_, which, cut)) = cuts.max().filter(|best| best.0 > worthwhile) else {
            break;
        };
        let (shallow, deep) = batches[which].split_at(cut);
        batches.splice(which..=which, [shallow, deep]);
    }
    batches
}

/// The rows of `table` at these places.
fn looked_up(table: Tensor, places: Tensor) -> Tensor {
    match table.rank() {
        1 => looked_up(table.unsqueeze(1), places).select(-1, 0),
        _ => aten::embedding(table, places, -1, false, false),
    }
}
