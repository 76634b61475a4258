//! What running a compiled model takes: tensor files and the call ABI. It knows no IR.

pub(crate) mod dlpack;
mod executable;
pub mod files;
mod signature;

pub(crate) use executable::{Executable, Functions, Parts};
pub use signature::{Signature, Size, TensorSpec};

/// The cores that this process may use, given its CPU affinity and its cgroup's quota.
pub(crate) fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
