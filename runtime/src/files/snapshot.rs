//! A file's contents as they were when it was opened.
//!
//! A mapping of the file itself would change when the file is saved again, and raise SIGBUS once
//! it is shorter. So only private copies are mapped.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, mem};

use memmap2::{Advice, Mmap, MmapMut, UncheckedAdvice};

use super::mistakes;
use crate::error::Result;
use crate::tensor::Backing;
use crate::{bail, error};

/// Up to this size a copy in memory is too small to be worth releasing.
const SMALL_BYTES: u64 = 4 << 20;

const CHANGED: &str = "it changed while it was being read";

/// Where the copy is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// For data that is used as it is.
    InMemory,
    /// For weights, which are dropped from memory once they are packed. A small file, or one for
    /// which no disk has room, is in memory all the same.
    OnDisk,
}

pub struct Snapshot {
    bytes: Mmap,
    place: Keep,
    /// None for a pipe.
    stamp: Option<Stamp>,
}

/// Tells one version of a file from the next: its inode, its length and when it was written.
type Stamp = (u64, u64, i64, i64);

fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

impl Snapshot {
    /// Reads a file or a pipe.
    pub fn take(path: &Path, keep: Keep) -> Result<Arc<Self>> {
        let snapshot = Self::copy(path, keep);
        let snapshot = snapshot.map_err(|cause| error!(Io; "cannot read the file: {cause}"))?;
        if snapshot.is_empty() {
            bail!("the file is empty");
        }
        mistakes::check_download(&snapshot)?;
        Ok(Arc::new(snapshot))
    }

    fn copy(path: &Path, keep: Keep) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let before = file.metadata()?;
        if !before.is_file() {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            return Self::of(io::Cursor::new(&bytes), bytes.len() as u64, keep);
        }
        let snapshot = Self::of(&file, before.len(), keep);
        if stamp(&before) != stamp(&file.metadata()?) {
            return Err(io::Error::other(CHANGED));
        }
        let stamp = Some(stamp(&before));
        Ok(Self { stamp, ..snapshot? })
    }

    /// Fails if `path` now holds another version. Files that are read in turn belong together only
    /// if none has changed by the time that the last is read.
    pub fn require_current(&self, path: &Path) -> Result<()> {
        match (self.stamp, fs::metadata(path)) {
            (Some(then), Ok(now)) if then != stamp(&now) => {
                bail!(Io; "cannot read the file: {CHANGED}")
            }
            _ => Ok(()),
        }
    }

    fn of(mut source: impl Read + io::Seek, length: u64, keep: Keep) -> io::Result<Self> {
        if keep == Keep::OnDisk && length > SMALL_BYTES && is_within_size_limit(length) {
            for folder in [env::temp_dir(), PathBuf::from("/var/tmp")] {
                if let Ok(bytes) = copy_to_disk(&mut source, length, &folder) {
                    return Ok(Self {
                        bytes,
                        place: keep,
                        stamp: None,
                    });
                }
                source.rewind()?;
            }
        }
        let mut memory = MmapMut::map_anon(length as usize)?;
        // Kernels stream through these bytes, and fewer faults make the read quicker too.
        let _ = memory.advise(Advice::HugePage);
        source.read_exact(&mut memory)?;
        Ok(Self {
            bytes: memory.make_read_only()?,
            place: Keep::InMemory,
            stamp: None,
        })
    }

    /// Lets the system drop the pages of `range`, if they can be read again on demand.
    pub fn release(&self, range: Range<usize>) {
        if self.place == Keep::OnDisk {
            let advice = UncheckedAdvice::DontNeed;
            // SAFETY: the mapping is read-only and backed by its file, so no contents change.
            // A failure only leaves the pages resident.
            let _ =
                unsafe { (self.bytes).unchecked_advise_range(advice, range.start, range.len()) };
        }
    }
}

impl Backing for Snapshot {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn release(&self, range: Range<usize>) {
        Self::release(self, range);
    }
}

impl Deref for Snapshot {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

fn copy_to_disk(source: &mut impl Read, length: u64, folder: &Path) -> io::Result<Mmap> {
    let mut copy = tempfile::tempfile_in(folder)?;
    // SAFETY: the struct is plain numbers, which the call fills in for a file that is open.
    let system = unsafe {
        let mut system: libc::statfs = mem::zeroed();
        libc::fstatfs(copy.as_raw_fd(), &mut system);
        system
    };
    // A file in a tmpfs is memory that nothing can release.
    if system.f_type == libc::TMPFS_MAGIC || system.f_bavail * (system.f_bsize as u64) < length {
        return Err(io::ErrorKind::StorageFull.into());
    }
    // The kernel copies from file to file, and shares the blocks where the file system can.
    if io::copy(&mut source.take(length), &mut copy)? != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    // SAFETY: the copy has no name, so nothing else can change it.
    unsafe { Mmap::map(&copy) }
}

/// Whether `ulimit -f` allows a file of `length` bytes. A write beyond it kills the process.
pub fn is_within_size_limit(length: u64) -> bool {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call only fills in `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    length < limit.rlim_cur
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_saved_again_is_no_longer_current() {
        let folder = tempfile::tempdir().unwrap();
        let [path, next] = ["data", "next"].map(|name| folder.path().join(name));
        fs::write(&path, "old").unwrap();
        let snapshot = Snapshot::take(&path, Keep::OnDisk).unwrap();
        assert_eq!(snapshot.require_current(&path), Ok(()));
        fs::write(&next, "new").unwrap();
        fs::rename(next, &path).unwrap();
        assert!(snapshot.require_current(&path).is_err());
        assert_eq!(&snapshot[..], b"old");
    }
}
