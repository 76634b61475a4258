//! Joins the state of a model's entries by name.

use opsmith_runtime::abi::{FirstValues, StateLayout};
use opsmith_runtime::{Result, Tensor, error};
use rustc_hash::FxHashMap;

use crate::back::mlir::program::Body;
use crate::back::mlir::weights::Weights;

#[derive(Default)]
pub(super) struct State {
    pub layout: StateLayout,
    /// For each entry, the buffer behind each of its inputs that is state.
    pub buffers: Vec<Vec<usize>>,
}

/// Adds a buffer. Long runs of zeros in its `first` value, such as the free end of a cache, take no
/// room among the `weights` and no memory in a session.
fn add(layout: &mut StateLayout, name: &str, first: &Tensor, weights: &mut Weights) -> Result<()> {
    const UNIT: usize = 8 << 10;
    let (mut offset, bytes) = (0, first.bytes());
    let is_zero = |unit: &[u8]| unit == &[0; UNIT][..unit.len()];
    let units: Vec<bool> = bytes.chunks(UNIT).map(is_zero).collect();
    for run in units.chunk_by(|a, b| a == b) {
        let values = &bytes[offset..bytes.len().min(offset + run.len() * UNIT)];
        if !run[0] {
            let weight = match values.len() == bytes.len() {
                true => weights.add(first),
                false => weights.add(&Tensor::from_slice(&[values.len()], values)?),
            };
            layout.first.push(FirstValues {
                offset: layout.bytes + offset,
                bytes: values.len(),
                weight,
            });
        }
        offset += values.len();
    }
    first.release_pages();
    layout.push(name, first);
    Ok(())
}

/// The first values that are not zero become `weights`.
pub(super) fn join(bodies: &[Body], weights: &mut Weights) -> Result<State> {
    let mut state = State::default();
    let mut known: FxHashMap<_, (usize, &str, &Tensor)> = FxHashMap::default();
    for Body {
        name: entry,
        interface,
        ..
    } in bodies
    {
        let (mut buffers, mut namesakes) = (Vec::new(), FxHashMap::default());
        for (position, input) in interface.inputs.iter().enumerate() {
            let Some(first) = &input.initial else {
                continue;
            };
            let is_random =
                [interface.random_stream, interface.random_calls].map(|it| it == Some(position));
            // Within one entry, buffers are distinct whatever they are called.
            let earlier = *namesakes
                .entry((&input.name, is_random))
                .and_modify(|it| *it += 1)
                .or_insert(0);
            let next = state.layout.buffers.len();
            let (buffer, other, theirs) = *known
                .entry((&input.name, is_random, earlier))
                .or_insert((next, entry.as_str(), first));
            if buffer == next {
                add(&mut state.layout, &input.name, first, weights)?;
            }
            if other != entry && theirs != first {
                let cause = match (theirs.dtype(), theirs.shape()) == (first.dtype(), first.shape())
                {
                    true => format!(
                        "it starts with other values in the entry `{entry}` than in `{other}`"
                    ),
                    false => format!(
                        "it is {first:?} in the entry `{entry}`, but {theirs:?} in `{other}`"
                    ),
                };
                let error = error!(InvalidModel; "{cause}")
                    .note("entries share the state that has one name");
                return Err(error.at(format_args!("the buffer `{}`", input.name.escape_debug())));
            }
            match is_random {
                [true, _] => state.layout.random.stream = Some(buffer),
                [_, true] => state.layout.random.calls = Some(buffer),
                _ => {}
            }
            buffers.push(buffer);
        }
        state.buffers.push(buffers);
    }
    Ok(state)
}
