//! Whole vectors and shuffles in place of gathers and scatters, where lanes lie a fixed step apart.

use opsmith_runtime::DType;

use super::memory::Memory;
use crate::back::mlir::scalar::{Code, Loader, Name, Type, Value, list};
use crate::back::schedule::Store;
use crate::loops::{Atom, Dims, Element, Load, SymInt, Variable};

impl Code {
    /// The lanes at these positions of `first` followed by `second`.
    fn shuffle(&mut self, [first, second]: [Value; 2], picks: impl Iterator<Item = i64>) -> Value {
        let (ty, picks) = (first.ty, list(picks));
        let operation = format!("vector.shuffle {first}, {second} [{picks}] : {ty}, {ty}");
        self.pure(ty, operation)
    }

    /// `lanes` of the lanes of `value`, from `start`.
    pub(super) fn part(&mut self, value: Value, start: usize, lanes: usize) -> Value {
        let (whole, part) = (value.ty, Type { lanes, ..value.ty });
        let operation = match lanes {
            1 => format!("vector.extract {value}[{start}] : {part} from {whole}"),
            _ => format!(
                "vector.shuffle {value}, {value} [{}] : {whole}, {whole}",
                list(start..start + lanes)
            ),
        };
        self.pure(part, operation)
    }

    /// Stores the first `count` lanes of `value` in whole parts. A masked store is far slower on
    /// some cores.
    pub(super) fn write_first(&mut self, value: Value, count: usize, pointer: Name) {
        let (mut start, count) = (0, count.min(value.ty.lanes));
        while start < count {
            let lanes = 1 << (count - start).ilog2();
            let (part, place) = (
                self.part(value, start, lanes),
                self.advance_by(pointer, start as i64, value.ty.dtype),
            );
            self.write(part, place);
            start += lanes;
        }
    }

    /// Exchanges the odd runs of `run` lanes in the first vector with the even ones in the second.
    pub(super) fn exchanged(&mut self, pair: [Value; 2], run: i64) -> [Value; 2] {
        let lanes = pair[0].ty.lanes as i64;
        [0, run].map(|ahead| {
            let pick = |lane: i64| (lane & !run | ahead) + (lane & run).signum() * lanes;
            self.shuffle(pair, (0..lanes).map(pick))
        })
    }

    /// The columns of a square whose rows are `vectors`.
    pub(super) fn transpose(&mut self, mut vectors: Vec<Value>) -> Vec<Value> {
        // Each round swaps the blocks beside the diagonal, which halve in size.
        for run in (0..vectors.len().ilog2()).rev().map(|round| 1 << round) {
            for first in (0..vectors.len()).filter(|first| first & run == 0) {
                let pair = [vectors[first], vectors[first + run]];
                [vectors[first], vectors[first + run]] = self.exchanged(pair, run as i64);
            }
        }
        vectors
    }

    /// The first lane of each of `vectors`, then the second of each, and so on.
    fn interleave(&mut self, mut vectors: Vec<Value>) -> Vec<Value> {
        let (lanes, half) = (vectors[0].ty.lanes as i64, vectors.len() / 2);
        for _ in 0..vectors.len().ilog2() {
            let zipped = |position: usize| {
                let pair = [0, half].map(|offset| vectors[position / 2 + offset]);
                let start = position as i64 % 2 * lanes / 2;
                self.shuffle(pair, (0..lanes).map(|it| start + it / 2 + it % 2 * lanes))
            };
            vectors = (0..vectors.len()).map(zipped).collect();
        }
        vectors
    }
}

impl Memory {
    /// The lane, the step between lanes and the position of the first, if the step is a constant.
    fn progression(&self, index: Dims) -> Option<(Variable, i64, SymInt)> {
        let lane = self.lane?;
        let step = index[0].split(Atom::Variable(lane)).0.as_constant()?;
        let first = index[0] - lane.index() * step;
        let uses = Element::from(first).uses();
        // Other values that differ by lane, such as a fold's, enter an address only as data.
        let is_data = |atom: &Atom| matches!(atom, Atom::Data(_));
        (!uses.variables.contains(&lane) && !uses.atoms.iter().any(is_data))
            .then_some((lane, step, first))
    }

    /// Loads backwards or a few elements apart, and nothing beyond the first and the last of them.
    pub(super) fn load_spaced(&mut self, code: &mut Code, load: Load) -> Option<Value> {
        let (lane, step, first) = self.progression(load.index)?;
        // Few CPUs can mask the loads of narrow elements.
        let may_load = load.dtype.size() >= 4 || (code.mask.is_none() && load.dtype != DType::Bool);
        (matches!(step, -1 | 2..=4) && may_load).then_some(())?;
        let lanes = code.index(lane.index(), self).ty.lanes as i64;
        (lanes > 1).then_some(())?;
        let last = (step - 1) * (lanes - 1);
        let starts: Vec<i64> = match step {
            -1 => vec![1 - lanes],
            _ => (0..step).map(|piece| (piece * lanes).min(last)).collect(),
        };
        let (mask, mut found) = (code.mask, None);
        for start in starts {
            code.mask = mask.map(|mask| {
                let off = code.integer(mask.ty, 0);
                let owner = |at: i64| if at % step == 0 { at / step } else { lanes };
                code.shuffle([mask, off], (start..start + lanes).map(owner))
            });
            let index = [first + start + lane.index()].into();
            let piece = self.load(code, Load { index, ..load });
            let pick = |lane: i64| match lane * step - start {
                place if (0..lanes).contains(&place) => lanes + place,
                _ => lane,
            };
            found = Some(code.shuffle([found.unwrap_or(piece), piece], (0..lanes).map(pick)));
        }
        code.mask = mask;
        found
    }

    /// The stores that, with the first of `stores`, fill a span of memory, in the order of that.
    fn span(&self, stores: &[Store]) -> Option<Vec<usize>> {
        let (_, step, _) = self.progression(stores[0].index)?;
        (step > 1 && step.count_ones() == 1 && stores[0].value.dtype().size() >= 4).then_some(())?;
        let member = |offset: i64| {
            stores.iter().position(|store| {
                store.buffer == stores[0].buffer
                    && store.condition.as_bool() == Some(true)
                    && store.index[0] == stores[0].index[0] + offset
            })
        };
        (0..step).map(member).collect()
    }

    /// Runs `stores`, with those that interleave as whole vectors.
    pub(super) fn store_all(&mut self, code: &mut Code, stores: &[Store]) {
        let mut rest = stores.to_vec();
        while let Some(&store) = rest.first() {
            let lanes = (self.lane).map_or(1, |lane| code.index(lane.index(), self).ty.lanes);
            let Some(span) = self.span(&rest).filter(|_| lanes > 1) else {
                self.store(code, rest.remove(0));
                continue;
            };
            let (lane, _, first) = self.progression(store.index).expect("it has a span");
            let mut vector = |&member: &usize| {
                let value = code.element(rest[member].value, self);
                code.splat(value, lanes)
            };
            let values = span.iter().map(&mut vector).collect();
            let mask = code.mask;
            let masks = mask.map(|mask| code.interleave(vec![mask; span.len()]));
            for (position, value) in code.interleave(values).into_iter().enumerate() {
                code.mask = masks.as_ref().map(|masks| masks[position]);
                let index = [first + position * lanes + lane.index()].into();
                self.put(
                    code,
                    value,
                    Load {
                        index,
                        ..store.target()
                    },
                );
            }
            code.mask = mask;
            let kept = (0..rest.len()).filter(|member| !span.contains(member));
            rest = kept.map(|member| rest[member]).collect();
        }
    }
}
