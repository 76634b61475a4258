//! Plain Rust that entries call. What this module exports is in scope in every entry.
//!
//! A helper file starts with `use crate::ops::prelude::*;`.

mod compaction;
mod copies;
pub(crate) mod factory;
pub(crate) mod math;
pub(crate) mod python;
pub(crate) mod random;
mod views;
pub(crate) use compaction::*;
pub(crate) use copies::*;
pub(crate) use views::*;
mod indexing;
pub(crate) use indexing::*;
mod ordering;
pub(crate) use ordering::*;
mod selection;
mod sorting;
pub(crate) use selection::*;
pub(crate) use sorting::*;
mod reducing;
pub(crate) use reducing::*;
pub(crate) mod attention;
pub(crate) mod backward;
pub(crate) mod convolution;
pub(crate) mod detection;
mod differences;
pub(crate) mod einsum;
pub(crate) mod fourier;
pub(crate) mod grid;
pub(crate) mod normalization;
pub(crate) mod pooling;
pub(crate) mod products;
pub(crate) mod recurrent;
pub(crate) mod resize;
pub(crate) mod window;
pub(crate) use differences::*;
mod segments;
pub(crate) use segments::*;
pub(crate) mod distance;
pub(crate) mod factors;
pub(crate) mod loss;
pub(crate) mod matrices;
pub(crate) mod quantisation;
pub(crate) mod reflections;
pub(crate) mod special;
pub(crate) mod spectra;
