//! Appends in place to a cache that is passed in and returned, if the caller gives one memory.
//!
//! Such an output starts as a copy of the input, or as a padded one, and then takes scatters. Where
//! the two are the same memory, the copy is left out and the scatters are logged.

use rustc_hash::{FxHashMap, FxHashSet};

use super::log::log;
use crate::back::schedule::plan::{Buffers, Kernel, Place, Plan, Step};
use crate::loops::{Dims, Element, Kind, Output, SymInt, Symbol, TensorId, Uses};

/// The input and the output, if `kernel` copies all of one to the same places of the other.
fn copied(buffers: &Buffers, kernel: &Kernel) -> Option<[TensorId; 2]> {
    let ([store], []) = (&kernel.stores[..], &kernel.fold.steps[..]) else {
        return None;
    };
    let (is_inside, load) = match store.value.kind() {
        Kind::Guard(is_inside, inner, _) => (is_inside, inner.as_load()?),
        _ => (true.into(), store.value.as_load()?),
    };
    let (from, to) = (&buffers[load.tensor], &buffers[store.buffer]);
    let is_copy = matches!(
        (&from.place, &to.place),
        (Place::Input(_), Place::Output(_))
    ) && store.condition.as_bool() == Some(true)
        && [load.index, store.index] == [Dims::of_variables(&kernel.fold.axes); 2]
        && to.shape == Dims::of_extents(&kernel.fold.axes)
        && is_inside == load.index.inside(from.shape)
        && (is_inside.as_bool().is_none() || from.shape == to.shape);
    is_copy.then_some([load.tensor, store.buffer])
}

/// The kernel of `step`, if the places that it writes can be listed before it runs.
fn loggable(step: &Step) -> Option<&Kernel> {
    let Step::Run(kernel) = step else { return None };
    let [store] = kernel.stores[..] else {
        return None;
    };
    let uses = Uses::of([store.condition, store.target().element()]);
    let readers = uses.loads.iter().filter(|load| load.tensor == store.buffer);
    (!uses.accumulator && readers.count() == 1).then_some(kernel)
}

/// `outputs` are those of the graph, whose first `given` inputs are the caller's.
pub(crate) fn append(plan: &mut Plan, outputs: &[Output], given: usize) {
    let written: FxHashSet<usize> = outputs.iter().filter_map(|it| it.writes).collect();
    let (mut last_use, mut writers) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
    for (position, step) in plan.steps.iter().enumerate() {
        step.visit(&mut |step| {
            last_use.extend(step.own_buffers().into_iter().map(|it| (it, position)));
            (step.written().into_iter())
                .for_each(|it| writers.entry(it).or_default().push(position));
        });
    }
    let (mut before, mut copies) = (FxHashMap::default(), FxHashMap::default());
    for (position, step) in plan.steps.iter().enumerate() {
        let Some(buffers @ [from, to]) = loggable(step).and_then(|it| copied(&plan.buffers, it))
        else {
            continue;
        };
        let (&Place::Input(input), &Place::Output(output), [first, later @ ..]) = (
            &plan.buffers[from].place,
            &plan.buffers[to].place,
            &writers[&to][..],
        ) else {
            continue;
        };
        let kernels: Option<Vec<_>> = later.iter().map(|&it| loggable(&plan.steps[it])).collect();
        let is_free = *first == position
            && later.first().is_some_and(|&write| last_use[&from] < write)
            && outputs[output].writes.is_none()
            && input < given
            && !written.contains(&input)
            && plan.continued.iter().all(|pair| pair.1 != input);
        let Some(kernels) = kernels.filter(|_| is_free) else {
            continue;
        };
        plan.continued.push((output, input));
        let symbol = Symbol::new(&format!("same#{output}"), 0, 1);
        let is_same = SymInt::from(symbol).greater(0);
        for (&write, kernel) in later.iter().zip(kernels) {
            let seen = if kernel.stores_each_step {
                usize::MAX
            } else {
                kernel.fold.axes.len()
            };
            let domain: Vec<_> = kernel.variables().take(seen).collect();
            let then = log(
                &mut plan.buffers,
                &domain,
                kernel.stores[0],
                &kernel.origins,
            );
            before.insert(write, vec![only_if(is_same, then.into())]);
        }
        let sizes = plan.buffers[from]
            .shape
            .into_iter()
            .zip(plan.buffers[to].shape);
        let is_alike = sizes.fold(Element::from(true), |all, (a, b)| all & a.equals(b));
        let check = Step::Check {
            condition: !is_same | is_alike,
            message: format!("output {output} has the memory of an input, but not its shape"),
        };
        let mut first = vec![Step::Compare { symbol, buffers }];
        first.extend((is_alike.as_bool() != Some(true)).then_some(check));
        before.insert(position, first);
        copies.insert(position, is_same);
    }
    for (position, step) in std::mem::take(&mut plan.steps).into_iter().enumerate() {
        (plan.steps).extend(before.remove(&position).into_iter().flatten());
        plan.steps.push(match copies.get(&position) {
            Some(&is_same) => only_if(!is_same, vec![step]),
            None => step,
        });
    }
}

fn only_if(condition: Element, then: Vec<Step>) -> Step {
    Step::If {
        condition,
        then,
        otherwise: Vec::new(),
    }
}
