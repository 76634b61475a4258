//! Keeps an output from landing on another file of the same command.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Outcome;

/// The file that writing to `path` would replace or create. A device or a pipe loses nothing.
fn place(path: &Path) -> Option<PathBuf> {
    if path.exists() {
        return fs::canonicalize(path).ok().filter(|real| real.is_file());
    }
    let whole = std::path::absolute(path).ok()?;
    Some(
        fs::canonicalize(whole.parent()?)
            .ok()?
            .join(whole.file_name()?),
    )
}

/// Refuses `output` if it is `other` by any name. `role` says what `other` is.
pub fn check_apart(output: &Path, other: &Path, role: &str) -> Outcome {
    if place(output).is_some_and(|output| place(other) == Some(output)) {
        let output = output.display();
        return Err(format!("{output}: this file is {role}, so no output may replace it").into());
    }
    Ok(())
}
