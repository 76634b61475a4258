//! Follows tensors whose shape changes in place, so that each value keeps one shape.
//!
//! `t_` changes a tensor under every name that it has. The names that casts and in-place ops give
//! it are rewritten. Any other way to reach it, such as an earlier list, is refused if it is used.

use opsmith_runtime::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::front::passes::layouts::is_state;
use crate::ir::{Builder, Module, Op, Structural, TensorKind, Value};
use crate::ops::{AliasCondition, Aliasing, VariantKind};

/// A tensor is known by the first value that named it.
#[derive(Default)]
pub(super) struct Identities {
    first_names: FxHashMap<Value, Value>,
    /// The value that a changed tensor now is.
    current: FxHashMap<Value, Value>,
    /// Tensors whose storage another tensor may see.
    shared: FxHashSet<Value>,
    /// What a value may be or hold, and the same links backwards.
    sources: FxHashMap<Value, Vec<Value>>,
    holders: FxHashMap<Value, Vec<Value>>,
    /// Values that may reach a changed tensor, with the message for a use of one.
    stale: FxHashMap<Value, opsmith_runtime::Error>,
}

impl Identities {
    fn tensor(&self, value: Value) -> Value {
        self.first_names.get(&value).copied().unwrap_or(value)
    }

    /// Brings the operands of `op` up to date, and notes what it does with them.
    pub(super) fn visit(&mut self, module: &mut Module, op: Op) -> Result<()> {
        let mut operands = Vec::new();
        for (index, operand) in module.operands(op).to_vec().into_iter().enumerate() {
            if !module.ty(operand).has_mutable_tensor() {
                continue;
            }
            let tensor = self.tensor(operand);
            if let Some(error) = self.stale.remove(&tensor) {
                return Err(error);
            }
            if let Some(&current) = self
                .current
                .get(&tensor)
                .filter(|&&current| current != operand)
            {
                let current = self.stand_in(&mut Builder::before(module, op), operand, current);
                module.set_operand(op, index, current);
            }
            operands.push(tensor);
        }

        use Structural as S;
        let mut results = module.results(op).to_vec();
        let (shares, passes_on) = match (module.structural(op), module.registry_op(op)) {
            (Some(S::StaticInfoCast), _) => {
                self.first_names
                    .extend(operands.first().map(|&tensor| (results[0], tensor)));
                (false, false)
            }
            (Some(S::CopyToValueTensor | S::Overwrite), _) => (false, false),
            // The items of a list that an op made and only this op reads have no other names.
            (Some(S::ListUnpack), _) => {
                let list = module.operands(op)[0];
                (
                    true,
                    module.uses(list).len() > 1 || self.sources.contains_key(&list),
                )
            }
            (Some(S::IfYield | S::LoopCondition), _) => {
                results.extend(
                    module
                        .parent_op(op)
                        .iter()
                        .flat_map(|&owner| module.results(owner)),
                );
                (true, true)
            }
            (_, Some(id))
                if id
                    .variant()
                    .is_some_and(|variant| variant.kind != VariantKind::Copy) =>
            {
                (false, false)
            }
            (_, Some(id)) if super::computes_on_values(id) => (false, false),
            // Export has already followed a conversion that returned its operand.
            (_, Some(id)) => match id.alias_condition() {
                Some(AliasCondition::StridesAllow) => (true, false),
                Some(_) => (
                    true,
                    module.layout(results[0]).is_none() && id.aliasing() == Aliasing::Maybe,
                ),
                None => (true, id.aliasing() == Aliasing::Never),
            },
            _ => (true, true),
        };
        results.retain(|&result| module.ty(result).has_mutable_tensor());
        if shares {
            self.shared.extend(operands.iter().chain(&results));
        }
        for result in results.into_iter().filter(|_| passes_on) {
            for &operand in &operands {
                self.sources.entry(result).or_default().push(operand);
                self.holders.entry(operand).or_default().push(result);
            }
        }
        Ok(())
    }

    /// `new` as a replacement for `old`: of the same type, unless that describes an earlier shape.
    pub(super) fn stand_in(&mut self, builder: &mut Builder, old: Value, new: Value) -> Value {
        let wanted = builder.module.ty(old).without_symbols();
        let found = builder.module.ty(new).without_symbols();
        match (found.as_tensor(), wanted.as_tensor()) {
            (Some(ours), Some(theirs))
                if ours != theirs && ours.kind == theirs.kind && ours.is_compatible(theirs) =>
            {
                let cast = builder.cast(new, &wanted);
                if ours.kind == TensorKind::Mutable {
                    self.first_names.insert(cast, self.tensor(new));
                }
                cast
            }
            _ => new,
        }
    }

    /// Whether `value` was made in the block of `op`, and neither outlives the call nor is state.
    fn is_local(module: &Module, op: Op, value: Value) -> bool {
        module.defining_op(value).is_some_and(|maker| {
            module.parent_block(maker) == module.parent_block(op) && !is_state(module, maker)
        })
    }

    /// Whether `op` may give `value` new storage without anything else noticing.
    pub(super) fn is_private(&self, module: &Module, op: Op, value: Value) -> bool {
        let tensor = self.tensor(value);
        !self.shared.contains(&tensor) && Self::is_local(module, op, tensor)
    }

    /// After `op`, the tensor `value` is `new`.
    pub(super) fn rebind(
        &mut self,
        module: &Module,
        op: Op,
        value: Value,
        new: Value,
    ) -> Result<()> {
        let tensor = self.tensor(value);
        let mut reached = vec![tensor];
        for links in [&mut self.sources, &mut self.holders] {
            let mut next = 0;
            while let Some(&value) = reached.get(next) {
                reached.extend(links.remove(&value).unwrap_or_default());
                next += 1;
            }
        }
        for other in reached {
            let is_holder = module.tensor_type(other).is_none();
            if !is_holder && !Self::is_local(module, op, other) {
                let message = "cannot change the shape of an input, a buffer or a tensor from outside its block";
                return Err(module.error(op, message));
            }
            if other != tensor {
                let message = "changes the shape of a tensor that is used later through a list or another value";
                self.stale.insert(other, module.error(op, message));
            }
        }
        self.first_names.insert(new, tensor);
        self.current.insert(tensor, new);
        Ok(())
    }
}
