//! Readers that turn model files into the IR.

pub(crate) mod numbers;
pub(crate) mod onnx;
pub(crate) mod pt2;
