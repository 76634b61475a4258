//! The only user of MLIR and LLVM: emitters that write MLIR text, and the route to machine code.

mod bufferize;
mod compile;
mod llvm;
mod program;
mod session;
mod support;
mod target;

pub(crate) use compile::on_large_stack;
pub(crate) use program::{Effort, Lowering, Messages, Program, Unit};
pub use target::Target;
