//! Branches and loops that run in the compiled code.

use opsmith_runtime::DType;

use super::complex::{join, split, which_are_complex};
use super::recorder::{Finally, Scope, push, with};
use super::{Tensor, extent, map, require_same_shape};
use crate::loops::{Dims, Element, Loop, Operation, Region, SymInt, Symbol, refuse};

/// Runs `body` with `scope` open for its nodes.
fn inside<T>(scope: &mut Scope, body: impl FnOnce() -> T) -> T {
    with(|recorder| recorder.scopes.push(std::mem::take(scope)));
    let _close = Finally(|| *scope = with(|recorder| recorder.scopes.pop()).unwrap_or_default());
    body()
}

fn region(scope: Scope, results: &[Tensor]) -> Region {
    Region {
        nodes: scope.nodes,
        results: results.iter().map(|tensor| tensor.id()).collect(),
    }
}

fn types(tensors: &[Tensor]) -> Vec<(DType, Dims)> {
    tensors
        .iter()
        .map(|tensor| (tensor.dtype(), tensor.shape()))
        .collect()
}

/// The tensors of `then` or of `otherwise`. Their dtypes and ranks must agree; sizes may differ.
pub(crate) fn branch(
    condition: Element,
    then: impl FnOnce() -> Vec<Tensor>,
    otherwise: impl FnOnce() -> Vec<Tensor>,
) -> Vec<Tensor> {
    try_branch(condition, then, otherwise).unwrap_or_else(|| {
        refuse!("a branch gives a tensor whose size depends on data computed inside the branch")
    })
}

/// As [`branch`], but `None` if a size depends on data that is computed inside a side.
pub(crate) fn try_branch(
    condition: Element,
    then: impl FnOnce() -> Vec<Tensor>,
    otherwise: impl FnOnce() -> Vec<Tensor>,
) -> Option<Vec<Tensor>> {
    let condition = condition.to(DType::Bool).resolved();
    if let Some(known) = condition.as_bool() {
        return Some(if known { then() } else { otherwise() });
    }
    let mut scopes = [Scope::default(), Scope::default()];
    let (first, second) = (
        inside(&mut scopes[0], then),
        inside(&mut scopes[1], otherwise),
    );
    let describe = |tensors: &[Tensor]| {
        tensors
            .iter()
            .map(|tensor| (tensor.dtype(), tensor.rank()))
            .collect::<Vec<_>>()
    };
    if describe(&first) != describe(&second) {
        refuse!(
            "the branches give the dtypes and ranks {:?} and {:?}",
            describe(&first),
            describe(&second)
        );
    }
    let is_complex = which_are_complex(&first);
    let (first, second) = (split(&first), split(&second));
    let is_local = |symbol: &Symbol| {
        scopes
            .iter()
            .any(|scope| scope.extents.values().any(|local| local == symbol))
    };
    let sizes = first
        .iter()
        .chain(&second)
        .flat_map(|tensor| tensor.shape());
    let symbols = sizes.flat_map(|size| Element::from(size).uses().symbols);
    if Symbol::with_sources(symbols).iter().any(is_local) {
        return None;
    }
    // Both branches pad to the larger shape, and the real one is cut out afterwards.
    let pairs = || {
        first
            .iter()
            .zip(&second)
            .map(|(a, b)| a.shape().into_iter().zip(b.shape()))
    };
    let shapes: Vec<Dims> = pairs()
        .map(|sizes| sizes.map(|(a, b)| a.max(b)).collect())
        .collect();
    let padded = |(&tensor, &shape): (&Tensor, &Dims)| match tensor.shape() == shape {
        true => tensor,
        false => map(shape, |index| tensor.at_or(index, 0)),
    };
    let close = |mut scope, tensors: &[Tensor]| {
        let results: Vec<Tensor> = inside(&mut scope, || {
            tensors.iter().zip(&shapes).map(padded).collect()
        });
        (region(scope, &results), types(&results))
    };
    let [first_scope, second_scope] = scopes;
    let ((then, types), (otherwise, _)) =
        (close(first_scope, &first), close(second_scope, &second));
    let results = push(
        Operation::If {
            condition,
            then,
            otherwise,
        },
        &types,
    );
    let size = |(a, b): (SymInt, SymInt)| extent(condition.select(a, b), 0, SymInt::MAX_SIZE);
    let results = results
        .into_iter()
        .zip(pairs())
        .map(|(result, sizes)| result.with_shape(sizes.map(size).collect()));
    Some(join(results.collect(), is_complex))
}

/// Runs `body(counter, carried)` `count` times, handing its results to the next trip.
/// They must keep their dtypes and shapes.
pub(crate) fn repeat(
    count: impl Into<SymInt>,
    initial: &[Tensor],
    body: impl FnOnce(SymInt, Vec<Tensor>) -> Vec<Tensor>,
) -> Vec<Tensor> {
    record_loop(count.into(), initial, None, body)
}

/// As [`repeat`], but stops early once `proceed`, or the flag that a trip returns, is false.
pub(crate) fn repeat_while(
    count: impl Into<SymInt>,
    proceed: Element,
    initial: &[Tensor],
    body: impl FnOnce(SymInt, Vec<Tensor>) -> (Element, Vec<Tensor>),
) -> Vec<Tensor> {
    let flag = |value: Element| map(Dims::scalar(), |_| value.to(DType::Bool));
    let initial = [initial, &[flag(proceed)]].concat();
    let mut results = record_loop(
        count.into(),
        &initial,
        Some(initial.len() - 1),
        |counter, mut carried| {
            carried.pop();
            let (proceed, mut next) = body(counter, carried);
            next.push(flag(proceed));
            next
        },
    );
    results.pop();
    results
}

fn record_loop(
    count: SymInt,
    initial: &[Tensor],
    proceed: Option<usize>,
    body: impl FnOnce(SymInt, Vec<Tensor>) -> Vec<Tensor>,
) -> Vec<Tensor> {
    if count.is_at_most(0) {
        return initial.to_vec();
    }
    let last = (count.range().max - 1).min(SymInt::MAX_SIZE.into()) as i64;
    let counter = with(|recorder| recorder.symbol(0, last));
    let is_complex = which_are_complex(initial);
    let proceed = proceed.map(|position| split(&initial[..position]).len());
    let initial = &split(initial);
    let types = types(initial);
    let declare = |&(dtype, shape): &(DType, Dims)| with(|recorder| recorder.declare(dtype, shape));
    let carried: Vec<Tensor> = types.iter().map(declare).collect();
    let mut scope = Scope {
        counter: Some(counter),
        ..Scope::default()
    };
    let next = inside(&mut scope, || {
        let next = split(&body(
            counter.into(),
            join(carried.clone(), is_complex.clone()),
        ));
        if next.len() != carried.len() {
            refuse!(
                "a loop carries {} values, but its body gives {}",
                carried.len(),
                next.len()
            );
        }
        let conform = |(next, before): (Tensor, &Tensor)| {
            if next.dtype() != before.dtype() {
                refuse!(
                    "a value that a loop carries changes from {} to {}",
                    before.dtype(),
                    next.dtype()
                );
            }
            require_same_shape(
                before.shape(),
                next.shape(),
                "a loop's carried tensor and its next value",
            );
            next.with_shape(before.shape())
        };
        next.into_iter()
            .zip(&carried)
            .map(conform)
            .collect::<Vec<_>>()
    });
    let ids = |tensors: &[Tensor]| tensors.iter().map(|tensor| tensor.id()).collect();
    let (initial, carried, body) = (ids(initial), ids(&carried), region(scope, &next));
    let results = push(
        Operation::Loop(Loop {
            counter,
            count,
            initial,
            carried,
            proceed,
            body,
        }),
        &types,
    );
    join(results, is_complex)
}
