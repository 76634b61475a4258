//! A compiled model before it is linked: what the cache stores.

use serde::{Deserialize, Serialize};

use super::message::Message;
use super::state::StateLayout;
use crate::signature::Entry;
use crate::tensor::Tensor;

/// Object files, and the data that they were compiled for.
#[derive(Clone, Default)]
pub struct Image {
    pub objects: Vec<Vec<u8>>,
    pub entries: Vec<Entry>,
    /// One for each entry.
    pub behaviours: Vec<Behaviour>,
    /// Only their bytes matter.
    pub weights: Vec<Tensor>,
    pub state: StateLayout,
}

/// What a caller in this process knows about an entry, beside its signature.
#[derive(Clone, Serialize, Deserialize)]
pub struct Behaviour {
    /// What statuses 1, 2 and so on mean.
    pub messages: Vec<Message>,
    /// The inputs and the buffers that a call replaces whole. It logs its other writes.
    pub replaced_inputs: Vec<usize>,
    pub replaced_buffers: Vec<usize>,
}
