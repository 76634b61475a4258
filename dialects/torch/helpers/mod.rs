//! Plain Rust that entries call. What this module exports is in scope in every entry.
//!
//! A helper file starts with `use crate::ops::prelude::*;`.

pub(crate) mod factory;
pub(crate) mod math;
pub(crate) mod python;
pub(crate) mod random;
mod copies;
mod views;
pub(crate) use copies::*;
pub(crate) use views::*;
