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

mod api;
#[cfg(feature = "mlir")]
mod back;
mod dtype;
mod error;
mod front;
mod ir;
mod loops;
mod ops;
mod runtime;
mod tensor;

#[cfg(fuzzing)]
pub use api::fuzzing;
pub use api::opt::Opt;
pub use api::{dialect, registry};
pub use dtype::DType;
pub use error::{Error, Result};
pub use runtime::{Signature, Size, TensorSpec, files};
pub use tensor::{Primitive, Tensor};
#[cfg(feature = "mlir")]
pub use {
    api::build,
    api::cache::Cache,
    api::model::{
        CompiledModel, Device, Emit, InputType, KernelProfile, Model, Options, Pipeline, Profile,
    },
    back::target::Target,
    runtime::Abi,
};
