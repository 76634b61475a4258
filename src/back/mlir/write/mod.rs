//! Prints the loop IR in upstream dialects.

pub(super) mod linalg;
