//! Replaces a library, its interface and its weights as one.
//!
//! No system call renames three files, so the library's own rename is what decides. Before it, the
//! new weights wait beside the old under a name that ends in their checksum, where the new code
//! looks for them too. At every moment, then, the library at hand finds its weights.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use opsmith_runtime::Result;
use opsmith_runtime::abi::WeightBlock;
use opsmith_runtime::files::Staged;

/// Writes all of the files, or leaves all as they were. `interface` is a header or its like.
pub(crate) fn replace_together(
    library: (&Path, impl FnOnce(&mut dyn Write) -> io::Result<()>),
    interface: (&Path, &[u8]),
    weights: Option<(&Path, WeightBlock)>,
) -> Result<()> {
    // The interface goes first, so that after a kill `make` finds the library out of date.
    let mut files = vec![
        Staged::write(interface.0, |out| out.write_all(interface.1))?,
        Staged::write(library.0, library.1)?,
    ];
    if let Some((path, block)) = weights {
        let mut weights = Staged::write(path, |out| block.write(out))?;
        weights.wait_as(&format!("{:016x}", block.checksum()))?;
        files.push(weights);
    }
    commit_together(files)
}

/// Puts all of the files in place, in order, or leaves all as they were.
pub(crate) fn commit_together(files: Vec<Staged>) -> Result<()> {
    let last = files.len() - 1;
    let backups = (files[..last].iter().map(Staged::back_up)).collect::<Result<Vec<_>>>()?;
    let mut replaced: Vec<Option<PathBuf>> = Vec::new();
    for file in files {
        let place = file.place().map(Path::to_owned);
        if let Err(error) = file.commit() {
            // The first error is the one to report, whatever becomes of these.
            for (place, backup) in replaced.into_iter().zip(backups).rev() {
                match (place, backup) {
                    (_, Some(old)) => drop(old.commit()),
                    (Some(place), None) => drop(fs::remove_file(place)),
                    (None, None) => {}
                }
            }
            return Err(error);
        }
        replaced.push(place);
    }
    Ok(())
}
