//! `manifest.txt`: one line per op with all that was derived for it, for review and for snapshots.

use crate::model::Model;
use crate::variants::Source;

pub(crate) fn emit(model: &Model) -> String {
    let mut text = String::new();
    for (id, op) in model.registry.ops.iter().enumerate() {
        let traits = &model.traits[id];
        let mut words = vec![op.name.clone()];
        // Each of these three implies those after it.
        let implied = |flag: &&str| {
            (traits.pure && *flag == "VALUE_SEMANTICS")
                || (traits.value_semantics && *flag == "READ_ONLY")
        };
        words.extend(
            traits
                .flags()
                .filter(|flag| !implied(flag))
                .map(str::to_ascii_lowercase),
        );
        if traits.hidden_writes.is_some() {
            words.push("hidden_writes".into());
        }
        if !model.overrides[id].is_empty() {
            words.push("overridden".into());
        }
        if let Some(variant) = &model.variants[id] {
            let name = |index: usize| op.schema.arguments[index].name.as_str();
            let mut partner = format!(
                "{:?}->{}",
                variant.kind, model.registry.ops[variant.functional].name
            );
            if !variant
                .arguments
                .iter()
                .copied()
                .eq((0..variant.arguments.len()).map(Source::Argument))
            {
                let sources = variant.arguments.iter().map(|source| match *source {
                    Source::Argument(index) => name(index).into(),
                    Source::Default => "_".into(),
                    Source::DTypeOf(out) => format!("{}.dtype", name(out)),
                    Source::ArgumentElseDTypeOf(index, out) => {
                        format!("{} or {}.dtype", name(index), name(out))
                    }
                });
                partner += &format!("({})", sources.collect::<Vec<_>>().join(", "));
            }
            words.push(partner);
        }
        text += &(words.join(" ") + "\n");
    }
    text
}
