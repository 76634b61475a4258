//! The model's own function: reserves memory, checks, branches, loops and launches the kernels.

use indexmap::IndexSet;
use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use super::function::Parameters;
use super::launch::{Callee, Launcher, scratch_bytes};
use super::memory::Memory;
use super::printer::Printer;
use super::profile::{Row, Table};
use crate::back::llvm::Effort;
use crate::back::mlir::explain::noted_symbols;
use crate::back::mlir::program::{self, DECLARATIONS, Lowering, Messages, Needs, Program, Unit};
use crate::back::mlir::scalar::{Code, Name, Style, Value};
use crate::back::mlir::steps::{Host, is_countable};
use crate::back::mlir::weights::Weights;
use crate::back::schedule::{Place, Plan, Settings, Step};
use crate::loops::{Atom, Element, Graph, SymInt, Symbol, TensorId};

struct Body<'a> {
    printer: Printer,
    launcher: Launcher<'a>,
    messages: &'a mut Messages,
    needs: &'a mut Needs,
    noted: IndexSet<Symbol>,
    weights: &'a mut Weights,
    /// Where among those each constant is.
    positions: FxHashMap<TensorId, usize>,
    called: Vec<usize>,
    /// The argument block, and the most words that anything has put in it.
    words: (Name, usize),
}

/// Lowering a launch's branches moves all the rest of its block, so blocks are kept short.
const LAUNCHES_PER_BLOCK: usize = 32;

/// Stands for the size of the argument block until that is known.
const WORDS: &str = "?words";

pub(super) fn emit(
    program: &mut Program,
    name: &str,
    interface: Graph,
    plan: Plan,
    settings: Settings,
    table: Option<Table>,
) -> Vec<Row> {
    let mut code = Code::new(Style::Plain);
    code.open(program::Body::head(program.bodies.len()));
    let count = code.assign(format_args!("arith.constant {WORDS} : i64"));
    let words = code.assign(format_args!(
        "llvm.alloca {count} x i64 : (i64) -> !llvm.ptr"
    ));
    code.bind_symbols(&interface);
    let mut body = Body {
        printer: Printer {
            code,
            memory: Memory::default(),
        },
        launcher: Launcher {
            buffers: &plan.buffers,
            settings,
            functions: &mut program.kernels,
            units: &mut program.units,
            table: None,
        },
        messages: &mut program.messages,
        needs: &mut program.needs,
        noted: noted_symbols(&interface),
        weights: &mut program.weights,
        positions: FxHashMap::default(),
        called: Vec::new(),
        words: (words, 1),
    };
    if let Some(table) = table {
        body.reserve(table.buffer, 0);
        table.begin(&mut body.printer);
        body.launcher.table = Some(table);
    }
    body.block(&plan.steps);
    let mut code = body.printer.code;
    let success = code.integer(DType::I32, 0);
    code.line(format_args!("return {success} : i32"));
    let status = code.failed_block();
    code.line(format_args!("return {status} : i32"));
    code.close("}");

    let is_brief = !body.called.is_empty();
    let text = body.launcher.declarations(body.called)
        + DECLARATIONS
        + &code.finish().replacen(WORDS, &body.words.1.to_string(), 1);
    let rows = body.launcher.table.map(|table| table.rows);
    program.units.push(Unit {
        text,
        lowering: Lowering::Vector,
        effort: Effort::Minimal,
    });
    program.needs.halves |= interface.has_halves();
    program.bodies.push(program::Body {
        slots: plan.slots,
        in_place: plan.in_place,
        continued: plan.continued,
        is_brief,
        ..program::Body::new(name, interface)
    });
    rows.unwrap_or_default()
}

impl Host for Body<'_> {
    fn code(&mut self) -> &mut Code {
        &mut self.printer.code
    }

    fn scalar(&mut self, element: Element) -> Value {
        self.scoped(|body| {
            body.find(element.uses().loads.iter().map(|load| load.tensor));
            body.printer.element(element)
        })
    }

    fn check(&mut self, condition: Value, message: &str) {
        let status = self.messages.status(message);
        self.exit_unless(condition, status);
    }

    fn note(&mut self, symbol: Symbol, value: Value) {
        if let Some(position) = self.noted.get_index_of(&symbol) {
            let address = self.printer.code.word("%symbols", position);
            self.printer.code.store_number(value, address);
        }
    }

    fn act(&mut self, step: &Step) {
        match step {
            Step::Reserve { buffer, slot } => self.reserve(*buffer, *slot),
            Step::Run(kernel) if kernel.fold.axes.iter().any(|axis| axis.extent.is(0)) => {}
            Step::Run(kernel) => {
                let callee = self.launcher.kernel(kernel);
                self.launch(&callee);
            }
            Step::Attend(attention) => self.scoped(|body| {
                body.find(attention.loads().iter().map(|load| load.tensor));
                let callee = body.launcher.attention(&mut body.printer, attention);
                body.launch(&callee);
            }),
            &Step::Compare { symbol, buffers } => {
                self.find(buffers.into_iter());
                let Printer { code, memory } = &mut self.printer;
                let [first, second] = buffers.map(|it| memory.pointers[&it]);
                let is_same = format!("llvm.icmp \"eq\" {first}, {second} : !llvm.ptr");
                let is_same = code.pure(DType::Bool, is_same);
                let value = code.cast(is_same, DType::I64);
                code.bind_atom(Atom::Symbol(symbol), value);
            }
            Step::Parallel {
                counter,
                count,
                body,
            } => {
                let callee = self.launcher.group(*counter, *count, body);
                self.launch(&callee);
            }
            &Step::Remember {
                buffer,
                positions,
                values,
                length,
            } => self.remember([buffer, positions, values], length),
            _ => unreachable!("a plan for the CPU has no such step"),
        }
    }
}

impl Body<'_> {
    fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.printer.code.enter_scope();
        let result = work(self);
        self.printer.code.leave_scope();
        result
    }

    /// Fetches the pointers of the inputs and weights among `buffers`, close to their use.
    fn find(&mut self, buffers: impl Iterator<Item = TensorId>) {
        for buffer in buffers {
            let word = match &self.launcher.buffers[buffer].place {
                Place::Input(position) => self.printer.code.word("%inputs", *position),
                Place::Constant(data) => {
                    let position = self
                        .positions
                        .entry(buffer)
                        .or_insert_with(|| self.weights.add(data));
                    self.printer.code.word("%weights", *position)
                }
                _ => continue,
            };
            let pointer = self.printer.code.load_pointer(word);
            self.printer.memory.pointers.insert(buffer, pointer);
        }
    }

    fn launch(&mut self, callee: &Callee) {
        self.called.push(callee.number);
        self.needs.threads |= callee.shares().as_bool() != Some(false);
        self.words.1 = self.words.1.max(Parameters::len(&callee.parameters));
        self.scoped(|body| {
            body.find(callee.parameters.buffers.iter().copied());
            callee.call(&mut body.printer, body.words.0, true);
        });
        if self.called.len().is_multiple_of(LAUNCHES_PER_BLOCK) {
            let [next] = self.printer.code.labels();
            self.printer.code.line(format_args!("cf.br ^{next}"));
            self.printer.code.label(next);
        }
    }

    fn remember(&mut self, [buffer, positions, values]: [TensorId; 3], length: SymInt) {
        self.needs.log = true;
        let count = self.launcher.buffers[positions].shape.product();
        let bytes = length * self.launcher.buffers[values].dtype.size();
        self.scoped(|body| {
            body.find([buffer].into_iter());
            let printer = &mut body.printer;
            let [buffer, positions, values] = [buffer, positions, values].map(|it| printer.memory.pointers[&it]);
            let (count, element) = (printer.index(count), printer.index(bytes));
            printer.code.line(format_args!(
                "func.call @opsmith_remember(%context, {buffer}, {positions}, {values}, {count}, {element}) \
                 : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64) -> ()"
            ));
        });
    }

    fn exit_unless(&mut self, condition: Value, status: i32) {
        let status = self.scoped(|body| body.printer.code.integer(DType::I32, status.into()));
        self.printer.code.exit_unless(condition, status);
    }

    fn reserve(&mut self, id: TensorId, slot: usize) {
        let buffer = &self.launcher.buffers[id];
        let bytes = buffer.strides().1 * buffer.dtype.size();
        if let Some(fits) = is_countable(buffer) {
            let fits = self.scalar(fits);
            self.exit_unless(fits, Messages::OUT_OF_MEMORY);
        }
        self.needs.threads |= matches!(buffer.place, Place::Scratch);
        let (words, printer) = (self.words.0, &mut self.printer);
        let pointer = printer.scoped(|printer| {
            if let Place::Output(position) = buffer.place {
                for (axis, size) in buffer.shape.into_iter().enumerate() {
                    let (size, word) = (printer.index(size), printer.code.word(words, axis));
                    printer.code.store_number(size, word);
                }
                let position = printer.index(position);
                let types = "(!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr";
                return printer.code.assign(format_args!("func.call @opsmith_output(%context, {position}, {words}) : {types}"));
            }
            let bytes = if matches!(buffer.place, Place::Scratch) {
                let (each, threads) = (printer.index(scratch_bytes(buffer)), printer.code.fresh(DType::I64));
                printer.code.line(format_args!("{threads} = func.call @opsmith_threads(%context) : (!llvm.ptr) -> i64"));
                printer.code.simple("arith.muli", each, threads)
            } else {
                printer.index(bytes)
            };
            let slot = printer.index(slot);
            printer.code.assign(format_args!("func.call @opsmith_reserve(%context, {slot}, {bytes}) : (!llvm.ptr, i64, i64) -> !llvm.ptr"))
        });
        printer.memory.pointers.insert(id, pointer);
        self.words.1 = self.words.1.max(buffer.shape.len());
        let is_there = self.scoped(|body| body.printer.code.is_not_null(pointer));
        self.exit_unless(is_there, Messages::OUT_OF_MEMORY);
    }
}
