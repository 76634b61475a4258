//! A file that is written in full before it takes another's place.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::snapshot::is_within_size_limit;
use crate::error;
use crate::error::{Error, Result};

/// Dropping it leaves the old file as it was.
pub struct Staged {
    /// What errors call it.
    name: PathBuf,
    /// The contents and their place. A device or a pipe has been written already.
    pending: Option<(TempPath, PathBuf)>,
}

/// A new file that refuses to pass `ulimit -f`, where the system would kill the process.
struct Limited<'a> {
    file: &'a File,
    length: u64,
}

impl Write for Limited<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !is_within_size_limit(self.length + bytes.len() as u64) {
            return Err(io::Error::other("File too large for `ulimit -f`"));
        }
        let count = self.file.write(bytes)?;
        self.length += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn failure(name: &Path, cause: io::Error) -> Error {
    error!(Io; "{}: cannot write the file: {cause}", name.display())
}

fn temporary() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    (builder.prefix(".opsmith")).permissions(PermissionsExt::from_mode(0o666));
    builder
}

fn folder_of(place: &Path) -> &Path {
    place.parent().unwrap_or(place)
}

impl Staged {
    /// A device or a pipe is written directly, and a symbolic link is followed.
    pub fn write(
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Self> {
        let fill = |file: &mut dyn Write| {
            let mut out = BufWriter::new(file);
            write(&mut out)?;
            out.flush()
        };
        let stage = || {
            let old = fs::metadata(path).ok();
            if old.as_ref().is_some_and(|old| !old.is_file()) {
                return fill(&mut File::options().write(true).open(path)?).map(|()| None);
            }
            let place = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let new = (temporary().tempfile_in(folder_of(&place)))
                .map_err(|cause| io::Error::from(cause.kind()))?;
            let file = new.as_file();
            if let Some(old) = old {
                file.set_permissions(old.permissions())?;
            }
            fill(&mut Limited { file, length: 0 })?;
            Ok(Some((new.into_temp_path(), place)))
        };
        let pending = stage().map_err(|cause| failure(path, cause))?;
        let name = path.to_owned();
        Ok(Self { name, pending })
    }

    /// The file that this will replace.
    pub fn place(&self) -> Option<&Path> {
        self.pending.as_ref().map(|(_, place)| place.as_path())
    }

    /// Has the contents wait under their final name with one more extension.
    pub fn wait_as(&mut self, extension: &str) -> Result<()> {
        let Some((contents, place)) = self.pending.take() else {
            return Ok(());
        };
        let waiting = place.with_added_extension(extension);
        // One that is there already was left by a kill, and something may depend on it.
        let is_needed = waiting.exists();
        (contents.persist(&waiting)).map_err(|cause| failure(&self.name, cause.error))?;
        let mut contents =
            TempPath::try_from_path(waiting).map_err(|cause| failure(&self.name, cause))?;
        contents.disable_cleanup(is_needed);
        self.pending = Some((contents, place));
        Ok(())
    }

    /// The file that this will replace, if there is one, ready to take its place back.
    pub fn back_up(&self) -> Result<Option<Self>> {
        let Some(place) = self.place().filter(|place| place.exists()) else {
            return Ok(None);
        };
        let link = temporary().make_in(folder_of(place), |name| fs::hard_link(place, name));
        let Ok(link) = link else {
            // Not every file system has links.
            let copy = |out: &mut dyn Write| io::copy(&mut File::open(place)?, out).map(drop);
            return Self::write(&self.name, copy).map(Some);
        };
        Ok(Some(Self {
            name: self.name.clone(),
            pending: Some((link.into_temp_path(), place.to_owned())),
        }))
    }

    pub fn commit(self) -> Result<()> {
        let Some((contents, place)) = self.pending else {
            return Ok(());
        };
        (contents.persist(place)).map_err(|cause| failure(&self.name, cause.error))
    }
}
