//! Plain Rust that entries call. What this module exports is in scope in every entry.
//!
//! A helper file starts with `use crate::ops::prelude::*;`.
