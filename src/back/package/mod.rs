//! What goes with a compiled library: its C header, its Rust wrapper, and the step that links it.

mod archive;
mod header;
mod linker;
mod replace;
mod wrapper;

pub(crate) use archive::archive;
pub(crate) use header::{check_name, header, is_generated};
pub(crate) use linker::Linker;
pub(crate) use replace::{commit_together, replace_together};
pub(crate) use wrapper::wrapper;
