//! Takes fused kernels to launches: chooses layouts, makes addresses flat, and maps loops to threads.

use opsmith_runtime::Result;
use rustc_hash::FxHashMap;

use super::checks::{is_sound, relies_on_checks, single};
use super::launch::{Launch, Part};
use super::settings::{Settings, WARP};
use super::{attention, mapping, merge, product, rows, split};
use crate::back::schedule::layout::{Packer, lay_out_constants, lay_out_results, order_loops};
use crate::back::schedule::{Buffer, Buffers, Kernel, Place, Step, Store, Strategy, locate};
use crate::loops::{Element, Load, Rewriter, TensorId};

pub(super) struct Planner<'a> {
    buffers: &'a mut Buffers,
    settings: Settings,
    status: Option<TensorId>,
    /// Whether a kernel so far gives the status word a value.
    has_status: bool,
    packer: Packer,
    /// How many steps touch each buffer.
    users: FxHashMap<TensorId, usize>,
    pub launches: Vec<Launch>,
}

/// The steps of a block so far, and the work that follows them and may still be joined.
#[derive(Default)]
struct Block {
    steps: Vec<Step>,
    parts: Vec<Part>,
}

fn flattener(buffers: &Buffers) -> Rewriter<'_> {
    Rewriter::new().with_loads(|load: Load| {
        let (buffer, position) = locate(buffers, load.tensor, load.index);
        Some(Element::load(load.dtype, buffer, [position].into()))
    })
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        buffers: &'a mut Buffers,
        steps: &[Step],
        status: Option<TensorId>,
        settings: Settings,
    ) -> Self {
        let mut users = FxHashMap::default();
        let mut count = |step: &Step| {
            let mut own = step.own_buffers();
            own.sort();
            own.dedup();
            own.into_iter()
                .for_each(|it| *users.entry(it).or_default() += 1);
        };
        steps.iter().for_each(|step| step.visit(&mut count));
        Self {
            buffers,
            settings,
            status,
            has_status: false,
            packer: Packer::default(),
            users,
            launches: Vec::new(),
        }
    }

    pub(super) fn block(&mut self, mut steps: Vec<Step>) -> Result<Vec<Step>> {
        let (mut block, mut next) = (Block::default(), 0);
        while next < steps.len() {
            if let Some(part) = self.attention(&steps[next..]) {
                self.add(&mut block, part);
                next += attention::KERNELS;
                continue;
            }
            match &mut steps[next] {
                Step::Run(kernel) => self.kernel(&mut block, kernel.clone())?,
                step => {
                    if let Some(scalar) = step.scalar_mut() {
                        *scalar = flattener(self.buffers).element(*scalar);
                        self.compute_on_device(&mut block, scalar);
                    }
                    self.close(&mut block);
                    for nested in step.blocks_mut() {
                        *nested = self.block(std::mem::take(nested))?;
                    }
                    block.steps.push(step.clone());
                }
            }
            next += 1;
        }
        self.close(&mut block);
        Ok(block.steps)
    }

    /// The host reads only a buffer's first element, so a kernel evaluates any other `scalar`.
    ///
    /// A loop's test is always a plain load already, so nothing here has to run on every trip.
    fn compute_on_device(&mut self, block: &mut Block, scalar: &mut Element) {
        let is_first = scalar.as_load().is_some_and(|load| load.index[0].is(0));
        if is_first || scalar.uses().loads.is_empty() || self.status.map(is_sound) == Some(*scalar)
        {
            return;
        }
        let result = Buffer::workspace(scalar.dtype(), [1].into());
        let store = Store::new(self.buffers.push(result), [0].into(), *scalar);
        *scalar = store.target().element();
        self.add(block, mapping::arrange(single(store)));
    }

    fn attention(&mut self, steps: &[Step]) -> Option<Part> {
        let is_private = |buffer: TensorId, users: usize| {
            matches!(self.buffers[buffer].place, Place::Workspace) && self.users[&buffer] == users
        };
        let mut found = attention::find(steps, is_private)?;
        lay_out_results(self.buffers, &found.result);
        found.scores.rewrite(flattener(self.buffers));
        found.result.rewrite(flattener(self.buffers));
        found.fuse(self.settings)
    }

    fn kernel(&mut self, block: &mut Block, mut kernel: Kernel) -> Result<()> {
        if kernel.fold.axes.iter().any(|axis| axis.extent.is(0)) {
            return Ok(());
        }
        kernel.split_digits(self.buffers);
        let mut oriented = kernel.clone();
        let sides = product::orient(self.buffers, &mut oriented);
        let is_tiled = sides.as_ref().is_some_and(|it| it.fills_tiles(&oriented));
        let streams = |sides: &product::Sides| sides.streams_weights(self.buffers, &oriented);
        let lane = if is_tiled || sides.as_ref().is_some_and(streams) {
            kernel = oriented;
            kernel.fold.steps.last()
        } else {
            order_loops(self.buffers, &mut kernel, WARP);
            match kernel.strategy {
                Strategy::AlongStep => kernel.fold.steps.last(),
                _ => kernel.fold.axes.last(),
            }
        };
        lay_out_results(self.buffers, &kernel);
        if let Some(&lane) = lane {
            lay_out_constants(self.buffers, &mut self.packer, &mut kernel, lane)?;
        }
        kernel.rewrite(flattener(self.buffers));
        let tile = |sides: product::Sides| sides.tile(self.buffers, kernel.clone(), self.settings);
        if let Some((part, rest)) = sides.filter(|_| is_tiled).and_then(tile) {
            self.add(block, part);
            rest.into_iter()
                .for_each(|rest| self.add(block, mapping::arrange(rest)));
            return Ok(());
        }
        for mut step in split::long_loops(self.buffers, kernel) {
            if let Step::Run(kernel) = step {
                self.add(block, mapping::arrange(kernel));
                continue;
            }
            self.close(block);
            for turn in step.blocks_mut() {
                let mut inner = Block::default();
                for kernel in turn.iter().flat_map(Step::kernels) {
                    self.add(&mut inner, mapping::arrange(kernel.clone()));
                }
                self.close(&mut inner);
                *turn = inner.steps;
            }
            block.steps.push(step);
        }
        Ok(())
    }

    fn add(&mut self, block: &mut Block, mut part: Part) {
        if let Some(status) = self.status {
            if self.has_status && relies_on_checks(&part.uses(), &part.kernels) {
                part.guard = is_sound(status);
            }
            self.has_status |= part.written().any(|buffer| buffer == status);
        }
        block.parts.push(part);
    }

    /// Turns the block's open work into launches.
    fn close(&mut self, block: &mut Block) {
        let parts = rows::join(std::mem::take(&mut block.parts), self.settings);
        for launch in merge::launches(parts, self.settings) {
            for part in &launch.parts {
                let Some(most) = self.settings.max_trips else {
                    break;
                };
                let condition = part.trips().at_most(most) | part.groups().equals(0);
                if condition.as_bool() != Some(true) {
                    let cause = format!(
                        "a sum is too long for the device, which stops after {most} loop trips"
                    );
                    let message = launch.describe(&cause);
                    block.steps.push(Step::Check { condition, message });
                }
            }
            block.steps.push(Step::Launch {
                position: self.launches.len(),
                buffers: launch.buffers.clone(),
            });
            self.launches.push(launch);
        }
    }
}
