//! The library's front door: load a model, then compile it or write it in another form.

mod compiled;
mod options;
mod profile;
mod source;

use std::fmt;
use std::path::Path;

pub use compiled::CompiledModel;
pub use options::{Emit, InputType, Options, Pipeline};
pub use profile::{KernelProfile, Profile};
use source::{Source, in_model};

use crate::error::{Result, bail};
use crate::loops::Graph;
use crate::mlir::{self, Foreign, Form, Program, on_large_stack};
use crate::schedule::Settings;
use crate::{Signature, Target, files, runtime};

/// More threads than any machine has cores, yet few enough to start.
const MAX_THREADS: usize = 4096;

/// A model that has been read but not compiled.
pub struct Model {
    source: Source,
    /// What errors call it.
    name: String,
}

impl Model {
    /// Reads a `.pt2`, `.onnx` or `.mlir` file. The format is told by content, not by name.
    ///
    /// Weights stay mapped, so the file must not be rewritten in place while they are in use.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let file = files::map(path).map_err(|error| error.at(&name))?;
        let source = on_large_stack(|| Source::read(&file, path)).map_err(in_model(&name))?;
        Ok(Self { source, name })
    }

    /// Reads MLIR text in the torch dialect or in upstream dialects. Errors call it `name`.
    ///
    /// ```
    /// use opsmith::{Model, Options, Tensor};
    ///
    /// let text = "func.func @double(%x: tensor<?xf32>) -> tensor<?xf32> {
    ///   %sum = arith.addf %x, %x : tensor<?xf32>
    ///   return %sum : tensor<?xf32>
    /// }";
    /// let model = Model::parse(text, "double")?.compile(&Options::new())?;
    /// let outputs = model.run(&mut [Tensor::from_slice(&[2], &[1.5_f32, -4.0])?])?;
    /// assert_eq!(outputs[0].values::<f32>()?, [3.0, -8.0]);
    /// # Ok::<(), opsmith::Error>(())
    /// ```
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        let source = on_large_stack(|| Source::parse(text, name)).map_err(in_model(name))?;
        let name = name.to_owned();
        Ok(Self { source, name })
    }

    /// Checks that every op can be lowered, and finds the model's inputs and outputs.
    pub fn check(&self, options: &Options) -> Result<Signature> {
        self.work(|| Ok(mlir::signature(self.lower(options)?.interface())))
    }

    /// Compiles the model to machine code in this process.
    pub fn compile(&self, options: &Options) -> Result<CompiledModel> {
        let threads = options.threads_here()?;
        self.work(|| {
            let lowered = self.lower(options)?;
            let program = lowered.program(options)?;
            mlir::load(lowered.interface(), program, &options.target, threads).map(CompiledModel)
        })
    }

    /// The model in another form, with its weights. All but [`Emit::Object`] are UTF-8 text.
    pub fn emit(&self, kind: Emit, options: &Options) -> Result<Vec<u8>> {
        let name = options.function_name.as_deref().unwrap_or("forward");
        mlir::check_function_name(name)?;
        let standalone = |form| {
            let lowered = self.lower(options)?;
            let program = lowered.program(options)?;
            mlir::standalone(lowered.interface(), program, name, &options.target, form)
        };
        self.work(|| match kind {
            Emit::Torch => self.torch_text(options),
            Emit::Linalg => match self.lower(options)? {
                Lowered::Loops(graph) => Ok(mlir::linalg_text(&graph, name)?.into_bytes()),
                Lowered::Linalg(function) => Ok(function
                    .text(options.function_name.as_deref())?
                    .into_bytes()),
            },
            Emit::LlvmDialect => standalone(Form::LlvmDialect),
            Emit::LlvmIr => standalone(Form::LlvmIr),
            Emit::Object => standalone(Form::Object),
        })
    }

    fn work<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_large_stack(work).map_err(in_model(&self.name))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Model").field(&self.name).finish()
    }
}

impl Options {
    /// How many threads a call in this process gets.
    fn threads_here(&self) -> Result<usize> {
        if self.target != Target::host() {
            bail!("only code for this machine can run here; emit it for another target");
        }
        match self.threads {
            0 => Ok(runtime::default_threads()),
            count @ ..=MAX_THREADS => Ok(count),
            count => bail!("cannot use {count} threads: the limit is {MAX_THREADS}"),
        }
    }

    fn settings(&self) -> Settings {
        Settings {
            vector_bytes: self.target.vector_bits() / 8,
            vector_registers: self.target.vector_registers(),
            winograd: !self.exact_convolutions,
        }
    }
}

/// The entry function in the form that the pipelines start from.
enum Lowered {
    Loops(Graph),
    Linalg(Foreign),
}

impl Lowered {
    /// A graph whose inputs and outputs are the function's.
    fn interface(&self) -> &Graph {
        match self {
            Self::Loops(graph) => graph,
            Self::Linalg(function) => &function.interface,
        }
    }

    fn program(&self, options: &Options) -> Result<Program> {
        match (self, options.pipeline) {
            (Self::Linalg(function), _) => Ok(function.program()),
            (Self::Loops(graph), Pipeline::Reference) => mlir::reference::program(graph),
            (Self::Loops(graph), Pipeline::Tuned) => mlir::tuned::emit(graph, options.settings()),
        }
    }
}
