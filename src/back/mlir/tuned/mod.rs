//! The tuned pipeline: prints a schedule as `scf` and `vector` code over plain pointers.

mod attention;
mod body;
mod chains;
mod form;
mod function;
mod kernel;
mod launch;
mod memory;
mod nest;
mod offsets;
mod printer;
mod profile;
mod shuffles;
mod tile;

pub(crate) use profile::{COLUMNS, Row};

use super::program::Program;
use crate::back::schedule::{Plan, Settings};
use crate::loops::Graph;

/// Adds the entry that runs `plan`, which was made from `graph`.
pub(crate) fn add(program: &mut Program, name: &str, graph: Graph, plan: Plan, settings: Settings) {
    body::emit(program, name, graph, plan, settings, None);
}

/// As [`add`], but the entry gains a first output: two integers for each of the rows.
pub(crate) fn add_timed(
    program: &mut Program,
    name: &str,
    mut graph: Graph,
    mut plan: Plan,
    settings: Settings,
) -> Vec<Row> {
    let table = profile::Table::add_to(&mut plan, &mut graph);
    program.units.push(profile::support(settings));
    body::emit(program, name, graph, plan, settings, Some(table))
}
