//! Watching which entries an entry runs, so that a decomposition can be shown as ops.

use std::cell::RefCell;
use std::ops::Range;

use super::OpId;
use crate::loops::vocabulary::{Value, next_position, node_count};

/// One run of an entry.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub op: OpId,
    pub operands: Vec<Value>,
    pub results: Vec<Value>,
    /// The entries that it ran itself, in order.
    pub inner: Vec<Call>,
    /// How many nodes it recorded, counting those of `inner`.
    pub nodes: usize,
    /// Where in the function's own nodes they are, unless it ran inside a branch or a loop.
    pub span: Option<Range<usize>>,
}

thread_local! {
    /// The finished calls of each entry that is running. Empty when nobody watches.
    static OPEN: RefCell<Vec<Vec<Call>>> = const { RefCell::new(Vec::new()) };
}

/// Closes the innermost level when dropped, so also when a refusal unwinds.
struct Level;

impl Drop for Level {
    fn drop(&mut self) {
        OPEN.with_borrow_mut(Vec::pop);
    }
}

/// Runs `work`, and returns the entries that it ran too.
pub(crate) fn trace<T>(work: impl FnOnce() -> T) -> (T, Vec<Call>) {
    OPEN.with_borrow_mut(|open| open.push(Vec::new()));
    let _level = Level;
    let result = work();
    let calls = OPEN.with_borrow_mut(|open| open.last_mut().map(std::mem::take));
    (result, calls.unwrap_or_default())
}

/// Whether an entry's work is watched and never run. It may then take the plainest way to its result.
pub(crate) fn is_traced() -> bool {
    !OPEN.with_borrow(Vec::is_empty)
}

/// Runs an entry, and notes it if [`trace`] is watching.
pub(super) fn observed(
    op: OpId,
    operands: Vec<Value>,
    entry: fn(&[Value]) -> Vec<Value>,
) -> Vec<Value> {
    if !is_traced() {
        return entry(&operands);
    }
    let (before, start) = (node_count(), next_position());
    let (results, inner) = trace(|| entry(&operands));
    let call = Call {
        op,
        operands,
        results: results.clone(),
        inner,
        nodes: node_count() - before,
        span: start.zip(next_position()).map(|(start, end)| start..end),
    };
    OPEN.with_borrow_mut(|open| open.last_mut().map(|calls| calls.push(call)));
    results
}
