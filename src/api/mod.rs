//! What users call. The crate's root gives these their public paths.

#[cfg(feature = "mlir")]
pub mod build;
#[cfg(feature = "mlir")]
pub(crate) mod cache;
pub mod dialect;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(feature = "mlir")]
pub(crate) mod model;
pub(crate) mod opt;
pub mod registry;
