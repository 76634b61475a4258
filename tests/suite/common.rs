//! Runs the `opsmith` command in a scratch folder.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use opsmith::{Tensor, files};
use tempfile::TempDir;

/// The command under test.
pub fn opsmith() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_opsmith"));
    command.env("OPSMITH_CACHE", "off");
    command
}

/// A folder that is removed when the test ends. Commands run inside it.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn write_tensors(&self, name: &str, tensors: &[(&str, Tensor)]) {
        let named = tensors
            .iter()
            .map(|(name, data)| (name.to_string(), data.clone()));
        files::write_tensors(self.path(name), &named.collect::<Vec<_>>()).unwrap();
    }

    /// Runs `opsmith` with `arguments`, which are split at spaces.
    pub fn run(&self, arguments: &str) -> Output {
        let mut command = opsmith();
        command.args(arguments.split_whitespace());
        command.current_dir(self.0.path()).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn succeed(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{}: {errors}", output.status);
        String::from_utf8(output.stdout).unwrap()
    }

    /// Asserts that a command exits with 1, and that its first line of errors holds `cause`.
    #[track_caller]
    pub fn refuse(&self, arguments: &str, cause: &str) {
        let output = self.run(arguments);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{errors}");
        let first = errors.lines().next().unwrap_or_default();
        assert!(first.contains(cause), "expected `{cause}` in: {errors}");
    }
}

/// What MLIR's own tool prints for `text`, which it must accept.
#[track_caller]
pub fn mlir_opt(text: &str, flags: &[&str]) -> String {
    let prefix = option_env!("MLIR_SYS_220_PREFIX");
    let tool = prefix.map_or("mlir-opt".to_owned(), |prefix| {
        format!("{prefix}/bin/mlir-opt")
    });
    let scratch = Scratch::new();
    scratch.write("model.mlir", text);
    let output = Command::new(tool)
        .arg(scratch.path("model.mlir"))
        .args(flags)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{:.2000}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

/// Values in `-1..1` that use all their bits.
pub fn noise(count: usize, seed: f64) -> Vec<f32> {
    let value = |position: usize| (position as f64 * (seed + position as f64 * 0.618)).sin() as f32;
    (1..=count).map(value).collect()
}

/// The values of `--pipeline`.
pub const PIPELINES: [&str; 2] = ["reference", "tuned"];

/// A file of the model that `make run` uses.
pub fn example(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "examples/small_cnn", name]
        .iter()
        .collect()
}

#[track_caller]
pub fn assert_near(found: &[f32], expected: &[f32]) {
    let is_near = |(x, y): (&f32, &f32)| (x - y).abs() <= 1e-6 + 1e-5 * y.abs();
    let matches = found.len() == expected.len() && found.iter().zip(expected).all(is_near);
    assert!(matches, "found {found:?}, expected {expected:?}");
}
