//! The loops and branches that every kind of kernel is made of.

use opsmith_runtime::DType;

use super::memory::Memory;
use crate::back::mlir::scalar::{Code, Value, list};
use crate::loops::{Atom, Dims, Element, Predicate, SymInt, TensorId, Variable};

/// A loop that carries so many values has no register to spare, and needs all of LLVM's care.
const MANY_SUMS: usize = 8;

/// The state of printing one function.
pub(super) struct Printer {
    pub code: Code,
    pub memory: Memory,
}

impl Printer {
    pub(super) fn index(&mut self, index: impl Into<SymInt>) -> Value {
        self.code.index(index.into(), &mut self.memory)
    }

    pub(super) fn element(&mut self, element: Element) -> Value {
        self.code.element(element, &mut self.memory)
    }

    /// Forgets afterwards what `work` bound and computed.
    pub(super) fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.code.enter_scope();
        let result = work(self);
        self.code.leave_scope();
        result
    }

    /// An integer, in a form that LLVM cannot see through.
    ///
    /// Its search for the best way to step a loop's addresses would take half of the compile time,
    /// and gains nothing in most loops. It passes over those whose counter is hidden.
    pub(super) fn hidden(&mut self, value: Value) -> Value {
        let nothing = format!(r#"llvm.inline_asm "", "=r,0" {value} : (i64) -> i64"#);
        self.code.pure(DType::I64, nothing)
    }

    /// Gives `variable` the value of `index`.
    pub(super) fn bind(&mut self, variable: Variable, index: impl Into<SymInt>) {
        let value = self.index(index);
        self.code.bind_atom(Atom::Variable(variable), value);
    }

    pub(super) fn bind_accumulators(&mut self, values: &[Value]) {
        for (position, &value) in values.iter().enumerate() {
            self.code
                .bind_element(Element::accumulator(value.ty.dtype, position), value);
        }
    }

    /// A loop of `variable` over `begin..end` that hands `carried` from trip to trip.
    pub(super) fn repeat(
        &mut self,
        variable: Variable,
        [begin, end]: [Value; 2],
        carried: &[Value],
        body: impl FnOnce(&mut Self, Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        // LLVM would hoist the whole body out of a loop of one trip, and then spill it.
        if variable.extent.is(1) {
            let runs = self.code.compare(Predicate::Less, begin, end);
            return self.branch(runs, carried, |printer| {
                printer.bind(variable, 0);
                body(printer, carried.to_vec())
            });
        }
        let [inner, results] = self.open_loop(variable, [begin, end], carried);
        let next = body(self, inner);
        self.close_loop(&next);
        results
    }

    /// Starts such a loop. Gives the carried values as its body sees them, and as they end up.
    pub(super) fn open_loop(
        &mut self,
        variable: Variable,
        [begin, end]: [Value; 2],
        carried: &[Value],
    ) -> [Vec<Value>; 2] {
        let (one, counter) = (self.index(1), self.code.fresh(DType::I64));
        let [inner, results]: [Vec<Value>; 2] = [(); 2].map(|()| {
            carried
                .iter()
                .map(|value| self.code.fresh(value.ty))
                .collect()
        });
        let (range, types) = (
            format!("scf.for {counter} = {begin} to {end} step {one}"),
            list(carried.iter().map(|value| value.ty)),
        );
        if carried.is_empty() {
            self.code.open(format_args!("{range} : i64 {{"));
        } else {
            let pairs = list(
                inner
                    .iter()
                    .zip(carried)
                    .map(|(inner, outer)| format!("{inner} = {outer}")),
            );
            self.code.open(format_args!(
                "{} = {range} iter_args({pairs}) -> ({types}) : i64 {{",
                list(&results)
            ));
        }
        let counter = match carried.len() < MANY_SUMS {
            true => self.hidden(counter),
            false => counter,
        };
        self.code.bind_atom(Atom::Variable(variable), counter);
        self.memory.loops.push(variable);
        [inner, results]
    }

    pub(super) fn close_loop(&mut self, next: &[Value]) {
        self.memory.loops.pop();
        self.yield_values(next);
        self.code.close("}");
    }

    /// As [`repeat`](Self::repeat), over all of `variable`.
    pub(super) fn repeat_all(
        &mut self,
        variable: Variable,
        carried: &[Value],
        body: impl FnOnce(&mut Self, Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        let range = [self.index(0), self.index(variable.extent)];
        self.repeat(variable, range, carried, body)
    }

    /// As [`repeat_all`](Self::repeat_all), in a loop for each of `variables`.
    pub(super) fn repeat_nest(
        &mut self,
        variables: &[Variable],
        carried: Vec<Value>,
        body: &dyn Fn(&mut Self, Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        let Some((&outer, inner)) = variables.split_first() else {
            return body(self, carried);
        };
        self.repeat_all(outer, &carried, |printer, running| {
            printer.repeat_nest(inner, running, body)
        })
    }

    /// A loop that carries nothing.
    pub(super) fn each(
        &mut self,
        variable: Variable,
        range: [Value; 2],
        body: impl FnOnce(&mut Self),
    ) {
        self.repeat(variable, range, &[], |printer, none| {
            body(printer);
            none
        });
    }

    /// What `body` makes of `values` if `condition` holds, else `values`.
    pub(super) fn when(
        &mut self,
        condition: Element,
        values: &[Value],
        body: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        match condition.as_bool() {
            Some(true) => return self.scoped(body),
            Some(false) => return values.to_vec(),
            None => {}
        }
        let condition = self.element(condition);
        self.branch(condition, values, body)
    }

    /// As [`when`](Self::when), for a condition that is already printed.
    pub(super) fn branch(
        &mut self,
        condition: Value,
        values: &[Value],
        body: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let results: Vec<Value> = values
            .iter()
            .map(|value| self.code.fresh(value.ty))
            .collect();
        let assigned = if values.is_empty() {
            String::new()
        } else {
            format!("{} = ", list(&results))
        };
        self.code.open(format_args!(
            "{assigned}scf.if {condition} -> ({}) {{",
            list(values.iter().map(|value| value.ty))
        ));
        let changed = body(self);
        self.yield_values(&changed);
        self.code.reopen("} else {");
        self.yield_values(values);
        self.code.close("}");
        results
    }

    /// A branch that gives nothing back.
    pub(super) fn only_if(&mut self, condition: Element, body: impl FnOnce(&mut Self)) {
        self.when(condition, &[], |printer| {
            body(printer);
            Vec::new()
        });
    }

    fn yield_values(&mut self, values: &[Value]) {
        if !values.is_empty() {
            self.code.line(format_args!(
                "scf.yield {} : {}",
                list(values),
                list(values.iter().map(|value| value.ty))
            ));
        }
    }

    /// A buffer of `count` elements on the stack. It must be made outside every loop.
    pub(super) fn stack_buffer(&mut self, count: i64, dtype: DType) -> TensorId {
        let buffer = TensorId::from_u32(u32::MAX - 1 - self.memory.pointers.len() as u32);
        self.memory
            .pointers
            .insert(buffer, self.code.stack(count, dtype));
        buffer
    }

    /// The variable that counts the points of `variables` as tasks.
    pub(super) fn task(variables: &[Variable]) -> Variable {
        Variable {
            number: u32::MAX,
            extent: Dims::of_extents(variables).product(),
        }
    }

    /// Runs `body` for the tasks in `range`, which are the points of `variables` in row-major order.
    pub(super) fn each_task(
        &mut self,
        variables: &[Variable],
        range: [Value; 2],
        is_reversed: Element,
        body: impl FnOnce(&mut Self),
    ) -> SymInt {
        let (extents, task) = (Dims::of_extents(variables), Self::task(variables));
        self.each(task, range, |printer| {
            if is_reversed.as_bool() != Some(false) {
                let [forward, next] = [0, 1].map(|ahead| printer.index(task.index() + ahead));
                let (is_reversed, code) = (printer.element(is_reversed), &mut printer.code);
                let ends = code.simple("arith.addi", range[0], range[1]);
                let backward = code.simple("arith.subi", ends, next);
                let value = code.select(is_reversed, backward, forward);
                printer.code.bind_atom(Atom::Variable(task), value);
            }
            for (&variable, index) in variables.iter().zip(extents.unflatten(task.index())) {
                printer.bind(variable, index);
            }
            printer.memory.loops.extend(variables);
            body(printer);
            printer
                .memory
                .loops
                .truncate(printer.memory.loops.len() - variables.len());
        });
        task.extent
    }

    /// Makes `lane` count the lanes of every vector from here on.
    pub(super) fn vectorise(&mut self, lane: Variable, lanes: usize) {
        let numbers = self.code.lane_numbers(lanes);
        self.code.bind_atom(Atom::Variable(lane), numbers);
        self.memory.lane = Some(lane);
    }

    /// Runs `body` with only the first `count` lanes loading and storing. `count` is at least one.
    pub(super) fn partial<T>(
        &mut self,
        lanes: usize,
        count: SymInt,
        body: impl FnOnce(&mut Self, Value) -> T,
    ) -> T {
        self.memory.tail_count = count.as_constant();
        let (numbers, count) = (self.code.lane_numbers(lanes), self.index(count.min(lanes)));
        let [numbers, count] = [numbers, count].map(|value| self.code.cast(value, DType::I32));
        let mask = self.code.compare(Predicate::Less, numbers, count);
        (self.code.mask, self.memory.tail) = (Some(mask), Some(mask));
        let result = self.scoped(|printer| body(printer, mask));
        (self.code.mask, self.memory.tail) = (None, None);
        result
    }
}
