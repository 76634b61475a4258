//! The model's own function: reserves memory, checks, branches, loops and launches the kernels.

use std::mem;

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
use crate::back::mlir::scalar::{Code, Style, Value, list};
use crate::back::mlir::steps::{Host, is_countable, walk};
use crate::back::mlir::weights::Weights;
use crate::back::schedule::{Place, Plan, Settings, Step};
use crate::loops::{Atom, Element, Graph, Predicate, SymInt, Symbol, TensorId};

struct Body<'a> {
    /// The function that is being printed.
    part: Part,
    launcher: Launcher<'a>,
    interface: &'a Graph,
    entry: usize,
    /// How many functions the entry's own has been relieved by.
    parts: usize,
    messages: &'a mut Messages,
    needs: &'a mut Needs,
    noted: IndexSet<Symbol>,
    weights: &'a mut Weights,
    /// Where among those each constant is.
    positions: FxHashMap<TensorId, usize>,
    /// Where in the frame each reserved buffer's pointer is. A slot's word has the slot's number.
    homes: FxHashMap<TensorId, usize>,
    frame_words: usize,
    has_launches: bool,
}

/// A function that runs some of the steps. What it leaves for later ones, it keeps in `%frame`.
struct Part {
    printer: Printer,
    called: Vec<usize>,
    /// The declarations of the parts that it calls.
    inner: String,
    /// The most words that anything has put in its argument block, `%words`.
    words: usize,
}

/// MLIR's and LLVM's time grows faster than a function does, so a longer block is cut into parts.
const STEPS_PER_PART: usize = 96;

const PARAMETERS: &str = "(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32";

/// Stand for the sizes of the argument block and of the frame until those are known.
const WORDS: &str = "?words";
const FRAME: &str = "?frame";

fn allocate(code: &mut Code, name: &str, count: &str) {
    let count = code.assign(format_args!("arith.constant {count} : i64"));
    code.line(format_args!(
        "{name} = llvm.alloca {count} x i64 : (i64) -> !llvm.ptr"
    ));
}

impl Part {
    fn open(head: String, interface: &Graph) -> Self {
        let mut code = Code::new(Style::Plain);
        code.open(head);
        allocate(&mut code, "%words", WORDS);
        code.bind_symbols(interface);
        Self {
            printer: Printer {
                code,
                memory: Memory::default(),
            },
            called: Vec::new(),
            inner: String::new(),
            words: 1,
        }
    }

    fn close(self, launcher: &Launcher<'_>) -> Unit {
        let mut code = self.printer.code;
        code.close_with_status();
        let own = code.finish().replacen(WORDS, &self.words.to_string(), 1);
        Unit {
            text: launcher.declarations(self.called) + DECLARATIONS + &self.inner + &own,
            lowering: Lowering::Pointers,
            effort: Effort::Minimal,
        }
    }
}

pub(super) fn emit(
    program: &mut Program,
    name: &str,
    interface: Graph,
    plan: Plan,
    settings: Settings,
    table: Option<Table>,
) -> Vec<Row> {
    let entry = program.bodies.len();
    let mut part = Part::open(program::Body::head(entry), &interface);
    allocate(&mut part.printer.code, "%frame", FRAME);
    let mut body = Body {
        part,
        launcher: Launcher {
            buffers: &plan.buffers,
            settings,
            functions: &mut program.kernels,
            units: &mut program.units,
            printed: FxHashMap::default(),
            table: None,
        },
        interface: &interface,
        entry,
        parts: 0,
        messages: &mut program.messages,
        needs: &mut program.needs,
        noted: noted_symbols(&interface),
        weights: &mut program.weights,
        positions: FxHashMap::default(),
        homes: FxHashMap::default(),
        frame_words: plan.slots,
        has_launches: false,
    };
    if let Some(table) = table {
        body.reserve(table.buffer, 0);
        body.scoped(|body| {
            body.find([table.buffer].into_iter());
            table.begin(&mut body.part.printer);
        });
        body.launcher.table = Some(table);
    }
    body.block(&plan.steps);
    let mut unit = body.part.close(&body.launcher);
    unit.text = (unit.text).replacen(FRAME, &body.frame_words.max(1).to_string(), 1);

    let (is_brief, rows) = (body.has_launches, body.launcher.table.map(|it| it.rows));
    program.units.push(unit);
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
        &mut self.part.printer.code
    }

    fn scalar(&mut self, element: Element) -> Value {
        self.scoped(|body| {
            body.find(element.uses().loads.iter().map(|load| load.tensor));
            body.part.printer.element(element)
        })
    }

    fn check(&mut self, condition: Value, message: &str) {
        let status = self.messages.status(message);
        self.exit_unless(condition, status);
    }

    fn note(&mut self, symbol: Symbol, value: Value) {
        let (spare, Printer { code, memory }) = (self.new_word(), &mut self.part.printer);
        let home = *memory.kept.entry(symbol).or_insert(spare);
        let noted = self.noted.get_index_of(&symbol);
        for (array, position) in [("%frame", Some(home)), ("%symbols", noted)] {
            if let Some(position) = position {
                let address = code.word(array, position);
                code.store_number(value, address);
            }
        }
    }

    fn block(&mut self, steps: &[Step]) {
        let outer = self.part.printer.memory.kept.len();
        self.run(steps);
        // The block may not have run, so what it kept is not there for later steps.
        self.part.printer.memory.kept.truncate(outer);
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
                let callee = body.launcher.attention(&mut body.part.printer, attention);
                body.launch(&callee);
            }),
            &Step::Compare { symbol, buffers } => {
                self.find(buffers.into_iter());
                let Printer { code, memory } = &mut self.part.printer;
                let [first, second] = buffers.map(|it| memory.pointers[&it]);
                let is_same = format!("llvm.icmp \"eq\" {first}, {second} : !llvm.ptr");
                let is_same = code.pure(DType::Bool, is_same);
                let value = code.cast(is_same, DType::I64);
                code.bind_atom(Atom::Symbol(symbol), value);
                self.note(symbol, value);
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
        self.part.printer.code.enter_scope();
        let result = work(self);
        self.part.printer.code.leave_scope();
        result
    }

    fn new_word(&mut self) -> usize {
        self.frame_words += 1;
        self.frame_words - 1
    }

    fn run(&mut self, steps: &[Step]) {
        if steps.len() <= STEPS_PER_PART {
            return steps.iter().for_each(|step| walk(self, step));
        }
        let length = steps.len().div_ceil(STEPS_PER_PART).max(STEPS_PER_PART);
        steps.chunks(length).for_each(|steps| self.set_apart(steps));
    }

    /// Runs `steps` in a function of their own.
    fn set_apart(&mut self, steps: &[Step]) {
        self.parts += 1;
        let name = format!("@{}_{}", program::Body::symbol(self.entry), self.parts);
        let arguments = ["%context", "%inputs", "%weights", "%symbols", "%frame"];
        let typed = list(arguments.map(|argument| format!("{argument}: !llvm.ptr")));
        let head = format!("func.func private {name}({typed}) -> i32 {{");
        let outer = self.switch(Part::open(head, self.interface));
        self.run(steps);
        let unit = self.switch(outer).close(&self.launcher);
        self.launcher.units.push(unit);

        self.part.inner += &format!("func.func private {name}{PARAMETERS}\n");
        let (code, arguments) = (&mut self.part.printer.code, list(arguments));
        let (status, success) = (code.fresh(DType::I32), code.integer(DType::I32, 0));
        code.line(format_args!(
            "{status} = func.call {name}({arguments}) : {PARAMETERS}"
        ));
        let went_well = code.compare(Predicate::Equal, status, success);
        code.exit_unless(went_well, status);
    }

    /// Goes on printing in `next`, and gives the part that is left.
    fn switch(&mut self, mut next: Part) -> Part {
        next.printer.memory.kept = mem::take(&mut self.part.printer.memory.kept);
        mem::replace(&mut self.part, next)
    }

    /// Fetches the pointers of `buffers`, close to their use.
    fn find(&mut self, buffers: impl Iterator<Item = TensorId>) {
        let Printer { code, memory } = &mut self.part.printer;
        for buffer in buffers {
            let word = match &self.launcher.buffers[buffer].place {
                Place::Input(position) => code.word("%inputs", *position),
                Place::Constant(data) => {
                    let known = self.positions.entry(buffer);
                    code.word("%weights", *known.or_insert_with(|| self.weights.add(data)))
                }
                _ => code.word("%frame", self.homes[&buffer]),
            };
            memory.pointers.insert(buffer, code.load_pointer(word));
        }
    }

    fn launch(&mut self, callee: &Callee) {
        self.has_launches = true;
        self.part.called.push(callee.number);
        self.needs.threads |= callee.shares().as_bool() != Some(false);
        self.part.words = self.part.words.max(Parameters::len(&callee.parameters));
        let table = self.launcher.table.as_ref().map(|table| table.buffer);
        self.scoped(|body| {
            body.find(callee.parameters.buffers.iter().copied().chain(table));
            callee.call(&mut body.part.printer, "%words", true);
        });
    }

    fn remember(&mut self, [buffer, positions, values]: [TensorId; 3], length: SymInt) {
        self.needs.log = true;
        let count = self.launcher.buffers[positions].shape.product();
        let bytes = length * self.launcher.buffers[values].dtype.size();
        self.scoped(|body| {
            body.find([buffer, positions, values].into_iter());
            let printer = &mut body.part.printer;
            let [buffer, positions, values] = [buffer, positions, values].map(|it| printer.memory.pointers[&it]);
            let (count, element) = (printer.index(count), printer.index(bytes));
            printer.code.line(format_args!(
                "func.call @opsmith_remember(%context, {buffer}, {positions}, {values}, {count}, {element}) \
                 : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64) -> ()"
            ));
        });
    }

    fn exit_unless(&mut self, condition: Value, status: i32) {
        let status = self.scoped(|body| body.part.printer.code.integer(DType::I32, status.into()));
        self.part.printer.code.exit_unless(condition, status);
    }

    fn reserve(&mut self, id: TensorId, slot: usize) {
        let buffer = &self.launcher.buffers[id];
        let bytes = buffer.strides().1 * buffer.dtype.size();
        if let Some(fits) = is_countable(buffer) {
            let fits = self.scalar(fits);
            self.exit_unless(fits, Messages::OUT_OF_MEMORY);
        }
        self.needs.threads |= matches!(buffer.place, Place::Scratch);
        let (words, printer) = ("%words", &mut self.part.printer);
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
        self.part.words = self.part.words.max(buffer.shape.len());
        let home = match buffer.place {
            Place::Output(_) => self.new_word(),
            _ => slot,
        };
        self.homes.insert(id, home);
        let is_there = self.part.printer.code.scoped(|code| {
            let word = code.word("%frame", home);
            code.store_pointer(pointer, word);
            code.is_not_null(pointer)
        });
        self.exit_unless(is_there, Messages::OUT_OF_MEMORY);
    }
}
