//! Drops the checks that cannot fail: those of indices from constant tables, and repeated ones.
//!
//! A check is a kernel of its own, so it would also keep the index from being fused into its reader.

use opsmith_runtime::DType;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::loops::{
    Atom, BinaryOp, Element, Kind, Node, Number, Operation, Predicate, SymInt, TensorId,
};

/// The least and the greatest value of an integer or a bool.
type Range = (i64, i64);

pub(super) fn drop_idle_checks(nodes: &mut Vec<Node>) {
    Ranges::default().block(nodes);
}

/// Tests each condition once: not along an axis that it is broadcast over, nor in a later check.
pub(super) fn drop_repeated_checks(nodes: &mut Vec<Node>) {
    let mut seen = FxHashSet::default();
    nodes.retain_mut(|node| {
        for region in node.operation.regions_mut() {
            drop_repeated_checks(&mut region.nodes);
        }
        let Operation::Check {
            domain, condition, ..
        } = &mut node.operation
        else {
            return true;
        };
        let used = condition.uses().variables;
        domain.retain(|variable| used.contains(variable) || !variable.extent.is_at_least(1));
        seen.insert((domain.clone(), *condition))
    });
}

#[derive(Default)]
struct Ranges {
    tensors: FxHashMap<TensorId, Range>,
    elements: FxHashMap<Element, Option<Range>>,
}

fn limits(dtype: DType) -> Option<Range> {
    match dtype {
        DType::Bool => Some((0, 1)),
        DType::I32 => Some((i32::MIN.into(), i32::MAX.into())),
        DType::I64 => Some((i64::MIN, i64::MAX)),
        _ => None,
    }
}

impl Ranges {
    fn block(&mut self, nodes: &mut Vec<Node>) {
        nodes.retain_mut(|node| {
            let range = match &mut node.operation {
                Operation::Check { condition, .. } => return self.of(*condition) != Some((1, 1)),
                Operation::Map { value, .. } => self.of(*value),
                Operation::Constant(data) if limits(data.dtype()).is_some() => {
                    let values = (0..)
                        .map_while(|position| Number::read(data.dtype(), data.bytes(), position));
                    values
                        .map(|value| (value.integer(), value.integer()))
                        .reduce(hull)
                }
                other => {
                    other
                        .regions_mut()
                        .into_iter()
                        .for_each(|region| self.block(&mut region.nodes));
                    None
                }
            };
            self.tensors
                .extend(range.map(|range| (node.results[0], range)));
            true
        });
    }

    fn of(&mut self, element: Element) -> Option<Range> {
        let (least, most) = limits(element.dtype())?;
        if let Some(&known) = self.elements.get(&element) {
            return known;
        }
        // What may wrap around may be anything.
        let found = self
            .computed(element)
            .filter(|range| least <= range.0 && range.1 <= most);
        let range = found.or(Some((least, most)));
        self.elements.insert(element, range);
        range
    }

    fn computed(&mut self, element: Element) -> Option<Range> {
        Some(match element.kind() {
            Kind::Constant(number) => (number.integer(), number.integer()),
            Kind::Load(tensor, _) => *self.tensors.get(&tensor)?,
            Kind::Index(index) => self.of_index(index)?,
            Kind::Cast(inner) => self.of(inner)?,
            Kind::Select(_, a, b) | Kind::Guard(_, a, b) => hull(self.of(a)?, self.of(b)?),
            Kind::Compare(predicate, a, b) => {
                let (a, b) = (self.of(a)?, self.of(b)?);
                match predicate {
                    Predicate::Less => ((a.1 < b.0).into(), 1),
                    Predicate::LessOrEqual => ((a.1 <= b.0).into(), 1),
                    _ => return None,
                }
            }
            Kind::Binary(op, a, b) => {
                let (a, b) = (self.of(a)?, self.of(b)?);
                match op {
                    BinaryOp::Add => (a.0.checked_add(b.0)?, a.1.checked_add(b.1)?),
                    BinaryOp::And if element.dtype() == DType::Bool => (a.0 & b.0, a.1 & b.1),
                    BinaryOp::And if b.0 >= 0 => (0, b.1),
                    BinaryOp::ShiftRight if b.0 == b.1 && (0..32).contains(&b.0) => {
                        (a.0 >> b.0, a.1 >> b.0)
                    }
                    BinaryOp::Min => (a.0.min(b.0), a.1.min(b.1)),
                    BinaryOp::Max => (a.0.max(b.0), a.1.max(b.1)),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    fn of_index(&mut self, index: SymInt) -> Option<Range> {
        match index.as_atom() {
            Some(Atom::Data(element)) => self.of(element),
            _ => Some((
                index.range().min.try_into().ok()?,
                index.range().max.try_into().ok()?,
            )),
        }
    }
}

fn hull(a: Range, b: Range) -> Range {
    (a.0.min(b.0), a.1.max(b.1))
}
