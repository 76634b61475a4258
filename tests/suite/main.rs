//! Every integration test, in one binary because each binary links all of LLVM.
#![cfg(feature = "mlir")]

mod accuracy;
mod api;
mod attention;
mod cache;
mod command_line;
mod common;
mod deployment;
mod entries;
mod gpu;
mod hosts;
mod large_steps;
mod layering;
mod linalg_text;
mod linking;
mod mlir_output;
mod numerics;
mod onnx;
mod onnx_files;
mod onnx_growth;
mod ops;
mod opt;
mod ordinary_files;
mod output_files;
mod passes;
mod plans;
mod pt2;
mod quantised;
mod random;
mod refusals;
mod registry;
mod sessions;
mod size_checks;
mod tensor_files;
mod torch_text;
mod tuned;
