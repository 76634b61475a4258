//! How a loop nest walks a tensor, and changes of loop variables that simplify the walk.

use super::{Buffers, Kernel, locate};
use crate::loops::{Atom, Dims, Element, Load, Rewriter, SymInt, Uses, Variable};

pub(super) fn address(buffers: &Buffers, load: Load) -> SymInt {
    locate(buffers, load.tensor, load.index).1
}

pub(crate) fn mentions(value: impl Into<Element>, variable: Variable) -> bool {
    value.into().uses().variables.contains(&variable)
}

/// Whether neighbouring values of `variable` give neighbouring addresses.
pub(super) fn is_contiguous(address: SymInt, variable: Variable) -> bool {
    let (slope, rest) = address.split(Atom::Variable(variable));
    slope.is(1) && !mentions(rest, variable)
}

/// Writes `address` as a part without the `inner` variables plus a part without the `outer` ones.
pub(crate) fn separate(
    address: SymInt,
    outer: &[Variable],
    inner: &[Variable],
) -> Option<(SymInt, SymInt)> {
    let outer_part = Rewriter::new()
        .with_variables(inner, vec![0; inner.len()].into())
        .index(address);
    let inner_part = address - outer_part;
    let uses = Element::from(inner_part).uses();
    (uses.loads.is_empty()
        && !outer
            .iter()
            .any(|variable| uses.variables.contains(variable)))
    .then_some((outer_part, inner_part))
}

/// If `axes` visit each element of `shape` exactly once through `index`: the values of the axes
/// that visit the element `at`.
pub(super) fn invert(axes: &[Variable], index: Dims, shape: Dims, at: Dims) -> Option<Dims> {
    let mut rest = index.flatten(shape);
    let mut open: Vec<usize> = (0..axes.len())
        .filter(|&axis| !axes[axis].extent.is(1))
        .collect();
    let mut values = vec![SymInt::from(0); axes.len()];
    let (position, mut stride) = (at.flatten(shape), SymInt::from(1));
    while !open.is_empty() {
        let has_stride = |&axis: &usize| rest.split(Atom::Variable(axes[axis])).0 == stride;
        let axis = open.remove(open.iter().position(has_stride)?);
        rest = rest - axes[axis].index() * stride;
        // A plain index needs no division, which the simplifier may fail to undo on dynamic sizes.
        let plain = (0..shape.len())
            .find(|&dim| index[dim] == axes[axis].index() && shape[dim] == axes[axis].extent);
        values[axis] = match plain {
            Some(dim) => at[dim],
            None if open.is_empty() => position / stride,
            None => position / stride % axes[axis].extent,
        };
        stride = stride * axes[axis].extent;
    }
    (rest.is(0) && stride == shape.product()).then(|| values.into())
}

pub(super) fn is_bijection(axes: &[Variable], index: Dims, shape: Dims) -> bool {
    invert(axes, index, shape, vec![0; shape.len()].into()).is_some()
}

impl Kernel {
    /// Puts `new` where the first of `old` was, removes the others, and gives them `values`.
    pub(super) fn replace_variables(&mut self, old: &[Variable], new: &[Variable], values: Dims) {
        for list in [&mut self.fold.axes, &mut self.fold.steps] {
            if let Some(position) = list
                .iter()
                .position(|variable| Some(variable) == old.first())
            {
                list.splice(position..position, new.iter().copied());
            }
            list.retain(|variable| !old.contains(variable));
        }
        self.rewrite(Rewriter::new().with_variables(old, values));
    }

    /// Runs one loop in place of `variables`, in their row-major order.
    pub(super) fn merge_variables(&mut self, variables: &[Variable]) -> Variable {
        if let [only] = variables {
            return *only;
        }
        let extents = Dims::of_extents(variables);
        let merged = self.fresh_variable(0, extents.product());
        self.replace_variables(variables, &[merged], extents.unflatten(merged.index()));
        merged
    }

    /// Splits each loop that an address divides into digits, so that the address becomes affine.
    pub(super) fn split_digits(&mut self, buffers: &Buffers) {
        /// More than a chain of reshapes needs in practice. Each split rewrites the whole kernel.
        const MAX_SPLITS: usize = 8;
        self.fold.axes.retain(|variable| !variable.extent.is(1));
        self.fold.steps.retain(|variable| !variable.extent.is(1));
        for _ in 0..MAX_SPLITS {
            let addresses = self
                .accesses()
                .into_iter()
                .map(|load| address(buffers, load));
            let digits = addresses
                .flat_map(SymInt::atoms)
                .find_map(|atom| match atom {
                    Atom::FloorDiv(whole, base) | Atom::Mod(whole, base) => {
                        match whole.as_atom()? {
                            Atom::Variable(variable)
                                if Element::from(base).uses().variables.is_empty() =>
                            {
                                Some((variable, variable.extent.exact_div(base)?, base))
                            }
                            _ => None,
                        }
                    }
                    _ => None,
                });
            let Some((variable, count, base)) = digits else {
                return;
            };
            let (high, low) = (self.fresh_variable(0, count), self.fresh_variable(1, base));
            self.replace_variables(
                &[variable],
                &[high, low],
                [high.index() * base + low.index()].into(),
            );
        }
    }

    /// Merges neighbouring loops wherever that adds no division. Addresses must be flat.
    pub(super) fn merge_contiguous(&mut self, list: impl Fn(&Self) -> &[Variable]) {
        /// Three dynamic sizes with an offset each multiply out to seven.
        const MAX_TERMS: usize = 8;
        let divisions = |kernel: &Self| {
            let atoms = Uses::of(kernel.elements()).atoms;
            atoms
                .iter()
                .filter(|atom| matches!(atom, Atom::FloorDiv(..) | Atom::Mod(..)))
                .count()
        };
        let mut before = None;
        for inner in (1..list(self).len()).rev() {
            let pair = &list(self)[inner - 1..=inner];
            // The merged size is multiplied out, and every address is then divided by it.
            if Dims::of_extents(pair).product().terms().len() > MAX_TERMS {
                continue;
            }
            let mut merged = self.clone();
            merged.merge_variables(pair);
            if divisions(&merged) <= *before.get_or_insert_with(|| divisions(self)) {
                *self = merged;
            }
        }
    }
}
