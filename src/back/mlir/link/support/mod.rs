//! What compiled code needs at run time, as MLIR text that calls only libc.

use crate::back::mlir::{Effort, Lowering, Unit};
use crate::back::target::{Architecture, Libc, Target};

const DECLARATIONS: &str = include_str!("declarations.mlir");

/// `text` with a declaration of each support function that it calls and does not spell out.
pub(crate) fn with_declarations(text: &str) -> String {
    let mut whole = format!("{text}\n");
    for line in DECLARATIONS.lines().filter(|line| !line.starts_with("//")) {
        let head = &line[..=line.find('(').unwrap_or_default()];
        let call = head.trim_start_matches("func.func private ");
        if text.contains(call) && !text.contains(head) {
            whole += line;
            whole.push('\n');
        }
    }
    whole
}

/// A unit of scalar code that is not worth optimising.
pub(crate) fn glue(text: impl Into<String>) -> Unit {
    Unit {
        text: text.into(),
        lowering: Lowering::Scalar,
        effort: Effort::Minimal,
    }
}

/// Whether any of `units` needs the thread pool.
pub(crate) fn uses_threads(units: &[Unit]) -> bool {
    let calls = ["@opsmith_parallel_for", "@opsmith_threads"];
    (units.iter()).any(|unit| calls.iter().any(|call| unit.text.contains(call)))
}

/// The support code that `units` need. Leaving out the rest saves milliseconds.
pub(crate) fn units_for(units: &[Unit], target: &Target) -> Vec<Unit> {
    let mut support = vec![glue(include_str!("context.mlir"))];
    if uses_threads(units) {
        support.push(glue(include_str!("pool.mlir")));
        support.push(glue(pause(target)));
    }
    let mut has_halves = units.iter().any(|unit| unit.text.contains("f16"));
    for unit in units {
        if let Lowering::Tensors { model, .. } = &unit.lowering {
            support.push(glue(include_str!("reference.mlir")));
            has_halves |= model.contains("f16");
        }
    }
    if has_halves {
        support.push(glue(include_str!("half.mlir")));
    }
    support
}

/// What a library has besides, for its C API.
pub(crate) fn library_units(target: &Target) -> Vec<Unit> {
    let texts = [
        include_str!("library.mlir"),
        include_str!("cgroup.mlir"),
        include_str!("cores.mlir"),
        include_str!("fork.mlir"),
        include_str!("message.mlir"),
        include_str!("random.mlir"),
        include_str!("tensors.mlir"),
        include_str!("weights.mlir"),
    ];
    let rounding = (target.libc() != Libc::Gnu).then_some(include_str!("rounding.mlir"));
    texts.into_iter().chain(rounding).map(glue).collect()
}

pub(crate) fn memref_unit() -> Unit {
    glue(include_str!("memref.mlir"))
}

/// The unit that defines `@opsmith_library_read_cpu`.
pub(crate) fn cpu_reader(target: &Target) -> Unit {
    glue(match target.architecture() {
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
