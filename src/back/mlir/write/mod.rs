//! Prints the loop IR in dialects of whole tensors: linalg, TOSA and StableHLO.

mod arrays;
mod bounds;
mod constants;
pub(super) mod linalg;
mod locations;
mod prepare;
mod stablehlo;
mod structure;
mod tosa;

pub(super) use constants::resource_section;
pub(crate) use constants::{WEIGHT_ATTRIBUTE, is_large, weight_name};

use std::fmt;

use opsmith_runtime::{Error, Result, Tensor, byte_count};

use super::program::Messages;
use crate::loops::{Element, Graph, Node, Operation, catch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Linalg,
    Tosa,
    StableHlo,
}

impl fmt::Display for Dialect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Linalg => "linalg",
            Self::Tosa => "TOSA",
            Self::StableHlo => "StableHLO",
        })
    }
}

/// What a user may choose about MLIR text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TextOptions {
    pub has_locations: bool,
    pub skips_checks: bool,
    /// Whether large constants are further arguments, after the inputs.
    pub separates_weights: bool,
}

/// A printed function.
pub(crate) struct Function {
    pub text: String,
    /// The constants that became arguments, in order.
    pub weights: Vec<Tensor>,
    pub has_status: bool,
}

/// Whether `value` depends on what tensors hold.
fn is_from_data(value: impl Into<Element>) -> bool {
    let uses = value.into().uses();
    uses.accumulator || !uses.loads.is_empty()
}

fn can_fail(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| {
        let mut regions = node.operation.regions().into_iter();
        matches!(node.operation, Operation::Check { .. })
            || regions.any(|region| can_fail(&region.nodes))
    })
}

/// Refuses a node whose results no memory could hold.
fn check_size(graph: &Graph, node: &Node) -> Result<()> {
    for ty in node.results.iter().map(|&result| graph.tensors[result]) {
        let known = ty.shape.iter().filter_map(|size| size.as_constant());
        let known: Vec<_> = known.map(|size| size as usize).collect();
        byte_count(ty.dtype, &known)
            .map_err(|error| Error::new(node.origin.describe(&error.to_string())))?;
    }
    Ok(())
}

/// `graph` as the function `name`, under comments that say how to call it.
pub(crate) fn text(
    mut graph: Graph,
    name: &str,
    dialect: Dialect,
    options: TextOptions,
) -> Result<Function> {
    let mut messages = Messages::default();
    let mut function = catch(|| {
        prepare::prepare(&mut graph, !options.skips_checks);
        if dialect != Dialect::Linalg {
            bounds::bound_sizes(&mut graph);
        }
        match dialect {
            Dialect::Linalg => linalg::emit(&graph, name, Some(options), &mut messages),
            Dialect::Tosa => {
                tosa::check_results(&graph)?;
                tosa::narrow_sums(&mut graph);
                arrays::emit(&graph, name, &tosa::Tosa, options, &mut messages)
            }
            Dialect::StableHlo => {
                arrays::emit(&graph, name, &stablehlo::StableHlo, options, &mut messages)
            }
        }
    })??;
    let mut comments = String::new();
    for (input, first) in [(graph.random_stream, "a seed"), (graph.random_calls, "0")] {
        if let Some(input) = input {
            comments += &format!(
                "// Argument {input} decides the random numbers. Pass {first} to the first call, \
                 and to each later one the new value that the call before it returned.\n"
            );
        }
    }
    if function.has_status {
        comments += "// The last result is a status. Unless it is 0, the others mean nothing.\n";
        for (status, message) in (1..).zip(messages.iter()).skip(1) {
            comments += &format!("// {status}: {}\n", message.replace(char::is_control, " "));
        }
    }
    function.text.insert_str(0, &comments);
    Ok(function)
}
