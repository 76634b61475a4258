//! A model's own function for a GPU: it reserves memory there, and queues the launches.
//!
//! A fault of the device is kept in the context, and makes every later request do nothing and every
//! read give zero. So nothing here looks for one: the entry point does.

use indexmap::IndexSet;
use opsmith_runtime::{DType, Result};
use rustc_hash::FxHashMap;

use super::kernel::{self, Callee, Reader};
use crate::back::llvm::Effort;
use crate::back::mlir::explain::noted_symbols;
use crate::back::mlir::program::{self, Launched, Lowering, Messages, Program, Unit};
use crate::back::mlir::scalar::{Code, Loader, Name, Style, Value};
use crate::back::mlir::steps::{Host, is_countable};
use crate::back::mlir::weights::Weights;
use crate::back::schedule::gpu::{self, Launch, LaunchPlan, Settings, timing};
use crate::back::schedule::{Place, Step};
use crate::loops::{Element, Graph, Load, SymInt, Symbol, TensorId};

const DECLARATIONS: &str = "
func.func private @opsmith_gpu_reserve(!llvm.ptr, i64, i64) -> !llvm.ptr
func.func private @opsmith_gpu_output(!llvm.ptr, i64, i64, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_gpu_launch(!llvm.ptr, !llvm.ptr)
func.func private @opsmith_gpu_read(!llvm.ptr, !llvm.ptr, i64) -> i64
func.func private @opsmith_gpu_watch(!llvm.ptr, !llvm.ptr)
func.func private @opsmith_gpu_clock(!llvm.ptr) -> i64
";

/// The words of a launch's record before its arguments: see `support/gpu.mlir`.
const HEADER_WORDS: usize = 4;

struct Body<'a> {
    code: Code,
    memory: Memory<'a>,
    callees: Vec<Callee>,
    described: &'a program::Body,
    messages: &'a mut Messages,
    noted: IndexSet<Symbol>,
    /// Room for a launch's record, or for an output's sizes.
    words: Name,
    /// The status word, until a launch has given it a value.
    unwatched: Option<TensorId>,
}

/// Where each buffer is on the device.
struct Memory<'a> {
    plan: &'a LaunchPlan,
    reserved: FxHashMap<TensorId, Name>,
    weights: &'a mut Weights,
    /// Where among those each constant is.
    positions: FxHashMap<TensorId, usize>,
}

/// Adds the entry that runs `graph`, and gives its launches. See [`gpu::plan`] for `is_timed`.
pub(crate) fn add(
    program: &mut Program,
    name: &str,
    mut graph: Graph,
    settings: Settings,
    is_timed: bool,
) -> Result<Vec<Launch>> {
    let plan = gpu::plan(
        &mut graph,
        settings,
        &mut |text| program.messages.status(text),
        is_timed,
    )?;
    let reader = if settings.is_ptx() {
        Reader::Ptx
    } else {
        Reader::Spirv
    };
    let callees = kernel::add(&mut program.kernels, &plan, reader);
    let launched = program.gpu.get_or_insert(Launched {
        settings,
        kernels: Vec::new(),
        shared_bytes: 0,
    });
    for (launch, callee) in plan.launches.iter().zip(&callees) {
        if callee.number == launched.kernels.len() {
            (launched.kernels).push((
                launch.buffers.len(),
                launch.symbols.len(),
                launch.describe(""),
            ));
        }
        launched.shared_bytes = launched.shared_bytes.max(callee.shared_bytes);
    }

    let mut code = Code::new(Style::Plain);
    code.open(program::Body::head(program.bodies.len()));
    let records =
        (plan.launches.iter()).map(|it| HEADER_WORDS + it.buffers.len() + it.symbols.len());
    let ranks = plan.host.buffers.values().map(|buffer| buffer.shape.len());
    let words = code.words(records.chain(ranks).max().unwrap_or(0));
    code.bind_symbols(&graph);
    let described = program::Body {
        slots: plan.host.slots,
        is_brief: true,
        is_on_gpu: true,
        ..program::Body::new(name, graph)
    };
    let mut body = Body {
        code,
        memory: Memory {
            plan: &plan,
            reserved: FxHashMap::default(),
            weights: &mut program.weights,
            positions: FxHashMap::default(),
        },
        callees,
        described: &described,
        messages: &mut program.messages,
        noted: noted_symbols(&described.interface),
        words,
        unwatched: plan.status,
    };
    body.block(&plan.host.steps);
    let mut code = body.code;
    code.close_with_status();
    program.units.push(Unit {
        text: DECLARATIONS.to_owned() + &code.finish(),
        lowering: Lowering::Pointers,
        effort: Effort::Minimal,
    });
    program.needs.halves |= described.interface.has_halves();
    program.bodies.push(described);
    Ok(plan.launches)
}

impl Memory<'_> {
    fn address(&mut self, code: &mut Code, buffer: TensorId) -> Name {
        let word = match &self.plan.host.buffers[buffer].place {
            Place::Input(position) => code.word("%inputs", *position),
            Place::Constant(data) => {
                let position = self.positions.entry(buffer);
                code.word(
                    "%weights",
                    *position.or_insert_with(|| self.weights.add(data)),
                )
            }
            _ => return self.reserved[&buffer],
        };
        code.load_pointer(word)
    }
}

/// Reads a buffer's first element, which is an integer or a bool, once all launches so far are done.
impl Loader for Memory<'_> {
    fn load(&mut self, code: &mut Code, load: Load) -> Value {
        let (address, word) = (self.address(code, load.tensor), code.fresh(DType::I64));
        let bytes = code.integer(DType::I64, load.dtype.size() as i64);
        code.line(format_args!(
            "{word} = func.call @opsmith_gpu_read(%context, {address}, {bytes}) : (!llvm.ptr, !llvm.ptr, i64) -> i64"
        ));
        code.cast(word, load.dtype)
    }
}

impl Host for Body<'_> {
    fn code(&mut self) -> &mut Code {
        &mut self.code
    }

    fn scalar(&mut self, element: Element) -> Value {
        (self.code).scoped(|code| code.element(element, &mut self.memory))
    }

    fn check(&mut self, condition: Value, message: &str) {
        let status = self.messages.status(message);
        self.exit_unless(condition, status);
    }

    fn note(&mut self, symbol: Symbol, value: Value) {
        if let Some(position) = self.noted.get_index_of(&symbol) {
            let address = self.code.word("%symbols", position);
            self.code.store_number(value, address);
        }
    }

    fn act(&mut self, step: &Step) {
        self.code.enter_scope();
        match *step {
            Step::Reserve { buffer, slot } => self.reserve(buffer, slot),
            Step::Launch { position, .. } => self.launch(position),
            _ => unreachable!("a plan for a GPU has no such step"),
        }
        self.code.leave_scope();
    }
}

impl Body<'_> {
    fn exit_unless(&mut self, condition: Value, status: i32) {
        let status = (self.code).scoped(|code| code.integer(DType::I32, status.into()));
        self.code.exit_unless(condition, status);
    }

    fn number(&mut self, number: impl Into<SymInt>) -> Value {
        self.code.index(number.into(), &mut ())
    }

    fn put(&mut self, position: usize, value: Value) {
        let word = self.code.word(self.words, position);
        self.code.store_number(value, word);
    }

    fn reserve(&mut self, id: TensorId, slot: usize) {
        let buffer = &self.memory.plan.host.buffers[id];
        if let Some(fits) = is_countable(buffer) {
            let fits = self.scalar(fits);
            self.exit_unless(fits, Messages::OUT_OF_MEMORY);
        }
        let call = if let Place::Output(position) = buffer.place {
            for (axis, size) in buffer.shape.into_iter().enumerate() {
                let size = self.number(size);
                self.put(axis, size);
            }
            let [index, slot] =
                [position, self.described.output_slot(position)].map(|it| self.number(it));
            format!(
                "output(%context, {index}, {slot}, {}) : (!llvm.ptr, i64, i64, !llvm.ptr)",
                self.words
            )
        } else {
            let (slot, bytes) = (
                self.number(slot),
                self.number(buffer.strides().1 * buffer.dtype.size()),
            );
            format!("reserve(%context, {slot}, {bytes}) : (!llvm.ptr, i64, i64)")
        };
        let address =
            (self.code).assign(format_args!("func.call @opsmith_gpu_{call} -> !llvm.ptr"));
        self.memory.reserved.insert(id, address);
    }

    fn launch(&mut self, position: usize) {
        let (plan, callee) = (self.memory.plan, self.callees[position]);
        let launch = &plan.launches[position];
        let arguments = launch.buffers.len() + launch.symbols.len();
        let header: [SymInt; HEADER_WORDS] = [
            callee.number.into(),
            arguments.into(),
            launch.groups(),
            callee.shared_bytes.into(),
        ];
        for (position, word) in header.into_iter().enumerate() {
            let word = self.number(word);
            self.put(position, word);
        }
        for (position, &buffer) in (HEADER_WORDS..).zip(&launch.buffers) {
            let address = self.memory.address(&mut self.code, buffer);
            let word = self.code.word(self.words, position);
            self.code.store_pointer(address, word);
        }
        for (position, &symbol) in (HEADER_WORDS + launch.buffers.len()..).zip(&launch.symbols) {
            let value = match symbol == timing::clock() {
                false => self.number(symbol),
                // PTX reads the device's own.
                true if plan.settings.is_ptx() => self.number(0),
                true => {
                    let now = self.code.fresh(DType::I64);
                    let call = "func.call @opsmith_gpu_clock(%context) : (!llvm.ptr) -> i64";
                    self.code.line(format_args!("{now} = {call}"));
                    now
                }
            };
            self.put(position, value);
        }
        self.call("launch", self.words);
        if let Some(status) = self.unwatched.take_if(|it| launch.buffers.contains(it)) {
            self.call("watch", self.memory.reserved[&status]);
        }
    }

    fn call(&mut self, function: &str, pointer: Name) {
        self.code.line(format_args!(
            "func.call @opsmith_gpu_{function}(%context, {pointer}) : (!llvm.ptr, !llvm.ptr) -> ()"
        ));
    }
}
