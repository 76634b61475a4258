//! `typed.rs`: for each op with an entry, a function that builds it in the IR and a struct that
//! names its operands. `opsmith::dialect` publishes them, and shows their use.

use std::collections::{HashMap, HashSet};

use super::table::literal_expression;
use crate::model::Model;
use crate::names::{camel_case, rust_name};

pub(crate) fn emit(model: &Model, ids: impl Iterator<Item = usize> + Clone) -> String {
    let mut names = HashSet::new();
    let struct_names: HashMap<_, _> = ids
        .clone()
        .map(|id| {
            // Unlike `softmax`, `_softmax` is `_Softmax`; `Operands` keeps `Value` and the like free.
            let identifier = &model.identifiers[id];
            let underscores = identifier.len() - identifier.trim_start_matches('_').len();
            let mut name = format!(
                "{}{}Operands",
                &identifier[..underscores],
                camel_case(identifier)
            );
            while !names.insert((&model.registry.ops[id].schema.namespace, name.clone())) {
                name.push('_');
            }
            (id, name)
        })
        .collect();
    super::by_namespace(model, "pub", ids, |id| {
        builder(model, id) + &accessor(model, id, &struct_names[&id])
    })
}

fn builder(model: &Model, id: usize) -> String {
    let schema = &model.registry.ops[id].schema;
    let (mut parameters, mut operands) = (vec!["builder_: &mut Builder".to_string()], Vec::new());
    for argument in &schema.arguments {
        let name = rust_name(&argument.name);
        if argument
            .default
            .as_ref()
            .and_then(|default| literal_expression(default, &argument.ty))
            .is_some()
        {
            parameters.push(format!("{name}: Option<Value>"));
            operands.push(name);
        } else {
            parameters.push(format!("{name}: Value"));
            operands.push(format!("Some({name})"));
        }
    }
    let (result, pick) = match schema.returns.len() {
        1 => ("Value".into(), "::<1>"),
        count => (format!("[Value; {count}]"), ""),
    };
    format!(
        "    /// Adds `{schema}`.\n    pub fn {}({}) -> {result} {{\n        \
         builder_.call{pick}(crate::ops::{}, &[{}]){}\n    }}\n",
        rust_name(&model.identifiers[id]),
        parameters.join(", "),
        constant(model, id),
        operands.join(", "),
        if pick.is_empty() { "" } else { "[0]" },
    )
}

fn accessor(model: &Model, id: usize, name: &str) -> String {
    let fields: Vec<_> = model.registry.ops[id]
        .schema
        .arguments
        .iter()
        .map(|argument| rust_name(&argument.name))
        .collect();
    let declared: String = fields
        .iter()
        .map(|field| format!(" pub {field}: Value,"))
        .collect();
    let (fields, builder) = (fields.join(", "), &model.identifiers[id]);
    format!(
        "    /// The operands of [`{builder}()`].\n    pub struct {name} {{{declared} }}\n    impl {name} {{\n        \
         /// `None` if this is another op.\n        \
         pub fn of(module_: &Module, op_: Op) -> Option<Self> {{\n            \
         let [{fields}] = super::operands(module_, op_, crate::ops::{})?;\n            \
         Some(Self {{ {fields} }})\n        }}\n    }}\n",
        constant(model, id),
    )
}

fn constant(model: &Model, id: usize) -> String {
    let namespace = rust_name(&model.registry.ops[id].schema.namespace);
    format!(
        "{namespace}::{}",
        model.identifiers[id].to_ascii_uppercase()
    )
}
