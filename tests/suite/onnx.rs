//! ONNX models, against what ONNX Runtime does with the same calls.
//!
//! tests/onnx/make_fixtures.py writes the models and the calls from tests/onnx/models.txt.

use std::path::{Path, PathBuf};

use opsmith::{Emit, Model, Opt, Options, Pipeline, Tensor};

use crate::common::{Scratch, floats};
use crate::pt2::replay;

pub fn fixture(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/onnx")
        .join(file)
}

fn load(name: &str) -> Model {
    Model::load(fixture(&format!("{name}.onnx"))).unwrap()
}

fn torch_text(name: &str) -> String {
    String::from_utf8(load(name).emit(Emit::Torch, &Options::new()).unwrap()).unwrap()
}

/// The model must agree on the tuned pipeline, and its torch-dialect text on the reference one.
fn agrees(name: &str) {
    let record = fixture(&format!("{name}.safetensors"));
    replay(&load(name), &record, &Options::new());
    let text = torch_text(name);
    let reread = Model::parse(&text, name).unwrap_or_else(|error| panic!("{error}\n{text}"));
    replay(
        &reread,
        &record,
        &Options::new().pipeline(Pipeline::Reference),
    );
}

macro_rules! models {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            agrees(stringify!($name));
        }
    )*};
}

models! {
    broadcast shape_arithmetic data_shapes branches loops scan sequences functions recurrent
    windows resizing indexing quantised attention pieces borders
}

/// The result of `op`, which is written from its operands on. They are `%x0`, `%x1` and so on.
fn apply(op: &str, types: &[&str], inputs: &mut [Tensor]) -> opsmith::Result<Tensor> {
    let (result, operands) = types.split_last().unwrap();
    let named = operands.iter().enumerate();
    let arguments: Vec<_> = named
        .map(|(n, ty)| format!("%x{n}: tensor<{ty}>"))
        .collect();
    let operands: Vec<_> = operands.iter().map(|ty| format!("tensor<{ty}>")).collect();
    let text = format!(
        "func.func @f({}) -> tensor<{result}> {{
          %y = {op} : ({}) -> tensor<{result}>
          return %y : tensor<{result}>
        }}",
        arguments.join(", "),
        operands.join(", ")
    );
    let model = Model::parse(&text, "op")?.compile(&Options::new())?;
    Ok(model.run(inputs)?.remove(0))
}

#[test]
fn tiny_results_keep_their_digits() {
    // -log(1 + exp(-20)), and -4 times the normal distribution's tail at 4.
    for (op, x, exact) in [
        (r#""onnx.LogSoftmax"(%x0)"#, 20.0, -2.061_153_6e-9),
        (r#""onnx.Gelu"(%x0)"#, -4.0, -1.266_849_7e-4),
    ] {
        let y = apply(op, &["2xf32"; 2], &mut [floats(&[2], &[x, 0.0])]).unwrap();
        let found = y.values::<f32>().unwrap()[0];
        assert!((found / exact - 1.0).abs() < 1e-3, "{op}: {found}");
    }
}

#[test]
fn an_integer_mean_rounds_down() {
    let op = r#""onnx.ScatterElements"(%x0, %x1, %x2) {reduction = "mean"}"#;
    let integers = |values: [i64; 2]| Tensor::from_slice(&[2], &values).unwrap();
    let mut inputs = [[-2, 2], [0, 1], [-3, 3]].map(integers);
    assert_eq!(apply(op, &["2xi64"; 4], &mut inputs), Ok(integers([-3, 2])));
}

#[test]
fn gemm_takes_a_batch() {
    let op = r#""onnx.Gemm"(%x0, %x1, %x2) {transA = 1 : si64}"#;
    let types = ["2x2x1xf32", "2x1xf32", "1xf32", "2x1x1xf32"];
    let a = floats(&[2, 2, 1], &[1.0, 2.0, 3.0, 4.0]);
    let mut inputs = [a, floats(&[2, 1], &[10.0, 1.0]), floats(&[1], &[0.5])];
    let expected = floats(&[2, 1, 1], &[12.5, 34.5]);
    assert_eq!(apply(op, &types, &mut inputs), Ok(expected));
}

#[test]
fn an_average_that_runtimes_disagree_on_is_refused() {
    let op = r#""onnx.AveragePool"(%x0) {ceil_mode = 1 : si64, count_include_pad = 1 : si64,
        dilations = [2], kernel_shape = [3], strides = [2]}"#;
    let error = apply(op, &["1x1x6xf32", "1x1x2xf32"], &mut []).unwrap_err();
    assert!(error.to_string().contains("is ambiguous"), "{error}");
}

#[test]
fn pieces_become_whole_ops() {
    let text = torch_text("pieces");
    for whole in ["layer_norm", "aten.gelu", "scaled_dot_product_attention"] {
        assert!(text.contains(whole), "no {whole} in {text}");
    }
    for piece in ["aten.erf", "aten.sqrt", "aten.isnan", "softmax"] {
        assert!(!text.contains(piece), "{piece} in {text}");
    }
}

#[test]
fn each_of_the_four_passes_matches_its_snapshot() {
    let text = std::fs::read_to_string(fixture("add.mlir")).unwrap();
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(fixture("snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let mut opt = Opt::default();
    for pass in [
        "convert-onnx-to-torch",
        "convert-function-types-to-torch-types",
        "finalize-torch-type-conversion",
        "erase-onnx-entry-point",
    ] {
        opt.add_pass(pass).unwrap();
        let output = crate::passes::run(&opt, &text, "add.mlir").unwrap();
        settings.bind(|| insta::assert_snapshot!(pass, output));
    }
}

#[test]
fn axes_that_are_an_input_are_compiled_in_and_checked() {
    let model = load("axes");
    let error = model.check(&Options::new()).unwrap_err().to_string();
    assert!(
        error.contains("onnx.ReduceSum: `axes` must be known"),
        "{error}"
    );

    let axes = |axis: i64| Tensor::from_slice(&[1], &[axis]).unwrap();
    let x = floats(&[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let known = [
        ("x".to_owned(), floats(&[2, 3], &[0.0; 6])),
        ("axes".to_owned(), axes(1)),
    ];
    let compiled = model.compile(&Options::new().known_inputs(known)).unwrap();
    let sums = compiled.run(&mut [x.clone(), axes(1)]).unwrap();
    assert_eq!(sums, [floats(&[2, 1], &[6.0, 15.0])]);
    let error = compiled
        .run(&mut [x.clone(), axes(0)])
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("another value of the input `axes`"),
        "{error}"
    );

    let scratch = Scratch::new();
    std::fs::copy(fixture("axes.onnx"), scratch.path("axes.onnx")).unwrap();
    for (axis, sums) in [
        (0, floats(&[1, 3], &[5.0, 7.0, 9.0])),
        (-1, sums[0].clone()),
    ] {
        scratch.write_tensors("in.npz", &[("input_0", x.clone()), ("input_1", axes(axis))]);
        scratch.succeed("run axes.onnx --inputs in.npz --outputs out.npz");
        let outputs = opsmith::files::read_tensors(scratch.path("out.npz")).unwrap();
        assert_eq!(outputs[0].1, sums);
    }
}

#[test]
fn sizes_with_one_name_must_agree() {
    let compiled = load("scan").compile(&Options::new()).unwrap();
    let mut inputs = [
        floats(&[2], &[0.0; 2]),
        floats(&[2, 3], &[0.0; 6]),
        floats(&[1, 2], &[0.0; 2]),
    ];
    let error = compiled.run(&mut inputs).unwrap_err().to_string();
    assert!(error.contains("`y`"), "{error}");
}
