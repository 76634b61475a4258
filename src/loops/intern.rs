//! Hash-consing for expressions, so that they are `Copy` and nearly always compare by address.
//!
//! Each thread has its own pools. What it has interned lasts for ever, unless it is taken into an
//! [`Arena`], as a compilation's thread does at its end.

use std::any::Any;
use std::cell::RefCell;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::thread::LocalKey;

use rustc_hash::{FxBuildHasher, FxHashMap};

struct Entry<T> {
    hash: u64,
    value: T,
}

/// A thread's one copy of a value.
pub(crate) struct Interned<T: 'static>(&'static Entry<T>);

pub(super) type Pool<T> = RefCell<FxHashMap<&'static T, Interned<T>>>;

/// Owns the memory of some expressions.
#[derive(Default)]
pub(crate) struct Arena(Vec<Arc<dyn Any + Send + Sync + RefUnwindSafe>>);

thread_local! {
    static OWNED: RefCell<ManuallyDrop<Arena>> = RefCell::default();
}

impl Arena {
    /// Takes all that this thread has interned.
    ///
    /// # Safety
    /// The thread must make no more expressions. None that it made, and none that any thread has
    /// made from those, may be used once the arena is dropped.
    pub(crate) unsafe fn of_this_thread() -> Self {
        ManuallyDrop::into_inner(OWNED.take())
    }
}

pub(super) fn intern<T>(pool: &'static LocalKey<Pool<T>>, value: T) -> Interned<T>
where
    T: Hash + Eq + Send + Sync + RefUnwindSafe,
{
    pool.with_borrow_mut(|pool| {
        if let Some(&known) = pool.get(&value) {
            return known;
        }
        let hash = FxBuildHasher.hash_one(&value);
        let owner = Arc::new(Entry { hash, value });
        // SAFETY: only an arena frees the entry, and whoever takes one promises that it is in time.
        let entry = unsafe { &*Arc::as_ptr(&owner) };
        OWNED.with_borrow_mut(|owned| owned.0.push(owner));
        pool.insert(&entry.value, Interned(entry));
        Interned(entry)
    })
}

impl<T> Interned<T> {
    pub(crate) fn get(self) -> &'static T {
        &self.0.value
    }
}

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Interned<T> {}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.get()
    }
}

/// The sizes in a model's types were interned by the thread that read it.
impl<T: Eq> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
            || (self.0.hash == other.0.hash && self.0.value == other.0.value)
    }
}

impl<T: Eq> Eq for Interned<T> {}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// Orders by content, not by address, so that generated code is the same in every run.
impl<T: Eq> Ord for Interned<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |this: &Self| (this.0.hash, std::ptr::from_ref(this.0));
        if self == other {
            Ordering::Equal
        } else {
            key(self).cmp(&key(other))
        }
    }
}

impl<T: Eq> PartialOrd for Interned<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: fmt::Debug> fmt::Debug for Interned<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    thread_local! {
        static COUNTED: Pool<Arc<u8>> = Pool::default();
    }

    #[test]
    fn an_arena_frees_what_its_thread_interned() {
        let value = Arc::new(7);
        // SAFETY: the thread ends there, and its handle is used only before the arena goes.
        let work = || {
            (intern(&COUNTED, value.clone()), unsafe {
                Arena::of_this_thread()
            })
        };
        let (theirs, arena) = thread::scope(|scope| scope.spawn(work).join().unwrap());
        let [same, other] = [7, 8].map(|number| intern(&COUNTED, Arc::new(number)));
        assert!(theirs == same && theirs.cmp(&same).is_eq() && theirs != other);
        assert_eq!(Arc::strong_count(&value), 2);
        drop(arena);
        assert_eq!(Arc::strong_count(&value), 1);
    }
}
