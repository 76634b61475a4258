//! Compiles 2,000 different small models in one process, and prints its resident memory on the way.

use std::error::Error;
use std::fs;

use opsmith::{Model, Options, Tensor};

const MODELS: usize = 2000;

/// No two have the same sizes or constants, so none reuses another's expressions.
fn text(number: usize) -> String {
    let (width, scale) = (number + 2, 1.0 + number as f64 / 7.0);
    let (x, y) = (
        format!("!torch.vtensor<[?,{width}],f32>"),
        "!torch.vtensor<[?,4],f32>",
    );
    let weight = format!("!torch.vtensor<[{width},4],f32>");
    format!(
        "func.func @forward(%x: {x}) -> {y} {{
  %last = torch.constant.int -1
  %none = torch.constant.none
  %weight = torch.vtensor.literal(dense<{scale:?}> : tensor<{width}x4xf32>) : {weight}
  %0 = torch.aten.softmax.int %x, %last, %none : {x}, !torch.int, !torch.none -> {x}
  %1 = torch.aten.mm %0, %weight : {x}, {weight} -> {y}
  %2 = torch.aten.tanh %1 : {y} -> {y}
  return %2 : {y}
}}"
    )
}

fn main() -> Result<(), Box<dyn Error>> {
    for number in 1..=MODELS {
        let model = Model::parse(&text(number), "model")?.compile(&Options::new())?;
        model.run(&mut [Tensor::zeros(opsmith::DType::F32, &[3, number + 2])?])?;
        if number % 200 == 0 {
            let status = fs::read_to_string("/proc/self/status")?;
            let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
            println!("{number:5} models: {}", resident.ok_or("no VmRSS")?.trim());
        }
    }
    Ok(())
}
