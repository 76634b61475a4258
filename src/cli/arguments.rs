//! The arguments that several subcommands share, and what they select.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use indicatif::HumanBytes;
use opsmith::Quantization;
use opsmith::{Cache, InputType, Options, Pipeline, Signature, Tensor, files};

use crate::Outcome;

/// Which function of which model.
#[derive(Args)]
pub struct Source {
    /// A .pt2, .onnx or .mlir file; the format is told by content
    pub model: PathBuf,
    /// A function or program to compile; repeat it for several entries, of which `run` and `bench`
    /// call the first [default: the only public one, else forward or main]
    #[arg(long = "entry", value_name = "NAME")]
    pub entries: Vec<String>,
    /// The type of the next input, such as 'float32[?,4]', where the model does not state one
    #[arg(long = "input-type", value_name = "TYPE")]
    input_types: Vec<InputType>,
}

impl Source {
    pub fn options(&self) -> Options {
        Options::new()
            .input_types(self.input_types.clone())
            .entries(&self.entries)
    }

    /// For these inputs. Unless `--input-type` says otherwise, one with no type takes its tensor's.
    pub fn options_for(&self, given: &Named) -> Options {
        let options = self.options().known_inputs(given.iter().cloned());
        if !self.input_types.is_empty() {
            return options;
        }
        let found = (0..).map_while(|position| position_of(given, position));
        options.input_types(found.map(|index| InputType::from(&given[index].1)))
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum PipelineName {
    /// Fused, vectorised and threaded kernels
    Tuned,
    /// Linalg on tensors as plain loops: a slow cross-check
    Reference,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Matrices in blocks of 8-bit integers, whose inputs are rounded likewise
    Int8,
    /// As int8 with 4-bit weights, but for embedding tables and the last layer
    Int4,
    /// Half precision, with the arithmetic in f32
    F16,
    /// bfloat16, with the arithmetic in f32
    Bf16,
}

/// How code is generated.
#[derive(Args)]
pub struct Generation {
    /// The route to machine code
    #[arg(long, value_enum, default_value = "tuned")]
    pipeline: PipelineName,
    /// Sum every convolution directly, which is slower, but rounds less and stores fewer weights
    #[arg(long)]
    no_winograd: bool,
    /// Round the large float weights to a narrower format
    #[arg(long, value_enum, value_name = "FORMAT")]
    quantize: Option<Format>,
}

impl Generation {
    /// Says what `--quantize` changes, if it is given.
    pub fn report(&self, model: &opsmith::Model, options: &Options) -> opsmith::Result<()> {
        if self.quantize.is_none() {
            return Ok(());
        }
        let mut weights = model.quantized_weights(options)?;
        weights.sort_by_key(|weight| weight.format);
        for alike in weights.chunk_by(|a, b| a.format == b.format) {
            let (count, format) = (alike.len(), alike[0].format);
            let before = HumanBytes(alike.iter().map(|it| it.bytes_before as u64).sum());
            let after = HumanBytes(alike.iter().map(|it| it.bytes_after as u64).sum());
            let noun = if count == 1 { "weight" } else { "weights" };
            eprintln!("quantized {count} {noun} to {format}: {before} became {after}");
        }
        if weights.is_empty() {
            eprintln!(
                "quantized nothing: the model has no large float weight that the format suits"
            );
        }
        Ok(())
    }

    pub fn apply(&self, options: Options) -> Options {
        let options = match self.quantize {
            None => options,
            Some(Format::Int8) => options.quantize(Quantization::Int8),
            Some(Format::Int4) => options.quantize(Quantization::Int4),
            Some(Format::F16) => options.quantize(Quantization::F16),
            Some(Format::Bf16) => options.quantize(Quantization::BF16),
        };
        options
            .winograd(!self.no_winograd)
            .pipeline(match self.pipeline {
                PipelineName::Tuned => Pipeline::Tuned,
                PipelineName::Reference => Pipeline::Reference,
            })
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Device {
    /// This machine's processor
    Cpu,
    /// The best Vulkan 1.2 device
    Vulkan,
    /// The first NVIDIA GPU
    Cuda,
}

/// Whether compiled code is kept. `bench` has no such choice, since it times the compiler.
#[derive(Args)]
pub struct Caching {
    /// Neither read nor write the cache of compiled models, as with OPSMITH_CACHE=off
    #[arg(long)]
    no_cache: bool,
}

impl Caching {
    pub fn is_on(&self) -> Outcome<bool> {
        Ok(!self.no_cache && Cache::from_environment()?.is_some())
    }

    pub fn apply(&self, options: Options) -> Outcome<Options> {
        Ok(match self.no_cache {
            true => options,
            false => options.cache(Cache::from_environment()?),
        })
    }
}

/// What `run` and `bench` both take.
#[derive(Args)]
pub struct Execution {
    #[command(flatten)]
    pub source: Source,
    /// A .safetensors, .npz or .npy file, keyed by the model's names or by input_0, input_1, …
    #[arg(long, value_name = "FILE")]
    pub inputs: Option<PathBuf>,
    /// Where to write the outputs, as output_0, output_1, …
    #[arg(long, value_name = "FILE")]
    pub outputs: Option<PathBuf>,
    /// How many threads to use [default: all that affinity and cgroup limits allow]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// What the model's random numbers start from [default: a new seed from the system]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Where to run
    #[arg(long, value_enum, default_value = "cpu")]
    device: Device,
    #[command(flatten)]
    pub generation: Generation,
}

pub type Named = Vec<(String, Tensor)>;

/// The tensor that a file gives by position: as `input_N`, or as NumPy's default name `arr_N`.
fn position_of(given: &Named, position: usize) -> Option<usize> {
    let names = [format!("input_{position}"), format!("arr_{position}")];
    given.iter().position(|(name, _)| names.contains(name))
}

impl Execution {
    pub fn read_inputs(&self) -> Outcome<Named> {
        Ok((self.inputs.as_ref()).map_or(Ok(Vec::new()), files::read_tensors)?)
    }

    pub fn options(&self, given: &Named) -> Options {
        let device = match self.device {
            Device::Cpu => opsmith::Device::Cpu,
            Device::Vulkan => opsmith::Device::Vulkan,
            Device::Cuda => opsmith::Device::Cuda,
        };
        let options = self.generation.apply(self.source.options_for(given));
        options
            .device(device)
            .threads(self.threads.map_or(0, usize::from))
    }

    /// Puts the tensors of the file in the model's order. Every one must be used.
    pub fn arrange(&self, given: Named, signature: &Signature) -> Outcome<Vec<Tensor>> {
        let wanted = &signature.inputs;
        let Some(path) = self.inputs.as_deref().map(Path::display) else {
            return match wanted.first() {
                Some(first) => Err(format!("the model needs `{first}`: pass --inputs FILE").into()),
                None => Ok(Vec::new()),
            };
        };
        // A model may call its own inputs `input_1` and `input_2`, so names and positions never mix.
        let by_name =
            |position: usize| (given.iter()).position(|(name, _)| *name == wanted[position].name);
        let by_position = |position| position_of(&given, position);
        let named: Vec<_> = (0..wanted.len()).map(by_name).collect();
        let numbered: Vec<_> = (0..wanted.len()).map(by_position).collect();
        let count = |found: &[Option<usize>]| found.iter().flatten().count();
        let found = if count(&named) >= count(&numbered) {
            named
        } else {
            numbered
        };

        let names: Vec<_> = given
            .iter()
            .map(|(name, _)| format!("`{}`", name.escape_debug()))
            .collect();
        if let Some(position) = found.iter().position(Option::is_none) {
            let holds = if names.is_empty() {
                "nothing".to_owned()
            } else {
                names.join(", ")
            };
            let missing = &wanted[position];
            return Err(format!(
                "{path}: input {position} (`{missing}`) is missing; the file holds {holds}"
            )
            .into());
        }
        if let Some(index) = (0..given.len()).find(|&index| !found.contains(&Some(index))) {
            let (extra, count) = (&names[index], wanted.len());
            return Err(format!("{path}: {extra} is not among the model's {count} inputs").into());
        }
        Ok(found
            .into_iter()
            .flatten()
            .map(|index| given[index].1.clone())
            .collect())
    }
}

/// Says which GPU ran the model, since a Vulkan device may be a software driver.
pub fn report_gpu(model: &opsmith::CompiledModel) {
    if let Some(name) = model.gpu_name() {
        eprintln!("ran on {name}");
    }
}

/// Pairs the outputs with the names that files give them.
pub fn name_outputs(outputs: Vec<Tensor>) -> Named {
    let names = (0..).map(|position| format!("output_{position}"));
    names.zip(outputs).collect()
}
