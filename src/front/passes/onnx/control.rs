//! Branches and loops that run in the compiled code, as `prim.If` and `prim.Loop`.

use opsmith_runtime::{Error, Result};

use super::emit::{Emitter, tensor_type, with};
use super::prelude::{Tensor, aten};
use super::sizes::Origin;
use crate::ir::{self, Block, Op, Position, Structural, Type};
use crate::loops::vocabulary::{placeholder, unknown_size};
use crate::loops::{Dims, Element, SymInt, catch, raise, refuse};

/// What one trip of a loop gives.
pub(crate) struct Trip {
    /// Whether to go on; `None` for yes.
    pub proceed: Option<Tensor>,
    pub carried: Vec<Tensor>,
    /// Tensors to stack over all trips. A loop that has any must not stop early.
    pub collected: Vec<Tensor>,
}

impl Emitter {
    fn begin(&mut self, kind: Structural, operands: &[ir::Value]) -> Op {
        let op = self.builder().op(kind, operands, []);
        self.open.push(op);
        self.branches = true;
        op
    }

    fn tensor_as(&mut self, tensor: Tensor, ty: &Type) -> ir::Value {
        let value = self.tensor(tensor);
        self.builder().cast(value, ty)
    }

    fn add_result(&mut self, op: Op, like: Tensor, shape: Dims) -> Tensor {
        let scratch = placeholder(like.dtype(), shape);
        let value = self.module.add_result(op, tensor_type(Tensor(scratch)));
        self.define(scratch, value)
    }

    fn add_argument(&mut self, block: Block, like: Tensor) -> Tensor {
        let value = self.module.add_argument(block, tensor_type(like));
        self.define(placeholder(like.dtype(), like.shape()), value)
    }
}

/// Runs `work` with new ops going to `position`, in a region whose numbers are forgotten afterwards.
fn inside<T>(position: Position, work: impl FnOnce() -> T) -> T {
    let outer = with(|emitter| {
        emitter.scopes.push(Default::default());
        std::mem::replace(&mut emitter.position, position)
    });
    let result = work();
    with(|emitter| {
        emitter.scopes.pop();
        emitter.position = outer;
    });
    result
}

/// Runs `work`. If it refuses, what it left unfinished is removed, and conversion can go on.
pub(crate) fn attempt<T>(work: impl FnOnce() -> T) -> Result<T> {
    step(work).map_err(|(_, error)| match with(|emitter| emitter.question) {
        // That is no failure: the walk will ask again.
        Some(_) => raise(error),
        None => error,
    })
}

/// As [`attempt`], for the walk. An error comes with the op that it is about.
pub(super) fn step<T>(work: impl FnOnce() -> T) -> Result<T, (Op, Error)> {
    let (open, scopes, position, current) = with(|emitter| {
        (
            emitter.open.len(),
            emitter.scopes.len(),
            emitter.position,
            emitter.current,
        )
    });
    catch(work).map_err(|error| {
        with(|emitter| {
            if let Some(&op) = emitter.open.get(open) {
                emitter.module.erase(op);
            }
            emitter.open.truncate(open);
            emitter.scopes.truncate(scopes);
            emitter.position = position;
            (std::mem::replace(&mut emitter.current, current), error)
        })
    })
}

fn truth(condition: Option<Tensor>) -> ir::Value {
    let condition = condition.map_or(Element::from(true), aten::bool_tensor);
    with(|emitter| emitter.number(condition))
}

fn require_alike(first: &[Tensor], second: &[Tensor], what: &str) {
    let kinds = |all: &[Tensor]| {
        let kind = |one: &Tensor| format!("{} of rank {}", one.dtype(), one.rank());
        all.iter().map(kind).collect::<Vec<_>>().join(", ")
    };
    if kinds(first) != kinds(second) {
        refuse!("{what} differ: ({}) and ({})", kinds(first), kinds(second));
    }
}

/// Ends the two blocks of the branch `op` with these tensors, which may differ in their sizes.
pub(super) fn join(op: Op, sides: [(Block, Vec<(Tensor, ir::Value)>); 2]) -> Vec<Tensor> {
    with(|emitter| {
        let size = |(a, b)| if a == b { a } else { unknown_size() };
        let result = |((a, _), (b, _)): (&(Tensor, _), &(Tensor, _))| {
            let shape = a.shape().into_iter().zip(b.shape()).map(size).collect();
            emitter.add_result(op, *a, shape)
        };
        let results: Vec<Tensor> = sides[0].1.iter().zip(&sides[1].1).map(result).collect();
        for (block, parts) in sides {
            let mut builder = ir::Builder::at_end(&mut emitter.module, block);
            let cast = |((_, value), &result)| builder.cast(value, &tensor_type(result));
            let values: Vec<_> = parts.into_iter().zip(&results).map(cast).collect();
            builder.op(Structural::IfYield, &values, []);
        }
        results
    })
}

/// Runs `body(counter, carried)` up to `count` times, if `proceed`. Gives the carried tensors, which
/// must keep their shapes, and the collected ones with a new first axis.
pub(crate) fn repeat(
    count: SymInt,
    proceed: Option<Tensor>,
    initial: &[Tensor],
    body: impl FnOnce(SymInt, Vec<Tensor>) -> Trip,
) -> (Vec<Tensor>, Vec<Tensor>) {
    let proceed = truth(proceed);
    let (op, block, draws) = with(|emitter| {
        let mut operands = vec![emitter.number(count.into()), proceed];
        operands.extend(
            initial
                .iter()
                .map(|&one| emitter.tensor_as(one, &tensor_type(one))),
        );
        let op = emitter.begin(Structural::Loop, &operands);
        (
            op,
            emitter.module.add_region(op, [Type::Int]),
            emitter.draws,
        )
    });
    let (buffers, may_stop) = inside(Position::End(block), || {
        let counter = unknown_size();
        let carried = with(|emitter| {
            let value = emitter.module.arguments(block)[0];
            emitter.learn(counter.into(), Origin::Value(value));
            initial
                .iter()
                .map(|&one| emitter.add_argument(block, one))
                .collect()
        });
        let trip = body(counter, carried);
        require_alike(initial, &trip.carried, "the values before and after a trip");
        for (before, after) in initial.iter().zip(&trip.carried) {
            let (before, after) = (before.shape(), after.shape());
            let differ = |(a, b): (SymInt, SymInt)| a.differs(b).as_bool() == Some(true);
            if before.into_iter().zip(after).any(differ) {
                refuse!(
                    "a tensor that the loop carries changes its shape from {before} to {after}"
                );
            }
        }
        let (mut buffers, mut next) = (Vec::new(), trip.carried);
        for item in trip.collected {
            let buffer = new_buffer(op, item.shape().inserted(0, count), item);
            let argument = with(|emitter| emitter.add_argument(block, buffer));
            next.push(aten::select_scatter(argument, item, 0, counter));
            buffers.push(buffer);
        }
        let mut operands = vec![truth(trip.proceed)];
        with(|emitter| {
            for (&tensor, &like) in next.iter().zip(initial.iter().chain(&buffers)) {
                operands.push(emitter.tensor_as(tensor, &tensor_type(like)));
            }
            (emitter.builder()).op(Structural::LoopCondition, &operands, []);
        });
        (buffers, trip.proceed.is_some())
    });
    with(|emitter| {
        // Such a loop may be run twice, first to count its trips.
        if may_stop && emitter.draws != draws {
            refuse!("random numbers in a loop that may stop early are not supported");
        }
        emitter.open.pop();
        let mut results = |all: &[Tensor]| {
            let result = |&like: &Tensor| emitter.add_result(op, like, like.shape());
            all.iter().map(result).collect()
        };
        (results(initial), results(&buffers))
    })
}

/// Zeros that are made before the loop `op`, from inside it, as one more of its operands.
fn new_buffer(op: Op, shape: Dims, item: Tensor) -> Tensor {
    let (position, scope) = with(|emitter| {
        let inner = std::mem::replace(&mut emitter.position, Position::Before(op));
        (inner, emitter.scopes.pop())
    });
    let buffer = Tensor::full(shape, 0, item.dtype());
    with(|emitter| {
        let value = emitter.tensor(buffer);
        emitter.module.add_operand(op, value);
        emitter.position = position;
        emitter.scopes.extend(scope);
    });
    buffer
}
