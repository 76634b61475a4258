//! What the fuzz targets share.

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process, ptr};

use tempfile::TempDir;

/// Passes `read` a file that holds `bytes`, alone in its folder.
pub fn with_file<T>(bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().expect("a scratch folder"));
    let path = FOLDER.path().join("input");
    fs::write(&path, bytes).expect("room for the input");
    read(&path)
}

/// Starts libFuzzer. Its own `main` would lose to one in MLIR's libraries.
pub fn run() {
    type Target = unsafe extern "C" fn(*const u8, usize) -> c_int;
    unsafe extern "C" {
        fn LLVMFuzzerTestOneInput(bytes: *const u8, length: usize) -> c_int;
        fn LLVMFuzzerRunDriver(
            count: *mut c_int,
            words: *mut *mut *mut c_char,
            target: Target,
        ) -> c_int;
    }
    for signal in [libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: no other thread runs yet. With Rust's handler, libFuzzer would not save the input.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    let word = |word: std::ffi::OsString| CString::new(word.into_vec()).expect("it came from C");
    let mut words: Vec<_> = env::args_os().map(|it| word(it).into_raw()).collect();
    let mut count = words.len() as c_int;
    words.push(ptr::null_mut());
    let mut words = words.as_mut_ptr();
    // SAFETY: these are the arguments as C's `main` gets them, and they are never freed.
    process::exit(unsafe { LLVMFuzzerRunDriver(&mut count, &mut words, LLVMFuzzerTestOneInput) });
}
