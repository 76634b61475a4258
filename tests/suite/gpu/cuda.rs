//! The host's side of CUDA, against `tests/c/cuda_driver.c`, which checks every call.

use std::process::Output;

use opsmith::files;

use super::PROGRAMS;
use crate::common::{Scratch, example, opsmith};
use crate::deployment::{STRICT, compile_object, execute, with_sources};
use crate::pt2::fixture;

/// A folder of the C tests, in which the stand-in is `libcuda.so.1`.
fn with_driver() -> Scratch {
    let scratch = with_sources();
    let flags = "-shared -fPIC -pthread -Wl,-soname,libcuda.so.1";
    execute(
        &scratch,
        &format!("cc {STRICT} {flags} cuda_driver.c -o libcuda.so.1"),
    );
    scratch
}

fn on_driver(scratch: &Scratch, line: &str, failure: &str) -> Output {
    let mut command = opsmith();
    command
        .args(line.split(' '))
        .args(["--device", "cuda"])
        .current_dir(scratch.path(""));
    command
        .env("LD_LIBRARY_PATH", scratch.path(""))
        .env("STAND_IN_FAIL", failure);
    command.output().unwrap()
}

#[test]
fn a_library_asks_the_driver_for_no_more_than_it_needs() {
    let scratch = with_driver();
    compile_object(
        &scratch,
        "history.mlir",
        "--device cuda --entry append --entry total",
    );
    compile_object(&scratch, "poke.mlir", "--device cuda --gpu-arch sm_70");
    scratch.succeed(
        "compile cnn.pt2 --device cuda --gpu-arch sm_80 --emit shared --func-name cnn -o cnn.so",
    );
    let images = files::read_tensors(example("inputs.safetensors")).unwrap();
    let sizes: Vec<_> = images[0]
        .1
        .shape()
        .iter()
        .map(ToString::to_string)
        .collect();
    let (shape, objects) = (sizes.join(","), "history.o poke.o ./cnn.so libcuda.so.1");
    let flags =
        format!("-D_DEFAULT_SOURCE -DIMAGE_SHAPE={shape} -Wl,-rpath,$ORIGIN -lm -ldl -pthread");
    execute(
        &scratch,
        &format!("cc {STRICT} cuda_calls.c {objects} {flags} -o calls"),
    );
    execute(&scratch, "./calls");
}

/// No kernel runs, so a check of a value that one should have computed may fail.
#[test]
fn every_launch_suits_its_entry() {
    let scratch = with_driver();
    for name in PROGRAMS {
        let record = files::read_tensors(fixture(&format!("{name}.safetensors"))).unwrap();
        let input = |(key, data): &(String, _)| {
            let position = key.strip_prefix("0.input_")?;
            Some((format!("input_{position}"), Clone::clone(data)))
        };
        let inputs: Vec<_> = record.iter().filter_map(input).collect();
        files::write_tensors(scratch.path("in.safetensors"), &inputs).unwrap();
        let model = fixture(&format!("{name}.pt2"));
        let line = format!(
            "bench {} --inputs in.safetensors --runs 3 --profile",
            model.display()
        );
        let output = on_driver(&scratch, &line, "");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && errors.contains("ran on stand-in"),
            "{name}: {errors}"
        );
    }
}

#[test]
fn the_drivers_failures_are_reported() {
    let scratch = with_driver();
    std::fs::copy(
        example("inputs.safetensors"),
        scratch.path("in.safetensors"),
    )
    .unwrap();
    for (failure, cause) in [
        ("cuInit:4321", "no CUDA device: the driver gave status 4321"),
        ("cuDevicePrimaryCtxRetain:46", "cannot open the device"),
        ("cuModuleLoadDataEx:218", "the stand-in's log"),
        (
            "cuMemAlloc_v2:2",
            "out of memory (CUDA_ERROR_OUT_OF_MEMORY, status 2)",
        ),
        ("cuLaunchKernel:701", "cannot launch a kernel"),
        ("cuGraphInstantiateWithFlags:1", "cannot make a graph"),
    ] {
        let output = on_driver(
            &scratch,
            "bench cnn.pt2 --inputs in.safetensors --runs 3",
            failure,
        );
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && errors.contains(cause),
            "{failure}: {errors}"
        );
    }
}
