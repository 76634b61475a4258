//! Loops that carry sequences, or tensors whose sizes change.
//!
//! What a compiled loop carries has one shape. So such a value lies in vectors with room to spare,
//! beside a small tensor of its sizes. If each trip adds as much, the room is known beforehand.
//! Otherwise the loop is first run to measure it, and starts again with more whenever it runs out.

use std::cell::RefCell;

use opsmith_runtime::DType;

use super::control::{Trip, attempt, repeat};
use super::operand::{Form, Operand, Sequence, Stored};
use super::prelude::aten;
use super::sizes::is_at_hand;
use super::tensor::Tensor;
use crate::loops::{Dims, Element, SymInt, raise, refuse};

/// The most elements that are set aside for trips that may never run.
const MAX_SPARE: i64 = 1 << 20;
/// The room that measuring starts with, and by how much it grows.
const FIRST_ROOM: i64 = 1 << 10;
const GROWTH: i64 = 4;

/// One trip: from the counter and the carried values, whether to go on (`None` for yes) and the next.
pub(crate) type Body<'a> = &'a dyn Fn(SymInt, Vec<Operand>) -> (Option<Tensor>, Vec<Operand>);

/// Carried values as tensors.
#[derive(Default)]
struct Layout {
    /// Those that keep their shape, and the sizes of the others.
    fixed: Vec<Tensor>,
    /// For each vector, what is written to it and where.
    writes: Vec<(SymInt, Tensor)>,
}

/// What a trial of the body showed.
struct Trial {
    may_stop: bool,
    next: Vec<Operand>,
    /// How many elements the trip adds to each vector, if the forms held.
    additions: Dims,
}

/// What a run of the loop leaves.
struct Outcome {
    fixed: Vec<Tensor>,
    vectors: Vec<Tensor>,
    /// The most that each vector was asked to hold, and whether all could. If not, the run stopped there.
    needs: Tensor,
    fits: Tensor,
}

struct Loop<'a> {
    count: SymInt,
    initial: &'a [Operand],
    body: Body<'a>,
    forms: Vec<Form>,
}

/// Runs `body` up to `count` times.
pub(crate) fn repeat_growing(count: SymInt, initial: &[Operand], body: Body<'_>) -> Vec<Operand> {
    let forms = initial.iter().map(form_of).collect();
    let mut run = Loop {
        count,
        initial,
        body,
        forms,
    };
    let mut trial = run.trial();
    let is_steady = run.is_steady(&trial.next);
    while run.widened(&trial.next) != run.forms {
        run.forms = run
            .widened(&trial.next)
            .into_iter()
            .map(Form::outside)
            .collect();
        trial = run.trial();
    }
    let first = run.layout(initial, None).ends();
    let room = |(first, added): (SymInt, SymInt)| {
        let most = count.range().max.saturating_mul(added.range().max);
        let is_modest = !trial.may_stop || most <= MAX_SPARE.into();
        (is_modest && is_at_hand(added)).then(|| first + count * added.max(0))
    };
    let rooms = first
        .into_iter()
        .zip(trial.additions)
        .map(room)
        .collect::<Option<Dims>>();
    let last = run.sweep(rooms.unwrap_or_else(|| run.measured(first, is_steady)));
    aten::_assert_async_msg(last.fits, "what the loop carries outgrew its measure");
    run.values(&last.fixed, &last.vectors)
}

fn form_of(operand: &Operand) -> Form {
    Form::of(operand)
        .unwrap_or_else(|| refuse!("the items of a sequence that it carries must have one rank"))
}

impl Layout {
    /// How much of each vector is in use.
    fn ends(&self) -> Dims {
        self.writes
            .iter()
            .map(|&(start, values)| start + values.size(0))
            .collect()
    }

    /// Writes as much as fits.
    fn written(&self, vectors: &[Tensor]) -> Vec<Tensor> {
        let write = |(&vector, &(start, values)): (&Tensor, &(SymInt, Tensor))| {
            let start = start.min(vector.size(0));
            let count = values.size(0).min(vector.size(0) - start);
            aten::slice_scatter(
                vector,
                values.narrow(0, 0, count),
                0,
                start,
                start + count,
                1,
            )
        };
        vectors.iter().zip(&self.writes).map(write).collect()
    }
}

impl Loop<'_> {
    /// The forms that hold for `next` too.
    fn widened(&self, next: &[Operand]) -> Vec<Form> {
        let merged = |(form, next): (&Form, &Operand)| {
            let merged = form.merged(&form_of(next));
            merged
                .unwrap_or_else(|| refuse!("a value that it carries changes its type or its rank"))
        };
        self.forms.iter().zip(next).map(merged).collect()
    }

    /// Whether a first trip that gives `next` keeps all shapes, and so every trip does.
    fn is_steady(&self, next: &[Operand]) -> Element {
        let keeps = |pair: (&Operand, &Operand)| match pair {
            (Operand::Tensor(a), Operand::Tensor(b)) if b.shape().into_iter().all(is_at_hand) => {
                let pairs = a.shape().into_iter().zip(b.shape());
                pairs.fold(true.into(), |all: Element, (a, b)| all & a.equals(b))
            }
            _ => false.into(),
        };
        self.initial
            .iter()
            .zip(next)
            .map(keeps)
            .fold(true.into(), |a, b| a & b)
    }

    /// A sequence that only adds to what it was `before` writes no more than that.
    fn layout(&self, values: &[Operand], before: Option<&[Operand]>) -> Layout {
        let mut layout = Layout::default();
        for (position, (form, value)) in self.forms.iter().zip(values).enumerate() {
            match (form, value) {
                (Form::Tensor(pattern), &Operand::Tensor(tensor))
                    if pattern.sizes.contains(&None) =>
                {
                    layout.fixed.push(Tensor::from_sizes(tensor.shape()));
                    layout
                        .writes
                        .push((0.into(), tensor.reshape([tensor.numel()])));
                }
                (Form::Sequence(Some(pattern)), Operand::Sequence(all)) => {
                    let writes = match before.map(|before| &before[position]) {
                        Some(Operand::Sequence(old)) if old.stored == all.stored => {
                            all.additions(pattern)
                        }
                        _ => all.vectors(pattern).map(|vector| (0.into(), vector)),
                    };
                    let used = writes[0].0 + writes[0].1.size(0);
                    layout.fixed.push(Tensor::from_sizes([all.length(), used]));
                    layout.writes.extend(writes);
                }
                (_, &Operand::Tensor(tensor)) => layout.fixed.push(tensor),
                _ => {}
            }
        }
        layout
    }

    /// The inverse of [`layout`](Self::layout).
    fn values(&self, fixed: &[Tensor], vectors: &[Tensor]) -> Vec<Operand> {
        let [mut fixed, mut vectors] = [fixed, vectors].map(|all| {
            let mut all = all.iter();
            move || *all.next().expect("the forms made the layout")
        });
        let value = |form: &Form| match form {
            Form::Absent => Operand::Absent,
            Form::Tensor(pattern) if pattern.sizes.contains(&None) => {
                let shape = pattern.shape(fixed());
                Operand::Tensor(vectors().narrow(0, 0, shape.product()).reshape(shape))
            }
            Form::Tensor(_) => Operand::Tensor(fixed()),
            Form::Sequence(None) => Operand::Sequence(Sequence::default()),
            Form::Sequence(Some(pattern)) => {
                let (counts, data, table) = (fixed().counts("a length"), vectors(), vectors());
                let (length, used, pattern) = (counts[0], counts[1], pattern.clone());
                Operand::Sequence(
                    Stored {
                        data,
                        table,
                        length,
                        used,
                        pattern,
                    }
                    .into(),
                )
            }
        };
        self.forms.iter().map(value).collect()
    }

    /// Converts the body once, and throws the result away.
    fn trial(&self) -> Trial {
        let (first, found) = (self.layout(self.initial, None), RefCell::new(None));
        let vectors = first.writes.iter().map(|write| write.1);
        let carried: Vec<Tensor> = first.fixed.iter().copied().chain(vectors).collect();
        let outcome = attempt(|| {
            repeat(self.count, None, &carried, |counter, carried| {
                let (fixed, vectors) = carried.split_at(first.fixed.len());
                // An empty vector would let the body prove that there is nothing in it.
                let roomy = |vector: &Tensor| Tensor::full([counter], 0, vector.dtype());
                let before = self.values(fixed, &vectors.iter().map(roomy).collect::<Vec<_>>());
                let (proceed, next) = (self.body)(counter, before.clone());
                let mut additions = Dims::scalar();
                if self.widened(&next) == self.forms {
                    let [old, new] =
                        [&before, &next].map(|all| self.layout(all, Some(&before)).ends());
                    additions = new
                        .into_iter()
                        .zip(old)
                        .map(|(new, old)| new - old)
                        .collect();
                }
                found.replace(Some(Trial {
                    may_stop: proceed.is_some(),
                    next,
                    additions,
                }));
                refuse!("the trial is over")
            })
        });
        match (found.into_inner(), outcome) {
            (Some(trial), _) => trial,
            (None, outcome) => raise(outcome.expect_err("a trial never ends well")),
        }
    }

    /// Runs the loop in vectors of these sizes.
    fn sweep(&self, rooms: Dims) -> Outcome {
        let (first, limits) = (self.layout(self.initial, None), Tensor::from_sizes(rooms));
        let empty =
            |(room, write): (SymInt, &(SymInt, Tensor))| Tensor::full([room], 0, write.1.dtype());
        let empty: Vec<Tensor> = rooms.into_iter().zip(&first.writes).map(empty).collect();
        let carried = [
            vec![Tensor::from_sizes(first.ends())],
            first.fixed.clone(),
            first.written(&empty),
        ];
        let fits = |needs: Tensor| aten::all(needs.at_most(limits));
        let (last, _) = repeat(self.count, None, &carried.concat(), |counter, carried| {
            let (fixed, vectors) = carried[1..].split_at(first.fixed.len());
            let before = self.values(fixed, vectors);
            let (proceed, next) = (self.body)(counter, before.clone());
            let next = self.layout(&next, Some(&before));
            let needs = aten::maximum(carried[0], Tensor::from_sizes(next.ends()));
            Trip {
                proceed: Some(proceed.map_or(fits(needs), |proceed| proceed & fits(needs))),
                carried: [vec![needs], next.fixed.clone(), next.written(vectors)].concat(),
                collected: Vec::new(),
            }
        });
        let (fixed, vectors) = last[1..].split_at(first.fixed.len());
        Outcome {
            fixed: fixed.to_vec(),
            vectors: vectors.to_vec(),
            needs: last[0],
            fits: fits(last[0]),
        }
    }

    /// The room that the loop needs. It is not run for that if it `is_steady`.
    fn measured(&self, first: Dims, is_steady: Element) -> Dims {
        let is_open = Tensor::scalar(!is_steady, DType::Bool);
        let (rooms, _) = repeat(
            SymInt::MAX_SIZE.into(),
            Some(is_open),
            &[Tensor::from_sizes(first)],
            |_, needs| {
                let rooms = (needs[0] * GROWTH).clamp(FIRST_ROOM, None).counts("a size");
                let Outcome { needs, fits, .. } = self.sweep(rooms);
                Trip {
                    proceed: Some(!fits),
                    carried: vec![needs],
                    collected: Vec::new(),
                }
            },
        );
        rooms[0].counts("a size")
    }
}
