//! The view table, which tells MaximizeValueSemantics how a write to a view reaches its base.

use super::{Literal, OpId};

/// An expression for the new value of a view's first argument, checked against the schemas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Inverse {
    /// The view's new contents.
    New,
    /// The view op's argument at this position; 0 is the base before the write.
    Argument(usize),
    Literal(Literal),
    /// A list of integers.
    #[allow(dead_code, reason = "an extension's inverse may need one")]
    List(&'static [Inverse]),
    /// An op with one result, and all of its arguments, defaults included.
    Call(OpId, &'static [Inverse]),
}

include!(concat!(env!("OUT_DIR"), "/ops/views.rs"));

impl OpId {
    /// The `inverse:` of this view's entry, if it has one.
    pub fn inverse(self) -> Option<&'static Inverse> {
        self.row_in(&INVERSES)
    }
}
