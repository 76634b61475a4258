//! The only user of MLIR and LLVM: emitters that write MLIR text, and the route to machine code.

mod bufferize;
mod compile;
mod entry;
mod explain;
mod foreign;
pub(crate) mod gpu;
mod library;
mod linalg;
mod llvm;
mod output;
mod program;
pub(crate) mod reference;
mod scalar;
mod session;
mod support;
mod target;
#[cfg(test)]
mod tests;
pub(crate) mod tuned;

pub(crate) use compile::{on_large_stack, with_workers};
pub(crate) use explain::{Explainer, Explanations, noted_symbols};
pub(crate) use foreign::{Foreign, reprint};
pub(crate) use library::{Form, Library};
pub(crate) use output::{check_function_name, generate, linalg_text, link, load, signature};
pub(crate) use program::{Effort, Lowering, Messages, Program, Unit};
pub use target::Target;
pub(crate) use target::{Architecture, Libc};
