//! Prints a module as torch-mlir does.

mod types;
