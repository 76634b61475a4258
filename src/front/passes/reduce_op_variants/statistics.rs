//! Spells out the update of running statistics that a normalisation makes in training.

use opsmith_runtime::Result;

use super::{any_value_tensor, assign};
use crate::front::passes::layouts::named_operand;
use crate::ir::{Builder, Constant, Module, Op, Position, Structural, TensorKind, Type, Value};
use crate::ops::{HiddenWrites, OpId, aten};

/// Puts the writes before `op`, which is left with no mutable statistics.
pub(super) fn make_update_explicit(module: &mut Module, op: Op) -> Result<()> {
    let Some(hidden) = module.registry_op(op).and_then(OpId::hidden_writes) else {
        return Ok(());
    };
    let operands = module.operands(op).to_vec();
    let flag = hidden.when.map(|position| operands[position]);
    let is_on = flag.map_or(Some(true), |flag| module.constant_bool(flag));
    let running = |&position: &usize| {
        let value = module.refined(operands[position]);
        match module.ty(value) {
            ty if ty.is_tensor(TensorKind::Mutable) => Ok(Some(value)),
            ty if ty.has_mutable_tensor() && is_on != Some(false) => Err(module.error(
                op,
                "whether there are running statistics is known only at run time",
            )),
            _ => Ok(None),
        }
    };
    let running: Vec<Option<Value>> = hidden
        .arguments
        .iter()
        .map(running)
        .collect::<Result<_>>()?;
    if is_on == Some(false) || running.iter().all(Option::is_none) {
        return Ok(());
    }

    let mut builder = Builder::before(module, op);
    for (&position, running) in hidden.arguments.iter().zip(&running) {
        let replacement = match (running, is_on) {
            (Some(running), None) => builder.copy_to(TensorKind::Value, *running),
            (Some(_), _) => builder.constant(Constant::None),
            (None, _) => continue,
        };
        builder.module.set_operand(op, position, replacement);
    }
    if let (Some(flag), None) = (flag, is_on) {
        let branch = builder.op(Structural::If, &[flag], []);
        let [then, _] = [(); 2].map(|()| {
            let block = builder.module.add_region(branch, []);
            Builder::at_end(builder.module, block).op(Structural::IfYield, &[], [])
        });
        builder.position = Position::Before(then);
    }
    update(&mut builder, op, hidden, &running)
}

/// Moves the running mean and variance towards those of the input's channels.
fn update(
    builder: &mut Builder,
    op: Op,
    hidden: HiddenWrites,
    running: &[Option<Value>],
) -> Result<()> {
    let operand = |name| named_operand(builder.module, op, name);
    let (Some(input), Some(momentum)) = (operand("input"), operand("momentum")) else {
        return Err(builder
            .module
            .error(op, "writes arguments in a way that is not known"));
    };
    let input = builder.copy_to(TensorKind::Value, input);
    // As samples, channels and everything else, of which there may be nothing.
    let (last, third) = (builder.int(-1), builder.int(2));
    let padded = builder.call_value(aten::UNSQUEEZE, &[input, last], any_value_tensor())?;
    let grouped = builder.call_value(
        aten::FLATTEN_USING_INTS,
        &[padded, third],
        any_value_tensor(),
    )?;
    let dims = builder.int_list(if hidden.per_instance { &[2] } else { &[0, 2] });
    let unbiased = builder.int(1);

    for (&running, is_variance) in running.iter().zip([false, true]) {
        let Some(running) = running else { continue };
        let old = builder.copy_to(TensorKind::Value, running);
        let samples = builder.call_value(aten::TYPE_AS, &[grouped, old], any_value_tensor())?;
        let mut measured = match is_variance {
            true => builder.call_value(
                aten::VAR_CORRECTION,
                &[samples, dims, unbiased],
                any_value_tensor(),
            )?,
            false => builder.call_value(aten::MEAN_DIM, &[samples, dims], any_value_tensor())?,
        };
        if hidden.per_instance {
            let batch = builder.int_list(&[0]);
            measured =
                builder.call_value(aten::MEAN_DIM, &[measured, batch], any_value_tensor())?;
        }
        let one = builder.float(1.0);
        let rest = builder.call_value(aten::SUB_FLOAT, &[one, momentum], Type::Float)?;
        let kept = builder.call_value(aten::MUL_SCALAR, &[old, rest], any_value_tensor())?;
        let new = builder.call_value(
            aten::ADD_TENSOR,
            &[kept, measured, momentum],
            any_value_tensor(),
        )?;
        assign(builder, running, new)?;
    }
    Ok(())
}
