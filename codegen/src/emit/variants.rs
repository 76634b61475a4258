//! `variants.rs`: the table that drives ReduceOpVariants.

use super::Rows;
use crate::model::Model;

pub(crate) fn emit(model: &Model) -> String {
    let [mut rows, mut mappings]: [Rows; 2] = Default::default();
    for (id, variant) in model.variants.iter().enumerate() {
        let Some(variant) = variant else { continue };
        let writes: Vec<_> = variant
            .writes
            .iter()
            .map(|(argument, result)| format!("Write {{ argument: {argument}, result: {result} }}"))
            .collect();
        let mapping = mappings.share(format!(
            "Mapping(VariantKind::{:?}, &{:?}, &[{}])",
            variant.kind,
            variant.arguments,
            writes.join(", ")
        ));
        rows.push(format!("({id}, ({}, {mapping}))", variant.functional));
    }
    [
        super::HEADER.into(),
        rows.to_static("VARIANTS", "(u16, (u16, u16))"),
        mappings.to_static("MAPPINGS", "Mapping"),
    ]
    .concat()
}
