//! Turns an object file into a shared library, with no tool outside this program.
//!
//! The objects are always LLVM's, position-independent, and for one of two architectures, so few of
//! ELF's forms occur. Any other is an error.

mod external;
mod imports;
mod merge;
mod regions;
mod relocate;
mod write;

use std::env;
use std::ffi::OsString;

use opsmith_runtime::{ErrorKind, Result, error};

use crate::back::llvm::{Effort, LlvmModule, Machine};
use crate::back::targets::{Libc, Target};

pub(crate) enum Linker {
    BuiltIn,
    /// The C compiler in `OPSMITH_LINKER`.
    External(OsString),
}

impl Linker {
    pub(crate) fn for_target(target: &Target) -> Result<Self> {
        match env::var_os("OPSMITH_LINKER").filter(|program| !program.is_empty()) {
            Some(program) => Ok(Self::External(program)),
            None if target.libc() == Libc::Other => {
                let triple = target.triple();
                let cause = error!(Unsupported; "cannot link for `{triple}`: its C library is neither glibc nor musl");
                Err(cause.note("name its C compiler in OPSMITH_LINKER, or use `--emit obj`"))
            }
            None => Ok(Self::BuiltIn),
        }
    }

    /// The library, up to where the caller writes `appended` bytes of weights.
    /// Only the built-in linker takes any.
    pub(crate) fn link(&self, object: &[u8], appended: usize, target: &Target) -> Result<Vec<u8>> {
        if let Self::External(program) = self {
            return external::link(program, object).map_err(|error| error.or_kind(ErrorKind::Io));
        }
        let start = start_object(target)?;
        let linked = merge::merge(&[object, &start], target)
            .and_then(|merged| write::library(merged, appended, target));
        linked.map_err(|error| error.or_kind(ErrorKind::Internal).at("cannot link"))
    }
}

/// What a C compiler would add from its own archives.
fn start_object(target: &Target) -> Result<Vec<u8>> {
    let glibc = (target.libc() == Libc::Gnu).then_some(include_str!("glibc.ll"));
    let text = [include_str!("powers.ll"), glibc.unwrap_or_default()].concat();
    let mut module = LlvmModule::parse(&text)
        .ok_or_else(|| error!(Internal; "LLVM cannot read the linker's own code"))?;
    let baseline = target.baseline();
    let machine = Machine::new(baseline.processor(), Effort::Minimal)?;
    machine.optimize(&mut module)?;
    machine.object(module)
}
