//! Linalg and loops that the tuned pipeline reads into the loop IR.

use opsmith::{Emit, Model, Options};

use super::{check, check_error, integers, outcomes};
use crate::common::{assert_near, floats, noise};
use crate::ops::check_as_text;

#[test]
fn extremes_order_the_zeros_and_a_multiply_add_rounds_once() {
    let text = "func.func @f(%a: tensor<3xf32>, %b: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) {
      %most = arith.maximumf %a, %b : tensor<3xf32>
      %least = arith.minimumf %a, %b : tensor<3xf32>
      %product = arith.mulf %a, %b : tensor<3xf32>
      %negated = arith.negf %product : tensor<3xf32>
      %error = math.fma %a, %b, %negated : tensor<3xf32>
      return %most, %least, %error : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
    }";
    let near = 1.0 + f32::EPSILON;
    let inputs = [[0.0, -0.0, near], [-0.0, 0.0, near]].map(|it| floats(&[3], &it));
    let expected = [
        [0.0, 0.0, near],
        [-0.0, -0.0, near],
        [0.0, 0.0, f32::EPSILON.powi(2)],
    ];
    check(text, None, &inputs, &expected.map(|it| floats(&[3], &it)));
}

/// A loop over the elements of `%x`, which carries `%t` from `%x` on. `body` gives the next as `%u`.
fn over_elements(body: &str) -> String {
    format!(
        "func.func @f(%x: tensor<4xi64>) -> tensor<4xi64> {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c4 = arith.constant 4 : index
          %result = scf.for %i = %c1 to %c4 step %c1 iter_args(%t = %x) -> T {{
            {body}
            scf.yield %u : T
          }}
          return %result : T
        }}"
    )
    .replace('T', "tensor<4xi64>")
}

#[test]
fn a_loop_is_a_scatter_only_if_it_reads_nothing_else_that_it_wrote() {
    let sum_with = |source: &str| {
        format!(
            "%j = arith.subi %i, %c1 : index
            %a = tensor.extract {source}[%j] : T
            %b = tensor.extract %t[%i] : T
            %sum = arith.addi %a, %b : i64
            %u = tensor.insert %sum into %t[%i] : T"
        )
    };
    // The inner loop reads the tensor as it was before that loop.
    let stale = "%u = scf.for %k = %c0 to %c4 step %c1 iter_args(%s = %t) -> T {
      %a = tensor.extract %t[%i] : T
      %twice = arith.addi %a, %a : i64
      %next = tensor.insert %twice into %s[%i] : T
      scf.yield %next : T
    }";
    let dropped = "%a = tensor.extract %x[%c0] : T
      %new = tensor.insert %a into %t[%i] : T
      %is_first = arith.cmpi eq, %i, %c1 : index
      %u = scf.if %is_first -> T { scf.yield %new : T } else { scf.yield %t : T }";
    for (body, fallback, expected) in [
        (&sum_with("%x")[..], None, [1, 3, 5, 7]),
        (&sum_with("%t"), Some("tensor.extract"), [1, 3, 6, 10]),
        (stale, Some("tensor.extract"), [1, 4, 6, 8]),
        (dropped, None, [1, 1, 3, 4]),
    ] {
        check(
            &over_elements(body),
            fallback,
            &[integers(&[4], &[1, 2, 3, 4])],
            &[integers(&[4], &expected)],
        );
    }
}

#[test]
fn an_index_that_a_fold_carries_is_checked() {
    let text = "func.func @f(%next: tensor<3xi64>, %hops: index) -> index {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %last = scf.for %i = %c0 to %hops step %c1 iter_args(%at = %c0) -> index {
        %to = tensor.extract %next[%at] : tensor<3xi64>
        %place = arith.index_cast %to : i64 to index
        scf.yield %place : index
      }
      return %last : index
    }";
    let inputs = |hops| [integers(&[3], &[2, 1 << 40, 1]), integers(&[], &[hops])];
    check(text, None, &inputs(-1), &[integers(&[], &[0])]);
    check(text, None, &inputs(3), &[integers(&[], &[1 << 40])]);
    check_error(text, &inputs(4), ["line", "out-of-bounds"]);
}

#[test]
fn work_on_looked_up_rows_is_done_once_a_row() {
    let text = "func.func @f(%x: tensor<2x2xf32>, %rows: tensor<4xindex>) -> tensor<4x2xf32> {
      %empty = tensor.empty() : tensor<4x2xf32>
      %found = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
          iterator_types = [\"parallel\", \"parallel\"]} ins(%rows : tensor<4xindex>) outs(%empty : tensor<4x2xf32>) {
      ^bb0(%row: index, %unset: f32):
        %column = linalg.index 1 : index
        %value = tensor.extract %x[%row, %column] : tensor<2x2xf32>
        linalg.yield %value : f32
      } -> tensor<4x2xf32>
      %0 = arith.mulf %found, %found : tensor<4x2xf32>
      return %0 : tensor<4x2xf32>
    }";
    let inputs = |last| {
        [
            floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]),
            integers(&[4], &[1, 0, 1, last]),
        ]
    };
    check(
        text,
        None,
        &inputs(0),
        &[floats(&[4, 2], &[9.0, 16.0, 1.0, 4.0, 9.0, 16.0, 1.0, 4.0])],
    );
    check_error(text, &inputs(2), ["line 7", "out-of-bounds"]);
    let loops = Model::parse(text, "text")
        .unwrap()
        .emit(Emit::Loops, &Options::new())
        .unwrap();
    let loops = String::from_utf8(loops).unwrap();
    assert_eq!(loops.matches("float32[4, 2] = map").count(), 1, "{loops}");
}

#[test]
fn a_spelled_out_softmax_between_products_is_attention() {
    let rows = "affine_map<(i, j) -> (i)>";
    let all = "affine_map<(i, j) -> (i, j)>";
    let with_row = |name: &str, [x, row]: [&str; 2], body: &str| {
        format!(
            "{name} = linalg.generic {{indexing_maps = [{all}, {rows}, {all}], iterator_types = [\"parallel\", \"parallel\"]}}
              ins({x}, {row} : S, tensor<2xf32>) outs(%empty : S) {{
              ^bb0(%a: f32, %b: f32, %o: f32): {body}\n linalg.yield %r : f32 }} -> S"
        )
    };
    let lowered = with_row(
        "%lowered",
        ["%scores", "%peaks"],
        "%r = arith.subf %a, %b : f32",
    );
    let weights = with_row(
        "%weights",
        ["%powers", "%sums"],
        "%r = arith.divf %a, %b : f32",
    );
    let text = format!(
        "func.func @f(%q: tensor<2x2xf32>, %k: tensor<2x?xf32>, %v: tensor<?x2xf32>) -> tensor<2x2xf32> {{
          %c1 = arith.constant 1 : index
          %zero = arith.constant 0.0 : f32
          %lowest = arith.constant dense<0xFF800000> : tensor<2xf32>
          %none = arith.constant dense<0.0> : tensor<2xf32>
          %start = arith.constant dense<0.0> : tensor<2x2xf32>
          %keys = tensor.dim %k, %c1 : S
          %empty = tensor.splat %zero[%keys] : S
          %scores = linalg.matmul ins(%q, %k : tensor<2x2xf32>, S) outs(%empty : S) -> S
          %peaks = linalg.reduce {{ arith.maximumf }} ins(%scores : S) outs(%lowest : tensor<2xf32>) dimensions = [1]
          {lowered}
          %powers = math.exp %lowered : S
          %sums = linalg.reduce {{ arith.addf }} ins(%powers : S) outs(%none : tensor<2xf32>) dimensions = [1]
          {weights}
          %0 = linalg.matmul ins(%weights, %v : S, tensor<?x2xf32>) outs(%start : tensor<2x2xf32>) -> tensor<2x2xf32>
          return %0 : tensor<2x2xf32>
        }}"
    )
    .replace('S', "tensor<2x?xf32>");
    let plan = Model::parse(&text, "text")
        .unwrap()
        .emit(Emit::Plan, &Options::new())
        .unwrap();
    let plan = String::from_utf8(plan).unwrap();
    assert!(plan.contains("attend"), "{plan}");
    let inputs = [
        [0.0, 3f32.ln(), f32::NEG_INFINITY, 0.0],
        [1.0, 1.0, 0.0, 1.0],
        [4.0, 0.0, 8.0, 4.0],
    ];
    for outcome in outcomes(&text, None, &inputs.map(|it| floats(&[2, 2], &it))) {
        let found = outcome.unwrap();
        let (seeing, blind) = found[0].values::<f32>().unwrap().split_at(2);
        assert_near(seeing, &[7.0, 3.0]);
        assert!(blind.iter().all(|it| it.is_nan()), "{blind:?}");
    }
}

#[test]
fn a_causal_mask_of_floats_hides_no_nan() {
    let zeros = |sizes: &str| format!("arith.constant dense<0.0> : tensor<{sizes}xf32>");
    let (scores, rows, results) = (zeros("40x40"), zeros("40"), zeros("40x2"));
    let text = format!(
        "func.func @f(%q: tensor<40x2xf32>, %k: tensor<2x40xf32>, %v: tensor<40x2xf32>) -> tensor<40x2xf32> {{
          %empty = {scores}\n %none = {rows}\n %start = {results}
          %lowest = arith.constant dense<0xFF800000> : tensor<40xf32>
          %mask = tensor.generate {{
          ^bb0(%i: index, %j: index):
            %is_past = arith.cmpi sle, %j, %i : index
            %seen = arith.constant 0.0 : f32
            %hidden = arith.constant 0xFF800000 : f32
            %bias = arith.select %is_past, %seen, %hidden : f32
            tensor.yield %bias : f32
          }} : S
          %products = linalg.matmul ins(%q, %k : tensor<40x2xf32>, tensor<2x40xf32>) outs(%empty : S) -> S
          %scores = arith.addf %products, %mask : S
          %peaks = linalg.reduce {{ arith.maximumf }} ins(%scores : S) outs(%lowest : tensor<40xf32>) dimensions = [1]
          %by = linalg.broadcast ins(%peaks : tensor<40xf32>) outs(%empty : S) dimensions = [1]
          %lowered = arith.subf %scores, %by : S
          %powers = math.exp %lowered : S
          %sums = linalg.reduce {{ arith.addf }} ins(%powers : S) outs(%none : tensor<40xf32>) dimensions = [1]
          %totals = linalg.broadcast ins(%sums : tensor<40xf32>) outs(%empty : S) dimensions = [1]
          %weights = arith.divf %powers, %totals : S
          %0 = linalg.matmul ins(%weights, %v : S, tensor<40x2xf32>) outs(%start : tensor<40x2xf32>) -> tensor<40x2xf32>
          return %0 : tensor<40x2xf32>
        }}"
    )
    .replace('S', "tensor<40x40xf32>");
    let plan = Model::parse(&text, "text")
        .unwrap()
        .emit(Emit::Plan, &Options::new())
        .unwrap();
    assert!(String::from_utf8(plan).unwrap().contains("until key"));
    // The last number of no operand, of the keys, or of the values is NaN.
    for spoiled in [0, 1, 2] {
        let mut values = [1.0, 2.0, 3.0].map(|seed| noise(80, seed));
        values[spoiled][79] = if spoiled == 0 { 0.5 } else { f32::NAN };
        let inputs =
            [0, 1, 2].map(|it| floats(if it == 1 { &[2, 40] } else { &[40, 2] }, &values[it]));
        let [expected, found] = outcomes(&text, None, &inputs).map(|outcome| {
            let all = outcome.unwrap()[0].values::<f32>().unwrap().to_vec();
            assert_eq!(
                all.iter().filter(|it| it.is_nan()).count(),
                [0, 80, 40][spoiled]
            );
            all.into_iter()
                .filter(|it| !it.is_nan())
                .collect::<Vec<_>>()
        });
        assert_near(&found, &expected);
    }
}

#[test]
fn our_linalg_agrees_with_pytorch_by_way_of_the_loop_ir() {
    let share = check_as_text(24, |model| {
        let emitted = |model: &Model, options: Options| {
            let text = model.emit(Emit::Linalg, &options).ok()?;
            Model::parse(str::from_utf8(&text).unwrap(), "text").ok()
        };
        // To give it locations, the text is read into the loop IR and written again.
        emitted(
            &emitted(model, Options::new())?,
            Options::new().locations(true),
        )
    });
    assert!(share > 0.8, "only {share} of the cases are read");
}

#[test]
fn a_loop_of_blocks_leaves_alone_what_later_blocks_read() {
    let text = "func.func @f(%x: tensor<3xf32>) -> (tensor<3xf32>, f32, f32) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %zero = arith.constant 0.0 : f32
      %twice = arith.addf %x, %x : tensor<3xf32>
      %square = arith.mulf %twice, %twice : tensor<3xf32>
      %holed = tensor.insert %zero into %square[%c1] : tensor<3xf32>
      cf.br ^head(%c0, %twice : index, tensor<3xf32>)
    ^head(%i: index, %copy: tensor<3xf32>):
      %goes_on = arith.cmpi ult, %i, %c3 : index
      cf.cond_br %goes_on, ^body, ^end
    ^body:
      %value = tensor.extract %holed[%i] : tensor<3xf32>
      %longer = tensor.insert %value into %copy[%i] : tensor<3xf32>
      %next = arith.addi %i, %c1 : index
      cf.br ^head(%next, %longer : index, tensor<3xf32>)
    ^end:
      %first = tensor.extract %twice[%c1] : tensor<3xf32>
      %second = tensor.extract %square[%c1] : tensor<3xf32>
      return %copy, %first, %second : tensor<3xf32>, f32, f32
    }";
    let expected = [
        floats(&[3], &[4.0, 0.0, 36.0]),
        floats(&[], &[4.0]),
        floats(&[], &[16.0]),
    ];
    check(text, None, &[floats(&[3], &[1.0, 2.0, 3.0])], &expected);
}

#[test]
fn a_write_to_what_two_branches_give_leaves_that_as_it_was() {
    let text = "func.func @f(%x: T) -> (T, T) {
      %c0 = arith.constant 0 : index
      %nine = arith.constant 9.0 : f32
      %first = tensor.extract %x[%c0] : T
      %is_small = arith.cmpf olt, %first, %nine : f32
      %is_known = arith.cmpf ord, %first, %nine : f32
      cf.cond_br %is_small, ^add, ^multiply
    ^add:
      %sum = arith.addf %x, %x : T
      cf.br ^join(%sum : T)
    ^multiply:
      %product = arith.mulf %x, %x : T
      cf.br ^join(%product : T)
    ^join(%chosen: T):
      cf.cond_br %is_known, ^write, ^leave
    ^leave:
      return %x, %x : T, T
    ^write:
      %written = tensor.insert %nine into %chosen[%c0] : T
      %twice = arith.addf %written, %written : T
      return %twice, %chosen : T, T
    }";
    let expected = [floats(&[2], &[18.0, 8.0]), floats(&[2], &[2.0, 4.0])];
    let text = text.replace('T', "tensor<?xf32>");
    check(&text, None, &[floats(&[2], &[1.0, 2.0])], &expected);
}
