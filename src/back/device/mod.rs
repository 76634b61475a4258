//! GPUs, through drivers that are loaded at run time. A device holds numbered buffers and kernels.

mod cuda;
mod executor;
mod vulkan;

pub(crate) use executor::{Driver, GpuModel};

use opsmith_runtime::Result;

/// Work is done in the order in which it is asked for, but only `read` and `finish` wait for it.
pub(crate) trait Gpu: Send {
    /// What the driver calls the device.
    fn name(&self) -> String;

    /// The most loop trips that one thread can make, if there is a limit.
    fn max_trips(&self) -> Option<i64> {
        None
    }

    /// Gives `slot` new memory in place of any that it had. `bytes` is not zero.
    fn allocate(&mut self, slot: usize, bytes: usize) -> Result<()>;

    /// Fills the start of a slot.
    ///
    /// # Safety
    /// The slot must have that many bytes.
    unsafe fn write(&mut self, slot: usize, bytes: &[u8]) -> Result<()>;

    /// Copies the start of a slot.
    ///
    /// # Safety
    /// The slot must have that many bytes.
    unsafe fn read(&mut self, slot: usize, bytes: &mut [u8]) -> Result<()>;

    /// Starts a kernel on a grid of workgroups.
    ///
    /// # Safety
    /// These must be the arguments that the kernel takes, and the slots as large as it expects.
    unsafe fn launch(
        &mut self,
        kernel: usize,
        grid: [u32; 2],
        slots: &[usize],
        sizes: &[i64],
    ) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}
