//! Decomposition: an op gives way to others, until torch-mlir's linalg back end takes them all.
//!
//! Nothing here knows a decomposition. The op's entry is run and traced. If it only calls other
//! ops, those calls become ops. If the back end lacks the op, so does what the entry recorded.

mod parts;
mod replay;

use opsmith_runtime::Result;

use self::replay::{Replay, Support, is_composite, support};
use super::PassOptions;
use super::dce::has_effects;
use super::inference::{Facts, is_mutable};
use crate::ir::{self, Builder, Module, Op, Type};
use crate::loops::vocabulary::Value;
use crate::ops::{self, Call};

const MAX_ROUNDS: usize = 3;

/// What an op is replaced with.
#[derive(Clone, Copy)]
enum Stage {
    Calls,
    Parts,
}

pub(crate) fn decompose(module: &mut Module, options: &PassOptions) -> Result<()> {
    decomposed(module, options);
    module
        .walk(module.top())
        .into_iter()
        .for_each(|op| size_statistics(module, op));
    Ok(())
}

/// Decomposes, and returns the ops that were replaced.
pub(super) fn decomposed(module: &mut Module, options: &PassOptions) -> Vec<Op> {
    let mut replaced = run_stage(module, options, Stage::Calls);
    // Either stage may add an op that the back end lacks, to make a tensor of a number.
    for _ in 0..MAX_ROUNDS {
        let expanded = run_stage(module, options, Stage::Parts);
        if expanded.is_empty() {
            break;
        }
        replaced.extend(expanded);
        run_stage(module, options, Stage::Calls);
    }
    replaced
}

fn run_stage(module: &mut Module, options: &PassOptions, stage: Stage) -> Vec<Op> {
    let mut replaced = Vec::new();
    for function in module.functions() {
        let facts = Facts::of(module, function);
        // Uses move only at the end, since the facts are about the old values.
        let mut replacements = Vec::new();
        for op in module.walk(module.body(function, 0)) {
            let mut values = module.operands(op).iter().chain(module.results(op));
            let on_values = !values.any(|&value| is_mutable(module.ty(value)));
            let is_due = |call: &&Call| on_values && is_due(module, options, stage, op, call);
            if let Some(call) = facts.calls.get(&op).filter(is_due) {
                let mut replay = Replay {
                    builder: Builder::before(module, op),
                    options,
                    known: Vec::new(),
                    op,
                };
                let new = replay.attempt(|replay| replace(replay, &facts, stage, call));
                replacements.extend(new.map(|new| (op, new)));
            }
        }
        // A replacement may be an earlier op's result, so that one goes last.
        for (op, values) in replacements.into_iter().rev() {
            module.replace_op(op, &values);
            replaced.push(op);
        }
    }
    replaced.reverse();
    replaced
}

fn is_due(module: &Module, options: &PassOptions, stage: Stage, op: Op, call: &Call) -> bool {
    // A `_copy` form runs the entry of its view.
    let id = module.registry_op(op).unwrap_or(call.op);
    match stage {
        Stage::Calls => id == call.op && is_composite(call, options),
        Stage::Parts => {
            let is_taken = id == call.op && support(call) == Support::Lowered;
            // Of an op's effects, only checks are among its nodes.
            let is_check = call.nodes > 0 && call.results.is_empty();
            let stays = options.keeps(id)
                || (!is_check && has_effects(module, op))
                || (is_taken && ir::suits_torch_mlir(module, op, id));
            !stays
        }
    }
}

/// Adds the ops that stand for the op of `replay` in front of it, and returns their results.
fn replace(
    replay: &mut Replay,
    facts: &Facts,
    stage: Stage,
    call: &Call,
) -> Option<Vec<ir::Value>> {
    let module = &*replay.builder.module;
    let (operands, results) = (module.operands(replay.op), module.results(replay.op));
    let (operands, results) = (operands.to_vec(), results.to_vec());
    for operand in operands {
        replay.learn(facts.get(operand).value()?, operand);
    }
    match stage {
        Stage::Calls => replay.inner_calls(call)?,
        Stage::Parts => parts::add(replay, &facts.graph, call)?,
    }
    let result = |((value, declared), &old): ((&Value, &ops::Argument), &ir::Value)| {
        if replay.builder.module.uses(old).is_empty() {
            return Some(old);
        }
        let new = replay.value(value, declared.ty)?;
        let module = &*replay.builder.module;
        let (found, wanted) = (module.ty(new), module.ty(old).clone());
        match (found, &wanted) {
            _ if found.without_symbols() == wanted.without_symbols() => Some(new),
            (Type::Tensor(a), Type::Tensor(b)) => {
                (a.is_compatible(b)).then(|| replay.builder.cast(new, &wanted))
            }
            _ => ir::is_subtype(found, &wanted).then(|| replay.builder.cast(new, &wanted)),
        }
    };
    let declared = call.results.iter().zip(&call.op.schema().returns);
    declared.zip(&results).map(result).collect()
}

/// Outside training, PyTorch's CPU kernels save empty statistics. torch-mlir cannot decompose an
/// op that says so, and wants the running statistics' type for those that nothing uses.
fn size_statistics(module: &mut Module, op: Op) {
    let Some(writes) = module.registry_op(op).and_then(|id| id.hidden_writes()) else {
        return;
    };
    let running = module.operands(op)[writes.arguments[0]];
    let Some(running) = module.tensor_type(running).cloned() else {
        return;
    };
    for result in module.results(op).to_vec().into_iter().skip(1) {
        let shape = module.tensor_type(result).and_then(|ty| ty.static_shape());
        if module.uses(result).is_empty() && shape == Some(vec![0]) {
            module.set_type(result, running.clone());
        }
    }
}
