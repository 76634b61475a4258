//! A PyTorch and ONNX model compiler, generated from PyTorch's op registry.
//!
//! Load a [`Model`], compile it, and run the [`CompiledModel`] on [`Tensor`]s:
//!
//! ```
//! # #[cfg(feature = "mlir")] {
//! use opsmith::{Model, Options, Tensor};
//!
//! let model = Model::load("examples/small_cnn/model.pt2")?.compile(&Options::new())?;
//! let images = Tensor::from_slice(&[2, 1, 12, 12], &[0.5_f32; 288])?;
//! let outputs = model.run(&mut [images])?;
//! assert_eq!(outputs[0].shape(), [2, 5]);
//! println!("{:?}", outputs[0].values::<f32>()?);
//! # }
//! # Ok::<(), opsmith::Error>(())
//! ```

// The front end keeps what only the back ends call, so that it needs no feature gates inside.
#![cfg_attr(not(feature = "mlir"), allow(dead_code, unused_imports))]

#[cfg(feature = "mlir")]
pub mod build;
#[cfg(feature = "mlir")]
mod cache;
pub mod dialect;
mod dtype;
mod error;
mod formula;
#[cfg(fuzzing)]
pub mod fuzzing;
mod import;
mod ir;
mod loops;
mod lower;
#[cfg(feature = "mlir")]
mod mlir;
#[cfg(feature = "mlir")]
mod model;
mod ops;
mod opt;
#[cfg(feature = "mlir")]
mod package;
mod passes;
#[cfg(feature = "mlir")]
mod progress;
pub mod registry;
mod runtime;
#[cfg(feature = "mlir")]
mod schedule;
mod tensor;

#[cfg(feature = "mlir")]
pub use cache::Cache;
pub use dtype::DType;
pub use error::{Error, Result};
#[cfg(feature = "mlir")]
pub use mlir::Target;
#[cfg(feature = "mlir")]
pub use model::{
    CompiledModel, Device, Emit, InputType, KernelProfile, Model, Options, Pipeline, Profile,
};
pub use opt::Opt;
#[cfg(feature = "mlir")]
pub use runtime::Abi;
pub use runtime::{Signature, Size, TensorSpec, files};
pub use tensor::{Primitive, Tensor};
