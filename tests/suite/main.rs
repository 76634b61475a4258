//! Every integration test, in one binary because each binary links all of LLVM.
#![cfg(feature = "mlir")]

mod api;
mod command_line;
mod common;
mod ops;
mod linalg_text;
mod passes;
mod registry;
mod tensor_files;
