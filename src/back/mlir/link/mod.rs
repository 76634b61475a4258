//! Gives programs their entry points and support code, for this process or as a library.

mod device;
mod entry;
pub(super) mod library;
pub(super) mod process;
pub(super) mod signature;
mod state;
mod support;
mod tables;
mod whole;
