//! What a program for a GPU has besides: its kernels, some tables, and the way to its device.
//!
//! `support/gpu.mlir` is the same for every device, and asks for the functions of [`DEVICE`].
//! `support/cuda.mlir` has them for NVIDIA's driver. For any other they are this process's own.

use opsmith_runtime::Result;

use super::entry::Caller;
use super::state::State;
use super::tables::{address_function, constant_function, string, words};
use crate::back::mlir::gpu;
use crate::back::mlir::program::{Launched, Program, Unit};
use crate::back::mlir::scalar::list;

/// Each `@opsmith_device_` function with its parameters and its result, where `p` is a pointer and
/// `l` a 64-bit integer. Before these, it takes the call's fault and the device.
const DEVICE: [(&str, &str, &str); 10] = [
    ("open", "p", "p"),
    ("close", "", ""),
    ("enter", "", "p"),
    ("leave", "p", ""),
    ("allocate", "l", "p"),
    ("free", "p", ""),
    ("copy", "pplp", ""),
    ("launch", "plpp", ""),
    ("forget", "p", ""),
    ("wait", "p", ""),
];

/// The functions of NVIDIA's driver, their parameters (`i` has 32 bits), and what a failure means.
const CUDA: [(&str, &str, &str); 26] = [
    ("cuGetErrorName", "ip", ""),
    ("cuGetErrorString", "ip", ""),
    ("cuInit", "i", "no CUDA device"),
    ("cuDeviceGet", "pi", "no CUDA device"),
    ("cuCtxGetCurrent", "p", "CUDA cannot use the device"),
    ("cuCtxSetCurrent", "p", "CUDA cannot use the device"),
    ("cuCtxGetDevice", "p", "CUDA cannot use the device"),
    (
        "cuDevicePrimaryCtxRetain",
        "pi",
        "CUDA cannot open the device",
    ),
    ("cuDevicePrimaryCtxRelease_v2", "i", ""),
    (
        "cuModuleLoadDataEx",
        "ppipp",
        "CUDA cannot load the kernels",
    ),
    ("cuModuleGetFunction", "ppp", "CUDA cannot load the kernels"),
    ("cuFuncSetAttribute", "pii", "CUDA cannot load the kernels"),
    ("cuModuleUnload", "p", ""),
    ("cuMemAlloc_v2", "pl", "CUDA cannot allocate memory"),
    ("cuMemFree_v2", "p", ""),
    ("cuMemcpyAsync", "pplp", "CUDA cannot copy a tensor"),
    (
        "cuLaunchKernel",
        "piiiiiiippp",
        "CUDA cannot launch a kernel",
    ),
    ("cuStreamSynchronize", "p", "CUDA cannot run the kernels"),
    ("cuCtxSynchronize", "", "CUDA cannot run the kernels"),
    ("cuGraphCreate", "pi", "CUDA cannot make a graph"),
    ("cuGraphAddKernelNode", "ppplp", "CUDA cannot make a graph"),
    (
        "cuGraphInstantiateWithFlags",
        "ppl",
        "CUDA cannot make a graph",
    ),
    (
        "cuGraphExecKernelNodeSetParams",
        "ppp",
        "CUDA cannot update a graph",
    ),
    ("cuGraphLaunch", "pp", "CUDA cannot launch a graph"),
    ("cuGraphExecDestroy", "p", ""),
    ("cuGraphDestroy", "p", ""),
];

/// The names, the types, and both together, of the parameters that `letters` stand for.
fn parameters(letters: &str) -> [String; 3] {
    let ty = |letter| match letter {
        'p' => "!llvm.ptr",
        'l' => "i64",
        _ => "i32",
    };
    let each = || {
        letters
            .chars()
            .enumerate()
            .map(|(at, it)| (format!("%a{at}"), ty(it)))
    };
    [
        list(each().map(|(name, _)| name)),
        list(each().map(|(_, ty)| ty)),
        list(each().map(|(name, ty)| format!("{name}: {ty}"))),
    ]
}

/// Each of [`DEVICE`] as a call through the table that the device starts with.
fn forwarders() -> String {
    let forwarder = |(position, (name, own, result)): (usize, (&str, &str, &str))| {
        let ([names, types, typed], [_, result, _]) =
            (parameters(&format!("pp{own}")), parameters(result));
        let (assign, value) = match result.is_empty() {
            true => ("", String::new()),
            false => ("%result = ", format!("%result : {result}")),
        };
        format!(
            "func.func private @opsmith_device_{name}({typed}) -> ({result}) {{
  %field = llvm.getelementptr %a1[{position}] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  %function = llvm.load %field : !llvm.ptr -> !llvm.ptr
  {assign}llvm.call %function({names}) : !llvm.ptr, ({types}) -> ({result})
  return {value}
}}
"
        )
    };
    DEVICE.into_iter().enumerate().map(forwarder).collect()
}

/// Each of [`CUDA`] as a function that does nothing after a fault, and makes one of a failure.
fn cuda_calls() -> String {
    let call = |(position, (name, own, meaning)): (usize, (&str, &str, &str))| {
        let ([names, types, typed], comma) =
            (parameters(own), if own.is_empty() { "" } else { ", " });
        string(&format!("opsmith_text_{name}"), meaning)
            + &format!(
                "func.func private @opsmith_{name}(%fault: !llvm.ptr, %driver: !llvm.ptr{comma}{typed}) {{
  %number = arith.constant {position} : i64
  %function, %is_due = func.call @opsmith_cuda_find(%fault, %driver, %number) : (!llvm.ptr, !llvm.ptr, i64) -> (!llvm.ptr, i1)
  scf.if %is_due {{
    %status = llvm.call %function({names}) : !llvm.ptr, ({types}) -> i32
    %meaning = llvm.mlir.addressof @opsmith_text_{name} : !llvm.ptr
    func.call @opsmith_cuda_check(%fault, %driver, %status, %meaning) : (!llvm.ptr, !llvm.ptr, i32, !llvm.ptr) -> ()
  }}
  return
}}
"
            )
    };
    // Every name has the same room.
    let names: String = CUDA
        .iter()
        .map(|(name, ..)| format!("{name:\0<40}"))
        .collect();
    CUDA.into_iter().enumerate().map(call).collect::<String>()
        + &string("opsmith_cuda_names", &names)
        + &constant_function("opsmith_cuda_function_count", [CUDA.len() as u64])
}

/// `uploaded` is how many of the weights the kernels read. The others are first values of state.
pub(super) fn units(
    program: &Program,
    launched: &Launched,
    state: &State,
    uploaded: usize,
    caller: Caller,
) -> Result<Vec<Unit>> {
    let weights = program.weights.tensors[..uploaded]
        .iter()
        .map(|it| it.bytes().len());
    let buffers = state.layout.buffers.iter().map(|it| it.bytes);
    let counts = [
        uploaded,
        buffers.len(),
        launched.kernels.len(),
        launched.shared_bytes as usize,
    ];
    let tables = string("opsmith_kernels", &gpu::code(&program.kernels, launched)?)
        + &address_function("opsmith_gpu_code", "opsmith_kernels")
        + &words("opsmith_weight_sizes", &weights.collect::<Vec<_>>())
        + &address_function("opsmith_gpu_weight_bytes", "opsmith_weight_sizes")
        + &words("opsmith_buffer_sizes", &buffers.collect::<Vec<_>>())
        + &address_function("opsmith_gpu_buffer_bytes", "opsmith_buffer_sizes")
        + &constant_function("opsmith_gpu_counts", counts.map(|it| it as u64));
    let device = match launched.settings.is_ptx() {
        true => [
            include_str!("support/cuda.mlir"),
            include_str!("support/cuda_graph.mlir"),
            &cuda_calls(),
        ]
        .concat(),
        false => forwarders(),
    };
    let common = [
        include_str!("support/gpu.mlir"),
        include_str!("support/gpu_model.mlir"),
    ]
    .concat();
    let foreign =
        (caller == Caller::Foreign).then(|| include_str!("support/gpu_tensors.mlir").to_owned());
    let texts = [tables, device, common].into_iter().chain(foreign);
    Ok(texts.map(Unit::glue).collect())
}
