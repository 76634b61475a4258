//! From the onnx dialect to the torch dialect.
//!
//! Each op's entry in `dialects/onnx/` calls torch ops. A call adds that op to the function, and runs
//! the op's own entry on a scratch graph, which gives its type and folds arithmetic on shapes.

mod boundary;
mod control;
mod emit;
mod fork;
mod formulas;
mod fuse;
mod growth;
#[path = "../../../../dialects/onnx/helpers/mod.rs"]
mod helpers;
mod names;
mod narrow;
mod node;
mod operand;
mod precision;
mod rounds;
mod sizes;
mod support;
mod tensor;
mod walk;

pub(crate) use boundary::{convert_function_types, erase_entry_point, remove_casts};

use opsmith_runtime::{Result, Tensor, bail};

use super::dce::remove_dead_code;
use crate::front::evaluate::argument_name;
use crate::front::import::onnx::{ENTRY_POINT, OUTPUT_RANKS, PREFIX};
use crate::ir::{Attribute, Module, Op, OpKind, TensorType};

/// All that entries and their helpers are written in.
mod prelude {
    pub(crate) use super::control::{Trip, attempt, repeat};
    pub(crate) use super::emit::seeded;
    pub(crate) use super::growth::repeat_growing;
    pub(crate) use super::operand::{Operand, Pattern, Sequence, Stored};
    pub(crate) use super::sizes::{decide, require};
    pub(crate) use super::tensor::Tensor;
    pub(crate) use super::walk::Graph;
    pub(crate) use crate::loops::vocabulary::{Argument, Dim, Dims, Element, SymInt, refuse};
    pub(crate) use opsmith_runtime::DType;

    use super::emit::call;
    use crate::loops::vocabulary::{Returned, Value};
    use crate::ops::OpId;

    // `aten::add_tensor` and the rest, here on this module's `Tensor` and `call`.
    include!(concat!(env!("OUT_DIR"), "/ops/calls.rs"));
}

#[allow(clippy::all, unused_braces, unused_variables)]
mod entries {
    use super::helpers::*;
    use super::node::{Count, Declared, Entry, Input, Literal, Results, Signature};
    use super::prelude::*;

    include!(concat!(env!("OUT_DIR"), "/ops/onnx.rs"));
}

/// An onnx op's name, without the dialect's.
fn onnx_name(module: &Module, op: Op) -> Option<&str> {
    match module.kind(op) {
        OpKind::Other(name) => name.strip_prefix(PREFIX),
        _ => None,
    }
}

fn is(module: &Module, op: Op, name: &str) -> bool {
    matches!(module.kind(op), OpKind::Other(own) if **own == *name)
}

fn has_onnx_ops(module: &Module, op: Op) -> bool {
    let mut ops = module.ops(module.body(op, 0));
    ops.any(|op| onnx_name(module, op).is_some())
}

/// `convert-onnx-to-torch`. An input in `known` becomes a constant if an op needs it to be one.
pub(crate) fn convert_ops(module: &mut Module, known: &[(String, Tensor)]) -> Result<()> {
    support::check(module)?;
    let entry = (module.ops(module.top())).find(|&op| is(module, op, ENTRY_POINT));
    let ranks = entry.and_then(|op| module.attribute(op, OUTPUT_RANKS)?.as_array());
    let rank = |rank: &Attribute| rank.as_int()?.try_into().ok();
    let ranks: Vec<_> = ranks.into_iter().flatten().map(rank).collect();
    for function in module.functions() {
        if has_onnx_ops(module, function) {
            let notes = rounds::convert(module, function, known, &ranks)?;
            fuse::fuse(module, function, &notes)?;
        }
    }
    remove_dead_code(module)
}

/// Runs all four passes, if the module is in the onnx dialect.
///
/// `input_type(position, name)` is asked about the inputs whose rank is not known.
pub(crate) fn to_torch(
    module: &mut Module,
    input_type: &dyn Fn(usize, &str) -> Option<TensorType>,
    known: &[(String, Tensor)],
) -> Result<()> {
    let functions = module.functions();
    let entry = (module.ops(module.top())).find(|&op| is(module, op, ENTRY_POINT));
    if entry.is_none() && !functions.iter().any(|&op| has_onnx_ops(module, op)) {
        return Ok(());
    }
    let main = entry.and_then(|op| module.text_attribute(op, "func"));
    let main = main.map(str::to_owned);
    for function in functions {
        if main.is_some() && module.symbol_name(function) != main.as_deref() {
            module.set_attribute(function, "sym_visibility", Attribute::string("private"));
        }
        rank_inputs(module, function, input_type, known)?;
    }
    convert_ops(module, known)?;
    convert_function_types(module)?;
    remove_casts(module)?;
    erase_entry_point(module);
    Ok(())
}

fn rank_inputs(
    module: &mut Module,
    function: Op,
    input_type: &dyn Fn(usize, &str) -> Option<TensorType>,
    known: &[(String, Tensor)],
) -> Result<()> {
    let arguments = module.arguments(module.body(function, 0)).to_vec();
    for (position, argument) in arguments.into_iter().enumerate() {
        let Some(declared) = (module.tensor_type(argument)).filter(|ty| ty.rank().is_none()) else {
            continue;
        };
        let name = argument_name(module, function, position);
        let of_value = || {
            let value = rounds::known_input(module, function, known, position)?;
            Some(TensorType::of(declared.kind, value))
        };
        let Some(TensorType { sizes, .. }) = input_type(position, &name).or_else(of_value) else {
            bail!("the input `{name}` is declared as {declared}: its rank must be given");
        };
        let ty = TensorType {
            sizes,
            ..declared.clone()
        };
        module.set_type(argument, ty);
    }
    Ok(())
}
