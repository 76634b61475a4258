//! Formulas of sizes as the torch dialect's ops on numbers.

use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use crate::ir::{Builder, Type, Value};
use crate::loops::{Atom, BinaryOp, Element, Kind, Predicate, SymInt};
use crate::ops::{OpId, aten, prim};

/// The op that gives a dynamic `size`, with its operands. `None` for a lone symbol.
pub(super) fn last_step(size: SymInt) -> Option<(OpId, SymInt, SymInt)> {
    Some(match (size.as_atom(), size.terms()) {
        (Some(Atom::FloorDiv(a, b)), _) => (aten::FLOORDIV_INT, a, b),
        (Some(Atom::Mod(a, b)), _) => (aten::REMAINDER_INT, a, b),
        (Some(Atom::Min(a, b)), _) => (prim::MIN_INT, a, b),
        (Some(Atom::Max(a, b)), _) => (prim::MAX_INT, a, b),
        (Some(_), _) | (None, []) => return None,
        (None, [term]) if size.offset() == 0 => {
            let rest = term.factors[1..].iter().map(|&atom| SymInt::from(atom));
            let rest = rest.product::<SymInt>() * term.coefficient;
            (aten::MUL_INT, term.factors[0].into(), rest)
        }
        (None, [term, ..]) => (aten::ADD_INT, term.value(), size - term.value()),
    })
}

/// Adds the ops that compute `condition` from the sizes of `tensors`, if those determine it.
pub(super) fn compute(
    builder: &mut Builder,
    condition: Element,
    tensors: &[Value],
) -> Option<Value> {
    let mut sizes = Vec::new();
    for &tensor in tensors {
        let own = builder.module.tensor_type(tensor);
        let own = own.and_then(|ty| ty.sizes.as_ref()).into_iter().flatten();
        sizes.extend((own.zip(0..)).filter_map(|(&size, axis)| Some((size?, tensor, axis))));
    }
    let known = FxHashMap::default();
    Computation { sizes, known }.value(builder, condition)
}

struct Computation {
    /// Each with its tensor and its axis.
    sizes: Vec<(SymInt, Value, i64)>,
    known: FxHashMap<Element, Value>,
}

impl Computation {
    fn value(&mut self, builder: &mut Builder, element: Element) -> Option<Value> {
        if let Some(&known) = self.known.get(&element) {
            return Some(known);
        }
        let value = match element.dtype() {
            DType::Bool => self.condition(builder, element)?,
            _ => self.size(builder, element.as_index()?)?,
        };
        self.known.insert(element, value);
        Some(value)
    }

    fn condition(&mut self, builder: &mut Builder, condition: Element) -> Option<Value> {
        let id = match condition.kind() {
            Kind::Constant(_) => return Some(builder.bool(condition.as_bool()?)),
            Kind::Unary(..) => aten::__NOT__,
            Kind::Binary(BinaryOp::And, ..) => aten::__AND___BOOL,
            Kind::Binary(BinaryOp::Or, ..) => aten::__OR___BOOL,
            Kind::Compare(Predicate::Equal, ..) => aten::EQ_INT,
            Kind::Compare(Predicate::NotEqual, ..) => aten::NE_INT,
            Kind::Compare(Predicate::Less, ..) => aten::LT_INT,
            Kind::Compare(Predicate::LessOrEqual, ..) => aten::LE_INT,
            _ => return None,
        };
        let operands = condition.operands().map(|part| self.value(builder, part));
        let operands: Vec<Value> = operands.collect::<Option<_>>()?;
        Some(builder.value(id, &operands, Type::Bool))
    }

    fn size(&mut self, builder: &mut Builder, size: SymInt) -> Option<Value> {
        if let Some(constant) = size.as_constant() {
            return Some(builder.int(constant));
        }
        // An input's size may be `2 * batch + 1`, with no tensor of the size `batch`.
        let multiple = |&(found, tensor, axis): &(SymInt, Value, i64)| {
            let scale = (found - found.offset()).exact_div(size - size.offset())?;
            let scale = scale.as_constant().filter(|&scale| scale > 0)?;
            Some((tensor, axis, scale, found.offset() - scale * size.offset()))
        };
        if let Some((tensor, axis, scale, offset)) = self.sizes.iter().find_map(multiple) {
            let mut value = tensor;
            let steps = [
                Some((aten::SIZE_INT, axis)),
                (offset != 0).then_some((aten::SUB_INT, offset)),
                (scale != 1).then_some((aten::FLOORDIV_INT, scale)),
            ];
            for (id, operand) in steps.into_iter().flatten() {
                let operand = builder.int(operand);
                value = builder.value(id, &[value, operand], Type::Int);
            }
            return Some(value);
        }
        let (id, a, b) = last_step(size)?;
        let operands = [
            self.value(builder, a.into())?,
            self.value(builder, b.into())?,
        ];
        Some(builder.value(id, &operands, Type::Int))
    }
}
