//! The tuned pipeline's own mathematical functions, held to the bounds of docs/performance.md.

use opsmith::{Model, Options, Tensor};

type Exact = fn(f64) -> f64;

/// Each op, its value in f64, and its bound in f32.
const FUNCTIONS: [(&str, Exact, f64); 21] = [
    ("exp", f64::exp, 1.5),
    ("expm1", f64::exp_m1, 4.0),
    ("log", f64::ln, 1.5),
    ("log1p", f64::ln_1p, 2.0),
    ("log2", f64::log2, 2.5),
    ("log10", f64::log10, 2.5),
    ("sin", f64::sin, 3.0),
    ("cos", f64::cos, 3.0),
    ("tanh", f64::tanh, 7.0),
    ("erf", libm::erf, 7.0),
    ("sigmoid", |x| 1.0 / (1.0 + (-x).exp()), 3.0),
    ("tan", f64::tan, 1.5),
    ("asin", f64::asin, 1.0),
    ("acos", f64::acos, 1.0),
    ("atan", f64::atan, 1.0),
    ("sinh", f64::sinh, 1.0),
    ("cosh", f64::cosh, 1.0),
    ("asinh", libm::asinh, 1.0),
    ("acosh", acosh, 1.0),
    ("atanh", libm::atanh, 1.0),
    ("erfc", libm::erfc, 7.0),
];
/// The bound of every function in f64. It includes libm's own error.
const DOUBLE_BOUND: f64 = 6.0;

const SPECIAL: [f32; 5] = [0.0, 1.0, f32::INFINITY, f32::MAX, f32::NAN];

/// The `libm` crate gives a number for some arguments below one.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

fn apply(op: &str, input: Tensor, dtype: &str) -> Tensor {
    let ty = format!("!torch.vtensor<[?],{dtype}>");
    let text = format!(
        "func.func @f(%x: {ty}) -> {ty} {{
           %y = torch.aten.{op} %x : {ty} -> {ty}
           return %y : {ty}
         }}"
    );
    let model = Model::parse(&text, op).unwrap();
    let compiled = model.compile(&Options::new());
    compiled.unwrap().run(&mut [input]).unwrap().remove(0)
}

/// The distance from `exact` in units of `step`. `rounded` is the nearest value of the dtype.
fn distance(found: f64, exact: f64, rounded: f64, step: f64) -> f64 {
    if !rounded.is_finite() || !found.is_finite() || exact == 0.0 {
        let is_same = found.to_bits() == rounded.to_bits() || (found.is_nan() && exact.is_nan());
        return if is_same { 0.0 } else { f64::INFINITY };
    }
    (found - exact).abs() / step
}

/// `errors` pairs each distance with its argument.
fn fault(op: &str, errors: impl Iterator<Item = (f64, f64)>, bound: f64) -> Option<String> {
    let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    (worst > bound).then(|| format!("{op}({at:e}) is {worst:.2} ULP off"))
}

#[test]
fn f32_functions_are_as_accurate_as_stated() {
    let spread = (0..=u32::MAX).step_by(8191).map(f32::from_bits);
    let values: Vec<f32> = spread.chain(SPECIAL).chain(SPECIAL.map(|x| -x)).collect();
    let check = |&(op, function, bound): &(&str, Exact, f64)| {
        let input = Tensor::from_slice(&[values.len()], &values).unwrap();
        let output = apply(op, input, "f32");
        let errors = (values.iter().zip(output.values::<f32>().unwrap()))
            // There PyTorch's sigmoid is zero too, since its exp(-x) overflows.
            .filter(|(x, _)| !(op == "sigmoid" && **x < -88.0))
            .map(|(&x, &found)| {
                let exact = function(x.into());
                let (rounded, size) = (exact as f32, exact.abs() as f32);
                let step = f64::from(size.next_up()) - f64::from(size);
                (
                    distance(found.into(), exact, rounded.into(), step),
                    x.into(),
                )
            });
        fault(op, errors, bound)
    };
    let faults: Vec<String> = FUNCTIONS.iter().filter_map(check).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn f32_powers_are_as_accurate_as_stated() {
    let spread = (1..f32::MAX.to_bits()).step_by(65_521).map(f32::from_bits);
    let bases: Vec<f32> = spread.chain((1..4000).map(|n| n as f32 / 2000.0)).collect();
    // Exponents whose results are spread over all the floats.
    let exponent = |(&base, n): (&f32, i32)| (n % 2777 - 1500) as f32 / 10.0 / base.log2();
    let exponents: Vec<f32> = bases.iter().zip(0..).map(exponent).collect();
    let ty = "!torch.vtensor<[?],f32>";
    let text = format!(
        "func.func @f(%a: {ty}, %b: {ty}) -> {ty} {{
           %y = torch.aten.pow.Tensor_Tensor %a, %b : {ty}, {ty} -> {ty}
           return %y : {ty}
         }}"
    );
    let compiled = Model::parse(&text, "pow").unwrap().compile(&Options::new());
    let mut inputs = [&bases, &exponents].map(|all| Tensor::from_slice(&[all.len()], all).unwrap());
    let output = compiled.unwrap().run(&mut inputs).unwrap().remove(0);
    let pairs = bases.iter().zip(&exponents);
    let errors = (pairs.zip(output.values::<f32>().unwrap())).map(|((&a, &b), &found)| {
        let exact = f64::from(a).powf(b.into());
        let rounded = exact as f32;
        let step = f64::from(rounded.next_up()) - f64::from(rounded);
        (
            distance(found.into(), exact, rounded.into(), step),
            a.into(),
        )
    });
    assert_eq!(fault("pow", errors, 1.0), None);
}

#[test]
fn f64_functions_are_as_accurate_as_stated() {
    let spread = (0..=u64::MAX >> 1)
        .step_by((1 << 49) - 111)
        .map(f64::from_bits);
    let fractions = (0..8000).map(|n| (f64::from(n) * std::f64::consts::SQRT_2).fract());
    let moderate = fractions.flat_map(|x| [x, 1.0 - x.powi(9), 30.0 * x, 750.0 * x, 2e6 * x]);
    let sizes = spread.chain(moderate).chain(SPECIAL.map(f64::from));
    let values: Vec<f64> = sizes.flat_map(|x| [x, -x]).collect();
    let check = |&(op, function, _): &(&str, Exact, f64)| {
        let input = Tensor::from_slice(&[values.len()], &values).unwrap();
        let output = apply(op, input, "f64");
        let errors = (values.iter().zip(output.values::<f64>().unwrap())).map(|(&x, &found)| {
            let exact = function(x);
            let step = exact.abs() - exact.abs().next_down();
            (distance(found, exact, exact, step), x)
        });
        fault(op, errors, DOUBLE_BOUND)
    };
    let faults: Vec<String> = FUNCTIONS.iter().filter_map(check).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}
