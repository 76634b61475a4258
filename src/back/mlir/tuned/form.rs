//! What decides a kernel's code: all but the names of its buffers.

use cranelift_entity::EntityRef;

use super::function::Parameters;
use crate::back::schedule::{Kernel, Strategy};
use crate::loops::{Element, Load, Rewriter, Symbol, TensorId, Variable};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Form {
    loops: [Vec<Variable>; 2],
    elements: Vec<Element>,
    /// How many of those are the fold's.
    accumulators: usize,
    /// How many buffers the function takes, and then which symbols.
    parameters: (usize, Vec<Symbol>),
    stores_each_step: bool,
    strategy: Strategy,
}

impl Form {
    pub(super) fn of(kernel: &Kernel, parameters: &Parameters) -> Self {
        let by_position = |load: Load| {
            let position = parameters.buffers.get_index_of(&load.tensor)?;
            Some(Element::load(
                load.dtype,
                TensorId::new(position),
                load.index,
            ))
        };
        let mut rewriter = Rewriter::new().with_loads(by_position);
        Self {
            loops: [kernel.fold.axes.clone(), kernel.fold.steps.clone()],
            elements: kernel.elements().map(|it| rewriter.element(it)).collect(),
            accumulators: kernel.fold.update.len(),
            parameters: (
                parameters.buffers.len(),
                parameters.symbols.iter().copied().collect(),
            ),
            stores_each_step: kernel.stores_each_step,
            strategy: kernel.strategy,
        }
    }
}
