//! Runs MLIR's readers in a copy of this process.
//!
//! They abort, crash or spin on some malformed files, and the host must outlive that.

use std::io::{self, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

/// What `work` writes in a child, until that ends or has computed too long for a file of `bytes`.
pub(super) fn answer(bytes: usize, work: impl Fn(UnixStream)) -> io::Result<String> {
    // Generous and growing with the file, since a sound one must never meet it.
    let seconds = 3 + (bytes >> 18) as u64;
    let mut patience = Duration::from_secs(4 * seconds);
    loop {
        match attempt(seconds, patience, &work) {
            // It may wait for a lock of MLIR's that another thread held at the fork.
            Err(error) if error.kind() == ErrorKind::WouldBlock => patience *= 2,
            outcome => return outcome,
        }
    }
}

fn attempt(seconds: u64, patience: Duration, work: impl Fn(UnixStream)) -> io::Result<String> {
    let (mut reader, writer) = UnixStream::pair()?;
    reader.set_read_timeout(Some(patience))?;
    // SAFETY: the child uses the allocator, which the C library readies for a fork, and a context
    // that no other thread has. It never returns from here, even by unwinding.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            confine(seconds);
            _ = catch_unwind(AssertUnwindSafe(|| work(writer)));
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
    // SAFETY: the child is ours, and is only killed while it still holds its socket.
    unsafe {
        if outcome.is_err() {
            libc::kill(child, libc::SIGKILL);
        }
        libc::waitpid(child, std::ptr::null_mut(), 0);
    }
    outcome.map(|_| String::from_utf8(answer).unwrap_or_default())
}

/// Has this child end in silence: with its parent, on a fault, or after `seconds` of computing.
fn confine(seconds: u64) {
    // SAFETY: these calls change only the settings of this process, which is about to end.
    unsafe {
        for (resource, most) in [(libc::RLIMIT_CORE, 0), (libc::RLIMIT_CPU, seconds)] {
            let limit = libc::rlimit {
                rlim_cur: most,
                rlim_max: most,
            };
            libc::setrlimit(resource, &limit);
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
    }
}
