//! Bad models and bad calls through the command line: each ends with status 1 and its cause, and
//! leaves the earlier output as it was. Each format's own faults are tested with its reader.

use std::fs;
use std::process::Command;

use opsmith::{DType, Tensor};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::common::{PIPELINES, Scratch, example, floats, opsmith};

const EARLIER: &str = "the earlier output";

/// In `text`, `$F` is a float vector, `$I` an integer vector, and `$T` a table of three rows.
fn with_model(text: &str) -> Scratch {
    let scratch = Scratch::new();
    let types = [("$F", "[?],f32"), ("$I", "[?],si64"), ("$T", "[3,2],f32")];
    let spell = |text: String, (short, ty)| text.replace(short, &format!("!torch.vtensor<{ty}>"));
    scratch.write("model.mlir", types.into_iter().fold(text.to_owned(), spell));
    scratch.write("out.npz", EARLIER);
    scratch
}

fn integers(values: &[i64]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

#[track_caller]
fn assert_call_refused(scratch: &Scratch, inputs: &[Tensor], cause: &str) {
    let names = ["input_0", "input_1"].into_iter();
    scratch.write_tensors("in.npz", &names.zip(inputs.to_vec()).collect::<Vec<_>>());
    for pipeline in PIPELINES {
        let flags = format!("--inputs in.npz --outputs out.npz --pipeline {pipeline}");
        scratch.refuse(&format!("run model.mlir {flags}"), cause);
    }
    assert_eq!(
        fs::read_to_string(scratch.path("out.npz")).unwrap(),
        EARLIER
    );
}

#[test]
fn a_missing_input_or_a_wrong_dtype_or_shape() {
    let scratch = with_model(
        "func.func @f(%x: $F, %y: $F) -> !torch.vtensor<[],f32> {
          %0 = torch.aten.dot %x, %y : $F, $F -> !torch.vtensor<[],f32>
          return %0 : !torch.vtensor<[],f32>
        }",
    );
    let pair = || floats(&[2], &[1.0, 2.0]);
    assert_call_refused(&scratch, &[pair()], "in.npz: input 1 ");
    for (second, cause) in [
        (integers(&[1, 2]), "input `input_1`: must be float32"),
        (
            floats(&[1, 2], &[1.0, 2.0]),
            "input `input_1`: must have rank 1",
        ),
        (
            floats(&[3], &[0.0; 3]),
            "must equal dimension 0 of input `input_0`",
        ),
    ] {
        assert_call_refused(&scratch, &[pair(), second], cause);
    }
}

#[test]
fn dynamic_sizes_that_do_not_broadcast() {
    let scratch = with_model(
        "func.func @f(%x: $F, %y: $F) -> $F {
          %0 = torch.aten.mul.Tensor %x, %y : $F, $F -> $F
          return %0 : $F
        }",
    );
    let inputs = [floats(&[2], &[0.0; 2]), floats(&[3], &[0.0; 3])];
    assert_call_refused(&scratch, &inputs, "model.mlir:2:16: aten.mul.Tensor: ");
}

#[test]
fn an_embedding_index_just_outside_the_table() {
    let scratch = with_model(
        "func.func @f(%table: $T, %ids: $I) -> !torch.vtensor {
          %none = torch.constant.int -1
          %no = torch.constant.bool false
          %0 = torch.aten.embedding %table, %ids, %none, %no, %no : $T, $I, !torch.int, !torch.bool, !torch.bool -> !torch.vtensor
          return %0 : !torch.vtensor
        }",
    );
    for index in [3, -1, 1 << 32] {
        let inputs = [floats(&[3, 2], &[0.0; 6]), integers(&[0, index])];
        assert_call_refused(&scratch, &inputs, "model.mlir:4:16: aten.embedding: ");
    }
}

#[test]
fn an_integer_division_by_zero() {
    for op in ["floor_divide", "remainder.Tensor"] {
        let scratch = with_model(&format!(
            "func.func @f(%x: $I, %y: $I) -> $I {{
              %0 = torch.aten.{op} %x, %y : $I, $I -> $I
              return %0 : $I
            }}"
        ));
        assert_call_refused(&scratch, &[integers(&[4, 4]), integers(&[2, 0])], "by zero");
    }
}

/// A model that gives a cube of ones, whose side is `side`: `%n`, its input, or a constant.
fn cube(side: &str) -> Scratch {
    with_model(&format!(
        "func.func @f(%n: !torch.int) -> !torch.vtensor {{
          %none = torch.constant.none
          %large = torch.constant.int 100000
          %vast = torch.constant.int 4294967296
          %shape = torch.prim.ListConstruct {side}, {side}, {side} : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
          %0 = torch.aten.ones %shape, %none, %none, %none, %none : !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor
          return %0 : !torch.vtensor
        }}"
    ))
}

#[test]
fn sizes_that_overflow_and_allocations_that_fail() {
    let number = |value: i64| [Tensor::from_slice(&[], &[value]).unwrap()];
    assert_call_refused(&cube("%vast"), &number(0), "model.mlir:6:16: aten.ones: ");
    assert_call_refused(&cube("%large"), &number(0), "model.mlir:6:16: aten.ones: ");
    for side in [100_000, 1 << 32] {
        assert_call_refused(&cube("%n"), &number(side), "cannot allocate");
    }
}

#[test]
fn a_rank_or_a_constant_beyond_the_limits() {
    let sizes = ["?"; 5000];
    let torch = format!("!torch.vtensor<[{}],f32>", sizes.join(","));
    for ty in [torch, format!("tensor<{}xf32>", sizes.join("x"))] {
        let scratch = with_model(&format!(
            "func.func @f(%x: {ty}) -> {ty} {{ return %x : {ty} }}"
        ));
        scratch.refuse("check model.mlir", "rank is 5000; the limit is 64");
    }
    let scratch = with_model(
        "func.func @f() -> tensor<1000000x1000000xf32> {
          %0 = arith.constant dense<1.0> : tensor<1000000x1000000xf32>
          return %0 : tensor<1000000x1000000xf32>
        }",
    );
    assert_call_refused(
        &scratch,
        &[],
        "line 2: a constant of one value has more than",
    );
}

#[test]
fn text_that_is_cut_short_or_cyclic() {
    let torch = "func.func @f(%x: $F) -> $F {
      %a = torch.aten.neg %x : $F -> $F
      %b = torch.aten.neg %a : $F -> $F
      return %b : $F
    }";
    let linalg = "func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
      %a = arith.negf %x : tensor<2xf32>
      %b = arith.negf %a : tensor<2xf32>
      return %b : tensor<2xf32>
    }";
    for (text, [second, third]) in [
        (torch, ["model.mlir:2:", "model.mlir:3:"]),
        (linalg, ["model.mlir: line 2,", "model.mlir: line 3,"]),
    ] {
        let inputs = [floats(&[2], &[0.0; 2])];
        let cut = &text[..text.find("%a :").unwrap()];
        assert_call_refused(&with_model(cut), &inputs, third);
        let cyclic = text.replacen("%x :", "%b :", 1);
        assert_call_refused(&with_model(&cyclic), &inputs, second);
    }
}

#[test]
fn a_disk_that_fills_up() {
    let scratch = with_model("func.func @f(%x: $F) -> $F { return %x : $F }");
    let large = Tensor::zeros(DType::F32, &[100_000]).unwrap();
    scratch.write_tensors("in.npz", &[("input_0", large)]);
    fs::copy(example("model.pt2"), scratch.path("model.pt2")).unwrap();
    for arguments in [
        "run model.mlir --inputs in.npz --outputs out.npz",
        "compile model.pt2 --emit linalg -o out.npz",
        "compile model.pt2 --emit obj -o out.npz",
        "compile model.pt2 --emit shared -o out.npz",
    ] {
        // A limit on the size of files fails a write part of the way through, as a full disk does.
        let script = format!("trap '' XFSZ; ulimit -f 2; exec \"$0\" {arguments}");
        let mut command = Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_opsmith")]);
        command.env("OPSMITH_CACHE", "off");
        let output = command.current_dir(scratch.path("")).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{arguments}: {errors}");
        assert!(errors.contains("File too large"), "{arguments}: {errors}");
        assert_eq!(
            fs::read_to_string(scratch.path("out.npz")).unwrap(),
            EARLIER
        );
        assert_eq!(
            fs::read_dir(scratch.path("")).unwrap().count(),
            4,
            "{arguments}"
        );
    }
}

#[test]
fn the_usual_mistakes_are_named_wherever_a_file_is_read() {
    let scratch = with_model("func.func @f(%x: $F) -> $F { return %x : $F }");
    // An ONNX model that returns `w`, one float in the file `bad`.
    let weight = b"\x10\x01\x42\x01w\x70\x01\x6a\x0f\x0a\x08location\x12\x03bad";
    let head = b"\x08\x08\x42\x02\x10\x11\x3a\x1f\x62\x03\x0a\x01w\x2a\x18";
    scratch.write("model.onnx", [&head[..], weight].concat());
    scratch.write("bad", [0; 4]);
    scratch.succeed("check model.onnx");
    let readers = [
        "check bad",
        "opt bad",
        "run model.mlir --inputs bad",
        "check model.onnx",
    ];
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";
    for (bytes, cause, count) in [
        (&pointer[..], "a Git LFS pointer", 4),
        (b"\n<!DOCTYPE html>\n<title>404</title>", "an HTML page", 4),
        (b"<html lang=fr>introuv\xe9", "an HTML page", 4),
        (b"ML\xefR\x0dMLIR22", "MLIR bytecode", 3),
        (b"//\n// \xe9\n", "0xe9 at line 2, column 4 is not UTF-8", 2),
        (
            b"\xff\xfe/\0/\0",
            "0xff at line 1, column 1 is not UTF-8",
            2,
        ),
    ] {
        scratch.write("bad", bytes);
        for arguments in &readers[..count] {
            scratch.refuse(arguments, cause);
        }
    }
    scratch.write_tensors("weights", &[("w", floats(&[], &[1.0]))]);
    scratch.refuse("check weights", "tensors with no graph");
}

#[test]
fn weights_on_the_meta_device_or_fake_ones() {
    // For either, PyTorch lists the tensor and writes an empty file.
    let mut source = ZipArchive::new(fs::File::open(example("model.pt2")).unwrap()).unwrap();
    let scratch = Scratch::new();
    let mut archive = ZipWriter::new(fs::File::create(scratch.path("model.pt2")).unwrap());
    for index in 0..source.len() {
        let entry = source.by_index(index).unwrap();
        match entry.name().contains("/weight_") {
            true => archive.start_file(entry.name(), SimpleFileOptions::default()),
            false => archive.raw_copy_file(entry),
        }
        .unwrap();
    }
    archive.finish().unwrap();
    scratch.refuse("check model.pt2", "on the meta device or as a fake tensor");
}

#[test]
fn a_cuda_status_that_is_newer_than_this_compiler() {
    let scratch = with_model("func.func @f(%x: $F) -> $F { return %x : $F }");
    scratch.write_tensors("in.npz", &[("input_0", floats(&[1], &[0.0]))]);
    let functions = "cuInit cuGetErrorName cuGetErrorString cuDeviceGet cuDeviceGetName
        cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuCtxSetCurrent cuCtxSynchronize
        cuModuleLoadData cuModuleUnload cuModuleGetFunction cuMemAlloc_v2 cuMemFree_v2
        cuMemcpyHtoD_v2 cuMemcpyDtoH_v2 cuLaunchKernel";
    let failing = |name| format!("int {name}(void) {{ return 4321; }}\n");
    let whole: String = functions.split_whitespace().map(failing).collect();
    for (source, cause) in [(whole, "status 4321"), (failing("cuInit"), "lacks `cu")] {
        scratch.write("driver.c", source);
        let mut build = Command::new("cc");
        build.args(["-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"]);
        assert!(
            build
                .current_dir(scratch.path(""))
                .status()
                .unwrap()
                .success()
        );
        let mut command = opsmith();
        command.args("run model.mlir --inputs in.npz --device cuda".split(' '));
        command.env("LD_LIBRARY_PATH", scratch.path(""));
        let output = command.current_dir(scratch.path("")).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && errors.contains(cause),
            "{output:?}"
        );
    }
}
