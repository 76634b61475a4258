//! Chooses each kernel's loop order from the layouts it reads, and lays its results out to match.
//!
//! Contractions write their column innermost, so a convolution's result is channels-last, and
//! everything after it follows.

mod choices;
mod contraction;
mod narrow;
mod order;
mod pack;
mod planes;
mod tied;
mod winograd;
mod words;

pub(crate) use narrow::column_loads;
pub(super) use order::{is_constant, lay_out_constants, lay_out_results, order_loops};
pub(super) use pack::Packer;
pub(crate) use tied::tied_tables;

use opsmith_runtime::{DType, Result, Tensor};
use rustc_hash::FxHashSet;

use super::access::{address, is_contiguous, mentions};
use super::{
    Buffer, Buffers, Kernel, Place, Plan, Settings, Step, Store, Strategy, estimate, stride,
};
use crate::loops::{Dims, Element, Kind, Load, Rewriter, TensorId, Uses, Variable};

struct Scheduler<'a> {
    buffers: &'a mut Buffers,
    settings: Settings,
    packer: Packer,
    /// The buffers that some kernel, of any entry, looks values up in.
    tables: FxHashSet<TensorId>,
}

/// `shared` are tables that other entries may pack.
pub(super) fn choose(plan: &mut Plan, settings: Settings, shared: &[Tensor]) -> Result<()> {
    let is_shared = |id: &TensorId| matches!(&plan.buffers[*id].place, Place::Constant(data) if shared.contains(data));
    let shared: Vec<TensorId> = plan.buffers.keys().filter(is_shared).collect();
    let own = tied::tables(&mut plan.steps);
    let mut scheduler = Scheduler {
        buffers: &mut plan.buffers,
        settings,
        packer: Packer::default(),
        tables: own.iter().chain(&shared).copied().collect(),
    };
    scheduler.block(&mut plan.steps)?;
    for table in shared {
        if own.contains(&table) && !scheduler.packer.has_whole(table) {
            scheduler.pack_table(table)?;
        }
    }
    tied::redirect(&mut plan.steps, &scheduler.packer);
    Ok(())
}

impl Scheduler<'_> {
    fn block(&mut self, steps: &mut Vec<Step>) -> Result<()> {
        for mut step in std::mem::take(steps) {
            step.blocks_mut()
                .into_iter()
                .try_for_each(|block| self.block(block))?;
            match step {
                Step::Run(kernel) => steps.extend(self.kernel(kernel)?.into_iter().map(Step::Run)),
                other => steps.push(other),
            }
        }
        Ok(())
    }

    /// The kernels that do the work of `kernel`, each with its strategy and loop order.
    fn kernel(&mut self, mut kernel: Kernel) -> Result<Vec<Kernel>> {
        kernel.split_digits(self.buffers);
        if let Some(mut product) = contraction::recognise(self, &kernel) {
            let mut kernels = contraction::store_windowed(self, &mut kernel, &mut product)?;
            let has_transforms = product.words.is_some() || product.left.dtype() == DType::F32;
            let by_tiles = has_transforms.then(|| winograd::rewrite(self, &kernel, &product));
            kernels.extend(match by_tiles.transpose()?.flatten() {
                Some(kernels) => kernels,
                None => contraction::schedule(self, kernel, product)?,
            });
            return Ok(kernels);
        }
        choices::unroll(self.buffers, &mut kernel);
        order_loops(self.buffers, &mut kernel, self.settings.lanes());
        let mut kernels = self.copy_gathered(&mut kernel)?;
        self.finish(&mut kernel)?;
        kernels.push(kernel);
        Ok(kernels)
    }

    /// Copies, with the lanes innermost, each operand that a fold would gather again for every
    /// point of another axis. Returns the kernels that do so.
    fn copy_gathered(&mut self, kernel: &mut Kernel) -> Result<Vec<Kernel>> {
        /// So many reads repay a copy.
        const FEWEST_READS: i64 = 16;
        let (mut kernels, update) = (Vec::new(), Uses::of(kernel.fold.update.iter().copied()));
        let is_guard = |element: &Element| matches!(element.kind(), Kind::Guard(..));
        let lane = match kernel.fold.axes.last() {
            Some(&lane) if kernel.strategy == Strategy::AlongAxis => lane,
            _ => return Ok(kernels),
        };
        if estimate(lane.extent) < FEWEST_READS || update.elements.iter().any(is_guard) {
            return Ok(kernels);
        }
        for load in update.loads {
            let others = kernel.variables().filter(|&variable| variable != lane);
            let (used, unused): (Vec<Variable>, Vec<Variable>) =
                (others.chain([lane])).partition(|&variable| mentions(load.element(), variable));
            let size = |variables: &[Variable]| estimate(Dims::of_extents(variables).product());
            let pays = stride(address(self.buffers, load), lane) > 1.0
                && size(&unused) >= FEWEST_READS
                && size(&used) <= estimate(self.buffers[load.tensor].shape.product())
                && !is_constant(self.buffers, &load)
                && !load.is_lookup();
            if pays {
                let copy = self.materialise(kernel, used, load.element(), &mut kernels)?;
                kernel.rewrite(Rewriter::new().with_element(load.element(), copy));
            }
        }
        Ok(kernels)
    }

    /// Computes `value` over `variables` into a new row-major buffer, and returns the load of it.
    fn materialise(
        &mut self,
        user: &Kernel,
        variables: Vec<Variable>,
        value: Element,
        kernels: &mut Vec<Kernel>,
    ) -> Result<Element> {
        let buffer =
            Buffer::workspace(value.dtype(), Dims::of_extents(&variables)).at(Place::Workspace);
        let store = Store::new(
            self.buffers.push(buffer),
            Dims::of_variables(&variables),
            value,
        );
        kernels.extend(self.kernel(Kernel::map(variables, vec![store], user.origins.clone()))?);
        Ok(store.target().element())
    }

    /// Lays out what the kernel writes and the constants that it reads, for its final loop order.
    fn finish(&mut self, kernel: &mut Kernel) -> Result<()> {
        // A scan along rows writes rows, whichever way its lanes lie.
        let is_row = |load: &Load| {
            let last = kernel.fold.steps.last();
            last.is_some_and(|&step| is_contiguous(address(self.buffers, *load), step))
        };
        if kernel.stores_each_step && kernel.loads().iter().any(is_row) {
            let rows = Kernel::map(
                kernel.variables().collect(),
                kernel.stores.clone(),
                Vec::new(),
            );
            lay_out_results(self.buffers, &rows);
        }
        lay_out_results(self.buffers, kernel);
        let lane = match kernel.strategy {
            Strategy::AlongStep => kernel.fold.steps.last(),
            _ => kernel.fold.axes.last(),
        };
        lane.copied().map_or(Ok(()), |lane| {
            lay_out_constants(self.buffers, &mut self.packer, kernel, lane)
        })
    }
}
