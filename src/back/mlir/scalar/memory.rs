//! Prints the accesses through `!llvm.ptr` that glue code is made of.

use std::fmt::Display;

use opsmith_runtime::DType;

use super::{Code, Name, Value};
use crate::loops::{Atom, Graph};

impl Code {
    /// The address of item `position` in an array of pointers or `i64`s.
    pub(crate) fn word(&mut self, array: impl Display, position: usize) -> Name {
        self.shared(format!(
            "llvm.getelementptr {array}[{position}] : (!llvm.ptr) -> !llvm.ptr, i64"
        ))
    }

    /// Stack space for `count` pointers or `i64`s. Call it in the function's first block only:
    /// in a loop the stack would grow on every trip.
    pub(crate) fn words(&mut self, count: usize) -> Name {
        let count = self.integer(DType::I64, count.max(1) as i64);
        self.assign(format_args!(
            "llvm.alloca {count} x i64 : (i64) -> !llvm.ptr"
        ))
    }

    pub(crate) fn load_pointer(&mut self, address: Name) -> Name {
        self.assign(format_args!("llvm.load {address} : !llvm.ptr -> !llvm.ptr"))
    }

    pub(crate) fn store_pointer(&mut self, pointer: impl Display, address: Name) {
        self.line(format_args!(
            "llvm.store {pointer}, {address} : !llvm.ptr, !llvm.ptr"
        ));
    }

    /// Loads a scalar that is not a bool.
    pub(crate) fn load_number(&mut self, dtype: DType, address: Name) -> Value {
        let value = self.fresh(dtype);
        self.line(format_args!(
            "{value} = llvm.load {address} : !llvm.ptr -> {}",
            value.ty
        ));
        value
    }

    pub(crate) fn store_number(&mut self, value: Value, address: Name) {
        self.line(format_args!(
            "llvm.store {value}, {address} : {}, !llvm.ptr",
            value.ty
        ));
    }

    /// Binds the input symbols of `graph` to the items of the body's argument `%symbols`.
    pub(crate) fn bind_symbols(&mut self, graph: &Graph) {
        for (position, source) in graph.symbols.iter().enumerate() {
            let address = self.word("%symbols", position);
            let value = self.load_number(DType::I64, address);
            self.bind_atom(Atom::Symbol(source.symbol), value);
        }
    }

    pub(crate) fn null(&mut self) -> Name {
        self.shared("llvm.mlir.zero : !llvm.ptr".to_owned())
    }

    pub(crate) fn is_not_null(&mut self, pointer: Name) -> Value {
        let null = self.null();
        self.pure(
            DType::Bool,
            format!("llvm.icmp \"ne\" {pointer}, {null} : !llvm.ptr"),
        )
    }
}
