//! Sizes that reach each mapping, its ragged edges, and each way of cutting a long loop.
//!
//! The inputs are small whole numbers, so every order of summing gives exactly the expected value.

use opsmith::{CompiledModel, Emit, Model, Tensor};

use super::{on_gpu, text};
use crate::common::floats;

/// A function of float tensors, given by their sizes, whose `body` defines `%y`.
fn function(inputs: &[&str], result: &str, body: &str) -> Model {
    let ty = |sizes: &str| format!("!torch.vtensor<[{sizes}],f32>");
    let mut body = body.replace("$y", &ty(result));
    let mut parameters = Vec::new();
    for (name, sizes) in ["a", "b"].iter().zip(inputs) {
        body = body.replace(&format!("${name}"), &ty(sizes));
        parameters.push(format!("%{name}: {}", ty(sizes)));
    }
    let text = format!(
        "func.func @forward({}) -> {result} {{
          %none = torch.constant.none
          %one = torch.constant.int 1
          {body}
          return %y : {result}
        }}",
        parameters.join(", "),
        result = ty(result),
    );
    Model::parse(&text, "test").unwrap()
}

fn numbers(count: usize, seed: usize) -> Vec<f32> {
    (0..count)
        .map(|n| ((n + seed) * 2_654_435_761 % 1_000_003 % 7) as f32 - 3.0)
        .collect()
}

#[track_caller]
fn assert_gives(model: &CompiledModel, inputs: &mut [Tensor], expected: &[f32]) {
    let outputs = model.run(inputs).unwrap();
    let found = outputs[0].values::<f32>().unwrap();
    let difference = found.iter().zip(expected).position(|(a, b)| a != b);
    assert_eq!(
        (found.len(), difference),
        (expected.len(), None),
        "{inputs:?}"
    );
}

#[test]
fn products_are_tiled_through_shared_memory() {
    let body = "%y = torch.aten.bmm %a, %b : $a, $b -> $y";
    let check = |model: &CompiledModel, [batch, rows, depth, columns]: [usize; 4]| {
        let (a, b) = (
            numbers(batch * rows * depth, 1),
            numbers(batch * depth * columns, 2),
        );
        let element = |n: usize| {
            let (row, first) = (
                n / columns,
                n / columns / rows * depth * columns + n % columns,
            );
            (0..depth)
                .map(|k| a[row * depth + k] * b[first + k * columns])
                .sum()
        };
        let expected: Vec<f32> = (0..batch * rows * columns).map(element).collect();
        let mut inputs = [
            floats(&[batch, rows, depth], &a),
            floats(&[batch, depth, columns], &b),
        ];
        assert_gives(model, &mut inputs, &expected);
    };
    let fixed = function(&["2,190,19", "2,19,201"], "2,190,201", body);
    assert!(text(&fixed, Emit::Gpu).contains("math.fma"));
    check(&fixed.compile(&on_gpu()).unwrap(), [2, 190, 19, 201]);
    let open = function(&["?,?,?", "?,?,?"], "?,?,?", body)
        .compile(&on_gpu())
        .unwrap();
    for sizes in [
        [1, 1, 1, 1],
        [3, 65, 33, 17],
        [2, 3, 0, 4],
        [0, 3, 2, 4],
        [1, 64, 16, 128],
    ] {
        check(&open, sizes);
    }
    // lavapipe would leave this loop early, so there it must be refused.
    let ones = vec![1.0; 70_000];
    match open.run(&mut [
        floats(&[1, 1, 70_000], &ones),
        floats(&[1, 70_000, 1], &ones),
    ]) {
        Ok(outputs) => assert_eq!(outputs[0].values::<f32>().unwrap(), [70_000.0]),
        Err(error) => assert!(
            error.to_string().contains("too long for the device"),
            "{error}"
        ),
    }
}

#[test]
fn workgroups_share_reductions_of_any_length() {
    let body = "%dims = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
        %false = torch.constant.bool false
        %y = torch.aten.sum.dim_IntList %a, %dims, %false, %none
            : $a, !torch.list<int>, !torch.bool, !torch.none -> $y";
    let open = function(&["?,?"], "?", body).compile(&on_gpu()).unwrap();
    for (rows, length) in [(1, 0), (3, 1), (9, 33), (5, 700), (2, 100_001)] {
        let fixed = function(&[&format!("{rows},{length}")], &rows.to_string(), body);
        assert_eq!(
            text(&fixed, Emit::Gpu).contains("gpu.barrier"),
            length >= 32
        );
        let values = numbers(rows * length, 3);
        let sum = |row: usize| values[row * length..][..length].iter().sum();
        let expected: Vec<f32> = (0..rows).map(sum).collect();
        for model in [&open, &fixed.compile(&on_gpu()).unwrap()] {
            assert_gives(model, &mut [floats(&[rows, length], &values)], &expected);
        }
    }
}

#[test]
fn a_long_scan_goes_on_from_launch_to_launch() {
    let body = "%y = torch.aten.cumsum %a, %one, %none : $a, !torch.int, !torch.none -> $y";
    let model = function(&["2,?"], "2,?", body).compile(&on_gpu()).unwrap();
    for length in [5, 16_384, 70_001] {
        let mut values = numbers(2 * length, 4);
        let input = floats(&[2, length], &values);
        for position in (0..2 * length).filter(|position| position % length > 0) {
            values[position] += values[position - 1];
        }
        assert_gives(&model, &mut [input], &values);
    }
}

#[test]
fn a_long_search_keeps_its_first_best() {
    let body = "%false = torch.constant.bool false
        %float = torch.constant.int 6
        %at = torch.aten.argmax %a, %one, %false : $a, !torch.int, !torch.bool -> !torch.vtensor<[1],si64>
        %y = torch.aten.to.dtype %at, %float, %false, %false, %none
            : !torch.vtensor<[1],si64>, !torch.int, !torch.bool, !torch.bool, !torch.none -> $y";
    let model = function(&["1,90000"], "1", body)
        .compile(&on_gpu())
        .unwrap();
    for best in [7, 80_000] {
        let mut values = numbers(90_000, 5);
        (values[best], values[89_999]) = (9.0, 9.0);
        assert_gives(&model, &mut [floats(&[1, 90_000], &values)], &[best as f32]);
    }
}

/// More workgroups than a row of the grid, and more bytes than one transfer.
#[test]
fn a_large_tensor_is_covered() {
    const LENGTH: usize = 256 * 32_768 + 1000;
    let model = function(&["?"], "?", "%y = torch.aten.neg %a : $a -> $y");
    let period = numbers(1009, 6);
    let repeated = |period: &[f32]| period.repeat(LENGTH / 1009 + 1)[..LENGTH].to_vec();
    let negated: Vec<f32> = period.iter().map(|value| -value).collect();
    let mut inputs = [floats(&[LENGTH], &repeated(&period))];
    assert_gives(
        &model.compile(&on_gpu()).unwrap(),
        &mut inputs,
        &repeated(&negated),
    );
}
