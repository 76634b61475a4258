//! Answers that were found before.
//!
//! Simplifying a formula asks about its parts, and those are shared: without this, the same
//! questions come up exponentially often. A compilation has its own thread, and so its own answers.

use std::cell::RefCell;
use std::thread::LocalKey;

use rustc_hash::FxHashMap;

use super::SymInt;

pub(super) type Answers<T> = RefCell<FxHashMap<[SymInt; 2], T>>;

pub(super) fn remembered<T: Copy>(
    answers: &'static LocalKey<Answers<T>>,
    [a, b]: [SymInt; 2],
    find: fn(SymInt, SymInt) -> T,
) -> T {
    if a.terms.is_none() && b.terms.is_none() {
        return find(a, b);
    }
    let known = answers.with_borrow(|answers| answers.get(&[a, b]).copied());
    known.unwrap_or_else(|| {
        let answer = find(a, b);
        answers.with_borrow_mut(|answers| answers.insert([a, b], answer));
        answer
    })
}
