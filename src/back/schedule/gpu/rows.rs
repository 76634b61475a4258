//! Joins the kernels that work on the same rows, as those of a norm or a softmax do.
//!
//! They need no barrier. Every member of a team gets each result of the row, and an element that
//! one kernel stores is read again only by the thread that stored it.

use super::launch::{Mapping, Part, Team, count};
use super::mapping::{self, ENOUGH_THREADS};
use super::settings::Settings;
use crate::back::schedule::Kernel;
use crate::loops::{Dims, Element, Rewriter, Variable};

/// More would only make a longer function.
const MAX_KERNELS: usize = 12;
/// With few rows, a longer one is better spread over the whole device by kernels of their own.
const MAX_LONELY_COLUMNS: i64 = 1 << 13;

pub(super) fn join(parts: Vec<Part>, settings: Settings) -> Vec<Part> {
    let mut joined: Vec<Part> = Vec::new();
    for mut part in parts {
        // The new part may join a group, or be the start of one that takes the maps before it.
        while let Some(both) = joined.last().and_then(|last| pair(last, &part, settings)) {
            joined.pop();
            part = both;
        }
        joined.push(part);
    }
    joined
}

fn team_of(part: &Part) -> Option<(Team, [Variable; 2])> {
    let Mapping::Rows(team) = part.mapping else {
        return None;
    };
    let fold = &part
        .kernels
        .iter()
        .find(|it| !it.fold.steps.is_empty())?
        .fold;
    Some((team, [fold.axes[0], fold.steps[0]]))
}

fn pair(first: &Part, second: &Part, settings: Settings) -> Option<Part> {
    let (team, loops) = team_of(first).or_else(|| team_of(second))?;
    let is_lonely = count(&loops[..1]).saturating_mul(team.members) < ENOUGH_THREADS / 4;
    let reads = second.uses().loads;
    let is_fed = first
        .written()
        .any(|it| reads.iter().any(|load| load.tensor == it));
    if team.is_across || !is_fed || (is_lonely && count(&loops[1..]) > MAX_LONELY_COLUMNS) {
        return None;
    }
    let mut kernels = Vec::new();
    for part in [first, second] {
        let is_team = matches!(part.mapping, Mapping::Rows(team) if !team.is_across);
        for kernel in &part.kernels {
            let is_map = kernel.fold.steps.is_empty() && kernel.fold.update.is_empty();
            kernels.push(over(kernel, loops).filter(|_| is_team || is_map)?);
        }
    }
    let elements: Vec<Element> = kernels.iter().flat_map(Kernel::elements).collect();
    let width = mapping::width(&elements, loops[1]).min(team.width);
    let part = Part {
        guard: first.guard & second.guard,
        ..Part::new(kernels, Mapping::Rows(Team { width, ..team }))
    };
    let uses = part.uses();
    let guards = part.guard.uses().loads;
    let fits = part.kernels.len() <= MAX_KERNELS
        && uses.loads.len() + uses.symbols.len() <= settings.max_arguments
        && !part
            .written()
            .any(|it| guards.iter().any(|load| load.tensor == it));
    (fits && is_local(&part.kernels)).then_some(part)
}

/// `kernel` with `row` and `column` for its loops, if it has as many points as they do, or as `row`.
fn over(kernel: &Kernel, [row, column]: [Variable; 2]) -> Option<Kernel> {
    let [axes, steps] = [&kernel.fold.axes, &kernel.fold.steps].map(|it| Dims::of_extents(it));
    let (point, own_axes, own_steps) = match steps.is_empty() {
        _ if axes.product() == row.extent && steps.product() == column.extent => {
            (row.index(), vec![row], vec![column])
        }
        true if axes.product() == row.extent => (row.index(), vec![row], Vec::new()),
        true if axes.product() == row.extent * column.extent => {
            let point = row.index() * column.extent + column.index();
            (point, vec![row, column], Vec::new())
        }
        _ => return None,
    };
    let values = axes.unflatten(point).then(steps.unflatten(column.index()));
    let (old, mut kernel): (Vec<_>, _) = (kernel.variables().collect(), kernel.clone());
    kernel.rewrite(Rewriter::new().with_variables(&old, values));
    (kernel.fold.axes, kernel.fold.steps) = (own_axes, own_steps);
    Some(kernel)
}

/// Whether each buffer that the kernels write has one store, and is read only where that wrote.
fn is_local(kernels: &[Kernel]) -> bool {
    let stores = || kernels.iter().flat_map(|kernel| &kernel.stores);
    kernels.iter().enumerate().all(|(writer, kernel)| {
        kernel.stores.iter().all(|store| {
            let reads_rightly = |(reader, kernel): (usize, &Kernel)| {
                let mut loads = kernel.loads().into_iter();
                loads.all(|load| {
                    load.tensor != store.buffer || (load == store.target() && reader > writer)
                })
            };
            store.condition.as_bool() == Some(true)
                && stores().filter(|it| it.buffer == store.buffer).count() == 1
                && kernels.iter().enumerate().all(reads_rightly)
        })
    })
}
