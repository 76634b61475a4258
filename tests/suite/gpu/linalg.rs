//! Linalg text on a GPU and in the tuned pipeline, against MLIR's own lowering of the same text.

use half::{bf16, f16};
use opsmith::{DType, Emit, Model, Options, Pipeline, Tensor};

use super::{on_gpu, program, text};
use crate::common::floats;
use crate::pt2::{fixture, replay};

const INTEGERS: [i64; 12] = [
    0,
    1,
    -1,
    2,
    -3,
    7,
    15,
    -100,
    127,
    -128,
    i32::MIN as i64,
    i64::MIN,
];
const FLOATS: [f64; 14] = [
    0.0,
    -0.0,
    0.5,
    -1.0,
    2.5,
    -3.0,
    6.0,
    1e-6,
    88.5,
    -1e7,
    3e30,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// Two tensors that hold every pair of the telling values of `dtype`.
fn pairs(dtype: DType) -> [Tensor; 2] {
    let float = |value: &f64| match dtype {
        DType::F16 => f16::from_f64(*value).to_le_bytes().to_vec(),
        DType::BF16 => bf16::from_f64(*value).to_le_bytes().to_vec(),
        DType::F32 => (*value as f32).to_le_bytes().to_vec(),
        _ => value.to_le_bytes().to_vec(),
    };
    let values: Vec<_> = match dtype {
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 => FLOATS.iter().map(float).collect(),
        _ => INTEGERS
            .map(|value| value.to_le_bytes()[..dtype.size()].to_vec())
            .into(),
    };
    let count = values.len();
    [count, 1].map(|stride| {
        let bytes = (0..count * count).flat_map(|n| values[n / stride % count].clone());
        Tensor::from_bytes(dtype, &[count * count], &bytes.collect::<Vec<_>>()).unwrap()
    })
}

/// A function with one result for each of `lines`: the last value that it defines, of the type
/// beside it, from the elements `%a` and `%b`. `T` stands for their type.
fn elementwise(ty: &str, lines: &[(String, &str)]) -> Model {
    let (mut body, mut names, mut types) = (String::new(), Vec::new(), Vec::new());
    for (number, (line, result)) in lines.iter().enumerate() {
        body += &format!(
            "%r{number} = tensor.generate %n {{
              ^bb0(%i: index):
                %a = tensor.extract %x[%i] : tensor<?xT>
                %b = tensor.extract %y[%i] : tensor<?xT>
                {line}
                tensor.yield %r : {result}
            }} : tensor<?x{result}>\n"
        );
        names.push(format!("%r{number}"));
        types.push(format!("tensor<?x{result}>"));
    }
    let (names, types) = (names.join(", "), types.join(", "));
    let text = format!(
        "func.func @forward(%x: tensor<?xT>, %y: tensor<?xT>) -> ({types}) {{
          %zero = arith.constant 0 : index
          %n = tensor.dim %x, %zero : tensor<?xT>
          {body} return {names} : {types}
        }}"
    );
    Model::parse(&text.replace('T', ty), "test").unwrap()
}

/// Floats must be within `tolerance` of their size, and all else equal.
#[track_caller]
fn assert_agrees(model: &Model, inputs: &mut [Tensor], tolerance: f64) {
    let [on_gpu, tuned, expected] = [
        on_gpu(),
        Options::new(),
        Options::new().pipeline(Pipeline::Reference),
    ]
    .map(|options| model.compile(&options).unwrap().run(inputs).unwrap());
    for found in [on_gpu, tuned] {
        assert_close(inputs, &found, &expected, tolerance);
    }
}

#[track_caller]
fn assert_close(inputs: &[Tensor], found: &[Tensor], expected: &[Tensor], tolerance: f64) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"));
    for (number, (found, expected)) in found.iter().zip(expected).enumerate() {
        let value = |bytes: &[u8]| match expected.dtype() {
            DType::F16 => Some(f16::from_le_bytes(bytes.try_into().unwrap()).to_f64()),
            DType::BF16 => Some(bf16::from_le_bytes(bytes.try_into().unwrap()).to_f64()),
            DType::F32 => Some(f32::from_le_bytes(bytes.try_into().unwrap()).into()),
            DType::F64 => Some(f64::from_le_bytes(bytes.try_into().unwrap())),
            _ => None,
        };
        let size = expected.dtype().size();
        let elements = found
            .bytes()
            .chunks(size)
            .zip(expected.bytes().chunks(size));
        for (position, (a, b)) in elements.enumerate() {
            // Vulkan may flush subnormal floats to zero.
            let is_close = value(a).zip(value(b)).is_some_and(|(a, b)| {
                (a.is_nan() && b.is_nan())
                    || (b != 0.0 && b.is_finite() && (a - b).abs() <= tolerance * b.abs() + 1e-37)
            });
            let values = [value(a), value(b)];
            assert!(
                a == b || is_close,
                "{inputs:?}: output {number}[{position}]: {a:?}, expected {b:?}: {values:?}"
            );
        }
    }
}

fn lines<'a>(
    names: &str,
    result: &'a str,
    line: impl Fn(&str) -> String,
) -> Vec<(String, &'a str)> {
    names
        .split_whitespace()
        .map(|name| (line(name), result))
        .collect()
}

fn function_lines() -> Vec<(String, &'static str)> {
    let unary = "sqrt rsqrt exp exp2 expm1 log log1p log2 log10 sin cos tan asin acos atan sinh \
        cosh tanh asinh acosh atanh erf erfc";
    let mut all = lines(unary, "T", |name| format!("%r = math.{name} %a : T"));
    all.extend(lines("powf atan2", "T", |name| {
        format!("%r = math.{name} %a, %b : T")
    }));
    all
}

pub(super) fn functions() -> Model {
    elementwise("f32", &function_lines())
}

#[test]
fn functions_follow_libm() {
    assert_agrees(&functions(), &mut pairs(DType::F32), 6e-7);
    assert_agrees(
        &elementwise("f64", &function_lines()),
        &mut pairs(DType::F64),
        2e-15,
    );
}

#[test]
fn float_arithmetic_is_exact() {
    let binary = "arith.addf arith.subf arith.mulf arith.divf arith.remf math.copysign";
    let mut all = lines(binary, "T", |name| format!("%r = {name} %a, %b : T"));
    let unary = "arith.negf math.absf math.floor math.ceil math.trunc math.round math.roundeven";
    all.extend(lines(unary, "T", |name| format!("%r = {name} %a : T")));
    // Either zero may come back for zeros of both signs.
    all.extend(lines("minimumf maximumf minnumf maxnumf", "T", |name| {
        format!(
            "%m = arith.{name} %a, %b : T\n%z = arith.constant 0.0 : T\n%r = arith.addf %m, %z : T"
        )
    }));
    for operands in ["%a, %z", "%z, %a"] {
        all.extend(lines("addf subf mulf divf", "T", |name| {
            format!("%z = arith.constant 0.0 : T\n%r = arith.{name} {operands} : T")
        }));
    }
    all.push(("%r = arith.subf %a, %a : T".to_owned(), "T"));
    let predicates = "oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno";
    all.extend(lines(predicates, "i1", |name| {
        format!("%r = arith.cmpf {name}, %a, %b : T")
    }));
    for (ty, dtype) in [
        ("f16", DType::F16),
        ("bf16", DType::BF16),
        ("f32", DType::F32),
        ("f64", DType::F64),
    ] {
        assert_agrees(&elementwise(ty, &all), &mut pairs(dtype), 0.0);
    }
}

#[test]
fn integer_arithmetic_is_exact() {
    let binary = "addi subi muli minsi minui maxsi maxui andi ori xori";
    let mut all = lines(binary, "T", |name| format!("%r = arith.{name} %a, %b : T"));
    // The right operand is moved into 2..=7.
    let partial = "divsi divui remsi remui floordivsi ceildivsi ceildivui shli shrsi shrui";
    all.extend(lines(partial, "T", |name| {
        format!(
            "%low = arith.constant 2 : T\n%high = arith.constant 7 : T\n%c = arith.maxsi %b, %low : T
            %d = arith.minsi %c, %high : T\n%r = arith.{name} %a, %d : T"
        )
    }));
    let predicates = "eq ne slt sle sgt sge ult ule ugt uge";
    all.extend(lines(predicates, "i1", |name| {
        format!("%r = arith.cmpi {name}, %a, %b : T")
    }));
    all.extend(lines("sitofp uitofp", "f32", |name| {
        format!("%r = arith.{name} %a : T to f32")
    }));
    all.push(("%r = math.absi %a : T".to_owned(), "T"));
    for (ty, dtype) in [
        ("i8", DType::I8),
        ("i16", DType::I16),
        ("i32", DType::I32),
        ("i64", DType::I64),
    ] {
        assert_agrees(&elementwise(ty, &all), &mut pairs(dtype), 0.0);
    }
}

/// Mesa 22 gets these wrong if they reach it as they are written.
#[test]
fn widened_integers_compare_with_constants() {
    for (ty, dtype) in [("i8", DType::I8), ("i16", DType::I16), ("i32", DType::I32)] {
        let mut all = Vec::new();
        for extension in ["extsi", "extui"] {
            all.extend(lines("eq slt sge ult", "i1", |name| {
                format!(
                    "%wide = arith.{extension} %a : T to i64\n%four = arith.constant 4 : i64
                    %r = arith.cmpi {name}, %wide, %four : i64"
                )
            }));
        }
        assert_agrees(&elementwise(ty, &all), &mut pairs(dtype), 0.0);
    }
}

const TENSOR_OPS: &str = "
func.func @forward(%x: tensor<?x6xf32>, %start: tensor<i64>) -> (tensor<1x2x?x3xf32>, tensor<?x6xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %half = arith.constant 0.5 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x6xf32>
  %padded = tensor.pad %x low[1, 1] high[1, 0] {
    ^bb0(%i: index, %j: index):
      tensor.yield %half : f32
  } : tensor<?x6xf32> to tensor<?x7xf32>
  %tall = tensor.dim %padded, %c0 : tensor<?x7xf32>
  %image = tensor.expand_shape %padded [[0, 1, 2], [3]] output_shape [1, 1, %tall, 7] : tensor<?x7xf32> into tensor<1x1x?x7xf32>
  %filter = arith.constant dense<[[[[1., 2., 3.], [4., 5., 6.], [7., 8., 9.]]], [[[0., -1., 0.], [2., 0., 2.], [0., 1., 0.]]]]> : tensor<2x1x3x3xf32>
  %empty = tensor.empty(%rows) : tensor<1x2x?x3xf32>
  %bias = linalg.fill ins(%half : f32) outs(%empty : tensor<1x2x?x3xf32>) -> tensor<1x2x?x3xf32>
  %convolved = linalg.conv_2d_nchw_fchw {strides = dense<[1, 2]> : vector<2xi64>} ins(%image, %filter : tensor<1x1x?x7xf32>, tensor<2x1x3x3xf32>) outs(%bias : tensor<1x2x?x3xf32>) -> tensor<1x2x?x3xf32>
  %number = tensor.extract %start[] : tensor<i64>
  %at = arith.index_cast %number : i64 to index
  %odd = tensor.extract_slice %x[%at, 1] [1, 3] [1, 2] : tensor<?x6xf32> to tensor<3xf32>
  %edited = tensor.insert_slice %odd into %x[0, 2] [1, 3] [1, 1] : tensor<3xf32> into tensor<?x6xf32>
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
  %joined = tensor.concat dim(0) %flat, %odd : (tensor<?xf32>, tensor<3xf32>) -> tensor<?xf32>
  return %convolved, %edited, %joined : tensor<1x2x?x3xf32>, tensor<?x6xf32>, tensor<?xf32>
}";

#[test]
fn tensor_ops_agree_and_are_checked() {
    let model = Model::parse(TENSOR_OPS, "test").unwrap();
    let x = floats(&[3, 6], &(0..18).map(|n| n as f32).collect::<Vec<_>>());
    let inputs = |start: i64| [x.clone(), Tensor::from_slice(&[], &[start]).unwrap()];
    assert_agrees(&model, &mut inputs(2), 0.0);
    let compiled = model.compile(&on_gpu()).unwrap();
    for start in [3, -1, i64::MAX] {
        let error = compiled.run(&mut inputs(start)).unwrap_err().to_string();
        assert!(
            error.contains("line 18: tensor.extract_slice: the slice runs out of bounds"),
            "{error}"
        );
    }
    let error = compiled
        .run(&mut [floats(&[1, 1], &[0.0]), inputs(0)[1].clone()])
        .unwrap_err();
    assert!(
        error.to_string().contains("dimension 1 must be 6"),
        "{error}"
    );
}

#[test]
fn emitted_linalg_runs() {
    let linalg = text(&program("weights"), Emit::Linalg);
    replay(
        &Model::parse(&linalg, "weights").unwrap(),
        &fixture("weights.safetensors"),
        &on_gpu(),
    );
}

#[test]
fn an_op_that_cannot_run_is_named() {
    let model = elementwise("i32", &[("%r = math.ctpop %a : T".to_owned(), "T")]);
    let error = model.compile(&on_gpu()).unwrap_err().to_string();
    assert!(
        error.contains("line 8: math.ctpop: the loop IR has no form for this op"),
        "{error}"
    );
}
