//! Stand-ins for the target's C library, which decide what a shared library asks the loader for.
//!
//! Linked against this machine's own glibc, it would ask for the newest version of each function,
//! and for the thread functions in `libc.so.6`, where they are only since 2.34.

use indexmap::IndexMap;

use crate::back::targets::Architecture;

/// C's mathematical functions, each with a twin that ends in `f`. The code generator may call any.
const MATHEMATICS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf \
    erfc exp exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma \
    llrint llround log log10 log1p log2 logb lrint lround modf nearbyint nextafter pow remainder \
    rint round roundeven scalbn sin sincos sinh sqrt tan tanh tgamma trunc";

/// What the support code calls in `libpthread.so.0`.
const THREADS: &str = "pthread_cond_broadcast pthread_cond_wait pthread_create pthread_join \
    pthread_mutex_lock pthread_mutex_unlock";

/// What a library for CUDA calls in `libdl.so.2`.
const LOADER: &str = "dlopen dlsym";

/// A shared library that only has names.
pub(super) struct Stub {
    pub name: &'static str,
    /// Its functions, by version.
    versions: IndexMap<&'static str, Vec<String>>,
}

/// The version that a program gets when it is linked against glibc 2.28.
fn version(function: &str, architecture: Architecture) -> &'static str {
    match (function, architecture) {
        ("expf" | "exp2f" | "logf" | "log2f" | "powf", _) => "GLIBC_2.27",
        ("roundeven" | "roundevenf", _) => "GLIBC_2.25",
        ("lgamma" | "lgammaf", _) => "GLIBC_2.23",
        (_, Architecture::AArch64) => "GLIBC_2.17",
        ("pthread_cond_broadcast" | "pthread_cond_wait", _) => "GLIBC_2.3.2",
        (_, Architecture::X86_64) => "GLIBC_2.2.5",
    }
}

impl Stub {
    /// The parts of glibc 2.28 that have changed since.
    pub(super) fn glibc(architecture: Architecture) -> [Self; 3] {
        let twins = |name| [format!("{name}f"), String::from(name)];
        let mathematics: Vec<_> = MATHEMATICS.split(' ').flat_map(twins).collect();
        let [threads, loader] =
            [THREADS, LOADER].map(|it| it.split(' ').map(String::from).collect());
        [
            ("libm.so.6", mathematics),
            ("libpthread.so.0", threads),
            ("libdl.so.2", loader),
        ]
        .map(|(name, functions)| {
            let mut versions: IndexMap<_, Vec<_>> = IndexMap::new();
            for function in functions {
                let version = version(&function, architecture);
                versions.entry(version).or_default().push(function);
            }
            Self { name, versions }
        })
    }

    /// musl is one library, without versions, so its name is enough.
    pub(super) fn musl() -> Self {
        let (name, versions) = ("libc.so", IndexMap::new());
        Self { name, versions }
    }

    /// Text that the assemblers of both architectures read.
    pub(super) fn assembly(&self) -> String {
        let function = |name| format!(".globl {name}\n.type {name}, %function\n{name}: ret\n");
        let functions: String = self.versions.values().flatten().map(function).collect();
        format!(".text\n{functions}")
    }

    pub(super) fn version_script(&self) -> String {
        let node = |(version, functions): (_, &Vec<String>)| {
            format!("{version} {{ global: {}; }};\n", functions.join("; "))
        };
        match self.versions.is_empty() {
            true => "{ local: *; };\n".to_owned(),
            false => self.versions.iter().map(node).collect(),
        }
    }
}
