//! Makes each function one block.
//!
//! MLIR 22's bufferization lets one block overwrite a tensor that a later one still reads.

use melior::ir::operation::OperationLike;
use melior::ir::{BlockLike, Module, TypeLike, ValueLike};
use opsmith_runtime::Result;

use super::instance::{Instance, detach, has_name, nested};

/// Turns branches between blocks into `scf` ops.
pub(super) fn lift<'c>(instance: &'c Instance, module: &mut Module<'c>) -> Result<()> {
    instance.run(module, "lift-cf-to-scf")?;
    // The pass gives poison for a value that a path does not define, and that has no buffer.
    for poison in nested(module.as_operation()) {
        let (Some(block), Ok(old)) = (poison.block(), poison.result(0)) else {
            continue;
        };
        if !has_name(poison, "ub.poison") || !old.r#type().is_ranked_tensor() {
            continue;
        }
        let ty = old.r#type().to_string();
        let sizes = vec!["%zero"; ty.matches('?').count()].join(", ");
        let text =
            format!("%zero = arith.constant 0 : index\n%empty = tensor.empty({sizes}) : {ty}");
        let made = instance.parse(&text)?;
        let moved = nested(made.as_operation()).into_iter().skip(1);
        let moved = moved.map(|op| block.insert_operation_before(poison, detach(op)));
        if let Some(Ok(new)) = moved.fold(None, |_, op| Some(op.result(0))) {
            // SAFETY: both values are live, and have the same type.
            unsafe { mlir_sys::mlirValueReplaceAllUsesOfWith(old.to_raw(), new.to_raw()) };
            drop(detach(poison));
        }
    }
    Ok(())
}
