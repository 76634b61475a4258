//! Part of the build script: binds the LLVM C API that melior lacks.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, process::Command};

const HEADERS: &str = "
#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
";

/// Writes `llvm.rs` into `out`.
pub fn write_bindings(out: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    // The same search as mlir-sys makes, so that the headers match the libraries it links.
    let bin = env::var_os("MLIR_SYS_220_PREFIX").map(|prefix| PathBuf::from(prefix).join("bin"));
    let config = bin.unwrap_or_default().join("llvm-config");
    let answer = (Command::new(&config).args(["--includedir", "--version"]))
        .output()
        .map_err(|cause| format!("cannot run {}: {cause}", config.display()))?;
    let answer = String::from_utf8(answer.stdout)?;

    // The build script reruns whenever an entry changes, and these headers seldom do.
    let (bindings, stamp) = (out.join("llvm.rs"), out.join("llvm.stamp"));
    let key = format!("{answer}{}", include_str!("bind.rs"));
    if bindings.exists() && fs::read_to_string(&stamp).is_ok_and(|old| old == key) {
        return Ok(());
    }
    bindgen::builder()
        .header_contents("llvm.h", HEADERS)
        .clang_arg(format!("-I{}", answer.lines().next().unwrap_or_default()))
        .allowlist_function("LLVM.*(Target|Host|Pass|Error|Message|Attribute|Orc).*")
        .allowlist_function("LLVM.*(Context|Module|Buffer|Function|Global|Linkage).*")
        .allowlist_function("LLVM(IsDeclaration|GetValueName2|Initialize(X86|AArch64).*)")
        .allowlist_function("LLVM(ConstStringInContext2|SetInitializer)")
        .allowlist_item("LLVMAttributeFunctionIndex")
        .prepend_enum_name(false)
        .generate_comments(false)
        .layout_tests(false)
        .generate()?
        .write_to_file(bindings)?;
    Ok(fs::write(stamp, key)?)
}
