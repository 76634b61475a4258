//! `opsmith check`.

use opsmith::{Model, Signature};

use crate::arguments::Source;
use crate::{Outcome, print};

/// Check that a model is valid and supported, and list its inputs and outputs
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// Print the fused kernels instead, in Graphviz's DOT language
    #[arg(long)]
    graph: bool,
}

pub fn main(Arguments { source, graph }: Arguments) -> Outcome {
    let model = Model::load(&source.model)?;
    if graph {
        return print(model.picture(&source.options())?);
    }
    if source.entries.len() < 2 {
        return print(describe(&model.check(&source.options())?));
    }
    let mut text = String::new();
    for entry in &source.entries {
        let signature = model.check(&source.options().entry(entry))?;
        text += &format!("entry {}\n{}", entry.escape_debug(), describe(&signature));
    }
    print(text)
}

fn describe(signature: &Signature) -> String {
    let mut text = "inputs\n".to_owned();
    for (position, input) in signature.inputs.iter().enumerate() {
        let is_written = signature.written.contains(&position);
        text += &format!("  {input}{}\n", if is_written { " (written)" } else { "" });
    }
    text += "outputs\n";
    for output in &signature.outputs {
        text += &format!("  {output}\n");
    }
    text
}
