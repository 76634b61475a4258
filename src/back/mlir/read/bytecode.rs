//! MLIR's bytecode, as text.
//!
//! MLIR's reader trusts the counts in a file, and aborts or spins on some that are corrupt. So it
//! runs in a child process, with a limit on its time.

use std::io::{self, Read, Write};

use opsmith_runtime::{Error, ErrorKind, Result, error};

use crate::back::mlir::instance::Instance;

const ADVICE: &str =
    "bytecode is read in the upstream dialects of MLIR 22: write any other as text";

/// What the child writes last, after the text or after an error.
const ENDINGS: [char; 2] = ['\u{1}', '\u{2}'];

/// Bytecode in upstream dialects, verified and as MLIR prints it.
pub(crate) fn bytecode_as_text(bytes: &[u8]) -> Result<String> {
    let instance = Instance::new();
    // Generous and growing with the file, since a sound one must never meet it.
    let seconds = 3 + (bytes.len() >> 18) as u64;
    let answer = in_child(seconds, || match instance.parse_bytecode(bytes) {
        Ok(module) => format!("{}{}", module.as_operation(), ENDINGS[0]),
        Err(error) => format!("{error}{}", ENDINGS[1]),
    });
    let mut text =
        answer.map_err(|cause| error!(Io; "cannot start to read MLIR bytecode: {cause}"))?;
    let cause = match text.pop() {
        Some(ending) if ending == ENDINGS[0] => return Ok(text),
        Some(ending) if ending == ENDINGS[1] => text.trim_start_matches("line 0, column 0: "),
        _ => "it is corrupt",
    };
    Err(Error::new(format!("MLIR bytecode: {cause}"))
        .or_kind(ErrorKind::InvalidFile)
        .note(ADVICE))
}

/// What `work` gives in a copy of this process, or the start of that if the copy dies or has
/// computed for so many `seconds`.
fn in_child(seconds: u64, work: impl FnOnce() -> String) -> io::Result<String> {
    let (mut reader, mut writer) = io::pipe()?;
    // SAFETY: the child uses only the allocator, which the C library readies for a fork, and a
    // context that no other thread has. It never returns from here, even by unwinding.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            for (resource, most) in [(libc::RLIMIT_CORE, 0), (libc::RLIMIT_CPU, seconds)] {
                libc::setrlimit(
                    resource,
                    &libc::rlimit {
                        rlim_cur: most,
                        rlim_max: most,
                    },
                );
            }
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            // The host's crash reporter must not take the child's end for the host's.
            for signal in [
                libc::SIGABRT,
                libc::SIGSEGV,
                libc::SIGBUS,
                libc::SIGILL,
                libc::SIGFPE,
            ] {
                libc::signal(signal, libc::SIG_DFL);
            }
            libc::close(libc::STDERR_FILENO);
            let text = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            _ = writer.write_all(text.unwrap_or_default().as_bytes());
            libc::_exit(0);
        }
        child
    };
    if child < 0 {
        return Err(io::Error::last_os_error());
    }
    drop(writer);
    let mut answer = Vec::new();
    let outcome = reader.read_to_end(&mut answer);
    drop(reader);
    // SAFETY: the child is ours, and has closed its pipe or will end on writing to it.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    outcome.map(|_| String::from_utf8(answer).unwrap_or_default())
}
