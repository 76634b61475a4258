//! The SSA IR of the torch and onnx dialects, in torch-mlir's syntax.
//!
//! A [`Module`] owns every op, value and block; [`Op`], [`Value`] and [`Block`] are small handles
//! into it. Passes read through `Module`, create through [`Builder`], and copy through [`ValueMap`].

mod attribute;
mod builder;
mod clone;
mod commas;
mod kind;
mod location;
mod module;
mod number;
mod parse;
mod print;
mod query;
mod syntax;
mod types;
mod verify;

pub(crate) use attribute::{Attribute, Attributes, Elements, ElementsData};
pub(crate) use builder::Builder;
pub(crate) use clone::ValueMap;
pub(crate) use kind::{OpKind, Structural};
pub(crate) use location::Location;
pub(crate) use module::{Block, Definition, Layout, Module, Op, Position, Use, Value};
pub(crate) use parse::{is_torch_text, parse, parse_part, show_source};
pub(crate) use print::{Place, PrintOptions};
pub(crate) use query::Constant;
pub(crate) use syntax::operator_named;
pub(crate) use types::{ElementType, Size, TensorKind, TensorType, Type};
pub(crate) use verify::{is_subtype, suits_torch_mlir, verify, verify_schema};

/// How deep regions, types, attributes and locations may nest, since code recurses over them.
pub(crate) const MAX_NESTING: usize = 64;

/// The attribute that holds the model's own name for an argument or a stored tensor.
pub(crate) const NAME: &str = "opsmith.name";

/// On a random op: an integer that fixes its numbers, whatever seed the model is given.
pub(crate) const SEED: &str = "opsmith.seed";

/// The attribute of a function in which no dynamic size broadcasts, even when it is 1.
pub(crate) const STRICT_SHAPES: &str = "torch.assume_strict_symbolic_shapes";

/// On a function: the `ScalarType` of `torch.get_default_dtype()`, unless that was float32.
pub(crate) const DEFAULT_DTYPE: &str = "torch.default_dtype";
