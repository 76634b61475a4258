//! Replaces the ops with upstream ones.
//!
//! An op is replaced by the body of a function that is written for its types. There `"tm.body"`
//! stands for the op's own region. MLIR then verifies the result, and adds its checks of bounds.

use melior::ir::operation::{OperationLike, OperationMutLike, OperationRef};
use melior::ir::{BlockLike, Module, RegionLike, Value, ValueLike};
use opsmith_runtime::{Error, Result, bail, error};

use super::text::Text;
use crate::back::mlir::instance::{
    Instance, detach, editable, has_name, name_of, nested, place_of, top_level,
};
use crate::back::mlir::scalar::list;

type Op<'c, 'a> = OperationRef<'c, 'a>;

/// Replaces the `tm_tensor` ops of `module`, but perhaps not sorting and attention.
pub(crate) fn expand<'c>(
    instance: &'c Instance,
    module: &Module<'c>,
    keeps_algorithms: bool,
) -> Result<()> {
    let mut operations = nested(module.as_operation());
    operations
        .retain(|&op| name_of(op).starts_with("tm_tensor.") && !has_name(op, "tm_tensor.yield"));
    // Inner ones first, since an op's region goes with it.
    for op in operations.into_iter().rev() {
        let name = name_of(op);
        let write = match &name["tm_tensor.".len()..] {
            "sort" | "attention" if keeps_algorithms => continue,
            "scatter" => Text::scatter,
            "scan" => Text::scan,
            "sort" => Text::sort,
            "topk" => Text::top_k,
            "attention" => Text::attention,
            _ => continue,
        };
        let place = format!("{}: {name}", place_of(op));
        (replace(instance, op, write))
            .map_err(|error| error!("{place}: {}", first_line(&error)))?;
    }
    Ok(())
}

/// The cause alone, since a place in the function would mean nothing to the user.
fn first_line(error: &Error) -> String {
    let text = error.to_string();
    let line = text.lines().next().unwrap_or_default();
    let cause = line
        .strip_prefix("line ")
        .and_then(|it| it.split_once(": "));
    cause.map_or(line, |(_, cause)| cause).to_owned()
}

fn replace<'c>(
    instance: &'c Instance,
    op: Op<'c, '_>,
    write: fn(&mut Text, Op<'_, '_>) -> Result<Vec<String>>,
) -> Result<()> {
    let mut text = Text::new(op)?;
    let results = write(&mut text, op)?;
    let types = list(op.results().map(|result| result.r#type()));
    let arguments = list(
        text.operands
            .iter()
            .map(|it| format!("{}: {}", it.name, it.ty)),
    );
    let function = instance.parse(&format!(
        "func.func @f({arguments}) -> ({types}) {{\n{}return {} : {types}\n}}",
        text.lines,
        list(results)
    ))?;
    let function = top_level(&function)[0];
    let inside = nested(function);
    inside
        .iter()
        .for_each(|&it| editable(it).set_location(op.location()));
    for marker in inside.into_iter().filter(|&it| has_name(it, "tm.body")) {
        // Each takes a copy, as a comparison may be needed twice.
        let copy = (*op).clone();
        // SAFETY: the copy outlives the reference.
        splice(unsafe { Op::from_raw(copy.to_raw()) }, marker)?;
    }
    splice(function, op)
}

/// Puts the ops of the one block of `owner` in the place of `call`, and erases that.
fn splice<'c>(owner: Op<'c, '_>, call: Op<'c, '_>) -> Result<()> {
    let block = owner
        .regions()
        .next()
        .and_then(|region| region.first_block());
    let block = block.filter(|block| block.next_in_region().is_none());
    let block = block.ok_or_else(|| error!("its region must be one block"))?;
    let mut ops: Vec<_> =
        std::iter::successors(block.first_operation(), |it| it.next_in_block()).collect();
    let yielded: Vec<_> = ops
        .pop()
        .iter()
        .flat_map(|end| end.operands())
        .map(|it| it.r#type())
        .collect();
    let arguments =
        (0..block.argument_count()).filter_map(|position| block.argument(position).ok());
    let arguments: Vec<Value> = arguments.map(Into::into).collect();
    let takes = arguments
        .iter()
        .map(|it| it.r#type())
        .eq(call.operands().map(|it| it.r#type()));
    if !takes || !yielded.into_iter().eq(call.results().map(|it| it.r#type())) {
        bail!("its region takes or yields the wrong types");
    }
    // SAFETY: both values are live, and have the same type.
    let replace = |old: Value, new: Value| unsafe {
        mlir_sys::mlirValueReplaceAllUsesOfWith(old.to_raw(), new.to_raw())
    };
    (arguments.into_iter().zip(call.operands())).for_each(|(old, new)| replace(old, new));
    ops.into_iter()
        .for_each(|op| editable(op).move_before(call));
    if let Some(end) = block.first_operation() {
        (call.results().zip(end.operands())).for_each(|(old, new)| replace(old.into(), new));
        drop(detach(end));
    }
    drop(detach(call));
    Ok(())
}
