//! Schedules sums of products, from matmul to convolution, onto one register tile.
//!
//! One factor moves with the rows and is read where it lies, one broadcast element at a time, so a
//! convolution needs no im2col. The other moves with the columns and is packed into panels.

use opsmith_runtime::{DType, Result};

use super::Scheduler;
use super::narrow::{column_loads, is_packable};
use super::order::is_constant;
use super::pack::{Panels, loaded};
use super::product::{Product, count, is_weight};
use super::{depth, words};
use crate::back::schedule::access::{address, is_contiguous, mentions, separate};
use crate::back::schedule::layout::order::lay_out_results;
use crate::back::schedule::{Buffer, Kernel, Settings, Store, Strategy, Tile, Words};
use crate::back::schedule::{estimate, stride};
use crate::loops::{Dims, Element, Load, SymInt, Variable};

const PAGE_BYTES: i64 = 4096;
/// What a weight that entries share is packed for. Every tile's height divides it. One row is
/// bound by memory, so it loses little by panels that suit many.
pub(super) const MANY_ROWS: i64 = 27_720;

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

/// How wide the panels of a weight of f32 values are, if it meets so many `rows`.
pub(super) fn panel_width(settings: Settings, rows: i64, column: Variable) -> i64 {
    let rows = if settings.shares_weights {
        MANY_ROWS
    } else {
        rows
    };
    register_tile(settings, rows, estimate(column.extent)).1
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
    let buffer = scheduler.buffers.push(Buffer::workspace(
        value.dtype(),
        Dims::of_extents(&variables),
    ));
    let store = Store::new(buffer, Dims::of_variables(&variables), value);
    product.left = Element::load(value.dtype(), buffer, index.into());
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
        words,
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
        left = scheduler.materialise(&kernel, variables, left, &mut kernels)?;
    }
    let mut load = left.as_load().expect("the left factor is in memory");
    if let Some(copy) = super::planes::copy(scheduler.buffers, &kernel, &rows, &columns, load) {
        load.tensor = copy.stores[0].buffer;
        left = load.element();
        kernels.push(copy);
    }
    let left_address = address(scheduler.buffers, load);
    let outermost_first =
        |a: &Variable, b: &Variable| stride(left_address, *b).total_cmp(&stride(left_address, *a));
    rows.sort_by(outermost_first);
    let (is_blocked, group) = (kernel.blocked().is_some(), words.map_or(1, Words::group));
    if !is_blocked {
        kernel.fold.steps.sort_by(outermost_first);
    }
    if let Some(load) = left.as_load().filter(|_| words.is_some()) {
        left = words::align(scheduler, &mut kernel, load, group, &mut kernels)?;
    }
    kernel.fold.axes = [&batch[..], &rows[..], &columns[..]].concat();
    kernel.set_factors(left, right);
    // The layout is chosen before the columns merge, which would hide their order.
    lay_out_results(scheduler.buffers, &kernel);
    let column = kernel.merge_variables(&columns);

    let settings = scheduler.settings;
    let is_constant = is_weight(scheduler, right);
    let is_shared = settings.shares_weights && is_constant;
    let packed_for = if is_shared { MANY_ROWS } else { count(&rows) };
    let dtype = kernel.fold.initial[0].dtype();
    let is_plain_single = words.is_none()
        && dtype == DType::F32
        && loaded(right).is_some_and(|load| match load.dtype {
            DType::F16 => !settings.widens_f16,
            dtype => dtype.size() >= 4 || dtype == DType::Bool,
        });
    let is_narrow = !is_plain_single && is_packable(scheduler.buffers, right, &columns);
    let vector_registers = match settings.vector_registers {
        // A block's sums and the running ones both want registers, where there are that many.
        many @ 32.. if is_blocked => many / 2 + 2,
        all => all - usize::from(is_blocked || (is_narrow && loaded(right).is_none())),
    };
    let (height, width) = register_tile(
        Settings {
            vector_registers,
            vector_bytes: 4 * settings.lanes_of(dtype) as usize,
            ..settings
        },
        if is_blocked {
            packed_for.max(2)
        } else {
            packed_for
        },
        estimate(column.extent),
    );
    let left_size = left.dtype().size() as i64;
    let left_bytes = scheduler.buffers
        [left.as_load().expect("the left factor is in memory").tensor]
        .shape
        .product()
        * left_size;
    let row_bytes = (estimate(left_bytes) / count(&outer).max(1))
        .min(left_size * count(&kernel.fold.steps))
        .max(4);
    let each_row = if is_shared {
        4 * count(&kernel.fold.steps)
    } else {
        row_bytes
    };
    // A table is packed in one piece, which its lookups can then read too. Integers are small.
    let parts = match words.is_some()
        || (is_constant
            && right
                .uses()
                .loads
                .iter()
                .any(|it| scheduler.tables.contains(&it.tensor)))
    {
        true => vec![kernel],
        false => depth::split(scheduler, kernel, packed_for, each_row, width),
    };
    let mut row_bytes = (row_bytes / parts.len() as i64).max(4);
    // Rows that are whole pages apart use only the cache's sets for their part of a page.
    let distance = rows.last().map_or(0.0, |&row| stride(left_address, row)) as i64 * left_size;
    if distance > 0 && distance % PAGE_BYTES == 0 {
        row_bytes = row_bytes.max(PAGE_BYTES);
    }
    for mut part in parts {
        let [left, right] = part.factors().expect("a part is a contraction");
        let steps = part.fold.steps.clone();
        let panels = Panels {
            batch: &batch,
            column,
            steps: &steps,
            width,
            group,
        };
        // The term widens integers, which are stored as they are.
        let right = loaded(right)
            .filter(|_| words.is_some())
            .map_or(right, Load::element);
        let (packer, buffers) = (&mut scheduler.packer, &mut *scheduler.buffers);
        let constant = match words {
            _ if is_narrow => Some(packer.narrow(buffers, right, &panels)?),
            None if dtype == DType::F32 => packer.panels(buffers, right, &panels)?,
            _ => None,
        };
        if let Some(mut blocked) = part.blocked().filter(|_| words.is_some()) {
            blocked.offset = packer.narrow(buffers, blocked.offset, &panels)?;
            blocked.scale = packer.narrow(buffers, blocked.scale, &panels)?;
            part.set_term(blocked.element());
        }
        let distance = row_distance(scheduler, &part, right, &panels);
        let is_masked = constant.is_none()
            && words.is_none()
            && distance.is_some_and(|it| is_thin(settings, &panels, it, count(&rows)));
        let packed = match constant {
            Some(packed) => packed,
            None if is_masked || distance.is_some_and(|it| is_whole_panels(&panels, it)) => right,
            None => pack_at_run_time(scheduler, &part, right, &panels, &mut kernels)?,
        };
        let sizes = column_loads(packed, &[column])
            .into_iter()
            .map(|load| load.dtype.size());
        let right_bytes = estimate(column.extent)
            .saturating_mul(count(&steps))
            .saturating_mul(sizes.min().unwrap_or(4) as i64);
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
            panels: 1,
            block_rows,
            streams,
            fetches_results: count(&part.fold.axes) > settings.cache_bytes() / 16,
            masks_columns: is_masked,
            trip: None,
            words,
        });
        part.set_factors(left, packed);
        if let Some(&step) = steps.last().filter(|_| words.is_some()) {
            let whole = words::in_whole_words(step, group);
            if whole != step {
                part.replace_variables(&[step], &[whole], [whole.index()].into());
            }
        }
        scheduler.finish(&mut part)?;
        kernels.push(part);
    }
    Ok(kernels)
}

/// How far apart the rows of `right` are, if it is a matrix of a run that a tile could read in place.
fn row_distance(
    scheduler: &Scheduler<'_>,
    user: &Kernel,
    right: Element,
    panels: &Panels<'_>,
) -> Option<f64> {
    let (load, &[step]) = (right.as_load()?, panels.steps) else {
        return None;
    };
    let place = address(scheduler.buffers, load);
    (!load.is_lookup()
        && !is_constant(scheduler.buffers, &load)
        && panels.group == 1
        && is_contiguous(place, panels.column)
        && separate(place, &user.fold.axes, panels.steps).is_some())
    .then(|| stride(place, step))
}

/// Whether a matrix whose rows are `distance` apart is narrower than one panel, and meets too few
/// `rows` to repay a padded copy.
fn is_thin(settings: Settings, panels: &Panels<'_>, distance: f64, rows: i64) -> bool {
    const MOST_ROWS: i64 = 32;
    let columns = panels.column.extent.as_constant();
    // Only CPUs with wider vectors than 128 bits can mask a load.
    settings.vector_bytes > 16
        && rows <= MOST_ROWS
        && columns.is_some_and(|columns| columns < panels.width)
        && distance <= panels.width as f64
}

/// Whether a matrix whose rows are `distance` apart is as good as its packed copy.
fn is_whole_panels(panels: &Panels<'_>, distance: f64) -> bool {
    /// A matrix of at most this many elements stays in the nearest cache as it lies.
    const SMALL: f64 = 4096.0;
    let depth = panels.steps[0].extent.range().max as f64;
    (panels.column.extent % panels.width).is(0)
        && (distance == panels.width as f64 || distance * depth <= SMALL)
}

fn pack_at_run_time(
    scheduler: &mut Scheduler<'_>,
    user: &Kernel,
    right: Element,
    panels: &Panels<'_>,
    kernels: &mut Vec<Kernel>,
) -> Result<Element> {
    let place = loaded(right).map(|load| address(scheduler.buffers, load));
    let has_rows = place.is_some_and(|place| is_contiguous(place, panels.column));
    let is_transposed =
        panels.group == 1 && place.is_some_and(|it| stride(it, panels.column) > 1.0);
    let panel = user.fresh_variable(0, panels.column.extent.ceil_div(panels.width));
    let lane = user.fresh_variable(1, panels.width.into());
    let column = match panel.index() * panels.width + lane.index() {
        // A ragged panel then repeats its last column, since a guarded load is not transposed.
        column if is_transposed => column.min(panels.column.extent - 1),
        column => column,
    };
    let (&step, outer) = panels.steps.split_last().expect("a sum has steps");
    let word = user.fresh_variable(2, step.extent.ceil_div(panels.group));
    let member = user.fresh_variable(3, panels.group.into());
    let place = word.index() * panels.group + member.index();
    let is_inside = column.less(panels.column.extent) & place.less(step.extent);
    let value = right.substitute(&[panels.column, step], [column, place].into());
    let mut variables = [panels.batch, &[panel], outer, &[word, lane]].concat();
    variables.extend((panels.group > 1).then_some(member));
    let packed = scheduler.materialise(user, variables, is_inside.guard(value, 0), kernels)?;
    // A large matrix comes from memory, so it is read row by row and not panel by panel.
    if let Some(axes) = kernels.last_mut().map(|copy| &mut copy.fold.axes)
        && let [first, inner @ .., last] = &axes[..]
        && (*first, *last) == (panel, lane)
        && right.as_load().is_some()
        && has_rows
    {
        *axes = [inner, &[panel, lane]].concat();
    }
    Ok(panels.load(
        right.dtype(),
        packed.as_load().expect("it was just stored").tensor,
    ))
}
