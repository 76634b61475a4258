//! The library's front door: load a model, then compile it or write it in another form.

mod compiled;
#[cfg(test)]
mod differential;
mod gpu;
mod library;
mod options;
mod profile;
mod source;

use std::fmt;
use std::path::Path;

pub use compiled::CompiledModel;
pub use options::{Device, Emit, InputType, Options, Pipeline};
pub use profile::{KernelProfile, Profile};
use source::{Source, in_model};

use crate::api::cache::Key;
use crate::api::dialect;
use crate::back::mlir::{self, Foreign, Form, Program, on_large_stack, with_workers};
use crate::back::schedule::{self, Settings, schedule};
use crate::back::target::Target;
use crate::error::{Result, bail};
use crate::loops::{self, Graph};
use crate::runtime::files::record::{self, Opened};
use crate::runtime::{self, Image};
use crate::{Signature, files};

/// More threads than any machine has cores, yet few enough to start.
const MAX_THREADS: usize = 4096;

/// A model that has been read but not compiled.
pub struct Model {
    source: Source,
    /// What errors call it.
    name: String,
    /// The files that it was read from, its own first.
    files: Opened,
    identities: Vec<library::Identity>,
}

impl Model {
    /// Reads a `.pt2`, `.onnx` or `.mlir` file. The format is told by content, not by name.
    ///
    /// The model keeps what its files held, so they may be changed or removed afterwards.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let read = || Source::read(&files::read_model(path)?, path);
        let (source, files) = on_large_stack(|| Ok(record::opened_by(read)))?;
        let source = source.map_err(in_model(&name))?;
        let identities = files.iter().filter_map(|(path, _)| library::identity(path));
        Ok(Self {
            identities: identities.collect(),
            source,
            name,
            files,
        })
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
        let (name, files) = (name.to_owned(), Vec::new());
        Ok(Self {
            identities: Vec::new(),
            source,
            name,
            files,
        })
    }

    /// Takes a module that was [built](crate::api::dialect::Builder) or rewritten. Errors call it `name`.
    pub fn from_module(module: dialect::Module, name: &str) -> Self {
        Self {
            source: Source::Torch(Box::new(module.0)),
            name: name.to_owned(),
            files: Vec::new(),
            identities: Vec::new(),
        }
    }

    /// Checks that every op can be lowered, and finds the model's inputs and outputs.
    pub fn check(&self, options: &Options) -> Result<Signature> {
        self.work(|| Ok(mlir::signature(self.lower(options)?.interface())))
    }

    /// Compiles the model to machine code in this process, or loads it onto a GPU.
    pub fn compile(&self, options: &Options) -> Result<CompiledModel> {
        if options.device != Device::Cpu {
            let load = || gpu::GpuModel::new(self.gpu_graph(options)?, options.device);
            return self.work(load).map(CompiledModel::on_gpu);
        }
        let threads = options.threads_here()?;
        self.work(|| {
            let image = self.cached("process", options, |options| {
                let lowered = self.lower(options)?;
                let program = lowered.program(options)?;
                mlir::generate(
                    lowered.interface(),
                    program,
                    &options.target,
                    &options.progress,
                )
            })?;
            mlir::link(image, threads).map(CompiledModel::on_cpu)
        })
    }

    /// The model in another form, with its weights. All but the two libraries are UTF-8 text.
    pub fn emit(&self, kind: Emit, options: &Options) -> Result<Vec<u8>> {
        let name = options.symbol();
        mlir::check_function_name(name)?;
        if options.separate_weights {
            bail!("separate weights go beside an object file or a shared library, in a folder");
        }
        self.work(|| match kind {
            Emit::Gpu | Emit::Ptx => self.gpu_text(kind, name, options),
            Emit::Torch => self.torch_text(options),
            Emit::Linalg => match self.lower(options)? {
                Lowered::Loops(graph) => Ok(mlir::linalg_text(&graph, name)?.into_bytes()),
                Lowered::Linalg(function) => Ok(function
                    .text(options.function_name.as_deref())?
                    .into_bytes()),
            },
            Emit::Loops => {
                let graph = self.loops(options)?;
                loops::verify(&graph)?;
                Ok(loops::text(&graph).into_bytes())
            }
            Emit::Plan => {
                let graph = self.loops(options)?;
                let plan = schedule(graph.clone(), options.settings())?;
                schedule::verify(&plan, &graph)?;
                Ok(schedule::text(&plan, &graph).into_bytes())
            }
            Emit::LlvmDialect => self.library_bytes(kind, Form::LlvmDialect, options),
            Emit::LlvmIr => self.library_bytes(kind, Form::LlvmIr, options),
            Emit::Object | Emit::Shared => self.library_bytes(kind, Form::Object, options),
        })
    }

    fn loops(&self, options: &Options) -> Result<Graph> {
        match self.lower(options)? {
            Lowered::Loops(graph) => Ok(graph),
            Lowered::Linalg(_) => {
                bail!("linalg text takes the reference pipeline, which has no loop IR and no plan")
            }
        }
    }

    /// What `compile` makes for `purpose`, unless the cache has it already.
    fn cached(
        &self,
        purpose: &str,
        options: &Options,
        compile: impl Fn(&Options) -> Result<Image>,
    ) -> Result<Image> {
        let (Some(cache), Some((_, first))) = (&options.cache, self.files.first()) else {
            return compile(options);
        };
        // The messages of run-time checks name the file if it is text.
        let name = str::from_utf8(first).map_or("", |_| &self.name);
        // Few models need the values of known inputs, and code that was made for them is not kept.
        let general = options.clone().known_inputs([]);
        // As `Debug` prints them, so that no option can be forgotten.
        let decisive = general.clone().threads(0).cache(None);
        let settings = format!("{purpose} {name:?} {decisive:?}");
        let files: Vec<_> = self.files.iter().map(|(_, file)| file).collect();
        match cache.get_or_insert(|| Key::new(&settings, &files), || compile(&general)) {
            Err(_) if !options.known_inputs.is_empty() => compile(options),
            outcome => outcome,
        }
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, _)| path.as_path())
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
        options.progress.begin("scheduling");
        match (self, options.pipeline) {
            (Self::Linalg(function), _) => Ok(function.program()),
            (Self::Loops(graph), Pipeline::Reference) => mlir::reference::program(graph),
            (Self::Loops(graph), Pipeline::Tuned) => {
                with_workers(|| mlir::tuned::emit(graph, options.settings()))
            }
        }
    }
}
