//! Finds attention among the kernels by its structure, and makes it one.
//!
//! It is five kernels in a row: a product that stores scores, each row's highest score, the
//! exponentials, their sums, and a product of the exponentials with values.

use opsmith_runtime::DType::F32;

use super::launch::{Attention, Mapping, Part, count};
use super::operand::Operand;
use super::product::summand;
use super::settings::{PROCESSORS, Settings, THREADS};
use super::tile::Tile;
use crate::back::schedule::attention::{reduced, shift, stored};
use crate::back::schedule::{Kernel, Step, mentions};
use crate::loops::{BinaryOp, Dims, Element, Kind, Rewriter, Summand, SymInt, TensorId, Variable};

pub(super) const KERNELS: usize = 5;
/// Fewer queries would leave a tile nearly empty, and their scores are few enough to store.
const MIN_QUERIES: i64 = 8;
/// A workgroup holds whole queries, keys and values.
const MAX_WIDTH: i64 = 256;

/// The two kernels of an [`Attention`], before their addresses are flat.
pub(super) struct Found {
    /// Its one store is still that of the scores.
    pub scores: Kernel,
    pub result: Kernel,
    is_causal: bool,
}

/// The attention that `steps` start with. `is_private` says whether a buffer is workspace that only
/// so many steps touch.
pub(super) fn find(steps: &[Step], is_private: impl Fn(TensorId, usize) -> bool) -> Option<Found> {
    let [
        Step::Run(scores),
        Step::Run(peaks),
        Step::Run(weights),
        Step::Run(sums),
        Step::Run(result),
    ] = steps.get(..KERNELS)?
    else {
        return None;
    };
    let loops = &scores.fold.axes[..];
    let &[.., query, key] = loops else {
        return None;
    };
    let score = stored(scores).filter(|it| it.dtype() == F32)?;
    let peak = reduced(peaks, BinaryOp::Max, score, loops)?;
    let weight = stored(weights).filter(|_| weights.variables().eq(loops.iter().copied()))?;
    let sum = reduced(sums, BinaryOp::Add, weight, loops)?;

    let exponential = (score - shift(peak)).exp();
    let is_past = key.index().at_most(query.index());
    let is_causal = weights.stores[0].value == is_past.select(exponential, 0.0)
        && matches!(scores.stores[0].value.kind(), Kind::Select(condition, _, hidden)
            if condition == is_past && hidden.as_f64() == Some(f64::NEG_INFINITY));
    (is_causal || weights.stores[0].value == exponential).then_some(())?;

    let (&column, outer) = result.fold.axes.split_last()?;
    let ([step], [depth]) = (&result.fold.steps[..], &scores.fold.steps[..]) else {
        return None;
    };
    let is_modest = |width: SymInt| {
        width
            .as_constant()
            .is_some_and(|it| (1..=MAX_WIDTH).contains(&it))
    };
    let fits = outer == &loops[..loops.len() - 1]
        && step.extent == key.extent
        && is_modest(column.extent)
        && is_modest(depth.extent)
        && count(&[query]) >= MIN_QUERIES;
    fits.then_some(())?;

    // The two kernels get the same key, and have no other number in common.
    let own = scores.fresh_variable(0, column.extent);
    let mut result = result.clone();
    let [second, third] = [1, 2].map(|position| Element::accumulator(F32, position));
    let values = [own.index(), key.index()].into();
    result.rewrite(Rewriter::new().with_variables(&[column, *step], values));
    (result.fold.axes, result.fold.steps) = ([outer, &[own]].concat(), vec![key]);
    let ([left, right], [first, value]) = (summand(scores)?.factors, summand(&result)?.factors);
    let is_attention = first == weight
        && !summand(scores)?.is_masked()
        && !mentions(left, key)
        && !mentions(right, query)
        && !mentions(value, query);
    is_attention.then_some(())?;
    let mut in_term = Rewriter::new().with_element(weight, second);
    let update = in_term.element(result.fold.update.pop()?);
    result.rewrite((Rewriter::new().with_element(peak, second)).with_element(sum, third));
    result.fold.update.push(update);

    let touching = |buffer: TensorId| {
        let touches = |step: &&Step| step.own_buffers().contains(&buffer);
        steps[..KERNELS].iter().filter(touches).count()
    };
    let inner = [score, peak, weight, sum].map(|it| it.as_load().map(|load| load.tensor));
    let is_gone = |buffer: TensorId| {
        is_private(buffer, touching(buffer))
            && result.accesses().iter().all(|load| load.tensor != buffer)
    };
    // Workgroups store results while others still read the operands.
    let is_written = |buffer| result.stores.iter().any(|store| store.buffer == buffer);
    let is_apart = !scores.loads().iter().any(|load| is_written(load.tensor));
    (is_apart && inner.into_iter().flatten().all(is_gone)).then(|| Found {
        scores: scores.clone(),
        result,
        is_causal,
    })
}

impl Found {
    /// The fused work, if the device has room for it. The addresses must be flat by now.
    pub(super) fn fuse(self, settings: Settings) -> Option<Part> {
        let Self {
            mut scores,
            mut result,
            is_causal,
        } = self;
        let (outer, inner) = result.fold.axes.split_at(result.fold.axes.len() - 2);
        let (outer, query, column) = (outer.to_vec(), inner[0], inner[1]);
        let (key, depth) = (result.fold.steps[0], scores.fold.steps[0]);
        let extents = Dims::of_extents(&outer);
        let batch = result.fresh_variable(0, extents.product());
        for (kernel, last) in [(&mut scores, key), (&mut result, column)] {
            let values = extents.unflatten(batch.index());
            kernel.rewrite(Rewriter::new().with_variables(&outer, values));
            kernel.fold.axes = vec![batch, query, last];
        }
        let [queries, keys] = summand(&scores)?.factors;
        let term = result.fold.update[0].operands().nth(1)?;
        let values = Summand::of(term)?.factors[1];
        let (scoring, weighting) = tiles([batch, query, depth, column], settings)?;
        let attention = Attention {
            scoring,
            weighting,
            queries: Operand::new(queries, query, depth),
            keys: Operand::new(keys, key, depth),
            values: Operand::new(values, column, key),
            score: scores.stores.pop()?.value,
            is_causal,
        };
        let part = Part::new(
            vec![scores, result],
            Mapping::Attention(Box::new(attention)),
        );
        let is_too_long = |most| part.trips().is_at_least(most);
        (!settings.max_trips.is_some_and(is_too_long)).then_some(part)
    }
}

/// Where the arrays of an attention start in shared memory, in bytes.
pub(crate) struct Places {
    pub keys: i64,
    pub values: i64,
    pub scores: i64,
    pub weights: i64,
    /// Three numbers for each query: what its sums so far shrink by, its peak and its sum.
    pub rows: i64,
    /// What a team combines through.
    pub team: i64,
}

impl Places {
    /// The queries come first, and at the end the results take the place of all three operands.
    pub(crate) fn of(scoring: Tile, weighting: Tile) -> Self {
        let keys = scoring.factor_bytes(0);
        let values = keys + scoring.factor_bytes(1);
        let scores = (values + weighting.factor_bytes(1)).max(weighting.result_bytes());
        let weights = scores + scoring.result_bytes();
        let rows = weights + weighting.factor_bytes(0);
        Self {
            keys,
            values,
            scores,
            weights,
            rows,
            team: rows + 3 * 4 * scoring.size[0],
        }
    }
}

/// The largest tiles that fit, but not so many queries at once that processors stay idle.
fn tiles([batch, query, depth, column]: [Variable; 4], settings: Settings) -> Option<(Tile, Tile)> {
    /// The threads form a square with this side.
    const SIDE: i64 = 16;
    let rounded = |size: Variable, unit: i64| (count(&[size]) + unit - 1) / unit * unit;
    let pair = |[queries, keys]: [i64; 2]| {
        let tile = |columns: i64, depth: i64| Tile {
            dtype: F32,
            size: [queries, columns],
            each: [queries / SIDE, columns / SIDE],
            depth,
        };
        let columns = rounded(column, SIDE);
        (tile(keys, rounded(depth, 16)), tile(columns, keys))
    };
    let fits = |&(scoring, weighting): &(Tile, Tile)| {
        let groups = count(&[batch]).saturating_mul(count(&[query]) / scoring.size[0]);
        Places::of(scoring, weighting).team + 4 * THREADS <= settings.shared_bytes
            && (scoring.size[0] == 16 || groups >= PROCESSORS)
    };
    let sizes = [[64, 64], [32, 64], [16, 64], [16, 32], [16, 16]];
    sizes.map(pair).into_iter().find(fits)
}
