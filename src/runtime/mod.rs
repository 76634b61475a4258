//! What running a compiled model takes: tensor files and the call ABI. It knows no IR.

#[cfg(feature = "mlir")]
pub(crate) mod dlpack;
#[cfg(feature = "mlir")]
mod executable;
pub mod files;
mod signature;

#[cfg(feature = "mlir")]
pub(crate) use executable::{Executable, Functions, Parts};
pub use signature::{Signature, Size, TensorSpec};

/// The cores that this process may use, given its CPU affinity and its cgroup's quota.
#[cfg(feature = "mlir")]
pub(crate) fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
