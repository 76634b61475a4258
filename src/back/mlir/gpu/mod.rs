//! Prints a launch plan in the gpu dialect, and takes its kernels to SPIR-V or PTX.

mod host;
mod kernel;
mod listing;
mod printer;
mod spirv;

use indexmap::IndexSet;
use melior::StringRef;
use melior::ir::Module;
use melior::ir::attribute::{ArrayAttribute, AttributeLike};
use melior::ir::operation::OperationLike;

pub(crate) use host::dialect_text;
pub(crate) use spirv::{instructions, spirv};

use opsmith_runtime::{Result, error};

use super::instance::{Instance, has_name, top_level};
use super::scalar::Style;
use crate::back::schedule::gpu::{Arithmetic, LaunchPlan};

/// Stands for a kernel's name until equal kernels have been merged.
const NAME: &str = "@?";

/// The driver compiles PTX for an old chip to any later one.
const PTX_PASSES: &str = "nvvm-attach-target{chip=sm_70 features=+ptx60 O=2},\
    gpu.module(convert-scf-to-cf,convert-math-to-llvm,convert-gpu-to-nvvm,canonicalize,cse,\
    reconcile-unrealized-casts),gpu-module-to-binary{format=isa}";

/// How a kernel declares its shared memory, on which MLIR's two lowerings disagree.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shared {
    Attributed,
    Allocated,
}

/// The distinct kernels of a plan, in some form.
pub(crate) struct Kernels<T> {
    pub code: T,
    /// For each launch, the number of its kernel. Numbers first appear in rising order.
    pub numbers: Vec<usize>,
}

/// The text of a `gpu.func` for each distinct kernel.
fn functions(
    plan: &LaunchPlan,
    arithmetic: Arithmetic,
    shared: Shared,
    style: Style,
) -> Kernels<Vec<String>> {
    let mut texts = IndexSet::new();
    let emit = |launch| kernel::emit(&plan.buffers, launch, arithmetic, shared, style);
    let numbers = (plan.launches.iter().map(emit))
        .map(|text| texts.insert_full(text).0)
        .collect();
    let name = |(number, text): (usize, String)| text.replace(NAME, &format!("@kernel_{number}"));
    Kernels {
        code: texts.into_iter().enumerate().map(name).collect(),
        numbers,
    }
}

/// Every kernel in one `gpu.module @kernels`.
fn device_module(plan: &LaunchPlan, style: Style) -> Kernels<String> {
    let Kernels { code, numbers } = functions(plan, Arithmetic::Native, Shared::Attributed, style);
    let code = format!("gpu.module @kernels {{\n{}}}\n", code.concat());
    Kernels { code, numbers }
}

/// One PTX module that needs no library, with the launch plan as a comment.
pub(crate) fn ptx(plan: &LaunchPlan) -> Result<Kernels<String>> {
    let Kernels { code, numbers } = device_module(plan, Style::Ptx);
    let instance = Instance::new();
    let lower = || {
        let mut module = instance.parse(&code)?;
        instance.run(&mut module, PTX_PASSES)?;
        binaries(&module)
    };
    let binaries = lower().map_err(|error| error.at("internal error in lowering to PTX"))?;
    let assembly = String::from_utf8_lossy(&binaries.concat()).replace('\0', "");
    let code = listing::comment(plan, &numbers) + &assembly;
    Ok(Kernels { code, numbers })
}

/// What `gpu-module-to-binary` made of each `gpu.module`.
fn binaries(module: &Module<'_>) -> Result<Vec<Vec<u8>>> {
    let mut operations = top_level(module);
    operations.retain(|&operation| has_name(operation, "gpu.binary"));
    let bytes = operations.into_iter().map(|binary| {
        let objects = ArrayAttribute::try_from(binary.attribute("objects").ok()?).ok()?;
        let object = objects.element(0).ok()?;
        // SAFETY: the verifier lets only object attributes into this list, and their context
        // outlives the copy.
        unsafe {
            let raw = StringRef::from_raw(mlir_sys::mlirGPUObjectAttrGetObject(object.to_raw()));
            let raw = raw.to_raw();
            Some(std::slice::from_raw_parts(raw.data.cast::<u8>(), raw.length).to_vec())
        }
    });
    (bytes.collect::<Option<_>>()).ok_or_else(|| error!("a gpu.binary holds no object"))
}
