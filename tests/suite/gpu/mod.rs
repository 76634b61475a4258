//! Models on a GPU: Vulkan, or CUDA with `OPSMITH_TEST_DEVICE=cuda`. Mesa's lavapipe is enough.

mod cuda;
mod linalg;
mod schedule;

use std::process::Command;

use opsmith::{Device, Emit, Model, Options, Pipeline};

use crate::common::{Scratch, example, mlir_opt, opsmith};
use crate::numerics;
use crate::pt2::{fixture, replay};

/// Programs with weights, dynamic sizes, state, branches, loops and sizes that depend on data.
const PROGRAMS: [&str; 10] = [
    "weights",
    "dynamic",
    "derived",
    "guarded",
    "numbers",
    "integer_input",
    "mutation",
    "cond",
    "while_loop",
    "data_dependent",
];

fn device() -> (&'static str, Device) {
    match std::env::var("OPSMITH_TEST_DEVICE").as_deref() {
        Ok("cuda") => ("cuda", Device::Cuda),
        Ok("vulkan") | Err(_) => ("vulkan", Device::Vulkan),
        Ok(other) => panic!("OPSMITH_TEST_DEVICE is `{other}`, not vulkan or cuda"),
    }
}

pub fn on_gpu() -> Options {
    Options::new().device(device().1)
}

fn program(name: &str) -> Model {
    Model::load(fixture(&format!("{name}.pt2"))).unwrap()
}

fn text(model: &Model, kind: Emit) -> String {
    String::from_utf8(model.emit(kind, &Options::new()).unwrap()).unwrap()
}

#[test]
fn ops_agree_with_pytorch() {
    crate::ops::check_all(&on_gpu());
}

#[test]
fn the_numerical_rules_hold() {
    numerics::check_products(&on_gpu());
    numerics::check_unsigned_casts(&on_gpu());
    for (sizes, is_causal) in [([200, 200], true), ([37, 53], false), ([1, 70], false)] {
        numerics::check_hidden_keys(&on_gpu(), sizes, is_causal);
    }
}

#[test]
fn programs_agree_with_pytorch() {
    for name in PROGRAMS {
        let record = fixture(&format!("{name}.safetensors"));
        replay(&program(name), &record, &on_gpu());
    }
}

fn run_example(subcommand: &str, device: &str) -> Command {
    let mut command = opsmith();
    command.arg(subcommand).arg(example("model.pt2"));
    command.arg("--inputs").arg(example("inputs.safetensors"));
    command.args(["--device", device]);
    command
}

#[test]
fn run_and_bench_name_the_device() {
    let mut run = run_example("run", device().0);
    run.arg("--expect").arg(example("expected.safetensors"));
    let mut bench = run_example("bench", device().0);
    bench.args(["--runs", "2"]);
    for mut command in [run, bench] {
        let output = command.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && errors.contains("ran on "),
            "{errors}"
        );
    }
}

#[test]
fn a_missing_device_is_an_error() {
    let scratch = Scratch::new();
    for (device, cause) in [("vulkan", "no Vulkan device"), ("cuda", "no CUDA device")] {
        let mut command = run_example("run", device);
        for drivers in ["VK_ICD_FILENAMES", "VK_DRIVER_FILES"] {
            command.env(drivers, scratch.path("none.json"));
        }
        let output = command.env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{errors}");
        assert!(errors.lines().next().unwrap().contains(cause), "{errors}");
        assert!(output.stdout.is_empty());
    }
    let refusal = program("weights").compile(&on_gpu().pipeline(Pipeline::Reference));
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("for the CPU alone")
    );
}

#[test]
fn mlir_accepts_the_gpu_dialect() {
    for name in PROGRAMS {
        let text = text(&program(name), Emit::Gpu);
        assert!(text.contains("gpu.launch_func"), "{text}");
        mlir_opt(&text, &[]);
    }
}

#[test]
fn ptx_stands_alone() {
    let models = PROGRAMS.map(program).into_iter();
    for model in models.chain([linalg::functions()]) {
        for (options, target) in [
            (Options::new(), "sm_70"),
            (Options::new().gpu_architecture(90), "sm_80"),
        ] {
            let ptx = String::from_utf8(model.emit(Emit::Ptx, &options).unwrap()).unwrap();
            assert!(
                !ptx.contains(".func") && ptx.contains(&format!(".target {target}")),
                "{ptx}"
            );
        }
    }
}

#[test]
fn random_numbers_follow_the_seed() {
    crate::random::check_stream(&on_gpu());
    crate::random::check_nodes(crate::random::NODES, &on_gpu());
}

#[test]
fn a_failed_check_gives_the_sizes() {
    crate::size_checks::check_messages(&on_gpu());
}
