//! The one verifier for every registry op, driven by the generated schemas.

use opsmith_runtime::Result;

use super::is_subtype;
use crate::ir::{Module, Op, TensorKind, Type};
use crate::ops::{self, Argument, OpId};

/// How well a value's type suits a schema's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    /// PyTorch takes it, but torch-mlir's definition of the op would not.
    Loose,
    Exact,
}

pub(super) fn fit(found: &Type, expected: ops::Type) -> Fit {
    use ops::Type as Schema;
    let worst = |fits: &mut dyn Iterator<Item = Fit>| fits.min().unwrap_or(Fit::Exact);
    let is_exact = match (found, expected) {
        (Type::Scalar(_) | Type::Function(..), _) => false,
        (Type::Tensor(tensor), _) if tensor.kind == TensorKind::Builtin => false,
        (_, Schema::Any | Schema::Variable(_)) | (Type::Other(_), Schema::Other(_)) => true,
        (_, Schema::Other(_)) => return Fit::Loose,
        (Type::Union(members), _) if members.contains(&Type::None) => {
            return worst(&mut members.iter().map(|ty| fit(ty, expected))).min(Fit::Loose);
        }
        (Type::Union(members), _) => return worst(&mut members.iter().map(|ty| fit(ty, expected))),
        (Type::None, Schema::None | Schema::Optional(_)) => true,
        (Type::Optional(found), Schema::Optional(expected))
        | (Type::List(found), Schema::List(expected)) => {
            return fit(found, *expected);
        }
        (_, Schema::Optional(expected)) => return fit(found, *expected),
        (Type::Tuple(found), Schema::Tuple(expected)) if found.len() == expected.len() => {
            return worst(
                &mut found
                    .iter()
                    .zip(expected)
                    .map(|(ty, expected)| fit(ty, *expected)),
            );
        }
        (Type::Dict(key, value), Schema::Dict(expected_key, expected_value)) => {
            return fit(key, *expected_key).min(fit(value, *expected_value));
        }
        (Type::Bool, Schema::Scalar) | (Type::Int, Schema::Float) => return Fit::Loose,
        (_, Schema::Scalar | Schema::Complex) => is_subtype(found, &Type::Number),
        (Type::Int, Schema::Int | Schema::ScalarType | Schema::Layout | Schema::MemoryFormat)
        | (Type::Tensor(_), Schema::Tensor)
        | (Type::Float, Schema::Float)
        | (Type::Bool, Schema::Bool)
        | (Type::Str, Schema::Str)
        | (Type::Device, Schema::Device)
        | (Type::Generator, Schema::Generator) => true,
        _ => false,
    };
    if is_exact { Fit::Exact } else { Fit::No }
}

/// Whether the op is in place by its name, which is all that torch-mlir goes by.
fn is_named_in_place(id: OpId) -> bool {
    let name = id.name().split('.').nth(1).unwrap_or_default();
    name.ends_with('_') && !name.ends_with("__")
}

fn has_value_tensor(ty: &Type) -> bool {
    ty.contains(&|inner| inner.is_tensor(TensorKind::Value))
}

fn operand_fit(found: &Type, id: OpId, argument: &Argument) -> Fit {
    // Python's operators reach `add.Tensor` and its like with a plain number.
    let takes_number = argument.ty == ops::Type::Tensor && argument.name == "other";
    match fit(found, argument.ty) {
        Fit::No if takes_number && fit(found, ops::Type::Scalar) != Fit::No => Fit::Loose,
        Fit::Exact if is_named_in_place(id) && has_value_tensor(found) => Fit::Loose,
        fit => fit,
    }
}

fn result_fit(found: &Type, result: &Argument) -> Fit {
    match (found, result.ty) {
        // An undefined tensor, such as a gradient that was not asked for, is `None`.
        (_, ops::Type::Tensor) => fit(found, ops::Type::Optional(&ops::Type::Tensor)),
        _ => fit(found, result.ty),
    }
}

/// Whether torch-mlir defines the op, and would take these operands and results for it.
pub(crate) fn suits_torch_mlir(module: &Module, op: Op, id: OpId) -> bool {
    let schema = id.schema();
    let mut operands = module.operands(op).iter().zip(&schema.arguments);
    let mut results = module.results(op).iter().zip(&schema.returns);
    id.torch_mlir().is_some_and(|known| {
        (schema.varargs || known.operands == schema.arguments.len())
            && (schema.varreturns || known.results == schema.returns.len())
    }) && operands
        .all(|(&value, argument)| operand_fit(module.ty(value), id, argument) == Fit::Exact)
        && results.all(|(&value, result)| {
            let ty = module.ty(value);
            result_fit(ty, result) == Fit::Exact && !(is_named_in_place(id) && has_value_tensor(ty))
        })
}

pub(crate) fn check(module: &Module, op: Op, id: OpId) -> Result<()> {
    let schema = id.schema();
    let fail = |message: String| {
        Err(module
            .error(op, message)
            .note(format_args!("schema: {schema}")))
    };
    let (operands, results) = (module.operands(op), module.results(op));
    for (what, found, expected, open) in [
        (
            "operand",
            operands.len(),
            schema.arguments.len(),
            schema.varargs,
        ),
        (
            "result",
            results.len(),
            schema.returns.len(),
            schema.varreturns,
        ),
        ("region", module.regions(op).len(), 0, false),
    ] {
        if found < expected || (found > expected && !open) {
            return fail(format!("found {found} {what}(s), expected {expected}"));
        }
    }
    // torch-mlir lets a few ops, such as `rrelu_with_noise`, scribble on a value that none can read.
    let may_drop_writes = id.torch_mlir().is_some() && !is_named_in_place(id);
    for (index, (&value, argument)) in operands.iter().zip(&schema.arguments).enumerate() {
        let (found, name, expected) = (module.ty(value), argument.name, argument.ty);
        if operand_fit(found, id, argument) == Fit::No {
            return fail(format!(
                "operand {index} (`{name}`): found {found}, expected {expected}"
            ));
        }
        let writes_tensor = argument.write && expected.innermost() == ops::Type::Tensor;
        if writes_tensor && !may_drop_writes && has_value_tensor(found) {
            return fail(format!(
                "operand {index} (`{name}`) is written: found {found}, expected !torch.tensor"
            ));
        }
    }
    for (index, (&value, result)) in results.iter().zip(&schema.returns).enumerate() {
        let found = module.ty(value);
        if result_fit(found, result) == Fit::No {
            return fail(format!(
                "result {index}: found {found}, expected {}",
                result.ty
            ));
        }
    }
    Ok(())
}
