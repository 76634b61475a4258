//! The tuned pipeline: prints a schedule as `scf` and `vector` code over plain pointers.

mod body;
mod kernel;
mod launch;
mod memory;
mod nest;
mod profile;
mod tile;

pub(crate) use profile::Row;

use super::Program;
use crate::Result;
use crate::back::schedule::{self, Settings, schedule};
use crate::loops::Graph;

pub(crate) fn emit(graph: &Graph, settings: Settings) -> Result<Program> {
    Ok(body::emit(schedule(graph.clone(), settings)?, graph, settings, None).0)
}

/// As [`emit`], but `graph` gains a first output: two integers for each of the rows.
pub(crate) fn emit_timed(graph: &mut Graph, settings: Settings) -> Result<(Program, Vec<Row>)> {
    let mut plan = schedule(graph.clone(), settings)?;
    let table = profile::Table::add_to(&mut plan, graph);
    let (mut program, rows) = body::emit(plan, graph, settings, Some(table));
    program.units.push(profile::support(settings));
    Ok((program, rows))
}

pub(crate) fn picture(graph: &Graph, settings: Settings) -> Result<String> {
    Ok(schedule::picture(
        &schedule(graph.clone(), settings)?,
        graph,
    ))
}
