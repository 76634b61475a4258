//! Random numbers differ unless a seed makes them repeat.

use std::fs;

use opsmith::{CompiledModel, DType, Model, Options, Pipeline, Tensor};

use crate::common::{PIPELINES, Scratch};

const NOISE: &str = include_str!("../c/noise.mlir");

/// Two nodes with the seed 1, one with 2, dropout with a seed, and a node without.
pub const NODES: &str = r#"
func.func @main_graph(%x: tensor<64xf32>, %training: tensor<i1>)
    -> (tensor<64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xi1>, tensor<64xf32>, tensor<64xf32>) {
  %0 = "onnx.RandomUniformLike"(%x) {seed = 1.0 : f32} : (tensor<64xf32>) -> tensor<64xf32>
  %1 = "onnx.RandomUniformLike"(%x) {seed = 1.0 : f32} : (tensor<64xf32>) -> tensor<64xf32>
  %2 = "onnx.RandomUniformLike"(%x) {seed = 2.0 : f32} : (tensor<64xf32>) -> tensor<64xf32>
  %ratio = "onnx.Constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %3:2 = "onnx.Dropout"(%x, %ratio, %training) {seed = 7 : si64}
    : (tensor<64xf32>, tensor<f32>, tensor<i1>) -> (tensor<64xf32>, tensor<64xi1>)
  %4 = "onnx.Bernoulli"(%x) {seed = 3.0 : f32} : (tensor<64xf32>) -> tensor<64xf32>
  %5 = "onnx.RandomUniformLike"(%x) : (tensor<64xf32>) -> tensor<64xf32>
  return %0, %1, %2, %3#1, %4, %5
    : tensor<64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xi1>, tensor<64xf32>, tensor<64xf32>
}"#;

fn input() -> Tensor {
    Tensor::from_slice(&[4], &[0.0_f64; 4]).unwrap()
}

fn draw(model: &CompiledModel) -> Vec<Tensor> {
    model.run(&mut [input()]).unwrap()
}

/// What holds of a model's stream on any device.
pub fn check_stream(options: &Options) {
    let model = Model::parse(NOISE, "noise").unwrap();
    let [first, second] = [(); 2].map(|()| model.compile(options).unwrap());
    assert!(first.signature().random);
    let start = draw(&first);
    assert_ne!(start, draw(&second));
    first.reset();
    assert_ne!(start, draw(&first));

    first.seed(1);
    let draws = [draw(&first), draw(&first)];
    assert_ne!(draws[0], draws[1]);
    second.seed(2);
    assert!(!draws.contains(&draw(&second)));
    second.seed(1);
    assert_eq!([draw(&second), draw(&second)], draws);
    second.reset();
    assert_eq!([draw(&second), draw(&second)], draws);
}

/// What holds of ONNX's `seed` attribute on any device.
pub fn check_nodes(text: &str, options: &Options) {
    let model = Model::parse(text, "nodes").unwrap();
    let [first, second] = [(); 2].map(|()| model.compile(options).unwrap());
    let run = |model: &CompiledModel| {
        let x = Tensor::from_slice(&[64], &[0.5_f32; 64]).unwrap();
        let training = Tensor::from_bytes(DType::Bool, &[], &[1]).unwrap();
        model.run(&mut [x, training]).unwrap()
    };
    let (start, next, other) = (run(&first), run(&first), run(&second));
    assert_eq!(start[0], start[1]);
    assert_ne!(start[0], start[2]);
    assert!(start.iter().zip(&next).all(|(start, next)| start != next));
    assert_eq!(start[..5], other[..5]);
    assert_ne!(start[5], other[5]);
    first.seed(9);
    assert_eq!(start[..5], run(&first)[..5]);
}

#[test]
fn each_model_has_its_own_stream_until_it_is_seeded() {
    for pipeline in [Pipeline::Tuned, Pipeline::Reference] {
        check_stream(&Options::new().pipeline(pipeline));
    }
}

#[test]
fn an_onnx_node_follows_its_own_seed() {
    check_nodes(NODES, &Options::new());
    let torch = Model::parse(NODES, "nodes").unwrap();
    let torch = torch.emit(opsmith::Emit::Torch, &Options::new()).unwrap();
    let reference = Options::new().pipeline(Pipeline::Reference);
    check_nodes(str::from_utf8(&torch).unwrap(), &reference);
}

#[test]
fn each_process_draws_anew_unless_it_is_given_a_seed() {
    let scratch = Scratch::new();
    scratch.write("noise.mlir", NOISE);
    scratch.write_tensors("x.npy", &[("x", input())]);
    let draw = |words: &str| {
        let mut command = crate::common::opsmith();
        command.env("OPSMITH_CACHE", scratch.path("cache"));
        command.args(words.split(' ')).current_dir(scratch.path(""));
        let files = ["noise.mlir", "--inputs", "x.npy", "--outputs", "y.npy"];
        assert!(command.args(files).output().unwrap().status.success());
        fs::read(scratch.path("y.npy")).unwrap()
    };
    let (compiled, cached) = (draw("run"), draw("run"));
    assert!(compiled != cached && cached != draw("run"));
    let seeded = draw("run --seed 5");
    assert_ne!(seeded, draw("run --seed 6"));
    assert_eq!(seeded, draw("bench --seed 5 --runs 2"));
    for pipeline in PIPELINES {
        assert_eq!(seeded, draw(&format!("run --seed 5 --pipeline {pipeline}")));
    }
}
