//! The only user of MLIR and LLVM: emitters that write MLIR text, and the route to machine code.

mod bufferize;
mod compile;
mod explain;
pub(crate) mod gpu;
mod link;
mod program;
mod read;
pub(crate) mod reference;
mod scalar;
mod session;
#[cfg(test)]
mod tests;
pub(crate) mod tuned;
mod write;

pub(crate) use compile::{on_large_stack, with_workers};
pub(crate) use explain::{Explainer, Explanations, noted_symbols};
pub(crate) use link::library::{Form, Library};
pub(crate) use link::output::{check_function_name, generate, linalg_text, link, load, signature};
pub(crate) use program::{Effort, Lowering, Messages, Program, Unit};
pub(crate) use read::foreign::{Foreign, reprint};
pub(crate) use read::raise::raise;
