//! How an op's name is spelt in YAML keys and in Rust.

use std::collections::HashSet;

use crate::registry::Registry;

/// The op that a YAML key stands for: `relu` is `aten.relu`, and `prims::sqrt` is `prims.sqrt`.
pub(crate) fn op_name(key: &str) -> String {
    match key.split_once("::") {
        Some((namespace, rest)) => format!("{namespace}.{rest}"),
        None => format!("aten.{key}"),
    }
}

/// Each op's identifier within its namespace: `add_tensor` for `aten.add.Tensor`.
///
/// Where two ops would share one (`size` and `Size`), the plainer keeps it and the other gains `_2`.
pub(crate) fn identifiers(registry: &Registry) -> Vec<String> {
    let mut order: Vec<_> = (0..registry.ops.len()).collect();
    order.sort_by_cached_key(|&id| {
        let op = &registry.ops[id];
        let capitalised = op
            .schema
            .base
            .starts_with(|first: char| first.is_ascii_uppercase());
        (!op.schema.overload.is_empty(), capitalised)
    });
    let mut taken = HashSet::new();
    let mut identifiers = vec![String::new(); order.len()];
    for id in order {
        let op = &registry.ops[id];
        let stem = op.name[op.schema.namespace.len() + 1..]
            .replace('.', "_")
            .to_ascii_lowercase();
        let mut identifier = stem.clone();
        let mut count = 1;
        while !taken.insert((&op.schema.namespace, identifier.clone())) {
            count += 1;
            identifier = format!("{stem}_{count}");
        }
        identifiers[id] = identifier;
    }
    identifiers
}

/// A schema's name as a Rust identifier: `self_` for `self`, `r#type` for `type`.
pub(crate) fn rust_name(name: &str) -> String {
    match name {
        "self" | "Self" | "super" | "crate" | "_" => format!("{name}_"),
        // syn's list of keywords predates `gen`.
        _ if name == "gen" || syn::parse_str::<syn::Ident>(name).is_err() => format!("r#{name}"),
        _ => name.into(),
    }
}

/// `IntToFloat` for `int_to_float`.
pub(crate) fn camel_case(name: &str) -> String {
    let words = name.split('_').filter_map(|word| word.split_at_checked(1));
    words
        .map(|(first, rest)| first.to_ascii_uppercase() + rest)
        .collect()
}
