//! Loads and runs the models that opsmith compiles. It needs neither MLIR nor LLVM.
//!
//! After `opsmith compile model.pt2 --emit shared -o libmodel.so`:
//!
//! ```no_run
//! use opsmith_runtime::{LoadOptions, Model, Tensor};
//!
//! // SAFETY: opsmith wrote the library.
//! let model = unsafe { Model::load("libmodel.so", &LoadOptions::new()) }?;
//! let session = model.session()?;
//! let outputs = session.run(&mut [Tensor::from_slice(&[1, 3], &[0.5_f32, 1.0, 2.0])?])?;
//! println!("{:?}", outputs[0].values::<f32>()?);
//! # Ok::<(), opsmith_runtime::Error>(())
//! ```
//!
//! A [`Model`] is code and weights. A [`Session`] is one user's state and random stream.

#[doc(hidden)]
pub mod abi;
#[cfg(feature = "ndarray")]
mod arrays;
mod dtype;
#[doc(hidden)]
pub mod engine;
mod error;
#[cfg(feature = "files")]
pub mod files;
mod float8;
mod input;
mod model;
mod session;
mod signature;
mod tensor;

pub use dtype::DType;
pub use error::{Error, ErrorKind, Result};
pub use input::{Element, Input};
pub use model::{LoadOptions, Model};
pub use session::Session;
pub use signature::{Entry, Signature, Size, TensorSpec};
pub use tensor::{Primitive, Tensor};
#[doc(hidden)]
pub use {
    dtype::{Category, Encoding},
    float8::Float8,
    tensor::byte_count,
};
