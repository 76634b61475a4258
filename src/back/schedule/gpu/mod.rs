//! The GPU schedule: the CPU's fusion, spread over workgroups, as one launch plan for every device.
//!
//! Buffers are flat and stay on the device. The host evaluates sizes, and reads one number back for
//! each branch or size that depends on a tensor's contents.

mod attention;
mod checks;
mod launch;
mod mapping;
mod merge;
mod operand;
mod planner;
mod primitives;
mod product;
mod rows;
mod settings;
mod split;
#[cfg(test)]
mod tests;
mod tile;
pub(crate) mod timing;

pub(crate) use attention::Places;
pub(crate) use launch::{Attention, Launch, Mapping, Part, Product, Team};
pub(crate) use mapping::width;
pub(crate) use operand::{Operand, is_run};
pub(crate) use primitives::{Arithmetic, stored_as};
pub(crate) use settings::{GRID_WIDTH, RUN_BYTES, Settings, THREADS, WARP};
pub(crate) use tile::Tile;

use opsmith_runtime::Result;
use rustc_hash::FxHashSet;

use self::checks::Numbering;
use self::planner::Planner;
use super::inline::Appetite;
use super::{Place, Plan, Step, fuse, memory, print};
use crate::loops::listing::Listing;
use crate::loops::{Graph, TensorId, catch};

pub(crate) struct LaunchPlan {
    /// Each of its expressions is a formula of symbols and of buffers' first elements.
    pub host: Plan,
    pub launches: Vec<Launch>,
    /// The word that failed checks write their status to. A call that fails reports it first.
    pub status: Option<TensorId>,
    pub settings: Settings,
}

/// With `is_timed`, the plan and `graph` gain a first output: see [`timing`].
pub(crate) fn plan(
    graph: &mut Graph,
    settings: Settings,
    number: Numbering<'_>,
    is_timed: bool,
) -> Result<LaunchPlan> {
    /// A kernel also takes its results, its sizes and the status word.
    const SPARE_ARGUMENTS: usize = 6;
    catch(|| {
        let appetite = Appetite {
            reads_through: true,
            holds_codes: false,
            // A reduction and its epilogue are two expressions.
            max_loads: (settings.max_arguments.saturating_sub(SPARE_ARGUMENTS) / 2).max(2),
        };
        let mut host = fuse(graph.clone(), &Default::default(), appetite)?;
        let mut narrow = graph.tensors.values().map(|it| it.dtype);
        if let Some(dtype) = narrow.find(|dtype| dtype.float8().is_some()) {
            opsmith_runtime::bail!(Unsupported; "{dtype} is not supported on a GPU");
        }
        let status = checks::gather(&mut host.buffers, &mut host.steps, number);
        let mut planner = Planner::new(&mut host.buffers, &host.steps, status, settings);
        host.steps = planner.block(host.steps)?;
        let mut launches = planner.launches;
        if is_timed {
            timing::instrument(&mut host, &mut launches, graph);
        }
        memory::assign_slots(&mut host);
        reserve_empty_outputs(&mut host);
        Ok(LaunchPlan {
            host,
            launches,
            status,
            settings,
        })
    })?
}

/// No kernel writes an output without elements, but it must still be given its shape.
fn reserve_empty_outputs(plan: &mut Plan) {
    let reserved = |step: &Step| match *step {
        Step::Reserve { buffer, .. } => Some(buffer),
        _ => None,
    };
    let reserved: FxHashSet<_> = plan.steps.iter().filter_map(reserved).collect();
    for (buffer, each) in &plan.buffers {
        if matches!(each.place, Place::Output(_)) && !reserved.contains(&buffer) {
            plan.steps.push(Step::Reserve { buffer, slot: 0 });
        }
    }
}

impl LaunchPlan {
    /// The plan as text under `title`, in which `launch` prints each launch by its position.
    pub(crate) fn listed(
        &self,
        interface: &Graph,
        title: &str,
        launch: &dyn Fn(&mut Listing, usize),
    ) -> String {
        print::listed(&self.host, interface, title, launch)
    }

    /// The plan with its kernels, for people and for tests.
    pub(crate) fn text(&self, interface: &Graph) -> String {
        self.listed(
            interface,
            "// opsmith GPU plan, format 1",
            &|listing, position| {
                let launch = &self.launches[position];
                let groups = listing.scoped(|listing| listing.index(launch.groups()));
                listing.block(format_args!("launch {groups} workgroups"), |listing| {
                    for part in &launch.parts {
                        let strategy = part.strategy();
                        (part.kernels.iter()).for_each(|it| print::kernel(listing, it, &strategy));
                    }
                });
            },
        )
    }
}
