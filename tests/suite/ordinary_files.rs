//! Files and names as people really have them, which must just work.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use opsmith::{Cache, Model, Options, files};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::common::{Scratch, assert_near, example, floats, opsmith};

const TORCH: &str = "// Subtracts.
func.func @f(%x: !torch.vtensor<[?],f32>, %y: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> NAMES {
  %one = torch.constant.int 1
  %0 = torch.aten.sub.Tensor %x, %y, %one : !torch.vtensor<[?],f32>, !torch.vtensor<[?],f32>, !torch.int -> !torch.vtensor<[?],f32>
  return %0 : !torch.vtensor<[?],f32>
}
";

const LINALG: &str = "// Subtracts.
func.func @f(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %0 = arith.subf %x, %y : tensor<2xf32>
  return %0 : tensor<2xf32>
}
";

const DIFFERENCE: &str = "output_0: float32[2]\n  [3.0, -0.5]\n";

fn write_inputs(scratch: &Scratch, file: &str, [x, y]: [&str; 2]) {
    let tensors = [
        (y, floats(&[2], &[2.0, 1.5])),
        (x, floats(&[2], &[5.0, 1.0])),
    ];
    scratch.write_tensors(file, &tensors);
}

#[test]
fn text_may_have_a_byte_order_mark_and_windows_line_endings() {
    let scratch = Scratch::new();
    write_inputs(&scratch, "in.npz", ["input_0", "input_1"]);
    for text in [&TORCH.replace("NAMES", ""), LINALG] {
        scratch.write("plain.mlir", text);
        scratch.write(
            "saved.mlir",
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        );
        assert_eq!(
            scratch.succeed("run saved.mlir --inputs in.npz"),
            DIFFERENCE
        );
        assert_eq!(
            scratch.succeed("opt saved.mlir"),
            scratch.succeed("opt plain.mlir")
        );
    }
}

#[test]
fn a_file_may_have_any_name() {
    let scratch = Scratch::new();
    let names = [
        "MODEL.PT2",
        "model",
        "model.onnx",
        "модель 模型 (1).pt2",
        "a\"b'$(c)*\n.pt2",
    ];
    let names = names.map(OsStr::new).into_iter();
    for name in names.chain([OsStr::from_bytes(b"latin\xe9.pt2")]) {
        let folder = scratch.path("").join(name);
        fs::create_dir(&folder).unwrap();
        let [model, inputs, outputs, library] = ["", ".NPZ", ".out", ".so"].map(|end| {
            let mut file = name.to_owned();
            file.push(end);
            folder.join(file)
        });
        fs::copy(example("model.pt2"), &model).unwrap();
        fs::copy(example("inputs.safetensors"), &inputs).unwrap();
        let mut run = opsmith();
        run.arg("run").arg(&model).arg("--inputs").arg(inputs);
        run.arg("--outputs").arg(&outputs);
        run.arg("--expect").arg(example("expected.safetensors"));
        let mut compile = opsmith();
        compile.arg("compile").arg(&model);
        compile.args(["--emit", "shared", "-o"]).arg(&library);
        for output in [run.output().unwrap(), compile.output().unwrap()] {
            assert!(output.status.success(), "{name:?}: {output:?}");
        }
        assert_eq!(files::read_tensors(outputs).unwrap()[0].1.shape(), [2, 5]);
        assert!(library.with_extension("h").exists(), "{name:?}");
    }
}

#[test]
fn a_program_may_be_unzipped_and_zipped_again() {
    let scratch = Scratch::new();
    for name in ["inputs.safetensors", "expected.safetensors"] {
        fs::copy(example(name), scratch.path(name)).unwrap();
    }
    let mut source = ZipArchive::new(File::open(example("model.pt2")).unwrap()).unwrap();
    // Unaligned or compressed, in another order, under another folder or none, with a Mac's litter.
    for (root, method) in [
        ("", CompressionMethod::Stored),
        ("My Models/copy/", CompressionMethod::Deflated),
    ] {
        let options = SimpleFileOptions::default().compression_method(method);
        let mut target = ZipWriter::new(File::create(scratch.path("model.pt2")).unwrap());
        target
            .add_directory(format!("{root}models"), options)
            .unwrap();
        for litter in ["__MACOSX/models/._model.json", ".DS_Store"] {
            target.start_file(litter, options).unwrap();
            target.write_all(b"\0\x05\x16\x07").unwrap();
        }
        for index in (0..source.len()).rev() {
            let mut file = source.by_index(index).unwrap();
            let name = format!("{root}{}", file.name().split_once('/').unwrap().1);
            target.start_file(name, options).unwrap();
            io::copy(&mut file, &mut target).unwrap();
        }
        target.finish().unwrap();
        scratch.succeed("run model.pt2 --inputs inputs.safetensors --expect expected.safetensors");
    }
}

#[test]
fn a_models_names_stay_text_in_all_that_is_generated() {
    let names = ["a\"b\\ */ %s %n ??/\n#error", "../вход {0} $NAME @f"];
    let quoted = names.map(|name| {
        name.bytes()
            .map(|byte| format!("\\{byte:02X}"))
            .collect::<String>()
    });
    let scratch = Scratch::new();
    let attributes = format!(
        r#"attributes {{input_names = ["{}", "{}"]}}"#,
        quoted[0], quoted[1]
    );
    let text = TORCH.replace("NAMES", &attributes);
    scratch.write(
        "model.mlir",
        text.replace("@f", &format!("@\"{}\"", quoted[0])),
    );
    for file in ["in.npz", "in.safetensors"] {
        write_inputs(&scratch, file, names);
        assert_eq!(
            scratch.succeed(&format!("run model.mlir --inputs {file}")),
            DIFFERENCE
        );
    }
    write_inputs(&scratch, "in.npz", ["input_0", "input_1"]);
    for kind in ["torch", "linalg"] {
        scratch.succeed(&format!("compile model.mlir --emit {kind} -o again.mlir"));
        assert!(
            scratch
                .succeed("run again.mlir --inputs in.npz")
                .starts_with(DIFFERENCE)
        );
    }
    for kind in ["gpu", "ptx", "llvm-ir"] {
        let text = scratch.succeed(&format!("compile model.mlir --emit {kind}"));
        assert!(!text.contains("\n#error"), "{text}");
    }

    scratch.succeed("compile model.mlir --emit obj -o model.o");
    scratch.write(
        "main.c",
        r#"#include <stdio.h>
        #include "model.h"
        int main(void) {
            forward_model *model;
            DLTensor wrong[2] = {0}, output = {0};
            if (forward_create(NULL, &model) || !forward_run(model, wrong, &output)) return 1;
            printf("%s\n%s", forward_signature(), forward_last_error());
        }"#,
    );
    let script = "cc -Wall -Werror -trigraphs main.c model.o -lm -pthread && ./a.out";
    let mut command = Command::new("sh");
    let output = command
        .args(["-c", script])
        .current_dir(scratch.path(""))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    let (signature, error) = printed.split_once('\n').unwrap();
    let signature: serde_json::Value = serde_json::from_str(signature).unwrap();
    assert_eq!(
        [0, 1].map(|index| &signature["inputs"][index]["name"]),
        names
    );
    assert!(error.contains("*/ %s %n ??/"), "{error}");
}

/// The example, with `spare` bytes before the archive's directory that nothing refers to.
fn padded_example(spare: usize) -> Vec<u8> {
    let model = io::Cursor::new(fs::read(example("model.pt2")).unwrap());
    let mut archive = ZipWriter::new_append(model).unwrap();
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    archive.start_file("spare", stored).unwrap();
    archive.write_all(&vec![0; spare]).unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn files_may_be_rewritten_or_truncated_while_in_use() {
    let scratch = Scratch::new();
    let expected = files::read_tensors(example("expected.safetensors")).unwrap();
    let options = Options::new().cache(Some(Cache::new(scratch.path("cache"), u64::MAX)));
    // A small model is copied to memory, and a large one to disk.
    for (spare, truncates) in [(0, false), (0, true), (5 << 20, false), (5 << 20, true)] {
        let spoil = |path: PathBuf| {
            let length = fs::metadata(&path).unwrap().len() as usize;
            fs::write(path, vec![0x55; if truncates { 0 } else { length }]).unwrap();
        };
        scratch.write("model.pt2", padded_example(spare));
        scratch.write("inputs", fs::read(example("inputs.safetensors")).unwrap());
        let model = Model::load(scratch.path("model.pt2")).unwrap();
        let (_, input) = files::read_tensors(scratch.path("inputs"))
            .unwrap()
            .remove(0);
        spoil(scratch.path("model.pt2"));
        spoil(scratch.path("inputs"));
        // The second comes from the cache.
        let compiled = [(); 2].map(|()| model.compile(&options).unwrap());
        for entry in fs::read_dir(scratch.path("cache")).unwrap() {
            spoil(entry.unwrap().path());
        }
        for compiled in compiled {
            let outputs = compiled.run(&mut [input.clone()]).unwrap();
            assert_near(
                outputs[0].values().unwrap(),
                expected[0].1.values().unwrap(),
            );
        }
    }
}

#[test]
fn a_limit_on_the_size_of_files_stops_neither_a_large_model_nor_the_cache() {
    let scratch = Scratch::new();
    scratch.write("model.pt2", padded_example(5 << 20));
    let script = "ulimit -f 2; exec \"$0\" run model.pt2 --inputs \"$1\" --expect \"$2\"";
    let mut command = Command::new("sh");
    command.args(["-c", script]).arg(opsmith().get_program());
    command.args(["inputs.safetensors", "expected.safetensors"].map(example));
    command.env("OPSMITH_CACHE", "cache");
    let output = command.current_dir(scratch.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(!scratch.path("cache").exists());
}
