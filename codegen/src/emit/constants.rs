//! `constants.rs`: a module per namespace, with an `OpId` constant per op.

use crate::model::Model;

pub(crate) fn emit(model: &Model) -> String {
    super::by_namespace(model, "pub(crate)", 0..model.registry.ops.len(), |id| {
        format!(
            "    pub const {}: OpId = OpId({id});\n",
            model.identifiers[id].to_ascii_uppercase()
        )
    })
}
