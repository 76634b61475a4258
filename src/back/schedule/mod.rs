//! Turns the loop IR into kernels: what is fused, how tensors lie in memory, which loop is vectorised.
//!
//! Every decision is made from the structure of the loops. Nothing here knows op names or MLIR.

mod access;
mod attend;
mod attention;
mod constants;
mod describe;
mod estimate;
mod flatten;
mod functions;
pub(crate) mod gpu;
mod group;
mod inline;
mod jam;
mod kernels;
mod layout;
mod memory;
mod one_row;
mod padding;
mod plan;
mod print;
mod quantised;
mod ranges;
mod repeats;
mod scales;
mod state;
mod traversal;
mod unpack;
mod updates;
mod verify;

pub(crate) use access::{mentions, separate};
pub(crate) use attend::{Array, Attention, Blocking};
pub(crate) use attention::{MIN_PART, shift};
pub(crate) use constants::uniform_value;
pub(crate) use describe::picture;
pub(crate) use estimate::{estimate, stride};
pub(crate) use functions::{scaled_erfc, without_libm};
pub(crate) use layout::{column_loads, tied_tables};
pub(crate) use plan::*;
pub(crate) use print::text;
pub(crate) use quantised::integer_products;
pub(crate) use traversal::crossing;
pub(crate) use verify::verify;

use opsmith_runtime::{DType, Result, Tensor};

use self::inline::Appetite;
use self::state::InPlace;
use crate::back::targets::dots::Dot;
use crate::loops::{Graph, catch};

/// What the schedule depends on besides the graph.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub vector_bytes: usize,
    pub vector_registers: usize,
    pub dot: Option<&'static Dot>,
    /// Whether one instruction widens a vector of f16 values.
    pub widens_f16: bool,
    /// Winograd convolution rounds more than a direct sum and stores more, so users can forbid it.
    pub winograd: bool,
    /// Whether other entries may use the same weights. Each is then packed in one way, whatever
    /// the number of rows that meet it, so that it is stored once.
    pub shares_weights: bool,
}

impl Settings {
    /// How many f32 values a vector holds.
    pub(crate) fn lanes(self) -> i64 {
        self.vector_bytes as i64 / 4
    }

    /// How many values of `dtype` a vector holds.
    pub(crate) fn lanes_of(self, dtype: DType) -> i64 {
        (self.vector_bytes / dtype.size()) as i64
    }

    /// The private cache to block for. Cores with 512-bit vectors have at least 1 MiB of L2.
    fn cache_bytes(self) -> i64 {
        if self.vector_bytes >= 64 {
            1 << 20
        } else {
            512 << 10
        }
    }
}

/// Fuses `graph` into kernels whose layouts and loop orders are still open.
fn fuse(mut graph: Graph, in_place: &InPlace, appetite: Appetite) -> Result<Plan> {
    inline::simplify(&mut graph, &in_place.stored, appetite)?;
    ranges::drop_repeated_checks(&mut graph.nodes);
    updates::compute_apart(&mut graph);
    Ok(kernels::plan(graph, in_place))
}

pub(crate) fn schedule(graph: Graph, settings: Settings) -> Result<Plan> {
    schedule_entry(graph, settings, &[])
}

/// As [`schedule`], for one of several entries with these [`tied_tables`].
pub(crate) fn schedule_entry(
    mut graph: Graph,
    settings: Settings,
    tables: &[Tensor],
) -> Result<Plan> {
    catch(|| {
        let interface = cfg!(debug_assertions).then(|| graph.clone());
        let (given, in_place) = (graph.given(), state::find(&mut graph));
        if graph
            .tensors
            .values()
            .any(|it| quantised::is_code(it.dtype))
        {
            inline::inline_views(&mut graph, &in_place.stored, Appetite::CODES)?;
            quantised::rewrite(&mut graph, &in_place.stored, settings.dot);
        }
        let outputs = graph.outputs.clone();
        let mut plan = fuse(graph, &in_place, Appetite::CPU)?;
        attention::fuse(&mut plan, settings, given);
        state::append(&mut plan, &outputs, given);
        padding::embed(&mut plan);
        layout::choose(&mut plan, settings, tables)?;
        group::form(&mut plan, settings);
        flatten::flatten(&mut plan);
        scales::lift(&mut plan)?;
        one_row::add_kernels(&mut plan.steps, settings);
        unpack::add_kernels(&mut plan.steps, &mut plan.buffers);
        traversal::choose(&mut plan.steps, settings);
        memory::assign_slots(&mut plan);
        interface.map_or(Ok(()), |interface| verify(&plan, &interface))?;
        Ok(plan)
    })?
}
