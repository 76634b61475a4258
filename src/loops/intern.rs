//! Hash-consing for expressions, so that they are `Copy` and compare in constant time.
//!
//! Like a compiler's symbol table, the pools only grow. Loop variables and tensors are numbered
//! from zero in every graph, so compiling a model again adds nothing to them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::{Mutex, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

struct Entry<T> {
    hash: u64,
    value: T,
}

/// The one copy of a value.
pub(crate) struct Interned<T: 'static>(&'static Entry<T>);

pub(super) struct Pool<T: 'static>(Mutex<FxHashMap<&'static T, Interned<T>>>);

impl<T: Hash + Eq> Pool<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    pub(super) fn intern(&self, value: T) -> Interned<T> {
        let mut pool = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = pool.get(&value) {
            return known;
        }
        let hash = FxBuildHasher.hash_one(&value);
        let entry: &'static Entry<T> = Box::leak(Box::new(Entry { hash, value }));
        pool.insert(&entry.value, Interned(entry));
        Interned(entry)
    }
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

impl<T> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl<T> Eq for Interned<T> {}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// Orders by content, not by address, so that generated code is the same in every run.
impl<T> Ord for Interned<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |this: &Self| (this.0.hash, std::ptr::from_ref(this.0));
        key(self).cmp(&key(other))
    }
}

impl<T> PartialOrd for Interned<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: fmt::Debug> fmt::Debug for Interned<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(formatter)
    }
}
