//! Chooses each kernel's loop order from the layouts it reads, and lays its results out to match.
//!
//! Contractions write their column innermost, so a convolution's result is channels-last, and
//! everything after it follows.

mod choices;
mod contraction;
mod depth;
mod gathers;
mod narrow;
mod order;
mod pack;
mod planes;
mod product;
mod tied;
mod winograd;
mod words;

pub(crate) use narrow::column_loads;
pub(super) use order::{is_constant, lay_out_constants, lay_out_results, order_loops};
pub(super) use pack::Packer;
pub(crate) use tied::tied_tables;

use opsmith_runtime::{DType, Result, Tensor};
use rustc_hash::FxHashSet;

use super::access::{address, is_contiguous};
use super::{Buffer, Buffers, Kernel, Place, Plan, Settings, Step, Store, Strategy};
use crate::loops::{Dims, Element, Load, TensorId, Variable};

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
        if let Some(mut product) = product::recognise(self, &kernel) {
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
        let mut kernels = self.copy_looked_up(&mut kernel)?;
        order_loops(self.buffers, &mut kernel, self.settings.lanes());
        kernels.extend(self.copy_gathered(&mut kernel)?);
        self.finish(&mut kernel)?;
        kernels.push(kernel);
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
