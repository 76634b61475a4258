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
    windows resizing indexing quantised attention pieces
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
