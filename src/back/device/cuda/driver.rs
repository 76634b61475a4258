//! The functions of NVIDIA's driver library that are used here.
//!
//! A status is a plain number. Each release of CUDA adds some, and one that a binding's Rust enum
//! lacks would be undefined behaviour.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;

use libloading::Library;
use opsmith_runtime::{Result, error};

pub(super) type Handle = *mut c_void;
pub(super) type Address = u64;

macro_rules! driver {
    ($($field:ident = $symbol:literal($($argument:ty),*);)*) => {
        pub(super) struct Driver {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> c_int,)*
            /// Keeps the functions in memory.
            _library: Library,
        }

        impl Driver {
            fn bind(library: Library) -> Result<Self> {
                let missing = |name| error!("NVIDIA's driver library lacks `{name}`");
                Ok(Self {
                    // SAFETY: each type is the one that cuda.h declares.
                    $($field: *unsafe { library.get($symbol.as_bytes()) }.map_err(|_| missing($symbol))?,)*
                    _library: library,
                })
            }
        }
    };
}

driver! {
    init = "cuInit"(c_uint);
    error_name = "cuGetErrorName"(c_int, *mut *const c_char);
    error_text = "cuGetErrorString"(c_int, *mut *const c_char);
    device = "cuDeviceGet"(*mut c_int, c_int);
    device_name = "cuDeviceGetName"(*mut c_char, c_int, c_int);
    retain_context = "cuDevicePrimaryCtxRetain"(*mut Handle, c_int);
    release_context = "cuDevicePrimaryCtxRelease_v2"(c_int);
    set_context = "cuCtxSetCurrent"(Handle);
    synchronize = "cuCtxSynchronize"();
    load_module = "cuModuleLoadData"(*mut Handle, *const c_void);
    unload_module = "cuModuleUnload"(Handle);
    function = "cuModuleGetFunction"(*mut Handle, Handle, *const c_char);
    allocate = "cuMemAlloc_v2"(*mut Address, usize);
    free = "cuMemFree_v2"(Address);
    upload = "cuMemcpyHtoD_v2"(Address, *const c_void, usize);
    download = "cuMemcpyDtoH_v2"(*mut c_void, Address, usize);
    launch = "cuLaunchKernel"(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut Handle, *mut Handle
    );
}

impl Driver {
    /// The library stays loaded, since it starts threads of its own.
    pub(super) fn get() -> Result<&'static Self> {
        static DRIVER: LazyLock<Result<Driver>> = LazyLock::new(|| {
            // SAFETY: this loads the system's driver library, as any CUDA program does.
            let open = |name| unsafe { Library::new(name) };
            let library = open("libcuda.so.1").or_else(|_| open("libcuda.so"));
            let absent = |_| error!("NVIDIA's driver library, libcuda.so.1, is not installed");
            Driver::bind(library.map_err(absent)?)
        });
        DRIVER.as_ref().map_err(Clone::clone)
    }

    /// Unless `status` is success, an error with its number and what the driver says of it.
    pub(super) fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let describe = |describe: unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int| {
            let mut text = ptr::null();
            // SAFETY: on success the driver points `text` at a static C string.
            unsafe {
                let is_known = describe(status, &mut text) == 0 && !text.is_null();
                is_known.then(|| CStr::from_ptr(text).to_string_lossy())
            }
        };
        Err(match [self.error_name, self.error_text].map(describe) {
            [Some(name), Some(text)] => error!("{text} ({name}, status {status})"),
            _ => error!("the driver gave status {status}"),
        })
    }
}
