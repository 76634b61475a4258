//! Safe wrappers over the LLVM C API: the target machine and the JIT.

mod jit;
mod machine;

use std::ffi::{CStr, CString, c_char};
use std::sync::Once;

pub(crate) use jit::Jit;
pub(crate) use machine::{Effort, LlvmModule, Machine, Processor};

use opsmith_runtime::{Result, error};

#[allow(dead_code, nonstandard_style, clippy::all, missing_docs)]
mod ffi {
    include!(concat!(env!("OUT_DIR"), "/llvm.rs"));
}

fn initialize_targets() {
    static ONCE: Once = Once::new();
    // SAFETY: these only fill LLVM's target registry, and `Once` keeps them from racing.
    ONCE.call_once(|| unsafe {
        ffi::LLVMInitializeX86TargetInfo();
        ffi::LLVMInitializeX86Target();
        ffi::LLVMInitializeX86TargetMC();
        ffi::LLVMInitializeX86AsmPrinter();
        ffi::LLVMInitializeX86AsmParser();
        ffi::LLVMInitializeAArch64TargetInfo();
        ffi::LLVMInitializeAArch64Target();
        ffi::LLVMInitializeAArch64TargetMC();
        ffi::LLVMInitializeAArch64AsmPrinter();
    });
}

/// The triple, the CPU name and the feature list of this machine.
pub(crate) fn host() -> [String; 3] {
    // SAFETY: each call returns a fresh message.
    unsafe {
        [
            take_message(ffi::LLVMGetDefaultTargetTriple()),
            take_message(ffi::LLVMGetHostCPUName()),
            take_message(ffi::LLVMGetHostCPUFeatures()),
        ]
    }
}

/// LLVM's full spelling of a triple such as `aarch64-linux-gnu`.
pub(crate) fn normalize_triple(triple: &str) -> Result<String> {
    let triple = c_string(triple)?;
    // SAFETY: the argument is a C string, and the result is a fresh message.
    Ok(unsafe { take_message(ffi::LLVMNormalizeTargetTriple(triple.as_ptr())) })
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| error!("the name {text:?} holds a NUL character"))
}

/// Copies and frees a string that LLVM allocated.
///
/// # Safety
/// `message` must be a C string that `LLVMDisposeMessage` may free.
unsafe fn take_message(message: *mut c_char) -> String {
    // SAFETY: by the caller's promise.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        ffi::LLVMDisposeMessage(message);
        text
    }
}

/// Consumes LLVM's verdict on `action`.
///
/// # Safety
/// `verdict` must be null or an error that nothing has consumed.
unsafe fn consume(verdict: ffi::LLVMErrorRef, action: &str) -> Result<()> {
    if verdict.is_null() {
        return Ok(());
    }
    // SAFETY: by the caller's promise; the message is copied before it is freed.
    unsafe {
        let message = ffi::LLVMGetErrorMessage(verdict);
        let cause = CStr::from_ptr(message).to_string_lossy().into_owned();
        ffi::LLVMDisposeErrorMessage(message);
        Err(error!("LLVM cannot {action}: {cause}"))
    }
}
