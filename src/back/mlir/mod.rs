//! The only user of MLIR: emitters that write its text, and the route from that to machine code.

mod blocks;
mod bufferize;
mod compile;
mod explain;
pub(crate) mod gpu;
mod instance;
mod link;
mod program;
mod read;
pub(crate) mod reference;
mod scalar;
mod steps;
#[cfg(test)]
mod tests;
pub(crate) mod tuned;
mod weights;
mod write;

pub use link::library::Abi;
pub(crate) use link::library::{Form, Library, Placement, check_function_name};
pub(crate) use link::process::{generate, link, link_to_device};
pub(crate) use link::signature::signature;
pub(crate) use program::{CodeStore, Program};
pub(crate) use read::bytecode::bytecode_as_text;
pub(crate) use read::foreign::{Foreign, NamedWeights};
pub(crate) use read::module::reprint;
pub(crate) use read::raise::{Entries, raise};
pub(crate) use write::{Dialect, TextOptions, WEIGHT_ATTRIBUTE, is_large, text, weight_name};
