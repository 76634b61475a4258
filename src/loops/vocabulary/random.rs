//! What random ops make their numbers from: state that each call moves on.

use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use super::recorder::{state, with, write_back};
use super::{Tensor, map};
use crate::loops::{Dims, Element, SymInt, raise};

/// A linear congruential step of full period. A step of 1 would take each seed to its neighbour.
const MULTIPLIER: i64 = 6_364_136_223_846_793_005;
const INCREMENT: i64 = 1_442_695_040_888_963_407;

/// The random ops that were recorded so far.
#[derive(Default)]
pub(super) struct Draws {
    /// The state behind the ops that have no seed of their own, and how many of those there are.
    stream: Option<Tensor>,
    count: i64,
    /// The state behind the others, and how often each was recorded, by its seed and its place.
    calls: Option<Tensor>,
    repeats: FxHashMap<(i64, String), i64>,
    /// The current op's own seed.
    seed: Option<i64>,
}

/// Gives the next random ops a seed of their own, or has them follow the model's stream.
pub(crate) fn set_seed(seed: Option<i64>) {
    with(|recorder| recorder.draws.seed = seed);
}

/// A word of state, and its position among the inputs.
fn new_word(name: &str) -> (Tensor, usize) {
    let zero = opsmith_runtime::Tensor::zeros(DType::U64, &[]).unwrap_or_else(|error| raise(error));
    let position = with(|recorder| recorder.graph.inputs.len());
    (state(name, zero), position)
}

fn stream_words() -> Vec<Element> {
    let stream = with(|recorder| recorder.draws.stream).unwrap_or_else(|| {
        let (stream, position) = new_word("random_seed");
        with(|recorder| recorder.graph.random_stream = Some(position));
        stream
    });
    let ordinal = with(|recorder| {
        recorder.draws.stream = Some(stream);
        recorder.draws.count += 1;
        recorder.draws.count
    });
    vec![stream.item(), ordinal.into()]
}

/// As in ONNX Runtime, two ops with one seed draw alike. The copies of an unrolled op do not.
fn seeded_words(seed: i64) -> Vec<Element> {
    let calls = with(|recorder| recorder.draws.calls).unwrap_or_else(|| {
        let (calls, position) = new_word("random_calls");
        with(|recorder| recorder.graph.random_calls = Some(position));
        calls
    });
    let repeat = with(|recorder| {
        recorder.draws.calls = Some(calls);
        let op = (seed, recorder.origin.place.clone());
        let repeat = recorder.draws.repeats.entry(op).or_default();
        *repeat += 1;
        *repeat
    });
    vec![calls.item(), seed.into(), repeat.into()]
}

/// `U64` words that together differ for each random op, each trip of the loops around it and each
/// call of the model.
pub(crate) fn random_key() -> Vec<Element> {
    let words = with(|recorder| recorder.draws.seed).map_or_else(stream_words, seeded_words);
    let counters: Vec<SymInt> = with(|recorder| {
        let counters = recorder.scopes.iter().filter_map(|scope| scope.counter);
        counters.map(SymInt::from).collect()
    });
    let words = (words.into_iter()).chain(counters.into_iter().map(Element::from));
    words.map(|word| word.to(DType::U64)).collect()
}

/// Moves the state on for the next call.
pub(super) fn advance() {
    let word = |value: i64| Element::from(value).to(DType::U64);
    let (stream, calls) = with(|recorder| (recorder.draws.stream, recorder.draws.calls));
    let mut states: Vec<_> = stream.into_iter().chain(calls).collect();
    states.sort_by_key(|state| state.id());
    for state in states {
        let next = |_| state.item() * word(MULTIPLIER) + word(INCREMENT);
        write_back(state, map(Dims::scalar(), next));
    }
}
