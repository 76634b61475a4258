//! The compile driver: units of MLIR text in, object files or one module out.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use melior::ir::Module;
use opsmith_runtime::{ErrorKind, Result};

use super::bufferize;
use super::instance::Instance;
use super::program::{CodeStore, Lowering, Messages, Unit};
use super::read::module::{Kept, lowered};
use crate::back::llvm::{Effort, Machine};
use crate::back::progress::Progress;
use crate::back::targets::Target;
use crate::back::threads::{big_thread, join};

/// Text that takes about as long to compile as a module takes to set up, many times over.
const BYTES_PER_MODULE: usize = 16 << 10;
/// The same for text that is not optimised.
const BRIEF_BYTES_PER_MODULE: usize = 256 << 10;

const PASSES: &str = "convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts";
/// These come first, but only where some function may need libm: each walks all the code.
const MATH_PASSES: &str = "convert-math-to-llvm{approximate-log1p=false},convert-math-to-libm";

/// Takes units that share a lowering to one module in the LLVM dialect.
pub(super) fn lower<'c>(
    instance: &'c Instance,
    units: &[&Unit],
    messages: &Mutex<Messages>,
) -> Result<Module<'c>> {
    let parse = |unit: &&Unit| {
        (instance.parse(&unit.text)).map_err(|error| {
            error
                .or_kind(ErrorKind::Internal)
                .at("internal error in generated MLIR")
        })
    };
    let needs_math = |unit: &&Unit| {
        let mut names = unit.text.split(" math.").skip(1);
        names.any(|name| !["abs", "sqrt"].iter().any(|plain| name.starts_with(plain)))
    };
    let mut module = instance.merge(units.iter().map(parse).collect::<Result<_>>()?);
    let passes = match &units[0].lowering {
        Lowering::Pointers if units.iter().any(needs_math) => &format!("{MATH_PASSES},{PASSES}"),
        Lowering::Pointers => PASSES,
        Lowering::Tensors {
            model,
            foreign,
            entry,
        } => {
            let model = match foreign {
                true => lowered(instance, model, Kept::None)?.0,
                false => (instance.parse(model))
                    .map_err(|error| error.at("internal error in generated linalg"))?,
            };
            let module = bufferize::lower(instance, module, model, *foreign, messages)?;
            return Ok(bufferize::set_apart(instance, module, *entry));
        }
    };
    (instance.run_trusted(&mut module, passes)).map_err(|error| {
        error
            .or_kind(ErrorKind::Internal)
            .at("internal error in lowering")
    })?;
    Ok(module)
}

/// Deals units into modules of one lowering and effort each, the slowest to compile first.
fn group(units: &[Unit], threads: usize) -> Vec<Vec<&Unit>> {
    let size = |units: &[&Unit]| units.iter().map(|unit| unit.text.len()).sum::<usize>();
    let mut kinds: Vec<Vec<&Unit>> = Vec::new();
    for unit in units {
        let is_alike =
            |other: &Unit| other.effort == unit.effort && other.lowering == unit.lowering;
        match kinds.iter_mut().find(|kind| is_alike(kind[0])) {
            Some(kind) => kind.push(unit),
            None => kinds.push(vec![unit]),
        }
    }
    let mut groups = Vec::new();
    for mut kind in kinds {
        let count = match (kind[0].effort, &kind[0].lowering) {
            (Effort::Minimal, Lowering::Pointers) => size(&kind).div_ceil(BRIEF_BYTES_PER_MODULE),
            (Effort::Minimal, _) => 1,
            _ => (size(&kind) / BYTES_PER_MODULE).min(4 * threads),
        };
        let count = count.clamp(1, kind.len());
        let mut bins = vec![(0, Vec::new()); count];
        kind.sort_by_key(|unit| Reverse(unit.text.len()));
        for unit in kind {
            if let Some((load, bin)) = bins.iter_mut().min_by_key(|(load, _)| *load) {
                *load += unit.text.len() + 1;
                bin.push(unit);
            }
        }
        groups.extend(bins.into_iter().map(|(_, bin)| bin));
    }
    groups.sort_by_key(|group| Reverse((group[0].effort, size(group))));
    groups
}

/// All that decides the code of `units`, unless lowering them also adds to the messages.
pub(super) fn recipe<'a>(
    units: impl IntoIterator<Item = &'a Unit>,
    target: &Target,
) -> Option<String> {
    let mut recipe = format!("{:?}", target.processor());
    for unit in units {
        (unit.lowering == Lowering::Pointers).then_some(())?;
        recipe += &format!("\0{:?}\0{}", unit.effort, unit.text);
    }
    Some(recipe)
}

/// Compiles `units` side by side on up to `threads` threads, to object files.
///
/// The calling thread takes part, so it needs a large stack.
pub(super) fn objects(
    units: &[Unit],
    messages: &Mutex<Messages>,
    target: &Target,
    threads: usize,
    progress: &Progress,
    store: Option<&dyn CodeStore>,
) -> Result<Vec<Vec<u8>>> {
    let groups = group(units, threads.max(1));
    let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
    progress.report("generating code", 0, groups.len());
    let work = || -> Result<Vec<Vec<u8>>> {
        let instance = std::cell::LazyCell::new(Instance::new);
        // Setting one up takes as long as a small kernel does.
        let mut machines = BTreeMap::new();
        let mut objects = Vec::new();
        while let Some(group) = groups.get(next.fetch_add(1, Ordering::Relaxed)) {
            let effort = group[0].effort;
            let mut compile = || {
                let mut module = instance.translate(&lower(&instance, group, messages)?)?;
                let machine = match machines.entry(effort) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(place) => place.insert(Machine::new(target.processor(), effort)?),
                };
                machine.optimize(&mut module)?;
                machine.object(module)
            };
            objects.push(
                match store.and_then(|it| Some((it, recipe(group.iter().copied(), target)?))) {
                    Some((store, recipe)) => store.get_or_insert(&recipe, &mut compile)?,
                    None => compile()?,
                },
            );
            let done = done.fetch_add(1, Ordering::Relaxed) + 1;
            progress.report("generating code", done, groups.len());
        }
        Ok(objects)
    };
    let objects = thread::scope(|scope| {
        // A thread that cannot start only leaves its share to the others.
        let spawn = |_| big_thread().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..threads.min(groups.len())).filter_map(spawn).collect();
        let mut results = vec![work()];
        results.extend(others.into_iter().map(join));
        results.into_iter().collect::<Result<Vec<_>>>()
    })?;
    Ok(objects.concat())
}

/// Lowers `units` into a single module in the LLVM dialect.
pub(super) fn single_module<'c>(
    instance: &'c Instance,
    units: &[Unit],
    messages: &Mutex<Messages>,
) -> Result<Module<'c>> {
    let groups = group(units, 1);
    let parts = groups.iter().map(|group| lower(instance, group, messages));
    Ok(instance.merge(parts.collect::<Result<_>>()?))
}
