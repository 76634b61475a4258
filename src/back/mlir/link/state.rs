//! Joins the state of a model's entries by name.

use opsmith_runtime::abi::StateLayout;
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
            let add = || {
                let is_zero = first.bytes().iter().all(|&byte| byte == 0);
                first.release_pages();
                state
                    .layout
                    .push(&input.name, first, (!is_zero).then(|| weights.add(first)));
                (state.layout.buffers.len() - 1, entry.as_str(), first)
            };
            let (buffer, other, theirs) = *known
                .entry((&input.name, is_random, earlier))
                .or_insert_with(add);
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
