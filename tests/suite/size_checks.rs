//! A failed size check gives the sizes that it found, under names that the user knows.

use opsmith::{Model, Options, Pipeline, Tensor};

use crate::common::PIPELINES;
use crate::deployment::{STRICT, compile_object, execute, with_sources};

const VECTOR: &str = "!torch.vtensor<[?],f32>";

/// A function of the vectors `x` and `y`, whose sizes are the given formulas of two named symbols.
fn model([first, second]: [&str; 2], [x, y]: [&str; 2], body: &str) -> String {
    let text = format!(
        r#"func.func @f(%x: V {{opsmith.name = "x"}}, %y: V {{opsmith.name = "y"}}) -> V
    attributes {{torch.assume_strict_symbolic_shapes}} {{
  %a = torch.symbolic_int "{first}" {{min_val = 0, max_val = 20}} : !torch.int
  %b = torch.symbolic_int "{second}" {{min_val = 0, max_val = 20}} : !torch.int
  torch.bind_symbolic_shape %x, [%a, %b], affine_map<()[s0, s1] -> ({x})> : V
  torch.bind_symbolic_shape %y, [%a, %b], affine_map<()[s0, s1] -> ({y})> : V
  %zero = torch.constant.int 0
  {body}
  %product = torch.aten.mul.Tensor %left, %y : V, V -> V loc("net.py":9:0)
  return %product : V
}}"#
    );
    text.replace('V', VECTOR)
}

/// Each model, the lengths of its inputs, and how its message ends.
fn cases() -> Vec<(String, [usize; 2], &'static str)> {
    let plain = "%left = torch.aten.relu %x : V -> V";
    let masked = r#"%mask = torch.aten.gt.Scalar %x, %zero : V, !torch.int -> !torch.vtensor<[?],i1>
  %left = torch.aten.masked_select %x, %mask : V, !torch.vtensor<[?],i1> -> V loc("net.py":8:0)"#;
    let (named, exported) = (["batch", "words"], ["s77", "s27"]);
    vec![
        (
            model(named, ["s0", "s1"], plain),
            [21, 3],
            "input `x`: dimension 0 (`batch`) must be between 0 and 20, but it is float32[21]",
        ),
        (
            model(named, ["s0", "s0"], plain),
            [4, 3],
            "input `y`: dimension 0 (`batch`) must equal dimension 0 (`batch`) of input `x`, but it is float32[3] and `x` is float32[4]",
        ),
        (
            model(
                exported,
                ["s0", "s0 + 1"],
                "%left = torch.aten.relu %y : V -> V",
            ),
            [4, 3],
            "input `y`: dimension 0 must be x.shape[0] + 1, but it is float32[3] and `x` is float32[4]",
        ),
        (
            model(named, ["s0", "s1"], plain),
            [4, 3],
            "sizes batch and words differ, where dimension 0 (`batch`) of input `x` is 4 and dimension 0 (`words`) of input `y` is 3",
        ),
        (
            model(exported, ["s0", "s1"], plain),
            [4, 3],
            "sizes x.shape[0] and y.shape[0] differ, where x.shape[0] is 4 and y.shape[0] is 3",
        ),
        (
            model(exported, ["s0", "s1"], masked),
            [13, 3],
            "sizes 7 and y.shape[0] differ, where the size from net.py:8: aten.masked_select is 7 and y.shape[0] is 3",
        ),
    ]
}

/// What holds on any device.
pub fn check_messages(options: &Options) {
    for (text, lengths, ending) in cases() {
        let model = Model::parse(&text, "model")
            .unwrap()
            .compile(options)
            .unwrap();
        let vector = |length| {
            let values: Vec<_> = (0..length).map(|at| (1 - at % 2) as f32).collect();
            Tensor::from_slice(&[length], &values).unwrap()
        };
        let message = model.run(&mut lengths.map(vector)).unwrap_err().to_string();
        assert!(message.ends_with(ending), "{message}");
        assert!(
            !message.contains("s77") && !message.contains('#'),
            "{message}"
        );
    }
}

#[test]
fn rust_is_told_the_sizes() {
    for pipeline in [Pipeline::Tuned, Pipeline::Reference] {
        check_messages(&Options::new().pipeline(pipeline));
    }
}

#[test]
fn c_is_told_the_sizes() {
    let scratch = with_sources();
    let mut cases = cases();
    cases.push((
        cases[0].0.clone(),
        [5, 5],
        "larger than the shape given: it is [5]",
    ));
    for ((text, [x, y], ending), pipeline) in cases.into_iter().zip(PIPELINES.iter().cycle()) {
        scratch.write("model.mlir", text);
        compile_object(&scratch, "model.mlir", &format!("--pipeline {pipeline}"));
        execute(
            &scratch,
            &format!("cc {STRICT} sizes.c model.o -lm -pthread -o sizes"),
        );
        let message = execute(&scratch, &format!("./sizes {x} {y}"));
        assert!(message.ends_with(ending), "{message}");
    }
}

#[test]
fn linalg_from_elsewhere_gives_its_inputs_sizes() {
    let text = "func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.addf %x, %y : tensor<?xf32>
  return %0 : tensor<?xf32>
}";
    let model = Model::parse(text, "model")
        .unwrap()
        .compile(&Options::new())
        .unwrap();
    let vector = |length| Tensor::from_slice(&[length], &vec![0.0_f32; length]).unwrap();
    let message = model.run(&mut [5, 3].map(vector)).unwrap_err().to_string();
    assert!(
        message.ends_with("input_0.shape[0] is 5 and input_1.shape[0] is 3"),
        "{message}"
    );
}

#[test]
fn long_formulas_give_way_to_the_sizes_in_them() {
    let reshape = r#"func.func @main_graph(%a: tensor<?x3xf32>, %s: tensor<2xi64>) -> tensor<?x?xf32> {
  %0 = "onnx.Reshape"(%a, %s) : (tensor<?x3xf32>, tensor<2xi64>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}"#;
    let model = Model::parse(reshape, "model")
        .unwrap()
        .compile(&Options::new())
        .unwrap();
    let data = Tensor::from_slice(&[4, 3], &[0.0_f32; 12]).unwrap();
    let shape = Tensor::from_slice(&[2], &[5_i64, 7]).unwrap();
    let message = model.run(&mut [data, shape]).unwrap_err().to_string();
    let gives_all = [" is 4", " is 5", " is 7"]
        .iter()
        .all(|size| message.contains(size));
    assert!(gives_all && message.len() < 500, "{message}");
}
