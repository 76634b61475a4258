//! Transposed copies of the operands that a fold would otherwise gather again and again.

use opsmith_runtime::Result;

use super::{Scheduler, is_constant};
use crate::back::schedule::access::{address, is_contiguous, mentions};
use crate::back::schedule::{Buffer, Kernel, Store, Strategy, estimate, stride};
use crate::loops::{Dims, Element, Kind, Load, Rewriter, Uses, Variable};

impl Scheduler<'_> {
    /// Copies, with the lanes innermost, each operand that a fold would gather again for every
    /// point of another axis. Returns the kernels that do so.
    pub(super) fn copy_gathered(&mut self, kernel: &mut Kernel) -> Result<Vec<Kernel>> {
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

    /// Where a sum looks up the same places in many planes, as in the channels of an image, copies
    /// the planes innermost. Each lookup then loads whole vectors. Returns the kernels that do so.
    pub(super) fn copy_looked_up(&mut self, kernel: &mut Kernel) -> Result<Vec<Kernel>> {
        let Some((load, planes)) = self.looked_up_planes(kernel) else {
            return Ok(Vec::new());
        };
        let shape = self.buffers[load.tensor].shape;
        let order = (0..shape.len())
            .filter(|&dim| dim != planes)
            .chain([planes]);
        let copy = self.buffers.push(Buffer {
            order: Some(order.collect()),
            ..Buffer::workspace(load.dtype, shape)
        });
        let moved = Load {
            tensor: copy,
            ..load
        };
        kernel.rewrite(Rewriter::new().with_element(load.element(), moved.element()));
        let axes = shape.variables(0);
        let index = Dims::of_variables(&axes);
        let store = Store::new(copy, index, Load { index, ..load }.element());
        self.kernel(Kernel::map(axes, vec![store], kernel.origins.clone()))
    }

    /// The kernel's only lookup and the dimension of its planes, if it reads them twice over.
    fn looked_up_planes(&self, kernel: &Kernel) -> Option<(Load, usize)> {
        /// A vector of even so few costs less than gathering them.
        const FEWEST_PLANES: i64 = 3;
        let mut lookups = Uses::of(kernel.fold.update.iter().copied()).loads;
        lookups.retain(Load::is_lookup);
        let [load] = lookups[..] else { return None };
        let (place, buffer) = (address(self.buffers, load), &self.buffers[load.tensor]);
        let pays = kernel.fold.reductions().is_some()
            && !kernel.stores_each_step
            && !is_constant(self.buffers, &load)
            && estimate(kernel.points()) / 2 >= estimate(buffer.shape.product())
            && !kernel
                .fold
                .axes
                .iter()
                .any(|&axis| is_contiguous(place, axis));
        let is_planes = |&dim: &usize| {
            let indexes = |&axis: &Variable| {
                load.index[dim] == axis.index()
                    && estimate(axis.extent) >= FEWEST_PLANES
                    && !load
                        .index
                        .without(dim)
                        .iter()
                        .any(|&other| mentions(other, axis))
            };
            kernel.fold.axes.iter().any(indexes)
        };
        Some((
            load,
            (0..load.index.len()).rfind(is_planes).filter(|_| pays)?,
        ))
    }
}
