//! A Vulkan device.

mod adapter;
mod callbacks;
mod queue;

pub(crate) use callbacks::Callbacks;
