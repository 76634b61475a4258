//! Folding: numbers that are known, ops that give back an operand, and branches that are decided.

use opsmith_runtime::{DType, Result};

use super::dce::has_effects;
use super::inference::{Fact, Facts, is_mutable};
use crate::ir::{self, Block, Builder, Constant, Module, Op, Position, Structural, Type};
use crate::loops::vocabulary::Value;

/// Replaces what is known with constants and earlier values. It leaves dead ops behind.
pub(crate) fn fold(module: &mut Module) -> Result<()> {
    for function in module.functions() {
        let facts = Facts::of(module, function);
        for op in module.walk(module.body(function, 0)) {
            if !module.is_erased(op) {
                fold_op(module, &facts, op);
            }
        }
    }
    Ok(())
}

/// The constant for a number or a string, if it is known.
pub(super) fn constant(value: &Value, is_device: bool) -> Option<Constant> {
    Some(match value {
        Value::None => Constant::None,
        Value::String(text) if is_device => Constant::Device(text.as_str().into()),
        Value::String(text) => Constant::Str(text.as_str().into()),
        Value::Scalar(number) => match number.dtype() {
            DType::Bool => Constant::Bool(number.as_bool()?),
            DType::I64 => Constant::Int(number.as_index()?.as_constant()?),
            _ => Constant::Float(number.as_f64()?),
        },
        Value::Tensor(_) | Value::List(_) => return None,
    })
}

/// What is known of `value`, which may be a constant that this pass made.
fn fact(module: &Module, facts: &Facts, value: ir::Value) -> Fact {
    match module.constant(value) {
        Some(constant) => crate::front::evaluate::scalar_value(constant).into(),
        None => facts.get(value).clone(),
    }
}

fn fold_op(module: &mut Module, facts: &Facts, op: Op) {
    use Structural as S;
    let operands = module.operands(op).to_vec();
    let truth = |index: usize| fact(module, facts, operands[index]).as_bool();
    let never_runs = || match fact(module, facts, operands[0]) {
        Fact::Value(Value::Scalar(count)) => count.at_most(0).as_bool() == Some(true),
        _ => false,
    };
    match module.structural(op) {
        Some(S::RuntimeAssert) if truth(0) == Some(true) => module.erase(op),
        Some(S::Loop) if truth(1) == Some(false) || never_runs() => {
            module.replace_op(op, &operands[2..])
        }
        Some(S::If) if truth(0).is_some() => {
            let taken = module.body(op, usize::from(truth(0) == Some(false)));
            splice(module, op, taken);
        }
        Some(S::If | S::Loop | S::ListUnpack | S::TupleUnpack | S::StaticInfoCast) => {
            fold_results(module, facts, op)
        }
        None if module.registry_op(op).is_some() && !has_effects(module, op) => {
            fold_results(module, facts, op)
        }
        _ => {}
    }
}

/// Replaces `op` with the ops of one of its blocks.
fn splice(module: &mut Module, op: Op, block: Block) {
    let mut ops: Vec<Op> = module.ops(block).collect();
    let yielded = ops.pop().map(|end| module.operands(end).to_vec());
    for inner in ops {
        module.move_op(inner, Position::Before(op));
    }
    module.replace_op(op, &yielded.unwrap_or_default());
}

fn fold_results(module: &mut Module, facts: &Facts, op: Op) {
    for (index, result) in module.results(op).to_vec().into_iter().enumerate() {
        if module.uses(result).is_empty() {
            continue;
        }
        let ty = module.ty(result).clone();
        let earlier = same_operand(module, facts, op, index);
        let mut builder = Builder::before(module, op);
        let Some(value) = materialized(&mut builder, facts.get(result), &ty).or(earlier) else {
            continue;
        };
        let found = builder.module.ty(value);
        let value = match (found, &ty) {
            _ if found.without_symbols() == ty.without_symbols() => value,
            (Type::Tensor(_), Type::Tensor(_))
                if builder.module.is(op, Structural::StaticInfoCast) =>
            {
                continue;
            }
            (Type::Tensor(a), Type::Tensor(b)) if a.kind == b.kind && a.is_compatible(b) => {
                builder.cast(value, &ty)
            }
            (Type::Tensor(_), Type::Tensor(_)) => continue,
            _ if ir::is_subtype(found, &ty) => builder.cast(value, &ty),
            _ => continue,
        };
        module.replace_uses(result, value);
    }
}

fn materialized(builder: &mut Builder, fact: &Fact, ty: &Type) -> Option<ir::Value> {
    match (fact, ty) {
        (_, Type::Tensor(_)) => None,
        (Fact::Value(value), _) => Some(builder.constant(constant(value, *ty == Type::Device)?)),
        (Fact::List(items), Type::List(item))
            if matches!(**item, Type::Int | Type::Float | Type::Bool) =>
        {
            let constants = items.iter().map(|item| constant(&item.value()?, false));
            let constants: Vec<Constant> = constants.collect::<Option<_>>()?;
            let items: Vec<_> = constants
                .into_iter()
                .map(|item| builder.constant(item))
                .collect();
            Some(builder.list((**item).clone(), &items))
        }
        _ => None,
    }
}

/// An operand, or an item of one, that result `index` of `op` is always equal to.
fn same_operand(module: &Module, facts: &Facts, op: Op, index: usize) -> Option<ir::Value> {
    let items = |operand: ir::Value| {
        let made = module.defining_op(module.refined(operand))?;
        let is_container = module.is(made, Structural::ListConstruct)
            || module.is(made, Structural::TupleConstruct);
        (is_container && matches!(facts.get(module.result(made)), Fact::List(_)))
            .then(|| module.operands(made))
    };
    let operands = module.operands(op);
    match module.structural(op) {
        Some(Structural::ListUnpack | Structural::TupleUnpack) => {
            let items =
                items(operands[0]).filter(|items| items.len() == module.results(op).len())?;
            return Some(items[index]);
        }
        Some(Structural::StaticInfoCast) => return Some(operands[0]),
        _ => {}
    }
    let result = module.results(op)[index];
    let records_checks = facts.calls.get(&op).is_some_and(|call| call.nodes > 0);
    let wanted = facts.get(result);
    if records_checks || is_mutable(module.ty(result)) || !matches!(wanted, Fact::Value(_)) {
        return None;
    }
    let inner = operands
        .iter()
        .filter_map(|&operand| items(operand))
        .flatten();
    let mut candidates = operands
        .iter()
        .chain(inner)
        .map(|&value| module.refined(value));
    candidates.find(|&value| facts.get(value) == wanted && !is_mutable(module.ty(value)))
}
