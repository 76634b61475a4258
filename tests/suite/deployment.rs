//! Compiled libraries, as C programs use them.
//!
//! What needs valgrind, qemu or a cross compiler is left out where the tool is missing, unless
//! `OPSMITH_REQUIRE_TOOLS` is set. `make test` installs them where it can.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use opsmith::files;

use crate::common::{Scratch, example};

pub const STRICT: &str = "-std=c11 -Wall -Wextra -Wpedantic -Werror -trigraphs";
const VALGRIND: &str = "valgrind -q --error-exitcode=9 --leak-check=full \
    --errors-for-leak-kinds=all --show-leak-kinds=all --fair-sched=yes";
/// Valgrind knows no AVX-512.
const PLAIN_CPU: &str = match cfg!(target_arch = "x86_64") {
    true => "--target-cpu x86-64-v2",
    false => "--target-cpu generic",
};

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn has(tool: &str) -> bool {
    let is_there = Command::new(tool).arg("--version").output().is_ok();
    if !is_there {
        assert!(
            env::var_os("OPSMITH_REQUIRE_TOOLS").is_none(),
            "{tool} is missing"
        );
        eprintln!("left out: {tool} is missing");
    }
    is_there
}

fn valgrind() -> &'static str {
    if has("valgrind") { VALGRIND } else { "" }
}

/// The output of a command that must succeed. Its words are split at spaces.
#[track_caller]
pub fn execute(scratch: &Scratch, line: &str) -> String {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(scratch.path(""));
    let output = command.output().unwrap();
    let [printed, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(
        output.status.success(),
        "{line}: {}\n{printed}{errors}",
        output.status
    );
    printed.into_owned()
}

/// A folder with the C tests, and the example model with its inputs and PyTorch's outputs.
pub fn with_sources() -> Scratch {
    let scratch = Scratch::new();
    for file in fs::read_dir(source("tests/c")).unwrap().flatten() {
        fs::copy(file.path(), scratch.path("").join(file.file_name())).unwrap();
    }
    fs::copy(example("model.pt2"), scratch.path("cnn.pt2")).unwrap();
    for (name, file) in [("images", "inputs"), ("expected", "expected")] {
        let tensors = files::read_tensors(example(&format!("{file}.safetensors"))).unwrap();
        scratch.write(name, tensors[0].1.bytes());
    }
    scratch
}

pub fn compile_object(scratch: &Scratch, file: &str, flags: &str) {
    let name = file.split('.').next().unwrap();
    scratch.succeed(&format!(
        "compile {file} --emit obj --func-name {name} -o {name}.o {flags}"
    ));
}

/// Builds examples/c with its own Makefile, and compares what each program prints with PyTorch.
fn check_examples(flags: &str, compiler: &str, runner: &str) {
    let scratch = Scratch::new();
    let mut make = Command::new("make");
    make.arg("-C").arg(source("examples/c"));
    make.env("OPSMITH", env!("CARGO_BIN_EXE_opsmith"))
        .env("OPSMITH_CACHE", "off");
    make.env("OUT", scratch.path("out"))
        .env("OPSMITH_FLAGS", flags)
        .env("CC", compiler);
    let output = make.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let numbers = |text: String| -> Vec<f64> {
        text.split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect()
    };
    for name in ["sample", "mnist", "cnn", "classify"] {
        let found = numbers(execute(&scratch, &format!("{runner} out/{name}")));
        let expected = fs::read_to_string(source(&format!("examples/c/{name}.expected")));
        let expected = numbers(expected.unwrap());
        let is_near = found
            .iter()
            .zip(&expected)
            .all(|(x, y)| (x - y).abs() < 1e-5);
        assert!(
            is_near && found.len() == expected.len(),
            "{name}: {found:?}"
        );
    }
}

#[test]
fn the_c_examples_match_pytorch_and_are_clean_under_valgrind() {
    check_examples(PLAIN_CPU, "cc", valgrind());
}

#[test]
fn the_c_examples_run_on_aarch64() {
    if has("aarch64-linux-gnu-gcc") && has("qemu-aarch64") {
        check_examples(
            "--target aarch64-linux-gnu --target-cpu generic,neoverse-n1",
            "aarch64-linux-gnu-gcc",
            "qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu",
        );
    }
}

#[test]
fn a_cpu_without_the_features_is_an_error() {
    let cases = [
        ("x86_64", "x86-64-v3", "Nehalem", "avx"),
        ("x86_64", "x86-64-v4", "Haswell", "avx512f"),
        ("aarch64", "neoverse-n1", "cortex-a53", "lse"),
    ];
    let scratch = with_sources();
    for (architecture, cpu, older, feature) in cases {
        let (triple, qemu) = (
            format!("{architecture}-linux-gnu"),
            format!("qemu-{architecture}"),
        );
        let is_testable = architecture == "aarch64" || architecture == env::consts::ARCH;
        if !is_testable || !has(&qemu) || !has(&format!("{triple}-gcc")) {
            continue;
        }
        compile_object(
            &scratch,
            "cnn.pt2",
            &format!("--target {triple} --target-cpu {cpu}"),
        );
        execute(
            &scratch,
            &format!("{triple}-gcc -static load.c cnn.o -lm -o load"),
        );
        let printed = execute(&scratch, &format!("{qemu} -cpu {older} load"));
        let cause = format!("5 this CPU lacks `{feature}`, and the model was compiled for `{cpu}`");
        assert!(
            printed.starts_with(&cause) && printed.contains("`--target-cpu "),
            "{printed}"
        );
    }
}

#[test]
fn two_models_in_one_program_keep_the_rules_of_a_call() {
    let scratch = with_sources();
    for pipeline in ["tuned", "reference"] {
        for file in ["cnn.pt2", "counter.mlir"] {
            compile_object(
                &scratch,
                file,
                &format!("--pipeline {pipeline} {PLAIN_CPU}"),
            );
        }
        execute(
            &scratch,
            &format!("cc {STRICT} calls.c cnn.o counter.o -lm -pthread -o calls"),
        );
        execute(&scratch, &format!("{} ./calls", valgrind()));
    }
    execute(
        &scratch,
        "c++ -Wall -Werror -fsyntax-only -include cnn.h -x c++ counter.h",
    );
}

#[test]
fn sessions_keep_their_own_state_and_a_failed_write_is_taken_back() {
    let scratch = with_sources();
    compile_object(
        &scratch,
        "history.mlir",
        &format!("--entry append --entry total {PLAIN_CPU}"),
    );
    compile_object(&scratch, "poke.mlir", PLAIN_CPU);
    execute(
        &scratch,
        &format!("cc {STRICT} sessions.c history.o poke.o -lm -pthread -o sessions"),
    );
    execute(&scratch, &format!("{} ./sessions", valgrind()));
}

#[test]
fn eight_threads_share_a_model_and_memory_stays_flat() {
    let scratch = with_sources();
    compile_object(&scratch, "cnn.pt2", "");
    let wrap = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=aligned_alloc";
    execute(
        &scratch,
        &format!("cc {STRICT} -O1 {wrap} threads.c cnn.o -lm -pthread -o threads"),
    );
    print!("{}", execute(&scratch, "./threads"));
}

#[test]
fn memref_functions_return_several_results_or_a_failure() {
    let scratch = with_sources();
    scratch.write(
        "narrow.mlir",
        "func.func @narrow(%x: tensor<f64>) -> tensor<bf16> {
  %0 = arith.truncf %x : tensor<f64> to tensor<bf16>
  return %0 : tensor<bf16>
}",
    );
    for file in ["counter.mlir", "narrow.mlir"] {
        compile_object(&scratch, file, &format!("--abi memref {PLAIN_CPU}"));
    }
    execute(
        &scratch,
        &format!("cc {STRICT} memref.c counter.o narrow.o -lm -pthread -o memref"),
    );
    execute(&scratch, &format!("{} ./memref", valgrind()));
}

#[test]
fn a_weights_file_is_checked_against_the_code() {
    let scratch = with_sources();
    scratch.succeed("compile cnn.pt2 --emit shared --func-name cnn -o cnn.so --weights file");
    compile_object(&scratch, "counter.mlir", "--weights file");
    execute(
        &scratch,
        &format!("cc {STRICT} load.c ./cnn.so -lm -o load"),
    );
    let good = fs::read(scratch.path("cnn.weights")).unwrap();
    for (name, position) in [("newer", 8), ("flipped", good.len() / 2)] {
        let mut bytes = good.clone();
        bytes[position] ^= 2;
        scratch.write(name, bytes);
    }
    scratch.write("short", &good[..good.len() - 1]);
    scratch.write("empty", "");
    for (file, verdict) in [
        ("cnn.weights", "matches"),
        ("", "6 the model's weights are in a file"),
        ("absent", "6 absent: cannot read the weights: No such file"),
        (".", "6 .: cannot read the weights: Is a directory"),
        ("empty", "6 empty: this is not an opsmith weights file"),
        ("cnn.pt2", "6 cnn.pt2: this is not an opsmith weights file"),
        (
            "newer",
            "6 newer: the weights file has another format version",
        ),
        (
            "counter.weights",
            "6 counter.weights: these weights were not compiled",
        ),
        ("short", "6 short: the weights file is cut short"),
        ("flipped", "6 flipped: the weights file is corrupt"),
    ] {
        let printed = execute(&scratch, &format!("./load {file}"));
        assert!(printed.starts_with(verdict), "{printed}");
    }
    let emptied_in_use = execute(&scratch, "./load cnn.weights cnn.weights");
    assert_eq!(emptied_in_use, "matches\n");
}

#[test]
fn a_shared_library_needs_only_libc_and_exports_only_its_api() {
    let scratch = with_sources();
    scratch.succeed("compile cnn.pt2 --emit shared --func-name cnn -o cnn.so");
    for line in execute(&scratch, "ldd cnn.so").lines() {
        let is_system = [
            "libc.so",
            "libm.so",
            "libpthread.so",
            "ld-linux",
            "linux-vdso",
        ]
        .map(|it| line.contains(it));
        assert!(is_system.contains(&true), "{line}");
    }
    let symbols = execute(
        &scratch,
        "nm --dynamic --defined-only --just-symbols cnn.so",
    );
    let api = "create default_session destroy entry last_error run seed session_copy session_create \
        session_destroy session_release session_reset session_restore session_run session_save \
        session_seed session_size signature";
    let api: String = api
        .split(' ')
        .map(|suffix| format!("cnn_{suffix}\n"))
        .collect();
    assert_eq!(symbols, api);
}

#[test]
fn what_cannot_be_a_library_is_refused_and_nothing_is_lost() {
    let scratch = with_sources();
    let mine = fs::read(scratch.path("check.h")).unwrap();
    for (flags, cause) in [
        ("-o check.o", "check.h: opsmith did not write this header"),
        ("-o x.h", "that name is for a file beside the library"),
        (
            "-o x.o --abi memref --weights file",
            "no way to name a weights file",
        ),
        ("-o - --weights file", "separate weights go beside"),
        ("-o x.o --abi memref --func-name int", "is reserved in C"),
        (
            "-o x.o --abi memref --func-name malloc",
            "the C library defines `malloc`",
        ),
        (
            "-o x.o --func-name opsmith",
            "is taken by the compiled code",
        ),
    ] {
        scratch.refuse(&format!("compile cnn.pt2 --emit obj {flags}"), cause);
    }
    assert_eq!(fs::read(scratch.path("check.h")).unwrap(), mine);
    assert!(!scratch.path("check.o").exists() && !scratch.path("x.o").exists());
}

#[test]
fn each_model_process_and_child_draws_its_own_numbers_until_seeded() {
    let scratch = with_sources();
    fs::copy(
        scratch.path("noise.mlir"),
        scratch.path("shared_noise.mlir"),
    )
    .unwrap();
    compile_object(&scratch, "noise.mlir", "");
    compile_object(&scratch, "shared_noise.mlir", "--abi memref");
    execute(
        &scratch,
        &format!("cc {STRICT} random.c noise.o shared_noise.o -lm -pthread -o random"),
    );
    let [first, second] = [(); 2].map(|()| execute(&scratch, "./random"));
    assert!(first.lines().zip(second.lines()).all(|(a, b)| a != b));
}
