//! Reading YAML and writing generated files.

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::error::{Result, bail, error};

/// The version of the registry's file formats that this generator reads.
const FORMAT: u32 = 1;

/// Reads a text file, dropping what Windows editors add: a byte-order mark and carriage returns.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|cause| error!("{}: {cause}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// Reads a YAML file with a `format` line, which is checked first since all else may depend on it.
pub(crate) fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path)?;
    let place = path.display();
    match text.lines().find_map(|line| line.strip_prefix("format:")) {
        None => bail!("{place}: no `format:` line, so this is not a registry file"),
        Some(format) if format.trim().parse() != Ok(FORMAT) => {
            bail!(
                "{place}: format {} is not supported; expected {FORMAT}",
                format.trim()
            )
        }
        Some(_) => serde_yaml::from_str(&text).map_err(|cause| error!("{place}: {cause}")),
    }
}

/// Leaves an unchanged file alone, so that its time stamp causes no rebuild.
pub(crate) fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, text))
        .map_err(|cause| error!("{}: {cause}", path.display()))
}
