//! What a cache entry is found by.

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, LazyLock};
use std::{fmt, fs};

use opsmith_runtime::files::Snapshot;

/// How much of a file is resident at a time while it is hashed.
const WINDOW_BYTES: usize = 8 << 20;

/// A hash of the compiler's build, the options, and the model's content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(pub(in crate::api) blake3::Hash);

/// The file that this code was loaded from. A version number is not enough: it stays the same when
/// the source is edited, or ops are added by an extension. None if the file has been replaced.
static BUILD: LazyLock<Option<String>> = LazyLock::new(|| {
    let address = (Key::new as *const ()).addr();
    let maps = fs::read("/proc/self/maps").ok()?;
    let own = String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|text| usize::from_str_radix(text, 16).ok());
        let path = &line[line.find('/')?..];
        (start?..end?).contains(&address).then(|| path.to_owned())
    })?;
    let file = fs::metadata(own).ok()?;
    let identity = [file.dev(), file.ino(), file.len()];
    let times = [file.mtime(), file.mtime_nsec()];
    Some(format!(
        "{} {identity:?} {times:?}",
        env!("CARGO_PKG_VERSION")
    ))
});

impl Key {
    /// `settings` holds all that decides the code, besides the content of `files`.
    pub(crate) fn new(settings: &str, files: &[&Arc<Snapshot>]) -> Option<Self> {
        let mut hasher = blake3::Hasher::new();
        for text in [BUILD.as_deref()?, settings] {
            hasher
                .update(&text.len().to_le_bytes())
                .update(text.as_bytes());
        }
        for file in files {
            hasher.update(&file.len().to_le_bytes());
            for start in (0..file.len()).step_by(WINDOW_BYTES) {
                let window = start..file.len().min(start + WINDOW_BYTES);
                hasher.update(&file[window.clone()]);
                file.release(window);
            }
        }
        Some(Self(hasher.finalize()))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
