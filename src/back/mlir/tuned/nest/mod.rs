//! The general kernel: any map, fold, scan or scatter, with one loop vectorised.

mod crossed;
mod pieces;
mod prefetch;
mod strips;

use opsmith_runtime::DType;

use self::pieces::Pieces;
use self::prefetch::{fetch_ahead, fetch_next_windows, streams};
use super::chains;
use super::printer::Printer;
use crate::back::mlir::scalar::Value;
use crate::back::schedule::{Kernel, Settings, Store, Strategy, estimate};
use crate::loops::{
    BinaryOp, Dims, Element, Kind, Load, Rewriter, Summand, SymInt, Uses, Variable,
};

/// Outer loops become tasks until there are about this many.
const ENOUGH_TASKS: i64 = 32;
/// About how many points a task takes when the vectorised loop itself is shared out.
const CHUNK_POINTS: i64 = 4096;
/// Steps are unrolled while the copies have at most this many elements in all.
const UNROLL_ELEMENTS: i64 = 320;
/// So many lookups in one kernel are taken to depend on each other.
const CHASE_LOOKUPS: usize = 12;

/// A loop of `extent` trips, run as `vector * lanes + lane`.
#[derive(Clone, Copy)]
struct Vectors {
    extent: SymInt,
    vector: Variable,
    lane: Variable,
    lanes: usize,
}

/// Several registers as one vector give a fold or a long formula independent chains of work.
fn lane_count(kernel: &Kernel, extent: SymInt, settings: Settings) -> usize {
    let native = settings.lanes();
    let widens = match &kernel.stores[..] {
        [store] if kernel.fold.steps.is_empty() => {
            let elements = store.value.uses().elements;
            let is_narrow = |element: &Element| element.dtype() != DType::F64;
            (24..100).contains(&elements.len()) && elements.iter().all(is_narrow)
        }
        _ if kernel.fold.update.is_empty() => kernel.strategy == Strategy::Strips,
        _ => {
            (1..=2).contains(&kernel.fold.update.len())
                && Uses::of(kernel.fold.update.iter().copied()).elements.len() <= 16
        }
    };
    // Lookups that wait for each other, as down a tree, are such a chain however long it is.
    let is_chase = kernel.loads().iter().filter(|it| it.is_lookup()).count() >= CHASE_LOOKUPS;
    if is_chase && (extent % (2 * native)).is(0) {
        return 2 * native as usize;
    }
    let length = estimate(extent);
    let wastes_little = |lanes: &i64| (lanes - 1 - (length - 1) % lanes) * 3 <= length;
    // Integers of 64 bits take two registers each, and wait less than floats do.
    let is_long = kernel
        .fold
        .initial
        .iter()
        .any(|it| it.dtype() == DType::I64);
    let widest = [4 * native, 2 * native]
        .into_iter()
        .skip(is_long.into())
        .find(wastes_little)
        .filter(|_| widens)
        .unwrap_or(native);
    (extent.range().max.clamp(1, widest.into()) as usize).next_power_of_two()
}

/// Returns the number of tasks.
pub(super) fn emit(
    printer: &mut Printer,
    kernel: &Kernel,
    settings: Settings,
    range: [Value; 2],
) -> SymInt {
    let along_step = kernel.strategy == Strategy::AlongStep;
    let vectorised = match kernel.strategy {
        Strategy::Crossed(cross) => return crossed::emit(printer, kernel, cross, settings, range),
        Strategy::Strips => return strips::emit(printer, kernel, settings, range),
        Strategy::Scalar => None,
        Strategy::AlongStep => kernel.fold.steps.last(),
        _ => kernel.fold.axes.last(),
    };
    let vectorised = vectorised.filter(|variable| !variable.extent.is_at_most(1));
    let pieces = (vectorised.filter(|_| !along_step)).and_then(|_| Pieces::of(kernel, settings));
    let mut kernel = kernel.clone();
    let vectors = vectorised.map(|&variable| Vectors::split(&mut kernel, variable, settings));

    let axes = kernel.fold.axes.clone();
    let count = |variables: &[Variable]| estimate(Dims::of_extents(variables).product());
    // A dynamic batch may well be one, so only what is certain counts here.
    let fewest = |variables: &[Variable]| Dims::of_extents(variables).product().range().min;
    let leading = (0..axes.len())
        .find(|&length| fewest(&axes[..length]) >= ENOUGH_TASKS.into())
        .unwrap_or(axes.len());
    let chunk = vectors
        .filter(|_| !along_step && count(&axes) < ENOUGH_TASKS / 4)
        .map(|vectors| {
            let length = (CHUNK_POINTS
                / (vectors.lanes as i64).saturating_mul(count(&kernel.fold.steps).max(1)))
            .max(1);
            (
                vectors.spare(0, vectors.vector.extent.ceil_div(length)),
                length,
            )
        });
    let tasks: Vec<Variable> = axes[..leading]
        .iter()
        .copied()
        .chain(chunk.map(|chunk| chunk.0))
        .collect();
    printer.each_task(&tasks, range, false.into(), |printer| {
        nested(
            printer,
            &axes[leading..],
            &mut |printer| match (vectors, &pieces) {
                (Some(vectors), _) if along_step => reduce_lanes(printer, &kernel, vectors),
                (Some(vectors), Some(pieces)) => {
                    let span = vectors.range(chunk).map(|at| at * vectors.lanes);
                    pieces.run(printer, [span[0], span[1].min(vectors.extent)])
                }
                (Some(vectors), None) => across_lanes(printer, &kernel, vectors, chunk),
                (None, _) => point(printer, &kernel, 1),
            },
        );
    })
}

fn nested(printer: &mut Printer, variables: &[Variable], body: &mut dyn FnMut(&mut Printer)) {
    let Some((&outer, inner)) = variables.split_first() else {
        return body(printer);
    };
    let range = [printer.index(0), printer.index(outer.extent)];
    printer.each(outer, range, |printer| nested(printer, inner, body));
}

impl Vectors {
    /// Takes the loop `variable` out of `kernel`, whose formulas then have vectors and lanes.
    fn split(kernel: &mut Kernel, variable: Variable, settings: Settings) -> Self {
        let lanes = lane_count(kernel, variable.extent, settings);
        let (vector, lane) = (
            kernel.fresh_variable(0, variable.extent.ceil_div(lanes)),
            kernel.fresh_variable(1, lanes.into()),
        );
        place(kernel, variable, vector.index() * lanes + lane.index());
        Self {
            extent: variable.extent,
            vector,
            lane,
            lanes,
        }
    }

    /// A variable that the kernel does not have. `spare` tells several apart.
    fn spare(self, spare: u32, extent: SymInt) -> Variable {
        let number = self.lane.number + 1 + spare;
        Variable { number, extent }
    }

    /// All the vectors, or those of a chunk of some length.
    fn range(self, chunk: Option<(Variable, i64)>) -> [SymInt; 2] {
        match chunk {
            Some((chunk, length)) => [chunk.index() * length, (chunk.index() + 1) * length],
            None => [0.into(), self.vector.extent],
        }
    }

    /// As [`run`](Self::run), for a body that carries nothing.
    fn each(self, printer: &mut Printer, range: [SymInt; 2], body: impl Fn(&mut Printer)) {
        printer.vectorise(self.lane, self.lanes);
        self.run(printer, range, Vec::new(), |printer, _| {
            body(printer);
            Vec::new()
        });
    }

    /// Runs `body` on the vectors from `begin` up to `end`, the last of which may be partial.
    fn run(
        self,
        printer: &mut Printer,
        [begin, end]: [SymInt; 2],
        mut carried: Vec<Value>,
        body: impl Fn(&mut Printer, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let (whole, rest) = (self.extent / self.lanes, self.extent % self.lanes);
        if !whole.is(0) {
            let range = [printer.index(begin), printer.index(end.min(whole))];
            carried = printer.repeat(self.vector, range, &carried, |printer, running| {
                body(printer, &running)
            });
        }
        let reaches_end = if end == self.vector.extent {
            true.into()
        } else {
            end.greater(whole)
        };
        printer.when(rest.greater(0) & reaches_end, &carried, |printer| {
            printer.bind(self.vector, whole);
            printer.partial(self.lanes, rest, |printer, mask| {
                let next = body(printer, &carried);
                next.iter()
                    .zip(&carried)
                    .map(|(&next, &before)| printer.code.select(mask, next, before))
                    .collect()
            })
        })
    }
}

/// Takes the loop `variable` out of `kernel`, and gives it the value `at`.
fn place(kernel: &mut Kernel, variable: Variable, at: SymInt) {
    kernel.rewrite(Rewriter::new().with_variables(&[variable], [at].into()));
    kernel.fold.axes.retain(|&axis| axis != variable);
    kernel.fold.steps.retain(|&step| step != variable);
}

/// Each lane is one point of the last axis.
fn across_lanes(
    printer: &mut Printer,
    kernel: &Kernel,
    vectors: Vectors,
    chunk: Option<(Variable, i64)>,
) {
    let mut kernel = kernel.clone();
    let condition = take_row_condition(&mut kernel, vectors);
    printer.only_if(condition, |printer| {
        vectors.each(printer, vectors.range(chunk), |printer| {
            fetch_next_windows(printer, &kernel, vectors);
            point(printer, &kernel, vectors.lanes);
        });
    });
}

/// Takes out of the stores what they all ask of a whole row, such as "in the border". Where that
/// fails, the row's folds need not run either.
fn take_row_condition(kernel: &mut Kernel, vectors: Vectors) -> Element {
    // The whole condition, or else the first operand of its `&`.
    let parts = |condition: Element| match condition.kind() {
        Kind::Binary(BinaryOp::And, first, _) => [condition, first],
        _ => [condition; 2],
    };
    let inner = [&kernel.fold.steps[..], &[vectors.vector, vectors.lane]].concat();
    // Nothing may be loaded for an empty row, and nothing that the row changes.
    let may_load = |load: &Load| {
        vectors.extent.is_at_least(1)
            && !kernel.stores_each_step
            && kernel
                .stores
                .iter()
                .all(|store| store.buffer != load.tensor)
    };
    let is_shared = |&part: &Element| {
        let uses = part.uses();
        (kernel.stores.iter()).all(|store| parts(store.condition).contains(&part))
            && !uses.accumulator
            && !inner
                .iter()
                .any(|variable| uses.variables.contains(variable))
            && uses.loads.iter().all(may_load)
    };
    let first = kernel.stores.first().map(|store| parts(store.condition));
    let shared = first.into_iter().flatten().find(is_shared);
    let shared = shared.unwrap_or(true.into());
    let mut rewriter = Rewriter::new().with_element(shared, true.into());
    for store in &mut kernel.stores {
        store.condition = rewriter.element(store.condition);
    }
    shared
}

/// The fold and the stores at one point of the axes, or at one vector of points.
fn point(printer: &mut Printer, kernel: &Kernel, lanes: usize) {
    let result = fold(printer, kernel, lanes);
    if !kernel.stores_each_step {
        store(printer, &kernel.stores, &result);
    }
}

/// The accumulators after the last step.
pub(super) fn fold(printer: &mut Printer, kernel: &Kernel, lanes: usize) -> Vec<Value> {
    let initial = evaluate(printer, &kernel.fold.initial, lanes);
    steps(
        printer,
        kernel,
        &kernel.fold.steps,
        initial,
        &|printer, kernel, running| step(printer, kernel, &running, lanes),
    )
}

/// The accumulators after one step, with its stores if it has some.
fn step(printer: &mut Printer, kernel: &Kernel, running: &[Value], lanes: usize) -> Vec<Value> {
    let next = update(printer, kernel, running, lanes);
    if kernel.stores_each_step {
        store(printer, &kernel.stores, &next);
    }
    next
}

fn evaluate(printer: &mut Printer, elements: &[Element], lanes: usize) -> Vec<Value> {
    let vector = |&element| {
        let value = printer.element(element);
        printer.code.splat(value, lanes)
    };
    elements.iter().map(vector).collect()
}

fn update(printer: &mut Printer, kernel: &Kernel, running: &[Value], lanes: usize) -> Vec<Value> {
    printer.scoped(|printer| {
        printer.bind_accumulators(running);
        let updates: Vec<Element> = kernel.fold.update.iter().copied().map(fused).collect();
        evaluate(printer, &updates, lanes)
    })
}

/// A step of a sum of products need not round its product.
fn fused(update: Element) -> Element {
    if let Kind::Binary(BinaryOp::Add, running, term) = update.kind()
        && let (Kind::Accumulator(_), Some(summand)) = (running.kind(), Summand::of(term))
    {
        return summand.added_to(running);
    }
    update
}

pub(super) fn store(printer: &mut Printer, stores: &[Store], accumulators: &[Value]) {
    printer.scoped(|printer| {
        printer.bind_accumulators(accumulators);
        if !chains::are_apart(stores) {
            return printer.memory.store_all(&mut printer.code, stores);
        }
        for stores in stores.chunks(chains::AT_ONCE) {
            chains::evaluate(printer, &Vec::from_iter(stores.iter().map(|it| it.value)));
            printer.memory.store_all(&mut printer.code, stores);
        }
    });
}

type StepBody<'a> = &'a dyn Fn(&mut Printer, &Kernel, Vec<Value>) -> Vec<Value>;

/// Loops over `variables`, unrolling the innermost ones if they are short.
fn steps(
    printer: &mut Printer,
    kernel: &Kernel,
    variables: &[Variable],
    running: Vec<Value>,
    body: StepBody<'_>,
) -> Vec<Value> {
    let Some((&outer, inner)) = variables.split_first() else {
        return body(printer, kernel, running);
    };
    let extents = Dims::of_extents(variables);
    let size = Uses::of(kernel.fold.update.iter().copied()).elements.len() as i64;
    let is_short = |&count: &i64| count.saturating_mul(size) <= UNROLL_ELEMENTS && count <= 25;
    let may_unroll = !kernel.stores_each_step && kernel.strategy == Strategy::AlongAxis;
    match extents
        .product()
        .as_constant()
        .filter(is_short)
        .filter(|_| may_unroll)
    {
        Some(count) => (0..count).fold(running, |running, position| {
            let mut rewriter =
                Rewriter::new().with_variables(variables, extents.unflatten(position.into()));
            let mut step = kernel.clone();
            step.fold
                .update
                .iter_mut()
                .for_each(|element| *element = rewriter.element(*element));
            body(printer, &step, running)
        }),
        None => printer.repeat_all(outer, &running, |printer, running| {
            steps(printer, kernel, inner, running, body)
        }),
    }
}

/// Each lane takes its share of the last step; they are combined when all steps are done.
fn reduce_lanes(printer: &mut Printer, kernel: &Kernel, vectors: Vectors) {
    // The loop that was vectorised is gone from the fold, but the updates keep their form.
    let ops: Vec<BinaryOp> = kernel
        .fold
        .reductions()
        .expect("only reductions are reordered")
        .iter()
        .map(|reduction| reduction.0)
        .collect();
    let identity = |(op, first): (&BinaryOp, &Element)| {
        Element::constant(
            first.dtype(),
            op.identity(first.dtype()).expect("it is a reduction"),
        )
    };
    let identities: Vec<Element> = ops.iter().zip(&kernel.fold.initial).map(identity).collect();
    let partial = printer.scoped(|printer| {
        printer.vectorise(vectors.lane, vectors.lanes);
        let initial = evaluate(printer, &identities, vectors.lanes);
        steps(
            printer,
            kernel,
            &kernel.fold.steps,
            initial,
            &|printer, kernel, running| {
                let range = [0.into(), vectors.vector.extent];
                vectors.run(printer, range, running, |printer, running| {
                    for load in streams(kernel, vectors) {
                        fetch_ahead(printer, load, vectors);
                    }
                    update(printer, kernel, running, vectors.lanes)
                })
            },
        )
    });
    printer.memory.lane = None;
    let mut results = Vec::new();
    for (position, (&op, mut value)) in ops.iter().zip(partial).enumerate() {
        while value.ty.lanes > 1 {
            let half = value.ty.lanes / 2;
            let [low, high] = [0, half].map(|start| printer.code.part(value, start, half));
            value = printer.code.binary(op, low, high);
        }
        if kernel.fold.initial[position] != identities[position] {
            let first = printer.element(kernel.fold.initial[position]);
            value = printer.code.binary(op, first, value);
        }
        results.push(value);
    }
    store(printer, &kernel.stores, &results);
}
