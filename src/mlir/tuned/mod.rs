//! The tuned pipeline: prints a schedule as `scf` and `vector` code over plain pointers.

mod body;
mod kernel;
mod launch;
mod memory;
mod nest;
mod tile;

use super::{Program, Target};
use crate::Result;
use crate::loops::Graph;
use crate::schedule::{Settings, schedule};

pub(crate) fn emit(graph: &Graph, target: &Target, winograd: bool) -> Result<Program> {
    let settings = Settings {
        vector_bytes: target.vector_bits() / 8,
        vector_registers: target.vector_registers(),
        winograd,
    };
    Ok(body::emit(
        schedule(graph.clone(), settings)?,
        graph,
        settings,
    ))
}
