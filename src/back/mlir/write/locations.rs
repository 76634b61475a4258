//! The source locations of ops, each written once.

use indexmap::IndexSet;

use crate::loops::Origin;

#[derive(Default)]
pub(super) struct Locations {
    is_wanted: bool,
    known: IndexSet<String>,
}

impl Locations {
    pub(super) fn new(is_wanted: bool) -> Self {
        let known = IndexSet::new();
        Self { is_wanted, known }
    }

    /// What follows an op that comes from `origin`: nothing, or ` loc(#loc3)`.
    pub(super) fn suffix(&mut self, origin: &Origin) -> String {
        if !self.is_wanted || origin.location.is_empty() {
            return String::new();
        }
        let (number, _) = self.known.insert_full(origin.location.clone());
        format!(" loc(#loc{number})")
    }

    pub(super) fn append_to(&self, text: &mut String) {
        for (number, location) in self.known.iter().enumerate() {
            *text += &format!("#loc{number} = loc({location})\n");
        }
    }
}
