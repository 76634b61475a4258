//! Lowers TOSA to linalg on tensors, with MLIR's passes.

use melior::ir::attribute::FloatAttribute;
use melior::ir::operation::{OperationLike, OperationMutLike, OperationRef, OperationResult};
use melior::ir::{Module, ValueLike};
use opsmith_runtime::Result;
use rustc_hash::FxHashSet;

use crate::back::mlir::instance::{Instance, editable, has_name, nested};

const PREPARATION: &str = "func.func(tosa-optional-decompositions,tosa-to-scf)";
const LOOPS: &str = "func.func(tosa-to-linalg-named,tosa-to-linalg)";
const REST: &str = "tosa-to-arith{include-apply-rescale},tosa-to-tensor,canonicalize";

pub(super) fn lower<'c>(instance: &'c Instance, module: &mut Module<'c>) -> Result<()> {
    instance.run(module, PREPARATION)?;
    let address = |op: OperationRef<'_, '_>| op.to_raw().ptr;
    let constants = nested(module.as_operation()).into_iter();
    let constants = constants.filter(|&op| has_name(op, "arith.constant"));
    let own: FxHashSet<_> = constants.map(address).collect();
    instance.run(module, LOOPS)?;
    for constant in nested(module.as_operation()).into_iter().filter_map(filler) {
        if !own.contains(&address(constant)) {
            start_from_infinity(instance, constant);
        }
    }
    instance.run(module, REST)
}

/// The constant that `op` fills or pads with.
fn filler<'c, 'a>(op: OperationRef<'c, 'a>) -> Option<OperationRef<'c, 'a>> {
    (has_name(op, "linalg.fill") || has_name(op, "tensor.yield")).then_some(())?;
    let source = OperationResult::try_from(op.operand(0).ok()?).ok()?.owner();
    // SAFETY: the op lives as long as its user; melior only shortens its lifetime.
    let source = unsafe { OperationRef::from_raw(source.to_raw()) };
    has_name(source, "arith.constant").then_some(source)
}

/// MLIR 22 starts a maximum or a minimum from the last finite float, which hides an infinity.
/// Its sums and products start from 0 and 1.
fn start_from_infinity<'c>(instance: &'c Instance, constant: OperationRef<'c, '_>) -> Option<()> {
    let start = FloatAttribute::try_from(constant.attribute("value").ok()?).ok()?;
    let (start, ty) = (start.value(), constant.result(0).ok()?.r#type());
    let has_infinity = ["f16", "bf16", "f32", "f64"].contains(&ty.to_string().as_str());
    (has_infinity && start.abs() > 1.0).then(|| {
        let infinity = FloatAttribute::new(instance.context(), ty, f64::INFINITY.copysign(start));
        editable(constant).set_attribute("value", infinity.into());
    })
}
