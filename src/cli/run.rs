//! `opsmith run`.

use std::path::PathBuf;

use opsmith::{ErrorKind, Model, files};

use crate::arguments::{Caching, Execution, name_outputs};
use crate::expect::Expectation;
use crate::{Outcome, places, print, progress, summary};

/// Compile a model and run it once
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    execution: Execution,
    /// Where to write the inputs as they are after the run, for a model that writes to them
    #[arg(long, value_name = "FILE")]
    updated_inputs: Option<PathBuf>,
    #[command(flatten)]
    expectation: Expectation,
    #[command(flatten)]
    caching: Caching,
}

pub fn main(arguments: Arguments) -> Outcome {
    let execution = &arguments.execution;
    let model = Model::load(&execution.source.model)?;
    for path in execution.outputs.iter().chain(&arguments.updated_inputs) {
        model.check_output(path)?;
    }
    if let (Some(outputs), Some(inputs)) = (&execution.outputs, &arguments.updated_inputs) {
        places::check_apart(outputs, inputs, "where the updated inputs go")?;
    }
    let given = execution.read_inputs()?;
    let options = arguments.caching.apply(execution.options(&given))?;
    execution.generation.report(&model, &options)?;
    let attempt = |options| -> Outcome<_> {
        let model = progress::with_bar(options, |options| model.compile(options))?;
        if let Some(seed) = execution.seed {
            model.seed(seed);
        }
        let mut inputs = execution.arrange(given.clone(), model.signature())?;
        Ok((model.run(&mut inputs), model, inputs))
    };
    let (mut outputs, mut model, mut inputs) = attempt(options.clone())?;
    // Cached code was made for no inputs in particular, and these may deny what it took for granted.
    let is_denied = |error: &opsmith::Error| error.kind() == ErrorKind::OtherInputs;
    if outputs.as_ref().is_err_and(is_denied) && arguments.caching.is_on()? {
        (outputs, model, inputs) = attempt(options.cache(None))?;
    }
    let (outputs, signature) = (name_outputs(outputs?), model.signature());
    // Compared before anything is written, in case `--outputs` names the same file.
    let verdict = arguments.expectation.check(&outputs);

    let names = signature.inputs.iter().map(|input| input.name.clone());
    let inputs: Vec<_> = names.zip(inputs).collect();
    if let Some(path) = &arguments.updated_inputs {
        files::write_tensors(path, &inputs)?;
    }
    let mut report = String::new();
    if let Some(path) = &execution.outputs {
        files::write_tensors(path, &outputs)?;
    } else {
        for (name, tensor) in &outputs {
            report += &summary::describe(name, tensor);
        }
        for (name, tensor) in signature.written.iter().map(|&position| &inputs[position]) {
            report += &summary::describe(&format!("{} (written)", name.escape_debug()), tensor);
        }
    }
    let verdict = verdict?;
    crate::arguments::report_gpu(&model);
    print(report + &verdict)
}
