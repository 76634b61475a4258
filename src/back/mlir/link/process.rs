//! A program as code in this process.

use std::any::Any;

use opsmith_runtime::abi::Image;
use opsmith_runtime::engine::linked::{self, Functions};
use opsmith_runtime::{Model, Result};

use super::entry::{self, Caller};
use super::whole::Whole;
use crate::back::llvm::Jit;
use crate::back::mlir::compile::objects;
use crate::back::mlir::program::Program;
use crate::back::progress::Progress;
use crate::back::targets::Target;
use crate::back::threads::default_threads;

/// Compiles `program` to objects that [`link`] can load.
pub(crate) fn generate(
    mut program: Program,
    target: &Target,
    progress: &Progress,
) -> Result<Image> {
    let store = program.store.take();
    let whole = Whole::new(program, Caller::Own, target)?;
    let objects = objects(
        &whole.units,
        &whole.messages,
        target,
        default_threads(),
        progress,
        store.as_deref(),
    )?;
    Ok(whole.into_image(objects))
}

/// Links what [`generate`] made into this process. Its calls run on up to `threads` threads.
pub(crate) fn link(image: Image, threads: usize) -> Result<Model> {
    // SAFETY: code for the CPU or for CUDA does not look at its device.
    unsafe { link_to_device(image, threads, Box::new(())) }
}

/// As [`link`], for code that calls back into this process for its GPU.
///
/// # Safety
/// Such code's `device` must start with the functions that `link/device.rs` lists.
pub(crate) unsafe fn link_to_device(
    image: Image,
    threads: usize,
    device: Box<dyn Any + Send + Sync>,
) -> Result<Model> {
    let jit = Jit::link(&image.objects)?;
    let functions = Functions::find(|suffix| jit.address(&format!("{}{suffix}", entry::NAME)))?;
    let entries = image.entries.clone();
    // SAFETY: the functions were generated for just this image, and the JIT keeps them alive.
    let engine = unsafe { linked::link(image, functions, Box::new(jit), threads, device) }?;
    Ok(Model::new(entries, engine))
}
