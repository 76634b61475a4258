//! What the entry point does besides for a caller that is not opsmith: it takes any strides, checks
//! the outputs that it is given, and changes nothing of the caller's unless the call succeeds.

use std::ops::Range;

use opsmith_runtime::DType;
use opsmith_runtime::abi::{Message, Piece, Status, dlpack};

use super::{TENSOR, Writer};
use crate::back::mlir::program::Messages;
use crate::back::mlir::scalar::{Name, Value};

pub(super) const DECLARATIONS: &str = "
func.func private @opsmith_is_valid(!llvm.ptr) -> i1
func.func private @opsmith_gather(!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr
func.func private @opsmith_scatter(!llvm.ptr, i64, !llvm.ptr)
func.func private @opsmith_put_back(!llvm.ptr, !llvm.ptr)
func.func private @opsmith_is_apart(!llvm.ptr, !llvm.ptr, !llvm.ptr, i64) -> i1
func.func private @opsmith_is_room(!llvm.ptr, i64, i32, i32) -> i1
func.func private @opsmith_offer_room(!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64)
func.func private @opsmith_fits(!llvm.ptr, i64, !llvm.ptr) -> i1
func.func private @opsmith_hand_over(!llvm.ptr, i64, !llvm.ptr, i32)
";

impl Writer<'_> {
    pub(super) fn tensor(&mut self, array: &str, position: usize) -> Name {
        self.code.shared(format!(
            "llvm.getelementptr {array}[{position}] : (!llvm.ptr) -> !llvm.ptr, {TENSOR}"
        ))
    }

    pub(super) fn count(&mut self, number: usize) -> Value {
        self.code.integer(DType::I64, number as i64)
    }

    /// Calls a support function that answers yes or no.
    pub(super) fn ask(&mut self, call: String) -> Value {
        let answer = self.code.fresh(DType::Bool);
        (self.code).line(format_args!("{answer} = func.call {call} -> i1"));
        answer
    }

    /// How many inputs the caller passes, and how many outputs.
    fn arity(&self) -> [usize; 2] {
        let outputs = &self.graph.outputs;
        [
            self.graph.given(),
            outputs.iter().filter(|it| it.writes.is_none()).count(),
        ]
    }

    pub(super) fn require_arrays(&mut self) {
        for (array, count) in ["inputs", "outputs"].into_iter().zip(self.arity()) {
            if count > 0 {
                let first = self.tensor(&format!("%{array}"), 0);
                let is_given = self.code.is_not_null(first);
                let message = format!("`{array}` is NULL, but the model has {count}");
                self.require(is_given, Message::new(message));
            }
        }
    }

    pub(super) fn require_valid(&mut self, input: usize) {
        let tensor = self.tensor("%inputs", input);
        let is_valid = self.ask(format!("@opsmith_is_valid({tensor}) : (!llvm.ptr)"));
        let cause = "must have valid sizes, and data unless it is empty";
        self.require(is_valid, self.explainer.refusal(input, cause));
    }

    /// Checks the outputs, and that nothing which the model writes overlaps anything else. An
    /// output may be the very tensor of the input that it `continued`.
    pub(super) fn require_room(&mut self, continued: &[(usize, usize)]) {
        let (graph, [inputs, outputs]) = (self.graph, self.arity());
        let mut written = Vec::new();
        for (position, output) in graph.outputs.iter().enumerate() {
            let ty = graph.tensors[output.tensor];
            match output.writes {
                Some(input) if input < inputs => {
                    let name = graph.inputs[input].name.escape_debug();
                    let tensor = self.tensor("%inputs", input);
                    written.push((tensor, tensor, format!("input `{name}`")));
                }
                Some(_) => {}
                None => {
                    let (tensor, rank) = (
                        self.tensor("%outputs", position),
                        self.count(ty.shape.len()),
                    );
                    let dtype =
                        (self.code).integer(DType::I32, dlpack::dtype_word(ty.dtype).into());
                    let (device, places) = self.expected_device("%outputs", position);
                    let is_room = self.ask(format!(
                        "@opsmith_is_room({tensor}, {rank}, {dtype}, {device}) : (!llvm.ptr, i64, i32, i32)"
                    ));
                    let message = format!(
                        "output {position}: must have room for its shape, and either NULL data or \
                         dense, aligned {} data of rank {} {places}",
                        ty.dtype,
                        ty.shape.len()
                    );
                    self.require(is_room, Message::new(message));
                    self.require_own_device(position, device);
                    let pair = continued.iter().find(|pair| pair.0 == position);
                    let twin = pair.map_or(tensor, |pair| self.tensor("%inputs", pair.1));
                    written.push((tensor, twin, format!("output {position}")));
                }
            }
        }
        for (tensor, twin, label) in written {
            for (array, count) in [("%inputs", inputs), ("%outputs", outputs)] {
                let count = self.count(count);
                let is_apart = self.ask(format!(
                    "@opsmith_is_apart({tensor}, {twin}, {array}, {count}) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64)"
                ));
                let message = format!(
                    "{label}: is written, so must overlap neither itself nor another tensor"
                );
                self.require(is_apart, Message::new(message));
            }
        }
    }

    /// An input's dense data, which is a copy in the workspace's `slot` if need be.
    pub(super) fn gather(&mut self, input: usize, slot: usize) -> Name {
        let (tensor, slot) = (self.tensor("%inputs", input), self.count(slot));
        let data = self.code.assign(format_args!(
            "func.call @opsmith_gather(%context, {slot}, {tensor}) : (!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr"
        ));
        let is_made = self.code.is_not_null(data);
        let status = (self.code).integer(DType::I32, Messages::OUT_OF_MEMORY.into());
        self.code.exit_unless(is_made, status);
        data
    }

    /// Offers the caller's memory for a result, whose sizes go to `sizes` for now.
    pub(super) fn offer_room(&mut self, position: usize, sizes: Name) {
        let ty = self.graph.tensors[self.graph.outputs[position].tensor];
        let tensor = self.tensor("%outputs", position);
        let [index, rank, element] =
            [position, ty.shape.len(), ty.dtype.size()].map(|n| self.count(n));
        self.code.line(format_args!(
            "func.call @opsmith_offer_room(%context, {index}, {tensor}, {sizes}, {rank}, {element}) \
             : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64) -> ()"
        ));
    }

    /// `shapes` says where among the notes each output's sizes are.
    pub(super) fn require_fit(&mut self, shapes: &[Range<usize>]) {
        for (position, shape) in shapes.iter().enumerate().take(self.arity()[1]) {
            let (tensor, index) = (self.tensor("%outputs", position), self.count(position));
            let fits = self.ask(format!(
                "@opsmith_fits(%context, {index}, {tensor}) : (!llvm.ptr, i64, !llvm.ptr)"
            ));
            let mut message = Message::new(format!(
                "output {position}: the result is larger than the shape given: it is "
            ));
            message.list(shape.clone().map(Piece::Note));
            self.refuse_unless(fits, Status::OutputTooSmall, message);
        }
    }

    pub(super) fn hand_over(&mut self, position: usize) {
        let dtype = self.graph.tensors[self.graph.outputs[position].tensor].dtype;
        let (tensor, index) = (self.tensor("%outputs", position), self.count(position));
        let dtype = (self.code).integer(DType::I32, dlpack::dtype_word(dtype).into());
        self.code.line(format_args!(
            "func.call @opsmith_hand_over(%context, {index}, {tensor}, {dtype}) : (!llvm.ptr, i64, !llvm.ptr, i32) -> ()"
        ));
    }

    /// Gives the caller's `input` what was written in place to its dense `data`, if that is a copy.
    pub(super) fn put_back(&mut self, input: usize, data: Name) {
        let tensor = self.tensor("%inputs", input);
        self.code.line(format_args!(
            "func.call @opsmith_put_back({tensor}, {data}) : (!llvm.ptr, !llvm.ptr) -> ()"
        ));
    }

    /// Copies the output `position` over the caller's `input`.
    pub(super) fn scatter(&mut self, position: usize, input: usize) {
        let (tensor, index) = (self.tensor("%inputs", input), self.count(position));
        self.code.line(format_args!(
            "func.call @opsmith_scatter(%context, {index}, {tensor}) : (!llvm.ptr, i64, !llvm.ptr) -> ()"
        ));
    }
}
