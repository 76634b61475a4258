//! Gives programs their entry points and support code, for this process or as a library.

pub(super) mod entry;
pub(super) mod library;
pub(super) mod output;
pub(super) mod support;
