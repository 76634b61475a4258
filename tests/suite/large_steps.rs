//! Single ops at sizes where they take another algorithm or another walk through memory.

use std::cmp::Ordering;

use opsmith::dialect::{Builder, Value, aten};
use opsmith::{DType, Model, Options, Pipeline, Tensor};

use crate::common::{floats, noise};
use crate::gpu::on_gpu;

/// The results of `body` in each pipeline, and in the tuned one with dynamic sizes too.
fn outputs(
    inputs: &[Tensor],
    body: impl Fn(&mut Builder, &[Value]) -> Vec<Value>,
) -> Vec<Vec<Tensor>> {
    let run = |is_static: bool, options: Options| {
        let mut function = Builder::new("f");
        let argument = |(position, input): (usize, &Tensor)| {
            let sizes: Vec<_> = input
                .shape()
                .iter()
                .map(|&size| is_static.then_some(size))
                .collect();
            function.argument(&format!("x{position}"), input.dtype(), &sizes)
        };
        let arguments: Vec<Value> = inputs.iter().enumerate().map(argument).collect();
        let results = body(&mut function, &arguments);
        let model = Model::from_module(function.finish(&results).unwrap(), "model");
        model
            .compile(&options)
            .unwrap()
            .run(&mut inputs.to_vec())
            .unwrap()
    };
    vec![
        run(true, Options::new().threads(3)),
        run(false, Options::new().threads(1)),
        run(true, Options::new().pipeline(Pipeline::Reference)),
        run(true, on_gpu()),
    ]
}

fn bits(tensor: &Tensor) -> Vec<u32> {
    tensor
        .values::<f32>()
        .unwrap()
        .iter()
        .map(|value| value.to_bits())
        .collect()
}

/// Small whole numbers, whose sums are exact in any order.
fn whole(count: usize, seed: f64) -> Vec<f32> {
    noise(count, seed)
        .iter()
        .map(|value| (value * 9.0).round() + 0.0)
        .collect()
}

/// Many ties, both zeros, infinities, and a few NaNs near the start.
fn awkward(count: usize) -> Vec<f32> {
    let mut values: Vec<f32> = noise(count, 0.3)
        .iter()
        .map(|value| (value * 200.0).round())
        .collect();
    values[3..10].copy_from_slice(&[
        f32::NAN,
        f32::INFINITY,
        -0.0,
        0.0,
        -f32::NAN,
        f32::NEG_INFINITY,
        f32::NAN,
    ]);
    values
}

/// PyTorch's order: stable, with NaN greatest.
fn order(row: &[f32], descending: bool) -> Vec<i64> {
    let rising = |a: f32, b: f32| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
    let direct = if descending {
        Ordering::reverse
    } else {
        std::convert::identity
    };
    let mut places: Vec<i64> = (0..row.len() as i64).collect();
    places.sort_by(|&a, &b| direct(rising(row[a as usize], row[b as usize])));
    places
}

#[test]
fn sorting_and_selection_keep_ties_in_order_and_nan_greatest() {
    for (rows, length, count) in [(3, 5003, 20), (9, 300, 70), (5, 100, 3)] {
        let values = awkward(rows * length);
        let all = outputs(&[floats(&[rows, length], &values)], |f, x| {
            let (count, down) = (f.int(count as i64), f.bool(true));
            [
                aten::sort(f, x[0], None, Some(down)),
                aten::topk(f, x[0], count, None, None, None),
                aten::kthvalue(f, x[0], count, None, None),
            ]
            .concat()
        });
        let parts = [
            (true, 0..length),
            (true, 0..count),
            (false, count - 1..count),
        ];
        for (found, (descending, ranks)) in all.iter().flat_map(|it| it.chunks(2).zip(&parts)) {
            let (mut places, mut picked) = (Vec::new(), Vec::new());
            for row in values.chunks(length) {
                let own = &order(row, *descending)[ranks.clone()];
                places.extend_from_slice(own);
                picked.extend(own.iter().map(|&place| row[place as usize].to_bits()));
            }
            assert!(
                found[1].values::<i64>().unwrap() == places,
                "{length}: {ranks:?}"
            );
            assert!(bits(&found[0]) == picked, "{length}: {ranks:?}");
        }
    }
}

#[test]
fn wide_integers_are_sorted_and_counted_whatever_their_range() {
    for scale in [1, i64::MAX / 201] {
        let values: Vec<i64> = noise(2000, 0.7)
            .iter()
            .map(|it| (it * 200.0) as i64 * scale + (it * 1e4) as i64 % 2)
            .collect();
        let mut sorted = values.clone();
        sorted.sort();
        let runs = || sorted.chunk_by(|a, b| a == b);
        let distinct: Vec<i64> = runs().map(|run| run[0]).collect();
        let counts: Vec<i64> = runs().map(|run| run.len() as i64).collect();
        let groups: Vec<i64> = values
            .iter()
            .map(|it| distinct.binary_search(it).unwrap() as i64)
            .collect();
        for found in outputs(&[Tensor::from_slice(&[2000], &values).unwrap()], |f, x| {
            let yes = Some(f.bool(true));
            aten::_unique2(f, x[0], yes, yes, yes).to_vec()
        }) {
            for (found, expected) in found.iter().zip([&distinct, &groups, &counts]) {
                assert!(found.values::<i64>().unwrap() == &expected[..], "{scale}");
            }
        }
    }
}

#[test]
fn walks_across_and_around_a_matrix_reach_every_element() {
    let (rows, columns) = (77, 1109);
    let values = whole(rows * columns, 1.1);
    let at = |row: usize, column: usize| values[row * columns + column];
    let table = |[rows, columns]: [usize; 2], cell: &dyn Fn(usize, usize) -> f32| -> Vec<f32> {
        (0..rows * columns)
            .map(|place| cell(place / columns, place % columns))
            .collect()
    };
    let mirror = |place: usize| (columns - 1) - place.abs_diff(3).abs_diff(columns - 1);
    let running = |step: usize, starts: &dyn Fn(usize) -> bool| {
        let mut sums = values.clone();
        (0..sums.len())
            .filter(|&place| !starts(place))
            .for_each(|place| sums[place] += sums[place - step]);
        sums
    };
    let down = running(columns, &|place| place < columns);
    let padded = [rows, columns + 8];
    let expected = [
        table([columns, rows], &|row, column| at(column, row)),
        table([rows, columns], &|row, column| {
            at(row, (column + columns - 500) % columns)
        }),
        table(padded, &|row, column| at(row, mirror(column))),
        table(padded, &|row, column| {
            at(row, column.clamp(3, columns + 2) - 3)
        }),
        table(padded, &|row, column| {
            if (3..columns + 3).contains(&column) {
                at(row, column - 3)
            } else {
                0.0
            }
        }),
        running(1, &|place| place % columns == 0),
        down[down.len() - columns..].to_vec(),
        down.clone(),
    ];
    for found in outputs(&[floats(&[rows, columns], &values)], |f, x| {
        let (zero, one, edges) = (f.int(0), f.int(1), f.ints(&[3, 5]));
        let [shift, first, last] = [500, 0, 1].map(|value| f.ints(&[value]));
        let mut results = vec![
            aten::transpose_int(f, x[0], zero, one),
            aten::roll(f, x[0], shift, Some(last)),
        ];
        for mode in ["reflect", "replicate", "constant"] {
            let mode = f.string(mode);
            results.push(aten::pad(f, x[0], edges, Some(mode), None));
        }
        results.push(aten::cumsum(f, x[0], one, None));
        results.push(aten::sum_dim_intlist(f, x[0], first, None, None));
        results.push(aten::cumsum(f, x[0], zero, None));
        results
    }) {
        for (position, (found, expected)) in found.iter().zip(&expected).enumerate() {
            assert!(
                found.values::<f32>().unwrap() == &expected[..],
                "output {position}"
            );
        }
    }
}

#[test]
fn rows_are_added_where_their_indices_say() {
    let (edges, nodes, width) = (200, 11, 301);
    let messages = whole(edges * width, 0.9);
    let targets: Vec<i64> = (0..edges as i64).map(|edge| edge * edge % 11).collect();
    let mut sums = vec![1.0; nodes * width];
    let inputs = [
        floats(&[nodes, width], &sums),
        Tensor::from_slice(&[edges], &targets).unwrap(),
        floats(&[edges, width], &messages),
    ];
    for (place, message) in messages.iter().enumerate() {
        sums[targets[place / width] as usize * width + place % width] += message;
    }
    for found in outputs(&inputs, |f, x| {
        let zero = f.int(0);
        vec![aten::index_add(f, x[0], zero, x[1], x[2], None)]
    }) {
        assert!(found[0].values::<f32>().unwrap() == sums);
    }
}

#[test]
fn a_grid_between_the_pixels_averages_them_in_every_channel() {
    let side = 17;
    for channels in [2, 3, 19] {
        let image = whole(channels * side * side, 1.3);
        // Each point lies half a pixel to the right of its own, so the last has half a zero.
        let place = |pixel: usize, shift: f32| (pixel as f32 + shift) / 8.0 - 1.0;
        let grid: Vec<f32> = (0..side * side)
            .flat_map(|at| [place(at % side, 0.5), place(at / side, 0.0)])
            .collect();
        let right = |at: usize| {
            if at % side + 1 < side {
                image[at + 1]
            } else {
                0.0
            }
        };
        let expected: Vec<f32> = (0..image.len())
            .map(|at| image[at].midpoint(right(at)))
            .collect();
        let inputs = [
            floats(&[1, channels, side, side], &image),
            floats(&[1, side, side, 2], &grid),
        ];
        for found in outputs(&inputs, |f, x| {
            let (zero, at_corners) = (f.int(0), f.bool(true));
            vec![aten::grid_sampler_2d(f, x[0], x[1], zero, zero, at_corners)]
        }) {
            assert!(found[0].values::<f32>().unwrap() == expected);
        }
    }
}

/// The product of row-major matrices that share `inner`.
fn product(a: &[f32], b: &[f32], inner: usize) -> Vec<f32> {
    let columns = b.len() / inner;
    let cell = |place: usize| {
        let term = |step| {
            f64::from(a[place / columns * inner + step])
                * f64::from(b[step * columns + place % columns])
        };
        (0..inner).map(term).sum::<f64>() as f32
    };
    (0..a.len() / inner * columns).map(cell).collect()
}

#[test]
fn products_of_doubles_of_integers_and_of_a_few_rows_are_exact() {
    for [rows, inner, columns] in [[29, 70, 45], [3, 301, 525], [7, 5000, 6], [13, 90, 19]] {
        let (a, b) = (whole(rows * inner, 0.2), whole(inner * columns, 0.5));
        let expected = product(&a, &b, inner);
        let inputs = [floats(&[rows, inner], &a), floats(&[inner, columns], &b)];
        for found in outputs(&inputs, |f, x| {
            let (single, mut results) = (f.dtype(DType::F32), Vec::new());
            for dtype in [DType::F32, DType::F64, DType::I32] {
                let dtype = f.dtype(dtype);
                let [a, b] = [x[0], x[1]].map(|x| aten::to_dtype(f, x, dtype, None, None, None));
                let result = aten::matmul(f, a, b);
                results.push(aten::to_dtype(f, result, single, None, None, None));
            }
            results
        }) {
            assert!(
                found
                    .iter()
                    .all(|it| it.values::<f32>().unwrap() == expected)
            );
        }
    }
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 2e-4, "{found} is not {expected}");
    }
}

fn transposed(matrix: &[f32], rows: usize) -> Vec<f32> {
    (0..matrix.len())
        .map(|place| matrix[place % rows * (matrix.len() / rows) + place / rows])
        .collect()
}

#[test]
fn blocked_factors_multiply_back_to_their_matrix() {
    let size = 75;
    // The large elements lie off the diagonal, so that every step must swap rows.
    let mut matrix: Vec<f32> = noise(size * size, 0.4).iter().map(|it| it / 20.0).collect();
    (0..size).for_each(|row| matrix[row * size + (row * 7 + 3) % size] += 1.5);
    let (gram, sides) = (
        product(&matrix, &transposed(&matrix, size), size),
        noise(size * 5, 0.8),
    );
    let inputs = [
        floats(&[size, size], &matrix),
        floats(&[size, size], &gram),
        floats(&[size, 5], &sides),
    ];
    for found in outputs(&inputs, |f, x| {
        let [packed, scales] = aten::geqrf(f, x[0]);
        let q = aten::linalg_householder_product(f, packed, scales);
        let r = aten::triu(f, packed, None);
        vec![
            aten::linalg_solve(f, x[0], x[2], None),
            aten::linalg_cholesky(f, x[1], None),
            q,
            r,
        ]
    }) {
        let [solution, lower, q, r] = [0, 1, 2, 3].map(|at| found[at].values::<f32>().unwrap());
        assert_close(&product(&matrix, solution, size), &sides);
        assert_close(&product(lower, &transposed(lower, size), size), &gram);
        assert_close(&product(q, r, size), &matrix);
        assert_close(
            &product(q, &transposed(q, size), size),
            &diagonal(&vec![1.0; size]),
        );
    }
}

fn diagonal(values: &[f32]) -> Vec<f32> {
    let size = values.len();
    (0..size * size)
        .map(|place| {
            if place % (size + 1) == 0 {
                values[place / size]
            } else {
                0.0
            }
        })
        .collect()
}

#[test]
fn a_large_matrix_has_the_spectrum_that_it_was_made_from() {
    let size = 40;
    let spectrum: Vec<f32> = (0..size).map(|at| (at / 2) as f32 / 4.0 - 2.0).collect();
    let axis = noise(size, 0.6);
    let scale = 2.0 / product(&axis, &axis, size)[0];
    let mirror: Vec<f32> = (diagonal(&vec![1.0; size])
        .iter()
        .zip(product(&axis, &axis, 1)))
    .map(|(unit, outer)| unit - scale * outer)
    .collect();
    let matrix = product(&product(&mirror, &diagonal(&spectrum), size), &mirror, size);
    let mut sizes: Vec<f32> = spectrum.iter().map(|it| it.abs()).collect();
    sizes.sort_by(|a, b| b.total_cmp(a));
    for found in outputs(&[floats(&[size, size], &matrix)], |f, x| {
        vec![
            aten::linalg_eigvalsh(f, x[0], None),
            aten::linalg_svdvals(f, x[0], None),
        ]
    }) {
        assert_close(found[0].values().unwrap(), &spectrum);
        assert_close(found[1].values().unwrap(), &sizes);
    }
}
