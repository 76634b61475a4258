//! Linalg, `tm_tensor` and TOSA as inputs: both pipelines compute what the ops are specified to.

mod raising;
mod tm_tensor;
mod tosa;

use opsmith::{Model, Options, Pipeline, Tensor};

use crate::common::{Scratch, assert_near, example, floats};

fn integers(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

/// What the reference pipeline and then the tuned one give, if that has the `fallback`'s op.
#[track_caller]
fn outcomes(
    text: &str,
    fallback: Option<&str>,
    inputs: &[Tensor],
) -> [opsmith::Result<Vec<Tensor>>; 2] {
    let model = Model::parse(text, "text").unwrap();
    match (model.fallback(&Options::new()).unwrap(), fallback) {
        (Some(reason), Some(op)) => assert!(reason.contains(op), "{reason}"),
        (reason, _) => assert_eq!(reason.as_deref(), fallback),
    }
    [Pipeline::Reference, Pipeline::Tuned].map(|pipeline| {
        model
            .compile(&Options::new().pipeline(pipeline))?
            .run(&mut inputs.to_vec())
    })
}

#[track_caller]
fn check(text: &str, fallback: Option<&str>, inputs: &[Tensor], expected: &[Tensor]) {
    for outcome in outcomes(text, fallback, inputs) {
        let found = outcome.unwrap();
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(expected) {
            // Bit for bit, so that the sign of a zero counts.
            let is_same = found.shape() == expected.shape() && found.bytes() == expected.bytes();
            let values = (found.values::<f32>().ok(), found.values::<i64>().ok());
            assert!(is_same, "found {found:?} {values:?}, expected {expected:?}");
        }
    }
}

#[track_caller]
fn check_error(text: &str, inputs: &[Tensor], parts: [&str; 2]) {
    for outcome in outcomes(text, None, inputs) {
        let error = outcome.unwrap_err().to_string();
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    }
}

#[test]
fn text_runs_with_the_weights_beside_it() {
    let scratch = Scratch::new();
    let [model, inputs] =
        ["model.pt2", "inputs.safetensors"].map(|it| example(it).display().to_string());
    let images = opsmith::files::read_tensors(inputs).unwrap().remove(0).1;
    scratch.write_tensors("x.npz", &[("input_0", images)]);
    let run = |model: &str, flags: &str| {
        scratch.succeed(&format!(
            "run {model} --inputs x.npz --outputs y.npz {flags}"
        ));
        opsmith::files::read_tensors(scratch.path("y.npz"))
            .unwrap()
            .remove(0)
            .1
    };
    let expected = run(&model, "");
    for (kind, flags) in [
        ("torch", ""),
        ("tosa", ""),
        ("linalg", ""),
        ("linalg", "--pipeline reference"),
    ] {
        scratch.succeed(&format!(
            "compile {model} --emit {kind} --weights file -o text.mlir"
        ));
        assert_near(
            run("text.mlir", flags).values().unwrap(),
            expected.values().unwrap(),
        );
    }
    scratch.write_tensors(
        "text.weights.safetensors",
        &[("weight_0", floats(&[1], &[0.0]))],
    );
    scratch.refuse("check text.mlir", "its weights file has no `weight_");
    std::fs::remove_file(scratch.path("text.weights.safetensors")).unwrap();
    scratch.refuse("check text.mlir", "text.weights.safetensors");
}
