//! Has a lookup read the packed form of its table, so that a tied embedding is stored once.

use opsmith_runtime::{DType, Result, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Scheduler;
use super::contraction::{MANY_ROWS, register_tile};
use super::pack::{Packer, Panels};
use crate::back::schedule::{Kernel, Step, Strategy, estimate, walk};
use crate::loops::{Dims, Element, Graph, Load, Node, Operation, Rewriter, TensorId, Uses};

/// The matrices that some of `graphs` look rows up in, and that some read in another way.
pub(crate) fn tied_tables<'a>(graphs: impl Iterator<Item = &'a Graph>) -> Vec<Tensor> {
    let (mut tables, mut others) = (Vec::new(), Vec::new());
    for graph in graphs {
        let mut matrices = FxHashMap::default();
        for Node {
            results, operation, ..
        } in &graph.nodes
        {
            if let Operation::Constant(data) = operation {
                matrices.extend(
                    (data.shape().len() == 2 && data.dtype() == DType::F32)
                        .then_some((results[0], data)),
                );
            }
            for load in Uses::of(operation.elements()).loads {
                let list = if load.is_lookup() {
                    &mut tables
                } else {
                    &mut others
                };
                list.extend(matrices.get(&load.tensor).copied());
            }
        }
    }
    tables
        .into_iter()
        .filter(|table| others.contains(table))
        .cloned()
        .collect()
}

impl Scheduler<'_> {
    /// Packs a table that this entry only looks up in, as an entry that multiplies by it does.
    pub(super) fn pack_table(&mut self, table: TensorId) -> Result<()> {
        let variables = self.buffers[table].shape.variables(0);
        let (column, steps) = (variables[0], &variables[1..]);
        let (_, width) = register_tile(self.settings, MANY_ROWS, estimate(column.extent));
        let whole = Element::load(DType::F32, table, Dims::of_variables(&variables));
        let panels = Panels {
            batch: &[],
            column,
            steps,
            width,
            group: 1,
        };
        self.packer.panels(self.buffers, whole, &panels).map(drop)
    }
}

/// The buffers that are read where the data says.
pub(super) fn tables(steps: &mut [Step]) -> FxHashSet<TensorId> {
    let mut tables = FxHashSet::default();
    walk(steps, &mut |step| {
        let loads = step.kernels().iter().flat_map(Kernel::loads);
        tables.extend(loads.filter(Load::is_lookup).map(|load| load.tensor));
    });
    tables
}

pub(super) fn redirect(steps: &mut [Step], packer: &Packer) {
    // A row of a panel is strided, which only a lookup of a few rows can afford.
    let mut needed_plain = FxHashSet::default();
    walk(steps, &mut |step| {
        needed_plain.extend(Uses::of(step.scalar()).loads.iter().map(|load| load.tensor));
        for kernel in step.kernels() {
            let is_tile = matches!(kernel.strategy, Strategy::Tile(_));
            let factors = Uses::of(kernel.fold.update.iter().copied().filter(|_| is_tile)).loads;
            let loads = kernel
                .loads()
                .into_iter()
                .filter(|load| packer.has_whole(load.tensor));
            needed_plain.extend(
                loads
                    .filter(|load| factors.contains(load) || !load.is_lookup())
                    .map(|load| load.tensor),
            );
        }
    });
    let is_moved =
        |load: &Load| packer.has_whole(load.tensor) && !needed_plain.contains(&load.tensor);
    walk(steps, &mut |step| {
        for kernel in step
            .kernels_mut()
            .iter_mut()
            .filter(|kernel| kernel.loads().iter().any(is_moved))
        {
            kernel.rewrite(
                Rewriter::new().with_loads(|load| is_moved(&load).then(|| packer.in_whole(load))),
            );
        }
    });
}
