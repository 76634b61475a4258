//! A PyTorch and ONNX model compiler, generated from PyTorch's op registry.

mod dtype;
mod error;
mod ir;
mod loops;
mod ops;
mod passes;
mod tensor;

pub use dtype::DType;
pub use error::{Error, Result};
pub use tensor::{Primitive, Tensor};
