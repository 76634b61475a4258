//! From a model's file to the loop IR. It needs no MLIR.

pub(crate) mod evaluate;
pub(crate) mod import;
pub(crate) mod lower;
pub(crate) mod passes;
#[cfg(feature = "mlir")]
pub(crate) mod quantize;
