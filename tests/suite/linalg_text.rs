//! Linalg on tensors as other compilers write it. Nothing in it may bring down the host.

use opsmith::{Model, Options, Pipeline, Result, Tensor};

use crate::common::{Scratch, floats};

fn run(text: &str, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let options = Options::new().pipeline(Pipeline::Reference);
    let model = Model::parse(text, "text")?.compile(&options)?;
    model.run(&mut inputs.to_vec())
}

#[track_caller]
fn assert_refused(text: &str, inputs: &[Tensor], cause: &str) {
    let error = run(text, inputs).unwrap_err().to_string();
    assert!(error.lines().next().unwrap().contains(cause), "{error}");
    // The tuned pipeline words some causes in its own way.
    let tuned = Model::parse(text, "text").and_then(|model| model.compile(&Options::new()));
    let error = tuned
        .and_then(|model| model.run(&mut inputs.to_vec()))
        .unwrap_err()
        .to_string();
    assert!(error.contains(cause.split(": ").next().unwrap()), "{error}");
}

fn number(value: i64) -> Tensor {
    Tensor::from_slice(&[], &[value]).unwrap()
}

#[test]
fn named_ops_resources_and_calls_run() {
    let text = r#"module attributes {torch.debug_module_name = "M"} {
  ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
  func.func private @weight() -> tensor<2x1xf32> {
    %0 = arith.constant dense_resource<w> : tensor<2x1xf32>
    return %0 : tensor<2x1xf32>
  }
  func.func @"a model"(%x: tensor<?x2xf32>, %sum: tensor<?x1xf32>) -> (tensor<?xf32>, tensor<?x2xf32>) {
    %w = call @weight() : () -> tensor<2x1xf32>
    %0 = linalg.matmul ins(%x, %w : tensor<?x2xf32>, tensor<2x1xf32>) outs(%sum : tensor<?x1xf32>) -> tensor<?x1xf32>
    %nine = arith.constant 9.0 : f32
    %1 = tensor.pad %0 low[0, 1] high[0, 0] {
    ^bb0(%i: index, %j: index):
      tensor.yield %nine : f32
    } : tensor<?x1xf32> to tensor<?x2xf32>
    %2 = tensor.collapse_shape %0 [[0, 1]] : tensor<?x1xf32> into tensor<?xf32>
    return %2, %1 : tensor<?xf32>, tensor<?x2xf32>
  }
}
{-# dialect_resources: { builtin: { w: "0x040000000000803F000000C0" } } #-}"#;
    let model = Model::parse(text, "text")
        .unwrap()
        .compile(&Options::new())
        .unwrap();
    let given = [
        floats(&[2, 2], &[1.0, 2.0, 3.0, 1.0]),
        floats(&[2, 1], &[10.0, 20.0]),
    ];
    let mut inputs = given
        .each_ref()
        .map(|tensor| floats(tensor.shape(), tensor.values().unwrap()));
    let outputs = model.run(&mut inputs).unwrap();
    assert_eq!(
        outputs,
        [
            floats(&[2], &[7.0, 21.0]),
            floats(&[2, 2], &[9.0, 7.0, 9.0, 21.0])
        ]
    );
    assert_eq!(inputs, given, "an input used as `outs` is still only read");

    assert_refused(
        text,
        &[given[0].clone(), floats(&[3, 1], &[0.0; 3])],
        "line 9: assertion failed",
    );
    let without_data = text.split("{-#").next().unwrap();
    assert_refused(without_data, &given, "resource `w`");
    assert_refused(
        &text.replace("000000C0", ""),
        &given,
        "`w` has 4 bytes, not 8",
    );
}

#[test]
fn assertions_indices_and_divisions_end_in_errors() {
    let text = r#"func.func @f(%x: tensor<?xi64>, %i: index, %d: i64) -> i64 {
  %limit = arith.constant 100 : i64
  %small = arith.cmpi slt, %d, %limit : i64
  cf.assert %small, "the divisor is too large"
  %0 = tensor.extract %x[%i] : tensor<?xi64>
  %1 = arith.divsi %0, %d : i64
  return %1 : i64
}"#;
    let inputs = |index, divisor| {
        [
            Tensor::from_slice(&[2], &[7, i64::MIN]).unwrap(),
            number(index),
            number(divisor),
        ]
    };
    assert_eq!(run(text, &inputs(0, 2)).unwrap(), [number(3)]);
    assert_refused(
        text,
        &inputs(0, 100),
        "line 4: assertion failed: the divisor is too large",
    );
    assert_refused(
        text,
        &inputs(2, 1),
        "line 5: assertion failed: out-of-bounds",
    );
    assert_refused(text, &inputs(0, 0), "line 6: integer division by zero");
    assert_refused(
        text,
        &inputs(1, -1),
        "line 6: integer division by zero, or overflow",
    );
}

#[test]
fn a_global_may_be_read_but_not_written() {
    let text = "ml_program.global private mutable @seed(dense<5> : tensor<i64>) : tensor<i64>
func.func @next() -> tensor<i64> {
  %0 = ml_program.global_load @seed : tensor<i64>
  %1 = arith.addi %0, %0 : tensor<i64>
  // ml_program.global_store @seed = %1 : tensor<i64>
  return %1 : tensor<i64>
}";
    let model = Model::parse(text, "text")
        .unwrap()
        .compile(&Options::new())
        .unwrap();
    for _ in 0..2 {
        assert_eq!(model.run(&mut []).unwrap(), [number(10)]);
    }
    assert_refused(
        &text.replace("// ", ""),
        &[],
        "line 5: ml_program.global_store",
    );
}

#[test]
fn text_that_cannot_run_is_refused() {
    let deep = format!("func.func @f(%x: {}", "tuple<".repeat(100_000));
    for (text, cause) in [
        (
            "func.func @f() {\n  linalg.nonsense\n}",
            "text: line 2, column 3",
        ),
        ("// nothing", "no function"),
        ("func.func @f() {\0}", "NUL"),
        (&deep, "nest more than"),
        (
            "func.func @a() { return }\nfunc.func @b() { return }",
            "one of a, b",
        ),
        (
            "func.func @f(%x: tensor<*xf32>) { return }",
            "input_0: expected a ranked tensor",
        ),
        (
            "func.func private @exit()\nfunc.func @f() { call @exit() : () -> ()\nreturn }",
            "@exit has no body",
        ),
        (
            "func.func @f() { call @f() : () -> ()\nreturn }",
            "@f is recursive",
        ),
        (
            "func.func @f() -> f32 { %0 = memref.alloc() : memref<f32>\n\
             %1 = memref.load %0[] : memref<f32>\nreturn %1 : f32 }",
            "line 1: memref.alloc",
        ),
    ] {
        assert_refused(text, &[], cause);
    }
}

#[test]
fn a_typo_that_crashes_the_parser_of_mlir_is_an_error() {
    let scratch = Scratch::new();
    for op in [
        "transpose OPERANDS permutation = [1 0]",
        "broadcast OPERANDS dimensions = 0",
        "reduce { arith.addf } OPERANDS dimensions = [first]",
    ] {
        let op = op.replace("OPERANDS", "ins(%x : T) outs(%x : T)");
        let text = format!("func.func @f(%x: T) -> T {{\n%0 = linalg.{op}\nreturn %0 : T }}");
        let text = text.replace('T', "tensor<2x2xf32>");
        assert_refused(&text, &[], "text: line 2, column");
        scratch.write("model.mlir", text);
        scratch.refuse("opt model.mlir", "line 2, column");
    }
}

#[test]
fn a_later_block_does_not_overwrite_an_argument() {
    let text = "func.func @f(%x: tensor<2xf32>, %i: index) -> (tensor<2xf32>, f32) {
  %nine = arith.constant 9.0 : f32
  %two = arith.constant 2 : index
  %inside = arith.cmpi ult, %i, %two : index
  cf.cond_br %inside, ^write, ^leave
^write:
  %new = tensor.insert %nine into %x[%i] : tensor<2xf32>
  %old = tensor.extract %x[%i] : tensor<2xf32>
  return %new, %old : tensor<2xf32>, f32
^leave:
  return %x, %nine : tensor<2xf32>, f32
}";
    let found = run(text, &[floats(&[2], &[1.0, 2.0]), number(1)]).unwrap();
    assert_eq!(found, [floats(&[2], &[1.0, 9.0]), floats(&[], &[2.0])]);
}
