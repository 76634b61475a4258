//! Turns an object file into a shared library, with the system's C compiler as the linker.

use std::ffi::OsString;
use std::process::Command;
use std::{env, fs, io};

use crate::Target;
use crate::error::{Result, error};

/// A C compiler knows where the target's libc is, and so which versions of its symbols to ask for.
fn driver(target: &Target) -> OsString {
    let architecture = target.triple().split('-').next().unwrap_or_default();
    let usual = || match architecture == env::consts::ARCH {
        true => "cc".into(),
        false => format!("{architecture}-linux-gnu-gcc").into(),
    };
    let chosen = env::var_os("OPSMITH_LINKER").filter(|program| !program.is_empty());
    chosen.unwrap_or_else(usual)
}

pub(crate) fn link_shared(object: &[u8], target: &Target) -> Result<Vec<u8>> {
    let scratch = |cause: io::Error| error!("cannot use {}: {cause}", env::temp_dir().display());
    let folder = tempfile::tempdir().map_err(scratch)?;
    let [input, output] = ["model.o", "model.so"].map(|name| folder.path().join(name));
    fs::write(&input, object).map_err(scratch)?;
    let program = driver(target);
    let name = program.display();
    let mut command = Command::new(&program);
    command.arg("-shared").arg(&input).arg("-o").arg(&output);
    command.args([
        "-Wl,-z,defs,-z,noexecstack,-Bsymbolic,--as-needed",
        "-lm",
        "-pthread",
    ]);
    let outcome = command.output().map_err(|cause| {
        error!("cannot run `{name}` to link the library: {cause}")
            .note("install it, name another C compiler in OPSMITH_LINKER, or use `--emit obj`")
    })?;
    if !outcome.status.success() {
        let report = String::from_utf8_lossy(&outcome.stderr);
        return Err(error!("`{name}` cannot link the library").note(report.trim_end()));
    }
    fs::read(output).map_err(scratch)
}
