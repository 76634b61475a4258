//! Reads MLIR in upstream dialects from any producer.

pub(super) mod foreign;
pub(super) mod raise;
