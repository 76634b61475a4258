//! Branches, loops, and the way out of them when a check fails.
//!
//! In the reference pipeline a failure in the function's own region calls out. No other region can
//! be left early, so the rest of it goes under an `scf.if`, and it yields a status too. A function
//! of several blocks would be shorter, but MLIR 22 overwrites tensors that a later block still reads.

use opsmith_runtime::{DType, Result};

use super::super::can_fail;
use super::{Operand, Writer, extract, type_list, typed};
use crate::back::mlir::scalar::{Value, list};
use crate::loops::{Atom, Element, Loop, Predicate, Region, TensorId, TensorType};

/// An `scf` region that is being printed.
pub(super) struct Frame {
    types: Vec<TensorType>,
    /// Each `scf.if` that a check has opened: its results, and the status if the check fails.
    checks: Vec<(Results, Value)>,
}

/// The tensors of a region or an op, and its status if it can fail.
pub(super) type Results = (Vec<Operand>, Option<Value>);

/// `%1, %2 = `, or nothing for an op with no results.
fn assignment((tensors, status): &Results) -> String {
    let names = tensors.iter().map(|tensor| tensor.name);
    let names = list(names.chain(status.map(|status| status.name)));
    if names.is_empty() {
        names
    } else {
        names + " = "
    }
}

impl Writer<'_> {
    fn results(&mut self, types: &[TensorType], has_status: bool) -> Results {
        (
            self.fresh(types),
            has_status.then(|| self.code.fresh(DType::I32)),
        )
    }

    fn open_if(&mut self, condition: Value, types: &[TensorType], has_status: bool) -> Results {
        let results = self.results(types, has_status);
        let (names, types) = (assignment(&results), type_list(types, has_status));
        (self.code).open(format_args!("{names}scf.if {condition} -> ({types}) {{"));
        results
    }

    fn yield_results(&mut self, (tensors, status): &Results) {
        (self.code).line(format_args!("scf.yield {}", typed(tensors, *status)));
    }

    /// Runs what follows only if `condition` holds, and otherwise ends with `status`.
    pub(super) fn require(&mut self, condition: Value, status: Value) {
        let status = self.first_failure(status);
        let Some(mut frame) = self.frames.pop() else {
            return self.code.line(format_args!(
                "func.call @opsmith_require(%frame, {condition}, {status}) : (!llvm.ptr, i1, i32) -> ()"
            ));
        };
        let results = self.open_if(condition, &frame.types, true);
        frame.checks.push((results, status));
        self.frames.push(frame);
    }

    pub(super) fn is_success(&mut self, status: Value) -> Value {
        let success = self.code.integer(DType::I32, 0);
        self.code.compare(Predicate::Equal, status, success)
    }

    /// Goes on with an op's tensors if its status, should it have one, is success.
    fn propagate(&mut self, (tensors, status): Results) -> Vec<Operand> {
        if let Some(status) = status {
            let succeeded = self.is_success(status);
            self.require(succeeded, status);
        }
        tensors
    }

    fn coerce_all(&mut self, operands: Vec<Operand>, types: &[TensorType]) -> Vec<Operand> {
        let pairs = operands.into_iter().zip(types);
        pairs
            .map(|(operand, &ty)| self.coerce(operand, ty))
            .collect()
    }

    /// Prints a region, but for its terminator.
    fn region(
        &mut self,
        region: &Region,
        types: &[TensorType],
        has_status: bool,
    ) -> Result<Results> {
        let print = |this: &mut Self| this.nodes(&region.nodes);
        self.framed(print, &region.results, types, has_status)
    }

    /// The tensors `results` after `print`, or placeholders if a check in there has failed.
    pub(super) fn framed(
        &mut self,
        print: impl FnOnce(&mut Self) -> Result<()>,
        results: &[TensorId],
        types: &[TensorType],
        has_status: bool,
    ) -> Result<Results> {
        self.frames.push(Frame {
            types: types.to_vec(),
            checks: Vec::new(),
        });
        print(self)?;
        let tensors = self.coerce_all(self.operands(results), types);
        let deferred = self.deferred.filter(|_| self.frames.len() == 1);
        let mut results = (
            tensors,
            deferred.or_else(|| has_status.then(|| self.code.integer(DType::I32, 0))),
        );
        let checks = self.frames.pop().into_iter().flat_map(|frame| frame.checks);
        for (outer, status) in checks.rev() {
            self.yield_results(&results);
            self.code.reopen("} else {");
            let placeholders = self.placeholders(types);
            self.yield_results(&(placeholders, Some(status)));
            self.code.close("}");
            results = outer;
        }
        Ok(results)
    }

    pub(super) fn branch(
        &mut self,
        condition: Element,
        [then, otherwise]: [&Region; 2],
        types: &[TensorType],
    ) -> Result<Vec<Operand>> {
        let has_status = can_fail(&then.nodes) || can_fail(&otherwise.nodes);
        let condition = self.code.element(condition, &mut self.tensors);
        let results = self.open_if(condition, types, has_status);
        let taken = self.region(then, types, has_status)?;
        self.yield_results(&taken);
        self.code.reopen("} else {");
        let taken = self.region(otherwise, types, has_status)?;
        self.yield_results(&taken);
        self.code.close("}");
        Ok(self.propagate(results))
    }

    /// An `scf.while` that carries the counter, the tensors and, if the body can fail, a status.
    pub(super) fn repeat(&mut self, repeat: &Loop, types: &[TensorType]) -> Result<Vec<Operand>> {
        let has_status = can_fail(&repeat.body.nodes);
        let carried_types = self.types(&repeat.carried);
        let initial = self.coerce_all(self.operands(&repeat.initial), &carried_types);
        let count = self.code.index(repeat.count, &mut self.tensors);
        let zero = self.code.integer(DType::I64, 0);
        let success = has_status.then(|| self.code.integer(DType::I32, 0));
        let signature = type_list(&carried_types, has_status);
        let signature = ["i64", &signature].join(", ");
        let signature = signature.trim_end_matches(", ");
        let names = |counter: Value, (tensors, status): &Results| {
            let tensors = tensors.iter().map(|tensor| tensor.name);
            let names = [counter.name].into_iter().chain(tensors);
            names
                .chain(status.map(|status| status.name))
                .collect::<Vec<_>>()
        };
        let [results, tested, current] = [(); 3].map(|()| self.results(&carried_types, has_status));
        let [trips, tested_counter, counter] = [(); 3].map(|()| self.code.fresh(DType::I64));

        let tested_names = names(tested_counter, &tested);
        let starts = tested_names.iter().zip(names(zero, &(initial, success)));
        self.code.open(format_args!(
            "{} = scf.while ({}) : ({signature}) -> ({signature}) {{",
            list(names(trips, &results)),
            list(starts.map(|(name, start)| format!("{name} = {start}")))
        ));
        let mut goes_on = self.code.compare(Predicate::Less, tested_counter, count);
        let flag = repeat
            .proceed
            .map(|position| extract(&mut self.code, tested.0[position], ""));
        let succeeded = tested.1.map(|status| self.is_success(status));
        for condition in flag.into_iter().chain(succeeded) {
            goes_on = self.code.simple("arith.andi", goes_on, condition);
        }
        let passed = list(&tested_names);
        (self.code).line(format_args!(
            "scf.condition({goes_on}) {passed} : {signature}"
        ));

        self.code.reopen("} do {");
        let arguments = names(counter, &current)
            .into_iter()
            .zip(signature.split(", "));
        let arguments = list(arguments.map(|(name, ty)| format!("{name}: {ty}")));
        self.code.label(format_args!("bb0({arguments})"));
        self.code.bind_atom(Atom::Symbol(repeat.counter), counter);
        self.define(&repeat.carried, &current.0);
        let next = self.region(&repeat.body, &carried_types, has_status)?;
        let one = self.code.integer(DType::I64, 1);
        let next_counter = self.code.simple("arith.addi", counter, one);
        let next = list(names(next_counter, &next));
        (self.code).line(format_args!("scf.yield {next} : {signature}"));
        self.code.close("}");
        let tensors = self.propagate(results);
        Ok(self.coerce_all(tensors, types))
    }
}
