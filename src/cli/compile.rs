//! `opsmith compile`.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use opsmith::{Abi, Device, Emit, Model, Target, files};

use crate::arguments::{Caching, Generation, Source};
use crate::{Outcome, print, progress};

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// torch-mlir's dialect, meeting its backend contract
    Torch,
    /// Linalg on tensors, in upstream dialects only
    Linalg,
    /// TOSA
    Tosa,
    /// StableHLO
    Stablehlo,
    /// The loop IR, to be read by people
    Loops,
    /// The tuned pipeline's plan, to be read by people
    Plan,
    /// MLIR's gpu dialect: kernels, and host functions that launch them
    Gpu,
    /// The GPU kernels as one PTX module
    Ptx,
    /// MLIR's LLVM dialect
    LlvmDialect,
    /// LLVM IR as text
    LlvmIr,
    /// A position-independent object file, with a C header beside it
    Obj,
    /// A shared library, with a C header beside it
    Shared,
}

#[derive(Clone, Copy, ValueEnum)]
enum AbiName {
    /// NAME_create, NAME_run and NAME_destroy, over DLPack tensors
    Dlpack,
    /// MLIR's conventions: NAME with expanded descriptors, and _mlir_ciface_NAME
    Memref,
}

#[derive(Clone, Copy, ValueEnum)]
enum DeviceName {
    /// The processor that --target names
    Cpu,
    /// An NVIDIA GPU, whose driver is loaded at run time
    Cuda,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Weights {
    /// In the library or the text
    Embedded,
    /// In a file beside it, with the extension .weights, or for text .weights.safetensors
    File,
}

/// Write a model in another form, with its weights
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// More models, to be further entries. Each is named after its file, or is given as NAME=MODEL
    #[arg(value_name = "MODEL")]
    others: Vec<PathBuf>,
    /// Inputs to compile for, as `run` does, where the model's types or ranks depend on them
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// The form to write
    #[arg(long, value_enum, value_name = "KIND")]
    emit: Kind,
    /// The file to write, or - for standard output
    #[arg(
        short,
        long,
        value_name = "OUT",
        default_value = "-",
        required_if_eq_any([("emit", "obj"), ("emit", "shared")])
    )]
    output: PathBuf,
    /// The name of the function in the output [default: forward]
    #[arg(long, value_name = "NAME")]
    func_name: Option<String>,
    /// Ops that --emit torch keeps whole, such as aten.linear
    #[arg(long, value_name = "OP,OP", value_delimiter = ',')]
    legal_ops: Vec<String>,
    /// An x86_64 or aarch64 Linux triple [default: this machine's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// A CPU as Clang names it, or several with commas, of which a library picks the best [default: this machine's, or with --target the baseline]
    #[arg(long, value_name = "CPU")]
    target_cpu: Option<String>,
    /// Where a library runs, and what a plan is for
    #[arg(long, value_enum, default_value = "cpu")]
    device: DeviceName,
    /// The oldest NVIDIA GPU to run on, such as sm_80 [default: with --device cuda this machine's or else sm_80, and otherwise sm_70]
    #[arg(long, value_name = "ARCH", value_parser = capability)]
    gpu_arch: Option<u32>,
    #[command(flatten)]
    generation: Generation,
    /// The functions that a library exports
    #[arg(long, value_enum, default_value = "dlpack")]
    abi: AbiName,
    /// Where the weights go
    #[arg(long, value_enum, default_value = "embedded")]
    weights: Weights,
    /// Give each op of torch, linalg, tosa or stablehlo text its place in the source
    #[arg(long)]
    locations: bool,
    /// Leave the run-time checks and their status out of linalg, tosa or stablehlo text
    #[arg(long)]
    no_checks: bool,
    #[command(flatten)]
    caching: Caching,
}

fn capability(text: &str) -> Result<u32, &'static str> {
    let number = text
        .strip_prefix("sm_")
        .and_then(|digits| digits.parse().ok());
    number.ok_or("expected a name such as sm_80")
}

/// The name and the path in `NAME=MODEL`, unless a file is called that.
fn split_name(argument: &Path) -> Option<(&str, &Path)> {
    let (name, path) = argument.to_str()?.split_once('=')?;
    (!argument.exists() && !name.contains('/')).then_some((name, Path::new(path)))
}

fn load(first: &Path, others: &[PathBuf]) -> opsmith::Result<Model> {
    if others.is_empty() && split_name(first).is_none() {
        return Model::load(first);
    }
    let entry = |argument: &Path| {
        let stem = argument.file_stem().unwrap_or_default().to_string_lossy();
        let (name, path) = split_name(argument).unwrap_or((&stem, argument));
        Ok((name.to_owned(), Model::load(path)?))
    };
    let all = [first]
        .into_iter()
        .chain(others.iter().map(PathBuf::as_path));
    Model::join(all.map(entry).collect::<opsmith::Result<Vec<_>>>()?)
}

pub fn main(arguments: Arguments) -> Outcome {
    let target = Target::new(arguments.target.as_deref(), arguments.target_cpu.as_deref())?;
    let given = (arguments.inputs.as_ref()).map_or(Ok(Vec::new()), files::read_tensors)?;
    let mut options = (arguments
        .generation
        .apply(arguments.source.options_for(&given)))
    .target(target);
    // Cached code is for no inputs in particular.
    if given.is_empty() {
        options = arguments.caching.apply(options)?;
    }
    if let Some(name) = arguments.func_name {
        options = options.function_name(name);
    }
    if let Some(capability) = arguments.gpu_arch {
        options = options.gpu_architecture(capability);
    }
    let options = options
        .legal_ops(arguments.legal_ops)
        .device(match arguments.device {
            DeviceName::Cpu => Device::Cpu,
            DeviceName::Cuda => Device::Cuda,
        })
        .separate_weights(arguments.weights == Weights::File)
        .locations(arguments.locations)
        .run_time_checks(!arguments.no_checks)
        .abi(match arguments.abi {
            AbiName::Dlpack => Abi::Dlpack,
            AbiName::Memref => Abi::Memref,
        });
    let kind = match arguments.emit {
        Kind::Torch => Emit::Torch,
        Kind::Linalg => Emit::Linalg,
        Kind::Tosa => Emit::Tosa,
        Kind::Stablehlo => Emit::StableHlo,
        Kind::Loops => Emit::Loops,
        Kind::Plan => Emit::Plan,
        Kind::Gpu => Emit::Gpu,
        Kind::Ptx => Emit::Ptx,
        Kind::LlvmDialect => Emit::LlvmDialect,
        Kind::LlvmIr => Emit::LlvmIr,
        Kind::Obj => Emit::Object,
        Kind::Shared => Emit::Shared,
    };
    let (source, output) = (&arguments.source.model, &arguments.output);
    print(progress::with_bar(options, |options| {
        let model = load(source, &arguments.others)?;
        arguments.generation.report(&model, options)?;
        match output.as_os_str() == "-" {
            true => model.emit(kind, options),
            false => model.save(kind, output, options).map(|()| Vec::new()),
        }
    })?)
}
