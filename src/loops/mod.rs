//! The loop IR: what each element of each tensor is, before any loop order or layout is chosen.
//!
//! It knows neither op names nor MLIR.

mod arithmetic;
mod complex;
mod dims;
mod element;
pub(crate) mod formula;
mod graph;
mod intern;
pub(crate) mod interpret;
pub(crate) mod listing;
mod named_sizes;
mod number;
mod print;
mod refusal;
mod rewrite;
mod summand;
mod symbolic;
mod verify;
pub(crate) mod vocabulary;

pub(crate) use dims::{Dim, Dims, MAX_RANK, check_rank};
pub(crate) use element::{Element, Kind};
pub(crate) use graph::*;
pub(crate) use intern::Arena;
pub(crate) use number::{BinaryOp, Number, Predicate, UnaryOp};
pub(crate) use print::text;
pub(crate) use refusal::{catch, raise, refuse};
pub(crate) use rewrite::{Load, Rewriter, Uses};
pub(crate) use summand::Summand;
pub(crate) use symbolic::{Atom, SymInt, Symbol, Variable};
pub(crate) use verify::{Bindings, verify};
