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
    let options = Options::new().legal_ops([
        "aten.native_layer_norm",
        "aten.scaled_dot_product_attention",
    ]);
    String::from_utf8(load(name).emit(Emit::Torch, &options).unwrap()).unwrap()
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
    windows spectra resizing indexing quantised attention pieces borders guarded_attention long_sizes powers
    grouped_query grouped_options multi_head ranks output_rank growing open_sequences untrue_names
    small_inputs old_opset fused trees classical listed_starts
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
fn an_operand_of_opset_6_broadcasts_from_its_axis() {
    let op = r#""onnx.Sub"(%x0, %x1) {axis = 0 : si64, broadcast = 1 : si64, onnx_opset = 6}"#;
    let mut inputs = [
        floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]),
        floats(&[2], &[1.0, 3.0]),
    ];
    let expected = floats(&[2, 2], &[0.0, 1.0, 0.0, 1.0]);
    assert_eq!(
        apply(op, &["2x2xf32", "2xf32", "2x2xf32"], &mut inputs),
        Ok(expected)
    );
}

#[test]
fn a_split_may_have_hundreds_of_parts() {
    let text = format!(
        r#"func.func @f(%x: tensor<300xf32>) -> tensor<1xf32> {{
          %sizes = "onnx.Constant"() {{value = dense<1> : tensor<300xi64>}} : () -> tensor<300xi64>
          %parts:300 = "onnx.Split"(%x, %sizes) : (tensor<300xf32>, tensor<300xi64>) -> ({})
          return %parts#298 : tensor<1xf32>
        }}"#,
        ["tensor<1xf32>"; 300].join(", ")
    );
    let model = Model::parse(&text, "f").unwrap().compile(&Options::new());
    let x: Vec<f32> = (0..300_u16).map(f32::from).collect();
    let parts = model.unwrap().run(&mut [floats(&[300], &x)]);
    assert_eq!(parts, Ok(vec![floats(&[1], &[298.0])]));
}

#[test]
fn the_inputs_at_hand_decide_an_outputs_rank() {
    let x = floats(&[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let as_declared = load("output_rank").compile(&Options::new()).unwrap();
    let error = as_declared.run(&mut [x.clone()]).unwrap_err().to_string();
    assert!(error.contains("another rank"), "{error}");

    let scratch = Scratch::new();
    std::fs::copy(fixture("output_rank.onnx"), scratch.path("model.onnx")).unwrap();
    scratch.write_tensors("in.npz", &[("x", x.clone())]);
    let mut command = crate::common::opsmith();
    command.args("run model.onnx --inputs in.npz --outputs out.npz".split(' '));
    command
        .current_dir(scratch.path(""))
        .env("OPSMITH_CACHE", scratch.path("cache"));
    assert!(command.status().unwrap().success());
    let outputs = opsmith::files::read_tensors(scratch.path("out.npz")).unwrap();
    assert_eq!(outputs[0].1, x);
}

#[test]
fn pieces_become_whole_ops() {
    let text = torch_text("pieces");
    for whole in ["layer_norm", "aten.gelu", "scaled_dot_product_attention"] {
        assert!(text.contains(whole), "no {whole} in {text}");
    }
    for piece in ["aten.erf", "aten.sqrt", "softmax"] {
        assert!(!text.contains(piece), "{piece} in {text}");
    }
}

/// The result of `op` on operands of `dtype`, which are given and returned as `float32`.
fn in_half(op: &str, dtype: &str, operands: &[&[f32]]) -> Vec<f32> {
    let [wide, half] = ["f32", dtype].map(|element| format!("tensor<?x{element}>"));
    let each = |text: &dyn Fn(usize) -> String, separator| {
        let items: Vec<_> = (0..operands.len()).map(text).collect();
        items.join(separator)
    };
    let cast = |n| format!("%x{n} = \"onnx.Cast\"(%a{n}) {{to = {dtype}}} : ({wide}) -> {half}");
    let text = format!(
        "func.func @f({}) -> {wide} {{
          {}
          %y = {op} : ({}) -> {half}
          %z = \"onnx.Cast\"(%y) {{to = f32}} : ({half}) -> {wide}
          return %z : {wide}
        }}",
        each(&|n| format!("%a{n}: {wide}"), ", "),
        each(&cast, "\n"),
        each(&|_| half.clone(), ", "),
    );
    let compiled = Model::parse(&text, "op").unwrap().compile(&Options::new());
    let mut inputs: Vec<_> = (operands.iter())
        .map(|one| floats(&[one.len()], one))
        .collect();
    let outputs = compiled.unwrap().run(&mut inputs).unwrap();
    outputs[0].values::<f32>().unwrap().to_vec()
}

#[test]
fn sixteen_bit_floats_are_rounded_once() {
    // The sum of the exponentials is beyond the largest float16, and the quotient is exact.
    let shares = in_half(r#""onnx.Softmax"(%x0)"#, "f16", &[&vec![0.0; 1 << 17]]);
    assert!(shares.iter().all(|&share| share == 0.5_f32.powi(17)));
    let mean = in_half(r#""onnx.Mean"(%x0, %x1)"#, "f16", &[&[60000.0], &[60000.0]]);
    assert_eq!(mean, [60000.0]);
    // Either 1 alone would be lost.
    for (dtype, large) in [("f16", 2048.0), ("bf16", 256.0)] {
        let sum = in_half(
            r#""onnx.Sum"(%x0, %x1, %x2)"#,
            dtype,
            &[&[large], &[1.0], &[1.0]],
        );
        assert_eq!(sum, [large + 2.0]);
    }
    assert_eq!(
        in_half(r#""onnx.Add"(%x0, %x1)"#, "f16", &[&[2048.0], &[1.0]]),
        [2048.0]
    );
}

#[test]
fn attention_weights_reach_the_values_unrounded() {
    // A third, rounded to float16 and taken three times, would fall short of one by 2^-12.
    let text = r#"func.func @f(%a: tensor<1x3xf32>, %b: tensor<3x1xf32>) -> tensor<1x1xf32> {
      %scores = "onnx.Cast"(%a) {to = f16} : (tensor<1x3xf32>) -> tensor<1x3xf16>
      %values = "onnx.Cast"(%b) {to = f16} : (tensor<3x1xf32>) -> tensor<3x1xf16>
      %weights = "onnx.Softmax"(%scores) : (tensor<1x3xf16>) -> tensor<1x3xf16>
      %y = "onnx.MatMul"(%weights, %values) : (tensor<1x3xf16>, tensor<3x1xf16>) -> tensor<1x1xf16>
      %z = "onnx.Cast"(%y) {to = f32} : (tensor<1x1xf16>) -> tensor<1x1xf32>
      return %z : tensor<1x1xf32>
    }"#;
    let model = Model::parse(text, "f").unwrap().compile(&Options::new());
    let mut inputs = [
        floats(&[1, 3], &[0.0; 3]),
        floats(&[3, 1], &[2047.0, 2047.0, 2046.0]),
    ];
    assert_eq!(
        model.unwrap().run(&mut inputs),
        Ok(vec![floats(&[1, 1], &[2047.0])])
    );
}

#[test]
fn attention_ignores_what_its_masks_hide() {
    let column = |values: &[f32]| floats(&[1, 1, values.len(), 1], values);
    let [queries, keys, result] = ["1x1x2x1xf32", "1x1x3x1xf32", "1x1x2x1xf32"];
    let seen = Tensor::from_bytes(opsmith::DType::Bool, &[1, 3], &[1, 1, 0]).unwrap();
    let bias = floats(&[1, 3], &[0.0; 3]);
    for (attributes, mask, ty, expected) in [
        ("", &seen, "1x3xi1", [3.0, 3.0]),
        ("softcap = 5.0 : f32", &seen, "1x3xi1", [3.0, 3.0]),
        ("is_causal = 1 : si64", &bias, "1x3xf32", [2.0, 3.0]),
        (
            "right_window_size = 0 : si64, left_window_size = 0 : si64",
            &bias,
            "1x3xf32",
            [2.0, 4.0],
        ),
    ] {
        let op = format!(r#""onnx.Attention"(%x0, %x1, %x2, %x3) {{{attributes}}}"#);
        let (stale_keys, stale_values) = ([1.0, 1.0, f32::NAN], [2.0, 4.0, f32::INFINITY]);
        let mut inputs = [
            column(&[1.0; 2]),
            column(&stale_keys),
            column(&stale_values),
            mask.clone(),
        ];
        let found = apply(&op, &[queries, keys, keys, ty, result], &mut inputs);
        assert_eq!(found, Ok(column(&expected)), "{attributes}");
    }
}

#[test]
fn guarded_attention_stays_whole() {
    let text = torch_text("guarded_attention");
    assert_eq!(
        text.matches("scaled_dot_product_attention").count(),
        2,
        "{text}"
    );
    assert!(!text.contains("softmax"), "{text}");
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
fn sizes_that_the_graph_brings_together_must_agree() {
    let compiled = load("scan").compile(&Options::new()).unwrap();
    let mut inputs = [
        floats(&[2], &[0.0; 2]),
        floats(&[2, 3], &[0.0; 6]),
        floats(&[1, 2], &[0.0; 2]),
    ];
    let error = compiled.run(&mut inputs).unwrap_err().to_string();
    assert!(error.contains("`y`"), "{error}");
}
