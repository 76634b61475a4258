//! What compiled code needs at run time, as MLIR text that calls only libc.

use crate::back::mlir::program::{Needs, Unit};
use crate::back::targets::{Architecture, Libc, Target};

/// The support code of any program.
pub(super) fn units_for(needs: Needs, target: &Target) -> Vec<Unit> {
    let texts = [
        (true, include_str!("context.mlir")),
        (needs.threads, include_str!("pool.mlir")),
        (needs.threads, &pause(target)),
        (needs.memrefs, include_str!("reference.mlir")),
        (needs.halves, include_str!("half.mlir")),
        (needs.log, include_str!("undo.mlir")),
    ];
    let needed = texts.into_iter().filter(|(is_needed, _)| *is_needed);
    needed.map(|(_, text)| Unit::glue(text)).collect()
}

/// What a library has besides, for its C API.
pub(super) fn library_units(target: &Target) -> Vec<Unit> {
    let texts = [
        include_str!("library.mlir"),
        include_str!("cgroup.mlir"),
        include_str!("cores.mlir"),
        include_str!("fork.mlir"),
        include_str!("idle.mlir"),
        include_str!("message.mlir"),
        include_str!("overlap.mlir"),
        include_str!("random.mlir"),
        include_str!("saved.mlir"),
        include_str!("session.mlir"),
        include_str!("tensors.mlir"),
        include_str!("weights.mlir"),
    ];
    let rounding = (target.libc() != Libc::Gnu).then_some(include_str!("rounding.mlir"));
    texts.into_iter().chain(rounding).map(Unit::glue).collect()
}

pub(super) fn memref_unit() -> Unit {
    Unit::glue(include_str!("memref.mlir"))
}

/// The unit that defines `@opsmith_library_read_cpu`.
pub(super) fn cpu_reader(target: &Target) -> Unit {
    Unit::glue(match target.architecture() {
        Architecture::X86_64 => include_str!("cpu_x86.mlir"),
        Architecture::AArch64 => include_str!("cpu_aarch64.mlir"),
    })
}

/// The instruction that tells the core that this thread is only waiting.
fn pause(target: &Target) -> String {
    let instruction = match target.architecture() {
        Architecture::X86_64 => r#"llvm.call_intrinsic "llvm.x86.sse2.pause"() : () -> ()"#,
        Architecture::AArch64 => {
            r#"%all = arith.constant 15 : i32
  llvm.call_intrinsic "llvm.aarch64.isb"(%all) : (i32) -> ()"#
        }
    };
    format!("func.func private @opsmith_pause() {{\n  {instruction}\n  return\n}}")
}
