//! Links object files into this process.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Mutex;

use opsmith_runtime::Result;

use super::{c_string, consume, ffi, initialize_targets};

/// Object files linked against each other and this process's libc and libm.
pub(crate) struct Jit {
    raw: ffi::LLVMOrcLLJITRef,
    /// What the linker reported. Boxed because LLVM holds its address.
    reports: Box<Mutex<Vec<String>>>,
}

// SAFETY: ORC locks its own state, and the linked code never changes.
unsafe impl Send for Jit {}
// SAFETY: as above.
unsafe impl Sync for Jit {}

/// Keeps a linker report, which LLVM would otherwise print.
unsafe extern "C" fn keep_report(reports: *mut c_void, report: ffi::LLVMErrorRef) {
    // SAFETY: `reports` is the box of a live `Jit`, and LLVM hands over `report`.
    let (reports, report) = unsafe {
        let reports = &*reports.cast::<Mutex<Vec<String>>>();
        (reports, consume(report, "link"))
    };
    if let (Ok(mut reports), Err(report)) = (reports.lock(), report) {
        reports.push(report.to_string());
    }
}

impl Jit {
    pub(crate) fn link(objects: &[Vec<u8>]) -> Result<Self> {
        const NAME: &CStr = c"model";
        initialize_targets();
        let mut raw = ptr::null_mut();
        // SAFETY: a null builder asks for the host's defaults. The JIT takes each buffer, which
        // is a copy, and `Drop` disposes of it before `reports` is freed.
        unsafe {
            let verdict = ffi::LLVMOrcCreateLLJIT(&mut raw, ptr::null_mut());
            consume(verdict, "start its JIT")?;
            let reports = Box::default();
            let jit = Self { raw, reports };
            ffi::LLVMOrcExecutionSessionSetErrorReporter(
                ffi::LLVMOrcLLJITGetExecutionSession(raw),
                Some(keep_report),
                ptr::from_ref(&*jit.reports).cast_mut().cast(),
            );
            let library = ffi::LLVMOrcLLJITGetMainJITDylib(raw);
            for object in objects {
                let buffer = ffi::LLVMCreateMemoryBufferWithMemoryRangeCopy(
                    object.as_ptr().cast(),
                    object.len(),
                    NAME.as_ptr(),
                );
                let verdict = ffi::LLVMOrcLLJITAddObjectFile(raw, library, buffer);
                consume(verdict, "load the compiled code")?;
            }
            Ok(jit)
        }
    }

    /// The address of a function, valid while this value lives.
    pub(crate) fn address(&self, name: &str) -> Result<*const ()> {
        let name = c_string(name)?;
        let mut address = 0;
        // SAFETY: the JIT is live and `name` is a C string.
        let verdict = unsafe {
            let verdict = ffi::LLVMOrcLLJITLookup(self.raw, &mut address, name.as_ptr());
            consume(verdict, "link the compiled code")
        };
        verdict.map_err(|error| match self.reports.lock() {
            Ok(reports) => reports.iter().fold(error, |error, line| error.note(line)),
            Err(_) => error,
        })?;
        Ok(ptr::with_exposed_provenance(address as usize))
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        // SAFETY: the JIT is disposed of once. A failure here only leaks its memory.
        let _ = unsafe { consume(ffi::LLVMOrcDisposeLLJIT(self.raw), "unload the code") };
    }
}
