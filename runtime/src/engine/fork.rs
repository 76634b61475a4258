//! Tells a forked child from its parent. `support/fork.mlir` does the same for a library.
//!
//! A child has only the thread that forked. Whatever the others held or were changing stays so.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, thread};

static GENERATION: AtomicI64 = AtomicI64::new(1);
/// Not a `Once`, which a fork could leave running for ever. A second handler does no harm.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);

extern "C" fn count_fork() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
}

/// A positive number that is greater in a child than in the process that forked it.
pub fn generation() -> i64 {
    if !IS_WATCHING.load(Ordering::Acquire) {
        // SAFETY: the handler only adds to an atomic, which a child may do.
        let status = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
        IS_WATCHING.store(status == 0, Ordering::Release);
    }
    GENERATION.load(Ordering::Relaxed)
}

/// The generation that something is fit for, or its negative while it is being repaired.
pub(super) struct Owner(AtomicI64);

impl Owner {
    pub(super) fn new() -> Self {
        Self(AtomicI64::new(generation()))
    }

    /// Runs `repair` if this is the first call in a forked child. Other callers wait for it.
    pub(super) fn adopt(&self, repair: impl FnOnce()) {
        let now = generation();
        loop {
            let seen = self.0.load(Ordering::Acquire);
            let claim =
                || (self.0).compare_exchange(seen, -now, Ordering::Acquire, Ordering::Relaxed);
            if seen == now {
                return;
            } else if seen != -now && claim().is_ok() {
                repair();
                return self.0.store(now, Ordering::Release);
            }
            thread::yield_now();
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Idle things that any thread may take. A forked child starts with none.
pub(super) struct Shelf<T> {
    owner: Owner,
    items: UnsafeCell<Mutex<Vec<T>>>,
}

impl<T> Shelf<T> {
    pub(super) fn new() -> Self {
        Self {
            owner: Owner::new(),
            items: UnsafeCell::default(),
        }
    }

    fn items(&self) -> MutexGuard<'_, Vec<T>> {
        // SAFETY: every use starts here, so no thread of this process has the list while it is
        // replaced. The old one may be half changed, so it is not dropped.
        unsafe {
            (self.owner).adopt(|| self.items.get().write(Mutex::default()));
            lock(&*self.items.get())
        }
    }

    pub(super) fn take(&self) -> Option<T> {
        self.items().pop()
    }

    pub(super) fn take_all(&self) -> Vec<T> {
        mem::take(&mut *self.items())
    }

    pub(super) fn put(&self, item: T) {
        self.items().push(item);
    }
}

impl<T> Drop for Shelf<T> {
    fn drop(&mut self) {
        // The parent's list may be half changed.
        drop(self.items());
    }
}
