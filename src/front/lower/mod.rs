//! From a function of the torch dialect to the loop IR, by running each op's entry.
//!
//! Types in the IR are not needed beyond the arguments'. Those that are there are checked.

mod control;
mod support;
mod walk;

use std::panic::{AssertUnwindSafe, catch_unwind};

use opsmith_runtime::Result;

use self::support::Liveness;
use self::walk::Walker;
use crate::front::evaluate::{Arguments, broadcasting, default_float};
use crate::ir::{Module, Op};
use crate::loops::{Graph, catch, verify, vocabulary};

/// How often a function is lowered again because more became known about its inputs' sizes.
const MAX_ROUNDS: usize = 4;

/// Lowers `function`, whose calls are inlined and whose writes are resolved.
///
/// If it has ops that cannot be lowered, the error lists them all.
pub(crate) fn lower(module: &Module, function: Op) -> Result<Graph> {
    let liveness = Liveness::of(module, function);
    let lower = || {
        let mut arguments = Arguments::of(module, function)?;
        let mut graph = record(module, function, &liveness, &arguments)?;
        for _ in 0..MAX_ROUNDS {
            if !arguments.tighten(&graph) {
                break;
            }
            graph = record(module, function, &liveness, &arguments)?;
        }
        if cfg!(debug_assertions) {
            verify(&graph)?;
        }
        Ok(graph)
    };
    // An op in a branch that is never taken does no harm, so the list waits for a failure.
    lower().map_err(|error| liveness.unsupported(module, function).unwrap_or(error))
}

fn record(
    module: &Module,
    function: Op,
    liveness: &Liveness,
    arguments: &Arguments,
) -> Result<Graph> {
    let (graph, ()) = vocabulary::record(broadcasting(module, function), || {
        vocabulary::set_default_float(default_float(module, function));
        let mut walker = Walker::new(module, function, liveness);
        let work = AssertUnwindSafe(|| catch(|| walker.function(function, arguments)));
        match catch_unwind(work) {
            Ok(result) => result.map_err(|error| module.error(walker.current, error)),
            Err(_) => panic!("{}", module.error(walker.current, "its lowering panicked")),
        }
    })?;
    Ok(graph)
}
