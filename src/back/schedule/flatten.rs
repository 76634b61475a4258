//! The last changes to a kernel: flat addresses, as few loops as possible, vectorisable functions.

use super::access::mentions;
use super::{Kernel, Plan, Step, Strategy, functions, jam, locate, walk};
use crate::loops::{Element, Load, Rewriter, Variable};

/// After this, every index is one position in the buffer that owns the memory.
pub(super) fn flatten(plan: &mut Plan) {
    let buffers = &plan.buffers;
    let flat = |load: Load| {
        let (buffer, position) = locate(buffers, load.tensor, load.index);
        Some(Element::load(load.dtype, buffer, [position].into()))
    };
    walk(&mut plan.steps, &mut |step| {
        step.scalar_mut()
            .into_iter()
            .for_each(|scalar| *scalar = scalar.map_loads(flat));
        if let Step::Attend(attention) = step {
            attention.rewrite(Rewriter::new().with_loads(flat));
            attention.rewrite(Rewriter::new().with_rule(functions::vectorised));
        }
        for kernel in step.kernels_mut() {
            kernel.rewrite(Rewriter::new().with_loads(flat));
            // A block stays a loop of its own.
            if kernel.blocked().is_none() {
                kernel.merge_contiguous(|kernel| &kernel.fold.steps);
            }
            match kernel.strategy {
                Strategy::Tile(_) => merge_rows(kernel),
                _ => {
                    kernel.merge_contiguous(|kernel| &kernel.fold.axes);
                    jam::jam(kernel);
                }
            }
            kernel.rewrite(Rewriter::new().with_rule(functions::vectorised));
            // A term may have folded away, such as a check that now is seen to hold.
            if kernel.strategy == Strategy::AlongStep && kernel.fold.reductions().is_none() {
                kernel.strategy = Strategy::AlongAxis;
            }
        }
    });
    walk(&mut plan.steps, &mut alternate_panels);
}

/// A recurrent layer reads all its weights on each trip for a few rows, so memory sets its pace.
fn alternate_panels(step: &mut Step) {
    let Step::Loop { counter, body, .. } = step else {
        return;
    };
    for kernel in body.iter_mut().flat_map(Step::kernels_mut) {
        if let (Strategy::Tile(tile), [.., row, _]) = (&mut kernel.strategy, &kernel.fold.axes[..])
            && tile.streams
            && row.extent.is_at_most(tile.rows)
        {
            tile.trip = Some(*counter);
        }
    }
}

/// Leaves the axes as the batch, one row and the column.
fn merge_rows(kernel: &mut Kernel) {
    let [_, right] = kernel.factors().expect("only contractions are tiled");
    let (&column, outer) = kernel.fold.axes.split_last().expect("a tile has a column");
    let (batch, rows): (Vec<Variable>, Vec<Variable>) =
        outer.iter().partition(|&&axis| mentions(right, axis));
    let row = kernel.merge_variables(&rows);
    kernel.fold.axes = [&batch[..], &[row, column]].concat();
}
