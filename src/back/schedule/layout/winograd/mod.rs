//! Winograd's F(m×m, r×r): a window of 3×3 or 5×5 becomes (m+r-1)² products for each m×m tile of results.
//!
//! One contraction turns into an input transform, a batch of smaller contractions and an output
//! transform that carries the epilogue. The tiles that this would spoil are then summed directly.
//!
//! Bytes that a CPU multiplies as 16-bit integers have room for the transforms of 2×2 tiles. Those
//! sums are exact, so nothing is spoiled.

mod guard;
mod transforms;

use guard::Guard;
use transforms::{MAX_SIZE, Transforms, transform, transform_filters};

use bytemuck::cast_slice_mut;
use opsmith_runtime::{DType, Result};

use super::Scheduler;
use super::contraction::{self, panel_width};
use super::pack::{Panels, Strided, loaded};
use super::product::{self, Product};
use crate::back::schedule::access::mentions;
use crate::back::schedule::layout::order::lay_out_results;
use crate::back::schedule::{Buffer, Kernel, Place, Settings, Store, estimate, owner};
use crate::loops::{BinaryOp, Dims, Element, Fold, Rewriter, SymInt, Variable};

/// The tile side that should be fastest, unless the direct sum is.
fn best_side(
    settings: Settings,
    images: i64,
    [height, width, window]: [i64; 3],
    inputs: i64,
    outputs: i64,
) -> Option<usize> {
    /// A load, a store and about eight additions, of which two start each cycle.
    const CYCLES_PER_TRANSFORMED_VECTOR: f64 = 6.0;
    /// What one core draws from beyond its own cache. A server's wider vectors do not raise it.
    const BYTES_PER_CYCLE: f64 = 4.5;
    let (lanes, pairs) = (settings.lanes() as f64, inputs as f64 * outputs as f64);
    let products = |rows: f64, planes: f64| {
        let (computing, streaming) = (
            rows * planes * pairs / (1.8 * lanes),
            4.0 * planes * pairs / BYTES_PER_CYCLE,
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
        let planes = (side + window - 1).pow(2) as f64;
        products(tiles, planes)
            + CYCLES_PER_TRANSFORMED_VECTOR * tiles * planes * (inputs + outputs) as f64 / lanes
    };
    let side =
        (2..=MAX_SIZE as i64 + 1 - window).min_by(|&a, &b| cycles(a).total_cmp(&cycles(b)))?;
    // The model is rough, and the guard costs a little too, so a near tie goes to the direct sum.
    // With fewer channels than a vector holds, the transforms would run half empty.
    let direct = products(
        images as f64 * height as f64 * width as f64,
        window.pow(2) as f64,
    );
    (inputs.min(outputs) >= settings.lanes().max(16) && cycles(side) < 0.9 * direct)
        .then_some(side as usize)
}

/// The two `(row, step)` pairs through which the left factor slides a window of three or five.
fn windows(kernel: &Kernel, product: &Product) -> Option<[(Variable, Variable); 2]> {
    let index = product.left.as_load()?.index;
    let slides = |&(row, step): &(Variable, Variable)| {
        let mut moving = index
            .into_iter()
            .filter(|&index| mentions(index, row) || mentions(index, step));
        let is_sum = moving
            .next()
            .is_some_and(|index| (index - row.index() - step.index()).as_constant().is_some());
        (step.extent.is(3) || step.extent.is(5)) && is_sum && moving.next().is_none()
    };
    let pairs = product
        .rows
        .iter()
        .flat_map(|&row| kernel.fold.steps.iter().map(move |&step| (row, step)));
    pairs.filter(slides).collect::<Vec<_>>().try_into().ok()
}

/// A sum over the channels of a square window, for each pixel and column.
struct Convolution<'a> {
    kernel: &'a Kernel,
    product: &'a Product,
    images: Vec<Variable>,
    /// Down and across: a result's place in its image, and an input's in its window.
    pixel: [Variable; 2],
    taps: [Variable; 2],
    /// The side of the window.
    window: usize,
    channel: Variable,
    column: Variable,
}

impl<'a> Convolution<'a> {
    fn recognise(kernel: &'a Kernel, product: &'a Product) -> Option<Self> {
        let ([(y, tap_y), (x, tap_x)], steps) = (windows(kernel, product)?, &kernel.fold.steps);
        let (pixel, taps) = ([y, x], [tap_y, tap_x]);
        let [column] = product.columns[..] else {
            return None;
        };
        (product.batch.is_empty()
            && steps.len() == 3
            && tap_y.extent == tap_x.extent
            && !kernel.is_masked())
        .then_some(())?;
        let images = product.rows.iter().filter(|row| !pixel.contains(row));
        Some(Self {
            kernel,
            product,
            images: images.copied().collect(),
            pixel,
            taps,
            window: tap_y.extent.as_constant()? as usize,
            channel: *steps.iter().find(|step| !taps.contains(step))?,
            column,
        })
    }

    /// The input at a `place` of the image, which is larger than the result by all but one tap.
    fn input(&self, place: [SymInt; 2]) -> Element {
        let values = Dims::from(place).then([0, 0]);
        (self.product.left).substitute(&[self.pixel, self.taps].concat(), values)
    }

    /// Where a tile reads for `place`. One that overhangs repeats the edge; the results that this
    /// spoils are not stored.
    fn clamped(&self, place: [SymInt; 2]) -> [SymInt; 2] {
        [0, 1].map(|axis| place[axis].min(self.pixel[axis].extent + self.window - 2))
    }

    fn has_result_at(&self, place: [SymInt; 2]) -> Element {
        place[0].less(self.pixel[0].extent) & place[1].less(self.pixel[1].extent)
    }

    /// Whether storing a result again replaces all that the first time did.
    fn can_store_twice(&self, scheduler: &Scheduler<'_>) -> bool {
        let (loads, owner) = (self.kernel.loads(), |it| owner(scheduler.buffers, it));
        self.kernel.stores.iter().all(|store| {
            let is_read = loads
                .iter()
                .any(|it| owner(it.tensor) == owner(store.buffer));
            !is_read && !store.condition.uses().accumulator
        })
    }

    /// The tile side, the filters and the guard that floats need, if the method pays and is safe.
    fn choose(&self, scheduler: &Scheduler<'_>) -> Option<(usize, Strided, Option<Guard>)> {
        /// Fewer tiles or channels would not repay the larger filters and the transforms.
        const MIN_COUNT: i64 = 16;
        /// Four times the sum over so many channels fits 32 bits.
        const MAX_CHANNELS: i64 = (i32::MAX / (4 * 9 * 255 * 255)) as i64;
        (scheduler.settings.winograd && self.can_store_twice(scheduler)).then_some(())?;
        // A dynamic batch may well be one, where the larger filters of larger tiles would not pay.
        let fewest = Dims::of_extents(&self.images)
            .product()
            .range()
            .min
            .clamp(1, 1 << 20) as i64;
        let sizes = self.pixel.map(|axis| estimate(axis.extent));
        let [inputs, outputs] = [self.channel, self.column].map(|it| estimate(it.extent));
        let filters = Strided::new(
            scheduler.buffers,
            loaded(self.product.right)?,
            &[self.channel, self.taps[0], self.taps[1]],
            &[self.column],
        )?;
        if self.product.words.is_some() {
            let tiles = sizes
                .iter()
                .fold(fewest, |count, size| count.saturating_mul((size + 1) / 2));
            let pays = self.product.left.dtype() == DType::I16
                && self.window == 3
                && filters.data.dtype().size() == 1
                && tiles.min(inputs / 2).min(outputs / 2) >= MIN_COUNT
                && inputs <= MAX_CHANNELS;
            return pays.then_some((2, filters, None));
        }
        let sizes = [sizes[0], sizes[1], self.window as i64];
        let side = best_side(scheduler.settings, fewest, sizes, inputs, outputs)?;
        let guard = Guard::new(&filters, side, self.window.pow(2))?;
        Some((side, filters, Some(guard)))
    }
}

pub(super) fn rewrite(
    scheduler: &mut Scheduler<'_>,
    original: &Kernel,
    product: &Product,
) -> Result<Option<Vec<Kernel>>> {
    let Some(convolution) = Convolution::recognise(original, product) else {
        return Ok(None);
    };
    let Some((side, filters, guard)) = convolution.choose(scheduler) else {
        return Ok(None);
    };
    let axes = [
        &convolution.images[..],
        &convolution.pixel,
        &[convolution.column],
    ]
    .concat();
    lay_out_results(
        scheduler.buffers,
        &Kernel::map(axes, original.stores.clone(), Vec::new()),
    );
    let Some(guard) = guard else {
        return by_tiles(scheduler, &convolution, side, &filters).map(Some);
    };
    // The inputs are measured first, while their producer has left them in cache.
    let (magnitudes, mut kernels) = guard.measure(scheduler, &convolution)?;
    kernels.extend(by_tiles(scheduler, &convolution, side, &filters)?);
    kernels.extend(guard.repair(scheduler, &convolution, magnitudes)?);
    Ok(Some(kernels))
}

/// The two transforms, and the contractions between them.
fn by_tiles(
    scheduler: &mut Scheduler<'_>,
    convolution: &Convolution<'_>,
    side: usize,
    filters: &Strided,
) -> Result<Vec<Kernel>> {
    let &Convolution {
        kernel: original,
        ref images,
        pixel,
        channel,
        column,
        ..
    } = convolution;
    let (transforms, factor, total) = match convolution.product.words {
        Some(_) => (Transforms::whole(), DType::I16, DType::I32),
        None => (
            Transforms::new(side, convolution.window),
            DType::F32,
            DType::F32,
        ),
    };
    let size = side + convolution.window - 1;
    let grid = Dims::of_extents(images).then(pixel.map(|axis| axis.extent.ceil_div(side)));
    let (tile, plane) = (
        original.fresh_variable(0, grid.product()),
        original.fresh_variable(1, (size * size).into()),
    );
    let cell = grid.unflatten(tile.index());
    let image = cell.without_tail(2);
    let place =
        |down: usize, across: usize| [cell.at(-2) * side + down, cell.at(-1) * side + across];
    let [spread, products] = [(channel, factor), (column, total)].map(|(last, dtype)| {
        scheduler.buffers.push(
            Buffer::workspace(dtype, Dims::of_extents(&[plane, tile, last])).at(Place::Workspace),
        )
    });
    let index = |plane: SymInt, last: Variable| Dims::from([plane, tile.index(), last.index()]);

    let input = transform(&transforms.input, |down, across| {
        let at = convolution.clamped(place(down, across));
        convolution.input(at).substitute(images, image)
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

    // Floats go straight into the panels that the contraction will choose.
    let panels = Panels {
        batch: &[plane],
        column,
        steps: &[channel],
        width: match factor {
            DType::F32 => panel_width(scheduler.settings, estimate(tile.extent), column),
            _ => estimate(column.extent),
        },
        group: 1,
    };
    let (shape, width, matrix) = (panels.shape(), panels.width as usize, &transforms.filter);
    let fill = |bytes: &mut [u8]| match factor {
        DType::F32 => transform_filters(filters, matrix, (cast_slice_mut(bytes), width), |it| {
            it as f32
        }),
        _ => transform_filters(filters, matrix, (cast_slice_mut(bytes), width), |it| {
            it as i16
        }),
    };
    let weights = (scheduler.packer).make(scheduler.buffers, (factor, shape), fill)?;
    let sum = Element::accumulator(total, 0);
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
    contraction.set_factors(
        Element::load(factor, spread, index(plane.index(), channel)),
        panels.load(factor, weights),
    );
    let contractions = match product::recognise(scheduler, &contraction) {
        Some(product) => contraction::schedule(scheduler, contraction, product)?,
        None => scheduler.kernel(contraction)?,
    };
    let loads = contractions.iter().flat_map(Kernel::loads);
    if loads.into_iter().all(|load| load.tensor != weights) {
        // Only a copy in other panels is read.
        scheduler.buffers[weights] = Buffer::workspace(factor, shape);
    }
    kernels.extend(contractions);

    let output = transform(&transforms.output, |down, across| {
        Element::load(
            total,
            products,
            index((down * size + across).into(), column),
        )
    });
    let mut stores = Vec::new();
    for (position, value) in output.into_iter().enumerate() {
        let at = place(position / side, position % side);
        let value = match total {
            DType::I32 => Element::binary(BinaryOp::ShiftRight, value, 2.into()),
            _ => value,
        };
        let inside = convolution.has_result_at(at);
        let mut epilogue = Kernel::map(Vec::new(), original.stores.clone(), Vec::new());
        epilogue.rewrite(
            Rewriter::new()
                .with_variables(images, image)
                .with_variables(&pixel, at.into())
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
    Ok(kernels)
}
