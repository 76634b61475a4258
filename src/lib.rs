//! A PyTorch and ONNX model compiler, generated from PyTorch's op registry.

mod dtype;
mod error;
mod ir;
mod loops;
#[cfg(feature = "mlir")]
mod mlir;
mod ops;
mod opt;
mod passes;
pub mod registry;
mod tensor;

pub use dtype::DType;
pub use error::{Error, Result};
#[cfg(feature = "mlir")]
pub use mlir::Target;
pub use opt::Opt;
pub use tensor::{Primitive, Tensor};
