//! torch-mlir's `tm_tensor` dialect, which upstream MLIR lacks: scatter, scan, sort, top-k and attention.

mod expand;
mod meanings;
mod syntax;
mod text;

pub(super) use expand::expand;
pub(super) use syntax::in_generic_form;
