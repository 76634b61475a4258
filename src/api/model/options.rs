//! The choices that a user has when compiling.

use std::str::FromStr;
use std::sync::Arc;

use opsmith_runtime::{DType, Error, Result, Tensor, bail, error};

use crate::api::cache::Cache;
use crate::back::mlir::Abi;
use crate::back::progress::Progress;
use crate::back::schedule::Settings;
use crate::back::targets::Target;
use crate::back::threads::default_threads;
use crate::front::quantize::Quantization;

/// More threads than any machine has cores, yet few enough to start.
const MAX_THREADS: usize = 4096;

/// The route from a model to machine code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pipeline {
    /// Fused, vectorised and threaded kernels.
    #[default]
    Tuned,
    /// Linalg on tensors, lowered to plain loops by MLIR's own passes. A slow cross-check.
    Reference,
}

/// Where a compiled model runs. A device that is missing is an error: nothing falls back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// This machine's processor.
    #[default]
    Cpu,
    /// The best Vulkan 1.2 device: discrete, then integrated, then a software driver.
    Vulkan,
    /// The first NVIDIA GPU, through the CUDA driver.
    Cuda,
}

/// A form that [`Model::emit`](super::Model::emit) can write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Emit {
    /// torch-mlir's dialect, meeting its backend contract.
    Torch,
    /// Linalg on tensors, in upstream dialects only.
    Linalg,
    /// TOSA, in the combinations of types that its specification lists.
    Tosa,
    /// StableHLO, with CHLO for the functions that it lacks.
    StableHlo,
    /// The loop IR, to be read by people: what each element of each tensor is.
    Loops,
    /// The tuned pipeline's plan, to be read by people: kernels, tiles, layouts and memory.
    Plan,
    /// MLIR's gpu dialect: the kernels, and host functions that launch them.
    Gpu,
    /// The GPU kernels as one PTX module that needs no library. It holds no weights.
    Ptx,
    /// MLIR's LLVM dialect.
    LlvmDialect,
    /// LLVM IR as text.
    LlvmIr,
    /// A position-independent object file that needs only libc and libm.
    Object,
    /// The same as a shared library.
    Shared,
}

/// The type of an input whose dtype or rank the model does not state.
///
/// It parses from text such as `float32[?,4]`, where `?` is a dynamic size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputType {
    /// The type of its elements.
    pub dtype: DType,
    /// The size of each dimension, or `None` where it is dynamic.
    pub shape: Vec<Option<usize>>,
}

impl From<&Tensor> for InputType {
    fn from(tensor: &Tensor) -> Self {
        Self {
            dtype: tensor.dtype(),
            shape: tensor.shape().iter().copied().map(Some).collect(),
        }
    }
}

impl FromStr for InputType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || error!("expected a type such as float32[?,4], found `{text}`");
        let (name, sizes) = text.split_once('[').ok_or_else(malformed)?;
        let sizes = sizes.trim_end().strip_suffix(']').ok_or_else(malformed)?;
        let Some(dtype) = DType::named(name.trim()) else {
            let names: Vec<_> = DType::all().map(|dtype| dtype.to_string()).collect();
            return Err(error!("`{name}` is not one of {}", names.join(", ")));
        };
        let size = |size: &str| match size.trim() {
            "?" => Ok(None),
            number => number.parse().map(Some).map_err(|_| malformed()),
        };
        let shape = sizes
            .trim()
            .split_terminator(',')
            .map(size)
            .collect::<Result<_>>()?;
        Ok(Self { dtype, shape })
    }
}

/// How to compile a model.
///
/// ```
/// use opsmith::{Options, Pipeline};
///
/// let options = Options::new().pipeline(Pipeline::Reference).threads(2);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) entries: Vec<String>,
    pub(super) input_types: Vec<InputType>,
    pub(super) known_inputs: Vec<(String, Tensor)>,
    pub(super) device: Device,
    pub(super) gpu_architecture: Option<u32>,
    pub(super) pipeline: Pipeline,
    pub(super) exact_convolutions: bool,
    pub(super) quantization: Option<Quantization>,
    pub(super) threads: usize,
    pub(crate) target: Target,
    pub(super) function_name: Option<String>,
    pub(super) abi: Abi,
    pub(super) legal_ops: Vec<String>,
    pub(crate) separate_weights: bool,
    pub(super) locations: bool,
    pub(super) skips_checks: bool,
    pub(super) cache: Option<Cache>,
    pub(super) progress: Progress,
}

impl Options {
    /// The defaults: the tuned pipeline, for this machine, on all the cores it may use.
    pub fn new() -> Self {
        Self::default()
    }

    /// The function to compile. By default it is the only public one, else `forward` or `main`.
    pub fn entry(self, name: impl Into<String>) -> Self {
        self.entries([name])
    }

    /// Several entries to compile together: functions of MLIR text, programs of a `.pt2` archive, or
    /// some of those that were [joined](super::Model::join), with which they share what that does.
    pub fn entries(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.entries = names.into_iter().map(Into::into).collect();
        self
    }

    /// Types for the inputs, in order. They matter only where the model does not state its own.
    pub fn input_types(mut self, types: impl IntoIterator<Item = InputType>) -> Self {
        self.input_types = types.into_iter().collect();
        self
    }

    /// The values that inputs will have, keyed by the model's names or by `input_0`, `input_1`, ….
    ///
    /// One is used only if an ONNX model cannot be compiled without it, as when it lists the axes
    /// of a reduction. A call with another value for that input then fails. Their shapes also tell
    /// the ranks of its outputs, where those depend on sizes, and which sizes with one name are equal.
    pub fn known_inputs(mut self, inputs: impl IntoIterator<Item = (String, Tensor)>) -> Self {
        self.known_inputs = inputs.into_iter().collect();
        self
    }

    /// Where the model runs. A library can be for the CPU or for CUDA.
    pub fn device(mut self, device: Device) -> Self {
        self.device = device;
        self
    }

    /// The oldest NVIDIA GPU that the kernels run on, such as 80 for `sm_80`.
    ///
    /// With [`Device::Cuda`] it is this machine's by default, or 80 if there is none. Otherwise it is 70.
    pub fn gpu_architecture(mut self, capability: u32) -> Self {
        self.gpu_architecture = Some(capability);
        self
    }

    /// The pipeline. For one exception, see [`Model::fallback`](super::Model::fallback).
    pub fn pipeline(mut self, pipeline: Pipeline) -> Self {
        self.pipeline = pipeline;
        self
    }

    /// Whether 3×3 convolutions may use Winograd's method, as they do by default. It is faster, but
    /// stores more weights, and rounds a few times worse relative to each result's own window.
    pub fn winograd(mut self, allowed: bool) -> Self {
        self.exact_convolutions = !allowed;
        self
    }

    /// Rounds the model's large float weights to `format`, which needs no calibration.
    /// [`Model::quantized_weights`](super::Model::quantized_weights) tells which.
    pub fn quantize(mut self, format: Quantization) -> Self {
        self.quantization = Some(format);
        self
    }

    /// How many threads a call may use. 0, the default, follows CPU affinity and cgroup limits.
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = count;
        self
    }

    /// The machine that [`Model::emit`](super::Model::emit) writes code for.
    pub fn target(mut self, target: Target) -> Self {
        self.target = target;
        self
    }

    /// What [`Model::emit`](super::Model::emit) calls the function: a C identifier, `forward` by
    /// default.
    pub fn function_name(mut self, name: impl Into<String>) -> Self {
        self.function_name = Some(name.into());
        self
    }

    /// Ops that [`Emit::Torch`] keeps whole, such as `aten.linear`, for a back end that takes them.
    pub fn legal_ops(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.legal_ops = names.into_iter().map(Into::into).collect();
        self
    }

    /// The functions that a library exports.
    pub fn abi(mut self, abi: Abi) -> Self {
        self.abi = abi;
        self
    }

    /// Whether the weights go to a file of their own. A library reads that file, and torch, linalg,
    /// TOSA or StableHLO text takes its tensors as arguments. By default they are embedded.
    pub fn separate_weights(mut self, separate: bool) -> Self {
        self.separate_weights = separate;
        self
    }

    /// Whether each op of torch, linalg, TOSA or StableHLO text says where in the source it is from.
    pub fn locations(mut self, wanted: bool) -> Self {
        self.locations = wanted;
        self
    }

    /// Whether linalg, TOSA or StableHLO text checks indices and sizes, and returns a status, as it
    /// does by default. Without checks, an input that the model would refuse gives undefined results.
    pub fn run_time_checks(mut self, wanted: bool) -> Self {
        self.skips_checks = !wanted;
        self
    }

    /// Where to keep compiled code for the next time. By default it is not kept.
    pub fn cache(mut self, cache: Option<Cache>) -> Self {
        self.cache = cache;
        self
    }

    /// Calls `listener`, from any thread, with the stage that a compilation has reached, how many
    /// of its parts are done, and how many it has, or 0 if that is unknown.
    pub fn on_progress(
        mut self,
        listener: impl Fn(&str, usize, usize) + Send + Sync + 'static,
    ) -> Self {
        self.progress = Progress(Some(Arc::new(listener)));
        self
    }

    pub(super) fn symbol(&self) -> &str {
        self.function_name.as_deref().unwrap_or("forward")
    }

    /// How many threads a call in this process gets.
    pub(super) fn threads_here(&self) -> Result<usize> {
        if self.target != Target::host() {
            bail!("only code for this machine can run here; emit it for another target");
        }
        match self.threads {
            0 => Ok(default_threads()),
            count @ ..=MAX_THREADS => Ok(count),
            count => bail!("cannot use {count} threads: the limit is {MAX_THREADS}"),
        }
    }

    pub(super) fn settings(&self) -> Settings {
        // A CPU whose features LLVM does not tell gets the code that needs none.
        let features = self.target.features().unwrap_or_default();
        let has = |name: &str| features.iter().any(|feature| feature.0 == name);
        Settings {
            dot: self.target.dot(has),
            widens_f16: has("f16c") || self.target.triple().starts_with("aarch64"),
            vector_bytes: self.target.vector_bits() / 8,
            vector_registers: self.target.vector_registers(),
            winograd: !self.exact_convolutions,
            shares_weights: false,
        }
    }
}
