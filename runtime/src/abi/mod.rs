//! What the compiler and compiled code agree on. It is no part of the public API.

mod description;
pub mod dlpack;
mod image;
mod message;
mod state;
mod status;
mod weights;

pub use description::Description;
pub use image::{Behaviour, Image};
pub use message::{Message, Piece};
pub use state::{FirstValues, RandomState, StateBuffer, StateLayout};
pub use status::Status;
pub use weights::{WeightBlock, mix, padding};
