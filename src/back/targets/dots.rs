//! The integer dot products that CPUs have.

use opsmith_runtime::DType::{self, I8, I16, U8};

use super::Target;

/// An instruction that multiplies two vectors, and sums each 32-bit word of the products exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Dot {
    /// LLVM's names for what the CPU must have, and for the instruction.
    pub feature: &'static str,
    pub intrinsic: &'static str,
    pub vector_bytes: usize,
    pub operands: [DType; 2],
    /// For one that gives its sums alone, where the others add them to their first operand: a
    /// faster instruction that sums pairs of `U8` by `I8` in 16 bits. That one saturates, so it
    /// serves 4-bit weights alone.
    pub pairs: Option<&'static str>,
}

/// The fastest first.
pub(crate) const DOTS: &[Dot] = &[
    Dot {
        feature: "avx512vnni",
        intrinsic: "llvm.x86.avx512.vpdpbusd.512",
        vector_bytes: 64,
        operands: [U8, I8],
        pairs: None,
    },
    Dot {
        feature: "avxvnni",
        intrinsic: "llvm.x86.avx512.vpdpbusd.256",
        vector_bytes: 32,
        operands: [U8, I8],
        pairs: None,
    },
    Dot {
        feature: "avx512bw",
        intrinsic: "llvm.x86.avx512.pmaddw.d.512",
        vector_bytes: 64,
        operands: [I16, I16],
        pairs: Some("llvm.x86.avx512.pmaddubs.w.512"),
    },
    Dot {
        feature: "avx2",
        intrinsic: "llvm.x86.avx2.pmadd.wd",
        vector_bytes: 32,
        operands: [I16, I16],
        pairs: Some("llvm.x86.avx2.pmadd.ub.sw"),
    },
    Dot {
        feature: "ssse3",
        intrinsic: "llvm.x86.sse2.pmadd.wd",
        vector_bytes: 16,
        operands: [I16, I16],
        pairs: Some("llvm.x86.ssse3.pmadd.ub.sw.128"),
    },
    Dot {
        feature: "dotprod",
        intrinsic: "llvm.aarch64.neon.sdot",
        vector_bytes: 16,
        operands: [I8, I8],
        pairs: None,
    },
];

impl Dot {
    /// So many products of a 4-bit weight and a byte, two to a lane in each word, fit 16 bits.
    pub(crate) const PAIRED_DEPTH: i64 = 32;
}

impl Target {
    pub(crate) fn dot(&self, has: impl Fn(&str) -> bool) -> Option<&'static Dot> {
        (DOTS.iter()).find(|dot| 8 * dot.vector_bytes == self.vector_bits() && has(dot.feature))
    }
}
