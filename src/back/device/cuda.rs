//! Asks NVIDIA's driver which GPU there is, so that kernels can be made for it.
//!
//! A status is a plain number. Each release of CUDA adds some, and one that a binding's Rust enum
//! lacks would be undefined behaviour.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::LazyLock;

use libloading::{Library, Symbol};
use opsmith_runtime::{Result, error};

/// `CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR` and `_MINOR`.
const CAPABILITY: [c_int; 2] = [75, 76];

pub(crate) struct Gpu {
    pub name: String,
    /// As in `sm_90`.
    pub capability: u32,
}

/// It stays loaded, since it starts threads of its own.
struct Driver(Library);

impl Driver {
    /// # Safety
    /// `T` must be the type that cuda.h declares.
    unsafe fn find<T>(&self, name: &str) -> Result<Symbol<'_, T>> {
        // SAFETY: by the caller's promise.
        let symbol = unsafe { self.0.get(name.as_bytes()) };
        symbol.map_err(|_| error!(Device; "NVIDIA's driver library lacks `{name}`"))
    }

    /// Unless `status` is success, an error with its number and what the driver says of it.
    fn check(&self, status: c_int) -> Result<()> {
        type Describe = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
        if status == 0 {
            return Ok(());
        }
        // SAFETY: on success the driver points `text` at a static C string.
        let describe = |name| unsafe {
            let mut text = ptr::null();
            let is_known = self.find::<Describe>(name)?(status, &mut text) == 0 && !text.is_null();
            Result::Ok(is_known.then(|| CStr::from_ptr(text).to_string_lossy()))
        };
        Err(
            match (describe("cuGetErrorName")?, describe("cuGetErrorString")?) {
                (Some(name), Some(text)) => error!(Device; "{text} ({name}, status {status})"),
                _ => error!(Device; "the driver gave status {status}"),
            },
        )
    }

    fn first_gpu(&self) -> Result<Gpu> {
        type Init = unsafe extern "C" fn(u32) -> c_int;
        type Get = unsafe extern "C" fn(*mut c_int, c_int) -> c_int;
        type Attribute = unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int;
        type Name = unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int;
        let (mut device, mut digits, mut name) = (0, [0; 2], [0; 256]);
        // SAFETY: the calls come in the order that the driver asks for, and write only to locals.
        unsafe {
            self.check(self.find::<Init>("cuInit")?(0))?;
            self.check(self.find::<Get>("cuDeviceGet")?(&mut device, 0))?;
            for (digit, attribute) in digits.iter_mut().zip(CAPABILITY) {
                self.check(self.find::<Attribute>("cuDeviceGetAttribute")?(
                    digit, attribute, device,
                ))?;
            }
            self.check(self.find::<Name>("cuDeviceGetName")?(
                name.as_mut_ptr(),
                255,
                device,
            ))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        Ok(Gpu {
            name: name.to_string_lossy().into_owned(),
            capability: (10 * digits[0] + digits[1]) as u32,
        })
    }
}

/// The first device that `CUDA_VISIBLE_DEVICES` leaves.
pub(crate) fn first_gpu() -> Result<Gpu> {
    // SAFETY: this loads the system's driver library, as any CUDA program does.
    static DRIVER: LazyLock<Option<Driver>> =
        LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.ok().map(Driver));
    let absent = || error!(Device; "NVIDIA's driver library, libcuda.so.1, is not installed");
    let gpu = DRIVER
        .as_ref()
        .ok_or_else(absent)
        .and_then(Driver::first_gpu);
    gpu.map_err(|cause| cause.at("no CUDA device"))
}
