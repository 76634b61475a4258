//! Makes attention one step, which never stores its scores and visits only the keys that matter.
//!
//! With few rows, as for one new token, the keys are shared out among several tasks. So the step
//! gives sums for each part of the keys, and plain kernels join those and run the epilogue.

mod pattern;
mod range;
mod softmax;
mod survey;

use opsmith_runtime::DType::F32;
use rustc_hash::{FxHashMap, FxHashSet};

use self::pattern::Found;
use self::range::{Scans, Site};
pub(crate) use self::softmax::shift;
pub(super) use self::softmax::{reduced, stored};
use self::survey::Survey;
use super::{
    Attention, Blocking, Buffer, Buffers, Kernel, Place, Plan, Settings, Step, Store, estimate,
    mentions,
};
use crate::loops::{BinaryOp, Dims, Element, Load, Rewriter, SymInt, Symbol, TensorId, Variable};

/// A query, a key and a value are unrolled, so wider ones stay plain products.
const MAX_WIDTH: i64 = 1024;
/// Up to this many keys, plain products are as fast: if all keys matter, and if some may be skipped.
const SHORT: [i64; 2] = [512, 32];
/// A part has at least this many keys, unless the row sees fewer.
pub(crate) const MIN_PART: i64 = 64;

/// The inputs from position `given` on are state.
pub(super) fn fuse(plan: &mut Plan, settings: Settings, given: usize) {
    Fuser {
        buffers: &mut plan.buffers,
        in_place: &plan.in_place,
        given,
        settings,
        fused: 0,
    }
    .block(&mut plan.steps);
}

struct Fuser<'a> {
    buffers: &'a mut Buffers,
    in_place: &'a [usize],
    given: usize,
    settings: Settings,
    fused: usize,
}

impl Fuser<'_> {
    fn block(&mut self, steps: &mut Vec<Step>) {
        (steps.iter_mut().flat_map(Step::blocks_mut)).for_each(|block| self.block(block));
        let (survey, mut scans) = (Survey::of(steps), Scans::default());
        let (mut replaced, mut masks) = (FxHashMap::default(), FxHashSet::default());
        for position in 0..steps.len() {
            let Some(mut found) = pattern::find(&survey, self.buffers, position) else {
                continue;
            };
            // One product may be the end of one attention and the start of another.
            if !self.pays(&found) || found.members.iter().any(|it| replaced.contains_key(it)) {
                continue;
            }
            masks.extend(range::inline_masks(
                &mut found,
                &survey,
                self.buffers,
                position,
            ));
            let (has_stale_slots, mut made) = (self.reads_cache(&found), Vec::new());
            let mut site = Site {
                survey: &survey,
                buffers: self.buffers,
                position,
                steps: &mut made,
                origins: &found.result.origins,
            };
            let range = scans.range(&mut site, &found, has_stale_slots);
            replaced.extend(found.members.iter().map(|&member| (member, Vec::new())));
            self.attend(found, range, &mut made);
            replaced.insert(position, made);
        }
        let masks: FxHashSet<_> = masks.iter().flat_map(|&it| steps[it].written()).collect();
        for (position, step) in std::mem::take(steps).into_iter().enumerate() {
            steps.extend(replaced.remove(&position).unwrap_or_else(|| vec![step]));
        }
        while !masks.is_empty() && self.remove_unread(steps, &masks) {}
    }

    /// Removes the kernels that store some of `masks` for nobody. Returns whether there were any.
    fn remove_unread(&self, steps: &mut Vec<Step>, masks: &FxHashSet<TensorId>) -> bool {
        let survey = Survey::of(steps);
        let is_dead = |&mask| {
            let producer = survey.producer(mask)?.0;
            (survey.is_private(self.buffers, mask, &[producer])).then_some(producer)
        };
        let dead: FxHashSet<usize> = masks.iter().filter_map(is_dead).collect();
        let mut positions = 0..;
        steps.retain(|_| positions.next().is_some_and(|it| !dead.contains(&it)));
        !dead.is_empty()
    }

    /// Whether the values are state, or an input of which the call writes a small part.
    fn reads_cache(&self, found: &Found) -> bool {
        let is_cache = |load: &Load| match self.buffers[load.tensor].place {
            Place::Input(position) => position >= self.given || self.in_place.contains(&position),
            _ => false,
        };
        found.values.uses().loads.iter().any(is_cache)
    }

    fn pays(&self, found: &Found) -> bool {
        let is_modest = |it: &Variable| {
            (it.extent.as_constant()).is_some_and(|width| (2..=MAX_WIDTH).contains(&width))
        };
        let may_skip = found.is_hidden.as_bool() != Some(false) || self.reads_cache(found);
        let most = SHORT[usize::from(may_skip)];
        [found.depth, found.column].iter().all(is_modest)
            && (found.key.extent.as_constant()).is_none_or(|keys| keys > most)
    }

    fn blocking(&self, found: &Found, batch: &[Variable], rows: &[Variable]) -> Blocking {
        /// The panels of a block take about a quarter of the smallest L2 cache.
        const BLOCK_FLOATS: i64 = 32 << 10;
        let (lanes, registers) = (self.settings.lanes(), self.settings.vector_registers as i64);
        let whole = |it: Variable, unit: i64| (estimate(it.extent) + unit - 1) / unit * unit;
        let (depth, columns) = (whole(found.depth, lanes), whole(found.column, 2 * lanes));
        // The rows that one token has, such as the heads that share a key.
        let sizes = rows.iter().filter_map(|it| it.extent.as_constant());
        let members = sizes.fold(1, i64::saturating_mul).clamp(1, 32);
        let tiles = (members + 3) / 4;
        // Each task copies its keys and values, so there are no more than many threads need.
        let all = Dims::of_extents(&[batch, rows].concat()).product().range();
        Blocking {
            lanes,
            rows: match (all.min >= 32 * 192, all.max < 16 * 96) {
                (true, _) => 192,
                (_, true) => 48,
                _ => 96,
            },
            keys: 1 << (BLOCK_FLOATS / (depth + columns)).clamp(64, 256).ilog2(),
            few_rows: members.max(8),
            heights: [(members + tiles - 1) / tiles, registers * 3 / 8],
            sums: registers * 3 / 4,
            depth,
            columns,
        }
    }

    /// How many parts the keys of a row are shared out in. It does not depend on the threads.
    fn parts(
        &mut self,
        found: &Found,
        batch: SymInt,
        is_few: Element,
        steps: &mut Vec<Step>,
    ) -> SymInt {
        const ENOUGH_TASKS: i128 = 16;
        let most = (ENOUGH_TASKS / batch.range().min.max(1))
            .min(found.key.extent.range().max / i128::from(MIN_PART));
        let most = 1 << most.clamp(1, 8).ilog2();
        let value = is_few.select(most, 1);
        value.as_index().unwrap_or_else(|| {
            self.fused += 1;
            let symbol = Symbol::new(&format!("parts#{}", self.fused), 1, most);
            steps.push(Step::Bind { symbol, value });
            symbol.into()
        })
    }

    /// The load of a new row-major buffer.
    fn array(&mut self, variables: &[Variable]) -> Element {
        let buffer = Buffer::workspace(F32, Dims::of_extents(variables)).at(Place::Workspace);
        Element::load(
            F32,
            self.buffers.push(buffer),
            Dims::of_variables(variables),
        )
    }

    fn attend(&mut self, found: Found, range: [Element; 2], steps: &mut Vec<Step>) {
        let (batch, mut rows): (Vec<Variable>, Vec<Variable>) = (found.outer.iter())
            .partition(|&&axis| mentions(found.keys, axis) || mentions(found.values, axis));
        // Neighbouring rows then see nearly the same keys.
        rows.sort_by_key(|&axis| !range.iter().any(|&end| mentions(end, axis)));
        let (blocking, extents) = (
            self.blocking(&found, &batch, &rows),
            Dims::of_extents(&rows),
        );
        let is_few = extents.product().at_most(blocking.few_rows);
        let parts = self.parts(&found, Dims::of_extents(&batch).product(), is_few, steps);
        let part = found.result.fresh_variable(1, parts);
        let row = found.result.fresh_variable(2, extents.product());
        let each = [&[part], &batch[..], &rows].concat();
        let results =
            [&each, &each, &[&each[..], &[found.column]].concat()].map(|it| self.array(it));
        let scratch = Buffer::workspace(F32, [blocking.length()].into()).at(Place::Scratch);
        let mut attention = Attention {
            batch,
            part,
            row,
            key: found.key,
            depth: found.depth,
            column: found.column,
            queries: found.queries,
            keys: found.keys,
            values: found.values,
            score: found.score,
            exponential: Element::accumulator(F32, 0).exp(),
            is_hidden: found.is_hidden,
            range,
            results,
            scratch: self.buffers.push(scratch),
            blocking,
            origins: found.result.origins.clone(),
        };
        attention.rewrite(Rewriter::new().with_variables(&rows, extents.unflatten(row.index())));
        steps.push(Step::Attend(Box::new(attention)));
        let factor = self.array(&each);
        steps.extend(join(found, &each, results, factor).map(Step::Run));
    }
}

/// The kernels that make one row of its parts. `each` is the part, and then the loops of a row.
fn join(found: Found, each: &[Variable], results: [Element; 3], factor: Element) -> [Kernel; 4] {
    let ([peak, sum, weighted], running) = (results, Element::accumulator(F32, 0));
    let map = |axes: &[Variable], target: Load, value: Element| {
        let store = Store::new(target.tensor, target.index, value);
        Kernel::map(axes.to_vec(), vec![store], found.result.origins.clone())
    };
    let over_parts = |mut kernel: Kernel, op: BinaryOp, term: Element| {
        let identity = op.identity(F32).expect("it is a reduction");
        kernel.fold.steps = vec![each[0]];
        kernel.fold.initial = vec![Element::constant(F32, identity)];
        kernel.fold.update = vec![Element::binary(op, running, term)];
        kernel
    };
    let shrunk = (peak - shift(found.peak.element())).exp();
    [
        over_parts(map(&each[1..], found.peak, running), BinaryOp::Max, peak),
        map(each, factor.as_load().expect("it is an array"), shrunk),
        over_parts(
            map(&each[1..], found.sum, running),
            BinaryOp::Add,
            sum * factor,
        ),
        over_parts(found.result.clone(), BinaryOp::Add, weighted * factor),
    ]
}
