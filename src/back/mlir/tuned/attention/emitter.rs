//! What the parts of the attention kernel are printed with: loops, operands and scratch arrays.

use opsmith_runtime::DType::{F32, U8};

use crate::back::mlir::scalar::{Name, Type, Value};
use crate::back::mlir::tuned::printer::Printer;
use crate::back::schedule::{Array, Attention, Blocking, mentions};
use crate::loops::{Atom, Dims, Element, SymInt, Variable};

pub(super) struct Emitter<'a> {
    pub printer: Printer,
    pub attention: &'a Attention,
    pub blocking: Blocking,
    /// Whether this is the code for few rows.
    pub is_few: bool,
    pub vector: Type,
    lane: Variable,
    scratch: Name,
    /// The last number that a variable has.
    numbers: u32,
}

/// From the first up to the second.
pub(super) type Span = [SymInt; 2];

/// Some rows of a task against some keys of a block.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    /// The first row of the task, and the tile's own among the task's.
    pub base: SymInt,
    pub rows: Span,
    /// The first key of the block, and the tile's own among the block's.
    pub first: SymInt,
    pub keys: Span,
    /// The last key that any task of these rows reads.
    pub last: SymInt,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(mut printer: Printer, attention: &'a Attention) -> Self {
        let (blocking, variables) = (attention.blocking, attention.variables());
        let number = variables.iter().fold(0, |most, it| most.max(it.number)) + 1;
        let (extent, lanes) = (blocking.lanes.into(), blocking.lanes as usize);
        let lane = Variable { number, extent };
        printer.vectorise(lane, lanes);
        Self {
            scratch: printer.memory.pointers[&attention.scratch],
            printer,
            attention,
            blocking,
            is_few: false,
            vector: Type { dtype: F32, lanes },
            lane,
            numbers: number,
        }
    }

    /// The rows of a register tile.
    pub(super) fn height(&self) -> i64 {
        self.blocking.heights[usize::from(!self.is_few)]
    }

    pub(super) fn variable(&mut self, extent: impl Into<SymInt>) -> Variable {
        self.numbers += 1;
        let (number, extent) = (self.numbers, extent.into());
        Variable { number, extent }
    }

    /// A name for `value`, which is not negative.
    pub(super) fn named(&mut self, value: Value) -> SymInt {
        let variable = self.variable(SymInt::MAX_SIZE);
        (self.printer.code).bind_atom(Atom::Variable(variable), value);
        variable.index()
    }

    /// As [`named`](Self::named), so that a formula is not simplified again by each user.
    pub(super) fn settled(&mut self, index: SymInt) -> SymInt {
        if index.as_constant().is_some() {
            return index;
        }
        let value = self.printer.index(index);
        self.named(value)
    }

    /// A loop that hands `carried` from trip to trip.
    pub(super) fn repeat(
        &mut self,
        span: Span,
        carried: &[Value],
        body: impl FnOnce(&mut Self, SymInt, Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        let variable = self.variable(SymInt::MAX_SIZE);
        let range = span.map(|end| self.printer.index(end));
        let [inner, results] = self.printer.open_loop(variable, range, carried);
        let next = body(self, variable.index(), inner);
        self.printer.close_loop(&next);
        results
    }

    pub(super) fn each(&mut self, span: Span, body: impl FnOnce(&mut Self, SymInt)) {
        self.repeat(span, &[], |emitter, index, none| {
            body(emitter, index);
            none
        });
    }

    pub(super) fn only_if(&mut self, condition: Element, body: impl FnOnce(&mut Self)) {
        if condition.as_bool() != Some(false) {
            let condition = self.printer.element(condition);
            self.branch(condition, body);
        }
    }

    pub(super) fn branch(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        (self.printer.code).open(format_args!("scf.if {condition} {{"));
        body(self);
        self.printer.code.close("}");
    }

    pub(super) fn place(&mut self, array: Array, position: SymInt) -> Name {
        let Printer { code, memory } = &mut self.printer;
        memory.pointer(
            code,
            self.scratch,
            position + self.blocking.start(array),
            F32,
        )
    }

    pub(super) fn read(&mut self, array: Array, position: SymInt) -> Value {
        let place = self.place(array, position);
        self.printer.code.read(place, self.vector)
    }

    pub(super) fn read_one(&mut self, array: Array, position: SymInt) -> Value {
        let place = self.place(array, position);
        self.printer.code.read(place, F32.into())
    }

    pub(super) fn write(&mut self, array: Array, position: SymInt, value: Value) {
        let place = self.place(array, position);
        self.printer.code.write(value, place);
    }

    pub(super) fn filled(&mut self, value: f64) -> Value {
        self.printer.code.float(self.vector, value)
    }

    /// `formula` of the `accumulators`, as a vector.
    pub(super) fn apply(&mut self, formula: Element, accumulators: &[Value]) -> Value {
        let lanes = self.vector.lanes;
        self.printer.scoped(|printer| {
            printer.bind_accumulators(accumulators);
            let value = printer.element(formula);
            printer.code.splat(value, lanes)
        })
    }

    /// `element` with `variable` going through the lanes from `start`.
    pub(super) fn in_lanes(&self, element: Element, variable: Variable, start: SymInt) -> Element {
        element.substitute(&[variable], Dims::from([start + self.lane.index()]))
    }

    /// As [`apply`](Self::apply) in the first `count` lanes, and `fill` in the others.
    pub(super) fn apply_partly(
        &mut self,
        formula: Element,
        accumulators: &[Value],
        count: SymInt,
        fill: f64,
    ) -> Value {
        let fill = self.filled(fill);
        self.printer
            .partial(self.vector.lanes, count, |printer, mask| {
                printer.bind_accumulators(accumulators);
                let value = printer.element(formula);
                printer.code.select(mask, value, fill)
            })
    }

    /// The vector at `position` along the static `variable`, with zeros beyond its end.
    pub(super) fn operand(&mut self, element: Element, variable: Variable, position: i64) -> Value {
        let (lanes, start) = (self.blocking.lanes, position * self.blocking.lanes);
        let (element, rest) = (
            self.in_lanes(element, variable, start.into()),
            variable.extent - start,
        );
        match rest {
            _ if rest.is_at_most(0) => self.filled(0.0),
            _ if rest.is_at_least(lanes) => self.apply(element, &[]),
            _ => self.apply_partly(element, &[], rest, 0.0),
        }
    }

    /// Asks for one of some `shares` of what `element` reads along `variable`, if that is one run.
    pub(super) fn prefetch(
        &mut self,
        element: Element,
        variable: Variable,
        [share, shares]: [usize; 2],
    ) {
        let (&[load], Some(count)) = (&element.uses().loads[..], variable.extent.as_constant())
        else {
            return;
        };
        let (stride, start) = load.index[0].split(Atom::Variable(variable));
        if stride.is(1) && !mentions(start, variable) {
            let Printer { code, memory } = &mut self.printer;
            let start = memory.pointer(code, memory.pointers[&load.tensor], start, load.dtype);
            for byte in (0..count * load.dtype.size() as i64)
                .step_by(64)
                .skip(share)
                .step_by(shares)
            {
                let line = code.advance_by(start, byte, U8);
                code.prefetch(line, 3);
            }
        }
    }

    pub(super) fn at_row(&self, element: Element, row: SymInt) -> Element {
        element.substitute(&[self.attention.row], [row].into())
    }

    pub(super) fn at_key(&self, element: Element, key: SymInt) -> Element {
        element.substitute(&[self.attention.key], [key].into())
    }
}
