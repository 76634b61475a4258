//! Prints the loop IR in upstream dialects.

pub(super) mod linalg;

use linalg::Weights;

use opsmith_runtime::Result;

use super::program::Messages;
use crate::loops::Graph;

/// `graph` as a function of linalg on tensors, with its weights.
pub(crate) fn linalg_text(graph: &Graph, name: &str) -> Result<String> {
    let mut messages = Messages::default();
    let function = linalg::emit(graph, name, Weights::Inlined, &mut messages)?;
    let mut text = String::new();
    for (input, first) in [(graph.random_stream, "a seed"), (graph.random_calls, "0")] {
        if let Some(input) = input {
            text += &format!(
                "// Argument {input} decides the random numbers. Pass {first} to the first call, \
                 and to each later one the new value that the call before it returned.\n"
            );
        }
    }
    if function.has_status {
        text += "// The last result is a status. Unless it is 0, the others mean nothing.\n";
        for (status, message) in (1..).zip(messages.iter()).skip(1) {
            text += &format!("// {status}: {}\n", message.replace(char::is_control, " "));
        }
    }
    Ok(text + &function.text)
}
