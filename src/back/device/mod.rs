//! GPUs, through drivers that are loaded at run time.
//!
//! Compiled code calls NVIDIA's driver itself, as a library must. For Vulkan it calls back here.

pub(crate) mod cuda;
mod vulkan;

pub(crate) use vulkan::Callbacks;
