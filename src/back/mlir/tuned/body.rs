//! The model's own function: reserves memory, checks, branches, loops and launches the kernels.

use indexmap::IndexSet;

use super::kernel::{Parameters, Printer};
use super::launch::{Callee, Launcher, scratch_bytes};
use super::memory::Memory;
use super::profile::{Row, Table};
use crate::DType;
use crate::back::mlir::scalar::{Code, Name, Style, Value};
use crate::back::mlir::{Effort, Lowering, Messages, Program, Unit};
use crate::back::schedule::{Place, Plan, Settings, Step};
use crate::loops::{Atom, Element, Graph, SymInt, Symbol, TensorId};

struct Body<'a> {
    printer: Printer,
    launcher: Launcher<'a>,
    messages: Messages,
    noted: IndexSet<Symbol>,
    weights: IndexSet<TensorId>,
    called: Vec<usize>,
    /// The argument block, and the most words that anything has put in it.
    words: (Name, usize),
}

/// Lowering a launch's branches moves all the rest of its block, so blocks are kept short.
const LAUNCHES_PER_BLOCK: usize = 32;

/// Stands for the size of the argument block until that is known.
const WORDS: &str = "?words";

pub(super) fn emit(
    plan: Plan,
    interface: &Graph,
    settings: Settings,
    table: Option<Table>,
) -> (Program, Vec<Row>) {
    let mut code = Code::new(Style::Plain);
    code.open("func.func private @body(%context: !llvm.ptr, %inputs: !llvm.ptr, %weights: !llvm.ptr, %symbols: !llvm.ptr) -> i32 {");
    let count = code.assign(format_args!("arith.constant {WORDS} : i64"));
    let words = code.assign(format_args!(
        "llvm.alloca {count} x i64 : (i64) -> !llvm.ptr"
    ));
    code.bind_symbols(interface);
    let mut body = Body {
        printer: Printer {
            code,
            memory: Memory::default(),
        },
        launcher: Launcher {
            buffers: &plan.buffers,
            settings,
            functions: Default::default(),
            table: None,
        },
        messages: Messages::default(),
        noted: crate::back::mlir::noted_symbols(interface),
        weights: IndexSet::new(),
        called: Vec::new(),
        words: (words, 1),
    };
    if let Some(table) = table {
        body.reserve(table.buffer, 0);
        table.begin(&mut body.printer);
        body.launcher.table = Some(table);
    }
    body.steps(&plan.steps);
    let mut code = body.printer.code;
    let success = code.integer(DType::I32, 0);
    code.line(format_args!("return {success} : i32"));
    let status = code.failed_block();
    code.line(format_args!("return {status} : i32"));
    code.close("}");

    let text = body.launcher.declarations(body.called)
        + &code.finish().replacen(WORDS, &body.words.1.to_string(), 1);
    let unit = Unit {
        text,
        lowering: Lowering::Vector,
        effort: Effort::Minimal,
    };
    let data = |&weight: &TensorId| match &plan.buffers[weight].place {
        Place::Constant(data) => data.clone(),
        _ => unreachable!("only constants are listed as weights"),
    };
    let rows = body.launcher.table.take().map(|table| table.rows);
    let program = Program {
        units: body.launcher.units().chain([unit]).collect(),
        weights: body.weights.iter().map(data).collect(),
        messages: body.messages,
        slots: plan.slots,
    };
    (program, rows.unwrap_or_default())
}

impl Body<'_> {
    fn steps(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.step(step));
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Reserve { buffer, slot } => self.reserve(*buffer, *slot),
            Step::Run(kernel) if kernel.fold.axes.iter().any(|axis| axis.extent.is(0)) => {}
            Step::Run(kernel) => {
                let callee = self.launcher.kernel(kernel);
                self.launch(&callee);
            }
            Step::Parallel {
                counter,
                count,
                body,
            } => {
                let callee = self.launcher.group(*counter, *count, body);
                self.launch(&callee);
            }
            Step::Bind { symbol, value } => {
                let value = self.scalar(*value);
                self.printer.code.bind_atom(Atom::Symbol(*symbol), value);
                if let Some(position) = self.noted.get_index_of(symbol) {
                    let address = self.printer.code.word("%symbols", position);
                    self.printer.code.store_number(value, address);
                }
            }
            Step::Check { condition, message } => {
                let (condition, status) = (self.scalar(*condition), self.messages.status(message));
                self.exit_unless(condition, status);
            }
            Step::If {
                condition,
                then,
                otherwise,
            } => {
                let (condition, [first, second, after]) = (self.scalar(*condition), self.labels());
                self.printer
                    .code
                    .line(format_args!("cf.cond_br {condition}, ^{first}, ^{second}"));
                for (label, steps) in [(first, then), (second, otherwise)] {
                    self.printer.code.label(label);
                    self.scoped(|body| body.steps(steps));
                    self.printer.code.line(format_args!("cf.br ^{after}"));
                }
                self.printer.code.label(after);
            }
            Step::Loop {
                counter,
                count,
                proceed,
                body: steps,
            } => {
                let ([test, trip, after], zero, count) = (
                    self.labels(),
                    self.printer.index(0),
                    self.printer.index(*count),
                );
                let current = self.printer.code.fresh(DType::I64);
                self.printer
                    .code
                    .line(format_args!("cf.br ^{test}({zero} : i64)"));
                self.printer
                    .code
                    .label(format_args!("{test}({current}: i64)"));
                self.scoped(|body| {
                    let proceed = body.scalar(*proceed);
                    let code = &mut body.printer.code;
                    code.bind_atom(Atom::Symbol(*counter), current);
                    let remains = code.compare(crate::loops::Predicate::Less, current, count);
                    let goes_on = code.simple("arith.andi", remains, proceed);
                    code.line(format_args!("cf.cond_br {goes_on}, ^{trip}, ^{after}"));
                    code.label(trip);
                    body.steps(steps);
                    let next = body.printer.index(SymInt::from(*counter) + 1);
                    body.printer
                        .code
                        .line(format_args!("cf.br ^{test}({next} : i64)"));
                });
                self.printer.code.label(after);
            }
        }
    }

    fn labels<const N: usize>(&mut self) -> [String; N] {
        [(); N].map(|()| self.printer.code.name().to_string().replace('%', "block"))
    }

    fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.printer.code.enter_scope();
        let result = work(self);
        self.printer.code.leave_scope();
        result
    }

    /// Buffers change, so nothing that is loaded here is remembered.
    fn scalar(&mut self, element: Element) -> Value {
        self.scoped(|body| {
            body.find(element.uses().loads.iter().map(|load| load.tensor));
            body.printer.element(element)
        })
    }

    /// Fetches the pointers of the inputs and weights among `buffers`, close to their use.
    fn find(&mut self, buffers: impl Iterator<Item = TensorId>) {
        for buffer in buffers {
            let word = match self.launcher.buffers[buffer].place {
                Place::Input(position) => self.printer.code.word("%inputs", position),
                Place::Constant(_) => self
                    .printer
                    .code
                    .word("%weights", self.weights.insert_full(buffer).0),
                _ => continue,
            };
            let pointer = self.printer.code.load_pointer(word);
            self.printer.memory.pointers.insert(buffer, pointer);
        }
    }

    fn launch(&mut self, callee: &Callee) {
        self.called.push(callee.number);
        self.words.1 = self.words.1.max(Parameters::len(&callee.parameters));
        self.scoped(|body| {
            body.find(callee.parameters.buffers.iter().copied());
            callee.call(&mut body.printer, body.words.0, true);
        });
        if self.called.len().is_multiple_of(LAUNCHES_PER_BLOCK) {
            let [next] = self.labels();
            self.printer.code.line(format_args!("cf.br ^{next}"));
            self.printer.code.label(next);
        }
    }

    fn exit_unless(&mut self, condition: Value, status: i32) {
        let status = self.scoped(|body| body.printer.code.integer(DType::I32, status.into()));
        self.printer.code.exit_unless(condition, status);
    }

    fn reserve(&mut self, id: TensorId, slot: usize) {
        let buffer = &self.launcher.buffers[id];
        let bytes = buffer.strides().1 * buffer.dtype.size();
        if !bytes.is_at_most(SymInt::MAX_SIZE) {
            // In floats, which cannot wrap around to a size that looks reasonable.
            let sizes = buffer
                .shape
                .into_iter()
                .map(|size| Element::from(size).to(DType::F64));
            let fits = self.scalar(
                sizes
                    .fold(1.0.into(), |all: Element, size| all * size)
                    .less(SymInt::MAX_SIZE as f64),
            );
            self.exit_unless(fits, Messages::OUT_OF_MEMORY);
        }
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
