//! Generates the ops from registry/ and dialects/.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use opsmith_codegen::Inputs;

#[cfg(feature = "mlir")]
#[path = "src/back/llvm/bind.rs"]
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
    println!("cargo::rerun-if-env-changed=OPSMITH_EXTENSIONS");
    let extensions = env::var_os("OPSMITH_EXTENSIONS").unwrap_or_default();
    let extensions = env::split_paths(&extensions).filter(|path| !path.as_os_str().is_empty());
    let inputs = Inputs {
        registry: "registry".into(),
        entries: "dialects/torch".into(),
        extensions: extensions.collect(),
    };
    println!("cargo::rerun-if-changed=registry\ncargo::rerun-if-changed=dialects/torch");
    for extension in &inputs.extensions {
        for folder in ["registry", "dialects"].map(|name| extension.join(name)) {
            if folder.exists() {
                println!("cargo::rerun-if-changed={}", folder.display());
            }
        }
    }
    let generated = opsmith_codegen::generate(&inputs)?;
    for warning in &generated.warnings {
        println!("cargo::warning={warning}");
    }
    generated.write(folder)?;
    println!("cargo::rerun-if-changed=dialects/onnx");
    opsmith_codegen::generate_onnx("registry/onnx.yaml".as_ref(), "dialects/onnx".as_ref())?
        .write(folder)
}
