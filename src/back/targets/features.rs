//! What a target's CPU can do, and how a running program tells.

use opsmith_runtime::{Result, bail, error};

use super::{Architecture, Target};
use crate::back::llvm::{Effort, LlvmModule, Machine};

/// LLVM's name for a feature, and the bits that show it, counted through the 32-bit words that
/// `@opsmith_library_read_cpu` fills.
pub(crate) type Feature = (&'static str, &'static [usize]);

/// CPUID's registers by leaf and subleaf, and then the registers that the system saves.
const ECX_1: usize = 32 * 2;
const EBX_7: usize = 32 * 5;
const ECX_7: usize = 32 * 6;
const EDX_7: usize = 32 * 7;
const EAX_7_1: usize = 32 * 8;
const EDX_7_1: usize = 32 * 11;
const ECX_EXTENDED: usize = 32 * 14;
const XCR0: usize = 32 * 16;
pub(crate) const WORDS: usize = 17;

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

impl Target {
    /// The features that code for this target may use.
    pub(crate) fn features(&self) -> Result<Vec<Feature>> {
        let (known, universal) = match self.architecture {
            Architecture::X86_64 => (X86, "sse2"),
            Architecture::AArch64 => (AARCH64, "neon"),
        };
        let listed: Vec<_> = self.processor.switches.split_terminator(',').collect();
        let is_listed = |sign, name| listed.contains(&format!("{sign}{name}").as_str());
        let names = known.iter().map(|feature| feature.0);
        let unsure = names.filter(|&name| !is_listed('+', name) && !is_listed('-', name));
        let implied = self.implied(unsure.chain([universal]).collect())?;
        if !implied.contains(&universal) {
            bail!(Internal; "LLVM does not tell the features of `{}`", self.cpu());
        }
        let is_there = |(name, _): &Feature| is_listed('+', name) || implied.contains(name);
        Ok(known.iter().copied().filter(is_there).collect())
    }

    /// Those of `names` that the CPU's name implies. LLVM's C API cannot list them, but its inliner
    /// knows: it inlines a function that asks for a feature only into one that has it.
    fn implied<'a>(&self, mut names: Vec<&'a str>) -> Result<Vec<&'a str>> {
        let (mut callees, mut calls) = (String::new(), String::new());
        for name in &names {
            let all = format!("{},+{name}", self.processor.switches);
            let (cpu, all) = (self.cpu(), all.trim_start_matches(','));
            callees += &format!(
                "define internal void @has_{name}() \"target-cpu\"=\"{cpu}\" \"target-features\"=\"{all}\" {{ ret void }}\n"
            );
            calls += &format!("  call void @has_{name}()\n");
        }
        let module = LlvmModule::parse(&format!(
            "{callees}define void @probe() {{\n{calls}  ret void\n}}"
        ));
        let mut module =
            module.ok_or_else(|| error!(Internal; "LLVM cannot read the probe of features"))?;
        let left =
            Machine::new(&self.processor, Effort::Minimal)?.left_after_inlining(&mut module)?;
        names.retain(|name| !left.contains(&format!("has_{name}")));
        Ok(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_cpu_implies_its_features() {
        let features = |triple, cpu| {
            let target = Target::new(Some(triple), Some(cpu)).unwrap();
            let found = target.features().unwrap();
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
