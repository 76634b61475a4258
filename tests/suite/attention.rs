//! Fused attention against its definition, caches that are appended to in place, and products of one row.

use opsmith::dialect::{Builder, aten};
use opsmith::{DType, Emit, Input, Model, Options, Session, Tensor};

use crate::common::{floats, noise};
use crate::sessions::routes;

/// The heads of the queries and of the keys, and the widths of a key and of a value.
#[derive(Clone, Copy)]
struct Heads([usize; 4]);

type Mask = fn(usize, usize, [usize; 2]) -> bool;

/// Whether a query sees a key, given how many there are of each.
const MASKS: [Mask; 5] = [
    |_, _, _| true,
    |query, key, [queries, keys]| key + queries <= query + keys * 2 / 3,
    |query, key, _| (query * 3..query * 3 + 70).contains(&key),
    |query, key, _| (query + key) % 5 == 0 || key == 3,
    |query, key, [_, keys]| query % 2 == 1 && key + 9 > keys,
];

impl Heads {
    fn model(self) -> Model {
        let ([heads, shared, depth, width], mut function) = (self.0, Builder::new("f"));
        let [query, key, value] = [
            ("q", heads, depth),
            ("k", shared, depth),
            ("v", shared, width),
        ]
        .map(|(name, heads, size)| {
            function.argument(name, DType::F32, &[Some(heads), None, Some(size)])
        });
        let mask = Some(function.argument("mask", DType::Bool, &[None, None]));
        let grouped = Some(function.bool(true));
        let result = aten::scaled_dot_product_attention(
            &mut function,
            query,
            key,
            value,
            mask,
            None,
            None,
            None,
            grouped,
        );
        Model::from_module(function.finish(&[result]).unwrap(), "model")
    }

    /// What no query sees is NaN.
    fn inputs(self, sizes @ [queries, keys]: [usize; 2], sees: Mask) -> [Tensor; 4] {
        let [heads, shared, depth, width] = self.0;
        let cache = |size: usize, seed: f64| {
            let mut all = noise(shared * keys * size, seed);
            for (row, values) in all.chunks_mut(size).enumerate() {
                let is_seen = (0..queries).any(|query| sees(query, row % keys, sizes));
                values
                    .iter_mut()
                    .for_each(|it| *it *= if is_seen { 4.0 } else { f32::NAN });
            }
            floats(&[shared, keys, size], &all)
        };
        let mask: Vec<u8> = (0..queries * keys)
            .map(|at| sees(at / keys, at % keys, sizes).into())
            .collect();
        [
            floats(
                &[heads, queries, depth],
                &noise(heads * queries * depth, 0.3),
            ),
            cache(depth, 0.7),
            cache(width, 1.9),
            Tensor::from_bytes(DType::Bool, &sizes, &mask).unwrap(),
        ]
    }

    fn expected(self, inputs: &[Tensor; 4]) -> Vec<f64> {
        let [heads, shared, depth, width] = self.0;
        let [query, key, value] = [0, 1, 2].map(|it| inputs[it].values::<f32>().unwrap());
        let (queries, keys, mut all) = (inputs[3].shape()[0], inputs[3].shape()[1], Vec::new());
        for (row, query) in query.chunks(depth).enumerate() {
            let (first, mut sum) = (row / queries / (heads / shared) * keys, 0.0);
            let mut totals = vec![0.0; width];
            for own in (0..keys).filter(|own| inputs[3].bytes()[row % queries * keys + own] == 1) {
                let pairs = query.iter().zip(&key[(first + own) * depth..]);
                let product: f64 = pairs.map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
                let weight = (product / (depth as f64).sqrt()).exp();
                sum += weight;
                let pairs = totals.iter_mut().zip(&value[(first + own) * width..]);
                pairs.for_each(|(total, &value)| *total += weight * f64::from(value));
            }
            all.extend(
                totals
                    .iter()
                    .map(|total| if sum == 0.0 { 0.0 } else { total / sum }),
            );
        }
        all
    }
}

#[test]
fn attention_is_right_for_any_mask_length_and_count_of_threads() {
    for heads in [[6, 2, 32, 16], [7, 1, 13, 21], [2, 2, 5, 72]].map(Heads) {
        let compiled = [1, 3].map(|count| {
            heads
                .model()
                .compile(&Options::new().threads(count))
                .unwrap()
        });
        for sizes in [
            [1, 1],
            [1, 1100],
            [2, 67],
            [5, 300],
            [37, 530],
            [101, 9],
            [3, 0],
            [0, 4],
        ] {
            for (number, mask) in MASKS.into_iter().enumerate() {
                let mut inputs = heads.inputs(sizes, mask);
                let [alone, together] = compiled.each_ref().map(|it| it.run(&mut inputs).unwrap());
                assert!(alone == together, "{sizes:?} with mask {number}");
                let (found, expected) =
                    (alone[0].values::<f32>().unwrap(), heads.expected(&inputs));
                assert_eq!(found.len(), expected.len());
                for (&found, expected) in found.iter().zip(expected) {
                    let is_near = (f64::from(found) - expected).abs() < 2e-5;
                    assert!(
                        is_near,
                        "{sizes:?} with mask {number}: {found} for {expected}"
                    );
                }
            }
        }
    }
}

/// Gives the cache with new rows, and then the sum of the rows that the last input names.
const APPEND: &str =
    "func.func @forward(%past: CACHE, %at: AT, %new: ROW, %read: AT) -> (CACHE, ROW) {
    %zero = torch.constant.int 0
    %present = torch.aten.index_copy %past, %zero, %at, %new : CACHE, !torch.int, AT, ROW -> CACHE
    %seen = torch.aten.index_select %present, %zero, %read : CACHE, !torch.int, AT -> ROW
    return %present, %seen : CACHE, ROW
  }";

#[test]
fn a_cache_that_is_passed_in_and_returned_may_stay_in_place() {
    let text = (APPEND.replace("CACHE", "!torch.vtensor<[?,2],f32>"))
        .replace("ROW", "!torch.vtensor<[1,2],f32>")
        .replace("AT", "!torch.vtensor<[1],si64>");
    let routes = routes(&Model::parse(&text, "model").unwrap(), &Options::new(), 1);
    let call = |session: &Session, past: Input<'_>, at: i64, read: i64| {
        let [at, read] = [at, read].map(|it| Tensor::from_slice(&[1], &[it]).unwrap());
        let new = floats(&[1, 2], &[7.0, 8.0]);
        session.call(
            "forward",
            [past, (&at).into(), (&new).into(), (&read).into()],
        )
    };
    let (before, after) = (
        [1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        [1.0, 2.0, 7.0, 8.0, 5.0, 6.0],
    );
    let [before, after] = [before, after].map(|it| floats(&[3, 2], &it));
    for session in routes.iter().flatten() {
        let mut cache = before.clone();
        assert!(call(session, (&mut cache).into(), 1, 2).unwrap()[0] == after && cache == before);
        let failed = call(session, Input::from(&mut cache).in_place(), 1, 3).unwrap_err();
        assert!(cache == before, "{failed}");
        // The reference pipeline writes nothing in place.
        if session.signature().continued.is_empty() {
            assert!(failed.cause().contains("no output"), "{failed}");
            continue;
        }
        let outputs = call(session, Input::from(&mut cache).in_place(), 1, 1).unwrap();
        assert!(cache == after && outputs == [floats(&[0, 0], &[]), floats(&[1, 2], &[7.0, 8.0])]);
        let lent = call(session, Input::from(&cache).in_place(), 1, 1).unwrap_err();
        assert!(lent.cause().contains("borrowed mutably"), "{lent}");
    }
    assert_eq!(routes[1][0].signature().continued, [(0, 0)]);
}

#[test]
fn one_row_has_a_kernel_of_its_own_that_rounds_as_the_tile_does() {
    // No count of panels side by side divides these.
    for (columns, format) in [(1063, None), (211, Some(opsmith::Quantization::Int4))] {
        let mut function = Builder::new("f");
        let x = function.argument("x", DType::F32, &[None, Some(1024)]);
        let weight = function.tensor(floats(&[columns, 1024], &noise(columns * 1024, 0.5)));
        let y = aten::linear(&mut function, x, weight, None);
        let model = Model::from_module(function.finish(&[y]).unwrap(), "model");
        let options = format.into_iter().fold(Options::new(), Options::quantize);
        let plan = String::from_utf8(model.emit(Emit::Plan, &options).unwrap()).unwrap();
        assert!(plan.contains("in tiles of 1x"), "{plan}");
        let compiled = model.compile(&options).unwrap();
        let [one, many] = [1, 7].map(|rows| {
            let outputs = compiled.run(&mut [floats(&[rows, 1024], &noise(rows * 1024, 0.1))]);
            outputs.unwrap()[0].values::<f32>().unwrap()[..columns].to_vec()
        });
        assert_eq!(one, many);
    }
}
