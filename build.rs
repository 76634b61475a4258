//! Generates the ops from registry/ and dialects/.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use opsmith_codegen::Inputs;

#[cfg(feature = "mlir")]
#[path = "src/mlir/llvm/bind.rs"]
mod llvm;

fn main() -> ExitCode {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    if let Err(error) = generate_ops(&out_dir.join("ops")) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    #[cfg(feature = "mlir")]
    if let Err(error) = llvm::write_bindings(&out_dir) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn generate_ops(folder: &std::path::Path) -> opsmith_codegen::Result<()> {
    let inputs = Inputs {
        registry: "registry".into(),
    };
    println!("cargo::rerun-if-changed=registry");
    opsmith_codegen::generate(&inputs)?.write(folder)
}
