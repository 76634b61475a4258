//! Runs the exporter, which the library carries, in a Python that has PyTorch.

use std::path::{Path, PathBuf};
use std::process::Command;

use opsmith_runtime::{Result, bail, error};

const EXPORTER: &str = include_str!("../../../registry/export.py");

/// Which PyTorch to export, and what else.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExportOptions {
    /// The interpreter; `python3` by default.
    pub python: PathBuf,
    /// Modules or `.py` files to run first, for the `torch.library` ops that they register.
    pub imports: Vec<String>,
    /// Whether to leave out PyTorch's own ops, as an extension's registry does.
    pub custom_only: bool,
}

impl Default for ExportOptions {
    fn default() -> Self {
        Self {
            python: "python3".into(),
            imports: Vec::new(),
            custom_only: false,
        }
    }
}

/// Writes the registry of an installed PyTorch into `folder`, and returns a line about each file.
pub fn export(folder: &Path, options: &ExportOptions) -> Result<String> {
    let python = options.python.display();
    let mut command = Command::new(&options.python);
    command.args(["-c", EXPORTER]).arg("--output").arg(folder);
    command.args(
        options
            .imports
            .iter()
            .map(|module| format!("--import={module}")),
    );
    command.args(options.custom_only.then_some("--custom-only"));
    let output = command
        .output()
        .map_err(|cause| error!("cannot run {python}: {cause}"))?;
    if !output.status.success() {
        // Python ends with the cause, after any warnings and the traceback.
        let log = String::from_utf8_lossy(&output.stderr);
        match log.trim_end().rsplit_once('\n') {
            Some((before, cause)) => bail!("{python}: {cause}\n{before}"),
            None if log.trim().is_empty() => bail!("{python}: {}", output.status),
            None => bail!("{python}: {}", log.trim_end()),
        }
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
