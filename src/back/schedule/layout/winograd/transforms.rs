//! The matrices that take inputs and filters into Winograd's domain, and results out of it.

use rayon::prelude::*;

use crate::back::schedule::layout::pack::Strided;
use crate::back::threads::in_parallel;
use crate::loops::Element;

/// Interpolation points; infinity is implied. Pairing 2 with -1/2 rounds better than with -2.
const POINTS: [f64; 5] = [0.0, 1.0, -1.0, 2.0, -0.5];

/// The most inputs that a tile has each way. More would round far worse.
pub(super) const MAX_SIZE: usize = POINTS.len() + 1;

type Matrix = Vec<Vec<f64>>;

/// The Toom-Cook matrices for `side` results of a filter.
pub(super) struct Transforms {
    pub input: Matrix,
    pub filter: Matrix,
    pub output: Matrix,
}

impl Transforms {
    /// For two results, in integers. The filters are doubled each way, so each result is fourfold.
    pub(super) fn whole() -> Self {
        let matrix = |rows: &[&[i8]]| -> Matrix {
            rows.iter()
                .map(|row| row.iter().map(|&it| it.into()).collect())
                .collect()
        };
        Self {
            input: matrix(&[
                &[1, 0, -1, 0],
                &[0, 1, 1, 0],
                &[0, -1, 1, 0],
                &[0, 1, 0, -1],
            ]),
            filter: matrix(&[&[2, 0, 0], &[1, 1, 1], &[1, -1, 1], &[0, 0, 2]]),
            output: matrix(&[&[1, 1, 1, 0], &[0, 1, -1, -1]]),
        }
    }

    pub(super) fn new(side: usize, taps: usize) -> Self {
        let size = side + taps - 1;
        let points = &POINTS[..size - 1];
        let others = |skipped: usize| {
            points
                .iter()
                .enumerate()
                .filter(move |(other, _)| *other != skipped)
                .map(|(_, &point)| point)
        };
        let times_root = |polynomial: Vec<f64>, root: f64| {
            (0..size)
                .map(|power| {
                    power.checked_sub(1).map_or(0.0, |lower| polynomial[lower])
                        - root * polynomial[power]
                })
                .collect()
        };
        let unit = |length: usize, at: usize| {
            (0..length)
                .map(|position| f64::from(position == at))
                .collect::<Vec<f64>>()
        };
        let filter_row = |(row, &point): (usize, &f64)| {
            let scale: f64 = others(row).map(|other| point - other).product();
            (0..taps as i32)
                .map(|power| point.powi(power) / scale)
                .collect()
        };
        let output_row = |power: usize| {
            points
                .iter()
                .map(|point| point.powi(power as i32))
                .chain([f64::from(power + 1 == side)])
                .collect()
        };
        Self {
            input: (0..size)
                .map(|row| others(row).fold(unit(size, 0), times_root))
                .collect(),
            filter: points
                .iter()
                .enumerate()
                .map(filter_row)
                .chain([unit(taps, taps - 1)])
                .collect(),
            output: (0..side).map(output_row).collect(),
        }
    }
}

/// `matrix · values · matrixᵀ`, in row-major order.
pub(super) fn transform(matrix: &Matrix, value: impl Fn(usize, usize) -> Element) -> Vec<Element> {
    let combine = |weights: &[f64], value: &dyn Fn(usize) -> Element| {
        let mut terms: Vec<(usize, f64)> = weights
            .iter()
            .copied()
            .enumerate()
            .filter(|term| term.1 != 0.0)
            .collect();
        // Starting from a weight of one saves a multiplication.
        terms.sort_by_key(|term| term.1 != 1.0);
        let (first, others) = terms.split_first().expect("no row is all zero");
        let add = |sum, &(position, weight): &(usize, f64)| match weight {
            -1.0 => sum - value(position),
            1.0 => value(position) + sum,
            _ => value(position).multiply_add(weight, sum),
        };
        let start = value(first.0);
        others.iter().fold(
            if first.1 == 1.0 {
                start
            } else {
                start * first.1
            },
            add,
        )
    };
    let size = matrix[0].len();
    let values: Vec<Element> = (0..size * size)
        .map(|at| value(at / size, at % size))
        .collect();
    let row = |down: &Vec<f64>| {
        let half: Vec<Element> = (0..size)
            .map(|column| combine(down, &|row| values[row * size + column]))
            .collect();
        (matrix.iter()).map(move |across| combine(across, &|column| half[column]))
    };
    matrix.iter().flat_map(row).collect()
}

/// Sums `rows`, each as long as `into`, by their `weights`.
#[inline(always)]
fn combine<T>(weights: &[f64], rows: &[f64], into: &mut [T], finish: impl Fn(f64) -> T) {
    let length = into.len();
    let row = |position: usize| &rows[position * length..][..length];
    match *weights {
        [v, w, x, y, z] => {
            let (a, b, c, d, e) = (row(0), row(1), row(2), row(3), row(4));
            for at in 0..length {
                into[at] = finish(v * a[at] + w * b[at] + x * c[at] + y * d[at] + z * e[at]);
            }
        }
        [x, y, z] => {
            let (a, b, c) = (row(0), row(1), row(2));
            for at in 0..length {
                into[at] = finish(x * a[at] + y * b[at] + z * c[at]);
            }
        }
        _ => unreachable!("a window has three taps or five"),
    }
}

/// Puts the filters in the transformed domain `into` panels of `[plane, panel, channel, width]`.
pub(super) fn transform_filters<T: Send>(
    filters: &Strided,
    matrix: &Matrix,
    (into, width): (&mut [T], usize),
    narrow: impl Fn(f64) -> T + Sync,
) {
    let ([taps, columns], side) = (&filters.offsets, matrix[0].len());
    let area = side * side;
    let mut panels: Vec<Vec<&mut [T]>> = columns.chunks(width).map(|_| Vec::new()).collect();
    let count = panels.len();
    for (position, panel) in into.chunks_mut(taps.len() / area * width).enumerate() {
        panels[position % count].push(panel);
    }
    let fill = |(mut planes, columns): (Vec<&mut [T]>, &[i64])| {
        let mut window = vec![0.0; area * width];
        let [mut wide, mut half] = [area, side].map(|rows| vec![0.0; rows * width]);
        for (channel, taps) in taps.chunks(area).enumerate() {
            filters.read([taps, columns], &mut window, width);
            for (wide, &value) in wide.iter_mut().zip(&window) {
                *wide = value.into();
            }
            for (planes, down) in planes.chunks_mut(matrix.len()).zip(matrix) {
                combine(down, &wide, &mut half, |sum| sum);
                for (plane, across) in planes.iter_mut().zip(matrix) {
                    combine(
                        across,
                        &half,
                        &mut plane[channel * width..][..width],
                        &narrow,
                    );
                }
            }
        }
    };
    in_parallel(|| {
        panels
            .into_par_iter()
            .zip(columns.par_chunks(width))
            .for_each(fill)
    });
}
