//! The rule for 16-bit floats: an entry computes in `float32`, and its results are rounded once.

use opsmith_runtime::DType;

use super::emit::with;
use super::node::{Entry, Node};
use super::operand::Operand;
use super::tensor::Tensor;

impl Entry {
    /// The node's outputs. An op whose result does not take its type from an operand, such as a
    /// cast or a comparison, gets its operands as they are.
    pub(super) fn run(&self, mut node: Node) -> Vec<Operand> {
        let dtypes: Vec<_> = (node.signature.outputs.iter())
            .map(|variable| node.dtype_of(variable))
            .collect();
        if dtypes.first().is_none_or(Option::is_none) || !(self.widens)(&node) {
            return (self.convert)(&node);
        }
        // Each widened operand, and what it came from.
        let mut widened = Vec::new();
        for operand in &mut node.operands {
            if let Operand::Tensor(tensor) = operand
                && is_half(tensor.dtype())
            {
                let narrow = std::mem::replace(tensor, tensor.converted(DType::F32));
                widened.push((*tensor, narrow));
            }
        }
        let mut outputs = (self.convert)(&node);
        for (position, output) in outputs.iter_mut().enumerate() {
            let position = position.min(dtypes.len() - 1);
            // The type of an input that was left out, such as a first state, is the result's.
            let variable = node.signature.outputs[position];
            let is_open = node
                .signature
                .inputs
                .iter()
                .any(|input| input.1 == variable);
            if let Operand::Tensor(tensor) = output
                && let Some(dtype) = dtypes[position].or(dtypes[0].filter(|_| is_open))
                && tensor.dtype().is_float()
                && is_half(dtype)
            {
                let unchanged = widened.iter().find(|pair| pair.0 == *tensor);
                *tensor = unchanged.map_or(*tensor, |pair| pair.1).converted(dtype);
            }
        }
        outputs
    }
}

fn is_half(dtype: DType) -> bool {
    dtype.opmath() != dtype
}

impl Node {
    /// The dtype that the operands give a type variable.
    fn dtype_of(&self, variable: &str) -> Option<DType> {
        let inputs = self.signature.inputs.iter().enumerate();
        let typed = inputs.filter(|(_, input)| !variable.is_empty() && input.1 == variable);
        let mut operands = typed.flat_map(|(position, _)| self.inputs_at(position));
        operands.find_map(|operand| match operand {
            Operand::Tensor(tensor) => Some(tensor.dtype()),
            _ => None,
        })
    }
}

impl Tensor {
    /// As [`to`](Self::to), for a cast that the model does not spell out.
    fn converted(self, dtype: DType) -> Self {
        let converted = self.to(dtype);
        if converted != self {
            with(|emitter| {
                let value = emitter.tensor(converted);
                emitter.notes.implicit_casts.insert(value);
            });
        }
        converted
    }
}
