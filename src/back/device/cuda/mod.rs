//! An NVIDIA GPU through the CUDA driver API. Everything runs on the default stream.

mod driver;

use std::ffi::{CStr, CString, c_int};
use std::ptr;

use opsmith_runtime::{Error, Result, error};
use rustc_hash::FxHashMap;

use self::driver::{Address, Driver, Handle};
use super::Gpu;

pub(crate) struct Cuda {
    driver: &'static Driver,
    device: c_int,
    context: Handle,
    /// Null until `load` succeeds.
    module: Handle,
    kernels: Vec<Handle>,
    threads: u32,
    buffers: FxHashMap<usize, Address>,
}

// SAFETY: any thread may use the driver's handles once it has made their context current.
unsafe impl Send for Cuda {}

fn failed(action: &str) -> impl Fn(Error) -> Error {
    move |cause| error!("CUDA cannot {action}: {cause}")
}

impl Cuda {
    /// The first device that `CUDA_VISIBLE_DEVICES` leaves, for kernels of `threads` threads.
    pub(crate) fn open(threads: u32) -> Result<Self> {
        let absent = |cause: Error| cause.at("no CUDA device");
        let driver = Driver::get().map_err(absent)?;
        let (mut device, mut context) = (0, ptr::null_mut());
        // SAFETY: the calls come in the order that the driver asks for, and write only to locals.
        unsafe {
            driver.check((driver.init)(0)).map_err(absent)?;
            (driver.check((driver.device)(&mut device, 0))).map_err(absent)?;
            let status = (driver.retain_context)(&mut context, device);
            driver.check(status).map_err(failed("open the device"))?;
        }
        Ok(Self {
            driver,
            device,
            context,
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
        let (image, mut module) = (text(ptx)?, ptr::null_mut());
        // SAFETY: the image is a C string, which lives until the call returns.
        let status = unsafe { (self.driver.load_module)(&mut module, image.as_ptr().cast()) };
        self.check(status, "load the kernels")?;
        self.module = module;
        for number in 0..count {
            let (name, mut kernel) = (text(&format!("kernel_{number}"))?, ptr::null_mut());
            // SAFETY: the module is loaded.
            let status = unsafe { (self.driver.function)(&mut kernel, module, name.as_ptr()) };
            self.check(status, "find a kernel")?;
            self.kernels.push(kernel);
        }
        Ok(())
    }

    fn check(&self, status: c_int, action: &str) -> Result<()> {
        self.driver.check(status).map_err(failed(action))
    }

    /// A context belongs to a thread, and each call may come from another.
    fn enter(&self) -> Result<()> {
        // SAFETY: the context is retained until this is dropped.
        let status = unsafe { (self.driver.set_context)(self.context) };
        self.check(status, "use the device")
    }
}

impl Gpu for Cuda {
    fn name(&self) -> String {
        let mut name = [0_u8; 256];
        let (start, room) = (name.as_mut_ptr().cast(), name.len() as c_int);
        // SAFETY: the driver writes at most `room` bytes.
        let status = unsafe { (self.driver.device_name)(start, room, self.device) };
        match CStr::from_bytes_until_nul(&name) {
            Ok(name) if status == 0 => name.to_string_lossy().into_owned(),
            _ => "a CUDA device".to_owned(),
        }
    }

    fn allocate(&mut self, slot: usize, bytes: usize) -> Result<()> {
        self.finish()?;
        if let Some(old) = self.buffers.remove(&slot) {
            // SAFETY: it was allocated here, and no work is left that could use it.
            self.check(unsafe { (self.driver.free)(old) }, "free memory")?;
        }
        let mut new = 0;
        // SAFETY: the memory is only ever handed to the driver.
        let status = unsafe { (self.driver.allocate)(&mut new, bytes) };
        self.check(status, &format!("allocate {bytes} bytes"))?;
        self.buffers.insert(slot, new);
        Ok(())
    }

    unsafe fn write(&mut self, slot: usize, bytes: &[u8]) -> Result<()> {
        self.enter()?;
        let buffer = self.buffers[&slot];
        // SAFETY: by the caller's promise.
        let status = unsafe { (self.driver.upload)(buffer, bytes.as_ptr().cast(), bytes.len()) };
        self.check(status, "upload")
    }

    unsafe fn read(&mut self, slot: usize, bytes: &mut [u8]) -> Result<()> {
        self.finish()?;
        let (start, buffer) = (bytes.as_mut_ptr().cast(), self.buffers[&slot]);
        // SAFETY: by the caller's promise.
        let status = unsafe { (self.driver.download)(start, buffer, bytes.len()) };
        self.check(status, "download")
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
        let mut parameters: Vec<Handle> = words
            .iter_mut()
            .map(|word| ptr::from_mut(word).cast())
            .collect();
        let (shared_bytes, stream, extra) = (0, ptr::null_mut(), ptr::null_mut());
        // SAFETY: by the caller's promise. The driver copies the parameters before it returns.
        let status = unsafe {
            (self.driver.launch)(
                self.kernels[kernel],
                width,
                height,
                1,
                self.threads,
                1,
                1,
                shared_bytes,
                stream,
                parameters.as_mut_ptr(),
                extra,
            )
        };
        self.check(status, "launch a kernel")
    }

    fn finish(&mut self) -> Result<()> {
        self.enter()?;
        // SAFETY: a context is current.
        self.check(unsafe { (self.driver.synchronize)() }, "run the kernels")
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // After a failure the driver frees what is left together with the context.
        let _ = self.finish();
        // SAFETY: each handle is owned here, and no work is left that could use it.
        unsafe {
            for &buffer in self.buffers.values() {
                (self.driver.free)(buffer);
            }
            if !self.module.is_null() {
                (self.driver.unload_module)(self.module);
            }
            (self.driver.release_context)(self.device);
        }
    }
}
