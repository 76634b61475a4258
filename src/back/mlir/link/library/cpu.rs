//! Checks at load time that the CPU has the features that the code was compiled for.

use super::{Status, tables};
use crate::DType;
use crate::back::llvm::Machine;
use crate::back::mlir::link::support;
use crate::back::mlir::scalar::{Code, Style};
use crate::back::mlir::session::Session;
use crate::back::mlir::{Effort, Unit};
use crate::back::target::{Architecture, Target};
use crate::error::{Result, bail};
use crate::loops::Predicate;

/// LLVM's name for a feature, and the bits that show it, counted through the 32-bit words that
/// `@opsmith_library_read_cpu` fills.
type Feature = (&'static str, &'static [usize]);

/// CPUID's registers by leaf and subleaf, and then the registers that the system saves.
const ECX_1: usize = 32 * 2;
const EBX_7: usize = 32 * 5;
const ECX_7: usize = 32 * 6;
const EDX_7: usize = 32 * 7;
const EAX_7_1: usize = 32 * 8;
const EDX_7_1: usize = 32 * 11;
const ECX_EXTENDED: usize = 32 * 14;
const XCR0: usize = 32 * 16;
const WORDS: usize = 17;

/// The features that LLVM uses without being asked through an intrinsic.
const X86: &[Feature] = &[
    ("sse3", &[ECX_1]),
    ("ssse3", &[ECX_1 + 9]),
    ("sse4.1", &[ECX_1 + 19]),
    ("sse4.2", &[ECX_1 + 20]),
    ("popcnt", &[ECX_1 + 23]),
    ("avx", &[ECX_1 + 28, XCR0 + 1, XCR0 + 2]),
    ("avx2", &[EBX_7 + 5]),
    ("fma", &[ECX_1 + 12]),
    ("f16c", &[ECX_1 + 29]),
    ("movbe", &[ECX_1 + 22]),
    ("bmi", &[EBX_7 + 3]),
    ("bmi2", &[EBX_7 + 8]),
    ("lzcnt", &[ECX_EXTENDED + 5]),
    ("avx512f", &[EBX_7 + 16, XCR0 + 5, XCR0 + 6, XCR0 + 7]),
    ("avx512dq", &[EBX_7 + 17]),
    ("avx512cd", &[EBX_7 + 28]),
    ("avx512bw", &[EBX_7 + 30]),
    ("avx512vl", &[EBX_7 + 31]),
    ("avx512ifma", &[EBX_7 + 21]),
    ("avx512vbmi", &[ECX_7 + 1]),
    ("avx512vbmi2", &[ECX_7 + 6]),
    ("avx512vnni", &[ECX_7 + 11]),
    ("avx512bitalg", &[ECX_7 + 12]),
    ("avx512vpopcntdq", &[ECX_7 + 14]),
    ("avx512bf16", &[EAX_7_1 + 5]),
    ("avx512fp16", &[EDX_7 + 23]),
    ("gfni", &[ECX_7 + 8]),
    ("avxvnni", &[EAX_7_1 + 4]),
    ("avxifma", &[EAX_7_1 + 23]),
    ("avxvnniint8", &[EDX_7_1 + 4]),
    ("avxneconvert", &[EDX_7_1 + 5]),
    ("avxvnniint16", &[EDX_7_1 + 10]),
    // Every CPU with AVX10.2 has APX, and no earlier one has.
    ("avx10.2", &[EDX_7_1 + 19, EDX_7_1 + 21]),
    ("egpr", &[EDX_7_1 + 21, XCR0 + 19]),
    ("sse4a", &[ECX_EXTENDED + 6]),
    ("xop", &[ECX_EXTENDED + 11]),
    ("fma4", &[ECX_EXTENDED + 16]),
    ("tbm", &[ECX_EXTENDED + 21]),
];

/// Linux's `AT_HWCAP` comes first, and then `AT_HWCAP2`.
const HWCAP2: usize = 64;

const AARCH64: &[Feature] = &[
    ("lse", &[8]),
    ("fullfp16", &[9, 10]),
    ("rdm", &[12]),
    ("complxnum", &[14]),
    ("rcpc", &[15]),
    ("sha3", &[17]),
    ("dotprod", &[20]),
    ("sve", &[22]),
    ("fp16fml", &[23]),
    ("rcpc-immo", &[26]),
    ("sve2", &[HWCAP2 + 1]),
    ("fptoint", &[HWCAP2 + 8]),
    ("i8mm", &[HWCAP2 + 13]),
    ("bf16", &[HWCAP2 + 14]),
    ("cssc", &[HWCAP2 + 34]),
    ("sve2p1", &[HWCAP2 + 36]),
    ("mops", &[HWCAP2 + 43]),
    ("sve-b16b16", &[HWCAP2 + 45]),
    ("rcpc3", &[HWCAP2 + 46]),
    ("lut", &[HWCAP2 + 49]),
    ("faminmax", &[HWCAP2 + 50]),
];

/// The features that code for `target` may use.
///
/// LLVM's C API cannot list what a CPU's name implies, but its inliner knows: it inlines a function
/// that asks for a feature only into one that has it.
pub(super) fn needed(session: &Session, target: &Target) -> Result<Vec<Feature>> {
    let (known, universal) = match target.architecture() {
        Architecture::X86_64 => (X86, "sse2"),
        Architecture::AArch64 => (AARCH64, "neon"),
    };
    let listed: Vec<_> = target.features().split_terminator(',').collect();
    let is_listed = |sign, name| listed.contains(&format!("{sign}{name}").as_str());
    let names = known.iter().map(|feature| feature.0);
    let mut unsure: Vec<_> = (names.filter(|&name| !is_listed('+', name) && !is_listed('-', name)))
        .chain([universal])
        .collect();
    let (mut callees, mut calls) = (String::new(), String::new());
    for (number, name) in unsure.iter().enumerate() {
        let all = [target.features(), &format!("+{name}")].join(",");
        let quoted = all.trim_start_matches(',').replace(',', "\", \"");
        callees += &format!(
            "llvm.func internal @feature_{number}() attributes {{target_cpu = \"{}\", \
             target_features = #llvm.target_features<[\"{quoted}\"]>}} {{ llvm.return }}\n",
            target.cpu()
        );
        calls += &format!("  llvm.call @feature_{number}() : () -> ()\n");
    }
    let text = format!("{callees}llvm.func @probe() {{\n{calls}  llvm.return\n}}");
    let mut module = session.translate(&session.parse(&text)?)?;
    let left = Machine::new(target, Effort::Minimal)?.left_after_inlining(&mut module)?;
    let mut numbers = 0..;
    unsure.retain(|_| !left.contains(&format!("feature_{}", numbers.next().unwrap_or(0))));
    if !unsure.contains(&universal) {
        bail!("LLVM does not tell the features of `{}`", target.cpu());
    }
    let is_needed = |(name, _): &Feature| is_listed('+', name) || unsure.contains(name);
    Ok(known.iter().copied().filter(is_needed).collect())
}

/// The units that define `@opsmith_library_check_cpu`.
pub(super) fn check(target: &Target, features: &[Feature]) -> Vec<Unit> {
    let mut code = Code::new(Style::Plain);
    let mut messages = String::new();
    code.open("func.func private @opsmith_library_check_cpu() -> i32 {");
    let success = code.integer(DType::I32, 0);
    if features.is_empty() {
        code.close(format_args!("return {success} : i32 }}"));
        return vec![support::glue(code.finish())];
    }
    let words = code.words(WORDS.div_ceil(2));
    code.line(format_args!(
        "func.call @opsmith_library_read_cpu({words}) : (!llvm.ptr) -> ()"
    ));
    for &(name, bits) in features {
        let cpu = target.cpu();
        let message = format!("this CPU lacks `{name}`, and the model was compiled for `{cpu}`");
        let start = code.integer(DType::I32, messages.len() as i64);
        messages += &(message + "\0");
        for bit in bits {
            let address = code.shared(format!(
                "llvm.getelementptr {words}[{}] : (!llvm.ptr) -> !llvm.ptr, i32",
                bit / 32
            ));
            let word = code.load_number(DType::I32, address);
            let mask = code.integer(DType::I32, (1_i32 << (bit % 32)).into());
            let masked = code.simple("arith.andi", word, mask);
            let is_set = code.compare(Predicate::Equal, masked, mask);
            code.exit_unless(is_set, start);
        }
    }
    code.line(format_args!("return {success} : i32"));
    let start = code.failed_block();
    code.line(format_args!(
        "%texts = llvm.mlir.addressof @opsmith_text_features : !llvm.ptr
  %message = llvm.getelementptr %texts[{start}] : (!llvm.ptr, i32) -> !llvm.ptr, i8
  %status = arith.constant {} : i32
  %result = func.call @opsmith_library_fail(%status, %message) : (i32, !llvm.ptr) -> i32
  return %result : i32",
        Status::UnsupportedCpu as i32
    ));
    code.close("}");
    code.line("func.func private @opsmith_library_fail(i32, !llvm.ptr) -> i32");
    code.line("func.func private @opsmith_library_read_cpu(!llvm.ptr)");
    code.line(tables::string("opsmith_text_features", &messages));
    vec![support::cpu_reader(target), support::glue(code.finish())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_cpu_implies_its_features() {
        let session = Session::new();
        let features = |triple, cpu| {
            let target = Target::new(Some(triple), Some(cpu)).unwrap();
            let found = needed(&session, &target).unwrap();
            let names: Vec<_> = found.iter().map(|feature| feature.0).collect();
            names.join(" ")
        };
        // The levels of the x86-64 psABI.
        let v2 = "sse3 ssse3 sse4.1 sse4.2 popcnt";
        let v3 = format!("{v2} avx avx2 fma f16c movbe bmi bmi2 lzcnt");
        let v4 = format!("{v3} avx512f avx512dq avx512cd avx512bw avx512vl");
        assert_eq!(features("x86_64-linux-gnu", "x86-64"), "");
        assert_eq!(features("x86_64-linux-gnu", "x86-64-v2"), v2);
        assert_eq!(features("x86_64-linux-gnu", "x86-64-v3"), v3);
        assert_eq!(features("x86_64-linux-gnu", "x86-64-v4"), v4);
        assert_eq!(features("aarch64-linux-gnu", "cortex-a53"), "");
        assert_eq!(
            features("aarch64-linux-gnu", "neoverse-n1"),
            "lse fullfp16 rdm rcpc dotprod"
        );
    }
}
