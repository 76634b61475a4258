//! Reads MLIR in upstream dialects from any producer.

pub(super) mod bytecode;
mod child;
pub(super) mod foreign;
pub(super) mod module;
pub(super) mod raise;
mod tm_tensor;
mod tosa;
mod values;
