//! `constants.rs`: a module per namespace, with an `OpId` constant per op.

use crate::model::Model;

pub(crate) fn emit(model: &Model) -> String {
    let mut text = String::from(super::HEADER);
    let ops: Vec<_> = model.registry.ops.iter().enumerate().collect();
    for group in ops.chunk_by(|left, right| left.1.schema.namespace == right.1.schema.namespace) {
        let namespace = &group[0].1.schema.namespace;
        text += &format!(
            "#[allow(dead_code, non_snake_case)]\npub(crate) mod r#{namespace} {{\n    use super::OpId;\n"
        );
        for &(id, _) in group {
            let name = model.identifiers[id].to_ascii_uppercase();
            text += &format!("    pub const {name}: OpId = OpId({id});\n");
        }
        text += "}\n";
    }
    text
}
