//! Schedules sums of products, from matmul to convolution, onto one register tile.
//!
//! One factor moves with the rows and is read where it lies, one broadcast element at a time, so a
//! convolution needs no im2col. The other moves with the columns and is packed into panels.

use opsmith_runtime::{DType, Result};

use super::Scheduler;
use super::pack::{Panels, loaded};
use crate::back::schedule::access::{address, mentions, separate};
use crate::back::schedule::layout::order::lay_out_results;
use crate::back::schedule::{Buffer, Kernel, Place, Settings, Store, Strategy, Tile};
use crate::back::schedule::{estimate, stride};
use crate::loops::{Dims, Element, Load, SymInt, Variable};

/// With fewer rows, packing an operand in every call costs more than it saves.
const MIN_ROWS_TO_PACK: i64 = 4;
/// What a weight that entries share is packed for. Every tile's height divides it. One row is
/// bound by memory, so it loses little by panels that suit many.
pub(super) const MANY_ROWS: i64 = 27_720;

pub(super) struct Product {
    pub left: Element,
    /// The factor to pack.
    pub right: Element,
    /// Axes that both factors move with, that only the left one does, and only the right one.
    pub batch: Vec<Variable>,
    pub rows: Vec<Variable>,
    pub columns: Vec<Variable>,
}

fn count(variables: &[Variable]) -> i64 {
    estimate(Dims::of_extents(variables).product())
}

pub(super) fn recognise(scheduler: &Scheduler<'_>, kernel: &Kernel) -> Option<Product> {
    let [first, second] = kernel.factors()?;
    let is_constant = |factor| {
        loaded(factor)
            .is_some_and(|load| matches!(scheduler.buffers[load.tensor].place, Place::Constant(_)))
    };
    let orient = |(left, right): (Element, Element)| {
        let axes = |in_left: Option<bool>, in_right: bool| -> Vec<Variable> {
            let matches = |&axis: &Variable| {
                mentions(right, axis) == in_right
                    && in_left.is_none_or(|wanted| mentions(left, axis) == wanted)
            };
            kernel.fold.axes.iter().copied().filter(matches).collect()
        };
        let product = Product {
            left,
            right,
            batch: axes(Some(true), true),
            rows: axes(None, false),
            columns: axes(Some(false), true),
        };
        let is_reused = is_constant(right) || count(&product.rows) >= MIN_ROWS_TO_PACK;
        let is_wide = count(&product.columns) >= if product.batch.is_empty() { 2 } else { 4 };
        (is_reused && is_wide && loaded(left).is_some() && count(&kernel.fold.steps) >= 2)
            .then_some(product)
    };
    let preference = |product: &Product| {
        (
            is_constant(product.right),
            product.columns.last() == kernel.fold.axes.last(),
        )
    };
    [(second, first), (first, second)]
        .into_iter()
        .filter_map(orient)
        .max_by_key(preference)
}

/// The fastest tile that fits the registers, counting the columns that a ragged last panel wastes.
pub(super) fn register_tile(settings: Settings, rows: i64, columns: i64) -> (i64, i64) {
    let (lanes, registers) = (settings.lanes(), settings.vector_registers as i64);
    let time = |&(height, vectors): &(i64, i64)| {
        let panels = (columns + vectors * lanes - 1) / (vectors * lanes);
        let height = rows.max(1) as f64 / ((rows.max(1) + height - 1) / height) as f64;
        let (products, loads) = (height * vectors as f64, height + vectors as f64);
        // Two multiply-adds start each cycle and take four; loads are never quite hidden.
        panels as f64 * (products.max(8.0).max(loads) + 0.15 * loads) / height
    };
    let tile = |vectors: i64| (((registers - vectors - 2) / vectors).clamp(1, 12), vectors);
    let widest = if rows == 1 { 8 } else { 4 };
    let (height, vectors) = (1..=widest)
        .map(tile)
        .min_by(|a, b| time(a).total_cmp(&time(b)))
        .unwrap_or((1, 1));
    (height, vectors * lanes)
}

/// Where windows slide over something that is not plain memory, such as a reflected border, stores
/// that once instead of once for each tap. Returns the kernels that do so.
pub(super) fn store_windowed(
    scheduler: &mut Scheduler<'_>,
    kernel: &mut Kernel,
    product: &mut Product,
) -> Result<Vec<Kernel>> {
    /// Each stride is tried in turn, and windows further apart seldom overlap.
    const MAX_STRIDE: i64 = 4;
    let outer = [&product.batch[..], &product.rows[..]].concat();
    let is_direct =
        |load| separate(address(scheduler.buffers, load), &outer, &kernel.fold.steps).is_some();
    if product.left.as_load().is_some_and(is_direct) {
        return Ok(Vec::new());
    }
    let mut value = product.left;
    let used = kernel
        .variables()
        .filter(|&variable| mentions(value, variable));
    let mut dims: Vec<(Variable, SymInt)> =
        used.map(|variable| (variable, variable.index())).collect();
    let count = dims.len();
    for (spare, &row) in product.rows.iter().enumerate() {
        let strides = |&tap: &Variable| (1..=MAX_STRIDE).map(move |stride| (tap, stride));
        let slides = |(tap, stride): (Variable, i64)| {
            // With a stride beyond the taps, some places between the windows might not exist.
            (tap.extent.is_at_least(stride) && mentions(value, tap) && mentions(value, row))
                .then_some(())?;
            let place = kernel.fresh_variable(spare as u32, (row.extent - 1) * stride + tap.extent);
            let index = row.index() * stride + tap.index();
            let whole = value.substitute(&[row, tap], [0.into(), place.index()].into());
            (whole.substitute(&[place], [index].into()) == value)
                .then_some((tap, place, index, whole))
        };
        if let Some((tap, place, index, whole)) =
            kernel.fold.steps.iter().flat_map(strides).find_map(slides)
        {
            value = whole;
            dims.retain(|dim| dim.0 != tap);
            dims.iter_mut()
                .filter(|dim| dim.0 == row)
                .for_each(|dim| *dim = (place, index));
        }
    }
    if dims.len() == count {
        return Ok(Vec::new());
    }
    let (variables, index): (Vec<Variable>, Vec<SymInt>) = dims.into_iter().unzip();
    let buffer = scheduler
        .buffers
        .push(Buffer::workspace(DType::F32, Dims::of_extents(&variables)));
    let store = Store::new(buffer, Dims::of_variables(&variables), value);
    product.left = Element::load(DType::F32, buffer, index.into());
    kernel.set_factors(product.left, product.right);
    scheduler.kernel(Kernel::map(variables, vec![store], kernel.origins.clone()))
}

pub(super) fn schedule(
    scheduler: &mut Scheduler<'_>,
    mut kernel: Kernel,
    product: Product,
) -> Result<Vec<Kernel>> {
    let Product {
        mut left,
        right,
        batch,
        mut rows,
        columns,
    } = product;
    let mut kernels = Vec::new();
    let outer = [&batch[..], &rows[..]].concat();
    let is_direct =
        |load| separate(address(scheduler.buffers, load), &outer, &kernel.fold.steps).is_some();
    if !left.as_load().is_some_and(is_direct) {
        let variables: Vec<Variable> = outer
            .iter()
            .chain(&kernel.fold.steps)
            .copied()
            .filter(|&variable| mentions(left, variable))
            .collect();
        left = materialise(scheduler, &kernel, variables, left, &mut kernels)?;
    }
    let left_address = address(
        scheduler.buffers,
        left.as_load().expect("the left factor is in memory"),
    );
    let outermost_first =
        |a: &Variable, b: &Variable| stride(left_address, *b).total_cmp(&stride(left_address, *a));
    rows.sort_by(outermost_first);
    kernel.fold.steps.sort_by(outermost_first);
    kernel.fold.axes = [&batch[..], &rows[..], &columns[..]].concat();
    kernel.set_factors(left, right);
    // The layout is chosen before the columns merge, which would hide their order.
    lay_out_results(scheduler.buffers, &kernel);
    let column = kernel.merge_variables(&columns);

    let settings = scheduler.settings;
    let is_constant =
        |load: Load| matches!(scheduler.buffers[load.tensor].place, Place::Constant(_));
    let is_shared = settings.shares_weights && loaded(right).is_some_and(is_constant);
    let packed_for = if is_shared { MANY_ROWS } else { count(&rows) };
    let (height, width) = register_tile(settings, packed_for, estimate(column.extent));
    let left_bytes = scheduler.buffers
        [left.as_load().expect("the left factor is in memory").tensor]
        .shape
        .product()
        * 4;
    let row_bytes =
        (estimate(left_bytes) / count(&outer).max(1)).clamp(4, 4 * count(&kernel.fold.steps));
    let each_row = if is_shared {
        4 * count(&kernel.fold.steps)
    } else {
        row_bytes
    };
    // A table is packed in one piece, which its lookups can then read too.
    let parts = match loaded(right)
        .is_some_and(|load| is_constant(load) && scheduler.tables.contains(&load.tensor))
    {
        true => vec![kernel],
        false => split_depth(scheduler, kernel, packed_for, each_row, width),
    };
    let row_bytes = (row_bytes / parts.len() as i64).max(4);
    for mut part in parts {
        let [left, right] = part.factors().expect("a part is a contraction");
        let panels = Panels {
            batch: &batch,
            column,
            steps: &part.fold.steps,
            width,
        };
        let constant = scheduler.packer.panels(scheduler.buffers, right, &panels)?;
        let packed = constant.map_or_else(
            || pack_at_run_time(scheduler, &part, right, &panels, &mut kernels),
            Ok,
        )?;
        let right_bytes = 4 * estimate(column.extent).saturating_mul(count(&part.fold.steps));
        let stays = right_bytes <= settings.cache_bytes() / 8;
        let block_rows = if stays {
            4 * height
        } else {
            (settings.cache_bytes() * 5 / 8 / row_bytes).max(4 * height)
        };
        let streams = constant.is_some()
            && right_bytes.saturating_mul(count(&batch)) > settings.cache_bytes() / 8;
        part.strategy = Strategy::Tile(Tile {
            rows: height,
            columns: width,
            block_rows,
            streams,
            fetches_results: count(&part.fold.axes) > settings.cache_bytes() / 16,
            trip: None,
        });
        part.set_factors(left, packed);
        scheduler.finish(&mut part)?;
        kernels.push(part);
    }
    Ok(kernels)
}

/// Computes `value` over `variables` into a new row-major buffer, and returns the load of it.
fn materialise(
    scheduler: &mut Scheduler<'_>,
    user: &Kernel,
    variables: Vec<Variable>,
    value: Element,
    kernels: &mut Vec<Kernel>,
) -> Result<Element> {
    let buffer =
        Buffer::workspace(value.dtype(), Dims::of_extents(&variables)).at(Place::Workspace);
    let store = Store::new(
        scheduler.buffers.push(buffer),
        Dims::of_variables(&variables),
        value,
    );
    kernels.extend(scheduler.kernel(Kernel::map(variables, vec![store], user.origins.clone()))?);
    Ok(store.target().element())
}

fn pack_at_run_time(
    scheduler: &mut Scheduler<'_>,
    user: &Kernel,
    right: Element,
    panels: &Panels<'_>,
    kernels: &mut Vec<Kernel>,
) -> Result<Element> {
    let panel = user.fresh_variable(0, panels.column.extent.ceil_div(panels.width));
    let lane = user.fresh_variable(1, panels.width.into());
    let column = panel.index() * panels.width + lane.index();
    let value = column
        .less(panels.column.extent)
        .guard(right.substitute(&[panels.column], [column].into()), 0.0);
    let variables = [panels.batch, &[panel], panels.steps, &[lane]].concat();
    let packed = materialise(scheduler, user, variables, value, kernels)?;
    Ok(panels.load(packed.as_load().expect("it was just stored").tensor))
}

/// Cuts a deep sum into several passes, so that the rows and a panel of each fit in cache together.
fn split_depth(
    scheduler: &mut Scheduler<'_>,
    kernel: Kernel,
    rows: i64,
    row_bytes: i64,
    width: i64,
) -> Vec<Kernel> {
    /// A pass reads and writes every result, which a shallower one would not repay.
    const MIN_DEPTH: i64 = 512;
    /// This many rows repay the fetch of a panel, so no more need to stay in cache.
    const MAX_ROWS: i64 = 200;
    /// Each pass is a kernel to compile.
    const MAX_PASSES: i64 = 16;
    let (cache, depth) = (scheduler.settings.cache_bytes(), count(&kernel.fold.steps));
    let outermost = kernel.fold.steps[0];
    let fits = |passes: i64| {
        rows.min(MAX_ROWS) * row_bytes / passes <= cache * 5 / 8
            && 4 * width * depth / passes <= cache / 4
    };
    // Few rows use a panel once, as it streams past.
    let Some(extent) = outermost.extent.as_constant().filter(|_| rows > 12) else {
        return vec![kernel];
    };
    let most = (depth / MIN_DEPTH).clamp(1, extent.min(MAX_PASSES));
    let passes = (1..=most).find(|&passes| fits(passes)).unwrap_or(most);
    if passes == 1 {
        return vec![kernel];
    }
    let axes = &kernel.fold.axes;
    let partial = scheduler
        .buffers
        .push(Buffer::workspace(DType::F32, Dims::of_extents(axes)).at(Place::Workspace));
    let (sum, index) = (
        Element::accumulator(DType::F32, 0),
        Dims::of_variables(axes),
    );
    let total = sum + Element::load(DType::F32, partial, index);
    // Where it can, a pass covers whole cache lines of the rows.
    let unit = if extent % 16 == 0 && extent / 16 >= passes {
        16
    } else {
        1
    };
    let boundary = |pass: i64| extent / unit * pass / passes * unit;
    let part = |pass: i64| {
        let mut part = kernel.clone();
        if pass + 1 < passes {
            part.stores = vec![Store::new(
                partial,
                index,
                if pass == 0 { sum } else { total },
            )];
        } else {
            for store in &mut part.stores {
                let mut rewriter = crate::loops::Rewriter::new().with_element(sum, total);
                (store.condition, store.value) = (
                    rewriter.element(store.condition),
                    rewriter.element(store.value),
                );
            }
        }
        let shorter = part.fresh_variable(0, (boundary(pass + 1) - boundary(pass)).into());
        part.replace_variables(
            &[outermost],
            &[shorter],
            [shorter.index() + boundary(pass)].into(),
        );
        part
    };
    (0..passes).map(part).collect()
}
