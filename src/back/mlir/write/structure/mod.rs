//! What a loop nest is in the words of tensor dialects: a view, a product, a convolution or a pooling.
//!
//! Every printer of such a dialect asks here, so each pattern is recognised once. A description
//! says exactly what the nest does. A nest that has none is printed element by element.

mod view;
mod window;

pub(super) use view::{
    Access, Affine, Move, Slot, View, frame, frame_shape, products, variable_of,
};
pub(super) use window::{Convolution, Pooling, Slide, Window};

use opsmith_runtime::DType;

use crate::back::schedule::mentions;
use crate::loops::{BinaryOp, Element, Fold, Graph, Kind, Load, Summand, Variable};

/// A sum over `depth` of the first factor at `rows` times the second at `columns`, for each of `batch`.
pub(super) struct Product {
    pub factors: [Element; 2],
    pub batch: Vec<Variable>,
    pub rows: Vec<Variable>,
    pub columns: Vec<Variable>,
    pub depth: Vec<Variable>,
}

pub(super) enum Structure {
    Product(Product),
    Convolution(Convolution),
    Pooling(Pooling),
}

/// What a load stands for if it reads a copy of another tensor among zeros, for a dialect whose windows
/// do their own padding.
pub(super) type Unpad<'a> = &'a dyn Fn(Load) -> Option<Access>;

impl Structure {
    /// What `fold` is, leaving aside the value that it starts from.
    pub(super) fn of(fold: &Fold, graph: &Graph, unpad: Unpad<'_>) -> Option<Self> {
        let [(op, term)] = fold.reductions()?[..] else {
            return None;
        };
        let summand = Summand::of(term).filter(|it| op == BinaryOp::Add && !it.is_masked());
        let Some(Summand { factors, .. }) = summand else {
            return Pooling::of(fold, op, term, graph).map(Self::Pooling);
        };
        let [first, second] = factors;
        [[first, second], [second, first]]
            .into_iter()
            .find_map(|factors| Convolution::of(fold, factors, graph, unpad))
            .map(Self::Convolution)
            .or_else(|| Product::of(fold, factors).map(Self::Product))
    }
}

/// `variables` by who mentions them: both factors, the first alone, and the second alone.
fn roles(variables: &[Variable], factors: [Element; 2]) -> [Vec<Variable>; 3] {
    [[true, true], [true, false], [false, true]].map(|role| {
        let has_role = |&it: &Variable| factors.map(|factor| mentions(factor, it)) == role;
        variables.iter().copied().filter(has_role).collect()
    })
}

/// The steps that do not have one element, if both factors move with each of them.
fn shared_steps(steps: &[Variable], factors: [Element; 2]) -> Option<Vec<Variable>> {
    let [shared, ..] = roles(steps, factors);
    let is_shared = |step: &Variable| step.extent.is(1) || shared.contains(step);
    steps.iter().all(is_shared).then_some(shared)
}

impl Product {
    fn of(fold: &Fold, mut factors: [Element; 2]) -> Option<Self> {
        let depth = shared_steps(&fold.steps, factors)?;
        let [batch, mut rows, mut columns] = roles(&fold.axes, factors);
        let place = |own: &[Variable]| fold.axes.iter().position(|it| Some(it) == own.last());
        // The result then needs no transposition.
        if !columns.is_empty() && place(&rows) > place(&columns) {
            factors.swap(0, 1);
            std::mem::swap(&mut rows, &mut columns);
        }
        (!rows.is_empty() || !columns.is_empty()).then_some(Self {
            factors,
            batch,
            rows,
            columns,
            depth,
        })
    }
}

fn before_cast(value: Element) -> Element {
    match value.kind() {
        Kind::Cast(inner) => inner,
        _ => value,
    }
}

/// The factors before they were widened, if both were signed bytes and the sum is of 32 bits.
/// Every dialect has a form for that.
pub(super) fn as_bytes(factors: [Element; 2]) -> [Element; 2] {
    let bytes = factors.map(before_cast);
    match factors[0].dtype() == DType::I32 && bytes.iter().all(|it| it.dtype() == DType::I8) {
        true => bytes,
        false => factors,
    }
}
