//! Which steps of a block touch each buffer.

use rustc_hash::FxHashMap;

use crate::back::schedule::{Buffers, Kernel, Place, Step};
use crate::loops::{Load, TensorId};

/// What a nested step does counts as the work of the step that holds it.
pub(super) struct Survey<'a> {
    pub steps: &'a [Step],
    /// Positions, in order.
    writers: FxHashMap<TensorId, Vec<usize>>,
    users: FxHashMap<TensorId, Vec<usize>>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(steps: &'a [Step]) -> Self {
        let mut lists: [FxHashMap<TensorId, Vec<usize>>; 2] = Default::default();
        for (position, step) in steps.iter().enumerate() {
            step.visit(&mut |step| {
                for (list, buffers) in lists.iter_mut().zip([step.written(), step.own_buffers()]) {
                    for buffer in buffers {
                        let positions = list.entry(buffer).or_default();
                        positions.extend((positions.last() != Some(&position)).then_some(position));
                    }
                }
            });
        }
        let [writers, users] = lists;
        Self {
            steps,
            writers,
            users,
        }
    }

    /// The one kernel that writes `buffer`, and its position.
    pub(super) fn producer(&self, buffer: TensorId) -> Option<(usize, &'a Kernel)> {
        match self.writers.get(&buffer)?[..] {
            [position] if let Step::Run(kernel) = &self.steps[position] => Some((position, kernel)),
            _ => None,
        }
    }

    pub(super) fn users(&self, buffer: TensorId) -> &[usize] {
        self.users.get(&buffer).map_or(&[], Vec::as_slice)
    }

    /// Whether only the steps at `positions` see `buffer`.
    pub(super) fn is_private(
        &self,
        buffers: &Buffers,
        buffer: TensorId,
        positions: &[usize],
    ) -> bool {
        matches!(buffers[buffer].place, Place::Workspace)
            && self.users(buffer).iter().all(|it| positions.contains(it))
    }

    /// Whether no step from `from` up to `to` changes what `loads` read.
    pub(super) fn is_steady(&self, loads: &[Load], from: usize, to: usize) -> bool {
        let mut writers = loads.iter().filter_map(|it| self.writers.get(&it.tensor));
        writers.all(|all| {
            let next = all.partition_point(|&position| position < from);
            all.get(next).is_none_or(|&position| position >= to)
        })
    }
}
