//! Moves elementwise work in front of a lookup that repeats rows, as a resize spelled in gathers does.

use super::reader::Reader;
use crate::loops::vocabulary::Tensor;
use crate::loops::{Atom, Dims, Element, Kind, Rewriter, SymInt, Variable};

impl Reader<'_> {
    /// The tensor of `value` over `axes`. If one axis matters only through a lookup in at most half
    /// as many rows, each row is computed once, and the lookup comes last.
    pub(super) fn map_before_lookup(&mut self, axes: &[Variable], value: Element) -> Tensor {
        let Some(looked_up) = self.before_lookup(axes, value) else {
            return self.map_over(axes, value);
        };
        let tensor = self.map_over(axes, looked_up);
        self.lookups.moved.insert(tensor.id());
        tensor
    }

    fn before_lookup(&mut self, axes: &[Variable], value: Element) -> Option<Element> {
        let value = value.map_loads(|load| {
            let (own, lookup) = (self.maps.get(&load.tensor))
                .filter(|_| self.lookups.moved.contains(&load.tensor))?;
            Some(lookup.substitute(own, load.index))
        });
        let uses = value.uses();
        // Under a guard, an index may be out of range.
        let is_guarded = (uses.elements.iter()).any(|it| matches!(it.kind(), Kind::Guard(..)));
        (self.depth == 0 && !is_guarded).then_some(())?;
        let indices: Vec<SymInt> = uses.loads.iter().flat_map(|load| load.index).collect();
        let rows_of = |index: SymInt| {
            let atom @ Atom::Data(element) = index.as_atom()? else {
                return None;
            };
            let rows = (*self.lookups.sizes.get(&element.as_load()?.tensor)?)?;
            let used = element.uses().variables;
            let position = axes.iter().position(|axis| used.iter().eq([axis]))?;
            axes[position].extent.is_at_least(2 * rows).then_some(())?;
            let mut own = axes.to_vec();
            own[position].extent = rows.into();
            let row = (Rewriter::new().with_atom(atom, own[position].index())).element(value);
            let is_free = !row.uses().variables.contains(&axes[position]);
            is_free.then_some((position, index, own, row))
        };
        let (position, index, own, row) = indices
            .into_iter()
            .filter_map(rows_of)
            .min_by_key(|it| it.0)?;
        let rows = match self.lookups.rows.get(&(own.clone(), row)) {
            Some(&known) => known,
            None => self.map_over(&own, row),
        };
        self.lookups.rows.insert((own, row), rows);
        Some(rows.at(Dims::of_variables(axes).with(position, index)))
    }
}
