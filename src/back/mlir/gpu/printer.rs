//! The loops, branches and memory accesses that GPU kernels are made of.

use cranelift_entity::EntityRef;
use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use crate::back::mlir::scalar::{Code, Loader, Name, Type, Value, list};
use crate::back::schedule::Store;
use crate::back::schedule::gpu::{Arithmetic, stored_as};
use crate::loops::{Atom, Element, Load, SymInt, TensorId, Variable};

/// The type of a buffer in device memory.
pub(super) fn buffer_type(dtype: DType) -> String {
    format!("memref<?x{}>", Type::from(stored_as(dtype)))
}

/// The name and the type of each memref.
#[derive(Default)]
pub(super) struct Memory(pub FxHashMap<TensorId, (Name, String)>);

impl Memory {
    /// An element as `memref.load` and `memref.store` spell it.
    fn place(&self, code: &mut Code, buffer: TensorId, position: Value) -> String {
        let position = code.shared(format!("arith.index_cast {position} : i64 to index"));
        let (name, ty) = &self.0[&buffer];
        format!("{name}[{position}] : {ty}")
    }
}

impl Loader for Memory {
    fn load(&mut self, code: &mut Code, load: Load) -> Value {
        let position = code.index(load.index[0], self);
        let (place, value) = (
            self.place(code, load.tensor, position),
            code.fresh(load.dtype),
        );
        code.line(format_args!("{value} = memref.load {place}"));
        value
    }
}

pub(super) struct Printer {
    pub code: Code,
    pub memory: Memory,
    pub arithmetic: Arithmetic,
    /// The name and the type of each array in shared memory.
    pub shared: Vec<(Name, String)>,
    /// How many variables [`variable`](Self::variable) has made.
    pub variables: u32,
}

impl Printer {
    pub(super) fn element(&mut self, element: impl Into<Element>) -> Value {
        let element = self.arithmetic.expand(element.into());
        self.code.element(element, &mut self.memory)
    }

    /// A variable that the kernel does not have.
    pub(super) fn variable(&mut self, extent: impl Into<SymInt>) -> Variable {
        self.variables += 1;
        Variable {
            number: u32::MAX - self.variables,
            extent: extent.into(),
        }
    }

    pub(super) fn bind(&mut self, variable: Variable, index: SymInt) {
        let value = self.element(index);
        self.code.bind_atom(Atom::Variable(variable), value);
    }

    /// A new variable for `index`, which must be below `extent`.
    pub(super) fn define(&mut self, index: SymInt, extent: impl Into<SymInt>) -> SymInt {
        let variable = self.variable(extent);
        self.bind(variable, index);
        variable.index()
    }

    /// Runs `work` with these accumulators, and forgets afterwards what it loaded and computed.
    pub(super) fn with<T>(&mut self, running: &[Value], work: impl FnOnce(&mut Self) -> T) -> T {
        self.code.enter_scope();
        for (position, &value) in running.iter().enumerate() {
            let accumulator = Element::accumulator(value.ty.dtype, position);
            self.code.bind_element(accumulator, value);
        }
        let result = work(self);
        self.code.leave_scope();
        result
    }

    /// The values of `elements`, given these accumulators.
    pub(super) fn evaluate(&mut self, running: &[Value], elements: &[Element]) -> Vec<Value> {
        self.with(running, |printer| {
            elements.iter().map(|&each| printer.element(each)).collect()
        })
    }

    /// An array of which each workgroup has its own.
    pub(super) fn share(&mut self, dtype: DType, length: i64) -> TensorId {
        let array = TensorId::new(u32::MAX as usize - 1 - self.shared.len());
        let declared = (
            self.code.name(),
            format!("memref<{length}x{}, 3>", Type::from(dtype)),
        );
        self.memory.0.insert(array, declared.clone());
        self.shared.push(declared);
        array
    }

    pub(super) fn barrier(&mut self) {
        self.code.line("gpu.barrier");
    }

    pub(super) fn write(&mut self, buffer: TensorId, position: SymInt, value: Element) {
        let (value, position) = (self.element(value), self.element(position));
        let value = self.code.cast(value, stored_as(value.ty.dtype));
        let place = self.memory.place(&mut self.code, buffer, position);
        self.code
            .line(format_args!("memref.store {value}, {place}"));
    }

    pub(super) fn stores(&mut self, running: &[Value], stores: &[Store]) {
        for store in stores {
            self.with(running, |printer| {
                printer.only_if(store.condition, |printer| {
                    printer.write(store.buffer, store.index[0], store.value);
                });
            });
        }
    }

    pub(super) fn only_if(&mut self, condition: Element, body: impl FnOnce(&mut Self)) {
        self.update_if(condition, &[], |printer| {
            body(printer);
            Vec::new()
        });
    }

    /// What `body` gives if `condition` holds, else `values`.
    pub(super) fn update_if(
        &mut self,
        condition: Element,
        values: &[Value],
        body: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        match condition.as_bool() {
            Some(true) => return self.with(&[], body),
            Some(false) => return values.to_vec(),
            None => {}
        }
        let condition = self.element(condition);
        let results = self.open(values, |arrow| format!("scf.if {condition}{arrow}"));
        let changed = body(self);
        if !values.is_empty() {
            self.hand_on(&changed);
            self.code.reopen("} else {");
            self.hand_on(values);
        }
        self.code.close("}");
        results
    }

    /// A loop of `variable` from `first` in strides of `stride`, which hands `carried` along.
    pub(super) fn repeat(
        &mut self,
        variable: Variable,
        (first, stride): (SymInt, i64),
        carried: &[Value],
        body: impl FnOnce(&mut Self, Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        // In MLIR's SPIR-V the results of a loop that makes no trip are undefined.
        self.update_if(first.less(variable.extent), carried, |printer| {
            let [first, end, stride] =
                [first, variable.extent, stride.into()].map(|bound| printer.element(bound));
            let counter = printer.code.fresh(DType::I64);
            let inner = printer.like(carried);
            let pairs = inner.iter().zip(carried).map(|(a, b)| format!("{a} = {b}"));
            let range = format!("scf.for {counter} = {first} to {end} step {stride}");
            let results = printer.open(carried, |arrow| match carried {
                [] => format!("{range} : i64"),
                _ => format!("{range} iter_args({}){arrow} : i64", list(pairs)),
            });
            printer.code.bind_atom(Atom::Variable(variable), counter);
            let next = body(printer, inner);
            printer.hand_on(&next);
            printer.code.close("}");
            results
        })
    }

    fn like(&mut self, values: &[Value]) -> Vec<Value> {
        values
            .iter()
            .map(|value| self.code.fresh(value.ty))
            .collect()
    }

    /// Opens an op whose results are like `values`. `header` gets the arrow with their types.
    fn open(&mut self, values: &[Value], header: impl FnOnce(&str) -> String) -> Vec<Value> {
        let (results, types) = (self.like(values), list(values.iter().map(|value| value.ty)));
        self.code.open(match values {
            [] => header("") + " {",
            _ => format!(
                "{} = {} {{",
                list(&results),
                header(&format!(" -> ({types})"))
            ),
        });
        results
    }

    fn hand_on(&mut self, values: &[Value]) {
        if !values.is_empty() {
            let types = list(values.iter().map(|value| value.ty));
            self.code
                .line(format_args!("scf.yield {} : {types}", list(values)));
        }
    }
}
