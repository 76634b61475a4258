//! A function over a range of tasks, as the thread pool calls it.

use indexmap::IndexSet;
use opsmith_runtime::DType;

use crate::back::mlir::scalar::{Code, Name, Value};
use crate::back::schedule::{Attention, Kernel, Strategy};
use crate::loops::{Element, SymInt, Symbol, TensorId, Uses};

/// Stands for a function's name until equal functions have been merged.
pub(super) const NAME: &str = "@?";

/// What the words of a function's argument block are: pointers, then integers.
#[derive(Clone, Default)]
pub(super) struct Parameters {
    pub buffers: IndexSet<TensorId>,
    pub symbols: IndexSet<Symbol>,
}

/// A function that `@opsmith_parallel_for` can call.
pub(super) struct Function {
    pub text: String,
    pub tasks: SymInt,
}

impl Parameters {
    pub(super) fn of(kernel: &Kernel) -> Self {
        let trip = match kernel.strategy {
            Strategy::Tile(tile) => tile.trip.map(SymInt::from),
            _ => None,
        };
        let sizes = kernel.variables().map(|variable| variable.extent);
        Self::using(kernel.elements(), sizes.chain(trip))
    }

    pub(super) fn of_attention(attention: &Attention) -> Self {
        let sizes = attention.variables().into_iter().map(|it| it.extent);
        Self::using(attention.elements(), sizes)
    }

    fn using(elements: impl Iterator<Item = Element>, sizes: impl Iterator<Item = SymInt>) -> Self {
        let uses = Uses::of(elements.chain(sizes.map(Element::from)));
        Self {
            buffers: uses.loads.iter().map(|load| load.tensor).collect(),
            symbols: uses.symbols.into_iter().collect(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.buffers.len() + self.symbols.len()
    }

    /// Starts the function, and reads its argument block.
    pub(super) fn open(&self, code: &mut Code) -> (Vec<Name>, Vec<Value>, [Value; 3]) {
        let [begin, end, thread] = [(); 3].map(|()| code.fresh(DType::I64));
        code.open(format_args!(
            "llvm.func {NAME}(%arguments: !llvm.ptr, {begin}: i64, {end}: i64, {thread}: i64) {{"
        ));
        let words: Vec<Name> = (0..self.len())
            .map(|position| code.word("%arguments", position))
            .collect();
        let (pointers, integers) = words.split_at(self.buffers.len());
        let pointers = pointers
            .iter()
            .map(|&word| code.load_pointer(word))
            .collect();
        let integers = integers
            .iter()
            .map(|&word| code.load_number(DType::I64, word))
            .collect();
        (pointers, integers, [begin, end, thread])
    }
}
