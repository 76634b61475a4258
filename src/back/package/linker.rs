//! Turns an object file into a shared library, with the system's C compiler as the linker.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use opsmith_runtime::{Error, Result, error, files};
use tempfile::TempDir;

use super::stubs::Stub;
use crate::back::targets::{Libc, Target};

/// A C compiler, and a folder for it to work in.
struct Linker {
    program: OsString,
    folder: TempDir,
}

fn scratch_error(cause: io::Error) -> Error {
    error!("cannot use {}: {cause}", env::temp_dir().display())
}

impl Linker {
    fn new(target: &Target) -> Result<Self> {
        let triple = target.triple();
        let architecture = triple.split('-').next().unwrap_or_default();
        let program = match env::var_os("OPSMITH_LINKER").filter(|program| !program.is_empty()) {
            Some(chosen) => chosen,
            None if target.libc() == Libc::Other => {
                let cause =
                    error!("cannot link for `{triple}`: its C library is neither glibc nor musl");
                return Err(
                    cause.note("name its C compiler in OPSMITH_LINKER, or use `--emit obj`")
                );
            }
            None if architecture == env::consts::ARCH => "cc".into(),
            None => format!("{architecture}-linux-gnu-gcc").into(),
        };
        let folder = tempfile::tempdir().map_err(scratch_error)?;
        Ok(Self { program, folder })
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.folder.path().join(name);
        files::write_atomically(&path, |out| out.write_all(bytes))?;
        Ok(path)
    }

    /// Links the shared library `name` from `arguments`.
    fn link(&self, name: &str, arguments: &[OsString]) -> Result<PathBuf> {
        let (program, output) = (self.program.display(), self.folder.path().join(name));
        let mut command = Command::new(&self.program);
        command.args(["-shared", "-Wl,-z,noexecstack", "-o"]);
        let outcome = command
            .arg(&output)
            .args(arguments)
            .output()
            .map_err(|cause| {
                error!("cannot run `{program}` to link the library: {cause}").note(
                    "install it, name another C compiler in OPSMITH_LINKER, or use `--emit obj`",
                )
            })?;
        if !outcome.status.success() {
            let report = String::from_utf8_lossy(&outcome.stderr);
            return Err(error!("`{program}` cannot link the library").note(report.trim_end()));
        }
        Ok(output)
    }

    fn stub(&self, stub: &Stub) -> Result<OsString> {
        let mut script = OsString::from("--version-script=");
        script.push(self.write("stub.map", stub.version_script().as_bytes())?);
        let arguments = [
            self.write("stub.s", stub.assembly().as_bytes())?.into(),
            "-nostdlib".into(),
            format!("-Wl,-soname,{}", stub.name).into(),
            "-Xlinker".into(),
            script,
        ];
        Ok(self.link(stub.name, &arguments)?.into())
    }
}

pub(crate) fn link_shared(object: &[u8], target: &Target) -> Result<Vec<u8>> {
    let linker = Linker::new(target)?;
    let object = linker.write("model.o", object)?;
    let mut arguments = vec![object.into(), "-Wl,-Bsymbolic".into()];
    match target.libc() {
        Libc::Gnu => {
            arguments.push("-Wl,-z,defs,--as-needed".into());
            for stub in Stub::glibc(target.architecture()) {
                arguments.push(linker.stub(&stub)?);
            }
        }
        Libc::Musl => {
            arguments.extend(["-nostdlib", "-lgcc", "-Wl,--no-as-needed"].map(OsString::from));
            arguments.push(linker.stub(&Stub::musl())?);
        }
        Libc::Other => {
            arguments.extend(["-Wl,-z,defs,--as-needed", "-lm", "-pthread"].map(OsString::from));
        }
    }
    fs::read(linker.link("model.so", &arguments)?).map_err(scratch_error)
}
