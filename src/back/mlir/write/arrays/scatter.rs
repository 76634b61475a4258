//! Scatters: as concatenations where they fill a slice, and else as writes of rows to a table.

use opsmith_runtime::DType;

use super::super::structure::{Slot, frame_shape};
use super::loads::{Table, narrow};
use super::ops::Array;
use super::{Field, Writer};
use crate::loops::{BinaryOp, Dims, Element, Fold, Rewriter, Scatter, SymInt, Variable};

/// Each of `points` writes one `row` of a matrix.
#[derive(Clone, Copy)]
struct Writes<'a> {
    points: &'a [Variable],
    row: &'a [Variable],
    position: Element,
    value: Element,
}

impl Writer<'_> {
    /// The result, over variables that are numbered from 0.
    pub(super) fn scatter(&mut self, scatter: &Scatter) -> Field {
        let base = self.whole(scatter.base);
        let shape = base.ty.shape;
        let is_block = |slot: &Slot| {
            slot.strides.iter().all(|&it| it == 1)
                && slot
                    .starts
                    .then(slot.sizes)
                    .then(shape)
                    .as_constants()
                    .is_some()
        };
        if let Some(slot) = Slot::of(scatter, shape).filter(is_block) {
            let part = self.grouped(scatter.value, &[&slot.axes]);
            let part = self.reshaped(part, slot.sizes);
            return Field::of(self.inserted(base, part, slot.starts));
        }
        let index = scatter.index.into_iter();
        let index = index
            .map(|it| self.without_broadcasts(it.into()).to_index())
            .collect();
        let table = Table::of(index, shape, scatter.condition);
        let mut points = scatter.domain.clone();
        points.retain(|it| !it.extent.is(1) && !table.row.contains(it));
        let visits = Dims::of_extents(&points);

        // Where the condition is false, a spare row takes the write.
        let is_partial = scatter.condition.as_bool() != Some(true);
        let is_unique = scatter.unique || points.is_empty();
        let (spares, spare): (SymInt, SymInt) = match is_partial {
            false => (0.into(), 0.into()),
            true if self.target.syntax().combines_rows || !is_unique => (1.into(), 0.into()),
            true => (
                visits.product(),
                Dims::of_variables(&points).flatten(visits),
            ),
        };
        let position = scatter
            .condition
            .select(table.safe_position(true), table.length + spare);
        let writes = Writes {
            points: &points,
            row: &table.row,
            position: narrow(position, table.length + spares),
            value: scatter.value,
        };
        let matrix = self.tabled(
            base,
            &table,
            [Dims::of_extents(&table.row).product()].into(),
        );
        let matrix = self.padded(matrix, 0, [0.into(), spares], Element::zero(base.ty.dtype));
        let matrix = self.guarded(is_partial, |writer| match is_unique {
            true => writer.write_apart(matrix, writes),
            false => writer.write_in_order(matrix, writes),
        });
        let matrix = self.narrowed(matrix, 0, [0.into(), table.length]);
        let axes = shape.variables(0);
        let frame = table.order.iter().map(|&axis| axes[axis].index()).collect();
        let array = self.reshaped(matrix, frame_shape(frame));
        Field { array, frame }
    }

    /// `base` with `part` at `starts`.
    fn inserted(&mut self, base: Array, part: Array, starts: Dims) -> Array {
        let (shape, sizes) = (base.ty.shape, part.ty.shape);
        let Some(axis) = (0..shape.len()).find(|&axis| shape[axis] != sizes[axis]) else {
            return part;
        };
        let (start, end) = (starts[axis], starts[axis] + sizes[axis]);
        let middle = self.narrowed(base, axis, [start, sizes[axis]]);
        let mut parts = vec![self.inserted(middle, part, starts)];
        if !start.is(0) {
            parts.insert(0, self.narrowed(base, axis, [0.into(), start]));
        }
        if end != shape[axis] {
            parts.push(self.narrowed(base, axis, [end, shape[axis] - end]));
        }
        self.target.concat(self, &parts, axis, shape)
    }

    /// For writes that go to different rows.
    fn write_apart(&mut self, matrix: Array, writes: Writes<'_>) -> Array {
        let groups = [writes.points, writes.row];
        let positions = self.grouped(writes.position, &groups[..1]);
        let old = writes.value.uses().accumulator.then(|| {
            let old = self.target.take(self, matrix, positions);
            self.ungrouped(old, &groups)
        });
        let value = self.step(&[writes.value], old.as_slice())[0];
        let rows = self.regrouped(value, &groups);
        self.target.put(self, [matrix, positions, rows], None)
    }

    fn write_in_order(&mut self, matrix: Array, writes: Writes<'_>) -> Array {
        let (groups, visits) = ([writes.points, writes.row], Dims::of_extents(writes.points));
        let fold = Fold {
            axes: Vec::new(),
            steps: Vec::new(),
            initial: Vec::new(),
            update: vec![writes.value],
        };
        if self.target.syntax().combines_rows {
            let positions = self.grouped(writes.position, &groups[..1]);
            if let Some(&[(op, term)]) = fold.reductions().as_deref() {
                let rows = self.grouped(term, &groups);
                return self.target.put(self, [matrix, positions, rows], Some(op));
            } else if !writes.value.uses().accumulator {
                let rows = self.grouped(writes.value, &groups);
                return self.last_writes([matrix, positions, rows]);
            }
        }
        let is_guarded = self.nest.is_guarded;
        let last = self.counted(
            visits.product(),
            &[Field::of(matrix)],
            |writer, at, carried| {
                let mut rewriter =
                    Rewriter::new().with_variables(writes.points, visits.unflatten(at));
                let one = Writes {
                    points: &[],
                    position: rewriter.element(writes.position),
                    value: rewriter.element(writes.value),
                    ..writes
                };
                let matrix = writer.guarded(is_guarded, |it| it.write_apart(carried[0].array, one));
                vec![Field::of(matrix)]
            },
        );
        last[0].array
    }

    /// Each row of `matrix` takes the last of `rows` that is meant for it, if there is one.
    fn last_writes(&mut self, [matrix, positions, rows]: [Array; 3]) -> Array {
        let [places, points] = [matrix, rows].map(|it| it.ty.shape.head(1).variables(0));
        let none = self.grouped(Element::from(-1).to(DType::I64), &[&places, &[]]);
        let numbers = self.grouped(points[0].index().into(), &[&points, &[]]);
        let last = self
            .target
            .put(self, [none, positions, numbers], Some(BinaryOp::Max));
        let last = self.reshaped(last, matrix.ty.shape.head(1));
        let picked = self.each(last, |last| last.maximum(0));
        let new = self.target.take(self, rows, picked);
        let fields = [last, new, matrix].map(Field::of);
        let result = self.formula(fields, |[last, new, old]| last.less(0).select(old, new));
        self.arranged(result, fields[2].frame).array
    }
}
