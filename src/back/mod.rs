//! From the loop IR to machine code, on a GPU or in a library. It knows no op names.

pub(crate) mod device;
pub(crate) mod llvm;
pub(crate) mod mlir;
pub(crate) mod package;
pub(crate) mod progress;
pub(crate) mod schedule;
pub(crate) mod targets;
pub(crate) mod threads;
