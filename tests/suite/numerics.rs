//! The numerical rules of docs/architecture.md, on values that an optimiser would change.
//!
//! Expected values are IEEE 754 arithmetic, written out here.

use opsmith::{DType, Model, Options, Pipeline, Tensor};

use crate::common::{floats, noise};

fn pipelines() -> [Options; 2] {
    [Pipeline::Tuned, Pipeline::Reference].map(|pipeline| Options::new().pipeline(pipeline))
}

/// `$[2,3]` in `text` is a tensor of f32.
fn model(text: &str) -> Model {
    let mut parts = text.split('$');
    let start = parts.next().unwrap().to_owned();
    let typed =
        |text: String, part: &str| text + "!torch.vtensor<" + &part.replacen(']', "],f32>", 1);
    Model::parse(&parts.fold(start, typed), "numerics").unwrap()
}

fn values(tensor: &Tensor) -> &[f32] {
    tensor.values().unwrap()
}

pub fn check_products(options: &Options) {
    let text = "func.func @f(%x: $[8,41]) -> ($[8,41], $[8,41], $[8,41]) {
       %none = torch.constant.none
       %true = torch.constant.bool true
       %one = torch.constant.int 1
       %cold = torch.constant.float 3.3e9
       %last = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
       %y = torch.aten.mul.Scalar %x, %cold : $[8,41], !torch.float -> $[8,41]
       %peak = torch.aten.amax %y, %last, %true : $[8,41], !torch.list<int>, !torch.bool -> $[8,1]
       %below = torch.aten.sub.Tensor %y, %peak, %one : $[8,41], $[8,1], !torch.int -> $[8,41]
       %chosen = torch.aten.softmax.int %y, %one, %none : $[8,41], !torch.int, !torch.none -> $[8,41]
       %left = torch.aten.mul.Tensor %x, %y : $[8,41], $[8,41] -> $[8,41]
       %right = torch.aten.mul.Tensor %y, %x : $[8,41], $[8,41] -> $[8,41]
       %nothing = torch.aten.sub.Tensor %left, %right, %one : $[8,41], $[8,41], !torch.int -> $[8,41]
       return %below, %chosen, %nothing : $[8,41], $[8,41], $[8,41]
     }";
    let x = noise(8 * 41, 0.3);
    let compiled = model(text).compile(options).unwrap();
    let outputs = compiled.run(&mut [floats(&[8, 41], &x)]).unwrap();
    let below = x.chunks(41).flat_map(|row| {
        let peak = row.iter().map(|x| x * 3.3e9).fold(f32::MIN, f32::max);
        row.iter().map(move |x| x * 3.3e9 - peak)
    });
    let below: Vec<f32> = below.collect();
    let chosen: Vec<f32> = below.iter().map(|&x| f32::from(x == 0.0)).collect();
    assert_eq!(values(&outputs[0]), below);
    assert_eq!(values(&outputs[1]), chosen);
    assert_eq!(values(&outputs[2]), [0.0; 8 * 41]);
}

#[test]
fn a_product_has_the_same_bits_wherever_it_is_read() {
    pipelines().iter().for_each(check_products);
}

pub fn check_unsigned_casts(options: &Options) {
    let text = "func.func @f(%x: !torch.vtensor<[5],f64>) -> !torch.vtensor<[5],ui64> {
       %none = torch.constant.none
       %false = torch.constant.bool false
       %uint64 = torch.constant.int 29
       %y = torch.aten.to.dtype %x, %uint64, %false, %false, %none
         : !torch.vtensor<[5],f64>, !torch.int, !torch.bool, !torch.bool, !torch.none -> !torch.vtensor<[5],ui64>
       return %y : !torch.vtensor<[5],ui64>
     }";
    let x = [3.9, 9e18, 2f64.powi(63), 1e19, 2f64.powi(64).next_down()];
    let compiled = model(text).compile(options).unwrap();
    let outputs = compiled.run(&mut [Tensor::from_slice(&[5], &x).unwrap()]);
    assert_eq!(
        outputs.unwrap()[0].values::<u64>().unwrap(),
        x.map(|x| x as u64)
    );
}

#[test]
fn a_cast_reaches_the_upper_half_of_uint64() {
    pipelines().iter().for_each(check_unsigned_casts);
}

/// Fills the keys and values that are hidden from the early queries with what is not finite.
pub fn check_hidden_keys(options: &Options, [queries, keys]: [usize; 2], is_causal: bool) {
    const WIDTH: usize = 20;
    let (mask, first_stale) = match is_causal {
        true => (
            "%none, %zero, %true, %none, %false : Q, K, K, !torch.none",
            queries / 2,
        ),
        false => ("%mask, %zero, %false, %none, %false : Q, K, K, M", keys / 2),
    };
    let text = format!(
        "func.func @f(%q: Q, %k: K, %v: K, %mask: M) -> Q {{
           %none = torch.constant.none
           %zero = torch.constant.float 0.0
           %true = torch.constant.bool true
           %false = torch.constant.bool false
           %y = torch.aten.scaled_dot_product_attention %q, %k, %v, {mask},
             !torch.float, !torch.bool, !torch.none, !torch.bool -> Q
           return %y : Q
         }}"
    );
    let text = (text.replace('Q', &format!("$[{queries},{WIDTH}]")))
        .replace('K', &format!("$[{keys},{WIDTH}]"))
        .replace('M', &format!("!torch.vtensor<[{queries},{keys}],i1>"));
    let compiled = model(&text).compile(options).unwrap();
    let sees = |query: usize, key: usize| match is_causal {
        true => key <= query,
        false => key < first_stale || query > queries / 2,
    };
    let mask: Vec<u8> = (0..queries * keys)
        .map(|at| sees(at / keys, at % keys).into())
        .collect();
    let run = |stale_key: Option<f32>, stale_value: Option<f32>| {
        let [key, value] = [(stale_key, 0.7), (stale_value, 1.9)].map(|(stale, seed)| {
            let mut all = noise(keys * WIDTH, seed);
            stale.inspect(|&stale| all[first_stale * WIDTH..].fill(stale));
            floats(&[keys, WIDTH], &all)
        });
        let query = floats(&[queries, WIDTH], &noise(queries * WIDTH, 0.1));
        let mask = Tensor::from_bytes(DType::Bool, &[queries, keys], &mask).unwrap();
        values(&compiled.run(&mut [query, key, value, mask]).unwrap()[0]).to_vec()
    };
    let clean = run(None, None);
    for (key, value) in [
        (Some(f32::NAN), None),
        (None, Some(f32::NAN)),
        (None, Some(f32::INFINITY)),
    ] {
        for (at, (found, clean)) in run(key, value).into_iter().zip(&clean).enumerate() {
            let is_right = match (sees(at / WIDTH, first_stale), key.or(value)) {
                (true, Some(f32::INFINITY)) => found == f32::INFINITY,
                (true, _) => found.is_nan(),
                (false, _) => (found - clean).abs() < 1e-6,
            };
            assert!(
                is_right,
                "{queries}×{keys} with {key:?}, {value:?}: element {at} is {found}"
            );
        }
    }
}

#[test]
fn what_a_mask_hides_reaches_no_row() {
    for options in pipelines() {
        // Blocks that stop at the diagonal, several blocks of keys, one row, and plain products.
        for (sizes, is_causal) in [
            ([512, 512], true),
            ([37, 53], false),
            ([30, 4200], false),
            ([1, 70], false),
            ([37, 30], false),
        ] {
            check_hidden_keys(&options, sizes, is_causal);
        }
    }
}

/// Only attention knows of a mask. In a product of the model's own, zero times NaN is NaN.
#[test]
fn a_triangle_of_zeros_hides_nothing() {
    let text = "func.func @f(%a: $[512,16], %b: $[16,512], %v: $[512,16]) -> $[512,16] {
       %zero = torch.constant.int 0
       %all = torch.aten.mm %a, %b : $[512,16], $[16,512] -> $[512,512]
       %lower = torch.aten.tril %all, %zero : $[512,512], !torch.int -> $[512,512]
       %y = torch.aten.mm %lower, %v : $[512,512], $[512,16] -> $[512,16]
       return %y : $[512,16]
     }";
    let (finite, mut last) = (noise(512 * 16, 0.2), noise(512 * 16, 0.4));
    last[511 * 16..].fill(f32::NAN);
    for options in pipelines() {
        let mut inputs = [
            floats(&[512, 16], &finite),
            floats(&[16, 512], &finite),
            floats(&[512, 16], &last),
        ];
        let outputs = model(text)
            .compile(&options)
            .unwrap()
            .run(&mut inputs)
            .unwrap();
        assert!(values(&outputs[0]).iter().all(|x| x.is_nan()));
    }
}

/// A convolution of one square image, padded to keep its size.
struct Convolution {
    inputs: usize,
    outputs: usize,
    side: usize,
    window: usize,
    weights: Vec<f32>,
}

impl Convolution {
    fn new(inputs: usize, outputs: usize, side: usize, window: usize) -> Self {
        let weights = noise(outputs * inputs * window * window, 0.5);
        Self {
            inputs,
            outputs,
            side,
            window,
            weights,
        }
    }

    /// `side` is how the image's side is declared.
    fn model(&self, side: &str) -> Model {
        let Self {
            inputs,
            outputs,
            window,
            ..
        } = self;
        let margin = window / 2;
        let bytes = self.weights.iter().flat_map(|weight| weight.to_le_bytes());
        let digits: String = bytes.map(|byte| format!("{byte:02X}")).collect();
        let [x, y] = [inputs, outputs].map(|channels| format!("$[1,{channels},{side},{side}]"));
        let (filters, list) = (
            format!("$[{outputs},{inputs},{window},{window}]"),
            "!torch.list<int>",
        );
        model(&format!(
            "func.func @f(%x: {x}) -> {y} {{
               %none = torch.constant.none
               %one = torch.constant.int 1
               %ones = torch.prim.ListConstruct %one, %one : (!torch.int, !torch.int) -> {list}
               %margin = torch.constant.int {margin}
               %margins = torch.prim.ListConstruct %margin, %margin : (!torch.int, !torch.int) -> {list}
               %w = torch.vtensor.literal(dense<\"0x{digits}\"> : tensor<{outputs}x{inputs}x{window}x{window}xf32>) : {filters}
               %y = torch.aten.conv2d %x, %w, %none, %ones, %margins, %ones, %one
                 : {x}, {filters}, !torch.none, {list}, {list}, {list}, !torch.int -> {y}
               return %y : {y}
             }}"
        ))
    }

    /// Noise that `change` has seen, with its channel, row and column.
    fn image(&self, change: impl Fn([usize; 3], f32) -> f32) -> Tensor {
        let side = self.side;
        let all = noise(self.inputs * side * side, 0.9)
            .into_iter()
            .enumerate();
        let all = all.map(|(at, x)| change([at / side / side, at / side % side, at % side], x));
        floats(&[1, self.inputs, side, side], &all.collect::<Vec<_>>())
    }

    /// Holds the first and the last filter's results to `tolerance` times their own terms.
    #[track_caller]
    fn check(&self, image: &Tensor, result: &Tensor, tolerance: f64) {
        let (side, image, result) = (self.side, values(image), values(result));
        let (window, area) = (self.window, self.window * self.window);
        for output in [0, self.outputs - 1] {
            let weights = &self.weights[output * self.inputs * area..][..self.inputs * area];
            for (at, &found) in result[output * side * side..][..side * side]
                .iter()
                .enumerate()
            {
                let term = |(tap, &weight): (usize, &f32)| {
                    let row = (at / side + tap / window % window)
                        .checked_sub(window / 2)
                        .filter(|&it| it < side)?;
                    let column = (at % side + tap % window)
                        .checked_sub(window / 2)
                        .filter(|&it| it < side)?;
                    Some(
                        f64::from(weight)
                            * f64::from(image[(tap / area * side + row) * side + column]),
                    )
                };
                let terms: Vec<f64> = weights.iter().enumerate().filter_map(term).collect();
                let (exact, found) = (terms.iter().sum::<f64>(), f64::from(found));
                let is_right = match terms.iter().map(|term| term.abs()).sum::<f64>() {
                    size if size.is_finite() => (found - exact).abs() <= tolerance * size,
                    _ => found == exact || (found.is_nan() && exact.is_nan()),
                };
                assert!(
                    is_right,
                    "pixel {at} of filter {output} is {found}, not {exact}"
                );
            }
        }
    }
}

#[test]
fn a_value_stays_in_its_own_windows() {
    // Between them, these have every size of tile, ragged edges and a ragged last panel.
    for (inputs, outputs, side, window, declared) in [
        (48, 45, 30, 3, "30"),
        (64, 64, 9, 3, "9"),
        (64, 128, 8, 3, "8"),
        (32, 40, 13, 3, "?"),
        (32, 45, 15, 5, "15"),
        (32, 40, 13, 5, "?"),
    ] {
        let convolution = Convolution::new(inputs, outputs, side, window);
        let (model, options) = (convolution.model(declared), Options::new().threads(2));
        let compiled = model.compile(&options).unwrap();
        let spike = |place: [usize; 3], spike: f32| {
            convolution.image(|at, x| if at == place { spike } else { x })
        };
        let images = [
            convolution.image(|_, x| x),
            spike([3, 4, 4], 1e9),
            spike([0, 1, 2], -3e4),
            spike([7, side - 1, side - 1], f32::INFINITY),
            spike([7, 0, 3], f32::NAN),
            convolution.image(|[_, _, column], x| if column < 3 { x } else { 0.0 }),
            convolution.image(|[_, row, _], x| if row < 3 { x * 1e-20 } else { 0.0 }),
            convolution.image(|[_, row, _], x| x * 9f32.powi(row as i32 - 15)),
            convolution.image(|_, x| x * 2e36),
        ];
        for image in &images {
            let outputs = compiled.run(&mut [image.clone()]).unwrap();
            convolution.check(image, &outputs[0], 1e-5);
        }
        let kernels = model.profile(&options, &images[..1], 1).unwrap().kernels;
        let done: u64 = kernels.iter().map(|kernel| kernel.operations).sum();
        let direct = 2 * window * window * inputs * outputs * side * side;
        assert!(
            done < direct as u64 * 2 / 3,
            "{declared}: Winograd's method was not chosen"
        );
    }
}

#[test]
fn a_channel_in_large_units_hides_no_outlier() {
    let mut convolution = Convolution::new(32, 32, 24, 3);
    (convolution.weights.chunks_mut(32 * 9))
        .for_each(|filter| filter[..9].iter_mut().for_each(|it| *it *= 1e-8));
    let image = convolution.image(|at, x| match at {
        [0, ..] => 1e8,
        [5, 9, 9] => 1e7,
        _ => x,
    });
    let compiled = convolution.model("24").compile(&Options::new()).unwrap();
    convolution.check(
        &image,
        &compiled.run(&mut [image.clone()]).unwrap()[0],
        1e-5,
    );
}

#[test]
fn a_filter_that_a_direct_sum_applies_exactly_stays_exact() {
    type Change = fn(usize, f32) -> f32;
    let whole: Change = |_, x| (x * 4.0).round();
    let sixteenths: Change = |_, x| ((x * 7.0).floor() + 0.5) / 8.0;
    let shift: Change = |tap, _| if tap == 11 { 0.3 } else { 0.0 };
    for change in [whole, sixteenths, shift] {
        let mut convolution = Convolution::new(32, 32, 24, 3);
        // One such filter among ordinary ones is enough, and the first and last are checked.
        for filter in [0, 31] {
            let weights = convolution.weights[filter * 32 * 9..][..32 * 9].iter_mut();
            weights
                .enumerate()
                .for_each(|(tap, it)| *it = change(tap, *it));
        }
        let image = convolution.image(|_, x| (x * 2.0).round());
        let compiled = convolution.model("24").compile(&Options::new()).unwrap();
        convolution.check(&image, &compiled.run(&mut [image.clone()]).unwrap()[0], 0.0);
    }
}
