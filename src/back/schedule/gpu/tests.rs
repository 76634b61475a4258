//! The expanded functions against libm, through the interpreter.

use opsmith_runtime::{DType, Tensor};

use super::Arithmetic;
use crate::back::schedule::functions;
use crate::loops::interpret::interpret;
use crate::loops::{
    BinaryOp, Dims, Element, Graph, Input, Kind, Node, Number, Operation, Output, TensorType,
    UnaryOp,
};

/// Special values, whole numbers, and a spread of moderate and extreme magnitudes of both signs.
fn samples(count: usize) -> Vec<f64> {
    let mut values = vec![0.0, 0.5, 1.0, 2.0, 3.0, 10.0, 1e3, 5e-324, 1e-40, 709.5];
    values.extend([f64::MAX, f64::INFINITY, f64::NAN, 65519.0, 65520.0, 3e-8]);
    // The f64 that is nearest to a multiple of π/2.
    values.push(6_381_956_970_095_103.0 * 2f64.powi(797));
    for n in 0..count {
        let fraction = (n as f64 * std::f64::consts::SQRT_2).fract();
        let exponent = |span: f64| (span * (2.0 * fraction - 1.0)).exp2();
        values.extend([fraction, 30.0 * fraction, exponent(30.0), exponent(1020.0)]);
    }
    values.iter().flat_map(|&value| [value, -value]).collect()
}

fn evaluate(
    dtype: DType,
    columns: &[Vec<f64>],
    formula: impl Fn(&[Element]) -> Element,
) -> Vec<f64> {
    let (mut graph, length) = (Graph::default(), columns[0].len());
    let shape = Dims::from([length]);
    let axes = shape.variables(0);
    let (mut loads, mut inputs) = (Vec::new(), Vec::new());
    for column in columns {
        let dtype_in = DType::F64;
        let tensor = graph.tensors.push(TensorType {
            dtype: dtype_in,
            shape,
        });
        let (name, initial) = (String::new(), None);
        graph.inputs.push(Input {
            name,
            tensor,
            initial,
        });
        loads.push(Element::load(dtype_in, tensor, Dims::of_variables(&axes)).to(dtype));
        inputs.push(Tensor::from_slice(&[length], column).unwrap());
    }
    let value = formula(&loads);
    let tensor = graph.tensors.push(TensorType {
        dtype: value.dtype(),
        shape,
    });
    graph.nodes.push(Node {
        results: vec![tensor],
        operation: Operation::Map { axes, value },
        origin: Default::default(),
    });
    graph.outputs.push(Output {
        tensor,
        writes: None,
    });
    let result = interpret(&graph, &inputs).unwrap().remove(0);
    let read = |position| {
        Number::read(result.dtype(), result.bytes(), position)
            .unwrap()
            .float()
    };
    (0..length).map(read).collect()
}

/// Asserts that expanding `formula` leaves only primitives, and moves it by at most `units` epsilons.
#[track_caller]
fn check(dtype: DType, columns: &[Vec<f64>], units: f64, formula: impl Fn(&[Element]) -> Element) {
    let expected = evaluate(dtype, columns, &formula);
    let found = evaluate(dtype, columns, |loads| {
        let expanded = Arithmetic::Widened.expand(&[formula(loads)])[0];
        for element in expanded.uses().elements {
            assert_eq!(functions::without_libm(element), element);
            assert!(!matches!(
                element.kind(),
                Kind::Binary(BinaryOp::CopySign, ..)
            ));
            assert_eq!(element.dtype(), element.dtype().opmath());
        }
        expanded
    });
    let (epsilon, least) = match dtype {
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    for (position, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        let is_close = expected.is_finite()
            && found.is_sign_negative() == expected.is_sign_negative()
            && (found - expected).abs() <= units * epsilon * expected.abs().max(least);
        let operands: Vec<_> = columns.iter().map(|column| column[position]).collect();
        let symbols = [0, 1].map(|position| Element::accumulator(dtype, position));
        assert!(
            is_close
                || found.to_bits() == expected.to_bits()
                || found.is_nan() && expected.is_nan(),
            "{dtype} {:?} of {operands:?} is {found:e}, expected {expected:e}",
            formula(&symbols)
        );
    }
}

#[test]
fn functions_of_one_number_are_within_four_epsilons() {
    use UnaryOp::*;
    let columns = [samples(150)];
    for op in [
        Trunc, Sqrt, Exp, Expm1, Log, Log1p, Log2, Log10, Sin, Cos, Tan, Asin, Acos, Atan, Sinh,
        Cosh, Tanh, Asinh, Acosh, Atanh, Erf, Erfc,
    ] {
        for dtype in [DType::F32, DType::F64] {
            check(dtype, &columns, 4.0, |x| Element::unary(op, x[0]));
        }
    }
}

#[test]
fn remainders_are_exact_and_powers_and_angles_close() {
    let values = samples(6);
    let pairs = values
        .iter()
        .flat_map(|&a| values.iter().map(move |&b| (a, b)));
    let columns = <[Vec<f64>; 2]>::from(pairs.unzip::<_, _, Vec<_>, Vec<_>>());
    for dtype in [DType::F32, DType::F64] {
        check(dtype, &columns, 0.0, |x| x[0] % x[1]);
        check(dtype, &columns, 0.0, |x| x[0] / x[1]);
        check(dtype, &columns, 4.0, |x| x[0].atan2(x[1]));
        check(dtype, &columns, 16.0, |x| x[0].powf(x[1]));
    }
}

#[test]
fn whole_powers_and_logarithms_are_exact() {
    let whole = |range: std::ops::Range<i32>| range.map(f64::from);
    let pairs = whole(-10..11).flat_map(|a| whole(0..13).map(move |b| (a, b)));
    let columns = <[Vec<f64>; 2]>::from(pairs.unzip::<_, _, Vec<_>, Vec<_>>());
    let tens = [whole(0..11).map(|n| 10f64.powf(n)).collect()];
    for dtype in [DType::F32, DType::F64] {
        check(dtype, &columns, 0.0, |x| x[0].powf(x[1]));
        check(dtype, &tens, 0.0, |x| x[0].log10());
    }
}

#[test]
fn sixteen_bit_floats_round_exactly() {
    let ties = (0..4096).map(|n| f64::from(n) + 0.5);
    let tiny = (0..4096).map(|n| f64::from(n) * 2f64.powi(-25));
    let columns = [samples(500).into_iter().chain(ties).chain(tiny).collect()];
    for half in [DType::F16, DType::BF16] {
        check(DType::F32, &columns, 0.0, |x| x[0].to(half).to(DType::F32));
    }
}
