//! Sizes that pass through narrow integers, as TensorFlow's exporter writes them.

use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use crate::loops::{BinaryOp, Element, Kind, UnaryOp};

/// Repeats arithmetic in `int64`, where it folds to formulas of sizes.
#[derive(Default)]
pub(super) struct Widening {
    wide: FxHashMap<Element, Option<Element>>,
    /// What must hold for the results to be the same: that nothing wraps around.
    pub conditions: Vec<Element>,
}

impl Widening {
    pub(super) fn element(&mut self, element: Element) -> Option<Element> {
        if let Some(&known) = self.wide.get(&element) {
            return known;
        }
        let wide = self.compute(element);
        self.wide.insert(element, wide);
        wide
    }

    fn compute(&mut self, element: Element) -> Option<Element> {
        use BinaryOp::{Add, And, Divide, Max, Min, Multiply, Or, Remainder, Subtract};
        let dtype = element.dtype();
        let is_bool = dtype == DType::Bool;
        // Narrower types are too short for sizes, so what wraps around in them is meant to.
        if !matches!(dtype, DType::I32 | DType::I64 | DType::Bool) {
            return None;
        }
        let wide = match element.kind() {
            Kind::Constant(_) | Kind::Index(_) if is_bool => return Some(element),
            Kind::Constant(_) | Kind::Index(_) => return Some(element.to(DType::I64)),
            Kind::Compare(predicate, a, b) => {
                Element::compare(predicate, self.element(a)?, self.element(b)?)
            }
            Kind::Unary(UnaryOp::Not, a) if is_bool => !self.element(a)?,
            Kind::Binary(op @ (And | Or), a, b) if is_bool => {
                Element::binary(op, self.element(a)?, self.element(b)?)
            }
            _ if is_bool => return None,
            Kind::Cast(a) => self.element(a)?.to(DType::I64),
            Kind::Unary(op @ (UnaryOp::Negate | UnaryOp::Abs), a) => {
                Element::unary(op, self.element(a)?)
            }
            Kind::Binary(
                op @ (Add | Subtract | Multiply | Divide | Remainder | Min | Max),
                a,
                b,
            ) => Element::binary(op, self.element(a)?, self.element(b)?),
            Kind::Select(condition, a, b) => match self.element(condition)?.as_bool()? {
                true => self.element(a)?,
                false => self.element(b)?,
            },
            _ => return None,
        };
        if is_bool {
            return Some(wide);
        }
        let size = wide.as_index()?.abridged();
        if dtype == DType::I32 {
            (self.conditions).extend([size.at_least(i32::MIN), size.at_most(i32::MAX)]);
        }
        Some(size.into())
    }
}
