//! Splits the loop of the lanes where an index wraps, clamps, reflects or leaves its tensor.
//!
//! Between the splits the index is plain, and vectors are loaded whole. The few points beyond
//! them run one at a time.

use super::{Printer, lane_count, place, point};
use crate::back::schedule::{Kernel, Settings, estimate};
use crate::loops::{Atom, Element, Kind, Predicate, Rewriter, SymInt, Uses, Variable};

/// A reflection is a minimum of maxima, and each round settles one level.
const ROUNDS: usize = 4;

pub(super) struct Pieces {
    /// The kernel as it is, and as it is in the middle of a piece.
    general: Kernel,
    plain: Kernel,
    axis: Variable,
    /// Where along the axis the middle begins and ends.
    middle: [SymInt; 2],
    /// The index `axis + offset` that wraps, as its offset and its period.
    wrap: Option<[SymInt; 2]>,
    lanes: usize,
}

impl Pieces {
    /// `None` if the kernel's last axis has no splits, or they would not pay.
    pub(super) fn of(kernel: &Kernel, settings: Settings) -> Option<Self> {
        let (&axis, native) = (kernel.fold.axes.last()?, settings.lanes());
        let length = estimate(axis.extent);
        // The last vector of a piece moves back to fit, and so stores a few values again.
        let is_written = |buffer| kernel.stores.iter().any(|store| store.buffer == buffer);
        if length < native + 4
            || kernel.stores_each_step
            || kernel.loads().iter().any(|load| is_written(load.tensor))
        {
            return None;
        }
        let mut pieces = Self {
            general: kernel.clone(),
            plain: kernel.clone(),
            axis,
            middle: [0.into(), axis.extent],
            wrap: None,
            lanes: lane_count(kernel, axis.extent, settings),
        };
        // A guard only masks its vector, whereas a clamp has every lane loaded apart.
        (0..ROUNDS).all(|_| pieces.settle([length / (2 * native), length / 2]));
        pieces.wrap = pieces.find_wrap(native + 4);
        let inside = estimate(pieces.middle[1] - pieces.middle[0]);
        let shortest = pieces
            .wrap
            .map_or(inside, |[_, period]| inside.min(estimate(period) / 2));
        while pieces.lanes as i64 > native.max(shortest / 4) {
            pieces.lanes /= 2;
        }
        (pieces.wrap.is_some() || pieces.middle != [0.into(), axis.extent]).then_some(pieces)
    }

    /// Replaces comparisons, and minima and maxima, by what they are in the middle, if that leaves
    /// at most so many points outside it for the one kind and the other. Returns whether it did.
    fn settle(&mut self, [for_guards, for_clamps]: [i64; 2]) -> bool {
        let uses = Uses::of(self.plain.elements());
        let (mut rewriter, mut found) = (Rewriter::new(), false);
        for &element in &uses.elements {
            if let Kind::Compare(predicate @ (Predicate::Less | Predicate::LessOrEqual), a, b) =
                element.kind()
                && let Some((a, b)) = a.as_index().zip(b.as_index())
                && let margin = b - a - i64::from(predicate == Predicate::Less)
                && let Some(holds) = self.narrow([margin, -margin - 1], for_guards)
            {
                rewriter = rewriter.with_element(element, Element::from(holds).weak_if(false));
                found = true;
            }
        }
        for atom in sorted(&uses) {
            let (a, b, margin) = match atom {
                Atom::Min(a, b) => (a, b, b - a),
                Atom::Max(a, b) => (a, b, a - b),
                _ => continue,
            };
            if let Some(is_first) = self.narrow([margin, -margin], for_clamps) {
                rewriter = rewriter.with_atom(atom, if is_first { a } else { b });
                found = true;
            }
        }
        if found {
            self.plain.rewrite(rewriter);
        }
        found
    }

    /// Narrows the middle to where `first` is never negative, or else `second`, at any step.
    /// Returns which, or `None` if they are not lines along the axis.
    fn narrow(&mut self, [first, second]: [SymInt; 2], most_outside: i64) -> Option<bool> {
        let steps = &self.plain.fold.steps;
        let solve = |margin: SymInt| {
            let (slope, mut least) = margin.split(Atom::Variable(self.axis));
            let slope = slope.as_constant().filter(|&slope| slope != 0)?;
            for &step in steps {
                let (rise, rest) = least.split(Atom::Variable(step));
                least = rest + (step.extent - 1) * rise.as_constant()?.min(0);
            }
            let uses = Element::from(least).uses();
            (uses.variables.is_empty() && uses.loads.is_empty() && !uses.accumulator)
                .then_some(())?;
            let [low, high] = self.middle;
            let middle = match slope > 0 {
                true => [low.max((-least).ceil_div(slope)), high],
                false => [low, high.min(least / -slope + 1)],
            };
            let outside = self.axis.extent - (middle[1] - middle[0]);
            outside.is_at_most(most_outside).then_some(middle)
        };
        let (is_first, middle) = (solve(first).map(|middle| (true, middle)))
            .or_else(|| Some((false, solve(second)?)))?;
        self.middle = middle;
        Some(is_first)
    }

    /// An index that wraps along the axis, no more often than every `shortest` points.
    fn find_wrap(&self, shortest: i64) -> Option<[SymInt; 2]> {
        let atoms = sorted(&Uses::of(self.plain.elements()));
        atoms.into_iter().find_map(|atom| {
            let (Atom::Mod(index, period) | Atom::FloorDiv(index, period)) = atom else {
                return None;
            };
            let (slope, offset) = index.split(Atom::Variable(self.axis));
            let uses = Uses::of([offset.into(), period.into()]);
            let is_outer = |variable: &Variable| {
                *variable != self.axis && self.plain.fold.axes.contains(variable)
            };
            let is_plain = slope.is(1)
                && uses.loads.is_empty()
                && !uses.accumulator
                && uses.variables.iter().all(is_outer);
            (is_plain && period.is_at_least(1) && estimate(period) >= shortest)
                .then_some([offset, period])
        })
    }

    /// A variable that the kernel does not have, nor the loops around the pieces.
    fn spare(&self, spare: u32, extent: SymInt) -> Variable {
        self.general.fresh_variable(3 + spare, extent)
    }

    /// Runs the points from `begin` up to `end`.
    pub(super) fn run(&self, printer: &mut Printer, [begin, end]: [SymInt; 2]) {
        let Some([offset, period]) = self.wrap else {
            return self.piece(printer, &self.plain, [begin, end]);
        };
        let [first, last] = [begin, end - 1].map(|at| (at + offset) / period);
        let piece = self.spare(0, self.axis.extent + 2);
        let (index, turn) = (self.axis.index() + offset, first + piece.index());
        let mut plain = self.plain.clone();
        plain.rewrite(
            Rewriter::new()
                .with_atom(Atom::FloorDiv(index, period), turn)
                .with_atom(Atom::Mod(index, period), index - turn * period),
        );
        let range = [printer.index(0), printer.index(last - first + 1)];
        printer.each(piece, range, |printer| {
            let start = turn * period - offset;
            self.piece(
                printer,
                &plain,
                [start.max(begin), (start + period).min(end)],
            );
        });
    }

    fn piece(&self, printer: &mut Printer, plain: &Kernel, [begin, end]: [SymInt; 2]) {
        let (axis, lanes) = (self.axis, self.lanes);
        let mut named = |spare: u32, value: SymInt| match value.as_constant() {
            Some(_) => value,
            None => {
                let variable = self.spare(spare, axis.extent + 2);
                printer.bind(variable, value);
                variable.index()
            }
        };
        let (begin, end) = (named(1, begin), named(2, end));
        let low = named(3, self.middle[0].max(begin).min(end));
        let inside = self.middle[1].min(end) - low;
        let inside = named(4, inside.at_least(lanes).select(inside, 0).to_index());

        let edge = self.spare(5, axis.extent + 2);
        let range = [printer.index(begin), printer.index(end - inside)];
        printer.memory.lane = None;
        printer.each(edge, range, |printer| {
            let skipped = edge.index().less(low).select(0, inside);
            printer.bind(axis, edge.index() + skipped.to_index());
            point(printer, &self.general, 1);
        });

        let (vector, lane) = (self.spare(6, axis.extent + 2), self.spare(7, lanes.into()));
        let mut plain = plain.clone();
        place(
            &mut plain,
            axis,
            low + (vector.index() * lanes).min(inside - lanes) + lane.index(),
        );
        let range = [printer.index(0), printer.index(inside.ceil_div(lanes))];
        printer.vectorise(lane, lanes);
        printer.each(vector, range, |printer| point(printer, &plain, lanes));
    }
}

/// In a repeatable order.
fn sorted(uses: &Uses) -> Vec<Atom> {
    let mut atoms: Vec<Atom> = uses.atoms.iter().copied().collect();
    atoms.sort();
    atoms
}
