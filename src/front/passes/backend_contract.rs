//! The backend contract: value semantics, known ranks, known dtypes, and decompositions done.

use opsmith_runtime::Result;

use super::PassOptions;
use super::decompose::decomposed;
use super::inference::Facts;
use crate::ir::{ElementType, Module, Op, Structural, TensorKind, Type, Value};

/// Names the first op that breaks the contract, and the clause.
pub(crate) fn verify(module: &Module, options: &PassOptions) -> Result<()> {
    verify_types(module)?;
    match decomposed(&mut module.clone(), options).first() {
        Some(&op) => Err(module.error(
            op,
            broken(
                "decomposition",
                "it must be decomposed, or be listed in `legal-ops`",
            ),
        )),
        None => Ok(()),
    }
}

/// Every clause but that on decomposition.
pub(crate) fn verify_types(module: &Module) -> Result<()> {
    use Structural as S;
    for op in module.walk(module.top()) {
        if let Some(
            S::ClassType
            | S::NnModule
            | S::GlobalSlot
            | S::ModuleInitializer
            | S::Call
            | S::CallIndirect,
        ) = module.structural(op)
        {
            return Err(module.error(
                op,
                broken(
                    "value semantics",
                    "objects, global slots and calls must be inlined",
                ),
            ));
        }
        let arguments = module
            .regions(op)
            .iter()
            .flatten()
            .flat_map(|&block| module.arguments(block));
        let values = (arguments
            .enumerate()
            .map(|(index, value)| ("argument", index, value)))
        .chain(
            module
                .results(op)
                .iter()
                .enumerate()
                .map(|(index, value)| ("result", index, value)),
        );
        for (role, index, &value) in values {
            if let Some(clause) = broken_clause(module, op, value) {
                let cause = refusal(module, op).map(|cause| format!(", because {cause}"));
                let detail = format!(
                    "{role} {index} is {}{}",
                    module.ty(value),
                    cause.unwrap_or_default()
                );
                return Err(module.error(op, broken(clause, &detail)));
            }
        }
    }
    Ok(())
}

fn broken(clause: &str, detail: &str) -> String {
    format!("breaks the backend contract ({clause}): {detail}")
}

fn broken_clause(module: &Module, op: Op, value: Value) -> Option<&'static str> {
    let ty = module.ty(value);
    let is_shared = |ty: &Type| ty.is_tensor(TensorKind::Mutable) || matches!(ty, Type::Object(_));
    match ty {
        _ if ty.contains(&is_shared) && !is_written_back(module, op, value) => {
            Some("value semantics")
        }
        Type::Tensor(tensor) if tensor.rank().is_none() => Some("known rank"),
        Type::Tensor(tensor) if tensor.element == ElementType::Unknown => Some("known dtype"),
        _ => None,
    }
}

/// Whether `value` is an input or a buffer that is only read whole and overwritten whole.
fn is_written_back(module: &Module, op: Op, value: Value) -> bool {
    use Structural as S;
    matches!(
        module.structural(op),
        Some(S::Func | S::TensorLiteral | S::StaticInfoCast)
    ) && module.uses(value).iter().all(|user| {
        matches!(
            module.structural(user.op),
            Some(S::CopyToValueTensor | S::Overwrite | S::StaticInfoCast)
        )
    })
}

/// Why the type of a registry op's result could not be inferred.
fn refusal(module: &Module, op: Op) -> Option<String> {
    let id = module.registry_op(op)?;
    if id.is_read_only() && !crate::front::evaluate::can_run(id) {
        return Some(format!("{id} has no entry"));
    }
    let mut ancestors = std::iter::successors(Some(op), |&op| module.parent_op(op));
    let function = ancestors.find(|&op| module.is(op, Structural::Func))?;
    Facts::of(module, function)
        .refusals
        .get(&op)
        .map(ToString::to_string)
}
