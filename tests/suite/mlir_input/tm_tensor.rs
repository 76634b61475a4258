//! torch-mlir's `tm_tensor` ops.

use opsmith::{DType, Model, Options, Tensor};

use super::{check, check_error, integers, outcomes};
use crate::common::{Scratch, assert_near, floats, noise};

const SCATTER: &str = "func.func @f(%new: tensor<?x2xf32>, %at: tensor<?x2xi64>, %old: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = tm_tensor.scatter {dimension_map = array<i64: 1, 0>} unique_indices(false)
      ins(%new, %at : tensor<?x2xf32>, tensor<?x2xi64>) outs(%old : tensor<2x3xf32>) {
  ^bb0(%update: f32, %original: f32):
    %1 = arith.subf %update, %original : f32
    tm_tensor.yield %1 : f32
  } -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}";

#[test]
fn a_scatter_writes_windows_in_order() {
    let inputs = |column| {
        let new = floats(&[2, 2], &[10.0, 20.0, 30.0, 40.0]);
        [
            new,
            integers(&[2, 2], &[0, 1, column, 1]),
            floats(&[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
        ]
    };
    let expected = [floats(&[2, 3], &[1.0, 2.0, 3.0, 6.0, 15.0, 34.0])];
    check(SCATTER, None, &inputs(1), &expected);
    check(&reprinted(SCATTER), None, &inputs(1), &expected);
    check_error(SCATTER, &inputs(2), ["line 2", "out-of-bounds"]);
}

/// In the generic form.
fn reprinted(text: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("model.mlir", text);
    scratch.succeed("opt model.mlir")
}

#[test]
fn a_scan_is_inclusive_or_starts_from_its_accumulator() {
    let text = "func.func @f(%x: tensor<?x2xf32>, %first: tensor<2xf32>) -> (tensor<?x2xf32>, tensor<2xf32>) {
      %0:2 = tm_tensor.scan dimension(0) inclusive(FLAG) ins(%x : tensor<?x2xf32>) outs(%x, %first : tensor<?x2xf32>, tensor<2xf32>) {
      ^bb0(%so_far: f32, %next: f32):
        %1 = arith.subf %so_far, %next : f32
        tm_tensor.yield %1 : f32
      } -> tensor<?x2xf32>, tensor<2xf32>
      return %0#0, %0#1 : tensor<?x2xf32>, tensor<2xf32>
    }";
    let inputs = [
        floats(&[3, 2], &[1.0, 2.0, 3.0, 5.0, 7.0, 11.0]),
        floats(&[2], &[100.0, 200.0]),
    ];
    for (flag, all) in [
        ("true", [1.0, 2.0, -2.0, -3.0, -9.0, -14.0]),
        ("false", [100.0, 200.0, 99.0, 198.0, 96.0, 193.0]),
    ] {
        check(
            &text.replace("FLAG", flag),
            None,
            &inputs,
            &[floats(&[3, 2], &all), floats(&[2], &all[4..])],
        );
    }
}

#[test]
fn a_sort_is_stable_and_may_be_read_in_part() {
    let text = "func.func @f(%keys: tensor<100xf32>, %tags: tensor<100xi64>) -> tensor<COUNTxi64> {
      %0:2 = tm_tensor.sort dimension(0) outs(%tags, %keys : tensor<100xi64>, tensor<100xf32>) {
      ^bb0(%s: i64, %t: i64, %a: f32, %b: f32):
        %1 = arith.cmpf ORDER, %a, %b : f32
        tm_tensor.yield %1 : i1
      } -> tensor<100xi64>, tensor<100xf32>
      %2 = tensor.extract_slice %0#0[1] [COUNT] [1] : tensor<100xi64> to tensor<COUNTxi64>
      return %2 : tensor<COUNTxi64>
    }";
    let keys: Vec<f32> = noise(100, 1.0)
        .iter()
        .map(|it| (it * 4.0).round())
        .collect();
    let mut tags: Vec<i64> = (0..100).collect();
    let inputs = [floats(&[100], &keys), integers(&[100], &tags)];
    for (order, sign, count) in [("ole", 1.0, 99), ("oge", -1.0, 5)] {
        tags.sort_by_key(|&tag| ((sign * keys[tag as usize]) as i64, tag));
        let text = text
            .replace("ORDER", order)
            .replace("COUNT", &count.to_string());
        check(
            &text,
            None,
            &inputs,
            &[integers(&[count], &tags[1..=count])],
        );
    }
}

#[test]
fn top_k_takes_the_reference_pipeline_and_bench_says_so() {
    let text = "func.func @f(%x: tensor<5xf32>) -> (tensor<2xf32>, tensor<2xi64>) {
      %lowest = arith.constant dense<0xFF800000> : tensor<2xf32>
      %none = arith.constant dense<0> : tensor<2xi64>
      %0:2 = tm_tensor.topk dimension(0) ins(%x : tensor<5xf32>) outs(%lowest, %none : tensor<2xf32>, tensor<2xi64>) {
      ^bb0(%a: f32, %b: f32):
        %1 = arith.cmpf ogt, %a, %b : f32
        tm_tensor.yield %1 : i1
      } -> tensor<2xf32>, tensor<2xi64>
      return %0#0, %0#1 : tensor<2xf32>, tensor<2xi64>
    }";
    let expected = [floats(&[2], &[9.0, 4.0]), integers(&[2], &[3, 1])];
    check(
        text,
        Some("line 4"),
        &[floats(&[5], &[1.0, 4.0, 2.0, 9.0, 4.0])],
        &expected,
    );
    let scratch = Scratch::new();
    scratch.write("model.mlir", text);
    let report = scratch.succeed("bench model.mlir --runs 1");
    assert!(report.contains("reference, because of line 4"), "{report}");
    assert!(
        scratch
            .succeed("bench model.mlir --runs 1 --json")
            .contains("\"fallback\"")
    );
    scratch.refuse("compile model.mlir --emit plan", "line 4");
}

#[test]
fn attention_gives_zeros_to_a_query_that_sees_no_key() {
    let text = "func.func @f(%q: tensor<1x2x4xf32>, %k: tensor<1x?x4xf32>, %v: tensor<1x?x2xf32>, %mask: tensor<1x2x?xi1>) -> tensor<1x2x2xf32> {
      %out = tensor.empty() : tensor<1x2x2xf32>
      %0 = tm_tensor.attention ins(%q, %k, %v, %mask : tensor<1x2x4xf32>, tensor<1x?x4xf32>, tensor<1x?x2xf32>, tensor<1x2x?xi1>) outs(%out : tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
      return %0 : tensor<1x2x2xf32>
    }";
    let keys = [[0.0; 4], [9.0; 4], [3f32.ln() / 2.0; 4]];
    let inputs = [
        floats(&[1, 2, 4], &[1.0; 8]),
        floats(&[1, 3, 4], keys.as_flattened()),
        floats(&[1, 3, 2], &[4.0, 0.0, 50.0, 60.0, 8.0, 4.0]),
        Tensor::from_bytes(DType::Bool, &[1, 2, 3], &[1, 0, 1, 0, 0, 0]).unwrap(),
    ];
    // The weights are a quarter and three quarters.
    for outcome in outcomes(text, None, &inputs) {
        assert_near(outcome.unwrap()[0].values().unwrap(), &[7.0, 3.0, 0.0, 0.0]);
    }
}

#[test]
fn a_malformed_tm_tensor_op_is_refused_with_its_line() {
    for (old, new) in [
        ("array<i64: 1, 0>", "array<i64: 2, 0>"),
        ("%original: f32", "%original: f32, %more: f32"),
        ("unique_indices(false)", "unique_indices"),
        ("tensor<?x2xi64>", "tensor<?xi64>"),
        ("tm_tensor.scatter", "tm_tensor.gather"),
    ] {
        let model = Model::parse(&SCATTER.replace(old, new), "text").unwrap();
        let error = model.check(&Options::new()).unwrap_err().to_string();
        assert!(
            error.contains("line 2") || error.contains("line 3"),
            "{error}"
        );
    }
}
