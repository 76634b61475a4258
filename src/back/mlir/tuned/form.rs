//! What decides a function's code: all but the names of its buffers.

use cranelift_entity::EntityRef;

use super::function::Parameters;
use crate::back::schedule::{Attention, Blocking, Kernel, Strategy};
use crate::loops::{Element, Load, Rewriter, Symbol, TensorId, Variable};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Form {
    kind: Kind,
    loops: Vec<Variable>,
    elements: Vec<Element>,
    /// How many buffers the function takes, and then which symbols.
    parameters: (usize, Vec<Symbol>),
}

#[derive(PartialEq, Eq, Hash)]
enum Kind {
    Kernel {
        /// How many of the loops are axes, and how many of the elements are the fold's.
        counts: [usize; 2],
        stores_each_step: bool,
        strategy: Strategy,
    },
    Attention(Blocking),
}

impl Form {
    pub(super) fn of(kernel: &Kernel, parameters: &Parameters) -> Self {
        let kind = Kind::Kernel {
            counts: [kernel.fold.axes.len(), kernel.fold.update.len()],
            stores_each_step: kernel.stores_each_step,
            strategy: kernel.strategy,
        };
        let loops = [&kernel.fold.axes[..], &kernel.fold.steps].concat();
        Self::new(kind, loops, kernel.elements(), parameters)
    }

    pub(super) fn of_attention(attention: &Attention, parameters: &Parameters) -> Self {
        let elements = attention.elements().chain([attention.exponential]);
        let kind = Kind::Attention(attention.blocking);
        Self::new(kind, attention.variables(), elements, parameters)
    }

    fn new(
        kind: Kind,
        loops: Vec<Variable>,
        elements: impl Iterator<Item = Element>,
        parameters: &Parameters,
    ) -> Self {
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
            kind,
            loops,
            elements: elements.map(|it| rewriter.element(it)).collect(),
            parameters: (
                parameters.buffers.len(),
                parameters.symbols.iter().copied().collect(),
            ),
        }
    }
}
