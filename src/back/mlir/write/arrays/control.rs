//! Branches, loops and checks. A region that can fail takes the status and hands it back.

use opsmith_runtime::DType;

use super::super::can_fail;
use super::ops::{Array, Block};
use super::{Field, Writer};
use crate::loops::{
    BinaryOp, Dims, Element, Loop, Region, SymInt, Symbol, TensorId, TensorType, Variable,
};

impl Writer<'_> {
    pub(super) fn check(&mut self, domain: &[Variable], condition: Element, message: &str) {
        let code = self.messages.status(self.origin.describe(message));
        let condition = self.without_broadcasts(condition);
        let used = condition.uses().variables;
        let mut domain = domain.to_vec();
        domain.retain(|it| used.contains(it) || !it.extent.is_at_least(1));
        let holds = self.reduction(BinaryOp::And, condition, &domain);
        let status = Field::of(self.status.expect("a function that checks has a status"));
        let status = self.formula([status, holds], |[status, holds]| {
            (holds | status.differs(0)).select(status, code)
        });
        self.status = Some(self.arranged(status, Dims::scalar()).array);
    }

    /// The tensors under `types`, which may know more or less about their sizes.
    fn coerced(&mut self, tensors: &[TensorId], types: &[TensorType]) -> Vec<Array> {
        let syntax = self.target.syntax();
        let coerce = |(&tensor, &ty): (&TensorId, &TensorType)| match self.whole(tensor) {
            array if syntax.tensor_type(array.ty) == syntax.tensor_type(ty) => {
                Array { ty, ..array }
            }
            array => self.reshaped(array, ty.shape),
        };
        tensors.iter().zip(types).map(coerce).collect()
    }

    /// The results of `region`, and then the status if that is `carried`.
    fn region(
        &mut self,
        region: &Region,
        types: &[TensorType],
        carried: Option<Array>,
    ) -> Vec<Array> {
        let outer = std::mem::replace(&mut self.status, carried);
        self.nodes(&region.nodes);
        let mut results = self.coerced(&region.results, types);
        results.extend(std::mem::replace(&mut self.status, outer));
        results
    }

    /// Takes the results of an op with regions, and its status if it has one.
    fn finish(&mut self, tensors: &[TensorId], arrays: &[Array]) {
        self.define_all(tensors, arrays);
        self.status = arrays.get(tensors.len()).copied().or(self.status);
    }

    pub(super) fn branch(
        &mut self,
        condition: Element,
        regions: [&Region; 2],
        results: &[TensorId],
    ) {
        let status = self
            .status
            .filter(|_| regions.iter().any(|it| can_fail(&it.nodes)));
        let (syntax, types) = (self.target.syntax(), self.types(results));
        let mut operands = vec![self.scalar(condition)];
        let mut blocks =
            regions.map(|it| self.block(&[], |writer, _| writer.region(it, &types, status)));
        if syntax.isolates_regions {
            operands.extend(Block::isolate(&mut blocks));
        }
        let types: Vec<_> = blocks[0].results.iter().map(|it| it.ty).collect();
        let arrays = self.op_with_regions((syntax.branch, ""), &operands, blocks.into(), &types);
        self.finish(results, &arrays);
    }

    /// Runs `body` on `initial` while `counter` is below `count`, and `goes_on` gives only trues.
    fn looped(
        &mut self,
        (counter, count): (Symbol, SymInt),
        initial: &[Array],
        goes_on: impl FnOnce(&mut Self, &[Array]) -> Vec<Field>,
        body: impl FnOnce(&mut Self, &[Array]) -> Vec<Array>,
    ) -> Vec<Array> {
        let (syntax, count) = (self.target.syntax(), self.element(count.into()));
        let mut operands = vec![self.scalar(Element::zero(DType::I64))];
        operands.extend(initial);
        let types: Vec<_> = operands.iter().map(|it| it.ty).collect();
        let test = self.block(&types, |writer, arguments| {
            let trips = Field::of(arguments[0]);
            let is_early = writer.formula([trips, count], |[trips, count]| trips.less(count));
            let others = goes_on(writer, &arguments[1..]).into_iter();
            let all = others.fold(is_early, |all, it| {
                writer.combined(BinaryOp::And, [all, it])
            });
            vec![writer.arranged(all, Dims::scalar()).array]
        });
        let trip = self.block(&types, |writer, arguments| {
            writer.symbols.insert(counter, arguments[0]);
            let mut results = body(writer, &arguments[1..]);
            results.insert(0, writer.each(arguments[0], |trips| trips + 1));
            results
        });
        let mut blocks = [test, trip];
        if syntax.isolates_regions {
            let outer = Block::isolate(&mut blocks);
            blocks[1].results.extend(&outer);
            operands.extend(outer);
        }
        let types: Vec<_> = operands.iter().map(|it| it.ty).collect();
        let results = self.op_with_regions((syntax.repeat, ""), &operands, blocks.into(), &types);
        results[1..=initial.len()].to_vec()
    }

    /// A loop of `count` trips that carries fields, each in its first frame.
    pub(super) fn counted(
        &mut self,
        count: SymInt,
        initial: &[Field],
        body: impl FnOnce(&mut Self, SymInt, &[Field]) -> Vec<Field>,
    ) -> Vec<Field> {
        let last = count.range().max.clamp(1, SymInt::MAX_SIZE.into()) as i64 - 1;
        let counter = Symbol::new(&format!("step#{}", self.symbols.len()), 0, last);
        let framed = |arrays: &[Array]| -> Vec<Field> {
            let pairs = arrays.iter().zip(initial);
            pairs
                .map(|(&array, first)| Field { array, ..*first })
                .collect()
        };
        let arrays: Vec<_> = initial.iter().map(|field| field.array).collect();
        let trip = |writer: &mut Self, arrays: &[Array]| {
            let next = body(writer, counter.into(), &framed(arrays))
                .into_iter()
                .zip(initial);
            next.map(|(field, first)| writer.arranged(field, first.frame).array)
                .collect()
        };
        framed(&self.looped((counter, count), &arrays, |_, _| Vec::new(), trip))
    }

    pub(super) fn repeat(&mut self, repeat: &Loop, results: &[TensorId]) {
        let (types, count) = (self.types(&repeat.carried), results.len());
        let mut initial = self.coerced(&repeat.initial, &types);
        initial.extend(
            self.status
                .filter(|_| can_fail(&repeat.body.nodes) || repeat.proceed.is_some()),
        );
        // After a failure the flag may never turn false.
        let goes_on = |writer: &mut Self, carried: &[Array]| {
            let flag = repeat.proceed.map(|position| carried[position]);
            let succeeded = carried
                .get(count)
                .map(|&it| writer.each(it, |status| status.equals(0)));
            flag.into_iter().chain(succeeded).map(Field::of).collect()
        };
        let arrays = self.looped(
            (repeat.counter, repeat.count),
            &initial,
            goes_on,
            |writer, carried| {
                writer.define_all(&repeat.carried, carried);
                writer.region(&repeat.body, &types, carried.get(count).copied())
            },
        );
        self.finish(results, &arrays);
    }
}
