//! Loops and branches over single elements.
//!
//! Numbers that loops carry make a fold. A tensor that they carry is a draft: it may have one
//! `tensor.insert`, and be read only where that writes. It becomes a scatter when the nest ends.

use melior::ir::operation::OperationLike;
use melior::ir::{BlockLike, RegionLike};
use opsmith_runtime::{Result, bail};

use super::attributes::{Op, key};
use super::generic::{accumulators, record_fold};
use super::reader::{Draft, Held, Reader, Write};
use crate::back::mlir::instance::has_name;
use crate::loops::vocabulary::Tensor;
use crate::loops::{Dims, Element, Fold, Kind, Rewriter, Uses, Variable, check_rank};

/// The old element of each draft is an accumulator, from this position on.
const FIRST_OLD: usize = 1 << 20;

const UNSUPPORTED: &str = "its loops are neither a reduction, a scan nor a scatter";

fn old_element(draft: &Draft, number: usize) -> Element {
    Element::accumulator(draft.base.dtype(), FIRST_OLD + number)
}

fn reads_accumulator(
    elements: impl IntoIterator<Item = Element>,
    is_it: impl Fn(usize) -> bool,
) -> bool {
    let uses = Uses::of(elements).elements;
    (uses.iter()).any(|it| matches!(it.kind(), Kind::Accumulator(position) if is_it(position)))
}

/// Whether the loop around `op` yields just its results.
fn ends_its_block(op: Op<'_>) -> bool {
    let end = op.block().and_then(|block| block.terminator());
    end.is_some_and(|end| end.operands().map(key).eq(op.results().map(key)))
        && op
            .parent_operation()
            .is_some_and(|parent| has_name(parent, "scf.for"))
}

impl Write {
    fn place(&self) -> impl Iterator<Item = Element> + use<> {
        self.index
            .into_iter()
            .map(Element::from)
            .chain([self.condition])
    }
}

impl Reader<'_> {
    /// The number and the depth of a draft that the innermost loop carries, and has yet to write.
    fn current_draft(&self, held: Held) -> Result<(usize, usize)> {
        match held {
            Held::Draft {
                number,
                depth,
                is_written: false,
            } if Some(depth) == self.loops.as_ref().map(Vec::len) => Ok((number, depth)),
            _ => bail!("{UNSUPPORTED}"),
        }
    }

    pub(super) fn read_draft(&mut self, operands: &[Held]) -> Result<Vec<Held>> {
        let (number, _) = self.current_draft(operands[0])?;
        let index = self.index_into(self.nest.drafts[number].base, &operands[1..])?;
        let (draft, place) = (
            &mut self.nest.drafts[number],
            (self.loops.clone().unwrap_or_default(), index),
        );
        if *draft.read.get_or_insert(place.clone()) != place {
            bail!("{UNSUPPORTED}");
        }
        Ok(vec![Held::Scalar(old_element(draft, number))])
    }

    pub(super) fn write_draft(&mut self, operands: &[Held]) -> Result<Vec<Held>> {
        let (number, depth) = self.current_draft(operands[1])?;
        let write = Write {
            index: self.index_into(self.nest.drafts[number].base, &operands[2..])?,
            domain: self.loops.clone().unwrap_or_default(),
            condition: self.reached,
            value: operands[0].scalar()?,
        };
        if self.nest.drafts[number].write.replace(write).is_some() {
            bail!("{UNSUPPORTED}");
        }
        Ok(vec![Held::Draft {
            number,
            depth,
            is_written: true,
        }])
    }

    pub(super) fn element_branch(&mut self, op: Op<'_>, condition: Element) -> Result<Vec<Held>> {
        let had_write: Vec<bool> = self
            .nest
            .drafts
            .iter()
            .map(|it| it.write.is_some())
            .collect();
        let outer = self.loops.replace(self.loops.clone().unwrap_or_default());
        let mut sides = [Vec::new(), Vec::new()];
        for (number, taken) in [condition, !condition].into_iter().enumerate() {
            if op
                .regions()
                .nth(number)
                .is_some_and(|it| it.first_block().is_some())
            {
                sides[number] = self.when(taken, |this| this.region(op, number, &[]))?;
            }
        }
        self.loops = outer;
        let join = |(&then, &otherwise): (&Held, &Held)| match (then, otherwise) {
            _ if then == otherwise => Ok(then),
            (Held::Scalar(then), Held::Scalar(otherwise)) => {
                // Only the first choice of a guard may have loads that are out of bounds.
                let zero = Element::zero(then.dtype());
                let is_safe = otherwise.uses().loads.is_empty();
                let otherwise = if is_safe {
                    otherwise
                } else {
                    (!condition).guard(otherwise, zero)
                };
                Ok(Held::Scalar(condition.guard(then, otherwise)))
            }
            // One side has written it, under that side's condition.
            (
                Held::Draft { number, depth, .. },
                Held::Draft {
                    number: other,
                    depth: own,
                    ..
                },
            ) if (number, depth) == (other, own) && !had_write[number] => Ok(Held::Draft {
                number,
                depth,
                is_written: true,
            }),
            _ => bail!("{UNSUPPORTED}"),
        };
        sides[0].iter().zip(&sides[1]).map(join).collect()
    }

    /// An `scf.for` that only reads and inserts elements.
    pub(super) fn element_loop(&mut self, op: Op<'_>, operands: &[Held]) -> Result<Vec<Held>> {
        let (count, counter) = self.trips(op, operands)?;
        let (outer, mut given) = (self.loops.clone(), operands[3..].to_vec());
        let axes = outer.clone().unwrap_or_default();
        check_rank(axes.len() + 1)?;
        let variable = Variable {
            number: axes.len() as u32,
            extent: count,
        };
        for held in &mut given {
            match *held {
                Held::Tensor(base) if outer.is_none() => {
                    *held = Held::Draft {
                        number: self.nest.drafts.len(),
                        depth: 1,
                        is_written: false,
                    };
                    self.nest.drafts.push(Draft {
                        base,
                        read: None,
                        write: None,
                    });
                }
                Held::Scalar(_) => {}
                other => {
                    let (number, depth) = self.current_draft(other)?;
                    *held = Held::Draft {
                        number,
                        depth: depth + 1,
                        is_written: false,
                    };
                }
            }
        }
        let numbers = |all: &[Held]| -> Vec<Element> {
            all.iter().filter_map(|it| it.scalar().ok()).collect()
        };
        let (initial, is_inner) = (numbers(&given), !self.nest.running.is_empty());
        let goes_on = initial == self.nest.running && ends_its_block(op);
        let is_tangled = reads_accumulator(initial.iter().copied().chain([self.reached]), |_| true);
        if if is_inner { !goes_on } else { is_tangled } {
            bail!("{UNSUPPORTED}");
        }
        self.nest.running = accumulators(&initial);
        self.nest
            .steps
            .extend((!initial.is_empty()).then_some(variable));
        let with_numbers = |all: &[Held], numbers: Vec<Element>| -> Vec<Held> {
            let mut numbers = numbers.into_iter().map(Held::Scalar);
            let replaced = |&old: &Held| {
                old.scalar()
                    .ok()
                    .and_then(|_| numbers.next())
                    .unwrap_or(old)
            };
            all.iter().map(replaced).collect()
        };
        let arguments = [
            vec![counter(variable.index())],
            with_numbers(&given, self.nest.running.clone()),
        ]
        .concat();
        self.loops = Some([&axes[..], &[variable]].concat());
        let mut results = self.region(op, 0, &arguments)?;
        self.loops = outer;
        for (old, new) in given.iter().zip(&mut results) {
            if let Held::Draft { number, depth, .. } = *old {
                let written = |depth| Held::Draft {
                    number,
                    depth,
                    is_written: true,
                };
                if std::mem::replace(new, written(depth - 1)) != written(depth) {
                    bail!("{UNSUPPORTED}");
                }
            }
        }
        if !initial.is_empty() && !is_inner {
            self.nest.running.clear();
            let (steps, update) = (std::mem::take(&mut self.nest.steps), numbers(&results));
            let totals = self.end_fold(Fold {
                axes,
                steps,
                initial,
                update,
            })?;
            results = with_numbers(&results, totals);
        }
        if self.loops.is_none() {
            if self.nest.pending.is_some() {
                bail!("{UNSUPPORTED}");
            }
            let drafts = std::mem::take(&mut self.nest.drafts);
            for held in &mut results {
                if let Held::Draft { number, .. } = *held {
                    *held = Held::Tensor(self.end_draft(&drafts[number], number)?);
                }
            }
        }
        Ok(results)
    }

    /// The accumulators' last values. A write of their values after each step reads those from a scan.
    fn end_fold(&mut self, mut fold: Fold) -> Result<Vec<Element>> {
        if reads_accumulator(fold.update.iter().copied(), |position| {
            position >= fold.initial.len()
        }) {
            bail!("{UNSUPPORTED}");
        }
        // Where the loop is not reached, its loads may be out of bounds.
        let yielded = fold.update.clone();
        let running = accumulators(&fold.initial)
            .into_iter()
            .zip(&mut fold.update);
        running.for_each(|(old, new)| *new = self.reached.guard(*new, old));
        (fold.initial.iter_mut())
            .for_each(|it| *it = self.reached.guard(*it, Element::zero(it.dtype())));
        self.check_steps(&fold)?;
        let (loops, mut scans) = ([&fold.axes[..], &fold.steps].concat(), None);
        let is_running = |position| position < FIRST_OLD;
        for write in self
            .nest
            .drafts
            .iter_mut()
            .filter_map(|it| it.write.as_mut())
        {
            if !reads_accumulator(write.place().chain([write.value]), is_running) {
                continue;
            }
            let position = yielded.iter().position(|&it| it == write.value);
            let is_plain = write.domain == loops && !reads_accumulator(write.place(), is_running);
            let Some(position) = position.filter(|_| is_plain) else {
                bail!("{UNSUPPORTED}");
            };
            let scans = scans.get_or_insert_with(|| record_fold(&fold, true));
            write.value = scans[position].at(Dims::of_variables(&loops));
        }
        let is_used = vec![true; fold.initial.len()];
        Ok(self
            .reduce(fold, &is_used)?
            .into_iter()
            .map(|it| it.0)
            .collect())
    }

    fn end_draft(&mut self, draft: &Draft, number: usize) -> Result<Tensor> {
        let (base, own) = (draft.base, FIRST_OLD + number);
        let is_in_place = |it: &Write| {
            draft
                .read
                .as_ref()
                .is_none_or(|read| *read == (it.domain.clone(), it.index))
        };
        let is_alone = |it: &Write| {
            !reads_accumulator(it.place(), |_| true)
                && !reads_accumulator([it.value], |it| it != own)
        };
        let Some(write) = draft.write.clone().filter(is_in_place).filter(is_alone) else {
            bail!("{UNSUPPORTED}");
        };
        let mut parts: Vec<_> = [write.value].into_iter().chain(write.place()).collect();
        let mut domain = write.domain;
        self.unflattened(&mut domain, &mut parts);
        let as_write = |parts: &[Element]| {
            let index: Dims = parts[1..=base.rank()]
                .iter()
                .map(|it| it.to_index())
                .collect();
            (parts[base.rank() + 1], index, parts[0])
        };
        let (points, (condition, index, value)) = (Dims::of_extents(&domain), as_write(&parts));
        let is_whole = condition.as_bool() == Some(true)
            && !value.uses().accumulator
            && index.flatten(base.shape()) == Dims::of_variables(&domain).flatten(points)
            && points.product() == base.numel();
        if is_whole {
            return Ok(self.map_over(&domain, value).reshaped(base.shape()));
        }
        Ok(base.scatter(points, |point, old| {
            let rewriter = Rewriter::new().with_variables(&domain, point);
            let mut rewriter = rewriter.with_element(old_element(draft, number), old);
            parts.iter_mut().for_each(|it| *it = rewriter.element(*it));
            as_write(&parts)
        }))
    }
}
