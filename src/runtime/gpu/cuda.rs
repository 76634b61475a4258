//! An NVIDIA GPU through the CUDA driver API. Everything runs on the default stream.

use std::ffi::{CString, c_void};
use std::ptr;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys;
use rustc_hash::FxHashMap;

use super::Gpu;
use crate::error::{Error, Result, bail, error};

pub(crate) struct Cuda {
    device: sys::CUdevice,
    context: sys::CUcontext,
    /// Null until `load` succeeds.
    module: sys::CUmodule,
    kernels: Vec<sys::CUfunction>,
    threads: u32,
    buffers: FxHashMap<usize, sys::CUdeviceptr>,
}

// SAFETY: any thread may use the driver's handles once it has made their context current.
unsafe impl Send for Cuda {}

fn failed(action: &str) -> impl Fn(DriverError) -> Error {
    move |cause| error!("CUDA cannot {action}: {cause}")
}

impl Cuda {
    /// The first device that `CUDA_VISIBLE_DEVICES` leaves, for kernels of `threads` threads.
    pub(crate) fn open(threads: u32) -> Result<Self> {
        // SAFETY: this loads the system's driver library, as any CUDA program does.
        if !unsafe { sys::is_culib_present() } {
            bail!("no CUDA device: NVIDIA's driver library, libcuda.so.1, is not installed");
        }
        let device = result::init().and_then(|()| result::device::get(0));
        let device = device.map_err(|cause| error!("no CUDA device: {cause}"))?;
        // SAFETY: the driver gave this device.
        let context = unsafe { result::primary_ctx::retain(device) };
        Ok(Self {
            device,
            context: context.map_err(failed("open the device"))?,
            module: ptr::null_mut(),
            kernels: Vec::new(),
            threads,
            buffers: FxHashMap::default(),
        })
    }

    /// Compiles PTX that defines `kernel_0`, `kernel_1` and so on, `count` in all. Call it once.
    pub(crate) fn load(&mut self, ptx: &str, count: usize) -> Result<()> {
        let text = |text: &str| CString::new(text).map_err(|_| error!("the PTX holds a NUL"));
        self.enter()?;
        // SAFETY: the image is a C string, which lives until the call returns.
        let module = unsafe { result::module::load_data(text(ptx)?.as_ptr().cast()) };
        self.module = module.map_err(failed("load the kernels"))?;
        for number in 0..count {
            let name = text(&format!("kernel_{number}"))?;
            // SAFETY: the module is loaded.
            let kernel = unsafe { result::module::get_function(self.module, name) };
            self.kernels.push(kernel.map_err(failed("find a kernel"))?);
        }
        Ok(())
    }

    /// A context belongs to a thread, and each call may come from another.
    fn enter(&self) -> Result<()> {
        // SAFETY: the context is retained until this is dropped.
        unsafe { result::ctx::set_current(self.context) }.map_err(failed("use the device"))
    }
}

impl Gpu for Cuda {
    fn name(&self) -> String {
        result::device::get_name(self.device).unwrap_or_else(|_| "a CUDA device".to_owned())
    }

    fn allocate(&mut self, slot: usize, bytes: usize) -> Result<()> {
        self.finish()?;
        if let Some(old) = self.buffers.remove(&slot) {
            // SAFETY: it was allocated here, and no work is left that could use it.
            unsafe { result::free_sync(old) }.map_err(failed("free memory"))?;
        }
        // SAFETY: the memory is only ever handed to the driver.
        let new = unsafe { result::malloc_sync(bytes) };
        let new = new.map_err(failed(&format!("allocate {bytes} bytes")))?;
        self.buffers.insert(slot, new);
        Ok(())
    }

    unsafe fn write(&mut self, slot: usize, bytes: &[u8]) -> Result<()> {
        self.enter()?;
        // SAFETY: by the caller's promise.
        unsafe { result::memcpy_htod_sync(self.buffers[&slot], bytes) }.map_err(failed("upload"))
    }

    unsafe fn read(&mut self, slot: usize, bytes: &mut [u8]) -> Result<()> {
        self.finish()?;
        // SAFETY: by the caller's promise.
        unsafe { result::memcpy_dtoh_sync(bytes, self.buffers[&slot]) }.map_err(failed("download"))
    }

    unsafe fn launch(
        &mut self,
        kernel: usize,
        [width, height]: [u32; 2],
        slots: &[usize],
        sizes: &[i64],
    ) -> Result<()> {
        self.enter()?;
        // MLIR passes a memref as two pointers, an offset, a length that no kernel reads, and a stride.
        let memref = |slot| [self.buffers[slot], self.buffers[slot], 0, 0, 1];
        let mut words: Vec<u64> = slots.iter().flat_map(memref).collect();
        words.extend(sizes.iter().map(|&size| size as u64));
        let mut parameters: Vec<*mut c_void> = words
            .iter_mut()
            .map(|word| ptr::from_mut(word).cast())
            .collect();
        let (grid, block) = ((width, height, 1), (self.threads, 1, 1));
        let stream = result::stream::null();
        // SAFETY: by the caller's promise. The driver copies the parameters before it returns.
        unsafe {
            result::launch_kernel(
                self.kernels[kernel],
                grid,
                block,
                0,
                stream,
                &mut parameters,
            )
        }
        .map_err(failed("launch a kernel"))
    }

    fn finish(&mut self) -> Result<()> {
        self.enter()?;
        result::ctx::synchronize().map_err(failed("run the kernels"))
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // After a failure the driver frees what is left together with the context.
        let _ = self.finish();
        // SAFETY: each handle is owned here, and no work is left that could use it.
        unsafe {
            for &buffer in self.buffers.values() {
                let _ = result::free_sync(buffer);
            }
            if !self.module.is_null() {
                let _ = result::module::unload(self.module);
            }
            let _ = result::primary_ctx::release(self.device);
        }
    }
}
