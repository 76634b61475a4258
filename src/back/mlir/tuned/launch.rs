//! Calls kernels, alone or as a group, and keeps one copy of each distinct function.

use indexmap::IndexSet;
use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use super::form::Form;
use super::function::{Function, NAME, Parameters};
use super::kernel;
use super::memory::Memory;
use super::offsets::{self, Offsets};
use super::printer::Printer;
use super::profile::{self, Meter, Table};
use crate::back::llvm::Effort;
use crate::back::mlir::program::{Lowering, Unit};
use crate::back::mlir::scalar::{Code, Style};
use crate::back::schedule::{Attention, Buffer, Buffers, Kernel, Place, Settings, Strategy};
use crate::loops::{Atom, Element, SymInt, Symbol, Uses, Variable};

/// Work that takes fewer cycles than this is not worth waking another thread for.
const PARALLEL_CYCLES: i64 = 6000;

const SIGNATURE: &str = "(!llvm.ptr, i64, i64, i64)";

pub(super) struct Launcher<'a> {
    pub buffers: &'a Buffers,
    pub settings: Settings,
    /// The text of each function, whose position gives its name.
    pub functions: &'a mut IndexSet<String>,
    pub units: &'a mut Vec<Unit>,
    /// The number and the tasks of each kernel so far, so that one that repeats is not printed again.
    pub printed: FxHashMap<Form, (usize, SymInt)>,
    /// Where calls are timed, if they are.
    pub table: Option<Table>,
}

/// A function that has its name.
pub(super) struct Callee {
    pub number: usize,
    pub parameters: Parameters,
    offsets: Offsets,
    tasks: SymInt,
    is_heavy: Element,
    meter: Option<Meter>,
}

/// The bytes that one thread's copy of a scratch buffer takes: whole cache lines, and one between.
pub(super) fn scratch_bytes(buffer: &Buffer) -> SymInt {
    ((buffer.strides().1 * buffer.dtype.size()).ceil_div(64) + 1) * 64
}

impl Launcher<'_> {
    pub(super) fn declarations(&self, callees: impl IntoIterator<Item = usize>) -> String {
        let numbers: IndexSet<usize> = callees.into_iter().collect();
        let kernels = numbers
            .iter()
            .map(|number| format!("llvm.func @kernel_{number}{SIGNATURE}\n"));
        let clocks = self
            .table
            .as_ref()
            .map(|_| profile::DECLARATIONS.to_owned());
        kernels.chain(clocks).collect()
    }

    /// The function's number, and its tasks.
    fn name(&mut self, function: Function, effort: Effort) -> (usize, SymInt) {
        let (number, is_new) = self.functions.insert_full(function.text);
        if is_new {
            self.units.push(Unit {
                text: self.functions[number].replace(NAME, &format!("@kernel_{number}")),
                lowering: Lowering::Pointers,
                effort,
            });
        }
        (number, function.tasks)
    }

    /// As [`name`](Self::name), but `print` runs only for a new `form`.
    fn recall(
        &mut self,
        form: Form,
        effort: Effort,
        print: impl FnOnce() -> Function,
    ) -> (usize, SymInt) {
        self.printed.get(&form).copied().unwrap_or_else(|| {
            let named = self.name(print(), effort);
            self.printed.insert(form, named);
            named
        })
    }

    pub(super) fn kernel(&mut self, kernel: &Kernel) -> Callee {
        // In sixteenths of a cycle for each vector of points.
        let cost = match kernel.strategy {
            Strategy::Tile(tile)
                if tile.rows > 1 && !kernel.fold.axes[kernel.fold.axes.len() - 2].extent.is(1) =>
            {
                8
            }
            Strategy::Tile(_) => 32,
            _ => 8 * Uses::of(kernel.elements()).elements.len().max(1) as i64,
        };
        let is_heavy = kernel
            .points()
            .greater(PARALLEL_CYCLES * 16 * self.settings.lanes() / cost);
        let meter = self.table.as_mut().map(|table| table.kernel(kernel));
        let (ref kernel, offsets) = offsets::taken_out(kernel);
        let (parameters, settings) = (Parameters::of(kernel), self.settings);
        let form = Form::of(kernel, &parameters);
        let (number, tasks) = self.recall(form, effort(kernel), || kernel::emit(kernel, settings));
        Callee {
            number,
            parameters,
            offsets,
            tasks,
            is_heavy,
            meter,
        }
    }

    pub(super) fn attention(&mut self, printer: &mut Printer, attention: &Attention) -> Callee {
        let parameters = Parameters::of_attention(attention);
        let form = Form::of_attention(attention, &parameters);
        let bytes = scratch_bytes(&self.buffers[attention.scratch]);
        let (number, tasks) =
            self.recall(form, Effort::Scheduled, || kernel::attend(attention, bytes));
        Callee {
            number,
            parameters,
            offsets: Offsets::default(),
            tasks,
            is_heavy: (attention.most_products()).greater(PARALLEL_CYCLES * self.settings.lanes()),
            meter: (self.table.as_mut()).map(|table| table.attention(printer, attention)),
        }
    }

    /// A function whose tasks are the values of `counter`, each of which runs all of `body`.
    pub(super) fn group(&mut self, counter: Symbol, count: SymInt, body: &[Kernel]) -> Callee {
        let members: Vec<Callee> = body.iter().map(|kernel| self.kernel(kernel)).collect();
        let mut parameters = Parameters::default();
        for member in &members {
            parameters.buffers.extend(&member.parameters.buffers);
            parameters.symbols.extend(&member.parameters.symbols);
        }
        parameters
            .buffers
            .extend(self.table.as_ref().map(|table| table.buffer));
        let is_scratch = |buffer: &&Buffer| matches!(buffer.place, Place::Scratch);
        let scratch = parameters
            .buffers
            .iter()
            .map(|&buffer| &self.buffers[buffer])
            .filter(is_scratch);
        parameters
            .symbols
            .extend(Uses::of(scratch.map(|buffer| scratch_bytes(buffer).into())).symbols);
        parameters.symbols.shift_remove(&counter);

        let mut printer = Printer {
            code: Code::new(Style::Kernel),
            memory: Memory::default(),
        };
        printer
            .code
            .line(self.declarations(members.iter().map(|member| member.number)));
        let (pointers, integers, [begin, end, thread]) = parameters.open(&mut printer.code);
        let words = printer.code.words(
            members
                .iter()
                .map(|member| member.parameters.len())
                .max()
                .unwrap_or(0),
        );
        for (&symbol, value) in parameters.symbols.iter().zip(integers) {
            printer.code.bind_atom(Atom::Symbol(symbol), value);
        }
        for (&buffer, mut pointer) in parameters.buffers.iter().zip(pointers) {
            if is_scratch(&&self.buffers[buffer]) {
                let bytes = printer.index(scratch_bytes(&self.buffers[buffer]));
                let offset = printer.code.simple("arith.muli", bytes, thread);
                pointer = printer.code.advance(pointer, offset, DType::U8);
            }
            printer.memory.pointers.insert(buffer, pointer);
        }
        let task = Variable {
            number: 0,
            extent: counter.max.saturating_add(2).into(),
        };
        printer.each(task, [begin, end], |printer| {
            let value = printer.index(task.index());
            printer.code.bind_atom(Atom::Symbol(counter), value);
            members
                .iter()
                .for_each(|member| member.call(printer, &words.to_string(), false));
        });
        printer.code.line("llvm.return");
        printer.code.close("}");
        let function = Function {
            text: printer.code.finish(),
            tasks: count,
        };
        // It only calls its members.
        let (number, tasks) = self.name(function, Effort::Minimal);
        Callee {
            number,
            parameters,
            offsets: Offsets::default(),
            tasks,
            is_heavy: true.into(),
            meter: self.table.as_mut().map(|table| table.group(body.len())),
        }
    }
}

fn effort(kernel: &Kernel) -> Effort {
    /// A kernel with no more points than this runs too briefly to be worth optimising.
    const TRIVIAL_POINTS: i64 = 1;
    /// With so many results for each trip, a loop's own work hardly counts.
    const MANY_STORES: usize = 4;
    let is_unrolled = match kernel.strategy {
        Strategy::Tile(tile) => tile.words.is_none(),
        _ => kernel.stores.len() >= MANY_STORES,
    };
    match () {
        () if kernel.points().is_at_most(TRIVIAL_POINTS) => Effort::Minimal,
        () if is_unrolled => Effort::Unrolled,
        () => Effort::Scheduled,
    }
}

impl Callee {
    /// Whether the tasks are worth sharing among threads.
    pub(super) fn shares(&self) -> Element {
        self.is_heavy & self.tasks.greater(1)
    }

    /// Fills the argument block `words` and runs every task, on the pool if `may_share` and it pays.
    pub(super) fn call(&self, printer: &mut Printer, words: &str, may_share: bool) {
        match self.meter {
            Some(meter) => meter.around(printer, |printer| self.run(printer, words, may_share)),
            None => self.run(printer, words, may_share),
        }
    }

    fn run(&self, printer: &mut Printer, words: &str, may_share: bool) {
        let Parameters { buffers, symbols } = &self.parameters;
        for (position, buffer) in buffers.iter().enumerate() {
            let word = printer.code.word(words, position);
            let offset = self.offsets.get(buffer).copied().unwrap_or(0);
            let pointer =
                (printer.code).advance_by(printer.memory.pointers[buffer], offset, DType::U8);
            printer.code.store_pointer(pointer, word);
        }
        for (position, &symbol) in symbols.iter().enumerate() {
            let (value, word) = (
                printer.index(symbol),
                printer.code.word(words, buffers.len() + position),
            );
            printer.code.store_number(value, word);
        }
        let (number, zero, tasks) = (self.number, printer.index(0), printer.index(self.tasks));
        let shares = self.shares() & may_share;
        printer.only_if(shares, |printer| {
            (self.meter.iter()).for_each(|meter| meter.count_shared(printer, tasks));
            let function = printer.code.assign(format_args!(
                "llvm.mlir.addressof @kernel_{number} : !llvm.ptr"
            ));
            let types = "(!llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> ()";
            printer.code.line(format_args!(
                "func.call @opsmith_parallel_for(%context, {function}, {words}, {tasks}) : {types}"
            ));
        });
        printer.only_if(!shares, |printer| {
            printer.code.line(format_args!(
                "llvm.call @kernel_{number}({words}, {zero}, {tasks}, {zero}) : {SIGNATURE} -> ()"
            ));
        });
    }
}
