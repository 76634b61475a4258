//! Conditions on sizes and data: decided now where possible, else checked in the compiled code.

use opsmith_runtime::DType;

use super::recorder::{Broadcasting, push, with};
use crate::loops::{Dims, Element, Operation, SymInt, refuse};

/// Refuses the model if `condition` is false now, and fails the call if it is false then.
///
/// Inside a closure it covers every index of the loop nest, whatever guards surround the use.
pub(crate) fn require(condition: impl Into<Element>, message: impl Into<String>) {
    let condition = condition.into().to(DType::Bool);
    if condition.as_bool() == Some(true) {
        return;
    }
    let uses = condition.uses();
    assert!(!uses.accumulator, "a check cannot depend on an accumulator");
    let mut domain = with(|recorder| recorder.variables.clone());
    if domain.iter().any(|variable| variable.extent.is(0)) {
        return;
    }
    // An axis that may be empty stays, because nothing is checked when it is.
    domain.retain(|variable| uses.variables.contains(variable) || !variable.extent.is_at_least(1));
    if domain.is_empty() {
        if condition.as_bool() == Some(false) && with(|recorder| recorder.scopes.len() == 1) {
            refuse!("{}", message.into());
        }
        let is_known = with(|recorder| {
            recorder
                .scopes
                .iter()
                .any(|scope| scope.checked.contains(&condition))
                || !recorder.scope().checked.insert(condition)
        });
        if is_known {
            return;
        }
    }
    push(
        Operation::Check {
            domain,
            condition,
            message: message.into(),
        },
        &[],
    );
}

/// Requires two sizes to be equal, and returns the simpler. `what` names them: "inner sizes".
pub(crate) fn require_equal(a: impl Into<SymInt>, b: impl Into<SymInt>, what: &str) -> SymInt {
    let (a, b) = (a.into(), b.into());
    if a != b {
        let message = format!("{what} {a} and {b} differ");
        if a.as_constant().is_some() && b.as_constant().is_some() {
            refuse!("{message}");
        }
        require(a.equals(b), message);
    }
    if b.as_constant().is_some() { b } else { a }
}

/// As [`require_equal`], for whole shapes. `what` names the tensors: "input and target".
pub(crate) fn require_same_shape(a: Dims, b: Dims, what: &str) -> Dims {
    if a == b {
        return a;
    }
    if a.len() != b.len() {
        refuse!("{what} have the shapes {a} and {b}, of different ranks");
    }
    let what = format!("{what} have the shapes {a} and {b}, whose sizes");
    a.into_iter()
        .zip(b)
        .map(|(a, b)| require_equal(a, b, &what))
        .collect()
}

/// A size that may depend on tensors' contents, but on no index. The caller vouches for its range.
pub(crate) fn extent(value: impl Into<Element>, min: i64, max: i64) -> SymInt {
    let value = value.into().to(DType::I64).resolved();
    if let Some(size) = value.as_index().filter(|_| value.uses().loads.is_empty()) {
        return size;
    }
    let known = with(|recorder| {
        recorder
            .scopes
            .iter()
            .find_map(|scope| scope.extents.get(&value).copied())
    });
    let symbol = known.unwrap_or_else(|| {
        let symbol = with(|recorder| recorder.symbol(min, max));
        push(Operation::Extent { symbol, value }, &[]);
        with(|recorder| recorder.scope().extents.insert(value, symbol));
        symbol
    });
    symbol.into()
}

/// Makes `shape` fit to be a tensor's: free of loads, never negative, and short.
pub(super) fn valid_shape(shape: Dims) -> Dims {
    let valid = |size: SymInt| match size.as_constant() {
        Some(0..=SymInt::MAX_SIZE) => size,
        Some(_) => refuse!("the shape {shape} has a size that is negative or too large"),
        None => {
            let size = size.abridged();
            let value = Element::from(size).resolved();
            if !size.is_at_least(0) {
                require(
                    value.at_least(0),
                    format!("a size of the shape {shape} is negative"),
                );
            }
            if !value.uses().loads.is_empty() {
                require(
                    value.at_most(SymInt::MAX_SIZE),
                    "a size that the data gives is too large",
                );
            }
            extent(value, 0, SymInt::MAX_SIZE).abridged()
        }
    };
    let shape: Dims = shape.into_iter().map(valid).collect();
    if shape
        .product()
        .as_constant()
        .is_some_and(|count| count > SymInt::MAX_SIZE)
    {
        refuse!("a tensor of shape {shape} has too many elements");
    }
    shape
}

/// Whether a dynamic `size` can turn out to be 1 and then broadcast.
pub(super) fn may_broadcast(size: SymInt) -> bool {
    size.as_constant().is_none()
        && !size.is_at_least(2)
        && with(|recorder| recorder.broadcasting == Broadcasting::Dynamic)
}

/// Requires that `size` broadcasts to `target`.
pub(super) fn require_broadcasts(size: SymInt, target: SymInt, what: &str) {
    if size != target && may_broadcast(size) {
        require(
            size.equals(target) | size.equals(1),
            format!("{what} {size} and {target} differ"),
        );
    } else if !size.is(1) {
        require_equal(size, target, what);
    }
}

/// The shape that all of `shapes` broadcast to.
pub(crate) fn broadcast_shapes(shapes: impl IntoIterator<Item = Dims>) -> Dims {
    shapes
        .into_iter()
        .reduce(broadcast_pair)
        .unwrap_or_else(Dims::scalar)
}

fn broadcast_pair(first: Dims, second: Dims) -> Dims {
    if first == second {
        return first;
    }
    let what = format!("the shapes {first} and {second} do not broadcast: sizes");
    let rank = first.len().max(second.len());
    let padded = |shape: Dims| Dims::from(vec![1; rank - shape.len()]).then(shape);
    let size = |(a, b): (SymInt, SymInt)| match (may_broadcast(a), may_broadcast(b)) {
        _ if a == b || b.is(1) => a,
        _ if a.is(1) => b,
        _ if a.max(0) == b.max(0) => a.broadcast(b),
        (false, false) => require_equal(a, b, &what),
        (true, true) => {
            require(
                a.equals(b) | a.equals(1) | b.equals(1),
                format!("{what} {a} and {b} differ"),
            );
            a.broadcast(b)
        }
        (flexible, _) => {
            let (size, target) = if flexible { (a, b) } else { (b, a) };
            require_broadcasts(size, target, &what);
            target
        }
    };
    padded(first)
        .into_iter()
        .zip(padded(second))
        .map(size)
        .collect()
}

impl Element {
    /// This value as an index below `size`. The call fails if it is not one.
    pub(crate) fn checked(self, size: impl Into<SymInt>) -> SymInt {
        let (index, size) = (self.integer_index(), size.into());
        require(
            index.within(size),
            format!("an index is out of range for a dimension of size {size}"),
        );
        index.to_index()
    }

    /// As [`checked`](Self::checked), where a negative index counts from the end.
    pub(crate) fn checked_from_either_end(self, size: impl Into<SymInt>) -> SymInt {
        let (index, size) = (self.integer_index(), size.into());
        index.less(0).select(index + size, index).checked(size)
    }

    fn integer_index(self) -> Self {
        if self.dtype().is_inexact() {
            refuse!("an index must be an integer, found {}", self.dtype());
        }
        self.to(DType::I64)
    }
}
