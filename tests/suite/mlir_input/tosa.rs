//! TOSA, as text and as bytecode.

use opsmith::Model;

use super::check;
use crate::common::{PIPELINES, Scratch, floats, mlir_opt};

const TOSA: &str = "func.func @f(%x: tensor<1x2x2xf32>) -> tensor<1x1x2xf32> {
  %w = \"tosa.const\"() <{values = dense<[[[1.0, 2.0], [3.0, -4.0]]]> : tensor<1x2x2xf32>}> : () -> tensor<1x2x2xf32>
  %zero = \"tosa.const\"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %0 = tosa.matmul %x, %w, %zero, %zero : (tensor<1x2x2xf32>, tensor<1x2x2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x2x2xf32>
  %1 = tosa.reduce_max %0 {axis = 1 : i32} : (tensor<1x2x2xf32>) -> tensor<1x1x2xf32>
  return %1 : tensor<1x1x2xf32>
}";

#[test]
fn tosa_runs_as_text_and_as_bytecode() {
    let (x, expected) = (
        floats(&[1, 2, 2], &[1.0, 1.0, 2.0, 0.0]),
        floats(&[1, 1, 2], &[4.0, 4.0]),
    );
    check(
        TOSA,
        None,
        std::slice::from_ref(&x),
        std::slice::from_ref(&expected),
    );
    let scratch = Scratch::new();
    let path = scratch.path("model.mlirbc");
    mlir_opt(TOSA, &["--emit-bytecode", "-o", path.to_str().unwrap()]);
    scratch.write_tensors("x.npz", &[("input_0", x)]);
    for pipeline in PIPELINES {
        scratch.succeed(&format!(
            "run model.mlirbc --inputs x.npz --outputs y.npz --pipeline {pipeline}"
        ));
        assert_eq!(
            opsmith::files::read_tensors(scratch.path("y.npz")).unwrap()[0].1,
            expected
        );
    }
    assert!(scratch.succeed("opt model.mlirbc").contains("tosa.matmul"));
    assert!(
        scratch
            .succeed("compile model.mlirbc --emit linalg")
            .contains("linalg.batch_matmul")
    );
}

#[test]
fn corrupt_bytecode_is_an_error() {
    let scratch = Scratch::new();
    let path = scratch.path("model.mlirbc");
    mlir_opt(TOSA, &["--emit-bytecode", "-o", path.to_str().unwrap()]);
    let sound = std::fs::read(&path).unwrap();
    // A zero byte starts a count of 64 bits.
    let errors = (4..sound.len()).step_by(3).filter_map(|position| {
        let mut bytes = sound.clone();
        bytes[position] = 0;
        scratch.write("model.mlirbc", bytes);
        Model::load(&path).err()
    });
    let errors: Vec<_> = errors.map(|error| error.to_string()).collect();
    assert!(
        errors.iter().all(|it| it.contains("MLIR bytecode")),
        "{errors:?}"
    );
    assert!(
        errors.iter().any(|it| it.contains("it is corrupt")),
        "{errors:?}"
    );
}

#[test]
fn bytecode_on_which_the_reader_never_ends_is_an_error() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzzed/endless.mlirbc");
    let error = Model::load(path).unwrap_err().to_string();
    assert!(error.contains("MLIR bytecode: it is corrupt"), "{error}");
}

#[test]
fn tosa_extremes_keep_infinities_and_its_clamps_do_not() {
    let text = "func.func @f(%x: tensor<1x2x2x1xf32>) -> (ROWS, ROWS, ROWS, ROWS) {
      %most = tosa.reduce_max %x {axis = 2 : i32} : (tensor<1x2x2x1xf32>) -> ROWS
      %least = tosa.reduce_min %x {axis = 2 : i32} : (tensor<1x2x2x1xf32>) -> ROWS
      %pooled = tosa.max_pool2d %x {kernel = array<i64: 1, 3>, stride = array<i64: 1, 1>,
          pad = array<i64: 0, 0, 1, 0>} : (tensor<1x2x2x1xf32>) -> ROWS
      %finite = tosa.clamp %most {min_val = -3.40282347E+38 : f32, max_val = 3.40282347E+38 : f32}
          : (ROWS) -> ROWS
      return %most, %least, %pooled, %finite : ROWS, ROWS, ROWS, ROWS
    }";
    let (low, high) = (f32::NEG_INFINITY, f32::INFINITY);
    let expected = [[low, high], [low, high], [low, high], [f32::MIN, f32::MAX]];
    check(
        &text.replace("ROWS", "tensor<1x2x1x1xf32>"),
        None,
        &[floats(&[1, 2, 2, 1], &[low, low, high, high])],
        &expected.map(|it| floats(&[1, 2, 1, 1], &it)),
    );
}
