//! The entry points of a compiled model. The JIT calls them, and so does a library's support code.
//!
//! ```c
//! void *opsmith_run_create_pool(int64_t threads, host_parallel_for *host, void *user);
//! int32_t opsmith_run_start(void *pool, void **weights, void *device, char error[1024]);
//! int32_t opsmith_run_move_state(void *pool, void **state, int64_t action, char error[1024]);
//! void opsmith_run_revive_pool(void *pool);
//! void opsmith_run_destroy_pool(void *pool);
//! void *opsmith_run_create_context(void *pool, void **weights);
//! int32_t opsmith_run_shares_contexts(void);
//! void opsmith_run_attach(void *context, void **state);
//! void opsmith_run_destroy_context(void *context);
//! int32_t opsmith_run(void *context, int64_t entry, const DLTensor *inputs, DLTensor *outputs);
//! void opsmith_run_settle(void *context);
//! void opsmith_run_undo(void *context);
//! const int64_t *opsmith_run_notes(void *context);
//! ```
//!
//! The run-time crate's `engine::linked` states the rules of a call from this process, and
//! `package/api.h` those of a call from another program.

mod dispatch;
mod foreign;
mod gpu;
mod lifetime;

use opsmith_runtime::DType;
use opsmith_runtime::abi::{Message, Piece, Status, dlpack};
use rustc_hash::FxHashMap;

use self::lifetime::Pool;
use super::state::State;
use crate::back::mlir::explain::{Explainer, noted_symbols};
use crate::back::mlir::program::{Body, Messages, Program};
use crate::back::mlir::scalar::{Code, Name, Style, Value};
use crate::loops::{Atom, Graph, InputSymbol, Predicate};

/// What the entry points' names start with.
pub(super) const NAME: &str = "opsmith_run";

/// `DLTensor`, with the fields that [`Field`] names.
pub(super) const TENSOR: &str = "!llvm.struct<(ptr, i32, i32, i32, i32, ptr, ptr, i64)>";

#[derive(Clone, Copy)]
enum Field {
    Data = 0,
    Device = 1,
    DeviceNumber = 2,
    Rank = 3,
    DType = 4,
    Shape = 5,
    Strides = 6,
    ByteOffset = 7,
}

const DECLARATIONS: &str = "
func.func private @opsmith_create_context(!llvm.ptr, !llvm.ptr, i64, i64, i64) -> !llvm.ptr
func.func private @opsmith_attach(!llvm.ptr, !llvm.ptr)
func.func private @opsmith_notes(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_destroy_context(!llvm.ptr)
func.func private @opsmith_offer(!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64)
func.func private @opsmith_result(!llvm.ptr, i64) -> !llvm.ptr
func.func private @opsmith_write_back(!llvm.ptr, i64, !llvm.ptr)
";

/// What each status that is the caller's fault says.
pub(super) type Refusals = FxHashMap<i32, Message>;

/// Who passes the tensors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    /// The run-time crate, whose tensors are dense and distinct.
    Own,
    /// Any program, through a library.
    Foreign,
}

/// The exported functions as MLIR text.
pub(super) fn emit(program: &mut Program, state: &State, caller: Caller) -> (String, Refusals) {
    let (mut text, mut refusals) = (DECLARATIONS.to_owned(), Refusals::default());
    let is_foreign = caller == Caller::Foreign;
    // The entries take turns with one context.
    let mut room = [0; 3];
    for (entry, (body, buffers)) in program.bodies.iter().zip(&state.buffers).enumerate() {
        let graph = &body.interface;
        let mut writer = Writer {
            code: Code::new(Style::Plain),
            graph,
            messages: &mut program.messages,
            explainer: Explainer::new(graph),
            refusals: &mut refusals,
            notes: noted_symbols(graph).len(),
            is_foreign,
            is_on_gpu: body.is_on_gpu,
        };
        writer.function(entry, body, buffers);
        // A foreign caller's inputs may each need a slot for a dense copy.
        let copies = if is_foreign { graph.given() } else { 0 };
        let needed = [body.slots + copies, graph.outputs.len(), writer.notes];
        room = [0, 1, 2].map(|kind| room[kind].max(needed[kind]));
        text += &writer.code.finish();
    }
    text += &dispatch::functions(&program.bodies, state, program.needs.log);
    let slots_there = |body: &Body| body.output_slot(body.interface.outputs.len());
    let pool = match program
        .bodies
        .iter()
        .filter(|it| it.is_on_gpu)
        .map(slots_there)
        .max()
    {
        Some(slots) => Pool::Gpu(slots),
        None if program.needs.threads => Pool::Threads,
        None => Pool::Serial,
    };
    text += &lifetime::functions(pool, room);
    if let Pool::Gpu(_) = pool {
        text += gpu::DECLARATIONS;
    }
    if is_foreign {
        text += foreign::DECLARATIONS;
    }
    (text, refusals)
}

struct Writer<'a> {
    code: Code,
    graph: &'a Graph,
    messages: &'a mut Messages,
    explainer: Explainer<'a>,
    refusals: &'a mut Refusals,
    /// How many words the context keeps for the messages.
    notes: usize,
    is_foreign: bool,
    is_on_gpu: bool,
}

impl Writer<'_> {
    /// `buffers` says where in the session each of the graph's state inputs is.
    fn function(&mut self, entry: usize, body: &Body, buffers: &[usize]) {
        let (graph, symbol) = (self.graph, Body::symbol(entry));
        let ty = "(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32";
        self.code
            .line(format_args!("func.func private @{symbol}{ty}"));
        self.code.open(format_args!(
            "func.func private @opsmith_enter_{entry}(%context: !llvm.ptr, %inputs: !llvm.ptr, %outputs: !llvm.ptr) -> i32 {{"
        ));
        let pointers = self.code.words(graph.inputs.len());
        let symbols =
            (self.code).assign("func.call @opsmith_notes(%context) : (!llvm.ptr) -> !llvm.ptr");
        for extent in graph.symbols.len()..self.notes {
            let unknown = self.code.integer(DType::I64, Message::UNKNOWN);
            let address = self.code.word(symbols, extent);
            self.code.store_number(unknown, address);
        }
        let ranks = (graph.outputs.iter()).map(|output| graph.tensors[output.tensor].shape.len());
        let unwanted_shape = self.code.words(ranks.clone().max().unwrap_or(0));
        // A foreign caller's outputs get their shapes only on success. Until then those are notes.
        let mut shapes = Vec::new();
        for rank in ranks.filter(|_| self.is_foreign) {
            shapes.push(self.notes..self.notes + rank);
            self.notes += rank;
        }
        let [weights, state] = [1, 2].map(|field| {
            let address = self.code.word("%context", field);
            self.code.load_pointer(address)
        });

        if self.is_foreign {
            self.require_arrays();
        }
        let (mut data, mut sizes) = (Vec::new(), Vec::new());
        for (position, input) in graph.inputs.iter().enumerate() {
            let pointer = if input.initial.is_some() {
                let address = self.code.word(state, buffers[position - sizes.len()]);
                self.code.load_pointer(address)
            } else {
                let (pointer, shape) = self.accept(position);
                sizes.push(shape);
                pointer
            };
            data.push(pointer);
        }
        for (position, symbol) in graph.symbols.iter().enumerate() {
            let value = self.solve(symbol, sizes[symbol.input][symbol.axis]);
            let address = self.code.word(symbols, position);
            self.code.store_number(value, address);
        }
        for (input, shape) in sizes.iter().enumerate() {
            for (axis, &size) in shape.iter().enumerate() {
                self.check_size(input, axis, size);
            }
        }

        if self.is_foreign {
            self.require_room(&body.continued);
        }
        let session = gpu::Session { state, buffers };
        for (input, pointer) in data.iter_mut().enumerate() {
            if self.is_foreign && input < sizes.len() && !self.is_on_gpu {
                *pointer = self.gather(input, body.input_slot(input));
            }
            let seen = match self.is_on_gpu {
                true => self.send(body, input, *pointer, session),
                false => *pointer,
            };
            let address = self.code.word(pointers, input);
            self.code.store_pointer(seen, address);
        }
        for (position, output) in graph.outputs.iter().enumerate() {
            match shapes.get(position) {
                Some(shape) if output.writes.is_none() => {
                    let shape = self.code.word(symbols, shape.start);
                    self.offer_room(position, shape);
                }
                _ => self.offer(position, unwanted_shape),
            }
        }
        let weights = match self.is_on_gpu {
            true => self.prepare_gpu(body),
            false => weights,
        };
        let mut status = self.code.fresh(DType::I32);
        self.code.line(format_args!(
            "{status} = func.call @{symbol}(%context, {pointers}, {weights}, {symbols}) : {ty}"
        ));
        if self.is_on_gpu {
            status = self.first_failure(status, symbols);
        }
        let success = self.code.integer(DType::I32, 0);
        let succeeded = self.code.compare(Predicate::Equal, status, success);
        self.code.exit_unless(succeeded, status);
        if self.is_foreign {
            self.require_fit(&shapes);
        }
        if self.is_on_gpu {
            self.receive(body, symbols);
        }
        for (position, output) in graph.outputs.iter().enumerate() {
            match (self.is_foreign, output.writes) {
                _ if self.is_on_gpu && self.commit(body, position, session) => {}
                (true, None) => self.hand_over(position),
                (_, Some(input)) if input >= sizes.len() => {}
                (true, Some(input)) if body.in_place.contains(&input) => {
                    self.put_back(input, data[input])
                }
                (true, Some(input)) => self.scatter(position, input),
                (false, Some(input)) if body.in_place.contains(&input) => {}
                (false, _) => self.deliver(position, &data),
            }
        }
        self.code.close_with_status();
    }

    fn field(&mut self, array: &str, position: usize, field: Field) -> Name {
        self.code.shared(format!(
            "llvm.getelementptr {array}[{position}, {}] : (!llvm.ptr) -> !llvm.ptr, {TENSOR}",
            field as usize
        ))
    }

    fn pointer_field(&mut self, array: &str, position: usize, field: Field) -> Name {
        let address = self.field(array, position, field);
        self.code.load_pointer(address)
    }

    /// The address of a tensor's first element.
    fn data(&mut self, array: &str, position: usize) -> Name {
        let base = self.pointer_field(array, position, Field::Data);
        let address = self.field(array, position, Field::ByteOffset);
        let offset = self.code.load_number(DType::I64, address);
        self.code.assign(format_args!(
            "llvm.getelementptr {base}[{offset}] : (!llvm.ptr, i64) -> !llvm.ptr, i8"
        ))
    }

    fn refuse_unless(&mut self, condition: Value, status: Status, message: Message) {
        // Equal texts would share a status, so each refusal goes by a number.
        let own = self
            .messages
            .status(format!("\0refusal {}", self.refusals.len()));
        self.refusals.insert(own, Message { status, ..message });
        let own = self.code.integer(DType::I32, own.into());
        self.code.exit_unless(condition, own);
    }

    fn require(&mut self, condition: Value, message: Message) {
        self.refuse_unless(condition, Status::InvalidArgument, message);
    }

    /// Checks all of an input but its sizes. Returns its data and those sizes.
    fn accept(&mut self, input: usize) -> (Name, Vec<Value>) {
        let ty = self.graph.tensors[self.graph.inputs[input].tensor];
        let (dtype, rank) = (ty.dtype, ty.shape.len());
        let (device, places) = self.expected_device("%inputs", input);
        let [word, axes] = [dlpack::dtype_word(dtype), rank as i32]
            .map(|number| self.code.integer(DType::I32, number.into()));
        let expected = [
            (Field::Device, device, format!("must be {places}")),
            (Field::DType, word, format!("must be {dtype}")),
            (Field::Rank, axes, format!("must have rank {rank}")),
        ];
        for (field, expected, cause) in expected {
            let address = self.field("%inputs", input, field);
            let found = self.code.load_number(DType::I32, address);
            let matches = self.code.compare(Predicate::Equal, found, expected);
            let mut message = self.explainer.refusal(input, &cause);
            let lead = match (self.is_foreign, field) {
                (false, _) => Some(", but it is "),
                (true, Field::Rank) => Some(", but it has rank "),
                (true, _) => None,
            };
            if let Some(lead) = lead {
                message.say(lead);
                message.pieces.push(Piece::Input(input));
            }
            self.require(matches, message);
        }
        let data = self.data("%inputs", input);
        let shape = self.pointer_field("%inputs", input, Field::Shape);
        if self.is_foreign {
            self.require_valid(input);
        }
        let size = |axis| {
            let address = self.code.word(shape, axis);
            self.code.load_number(DType::I64, address)
        };
        (data, (0..rank).map(size).collect())
    }

    /// Reads a symbol from the size that defines it, and checks its range.
    fn solve(&mut self, source: &InputSymbol, size: Value) -> Value {
        let InputSymbol {
            symbol,
            scale,
            offset,
            ..
        } = *source;
        let code = &mut self.code;
        let [scale_value, offset_value, min, max] =
            [scale, offset, symbol.min, symbol.max].map(|n| code.integer(DType::I64, n));
        let mut value = size;
        if (scale, offset) != (1, 0) {
            let scaled = code.simple("arith.subi", size, offset_value);
            value = code.simple("arith.divsi", scaled, scale_value);
        }
        let not_below = code.compare(Predicate::LessOrEqual, min, value);
        let not_above = code.compare(Predicate::LessOrEqual, value, max);
        let in_range = code.simple("arith.andi", not_below, not_above);
        code.bind_atom(Atom::Symbol(symbol), value);

        self.require(in_range, self.explainer.range(source));
        value
    }

    /// Checks a size against its formula, once every symbol is known.
    fn check_size(&mut self, input: usize, axis: usize, size: Value) {
        let graph = self.graph;
        let formula = graph.tensors[graph.inputs[input].tensor].shape[axis];
        let expected = self.code.index(formula, &mut ());
        if expected == size {
            return;
        }
        let matches = self.code.compare(Predicate::Equal, size, expected);
        let message = self.explainer.size(input, axis);
        if graph.onnx_outputs.is_none() || formula.as_constant().is_some() {
            return self.require(matches, message);
        }
        // ONNX's sizes of one name are taken to be equal where they meet, though a 1 would broadcast.
        let one = self.code.integer(DType::I64, 1);
        let [a, b] = [size, expected].map(|it| self.code.compare(Predicate::Equal, it, one));
        let broadcasts = self.code.simple("arith.ori", a, b);
        let is_possible = self.code.simple("arith.ori", matches, broadcasts);
        self.require(is_possible, message.clone());
        self.refuse_unless(matches, Status::OtherInputs, message);
    }

    /// Tells the context where an output and its shape may go. What is written back goes to the
    /// context's own memory first, because the model may still read the old value, or fail.
    fn offer(&mut self, position: usize, unwanted_shape: Name) {
        let output = self.graph.outputs[position];
        let ty = self.graph.tensors[output.tensor];
        let (data, shape) = match output.writes {
            Some(_) => (self.code.null(), unwanted_shape),
            None => (
                self.data("%outputs", position),
                self.pointer_field("%outputs", position, Field::Shape),
            ),
        };
        let [index, rank, element] = [position, ty.shape.len(), ty.dtype.size()]
            .map(|number| self.code.integer(DType::I64, number as i64));
        self.code.line(format_args!(
            "func.call @opsmith_offer(%context, {index}, {data}, {shape}, {rank}, {element}) \
             : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64) -> ()"
        ));
    }

    /// Describes a finished output to the caller, or copies it over the input that it replaces.
    fn deliver(&mut self, position: usize, inputs: &[Name]) {
        let output = self.graph.outputs[position];
        let ty = self.graph.tensors[output.tensor];
        let index = self.code.integer(DType::I64, position as i64);
        if let Some(input) = output.writes {
            return self.code.line(format_args!(
                "func.call @opsmith_write_back(%context, {index}, {}) : (!llvm.ptr, i64, !llvm.ptr) -> ()",
                inputs[input]
            ));
        }
        let result = self.code.assign(format_args!(
            "func.call @opsmith_result(%context, {index}) : (!llvm.ptr, i64) -> !llvm.ptr"
        ));
        let (data, null) = (self.code.load_pointer(result), self.code.null());
        for (field, pointer) in [(Field::Data, data), (Field::Strides, null)] {
            let address = self.field("%outputs", position, field);
            self.code.store_pointer(pointer, address);
        }
        let numbers = [
            (Field::Device, DType::I32, dlpack::CPU),
            (Field::DeviceNumber, DType::I32, 0),
            (Field::Rank, DType::I32, ty.shape.len() as i32),
            (Field::DType, DType::I32, dlpack::dtype_word(ty.dtype)),
            (Field::ByteOffset, DType::I64, 0),
        ];
        for (field, dtype, number) in numbers {
            let address = self.field("%outputs", position, field);
            let number = self.code.integer(dtype, number.into());
            self.code.store_number(number, address);
        }
    }
}
