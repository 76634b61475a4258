//! Names what a file is instead, where that is a usual mistake.

use crate::error::Result;
use crate::{bail, error};

/// Refuses what a failed download leaves behind. Raw weights have no signature, so these bytes
/// could otherwise pass for them.
pub(super) fn check_download(bytes: &[u8]) -> Result<()> {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let text = text.trim_ascii_start();
    let starts_with = |start: &str| {
        (text.get(..start.len())).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
    };
    if starts_with("version https://git-lfs.github.com/spec/") {
        bail!("this is a Git LFS pointer, not the file itself; `git lfs pull` fetches that");
    }
    let pages = ["<!doctype html", "<html>", "<html ", "<head>", "<!-- "];
    if pages.into_iter().any(starts_with) {
        bail!("this is an HTML page, not the file itself; its download may have failed");
    }
    if starts_with("<?xml ") {
        bail!("this is an XML or HTML page, not the file itself; its download may have failed");
    }
    Ok(())
}

/// A file's bytes as text. The error names a Git LFS pointer, an HTML page or MLIR bytecode, or
/// else the first byte that is not UTF-8.
///
/// ```
/// let error = opsmith_runtime::files::as_text(b"// a\n// caf\xe9").unwrap_err();
/// assert_eq!(error.to_string(), "byte 0xe9 at line 2, column 7 is not UTF-8");
/// ```
pub fn as_text(bytes: &[u8]) -> Result<&str> {
    check_download(bytes)?;
    if bytes.starts_with(b"ML\xefR") {
        bail!("this is MLIR bytecode, which `opsmith opt` prints as text");
    }
    str::from_utf8(bytes).map_err(|cause| {
        let (valid, rest) = bytes.split_at(cause.valid_up_to());
        let lines = valid.split(|&byte| byte == b'\n');
        let column = lines.clone().next_back().map_or(0, <[u8]>::len) + 1;
        let (byte, line) = (rest[0], lines.count());
        error!("byte {byte:#04x} at line {line}, column {column} is not UTF-8")
    })
}
