//! Converts the ops after a run-time condition once for each answer, until the two agree again.
//!
//! An entry that needs a rank or a branch decided calls `decide`. Its op, and as many of the next
//! as it takes, then go into both sides of a `prim.If`. A side that cannot be converted, say
//! because a later op cannot take its rank, becomes a check that fails the call.

use std::cell::OnceCell;

use opsmith_runtime::Error;
use rustc_hash::FxHashMap;

use super::control::{join, step};
use super::emit::{Scope, with};
use super::formulas::Evaluation;
use super::operand::{Form, Operand, Sequence, Stored};
use super::tensor::Tensor;
use crate::ir::{Block, Module, Op, Position, Structural, Value};
use crate::loops::ASSUMED;
use crate::loops::{Element, raise, refuse};

/// How many branches and loops may be open at once.
const MAX_OPEN: usize = 100;

/// The ops of one graph, without its terminator.
pub(super) struct Walk {
    block: Block,
    ops: Vec<Op>,
    convert: fn(Op),
    positions: OnceCell<FxHashMap<Op, usize>>,
}

/// One answer, and how far it has got.
struct Side {
    taken: bool,
    block: Block,
    scope: Scope,
    next: usize,
}

/// A `prim.If` under construction.
struct Fork {
    op: Op,
    truth: Value,
    sides: [Side; 2],
}

/// How the values that two sides give for one of the graph's become one.
enum Meeting {
    Same(Operand),
    /// A tensor or a stored sequence.
    Formed(Form),
    /// A sequence of so many tensors.
    Listed(usize),
}

impl Walk {
    pub(super) fn run(block: Block, ops: Vec<Op>, convert: fn(Op)) {
        let walk = Self {
            block,
            ops,
            convert,
            positions: OnceCell::new(),
        };
        let mut next = 0;
        while next < walk.ops.len() {
            next = walk.advance(next);
        }
    }

    /// Converts at least the op at `position`, and gives the position of the first that is left.
    fn advance(&self, position: usize) -> usize {
        let Err((blamed, error)) = step(|| (self.convert)(self.ops[position])) else {
            return position + 1;
        };
        match with(|emitter| emitter.question.take()) {
            Some(condition) => self.fork(position, condition),
            None => blame(blamed, error),
        }
    }

    fn fork(&self, start: usize, condition: Element) -> usize {
        let mut fork = Fork::new(self.ops[start], start, condition);
        let (mut live, mut surveyed) = (Vec::new(), start);
        loop {
            let which = usize::from(fork.sides[1].next < fork.sides[0].next);
            let (next, needs) = (fork.sides[which].next, with(|emitter| emitter.needed.len()));
            match fork.inside(which, || self.advance(next)) {
                Ok(next) => fork.sides[which].next = next,
                Err((blamed, error)) if with(|emitter| emitter.is_stuck(needs)) => {
                    with(|emitter| emitter.module.erase(fork.op));
                    blame(blamed, error)
                }
                Err((blamed, error)) => {
                    let cause = with(|emitter| emitter.describe(blamed, &error));
                    return fork.settle(1 - which, format!("these inputs lead to {cause}"));
                }
            }
            let is_affordable = next == start || with(|emitter| emitter.spend_on_a_side());
            let next = fork.sides[0].next;
            if next != fork.sides[1].next {
                continue;
            }
            with(|emitter| {
                let made = self.ops[surveyed..next]
                    .iter()
                    .flat_map(|&op| emitter.module.results(op));
                live.extend(made.map(|&value| (value, self.last_use(&emitter.module, value))));
            });
            live.retain(|&(_, last)| last >= next);
            surveyed = next;
            let is_last = next == self.ops.len() || !is_affordable;
            let values: Vec<Value> = live.iter().map(|pair| pair.0).collect();
            if fork.join(&values, is_last || next == start + 1) {
                return next;
            }
            if is_last {
                let which = self.choose(&fork, condition.resolved());
                let message = format!("{ASSUMED}: for these, a result has another rank");
                return fork.settle(which, message);
            }
        }
    }

    /// The position of the last op that reads `value`, perhaps in a subgraph. The terminator is past all.
    fn last_use(&self, module: &Module, value: Value) -> usize {
        let positions =
            (self.positions).get_or_init(|| self.ops.iter().copied().zip(0..).collect());
        let position = |user: Op| {
            let mut around = std::iter::successors(Some(user), |&op| module.parent_op(op));
            around
                .find_map(|op| positions.get(&op).copied())
                .unwrap_or(self.ops.len())
        };
        module
            .uses(value)
            .iter()
            .map(|user| position(user.op))
            .max()
            .unwrap_or(0)
    }

    /// The side to keep, where the two end in different ranks: a call's results have fixed ones.
    fn choose(&self, fork: &Fork, key: Element) -> usize {
        with(|emitter| {
            let is_top = emitter.module.owner(self.block) == emitter.function;
            let (sizes, is_end) = (&emitter.hints.sizes, fork.sides[0].next == self.ops.len());
            let any = Evaluation::new(|symbol| sizes.contains_key(&symbol).then_some(1)).truth(key);
            if is_end && !is_top && any.is_some() {
                // The ops after this graph may well agree again.
                emitter.module.erase(fork.op);
                emitter.question = Some(key);
                refuse!("the rank of its output depends on the input's sizes");
            }
            if let Some(taken) = Evaluation::new(|symbol| *sizes.get(&symbol)?).truth(key) {
                return usize::from(!taken);
            }
            let inputs = emitter.inputs_behind(fork.truth);
            if !inputs.is_empty() && inputs.is_subset(&emitter.hints.switches) {
                emitter.needed.extend(inputs);
                emitter.module.erase(fork.op);
                refuse!("the rank of an output depends on an input's value");
            }
            let last = emitter.module.ops(self.block).last().filter(|_| is_top);
            let outputs = last.map_or(&[][..], |last| emitter.module.operands(last));
            let is_as_declared = |side: &Side| {
                outputs
                    .iter()
                    .zip(&emitter.hints.ranks)
                    .all(
                        |(output, declared)| match (side.scope.operands.get(output), declared) {
                            (Some(Operand::Tensor(tensor)), Some(rank)) => tensor.rank() == *rank,
                            _ => true,
                        },
                    )
            };
            usize::from(is_as_declared(&fork.sides[1]) || !is_as_declared(&fork.sides[0]))
        })
    }
}

fn blame(op: Op, error: Error) -> ! {
    with(|emitter| emitter.current = op);
    raise(error)
}

impl Fork {
    fn new(asker: Op, start: usize, condition: Element) -> Self {
        let key = condition.resolved();
        with(|emitter| {
            emitter.current = asker;
            if emitter.open.len() >= MAX_OPEN {
                refuse!("more than {MAX_OPEN} conditions are open at once");
            }
            let truth = emitter.number(condition);
            let op = emitter.builder().op(Structural::If, &[truth], []);
            emitter.branches = true;
            let sides = [true, false].map(|taken| Side {
                taken,
                block: emitter.module.add_region(op, []),
                scope: Scope {
                    answers: [(key, taken)].into_iter().collect(),
                    ..Scope::default()
                },
                next: start,
            });
            Self { op, truth, sides }
        })
    }

    fn inside<T>(&mut self, which: usize, work: impl FnOnce() -> T) -> Result<T, (Op, Error)> {
        let side = &mut self.sides[which];
        let outer = with(|emitter| {
            emitter.open.push(self.op);
            emitter.scopes.push(std::mem::take(&mut side.scope));
            (
                std::mem::replace(&mut emitter.position, Position::End(side.block)),
                emitter.current,
            )
        });
        let result = step(work);
        with(|emitter| {
            emitter.open.pop();
            side.scope = emitter.scopes.pop().unwrap_or_default();
            (emitter.position, emitter.current) = outer;
        });
        result
    }

    /// Keeps one side alone. A call that would take the other fails with `message`.
    fn settle(self, which: usize, message: String) -> usize {
        let Side {
            taken,
            block,
            scope,
            next,
        } = self.sides.into_iter().nth(which).expect("there are two");
        with(|emitter| {
            let after = std::mem::replace(&mut emitter.position, Position::Before(self.op));
            emitter.assert(self.truth, taken, &message);
            emitter.position = after;
            for op in emitter.module.ops(block).collect::<Vec<_>>() {
                emitter.module.move_op(op, Position::Before(self.op));
            }
            emitter.module.erase(self.op);
            let outer = emitter.scope();
            outer.numbers.extend(scope.numbers);
            outer.operands.extend(scope.operands);
            outer.answers.extend(scope.answers);
        });
        next
    }

    /// Ends the branch, if the sides agree on the `live` values. Unless it `must`, it waits
    /// for those that are known now and would not be afterwards, such as axes and shapes.
    fn join(&mut self, live: &[Value], must: bool) -> bool {
        let pair = |value| [0, 1].map(|which| self.sides[which].scope.operands[value].clone());
        let pairs: Vec<[Operand; 2]> = live.iter().map(pair).collect();
        let meetings = pairs.iter().map(|pair| Meeting::of(pair, must));
        let Some(meetings) = meetings.collect::<Option<Vec<_>>>() else {
            return false;
        };
        let sides = [0, 1].map(|which| {
            let parts = self.inside(which, || {
                let all = meetings
                    .iter()
                    .zip(&pairs)
                    .flat_map(|(meeting, pair)| meeting.parts(&pair[which]));
                all.map(|part| (part, with(|emitter| emitter.tensor(part))))
                    .collect()
            });
            (
                self.sides[which].block,
                parts.unwrap_or_else(|(op, error)| blame(op, error)),
            )
        });
        let mut results = join(self.op, sides).into_iter();
        for (&value, meeting) in live.iter().zip(meetings) {
            let operand = meeting.operand(&mut results);
            with(|emitter| emitter.scope().operands.insert(value, operand));
        }
        true
    }
}

impl Meeting {
    fn of([a, b]: &[Operand; 2], must: bool) -> Option<Self> {
        let merged = |a: &Operand, b: &Operand| Form::of(a)?.merged(&Form::of(b)?);
        let is_alike = |(&a, &b)| merged(&Operand::Tensor(a), &Operand::Tensor(b)).is_some();
        match (a, b) {
            _ if a == b => Some(Self::Same(a.clone())),
            (&Operand::Tensor(x), &Operand::Tensor(y))
                if x.elements().is_some_and(|x| Some(x) == y.elements()) =>
            {
                Some(Self::Same(a.clone()))
            }
            (Operand::Tensor(x), Operand::Tensor(y))
                if !must && x.is_foldable() && y.is_foldable() =>
            {
                None
            }
            (
                Operand::Sequence(Sequence {
                    stored: None,
                    items: a,
                }),
                Operand::Sequence(Sequence {
                    stored: None,
                    items: b,
                }),
            ) if a.len() == b.len() && a.iter().zip(b).all(is_alike) => Some(Self::Listed(a.len())),
            _ => merged(a, b).map(Self::Formed),
        }
    }

    /// The tensors that a side yields for `operand`.
    fn parts(&self, operand: &Operand) -> Vec<Tensor> {
        match (self, operand) {
            (Self::Formed(_), Operand::Tensor(tensor)) => vec![*tensor],
            (Self::Formed(Form::Sequence(Some(pattern))), Operand::Sequence(all)) => {
                all.vectors(pattern).into()
            }
            (Self::Listed(_), Operand::Sequence(all)) => all.items.clone(),
            _ => Vec::new(),
        }
    }

    /// The inverse of [`parts`](Self::parts), from the branch's results.
    fn operand(self, results: &mut impl Iterator<Item = Tensor>) -> Operand {
        let mut next = || results.next().expect("each part has a result");
        match self {
            Self::Same(operand) => operand,
            Self::Listed(count) => {
                Operand::Sequence(Vec::from_iter((0..count).map(|_| next())).into())
            }
            Self::Formed(form @ Form::Sequence(_)) => match form.outside() {
                Form::Sequence(Some(pattern)) => {
                    Operand::Sequence(Stored::new([next(), next()], pattern).into())
                }
                _ => Operand::Sequence(Sequence::default()),
            },
            Self::Formed(_) => Operand::Tensor(next()),
        }
    }
}
