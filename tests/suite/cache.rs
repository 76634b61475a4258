//! The cache of compiled models.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use opsmith::{Cache, Emit, Model, Options, Pipeline, Tensor};

use crate::common::{Scratch, example, floats, opsmith};

fn write_model(scratch: &Scratch, addend: u8) {
    let text = format!(
        "func.func @f(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {{
  %one = torch.constant.int 1
  %w = torch.vtensor.literal(dense<{addend}.0> : tensor<1xf32>) : !torch.vtensor<[1],f32>
  %0 = torch.aten.add.Tensor %x, %w, %one : !torch.vtensor<[?],f32>, !torch.vtensor<[1],f32>, !torch.int -> !torch.vtensor<[?],f32>
  return %0 : !torch.vtensor<[?],f32>
}}"
    );
    scratch.write("model.mlir", text);
}

/// Checks the answer of the model that adds `addend`, and tells whether it had to be compiled.
fn compiles(scratch: &Scratch, addend: u8, options: Options, max_bytes: u64) -> bool {
    write_model(scratch, addend);
    let compiled = Arc::new(AtomicBool::new(false));
    let flag = compiled.clone();
    let options = (options.cache(Some(Cache::new(scratch.path("cache"), max_bytes))))
        .on_progress(move |_, _, _| flag.store(true, Ordering::Relaxed));
    let model = Model::load(scratch.path("model.mlir")).unwrap();
    let model = model.compile(&options).unwrap();
    let outputs = model.run(&mut [floats(&[1], &[0.5])]).unwrap();
    assert_eq!(outputs, [floats(&[1], &[0.5 + f32::from(addend)])]);
    let error = model.run(&mut [floats(&[], &[0.5])]).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("must have rank 1, but it is float32[]")
    );
    compiled.load(Ordering::Relaxed)
}

fn files(scratch: &Scratch) -> Vec<PathBuf> {
    let listing = fs::read_dir(scratch.path("cache")).into_iter().flatten();
    listing.map(|item| item.unwrap().path()).collect()
}

/// The files of whole models, and those of code alone.
fn kinds(scratch: &Scratch) -> (Vec<PathBuf>, Vec<PathBuf>) {
    (files(scratch).into_iter()).partition(|path| path.extension().unwrap() != "opsmith-code")
}

fn entries(scratch: &Scratch) -> Vec<PathBuf> {
    kinds(scratch).0
}

#[test]
fn an_entry_is_found_by_content_and_options() {
    let scratch = Scratch::new();
    let compiles = |addend, options| compiles(&scratch, addend, options, u64::MAX);
    assert!(compiles(1, Options::new()));
    assert!(!compiles(1, Options::new().threads(1)));
    assert!(compiles(2, Options::new()));
    assert!(compiles(1, Options::new().pipeline(Pipeline::Reference)));
    assert!(!compiles(1, Options::new()));
}

#[test]
fn code_for_one_value_of_an_input_is_not_found_for_another() {
    let scratch = Scratch::new();
    scratch.write(
        "model.mlir",
        r#"func.func @f(%x: tensor<2x2xf32>, %axes: tensor<1xi64>) -> tensor<2xf32> {
  %0 = "onnx.ReduceSum"(%x, %axes) {keepdims = 0 : si64} : (tensor<2x2xf32>, tensor<1xi64>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"#,
    );
    let model = Model::load(scratch.path("model.mlir")).unwrap();
    for (axis, sums) in [(0_i64, [4.0, 6.0]), (1, [3.0, 7.0])] {
        let axes = Tensor::from_slice(&[1], &[axis]).unwrap();
        let options = (Options::new().known_inputs([("input_1".to_owned(), axes.clone())]))
            .cache(Some(Cache::new(scratch.path("cache"), u64::MAX)));
        let mut inputs = [floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]), axes];
        let outputs = model.compile(&options).unwrap().run(&mut inputs);
        assert_eq!(outputs.unwrap(), [floats(&[2], &sums)]);
    }
}

#[test]
fn a_damaged_entry_is_replaced() {
    let scratch = Scratch::new();
    let compiles = |addend| compiles(&scratch, addend, Options::new(), u64::MAX);
    assert!(compiles(2));
    let other = fs::read(&entries(&scratch)[0]).unwrap();
    fs::remove_dir_all(scratch.path("cache")).unwrap();
    assert!(compiles(1));
    let path = entries(&scratch).remove(0);
    let good = fs::read(&path).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for bytes in [&good[..0], &good[..good.len() / 2], &flipped, &other] {
        fs::write(&path, bytes).unwrap();
        assert!(compiles(1));
        assert!(!compiles(1));
    }
}

#[test]
fn the_bound_evicts_the_stalest_entry_and_what_killed_writers_left() {
    let scratch = Scratch::new();
    assert!(compiles(&scratch, 1, Options::new(), 10));
    assert_eq!(files(&scratch).len(), 0);
    assert!([1, 2].map(|addend| compiles(&scratch, addend, Options::new(), u64::MAX)) == [true; 2]);
    let length = |path: &PathBuf| fs::metadata(path).unwrap().len();
    let bound = files(&scratch).iter().map(length).sum::<u64>() + length(&entries(&scratch)[0]) / 2;
    let compiles = |addend| compiles(&scratch, addend, Options::new(), bound);
    for path in files(&scratch) {
        let earlier = SystemTime::now() - Duration::from_secs(100);
        File::open(path).unwrap().set_modified(earlier).unwrap();
    }
    let others = ["killed.opsmith-partial", "live.opsmith-partial", "mine"];
    let others = others.map(|name| scratch.path("cache").join(name));
    others
        .iter()
        .for_each(|path| fs::write(path, "half").unwrap());
    let writer = File::open(&others[1]).unwrap();
    writer.lock().unwrap();
    assert!(!compiles(1) && compiles(3));
    assert_eq!(others.map(|path| path.exists()), [false, true, true]);
    assert!(!compiles(1) && !compiles(3) && compiles(2));
}

/// `verb` on the example, with the cache in the scratch folder.
fn on_example(mut command: Command, scratch: &Scratch, verb: &str) -> Command {
    command.env("OPSMITH_CACHE", scratch.path("cache"));
    command.arg(verb).arg(example("model.pt2"));
    command.arg("--inputs").arg(example("inputs.safetensors"));
    if verb == "run" {
        command.arg("--expect").arg(example("expected.safetensors"));
    }
    command.stdout(Stdio::null());
    command
}

#[test]
fn concurrent_writers_agree_and_another_build_has_its_own_entries() {
    let scratch = Scratch::new();
    let start = || on_example(opsmith(), &scratch, "run").spawn().unwrap();
    for mut child in [start(), start(), start(), start()] {
        assert!(child.wait().unwrap().success());
    }
    assert!(start().wait().unwrap().success());
    assert_eq!(entries(&scratch).len(), 1);

    // By another process, since a child of this one could inherit the file and keep it busy.
    let copy = scratch.path("rebuilt");
    let copied = Command::new("cp")
        .arg(opsmith().get_program())
        .arg(&copy)
        .status();
    assert!(copied.unwrap().success());
    let status = on_example(Command::new(copy), &scratch, "run").status();
    assert!(status.unwrap().success());
    assert_eq!(entries(&scratch).len(), 2);
}

#[test]
fn the_cache_can_be_off_or_unusable_and_bench_never_uses_it() {
    let scratch = Scratch::new();
    let command = |verb| on_example(opsmith(), &scratch, verb);
    assert!(command("run").arg("--no-cache").status().unwrap().success());
    assert!(
        command("bench")
            .args(["--runs", "1"])
            .status()
            .unwrap()
            .success()
    );
    assert!(!scratch.path("cache").exists());
    scratch.write("cache", "a file where the folder should be");
    assert!(command("run").status().unwrap().success());
    let refusal = command("run")
        .env("OPSMITH_CACHE_MB", "lots")
        .output()
        .unwrap();
    assert_eq!(refusal.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("OPSMITH_CACHE_MB"));
}

#[test]
fn a_cached_library_is_the_same_library() {
    let scratch = Scratch::new();
    let files = ["first", "second"].map(|name| {
        let mut command = opsmith();
        command.env("OPSMITH_CACHE", scratch.path("cache"));
        command.arg("compile").arg(example("model.pt2"));
        command.args(["--emit", "obj", "--weights", "file", "-o"]);
        assert!(command.arg(scratch.path(name)).status().unwrap().success());
        ["", ".h", ".weights"].map(|end| fs::read(scratch.path(&format!("{name}{end}"))).unwrap())
    });
    assert!(files[0] == files[1] && entries(&scratch).len() == 1);
}

#[test]
fn a_model_with_other_weights_finds_its_code() {
    let scratch = Scratch::new();
    let options = Options::new().cache(Some(Cache::new(scratch.path("cache"), u64::MAX)));
    let mut first = None;
    for (position, weights) in [[1.0_f32, 2.0, 3.0], [5.0, -1.0, 0.5]]
        .into_iter()
        .enumerate()
    {
        scratch.write("model.mlir", format!(
            "func.func @f(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {{
  %w = torch.vtensor.literal(dense<{weights:?}> : tensor<3xf32>) : !torch.vtensor<[3],f32>
  %0 = torch.aten.mul.Tensor %x, %w : !torch.vtensor<[3],f32>, !torch.vtensor<[3],f32> -> !torch.vtensor<[3],f32>
  return %0 : !torch.vtensor<[3],f32>
}}"));
        let model = Model::load(scratch.path("model.mlir")).unwrap();
        let (twos, expected) = (
            floats(&[3], &[2.0; 3]),
            [floats(&[3], &weights.map(|it| 2.0 * it))],
        );
        assert_eq!(
            model
                .compile(&options)
                .unwrap()
                .run(&mut [twos.clone()])
                .unwrap(),
            expected
        );
        for is_separate in [false, true] {
            let path = scratch.path(&format!("lib{position}{is_separate}.so"));
            model
                .save(
                    Emit::Shared,
                    &path,
                    &options.clone().separate_weights(is_separate),
                )
                .unwrap();
            // SAFETY: opsmith wrote the library.
            let library = unsafe { opsmith_runtime::Model::load(&path, &Default::default()) };
            assert_eq!(library.unwrap().run(&mut [twos.clone()]).unwrap(), expected);
        }
        let (entries, code) = kinds(&scratch);
        assert_eq!(entries.len(), 3 * (position + 1));
        assert_eq!(code.len(), *first.get_or_insert(code.len()));
        assert!(code.len() >= 3);
    }
}
