//! Kernels as one PTX module that needs no library.

use indexmap::IndexSet;
use opsmith_runtime::{ErrorKind, Result};

use super::kernel::{self, Reader, SHARED};
use super::object::object;
use crate::back::mlir::instance::Instance;
use crate::back::mlir::program::Messages;
use crate::back::mlir::scalar::list;
use crate::back::schedule::gpu::{self, GRID_WIDTH, RUN_BYTES, Settings, THREADS};
use crate::loops::Graph;

/// The driver compiles PTX for one chip to any later one.
pub(super) fn assemble(functions: &IndexSet<String>, settings: Settings) -> Result<String> {
    let (chip, version) = (
        settings.capability,
        if settings.is_ampere() { 70 } else { 60 },
    );
    let passes = format!(
        "nvvm-attach-target{{chip=sm_{chip} features=+ptx{version} O=2}},\
         gpu.module(convert-scf-to-cf,convert-math-to-llvm,convert-gpu-to-nvvm,\
         reconcile-unrealized-casts),gpu-module-to-binary{{format=isa}}"
    );
    let functions: String = kernel::named(functions).collect();
    let instance = Instance::new();
    let lower = || {
        let mut module =
            instance.parse(&format!("gpu.module @kernels {{\n{SHARED}\n{functions}}}"))?;
        instance.run(&mut module, &passes)?;
        object(&module)
    };
    let internal = |error: opsmith_runtime::Error| error.or_kind(ErrorKind::Internal);
    let bytes = lower().map_err(|error| internal(error).at("internal error in lowering to PTX"))?;
    Ok(String::from_utf8_lossy(&bytes).replace('\0', ""))
}

/// The kernels of `graph`, under a comment for those who launch them themselves.
pub(crate) fn ptx_text(mut graph: Graph, settings: Settings) -> Result<String> {
    let (mut messages, mut functions) = (Messages::default(), IndexSet::new());
    let plan = gpu::plan(
        &mut graph,
        settings,
        &mut |text| messages.status(text),
        false,
    )?;
    let callees = kernel::add(&mut functions, &plan, Reader::Ptx);
    let mut title = format!(
        "Blocks have {THREADS} threads. N blocks are a grid of min(N, {GRID_WIDTH}) by ceil(N / {GRID_WIDTH}).\n\
         Each parameter has 64 bits: a size, or a buffer's address, which must be a multiple of {RUN_BYTES}.\n"
    );
    if let Some(status) = plan.status {
        title += &format!("A kernel whose check fails writes its number to {status}:\n");
        for (number, message) in (1..).zip(messages.iter()).skip(1) {
            title += &format!("{number}: {message:?}\n");
        }
    }
    let listing = plan.listed(&graph, &title, &|listing, position| {
        let (launch, callee) = (&plan.launches[position], callees[position]);
        listing.scoped(|listing| {
            let mut arguments: Vec<_> = launch.buffers.iter().map(ToString::to_string).collect();
            arguments.extend(launch.symbols.iter().map(|&it| listing.index(it.into())));
            let (arguments, blocks) = (list(arguments), listing.index(launch.groups()));
            listing.line(format_args!(
                "kernel_{}({arguments}) on {blocks} blocks with {} bytes of dynamic shared memory",
                callee.number, callee.shared_bytes
            ));
        });
    });
    // Names come from the model, and PTX is ASCII.
    let is_unfit = |character: char| character.is_control() || !character.is_ascii();
    let comment = |line: &str| format!("// {}\n", line.replace(is_unfit, "?"));
    Ok(listing.lines().map(comment).collect::<String>() + &assemble(&functions, settings)?)
}
