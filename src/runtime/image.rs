//! A compiled model before it is linked: what the cache stores.

use super::{Message, RandomState, Signature};
use crate::Tensor;

/// Object files, and the data that they were compiled for.
#[cfg_attr(test, derive(Clone))]
pub(crate) struct Image {
    pub objects: Vec<Vec<u8>>,
    pub signature: Signature,
    /// What statuses 1, 2 and so on mean.
    pub messages: Vec<Message>,
    /// Only their bytes matter, here and in `state`.
    pub weights: Vec<Tensor>,
    /// The first value of each buffer that the model writes to.
    pub state: Vec<Tensor>,
    pub random: RandomState,
}
