//! Skips the part of a block of rows that lies beyond the diagonal, as in causal attention.
//!
//! A kernel that stores `column <= row ? value : constant` leaves nothing but that constant to the
//! right of a block's last row. If no reader is affected by the constant, nobody needs to go there.

use rustc_hash::FxHashMap;

use super::Kernel;
use crate::loops::{Atom, Element, Kind, Rewriter, SymInt, TensorId, Variable};

/// Loops end at a multiple of this, which keeps vectors and panels whole.
const GRANULE: i64 = 64;

/// A loop that runs along the columns, from column `start`.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    variable: Variable,
    start: i64,
}

/// For each kernel of a group, the loop that may stop at the diagonal. `rows` has each one's row.
pub(super) fn find(
    kernels: &[Kernel],
    rows: &[Variable],
    is_local: impl Fn(TensorId) -> bool,
) -> Option<Vec<Option<Columns>>> {
    // The column dimension of each triangular buffer, and the constant beyond the diagonal.
    let mut triangles: FxHashMap<TensorId, (usize, Element)> = FxHashMap::default();
    let mut found = Vec::new();
    for (kernel, &row) in kernels.iter().zip(rows) {
        let written = written_triangle(kernel, row).filter(|_| is_local(kernel.stores[0].buffer));
        let mut columns = written.map(|(variable, ..)| Columns { variable, start: 0 });
        for load in kernel.loads() {
            let Some(&(dim, fill)) = triangles.get(&load.tensor) else {
                continue;
            };
            let start = load.index[dim].offset();
            let Atom::Variable(variable) = (load.index[dim] - start).as_atom()? else {
                return None;
            };
            let own = *columns.get_or_insert(Columns { variable, start });
            let is_inside = load.index[dim].at_most(row.index());
            let is_harmless = written.is_some()
                || (kernel.fold.steps.contains(&variable)
                    && ignores(kernel, load.element(), fill, is_inside));
            (is_harmless && own.variable == variable && own.start == start).then_some(())?;
        }
        triangles.extend(written.map(|(_, dim, fill)| (kernel.stores[0].buffer, (dim, fill))));
        found.push(columns);
    }
    Some(found)
}

/// The column, its dimension in the result, and the constant.
fn written_triangle(kernel: &Kernel, row: Variable) -> Option<(Variable, usize, Element)> {
    let [store] = kernel.stores[..] else {
        return None;
    };
    let Kind::Select(condition, _, fill) = store.value.kind() else {
        return None;
    };
    fill.as_number()?;
    let mut axes = kernel.fold.axes.iter();
    let column = *axes.find(|axis| condition == axis.index().at_most(row.index()))?;
    let dim = store.index.iter().position(|&at| at == column.index())?;
    Some((column, dim, fill))
}

/// Whether a step changes nothing if `load` is `fill` and `is_inside` is false. A factor of zero
/// alone is not enough, since the other may be a NaN.
fn ignores(kernel: &Kernel, load: Element, fill: Element, is_inside: Element) -> bool {
    let Some(&[(op, term)]) = kernel.fold.reductions().as_deref() else {
        return false;
    };
    let beyond = Rewriter::new()
        .with_element(load, fill)
        .with_element(is_inside, false.into())
        .element(term);
    !kernel.stores_each_step && beyond.as_number() == op.identity(term.dtype())
}

impl Columns {
    /// Ends the loop soon after `end_row`, the row that follows the block.
    pub(super) fn shorten(self, kernel: &mut Kernel, end_row: SymInt) {
        let Self { variable, start } = self;
        let granules = end_row.ceil_div(GRANULE);
        let extent = match (variable.extent + start).exact_div(GRANULE.into()) {
            Some(all) => granules.min(all) * GRANULE - start,
            None => (granules * GRANULE - start).min(variable.extent),
        };
        let shorter = kernel.fresh_variable(0, extent.max(0));
        kernel.replace_variables(&[variable], &[shorter], [shorter.index()].into());
    }
}
