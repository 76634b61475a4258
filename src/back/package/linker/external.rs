//! Links with a C compiler that the user has named.

use std::ffi::OsStr;
use std::process::Command;
use std::{env, fs};

use opsmith_runtime::{Result, error, files};

pub(super) fn link(program: &OsStr, object: &[u8]) -> Result<Vec<u8>> {
    let scratch_error = |cause| error!("cannot use {}: {cause}", env::temp_dir().display());
    let folder = tempfile::tempdir().map_err(scratch_error)?;
    let [input, output] = ["model.o", "model.so"].map(|name| folder.path().join(name));
    files::write_atomically(&input, |out| out.write_all(object))?;
    let mut command = Command::new(program);
    command.args([
        "-shared",
        "-Wl,-z,noexecstack,-z,defs,-Bsymbolic,--as-needed",
    ]);
    command.arg("-o").args([&output, &input]);
    let program = program.display();
    let outcome = command
        .args(["-lm", "-pthread"])
        .output()
        .map_err(|cause| {
            error!("cannot run `{program}` to link the library: {cause}")
                .note("name another C compiler in OPSMITH_LINKER, or none")
        })?;
    if !outcome.status.success() {
        let report = String::from_utf8_lossy(&outcome.stderr);
        return Err(error!("`{program}` cannot link the library").note(report.trim_end()));
    }
    fs::read(output).map_err(scratch_error)
}
