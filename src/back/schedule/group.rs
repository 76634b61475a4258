//! Runs consecutive kernels block by block, so that what passes between them stays in cache.
//!
//! This is what fuses softmax, layer norm and the three stages of a Winograd convolution, and
//! attention over so few keys that it is left as plain products.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::is_constant;
use super::{
    Buffers, Kernel, Place, Plan, Settings, Step, Strategy, estimate, mentions, owner, walk,
};
use crate::loops::{Atom, Dims, Element, Load, Rewriter, SymInt, Symbol, TensorId, Variable};

/// Twice what attention takes. A group is sought from every kernel, so the search must be short.
const MAX_MEMBERS: usize = 16;
/// How many unrelated kernels may be moved ahead of a group.
const MAX_HOISTED: usize = 4;
/// Three quarters of the smallest L1 data cache in use, which leaves room for the stack.
const L1_BUDGET: i64 = 24 << 10;

pub(super) fn form(plan: &mut Plan, settings: Settings) {
    let mut users = FxHashMap::default();
    walk(&mut plan.steps, &mut |step| {
        let touched: FxHashSet<TensorId> = step
            .own_buffers()
            .into_iter()
            .map(|buffer| owner(&plan.buffers, buffer))
            .collect();
        touched
            .into_iter()
            .for_each(|buffer| *users.entry(buffer).or_insert(0) += 1);
    });
    Grouper {
        buffers: &mut plan.buffers,
        settings,
        users,
    }
    .block(&mut plan.steps);
}

struct Grouper<'a> {
    buffers: &'a mut Buffers,
    settings: Settings,
    /// How many steps touch each buffer.
    users: FxHashMap<TensorId, usize>,
}

/// Kernels whose outer loops correspond, and which pass data only within one point of them.
#[derive(Default)]
struct Group {
    /// Each member's position in the queue, and its variables for the shared loops.
    members: Vec<(usize, Vec<Variable>)>,
    /// The dimensions of each written buffer that the shared loops index; `None` if some does not.
    written: FxHashMap<TensorId, Option<Vec<usize>>>,
    /// How many members touch each buffer, by its owner.
    touched: FxHashMap<TensorId, usize>,
    weight_bytes: i64,
    /// How many times the members' innermost bodies run.
    points: i64,
    /// The tallest register tile, if there is a contraction.
    tile_rows: Option<i64>,
}

impl Group {
    /// Moves the shared loop at `position` inside the others.
    fn make_innermost(&mut self, position: usize) {
        for (_, shared) in &mut self.members {
            shared[position..].rotate_left(1);
        }
        for dims in self.written.values_mut().flatten() {
            dims[position..].rotate_left(1);
        }
    }
}

/// The axes that a block may cut: all but the one that vectors run along.
fn outer_axes(kernel: &Kernel) -> &[Variable] {
    let vectorised = usize::from(kernel.strategy != Strategy::AlongStep);
    &kernel.fold.axes[..kernel.fold.axes.len().saturating_sub(vectorised)]
}

impl Grouper<'_> {
    fn bytes(&self, buffer: TensorId) -> i64 {
        estimate(self.buffers[buffer].shape.product() * self.buffers[buffer].dtype.size())
    }

    fn block(&mut self, steps: &mut Vec<Step>) {
        let mut queue = VecDeque::from(std::mem::take(steps));
        while !queue.is_empty() {
            let group = self.gather(&queue);
            let Some(rows) = self.block_rows(&group) else {
                steps.extend(queue.pop_front());
                steps
                    .last_mut()
                    .into_iter()
                    .flat_map(Step::blocks_mut)
                    .for_each(|block| self.block(block));
                continue;
            };
            let mut members = Vec::new();
            for (position, step) in queue
                .drain(..=group.members[group.members.len() - 1].0)
                .enumerate()
            {
                match step {
                    Step::Run(kernel)
                        if group.members.iter().any(|member| member.0 == position) =>
                    {
                        members.push(kernel)
                    }
                    hoisted => steps.push(hoisted),
                }
            }
            steps.push(self.cut(&group, members, rows));
        }
    }

    /// The longest group that starts at the front of the queue.
    fn gather(&self, queue: &VecDeque<Step>) -> Group {
        let mut group = Group::default();
        for (position, step) in queue.iter().enumerate().take(MAX_MEMBERS) {
            let Step::Run(kernel) = step else { break };
            let (accesses, owner) = (kernel.accesses(), |buffer| owner(self.buffers, buffer));
            let follows = |load: &Load| {
                group
                    .written
                    .keys()
                    .any(|&buffer| owner(buffer) == owner(load.tensor))
            };
            let overwrites = kernel
                .stores
                .iter()
                .any(|store| group.touched.contains_key(&owner(store.buffer)));
            let is_unrelated = position > 0 && !accesses.iter().any(follows);
            if overwrites || position > group.members.len() + MAX_HOISTED {
                break;
            }
            if !is_unrelated
                && self
                    .admit(&mut group, position, kernel, &accesses)
                    .is_none()
            {
                break;
            }
        }
        group
    }

    fn admit(
        &self,
        group: &mut Group,
        position: usize,
        kernel: &Kernel,
        accesses: &[Load],
    ) -> Option<()> {
        let mut shared = group
            .members
            .is_empty()
            .then(|| outer_axes(kernel).to_vec());
        let is_written = |load: &&Load| {
            group
                .written
                .keys()
                .any(|&buffer| owner(self.buffers, buffer) == owner(self.buffers, load.tensor))
        };
        for load in accesses.iter().filter(is_written) {
            let variable = |(&dim, first): (&usize, &Variable)| match load.index[dim].as_atom()? {
                Atom::Variable(variable)
                    if variable.extent == first.extent
                        && outer_axes(kernel).contains(&variable) =>
                {
                    Some(variable)
                }
                _ => None,
            };
            let dims = group.written.get(&load.tensor)?.as_ref()?;
            let variables = dims
                .iter()
                .zip(&group.members[0].1)
                .map(variable)
                .collect::<Option<Vec<_>>>()?;
            (*shared.get_or_insert_with(|| variables.clone()) == variables).then_some(())?;
        }
        let mut shared = shared.filter(|shared| {
            !shared.is_empty() && shared.iter().collect::<FxHashSet<_>>().len() == shared.len()
        })?;
        let touched: FxHashSet<TensorId> = accesses
            .iter()
            .map(|load| owner(self.buffers, load.tensor))
            .collect();
        if let Strategy::Tile(tile) = kernel.strategy {
            // A single row would be a single block, and one thread would read all the weights.
            (!tile.streams || Dims::of_extents(&shared).product().is_at_least(2)).then_some(())?;
            // Every block reads all the weights again.
            let right = kernel.factors()?[1];
            let loads = right.uses().loads.into_iter();
            // Panels made at run time count too, unless the rows that meet them come from the group.
            let is_aside = !group.members.is_empty()
                && !kernel.factors()?[0]
                    .uses()
                    .loads
                    .iter()
                    .any(|it| is_written(&it));
            let is_whole = |load: &Load| !shared.iter().any(|&axis| mentions(load.element(), axis));
            let weights = loads
                .filter(|load| is_constant(self.buffers, load) || (is_aside && is_whole(load)));
            let weight_bytes =
                weights.fold(group.weight_bytes, |sum, it| sum + self.bytes(it.tensor));
            (weight_bytes <= self.settings.cache_bytes() * 5 / 8).then_some(())?;
            // A block takes one point of each outer loop, and a tile needs several rows.
            if group.tile_rows.is_none()
                && let Some(row) = shared.iter().rposition(|&axis| !mentions(right, axis))
            {
                shared[row..].rotate_left(1);
                group.make_innermost(row);
            }
            (group.weight_bytes, group.tile_rows) =
                (weight_bytes, group.tile_rows.max(Some(tile.rows)));
        }
        for store in &kernel.stores {
            let own = || accesses.iter().filter(|load| load.tensor == store.buffer);
            let dim = |variable: &Variable| {
                (0..store.index.len())
                    .find(|&dim| own().all(|load| load.index[dim] == variable.index()))
            };
            group
                .written
                .insert(store.buffer, shared.iter().map(dim).collect());
        }
        touched
            .into_iter()
            .for_each(|buffer| *group.touched.entry(buffer).or_insert(0) += 1);
        group.members.push((position, shared));
        group.points = group.points.saturating_add(estimate(kernel.points()));
        Some(())
    }

    /// The buffers that nothing outside the group sees, with their shared dimensions.
    fn locals<'g>(&self, group: &'g Group) -> FxHashMap<TensorId, &'g [usize]> {
        let is_local = |buffer: &TensorId| {
            matches!(self.buffers[*buffer].place, Place::Workspace)
                && group.touched[buffer] == self.users[buffer]
        };
        let written = group.written.iter().filter(|(buffer, _)| is_local(buffer));
        written
            .filter_map(|(&buffer, dims)| Some((buffer, dims.as_deref()?)))
            .collect()
    }

    /// How much of the innermost shared loop a block takes, if the group is worth forming.
    fn block_rows(&self, group: &Group) -> Option<i64> {
        /// So that each of many threads gets one, as long as that is a few microseconds of work.
        const ENOUGH_BLOCKS: [i64; 2] = [4, 64];
        const POINTS_PER_BLOCK: i64 = 128 << 10;
        let [(_, shared), _, ..] = &group.members[..] else {
            return None;
        };
        let (cache, extent) = (self.settings.cache_bytes(), shared[shared.len() - 1].extent);
        let (bytes, budget, unit) = match group.tile_rows {
            Some(rows) => (
                self.locals(group)
                    .keys()
                    .map(|&buffer| self.bytes(buffer))
                    .fold(0, i64::saturating_add),
                cache / 2,
                rows,
            ),
            None => (
                group
                    .touched
                    .keys()
                    .map(|&buffer| self.bytes(buffer))
                    .max()?
                    .saturating_mul(2),
                L1_BUDGET,
                1,
            ),
        };
        // Rows of a dynamic length, such as attention's scores, may far outgrow their estimate.
        let has_dynamic_rows = |(&buffer, dims): (&TensorId, &&[usize])| {
            let mut sizes = self.buffers[buffer].shape.into_iter().enumerate();
            sizes.any(|(dim, size)| !dims.contains(&dim) && size.as_constant().is_none())
        };
        let may_grow = group.tile_rows.is_some() && self.locals(group).iter().any(has_dynamic_rows);
        (bytes > budget || may_grow).then_some(())?;
        let (points, length) = (
            estimate(Dims::of_extents(shared).product()).max(1),
            estimate(extent).max(1),
        );
        let most = (budget / (bytes / points).max(1)).max(2 * unit);
        let Some(length) = extent.as_constant() else {
            return Some(most.min(length) / unit * unit).filter(|&rows| rows > 0);
        };
        let enough = (group.points / POINTS_PER_BLOCK).clamp(ENOUGH_BLOCKS[0], ENOUGH_BLOCKS[1]);
        let for_threads = (enough * length / points).min(length / (2 * unit));
        let blocks = ((length + most - 1) / most).max(for_threads).max(1);
        // Equal blocks keep every size static.
        let even = (blocks..=blocks * 3 / 2).find(|blocks| length % blocks == 0);
        Some(even.map_or_else(
            || (length + blocks * unit - 1) / (blocks * unit) * unit,
            |blocks| length / blocks,
        ))
    }

    fn cut(&mut self, group: &Group, mut body: Vec<Kernel>, rows: i64) -> Step {
        let extents = Dims::of_extents(&group.members[0].1);
        let blocks = extents.with(-1, extents.size(-1).ceil_div(rows));
        let last = (blocks.product().range().max - 1).clamp(0, SymInt::MAX_SIZE.into()) as i64;
        // Groups do not nest, and with one name the kernels of repeated layers are equal.
        let counter = Symbol::new("block#", 0, last);
        let block = blocks.unflatten(counter.into());
        let corner = block.with(-1, block.at(-1) * rows);
        let length = (extents.size(-1) - corner.at(-1)).min(rows);
        let locals = self.locals(group);
        for (kernel, (_, shared)) in body.iter_mut().zip(&group.members) {
            let row = kernel.fresh_variable(0, length);
            let in_block = |load: Load| {
                let dims = locals.get(&load.tensor)?.iter().enumerate();
                let own = |index: Dims, (position, &dim): (usize, &usize)| {
                    index.with(
                        dim,
                        if position + 1 == shared.len() {
                            row.index()
                        } else {
                            0.into()
                        },
                    )
                };
                Some(Element::load(
                    load.dtype,
                    load.tensor,
                    dims.fold(load.index, own),
                ))
            };
            kernel.rewrite(
                Rewriter::new()
                    .with_variables(shared, corner.with(-1, corner.at(-1) + row.index()))
                    .with_loads(in_block),
            );
            let axes = kernel.fold.axes.iter();
            kernel.fold.axes = axes
                .filter_map(|axis| {
                    if Some(axis) == shared.last() {
                        Some(row)
                    } else {
                        (!shared.contains(axis)).then_some(*axis)
                    }
                })
                .collect();
            if let Strategy::Tile(tile) = &mut kernel.strategy {
                tile.streams = false;
                tile.fetches_results &= !locals.contains_key(&kernel.stores[0].buffer);
            }
        }
        for (buffer, dims) in locals {
            let buffer = &mut self.buffers[buffer];
            buffer.shape = dims
                .iter()
                .fold(buffer.shape, |shape, &dim| shape.with(dim, 1))
                .with(dims[dims.len() - 1], rows);
            buffer.place = Place::Scratch;
        }
        Step::Parallel {
            counter,
            count: blocks.product(),
            body,
        }
    }
}
