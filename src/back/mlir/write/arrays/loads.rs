//! Loads, as moves where the index has such a pattern, and else as gathers.

use opsmith_runtime::DType;

use super::super::is_from_data;
use super::super::structure::{Access, Move, View, variable_of};
use super::ops::Array;
use super::{Field, Stored, Writer};
use crate::back::schedule::mentions;
use crate::loops::{Dims, Element, Load, SymInt, Uses, Variable};

/// A tensor as a table. A row has the dimensions that are read or written whole.
pub(super) struct Table {
    /// The tensor's dimensions: those that pick a row, and then those of a row.
    pub order: Vec<usize>,
    pub row: Vec<Variable>,
    pub length: SymInt,
    /// The row that the index picks. It may be out of range.
    pub position: SymInt,
}

impl Table {
    /// A dimension whose variable `condition` mentions is no part of a row.
    pub(super) fn of(index: Dims, shape: Dims, condition: Element) -> Self {
        let whole = |axis: usize| {
            let variable = variable_of(index[axis]).filter(|it| it.extent == shape[axis])?;
            let mut others = index
                .without(axis)
                .into_iter()
                .map(Element::from)
                .chain([condition]);
            (!others.any(|other| mentions(other, variable))).then_some(variable)
        };
        let (inner, outer): (Vec<_>, Vec<_>) =
            (0..index.len()).partition(|&it| whole(it).is_some());
        let picked = |dims: Dims| outer.iter().map(|&axis| dims[axis]).collect::<Dims>();
        Self {
            row: inner.iter().filter_map(|&axis| whole(axis)).collect(),
            length: picked(shape).product(),
            position: picked(index).flatten(picked(shape)),
            order: [outer, inner].concat(),
        }
    }

    /// The position, which is in range even where it `is_doubtful` or comes from data.
    pub(super) fn safe_position(&self, is_doubtful: bool) -> SymInt {
        match is_doubtful || is_from_data(self.position) {
            true => self.position.clamp(0, self.length - 1),
            false => self.position,
        }
    }
}

/// A position below `length`, in 32 bits if those are enough.
pub(super) fn narrow(position: Element, length: SymInt) -> Element {
    position.to(if length.is_at_most(i32::MAX) {
        DType::I32
    } else {
        DType::I64
    })
}

impl Stored {
    /// Where `index` of the tensor lies in its array.
    fn locate(&self, index: Dims) -> Dims {
        let own = |item| {
            self.axes
                .iter()
                .position(|it| Some(*it) == variable_of(item))
        };
        let items = self.field.frame.into_iter();
        items
            .map(|item| own(item).map_or(0.into(), |axis| index[axis]))
            .collect()
    }

    fn varies_along(&self, axis: usize) -> bool {
        let item = self.axes[axis].index();
        !item.is(0) && self.field.frame.contains(&item)
    }
}

impl Writer<'_> {
    /// `value` with no mention of a variable along which a tensor is only broadcast.
    pub(super) fn without_broadcasts(&self, value: Element) -> Element {
        value.map_loads(|load| {
            let stored = self.stored(load.tensor);
            let own =
                |(axis, index)| match stored.varies_along(axis) || stored.axes[axis].extent.is(1) {
                    true => index,
                    false => SymInt::from(0),
                };
            let index = load.index.into_iter().enumerate().map(own).collect();
            Some(Load { index, ..load }.element())
        })
    }

    /// What `load` reads, if that is a copy of another tensor among zeros.
    pub(super) fn unpadded(&self, load: Load) -> Option<Access> {
        let Stored { axes, padding, .. } = self.stored(load.tensor);
        Access::of(padding.as_ref()?.substitute(axes, load.index), self.graph)
    }

    /// Gives `None` only for an access with a fill that is no plain padding.
    pub(super) fn load(&mut self, Access { load, fill }: Access) -> Option<Field> {
        let shape = self.graph.tensors[load.tensor].shape;
        let zero = Element::zero(load.dtype);
        if shape.product().is(0) {
            return Some(self.element(fill.unwrap_or(zero)));
        }
        let is_inside = |axis: usize| load.index[axis].is_within(shape[axis]);
        let outside = fill.or(self.nest.is_guarded.then_some(zero));
        let stored = self.stored(load.tensor).clone();
        let (array, index) = (stored.field.array, stored.locate(load.index));
        let keeps_borders = |axis| fill.is_none() || stored.varies_along(axis) || is_inside(axis);
        let can_move = |view: &View| self.can_move(view);
        let as_it_lies = (0..shape.len()).all(keeps_borders);
        let as_it_lies = as_it_lies
            .then(|| View::of(index, array.ty.shape, outside))
            .flatten();
        let (array, view) = if let Some(view) = as_it_lies.filter(can_move) {
            (array, view)
        } else if let Some(view) = View::of(load.index, shape, outside).filter(can_move) {
            (self.whole(load.tensor), view)
        } else {
            return fill.is_none().then(|| self.gather(array, index));
        };
        Some(Field {
            array: self.moved(array, &view.moves),
            frame: view.frame,
        })
    }

    /// `array` as `table`, whose rows have the shape `row`.
    pub(super) fn tabled(&mut self, array: Array, table: &Table, row: Dims) -> Array {
        // A dimension of one element needs no transposition.
        let order = table
            .order
            .iter()
            .filter(|&&axis| !array.ty.shape[axis].is(1));
        let array = match order.is_sorted() {
            true => array,
            false => self.apply(array, &Move::Transpose(table.order.clone())),
        };
        self.reshaped(array, row.inserted(0, table.length))
    }

    fn gather(&mut self, array: Array, index: Dims) -> Field {
        let table = Table::of(index, array.ty.shape, true.into());
        let rows = self.tabled(array, &table, Dims::of_extents(&table.row));
        // A symbol may come from data too, and its check may have failed.
        let has_symbols = !Uses::of([table.position.into()]).symbols.is_empty();
        let position = table.safe_position(self.nest.is_guarded || has_symbols);
        let positions = self.element(narrow(position.into(), table.length));
        Field {
            array: self.target.take(self, rows, positions.array),
            frame: positions.frame.then(Dims::of_variables(&table.row)),
        }
    }
}
