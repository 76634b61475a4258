//! `run`, `bench`, `check` and `compile` as a user types them.

use opsmith::files;

use crate::common::{Scratch, floats};

const SUBTRACT: &str = "
func.func @forward(%x: tensor<?x2xf32>, %y: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %0 = arith.subf %x, %y : tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}";

fn with_model() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("model.mlir", SUBTRACT);
    let (x, y) = (floats(&[1, 2], &[5.0, 1.0]), floats(&[1, 2], &[2.0, 1.5]));
    scratch.write_tensors("in.npz", &[("input_1", y), ("input_0", x)]);
    scratch
}

#[test]
fn run_writes_or_prints_the_outputs() {
    let scratch = with_model();
    let printed = scratch.succeed("run model.mlir --inputs in.npz");
    assert_eq!(printed, "output_0: float32[1, 2]\n  [3.0, -0.5]\n");
    for name in ["out.safetensors", "out.npz"] {
        let printed = scratch.succeed(&format!("run model.mlir --inputs in.npz --outputs {name}"));
        assert_eq!(printed, "");
        let expected = [("output_0".to_owned(), floats(&[1, 2], &[3.0, -0.5]))];
        assert_eq!(files::read_tensors(scratch.path(name)).unwrap(), expected);
    }
}
