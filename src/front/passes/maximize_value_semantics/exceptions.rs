//! Checks, when the model runs, the sharing that the rewrite has relied on: see Note "Exceptions".

use opsmith_runtime::Result;

use super::Rewrite;
use super::link::View;
use super::memory::{Time, undecided};
use crate::front::passes::formulas;
use crate::front::passes::layouts::Sharing;
use crate::ir::{Attribute, Builder, Op, Structural, Value};
use crate::loops::Element;

/// An op that shares memory with its operand at some sizes and not at others.
pub(super) struct Exception {
    op: Op,
    /// Holds at the sizes for which the rewrite is wrong.
    condition: Element,
    /// The operand, and its contents just before the op.
    source: View,
    contents: Value,
    time: Time,
}

impl Rewrite<'_> {
    /// Notes the exception that `op` has, if it has one, and returns its number.
    pub(super) fn note_exception(&mut self, op: Op) -> Result<Option<usize>> {
        let Some(condition) = self.layouts.exception(op) else {
            return Ok(None);
        };
        let operand = self.module.operands(op)[0];
        let Some(source) = self.view(operand) else {
            return Ok(None);
        };
        let (contents, time) = (self.read(op, operand)?, self.memory.now());
        self.exceptions.push(Exception {
            op,
            condition,
            source,
            contents,
            time,
        });
        Ok(Some(self.exceptions.len() - 1))
    }

    /// Has a call fail at each exception that a write could reveal. `inputs` tell the sizes.
    pub(super) fn exclude_exceptions(&mut self, inputs: &[Value]) -> Result<()> {
        for (number, exception) in self.exceptions.iter().enumerate() {
            let Exception { op, time, .. } = *exception;
            let (matters, [given, usual]) = match self.layouts.sharing(op) {
                Sharing::Nothing => (self.memory.relies_on_copy(number), ["view", "copy"]),
                _ => {
                    let mut origins = self.memory.origins(exception.source);
                    let is_written = |origin| self.memory.write_since(origin, time).is_some();
                    (origins.any(is_written), ["copy", "view"])
                }
            };
            if !matters {
                continue;
            }
            let mut builder = Builder::before(self.module, op);
            let tensors = [&[exception.contents], inputs].concat();
            let Some(holds) = formulas::compute(&mut builder, !exception.condition, &tensors)
            else {
                return Err(undecided(self.module, op));
            };
            let check = builder.op(Structural::RuntimeAssert, &[holds], []);
            let message = format!(
                "at these sizes PyTorch gives a {given} here and at others a {usual}, which a later \
                 write tells apart; `clone()` the result, or export for these sizes"
            );
            (self.module).set_attribute(check, "message", Attribute::string(message));
        }
        Ok(())
    }
}
