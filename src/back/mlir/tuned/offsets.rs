//! Moves constant offsets from a kernel to its caller, so that kernels over different parts of a
//! buffer are one function: the passes of a deep sum, or the parts of a concatenation.

use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use crate::back::schedule::Kernel;
use crate::loops::{Element, Load, Rewriter, TensorId};

/// By how many bytes the caller advances each buffer's pointer.
pub(super) type Offsets = FxHashMap<TensorId, i64>;

/// A flat `kernel` whose accesses count from the first of each buffer.
pub(super) fn taken_out(kernel: &Kernel) -> (Kernel, Offsets) {
    let mut least = FxHashMap::<TensorId, (DType, i64)>::default();
    for load in kernel.accesses() {
        let offset = load.index[0].offset().max(0);
        let known = least.entry(load.tensor).or_insert((load.dtype, offset));
        known.1 = if known.0 == load.dtype {
            known.1.min(offset)
        } else {
            0
        };
    }
    least.retain(|_, (_, offset)| *offset > 0);
    let mut kernel = kernel.clone();
    if !least.is_empty() {
        kernel.rewrite(Rewriter::new().with_loads(|load: Load| {
            let index = load.index[0] - least.get(&load.tensor)?.1;
            Some(Element::load(load.dtype, load.tensor, [index].into()))
        }));
    }
    let bytes = |(buffer, (dtype, offset)): (_, (DType, i64))| {
        (buffer, offset.wrapping_mul(dtype.size() as i64))
    };
    (kernel, least.into_iter().map(bytes).collect())
}
