//! Packs the constants that a weight is decoded from, each in the width that it has.

use opsmith_runtime::{DType, Result};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::order::is_constant;
use super::pack::{Packer, Panels, Strided};
use crate::back::schedule::quantised::{byte_range, is_byte};
use crate::back::schedule::{Buffers, estimate, mentions};
use crate::back::threads::in_parallel;
use crate::loops::{Atom, BinaryOp, Dims, Element, Load, Rewriter, SymInt, Variable};

/// The loads of `value` that move with one of `columns`, without the tables that they index.
pub(crate) fn column_loads(value: Element, columns: &[Variable]) -> Vec<Load> {
    let moves =
        |load: &Load| !load.is_lookup() && columns.iter().any(|&it| mentions(load.element(), it));
    value.uses().loads.into_iter().filter(moves).collect()
}

/// Whether all that `value` takes from `columns` is in constants, which can be packed.
pub(super) fn is_packable(buffers: &Buffers, value: Element, columns: &[Variable]) -> bool {
    let loads = column_loads(value, columns);
    let is_fixed = |load: &Load| {
        let uses = load.element().uses();
        is_constant(buffers, load)
            && load.dtype != DType::Bool
            && uses.symbols.is_empty()
            && uses
                .variables
                .iter()
                .all(|it| it.extent.as_constant().is_some())
    };
    let unknown = |load: Load| (loads.contains(&load)).then(|| Element::accumulator(load.dtype, 0));
    let rest = value.map_loads(unknown);
    loads.iter().all(is_fixed) && columns.iter().all(|&column| !mentions(rest, column))
}

/// `load` with `step` counted in the blocks along which it stays the same, that count, and its value.
fn coarsened(load: Load, step: Variable) -> (Load, Variable, SymInt) {
    let in_blocks = |atom: Atom| {
        let Atom::FloorDiv(_, size) = atom else {
            return None;
        };
        let size = size.as_constant()?;
        let block = Variable {
            extent: step.extent.ceil_div(size),
            ..step
        };
        let coarse = (load.element()).substitute(&[step], [block.index() * size].into());
        let again = coarse.substitute(&[block], [step.index() / size].into());
        (again == load.element()).then_some((coarse.as_load()?, block, step.index() / size))
    };
    let found = load
        .element()
        .uses()
        .atoms
        .into_iter()
        .filter_map(in_blocks);
    (found.min_by_key(|it| estimate(it.1.extent))).unwrap_or((load, step, step.index()))
}

impl Packer {
    /// `value`, which [`is_packable`], as it is read from panels.
    pub(super) fn narrow(
        &mut self,
        buffers: &mut Buffers,
        value: Element,
        panels: &Panels<'_>,
    ) -> Result<Element> {
        let mut packed = FxHashMap::default();
        for load in column_loads(value, &[panels.column]) {
            let key = (load, panels.variables(), [panels.width, panels.group]);
            if !self.narrowed.contains_key(&key) {
                let made = self.narrow_load(buffers, load, panels)?;
                self.narrowed.insert(key.clone(), made);
            }
            packed.insert(load, self.narrowed[&key]);
        }
        let mut rewriter = Rewriter::new();
        for (load, made) in packed {
            rewriter = rewriter.with_element(load.element(), made);
        }
        Ok(rewriter.element(value))
    }

    fn narrow_load(
        &mut self,
        buffers: &mut Buffers,
        original: Load,
        panels: &Panels<'_>,
    ) -> Result<Element> {
        let used = |variable: &Variable| mentions(original.element(), *variable);
        let batch: Vec<Variable> = panels.batch.iter().copied().filter(used).collect();
        let (mut load, mut steps, mut places) = (original, Vec::new(), Vec::new());
        for step in panels.steps.iter().copied().filter(used) {
            let (coarse, block, place) = coarsened(load, step);
            load = coarse;
            steps.push(block);
            places.push(place);
        }
        let outer = [&batch[..], &[panels.column]].concat();
        let source = Strided::new(buffers, load, &outer, &steps)
            .or_else(|| Strided::new(buffers, load, &[&outer[..], &steps].concat(), &[]))
            .expect("a packable load reads a constant at fixed places");

        let is_deep = steps.last().is_some() && steps.last() == panels.steps.last();
        let depth = steps.last().map_or(1, |step| estimate(step.extent));
        let group = if is_deep { panels.group } else { 1 };
        // Four-bit values share a byte with those of the next word.
        let least = (is_deep && is_byte(load.dtype) && depth % (2 * group) == 0)
            .then(|| byte_range(&source.data))
            .and_then(|(low, high)| (high - low.min(0) < 16).then_some(low.min(0)));
        let unit = if least.is_some() { 2 * group } else { group };
        let (column, runs) = (panels.column, &steps[..steps.len().saturating_sub(1)]);
        let (before, last) = (
            Dims::of_extents(runs),
            steps.last().map_or(0.into(), |it| it.index()),
        );
        let shape = (Dims::of_extents(&batch).then([column.extent.ceil_div(panels.width)]))
            .then(before)
            .then([(depth + unit - 1) / unit, panels.width, group]);
        let dtype = least.map_or(load.dtype, |_| DType::U8);
        let sizes = [
            estimate(column.extent),
            estimate(before.product()),
            depth,
            panels.width,
            group,
        ];
        let buffer = self.make(buffers, (dtype, shape), |bytes| {
            fill(bytes, &source, sizes.map(|size| size as usize), least);
        })?;
        source.data.release_pages();

        let index = (Dims::of_variables(&batch).then([column.index() / panels.width]))
            .then(Dims::of_variables(runs))
            .then([last / unit, column.index() % panels.width, last % group]);
        let stored = Element::load(dtype, buffer, index);
        let value = least.map_or(stored, |least| {
            let shift = Element::from(last / group % 2 * 4);
            (Element::binary(BinaryOp::ShiftRight, stored, shift) & 15).to(load.dtype) + least
        });
        self.note_whole(buffers, load, &[outer, steps.clone()].concat(), value);
        Ok(value.substitute(&steps, places.into()))
    }
}

/// Copies `source` into the zeros of `all`: as nibbles above `least`, if that is given.
fn fill(all: &mut [u8], source: &Strided, sizes: [usize; 5], least: Option<i64>) {
    let [columns, runs, depth, width, group] = sizes;
    let (size, bytes) = (source.data.dtype().size(), source.data.bytes());
    let unit = if least.is_some() { 2 * group } else { group };
    let (words, panels) = (depth.div_ceil(unit), columns.div_ceil(width));
    let [outer, inner] = &source.offsets;
    let place = |column: usize, step: usize| match inner.len() == runs * depth {
        true => outer[column] + inner[step],
        false => outer[column * runs * depth + step] + inner[0],
    };
    let length = (runs * words * width * group * size).max(1);
    let fill_panel = |(panel, to): (usize, &mut [u8])| {
        for step in 0..runs * depth {
            let (run, at) = (step / depth, step % depth);
            let start = (run * words + at / unit) * width * group + at % group;
            let shift = at / group % 2 * 4;
            for lane in 0..width {
                // A ragged panel repeats its last column: a zero might be no index of a table.
                let column = (panel % panels * width + lane).min(columns - 1);
                let from = place(panel / panels * columns + column, step) as usize;
                // The kernel guards what lies outside the data.
                let Some(from) = from
                    .checked_mul(size)
                    .and_then(|at| bytes.get(at..)?.get(..size))
                else {
                    continue;
                };
                let to = &mut to[(start + lane * group) * size..][..size];
                match (least, from) {
                    (Some(least), _) => to[0] |= from[0].wrapping_sub(least as u8) << shift,
                    (None, &[byte]) => to[0] = byte,
                    (None, _) => to.copy_from_slice(from),
                }
            }
        }
    };
    in_parallel(|| all.par_chunks_mut(length).enumerate().for_each(fill_panel));
}
