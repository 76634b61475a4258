//! The library as a Rust program uses it.

use std::thread;

use opsmith::{DType, InputType, Model, Options, Pipeline, Size, Target, Tensor, files};

use crate::common::{assert_near, example, floats};

const PIPELINES: [Pipeline; 2] = [Pipeline::Reference, Pipeline::Tuned];

fn stored(name: &str) -> Tensor {
    files::read_tensors(example(name)).unwrap().remove(0).1
}

#[test]
fn threads_share_one_model_at_different_batch_sizes() {
    let (images, expected) = (stored("inputs.safetensors"), stored("expected.safetensors"));
    let (images, expected) = (images.values().unwrap(), expected.values().unwrap());
    for pipeline in PIPELINES {
        let options = Options::new().pipeline(pipeline).threads(2);
        let model = Model::load(example("model.pt2"))
            .unwrap()
            .compile(&options)
            .unwrap();
        let calls = |first: usize| {
            let mut outputs = Vec::new();
            for copies in (first..first + 30).map(|call| 1 + call / 2 % 4) {
                let batch = floats(&[2 * copies, 1, 12, 12], &images.repeat(copies));
                model.run_into(&mut [batch], &mut outputs).unwrap();
                assert_eq!(outputs[0].shape(), [2 * copies, 5]);
                assert_near(outputs[0].values().unwrap(), &expected.repeat(copies));
            }
        };
        thread::scope(|scope| (0..4).for_each(|first| drop(scope.spawn(move || calls(first)))));
    }
}

#[test]
fn the_signature_gives_the_range_that_calls_are_held_to() {
    let options = Options::new().pipeline(Pipeline::Reference);
    let model = Model::load(example("model.pt2")).unwrap();
    let signature = model.check(&options).unwrap();
    assert!(matches!(
        signature.inputs[0].shape[0],
        Size::Dynamic { max: 64, .. }
    ));
    assert_eq!(signature.outputs[0].shape[0], signature.inputs[0].shape[0]);

    let model = model.compile(&options).unwrap();
    assert_eq!(model.signature(), &signature);
    let batch = Tensor::zeros(DType::F32, &[65, 1, 12, 12]).unwrap();
    let error = model.run(&mut [batch]).unwrap_err().to_string();
    assert!(
        error.starts_with("input `images`: dimension 0 must be between")
            && error.contains("and 64"),
        "{error}"
    );
}

#[test]
fn reused_outputs_keep_their_memory_but_never_change_a_clone() {
    let text = "func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }";
    let model = Model::parse(text, "f")
        .unwrap()
        .compile(&Options::new())
        .unwrap();
    let mut outputs = model.run(&mut [floats(&[1], &[1.0])]).unwrap();
    let address = outputs[0].bytes().as_ptr();
    model
        .run_into(&mut [floats(&[1], &[2.0])], &mut outputs)
        .unwrap();
    assert_eq!(outputs[0].bytes().as_ptr(), address);
    let kept = outputs[0].clone();
    model
        .run_into(&mut [floats(&[1], &[3.0])], &mut outputs)
        .unwrap();
    assert_eq!(
        [kept, outputs.remove(0)],
        [2.0, 3.0].map(|value| floats(&[1], &[value]))
    );
}

#[test]
fn code_for_another_cpu_is_not_run() {
    let target = Target::new(Some("aarch64-linux-gnu"), Some("cortex-a53")).unwrap();
    let model = Model::load(example("model.pt2")).unwrap();
    let error = model.compile(&Options::new().target(target)).unwrap_err();
    assert!(error.to_string().contains("only code for this machine"));
}

#[test]
fn input_types_parse() {
    let (dtype, shape) = (DType::BF16, vec![None, Some(4)]);
    assert_eq!("bfloat16[?, 4]".parse(), Ok(InputType { dtype, shape }));
    assert_eq!("bool[]".parse::<InputType>().unwrap().shape, []);
    for text in ["float32", "f32[2]", "int8[-1]", "int8[2"] {
        assert!(text.parse::<InputType>().is_err(), "{text}");
    }
}
