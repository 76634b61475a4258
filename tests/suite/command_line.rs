//! `run`, `bench`, `check` and `compile` as a user types them.

use std::fs;

use opsmith::files;

use crate::common::{PIPELINES, Scratch, example, floats, opsmith};

const SUBTRACT: &str = "
func.func @forward(%x: tensor<?x2xf32>, %y: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %0 = arith.subf %x, %y : tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}";

fn with_model() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("model.mlir", SUBTRACT);
    let (x, y) = (floats(&[1, 2], &[5.0, 1.0]), floats(&[1, 2], &[2.0, 1.5]));
    scratch.write_tensors("in.npz", &[("input_1", y), ("input_0", x)]);
    scratch
}

#[test]
fn run_writes_or_prints_the_outputs() {
    let scratch = with_model();
    let printed = scratch.succeed("run model.mlir --inputs in.npz");
    assert_eq!(printed, "output_0: float32[1, 2]\n  [3.0, -0.5]\n");
    for name in ["out.safetensors", "out.npz"] {
        let printed = scratch.succeed(&format!("run model.mlir --inputs in.npz --outputs {name}"));
        assert_eq!(printed, "");
        let expected = [("output_0".to_owned(), floats(&[1, 2], &[3.0, -0.5]))];
        assert_eq!(files::read_tensors(scratch.path(name)).unwrap(), expected);
    }
}

/// Copies in the model that `make run` uses, with its inputs and PyTorch's outputs.
fn with_example() -> Scratch {
    let scratch = Scratch::new();
    for name in ["model.pt2", "inputs.safetensors", "expected.safetensors"] {
        scratch.write(name, fs::read(example(name)).unwrap());
    }
    scratch
}

const CHECKED: &str = "--inputs inputs.safetensors --expect expected.safetensors";

#[test]
fn the_example_matches_pytorch() {
    let scratch = with_example();
    for pipeline in PIPELINES {
        let printed = scratch.succeed(&format!("run model.pt2 {CHECKED} --pipeline {pipeline}"));
        assert!(printed.ends_with("The outputs match expected.safetensors.\n"));
    }
}

#[test]
fn emitted_text_runs_to_the_same_outputs() {
    let scratch = with_example();
    for kind in ["torch", "linalg"] {
        scratch.succeed(&format!(
            "compile model.pt2 --emit {kind} --func-name classify -o text"
        ));
        let inputs = files::read_tensors(scratch.path("inputs.safetensors")).unwrap();
        scratch.write_tensors("inputs.safetensors", &[("input_0", inputs[0].1.clone())]);
        scratch.succeed(&format!(
            "run text --entry classify {CHECKED} --pipeline reference"
        ));
    }
}

#[test]
fn compile_writes_llvm_for_other_targets() {
    let scratch = with_model();
    let dialect = scratch.succeed("compile model.mlir --emit llvm-dialect --func-name f");
    // A message may name the op that it is about.
    let is_text = |line: &&str| line.contains("llvm.mlir.global");
    let mut code = dialect.lines().filter(|line| !is_text(line));
    assert!(dialect.contains("llvm.func @f_run(") && !code.any(|line| line.contains("linalg.")));
    let ir = scratch.succeed(
        "compile model.mlir --emit llvm-ir --target aarch64-linux-gnu --target-cpu neoverse-n1",
    );
    assert!(
        ir.contains("target triple = \"aarch64-unknown-linux-gnu\"") && ir.contains("neoverse-n1")
    );
    for (flags, cause) in [
        ("--target sparc-linux", "is not supported"),
        (
            "--target x86_64-linux-gnu --target-cpu pentium9",
            "`pentium9` is not a CPU",
        ),
        ("--func-name a-b", "is not a C identifier"),
        ("--func-name pthread", "is taken"),
    ] {
        scratch.refuse(&format!("compile model.mlir --emit llvm-ir {flags}"), cause);
    }
}

#[test]
fn check_lists_inputs_and_outputs() {
    let printed = with_example().succeed("check model.pt2");
    let lines: Vec<_> = printed.lines().collect();
    assert!(lines[1].starts_with("  images: float32[") && lines[1].ends_with(", 1, 12, 12]"));
    assert!(lines[3].starts_with("  output_0: float32[") && lines[3].ends_with(", 5]"));
}

#[test]
fn bench_reports_json_and_saves_the_outputs() {
    let scratch = with_model();
    let printed = scratch
        .succeed("bench model.mlir --inputs in.npz --runs 3 --threads 2 --json --outputs out.npy");
    let report: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let figure = |key: &str| report[key].as_f64().unwrap();
    assert!(0.0 < figure("min_ms") && figure("min_ms") <= figure("median_ms"));
    assert!(figure("compile_s") > 0.0 && figure("peak_rss_mb") > 1.0);
    assert_eq!(
        files::read_tensors(scratch.path("out.npy")).unwrap()[0].1,
        floats(&[1, 2], &[3.0, -0.5])
    );
    scratch.refuse("bench model.mlir", "has a dynamic size");
    scratch.write("fixed.mlir", SUBTRACT.replace('?', "3"));
    assert!(
        scratch
            .succeed("bench fixed.mlir --runs 2")
            .contains("over 2 runs")
    );
}

#[test]
fn an_untyped_input_takes_its_type_from_the_file_or_a_flag() {
    let scratch = Scratch::new();
    scratch.write(
        "model.mlir",
        "func.func @forward(%x: !torch.vtensor) -> !torch.vtensor {
  %0 = torch.aten.neg %x : !torch.vtensor -> !torch.vtensor
  return %0 : !torch.vtensor
}",
    );
    scratch.write_tensors("in.npy", &[("x", floats(&[2], &[1.0, -2.0]))]);
    let printed = scratch.succeed("run model.mlir --inputs in.npy --pipeline reference");
    assert_eq!(printed, "output_0: float32[2]\n  [-1.0, 2.0]\n");
    scratch.refuse("compile model.mlir --emit linalg", "input_0");
    let linalg = scratch.succeed("compile model.mlir --emit linalg --input-type int32[?,4]");
    assert!(linalg.contains("-> (tensor<?x4xi32>)"), "{linalg}");
}

#[test]
fn a_refusal_names_its_cause_and_keeps_the_old_outputs() {
    let scratch = with_model();
    let x = || floats(&[1, 2], &[0.0; 2]);
    scratch.write("empty", "");
    scratch.write("noise", [0xff; 40]);
    scratch.write("out.npz", "old");
    scratch.write_tensors("few.npz", &[("input_0", x())]);
    scratch.write_tensors(
        "many.npz",
        &[("input_0", x()), ("input_1", x()), ("z", x())],
    );
    scratch.write_tensors(
        "wide.npz",
        &[("input_0", x()), ("input_1", floats(&[1, 3], &[0.0; 3]))],
    );
    for (arguments, cause) in [
        ("absent", "absent: cannot read the file"),
        ("empty", "empty: the file is empty"),
        ("noise", "noise: "),
        ("model.mlir", "pass --inputs FILE"),
        ("model.mlir --entry other", "there is no function `other`"),
        (
            "model.mlir --inputs noise",
            "noise: this is not a .safetensors",
        ),
        ("model.mlir --inputs few.npz", "few.npz: input 1 "),
        (
            "model.mlir --inputs many.npz",
            "`z` is not among the model's 2 inputs",
        ),
        (
            "model.mlir --inputs wide.npz",
            "input `input_1`: dimension 1 must be 2",
        ),
    ] {
        scratch.refuse(&format!("run {arguments} --outputs out.npz"), cause);
    }
    assert_eq!(fs::read(scratch.path("out.npz")).unwrap(), b"old");
    let run = "run model.mlir --inputs in.npz";
    scratch.refuse(
        &format!("{run} --outputs absent/out.npz"),
        "absent/out.npz: cannot write",
    );
    scratch.refuse(&format!("{run} --outputs /dev/full"), "No space left");
    scratch.refuse(
        &format!("{run} --expect few.npz"),
        "output_0 differs in 2 of 2 elements",
    );
}

#[test]
fn a_usage_error_exits_with_2() {
    let scratch = with_model();
    for arguments in [
        "",
        "run",
        "run model.mlir --threads 0",
        "compile model.mlir --emit gif",
    ] {
        assert_eq!(scratch.run(arguments).status.code(), Some(2), "{arguments}");
    }
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Scratch::new().succeed(&format!("completions {shell}"));
        assert!(script.contains("target-cpu"), "{shell}");
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = opsmith();
    let output = command
        .arg("check")
        .arg(example("model.pt2"))
        .stdout(writer)
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}
