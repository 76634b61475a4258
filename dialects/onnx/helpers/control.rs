//! If, Loop, Scan and sequences: in the compiled code where they can be, and else unrolled.

use std::cell::Cell;

use crate::front::passes::onnx::prelude::*;
use crate::loops::raise;

/// The most trips that one loop is unrolled to.
const MAX_TRIPS: i64 = 4096;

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
    let side = |taken| {
        if taken {
            then.run(&[])
        } else {
            otherwise.run(&[])
        }
    };
    match known_truth(condition) {
        Some(taken) => side(taken),
        None => match attempt(|| branch(condition, |taken| tensors(&side(taken)))) {
            Ok(results) => operands(results),
            // Branches that differ in rank can still be compiled for one value of the condition.
            Err(error) => {
                let _ = attempt(|| condition.constant("cond"));
                raise(error)
            }
        },
    }
}

pub(crate) struct Loop {
    pub body: Graph,
    pub limit: Option<Tensor>,
    pub condition: Option<Tensor>,
    pub initial: Vec<Operand>,
}

impl Loop {
    pub(crate) fn run(&self) -> Vec<Operand> {
        attempt(|| self.rolled())
            .unwrap_or_else(|error| self.unrolled().unwrap_or_else(|| raise(error)))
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

    fn rolled(&self) -> Vec<Operand> {
        let mut limit = (self.limit).map_or_else(
            || Tensor::scalar(SymInt::MAX_SIZE, DType::I64),
            |limit| limit.scalar_of("M"),
        );
        if let Some(condition) = self.condition.filter(|&one| known_truth(one) != Some(true)) {
            limit = condition.scalar_of("cond").choose(limit, 0);
        }
        let limit = limit.sizes("M")[0].clamp(0, SymInt::MAX_SIZE);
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

    /// For a loop whose sequences or shapes change. `None` if only the data tells when it ends.
    fn unrolled(&self) -> Option<Vec<Operand>> {
        let known = |tensor: Tensor| attempt(|| tensor.to(DType::I64).constant("M or cond")).ok();
        let limit = self.limit.map_or(Some(i64::MAX), known)?;
        let mut proceeds = self.condition.map_or(Some(1), known)? != 0;
        let (mut carried, mut trips) = (self.initial.clone(), Vec::new());
        for counter in 0..limit {
            if !proceeds {
                break;
            }
            (counter < MAX_TRIPS).then_some(())?;
            let (proceed, next, scanned) = self.trip(counter.into(), carried);
            proceeds = counter + 1 < limit && known(proceed)? != 0;
            carried = next;
            trips.push(scanned);
        }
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

/// A position below `places` in a sequence of `length`; by default the last.
pub(crate) fn place(position: Option<Tensor>, length: usize, places: usize) -> usize {
    let given = position.map_or(places as i64 - 1, |position| position.constant("position"));
    let place = if given < 0 {
        given + length as i64
    } else {
        given
    };
    (usize::try_from(place).ok().filter(|&place| place < places)).unwrap_or_else(|| {
        refuse!("the position {given} is out of range for a sequence of {length}")
    })
}

pub(crate) fn map_sequence(
    body: Graph,
    items: Vec<Tensor>,
    others: &[Operand],
    outputs: usize,
) -> Vec<Operand> {
    let mut results = vec![Vec::new(); outputs];
    for (position, &item) in items.iter().enumerate() {
        let own = |other: &Operand| match other {
            Operand::Sequence(all) if all.len() == items.len() => all[position],
            Operand::Sequence(_) => refuse!("the sequences differ in length"),
            other => other.tensor(),
        };
        let made = body.run(&operands([item].into_iter().chain(others.iter().map(own))));
        (results.iter_mut().zip(made)).for_each(|(result, made)| result.push(made.tensor()));
    }
    results.into_iter().map(Operand::Sequence).collect()
}
