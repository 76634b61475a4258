//! Every integration test, in one binary because each binary links all of LLVM.
#![cfg(feature = "mlir")]

mod command_line;
mod common;
mod ops;
mod passes;
mod registry;
