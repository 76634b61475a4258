//! Keeps quantisers' scales and zero points out of the code.
//!
//! Layers that differ only in those then share a kernel, and so does a model that was calibrated again.

use indexmap::IndexSet;
use opsmith_runtime::DType::{self, F32, I32};
use opsmith_runtime::{Result, Tensor};

use super::{Buffer, Buffers, Kernel, Plan, walk};
use crate::loops::{BinaryOp, Element, Kind, Load, Rewriter, UnaryOp, Uses};

/// The plan must be flat.
pub(super) fn lift(plan: &mut Plan) -> Result<()> {
    let is_quantised = |load: &Load| load.dtype.is_integer() && load.dtype.size() <= 2;
    let mut outcome = Ok(());
    walk(&mut plan.steps, &mut |step| {
        for kernel in step.kernels_mut() {
            if outcome.is_ok() && kernel.accesses().iter().any(is_quantised) {
                outcome = [F32, I32]
                    .into_iter()
                    .try_for_each(|dtype| lift_from(kernel, dtype, &mut plan.buffers));
            }
        }
    });
    outcome
}

/// The operands of a sum, a difference, a product or a quotient, if the second is a constant.
fn with_constant(element: Element) -> Option<(Element, Element)> {
    use BinaryOp::{Add, Divide, Multiply, Subtract};
    let (value, constant) = match element.kind() {
        Kind::Binary(Add | Subtract, value, constant) => (value, constant),
        // Integers are multiplied and divided faster by a number that LLVM knows.
        Kind::Binary(Multiply | Divide, value, constant) if element.dtype() == F32 => {
            (value, constant)
        }
        _ => return None,
    };
    constant.as_number().map(|_| (value, constant))
}

/// Whether `element` is a whole number that was widened, or just rounded.
fn is_code(element: Element) -> bool {
    match element.kind() {
        Kind::Cast(whole) => whole.dtype().is_integer() && whole.as_index().is_none(),
        Kind::Unary(op, _) => op == UnaryOp::RoundEven,
        _ => false,
    }
}

fn lift_from(kernel: &mut Kernel, dtype: DType, buffers: &mut Buffers) -> Result<()> {
    let elements = Uses::of(kernel.stores.iter().map(|store| store.value)).elements;
    let scale = |&element: &Element| match element.kind() {
        Kind::Unary(UnaryOp::RoundEven, scaled) => Some(with_constant(scaled)?.1),
        _ => {
            let (value, constant) = with_constant(element)?;
            is_code(with_constant(value).map_or(value, |shifted| shifted.0)).then_some(constant)
        }
    };
    let mut constants: IndexSet<Element> = elements.iter().filter_map(scale).collect();
    // A zero and a bound make the instructions simpler.
    constants.retain(|constant| constant.dtype() == dtype && constant.as_f64() != Some(0.0));
    for element in elements {
        if let Kind::Binary(BinaryOp::Min | BinaryOp::Max, _, bound) = element.kind() {
            constants.shift_remove(&bound);
        }
    }
    if constants.is_empty() {
        return Ok(());
    }
    let numbers = constants.iter().filter_map(|constant| constant.as_number());
    let bytes: Vec<u8> = numbers
        .flat_map(|it| (it.to_bits(dtype) as u32).to_le_bytes())
        .collect();
    let table = Tensor::from_bytes(dtype, &[constants.len()], &bytes)?;
    let (table, mut rewriter) = (buffers.push(Buffer::constant(table)), Rewriter::new());
    for (position, constant) in constants.into_iter().enumerate() {
        rewriter = rewriter.with_element(constant, Element::load(dtype, table, [position].into()));
    }
    for store in &mut kernel.stores {
        store.value = rewriter.element(store.value);
    }
    Ok(())
}
