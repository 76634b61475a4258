//! Exported programs, against what PyTorch's own loaded program does with the same calls.
//!
//! tests/pt2/make_fixtures.py writes the programs and the calls.

use std::collections::HashMap;
use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};

use opsmith::{DType, Emit, Model, Options, Pipeline, Tensor, files};
use zip::write::SimpleFileOptions;

use crate::common::Scratch;

pub fn fixture(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/pt2")
        .join(file)
}

#[track_caller]
fn assert_close(found: &[Tensor], expected: &[Tensor], what: &str) {
    assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{what}");
    for (found, expected) in found.iter().zip(expected) {
        if found.dtype() != DType::F32 {
            assert_eq!(found.bytes(), expected.bytes(), "{what}");
            continue;
        }
        let [found, expected] = [found, expected].map(|tensor| tensor.values::<f32>().unwrap());
        let is_close =
            |(a, b): (&f32, &f32)| a == b || (a - b).abs() <= 1e-5 + 1e-5 * b.abs().min(1e9);
        assert!(
            found.iter().zip(expected).all(is_close),
            "{what}: {found:?}, not {expected:?}"
        );
    }
}

/// Compiles `model` once, and makes the calls in the file `record` in order.
pub fn replay(model: &Model, record: &Path, options: &Options) {
    let name = record.display();
    let compiled = model.compile(&options.clone().threads(1));
    let compiled = compiled.unwrap_or_else(|error| panic!("{name}: {error}"));
    let record = files::read_tensors(record).unwrap();
    let record: HashMap<String, Tensor> = record.into_iter().collect();
    let count = (0..)
        .take_while(|call| record.contains_key(&format!("{call}.input_0")))
        .count();
    assert!(count > 0, "{name} has no calls");
    for call in 0..count {
        let what = format!("{name}, call {call}, {options:?}");
        let tensors = |role: &str| -> Vec<Tensor> {
            (0..)
                .map_while(|index| record.get(&format!("{call}.{role}_{index}")).cloned())
                .collect()
        };
        let mut inputs = tensors("input");
        let result = compiled.run(&mut inputs);
        if record.contains_key(&format!("{call}.rejected")) {
            assert!(result.is_err(), "{what}: {inputs:?} must be rejected");
            continue;
        }
        let outputs = result.unwrap_or_else(|error| panic!("{what}: {error}"));
        assert_close(&outputs, &tensors("output"), &what);
        let is_recorded = record.contains_key(&format!("{call}.after_0"));
        let after = tensors(if is_recorded { "after" } else { "input" });
        assert_close(&inputs, &after, &what);
    }
}

/// The program must agree with PyTorch on both pipelines, and so must its torch-dialect text.
fn agrees(name: &str) {
    let model = Model::load(fixture(&format!("{name}.pt2"))).unwrap();
    let record = fixture(&format!("{name}.safetensors"));
    let reference = Options::new().pipeline(Pipeline::Reference);
    replay(&model, &record, &reference);
    let text = String::from_utf8(model.emit(Emit::Torch, &Options::new()).unwrap()).unwrap();
    let reread = Model::parse(&text, name).unwrap_or_else(|error| panic!("{error}\n{text}"));
    replay(&reread, &record, &reference);
    replay(&model, &record, &Options::new());
}

macro_rules! programs {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            agrees(stringify!($name));
        }
    )*};
}

programs! {
    weights weights_decomposed dynamic dynamic_decomposed derived guarded numbers numbers_decomposed
    integer_input mutation mutation_decomposed cond cond_decomposed while_loop while_loop_decomposed
    wrapped autocast autocast_decomposed data_dependent data_dependent_decomposed copy_or_view
    weights_2_9 dynamic_2_9 mutation_2_9 cond_2_9 weights_2_8 dynamic_2_8 weights_2_7 dynamic_2_7
}

fn refusal(path: PathBuf) -> String {
    let checked = Model::load(path).and_then(|model| model.check(&Options::new()));
    checked.expect_err("the file must be refused").to_string()
}

#[track_caller]
fn assert_refused(path: PathBuf, cause: &str) {
    let message = refusal(path);
    assert!(message.lines().next().unwrap().contains(cause), "{message}");
}

/// A fixture as PyTorch stores it, uncompressed, after `edit` has seen each file.
fn stored(name: &str, edit: impl Fn(&str, &mut Vec<u8>)) -> Vec<u8> {
    let mut source = zip::ZipArchive::new(fs::File::open(fixture(name)).unwrap()).unwrap();
    let mut target = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for index in 0..source.len() {
        let (mut file, mut bytes) = (source.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        edit(file.name(), &mut bytes);
        target
            .start_file(file.name(), options.with_alignment(64))
            .unwrap();
        target.write_all(&bytes).unwrap();
    }
    target.finish().unwrap().into_inner()
}

/// A fixture with the first `old` in the file whose name ends with `file` replaced.
fn edited(name: &str, file: &str, old: &str, new: &str) -> Vec<u8> {
    stored(name, |found, bytes| {
        if found.ends_with(file) {
            let text = str::from_utf8(bytes).unwrap();
            assert!(text.contains(old), "{found} lacks {old}");
            *bytes = text.replacen(old, new, 1).into_bytes();
        }
    })
}

#[test]
fn weights_are_read_from_an_uncompressed_archive() {
    for name in ["weights", "weights_2_8", "weights_2_7"] {
        let scratch = Scratch::new();
        scratch.write("model.pt2", stored(&format!("{name}.pt2"), |_, _| {}));
        let model = Model::load(scratch.path("model.pt2")).unwrap();
        let record = fixture(&format!("{name}.safetensors"));
        replay(
            &model,
            &record,
            &Options::new().pipeline(Pipeline::Reference),
        );
    }
}

#[test]
fn a_size_out_of_range_names_the_input_and_the_range() {
    let model = Model::load(fixture("dynamic.pt2")).unwrap();
    let compiled = model.compile(&Options::new()).unwrap();
    let mut inputs =
        [&[7, 3, 4][..], &[7, 4]].map(|shape| Tensor::zeros(DType::F32, shape).unwrap());
    let message = compiled.run(&mut inputs).unwrap_err().to_string();
    assert!(
        ["`x`", "6", "7"].iter().all(|part| message.contains(part)),
        "{message}"
    );
}

#[test]
fn a_size_at_which_a_written_copy_would_be_a_view_fails_the_call() {
    let model = Model::load(fixture("copy_or_view.pt2")).unwrap();
    let compiled = model.compile(&Options::new()).unwrap();
    let mut inputs = [Tensor::zeros(DType::F32, &[1, 3]).unwrap()];
    let message = compiled.run(&mut inputs).unwrap_err().to_string();
    let parts = ["make_fixtures.py:", "gives a view here", "clone()"];
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn weights_without_data_are_named() {
    for file in ["meta.pt2", "fake.pt2"] {
        assert_refused(fixture(file), "`weight`: it has no data");
        assert_refused(fixture(file), "meta device or as a fake tensor");
    }
}

#[test]
fn one_error_lists_the_unsupported_ops_that_matter() {
    let script = fs::read_to_string(fixture("make_fixtures.py")).unwrap();
    let line = |text| script.lines().position(|line| line.contains(text)).unwrap() + 1;
    let message = refusal(fixture("unsupported.pt2"));
    for part in [
        "2 unsupported ops: aten.linalg_eigvals, aten.linalg_eig\n".to_owned(),
        format!(
            "aten.linalg_eigvals: 2 uses, first at make_fixtures.py:{} ",
            line("eigvals(x)")
        ),
        format!(
            "aten.linalg_eig: 1 use, at make_fixtures.py:{} ",
            line("linalg.eig(x)")
        ),
    ] {
        assert!(message.contains(&part), "expected `{part}` in: {message}");
    }
}

#[test]
fn other_pytorch_files_are_told_apart() {
    for (file, what) in [
        ("checkpoint.pt", "a checkpoint"),
        ("torchscript.pt", "a TorchScript file"),
    ] {
        assert_refused(fixture(file), what);
        assert!(refusal(fixture(file)).contains("torch.export.save"));
    }
}

#[test]
fn a_damaged_archive_is_refused() {
    let scratch = Scratch::new();
    let refused = |bytes: Vec<u8>, cause| {
        scratch.write("model.pt2", bytes);
        assert_refused(scratch.path("model.pt2"), cause);
    };
    let whole = stored("weights.pt2", |_, _| {});
    for length in [4, whole.len() / 2, whole.len() - 8] {
        refused(whole[..length].to_vec(), "truncated or corrupt");
    }
    let (mut flipped, weight) = (whole.clone(), 7.25f32.to_le_bytes());
    flipped[whole.windows(4).position(|bytes| bytes == weight).unwrap()] ^= 1;
    refused(flipped, "checksum");
    let shorten = |name: &str, bytes: &mut Vec<u8>| {
        if name.ends_with("weight_0") {
            bytes.pop();
        }
    };
    refused(stored("weights.pt2", shorten), "too few");
    let (list, graph) = ("weights_config.json", "models/model.json");
    for (file, old, new, cause) in [
        (
            list,
            r#""use_pickle": false"#,
            r#""use_pickle": true"#,
            "pickled",
        ),
        (
            list,
            r#""strides": [{"as_int": 1}"#,
            r#""strides": [{"as_int": 9223372036854775807}"#,
            "too few",
        ),
        (graph, r#""major": 8"#, r#""major": 9"#, "PyTorch 2.16"),
        (
            graph,
            r#"{"as_tensor": {"name": "x"}}, "kind""#,
            r#"{"as_tensor": {"name": "linear"}}, "kind""#,
            "`linear`",
        ),
        (graph, r#""nodes""#, r#""modes""#, "malformed"),
        (
            graph,
            "aten.linear.default",
            "mine.linear.default",
            "unsupported op mine.linear",
        ),
        (
            graph,
            "aten.linear.default",
            "aten.relu.default",
            "no argument `input`",
        ),
        (
            graph,
            "aten.matmul.default",
            "aten.mul.Tensor",
            "do not broadcast",
        ),
        (
            graph,
            "aten.mul.Tensor",
            "aten.eq.Tensor",
            "but the model declares",
        ),
    ] {
        refused(edited("weights.pt2", file, old, new), cause);
    }
}
