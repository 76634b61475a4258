//! The ways to define a tensor. Each records one node.

use opsmith_runtime::DType;

use super::checks::valid_shape;
use super::recorder::{push, with_variables};
use super::{Tensor, require_same_shape};
use crate::loops::{BinaryOp, Dim, Dims, Element, Fold, Operation, Scatter, refuse};

pub(crate) fn constant(data: opsmith_runtime::Tensor) -> Tensor {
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
    push(Operation::Map { axes, value }, &[(value.dtype(), shape)])[0]
}

pub(crate) fn full(shape: impl Into<Dims>, value: impl Into<Element>, dtype: DType) -> Tensor {
    map(shape, |_| value.into().to(dtype))
}

fn record_fold<const N: usize>(
    shape: Dims,
    steps: Dims,
    initial: impl FnOnce(Dims) -> [Element; N],
    update: impl FnOnce(Dims, Dims, [Element; N]) -> [Element; N],
) -> Fold {
    let (shape, steps) = (valid_shape(shape), valid_shape(steps));
    let (axes, (initial, (steps, update))) = with_variables(shape, |index| {
        let initial = initial(index);
        let running = std::array::from_fn(|position| {
            Element::accumulator(initial[position].dtype(), position)
        });
        (
            initial,
            with_variables(steps, |step| update(index, step, running)),
        )
    });
    let update = (update.iter().zip(initial))
        .map(|(next, first)| next.to(first.dtype()))
        .collect();
    Fold {
        axes,
        steps,
        initial: initial.to_vec(),
        update,
    }
}

fn push_fold<const N: usize>(
    fold: Fold,
    shape: Dims,
    operation: fn(Fold) -> Operation,
) -> [Tensor; N] {
    let types: Vec<_> = fold
        .initial
        .iter()
        .map(|first| (first.dtype(), shape))
        .collect();
    let results = push(operation(fold), &types);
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
    let fold = record_fold(shape.into(), steps.into(), initial, update);
    let shape = Dims::of_extents(&fold.axes);
    if Dims::of_extents(&fold.steps).then(shape).product().is(0) {
        return std::array::from_fn(|position| {
            map(shape, |index| {
                fold.initial[position].substitute(&fold.axes, index)
            })
        });
    }
    push_fold(fold, shape, Operation::Reduce)
}

/// As [`fold`], but keeps every step: the results' shape is `shape` followed by `steps`.
fn scan<const N: usize>(
    shape: impl Into<Dims>,
    steps: impl Into<Dims>,
    initial: impl FnOnce(Dims) -> [Element; N],
    update: impl FnOnce(Dims, Dims, [Element; N]) -> [Element; N],
) -> [Tensor; N] {
    let fold = record_fold(shape.into(), steps.into(), initial, update);
    let shape = Dims::of_extents(&fold.axes).then(Dims::of_extents(&fold.steps));
    if shape.product().is(0) {
        return std::array::from_fn(|position| full(shape, 0, fold.initial[position].dtype()));
    }
    push_fold(fold, shape, Operation::Scan)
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
    let dtype = term.dtype().opmath();
    let identity = Element::constant(
        dtype,
        op.identity(dtype)
            .expect("a reduction's op can be reordered"),
    );
    let update = |index: Dims, step, [running]: [Element; 1]| {
        [Element::binary(
            op,
            running,
            term.substitute(&variables, index.then(step)).to(dtype),
        )]
    };
    fold(shape, steps, |_| [identity], update)[0]
}

/// Joins tensors of one dtype and rank along `dim`.
pub(crate) fn concat(parts: &[Tensor], dim: impl Dim) -> Tensor {
    let Some(&first) = parts.first().filter(|first| first.rank() > 0) else {
        refuse!("expected at least one tensor, of rank 1 or more");
    };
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

    fn record_scatter(
        self,
        domain: Dims,
        unique: bool,
        write: impl FnOnce(Dims, Element) -> (Element, Dims, Element),
    ) -> Self {
        let (shape, old) = (valid_shape(domain), Element::accumulator(self.dtype(), 0));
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
        let scatter = Scatter {
            base: self.id(),
            domain,
            condition,
            index,
            value,
            unique,
        };
        push(Operation::Scatter(scatter), &[(self.dtype(), self.shape())])[0]
    }
}
