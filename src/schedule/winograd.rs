//! Winograd's F(m×m, 3×3): a 3×3 window becomes (m+2)² products for each m×m tile of results.
//!
//! One contraction turns into an input transform, a batch of smaller contractions and an output
//! transform that carries the epilogue.

use rayon::prelude::*;

use super::access::mentions;
use super::contraction::Product;
use super::layout::Scheduler;
use super::pack::{Strided, loaded, zeros};
use super::{Buffer, Kernel, Place, Settings, Store, estimate};
use crate::loops::{Dims, Element, Fold, Rewriter, SymInt, Variable};
use crate::{DType, Result, Tensor};

/// Interpolation points; infinity is implied. Pairing 2 with -1/2 rounds better than with -2.
const POINTS: [f64; 5] = [0.0, 1.0, -1.0, 2.0, -0.5];

type Matrix = Vec<Vec<f64>>;

/// The Toom-Cook matrices for `side` results of a three-tap filter.
struct Transforms {
    input: Matrix,
    filter: Matrix,
    output: Matrix,
}

impl Transforms {
    fn new(side: usize) -> Self {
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
fn transform(matrix: &Matrix, value: impl Fn(usize, usize) -> Element) -> Vec<Element> {
    let combine = |weights: &[f64], value: &dyn Fn(usize) -> Element| {
        let mut terms: Vec<(usize, f64)> = weights
            .iter()
            .copied()
            .enumerate()
            .filter(|term| term.1 != 0.0)
            .collect();
        // Starting from a weight of one saves a multiplication.
        terms.sort_by_key(|term| term.1 != 1.0);
        let terms = terms
            .into_iter()
            .map(|(position, weight)| value(position) * weight);
        terms
            .reduce(|sum, term| sum + term)
            .expect("no row is all zero")
    };
    let pairs = matrix
        .iter()
        .flat_map(|down| matrix.iter().map(move |across| (down, across)));
    pairs
        .map(|(down, across)| combine(across, &|column| combine(down, &|row| value(row, column))))
        .collect()
}

/// The tile side that should be fastest, unless the direct sum is.
fn best_side(
    settings: Settings,
    images: i64,
    [height, width]: [i64; 2],
    inputs: i64,
    outputs: i64,
) -> Option<usize> {
    const CYCLES_PER_TRANSFORMED_VECTOR: f64 = 6.0;
    let (lanes, pairs) = (settings.lanes() as f64, inputs as f64 * outputs as f64);
    // Cores with 512-bit vectors draw about twice as much from memory.
    let bytes_per_cycle = if lanes >= 16.0 { 9.0 } else { 4.5 };
    let products = |rows: f64, planes: f64| {
        let (computing, streaming) = (
            rows * planes * pairs / (1.8 * lanes),
            4.0 * planes * pairs / bytes_per_cycle,
        );
        computing.max(streaming) + 0.25 * computing.min(streaming)
    };
    let cycles = |side: i64| {
        let tiles = [
            images,
            (height + side - 1) / side,
            (width + side - 1) / side,
        ]
        .map(|count| count as f64)
        .iter()
        .product::<f64>();
        let planes = (side + 2).pow(2) as f64;
        products(tiles, planes)
            + CYCLES_PER_TRANSFORMED_VECTOR * tiles * planes * (inputs + outputs) as f64 / lanes
    };
    let side = (2..=4).min_by(|&a, &b| cycles(a).total_cmp(&cycles(b)))?;
    let direct = products(images as f64 * height as f64 * width as f64, 9.0);
    (inputs.min(outputs) >= settings.lanes().max(16) && cycles(side) < 0.9 * direct)
        .then_some(side as usize)
}

/// The two `(row, step)` pairs through which the left factor slides a window of three.
fn windows(kernel: &Kernel, product: &Product) -> Option<[(Variable, Variable); 2]> {
    let index = product.left.as_load()?.index;
    let slides = |&(row, step): &(Variable, Variable)| {
        let mut moving = index
            .into_iter()
            .filter(|&index| mentions(index, row) || mentions(index, step));
        let is_sum = moving
            .next()
            .is_some_and(|index| (index - row.index() - step.index()).as_constant().is_some());
        step.extent.is(3) && is_sum && moving.next().is_none()
    };
    let pairs = product
        .rows
        .iter()
        .flat_map(|&row| kernel.fold.steps.iter().map(move |&step| (row, step)));
    pairs.filter(slides).collect::<Vec<_>>().try_into().ok()
}

pub(super) fn rewrite(
    scheduler: &mut Scheduler<'_>,
    original: &Kernel,
    product: &Product,
) -> Result<Option<Vec<Kernel>>> {
    let is_allowed =
        scheduler.settings.winograd && product.batch.is_empty() && original.fold.steps.len() == 3;
    let (Some([(y, tap_y), (x, tap_x)]), &[column], Some(weights), true) = (
        windows(original, product),
        &product.columns[..],
        loaded(product.right),
        is_allowed,
    ) else {
        return Ok(None);
    };
    let channel = *original
        .fold
        .steps
        .iter()
        .find(|step| ![tap_y, tap_x].contains(step))
        .expect("there are three steps");
    let images: Vec<Variable> = product
        .rows
        .iter()
        .copied()
        .filter(|row| ![y, x].contains(row))
        .collect();
    let (image_count, sizes) = (
        // A dynamic batch may well be one, where the larger filters of larger tiles would not pay.
        Dims::of_extents(&images)
            .product()
            .range()
            .min
            .clamp(1, 1 << 20) as i64,
        [y, x].map(|axis| estimate(axis.extent)),
    );
    let Some(side) = best_side(
        scheduler.settings,
        image_count,
        sizes,
        estimate(channel.extent),
        estimate(column.extent),
    ) else {
        return Ok(None);
    };
    let Some(filters) = Strided::new(
        scheduler.buffers,
        weights,
        &[channel, tap_y, tap_x],
        &[column],
    ) else {
        return Ok(None);
    };
    let (transforms, size) = (Transforms::new(side), side + 2);
    let pixels = [&images[..], &[y, x]].concat();
    scheduler.lay_out_results(&Kernel::map(
        [&pixels[..], &[column]].concat(),
        original.stores.clone(),
        Vec::new(),
    ));

    let grid = Dims::of_extents(&images).then([y, x].map(|axis| axis.extent.ceil_div(side)));
    let (tile, plane) = (
        original.fresh_variable(0, grid.product()),
        original.fresh_variable(1, (size * size).into()),
    );
    let place = grid.unflatten(tile.index());
    let pixel = |down: usize, across: usize| {
        place
            .with(-2, place.at(-2) * side + down)
            .with(-1, place.at(-1) * side + across)
    };
    let [spread, products] = [channel, column].map(|last| {
        scheduler.buffers.push(
            Buffer::workspace(DType::F32, Dims::of_extents(&[plane, tile, last]))
                .at(Place::Workspace),
        )
    });
    let index = |plane: SymInt, last: Variable| Dims::from([plane, tile.index(), last.index()]);

    // A tile that overhangs repeats the edge; the results that this spoils are not stored.
    let input = transform(&transforms.input, |down, across| {
        let at = pixel(down, across);
        let at = at
            .with(-2, at.at(-2).min(y.extent + 1))
            .with(-1, at.at(-1).min(x.extent + 1));
        product
            .left
            .substitute(&[&pixels[..], &[tap_y, tap_x]].concat(), at.then([0, 0]))
    });
    let stores = input
        .into_iter()
        .enumerate()
        .map(|(plane, value)| Store::new(spread, index(plane.into(), channel), value));
    let mut kernels = vec![Kernel::map(
        vec![tile, channel],
        stores.collect(),
        original.origins.clone(),
    )];

    let shape = Dims::of_extents(&[plane, channel, column]);
    let weights = scheduler.buffers.push(Buffer::constant(transform_filters(
        &filters,
        &transforms.filter,
        shape,
    )?));
    let sum = Element::accumulator(DType::F32, 0);
    let store = Store::new(products, index(plane.index(), column), sum);
    let fold = Fold {
        axes: vec![plane, tile, column],
        steps: vec![channel],
        ..original.fold.clone()
    };
    let mut contraction = Kernel {
        fold,
        stores: vec![store],
        ..original.clone()
    };
    let right = Element::load(
        DType::F32,
        weights,
        Dims::of_variables(&[plane, channel, column]),
    );
    contraction.set_factors(
        Element::load(DType::F32, spread, index(plane.index(), channel)),
        right,
    );
    kernels.extend(scheduler.kernel(contraction)?);
    // Only the packed copy is read from here on.
    scheduler.buffers[weights] = Buffer::workspace(DType::F32, shape);

    let output = transform(&transforms.output, |down, across| {
        Element::load(
            DType::F32,
            products,
            index((down * size + across).into(), column),
        )
    });
    let mut stores = Vec::new();
    for (position, value) in output.into_iter().enumerate() {
        let at = pixel(position / side, position % side);
        let inside = at.at(-2).less(y.extent) & at.at(-1).less(x.extent);
        let mut epilogue = Kernel::map(Vec::new(), original.stores.clone(), Vec::new());
        epilogue.rewrite(
            Rewriter::new()
                .with_variables(&pixels, at)
                .with_element(sum, value),
        );
        stores.extend(epilogue.stores.into_iter().map(|store| Store {
            condition: inside & store.condition,
            ..store
        }));
    }
    let mut last = Kernel::map(vec![tile, column], stores, original.origins.clone());
    scheduler.finish(&mut last)?;
    kernels.push(last);
    Ok(Some(kernels))
}

/// The filters in the transformed domain, as `[plane, channel, column]`.
fn transform_filters(filters: &Strided, matrix: &Matrix, shape: Dims) -> Result<Tensor> {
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
        });
    filters.data.release_pages();
    Ok(result)
}
