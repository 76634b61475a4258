//! The GPU schedule: the CPU's fusion, spread over workgroups, as one launch plan for every device.
//!
//! Buffers are flat and stay on the device. The host evaluates sizes, and reads one number back for
//! each check, branch or size that depends on a tensor's contents.

mod mapping;
mod primitives;
mod split;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use mapping::{DEPTH, Mapping, SIDE, THREADS, Tiling};
pub(crate) use primitives::{Arithmetic, stored_as};

use opsmith_runtime::{Result, Tensor};

use super::{Buffer, Buffers, Kernel, Place, Step, Store, fuse, locate, memory};
use crate::loops::{Element, Graph, Load, Rewriter, SymInt, Symbol, TensorId, Uses, catch};

/// Workgroups are numbered row by row in a grid this wide. Vulkan promises 65535 each way.
pub(crate) const GRID_WIDTH: i64 = 1 << 15;

pub(crate) struct LaunchPlan {
    pub buffers: Buffers,
    pub launches: Vec<Launch>,
    pub commands: Vec<Command>,
    /// How many workspace slots the `Reserve` commands use.
    pub slots: usize,
}

/// What the host does, as in [`Step`]. Each `Element` is either a formula of symbols, or the load
/// of a buffer's first element.
pub(crate) enum Command {
    Reserve {
        buffer: TensorId,
        slot: usize,
    },
    /// A position in [`LaunchPlan::launches`].
    Launch(usize),
    Bind {
        symbol: Symbol,
        value: Element,
    },
    Check {
        condition: Element,
        message: String,
    },
    If {
        condition: Element,
        then: Vec<Command>,
        otherwise: Vec<Command>,
    },
    Loop {
        counter: Symbol,
        count: SymInt,
        proceed: Element,
        body: Vec<Command>,
    },
}

/// A kernel on a grid of workgroups of [`THREADS`] threads.
pub(crate) struct Launch {
    pub kernel: Kernel,
    pub mapping: Mapping,
    /// The arguments: these buffers, and then the values of these symbols.
    pub buffers: Vec<TensorId>,
    pub symbols: Vec<Symbol>,
    pub groups: SymInt,
    /// At most how many loop trips one thread makes.
    pub trips: SymInt,
}

impl LaunchPlan {
    /// The constants. Fusion has dropped those that nothing reads.
    pub(crate) fn weights(&self) -> impl Iterator<Item = (TensorId, &Tensor)> {
        (self.buffers.iter()).filter_map(|(id, buffer)| match &buffer.place {
            Place::Constant(data) => Some((id, data)),
            _ => None,
        })
    }

    /// The buffer of each of the graph's outputs.
    pub(crate) fn outputs(&self) -> Vec<TensorId> {
        let position = |(id, buffer): (TensorId, &Buffer)| match buffer.place {
            Place::Output(position) => Some((position, id)),
            _ => None,
        };
        let outputs: BTreeMap<_, _> = self.buffers.iter().filter_map(position).collect();
        outputs.into_values().collect()
    }
}

impl Launch {
    /// Names the op and the place that the kernel starts from, in front of `cause`.
    pub(crate) fn describe(&self, cause: &str) -> String {
        match self.kernel.origins.first() {
            Some(origin) => origin.describe(cause),
            None => cause.to_owned(),
        }
    }
}

pub(crate) fn plan(graph: &Graph) -> Result<LaunchPlan> {
    catch(|| {
        let mut plan = fuse(graph.clone(), &Default::default())?;
        plan.steps = prepare(&mut plan.buffers, plan.steps);
        memory::assign_slots(&mut plan);
        let mut launches = Vec::new();
        let commands = commands(plan.steps, &mut launches);
        Ok(LaunchPlan {
            buffers: plan.buffers,
            launches,
            commands,
            slots: plan.slots,
        })
    })?
}

/// Makes every address flat, and gives each kernel and host expression a form that a device can run.
fn prepare(buffers: &mut Buffers, steps: Vec<Step>) -> Vec<Step> {
    let mut prepared = Vec::new();
    for mut step in steps {
        for block in step.blocks_mut() {
            *block = prepare(buffers, std::mem::take(block));
        }
        if let Some(scalar) = step.scalar_mut() {
            *scalar = flattener(buffers).element(*scalar);
            prepared.extend(compute_on_device(buffers, scalar));
        }
        match step {
            Step::Run(mut kernel) => {
                kernel.split_digits(buffers);
                kernel.rewrite(flattener(buffers));
                prepared.extend(split::long_loops(buffers, kernel));
            }
            other => prepared.push(other),
        }
    }
    prepared
}

fn flattener(buffers: &Buffers) -> Rewriter<'_> {
    Rewriter::new().with_loads(|load: Load| {
        let (buffer, position) = locate(buffers, load.tensor, load.index);
        Some(Element::load(load.dtype, buffer, [position].into()))
    })
}

/// If the host cannot evaluate `scalar`: a kernel that does, whose result `scalar` then loads.
///
/// A loop's test is always a plain load already, so nothing here has to run on every trip.
fn compute_on_device(buffers: &mut Buffers, scalar: &mut Element) -> Option<Step> {
    if scalar.uses().loads.is_empty() || scalar.as_load().is_some_and(|load| load.index[0].is(0)) {
        return None;
    }
    let result = buffers.push(Buffer::workspace(scalar.dtype(), [1].into()));
    let store = Store::new(result, [0].into(), *scalar);
    *scalar = store.target().element();
    let origins = vec![Arc::default()];
    Some(Step::Run(Kernel::map(Vec::new(), vec![store], origins)))
}

fn commands(steps: Vec<Step>, launches: &mut Vec<Launch>) -> Vec<Command> {
    let command = |step| {
        Some(match step {
            Step::Reserve { buffer, slot } => Command::Reserve { buffer, slot },
            Step::Run(kernel) if kernel.fold.axes.iter().any(|axis| axis.extent.is(0)) => None?,
            Step::Run(kernel) => {
                launches.push(launch(kernel));
                Command::Launch(launches.len() - 1)
            }
            Step::Bind { symbol, value } => Command::Bind { symbol, value },
            Step::Check { condition, message } => Command::Check { condition, message },
            Step::If {
                condition,
                then,
                otherwise,
            } => Command::If {
                condition,
                then: commands(then, launches),
                otherwise: commands(otherwise, launches),
            },
            Step::Loop {
                counter,
                count,
                proceed,
                body,
            } => Command::Loop {
                counter,
                count,
                proceed,
                body: commands(body, launches),
            },
            Step::Parallel { .. } | Step::Remember { .. } => {
                unreachable!("only the CPU schedule has these")
            }
        })
    };
    steps.into_iter().filter_map(command).collect()
}

fn launch(mut kernel: Kernel) -> Launch {
    let mapping = mapping::arrange(&mut kernel);
    let extents = kernel.variables().map(|variable| variable.extent.into());
    let uses = Uses::of(kernel.elements().chain(extents));
    let buffers: indexmap::IndexSet<_> = uses.loads.iter().map(|load| load.tensor).collect();
    Launch {
        buffers: buffers.into_iter().collect(),
        symbols: uses.symbols.into_iter().collect(),
        groups: mapping.groups(&kernel.fold),
        trips: mapping.trips(&kernel.fold),
        kernel,
        mapping,
    }
}
