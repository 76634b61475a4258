//! The walk over blocks, and the branches and loops whose bodies work on whole tensors.

use std::cell::RefCell;

use melior::ir::operation::{OperationLike, OperationResult};
use melior::ir::{BlockLike, BlockRef, RegionLike, Value};
use opsmith_runtime::{DType, Result, bail};

use super::attributes::{Op, gives_tensor, is_tensor, key, unsupported};
use super::reader::{Held, Reader};
use crate::back::mlir::instance::{has_name, integers, name_of, nested, place_of};
use crate::loops::vocabulary::{Tensor, branch, repeat, repeat_while};
use crate::loops::{Dims, Element, SymInt, Uses, Variable, raise};

/// Later stages recurse over branches and loops.
const MAX_DEPTH: usize = 128;
/// And over expressions.
const MAX_CHAIN: usize = 1000;

type Block<'a> = BlockRef<'a, 'a>;

pub(super) fn only_block(op: Op<'_>, number: usize) -> Result<Block<'_>> {
    let block = op
        .regions()
        .nth(number)
        .and_then(|region| region.first_block());
    (block.filter(|block| block.next_in_region().is_none())).ok_or_else(unsupported)
}

pub(super) fn arguments(block: Block<'_>) -> Vec<Value<'_, '_>> {
    let all = (0..block.argument_count()).filter_map(|position| block.argument(position).ok());
    all.map(Into::into).collect()
}

/// The op that gives `value`, if it has this name.
fn defined_by<'a>(value: Value<'a, 'a>, name: &str) -> Option<Op<'a>> {
    let owner = OperationResult::try_from(value).ok()?.owner().to_raw();
    // SAFETY: the op lives as long as its result; melior only shortens its lifetime.
    Some(unsafe { Op::from_raw(owner) }).filter(|&op| has_name(op, name))
}

/// The vocabulary's regions refuse by unwinding.
fn or_unwind<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| raise(error))
}

fn as_tensors(values: &[Held]) -> Result<Vec<Tensor>> {
    values.iter().map(|held| held.tensor()).collect()
}

/// Whether all that `op` and its regions do to tensors is to read and insert single elements.
fn is_on_elements(op: Op<'_>) -> bool {
    let is_fine = |it| {
        ["tensor.insert", "scf.for", "scf.if"]
            .iter()
            .any(|name| has_name(it, name))
    };
    nested(op)
        .into_iter()
        .all(|it| !gives_tensor(it) || is_fine(it))
}

impl Reader<'_> {
    pub(super) fn function(&mut self, arguments: &[Held]) -> Result<Vec<Tensor>> {
        let entry = self
            .source
            .function
            .regions()
            .next()
            .and_then(|it| it.first_block());
        self.blocks(entry.ok_or_else(unsupported)?, arguments)
    }

    /// What the function returns from `block` on.
    fn blocks(&mut self, block: Block<'_>, arguments: &[Held]) -> Result<Vec<Tensor>> {
        let (end, operands) = self.block(block, arguments)?;
        self.set_origin([name_of(end), place_of(end)]);
        let successors: Vec<_> = end.successors().collect();
        self.budget = self.budget.saturating_sub(1);
        match (name_of(end).as_str(), &successors[..]) {
            ("func.return", _) => as_tensors(&operands),
            _ if self.budget == 0 => bail!("its blocks form a loop, or branch too often"),
            ("cf.br", &[next]) => self.nested(|this| this.blocks(next, &operands)),
            ("cf.cond_br", &[then, otherwise]) => {
                let sides = operands[1..].split_at(then.argument_count());
                self.either(operands[0].scalar()?, |this, number| match number {
                    0 => this.blocks(then, sides.0),
                    _ => this.blocks(otherwise, sides.1),
                })
            }
            _ => Err(unsupported()),
        }
    }

    /// Reads all of a block but its terminator, which it gives with its operands.
    fn block<'b>(&mut self, block: Block<'b>, given: &[Held]) -> Result<(Op<'b>, Vec<Held>)> {
        self.define(arguments(block), given)?;
        let (outer, mut next) = (self.origin.clone(), block.first_operation());
        while let Some(op) = next {
            next = op.next_in_block();
            let operands = self.operands(op)?;
            if next.is_none() {
                self.set_origin(outer);
                return Ok((op, operands));
            }
            self.set_origin([name_of(op), place_of(op)]);
            let results = self.operation(op, &operands)?;
            self.measure(op)?;
            self.define(op.results().map(Into::into).collect(), &results)?;
        }
        Err(unsupported())
    }

    /// Notes how long a chain of ops on numbers ends in each result of `op`.
    fn measure(&mut self, op: Op<'_>) -> Result<()> {
        let ends = op
            .regions()
            .filter_map(|region| region.first_block()?.terminator());
        let sources = ends
            .chain([op])
            .flat_map(|it| it.operands().map(key).collect::<Vec<_>>());
        let length = 1 + sources
            .filter_map(|it| self.chains.get(&it))
            .max()
            .unwrap_or(&0);
        if length > MAX_CHAIN {
            bail!("it ends a chain of more than {MAX_CHAIN} ops on numbers");
        }
        let numbers = op.results().filter(|&it| !is_tensor(it.into()));
        self.chains.extend(numbers.map(|it| (key(it), length)));
        Ok(())
    }

    fn operands(&self, op: Op<'_>) -> Result<Vec<Held>> {
        op.operands().map(|value| self.held(value)).collect()
    }

    fn held(&self, value: Value<'_, '_>) -> Result<Held> {
        self.values
            .get(&key(value))
            .copied()
            .ok_or_else(unsupported)
    }

    /// A 0-d tensor may stand for a number.
    fn define(&mut self, values: Vec<Value<'_, '_>>, given: &[Held]) -> Result<()> {
        if values.len() != given.len() {
            return Err(unsupported());
        }
        for (value, &held) in values.into_iter().zip(given) {
            let held = match held {
                Held::Tensor(tensor) if !is_tensor(value) => {
                    Held::Scalar(self.load(tensor, Dims::scalar()))
                }
                other => other,
            };
            self.values.insert(key(value), held);
        }
        Ok(())
    }

    /// What the region `number` of `op` yields for these arguments.
    pub(super) fn region(
        &mut self,
        op: Op<'_>,
        number: usize,
        arguments: &[Held],
    ) -> Result<Vec<Held>> {
        Ok(self.block(only_block(op, number)?, arguments)?.1)
    }

    /// The scalars that the region of `op` yields inside `loops`.
    pub(super) fn body(
        &mut self,
        op: Op<'_>,
        loops: &[Variable],
        arguments: &[Element],
    ) -> Result<Vec<Element>> {
        let outer = self.loops.replace(loops.to_vec());
        let is_running = |it: &&Element| it.uses().accumulator;
        self.nest.running = arguments.iter().filter(is_running).copied().collect();
        let arguments: Vec<_> = arguments.iter().copied().map(Held::Scalar).collect();
        let results = self.region(op, 0, &arguments)?;
        self.loops = outer;
        self.nest.running.clear();
        Held::scalars(&results)
    }

    fn operation(&mut self, op: Op<'_>, operands: &[Held]) -> Result<Vec<Held>> {
        let tensors = match (name_of(op).as_str(), operands) {
            ("scf.for", _) if is_on_elements(op) => return self.element_loop(op, operands),
            ("scf.if", [condition])
                if is_on_elements(op)
                    && (self.loops.is_some() || !nested(op).into_iter().any(gives_tensor)) =>
            {
                return self.element_branch(op, condition.scalar()?);
            }
            ("tensor.extract", [Held::Draft { .. }, ..]) => return self.read_draft(operands),
            ("tensor.insert", [_, Held::Draft { .. }, ..]) => return self.write_draft(operands),
            ("tensor.dim", &[Held::Draft { number, .. }, axis]) => {
                return self.operation(op, &[Held::Tensor(self.nest.drafts[number].base), axis]);
            }
            (name, _) if !gives_tensor(op) && !name.starts_with("scf.") => {
                let results = self.scalar_operation(op, operands)?;
                return Ok(results.into_iter().map(Held::Scalar).collect());
            }
            _ if self.loops.is_some() => {
                bail!("the loop IR cannot hold this op inside a loop over elements")
            }
            ("scf.if", [condition]) => {
                self.either(condition.scalar()?, |this, number| {
                    match op.regions().nth(number).and_then(|it| it.first_block()) {
                        Some(_) => as_tensors(&this.region(op, number, &[])?),
                        None => Ok(Vec::new()),
                    }
                })?
            }
            ("scf.for", _) => self.counted(op, operands)?,
            ("scf.while", _) => self.repeated(op, operands)?,
            ("linalg.generic", _) => self.generic(op, operands)?,
            ("tm_tensor.sort", _) => self.sort(op, &as_tensors(operands)?)?,
            ("tm_tensor.attention", _) => vec![self.attention(&as_tensors(operands)?)?],
            _ => vec![self.tensor_operation(op, operands)?],
        };
        Ok(tensors.into_iter().map(Held::Tensor).collect())
    }

    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            bail!("branches and loops nest more than {MAX_DEPTH} deep");
        }
        self.depth += 1;
        let result = work(self)?;
        self.depth -= 1;
        Ok(result)
    }

    /// What `side` gives for 0 if `condition` holds, and else for 1.
    fn either(
        &mut self,
        condition: Element,
        side: impl Fn(&mut Self, usize) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        self.nested(|this| {
            let this = RefCell::new(this);
            let side = |number| or_unwind(side(&mut this.borrow_mut(), number));
            Ok(branch(condition, || side(0), || side(1)))
        })
    }

    /// How many trips an `scf.for` makes, and the value of its counter in each.
    pub(super) fn trips(
        &mut self,
        op: Op<'_>,
        operands: &[Held],
    ) -> Result<(SymInt, impl Fn(SymInt) -> Held + use<>)> {
        let bounds = Held::scalars(&operands[..3])?;
        let [low, high, step] = [0, 1, 2].map(|it| bounds[it].to(DType::I64).resolved());
        let uses = Uses::of([low, high]);
        let step = step.as_index().and_then(SymInt::as_constant);
        let Some(step) = step.filter(|step| {
            (1..SymInt::MAX_SIZE).contains(step) && !op.has_attribute("unsignedCmp")
        }) else {
            bail!("its step is not a positive constant");
        };
        if uses.accumulator
            || !uses.variables.is_empty()
            || (!uses.loads.is_empty() && self.loops.is_some())
        {
            bail!("its bounds depend on a loop around it");
        }
        let (span, dtype) = (high.maximum(low) - low, bounds[0].dtype());
        let span = match (low.as_index(), high.as_index()) {
            (Some(low), Some(high)) if uses.loads.is_empty() => (high - low).max(0),
            _ => self.size(span),
        };
        Ok((span.ceil_div(step), move |trip: SymInt| {
            Held::Scalar((low + trip * step).to(dtype))
        }))
    }

    /// The next values that a loop carries. The loop IR's keep their shapes.
    fn carried(
        &mut self,
        op: Op<'_>,
        number: usize,
        given: &[Held],
        old: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let next = as_tensors(&self.region(op, number, given)?)?;
        if !next
            .iter()
            .map(|it| it.shape())
            .eq(old.iter().map(|it| it.shape()))
        {
            bail!("a tensor that the loop carries may change its shape");
        }
        Ok(next)
    }

    fn counted(&mut self, op: Op<'_>, operands: &[Held]) -> Result<Vec<Tensor>> {
        let ((count, counter), initial) = (self.trips(op, operands)?, as_tensors(&operands[3..])?);
        self.nested(|this| {
            Ok(repeat(count, &initial, |trip, old| {
                let given = [counter(trip)]
                    .into_iter()
                    .chain(old.iter().copied().map(Held::Tensor));
                or_unwind(this.carried(op, 0, &given.collect::<Vec<_>>(), &old))
            }))
        })
    }

    /// The position of a value that counts the trips of an `scf.while` from zero, and its limit,
    /// if `condition` requires that.
    fn counter(
        &self,
        op: Op<'_>,
        condition: Value<'_, '_>,
        initial: &[Held],
    ) -> Option<(usize, Element)> {
        let (mut pending, mut budget) = (vec![condition], 16);
        let (test, body) = (only_block(op, 0).ok()?, only_block(op, 1).ok()?);
        let is = |value, number: i64| self.held(value).ok() == Some(Held::Scalar(number.into()));
        while let Some(condition) = pending.pop().filter(|_| budget > 0) {
            budget -= 1;
            pending.extend(
                defined_by(condition, "arith.andi")
                    .iter()
                    .flat_map(|it| it.operands()),
            );
            let is_less = |&it: &Op<'_>| integers(it, "predicate").is_ok_and(|it| it == [2]);
            let Some(less) = defined_by(condition, "arith.cmpi").filter(is_less) else {
                continue;
            };
            let (counter, limit) = (less.operand(0).ok()?, less.operand(1).ok()?);
            let position = arguments(test).iter().position(|&it| it == counter)?;
            let next = defined_by(body.terminator()?.operand(position).ok()?, "arith.addi")?;
            let is_outside = |value| match OperationResult::try_from(value) {
                Ok(result) => result.owner().block() != Some(test),
                Err(_) => !arguments(test).contains(&value),
            };
            let end = test.terminator()?;
            let mut passed = end.operands().skip(1).zip(arguments(body));
            let counts = initial[position] == Held::Scalar(0.into())
                && passed.any(|(from, to)| from == counter && next.operand(0).ok() == Some(to))
                && is(next.operand(1).ok()?, 1)
                && defined_by(next.operand(1).ok()?, "arith.constant").is_some()
                && is_outside(limit);
            return Some((position, self.held(limit).ok()?.scalar().ok()?)).filter(|_| counts);
        }
        None
    }

    /// An `scf.while`. Its first region is read anew for each use: to test, to pass values on to the
    /// body, and to give the results.
    fn repeated(&mut self, op: Op<'_>, operands: &[Held]) -> Result<Vec<Tensor>> {
        let condition = (only_block(op, 0)?.terminator()).and_then(|end| end.operands().next());
        let condition = condition.ok_or_else(unsupported)?;
        let counter = self.counter(op, condition, operands);
        let count = match counter {
            Some((_, limit)) => self.size(limit.maximum(0).minimum(SymInt::MAX_SIZE)),
            None => SymInt::MAX_SIZE.into(),
        };
        let is_counted = counter.is_some() && defined_by(condition, "arith.cmpi").is_some();
        let (initial, first) = (
            as_tensors(operands)?,
            self.region(op, 0, operands)?[0].scalar()?,
        );
        let held = |all: &[Tensor]| all.iter().copied().map(Held::Tensor).collect::<Vec<_>>();
        let last = self.nested(|this| {
            let mut step = |trip: SymInt, old: Vec<Tensor>| {
                let mut given = held(&old);
                if let Some((position, _)) = counter {
                    given[position] = Held::Scalar(Element::from(trip).to(DType::I64));
                }
                let passed = or_unwind(this.region(op, 0, &given));
                let next = or_unwind(this.carried(op, 1, &passed[1..], &old));
                let tested = or_unwind(this.region(op, 0, &held(&next)));
                (or_unwind(tested[0].scalar()), next)
            };
            Ok(match is_counted {
                true => repeat(count, &initial, |trip, old| step(trip, old).1),
                false => repeat_while(count, first, &initial, step),
            })
        })?;
        as_tensors(&self.region(op, 0, &held(&last))?[1..])
    }
}
