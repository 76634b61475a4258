//! Rearranges constant weights at compile time into the order in which kernels read them.

use opsmith_runtime::engine::pages::Arena;
use opsmith_runtime::{DType, Result, Tensor};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::back::schedule::access::{address, invert, separate};
use crate::back::schedule::{Buffer, Buffers, Place, estimate};
use crate::back::threads::in_parallel;
use crate::loops::interpret::Interpreter;
use crate::loops::{Dims, Element, Kind, Load, Number, TensorId, Variable};

/// A constant that a loop nest reads at `outer offset + inner offset`.
pub(super) struct Strided {
    pub data: Tensor,
    /// For each point of the outer variables, and of the inner ones.
    pub offsets: [Vec<i64>; 2],
}

impl Strided {
    /// `None` unless `load` reads a constant at fixed places, with the two groups independent.
    pub(super) fn new(
        buffers: &Buffers,
        load: Load,
        outer: &[Variable],
        inner: &[Variable],
    ) -> Option<Self> {
        let Place::Constant(data) = &buffers[load.tensor].place else {
            return None;
        };
        let uses = load.element().uses();
        let is_static = Dims::of_extents(&[outer, inner].concat())
            .as_constants()
            .is_some();
        (is_static && uses.symbols.is_empty() && uses.loads.len() == 1).then_some(())?;
        let (outer_part, inner_part) = separate(address(buffers, load), outer, inner)?;
        let interpreter = Interpreter::default();
        let offsets = [
            interpreter.tabulate(outer, outer_part),
            interpreter.tabulate(inner, inner_part),
        ];
        Some(Self {
            data: data.clone(),
            offsets,
        })
    }

    /// Fills `into`, `width` apart, with a row for each of `bases`: the elements at that plus each
    /// of `offsets`, as f32. Places outside the data read as zero: the kernel guards such loads.
    pub(super) fn read(&self, [bases, offsets]: [&[i64]; 2], into: &mut [f32], width: usize) {
        fn copy(
            [bases, offsets]: [&[i64]; 2],
            into: &mut [f32],
            width: usize,
            at: impl Fn(usize) -> Option<f32>,
        ) {
            for (row, base) in into.chunks_mut(width).zip(bases) {
                let row = &mut row[..offsets.len()];
                for lane in 0..offsets.len() {
                    row[lane] = at((base + offsets[lane]) as usize).unwrap_or(0.0);
                }
            }
        }
        let (dtype, bytes) = (self.data.dtype(), self.data.bytes());
        match self.data.values::<f32>() {
            Ok(values) => copy([bases, offsets], into, width, |place| {
                values.get(place).copied()
            }),
            Err(_) => copy([bases, offsets], into, width, |place| {
                Some(
                    Number::read(dtype, bytes, place)?
                        .cast(dtype, DType::F32)
                        .float() as f32,
                )
            }),
        }
    }
}

/// The load under a factor of a contraction, which may be widened to f32.
pub(super) fn loaded(factor: Element) -> Option<Load> {
    match factor.kind() {
        Kind::Cast(inner) => inner.as_load(),
        _ => factor.as_load(),
    }
}

/// The loops of a contraction that its packed operand moves with.
pub(super) struct Panels<'a> {
    pub batch: &'a [Variable],
    pub column: Variable,
    pub steps: &'a [Variable],
    pub width: i64,
    /// How many neighbours along the last step lie together, as a word of integers does.
    pub group: i64,
}

impl Panels<'_> {
    pub(super) fn variables(&self) -> Vec<Variable> {
        [self.batch, &[self.column], self.steps].concat()
    }

    /// `[batch.., panel, steps.., width]`, for a group of one.
    pub(super) fn shape(&self) -> Dims {
        let panels = [self.column.extent.ceil_div(self.width)];
        Dims::of_extents(self.batch)
            .then(panels)
            .then(Dims::of_extents(self.steps))
            .then([self.width])
    }

    /// The load that replaces the operand once `buffer` holds it.
    pub(super) fn load(&self, dtype: DType, buffer: TensorId) -> Element {
        let (column, steps) = (self.column.index(), Dims::of_variables(self.steps));
        let index = Dims::of_variables(self.batch)
            .then([column / self.width])
            .then(steps.with(-1, steps.at(-1) / self.group))
            .then([column % self.width]);
        let member = (self.group > 1).then(|| steps.at(-1) % self.group);
        Element::load(dtype, buffer, index.then(Vec::from_iter(member)))
    }
}

/// Remembers what it made, so that a weight which is used twice is stored once.
#[derive(Default)]
pub(crate) struct Packer {
    made: FxHashMap<(Load, Vec<Variable>, i64), TensorId>,
    pub(super) narrowed: FxHashMap<(Load, Vec<Variable>, [i64; 2]), Element>,
    packed: FxHashSet<TensorId>,
    arena: Arena,
    /// The constants that some panels hold all of: a variable for each axis, and the load there.
    whole: FxHashMap<TensorId, (Vec<Variable>, Element)>,
}

impl Packer {
    pub(super) fn is_packed(&self, buffer: TensorId) -> bool {
        self.packed.contains(&buffer)
    }

    pub(super) fn has_whole(&self, constant: TensorId) -> bool {
        self.whole.contains_key(&constant)
    }

    /// Remembers that `packed` gives what `load` does, if `variables` visit all of its constant once.
    pub(super) fn note_whole(
        &mut self,
        buffers: &Buffers,
        load: Load,
        variables: &[Variable],
        packed: Element,
    ) {
        let (shape, axes) = (
            buffers[load.tensor].shape,
            buffers[load.tensor].shape.variables(0),
        );
        if let Some(point) = invert(variables, load.index, shape, Dims::of_variables(&axes)) {
            self.whole
                .insert(load.tensor, (axes, packed.substitute(variables, point)));
        }
    }

    /// What `load` reads, from the panels that hold all of its constant.
    pub(super) fn in_whole(&self, load: Load) -> Element {
        let (axes, packed) = &self.whole[&load.tensor];
        packed.substitute(axes, load.index)
    }

    /// A new constant of a static shape, whose bytes are zeros until `fill` changes them.
    pub(super) fn make(
        &mut self,
        buffers: &mut Buffers,
        (dtype, shape): (DType, Dims),
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<TensorId> {
        let sizes: Vec<usize> = shape.into_iter().map(|it| estimate(it) as usize).collect();
        let buffer = buffers.push(Buffer::constant(self.arena.tensor(dtype, &sizes, fill)?));
        self.packed.insert(buffer);
        Ok(buffer)
    }

    /// Packs a constant `factor` into zero-padded panels, and returns the load that replaces it.
    pub(super) fn panels(
        &mut self,
        buffers: &mut Buffers,
        factor: Element,
        panels: &Panels<'_>,
    ) -> Result<Option<Element>> {
        let Some(load) = loaded(factor) else {
            return Ok(None);
        };
        if factor == panels.load(DType::F32, load.tensor)
            && self.is_packed(load.tensor)
            && buffers[load.tensor].shape == panels.shape()
        {
            return Ok(Some(factor));
        }
        let outer = [panels.batch, &[panels.column]].concat();
        let key = (load, panels.variables(), panels.width);
        if let Some(&buffer) = self.made.get(&key) {
            return Ok(Some(panels.load(DType::F32, buffer)));
        }
        let Some(source) = Strided::new(buffers, load, &outer, panels.steps) else {
            return Ok(None);
        };
        let [columns, steps] = &source.offsets;
        let (width, count) = (
            panels.width as usize,
            estimate(panels.column.extent) as usize,
        );
        let groups: Vec<&[i64]> = columns
            .chunks(count)
            .flat_map(|batch| batch.chunks(width))
            .collect();
        let buffer = self.make(buffers, (DType::F32, panels.shape()), |bytes| {
            let panels = bytemuck::cast_slice_mut(bytes).par_chunks_mut(steps.len() * width);
            let fill = |(panel, columns)| source.read([steps, columns], panel, width);
            in_parallel(|| panels.zip(groups).for_each(fill));
        })?;
        source.data.release_pages();
        if load.dtype == DType::F32 {
            self.note_whole(buffers, load, &key.1, panels.load(DType::F32, buffer));
        }
        self.made.insert(key, buffer);
        Ok(Some(panels.load(DType::F32, buffer)))
    }

    /// Stores the constant that `load` reads in the order of `variables`, unless it would grow much.
    pub(super) fn permute(
        &mut self,
        buffers: &mut Buffers,
        load: Load,
        variables: &[Variable],
    ) -> Result<Option<Element>> {
        let (shape, key) = (Dims::of_extents(variables), (load, variables.to_vec(), 0));
        if !self.made.contains_key(&key) {
            let (outer, inner) = variables.split_at(variables.len() - 1);
            let is_modest = shape
                .product()
                .is_at_most(buffers[load.tensor].shape.product() * 2);
            let Some(source) = is_modest
                .then(|| Strided::new(buffers, load, outer, inner))
                .flatten()
            else {
                return Ok(None);
            };
            let size = load.dtype.size();
            let places = source.offsets[0]
                .iter()
                .flat_map(|base| source.offsets[1].iter().map(move |offset| base + offset));
            let buffer = self.make(buffers, (load.dtype, shape), |bytes| {
                for (to, place) in bytes.chunks_mut(size).zip(places) {
                    if let Some(from) = source.data.bytes().chunks(size).nth(place as usize) {
                        to.copy_from_slice(from);
                    }
                }
            })?;
            self.made.insert(key.clone(), buffer);
        }
        Ok(Some(Element::load(
            load.dtype,
            self.made[&key],
            Dims::of_variables(variables),
        )))
    }
}
