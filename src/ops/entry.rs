//! Entries: the code in `dialects/torch/` that says what each op computes.

#[path = "../../dialects/torch/helpers/mod.rs"]
pub(crate) mod helpers;

use super::OpId;
use crate::loops::vocabulary::{Returned, Value};

/// All that entries and their helpers are written in: the vocabulary, and a function for each op
/// that has an entry, such as `aten::add_tensor`.
pub(crate) mod prelude {
    pub(crate) use crate::loops::vocabulary::*;
    pub(crate) use crate::ops::trace::is_traced;
    use crate::ops::{OpId, call};

    include!(concat!(env!("OUT_DIR"), "/ops/calls.rs"));
}

/// One op's entry.
#[derive(Debug)]
pub(crate) struct Entry {
    pub kind: EntryKind,
    pub file: &'static str,
    pub line: usize,
    /// The ops that it calls itself, not counting those that its helpers call.
    pub calls: &'static [OpId],
    /// Takes one value for each argument of the schema. Run it through [`call`](super::call).
    pub(super) lower: fn(&[Value]) -> Vec<Value>,
}

/// The key that an entry is written with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EntryKind {
    Pointwise,
    Body,
    View,
    SameAs(OpId),
}

include!(concat!(env!("OUT_DIR"), "/ops/entries.rs"));

impl OpId {
    /// The op's own entry. In-place and `out=` forms have none: see [`OpId::variant`].
    pub fn entry(self) -> Option<&'static Entry> {
        self.row_in(&ENTRIES)
    }

    pub fn has_entry(self) -> bool {
        self.entry().is_some()
    }
}
