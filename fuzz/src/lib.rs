//! What the fuzz targets share.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use tempfile::TempDir;

/// Passes `read` a file that holds `bytes`, alone in its folder.
pub fn with_file<T>(bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("a scratch folder"));
    let path = FOLDER.path().join("input");
    fs::write(&path, bytes).expect("room for the input");
    read(&path)
}
