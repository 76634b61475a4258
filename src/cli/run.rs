//! `opsmith run`.

use std::path::PathBuf;

use opsmith::{Model, files};

use crate::arguments::{Execution, name_outputs};
use crate::{Outcome, print, summary};

/// Compile a model and run it once
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    execution: Execution,
    /// Where to write the inputs as they are after the run, for a model that writes to them
    #[arg(long, value_name = "FILE")]
    updated_inputs: Option<PathBuf>,
}

pub fn main(arguments: Arguments) -> Outcome {
    let execution = &arguments.execution;
    let model = Model::load(&execution.source.model)?;
    let given = execution.read_inputs()?;
    let model = model.compile(&execution.options(&given))?;
    let signature = model.signature();
    let mut inputs = execution.arrange(given, signature)?;
    let mut outputs = name_outputs(model.run(&mut inputs)?);

    let names = signature.inputs.iter().map(|input| input.name.clone());
    let inputs: Vec<_> = names.zip(inputs).collect();
    if let Some(path) = &arguments.updated_inputs {
        files::write_tensors(path, &inputs)?;
    }
    if let Some(path) = &execution.outputs {
        return Ok(files::write_tensors(path, &outputs)?);
    }
    for &position in &signature.written {
        let (name, tensor) = &inputs[position];
        outputs.push((format!("{} (written)", name.escape_debug()), tensor.clone()));
    }
    (outputs.iter()).try_for_each(|(name, tensor)| print(summary::describe(name, tensor)))
}
