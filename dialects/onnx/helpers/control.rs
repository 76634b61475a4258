//! If, Loop and Scan: in the compiled code where they can be, and else unrolled.

use std::cell::Cell;

use super::{sequences, shapes};
use crate::front::passes::onnx::prelude::*;
use crate::loops::raise;

/// The most trips that one loop is unrolled to.
const MAX_TRIPS: i64 = 4096;
/// A loop of no more trips is unrolled rather than left to grow what it carries.
const FEW_TRIPS: i64 = 32;

fn tensors(operands: &[Operand]) -> Vec<Tensor> {
    operands.iter().map(Operand::tensor).collect()
}

fn operands(tensors: impl IntoIterator<Item = Tensor>) -> Vec<Operand> {
    tensors.into_iter().map(Operand::Tensor).collect()
}

/// A graph's one output.
pub(crate) fn only(outputs: Vec<Operand>) -> Tensor {
    match &outputs[..] {
        [output] => output.tensor(),
        _ => refuse!("its graph must have one output, found {}", outputs.len()),
    }
}

fn known_truth(condition: Tensor) -> Option<bool> {
    condition.known_number().map(|number| number != 0.0)
}

pub(crate) fn choose(condition: Tensor, then: Graph, otherwise: Graph) -> Vec<Operand> {
    let known = known_truth(condition.scalar_of("cond"));
    let is_taken = known.unwrap_or_else(|| decide(aten::bool_tensor(condition)));
    if is_taken { then } else { otherwise }.run(&[])
}

pub(crate) struct Loop {
    pub body: Graph,
    pub limit: Option<Tensor>,
    pub condition: Option<Tensor>,
    pub initial: Vec<Operand>,
    /// How many outputs it has: the carried ones, then those that are stacked over all trips.
    pub outputs: usize,
}

impl Loop {
    pub(crate) fn run(&self) -> Vec<Operand> {
        let few = || attempt(|| self.unrolled(FEW_TRIPS, false)).ok().flatten();
        (attempt(|| self.rolled()).ok().or_else(few))
            .map_or_else(|| attempt(|| self.growing()), Ok)
            .unwrap_or_else(|error| {
                self.unrolled(MAX_TRIPS, true)
                    .unwrap_or_else(|| raise(error))
            })
    }

    /// The most trips that it may take.
    fn count(&self) -> SymInt {
        let mut limit = (self.limit).map_or_else(
            || Tensor::scalar(SymInt::MAX_SIZE, DType::I64),
            |limit| limit.scalar_of("M"),
        );
        if let Some(condition) = self.condition.filter(|&one| known_truth(one) != Some(true)) {
            limit = condition.scalar_of("cond").choose(limit, 0);
        }
        limit.sizes("M")[0].clamp(0, SymInt::MAX_SIZE)
    }

    /// Whether to go on, the carried values and the scan outputs.
    fn trip(&self, counter: SymInt, carried: Vec<Operand>) -> (Tensor, Vec<Operand>, Vec<Tensor>) {
        // A trip runs only if the condition holds.
        let mut inputs = operands([
            Tensor::scalar(counter, DType::I64),
            Tensor::scalar(true, DType::Bool),
        ]);
        inputs.extend(carried);
        let outputs = self.body.run(&inputs);
        let Some((carried, scanned)) =
            (outputs.get(1..)).and_then(|rest| rest.split_at_checked(self.initial.len()))
        else {
            refuse!("its body has too few outputs");
        };
        (
            outputs[0].tensor().scalar_of("the condition"),
            carried.to_vec(),
            tensors(scanned),
        )
    }

    /// For a loop over tensors that keep their shapes.
    fn rolled(&self) -> Vec<Operand> {
        let limit = self.count();
        let (mut initial, needs_count) = (tensors(&self.initial), Cell::new(false));
        initial.push(Tensor::scalar(0, DType::I64));
        let sweep = |count, may_stop: bool| {
            repeat(count, None, &initial, |counter, mut carried| {
                carried.pop();
                let (proceed, carried, mut collected) = self.trip(counter, operands(carried));
                let proceed =
                    Some(proceed).filter(|&one| may_stop && known_truth(one) != Some(true));
                if proceed.is_some() && !collected.is_empty() {
                    needs_count.set(true);
                    collected.clear();
                }
                let mut carried = tensors(&carried);
                if carried
                    .iter()
                    .zip(&initial)
                    .any(|(a, b)| a.shape() != b.shape())
                {
                    refuse!("a tensor that the loop carries changes its shape");
                }
                carried.push(Tensor::scalar(counter + 1, DType::I64));
                Trip {
                    proceed,
                    carried,
                    collected,
                }
            })
        };
        let (mut last, mut scanned) = sweep(limit, true);
        let trips = last.pop();
        // The scan outputs need their length first, so a loop that may stop early runs again.
        if let Some(trips) = trips.filter(|_| needs_count.get()) {
            scanned = sweep(trips.count("the number of trips"), false).1;
        }
        operands(last.into_iter().chain(scanned))
    }

    fn growing(&self) -> Vec<Operand> {
        let (mut initial, kept) = (self.initial.clone(), self.initial.len());
        initial.resize(
            self.outputs.max(kept),
            Operand::Sequence(Sequence::default()),
        );
        let mut last = repeat_growing(self.count(), &initial, &|counter, mut carried| {
            let lists = carried.split_off(kept);
            let (proceed, mut next, scanned) = self.trip(counter, carried);
            if scanned.len() < lists.len() {
                refuse!("its body has too few outputs");
            }
            let longer =
                |(list, item): (Operand, Tensor)| sequences::insert(list.sequence(), None, item);
            next.extend(
                lists
                    .into_iter()
                    .zip(scanned)
                    .map(longer)
                    .map(Operand::Sequence),
            );
            (
                Some(proceed).filter(|&one| known_truth(one) != Some(true)),
                next,
            )
        });
        for list in &mut last[kept..] {
            *list = Operand::Tensor(sequences::stacked(&list.clone().sequence().packed()));
        }
        last
    }

    /// `None` if only the data tells when it ends, or that is after `most` trips.
    /// If it `insists`, it asks for the inputs that would tell.
    fn unrolled(&self, most: i64, insists: bool) -> Option<Vec<Operand>> {
        let known = |tensor: Tensor| match insists {
            true => attempt(|| tensor.to(DType::I64).constant("M or cond")).ok(),
            false => tensor.to(DType::I64).known_sizes()?.first()?.as_constant(),
        };
        let limit = self.limit.map_or(Some(i64::MAX), known)?;
        let mut proceeds = self.condition.map_or(Some(1), known)? != 0;
        let (mut carried, mut trips) = (self.initial.clone(), Vec::new());
        for counter in 0..limit {
            if !proceeds {
                break;
            }
            (counter < most).then_some(())?;
            let (proceed, next, scanned) = self.trip(counter.into(), carried);
            proceeds = counter + 1 < limit && known(proceed)? != 0;
            carried = next;
            trips.push(scanned);
        }
        // With no trip, nothing tells the shapes of the scan outputs.
        (!trips.is_empty() || self.outputs <= carried.len()).then_some(())?;
        let stacked = |output: usize| {
            aten::stack(trips.iter().map(|trip| trip[output]).collect::<Vec<_>>(), 0)
        };
        carried.extend(operands(
            (0..trips.first().map_or(0, Vec::len)).map(stacked),
        ));
        Some(carried)
    }
}

/// The attributes that give the axes and the directions of Scan's inputs, or of its outputs.
type Layout = [Option<Vec<i64>>; 2];

fn layout_of(layout: &Layout, position: usize) -> [i64; 2] {
    layout.each_ref().map(|list| match list {
        None => 0,
        Some(list) => {
            *(list.get(position)).unwrap_or_else(|| refuse!("the list {list:?} is too short"))
        }
    })
}

pub(crate) fn scan(
    body: Graph,
    all: &[Tensor],
    scanned: i64,
    inputs: Layout,
    outputs: Layout,
) -> Vec<Tensor> {
    let Some(states) = usize::try_from(scanned)
        .ok()
        .filter(|&count| count > 0)
        .and_then(|count| all.len().checked_sub(count))
    else {
        refuse!(
            "`num_scan_inputs` is {scanned}, but there are {} inputs",
            all.len()
        );
    };
    let time_first = |(position, &x): (usize, &Tensor)| {
        let [axis, direction] = layout_of(&inputs, position);
        let x = aten::movedim_int(x, axis, 0);
        if direction != 0 {
            aten::flip(x, [0])
        } else {
            x
        }
    };
    let sequences: Vec<Tensor> = all[states..].iter().enumerate().map(time_first).collect();
    let count = sequences[0].size(0);
    for sequence in &sequences {
        require(
            sequence.size(0).equals(count),
            "the scan inputs differ in length",
        );
    }
    let (mut last, collected) = repeat(count, None, &all[..states], |now, carried| {
        let items = sequences.iter().map(|sequence| sequence.select(0, now));
        let mut carried = tensors(&body.run(&operands(carried.into_iter().chain(items))));
        let collected = carried.split_off(states.min(carried.len()));
        Trip {
            proceed: None,
            carried,
            collected,
        }
    });
    last.extend(collected.into_iter().enumerate().map(|(position, x)| {
        let [axis, direction] = layout_of(&outputs, position);
        aten::movedim_int(
            if direction != 0 {
                aten::flip(x, [0])
            } else {
                x
            },
            0,
            axis,
        )
    }));
    last
}

/// Scan of opset 8, whose operands have a batch, and then the time. Each sample may be cut short.
pub(crate) fn scan_batch(
    body: Graph,
    all: &[Tensor],
    scanned: i64,
    lengths: Option<Tensor>,
    directions: Option<Vec<i64>>,
) -> Vec<Tensor> {
    let states = all.len().saturating_sub(scanned as usize);
    let Some(&last) = all.last() else {
        refuse!("it has no input");
    };
    let (_, collected) = repeat(last.size(0), None, &[], |sample, _| {
        let length = lengths.map_or(last.size(1), |all| {
            all.select(0, sample).count("sequence_lens")
        });
        let own = |(position, x): (usize, &Tensor)| match position < states {
            true => x.select(0, sample),
            false => x.select(0, sample).narrow(0, 0, length),
        };
        let own: Vec<Tensor> = all.iter().enumerate().map(own).collect();
        let mut collected = scan(body, &own, scanned, [None, directions], [None, None]);
        for x in collected.iter_mut().skip(states) {
            let whole = shapes::padded(*x, &[0], [0.into(), last.size(1) - length].into(), 0);
            *x = whole.reshape(x.shape().with(0, last.size(1)));
        }
        Trip {
            proceed: None,
            carried: Vec::new(),
            collected,
        }
    });
    collected
}
