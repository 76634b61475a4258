//! Prints the loop IR's formulas, each subexpression once per scope.
//!
//! The caller binds symbols, variables and accumulators, and prints the loads. Whatever depends
//! on a value with several lanes gets those lanes; the rest stays scalar.

use std::mem;

use opsmith_runtime::DType;

use super::clamped::Clamped;
use super::{Code, Scope, Style, Value};
use crate::loops::{Atom, BinaryOp, Element, Kind, Load, Predicate, SymInt, Symbol, UnaryOp};

/// Prints a load. It may call [`Code::index`] with itself, and must respect [`Code::mask`].
pub(crate) trait Loader {
    fn load(&mut self, code: &mut Code, load: Load) -> Value;

    /// Prints a symbol that is not bound, if its value is kept in memory.
    fn symbol(&mut self, _: &mut Code, _: Symbol) -> Option<Value> {
        None
    }
}

/// For formulas of sizes, which load nothing.
impl Loader for () {
    fn load(&mut self, _: &mut Code, load: Load) -> Value {
        unreachable!("a size depends on {load:?}")
    }
}

impl Code {
    /// Gives a symbol or a variable its `I64` value until the scope ends. Results that were
    /// computed from an earlier value must be out of scope by then: see [`Code::scoped`].
    pub(crate) fn bind_atom(&mut self, atom: Atom, value: Value) {
        self.innermost().atoms.insert(atom, value);
    }

    /// As [`bind_atom`](Self::bind_atom), for an accumulator, a load or any other element.
    pub(crate) fn bind_element(&mut self, element: Element, value: Value) {
        self.innermost().elements.insert(element, value);
    }

    pub(crate) fn knows(&self, element: Element) -> bool {
        self.find(|scope| scope.elements.get(&element)).is_some()
    }

    pub(crate) fn element(&mut self, element: Element, loader: &mut impl Loader) -> Value {
        if let Some(known) = self.find(|scope| scope.elements.get(&element)) {
            return known;
        }
        let dtype = element.dtype();
        let value = match element.kind() {
            Kind::Constant(number) => self.constant(dtype, number),
            Kind::Index(index) => self.index(index, loader),
            Kind::Load(tensor, index) => {
                let load = Load {
                    dtype,
                    tensor,
                    index,
                };
                loader.load(self, load)
            }
            Kind::Accumulator(position) => unreachable!("accumulator {position} is not bound"),
            Kind::Complex(..) => unreachable!("a kernel computes the parts of a complex number"),
            Kind::Unary(op, operand) => {
                let operand = self.element(operand, loader);
                self.unary(op, operand)
            }
            Kind::Binary(op, left, right) => {
                let [left, right] = [left, right].map(|operand| self.element(operand, loader));
                self.binary(op, left, right)
            }
            Kind::MultiplyAdd(left, right, addend) => {
                let operands = [left, right, addend].map(|operand| self.element(operand, loader));
                self.multiply_add(operands)
            }
            Kind::Compare(predicate, left, right) => {
                let is_short = |operand: Element| {
                    let range = operand.as_index().map(SymInt::range);
                    range.is_some_and(|range| range.min > -(1 << 30) && range.max < 1 << 30)
                };
                let are_short = self.style == Style::Kernel && is_short(left) && is_short(right);
                let [mut left, mut right] =
                    [left, right].map(|operand| self.element(operand, loader));
                // In 32 bits, a mask takes no more registers than the floats that it picks.
                if are_short && left.ty.lanes.max(right.ty.lanes) > 1 {
                    [left, right] = [left, right].map(|value| self.cast(value, DType::I32));
                }
                self.compare(predicate, left, right)
            }
            Kind::Select(condition, then, otherwise) => {
                let [condition, then, otherwise] =
                    [condition, then, otherwise].map(|operand| self.element(operand, loader));
                self.select(condition, then, otherwise)
            }
            Kind::Guard(condition, then, otherwise) => {
                let [condition, otherwise] =
                    [condition, otherwise].map(|operand| self.element(operand, loader));
                let is_call = matches!(
                    then.kind(),
                    Kind::Unary(UnaryOp::Sin | UnaryOp::Cos | UnaryOp::Tan, _)
                        | Kind::Binary(BinaryOp::Power, ..)
                ) || (matches!(then.kind(), Kind::Binary(BinaryOp::Remainder, ..))
                    && dtype.is_float());
                let mut guarded = |code: &mut Self| {
                    code.guard(condition, otherwise, |code| code.element(then, loader))
                };
                // These call libm once for each lane, so they are skipped when no lane needs them.
                if is_call && condition.ty.lanes > 1 {
                    let is_needed = self.any(condition);
                    self.guard(is_needed, otherwise, guarded)
                } else {
                    guarded(self)
                }
            }
            Kind::Cast(operand) if let Some(clamped) = Clamped::cast(operand, dtype) => {
                let value = self.element(clamped.value, loader);
                let whole = self.clamp_to_integer(value, clamped.bounds);
                self.cast(whole, dtype)
            }
            Kind::Cast(operand) => {
                let operand = self.element(operand, loader);
                self.cast(operand, dtype)
            }
            Kind::Bitcast(operand) => {
                let operand = self.element(operand, loader);
                self.bitcast(operand, dtype)
            }
        };
        self.bind_element(element, value);
        value
    }

    /// What `then` prints where `condition` holds, else `otherwise`: a branch for a scalar
    /// condition, and a narrower [`Code::mask`] for a vector.
    pub(crate) fn guard(
        &mut self,
        condition: Value,
        otherwise: Value,
        then: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        if condition.ty.lanes > 1 {
            let outer = self.mask;
            self.mask = Some(match outer {
                Some(outer) => self.simple("arith.andi", outer, condition),
                None => condition,
            });
            let then = self.scoped(then);
            self.mask = outer;
            return self.select(condition, then, otherwise);
        }
        // The header names the result's type, which is known only once the branch is printed.
        let before = mem::take(&mut self.text);
        self.depth += 1;
        self.scopes.push(Scope::default());
        let then = then(self);
        let then = self.splat(then, then.ty.lanes.max(otherwise.ty.lanes));
        self.line(format_args!("scf.yield {then} : {}", then.ty));
        self.scopes.pop();
        self.depth -= 1;
        let branch = mem::replace(&mut self.text, before);

        let otherwise = self.splat(otherwise, then.ty.lanes);
        let result = self.fresh(then.ty);
        self.open(format_args!(
            "{result} = scf.if {condition} -> {} {{",
            then.ty
        ));
        self.text += &branch;
        self.reopen("} else {");
        self.line(format_args!("scf.yield {otherwise} : {}", then.ty));
        self.close("}");
        result
    }

    /// A size or an index, as an `I64`.
    pub(crate) fn index(&mut self, index: SymInt, loader: &mut impl Loader) -> Value {
        // The terms may wrap around, since their sum does not.
        let is_narrow = self.style == Style::Ptx
            && index.as_atom().is_none()
            && index.range().min >= i32::MIN.into()
            && index.range().max <= i32::MAX.into();
        let dtype = if is_narrow { DType::I32 } else { DType::I64 };
        let mut sum = None;
        for term in index.terms() {
            let mut product = None;
            for &factor in &term.factors {
                let factor = self.atom(factor, loader);
                let factor = self.cast(factor, dtype);
                product = Some(self.combine("arith.muli", product, factor));
            }
            let term = match (product, term.coefficient) {
                (Some(product), 1) => product,
                (_, coefficient) => {
                    let coefficient = self.integer(dtype, coefficient);
                    self.combine("arith.muli", product, coefficient)
                }
            };
            sum = Some(self.combine("arith.addi", sum, term));
        }
        let sum = match (sum, index.offset()) {
            (Some(sum), 0) => sum,
            (_, offset) => {
                let offset = self.integer(dtype, offset);
                self.combine("arith.addi", sum, offset)
            }
        };
        self.cast(sum, DType::I64)
    }

    fn combine(&mut self, op: &str, left: Option<Value>, right: Value) -> Value {
        left.map_or(right, |left| self.simple(op, left, right))
    }

    fn atom(&mut self, atom: Atom, loader: &mut impl Loader) -> Value {
        if let Some(known) = self.find(|scope| scope.atoms.get(&atom)) {
            return known;
        }
        if let Atom::Symbol(symbol) = atom
            && let Some(kept) = loader.symbol(self, symbol)
        {
            self.bind_atom(atom, kept);
            return kept;
        }
        let mut both = |op, left, right| {
            let [left, right] = [left, right].map(|operand| self.index(operand, loader));
            self.simple(op, left, right)
        };
        let value = match atom {
            Atom::Symbol(symbol) if let Some(formula) = symbol.definition() => {
                self.index(formula, loader)
            }
            Atom::Symbol(_) | Atom::Variable(_) => unreachable!("{atom} is not bound"),
            Atom::Min(left, right) => both("arith.minsi", left, right),
            Atom::Max(left, right) => both("arith.maxsi", left, right),
            Atom::FloorDiv(left, right) => self.divide(left, right, false, loader),
            Atom::Mod(left, right) => self.divide(left, right, true, loader),
            Atom::Data(element) => self.element(element, loader),
        };
        self.bind_atom(atom, value);
        value
    }

    /// The quotient, rounded down, or else the remainder.
    fn divide(
        &mut self,
        dividend: SymInt,
        divisor: SymInt,
        wants_remainder: bool,
        loader: &mut impl Loader,
    ) -> Value {
        let [left, mut right] = [dividend, divisor].map(|operand| self.index(operand, loader));
        // A range does not hold in the spare lanes of a vector, and those must not trap either.
        if divisor.as_constant().is_none_or(|divisor| divisor <= 0) {
            let one = self.integer(DType::I64, 1);
            right = self.simple("arith.maxsi", right, one);
        }
        if dividend.is_at_least(0) {
            let fits = |operand: SymInt| operand.range().max <= u32::MAX.into();
            let is_narrow =
                matches!(self.style, Style::Gpu | Style::Ptx) && fits(dividend) && fits(divisor);
            let dtype = if is_narrow { DType::U32 } else { DType::I64 };
            let [left, right] = [left, right].map(|operand| self.cast(operand, dtype));
            let op = if wants_remainder {
                "arith.remui"
            } else {
                "arith.divui"
            };
            let result = self.simple(op, left, right);
            return self.cast(result, DType::I64);
        }
        let remainder = self.simple("arith.remsi", left, right);
        let zero = self.integer(DType::I64, 0);
        let rounded_up = self.compare(Predicate::Less, remainder, zero);
        let (truncated, correction) = match wants_remainder {
            true => (remainder, right),
            false => {
                let quotient = self.simple("arith.divsi", left, right);
                (quotient, self.integer(DType::I64, -1))
            }
        };
        let corrected = self.simple("arith.addi", truncated, correction);
        self.select(rounded_up, corrected, truncated)
    }
}
