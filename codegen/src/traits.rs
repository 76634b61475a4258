//! An op's traits, from its annotations, its tags and the overrides.

use crate::overrides::{Aliasing, Override};
use crate::registry::Op;

/// What passes may assume about an op. `src/ops` documents each field.
#[derive(Clone, Debug)]
pub(crate) struct Traits {
    pub value_semantics: bool,
    pub read_only: bool,
    pub pure: bool,
    pub random: bool,
    pub effect: bool,
    pub metadata_only: bool,
    pub aliasing: Aliasing,
    /// Arguments written without an annotation, and the flag argument that turns the writes on.
    pub hidden_writes: Option<(Vec<usize>, Option<usize>)>,
}

impl Traits {
    pub fn of(op: &Op, overrides: &[Override]) -> Self {
        let schema = &op.schema;
        let values = || schema.arguments.iter().chain(&schema.returns);
        let open = schema.varargs || schema.varreturns;
        let read_only = (!open && !values().any(|value| value.is_written()))
            || overrides.iter().any(|exception| exception.read_only);

        let is_view = read_only
            && schema.arguments.first().is_some_and(|first| {
                first.ty.plain() == "Tensor" && first.ty.any_alias().is_some()
            })
            && schema
                .returns
                .iter()
                .any(|result| result.ty.innermost() == "Tensor" && result.ty.any_alias().is_some());
        let declared = if is_view {
            Aliasing::Always
        } else {
            Aliasing::Never
        };
        let aliasing = overrides
            .iter()
            .find_map(|exception| exception.aliasing)
            .unwrap_or(declared);

        let annotated = values().any(|value| value.ty.any_alias().is_some());
        let value_semantics = overrides
            .iter()
            .find_map(|exception| exception.value_semantics)
            .unwrap_or(!open && !annotated && aliasing == Aliasing::Never);

        let hidden_writes = overrides
            .iter()
            .find(|exception| !exception.writes.is_empty())
            .map(|exception| {
                let arguments = exception
                    .writes
                    .iter()
                    .filter_map(|name| schema.position(name));
                (
                    arguments.collect(),
                    exception
                        .when
                        .as_ref()
                        .and_then(|name| schema.position(name)),
                )
            });
        let random = op.has_tag("nondeterministic_seeded");
        // An op that returns nothing and writes nothing can only be there to check or to print.
        let silent = schema.returns.is_empty()
            && !schema.varreturns
            && !values().any(|value| value.is_written());
        let effect = silent || overrides.iter().any(|exception| exception.effect);
        Self {
            value_semantics,
            read_only,
            pure: value_semantics && !random && !effect && hidden_writes.is_none(),
            random,
            effect,
            metadata_only: op.has_tag("inplace_view")
                || overrides.iter().any(|exception| exception.metadata_only),
            aliasing,
            hidden_writes,
        }
    }

    /// The names of the flags that are set, as `src/ops` spells them.
    pub fn flags(&self) -> impl Iterator<Item = &'static str> {
        [
            (self.value_semantics, "VALUE_SEMANTICS"),
            (self.read_only, "READ_ONLY"),
            (self.pure, "PURE"),
            (self.random, "RANDOM"),
            (self.effect, "EFFECT"),
            (self.metadata_only, "METADATA_ONLY"),
            (self.aliasing == Aliasing::Always, "ALWAYS_ALIASES"),
            (self.aliasing == Aliasing::Maybe, "MAYBE_ALIASES"),
        ]
        .into_iter()
        .filter_map(|(set, name)| set.then_some(name))
    }
}
