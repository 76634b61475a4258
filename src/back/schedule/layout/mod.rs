//! Chooses each kernel's loop order from the layouts it reads, and lays its results out to match.
//!
//! Contractions write their column innermost, so a convolution's result is channels-last, and
//! everything after it follows.

mod contraction;
mod pack;
mod tied;
mod winograd;

pub(crate) use tied::tied_tables;

use opsmith_runtime::{Result, Tensor};
use rustc_hash::FxHashSet;

use self::pack::Packer;
use super::access::{address, mentions};
use super::{Buffers, Kernel, Place, Plan, Settings, Step, Strategy, estimate, owner, stride};
use crate::loops::{Element, Load, Rewriter, SymInt, TensorId, Variable};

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
            kernels.extend(match winograd::rewrite(self, &kernel, &product)? {
                Some(kernels) => kernels,
                None => contraction::schedule(self, kernel, product)?,
            });
            return Ok(kernels);
        }
        self.order_loops(&mut kernel);
        self.finish(&mut kernel)?;
        Ok(vec![kernel])
    }

    /// Lays out what the kernel writes and the constants that it reads, for its final loop order.
    fn finish(&mut self, kernel: &mut Kernel) -> Result<()> {
        self.lay_out_results(kernel);
        self.lay_out_constants(kernel)
    }

    fn lay_out_results(&mut self, kernel: &Kernel) {
        for store in &kernel.stores {
            let owner = owner(self.buffers, store.buffer);
            // A scan's steps run inside its axes, but the vectors still need the innermost place.
            let (outer, inner) = kernel
                .fold
                .axes
                .split_at(kernel.fold.axes.len().saturating_sub(1));
            let loops = [outer, &kernel.fold.steps, inner].concat();
            self.buffers[owner].order.get_or_insert_with(|| {
                let mut order: Vec<usize> = (0..store.index.len()).collect();
                order.sort_by_key(|&axis| {
                    loops
                        .iter()
                        .rposition(|&variable| mentions(store.index[axis], variable))
                });
                order
            });
        }
    }

    fn is_constant(&self, load: &Load) -> bool {
        matches!(self.buffers[load.tensor].place, Place::Constant(_))
    }

    /// The address that the loop order should follow: of the access that moves with most loops.
    fn leading_address(&self, kernel: &Kernel) -> Option<SymInt> {
        let is_laid_out = |load: &Load| {
            self.buffers[load.tensor].order.is_some()
                || !kernel
                    .stores
                    .iter()
                    .any(|store| store.buffer == load.tensor)
        };
        let targets = kernel
            .stores
            .iter()
            .map(|store| store.target())
            .filter(is_laid_out);
        let candidates = targets.chain(
            kernel
                .loads()
                .into_iter()
                .filter(|load| !self.is_constant(load)),
        );
        let coverage = |address: SymInt| Element::from(address).uses().variables;
        let best = candidates
            .map(|load| address(self.buffers, load))
            .min_by_key(|&address| std::cmp::Reverse(coverage(address).len()))?;
        let covered = coverage(best);
        // A broadcast operand says nothing about the loops that it does not move with.
        (!kernel.fold.steps.is_empty()
            || kernel.fold.axes.iter().all(|axis| covered.contains(axis)))
        .then_some(best)
    }

    fn order_loops(&self, kernel: &mut Kernel) {
        let may_reorder = !kernel.stores_each_step && kernel.fold.reductions().is_some();
        let leading = self.leading_address(kernel);
        let distance = |variable: Variable| match leading.map(|address| stride(address, variable)) {
            Some(distance) if distance > 0.0 => distance,
            _ => f64::INFINITY,
        };
        let outermost_first = |a: &Variable, b: &Variable| distance(*b).total_cmp(&distance(*a));
        kernel.fold.axes.sort_by(outermost_first);
        if may_reorder {
            kernel.fold.steps.sort_by(outermost_first);
        }
        // Vectors along a short loop would be mostly empty, and along a strided one would gather.
        let lanes = self.settings.lanes();
        let cost = |variable: &Variable| {
            let gather = if distance(*variable) <= 1.0 { 1.0 } else { 6.0 };
            gather * lanes as f64 / estimate(variable.extent).clamp(1, lanes) as f64
        };
        let (axis, step) = (kernel.fold.axes.last(), kernel.fold.steps.last());
        if may_reorder && step.is_some_and(|step| axis.is_none_or(|axis| cost(step) < cost(axis))) {
            kernel.strategy = Strategy::AlongStep;
        }
    }

    /// Stores anew, with the vectorised loop innermost, each constant that would be gathered.
    fn lay_out_constants(&mut self, kernel: &mut Kernel) -> Result<()> {
        let list = if kernel.strategy == Strategy::AlongStep {
            &kernel.fold.steps
        } else {
            &kernel.fold.axes
        };
        let Some(&lane) = list.last() else {
            return Ok(());
        };
        let mut rewriter = Rewriter::new();
        for load in kernel.loads() {
            if self.is_constant(&load)
                && stride(address(self.buffers, load), lane) > 1.0
                && !self.packer.is_packed(load.tensor)
            {
                let variables = kernel
                    .variables()
                    .filter(|&variable| variable != lane)
                    .chain([lane]);
                let variables: Vec<Variable> = variables
                    .filter(|&variable| mentions(load.element(), variable))
                    .collect();
                if let Some(permuted) = self.packer.permute(self.buffers, load, &variables)? {
                    rewriter = rewriter.with_element(load.element(), permuted);
                }
            }
        }
        kernel.rewrite(rewriter);
        Ok(())
    }
}
