//! Run-time checks, with as few branches as will do.
//!
//! Those of the inputs' sizes are made together, before any tensor is computed. In text for other
//! compilers a check of data only notes its status, where clamping the indices keeps the rest safe.

use opsmith_runtime::{DType, Result};
use rustc_hash::FxHashSet;

use super::super::is_from_data;
use super::Writer;
use crate::back::mlir::scalar::Value;
use crate::loops::{Dims, Element, Graph, Node, Operation, SymInt, Uses};

/// In the reference pipeline up to this many stay where they are, and so keep their order.
const MAX_APART: usize = 8;

/// The extents and checks that the inputs' sizes alone decide, and then the other nodes.
fn of_sizes_first(nodes: &[Node]) -> (Vec<&Node>, Vec<&Node>) {
    let mut late = FxHashSet::default();
    nodes.iter().partition(|node| {
        let is_early = || {
            let uses = Uses::of(node.operation.elements());
            uses.loads.is_empty() && !uses.symbols.iter().any(|symbol| late.contains(symbol))
        };
        match &node.operation {
            Operation::Check { domain, .. } => domain.is_empty() && is_early(),
            Operation::Extent { .. } if is_early() => true,
            Operation::Extent { symbol, .. } => {
                late.insert(*symbol);
                false
            }
            _ => false,
        }
    })
}

/// `index`, kept inside `shape` wherever it comes from data.
pub(super) fn clamped(index: Dims, shape: Dims) -> Dims {
    let safe = |(index, size): (SymInt, SymInt)| match is_from_data(index) {
        true => index.clamp(0, size - 1),
        false => index,
    };
    index.into_iter().zip(shape).map(safe).collect()
}

/// Whether the function ends, and stays in bounds, on any data once its indices are [`clamped`].
pub(super) fn can_go_on(graph: &Graph) -> bool {
    let has_room = |tensor| {
        graph.tensors[tensor]
            .shape
            .iter()
            .all(|it| it.is_at_least(1))
    };
    graph.all_nodes().into_iter().all(|node| {
        let loads = Uses::of(node.operation.elements()).loads;
        (loads
            .into_iter()
            .filter(|it| it.index.into_iter().any(is_from_data)))
        .all(|load| has_room(load.tensor))
            && match &node.operation {
                Operation::Extent { .. } | Operation::Loop(_) => {
                    let is_open =
                        matches!(&node.operation, Operation::Loop(it) if it.proceed.is_some());
                    !is_open && !node.operation.elements().into_iter().any(is_from_data)
                }
                Operation::Scatter(scatter) => {
                    !scatter.index.into_iter().any(is_from_data) || has_room(scatter.base)
                }
                _ => true,
            }
    })
}

impl Writer<'_> {
    /// Fails with `status` unless `condition` `holds`.
    pub(super) fn check(&mut self, condition: Element, holds: Value, status: Value) {
        if self.tensors.clamps && self.frames.len() == 1 && is_from_data(condition) {
            let success = self.code.integer(DType::I32, 0);
            let status = self.code.select(holds, success, status);
            self.deferred = Some(self.first_failure(status));
        } else {
            self.require(holds, status);
        }
    }

    /// The status of a check that has failed already, or else `status`.
    pub(super) fn first_failure(&mut self, status: Value) -> Value {
        let Some(earlier) = self.deferred.filter(|_| self.frames.len() == 1) else {
            return status;
        };
        let succeeded = self.is_success(earlier);
        self.code.select(succeeded, status, earlier)
    }

    /// Prints the nodes of the function's own region.
    pub(super) fn body(&mut self, nodes: &[Node]) -> Result<()> {
        let (early, rest) = of_sizes_first(nodes);
        let is_check = |node: &&&Node| matches!(node.operation, Operation::Check { .. });
        let apart = if self.calls_out { MAX_APART } else { 1 };
        if early.iter().filter(is_check).count() <= apart {
            return self.nodes(nodes);
        }
        // No formula traps, so those after a check that fails can be computed all the same.
        let mut checks = Vec::new();
        for node in early {
            match &node.operation {
                Operation::Check {
                    condition, message, ..
                } => {
                    let holds = self.code.element(*condition, &mut self.tensors);
                    checks.push((holds, self.messages.status(node.origin.describe(message))));
                }
                _ => self.node(node)?,
            }
        }
        let mut first_failure = self.code.integer(DType::I32, 0);
        for (holds, status) in checks.into_iter().rev() {
            let status = self.code.integer(DType::I32, status.into());
            first_failure = self.code.select(holds, first_failure, status);
        }
        let succeeded = self.is_success(first_failure);
        self.require(succeeded, first_failure);
        rest.into_iter().try_for_each(|node| self.node(node))
    }
}
