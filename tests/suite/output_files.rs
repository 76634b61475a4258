//! Writing an output loses nothing else, and a failure loses nothing at all.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::common::{Scratch, example};
use crate::deployment::{STRICT, execute, with_sources};

fn contents(scratch: &Scratch) -> BTreeMap<OsString, Option<Vec<u8>>> {
    let entries = fs::read_dir(scratch.path("")).unwrap().flatten();
    (entries.map(|entry| (entry.file_name(), fs::read(entry.path()).ok()))).collect()
}

#[test]
fn no_output_replaces_the_model_by_any_name() {
    let scratch = with_sources();
    fs::copy(example("inputs.safetensors"), scratch.path("x")).unwrap();
    fs::copy(scratch.path("cnn.pt2"), scratch.path("net.weights")).unwrap();
    fs::hard_link(scratch.path("cnn.pt2"), scratch.path("hard")).unwrap();
    for link in ["soft", "beside.h"] {
        symlink("cnn.pt2", scratch.path(link)).unwrap();
    }
    symlink("noise.mlir", scratch.path("text")).unwrap();
    let before = contents(&scratch);
    for command in [
        "compile cnn.pt2 --emit obj -o ./cnn.pt2",
        "compile soft --emit linalg -o cnn.pt2",
        "compile cnn.pt2 --emit shared -o hard",
        "compile cnn.pt2 --emit obj -o beside.o",
        "compile net.weights --emit obj -o net.o --weights file",
        "run cnn.pt2 --inputs x --outputs soft",
        "run cnn.pt2 --inputs x --updated-inputs cnn.pt2",
        "run cnn.pt2 --inputs x --updated-inputs y --outputs ./y",
        "bench cnn.pt2 --inputs x --outputs cnn.pt2",
        "opt noise.mlir -o text",
    ] {
        scratch.refuse(command, "so no output may replace it");
    }
    scratch.refuse(
        "compile cnn.pt2 --emit obj -o net.o --weights file",
        "net.weights: opsmith did not write this weights file",
    );
    assert!(contents(&scratch) == before);
}

const LIBRARY: &str = "--emit obj --func-name cnn -o cnn.o --weights file";

#[test]
fn a_failure_leaves_a_library_its_header_and_its_weights_as_they_were() {
    let scratch = with_sources();
    scratch.succeed(&format!("compile cnn.pt2 {LIBRARY}"));
    // State that starts as zeros would not be in the weights file.
    let ticks = fs::read_to_string(scratch.path("ticks.mlir")).unwrap();
    scratch.write("ticks.mlir", ticks.replace("dense<0.0>", "dense<1.0>"));
    let before = contents(&scratch);
    // The limits are in blocks of 512 bytes. Of the library's files, the first stops all and the last only the weights.
    let commands = [1, 16, 4096].map(|limit| (limit, format!("compile ticks.mlir {LIBRARY}")));
    let others = [
        "compile ticks.mlir --emit shared -o cnn.so",
        "opt counter.mlir -o cnn.h",
    ];
    for (limit, words) in commands
        .into_iter()
        .chain(others.map(|it| (1, it.to_owned())))
    {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -f {limit}; exec \"$0\" {words}")]);
        shell
            .arg(env!("CARGO_BIN_EXE_opsmith"))
            .env("OPSMITH_CACHE", "off");
        let output = shell.current_dir(scratch.path("")).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("ulimit -f"));
        assert!(contents(&scratch) == before, "{words}");
    }

    fs::remove_file(scratch.path("cnn.h")).unwrap();
    fs::create_dir(scratch.path("cnn.h")).unwrap();
    let before = contents(&scratch);
    scratch.refuse(
        &format!("compile ticks.mlir {LIBRARY}"),
        "cnn.h: cannot write",
    );
    assert!(contents(&scratch) == before);
}

#[test]
fn a_library_finds_the_weights_that_a_kill_left_waiting() {
    let scratch = with_sources();
    scratch.succeed(&format!("compile counter.mlir {LIBRARY}"));
    let (old, names) = (
        fs::read(scratch.path("cnn.weights")).unwrap(),
        contents(&scratch).len(),
    );
    scratch.succeed(&format!("compile cnn.pt2 {LIBRARY}"));
    assert_eq!(contents(&scratch).len(), names);
    execute(
        &scratch,
        &format!("cc {STRICT} load.c cnn.o -lm -pthread -o load"),
    );

    let new = fs::read(scratch.path("cnn.weights")).unwrap();
    let checksum = u64::from_le_bytes(new[24..32].try_into().unwrap());
    scratch.write(&format!("cnn.weights.{checksum:016x}"), new);
    scratch.write("cnn.weights", old);
    assert_eq!(execute(&scratch, "./load cnn.weights"), "matches\n");
}
