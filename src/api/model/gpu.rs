//! A model for a GPU.

use opsmith_runtime::abi::Image;
use opsmith_runtime::{Result, bail};

use super::Model;
use super::options::{Device, Emit, Options};
use crate::back::device::{Callbacks, cuda};
use crate::back::mlir;
use crate::back::schedule::gpu::{self, Settings};

/// A GPU of this machine, which a model is about to be compiled for.
pub(super) struct Opened {
    pub name: String,
    pub settings: Settings,
    callbacks: Option<Box<Callbacks>>,
}

fn cuda_settings(capability: u32) -> Result<Settings> {
    if capability < Settings::OLDEST {
        bail!(Unsupported; "sm_{capability} is too old: a GPU needs compute capability 7.0");
    }
    Ok(Settings::cuda(capability))
}

impl Opened {
    /// `None` for the CPU.
    pub(super) fn of(options: &Options) -> Result<Option<Self>> {
        Ok(Some(match options.device {
            Device::Cpu => return Ok(None),
            Device::Cuda => {
                let gpu = cuda::first_gpu()?;
                Self {
                    settings: cuda_settings(options.gpu_architecture.unwrap_or(gpu.capability))?,
                    name: gpu.name,
                    callbacks: None,
                }
            }
            Device::Vulkan => {
                let callbacks = Callbacks::open()?;
                Self {
                    name: callbacks.name.clone(),
                    settings: callbacks.settings,
                    callbacks: Some(Box::new(callbacks)),
                }
            }
        }))
    }

    /// Links an image that was made for this GPU's settings.
    pub(super) fn link(self, image: Image) -> Result<opsmith_runtime::Model> {
        let weights = image.weights.clone();
        let model = match self.callbacks {
            // SAFETY: these are the functions that code for Vulkan calls.
            Some(callbacks) => unsafe { mlir::link_to_device(image, 1, callbacks) },
            None => mlir::link(image, 1),
        };
        weights.iter().for_each(|weight| weight.release_pages());
        model
    }
}

impl Options {
    /// What a library or text is made for, if that is a GPU: by default this machine's, if it has one.
    pub(super) fn gpu_target(&self) -> Result<Option<Settings>> {
        let own = || cuda::first_gpu().ok().map(|gpu| gpu.capability);
        match self.device {
            Device::Cpu => Ok(None),
            Device::Vulkan => {
                bail!(Unsupported; "a model for Vulkan runs only in the process that compiles it")
            }
            Device::Cuda => cuda_settings(
                self.gpu_architecture
                    .or_else(own)
                    .unwrap_or(Settings::AMPERE),
            )
            .map(Some),
        }
    }
}

impl Model {
    /// The gpu dialect with a host function called `name`, PTX, or the plan.
    pub(super) fn gpu_text(&self, kind: Emit, name: &str, options: &Options) -> Result<Vec<u8>> {
        let mut graph = self.lower(options, "text for a GPU")?.1.for_gpu(options)?;
        // Without a device, text is for every GPU that can run it.
        let settings = || match options.device {
            Device::Cuda => Ok(options.gpu_target()?.expect("CUDA is a GPU")),
            _ => cuda_settings(options.gpu_architecture.unwrap_or(Settings::OLDEST)),
        };
        let text = match kind {
            Emit::Gpu => mlir::gpu::dialect_text(graph, name)?,
            Emit::Ptx => mlir::gpu::ptx_text(graph, settings()?)?,
            _ => {
                let mut checks = 1..;
                let mut number = |_: &str| checks.next().unwrap_or_default();
                gpu::plan(&mut graph, settings()?, &mut number, false)?.text(&graph)
            }
        };
        Ok(text.into_bytes())
    }
}
