//! Plausible values for symbolic integers. They steer choices, and never affect a result.

use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use crate::loops::{Atom, BinaryOp, Element, Kind, Rewriter, SymInt, UnaryOp, Uses, Variable};

/// What a dynamic size is taken to be, as far as its range allows.
const TYPICAL_SIZE: i64 = 128;

/// A typical value, with every loop variable at zero.
pub(crate) fn estimate(value: SymInt) -> i64 {
    evaluate(value, None)
}

/// The mean distance between the addresses of neighbouring values of `variable`.
pub(crate) fn stride(address: SymInt, variable: Variable) -> f64 {
    let last = (estimate(variable.extent) - 1).max(1);
    let distance = evaluate(address, Some((variable, last))).saturating_sub(estimate(address));
    (distance as f64 / last as f64).abs()
}

/// As [`stride`], if each index that is looked up by `variable` were to rise with it.
pub(super) fn stride_by_lookups(address: SymInt, variable: Variable) -> f64 {
    let mut rewriter = Rewriter::new();
    for atom in Element::from(address).uses().atoms {
        if matches!(atom, Atom::Data(index) if index.uses().variables.contains(&variable)) {
            rewriter = rewriter.with_atom(atom, variable.index());
        }
    }
    stride(rewriter.index(address), variable)
}

fn evaluate(value: SymInt, moved: Option<(Variable, i64)>) -> i64 {
    let known = FxHashMap::default();
    Evaluation { moved, known }.index(value)
}

/// Roughly the instructions that an expression takes, loads aside.
pub(super) fn cost(uses: &Uses) -> usize {
    let each = |element: &Element| match element.kind() {
        Kind::Constant(_) | Kind::Load(..) | Kind::Index(_) => 0,
        Kind::Unary(UnaryOp::Negate | UnaryOp::Abs | UnaryOp::Not, _) => 1,
        Kind::Unary(..)
        | Kind::Binary(
            BinaryOp::Divide | BinaryOp::Remainder | BinaryOp::Power | BinaryOp::Atan2,
            ..,
        ) => 20,
        // Few CPUs have this conversion for vectors.
        Kind::Cast(from) if from.dtype().is_float() && element.dtype() == DType::I64 => 20,
        _ => 1,
    };
    uses.elements.iter().map(each).sum()
}

struct Evaluation {
    moved: Option<(Variable, i64)>,
    /// The atoms with operands so far. A chain of views shares them many times over.
    known: FxHashMap<Atom, i64>,
}

impl Evaluation {
    fn index(&mut self, value: SymInt) -> i64 {
        value.terms().iter().fold(value.offset(), |sum, term| {
            let factors = term.factors.iter().map(|&atom| self.atom(atom));
            sum.saturating_add(factors.fold(term.coefficient, i64::saturating_mul))
        })
    }

    fn atom(&mut self, atom: Atom) -> i64 {
        let value = match atom {
            Atom::Symbol(symbol) => return TYPICAL_SIZE.min(symbol.max).max(symbol.min),
            Atom::Variable(variable) => {
                let moved = self.moved.filter(|moved| moved.0 == variable);
                return moved.map_or(0, |moved| moved.1);
            }
            Atom::Data(_) => return 0,
            _ if self.known.contains_key(&atom) => return self.known[&atom],
            Atom::FloorDiv(a, b) => self.index(a).div_euclid(self.index(b).max(1)),
            Atom::Mod(a, b) => self.index(a).rem_euclid(self.index(b).max(1)),
            Atom::Min(a, b) => match [self.index(a), self.index(b)] {
                // The rest of a loop from a block that lies beyond its end.
                [rest, length] | [length, rest] if rest < 0 && length > 0 => length,
                [a, b] => a.min(b),
            },
            Atom::Max(a, b) => self.index(a).max(self.index(b)),
        };
        self.known.insert(atom, value);
        value
    }
}
