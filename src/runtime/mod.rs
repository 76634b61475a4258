//! What running a compiled model takes: tensor files and the call ABI. It knows no IR.

#[cfg(feature = "mlir")]
mod description;
#[cfg(feature = "mlir")]
pub(crate) mod dlpack;
#[cfg(feature = "mlir")]
mod executable;
pub mod files;
#[cfg(feature = "mlir")]
pub(crate) mod fork;
#[cfg(feature = "mlir")]
mod image;
#[cfg(feature = "mlir")]
mod message;
#[cfg(feature = "mlir")]
mod random;
mod signature;
#[cfg(feature = "mlir")]
mod weights;

pub use signature::{Signature, Size, TensorSpec};
#[cfg(feature = "mlir")]
pub(crate) use {
    description::Description,
    executable::{Executable, Functions, Parts},
    image::Image,
    message::{Message, Piece},
    random::{RandomState, Seed},
    weights::{WeightBlock, padding},
};

/// The functions that a compiled library exports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg(feature = "mlir")]
pub enum Abi {
    /// `NAME_create`, `NAME_run` and `NAME_destroy`, over DLPack tensors.
    #[default]
    Dlpack,
    /// MLIR's conventions: `NAME` takes expanded memref descriptors, and `_mlir_ciface_NAME`
    /// pointers to them.
    Memref,
}

/// The cores that this process may use, given its CPU affinity and its cgroup's quota.
#[cfg(feature = "mlir")]
pub(crate) fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
