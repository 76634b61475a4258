//! What an entry recorded, as the few ops that every back end of torch-mlir starts from.
//!
//! Each step of an expression becomes an op on whole tensors, a load a view or a lookup, a sum of
//! products a matrix product, and whatever runs in order a `prim.Loop`.

mod elements;
mod folds;
mod loads;
mod writer;

use self::writer::{Nest, Part, Writer};
use super::replay::{Replay, Support, support, tensors_in};
use crate::ir::{self, Attribute, Structural, TensorKind, Type};
use crate::loops::vocabulary::Value;
use crate::loops::{
    BinaryOp, Element, Graph, Kind, Loop, Node, Operation, Region, SymInt, Variable,
};
use crate::ops::{Call, aten};

/// Adds ops for the nodes that `call` recorded in `graph`. `replay` learns each result that they give.
pub(super) fn add(replay: &mut Replay, graph: &Graph, call: &Call) -> Option<()> {
    is_real(call).then_some(())?;
    let mut writer = Writer::new(replay, graph);
    writer.entry(call)?;
    writer.publish(&call.results);
    Some(())
}

fn is_real(call: &Call) -> bool {
    let tensors = [&call.operands, &call.results].map(|values| tensors_in(values));
    !tensors.iter().flatten().any(|it| it.dtype().is_complex())
}

impl Writer<'_, '_> {
    /// An op that the entry called stays that op, if the back end takes it or the user wants it.
    fn entry(&mut self, call: &Call) -> Option<()> {
        let (nodes, span) = (&self.graph.nodes, call.span.clone()?);
        let mut next = span.start;
        for (inner, own) in (call.inner.iter()).filter_map(|it| Some((it, it.span.clone()?))) {
            self.nodes(&nodes[next..own.start])?;
            if self.whole(inner).is_none() {
                self.entry(inner)?;
            }
            next = own.end;
        }
        self.nodes(&nodes[next..span.end])
    }

    fn whole(&mut self, call: &Call) -> Option<()> {
        let is_kept = self.replay.options.keeps(call.op);
        // As a tensor, a Python number would promote in another way.
        let has_number =
            (tensors_in(&call.operands).iter()).any(|it| it.wrapped_number().is_some());
        let is_wanted = is_kept || support(call) == Support::Lowered;
        (is_wanted && is_real(call) && !has_number).then_some(())?;
        self.publish(&call.operands);
        self.replay.attempt(|replay| {
            let op = replay.emit(call)?;
            (is_kept || ir::suits_torch_mlir(replay.builder.module, op, call.op)).then_some(())
        })
    }

    /// A node that cannot be written matters only if it checks something, or if a result needs it.
    fn nodes(&mut self, nodes: &[Node]) -> Option<()> {
        for node in nodes {
            match self.node(node) {
                Some(parts) => self.tensors.extend(node.results.iter().copied().zip(parts)),
                None if node.operation.has_effect() => return None,
                None => {}
            }
        }
        Some(())
    }

    fn node(&mut self, node: &Node) -> Option<Vec<Part>> {
        Some(match &node.operation {
            Operation::Constant(data) => vec![self.literal(data.clone())?],
            Operation::Map { axes, value } => vec![self.spread(&mut Nest::new(axes), *value)?],
            Operation::Reduce(fold) => match self.reduce(fold) {
                Some(parts) => parts,
                None => self.in_order(fold, false)?,
            },
            Operation::Scan(fold) => self.in_order(fold, true)?,
            Operation::Scatter(scatter) => vec![self.scatter(scatter)?],
            Operation::Concat { axis, parts } => {
                let parts = self.all_of(parts)?;
                vec![self.joined(&parts, *axis)?]
            }
            Operation::Extent { symbol, value } => {
                let value = self.element(&mut Nest::new(&[]), *value)?.value;
                let number = (self.replay.builder).value(aten::INT_TENSOR, &[value], Type::Int);
                self.bind(*symbol, number);
                Vec::new()
            }
            Operation::Check {
                domain,
                condition,
                message,
            } => {
                self.check(domain, *condition, message)?;
                Vec::new()
            }
            Operation::If {
                condition,
                then,
                otherwise,
            } => self.branch(node, *condition, [then, otherwise])?,
            Operation::Loop(repeat) => self.repeat(repeat)?,
        })
    }

    fn check(&mut self, domain: &[Variable], condition: Element, message: &str) -> Option<()> {
        let holds = match (domain, condition.kind()) {
            ([], Kind::Binary(BinaryOp::And, first, second)) => {
                self.check(domain, first, message)?;
                return self.check(domain, second, message);
            }
            ([], _) => self.truth(condition)?,
            _ => {
                let each = self.spread(&mut Nest::new(domain), condition)?;
                let all = self.reduced(BinaryOp::And, each, domain.len())?;
                self.as_bool(all)
            }
        };
        let op = (self.replay.builder).op(Structural::RuntimeAssert, &[holds], []);
        // Whoever reads the text numbers its sizes anew.
        let message = Attribute::string(message.replace("n#", "scratch#"));
        (self.replay.builder.module).set_attribute(op, "message", message);
        Some(())
    }

    fn region(&mut self, region: &Region) -> Option<Vec<Part>> {
        self.nodes(&region.nodes)?;
        self.all_of(&region.results)
    }

    fn branch(
        &mut self,
        node: &Node,
        condition: Element,
        sides: [&Region; 2],
    ) -> Option<Vec<Part>> {
        let types: Vec<_> = (node.results.iter().map(|&it| self.graph.tensors[it])).collect();
        let condition = self.truth(condition)?;
        self.with_regions(Structural::If, &[condition], &types, |this, op| {
            sides.into_iter().try_for_each(|side| {
                let block = this.replay.builder.module.add_region(op, []);
                this.inside(block, |this| {
                    let values: Vec<_> = this.region(side)?.iter().map(|it| it.value).collect();
                    this.replay.builder.op(Structural::IfYield, &values, []);
                    Some(())
                })
            })
        })
    }

    fn repeat(&mut self, repeat: &Loop) -> Option<Vec<Part>> {
        let initial = self.all_of(&repeat.initial)?;
        let trips = (repeat.counter, repeat.count);
        self.carry(trips, &initial, repeat.proceed, |this, carried| {
            (this.tensors).extend(repeat.carried.iter().copied().zip(carried));
            this.region(&repeat.body)
        })
    }

    fn joined(&mut self, parts: &[Part], axis: usize) -> Option<Part> {
        let values: Vec<_> = parts.iter().map(|part| part.value).collect();
        let builder = &mut self.replay.builder;
        let list = builder.list(Type::unknown_tensor(TensorKind::Value), &values);
        let operands = [list, builder.int(axis as i64)];
        let length: SymInt = parts.iter().map(|part| part.shape[axis]).sum();
        let shape = parts[0].shape.with(axis, length);
        self.op(aten::CAT, &operands, parts[0].dtype, shape)
    }

    /// Tells the replay of those tensors among `values` that have been written.
    fn publish(&mut self, values: &[Value]) {
        for tensor in tensors_in(values) {
            if let Some(part) = self.tensor(tensor.id()) {
                self.replay.known.push((Value::Tensor(tensor), part.value));
            }
        }
    }
}
