//! Compares ops with eager PyTorch, on the cases that tests/ops/generate.py has stored.
//!
//! `OPS=pointwise/add cargo test --test suite ops::` runs the cases whose names hold that text.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use opsmith::{DType, InputType, Model, Options, Pipeline, Tensor};
use serde::Deserialize;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::common::Scratch;

const FORMAT: u32 = 1;

type Outcome = Result<(), String>;

type Reread<'a> = &'a dyn Fn(&Model) -> Option<Model>;

const REFUSED: &str = "refused";

/// A range of the family's bytes.
type Place = [usize; 2];

#[derive(Deserialize)]
struct Family {
    format: u32,
    source_checksum: u32,
    cases: Vec<Case>,
    #[serde(skip)]
    bytes: Vec<u8>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    files: BTreeMap<String, Place>,
    refused: Option<String>,
    calls: Vec<Call>,
    failures: Vec<Failure>,
}

#[derive(Deserialize)]
struct Call {
    inputs: Vec<Stored>,
    outputs: Vec<Stored>,
    inputs_after: Vec<Stored>,
}

#[derive(Deserialize)]
struct Failure {
    inputs: Vec<Stored>,
    message: String,
}

#[derive(Deserialize)]
struct Stored {
    dtype: String,
    shape: Vec<usize>,
    bytes: Place,
    /// Relative and absolute.
    #[serde(default)]
    tolerance: [f64; 2],
}

/// Each family's name and the file of its cases.
fn sources() -> Vec<(String, PathBuf)> {
    let listing = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ops/cases"));
    let paths = listing.unwrap().map(|item| item.unwrap().path());
    let scripts = paths.filter(|path| path.extension().is_some_and(|end| end == "py"));
    scripts
        .map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), path))
        .collect()
}

impl Family {
    fn read(name: &str, source: &Path) -> Self {
        let advice = format!("run `python tests/ops/generate.py {name}`");
        let path = source
            .parent()
            .unwrap()
            .with_file_name(format!("data/{name}.zip"));
        let mut archive = ZipArchive::new(File::open(path).expect(&advice)).unwrap();
        let mut member = |name| {
            let mut bytes = Vec::new();
            archive
                .by_name(name)
                .unwrap()
                .read_to_end(&mut bytes)
                .unwrap();
            bytes
        };
        let mut family: Self = serde_json::from_slice(&member("index.json")).expect(&advice);
        let current = (FORMAT, crc32fast::hash(&fs::read(source).unwrap()));
        assert_eq!(
            (family.format, family.source_checksum),
            current,
            "stale data: {advice}"
        );
        family.bytes = member("bytes");
        family
    }

    fn tensor(&self, stored: &Stored) -> Tensor {
        let dtype = format!("{}[]", stored.dtype)
            .parse::<InputType>()
            .unwrap()
            .dtype;
        let [start, end] = stored.bytes;
        Tensor::from_bytes(dtype, &stored.shape, &self.bytes[start..end]).unwrap()
    }

    fn tensors(&self, stored: &[Stored]) -> Vec<Tensor> {
        stored.iter().map(|stored| self.tensor(stored)).collect()
    }

    fn write_model(&self, case: &Case, path: &Path) {
        let mut archive = ZipWriter::new(File::create(path).unwrap());
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        for (name, &[start, end]) in &case.files {
            archive.start_file(name, options).unwrap();
            archive.write_all(&self.bytes[start..end]).unwrap();
        }
        archive.finish().unwrap();
    }

    fn check(&self, case: &Case, options: &Options) -> Outcome {
        let scratch = Scratch::new();
        let path = scratch.path("model.pt2");
        self.write_model(case, &path);
        let compiled = Model::load(path).and_then(|model| model.compile(options));
        if let Some(message) = &case.refused {
            return expect_error(compiled, message);
        }
        let model = compiled.map_err(|error| error.to_string())?;
        for (number, call) in case.calls.iter().enumerate() {
            let mut inputs = self.tensors(&call.inputs);
            let outputs = model
                .run(&mut inputs)
                .map_err(|error| format!("call {number}: {error}"))?;
            self.compare(&format!("call {number}: output"), &outputs, &call.outputs)?;
            self.compare(
                &format!("call {number}: input"),
                &inputs,
                &call.inputs_after,
            )?;
        }
        (case.failures.iter()).try_for_each(|failure| {
            expect_error(
                model.run(&mut self.tensors(&failure.inputs)),
                &failure.message,
            )
        })
    }

    /// Compares the model that `reread` makes of the case's text, unless there is none. `None` too for
    /// a case whose text takes other tensors than the model does.
    fn check_text(&self, case: &Case, reread: Reread<'_>) -> Option<Outcome> {
        let scratch = Scratch::new();
        let path = scratch.path("model.pt2");
        self.write_model(case, &path);
        let options = Options::new().pipeline(Pipeline::Reference);
        let model = Model::load(path).ok()?;
        let signature = model.check(&options).ok()?;
        let stored = case
            .calls
            .iter()
            .flat_map(|it| it.inputs.iter().chain(&it.outputs));
        let is_respelled = |it: &Stored| {
            ["uint", "complex", "float8"]
                .iter()
                .any(|name| it.dtype.starts_with(name))
        };
        if stored.into_iter().any(is_respelled) || signature.random {
            return None;
        }
        let Some(model) = reread(&model) else {
            return Some(Err(REFUSED.to_owned()));
        };
        // A buffer is one more argument.
        (model.check(&options).unwrap().inputs.len() == signature.inputs.len()).then_some(())?;
        Some((|| {
            let model = model.compile(&options).map_err(|error| error.to_string())?;
            case.calls.iter().try_for_each(|call| {
                let outputs = model
                    .run(&mut self.tensors(&call.inputs))
                    .map_err(|error| error.to_string())?;
                self.compare("output", &outputs[..call.outputs.len()], &call.outputs)
            })
        })())
    }

    fn compare(&self, what: &str, found: &[Tensor], expected: &[Stored]) -> Outcome {
        if found.len() != expected.len() {
            return Err(format!(
                "{what}s: {}, expected {}",
                found.len(),
                expected.len()
            ));
        }
        let differences =
            found
                .iter()
                .zip(expected)
                .enumerate()
                .filter_map(|(number, (found, stored))| {
                    let difference = difference(found, &self.tensor(stored), stored.tolerance)?;
                    Some(format!("{what} {number}: {difference}"))
                });
        let text = differences.collect::<Vec<_>>().join("\n    ");
        if text.is_empty() { Ok(()) } else { Err(text) }
    }
}

fn expect_error<T>(result: opsmith::Result<T>, message: &str) -> Outcome {
    match result {
        Err(error) if error.to_string().contains(message) => Ok(()),
        Err(error) => Err(format!("expected `{message}` in: {error}")),
        Ok(_) => Err(format!("succeeded, expected an error with `{message}`")),
    }
}

/// An element's bits, and its value if it is a float.
fn decode(dtype: DType, bytes: &[u8]) -> (u64, Option<f64>) {
    let bits = bytes
        .iter()
        .rev()
        .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let value = match dtype {
        DType::F16 => Some(f16::from_bits(bits as u16).to_f64()),
        DType::BF16 => Some(bf16::from_bits(bits as u16).to_f64()),
        DType::F32 => Some(f32::from_bits(bits as u32).into()),
        DType::F64 => Some(f64::from_bits(bits)),
        _ => None,
    };
    (bits, value)
}

fn difference(found: &Tensor, expected: &Tensor, [relative, absolute]: [f64; 2]) -> Option<String> {
    let [own, wanted] =
        [found, expected].map(|tensor| format!("{}{:?}", tensor.dtype(), tensor.shape()));
    if own != wanted {
        return Some(format!("{own}, expected {wanted}"));
    }
    // A complex number is compared part by part.
    let dtype = match expected.dtype() {
        DType::C64 => DType::F32,
        DType::C128 => DType::F64,
        real => real,
    };
    let pairs = found
        .bytes()
        .chunks(dtype.size())
        .zip(expected.bytes().chunks(dtype.size()));
    pairs.enumerate().find_map(|(position, (found, expected))| {
        let values = match (decode(dtype, found), decode(dtype, expected)) {
            _ if found == expected => return None,
            ((_, Some(a)), (_, Some(b))) => {
                let is_close = b.is_finite()
                    && relative + absolute > 0.0
                    && (a - b).abs() <= absolute + relative * b.abs();
                (!(is_close || (a.is_nan() && b.is_nan())))
                    .then(|| format!("{a:?}, expected {b:?}"))?
            }
            ((a, _), (b, _)) => format!("{}, expected {}", a as i64, b as i64),
        };
        Some(format!("element {position} is {values}"))
    })
}

/// The outcome of one case in `every`, or of those that `OPS` names. Only refusals may be errors.
fn outcomes(every: usize, check: impl Fn(&Family, &Case) -> Option<Outcome>) -> Vec<Outcome> {
    let filter = std::env::var("OPS").ok();
    let (mut outcomes, mut failures) = (Vec::new(), Vec::new());
    for (name, source) in sources() {
        let family = Family::read(&name, &source);
        for case in &family.cases {
            let name = format!("{name}/{}", case.name);
            let is_drawn = (crc32fast::hash(name.as_bytes()) as usize).is_multiple_of(every);
            if filter
                .as_ref()
                .map_or(is_drawn, |filter| name.contains(filter))
            {
                let outcome = catch_unwind(AssertUnwindSafe(|| check(&family, case)));
                let outcome = outcome.unwrap_or(Some(Err("panicked".into())));
                let cause = outcome
                    .clone()
                    .and_then(Result::err)
                    .filter(|cause| cause != REFUSED);
                failures.extend(cause.map(|cause| format!("{name}: {cause}")));
                outcomes.extend(outcome);
            }
        }
    }
    assert!(!outcomes.is_empty(), "no case's name holds {filter:?}");
    assert!(
        failures.is_empty(),
        "{} of {} cases failed:\n{}",
        failures.len(),
        outcomes.len(),
        failures.join("\n")
    );
    outcomes
}

pub fn check_all(options: &Options) {
    outcomes(1, |family, case| Some(family.check(case, options)));
}

/// Compares one case in `every` by way of some text, and gives the share that was not refused.
pub fn check_as_text(every: usize, reread: impl Fn(&Model) -> Option<Model>) -> f64 {
    let outcomes = outcomes(every, |family, case| family.check_text(case, &reread));
    outcomes.iter().flatten().count() as f64 / outcomes.len() as f64
}

#[test]
fn reference_pipeline_agrees_with_pytorch() {
    check_all(&Options::new().pipeline(Pipeline::Reference));
}

#[test]
fn tuned_pipeline_agrees_with_pytorch() {
    check_all(&Options::new());
}

/// The Core ATen ops that are left out, by a part of their names.
const LEFT_OUT: [(&str, &str); 2] = [
    ("sym_is_contiguous", "a pass answers it from eager strides"),
    ("sym_storage_offset", "a pass answers it from eager strides"),
];

#[test]
fn every_core_op_lowers() {
    let missing: Vec<&str> = (opsmith::registry::ops().iter())
        .filter(|op| op.tags.contains(&"core") && !op.lowers)
        .map(|op| op.name)
        .collect();
    let is_excused = |name: &&str| LEFT_OUT.iter().any(|(part, _)| name.contains(part));
    let unexcused: Vec<_> = missing.iter().filter(|name| !is_excused(name)).collect();
    assert!(unexcused.is_empty(), "no entry for {unexcused:?}");
    for (part, reason) in LEFT_OUT {
        let is_needed = missing.iter().any(|name| name.contains(part));
        assert!(is_needed, "`{part}` ({reason}) excuses nothing");
    }
}

#[test]
fn every_core_op_that_lowers_has_a_case() {
    let graphs: Vec<String> = (sources().iter())
        .map(|(name, source)| String::from_utf8_lossy(&Family::read(name, source).bytes).into())
        .collect();
    let is_called = |name: &str| {
        let targets = [".default", ""].map(|end| format!("\"torch.ops.{name}{end}\""));
        (targets.iter()).any(|target| graphs.iter().any(|text| text.contains(target)))
    };
    let untested: Vec<&str> = (opsmith::registry::ops().iter())
        .filter(|op| op.tags.contains(&"core") && op.lowers && !is_called(op.name))
        .map(|op| op.name)
        // Export writes these as arithmetic on sizes.
        .filter(|name| !["aten.sym_numel", "aten.sym_stride.int"].contains(name))
        .collect();
    assert!(untested.is_empty(), "no case calls {untested:?}");
}
