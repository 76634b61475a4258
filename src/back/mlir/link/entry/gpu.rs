//! What the entry point does besides for a model on a GPU: it sends the inputs there, brings the
//! outputs back, and reports the device's faults.

use opsmith_runtime::DType;
use opsmith_runtime::abi::{Message, Piece, Status, dlpack};

use super::Writer;
use crate::back::mlir::program::Body;
use crate::back::mlir::scalar::{Name, Value};
use crate::loops::Predicate;

pub(super) const DECLARATIONS: &str = "
func.func private @opsmith_gpu_begin(!llvm.ptr)
func.func private @opsmith_gpu_end(!llvm.ptr, i32)
func.func private @opsmith_gpu_weights(!llvm.ptr) -> !llvm.ptr
func.func private @opsmith_gpu_stage(!llvm.ptr, i64, !llvm.ptr, i64, i1) -> !llvm.ptr
func.func private @opsmith_gpu_resident(!llvm.ptr, !llvm.ptr, i64) -> !llvm.ptr
func.func private @opsmith_gpu_replace(!llvm.ptr, !llvm.ptr, i64, i64)
func.func private @opsmith_gpu_keep(!llvm.ptr, i64, i1)
func.func private @opsmith_gpu_first_failure(!llvm.ptr, i32) -> i32
func.func private @opsmith_gpu_fault(!llvm.ptr) -> (i64, !llvm.ptr)
func.func private @opsmith_gpu_deliver(!llvm.ptr, i64, i64)
func.func private @opsmith_gpu_finish(!llvm.ptr)
func.func private @opsmith_gpu_is_there(!llvm.ptr) -> i1
func.func private @opsmith_gpu_expected_device(!llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_gpu_can_take(!llvm.ptr) -> i1
func.func private @opsmith_gpu_take(!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_gpu_write_there(!llvm.ptr, i64, !llvm.ptr)
func.func private @opsmith_gpu_write_here(!llvm.ptr, i64, !llvm.ptr)
func.func private @opsmith_gpu_hand_over(!llvm.ptr, i64, i64, !llvm.ptr, i32)
";

/// The session's table of buffers, and which of them each of the entry's inputs that is state is.
#[derive(Clone, Copy)]
pub(super) struct Session<'a> {
    pub state: Name,
    pub buffers: &'a [usize],
}

impl Writer<'_> {
    /// Calls `@opsmith_gpu_` and `call`, which has the arguments and their types, for no result.
    fn tell(&mut self, call: std::fmt::Arguments<'_>) {
        (self.code).line(format_args!("func.call @opsmith_gpu_{call} -> ()"));
    }

    /// As [`tell`](Self::tell), for an address.
    fn locate(&mut self, call: std::fmt::Arguments<'_>) -> Name {
        (self.code).assign(format_args!("func.call @opsmith_gpu_{call} -> !llvm.ptr"))
    }

    /// DLPack's device type that a tensor must have, and what a refusal says of where it may be.
    pub(super) fn expected_device(
        &mut self,
        array: &str,
        position: usize,
    ) -> (Value, &'static str) {
        if !(self.is_on_gpu && self.is_foreign) {
            return (
                self.code.integer(DType::I32, dlpack::CPU.into()),
                "in CPU memory",
            );
        }
        let (tensor, ty) = (self.tensor(array, position), self.code.fresh(DType::I32));
        self.code.line(format_args!(
            "{ty} = func.call @opsmith_gpu_expected_device(%context, {tensor}) : (!llvm.ptr, !llvm.ptr) -> i32"
        ));
        (ty, "in CPU memory or on the model's CUDA device")
    }

    fn is_there(&mut self, array: &str, position: usize) -> Value {
        let tensor = self.tensor(array, position);
        self.ask(format!("@opsmith_gpu_is_there({tensor}) : (!llvm.ptr)"))
    }

    /// Refuses an output that asks for memory on another GPU. `expected` is its device's type.
    pub(super) fn require_own_device(&mut self, position: usize, expected: Value) {
        if self.is_on_gpu {
            let (is_there, cpu) = (
                self.is_there("%outputs", position),
                self.code.integer(DType::I32, dlpack::CPU.into()),
            );
            let is_ours = self.code.compare(Predicate::NotEqual, expected, cpu);
            let agrees = self.code.compare(Predicate::Equal, is_there, is_ours);
            let cause =
                format!("output {position}: must not be on another CUDA device than the model");
            self.require(agrees, Message::new(cause));
        }
    }

    /// The address on the device of an input, which the host has at `data`.
    pub(super) fn send(
        &mut self,
        body: &Body,
        input: usize,
        data: Name,
        session: Session<'_>,
    ) -> Name {
        let (given, slot) = (self.graph.given(), self.count(body.input_slot(input)));
        if body.is_resident(input) {
            let (state, buffer) = (session.state, self.count(session.buffers[input - given]));
            return self.locate(format_args!(
                "resident(%context, {state}, {buffer}) : (!llvm.ptr, !llvm.ptr, i64)"
            ));
        }
        if self.is_foreign && input < given {
            let tensor = self.tensor("%inputs", input);
            let can_take = self.ask(format!("@opsmith_gpu_can_take({tensor}) : (!llvm.ptr)"));
            let cause = "is on the GPU, so must be dense and row-major";
            self.require(can_take, self.explainer.refusal(input, cause));
            return self.locate(format_args!(
                "take(%context, {slot}, {tensor}) : (!llvm.ptr, i64, !llvm.ptr)"
            ));
        }
        let ty = self.graph.tensors[self.graph.inputs[input].tensor];
        let bytes = self
            .code
            .index(ty.shape.product() * ty.dtype.size(), &mut ());
        let with_host = self.code.integer(DType::Bool, 1);
        self.locate(format_args!(
            "stage(%context, {slot}, {data}, {bytes}, {with_host}) : (!llvm.ptr, i64, !llvm.ptr, i64, i1)"
        ))
    }

    /// Says which outputs stay on the device, and gives the table of the weights there.
    pub(super) fn prepare_gpu(&mut self, body: &Body) -> Name {
        for (position, output) in self.graph.outputs.iter().enumerate() {
            let stays = match output.writes {
                None if self.is_foreign => self.is_there("%outputs", position),
                Some(input) if self.is_foreign && input < self.graph.given() => {
                    self.is_there("%inputs", input)
                }
                written => (self.code).integer(
                    DType::Bool,
                    written.is_some_and(|it| body.is_resident(it)).into(),
                ),
            };
            let slot = self.count(body.output_slot(position));
            self.tell(format_args!(
                "keep(%context, {slot}, {stays}) : (!llvm.ptr, i64, i1)"
            ));
        }
        self.locate(format_args!("weights(%context) : (!llvm.ptr)"))
    }

    /// The status of the first check that failed, given the body's. A fault ends the call before that.
    pub(super) fn first_failure(&mut self, status: Value, notes: Name) -> Value {
        let first = self.code.fresh(DType::I32);
        self.code.line(format_args!(
            "{first} = func.call @opsmith_gpu_first_failure(%context, {status}) : (!llvm.ptr, i32) -> i32"
        ));
        self.require_no_fault(notes);
        first
    }

    fn require_no_fault(&mut self, notes: Name) {
        let (fault, cause, note) = (self.code.fresh(DType::I64), self.code.name(), self.notes);
        self.notes += 1;
        self.code.line(format_args!(
            "{fault}, {cause} = func.call @opsmith_gpu_fault(%context) : (!llvm.ptr) -> (i64, !llvm.ptr)"
        ));
        let address = self.code.word(notes, note);
        self.code.store_pointer(cause, address);
        for status in [Status::OutOfMemory, Status::DeviceError] {
            let number = self.count(status as usize);
            let is_other = self.code.compare(Predicate::NotEqual, fault, number);
            let pieces = vec![Piece::Cause(note)];
            self.refuse_unless(is_other, status, Message { status, pieces });
        }
    }

    /// Takes every output to its final memory. Only a fault of the device can fail the call now.
    pub(super) fn receive(&mut self, body: &Body, notes: Name) {
        let outputs = self.graph.outputs.iter().enumerate();
        for (position, _) in outputs.clone() {
            let [index, slot] = [position, body.output_slot(position)].map(|it| self.count(it));
            self.tell(format_args!(
                "deliver(%context, {index}, {slot}) : (!llvm.ptr, i64, i64)"
            ));
        }
        for (position, output) in outputs {
            if let Some(input) = output
                .writes
                .filter(|&it| self.is_foreign && it < self.graph.given())
            {
                let (index, tensor) = (self.count(position), self.tensor("%inputs", input));
                self.tell(format_args!(
                    "write_there(%context, {index}, {tensor}) : (!llvm.ptr, i64, !llvm.ptr)"
                ));
            }
        }
        self.tell(format_args!("finish(%context) : (!llvm.ptr)"));
        self.require_no_fault(notes);
    }

    /// Gives a finished output to whoever it is for, unless that is done as on the CPU.
    pub(super) fn commit(&mut self, body: &Body, position: usize, session: Session<'_>) -> bool {
        let (output, given) = (self.graph.outputs[position], self.graph.given());
        let [index, slot] = [position, body.output_slot(position)].map(|it| self.count(it));
        match output.writes {
            Some(input) if body.is_resident(input) => {
                let (state, buffer) = (session.state, self.count(session.buffers[input - given]));
                self.tell(format_args!("replace(%context, {state}, {buffer}, {slot}) : (!llvm.ptr, !llvm.ptr, i64, i64)"));
            }
            Some(input) if self.is_foreign && input < given => {
                let tensor = self.tensor("%inputs", input);
                self.tell(format_args!(
                    "write_here(%context, {index}, {tensor}) : (!llvm.ptr, i64, !llvm.ptr)"
                ));
            }
            None if self.is_foreign => {
                let dtype = dlpack::dtype_word(self.graph.tensors[output.tensor].dtype);
                let (tensor, dtype) = (
                    self.tensor("%outputs", position),
                    self.code.integer(DType::I32, dtype.into()),
                );
                self.tell(format_args!(
                    "hand_over(%context, {index}, {slot}, {tensor}, {dtype}) : (!llvm.ptr, i64, i64, !llvm.ptr, i32)"
                ));
            }
            _ => return false,
        }
        true
    }
}
