//! RefineTypes: writes the dtypes, ranks and sizes that follow from the entries into the types.

use opsmith_runtime::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inference::{Facts, join_types, meet_types};
use crate::front::evaluate::argument_sizes;
use crate::ir::{
    Block, Builder, Module, Op, Size, Structural as S, TensorKind, TensorType, Type, Use, Value,
    is_subtype,
};
use crate::loops::{Element, Symbol};

/// Makes tensor types as precise as is known. What is not known stays as it was.
pub(crate) fn refine_types(module: &mut Module) -> Result<()> {
    // A caller fixes its callee's result types, and gives its symbols another meaning.
    let is_reference = |&op: &Op| {
        matches!(
            module.structural(op),
            Some(S::Call | S::FuncConstant | S::Method)
        )
    };
    let stands_alone = !module.walk(module.top()).iter().any(is_reference);
    for function in module.functions() {
        let facts = Facts::of(module, function);
        let sizes = argument_sizes(module, function)
            .into_iter()
            .flatten()
            .flatten()
            .flatten();
        let symbols = sizes.flat_map(|size| Element::from(size).uses().symbols);
        let mut refiner = Refiner {
            symbols: symbols.filter(|_| stands_alone).collect(),
            before: FxHashMap::default(),
            module,
            facts,
            stands_alone,
        };
        let body = refiner.module.body(function, 0);
        for argument in refiner.module.arguments(body).to_vec() {
            refiner.refine(argument);
        }
        refiner.block(body);
    }
    Ok(())
}

/// [`refine_types`], but only if the dtype or the sizes of some mutable tensor are unknown.
pub(super) fn refine_mutable_types(module: &mut Module) -> Result<()> {
    let is_open = |&value: &Value| {
        module.tensor_type(value).is_some_and(|ty| {
            ty.kind == TensorKind::Mutable
                && (ty.dtype().is_none() || super::layouts::sizes_of(module, value).is_none())
        })
    };
    let ops = module.walk(module.top());
    match ops
        .into_iter()
        .any(|op| module.results(op).iter().any(is_open))
    {
        true => refine_types(module),
        false => Ok(()),
    }
}

struct Refiner<'m> {
    module: &'m mut Module,
    facts: Facts,
    /// Whether the result types may change.
    stands_alone: bool,
    /// Those of the arguments. Any other has no meaning outside this pass.
    symbols: FxHashSet<Symbol>,
    /// The types that were replaced.
    before: FxHashMap<Value, Type>,
}

impl Refiner<'_> {
    fn refine(&mut self, value: Value) {
        let Some(mut found) = self.facts.get(value).tensor_type() else {
            return;
        };
        let is_lasting = |size: &Size| {
            let symbols = size
                .iter()
                .flat_map(|&size| Element::from(size).uses().symbols);
            symbols
                .into_iter()
                .all(|symbol| self.symbols.contains(&symbol))
        };
        for size in found
            .sizes
            .iter_mut()
            .flatten()
            .filter(|size| !is_lasting(size))
        {
            *size = None;
        }
        self.narrow(value, &found);
    }

    fn narrow(&mut self, value: Value, found: &TensorType) {
        let declared = self
            .module
            .tensor_type(value)
            .filter(|ty| ty.kind != TensorKind::Builtin);
        if let Some(refined) = declared.map(|declared| meet_types(declared, found)) {
            (self.before.entry(value)).or_insert_with(|| self.module.ty(value).clone());
            self.module.set_type(value, refined);
        }
    }

    fn block(&mut self, block: Block) {
        for op in self.module.ops(block).collect::<Vec<_>>() {
            let results = self.module.results(op).to_vec();
            match self.module.structural(op) {
                Some(S::If) => self.branch(op),
                Some(S::Loop) => self.repeat(op),
                Some(S::IfYield | S::LoopCondition | S::BindSymbolicShape) => {}
                Some(S::Return) if self.stands_alone => {}
                Some(S::StaticInfoCast) => self.cast(op),
                Some(S::TensorLiteral | S::ListUnpack) => {
                    results.into_iter().for_each(|result| self.refine(result));
                }
                Some(S::CopyToTensor | S::CopyToValueTensor) => {
                    self.refine(results[0]);
                    self.match_other_kind(op, results[0]);
                }
                Some(S::Overwrite) => self.match_other_kind(op, self.module.operands(op)[1]),
                Some(S::ListConstruct) => self.list(op),
                None if self
                    .module
                    .registry_op(op)
                    .is_some_and(|id| id.allows_type_refinement()) =>
                {
                    results.into_iter().for_each(|result| self.refine(result));
                }
                _ => {
                    let inner = self.module.regions(op).concat();
                    let inner: Vec<Op> = inner
                        .into_iter()
                        .flat_map(|block| self.module.walk(block))
                        .collect();
                    inner
                        .into_iter()
                        .chain([op])
                        .for_each(|op| self.restore_operands(op));
                }
            }
        }
    }

    /// Casts an operand to `ty`, unless the two print alike.
    fn require(&mut self, op: Op, index: usize, ty: &Type) {
        let operand = self.module.operands(op)[index];
        if self.module.ty(operand).without_symbols() != ty.without_symbols() {
            let cast = Builder::before(self.module, op).cast(operand, ty);
            self.module.set_operand(op, index, cast);
        }
    }

    /// For an op that does not allow refinement.
    fn restore_operands(&mut self, op: Op) {
        for (index, operand) in self.module.operands(op).to_vec().into_iter().enumerate() {
            if let Some(ty) = self.before.get(&operand).cloned() {
                self.require(op, index, &ty);
            }
        }
    }

    /// Gives the first operand the sizes and dtype of `other`.
    fn match_other_kind(&mut self, op: Op, other: Value) {
        let own = self.module.tensor_type(self.module.operands(op)[0]);
        if let Some((own, other)) = own.zip(self.module.tensor_type(other)) {
            self.require(op, 0, &other.with_kind(own.kind).into());
        }
    }

    fn cast(&mut self, op: Op) {
        let (operand, result) = (self.module.operands(op)[0], self.module.result(op));
        self.refine(result);
        let printed = |value| self.module.ty(value).without_symbols();
        let accepts_any = |user: &Use| match self.module.structural(user.op) {
            None => self.module.registry_op(user.op).is_some(),
            Some(S::Return) => self.stands_alone,
            Some(S::CopyToTensor | S::CopyToValueTensor | S::Overwrite | S::StaticInfoCast) => true,
            Some(S::IfYield | S::Loop | S::LoopCondition) => true,
            Some(_) => false,
        };
        if printed(operand) == printed(result) {
            // Other users get their old type back later, which is that of the cast.
            let users: Vec<_> = self
                .module
                .uses(result)
                .iter()
                .copied()
                .filter(accepts_any)
                .collect();
            for user in users {
                self.module.set_operand(user.op, user.index, operand);
            }
        }
        if self.module.uses(result).is_empty() {
            self.module.erase(op);
        }
    }

    fn list(&mut self, op: Op) {
        let Type::List(item) = self.module.ty(self.module.result(op)).clone() else {
            return;
        };
        let fits = |&operand: &Value| is_subtype(self.module.ty(operand), &item);
        if !self.module.operands(op).iter().all(fits) {
            self.restore_operands(op);
        }
    }

    fn branch(&mut self, op: Op) {
        let blocks = self.module.regions(op).concat();
        blocks.iter().for_each(|&block| self.block(block));
        let ends: Vec<Op> = blocks
            .iter()
            .filter_map(|&block| self.module.terminator(block))
            .collect();
        for (index, result) in self.module.results(op).to_vec().into_iter().enumerate() {
            let yielded = ends
                .iter()
                .map(|&end| self.module.tensor_type(self.module.operands(end)[index]));
            if let [Some(a), Some(b)] = yielded.collect::<Vec<_>>()[..] {
                self.narrow(result, &join_types(a, b));
            }
            let ty = self.module.ty(result).clone();
            ends.iter().for_each(|&end| self.require(end, index, &ty));
        }
    }

    fn repeat(&mut self, op: Op) {
        let block = self.module.body(op, 0);
        let carried = self.module.arguments(block)[1..].to_vec();
        carried.iter().for_each(|&argument| self.refine(argument));
        self.block(block);
        let end = self.module.terminator(block);
        for (index, ty) in self.module.types(&carried).iter().enumerate() {
            self.require(op, index + 2, ty);
            end.inspect(|&end| self.require(end, index + 1, ty));
            if let Type::Tensor(ty) = ty {
                self.narrow(self.module.results(op)[index], ty);
            }
        }
    }
}
