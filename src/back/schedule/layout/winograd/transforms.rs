//! The matrices that take inputs and filters into Winograd's domain, and results out of it.

use opsmith_runtime::{DType, Result, Tensor};
use rayon::prelude::*;

use crate::back::schedule::layout::pack::{Strided, zeros};
use crate::back::threads::in_parallel;
use crate::loops::{Dims, Element};

/// Interpolation points; infinity is implied. Pairing 2 with -1/2 rounds better than with -2.
const POINTS: [f64; 5] = [0.0, 1.0, -1.0, 2.0, -0.5];

type Matrix = Vec<Vec<f64>>;

/// The Toom-Cook matrices for `side` results of a three-tap filter.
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

    pub(super) fn new(side: usize) -> Self {
        let (size, points) = (side + 2, &POINTS[..=side]);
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
            (0..3).map(|power| point.powi(power) / scale).collect()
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
                .chain([unit(3, 2)])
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
    let pairs = matrix
        .iter()
        .flat_map(|down| matrix.iter().map(move |across| (down, across)));
    pairs
        .map(|(down, across)| combine(across, &|column| combine(down, &|row| value(row, column))))
        .collect()
}

/// The filters in the transformed domain, as `[plane, channel, column]`.
pub(super) fn transform_filters(filters: &Strided, matrix: &Matrix, shape: Dims) -> Result<Tensor> {
    let [taps, columns] = &filters.offsets;
    let (width, channels) = (columns.len(), taps.len() / 9);
    let mut result = zeros(DType::F32, shape)?;
    let mut rows: Vec<Vec<&mut [f32]>> = (0..channels).map(|_| Vec::new()).collect();
    for (position, row) in bytemuck::cast_slice_mut(result.bytes_mut())
        .chunks_mut(width)
        .enumerate()
    {
        rows[position % channels].push(row);
    }
    in_parallel(|| {
        rows.into_par_iter()
            .zip(taps.par_chunks(9))
            .for_each(|(mut planes, taps)| {
                let mut values = vec![0.0; 9 * width];
                values
                    .chunks_mut(width)
                    .zip(taps)
                    .for_each(|(row, &tap)| filters.read(tap, columns, row));
                let pairs = matrix
                    .iter()
                    .flat_map(|down| matrix.iter().map(move |across| (down, across)));
                for (plane, (down, across)) in planes.iter_mut().zip(pairs) {
                    let mut sums = vec![0.0; width];
                    for (tap, row) in values.chunks(width).enumerate() {
                        let weight = down[tap / 3] * across[tap % 3];
                        sums.iter_mut()
                            .zip(row)
                            .for_each(|(sum, &value)| *sum += weight * f64::from(value));
                    }
                    plane
                        .iter_mut()
                        .zip(sums)
                        .for_each(|(to, sum)| *to = sum as f32);
                }
            })
    });
    Ok(result)
}
