//! Narrow weights: the memory that they take, and their products on other CPUs and on a GPU.

use std::fs;

use opsmith::dialect::{Builder, aten};
use opsmith::{DType, Emit, Model, Options, Quantization, Target, Tensor};

use crate::common::{Scratch, floats, noise};
use crate::deployment::{execute, has, with_sources};
use crate::gpu::on_gpu;

const ROWS: usize = 7;
const DEPTH: usize = 256;
const COLUMNS: usize = 384;

/// Whole numbers below `limit`, and in each block of 32 one `extreme`, which makes its scale one.
fn whole(count: usize, limit: f32, extreme: f32) -> Vec<f32> {
    let values = noise(count, 0.3).into_iter().enumerate();
    let value = |(at, it): (usize, f32)| match at % 32 {
        5 => extreme,
        _ => (it * 1e3 % limit).trunc(),
    };
    values.map(value).collect()
}

/// Inputs and weights that `format` holds exactly, the model of their product, and that product.
fn exact_product(format: Quantization) -> (Vec<f32>, Model, Vec<f32>) {
    let (limit, extreme) = if format == Quantization::Int4 {
        (8.0, -8.0)
    } else {
        (128.0, -127.0)
    };
    let (x, weight) = (
        whole(ROWS * DEPTH, 128.0, 127.0),
        whole(COLUMNS * DEPTH, limit, extreme),
    );
    let mut function = Builder::new("f");
    let input = function.argument("x", DType::F32, &[Some(ROWS), Some(DEPTH)]);
    let stored = function.tensor(floats(&[COLUMNS, DEPTH], &weight));
    let mut result = aten::linear(&mut function, input, stored, None);
    if format == Quantization::Int4 {
        // The last product keeps 8 bits, so here it is another, which adds nothing.
        let last = function.tensor(floats(&[COLUMNS, DEPTH], &vec![0.0; COLUMNS * DEPTH]));
        result = aten::linear(&mut function, input, last, Some(result));
    }
    let model = Model::from_module(function.finish(&[result]).unwrap(), "model");
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let row = |row| weight.chunks(DEPTH).map(move |column| dot(row, column));
    let product = x.chunks(DEPTH).flat_map(row).collect();
    (x, model, product)
}

#[test]
fn narrow_weights_stay_narrow_and_give_exact_products() {
    use Quantization::{BF16, F16, Int4, Int8};
    let target = Target::new(Some("x86_64-linux-gnu"), Some("cascadelake")).unwrap();
    for (format, bits) in [(Int4, 4.5), (Int8, 8.5), (F16, 16.0), (BF16, 16.0)] {
        let ((x, model, product), options) =
            (exact_product(format), Options::new().quantize(format));
        for device in [Options::new(), on_gpu()] {
            let compiled = model.compile(&device.clone().quantize(format)).unwrap();
            let found = compiled.run(&mut [floats(&[ROWS, DEPTH], &x)]).unwrap();
            assert!(
                found[0].values::<f32>().unwrap() == product,
                "{format} on {device:?}"
            );
        }
        let promised = model.quantized_weights(&options).unwrap()[0].bytes_after;
        assert_eq!(promised as f64, (COLUMNS * DEPTH) as f64 * bits / 8.0);
        let (scratch, options) = (
            Scratch::new(),
            options.target(target.clone()).separate_weights(true),
        );
        model
            .save(Emit::Object, scratch.path("model.o"), &options)
            .unwrap();
        let stored = fs::read(scratch.path("model.weights")).unwrap().len();
        assert!(
            stored < promised + promised / 8,
            "{format}: {stored} for {promised}"
        );
    }
}

#[test]
fn products_of_integers_run_on_aarch64() {
    if !has("aarch64-linux-gnu-gcc") || !has("qemu-aarch64") {
        return;
    }
    let scratch = with_sources();
    for (cpu, format) in [
        ("neoverse-n1", Quantization::Int8),
        ("neoverse-n1", Quantization::Int4),
        ("cortex-a53", Quantization::Int4),
    ] {
        let (x, model, product) = exact_product(format);
        let target = Target::new(Some("aarch64-linux-gnu"), Some(cpu)).unwrap();
        let options = Options::new()
            .quantize(format)
            .target(target)
            .function_name("model");
        let plan = String::from_utf8(model.emit(Emit::Plan, &options).unwrap()).unwrap();
        assert_eq!(plan.contains("in integers"), cpu == "neoverse-n1", "{plan}");
        model
            .save(Emit::Object, scratch.path("model.o"), &options)
            .unwrap();
        scratch.write("x", floats(&[ROWS, DEPTH], &x).bytes());
        let sizes = format!("-DROWS={ROWS} -DDEPTH={DEPTH} -DCOLUMNS={COLUMNS}");
        execute(
            &scratch,
            &format!("aarch64-linux-gnu-gcc -static {sizes} apply.c model.o -lm -o apply"),
        );
        execute(&scratch, &format!("qemu-aarch64 -cpu {cpu} apply"));
        let found = fs::read(scratch.path("y")).unwrap();
        assert!(
            found == floats(&[ROWS, COLUMNS], &product).bytes(),
            "{format} on {cpu}"
        );
    }
}

#[test]
fn the_profile_holds_integer_kernels_to_their_own_peak() {
    let (x, model, _) = exact_product(Quantization::Int8);
    let options = Options::new().quantize(Quantization::Int8);
    let profile = model
        .profile(&options, &[floats(&[ROWS, DEPTH], &x)], 1)
        .unwrap();
    let integers = profile.kernels.iter().filter(|kernel| kernel.is_integer);
    let counted: u64 = integers.map(|kernel| kernel.operations).sum();
    let has_dot = profile.peak_integer_gops > 0.0;
    assert_eq!(
        counted,
        u64::from(has_dot) * (2 * ROWS * DEPTH * COLUMNS) as u64
    );
}

#[test]
fn a_narrow_table_that_a_product_shares_is_stored_once() {
    let table = whole(COLUMNS * DEPTH, 128.0, -127.0);
    let mut function = Builder::new("f");
    let rows = function.argument("rows", DType::I64, &[Some(2)]);
    let stored = function.tensor(floats(&[COLUMNS, DEPTH], &table));
    let dim = function.int(0);
    let found = aten::index_select(&mut function, stored, dim, rows);
    let scores = aten::linear(&mut function, found, stored, None);
    let model = Model::from_module(function.finish(&[found, scores]).unwrap(), "model");
    for format in [Quantization::Int8, Quantization::BF16] {
        let (scratch, options) = (Scratch::new(), Options::new().quantize(format));
        let rows = Tensor::from_slice(&[2], &[COLUMNS as i64 - 1, 0]).unwrap();
        let outputs = model.compile(&options).unwrap().run(&mut [rows]).unwrap();
        let expected = [&table[table.len() - DEPTH..], &table[..DEPTH]].concat();
        assert!(outputs[0].values::<f32>().unwrap() == expected, "{format}");
        let once = model.quantized_weights(&options).unwrap()[0].bytes_after;
        model
            .save(
                Emit::Object,
                scratch.path("model.o"),
                &options.separate_weights(true),
            )
            .unwrap();
        let stored = fs::read(scratch.path("model.weights")).unwrap().len();
        assert!(stored < once + once / 8, "{format}: {stored} for {once}");
    }
}
