//! What is known about each value of a function, found by running entries on a scratch graph.
//!
//! Type refinement, folding and decomposition all read this, so no rule is written twice. It never
//! fails: where an entry is missing or refuses, only the declared types are known.

mod fact;
mod probe;

use rustc_hash::FxHashMap;

pub(crate) use self::fact::{Fact, is_mutable, join_types, meet_types};
use opsmith_runtime::{DType, Error};

use self::probe::{probe, some_number, some_tensor};
use super::cse::may_change_container;
use crate::front::evaluate::{
    argument_sizes, broadcasting, can_run, conform, default_float, run, scalar_value,
};
use crate::ir::{self, Block, Module, Op, OpKind, Structural, TensorKind, TensorType, Type};
use crate::loops::vocabulary::{self, Value};
use crate::loops::{Graph, catch};
use crate::ops::{self, Call, OpId, VariantKind, prim};

/// A literal of no more elements than this may decide a shape, so its contents are kept.
const SMALL: usize = 64;
/// How often the ops of loops may be gone over again, in all, before their types are taken as given.
const MAX_REVISITS: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Facts {
    values: FxHashMap<ir::Value, Fact>,
    /// How the entry ran, for each op whose operands are known in full.
    pub calls: FxHashMap<Op, Call>,
    /// Why it did not.
    pub refusals: FxHashMap<Op, Error>,
    /// What the calls recorded.
    pub graph: Graph,
}

impl Facts {
    pub(crate) fn of(module: &Module, function: Op) -> Self {
        let body = module.body(function, 0);
        let ops = module.walk(body);
        let mut inference = Inference {
            module,
            facts: Self::default(),
            lists_change: ops.iter().any(|&op| may_change_container(module, op)),
            shapes_change: ops.iter().any(|&op| may_change_shape(module, op)),
            revisits: 0,
        };
        // The graph is scratch, and the facts so far hold even if recording it fails.
        let _ = vocabulary::record(broadcasting(module, function), || {
            vocabulary::set_default_float(default_float(module, function));
            let arguments = module
                .arguments(body)
                .iter()
                .zip(argument_sizes(module, function));
            for (&argument, sizes) in arguments {
                let fact = module.tensor_type(argument).map_or(Fact::Unknown, |ty| {
                    Fact::Tensor(TensorType {
                        sizes,
                        ..ty.with_kind(TensorKind::Value)
                    })
                });
                inference.define(argument, fact);
            }
            inference.block(body);
            inference.facts.graph = vocabulary::take_scratch();
            Ok(())
        });
        inference.facts
    }

    pub(crate) fn get(&self, value: ir::Value) -> &Fact {
        self.values.get(&value).unwrap_or(&Fact::Unknown)
    }

    fn all(&self, values: &[ir::Value]) -> Vec<Fact> {
        values
            .iter()
            .map(|&value| self.get(value).clone())
            .collect()
    }
}

/// Whether `op` may give a mutable tensor another shape, as `t_` and `out=` forms do.
fn may_change_shape(module: &Module, op: Op) -> bool {
    let may_write = match *module.kind(op) {
        OpKind::Registry(id) => {
            let writes = |argument: &ops::Argument| {
                argument.write && argument.ty.innermost() == ops::Type::Tensor
            };
            id.schema().arguments.iter().any(writes)
                && id
                    .variant()
                    .is_none_or(|variant| variant.kind != VariantKind::InPlace)
        }
        OpKind::Structural(structural) => {
            matches!(
                structural,
                Structural::Call | Structural::CallIndirect | Structural::CallMethod
            )
        }
        OpKind::Operator(_) | OpKind::Other(_) => true,
    };
    may_write
        && module
            .operands(op)
            .iter()
            .any(|&value| is_mutable(module.ty(value)))
}

struct Inference<'m> {
    module: &'m Module,
    facts: Facts,
    lists_change: bool,
    shapes_change: bool,
    revisits: usize,
}

impl Inference<'_> {
    /// Returns the facts of what the block's terminator takes.
    fn block(&mut self, block: Block) -> Vec<Fact> {
        let module = self.module;
        for op in module.ops(block) {
            let operands = self.facts.all(module.operands(op));
            if module.next(op).is_none() {
                return operands;
            }
            let results = module.results(op);
            let found = self
                .op(op, operands)
                .filter(|found| found.len() == results.len());
            let found = found.unwrap_or_else(|| vec![Fact::Unknown; results.len()]);
            for (&result, fact) in results.iter().zip(found) {
                self.define(result, fact);
            }
        }
        Vec::new()
    }

    /// Records `fact` together with what the value's type says.
    fn define(&mut self, value: ir::Value, mut fact: Fact) {
        let mut declared = self.module.ty(value).without_symbols();
        if matches!(fact, Fact::List(_)) && !self.stays_unchanged(value) {
            fact = Fact::Unknown;
        }
        if is_mutable(&declared) {
            let forget = |ty: TensorType| TensorType {
                sizes: ty.sizes.filter(|_| !self.shapes_change),
                ..ty
            };
            fact = fact.map_tensors(&forget);
            declared = declared.map_tensors(&|ty| forget(ty.clone()));
        }
        self.facts.values.insert(value, settled(fact, &declared));
    }

    /// Whether no op can add to a list or reorder it.
    fn stays_unchanged(&self, list: ir::Value) -> bool {
        let module = self.module;
        let is_list = |ty: &Type| matches!(ty, Type::List(_));
        let only_reads = |user: &ir::Use| {
            let hands_on = (module.results(user.op).iter())
                .any(|&result| module.ty(result).contains(&is_list));
            match module.registry_op(user.op) {
                Some(id) => id.has_value_semantics() || (id.is_read_only() && !hands_on),
                None => module.is(user.op, Structural::ListUnpack) && !hands_on,
            }
        };
        !self.lists_change
            || !module.ty(list).contains(&is_list)
            || module.uses(list).iter().all(only_reads)
    }

    fn op(&mut self, op: Op, mut operands: Vec<Fact>) -> Option<Vec<Fact>> {
        use Structural as S;
        let module = self.module;
        if let Some(id) = module.registry_op(op) {
            return self.registry_op(op, id, operands);
        }
        let fact = match module.structural(op)? {
            S::If => return Some(self.branch(op, &operands[0])),
            S::Loop => return Some(self.repeat(op, operands.split_off(2))),
            S::Derefine | S::StaticInfoCast | S::CopyToTensor => return Some(operands),
            // Two copies of one tensor differ if it is written between them.
            S::CopyToValueTensor => operands[0].map_tensors(&|ty| ty),
            S::ListConstruct | S::TupleConstruct => Fact::List(operands),
            S::ListUnpack | S::TupleUnpack => match operands.pop()? {
                Fact::List(items) => return Some(items),
                _ => return None,
            },
            S::TensorLiteral | S::ValueTensorLiteral => {
                let elements = module.literal(module.result(op))?;
                let sizes = elements.ty.static_shape()?;
                let count = sizes
                    .iter()
                    .try_fold(1, |count: usize, &size| count.checked_mul(size));
                match count
                    .filter(|&count| count <= SMALL)
                    .and_then(|_| elements.tensor().ok())
                {
                    Some(data) => Value::Tensor(vocabulary::constant(data)).into(),
                    None => Fact::Tensor(TensorType::new(
                        TensorKind::Value,
                        elements.ty.sizes.clone()?,
                        elements.ty.dtype()?,
                    )),
                }
            }
            _ => scalar_value(module.constant(*module.results(op).first()?)?).into(),
        };
        Some(vec![fact])
    }

    fn registry_op(&mut self, op: Op, id: OpId, operands: Vec<Fact>) -> Option<Vec<Fact>> {
        let module = self.module;
        self.facts.calls.remove(&op);
        self.facts.refusals.remove(&op);
        match (id, &operands[..]) {
            (prim::UNCHECKED_CAST, _) => return Some(operands),
            (prim::TUPLEINDEX, _) => {
                return self.registry_op(op, ops::aten::__GETITEM___T, operands);
            }
            _ if !id.is_read_only() => {
                let written =
                    |result| Some(operands.get(id.schema().aliased_argument(result)?)?.clone());
                return (0..module.results(op).len()).map(written).collect();
            }
            _ if !can_run(id) => return None,
            _ => {}
        }
        let Some(values) = operands.iter().map(Fact::value).collect::<Option<Vec<_>>>() else {
            return probe(id, &operands, &module.types(module.operands(op)));
        };
        // The same check by an earlier op may sit in another branch, or be removed.
        vocabulary::forget_checks();
        let traced = catch(|| {
            let (results, calls) = ops::trace(|| run(id, &values));
            let typed = results.into_iter().zip(module.results(op));
            let conformed = typed.map(|(value, &result)| conform(value, module.ty(result)).into());
            (conformed.collect(), calls)
        });
        match traced {
            Ok((results, mut calls)) => {
                self.facts.calls.extend(calls.pop().map(|call| (op, call)));
                Some(results)
            }
            Err(refusal) => {
                self.facts.refusals.insert(op, refusal);
                None
            }
        }
    }

    fn branch(&mut self, op: Op, condition: &Fact) -> Vec<Fact> {
        let module = self.module;
        let blocks = [0, 1].map(|region| module.body(op, region));
        let [then, otherwise] = blocks.map(|block| self.block(block));
        let raises = |block| {
            (module.ops(block)).any(|op| module.registry_op(op) == Some(prim::RAISEEXCEPTION))
        };
        match (condition.as_bool(), blocks.map(raises)) {
            (Some(true), _) | (None, [false, true]) => then,
            (Some(false), _) | (None, [true, false]) => otherwise,
            _ => then
                .iter()
                .zip(&otherwise)
                .map(|(a, b)| a.join(b))
                .collect(),
        }
    }

    /// Goes over the body until what is known of the carried values holds for every trip.
    fn repeat(&mut self, op: Op, mut carried: Vec<Fact>) -> Vec<Fact> {
        let block = self.module.body(op, 0);
        loop {
            if self.revisits > MAX_REVISITS {
                carried.fill(Fact::Unknown);
            }
            let facts = [Fact::Unknown].into_iter().chain(carried.iter().cloned());
            for (&argument, fact) in self.module.arguments(block).iter().zip(facts) {
                self.define(argument, fact);
            }
            let next = self.block(block);
            let joined: Vec<Fact> = (carried.iter().zip(next.iter().skip(1)))
                .map(|(a, b)| a.join(b))
                .collect();
            if joined == carried {
                return carried;
            }
            self.revisits += self.module.ops(block).count();
            carried = joined;
        }
    }
}

/// `fact` with what `declared` adds to it, as a value for entries wherever enough is known.
fn settled(fact: Fact, declared: &Type) -> Fact {
    let number = |dtype| Fact::Value(some_number(dtype));
    match (fact, declared) {
        (Fact::List(items), Type::Tuple(types)) if items.len() == types.len() => Fact::List(
            items
                .into_iter()
                .zip(types)
                .map(|(item, ty)| settled(item, ty))
                .collect(),
        ),
        (Fact::List(items), Type::List(ty)) => {
            Fact::List(items.into_iter().map(|item| settled(item, ty)).collect())
        }
        (fact @ (Fact::List(_) | Fact::Tensor(_)), Type::Optional(ty)) => settled(fact, ty),
        (Fact::Unknown, Type::Int) => number(DType::I64),
        (Fact::Unknown, Type::Float) => number(DType::F64),
        (Fact::Unknown, Type::Bool) => number(DType::Bool),
        (Fact::Unknown, Type::None) => Fact::Value(Value::None),
        (fact, Type::Tensor(declared)) => {
            let (found, declared) = (fact.tensor_type(), declared.with_kind(TensorKind::Value));
            let ty = found
                .as_ref()
                .map_or(declared.clone(), |found| meet_types(&declared, found));
            match (ty.dtype(), &ty.sizes) {
                _ if matches!(fact, Fact::Value(_)) && found.as_ref() == Some(&ty) => fact,
                (Some(dtype), Some(sizes)) if ty.encoding.is_none() => {
                    Fact::Value(Value::Tensor(some_tensor(dtype, sizes)))
                }
                _ => Fact::Tensor(ty),
            }
        }
        (fact, _) => fact,
    }
}
