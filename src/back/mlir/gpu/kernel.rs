//! A launch's kernel as a `gpu.func`, for each of the mappings.

use opsmith_runtime::DType;

use super::printer::{Memory, Printer, buffer_type};
use super::{NAME, Shared};
use crate::back::mlir::scalar::{Code, Style, Value, list};
use crate::back::schedule::gpu::{
    Arithmetic, DEPTH, GRID_WIDTH, Launch, Mapping, SIDE, THREADS, Tiling,
};
use crate::back::schedule::{Buffers, Kernel};
use crate::loops::{Atom, Dims, Element, SymInt, Variable};

/// Which workgroup a thread is in, and which of its threads it is.
#[derive(Clone, Copy)]
struct Position {
    group: SymInt,
    thread: SymInt,
}

pub(super) fn emit(
    buffers: &Buffers,
    launch: &Launch,
    arithmetic: Arithmetic,
    shared: Shared,
    style: Style,
) -> String {
    let mut printer = Printer {
        code: Code::new(style),
        memory: Memory::default(),
        arithmetic,
        shared: Vec::new(),
        variables: 0,
    };
    let mut parameters = Vec::new();
    for &buffer in &launch.buffers {
        let (name, ty) = (printer.code.name(), buffer_type(buffers[buffer].dtype));
        parameters.push(format!("{name}: {ty}"));
        printer.memory.0.insert(buffer, (name, ty));
    }
    for &symbol in &launch.symbols {
        let value = printer.code.fresh(DType::I64);
        parameters.push(format!("{value}: i64"));
        printer.code.bind_atom(Atom::Symbol(symbol), value);
    }
    // The header lists the shared memory, which is known only once the body is printed.
    printer.code.open("");
    let thread = built_in(&mut printer, "thread_id x", THREADS.into());
    let mut group = built_in(&mut printer, "block_id x", launch.groups.min(GRID_WIDTH));
    if !launch.groups.is_at_most(GRID_WIDTH) {
        let rows = launch.groups.ceil_div(GRID_WIDTH);
        group = group + built_in(&mut printer, "block_id y", rows) * GRID_WIDTH;
    }
    printer.only_if(group.less(launch.groups), |printer| {
        let group = printer.define(group, launch.groups);
        let (kernel, position) = (&launch.kernel, Position { group, thread });
        match launch.mapping {
            Mapping::Threads => threads(printer, kernel, position),
            Mapping::Reduction { lanes } => reduction(printer, kernel, position, lanes),
            Mapping::Tiled(tiling) => tiled(printer, kernel, position, tiling),
        }
    });
    printer.code.line("gpu.return");
    printer.code.close("}");

    let (start, arrays) = (
        format!("gpu.func {NAME}({})", list(parameters)),
        printer.shared,
    );
    let header = match shared {
        Shared::Attributed => format!(
            "{start} workgroup({}) kernel attributes {{known_block_size = array<i32: {THREADS}, 1, 1>}} {{",
            list(arrays.iter().map(|(name, ty)| format!("{name} : {ty}")))
        ),
        Shared::Allocated => {
            let abi = format!("#spirv.entry_point_abi<workgroup_size = [{THREADS}, 1, 1]>");
            let allocate = |(name, ty)| format!("\n  {name} = memref.alloc() : {ty}");
            let arrays: String = arrays.into_iter().map(allocate).collect();
            format!("{start} kernel attributes {{spirv.entry_point_abi = {abi}}} {{{arrays}")
        }
    };
    header + &printer.code.finish()
}

fn built_in(printer: &mut Printer, name: &str, extent: SymInt) -> SymInt {
    let (variable, index) = (
        printer.variable(extent),
        printer.code.assign(format_args!("gpu.{name}")),
    );
    let value = (printer.code).pure(
        DType::I64,
        format!("arith.index_castui {index} : index to i64"),
    );
    printer.code.bind_atom(Atom::Variable(variable), value);
    variable.index()
}

/// Gives `axes` the values of their row-major position `point`, which must be one that exists.
fn bind_point(printer: &mut Printer, axes: &[Variable], point: SymInt) {
    let extents = Dims::of_extents(axes);
    let point = printer.define(point, extents.product());
    for (&axis, index) in axes.iter().zip(extents.unflatten(point)) {
        printer.bind(axis, index);
    }
}

fn threads(printer: &mut Printer, kernel: &Kernel, Position { group, thread }: Position) {
    fn fold(
        printer: &mut Printer,
        kernel: &Kernel,
        steps: &[Variable],
        running: Vec<Value>,
    ) -> Vec<Value> {
        if let Some((&step, inner)) = steps.split_first() {
            let body = |printer: &mut Printer, running| fold(printer, kernel, inner, running);
            return printer.repeat(step, (0.into(), 1), &running, body);
        }
        let next = printer.evaluate(&running, &kernel.fold.update);
        if kernel.stores_each_step {
            printer.stores(&next, &kernel.stores);
        }
        next
    }
    let (axes, point) = (&kernel.fold.axes, group * THREADS + thread);
    printer.only_if(point.less(Dims::of_extents(axes).product()), |printer| {
        bind_point(printer, axes, point);
        let initial = printer.evaluate(&[], &kernel.fold.initial);
        let last = fold(printer, kernel, &kernel.fold.steps, initial);
        if !kernel.stores_each_step {
            printer.stores(&last, &kernel.stores);
        }
    });
}

/// Each lane folds every `lanes`-th step, and then half of the lanes take over the other half's.
fn reduction(printer: &mut Printer, kernel: &Kernel, position: Position, lanes: i64) {
    let (fold, Position { group, thread }) = (&kernel.fold, position);
    let (point, lane) = (group * (THREADS / lanes) + thread / lanes, thread % lanes);
    let exists = point.less(Dims::of_extents(&fold.axes).product());
    let reductions = fold.reductions().expect("the kernel is a reduction");
    let identities = reductions.iter().map(|&(op, term)| {
        let identity = op
            .identity(term.dtype())
            .expect("a reduction has an identity");
        Element::constant(term.dtype(), identity)
    });
    let identities = printer.evaluate(&[], &identities.collect::<Vec<_>>());
    let partial = printer.update_if(exists, &identities, |printer| {
        bind_point(printer, &fold.axes, point);
        printer.repeat(
            fold.steps[0],
            (lane, lanes),
            &identities,
            |printer, running| printer.evaluate(&running, &fold.update),
        )
    });

    let mut arrays = Vec::new();
    for (number, &(op, term)) in reductions.iter().enumerate() {
        // Narrow types in shared memory would ask more of the device.
        let (dtype, running) = (term.dtype(), Element::accumulator(term.dtype(), number));
        let wide = if dtype.size() < 4 { DType::I32 } else { dtype };
        let array = printer.share(wide, THREADS);
        printer.with(&partial, |printer| {
            printer.write(array, thread, running.to(wide))
        });
        let at = move |position: SymInt| Element::load(wide, array, [position].into()).to(dtype);
        let combine = move |left, position| Element::binary(op, left, at(position));
        arrays.push((array, wide, at, combine));
    }
    for half in (1..lanes.ilog2()).rev().map(|level| 1_i64 << level) {
        printer.barrier();
        printer.only_if(lane.less(half), |printer| {
            for &(array, wide, at, combine) in &arrays {
                printer.write(array, thread, combine(at(thread), thread + half).to(wide));
            }
        });
    }
    printer.barrier();
    printer.only_if(exists & lane.equals(0), |printer| {
        bind_point(printer, &fold.axes, point);
        let totals = (arrays.iter().zip(&fold.initial))
            .map(|(&(.., combine), &initial)| combine(combine(initial, thread), thread + 1));
        let totals = printer.evaluate(&[], &totals.collect::<Vec<_>>());
        printer.stores(&totals, &kernel.stores);
    });
}

/// The workgroup loads a block of each factor into shared memory, and each thread multiplies the
/// rows and columns that are its own: those a multiple of [`SIDE`] from its place in the square.
fn tiled(printer: &mut Printer, kernel: &Kernel, position: Position, tiling: Tiling) {
    let (fold, Tiling { each, .. }) = (&kernel.fold, tiling);
    let (sides, step, grid) = (
        [fold.axes[1], fold.axes[2]],
        fold.steps[0],
        tiling.grid(fold),
    );
    let tile = grid.unflatten(position.group);
    printer.bind(fold.axes[0], tile[0]);
    let corner =
        [0, 1].map(|side| printer.define(tile[side + 1], grid[side + 1]) * SIDE * each[side]);
    let own =
        [position.thread / SIDE, position.thread % SIDE].map(|index| printer.define(index, SIDE));
    // One spare element in each line spreads a column of the block over the memory banks.
    let pitch = each.map(|count| SIDE * count + 1);
    let blocks = pitch.map(|pitch| printer.share(DType::F32, DEPTH * pitch));
    let (block, depth) = (
        printer.variable(step.extent.ceil_div(DEPTH)),
        printer.variable(DEPTH),
    );

    let fill = |printer: &mut Printer, side: usize, part: i64| {
        let along_steps = usize::from(tiling.along_steps[side]);
        let (level, offset) = (own[along_steps], own[1 - along_steps] + part * SIDE);
        let point = [corner[side] + offset, block.index() * DEPTH + level];
        let exists = point[0].less(sides[side].extent) & point[1].less(step.extent);
        let value = tiling.factors[side].substitute(&[sides[side], step], point.into());
        printer.write(
            blocks[side],
            level * pitch[side] + offset,
            exists.guard(value, 0.0),
        );
    };
    let parts = |side: usize| 0..each[side];
    let pairs = || parts(0).flat_map(|row| parts(1).map(move |column| [row, column]));
    let multiply = |printer: &mut Printer, sums: Vec<Value>| {
        let add = |(pair, sum): ([i64; 2], Value)| {
            let [left, right] = [0, 1].map(|side| {
                let at = depth.index() * pitch[side] + own[side] + pair[side] * SIDE;
                printer.element(Element::load(DType::F32, blocks[side], [at].into()))
            });
            printer.code.apply("math.fma", &[left, right, sum])
        };
        pairs().zip(sums).map(add).collect()
    };
    let zeros = vec![printer.code.float(DType::F32, 0.0); pairs().count()];
    let mut sums = printer.repeat(block, (0.into(), 1), &zeros, |printer, sums| {
        for side in 0..2 {
            parts(side).for_each(|part| fill(printer, side, part));
        }
        printer.barrier();
        let sums = printer.repeat(depth, (0.into(), 1), &sums, multiply);
        printer.barrier();
        sums
    });
    let place = |pair: [i64; 2]| {
        let point = [0, 1].map(|side| corner[side] + own[side] + pair[side] * SIDE);
        let exists = point[0].less(sides[0].extent) & point[1].less(sides[1].extent);
        (point, exists)
    };
    if tiling.is_masked {
        let term = fold.reductions().expect("the kernel is a sum")[0].1;
        let (mut is_spoiled, mut updates) = (Element::from(false), Vec::new());
        for (number, (point, exists)) in pairs().map(place).enumerate() {
            let sum = Element::accumulator(DType::F32, number);
            is_spoiled = is_spoiled | sum.is_nan();
            updates.push(sum + exists.guard(term.substitute(&sides, point.into()), 0.0));
        }
        let again = |printer: &mut Printer| {
            printer.repeat(step, (0.into(), 1), &zeros, |printer, running| {
                printer.evaluate(&running, &updates)
            })
        };
        sums = printer.with(&sums, |printer| printer.update_if(is_spoiled, &sums, again));
    }
    for ((point, exists), sum) in pairs().map(place).zip(sums) {
        printer.only_if(exists, |printer| {
            (0..2).for_each(|side| printer.bind(sides[side], point[side]));
            printer.stores(&[sum], &kernel.stores);
        });
    }
}
