//! What a launch plan depends on besides the graph.

use super::primitives::Arithmetic;

/// The threads of every workgroup.
pub(crate) const THREADS: i64 = 256;
/// The threads that run in step on NVIDIA's GPUs, and whose accesses coalesce on any.
pub(crate) const WARP: i64 = 32;
/// The most that a thread moves in one access. Every buffer starts at a multiple of it.
pub(crate) const RUN_BYTES: i64 = 16;
/// Workgroups are numbered row by row in a grid this wide. Vulkan promises 65535 each way.
pub(crate) const GRID_WIDTH: i64 = 1 << 15;
/// A large GPU runs about this many workgroups side by side, each on a processor of its own.
pub(super) const PROCESSORS: i64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Settings {
    pub arithmetic: Arithmetic,
    /// NVIDIA's compute capability, as in `sm_80`; 0 for other devices.
    pub capability: u32,
    /// The shared memory that a tile may take.
    pub shared_bytes: i64,
    /// How many buffers and sizes a kernel may be given.
    pub max_arguments: usize,
    /// The most loop trips that one thread can make, if there is a limit.
    pub max_trips: Option<i64>,
}

impl Settings {
    /// The oldest compute capability that kernels are made for.
    pub(crate) const OLDEST: u32 = 70;
    /// The first of which every model has 96 KiB of shared memory for a workgroup.
    pub(crate) const AMPERE: u32 = 80;

    /// For NVIDIA's GPUs of this compute capability, and all later ones.
    pub(crate) fn cuda(capability: u32) -> Self {
        let is_ampere = capability >= Self::AMPERE;
        Self {
            arithmetic: Arithmetic::Ptx,
            capability: if is_ampere {
                Self::AMPERE
            } else {
                Self::OLDEST
            },
            shared_bytes: if is_ampere { 96 << 10 } else { 48 << 10 },
            // PTX allows 4,096 bytes of parameters.
            max_arguments: 512,
            max_trips: None,
        }
    }

    /// For a device whose shared arrays each have one type, and together fit `shared_bytes`.
    pub(crate) fn portable(shared_bytes: i64) -> Self {
        /// What teams combine their results through, of the types that a tile does not have.
        const TEAM_BYTES: i64 = THREADS * (4 + 8 + 8);
        Self {
            arithmetic: Arithmetic::Native,
            capability: 0,
            shared_bytes: shared_bytes - TEAM_BYTES,
            ..Self::cuda(Self::OLDEST)
        }
    }

    pub(crate) fn is_ptx(self) -> bool {
        self.arithmetic == Arithmetic::Ptx
    }

    pub(crate) fn is_ampere(self) -> bool {
        self.capability >= Self::AMPERE
    }
}
