//! The machine that code is compiled for.

pub(crate) mod dots;
pub(crate) mod features;

use std::cmp::Reverse;

use indexmap::IndexSet;
use opsmith_runtime::{Result, bail};

use super::llvm::{self, Processor};

/// The CPUs that LLVM 22 knows, by vector width. Its C API cannot list or check them, and it ends
/// the process on an x86 name that it does not know.
const X86_CPUS: [(usize, &str); 3] = [
    (
        128,
        "x86-64 x86-64-v2 amdfam10 atom barcelona bonnell btver1 core2 corei7 goldmont \
         goldmont-plus k8 nehalem nocona opteron penryn silvermont tremont westmere",
    ),
    (
        256,
        "x86-64-v3 alderlake arrowlake arrowlake-s bdver1 bdver2 bdver3 bdver4 broadwell btver2 \
         clearwaterforest core-avx2 gracemont grandridge haswell ivybridge lunarlake meteorlake \
         pantherlake raptorlake sandybridge sierraforest skylake wildcatlake znver1 znver2 znver3",
    ),
    (
        512,
        "x86-64-v4 cannonlake cascadelake cooperlake diamondrapids emeraldrapids graniterapids \
         graniterapids-d icelake-client icelake-server knl knm novalake rocketlake \
         sapphirerapids skylake-avx512 tigerlake znver4 znver5",
    ),
];
const AARCH64_CPUS: [(usize, &str); 1] = [(
    128,
    "generic a64fx ampere1 ampere1a ampere1b ampere1c apple-m1 apple-m2 apple-m3 apple-m4 \
     apple-m5 c1-nano c1-premium c1-pro c1-ultra carmel cobalt-100 cortex-a320 cortex-a34 \
     cortex-a35 cortex-a510 cortex-a520 cortex-a53 cortex-a55 cortex-a57 cortex-a65 cortex-a710 \
     cortex-a715 cortex-a72 cortex-a720 cortex-a725 cortex-a73 cortex-a75 cortex-a76 cortex-a77 \
     cortex-a78 cortex-a78ae cortex-a78c cortex-x1 cortex-x1c cortex-x2 cortex-x3 cortex-x4 \
     cortex-x925 falkor fujitsu-monaka gb10 grace kryo neoverse-512tvb neoverse-e1 neoverse-n1 \
     neoverse-n2 neoverse-n3 neoverse-v1 neoverse-v2 neoverse-v3 olympus oryon-1 saphira \
     thunderx thunderx2t99 thunderx3t110 tsv110",
)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Architecture {
    X86_64,
    AArch64,
}

impl Architecture {
    /// The CPU whose features every other has.
    pub(crate) fn baseline(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::AArch64 => "generic",
        }
    }
}

/// The C library that a triple names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Libc {
    Gnu,
    Musl,
    /// Such as Android's.
    Other,
}

/// The triple and CPU that code is compiled for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    processor: Processor,
    architecture: Architecture,
    /// The other CPUs of a list, from the best down.
    older: Vec<Processor>,
}

impl Target {
    /// This machine, with every feature that its CPU has.
    pub fn host() -> Self {
        let [triple, cpu, switches] = llvm::host();
        let has = |feature| switches.split(',').any(|entry| entry == feature);
        let vector_bits = match () {
            () if has("+avx512f") => 512,
            () if has("+avx") => 256,
            () => 128,
        };
        let architecture = match cfg!(target_arch = "aarch64") {
            true => Architecture::AArch64,
            false => Architecture::X86_64,
        };
        Self {
            processor: Processor {
                triple,
                cpu,
                switches,
                vector_bits,
            },
            architecture,
            older: Vec::new(),
        }
    }

    /// An x86-64 or AArch64 Linux target, named as LLVM and Clang name them.
    ///
    /// With neither name this is the host. A triple alone gets its architecture's baseline CPU,
    /// and the CPU `native` is the host's.
    ///
    /// `cpu` may be a list, such as `x86-64-v3,x86-64-v4`. A library then has code for each, and
    /// runs the best that its machine has: that with the widest vectors, and then the most features.
    pub fn new(triple: Option<&str>, cpu: Option<&str>) -> Result<Self> {
        let Some(list) = cpu.filter(|names| names.contains(',')) else {
            return Self::one(triple, cpu);
        };
        let mut ranked = Vec::new();
        for name in list.split(',').map(str::trim).collect::<IndexSet<_>>() {
            let target = Self::one(triple, Some(name))?;
            ranked.push(((target.vector_bits(), target.features()?.len()), target));
        }
        ranked.sort_by_key(|&(rank, _)| Reverse(rank));
        let (_, mut best) = ranked.remove(0);
        best.older = ranked.into_iter().map(|(_, it)| it.processor).collect();
        Ok(best)
    }

    fn one(triple: Option<&str>, cpu: Option<&str>) -> Result<Self> {
        let host = Self::host();
        let cpu = cpu.or(triple.is_none().then_some("native"));
        let triple = triple.map_or(Ok(host.triple().to_owned()), llvm::normalize_triple)?;
        // The support code assumes 64-bit pointers and Linux's libc.
        let suits = triple.contains("-linux") && !triple.ends_with("32");
        let (architecture, cpus) = match triple.split('-').next() {
            Some("x86_64") if suits => (Architecture::X86_64, &X86_CPUS[..]),
            Some("aarch64") if suits => (Architecture::AArch64, &AARCH64_CPUS[..]),
            _ => bail!("target `{triple}` is not supported: use 64-bit x86_64 or aarch64 Linux"),
        };
        let cpu = cpu.unwrap_or(architecture.baseline());
        if cpu == "native" && architecture == host.architecture {
            let processor = Processor {
                triple,
                ..host.processor.clone()
            };
            return Ok(Self { processor, ..host });
        }
        let knows = |names: &str| names.split(' ').any(|name| name == cpu);
        let Some(&(vector_bits, _)) = cpus.iter().find(|(_, names)| knows(names)) else {
            let names: Vec<_> = cpus.iter().map(|(_, names)| *names).collect();
            let names = names.join(" ");
            bail!("`{cpu}` is not a CPU of target `{triple}`\nknown CPUs: {names}");
        };
        Ok(Self {
            processor: Processor {
                triple,
                cpu: cpu.to_owned(),
                switches: String::new(),
                vector_bits,
            },
            architecture,
            older: Vec::new(),
        })
    }

    fn alone(&self, processor: &Processor) -> Self {
        Self {
            processor: processor.clone(),
            architecture: self.architecture,
            older: Vec::new(),
        }
    }

    /// A target for each CPU of the list, from the best down.
    pub(crate) fn versions(&self) -> Vec<Self> {
        let all = [&self.processor].into_iter().chain(&self.older);
        all.map(|processor| self.alone(processor)).collect()
    }

    /// The same system, with the CPU whose features every other has.
    pub(crate) fn baseline(&self) -> Self {
        self.alone(&Processor {
            triple: self.triple().to_owned(),
            cpu: self.architecture.baseline().to_owned(),
            switches: String::new(),
            vector_bits: 128,
        })
    }

    /// LLVM's name for the architecture and the system, such as `x86_64-pc-linux-gnu`.
    pub fn triple(&self) -> &str {
        &self.processor.triple
    }

    /// LLVM's name for the CPU, such as `x86-64-v3`. Of a list, this is the best.
    pub fn cpu(&self) -> &str {
        &self.processor.cpu
    }

    pub(crate) fn processor(&self) -> &Processor {
        &self.processor
    }

    pub(crate) fn architecture(&self) -> Architecture {
        self.architecture
    }

    pub(crate) fn libc(&self) -> Libc {
        match self.triple().split('-').nth(3) {
            None | Some("gnu" | "unknown") => Libc::Gnu,
            Some("musl") => Libc::Musl,
            Some(_) => Libc::Other,
        }
    }

    /// The width of a vector register.
    pub(crate) fn vector_bits(&self) -> usize {
        self.processor.vector_bits
    }

    /// How many vector registers there are.
    pub(crate) fn vector_registers(&self) -> usize {
        match (self.architecture, self.vector_bits()) {
            (Architecture::X86_64, ..512) => 16,
            _ => 32,
        }
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::host()
    }
}
