//! Readers that turn model files into the IR.

pub(crate) mod pt2;
