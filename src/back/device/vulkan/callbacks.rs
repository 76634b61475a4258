//! The device functions of `support/gpu.mlir`, for compiled code that runs on Vulkan.
//!
//! A buffer's address is its number with a bit that no address of the host has. There is one queue,
//! so streams mean nothing.

use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::slice;
use std::sync::{Mutex, PoisonError};

use opsmith_runtime::abi::Status;
use opsmith_runtime::engine::fork;
use opsmith_runtime::{Error, ErrorKind, Result, error};

use super::queue::Vulkan;
use crate::back::mlir::gpu::Shader;
use crate::back::schedule::gpu::{GRID_WIDTH, Settings, THREADS};

const ON_DEVICE: usize = 1 << 63;

#[repr(C)]
struct Fault {
    status: i64,
    cause: [u8; 1024],
}

#[repr(C)]
pub(crate) struct Callbacks {
    /// In the order that `link/device.rs` lists.
    functions: [usize; 10],
    device: ManuallyDrop<Mutex<Device>>,
    /// The [`fork::generation`] that opened the device. A driver's threads do not survive a fork.
    generation: i64,
    pub name: String,
    pub settings: Settings,
}

struct Device {
    vulkan: Vulkan,
    /// How many of each kernel's arguments are buffers, and where it is from.
    kernels: Vec<(usize, String)>,
    allocations: usize,
}

impl Callbacks {
    /// Opens the best device.
    pub(crate) fn open() -> Result<Self> {
        let vulkan = Vulkan::open(THREADS as u32).map_err(|it| it.or_kind(ErrorKind::Device))?;
        let functions = [
            load as *const (),
            nothing as _,
            nothing as _,
            nothing as _,
            allocate as _,
            free as _,
            copy as _,
            launch as _,
            nothing as _,
            wait as _,
        ];
        Ok(Self {
            functions: functions.map(<*const ()>::expose_provenance),
            generation: fork::generation(),
            name: vulkan.adapter.name.clone(),
            settings: vulkan.adapter.settings(),
            device: ManuallyDrop::new(Mutex::new(Device {
                vulkan,
                kernels: Vec::new(),
                allocations: 0,
            })),
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Device) -> T) -> T {
        work(&mut self.device.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// What `work` gives, unless there has been a fault. An error becomes one.
    fn attempt<T>(
        &self,
        fault: &mut Fault,
        work: impl FnOnce(&mut Device) -> Result<T>,
    ) -> Option<T> {
        let outcome = (fault.status == 0).then(|| self.with(work))?;
        let report = |error: &Error| {
            let text = error.to_string();
            let text = &text.as_bytes()[..text.len().min(fault.cause.len() - 1)];
            fault.cause[..text.len()].copy_from_slice(text);
            (fault.status, fault.cause[text.len()]) = (Status::DeviceError as i64, 0);
        };
        outcome.inspect_err(report).ok()
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        if self.generation == fork::generation() {
            // SAFETY: nothing uses the field after this.
            unsafe { ManuallyDrop::drop(&mut self.device) }
        }
    }
}

fn from(origin: &str) -> impl Fn(Error) -> Error {
    move |cause| {
        if origin.is_empty() {
            cause
        } else {
            cause.at(origin)
        }
    }
}

/// For the functions whose arguments and result Vulkan has no use for.
extern "C" fn nothing() -> usize {
    0
}

/// # Safety
/// `code` must be a C string of the shaders that MLIR made.
unsafe extern "C" fn load<'a>(
    fault: &mut Fault,
    this: &'a Callbacks,
    code: *const c_char,
) -> Option<&'a Callbacks> {
    this.attempt(fault, |device| {
        // SAFETY: by the caller's promise.
        let shaders =
            serde_json::from_slice::<Vec<Shader>>(unsafe { CStr::from_ptr(code) }.to_bytes());
        for shader in shaders.map_err(|cause| error!("{cause}"))? {
            // SAFETY: the module has a binding for each argument.
            unsafe {
                device
                    .vulkan
                    .load(&shader.words, shader.buffers + shader.sizes)
            }
            .map_err(from(&shader.origin))?;
            device.kernels.push((shader.buffers, shader.origin));
        }
        Ok(this)
    })
}

extern "C" fn allocate(fault: &mut Fault, this: &Callbacks, bytes: usize) -> usize {
    let address = this.attempt(fault, |device| {
        device.allocations += 1;
        let address = ON_DEVICE | device.allocations;
        device.vulkan.allocate(address, bytes).map(|()| address)
    });
    address.unwrap_or(0)
}

extern "C" fn free(_: &mut Fault, this: &Callbacks, address: usize) {
    // After a failure, what is left goes with the device.
    _ = this.with(|device| device.vulkan.free(address));
}

/// # Safety
/// One address must be a buffer's and the other the host's, and both must have `bytes`.
unsafe extern "C" fn copy(
    fault: &mut Fault,
    this: &Callbacks,
    to: *mut u8,
    from: *const u8,
    bytes: usize,
) {
    // SAFETY: by the caller's promise.
    this.attempt(fault, |device| unsafe {
        match to.addr() & ON_DEVICE {
            _ if bytes == 0 => Ok(()),
            0 => (device.vulkan).read(from.addr(), slice::from_raw_parts_mut(to, bytes)),
            _ => (device.vulkan).write(to.addr(), slice::from_raw_parts(from, bytes)),
        }
    });
}

/// # Safety
/// There must be `bytes` of records, whose buffers are as large as their kernels expect.
unsafe extern "C" fn launch(
    fault: &mut Fault,
    this: &Callbacks,
    records: *const i64,
    bytes: usize,
) {
    // SAFETY: by the caller's promise.
    let mut records = unsafe { slice::from_raw_parts(records, bytes / size_of::<i64>()) };
    this.attempt(fault, |device| {
        while let [kernel, count, groups, _, rest @ ..] = records {
            let (buffers, origin) = &device.kernels[*kernel as usize];
            let arguments;
            (arguments, records) = rest.split_at(*count as usize);
            let (addresses, sizes) = arguments.split_at(*buffers);
            let addresses: Vec<_> = addresses.iter().map(|&it| it as usize).collect();
            let grid = [GRID_WIDTH.min(*groups), (groups - 1) / GRID_WIDTH + 1].map(|it| it as u32);
            // SAFETY: as above.
            unsafe {
                device
                    .vulkan
                    .launch(*kernel as usize, grid, &addresses, sizes)
            }
            .map_err(from(origin))?;
        }
        Ok(())
    });
}

extern "C" fn wait(fault: &mut Fault, this: &Callbacks) {
    this.attempt(fault, |device| device.vulkan.finish());
}
