//! Checks of the inputs' sizes, made together before any tensor is computed.

use opsmith_runtime::{DType, Result};
use rustc_hash::FxHashSet;

use super::Writer;
use crate::loops::{Node, Operation, Uses};

/// Up to this many stay where they are. Each ends a block, and every live tensor is handed from
/// block to block, so many checks of many inputs would take the product of the two.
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

impl Writer<'_> {
    /// Prints the nodes of the function's own region.
    pub(super) fn body(&mut self, nodes: &[Node]) -> Result<()> {
        let (early, rest) = of_sizes_first(nodes);
        let is_check = |node: &&&Node| matches!(node.operation, Operation::Check { .. });
        if early.iter().filter(is_check).count() <= MAX_APART {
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
