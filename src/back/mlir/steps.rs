//! The one walk over a plan's steps, which prints its branches, loops, sizes and checks.

use opsmith_runtime::DType;

use super::scalar::{Code, Value};
use crate::back::schedule::{Buffer, Step};
use crate::loops::{Atom, Element, Predicate, SymInt, Symbol};

/// A function that runs a plan. The steps go in the blocks of its own region.
pub(super) trait Host: Sized {
    fn code(&mut self) -> &mut Code;

    /// Buffers change, so nothing that is loaded here may be remembered.
    fn scalar(&mut self, element: Element) -> Value;

    /// Ends the call with `message` unless `condition` holds.
    fn check(&mut self, condition: Value, message: &str);

    /// Hears of each size or count that a step works out.
    fn note(&mut self, _: Symbol, _: Value) {}

    /// Prints a step that reserves memory or starts work.
    fn act(&mut self, step: &Step);

    fn block(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| walk(self, step));
    }
}

pub(super) fn walk(host: &mut impl Host, step: &Step) {
    match step {
        Step::Bind { symbol, value } => {
            let value = host.scalar(*value);
            host.code().bind_atom(Atom::Symbol(*symbol), value);
            host.note(*symbol, value);
        }
        Step::Check { condition, message } => {
            let condition = host.scalar(*condition);
            host.check(condition, message);
        }
        Step::If {
            condition,
            then,
            otherwise,
        } => {
            let (condition, [first, second, after]) =
                (host.scalar(*condition), host.code().labels());
            (host.code()).line(format_args!("cf.cond_br {condition}, ^{first}, ^{second}"));
            for (label, steps) in [(first, then), (second, otherwise)] {
                host.code().label(label);
                host.code().enter_scope();
                host.block(steps);
                host.code().leave_scope();
                host.code().line(format_args!("cf.br ^{after}"));
            }
            host.code().label(after);
        }
        Step::Loop {
            counter,
            count,
            proceed,
            body,
        } => {
            let [zero, one, count] = [0.into(), 1.into(), *count].map(|it| host.scalar(it.into()));
            let code = host.code();
            let ([test, trip, after], current) = (code.labels(), code.fresh(DType::I64));
            code.line(format_args!("cf.br ^{test}({zero} : i64)"));
            code.label(format_args!("{test}({current}: i64)"));
            code.enter_scope();
            code.bind_atom(Atom::Symbol(*counter), current);
            host.note(*counter, current);
            let proceed = host.scalar(*proceed);
            let code = host.code();
            let remains = code.compare(Predicate::Less, current, count);
            let goes_on = code.simple("arith.andi", remains, proceed);
            code.line(format_args!("cf.cond_br {goes_on}, ^{trip}, ^{after}"));
            code.label(trip);
            host.block(body);
            let code = host.code();
            let next = code.simple("arith.addi", current, one);
            code.line(format_args!("cf.br ^{test}({next} : i64)"));
            code.leave_scope();
            code.label(after);
        }
        _ => host.act(step),
    }
}

/// Whether the bytes of `buffer` can be counted, unless that is evident.
pub(super) fn is_countable(buffer: &Buffer) -> Option<Element> {
    let bytes = buffer.strides().1 * buffer.dtype.size();
    // In floats, which cannot wrap around to a size that looks reasonable.
    let sizes = buffer
        .shape
        .into_iter()
        .map(|size| Element::from(size).to(DType::F64));
    let count = || sizes.fold(1.0.into(), |all: Element, size| all * size);
    (!bytes.is_at_most(SymInt::MAX_SIZE)).then(|| count().less(SymInt::MAX_SIZE as f64))
}
