//! The library's front door: load a model, then compile it or write it in another form.

mod beside;
mod compiled;
#[cfg(test)]
mod differential;
mod gpu;
mod library;
mod lowering;
mod options;
mod profile;
mod source;
mod text;

use std::fmt;
use std::path::Path;

pub use crate::front::quantize::{Quantization, QuantizedWeight};
pub use compiled::CompiledModel;
pub use options::{Device, Emit, InputType, Options, Pipeline};
pub use profile::{KernelProfile, Profile};

use opsmith_runtime::abi::Image;
use opsmith_runtime::{Error, ErrorKind, Result, Signature, bail};
use rustc_hash::FxHashSet;

use self::gpu::Opened;
use self::source::{Part, Source};
use crate::api::cache::Key;
use crate::api::dialect;
use crate::back::mlir::{self, Form};
use crate::back::schedule::{self, schedule};
use crate::back::threads::on_large_stack;
use crate::loops::{self, Arena, Graph};

/// A model that has been read but not compiled.
pub struct Model {
    parts: Vec<Part>,
    /// What errors call it.
    name: String,
}

fn check_entry_names<'a>(names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = FxHashSet::default();
    for name in names {
        if name.contains('\0') {
            bail!(InvalidArgument; "the entry's name {name:?} holds a NUL character");
        } else if !seen.insert(name) {
            bail!(InvalidArgument; "two entries are called {name:?}");
        }
    }
    Ok(())
}

impl Model {
    fn of(part: Part) -> Self {
        Self {
            name: part.name.clone(),
            parts: vec![part],
        }
    }

    /// Reads a `.pt2`, `.onnx` or `.mlir` file. The format is told by content, not by name.
    ///
    /// The model keeps what its files held, so they may be changed or removed afterwards.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Part::new(&path.display().to_string(), || Source::read(path)).map(Self::of)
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
        Part::new(name, || Source::parse(text, name)).map(Self::of)
    }

    /// Takes a module that was [built](crate::api::dialect::Builder) or rewritten. Errors call it `name`.
    pub fn from_module(module: dialect::Module, name: &str) -> Self {
        Self::of(Part {
            entry: None,
            source: Source::Torch(Box::new(module.0)),
            name: name.to_owned(),
            files: Vec::new(),
            identities: Vec::new(),
            _arena: Default::default(),
        })
    }

    /// One model whose entries are these, under the names given.
    ///
    /// Compiled, it stores weights with equal contents once. Buffers with one name are one piece
    /// of state, if any entry writes it, and must have the same type and first value in each.
    ///
    /// ```
    /// use opsmith::{Model, Options, Tensor};
    ///
    /// let unary = |op: &str| Model::parse(&format!("func.func @f(%x: f32) -> f32 {{
    ///   %y = {op} %x : f32
    ///   return %y : f32
    /// }}"), op);
    /// let model = Model::join([("negate", unary("arith.negf")?), ("root", unary("math.sqrt")?)])?;
    /// let (model, x) = (model.compile(&Options::new())?, Tensor::from_slice(&[], &[9.0_f32])?);
    /// assert_eq!(model.call("root", [(&x).into()])?[0].values::<f32>()?, [3.0]);
    /// # Ok::<(), opsmith::Error>(())
    /// ```
    pub fn join(entries: impl IntoIterator<Item = (impl Into<String>, Self)>) -> Result<Self> {
        let mut parts = Vec::new();
        for (entry, model) in entries {
            let Ok([part]) = <[Part; 1]>::try_from(model.parts) else {
                bail!(
                    "{} has several entries already, so cannot be one",
                    model.name
                );
            };
            parts.push(Part {
                entry: Some(entry.into()),
                ..part
            });
        }
        if parts.is_empty() {
            bail!("a model needs at least one entry");
        }
        check_entry_names(parts.iter().filter_map(|part| part.entry.as_deref()))?;
        let names: Vec<_> = parts.iter().map(|part| part.name.as_str()).collect();
        Ok(Self {
            name: names.join(" + "),
            parts,
        })
    }

    /// Checks that every op of one entry can be lowered, and finds its inputs and outputs.
    pub fn check(&self, options: &Options) -> Result<Signature> {
        self.work(|| {
            Ok(mlir::signature(
                self.lower(options, "a signature")?.1.interface(),
            ))
        })
    }

    /// Compiles the model to machine code in this process, or loads it onto a GPU.
    pub fn compile(&self, options: &Options) -> Result<CompiledModel> {
        options.check_compiled()?;
        let threads = options.threads_here()?;
        self.work(|| {
            let gpu = Opened::of(options)?;
            let (settings, gpu_name) = gpu
                .as_ref()
                .map(|it| (it.settings, it.name.clone()))
                .unzip();
            let image = self.cached(&format!("process {settings:?}"), options, |options| {
                let program = self.program(options, settings)?;
                mlir::generate(program, &options.target, &options.progress)
            })?;
            let model = match gpu {
                Some(gpu) => gpu.link(image)?,
                None => mlir::link(image, threads)?,
            };
            Ok(CompiledModel { model, gpu_name })
        })
    }

    /// The model in another form, with its weights. All but the two libraries are UTF-8 text.
    ///
    /// Only the forms from the LLVM dialect down can have several entries.
    pub fn emit(&self, kind: Emit, options: &Options) -> Result<Vec<u8>> {
        let name = options.symbol();
        mlir::check_function_name(name)?;
        if options.separate_weights {
            bail!("separate weights go beside a library or a function over tensors, in a folder");
        }
        if !kind.is_of_tensors() {
            options.check_compiled()?;
        }
        if matches!(kind, Emit::Plan | Emit::LlvmDialect) && options.target.versions().len() > 1 {
            bail!(InvalidArgument; "a plan and the LLVM dialect are for one CPU, not a list");
        }
        self.work(|| match kind {
            Emit::Torch | Emit::Linalg | Emit::Tosa | Emit::StableHlo => {
                Ok(self.text(kind, options)?.0.into_bytes())
            }
            Emit::Gpu | Emit::Ptx => self.gpu_text(kind, name, options),
            Emit::Plan if options.device != Device::Cpu => self.gpu_text(kind, name, options),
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
        self.lower(options, "a listing")?.1.into_loops()
    }

    /// What `compile` makes for `purpose`, unless the cache has it already.
    fn cached(
        &self,
        purpose: &str,
        options: &Options,
        compile: impl Fn(&Options) -> Result<Image>,
    ) -> Result<Image> {
        let has_files = self.parts.iter().all(|part| !part.files.is_empty());
        let Some(cache) = options.cache.as_ref().filter(|_| has_files) else {
            return compile(options);
        };
        // The messages of run-time checks name the file if it is text.
        let name = |part: &Part| {
            str::from_utf8(&part.files[0].1)
                .is_ok()
                .then(|| part.name.clone())
        };
        let parts: Vec<_> = self
            .parts
            .iter()
            .map(|part| (&part.entry, name(part), part.files.len()))
            .collect();
        // Few models need the values of known inputs, and code that was made for them is not kept.
        let general = options.clone().known_inputs([]);
        // As `Debug` prints them, so that no option can be forgotten.
        let decisive = general.clone().threads(0).cache(None);
        let settings = format!("{purpose} {parts:?} {decisive:?}");
        let files: Vec<_> = self
            .parts
            .iter()
            .flat_map(|part| &part.files)
            .map(|(_, file)| file)
            .collect();
        match cache.get_or_insert(|| Key::new(&settings, &files), || compile(&general)) {
            Err(_) if !options.known_inputs.is_empty() => compile(options),
            outcome => outcome,
        }
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        let files = self.parts.iter().flat_map(|part| &part.files);
        files.map(|(path, _)| path.as_path())
    }

    /// Runs a compilation, and frees its expressions. So `work` may return none of them.
    fn work<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        // SAFETY: the thread ends here, its workers with it, and it gives only text, signatures and code.
        let (outcome, _arena) =
            on_large_stack(|| Ok((work(), unsafe { Arena::of_this_thread() })))?;
        outcome.map_err(|error| self.blame(error))
    }

    /// Makes an error of a compilation start with the model's name, unless it names a part.
    fn blame(&self, error: Error) -> Error {
        let error = error.or_kind(ErrorKind::InvalidModel);
        match self
            .parts
            .iter()
            .any(|part| source::is_in(&error, &part.name))
        {
            true => error,
            false => source::in_model(&self.name)(error),
        }
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Model").field(&self.name).finish()
    }
}
