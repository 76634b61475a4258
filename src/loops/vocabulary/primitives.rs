//! The ways to define a tensor. Each records one node.

use opsmith_runtime::DType;

use super::checks::valid_shape;
use super::complex::join;
use super::recorder::{push, with_variables};
use super::{Tensor, require_same_shape};
use crate::loops::{
    BinaryOp, Dim, Dims, Element, Fold, Kind, Operation, Rewriter, Scatter, Summand, refuse,
};

pub(crate) fn constant(data: opsmith_runtime::Tensor) -> Tensor {
    if data.dtype().is_complex() {
        return constant(data.into_parts()).paired();
    }
    let types = [(data.dtype(), data.shape().into())];
    push(Operation::Constant(data), &types)[0]
}

/// The tensor whose element at each index is `element(index)`, with that expression's dtype.
pub(crate) fn map(shape: impl Into<Dims>, element: impl FnOnce(Dims) -> Element) -> Tensor {
    let shape = valid_shape(shape.into());
    let (axes, mut value) = with_variables(shape, element);
    if shape.product().is(0) {
        value = Element::zero(value.dtype());
    }
    let part = |value: Element| {
        let axes = axes.clone();
        push(Operation::Map { axes, value }, &[(value.dtype(), shape)])[0]
    };
    match value.kind() {
        Kind::Complex(real, imaginary) => Tensor::complex(part(real), part(imaginary)),
        _ => part(value),
    }
}

pub(crate) fn full(shape: impl Into<Dims>, value: impl Into<Element>, dtype: DType) -> Tensor {
    map(shape, |_| value.into().to(dtype))
}

/// A fold of real numbers, and which of the caller's accumulators are complex and so take two.
fn record_fold<const N: usize>(
    shape: Dims,
    steps: Dims,
    initial: impl FnOnce(Dims) -> [Element; N],
    update: impl FnOnce(Dims, Dims, [Element; N]) -> [Element; N],
) -> (Fold, [bool; N]) {
    let (shape, steps) = (valid_shape(shape), valid_shape(steps));
    let (axes, (initial, (steps, update))) = with_variables(shape, |index| {
        let (initial, mut taken) = (initial(index), 0);
        let running = initial.map(|first| {
            taken += first.parts().len();
            accumulator(first.dtype(), taken - first.parts().len())
        });
        (
            initial,
            with_variables(steps, |step| update(index, step, running)),
        )
    });
    let update = (update.iter().zip(initial))
        .flat_map(|(next, first)| next.to(first.dtype()).parts())
        .collect();
    let fold = Fold {
        axes,
        steps,
        initial: initial.into_iter().flat_map(Element::parts).collect(),
        update,
    };
    (fold, initial.map(|first| first.dtype().is_complex()))
}

/// The accumulator at `position`. A complex one takes the next position too.
fn accumulator(dtype: DType, position: usize) -> Element {
    let part = |offset: usize| Element::accumulator(dtype.part(), position + offset);
    match dtype.is_complex() {
        true => Element::complex(part(0), part(1)),
        false => part(0),
    }
}

fn push_fold(fold: Fold, shape: Dims, operation: fn(Fold) -> Operation) -> Vec<Tensor> {
    let types: Vec<_> = fold
        .initial
        .iter()
        .map(|first| (first.dtype(), shape))
        .collect();
    push(operation(fold), &types)
}

fn joined<const N: usize>(parts: Vec<Tensor>, is_complex: [bool; N]) -> [Tensor; N] {
    let results = join(parts, is_complex);
    std::array::from_fn(|position| results[position])
}

/// For each index of `shape`, the accumulators after `update(index, step, accumulators)` ran on
/// every index of `steps` in order. They keep the dtypes that `initial(index)` gives them.
///
/// An update of the form `accumulator + term` (or `*`, `minimum`, `maximum`, `&`, `|`) may be
/// reordered. Any other runs in order, and is vectorised only across `shape`.
pub(crate) fn fold<const N: usize>(
    shape: impl Into<Dims>,
    steps: impl Into<Dims>,
    initial: impl FnOnce(Dims) -> [Element; N],
    update: impl FnOnce(Dims, Dims, [Element; N]) -> [Element; N],
) -> [Tensor; N] {
    let (fold, is_complex) = record_fold(shape.into(), steps.into(), initial, update);
    let shape = Dims::of_extents(&fold.axes);
    if Dims::of_extents(&fold.steps).then(shape).product().is(0) {
        let part = |first: &Element| map(shape, |index| first.substitute(&fold.axes, index));
        return joined(fold.initial.iter().map(part).collect(), is_complex);
    }
    joined(push_fold(fold, shape, Operation::Reduce), is_complex)
}

/// As [`fold`], but keeps every step: the results' shape is `shape` followed by `steps`.
pub(crate) fn scan<const N: usize>(
    shape: impl Into<Dims>,
    steps: impl Into<Dims>,
    initial: impl FnOnce(Dims) -> [Element; N],
    update: impl FnOnce(Dims, Dims, [Element; N]) -> [Element; N],
) -> [Tensor; N] {
    let (fold, is_complex) = record_fold(shape.into(), steps.into(), initial, update);
    let shape = Dims::of_extents(&fold.axes).then(Dims::of_extents(&fold.steps));
    if shape.product().is(0) {
        let part = |first: &Element| full(shape, 0, first.dtype());
        return joined(fold.initial.iter().map(part).collect(), is_complex);
    }
    joined(push_fold(fold, shape, Operation::Scan), is_complex)
}

/// A [`scan`] along `dim` of `shape`. `update` gets the whole index.
pub(crate) fn scan_along<const N: usize>(
    shape: Dims,
    dim: impl Dim,
    initial: [Element; N],
    update: impl FnOnce(Dims, [Element; N]) -> [Element; N],
) -> [Tensor; N] {
    let axis = dim.axis(shape.len());
    let whole = |outer: Dims, step: Dims| outer.inserted(axis, step[0]).head(shape.len());
    let results = scan(
        shape.without(axis),
        [shape.size(axis)],
        |_| initial,
        |outer, step, running| update(whole(outer, step), running),
    );
    if axis + 1 == shape.len() {
        return results;
    }
    results.map(|result| {
        map(shape, |index| {
            result.at(index.without(axis).then([index.at(axis)]))
        })
    })
}

/// For each index of `shape`, `term(index, step)` combined by `op` over `steps`, in any order.
/// 16-bit floats accumulate in f32, and come back as f32.
///
/// A sum whose term is the product of two loads is a contraction, and gets the register-tile kernel.
pub(crate) fn reduce(
    op: BinaryOp,
    shape: impl Into<Dims>,
    steps: impl Into<Dims>,
    term: impl FnOnce(Dims, Dims) -> Element,
) -> Tensor {
    let (shape, steps) = (valid_shape(shape.into()), valid_shape(steps.into()));
    let (variables, term) = with_variables(shape.then(steps), |all| {
        term(all.head(shape.len()), all.tail(steps.len()))
    });
    let combined = |term: Element| {
        let dtype = term.dtype().opmath();
        let identity = op.identity(dtype.part());
        let identity =
            Element::constant(dtype, identity.expect("a reduction's op can be reordered"));
        let update = |index: Dims, step, [running]: [Element; 1]| {
            let term = term.substitute(&variables, index.then(step));
            [Element::binary(op, running, term.to(dtype))]
        };
        fold(shape, steps, |_| [identity], update)[0]
    };
    if op != BinaryOp::Add || !term.dtype().is_complex() {
        return combined(term);
    }
    // A complex contraction is four real ones.
    let part = |term: Element| match term.kind() {
        Kind::Binary(sign @ (BinaryOp::Add | BinaryOp::Subtract), first, second)
            if Summand::of(first).and(Summand::of(second)).is_some() =>
        {
            let (first, second) = (combined(first), combined(second));
            map(shape, |index| {
                Element::binary(sign, first.at(index), second.at(index))
            })
        }
        _ => combined(term),
    };
    Tensor::complex(part(term.real()), part(term.imaginary()))
}

/// Joins tensors of one dtype and rank along `dim`.
pub(crate) fn concat(parts: &[Tensor], dim: impl Dim) -> Tensor {
    let Some(&first) = parts.first().filter(|first| first.rank() > 0) else {
        refuse!("expected at least one tensor, of rank 1 or more");
    };
    if first.dtype().is_complex() {
        let [real, imaginary] = [Tensor::real, Tensor::imaginary]
            .map(|part| concat(&parts.iter().copied().map(part).collect::<Vec<_>>(), dim));
        return Tensor::complex(real, imaginary);
    }
    let axis = first.axis(dim);
    let mut shape = first.shape().with(axis, 0);
    for part in parts {
        assert_eq!(part.dtype(), first.dtype(), "the caller promotes the parts");
        if part.rank() != first.rank() {
            refuse!(
                "tensors of ranks {} and {} cannot be joined",
                first.rank(),
                part.rank()
            );
        }
        shape = require_same_shape(shape, part.shape().with(axis, 0), "joined tensors");
    }
    let shape = valid_shape(
        shape.with(
            axis,
            parts
                .iter()
                .map(|part| part.size(axis))
                .sum::<super::SymInt>(),
        ),
    );
    let kept: Vec<Tensor> = parts
        .iter()
        .copied()
        .filter(|part| !part.size(axis).is(0))
        .collect();
    match kept[..] {
        _ if shape.product().is(0) => full(shape, 0, first.dtype()),
        [only] => only,
        _ => {
            let parts = kept
                .iter()
                .map(|part| part.with_shape(shape.with(axis, part.size(axis))).id())
                .collect();
            push(Operation::Concat { axis, parts }, &[(first.dtype(), shape)])[0]
        }
    }
}

impl Tensor {
    /// A copy in which each point of `domain`, in order, writes one element.
    ///
    /// `write(point, old)` gives `(condition, index, value)`, where `old` stands for the element
    /// being replaced. Where the condition is false, nothing is loaded for the other two.
    pub(crate) fn scatter(
        self,
        domain: impl Into<Dims>,
        write: impl FnOnce(Dims, Element) -> (Element, Dims, Element),
    ) -> Self {
        self.record_scatter(domain.into(), false, write)
    }

    /// A copy with `value` at `index(point)` for each of its points. No index may occur twice.
    pub(crate) fn overwritten(self, value: Tensor, index: impl FnOnce(Dims) -> Dims) -> Self {
        self.record_scatter(value.shape(), true, |point, _| {
            (true.into(), index(point), value.at(point))
        })
    }

    /// A copy in which the block of `shape` at `corner` holds `value(point, old)`.
    pub(crate) fn updated(
        self,
        corner: Dims,
        shape: Dims,
        value: impl FnOnce(Dims, Element) -> Element,
    ) -> Self {
        self.record_scatter(shape, true, |point, old| {
            let index = point.into_iter().zip(corner).map(|(at, start)| at + start);
            (true.into(), index.collect(), value(point, old))
        })
    }

    fn record_scatter(
        self,
        domain: Dims,
        unique: bool,
        write: impl FnOnce(Dims, Element) -> (Element, Dims, Element),
    ) -> Self {
        let (shape, old) = (valid_shape(domain), accumulator(self.dtype(), 0));
        let (domain, (condition, index, value)) = with_variables(shape, |point| write(point, old));
        assert_eq!(
            index.len(),
            self.rank(),
            "a scatter's index has the tensor's rank"
        );
        if shape.product().is(0) || self.numel().is(0) {
            return self;
        }
        let (condition, value) = (condition.to(DType::Bool), value.to(self.dtype()));
        let part = |base: Self, value: Element| {
            let scatter = Scatter {
                base: base.id(),
                domain: domain.clone(),
                condition,
                index,
                value,
                unique,
            };
            push(Operation::Scatter(scatter), &[(base.dtype(), base.shape())])[0]
        };
        let Kind::Complex(real, imaginary) = value.kind() else {
            return part(self, value);
        };
        if real.uses().elements.contains(&old.imaginary())
            || imaginary.uses().elements.contains(&old.real())
        {
            refuse!("complex numbers can be scattered and added, but not multiplied in");
        }
        let mut as_own = Rewriter::new().with_element(old.imaginary(), old.real());
        Self::complex(
            part(self.real(), real),
            part(self.imaginary(), as_own.element(imaginary)),
        )
    }
}
