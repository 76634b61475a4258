//! What a library may ask of the C library, and where glibc 2.28 has it.
//!
//! A later glibc still serves those files and versions, whichever the compiling machine has.

use crate::back::targets::{Architecture, Libc, Target};

/// C's mathematical functions, each with a twin that ends in `f`. The code generator may call any.
const MATHEMATICS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf \
    erfc exp exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma \
    llrint llround log log10 log1p log2 logb lrint lround modf nearbyint nextafter pow remainder \
    rint round roundeven scalbn sin sincos sinh sqrt tan tanh tgamma trunc";

/// What the support code calls, and what LLVM may make of those calls.
const FILES: [(&str, &str); 4] = [
    (
        "libc.so.6",
        "__cxa_atexit __cxa_finalize __register_atfork _longjmp _setjmp aligned_alloc bcmp calloc \
         clock_gettime close fclose fopen free fscanf getauxval getentropy getpid lseek madvise \
         malloc memchr memcmp memcpy memmove memrchr memset mmap munmap open pread \
         sched_getaffinity sched_yield snprintf sscanf strchr strcmp strcpy strlen strncmp strrchr \
         strstr syscall",
    ),
    (
        "libpthread.so.0",
        "pthread_cond_broadcast pthread_cond_signal pthread_cond_wait pthread_create pthread_join \
         pthread_mutex_lock pthread_mutex_unlock",
    ),
    ("libdl.so.2", "dlopen dlsym"),
    ("ld-linux-x86-64.so.2", "__tls_get_addr"),
];

/// Where the loader finds a function.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub file: &'static str,
    pub version: Option<&'static str>,
}

/// The version that a program gets when it is linked against glibc 2.28.
fn version(function: &str, architecture: Architecture) -> &'static str {
    match (function, architecture) {
        ("expf" | "exp2f" | "logf" | "log2f" | "powf", _) => "GLIBC_2.27",
        ("roundeven" | "roundevenf" | "getentropy", _) => "GLIBC_2.25",
        ("lgamma" | "lgammaf", _) => "GLIBC_2.23",
        (_, Architecture::AArch64) | ("clock_gettime", _) => "GLIBC_2.17",
        ("aligned_alloc" | "getauxval", _) => "GLIBC_2.16",
        ("memcpy", _) => "GLIBC_2.14",
        ("sched_getaffinity", _) => "GLIBC_2.3.4",
        ("__tls_get_addr", _) => "GLIBC_2.3",
        _ if function.starts_with("pthread_cond_") || function == "__register_atfork" => {
            "GLIBC_2.3.2"
        }
        _ => "GLIBC_2.2.5",
    }
}

pub(super) fn find(function: &str, target: &Target) -> Option<Source> {
    let is_in = |names: &str, name| names.split(' ').any(|known| known == name);
    let twin = function.strip_suffix('f').unwrap_or(function);
    let file = match is_in(MATHEMATICS, function) || is_in(MATHEMATICS, twin) {
        true => Some("libm.so.6"),
        false => (FILES.iter().find(|(_, names)| is_in(names, function))).map(|(file, _)| *file),
    };
    match target.libc() {
        Libc::Gnu => file.map(|file| Source {
            file,
            version: Some(version(function, target.architecture())),
        }),
        // musl is one file without versions. It has the two that `glibc.ll` stands in for.
        _ => (file.is_some() || is_in("atexit pthread_atfork", function)).then_some(Source {
            file: "libc.so",
            version: None,
        }),
    }
}

#[cfg(all(test, target_env = "gnu", target_arch = "x86_64"))]
mod tests {
    use std::ffi::CString;

    use super::*;

    #[test]
    fn this_machine_has_each_function_in_its_version() {
        let twins = |name| [format!("{name}f"), String::from(name)];
        let others = FILES.iter().flat_map(|(_, names)| names.split(' '));
        for name in (MATHEMATICS.split(' ').flat_map(twins)).chain(others.map(String::from)) {
            let version = find(&name, &Target::host()).unwrap().version.unwrap();
            let [name, version] = [&name, version].map(|it| CString::new(it).unwrap());
            // SAFETY: both are C strings, and the address is only compared.
            let found =
                unsafe { libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), version.as_ptr()) };
            assert!(!found.is_null(), "{name:?} {version:?}");
        }
    }
}
