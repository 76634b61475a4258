//! The threads that the compiler works on.

use std::thread;

use opsmith_runtime::{Result, error};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// MLIR and LLVM recurse over nested regions and long chains of values. Untouched pages are free.
const STACK_BYTES: usize = 512 << 20;

/// The cores that this process may use, given its CPU affinity and its cgroup's quota.
pub(crate) fn default_threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

pub(super) fn big_thread() -> thread::Builder {
    thread::Builder::new().stack_size(STACK_BYTES)
}

pub(super) fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    (thread.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Runs `work` on a thread whose stack suits the compiler.
pub(crate) fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| match big_thread().spawn_scoped(scope, work) {
        Ok(thread) => join(thread),
        Err(cause) => Err(error!(OutOfMemory; "cannot start the compiler's thread: {cause}")),
    })
}

/// Runs `work`, whose rayon loops get threads that end with this one.
///
/// Rayon's global pool starts once, so a forked child would wait for threads that it lacks.
pub(crate) fn in_parallel<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread_local! {
        static POOL: ThreadPool = {
            let pool = |threads| ThreadPoolBuilder::new().num_threads(threads);
            // Where no thread can start, this one works alone. Rayon never frees such a pool.
            let built = pool(default_threads()).build().or_else(|_| pool(1).use_current_thread().build());
            built.expect("a compilation's thread belongs to no other pool")
        };
    }
    POOL.with(|pool| pool.install(work))
}
