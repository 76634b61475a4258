//! Replaces each call with a copy of the callee's body.

use std::sync::Arc;

use opsmith_runtime::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::dce;
use crate::ir::{Attribute, Builder, MAX_NESTING, Module, Op, Structural, ValueMap};

/// The most ops that inlining may add to one function. Calls can double a body at every level.
const MAX_GROWTH: usize = 2_000_000;

/// The functions that have a body, by name.
pub(super) struct Functions(FxHashMap<Arc<str>, Op>);

impl Functions {
    pub(super) fn of(module: &Module) -> Self {
        let named = |op| Some((module.symbol_name(op)?.into(), op));
        Self(module.functions().into_iter().filter_map(named).collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<Op> {
        self.0.get(name).copied()
    }

    /// The function that `op` calls, if it is a call and that function has a body.
    pub(super) fn callee(&self, module: &Module, op: Op) -> Option<Op> {
        self.get(
            module
                .text_attribute(op, "callee")
                .filter(|_| module.is(op, Structural::Call))?,
        )
    }
}

/// Inlines every call to a function with a body, and erases the private functions left unused.
pub(crate) fn inline_calls(module: &mut Module) -> Result<()> {
    resolve_indirect_calls(module);
    let functions = Functions::of(module);
    let (mut called, mut named) = (FxHashSet::default(), FxHashSet::default());
    for op in module.walk(module.top()) {
        match functions.callee(module, op) {
            Some(callee) => drop(called.insert(callee)),
            None => named.extend(
                dce::named_symbols(module, op)
                    .iter()
                    .filter_map(|name| functions.get(name)),
            ),
        }
    }
    let stays = |op: &Op| module.is_public(*op) || named.contains(op) || !called.contains(op);
    let (roots, inlined): (Vec<Op>, Vec<Op>) = module.functions().into_iter().partition(stays);
    check_bounded(module, &functions, &roots)?;
    for root in roots {
        let mut pending = all_ops(module, root);
        pending.reverse();
        while let Some(call) = pending.pop() {
            if let Some(callee) = functions.callee(module, call) {
                pending.extend(inline(module, call, callee)?.into_iter().rev());
            }
        }
    }
    for function in inlined {
        module.erase(function);
    }
    Ok(())
}

/// Every op inside `op`.
pub(super) fn all_ops(module: &Module, op: Op) -> Vec<Op> {
    module
        .regions(op)
        .iter()
        .flatten()
        .flat_map(|&block| module.walk(block))
        .collect()
}

/// Turns each `call_indirect` of a `func.constant`, which is how TorchScript calls, into a `call`.
pub(crate) fn resolve_indirect_calls(module: &mut Module) {
    for op in module.walk(module.top()) {
        if module.is(op, Structural::CallIndirect)
            && let Some(constant) =
                module.defined_by(module.operands(op)[0], Structural::FuncConstant)
            && let Some(name) = module.text_attribute(constant, "value")
        {
            let (callee, operands) = (
                Attribute::Symbol(name.into()),
                module.operands(op)[1..].to_vec(),
            );
            module.set_kind(op, Structural::Call);
            module.set_attribute(op, "callee", callee);
            module.set_operands(op, &operands);
            if module.uses(module.result(constant)).is_empty() {
                module.erase(constant);
            }
        }
    }
}

/// Returns the ops that now stand where `call` did.
fn inline(module: &mut Module, call: Op, callee: Op) -> Result<Vec<Op>> {
    let &[body] = module.regions(callee)[0].as_slice() else {
        return Err(module.error(call, "cannot inline a function that has several blocks"));
    };
    let (arguments, before) = (module.operands(call).to_vec(), module.previous(call));
    let results =
        Builder::before(module, call).inline_block(body, &arguments, &mut ValueMap::default());
    let copies: Vec<Op> = std::iter::successors(module.previous(call), |&op| module.previous(op))
        .take_while(|&op| Some(op) != before)
        .collect();
    module.replace_op(call, &results);
    Ok(copies
        .into_iter()
        .rev()
        .flat_map(|op| [vec![op], all_ops(module, op)].concat())
        .collect())
}

/// How large and how deep a function is once everything is inlined into it.
#[derive(Clone, Copy, Default)]
struct Extent {
    ops: usize,
    depth: usize,
}

/// Refuses recursion, and calls that would inline into too many ops or too many levels.
fn check_bounded(module: &Module, functions: &Functions, roots: &[Op]) -> Result<()> {
    // `None` marks a function whose callees are still being measured.
    let mut extents: FxHashMap<Op, Option<Extent>> = FxHashMap::default();
    let mut pending: Vec<(Op, bool)> = roots.iter().map(|&root| (root, false)).collect();
    while let Some((function, callees_are_measured)) = pending.pop() {
        if !callees_are_measured && extents.contains_key(&function) {
            continue;
        }
        let ops = all_ops(module, function);
        let calls = ops
            .iter()
            .filter_map(|&op| Some((op, functions.callee(module, op)?)));
        if !callees_are_measured {
            extents.insert(function, None);
            pending.push((function, true));
            for (call, callee) in calls {
                if let Some(None) = extents.get(&callee) {
                    let name = module.symbol_name(callee).unwrap_or_default();
                    return Err(module.error(
                        call,
                        format_args!("@{name} is recursive, so it cannot be inlined"),
                    ));
                }
                pending.push((callee, false));
            }
            continue;
        }
        let depth = |op: Op| {
            let parents = std::iter::successors(module.parent_op(op), |&op| module.parent_op(op));
            parents.take_while(|&parent| parent != function).count()
        };
        let mut extent = Extent {
            ops: ops.len(),
            depth: ops.iter().map(|&op| depth(op)).max().unwrap_or(0),
        };
        for (call, callee) in calls {
            let inner = extents[&callee].unwrap_or_default();
            extent.ops += inner.ops;
            extent.depth = extent.depth.max(depth(call) + inner.depth);
            if extent.ops - ops.len() > MAX_GROWTH {
                return Err(module.error(
                    call,
                    format_args!("inlining would add over {MAX_GROWTH} ops"),
                ));
            }
            // Half is left for the module, the function, and the types and attributes of its ops.
            if depth(call) > 0 && depth(call) + inner.depth > MAX_NESTING / 2 {
                return Err(module.error(
                    call,
                    format_args!("inlining would nest regions over {} deep", MAX_NESTING / 2),
                ));
            }
        }
        extents.insert(function, Some(extent));
    }
    Ok(())
}
