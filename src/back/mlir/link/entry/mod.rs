//! The entry points of a compiled model. The JIT calls them, and so does a library's support code.
//!
//! ```c
//! void *opsmith_run_create_pool(int64_t threads, host_parallel_for *host, void *user);
//! void opsmith_run_revive_pool(void *pool);
//! void opsmith_run_destroy_pool(void *pool);
//! void *opsmith_run_create_context(void *pool, void **weights, void **state);
//! void opsmith_run_destroy_context(void *context);
//! int32_t opsmith_run(void *context, const DLTensor *inputs, DLTensor *outputs);
//! void opsmith_run_commit(void *context);
//! const int64_t *opsmith_run_notes(void *context);
//! ```
//!
//! `runtime::executable` states the rules of a call from this process, and `package/api.h` those
//! of a call from another program.

mod foreign;

use rustc_hash::FxHashMap;

use super::library::Status;
use crate::DType;
use crate::back::mlir::scalar::{Code, Name, Style, Value};
use crate::back::mlir::{Explainer, Messages, noted_symbols};
use crate::loops::{Atom, Graph, InputSymbol, Predicate};
use crate::runtime::{Message, Piece, dlpack};

/// What the entry points' names start with.
pub(crate) const NAME: &str = "opsmith_run";

/// `DLTensor`, with the fields that [`Field`] names.
pub(crate) const TENSOR: &str = "!llvm.struct<(ptr, i32, i32, i32, i32, ptr, ptr, i64)>";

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
func.func private @body(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_create_context(!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64, i64) -> !llvm.ptr
func.func private @opsmith_notes(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_destroy_context(!llvm.ptr)
func.func private @opsmith_offer(!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64)
func.func private @opsmith_result(!llvm.ptr, i64) -> !llvm.ptr
func.func private @opsmith_mark_commit(!llvm.ptr, i64)
func.func private @opsmith_must_commit(!llvm.ptr) -> i1
func.func private @opsmith_write_back(!llvm.ptr, i64, !llvm.ptr)
";

/// The exported functions as MLIR text.
pub(crate) struct Entry {
    pub text: String,
    pub refusals: Refusals,
}

/// For each status that is the caller's fault: what the C API calls it, and what it says.
pub(crate) type Refusals = FxHashMap<i32, (Status, Message)>;

/// Who passes the tensors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// `runtime::executable`, whose tensors are dense and distinct.
    Own,
    /// Any program, through a library.
    Foreign,
}

/// What the exported functions must know about the program behind them.
pub(crate) struct Needs {
    pub slots: usize,
    pub threads: bool,
    pub caller: Caller,
}

/// Emits the functions for the inputs and outputs of `graph`, whose nodes do not matter here.
pub(crate) fn emit(graph: &Graph, needs: &Needs, messages: &mut Messages) -> Entry {
    let mut writer = Writer {
        code: Code::new(Style::Plain),
        graph,
        messages,
        explainer: Explainer::new(graph),
        refusals: Refusals::default(),
        notes: noted_symbols(graph).len(),
        is_foreign: needs.caller == Caller::Foreign,
    };
    writer.run_function(needs.slots);
    // A foreign caller's inputs may each need a slot for a dense copy.
    let (copies, declarations) = match needs.caller {
        Caller::Own => (0, ""),
        Caller::Foreign => (graph.inputs.len(), foreign::DECLARATIONS),
    };
    let lifetime = lifetime_functions(
        needs.threads,
        [needs.slots + copies, graph.outputs.len(), writer.notes],
    );
    Entry {
        text: writer.code.finish()
            + &commit_function(graph)
            + &lifetime
            + DECLARATIONS
            + declarations,
        refusals: writer.refusals,
    }
}

/// Copies a finished call's results over the state. The context is marked while that is due, so a
/// child that was forked half way through can do it again.
fn commit_function(graph: &Graph) -> String {
    let mut code = Code::new(Style::Plain);
    let given = graph
        .inputs
        .iter()
        .filter(|it| it.initial.is_none())
        .count();
    code.open(format_args!(
        "func.func private @opsmith_write_state(%context: !llvm.ptr) {{"
    ));
    let address = code.word("%context", 2);
    let state = code.load_pointer(address);
    for (position, output) in graph.outputs.iter().enumerate() {
        if let Some(buffer) = output.writes.and_then(|input| input.checked_sub(given)) {
            let (index, address) = (
                code.integer(DType::I64, position as i64),
                code.word(state, buffer),
            );
            let data = code.load_pointer(address);
            code.line(format_args!(
                "func.call @opsmith_write_back(%context, {index}, {data}) : (!llvm.ptr, i64, !llvm.ptr) -> ()"
            ));
        }
    }
    code.line("return");
    code.close("}");
    code.finish()
        + &format!(
            "func.func @{NAME}_commit(%context: !llvm.ptr) {{
  %is_due = func.call @opsmith_must_commit(%context) : (!llvm.ptr) -> i1
  scf.if %is_due {{
    %done = arith.constant 0 : i64
    func.call @opsmith_write_state(%context) : (!llvm.ptr) -> ()
    func.call @opsmith_mark_commit(%context, %done) : (!llvm.ptr, i64) -> ()
  }}
  return
}}
"
        )
}

fn lifetime_functions(threads: bool, [slots, outputs, notes]: [usize; 3]) -> String {
    let (declarations, create, revive, destroy) = match threads {
        true => (
            "func.func private @opsmith_create_pool(i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_revive_pool(!llvm.ptr)
func.func private @opsmith_destroy_pool(!llvm.ptr)",
            "func.call @opsmith_create_pool(%threads, %host, %user) \
             : (i64, !llvm.ptr, !llvm.ptr) -> !llvm.ptr",
            "func.call @opsmith_revive_pool(%pool) : (!llvm.ptr) -> ()",
            "func.call @opsmith_destroy_pool(%pool) : (!llvm.ptr) -> ()",
        ),
        // Serial code never looks at its pool, which only has to differ from null.
        false => (
            "llvm.mlir.global private constant @opsmith_no_pool(0 : i8) : i8",
            "llvm.mlir.addressof @opsmith_no_pool : !llvm.ptr",
            "",
            "",
        ),
    };
    format!(
        "{declarations}
func.func @{NAME}_create_pool(%threads: i64, %host: !llvm.ptr, %user: !llvm.ptr) -> !llvm.ptr {{
  %pool = {create}
  return %pool : !llvm.ptr
}}
func.func @{NAME}_revive_pool(%pool: !llvm.ptr) {{
  {revive}
  return
}}
func.func @{NAME}_destroy_pool(%pool: !llvm.ptr) {{
  {destroy}
  return
}}
func.func @{NAME}_create_context(%pool: !llvm.ptr, %weights: !llvm.ptr, %state: !llvm.ptr) -> !llvm.ptr {{
  %slots = arith.constant {slots} : i64
  %outputs = arith.constant {outputs} : i64
  %notes = arith.constant {notes} : i64
  %context = func.call @opsmith_create_context(%pool, %weights, %state, %slots, %outputs, %notes)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64, i64) -> !llvm.ptr
  return %context : !llvm.ptr
}}
func.func @{NAME}_notes(%context: !llvm.ptr) -> !llvm.ptr {{
  %notes = func.call @opsmith_notes(%context) : (!llvm.ptr) -> !llvm.ptr
  return %notes : !llvm.ptr
}}
func.func @{NAME}_destroy_context(%context: !llvm.ptr) {{
  func.call @opsmith_destroy_context(%context) : (!llvm.ptr) -> ()
  return
}}
"
    )
}

struct Writer<'a> {
    code: Code,
    graph: &'a Graph,
    messages: &'a mut Messages,
    explainer: Explainer<'a>,
    refusals: Refusals,
    /// How many words the context keeps for the messages.
    notes: usize,
    is_foreign: bool,
}

impl Writer<'_> {
    fn run_function(&mut self, slots: usize) {
        let graph = self.graph;
        self.code.open(format_args!(
            "func.func @{NAME}(%context: !llvm.ptr, %inputs: !llvm.ptr, %outputs: !llvm.ptr) -> i32 {{"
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
                let address = self.code.word(state, position - sizes.len());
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
            self.require_room();
            for (input, pointer) in data.iter_mut().enumerate().take(sizes.len()) {
                *pointer = self.gather(input, slots + input);
            }
        }
        for (position, pointer) in data.iter().enumerate() {
            let address = self.code.word(pointers, position);
            self.code.store_pointer(pointer, address);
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
        let status = self.code.fresh(DType::I32);
        self.code.line(format_args!(
            "{status} = func.call @body(%context, {pointers}, {weights}, {symbols}) \
             : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32"
        ));
        let success = self.code.integer(DType::I32, 0);
        let succeeded = self.code.compare(Predicate::Equal, status, success);
        self.code.exit_unless(succeeded, status);
        if self.is_foreign {
            self.require_fit(&shapes);
        }
        for (position, output) in graph.outputs.iter().enumerate() {
            match (self.is_foreign, output.writes) {
                (true, None) => self.hand_over(position),
                (true, Some(input)) if input < sizes.len() => self.scatter(position, input),
                (_, Some(input)) if input >= sizes.len() => {}
                _ => self.deliver(position, &data),
            }
        }
        if data.len() > sizes.len() {
            let is_due = self.code.integer(DType::I64, 1);
            self.code.line(format_args!(
                "func.call @opsmith_mark_commit(%context, {is_due}) : (!llvm.ptr, i64) -> ()"
            ));
            (self.code).line(format_args!(
                "func.call @{NAME}_commit(%context) : (!llvm.ptr) -> ()"
            ));
        }
        self.code.line(format_args!("return {success} : i32"));
        let status = self.code.failed_block();
        self.code.line(format_args!("return {status} : i32"));
        self.code.close("}");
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
        self.refusals.insert(own, (status, message));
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
        let expected = [
            (
                Field::Device,
                dlpack::CPU,
                "must be in CPU memory".to_owned(),
            ),
            (
                Field::DType,
                dlpack::dtype_word(dtype),
                format!("must be {dtype}"),
            ),
            (Field::Rank, rank as i32, format!("must have rank {rank}")),
        ];
        for (field, expected, cause) in expected {
            let address = self.field("%inputs", input, field);
            let found = self.code.load_number(DType::I32, address);
            let expected = self.code.integer(DType::I32, expected.into());
            let matches = self.code.compare(Predicate::Equal, found, expected);
            let mut message = self.explainer.refusal(input, &cause);
            let lead = match (self.is_foreign, field) {
                (false, _) => Some(", but it is "),
                (true, Field::Rank) => Some(", but it has rank "),
                (true, _) => None,
            };
            if let Some(lead) = lead {
                message.say(lead);
                message.0.push(Piece::Input(input));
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
        self.require(matches, self.explainer.size(input, axis));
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
