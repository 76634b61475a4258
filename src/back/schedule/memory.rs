//! Plans the workspace: buffers that are never live together share a slot.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Buffers, Place, Plan, Step, estimate, walk};
use crate::loops::TensorId;

/// Puts a `Reserve` step before the first use of each workspace buffer and output.
pub(crate) fn assign_slots(plan: &mut Plan) {
    let mut logs = FxHashSet::default();
    walk(&mut plan.steps, &mut |step| {
        if let Step::Remember {
            positions, values, ..
        } = step
        {
            logs.extend([*positions, *values]);
        }
    });
    let mut slots = Slots {
        buffers: &plan.buffers,
        logs,
        sizes: Vec::new(),
        free: Vec::new(),
        live: FxHashMap::default(),
    };
    slots.block(&mut plan.steps);
    plan.slots = slots.sizes.len();
}

struct Slots<'a> {
    buffers: &'a Buffers,
    /// These are read if any later step fails. Each has a slot to itself, since it would keep one
    /// that a larger buffer had from all later ones.
    logs: FxHashSet<TensorId>,
    /// The largest buffer of each slot so far.
    sizes: Vec<i64>,
    /// Most recently freed last.
    free: Vec<usize>,
    /// Outputs have no slot.
    live: FxHashMap<TensorId, Option<usize>>,
}

impl Slots<'_> {
    fn block(&mut self, steps: &mut Vec<Step>) {
        let touched = |step: &Step| {
            let mut buffers = Vec::new();
            step.visit(&mut |step| buffers.extend(step.own_buffers()));
            let mut seen = FxHashSet::default();
            buffers.retain(|&buffer| seen.insert(buffer));
            buffers
        };
        let uses: Vec<Vec<TensorId>> = steps.iter().map(touched).collect();
        let positions = uses.iter().enumerate();
        let last_use: FxHashMap<TensorId, usize> = positions
            .flat_map(|(position, uses)| uses.iter().map(move |&buffer| (buffer, position)))
            .collect();
        let mut owned = FxHashSet::default();
        for (position, (mut step, uses)) in std::mem::take(steps).into_iter().zip(uses).enumerate()
        {
            let has_blocks = !step.blocks_mut().is_empty();
            for &buffer in &uses {
                let slot = match self.buffers[buffer].place {
                    _ if self.live.contains_key(&buffer) => continue,
                    Place::Output(_) => None,
                    // Used inside this step alone, so its size may be known only there.
                    Place::Workspace | Place::Scratch
                        if has_blocks && last_use[&buffer] == position =>
                    {
                        continue;
                    }
                    Place::Workspace | Place::Scratch => Some(self.take(buffer)),
                    _ => continue,
                };
                self.live.insert(buffer, slot);
                owned.extend(
                    slot.filter(|_| !self.logs.contains(&buffer))
                        .map(|_| buffer),
                );
                steps.push(Step::Reserve {
                    buffer,
                    slot: slot.unwrap_or(0),
                });
            }
            step.blocks_mut()
                .into_iter()
                .for_each(|block| self.block(block));
            steps.push(step);
            for buffer in uses
                .iter()
                .filter(|buffer| last_use[buffer] == position && owned.contains(buffer))
            {
                self.free.extend(self.live.remove(buffer).flatten());
            }
        }
    }

    /// Prefers the slot that is warmest in cache, among those that neither grow much nor go to waste.
    fn take(&mut self, buffer: TensorId) -> usize {
        /// Older slots have left the cache, and looking at all would take quadratic time.
        const CANDIDATES: usize = 32;
        let candidates = if self.logs.contains(&buffer) {
            0
        } else {
            CANDIDATES
        };
        let buffer = &self.buffers[buffer];
        let bytes = estimate(buffer.strides().1 * buffer.dtype.size()).max(4096);
        let suits = |slot: usize, waste: i64| {
            bytes / 2 <= self.sizes[slot] && self.sizes[slot] / waste <= bytes
        };
        let recent = || (0..self.free.len()).rev().take(candidates);
        let found = [2, 16]
            .into_iter()
            .find_map(|waste| recent().find(|&position| suits(self.free[position], waste)));
        let slot = found.map_or(self.sizes.len(), |position| self.free.remove(position));
        self.sizes.resize(self.sizes.len().max(slot + 1), 0);
        self.sizes[slot] = self.sizes[slot].max(bytes);
        slot
    }
}
