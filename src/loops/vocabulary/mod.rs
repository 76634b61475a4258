//! The words that entries are written in. Everything here is in scope in `dialects/`.
//!
//! An entry runs when a model is compiled, and records nodes in the graph that [`record`] is
//! building on this thread. Its handles ([`Tensor`], [`Element`], [`SymInt`], [`Dims`]) are all
//! `Copy`. It says what each element is; loop order, layout and fusion are the scheduler's.

mod binding;
mod checks;
mod complex;
mod contents;
mod control;
mod gradient;
mod pointwise;
mod primitives;
mod random;
mod recorder;
mod reduction;
mod tensor;

pub(crate) use binding::{Argument, FromValue, IntoValue, Returned, Value};
pub(crate) use checks::{broadcast_shapes, extent, require, require_equal, require_same_shape};
pub(crate) use control::{branch, repeat, repeat_while, try_branch};
pub(crate) use gradient::{pull_back, transpose};
pub(crate) use pointwise::{Pointwise, Promotion, result_type};
pub(crate) use primitives::{concat, constant, fold, full, map, reduce, scan, scan_along};
pub(crate) use random::{random_key, set_seed};
pub(crate) use recorder::{
    Broadcasting, default_float, forget_checks, input, next_position, node_count, output,
    placeholder, push as record_node, record, set_default_float, set_origin, state, take_scratch,
    unknown_size, write_back,
};
pub(crate) use reduction::Reduction;
pub(crate) use tensor::Tensor;

pub(crate) use super::{BinaryOp, Dim, Dims, Element, Summand, SymInt, refuse};
pub(crate) use opsmith_runtime::DType;
