//! A factor of a product as a tile reads it: in runs of neighbouring steps.

use super::settings::RUN_BYTES;
use crate::back::schedule::{mentions, stride};
use crate::loops::{Element, Kind, Load, SymInt, Uses, Variable};

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    /// The axis that this factor moves with and the other does not.
    pub own: Variable,
    /// Counts the runs.
    pub run: Variable,
    /// The elements of a run. Those after the last step are zero.
    pub values: Vec<Element>,
    /// Whether a run lies in memory as it is, unless it is all zeros.
    pub is_copied: bool,
    /// Whether neighbouring threads should take neighbouring runs, and not neighbouring rows.
    pub is_along_steps: bool,
}

/// Whether `position` is evidently a multiple of `count`.
pub(super) fn is_multiple(position: SymInt, count: i64) -> bool {
    let coefficients = position.terms().iter().map(|term| term.coefficient);
    (coefficients.chain([position.offset()])).all(|coefficient| coefficient % count == 0)
}

/// Whether these flat loads or targets are neighbours in order, of which the first is aligned.
pub(crate) fn is_run(places: &[Load]) -> bool {
    let first = places[0];
    let follows = |(lane, place): (usize, &Load)| {
        place.tensor == first.tensor && place.index[0] == first.index[0] + lane
    };
    is_multiple(first.index[0], places.len() as i64) && places.iter().enumerate().all(follows)
}

/// Whether some load of `value` finds neighbouring elements at neighbouring values of `variable`.
pub(super) fn runs_along(value: Element, variable: Variable) -> bool {
    let mut loads = value.uses().loads.into_iter();
    loads.any(|load| mentions(load.index[0], variable) && stride(load.index[0], variable) <= 1.0)
}

/// The load under any padding with zeros, and where that is reached.
fn padded_load(value: Element) -> Option<(Load, Element)> {
    match value.kind() {
        Kind::Guard(condition, inside, fill) if fill == Element::zero(value.dtype()) => {
            padded_load(inside).map(|(load, inner)| (load, condition & inner))
        }
        _ => Some((value.as_load()?, true.into())),
    }
}

impl Operand {
    /// `value` has flat addresses, and the dtype that the tile holds it in.
    pub(super) fn new(value: Element, own: Variable, step: Variable) -> Self {
        let length = RUN_BYTES / value.dtype().size() as i64;
        let run = Variable {
            extent: step.extent.ceil_div(length),
            ..step
        };
        let lane = |lane: i64| {
            let position = run.index() * length + lane;
            let inside = value.substitute(&[step], [position].into());
            (position.less(step.extent)).guard(inside, Element::zero(value.dtype()))
        };
        let values: Vec<Element> = (0..length).map(lane).collect();
        let source = || {
            let (loads, conditions): (Vec<_>, Vec<_>) =
                (values.iter().map(|&value| padded_load(value))).collect::<Option<_>>()?;
            let is_uniform = conditions.iter().all(|&it| it == conditions[0]);
            // The address and the condition are worked out even where the run is all zeros.
            let is_direct = Uses::of([loads[0].element(), conditions[0]]).loads.len() == 1;
            (is_uniform && is_direct && is_run(&loads)).then_some(())
        };
        let moves_by_one = |variable: Variable| {
            let at = |index: i64, position: SymInt| {
                let point = Element::from(position).substitute(&[variable], [index].into());
                point.to_index()
            };
            let mut addresses = value.uses().loads.into_iter().map(|load| load.index[0]);
            addresses.any(|address| (at(1, address) - at(0, address)).is(1))
        };
        Self {
            own,
            run,
            is_copied: source().is_some(),
            is_along_steps: moves_by_one(step) && !moves_by_one(own),
            values,
        }
    }

    /// About how many instructions an element takes; 0 if runs are only copied.
    pub(super) fn effort(&self) -> i64 {
        let uses = Uses::of(self.values.iter().copied());
        let all = (uses.elements.len() + 3 * uses.atoms.len()) / self.values.len();
        if self.is_copied { 0 } else { all.max(1) as i64 }
    }
}
