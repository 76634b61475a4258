//! Compiles a model from a build script, into a crate that needs neither MLIR nor LLVM to run.
//!
//! With opsmith among the `[build-dependencies]`, this is a whole `build.rs`:
//!
//! ```no_run
//! fn main() -> opsmith::Result<()> {
//!     opsmith::build::compile("classifier", "model.pt2", &opsmith::Options::new())
//! }
//! ```
//!
//! The crate depends on `ndarray`, and on `half` if a tensor holds 16-bit floats. It includes the
//! generated `Model`, `Session`, `Inputs`, `Outputs` and `Error`:
//!
//! ```text
//! mod classifier {
//!     include!(concat!(env!("OUT_DIR"), "/classifier.rs"));
//! }
//!
//! let model = classifier::Model::new()?;
//! let outputs = model.run(classifier::Inputs { images: images.view() })?;
//! ```

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

use opsmith_runtime::abi::WeightBlock;
use opsmith_runtime::{Result, bail, error};

use crate::api::model::{Model, Options};
use crate::back::mlir::{Abi, Form};
use crate::back::package;
use crate::back::targets::Target;

/// Compiles the model at `path` into `OUT_DIR`, links it to the crate, and writes `NAME.rs` there.
///
/// `name` is a C identifier that differs among the models of a program. The code is for cargo's
/// target. Unless `options` or the variable `OPSMITH_TARGET_CPU` names a CPU, it is for this
/// machine's, or when cross-compiling for the architecture's baseline.
pub fn compile(name: &str, path: impl AsRef<Path>, options: &Options) -> Result<()> {
    compile_model(name, &Model::load(path)?, options)
}

/// As [`compile`], for a model that has been read or [joined](Model::join).
///
/// If it has several entries, each gets a module with its `Inputs`, `Outputs`, `run` and `run_into`.
pub fn compile_model(name: &str, model: &Model, options: &Options) -> Result<()> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let missing = || error!("opsmith::build::compile must be called from a build script");
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(missing)?);
    let triple = variable("TARGET").ok_or_else(missing)?;
    println!("cargo::rerun-if-env-changed=OPSMITH_TARGET_CPU");

    let mut options = options.clone().function_name(name).abi(Abi::Dlpack);
    let is_native = variable("HOST").is_some_and(|host| host == triple);
    let cpu = variable("OPSMITH_TARGET_CPU");
    let cargo = Target::new(
        Some(&triple),
        cpu.as_deref().or(is_native.then_some("native")),
    )?;
    if options.target == Target::host() {
        options = options.target(cargo);
    } else if options.target.architecture() != cargo.architecture() {
        let wanted = options.target.triple();
        bail!("the options ask for {wanted}, but cargo builds for {triple}");
    }

    for path in model.paths() {
        // Cargo reads a line at a time, and given no file it watches the whole package.
        if let Some(path) = path.to_str().filter(|path| !path.contains('\n')) {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    let library = options.library(Form::Object);
    let (image, symbols) = (model.object(&library, &options)?, library.symbols()?);
    let archive = package::archive(&image.objects[0], &symbols);
    let wrapper = package::wrapper(name, &image.entries);
    let weights = folder.join(format!("{name}.weights"));
    let block = || (&*weights, WeightBlock::new(&image.weights));
    package::replace_together(
        (
            &folder.join(format!("libopsmith_{name}.a")),
            |out: &mut dyn Write| out.write_all(&archive),
        ),
        (&folder.join(format!("{name}.rs")), wrapper.as_bytes()),
        options.separate_weights.then(block),
    )?;
    println!("cargo::rustc-link-search=native={}", folder.display());
    println!("cargo::rustc-link-lib=static=opsmith_{name}");
    Ok(())
}
