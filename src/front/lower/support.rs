//! Which ops matter, and which of them can be lowered.

use indexmap::IndexMap;
use opsmith_runtime::{Error, error};
use rustc_hash::FxHashSet;

use crate::front::evaluate::{BUILT_IN, can_run};
use crate::ir::{Module, Op, OpKind, Structural};
use crate::ops::prim;

fn is_supported(module: &Module, op: Op) -> bool {
    use Structural::*;
    match *module.kind(op) {
        OpKind::Registry(id) => can_run(id) || BUILT_IN.contains(&id),
        OpKind::Structural(structural) => matches!(
            structural,
            Return
                | ConstantNone
                | ConstantInt
                | ConstantFloat
                | ConstantNumber
                | ConstantBool
                | ConstantStr
                | ConstantDevice
                | TensorLiteral
                | ValueTensorLiteral
                | ListConstruct
                | ListUnpack
                | TupleConstruct
                | TupleUnpack
                | If
                | IfYield
                | Loop
                | LoopCondition
                | RuntimeAssert
                | Derefine
                | StaticInfoCast
                | UnrealizedCast
                | CopyToTensor
                | CopyToValueTensor
                | Overwrite
                | SymbolicInt
                | BindSymbolicShape
        ),
        OpKind::Operator(_) | OpKind::Other(_) => false,
    }
}

/// The ops of a function that a result or an effect depends on.
pub(super) struct Liveness(FxHashSet<Op>);

impl Liveness {
    pub(super) fn of(module: &Module, function: Op) -> Self {
        let mut live = FxHashSet::default();
        // Backwards, an op comes after all its users.
        for op in module.walk(module.body(function, 0)).into_iter().rev() {
            let results = module.results(op);
            let has_effect = match *module.kind(op) {
                OpKind::Registry(id) => {
                    id.has_effect() || !id.is_read_only() || id == prim::RAISEEXCEPTION
                }
                OpKind::Structural(Structural::BindSymbolicShape) => false,
                OpKind::Structural(_) if is_supported(module, op) => {
                    results.is_empty() || !module.regions(op).is_empty()
                }
                _ => true,
            };
            let mut uses = results.iter().flat_map(|&result| module.uses(result));
            if has_effect || uses.any(|user| live.contains(&user.op)) {
                live.insert(op);
            }
        }
        Self(live)
    }

    pub(super) fn contains(&self, op: Op) -> bool {
        self.0.contains(&op)
    }

    /// One error for all the ops that cannot be lowered, if there are any.
    pub(super) fn unsupported(&self, module: &Module, function: Op) -> Option<Error> {
        let mut found: IndexMap<String, (Op, usize)> = IndexMap::new();
        for op in module.walk(module.body(function, 0)) {
            if self.contains(op) && !is_supported(module, op) {
                let name = module.kind(op).to_string();
                found.entry(name).or_insert((op, 0)).1 += 1;
            }
        }
        let &(first, _) = found.first()?.1;
        let names: Vec<&str> = found.keys().map(String::as_str).collect();
        let mut error = match names[..] {
            [name] => error!(Unsupported; "unsupported op {name}"),
            _ => error!(Unsupported; "{} unsupported ops: {}", names.len(), names.join(", ")),
        };
        if !module.location(first).is_unknown() {
            error = error.at(module.location(first));
        }
        for (name, &(op, count)) in &found {
            let uses = if count == 1 {
                "use, at"
            } else {
                "uses, first at"
            };
            let remark = match module.kind(op) {
                OpKind::Operator(_) => "; not in this build's registry",
                _ => "",
            };
            error = error.note(format!(
                "  {name}: {count} {uses} {}{remark}",
                module.location(op)
            ));
        }
        Some(error)
    }
}
