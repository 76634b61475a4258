//! Keeps Winograd's rounding in proportion to each result's own window.
//!
//! A tile rounds relative to the largest of all its inputs, and spreads one that is not finite. So
//! a tile is summed directly where its pixels differ much in size, and a whole convolution is where
//! a filter would show even ordinary rounding.

use opsmith_runtime::DType::{Bool, F32};
use opsmith_runtime::{Result, Tensor};
use rayon::prelude::*;

use super::Convolution;
use crate::back::schedule::layout::Scheduler;
use crate::back::schedule::layout::pack::{Panels, Strided};
use crate::back::schedule::{Buffer, Kernel, Place, Store};
use crate::back::threads::in_parallel;
use crate::loops::{Dims, Element, Fold, Rewriter, SymInt, TensorId};

/// By how much a tile's largest pixel may exceed the smallest on which a window is centred, for
/// tiles that read 4, 5 and 6 pixels each way. Larger tiles round worse. In trained ResNets few tiles exceed 8.
const MAX_CONTRAST: [f64; 3] = [32.0, 16.0, 8.0];
/// Above this magnitude a transform might overflow: no sum in Winograd's domain exceeds 16,384 times
/// the largest input times a filter's size.
const MAX_MAGNITUDE: f64 = f32::MAX as f64 / 16_384.0;
/// The most that one channel may count for more than another, which keeps magnitudes finite.
const MAX_EMPHASIS: f64 = 1e12;

pub(super) struct Guard {
    side: usize,
    /// How much the filters make of each channel, from the largest filter's size up. A pixel's
    /// magnitude is the sum of its channels' sizes, so weighted: a channel in large units must not
    /// hide the others.
    emphasis: Vec<f32>,
}

/// Whether a filter, whose weights' sizes sum to `size`, makes something of all of its window and
/// rounds when it is applied directly.
fn is_ordinary(weights: &[f32], area: usize, size: f64) -> bool {
    let nonzero = || weights.iter().filter(|&&weight| weight != 0.0);
    // The value of the lowest bit that is set.
    let unit = |weight: &f32| {
        let bits = f64::from(weight.abs()).to_bits();
        let without = f64::from_bits(bits & (bits - 1));
        let is_power_of_two = bits << 12 == 0;
        f64::from_bits(bits) - if is_power_of_two { 0.0 } else { without }
    };
    // Such as whole numbers, or a binomial blur: a direct sum of them over whole inputs is exact.
    let is_exact = nonzero().all(|weight| size <= unit(weight) * f64::from(1 << 24));
    // Such as a masked or pruned filter, even if it leaves out just one tap of the window's `area`.
    let is_sparse = nonzero().count() * (area + 1) < weights.len() * area;
    // Such as a shift or a near identity, where fewer than eight weights matter.
    let squared = |window: &[f32]| window.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>();
    let squares: f64 = weights.chunks(area).map(squared).sum();
    let is_narrow = size * size < 8.0 * squares;
    size.is_finite() && !is_exact && !is_sparse && !is_narrow
}

impl Guard {
    /// `None` if some filter must be applied directly. `filters` has each channel's taps together.
    pub(super) fn new(filters: &Strided, side: usize, area: usize) -> Option<Self> {
        // Training leaves dead filters that have few bits only because they are subnormal.
        const DEAD: f64 = 1e-30;
        let [taps, columns] = &filters.offsets;
        let sizes_by_channel = |&column: &i64| {
            let mut weights = vec![0.0; taps.len()];
            filters.read([&[column], taps], &mut weights, taps.len());
            let size = |window: &[f32]| window.iter().map(|&it| f64::from(it.abs())).sum();
            let sizes: Vec<f64> = weights.chunks(area).map(size).collect();
            let total = sizes.iter().sum();
            (total < DEAD || is_ordinary(&weights, area, total)).then_some((sizes, total))
        };
        let sizes: Option<Vec<_>> =
            in_parallel(|| columns.par_iter().map(sizes_by_channel).collect());
        let (mut shares, mut largest) = (vec![0.0; taps.len() / area], 1f64);
        for (sizes, total) in sizes?.into_iter().filter(|filter| filter.1 >= DEAD) {
            largest = largest.max(total);
            for (share, size) in shares.iter_mut().zip(sizes) {
                *share += size / total;
            }
        }
        let unit = shares.iter().copied().fold(f64::MIN_POSITIVE, f64::max) / MAX_EMPHASIS;
        let emphasis = shares
            .iter()
            .map(|share| ((share / unit).max(1.0) * largest) as f32);
        Some(Self {
            side,
            emphasis: emphasis.collect(),
        })
    }

    /// The buffer with each input pixel's magnitude, and the kernels that fill it.
    pub(super) fn measure(
        &self,
        scheduler: &mut Scheduler<'_>,
        convolution: &Convolution<'_>,
    ) -> Result<(TensorId, Vec<Kernel>)> {
        let (original, channel) = (convolution.kernel, convolution.channel);
        let [y, x] = [0, 1].map(|axis| {
            original.fresh_variable(
                axis as u32,
                convolution.pixel[axis].extent + convolution.window - 1,
            )
        });
        let axes = [&convolution.images[..], &[y, x]].concat();
        let emphasis = Tensor::from_slice(&[self.emphasis.len()], &self.emphasis)?;
        let emphasis = scheduler.buffers.push(Buffer::constant(emphasis));
        let term = convolution.input([y.index(), x.index()]).abs()
            * Element::load(F32, emphasis, [channel.index()].into());
        let sum = Element::accumulator(F32, 0);
        let fold = Fold {
            axes,
            steps: vec![channel],
            initial: vec![Element::zero(F32)],
            update: vec![sum + term],
        };
        tabulate(scheduler, original, fold, sum)
    }

    /// The kernels that find the tiles which are not to be trusted, and store their results again.
    pub(super) fn repair(
        &self,
        scheduler: &mut Scheduler<'_>,
        convolution: &Convolution<'_>,
        magnitudes: TensorId,
    ) -> Result<Vec<Kernel>> {
        let (original, side) = (convolution.kernel, self.side);
        let fresh = |spare: usize, extent: SymInt| original.fresh_variable(spare as u32, extent);
        let tile = [0, 1].map(|axis| fresh(axis, convolution.pixel[axis].extent.ceil_div(side)));
        // Most spoiled tiles have few weak pixels, so the halves of a large one are judged apart.
        let height = if side == 4 { 2 } else { side };
        let part = fresh(6, (side / height).into());
        let tiles = [&convolution.images[..], &tile, &[part]].concat();

        let (size, margin) = (side + convolution.window - 1, convolution.window / 2);
        let steps = [2, 3].map(|spare| fresh(spare, size.into()));
        let at = [0, 1].map(|axis| tile[axis].index() * side + steps[axis].index());
        let index = Dims::of_variables(&convolution.images).then(convolution.clamped(at));
        let magnitude = Element::load(F32, magnitudes, index);
        let is_centre = (steps[0].index() - margin - part.index() * height).within(height)
            & (steps[1].index() - margin).within(side)
            & convolution.has_result_at(at.map(|place| place - margin));
        let [largest, smallest] = [0, 1].map(|number| Element::accumulator(F32, number));
        let infinity = Element::from(f64::INFINITY).to(F32);
        let fold = Fold {
            axes: tiles.clone(),
            steps: steps.to_vec(),
            initial: vec![Element::zero(F32), infinity],
            update: vec![
                largest.maximum(magnitude),
                smallest.minimum(is_centre.select(magnitude, infinity)),
            ],
        };
        let is_even = largest.at_most((smallest * MAX_CONTRAST[size - 4]).minimum(MAX_MAGNITUDE));
        let (flags, mut kernels) = tabulate(scheduler, original, fold, !is_even)?;

        let (column, mut direct) = (convolution.column, original.clone());
        direct.fold.steps = [&convolution.taps[..], &[convolution.channel]].concat();
        let panels = Panels {
            group: 1,
            batch: &[],
            column,
            steps: &direct.fold.steps,
            width: scheduler.settings.lanes(),
        };
        let panel = fresh(4, column.extent.ceil_div(panels.width));
        let lane = fresh(5, panels.width.into());
        let own_column = panel.index() * panels.width + lane.index();
        let right = convolution.product.right;
        let packed = scheduler.packer.panels(scheduler.buffers, right, &panels)?;
        direct.set_factors(
            convolution.product.left,
            packed.expect("the filters are constant"),
        );
        // One loop over a tile's pixels lets several of its rows share each load of a filter.
        let pixel = fresh(2, (height * side).into());
        let offsets = [
            part.index() * height + pixel.index() / side,
            pixel.index() % side,
        ];
        let at = [0, 1].map(|axis| tile[axis].index() * side + offsets[axis]);
        // Beyond the image the sum still loads, though it is not stored.
        let within = [0, 1].map(|axis| at[axis].min(convolution.pixel[axis].extent - 1));
        direct.rewrite(
            Rewriter::new()
                .with_variables(&convolution.pixel, within.into())
                .with_variables(&[column], [own_column].into()),
        );
        let is_spoiled = Element::load(Bool, flags, Dims::of_variables(&tiles));
        let exists = convolution.has_result_at(at) & own_column.less(column.extent);
        for store in &mut direct.stores {
            store.condition = is_spoiled & exists.guard(store.condition, false);
        }
        direct.fold.axes = [&tiles[..], &[panel, pixel, lane]].concat();
        scheduler.finish(&mut direct)?;
        kernels.push(direct);
        Ok(kernels)
    }
}

/// A new buffer that holds `value` after `fold`, for each point of its axes, and its kernels.
fn tabulate(
    scheduler: &mut Scheduler<'_>,
    user: &Kernel,
    fold: Fold,
    value: Element,
) -> Result<(TensorId, Vec<Kernel>)> {
    let buffer = Buffer::workspace(value.dtype(), Dims::of_extents(&fold.axes));
    let buffer = scheduler.buffers.push(buffer.at(Place::Workspace));
    let store = Store::new(buffer, Dims::of_variables(&fold.axes), value);
    let kernel = Kernel {
        fold,
        ..Kernel::map(Vec::new(), vec![store], user.origins.clone())
    };
    Ok((buffer, scheduler.kernel(kernel)?))
}
