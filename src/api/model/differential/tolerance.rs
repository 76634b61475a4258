//! How far each result of a program may move when its sums are reordered and its functions
//! approximated.
//!
//! A twin of the program rounds worse, at random, from the first such step on. What the twin does
//! to an element is that element's own scale of error, whatever its neighbours hold. An element
//! that no such step reaches gets no tolerance at all.

use opsmith_runtime::DType::{BF16, F16, F32, F64, I32, U32};
use opsmith_runtime::{Result, Tensor};
use rustc_hash::FxHashSet;

use crate::loops::{
    BinaryOp, Dims, Element, Graph, Input, Kind, Number, Operation, Rewriter, TensorType, UnaryOp,
    Uses,
};

/// Enough that an element is next to certain to be moved well by one of them.
const TRIALS: u32 = 8;
/// The twin's relative error in each f32 operation.
const SHAKE: f64 = 1.0 / (1 << 20) as f64;

pub(super) fn values(tensor: &Tensor) -> Vec<f64> {
    let (dtype, mut position) = (tensor.dtype(), 0..);
    let read = || Number::read(dtype, tensor.bytes(), position.next()?);
    let numbers = std::iter::from_fn(read);
    numbers.map(|it| it.cast(dtype, F64).float()).collect()
}

/// Stands for the number of the trial. In trial 0 nothing is shaken.
fn trial() -> Element {
    Element::accumulator(U32, usize::MAX)
}

/// `value` plus up to `size` either way, by a hash of its bits and the trial.
fn moved(value: Element, size: Element) -> Element {
    let mixed = (value.bitcast(U32) ^ (trial() * 0x632b_e5ab)) * 0x2c1b_3c6d;
    let hash = (mixed ^ (mixed >> 15)) * 0x297a_2d39;
    let moved = value + size * (hash.bitcast(I32).to(F32) * 0.5f64.powi(31));
    (trial().differs(0) & value.abs().less(f64::INFINITY)).select(moved, value)
}

fn is_approximated(element: Element) -> bool {
    use UnaryOp::{Abs, Ceil, Floor, Negate, Not, RoundEven, Sqrt, Trunc};
    match element.kind() {
        Kind::Unary(Abs | Ceil | Floor | Negate | Not | RoundEven | Sqrt | Trunc, _) => false,
        Kind::Binary(BinaryOp::Add, running, _) => {
            element.dtype().is_float() && matches!(running.kind(), Kind::Accumulator(_))
        }
        Kind::Unary(..) | Kind::MultiplyAdd(..) | Kind::Binary(BinaryOp::Power, ..) => true,
        _ => false,
    }
}

fn shaken(element: Element) -> Element {
    use BinaryOp::{Add, Divide, Multiply, Subtract};
    let rounds = matches!(
        element.kind(),
        Kind::Binary(Add | Subtract | Multiply | Divide, ..) | Kind::Unary(UnaryOp::Sqrt, _)
    );
    match (element.dtype(), element.kind()) {
        // The least change before such a rounding can become a whole step after it.
        (F16, Kind::Cast(wide)) => moved(wide, wide.abs().maximum(6.2e-5) / 1024.0).to(F16),
        (BF16, Kind::Cast(wide)) => moved(wide, wide / 128.0).to(BF16),
        (F32, _) if rounds || is_approximated(element) => moved(element, element * SHAKE),
        _ => element,
    }
}

/// `graph` with one more input, the number of the trial.
pub(super) fn twin(graph: &Graph) -> Graph {
    let (mut graph, shape) = (graph.clone(), Dims::scalar());
    let tensor = graph.tensors.push(TensorType { dtype: U32, shape });
    graph.inputs.push(Input {
        name: "trial".to_owned(),
        tensor,
        initial: None,
    });
    let mut inexact = FxHashSet::default();
    for node in &mut graph.nodes {
        let operation = &mut node.operation;
        let elements = Uses::of(operation.elements()).elements;
        let follows = operation.reads().iter().any(|it| inexact.contains(it));
        if matches!(operation, Operation::Check { .. })
            || !(follows || elements.into_iter().any(is_approximated))
        {
            continue;
        }
        inexact.extend(node.results.iter().copied());
        let mut shake = Rewriter::new().with_rule(shaken);
        let mut number = Rewriter::new().with_element(trial(), Element::load(U32, tensor, shape));
        operation.map_elements(|element| number.element(shake.element(element)));
    }
    graph
}

/// For each output, the tolerance of each element. `run` runs the twin, given its last input.
pub(super) fn measure(mut run: impl FnMut(Tensor) -> Result<Vec<Tensor>>) -> Result<Vec<Vec<f64>>> {
    let mut run = |trial: u32| run(Tensor::from_slice(&[], &[trial])?);
    let calm = run(0)?;
    let mut tolerances: Vec<_> = calm.iter().map(|it| vec![0.0; values(it).len()]).collect();
    for trial in 1..=TRIALS {
        for ((tolerances, calm), shaken) in tolerances.iter_mut().zip(&calm).zip(run(trial)?) {
            // A 16-bit float was shaken by a whole step already.
            let margin = if calm.dtype() == F32 { 32.0 } else { 4.0 };
            let pairs = values(calm).into_iter().zip(values(&shaken));
            for (tolerance, (calm, shaken)) in tolerances.iter_mut().zip(pairs) {
                let distance = match calm.is_nan() == shaken.is_nan() {
                    true => (calm - shaken).abs(),
                    false => f64::INFINITY,
                };
                *tolerance = f64::max(*tolerance, margin * distance);
            }
        }
    }
    Ok(tolerances)
}
