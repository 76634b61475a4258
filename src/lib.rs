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

// Ops refuse by unwinding, which also decides whether a loop of a valid model stays rolled.
#[cfg(all(panic = "abort", not(fuzzing)))]
compile_error!(
    "opsmith's compiler needs `panic = \"unwind\"`. To run models under `panic = \"abort\"`, compile \
     them ahead, with the command or from a build script, and depend on opsmith-runtime instead."
);

mod api;
#[cfg(feature = "mlir")]
mod back;
mod front;
mod ir;
mod loops;
mod ops;

#[cfg(fuzzing)]
pub use api::fuzzing;
pub use api::opt::Opt;
pub use api::{dialect, registry};
pub use opsmith_runtime::{
    DType, Element, Entry, Error, ErrorKind, Input, Primitive, Result, Session, Signature, Size,
    Tensor, TensorSpec, files,
};
#[cfg(feature = "mlir")]
pub use {
    api::build,
    api::cache::Cache,
    api::model::{
        CompiledModel, Device, Emit, InputType, KernelProfile, Model, Options, Pipeline, Profile,
        Quantization, QuantizedWeight,
    },
    back::mlir::Abi,
    back::targets::Target,
};
