//! `prim.If` and `prim.Loop`: decided now where they can or must be, else in the compiled code.

use std::cell::RefCell;

use super::walk::{Slot, Walker};
use crate::ir::{Block, Op};
use crate::loops::vocabulary::{
    self, Dims, Element, FromValue, IntoValue, SymInt, Tensor, Value, map, refuse, require,
};
use crate::loops::{catch, raise};
use crate::ops::prim;

/// The most trips that one loop is unrolled to.
const MAX_TRIPS: i64 = 4096;
/// The most ops that unrolling may bring a function to.
const MAX_STEPS: usize = 1 << 20;

/// The tensors in `values`, with each number as a 0-d tensor.
fn tensors_in(values: &[Value]) -> Vec<Tensor> {
    let tensors = |value: &Value| match value {
        Value::Tensor(tensor) => vec![tensor.to(tensor.dtype())],
        Value::Scalar(number) => vec![map(Dims::scalar(), |_| *number)],
        Value::List(items) => tensors_in(items),
        Value::None | Value::String(_) => Vec::new(),
    };
    values.iter().flat_map(tensors).collect()
}

/// The inverse of [`tensors_in`], for values that are built as `pattern` is.
fn rebuilt(pattern: &[Value], tensors: &mut dyn Iterator<Item = Tensor>) -> Vec<Value> {
    let value = |pattern: &Value| match pattern {
        Value::Tensor(_) => tensors.next().into_value(),
        Value::Scalar(_) => tensors.next().map(Tensor::item).into_value(),
        Value::List(items) => Value::List(rebuilt(items, tensors)),
        Value::None | Value::String(_) => pattern.clone(),
    };
    pattern.iter().map(value).collect()
}

fn slots(pattern: &[Value], tensors: Vec<Tensor>) -> Vec<Slot> {
    let values = rebuilt(pattern, &mut tensors.into_iter());
    values.into_iter().map(Slot::Fixed).collect()
}

/// Refuses unless the two differ only in their tensors and numbers.
fn require_same_build(first: &[Value], second: &[Value]) {
    if first.len() != second.len() {
        refuse!(
            "one path gives {} values where another gives {}",
            first.len(),
            second.len()
        );
    }
    for pair in first.iter().zip(second) {
        match pair {
            (Value::Tensor(_), Value::Tensor(_)) | (Value::Scalar(_), Value::Scalar(_)) => {}
            (Value::List(a), Value::List(b)) => require_same_build(a, b),
            (a, b) if a == b => {}
            (a, b) => refuse!(
                "one path gives {} where another gives {}",
                a.describe(),
                b.describe()
            ),
        }
    }
}

/// A branch whose sides compute the sizes of their own results. The memory for those is taken
/// before it starts, so as much of it as the sizes depend on runs once more beforehand.
fn measured(condition: Element, side: impl Fn(bool) -> Vec<Tensor>) -> Vec<Tensor> {
    let sizes = |taken| {
        let sizes = side(taken).into_iter().flat_map(Tensor::shape);
        sizes
            .map(|size| map(Dims::scalar(), |_| size.into()))
            .collect()
    };
    let sizes = vocabulary::branch(condition, || sizes(true), || sizes(false));
    let size = |size: Tensor| vocabulary::extent(size.item(), 0, SymInt::MAX_SIZE);
    let sizes: Vec<SymInt> = sizes.into_iter().map(size).collect();
    let fitted = |taken| {
        let mut sizes = sizes.iter().copied();
        let fit = |tensor: Tensor| {
            let shape: Dims = sizes.by_ref().take(tensor.rank()).collect();
            vocabulary::require_same_shape(
                shape,
                tensor.shape(),
                "a branch's result and its measure",
            );
            tensor.view(shape, |index| index)
        };
        side(taken).into_iter().map(fit).collect()
    };
    vocabulary::branch(condition, || fitted(true), || fitted(false))
}

impl Walker<'_> {
    /// Lowers a block of `op` in place.
    fn inline(&mut self, op: Op, block: Block, arguments: Vec<Slot>) -> Vec<Slot> {
        let arguments = self.conformed(arguments, self.module.arguments(block));
        let results = self.block(block, arguments);
        self.enter(op);
        results
    }

    /// Lowers a block that the compiled code may run any number of times.
    fn region(&mut self, op: Op, block: Block, arguments: Vec<Slot>) -> Vec<Value> {
        self.depth += 1;
        let results = self.inline(op, block, arguments);
        self.depth -= 1;
        results.iter().map(|slot| self.share(slot)).collect()
    }

    pub(super) fn branch(&mut self, op: Op, condition: &Slot) -> Vec<Slot> {
        let module = self.module;
        let condition = Element::bind(&self.read(condition), "condition");
        let [then, otherwise] = [0, 1].map(|region| module.body(op, region));
        if let Some(known) = condition.as_bool() {
            return self.inline(op, if known { then } else { otherwise }, Vec::new());
        }
        // A branch that raises is a check, and whatever it yields is never used.
        for (raising, other, allowed) in
            [(then, otherwise, !condition), (otherwise, then, condition)]
        {
            let raises = |&op: &Op| module.registry_op(op) == Some(prim::RAISEEXCEPTION);
            if let Some(raise) = module.ops(raising).find(raises) {
                self.enter(raise);
                require(allowed, self.raised_message(raise));
                return self.inline(op, other, Vec::new());
            }
        }
        let state = RefCell::new((self, None::<Vec<Value>>));
        let side = |block| {
            let (walker, pattern) = &mut *state.borrow_mut();
            let values = walker.region(op, block, Vec::new());
            require_same_build(pattern.get_or_insert_with(|| values.clone()), &values);
            tensors_in(&values)
        };
        let results = vocabulary::try_branch(condition, || side(then), || side(otherwise));
        let results = results.unwrap_or_else(|| {
            if state.borrow().0.steps > MAX_STEPS {
                refuse!("too many nested branches compute the sizes of their own results");
            }
            measured(condition, |taken| {
                side(if taken { then } else { otherwise })
            })
        });
        slots(&state.into_inner().1.unwrap_or_default(), results)
    }

    pub(super) fn repeat(&mut self, op: Op, operands: Vec<Slot>) -> Vec<Slot> {
        let count = SymInt::bind(&self.read(&operands[0]), "maxTripCount");
        let proceed = Element::bind(&self.read(&operands[1]), "initialCondition");
        let initial = operands[2..].to_vec();
        if count.is_at_most(0) || proceed.as_bool() == Some(false) {
            return initial;
        }
        let Some(trips) = count.as_constant().filter(|_| proceed.as_bool().is_some()) else {
            return self.rolled(op, count, proceed, &initial, false);
        };
        // A loop whose lists or shapes change, or that needs its counter as a constant, cannot
        // stay a loop. That shows only by trying.
        let (cells, depth) = (self.cells.clone(), self.depth);
        let attempt = catch(|| self.rolled(op, count, proceed, &initial, trips <= MAX_TRIPS));
        attempt.unwrap_or_else(|error| {
            let blamed = self.current;
            (self.cells, self.depth) = (cells, depth);
            self.unrolled(op, trips, initial).unwrap_or_else(|| {
                self.current = blamed;
                raise(error)
            })
        })
    }

    /// With `exact`, shapes must stay the same formulas; otherwise they are checked on each trip.
    fn rolled(
        &mut self,
        op: Op,
        count: SymInt,
        proceed: Element,
        initial: &[Slot],
        exact: bool,
    ) -> Vec<Slot> {
        let (module, block) = (self.module, self.module.body(op, 0));
        let pattern: Vec<Value> = initial.iter().map(|slot| self.share(slot)).collect();
        let mut body = |counter: SymInt, carried: Vec<Tensor>| {
            let mut arguments = vec![Slot::Fixed(counter.into_value())];
            arguments.extend(slots(&pattern, carried.clone()));
            let results = self.region(op, block, arguments);
            require_same_build(&pattern, &results[1..]);
            let next = tensors_in(&results[1..]);
            if exact
                && next
                    .iter()
                    .zip(&carried)
                    .any(|(a, b)| a.shape() != b.shape())
            {
                refuse!("a tensor that the loop carries changes its shape");
            }
            (Element::bind(&results[0], "condition"), next)
        };
        let again = module
            .terminator(block)
            .and_then(|last| module.constant_bool(module.operands(last)[0]));
        let initial = tensors_in(&pattern);
        let results = match (proceed.as_bool(), again) {
            (Some(true), Some(true)) => {
                vocabulary::repeat(count, &initial, |counter, carried| body(counter, carried).1)
            }
            _ => vocabulary::repeat_while(count, proceed, &initial, body),
        };
        slots(&pattern, results)
    }

    /// `None` if the loop runs for too long, or for a time that only the data tells.
    fn unrolled(&mut self, op: Op, trips: i64, mut carried: Vec<Slot>) -> Option<Vec<Slot>> {
        for trip in 0..trips {
            if trip == MAX_TRIPS || self.steps > MAX_STEPS {
                return None;
            }
            carried.insert(0, Slot::Fixed(trip.into_value()));
            carried = self.inline(op, self.module.body(op, 0), carried);
            if !bool::from_value(&self.read(&carried.remove(0)))? {
                break;
            }
        }
        Some(carried)
    }
}
