//! Lays registries over one another: the baseline, the exported one, then each extension's.
//!
//! Entries are compiled against the signatures that they were written for. So that a build works
//! with any release, a later layer takes no op away, and does not change the signature of an op that
//! has an entry: a model that passes an argument which the entry does not know is then refused.

use crate::binding::{result_type, rust_type};
use crate::registry::{Op, Registry};

/// Adds `layer`'s ops to `registry`. Returns the names of those that kept their old signature.
pub(crate) fn overlay(
    registry: &mut Registry,
    layer: Registry,
    has_entry: impl Fn(&str) -> bool,
) -> Vec<String> {
    if layer.ops.iter().any(|op| op.schema.namespace == "aten") {
        registry.pytorch = layer.pytorch;
    }
    let (mut added, mut kept) = (Vec::new(), Vec::new());
    for op in layer.ops {
        let Some(position) = registry.find(&op.name) else {
            added.push(op);
            continue;
        };
        let old = &mut registry.ops[position];
        if has_entry(&op.name) && signature(old) != signature(&op) {
            adopt_defaults(old, &op);
            kept.push(op.name);
        } else {
            *old = op;
        }
    }
    registry.ops.extend(added);
    registry
        .ops
        .sort_by(|left, right| left.name.cmp(&right.name));
    kept
}

/// All that an entry's code depends on: its variables, their Rust types, and its result's.
fn signature(op: &Op) -> (Vec<(&str, String)>, String) {
    let arguments = op
        .schema
        .arguments
        .iter()
        .map(|argument| (argument.name.as_str(), rust_type(&argument.ty, false)));
    (arguments.collect(), result_type(&op.schema))
}

/// Models leave out what equals their own release's default, so those defaults must apply.
fn adopt_defaults(old: &mut Op, new: &Op) {
    for argument in &mut old.schema.arguments {
        if let Some(position) = new.schema.position(&argument.name) {
            let newer = &new.schema.arguments[position];
            let fits = newer.ty.plain().trim_end_matches('?')
                == argument.ty.plain().trim_end_matches('?')
                && (argument.ty.plain().ends_with('?')
                    || newer.default != Some(crate::schema::Literal::None));
            argument.default = newer.default.clone().filter(|_| fits);
        }
    }
    old.text = old.schema.to_string();
}
