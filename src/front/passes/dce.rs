//! Dead-code removal: ops whose results nothing uses, and functions that nothing names.

use opsmith_runtime::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Attribute, Block, Module, Op, OpKind, Structural, TensorKind, Value};
use crate::ops::OpId;

/// Erases every op that has no effect and whose results are unused, in one backward sweep.
pub(crate) fn remove_dead_code(module: &mut Module) -> Result<()> {
    for op in module.walk(module.top()) {
        if module.is(op, Structural::Func) {
            for block in module.regions(op)[0].clone().into_iter().rev() {
                sweep(module, block);
            }
        }
    }
    Ok(())
}

fn sweep(module: &mut Module, block: Block) {
    let mut next = module
        .terminator(block)
        .and_then(|last| module.previous(last));
    while let Some(op) = next {
        next = module.previous(op);
        if module
            .results(op)
            .iter()
            .all(|&value| is_unused(module, value))
            && !has_effects(module, op)
        {
            module.erase(op);
        } else if module.is(op, Structural::If) || module.is(op, Structural::Loop) {
            drop_unused_results(module, op);
            for block in module.regions(op).concat() {
                sweep(module, block);
            }
        }
    }
}

fn is_unused(module: &Module, value: Value) -> bool {
    module.uses(value).is_empty()
}

/// Stops an `If` from yielding, and a `Loop` from carrying, what nothing reads.
fn drop_unused_results(module: &mut Module, op: Op) {
    let remove_operand = |module: &mut Module, op: Op, index: usize| {
        let mut operands = module.operands(op).to_vec();
        operands.remove(index);
        module.set_operands(op, &operands);
    };
    let blocks = module.regions(op).concat();
    let ends: Vec<Op> = blocks
        .iter()
        .filter_map(|&block| module.terminator(block))
        .collect();
    for index in (0..module.results(op).len()).rev() {
        if !is_unused(module, module.results(op)[index]) {
            continue;
        }
        if module.is(op, Structural::If) {
            ends.iter()
                .for_each(|&end| remove_operand(module, end, index));
        } else {
            let uses = module.uses(module.arguments(blocks[0])[index + 1]);
            if !uses
                .iter()
                .all(|user| (user.op, user.index) == (ends[0], index + 1))
            {
                continue;
            }
            remove_operand(module, ends[0], index + 1);
            remove_operand(module, op, index + 2);
            module.remove_argument(blocks[0], index + 1);
        }
        module.remove_result(op, index);
    }
}

/// Whether running `op` may do anything besides giving its results.
pub(crate) fn has_effects(module: &Module, op: Op) -> bool {
    let mut inner = module
        .regions(op)
        .iter()
        .flatten()
        .flat_map(|&block| module.walk(block));
    has_own_effects(module, op) || inner.any(|op| has_own_effects(module, op))
}

fn has_own_effects(module: &Module, op: Op) -> bool {
    use Structural as S;
    match *module.kind(op) {
        OpKind::Registry(id) => {
            id.has_effect() || !id.is_read_only() || writes_unannounced(module, op, id)
        }
        OpKind::Structural(structural) => !matches!(
            structural,
            S::ConstantNone
                | S::ConstantInt
                | S::ConstantFloat
                | S::ConstantNumber
                | S::ConstantBool
                | S::ConstantStr
                | S::ConstantDevice
                | S::TensorLiteral
                | S::ValueTensorLiteral
                | S::FuncConstant
                | S::ListConstruct
                | S::ListUnpack
                | S::TupleConstruct
                | S::TupleUnpack
                | S::DictConstruct
                | S::If
                | S::IfYield
                | S::Loop
                | S::LoopCondition
                | S::Derefine
                | S::StaticInfoCast
                | S::UnrealizedCast
                | S::CopyToTensor
                | S::CopyToValueTensor
                | S::SymbolicInt
                | S::GetAttr
                | S::GlobalSlotGet
                | S::CreateObject
                | S::LinearParamsCreate
                | S::PerTensorAffineCreate
                | S::PromoteDtypes
        ),
        OpKind::Operator(_) | OpKind::Other(_) => true,
    }
}

/// Whether this call writes a tensor that its schema does not mark, as `batch_norm` does in training.
pub(crate) fn writes_unannounced(module: &Module, op: Op, id: OpId) -> bool {
    let operands = module.operands(op);
    let is_mutable = |&index: &usize| {
        module
            .ty(operands[index])
            .contains(&|ty| ty.is_tensor(TensorKind::Mutable))
    };
    id.hidden_writes().is_some_and(|writes| {
        let is_off = writes
            .when
            .is_some_and(|flag| module.constant_bool(operands[flag]) == Some(false));
        !is_off && writes.arguments.iter().any(is_mutable)
    })
}

/// Erases the private functions that no public symbol leads to.
pub(crate) fn remove_dead_functions(module: &mut Module) -> Result<()> {
    let is_private_function = |&op: &Op| module.is(op, Structural::Func) && !module.is_public(op);
    let (private, mut pending): (Vec<Op>, Vec<Op>) =
        module.ops(module.top()).partition(is_private_function);
    let mut unreached: FxHashMap<&str, Op> = private
        .into_iter()
        .filter_map(|op| Some((module.symbol_name(op)?, op)))
        .collect();
    while let Some(op) = pending.pop() {
        let inner = module
            .regions(op)
            .iter()
            .flatten()
            .flat_map(|&block| module.walk(block));
        for op in inner.chain([op]) {
            pending.extend(
                named_symbols(module, op)
                    .into_iter()
                    .filter_map(|name| unreached.remove(name)),
            );
        }
    }
    for op in unreached.into_values().collect::<Vec<_>>() {
        module.erase(op);
    }
    Ok(())
}

/// The symbols that an op's attributes name.
pub(super) fn named_symbols(module: &Module, op: Op) -> FxHashSet<&str> {
    let mut pending: Vec<&Attribute> = module.attributes(op).iter().map(|entry| entry.1).collect();
    let mut names = FxHashSet::default();
    while let Some(attribute) = pending.pop() {
        match attribute {
            Attribute::Symbol(name) => drop(names.insert(&**name)),
            Attribute::Array(items) => pending.extend(items),
            Attribute::Dictionary(entries) => pending.extend(entries.iter().map(|entry| entry.1)),
            _ => {}
        }
    }
    names
}

/// Erases the run-time checks that are ops of their own, and all that only they need.
pub(crate) fn remove_assertions(module: &mut Module) -> Result<()> {
    for op in module.walk(module.top()) {
        if module.is(op, Structural::RuntimeAssert) {
            module.erase(op);
        }
    }
    remove_dead_code(module)
}
