//! The expressions, loops and branches that GPU kernels are made of.

use indexmap::IndexMap;
use opsmith_runtime::DType;
use rustc_hash::FxHashSet;

use super::memory::{Array, Memory};
use crate::back::mlir::scalar::{Code, Value, list};
use crate::back::schedule::gpu::{RUN_BYTES, Settings, is_run};
use crate::back::schedule::{Kernel, Store};
use crate::loops::{Atom, Element, Kind, Load, Rewriter, SymInt, Variable};

pub(super) struct Printer {
    pub code: Code,
    pub memory: Memory,
    pub settings: Settings,
    /// Which of its workgroup's threads this is.
    pub thread: SymInt,
    /// How many variables [`variable`](Self::variable) has made.
    pub variables: u32,
}

/// `kernel` at each of `width` values of `variable` from `first` on. The copies number their
/// `accumulators`, which are given by their dtypes, one after another.
pub(super) fn spread(
    kernel: &Kernel,
    variable: Variable,
    (first, width): (SymInt, i64),
    accumulators: &[DType],
) -> Vec<Kernel> {
    let copy = |lane: usize| {
        let mut rewriter = Rewriter::new().with_variables(&[variable], [first + lane].into());
        for (position, &dtype) in accumulators.iter().enumerate() {
            let own = Element::accumulator(dtype, lane * accumulators.len() + position);
            rewriter = rewriter.with_element(Element::accumulator(dtype, position), own);
        }
        let mut copy = kernel.clone();
        copy.rewrite(rewriter);
        copy
    };
    (0..width as usize).map(copy).collect()
}

/// Cuts places that are in order into the longest runs that one access can take.
fn runs(mut places: &[Load]) -> impl Iterator<Item = &[Load]> {
    std::iter::from_fn(move || {
        let longest = RUN_BYTES as usize / places.first()?.dtype.size();
        let mut lengths = (0..=longest.ilog2()).rev().map(|power| 1 << power);
        let length = lengths.find(|&length| places.get(..length).is_some_and(is_run))?;
        places.split_off(..length)
    })
}

impl Printer {
    pub(super) fn element(&mut self, element: impl Into<Element>) -> Value {
        self.elements(&[element.into()])[0]
    }

    /// Prints expressions side by side, so that they share branches and load neighbours together.
    pub(super) fn elements(&mut self, elements: &[Element]) -> Vec<Value> {
        self.primitives(&self.settings.arithmetic.expand(elements))
    }

    fn primitives(&mut self, elements: &[Element]) -> Vec<Value> {
        let mut frontier = Frontier::default();
        (elements.iter()).for_each(|&element| frontier.visit(&self.code, element));
        for mut loads in frontier.loads.into_values() {
            loads.sort_by_key(|load| load.index[0].offset());
            for run in runs(&loads).filter(|run| run.len() > 1) {
                let values = self.read(run[0].into(), run[0].index[0], run.len() as i64);
                for (load, value) in run.iter().zip(values) {
                    self.code.bind_element(load.element(), value);
                }
            }
        }
        for (condition, guards) in frontier.guards {
            let choices = |position: usize| -> Vec<Element> {
                let choice = |guard: &Element| guard.operands().nth(position);
                guards.iter().filter_map(choice).collect()
            };
            let otherwise = self.primitives(&choices(2));
            let condition = self.code.element(condition, &mut self.memory);
            let values = self.branch(condition, &otherwise, |it| it.primitives(&choices(1)));
            for (&guard, value) in guards.iter().zip(values) {
                self.code.bind_element(guard, value);
            }
        }
        let print = |&element| self.code.element(element, &mut self.memory);
        elements.iter().map(print).collect()
    }

    pub(super) fn read(&mut self, array: Array, position: SymInt, count: i64) -> Vec<Value> {
        self.memory.read(&mut self.code, array, position, count)
    }

    pub(super) fn write(&mut self, array: Array, position: SymInt, values: &[Value]) {
        self.memory.write(&mut self.code, array, position, values);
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
        let value = self.code.index(index, &mut self.memory);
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
        self.with(running, |printer| printer.elements(elements))
    }

    /// What `formula` makes of `values`, which it gets as elements.
    pub(super) fn compute<const N: usize>(
        &mut self,
        values: [Value; N],
        formula: impl FnOnce([Element; N]) -> Element,
    ) -> Value {
        let operands = std::array::from_fn(|it| Element::accumulator(values[it].ty.dtype, it));
        self.evaluate(&values, &[formula(operands)])[0]
    }

    pub(super) fn zeros(&mut self, dtype: DType, count: usize) -> Vec<Value> {
        vec![self.element(Element::zero(dtype)); count]
    }

    pub(super) fn barrier(&mut self) {
        self.code.line("gpu.barrier");
    }

    /// Calls one of LLVM's functions for NVIDIA's GPUs.
    pub(super) fn intrinsic(&mut self, name: &str, operands: &[Value], dtype: DType) -> Value {
        let (values, types) = (list(operands), list(operands.iter().map(|it| it.ty)));
        let result = self.code.fresh(dtype);
        self.code.line(format_args!(
            "{result} = llvm.call_intrinsic \"llvm.nvvm.{name}\"({values}) : ({types}) -> {}",
            result.ty
        ));
        result
    }

    /// Runs the stores of `copies`, which are one kernel at independent points.
    pub(super) fn stores(&mut self, running: &[Value], copies: &[Kernel]) {
        for position in 0..copies[0].stores.len() {
            let stores: Vec<Store> = copies.iter().map(|it| it.stores[position]).collect();
            for alike in stores.chunk_by(|a, b| a.condition == b.condition) {
                self.with(running, |printer| {
                    printer.only_if(alike[0].condition, |printer| printer.store(alike));
                });
            }
        }
    }

    fn store(&mut self, stores: &[Store]) {
        let values: Vec<_> = stores.iter().map(|store| store.value).collect();
        let places: Vec<_> = stores.iter().map(|store| store.index[0].into()).collect();
        let places = self.settings.arithmetic.expand(&places);
        let target = |(store, place): (&Store, Element)| Load {
            index: [place.to_index()].into(),
            ..store.target()
        };
        let targets: Vec<_> = stores.iter().zip(places).map(target).collect();
        let values = self.elements(&values);
        let mut rest = &values[..];
        for run in runs(&targets) {
            let own = rest
                .split_off(..run.len())
                .expect("each target has a value");
            self.write(run[0].into(), run[0].index[0], own);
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
            Some(true) => self.with(&[], body),
            Some(false) => values.to_vec(),
            None => {
                let condition = self.element(condition);
                self.branch(condition, values, body)
            }
        }
    }

    pub(super) fn branch(
        &mut self,
        condition: Value,
        values: &[Value],
        body: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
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

    /// A loop of `variable` that hands `carried` along. PTX gets up to `copies` of its body.
    pub(super) fn repeat(
        &mut self,
        variable: Variable,
        copies: i64,
        carried: &[Value],
        body: impl FnOnce(&mut Self, Vec<Value>) -> Vec<Value>,
    ) -> Vec<Value> {
        let extent = variable.extent;
        if extent.is(1) {
            return self.with(&[], |printer| body(printer, carried.to_vec()));
        }
        let unrolling = match copies {
            _ if !self.settings.is_ptx() => None,
            1 => Some("disable = true".to_owned()),
            _ if extent.as_constant().is_some_and(|it| it <= copies) => {
                Some("full = true".to_owned())
            }
            _ => Some(format!("count = {} : i32", copies.min(4))),
        };
        let is_narrow = self.settings.is_ptx() && extent.is_at_most(i32::MAX);
        let dtype = if is_narrow { DType::I32 } else { DType::I64 };
        // In MLIR's SPIR-V the results of a loop that makes no trip are undefined.
        self.update_if(extent.greater(0), carried, |printer| {
            let [first, end, stride] = [0.into(), extent, 1.into()]
                .map(|bound: SymInt| printer.element(Element::from(bound).to(dtype)));
            let (counter, inner) = (printer.code.fresh(dtype), printer.like(carried));
            let pairs = inner.iter().zip(carried).map(|(a, b)| format!("{a} = {b}"));
            let range = format!("scf.for {counter} = {first} to {end} step {stride}");
            let results = printer.open(carried, |arrow| match carried {
                [] => format!("{range} : {}", counter.ty),
                _ => format!("{range} iter_args({}){arrow} : {}", list(pairs), counter.ty),
            });
            let counter = printer.code.cast(counter, DType::I64);
            printer.code.bind_atom(Atom::Variable(variable), counter);
            let next = body(printer, inner);
            printer.hand_on(&next);
            printer.code.close(match unrolling {
                Some(how) => {
                    format!("}} {{loop_annotation = #llvm.loop_annotation<unroll = <{how}>>}}")
                }
                None => "}".to_owned(),
            });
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

/// What some expressions load whatever happens, and their outermost guards.
#[derive(Default)]
struct Frontier {
    seen: FxHashSet<Element>,
    /// By their buffer, and their address without its constant part.
    loads: IndexMap<Load, Vec<Load>>,
    /// By their condition.
    guards: IndexMap<Element, Vec<Element>>,
}

impl Frontier {
    fn visit(&mut self, code: &Code, element: Element) {
        if !self.seen.insert(element) || code.knows(element) {
            return;
        }
        if let Some(load) = element.as_load() {
            let index = [load.index[0] - load.index[0].offset()].into();
            self.loads
                .entry(Load { index, ..load })
                .or_default()
                .push(load);
        } else if let Kind::Guard(condition, _, otherwise) = element.kind() {
            self.visit(code, condition);
            self.visit(code, otherwise);
            self.guards.entry(condition).or_default().push(element);
        } else {
            element.operands().for_each(|it| self.visit(code, it));
        }
    }
}
