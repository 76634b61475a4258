//! The ops that this build knows, and the tools that move it to another PyTorch.
//!
//! ```
//! let relu = &opsmith::registry::find("aten.relu_")?[0];
//! assert_eq!(relu.functional, Some("aten.relu"));
//! assert!(relu.lowers);
//! # Ok::<(), opsmith::Error>(())
//! ```

mod diff;
mod export;
mod info;
mod ods;
mod reference;

pub use diff::diff;
pub use export::{ExportOptions, export};
pub use info::{OpInfo, find, ops};
pub use ods::ods;
pub use reference::reference;

/// The PyTorch release whose registry this build was generated from.
pub const PYTORCH_VERSION: &str = crate::ops::PYTORCH_VERSION;
