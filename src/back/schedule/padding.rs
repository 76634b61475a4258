//! Makes padding free: the producer writes into the middle of the padded buffer, and only the
//! border is filled.

use rustc_hash::FxHashMap;

use super::{Buffers, Kernel, Place, Plan, Step, Store, walk};
use crate::loops::{Dims, Element, Kind, TensorId};

pub(super) fn embed(plan: &mut Plan) {
    let mut writers = FxHashMap::default();
    walk(&mut plan.steps, &mut |step| {
        for store in step.kernels_mut().iter().flat_map(|kernel| &kernel.stores) {
            *writers.entry(store.buffer).or_insert(0) += 1;
        }
    });
    // Inside a loop or a branch, the padded size might not be known yet where the producer runs.
    let mut fresh = FxHashMap::default();
    let mut bound_at = FxHashMap::default();
    for (position, step) in plan.steps.iter_mut().enumerate() {
        match step {
            Step::Bind { symbol, .. } => _ = bound_at.insert(*symbol, position),
            Step::Run(kernel) => {
                if let Some((inner, corner, border)) = padded_tensor(&plan.buffers, kernel)
                    && let Some(&made_at) = fresh.get(&inner)
                    && writers[&border.buffer] == 1
                    && let sizes = plan.buffers[border.buffer]
                        .shape
                        .then(corner)
                        .into_iter()
                        .map(Element::from)
                    && crate::loops::Uses::of(sizes)
                        .symbols
                        .iter()
                        .all(|symbol| bound_at.get(symbol).is_none_or(|&at| at < made_at))
                {
                    plan.buffers[inner].place = Place::Inside {
                        host: border.buffer,
                        corner,
                    };
                    kernel.stores = vec![border];
                    continue;
                }
                let written_once = kernel
                    .stores
                    .iter()
                    .filter(|store| writers[&store.buffer] == 1);
                fresh.extend(written_once.map(|store| (store.buffer, position)));
            }
            _ => {}
        }
    }
}

/// If the kernel surrounds a workspace tensor with a constant: that tensor, where it starts, and
/// the store that fills the border alone.
fn padded_tensor(buffers: &Buffers, kernel: &Kernel) -> Option<(TensorId, Dims, Store)> {
    let [store] = kernel.stores[..] else {
        return None;
    };
    let Kind::Guard(inside, load, fill) = store.value.kind() else {
        return None;
    };
    let load = load.as_load()?;
    let (inner, outer) = (&buffers[load.tensor], &buffers[store.buffer]);
    let is_plain = kernel.fold.steps.is_empty()
        && kernel.fold.update.is_empty()
        && store.index == Dims::of_variables(&kernel.fold.axes)
        && store.condition.as_bool() == Some(true)
        && fill.as_number().is_some()
        && load.index.len() == store.index.len()
        && inside == load.index.inside(inner.shape)
        && matches!(
            (&inner.place, &outer.place),
            (Place::Workspace, Place::Workspace)
        );
    is_plain.then_some(())?;
    let corner: Dims = store
        .index
        .into_iter()
        .zip(load.index)
        .map(|(outer, inner)| outer - inner)
        .collect();
    let fits = |axis: usize| {
        let uses = Element::from(corner[axis]).uses();
        uses.variables.is_empty()
            && uses.loads.is_empty()
            && corner[axis].is_at_least(0)
            && (corner[axis] + inner.shape[axis]).is_at_most(outer.shape[axis])
    };
    let border = Store {
        condition: !inside,
        value: fill,
        ..store
    };
    (0..corner.len())
        .all(fits)
        .then_some((load.tensor, corner, border))
}
