//! Loads and scatters: views and slices where the index is that regular, and lookups elsewhere.

use opsmith_runtime::DType;

use super::elements::common_shape;
use super::writer::{Nest, Part, Writer};
use crate::ir::{TensorKind, Type};
use crate::loops::{
    Atom, BinaryOp, Dims, Element, Kind, Load, Rewriter, Scatter, SymInt, Variable,
};
use crate::ops::{OpId, aten};

/// Evenly spaced positions along one axis.
struct Slice {
    start: SymInt,
    step: i64,
    /// The variables that count through them, outermost first.
    digits: Vec<Variable>,
}

impl Slice {
    /// The positions that `index` takes, if they are a slice of `size`.
    fn of(index: SymInt, size: SymInt, is_guarded: bool) -> Option<Self> {
        let uses = Element::from(index).uses();
        (uses.loads.is_empty() && !uses.accumulator).then_some(())?;
        (!is_guarded || index.is_within(size)).then_some(())?;
        let mut open: Vec<Variable> = uses.variables.into_iter().collect();
        let slope = |it: &Variable| index.split(Atom::Variable(*it)).0;
        let step = (open.iter().filter_map(|it| slope(it).as_constant())).min();
        let step = step.unwrap_or(1).max(1);
        let (mut start, mut digits, mut stride) = (index, Vec::new(), SymInt::from(step));
        while !open.is_empty() {
            let digit = open.remove(open.iter().position(|it| slope(it) == stride)?);
            start = start - digit.index() * stride;
            stride = stride * digit.extent;
            digits.insert(0, digit);
        }
        let is_fixed = Element::from(start).uses().variables.is_empty();
        is_fixed.then_some(Self {
            start,
            step,
            digits,
        })
    }

    fn length(&self) -> SymInt {
        Dims::of_extents(&self.digits).product()
    }

    fn is_all_of(&self, size: SymInt) -> bool {
        self.start.is(0) && self.step == 1 && self.length() == size
    }
}

/// A slice for each axis, and all their digits, if no variable is in two.
fn slices(index: Dims, shape: Dims, is_guarded: bool) -> Option<(Vec<Slice>, Vec<Variable>)> {
    let slices = (index.into_iter().zip(shape)).map(|(at, size)| Slice::of(at, size, is_guarded));
    let slices: Vec<Slice> = slices.collect::<Option<_>>()?;
    let digits: Vec<Variable> = slices.iter().flat_map(|it| it.digits.clone()).collect();
    let is_repeated = (0..digits.len()).any(|at| digits[..at].contains(&digits[at]));
    (!is_repeated).then_some((slices, digits))
}

impl Writer<'_, '_> {
    pub(super) fn load(&mut self, nest: &mut Nest, load: Load) -> Option<Part> {
        let source = self.tensor(load.tensor)?;
        let (count, position) = (source.shape.product(), load.index.flatten(source.shape));
        let whole = Slice::of(position, count, nest.is_guarded).filter(|it| it.is_all_of(count));
        if let Some(whole) = whole {
            return self.arranged(nest, source, &whole.digits);
        }
        if let Some((slices, digits)) = slices(load.index, source.shape, nest.is_guarded) {
            let cut = |part, (axis, slice)| self.sliced(part, axis, slice);
            let part = slices.iter().enumerate().try_fold(source, cut)?;
            return self.arranged(nest, part, &digits);
        }
        let mut positions = Vec::new();
        for (index, size) in load.index.into_iter().zip(source.shape) {
            let index = if nest.is_guarded {
                index.clamp(0, size - 1)
            } else {
                index
            };
            positions.push(self.element(nest, index.into())?);
        }
        let values: Vec<_> = positions.iter().map(|part| part.value).collect();
        let list = (self.replay.builder).list(Type::unknown_tensor(TensorKind::Value), &values);
        let (operands, shape) = ([source.value, list], common_shape(&positions));
        self.op(aten::INDEX_TENSOR_HACKED_TWIN, &operands, load.dtype, shape)
    }

    /// `part`, whose elements `digits` count through, as a part of `nest`.
    pub(super) fn arranged(
        &mut self,
        nest: &Nest,
        part: Part,
        digits: &[Variable],
    ) -> Option<Part> {
        let place = |it: &Variable| digits.iter().position(|digit| digit == it);
        let order: Vec<usize> = nest.loops.iter().filter_map(place).collect();
        let mut part = part;
        if !order.is_sorted() {
            part = self.reshaped(part, Dims::of_extents(digits))?;
            let shape = order.iter().map(|&axis| part.shape[axis]).collect();
            let operands = [part.value, self.list(order)?];
            part = self.op(aten::PERMUTE, &operands, part.dtype, shape)?;
        }
        match part.shape.is_empty() {
            true => Some(part),
            false => self.reshaped(part, nest.shape_along(digits)),
        }
    }

    /// An op that takes `tensors` and then a slice of `axis`.
    fn along(
        &mut self,
        id: OpId,
        tensors: &[Part],
        axis: usize,
        slice: &Slice,
        shape: Dims,
    ) -> Option<Part> {
        let end = (slice.start + (slice.length() - 1) * slice.step + 1).max(slice.start);
        let mut operands: Vec<_> = tensors.iter().map(|part| part.value).collect();
        operands.extend(self.numbers([axis.into(), slice.start, end, slice.step.into()])?);
        self.op(id, &operands, tensors[0].dtype, shape)
    }

    fn sliced(&mut self, part: Part, axis: usize, slice: &Slice) -> Option<Part> {
        if slice.is_all_of(part.shape[axis]) {
            return Some(part);
        }
        let shape = part.shape.with(axis, slice.length());
        self.along(aten::SLICE_TENSOR, &[part], axis, slice, shape)
    }

    /// `base` with the elements of `new` in `slices` of the axes from `axis` on.
    fn inserted(&mut self, base: Part, new: Part, slices: &[Slice], axis: usize) -> Option<Part> {
        let Some(slice) = slices.get(axis) else {
            return self.reshaped(new, base.shape);
        };
        let old = self.sliced(base, axis, slice)?;
        let new = self.inserted(old, new, slices, axis + 1)?;
        match slice.is_all_of(base.shape[axis]) {
            true => Some(new),
            false => self.along(aten::SLICE_SCATTER, &[base, new], axis, slice, base.shape),
        }
    }

    /// `base` with the elements of `new` at `index`, whose variables are the axes of `new`.
    pub(super) fn overwritten(&mut self, base: Part, index: Dims, new: Part) -> Option<Part> {
        self.inserted(base, new, &slices(index, base.shape, false)?.0, 0)
    }

    pub(super) fn scatter(&mut self, scatter: &Scatter) -> Option<Part> {
        let base = self.tensor(scatter.base)?;
        let old = Element::accumulator(base.dtype, 0);
        let (digits, mut value) = (slices(scatter.index, base.shape, false), scatter.value);
        let is_mentioned = |digits: &Vec<Variable>| {
            (scatter.domain.iter()).all(|it| it.extent.is(1) || digits.contains(it))
        };
        let digits = digits.map(|(_, digits)| digits).filter(is_mentioned);
        if scatter.unique || digits.is_some() {
            let first = Element::load(base.dtype, scatter.base, scatter.index);
            value = Rewriter::new().with_element(old, first).element(value);
        }
        if let Some(digits) = digits.filter(|_| scatter.condition.as_bool() == Some(true)) {
            let new = self.spread(&mut Nest::new(&digits), value)?;
            return self.overwritten(base, scatter.index, new);
        }
        let (op, term) = match value.kind() {
            _ if !value.uses().accumulator => (None, value),
            Kind::Binary(op, running, term) if running == old && !term.uses().accumulator => {
                (Some(op), term)
            }
            _ => return None,
        };
        // A point that writes nothing writes to one more element, which is then cut off.
        let (count, zero) = (base.shape.product(), Element::zero(base.dtype));
        let mut flat = self.reshaped(base, [count])?;
        if scatter.condition.as_bool() != Some(true) {
            let spare = self.spread(&mut Nest::new(&Dims::from([1]).variables(0)), zero)?;
            flat = self.joined(&[flat, spare], 0)?;
        }
        let position = (scatter.condition).guard(scatter.index.flatten(base.shape), count);
        let (nest, points) = (
            &mut Nest::new(&scatter.domain),
            Dims::of_extents(&scatter.domain),
        );
        let [positions, terms] = [position.to(DType::I64), scatter.condition.guard(term, zero)]
            .map(|it| {
                let part = self.spread(nest, it)?;
                self.reshaped(part, [points.product()])
            });
        let written = self.put(op, [flat, positions?, terms?])?;
        let kept = Slice::of(Dims::from([count]).variables(0)[0].index(), count, false)?;
        let written = self.sliced(written, 0, &kept)?;
        self.reshaped(written, base.shape)
    }

    /// Writes terms at positions of a flat tensor, or combines them with what is there by `op`.
    fn put(&mut self, op: Option<BinaryOp>, parts: [Part; 3]) -> Option<Part> {
        let (builder, [flat, positions, terms]) =
            (&mut self.replay.builder, parts.map(|it| it.value));
        let reduction = match op {
            None | Some(BinaryOp::Add) => None,
            Some(BinaryOp::Multiply) => Some("prod"),
            Some(BinaryOp::Max) => Some("amax"),
            Some(BinaryOp::Min) => Some("amin"),
            Some(_) => return None,
        };
        let (id, operands) = match reduction {
            Some(name) => {
                let operands = vec![flat, builder.int(0), positions, terms, builder.string(name)];
                (aten::SCATTER_REDUCE_TWO, operands)
            }
            None => {
                let list = builder.list(Type::unknown_tensor(TensorKind::Value), &[positions]);
                let operands = vec![flat, list, terms, builder.bool(op.is_some())];
                (aten::INDEX_PUT_HACKED_TWIN, operands)
            }
        };
        self.op(id, &operands, parts[0].dtype, parts[0].shape)
    }
}
