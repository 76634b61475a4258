//! Blocks a contraction along its steps.

use super::Scheduler;
use super::product::count;
use crate::back::schedule::{Buffer, Kernel, Place, Store};
use crate::loops::{Dims, Element, Rewriter};

/// Cuts a deep sum into several passes, so that the rows and a panel of each fit in cache together.
pub(super) fn split(
    scheduler: &mut Scheduler<'_>,
    kernel: Kernel,
    rows: i64,
    row_bytes: i64,
    width: i64,
) -> Vec<Kernel> {
    /// A pass reads and writes every result, which a shallower one would not repay.
    const MIN_DEPTH: i64 = 512;
    /// This many rows repay the fetch of a panel, so no more need to stay in cache.
    const MAX_ROWS: i64 = 200;
    /// Each pass is a kernel to compile.
    const MAX_PASSES: i64 = 16;
    let (cache, depth) = (scheduler.settings.cache_bytes(), count(&kernel.fold.steps));
    let (outermost, dtype) = (kernel.fold.steps[0], kernel.fold.initial[0].dtype());
    let fits = |passes: i64| {
        rows.min(MAX_ROWS) * row_bytes / passes <= cache * 5 / 8
            && dtype.size() as i64 * width * depth / passes <= cache / 4
    };
    // Few rows use a panel once, as it streams past.
    let Some(extent) = outermost.extent.as_constant().filter(|_| rows > 12) else {
        return vec![kernel];
    };
    let most = (depth / MIN_DEPTH).clamp(1, extent.min(MAX_PASSES));
    let passes = (1..=most).find(|&passes| fits(passes)).unwrap_or(most);
    if passes == 1 {
        return vec![kernel];
    }
    let axes = &kernel.fold.axes;
    let partial = scheduler
        .buffers
        .push(Buffer::workspace(dtype, Dims::of_extents(axes)).at(Place::Workspace));
    let (sum, index) = (Element::accumulator(dtype, 0), Dims::of_variables(axes));
    let total = sum + Element::load(dtype, partial, index);
    // Where it can, a pass covers whole cache lines of the rows.
    let unit = if extent % 16 == 0 && extent / 16 >= passes {
        16
    } else {
        1
    };
    let boundary = |pass: i64| extent / unit * pass / passes * unit;
    let part = |pass: i64| {
        let mut part = kernel.clone();
        if pass + 1 < passes {
            part.stores = vec![Store::new(
                partial,
                index,
                if pass == 0 { sum } else { total },
            )];
        } else {
            for store in &mut part.stores {
                let mut rewriter = Rewriter::new().with_element(sum, total);
                (store.condition, store.value) = (
                    rewriter.element(store.condition),
                    rewriter.element(store.value),
                );
            }
        }
        let shorter = part.fresh_variable(0, (boundary(pass + 1) - boundary(pass)).into());
        part.replace_variables(
            &[outermost],
            &[shorter],
            [shorter.index() + boundary(pass)].into(),
        );
        part
    };
    (0..passes).map(part).collect()
}
