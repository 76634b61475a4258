//! What the tuned pipeline does on its own: its skipping, and its reports.

use opsmith::dialect::{Builder, aten};
use opsmith::{DType, Emit, Model, Options, Quantization, Tensor};

use crate::common::{Scratch, assert_near, floats, noise};
use crate::gpu::on_gpu;

fn causal_attention(length: &str) -> String {
    "func.func @f(%q: $T, %k: $T, %v: $T) -> $T {
       %none = torch.constant.none
       %zero = torch.constant.float 0.0
       %true = torch.constant.bool true
       %false = torch.constant.bool false
       %y = torch.aten.scaled_dot_product_attention %q, %k, %v, %none, %zero, %true, %none, %false
         : $T, $T, $T, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> $T
       return %y : $T
     }"
    .replace("$T", &format!("!torch.vtensor<[2,{length},16],f32>"))
}

#[test]
fn causal_attention_skips_what_is_masked() {
    for (written, length) in [("512", 512), ("1301", 1301), ("?", 700)] {
        let values = |seed: f64| -> Vec<f32> {
            let wave = |position| (f64::from(position) * seed).sin() as f32;
            (0..2 * length as u32 * 16).map(wave).collect()
        };
        let [query, key, value] = [0.37, 1.91, 2.53].map(values);
        let mut inputs =
            [&query, &key, &value].map(|data| Tensor::from_slice(&[2, length, 16], data).unwrap());
        let model = Model::parse(&causal_attention(written), "attention").unwrap();
        let options = Options::new().threads(2);
        let outputs = model.compile(&options).unwrap().run(&mut inputs).unwrap();
        let fused = model.compile(&on_gpu()).unwrap().run(&mut inputs).unwrap();
        let rows =
            [&outputs[0], &fused[0]].map(|it| it.values::<f32>().unwrap().chunks(16).enumerate());
        for (row, found) in rows.into_iter().flatten().step_by(7) {
            let seen = row / length * length..=row;
            let weight = |other: usize| {
                let products = (0..16).map(|at| query[16 * row + at] * key[16 * other + at]);
                (products.map(f64::from).sum::<f64>() / 4.0).exp()
            };
            let weights: Vec<f64> = seen.clone().map(weight).collect();
            for (at, &found) in found.iter().enumerate() {
                let terms = seen.clone().zip(&weights);
                let sum: f64 = terms
                    .map(|(other, w)| w * f64::from(value[16 * other + at]))
                    .sum();
                let exact = sum / weights.iter().sum::<f64>();
                assert!(
                    (f64::from(found) - exact).abs() < 1e-5,
                    "{written}: row {row}"
                );
            }
        }
        let profile = model.profile(&options, &inputs, 1).unwrap();
        let done: u64 = profile.kernels.iter().map(|kernel| kernel.operations).sum();
        let unmasked = (2 * 2 * 2 * length * length * 16) as u64;
        assert!(
            done > unmasked / 2 && done < unmasked * 4 / 5,
            "{written}: {done} of {unmasked}"
        );
    }
}

#[test]
fn the_profile_and_the_picture_name_kernels_by_their_ops() {
    let scratch = Scratch::new();
    scratch.write("model.mlir", causal_attention("512"));
    let table = scratch.succeed("bench model.mlir --runs 2 --profile");
    for expected in [
        "GFLOP/s",
        "FMA peak",
        "attend",
        "scaled_dot_product_attention",
    ] {
        assert!(table.contains(expected), "{table}");
    }
    let picture = scratch.succeed("check model.mlir --graph");
    for expected in ["digraph", "fused by blocks", "output_0", "->"] {
        assert!(picture.contains(expected), "{picture}");
    }
    scratch.refuse(
        "bench model.mlir --profile --pipeline reference",
        "only the tuned pipeline",
    );
}

/// The queries lie token by token, with the heads inside, and are scaled on their way to the product.
#[test]
fn a_fused_product_keeps_its_rows_together() {
    let text = "func.func @f(%q: $[32,48,3,32], %k: $[32,3,32,48]) -> $[32,3,48,48] {
       %one = torch.constant.int 1
       %two = torch.constant.int 2
       %half = torch.constant.float 0.5
       %heads = torch.aten.transpose.int %q, %one, %two
         : $[32,48,3,32], !torch.int, !torch.int -> $[32,3,48,32]
       %scaled = torch.aten.mul.Scalar %heads, %half : $[32,3,48,32], !torch.float -> $[32,3,48,32]
       %y = torch.aten.matmul %scaled, %k : $[32,3,48,32], $[32,3,32,48] -> $[32,3,48,48]
       return %y : $[32,3,48,48]
     }";
    let text = text.replace('$', "!torch.vtensor<").replace(']', "],f32>");
    let whole = |period: usize| -> Vec<f32> {
        (0..32 * 48 * 3 * 32).map(|n| (n % period) as f32).collect()
    };
    let (query, key) = (whole(13), whole(7));
    let mut inputs = [
        floats(&[32, 48, 3, 32], &query),
        floats(&[32, 3, 32, 48], &key),
    ];
    let (model, options) = (Model::parse(&text, "scores").unwrap(), Options::new());
    let outputs = model.compile(&options).unwrap().run(&mut inputs).unwrap();
    for (at, &found) in outputs[0].values::<f32>().unwrap().iter().enumerate() {
        let (matrix, row, column) = (at / (48 * 48), at / 48 % 48, at % 48);
        let queries = &query[((matrix / 3 * 48 + row) * 3 + matrix % 3) * 32..][..32];
        let keys = key[matrix * 32 * 48 + column..].iter().step_by(48);
        let exact: f32 = queries.iter().zip(keys).map(|(q, k)| 0.5 * q * k).sum();
        assert_eq!(found, exact, "element {at}");
    }
    let kernels = model.profile(&options, &inputs, 1).unwrap().kernels;
    let loops: Vec<&str> = kernels.iter().map(|kernel| &*kernel.loops).collect();
    assert!(loops.contains(&"contract 48×48 over 32"), "{loops:?}");
}

/// Weights of one value give the same result in every channel of a group.
#[test]
fn a_sum_that_repeats_along_an_axis_is_computed_once() {
    let mut function = Builder::new("f");
    let x = function.argument("x", DType::F32, &[Some(1), Some(4), Some(50)]);
    let (weight, groups) = (
        function.tensor(floats(&[12, 2, 3], &[0.5; 72])),
        function.int(2),
    );
    let y = aten::conv1d(
        &mut function,
        x,
        weight,
        None,
        None,
        None,
        None,
        Some(groups),
    );
    let model = Model::from_module(function.finish(&[y]).unwrap(), "model");
    let values: Vec<f32> = (0..200).map(|at| (at * at % 23) as f32).collect();
    let (mut inputs, options) = ([floats(&[1, 4, 50], &values)], Options::new());
    let outputs = model.compile(&options).unwrap().run(&mut inputs).unwrap();
    for (at, &found) in outputs[0].values::<f32>().unwrap().iter().enumerate() {
        let start = at / (6 * 48) * 100 + at % 48;
        let window = [0, 1, 2, 50, 51, 52].map(|tap| values[start + tap]);
        assert_eq!(found, 0.5 * window.iter().sum::<f32>(), "element {at}");
    }
    let kernels = model.profile(&options, &inputs, 1).unwrap().kernels;
    assert_eq!(
        kernels.iter().map(|it| it.operations).sum::<u64>(),
        2 * 48 * 6 * 2
    );
}

#[test]
fn a_weight_that_is_decoded_once_for_many_rows_gives_what_the_tile_does() {
    // No whole blocks, so the rows stay floats.
    let mut function = Builder::new("f");
    let x = function.argument("x", DType::F32, &[None, Some(200)]);
    let weight = function.tensor(floats(&[53, 200], &noise(53 * 200, 0.5)));
    let y = aten::linear(&mut function, x, weight, None);
    let model = Model::from_module(function.finish(&[y]).unwrap(), "model");
    let options = Options::new().quantize(Quantization::Int4);
    let plan = String::from_utf8(model.emit(Emit::Plan, &options).unwrap()).unwrap();
    assert!(plan.contains("if 24 <= "), "{plan}");
    let compiled = model.compile(&options).unwrap();
    let [few, many] = [5, 40].map(|rows| {
        let outputs = compiled.run(&mut [floats(&[rows, 200], &noise(rows * 200, 0.1))]);
        outputs.unwrap()[0].values::<f32>().unwrap()[..5 * 53].to_vec()
    });
    assert_eq!(few, many);
}

/// Its steps take several functions, which hand on buffers, a size that the data decides, and a failure.
#[test]
fn a_long_model_runs_in_parts() {
    const LAYERS: usize = 150;
    let mut function = Builder::new("f");
    let x = function.argument("x", DType::F32, &[Some(6)]);
    let index = function.argument("index", DType::I64, &[Some(2)]);
    let zero = function.int(0);
    let is_kept = aten::gt_scalar(&mut function, x, zero);
    let kept = aten::masked_select(&mut function, x, is_kept);
    let mut y = kept;
    for _ in 0..LAYERS {
        let largest = aten::max(&mut function, y);
        let lowered = aten::sub_tensor(&mut function, y, largest, None);
        y = aten::add_tensor(&mut function, lowered, kept, None);
    }
    let chosen = aten::index_select(&mut function, y, zero, index);
    let model = Model::from_module(function.finish(&[kept, chosen]).unwrap(), "model");
    let model = model.compile(&Options::new()).unwrap();
    let run = |index: [i64; 2]| {
        let x = floats(&[6], &[1.0, -1.0, 4.0, 0.0, 2.0, -3.0]);
        model.run(&mut [x, Tensor::from_slice(&[2], &index).unwrap()])
    };
    // Each layer lowers a value by its distance from the largest.
    let last = |value: f32| value + LAYERS as f32 * (value - 4.0);
    let expected = [
        floats(&[3], &[1.0, 4.0, 2.0]),
        floats(&[2], &[last(2.0), last(1.0)]),
    ];
    assert_eq!(run([2, 0]).unwrap(), expected);
    assert!(run([0, 3]).unwrap_err().to_string().contains("index"));
}

/// Odd sizes, and counts of threads whose shares begin and end inside a panel.
#[test]
fn a_product_with_a_long_epilogue_is_shared_out_tile_by_tile() {
    let (rows, depth, columns) = (83, 300, 75);
    // Eighths, whose sums are exact.
    let eighths =
        |count, seed| Vec::from_iter(noise(count, seed).iter().map(|it| (it * 8.0).round() / 8.0));
    let (left, right) = (eighths(rows * depth, 0.3), eighths(columns * depth, 0.7));
    let mut function = Builder::new("f");
    let x = function.argument("x", DType::F32, &[Some(rows), Some(depth)]);
    let weight = function.tensor(floats(&[columns, depth], &right));
    let y = aten::linear(&mut function, x, weight, None);
    let y = aten::silu(&mut function, y);
    let model = Model::from_module(function.finish(&[y]).unwrap(), "model");
    let mut inputs = [floats(&[rows, depth], &left)];
    let exact = |at: usize| {
        let pairs = left[at / columns * depth..][..depth]
            .iter()
            .zip(&right[at % columns * depth..]);
        let sum: f64 = pairs.map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
        (sum / (1.0 + (-sum).exp())) as f32
    };
    let results = [1, 2, 7].map(|threads| {
        let model = model.compile(&Options::new().threads(threads)).unwrap();
        model.run(&mut inputs).unwrap().remove(0)
    });
    assert_near(
        results[0].values().unwrap(),
        &Vec::from_iter((0..rows * columns).map(exact)),
    );
    assert!(results[0] == results[1] && results[0] == results[2]);
    let kernels = model.profile(&Options::new(), &inputs, 1).unwrap().kernels;
    assert!(
        kernels.iter().any(|it| it.barriers == 1 && it.pieces >= 14),
        "{kernels:?}"
    );
}

/// The last tile of these counts moves back over the one before. A deep sum adds to its own result,
/// so a row that was stored twice would show. Whole numbers make every sum exact.
#[test]
fn rows_that_are_summed_twice_are_stored_once() {
    let whole = |count: usize, period: usize| -> Vec<f32> {
        (0..count)
            .map(|at| (at * at % period) as f32 - 3.0)
            .collect()
    };
    for (rows, depth, columns) in [
        (49, 24, 70),
        (197, 24, 128),
        (197, 4096, 64),
        (334, 500, 16),
    ] {
        let (left, right) = (whole(rows * depth, 7), whole(columns * depth, 11));
        let mut function = Builder::new("f");
        let x = function.argument("x", DType::F32, &[Some(rows), Some(depth)]);
        let weight = function.tensor(floats(&[columns, depth], &right));
        let y = aten::linear(&mut function, x, weight, None);
        let model = Model::from_module(function.finish(&[y]).unwrap(), "model");
        let model = model.compile(&Options::new().threads(2)).unwrap();
        let outputs = model.run(&mut [floats(&[rows, depth], &left)]).unwrap();
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let row = |row| right.chunks(depth).map(move |column| dot(row, column));
        let expected: Vec<f32> = left.chunks(depth).flat_map(row).collect();
        assert!(
            outputs[0].values::<f32>().unwrap() == expected,
            "{rows}×{depth}"
        );
    }
}

/// Eager PyTorch gives zero there. Intel's cores take over a hundred cycles to multiply a subnormal.
#[test]
fn the_far_tail_of_gelu_is_never_subnormal() {
    let values: Vec<f32> = (0..4000).map(|at| -6.0 - at as f32 / 200.0).collect();
    let mut function = Builder::new("f");
    let x = function.argument("x", DType::F32, &[Some(values.len())]);
    let y = aten::gelu(&mut function, x, None);
    let model = Model::from_module(function.finish(&[y]).unwrap(), "model");
    let model = model.compile(&Options::new()).unwrap();
    let outputs = model.run(&mut [floats(&[values.len()], &values)]).unwrap();
    for (x, y) in values.iter().zip(outputs[0].values::<f32>().unwrap()) {
        assert!((-1e-8..=0.0).contains(y) && !y.is_subnormal(), "{x}: {y}");
    }
}
