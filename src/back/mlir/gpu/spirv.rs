//! Kernels as SPIR-V for Vulkan, one module each.

use indexmap::IndexSet;
use melior::ir::operation::OperationLike;
use melior::ir::{BlockLike, RegionLike};
use opsmith_runtime::{Result, error};
use serde::{Deserialize, Serialize};

use super::kernel;
use super::object::object;
use crate::back::mlir::instance::{Instance, detach, has_name, top_level};
use crate::back::mlir::program::Launched;

/// All that a kernel may use. Each module declares what it does use, for the device to check.
const TARGET: &str = "#spirv.target_env<#spirv.vce<v1.3, \
    [Shader, Int8, Int16, Int64, Float64, StorageBuffer8BitAccess, StorageBuffer16BitAccess], \
    [SPV_KHR_storage_buffer_storage_class, SPV_KHR_8bit_storage, SPV_KHR_16bit_storage]>, \
    #spirv.resource_limits<>>";

const PASSES: &str = "gpu.module(convert-math-to-spirv),convert-gpu-to-spirv,\
    reconcile-unrealized-casts,spirv.module(spirv-lower-abi-attrs,spirv-update-vce)";

/// The opcode and the operands of each instruction in the body of a SPIR-V module.
pub(crate) fn instructions(mut words: &[u32]) -> impl Iterator<Item = (u32, &[u32])> {
    std::iter::from_fn(move || {
        let instruction;
        (instruction, words) = words.split_at_checked((*words.first()? >> 16) as usize)?;
        Some((instruction.first()? & 0xffff, &instruction[1..]))
    })
}

/// A kernel, whose buffers and then sizes are bindings 0, 1, … of set 0.
#[derive(Serialize, Deserialize)]
pub(crate) struct Shader {
    pub words: Vec<u32>,
    pub buffers: usize,
    pub sizes: usize,
    /// The op and the place that it is from, for errors.
    pub origin: String,
}

/// A list of [`Shader`]s as JSON.
pub(super) fn shaders(functions: &IndexSet<String>, launched: &Launched) -> Result<String> {
    let instance = Instance::new();
    let lower = |(function, (buffers, sizes, origin)): (String, (usize, usize, String))| {
        let mut module = instance.parse(&format!(
            "module attributes {{gpu.container_module, spirv.target_env = {TARGET}}} {{\n\
             gpu.module @kernels [{TARGET}] {{\n{function}}}\n}}"
        ))?;
        instance.run(&mut module, PASSES)?;
        // The conversion puts its result beside the gpu.module, and the serialiser looks inside.
        let parts = top_level(&module);
        let find = |name| parts.iter().copied().find(|&part| has_name(part, name));
        let body = find("gpu.module").and_then(|source| source.region(0).ok()?.first_block());
        let (Some(body), Some(converted)) = (body, find("spirv.module")) else {
            return Err(error!("the conversion made no module"));
        };
        body.append_operation(detach(converted));
        instance.run(&mut module, "gpu-module-to-binary")?;
        Ok(Shader {
            words: with_strict_floats(&words(&object(&module)?)),
            buffers,
            sizes,
            origin,
        })
    };
    let kernels = kernel::named(functions).zip(launched.kernels.iter().cloned());
    let shaders = kernels.map(lower).collect::<Result<Vec<_>>>();
    let shaders = shaders.map_err(|error| error.at("internal error in lowering to SPIR-V"))?;
    serde_json::to_string(&shaders).map_err(|cause| error!(Internal; "{cause}"))
}

/// Forbids the driver to reassociate floats, or to assume that there are no NaNs, infinities and
/// negative zeros. Vulkan allows all that by default, and MLIR's conversion cannot ask otherwise.
fn with_strict_floats(module: &[u32]) -> Vec<u32> {
    // The numbers of the SPIR-V specification.
    const EXTENSION: u32 = 10;
    const EXECUTION_MODE: u32 = 16;
    const CAPABILITY: u32 = 17;
    const TYPE_FLOAT: u32 = 22;
    const DECORATE: u32 = 71;
    /// Negate, add, subtract, multiply and divide.
    const FLOAT_ARITHMETIC: [u32; 5] = [127, 129, 131, 133, 136];
    const NO_CONTRACTION: u32 = 42;
    const PRESERVE_MODE: u32 = 4461;
    const PRESERVE_CAPABILITY: u32 = 4466;

    let (header, body) = module.split_at(5);
    let instructions: Vec<_> = instructions(body).collect();
    let all = |wanted: &'static [u32]| {
        let found = instructions.iter().filter(|(op, _)| wanted.contains(op));
        found.map(|&(_, operands)| operands)
    };
    let mut words = header.to_vec();
    let mut push = |op: u32, operands: &[u32]| {
        words.push((operands.len() as u32 + 1) << 16 | op);
        words.extend(operands);
    };
    push(CAPABILITY, &[PRESERVE_CAPABILITY]);
    let mut seen = Vec::new();
    for &(op, operands) in &instructions {
        // Each kind of instruction has its own section, and every kernel has some of these three.
        match op {
            _ if seen.contains(&op) => {}
            EXTENSION => push(op, &self::words(b"SPV_KHR_float_controls\0\0")),
            EXECUTION_MODE => {
                all(&[TYPE_FLOAT]).for_each(|ty| push(op, &[operands[0], PRESERVE_MODE, ty[1]]));
            }
            DECORATE => {
                all(&FLOAT_ARITHMETIC).for_each(|each| push(op, &[each[1], NO_CONTRACTION]))
            }
            _ => {}
        }
        if !seen.contains(&op) {
            seen.push(op);
        }
        push(op, operands);
    }
    words
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes
        .chunks_exact(4)
        .map(bytemuck::pod_read_unaligned)
        .collect()
}
