//! Spaces out the rows of a factor that is summed down its columns, as in a weight's gradient.

use opsmith_runtime::DType;

use super::Scheduler;
use crate::back::schedule::access::address;
use crate::back::schedule::{Kernel, estimate, owner, stride};
use crate::loops::{Atom, Dims, Element, Load, Uses};

/// With fewer steps, the cache lines that a tile reads stay, in whichever sets they fall.
const FEWEST_STEPS: i64 = 128;

impl Scheduler<'_> {
    /// Notes that `kernel` is tiled, and reads `left` where it lies.
    pub(super) fn stagger(&mut self, kernel: &Kernel, left: Load) {
        let buffer = owner(self.buffers, left.tensor);
        // A quotient and its remainder must still add up, and integers are read in words across rows.
        let divides = |atom: &Atom| matches!(atom, Atom::FloorDiv(..) | Atom::Mod(..));
        let atoms = Uses::of(left.index.into_iter().map(Element::from)).atoms;
        if atoms.iter().any(divides) || left.dtype != DType::F32 {
            self.settled.insert(buffer);
        }
        let (position, steps) = (address(self.buffers, left), &kernel.fold.steps);
        let depth = estimate(Dims::of_extents(steps).product());
        let is_columnwise =
            depth >= FEWEST_STEPS && steps.iter().all(|&step| stride(position, step) >= 32.0);
        self.buffers[buffer].is_staggered |= is_columnwise && !self.settled.contains(&buffer);
    }
}
