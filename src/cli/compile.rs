//! `opsmith compile`.

use std::path::PathBuf;

use clap::ValueEnum;
use opsmith::{Emit, Model, Target, files};

use crate::arguments::{Generation, Source};
use crate::{Outcome, print};

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// torch-mlir's dialect, meeting its backend contract
    Torch,
    /// Linalg on tensors, in upstream dialects only
    Linalg,
    /// MLIR's LLVM dialect
    LlvmDialect,
    /// LLVM IR as text
    LlvmIr,
    /// A position-independent object file
    Obj,
}

/// Write a model in another form, with its weights
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// The form to write
    #[arg(long, value_enum, value_name = "KIND")]
    emit: Kind,
    /// The file to write, or - for standard output
    #[arg(
        short,
        long,
        value_name = "OUT",
        default_value = "-",
        required_if_eq("emit", "obj")
    )]
    output: PathBuf,
    /// The name of the function in the output [default: forward]
    #[arg(long, value_name = "NAME")]
    func_name: Option<String>,
    /// An x86_64 or aarch64 Linux triple [default: this machine's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// A CPU as Clang names it [default: this machine's, or with --target the baseline]
    #[arg(long, value_name = "CPU")]
    target_cpu: Option<String>,
    #[command(flatten)]
    generation: Generation,
}

pub fn main(arguments: Arguments) -> Outcome {
    let target = Target::new(arguments.target.as_deref(), arguments.target_cpu.as_deref())?;
    let mut options = (arguments.generation.apply(arguments.source.options())).target(target);
    if let Some(name) = arguments.func_name {
        options = options.function_name(name);
    }
    let kind = match arguments.emit {
        Kind::Torch => Emit::Torch,
        Kind::Linalg => Emit::Linalg,
        Kind::LlvmDialect => Emit::LlvmDialect,
        Kind::LlvmIr => Emit::LlvmIr,
        Kind::Obj => Emit::Object,
    };
    let bytes = Model::load(&arguments.source.model)?.emit(kind, &options)?;
    if arguments.output.as_os_str() == "-" {
        return print(bytes);
    }
    Ok(files::write_atomically(&arguments.output, |out| {
        out.write_all(&bytes)
    })?)
}
