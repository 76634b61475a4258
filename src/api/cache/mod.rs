//! Compiled models on disk, one file each.
//!
//! A file appears by a rename and carries a checksum, so readers see a whole entry or none. No
//! failure here is an error: the model is compiled as if there were no cache.

pub(super) mod entry;
mod key;

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

pub(crate) use key::Key;

use opsmith_runtime::abi::Image;
use opsmith_runtime::files::{Keep, Snapshot, is_within_size_limit};
use opsmith_runtime::{Result, bail};

use crate::back::mlir::CodeStore;

const ENTRY_SUFFIX: &str = ".opsmith-entry";
const CODE_SUFFIX: &str = ".opsmith-code";
const PARTIAL_SUFFIX: &str = ".opsmith-partial";
const DEFAULT_MEBIBYTES: u64 = 4096;
/// A writer locks its file just after making it, and this long is surely enough for that.
const TIME_TO_LOCK: Duration = Duration::from_secs(60);

/// A folder that keeps compiled models, so that compiling one again is quick.
///
/// Entries are keyed on the model's content, the build of the compiler, the options and the CPU.
/// Machine code is also kept apart, for models that differ only in their weights.
/// Any number of processes may share a folder.
///
/// ```
/// use opsmith::{Cache, Options};
///
/// let options = Options::new().cache(Cache::from_environment()?);
/// # Ok::<(), opsmith::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    folder: PathBuf,
    max_bytes: u64,
}

impl Cache {
    /// A cache in `folder`. Beyond `max_bytes`, the entries that were used longest ago go.
    pub fn new(folder: impl Into<PathBuf>, max_bytes: u64) -> Self {
        let folder = folder.into();
        Self { folder, max_bytes }
    }

    /// The cache that the command line uses, unless it is turned off or there is no home folder.
    ///
    /// `OPSMITH_CACHE` is the folder, or `off`; the default is `opsmith` in the user's cache folder.
    /// `OPSMITH_CACHE_MB` is the bound in mebibytes, 4096 by default.
    pub fn from_environment() -> Result<Option<Self>> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let absolute = |name| {
            variable(name)
                .map(PathBuf::from)
                .filter(|it| it.is_absolute())
        };
        let usual = absolute("XDG_CACHE_HOME").or(absolute("HOME").map(|it| it.join(".cache")));
        let folder = match variable("OPSMITH_CACHE") {
            Some(word) if word.eq_ignore_ascii_case("off") || word == "0" => None,
            Some(folder) => Some(folder.into()),
            None => usual.map(|folder| folder.join("opsmith")),
        };
        let mebibytes = match variable("OPSMITH_CACHE_MB") {
            None => DEFAULT_MEBIBYTES,
            Some(text) => match text.to_str().and_then(|text| text.parse().ok()) {
                Some(number) => number,
                None => bail!("OPSMITH_CACHE_MB must be a whole number, not {text:?}"),
            },
        };
        Ok(folder.map(|folder| Self::new(folder, mebibytes.saturating_mul(1 << 20))))
    }

    /// The image stored under the key, or else the one that `compile` makes.
    pub(crate) fn get_or_insert(
        &self,
        make_key: impl FnOnce() -> Option<Key>,
        compile: impl FnOnce() -> Result<Image>,
    ) -> Result<Image> {
        self.recall(make_key(), ENTRY_SUFFIX, compile)
    }

    fn recall(
        &self,
        key: Option<Key>,
        suffix: &str,
        compile: impl FnOnce() -> Result<Image>,
    ) -> Result<Image> {
        let Some(key) = key else {
            return compile();
        };
        let path = self.folder.join(format!("{key}{suffix}"));
        let find = || {
            // An entry is machine code, so one that another user made is not to be trusted.
            // SAFETY: the call has no arguments and cannot fail.
            let user = unsafe { libc::geteuid() };
            (fs::symlink_metadata(&path).ok()).filter(|it| it.is_file() && it.uid() == user)?;
            entry::read(&Snapshot::take(&path, Keep::InMemory).ok()?, key)
        };
        if let Some(image) = find() {
            let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
            return Ok(image);
        }
        let image = compile()?;
        let store = || -> io::Result<()> {
            let entry = entry::Writer::new(&image, key)?;
            let Some(room) = self.max_bytes.checked_sub(entry.length()) else {
                return self.trim(self.max_bytes);
            };
            if !is_within_size_limit(entry.length()) {
                return Ok(());
            }
            let mut folders = DirBuilder::new();
            folders.recursive(true).mode(0o700).create(&self.folder)?;
            let mut partial = tempfile::Builder::new();
            let file = partial.suffix(PARTIAL_SUFFIX).tempfile_in(&self.folder)?;
            file.as_file().lock()?;
            let mut out = BufWriter::new(file.as_file());
            entry.write(&mut out)?;
            out.flush()?;
            drop(out);
            self.trim(room)?;
            file.persist(&path)?;
            Ok(())
        };
        let _ = store();
        Ok(image)
    }

    /// Removes what killed writers left, and the stalest entries beyond `room` bytes.
    fn trim(&self, room: u64) -> io::Result<()> {
        let mut entries = Vec::new();
        for item in fs::read_dir(&self.folder)?.flatten() {
            // Another process may have removed it since it was listed.
            let Ok(metadata) = item.metadata() else {
                continue;
            };
            let (name, used) = (item.file_name(), metadata.modified()?);
            let has_suffix = |suffix: &str| name.as_encoded_bytes().ends_with(suffix.as_bytes());
            if has_suffix(ENTRY_SUFFIX) || has_suffix(CODE_SUFFIX) {
                entries.push((used, metadata.len(), item.path()));
            } else if has_suffix(PARTIAL_SUFFIX) && metadata.is_file() {
                let was_locked =
                    metadata.len() > 0 || used.elapsed().is_ok_and(|age| age > TIME_TO_LOCK);
                if was_locked && File::open(item.path()).is_ok_and(|file| file.try_lock().is_ok()) {
                    let _ = fs::remove_file(item.path());
                }
            }
        }
        let mut total: u64 = entries.iter().map(|entry| entry.1).sum();
        entries.sort();
        for (_, bytes, path) in entries {
            if total <= room {
                break;
            }
            let _ = fs::remove_file(path);
            total -= bytes;
        }
        Ok(())
    }
}

impl CodeStore for Cache {
    fn get_or_insert(
        &self,
        recipe: &str,
        compile: &mut dyn FnMut() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let alone = |object| Image {
            objects: vec![object],
            ..Image::default()
        };
        let image = self.recall(Key::new(recipe, &[]), CODE_SUFFIX, || compile().map(alone))?;
        Ok(image.objects.concat())
    }
}
