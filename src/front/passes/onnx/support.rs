//! Which entry serves an op, and one error for all the ops that have none.

use indexmap::IndexMap;
use opsmith_runtime::{Result, error};

use super::entries::ENTRIES;
use super::node::{Entry, Signature};
use super::onnx_name;
use crate::front::import::onnx::OPSET;
use crate::ir::{Attribute, Module, Op};

/// Ops of the dialect that are not ONNX's.
const STRUCTURE: [&str; 4] = ["EntryPoint", "NoValue", "Return", "Yield"];

/// ONNX-MLIR's names for the forms of an op that have one output.
const ALIASES: [(&str, &str); 2] = [
    ("BatchNormalizationInferenceMode", "BatchNormalization"),
    ("MaxPoolSingleOut", "MaxPool"),
];

fn entry(name: &str) -> Option<&'static Entry> {
    let alias = ALIASES.iter().find(|alias| alias.0 == name);
    let name = alias.map_or(name, |alias| alias.1);
    let position = ENTRIES.binary_search_by_key(&name, |entry| entry.name);
    position.ok().map(|position| &ENTRIES[position])
}

/// The entry for the onnx op `name`, with its signature and the opset; or else how to list the op.
pub(super) fn find(
    module: &Module,
    op: Op,
    name: &str,
) -> Result<(&'static Entry, &'static Signature, i64), String> {
    // ONNX-MLIR writes an older version into the name: `ReduceMeanV13`.
    let versioned = || {
        let (stem, version) = name.rsplit_once('V')?;
        Some((entry(stem)?, Some(version.parse().ok()?)))
    };
    let stated = module.attribute(op, OPSET).and_then(Attribute::as_int);
    let found = entry(name).map(|entry| (entry, stated));
    let (entry, opset) = found.or_else(versioned).ok_or(name)?;
    let opset = opset.unwrap_or(entry.newest);
    match entry.signatures.iter().rfind(|one| one.since <= opset) {
        Some(signature) if opset <= entry.newest => Ok((entry, signature, opset)),
        _ => Err(format!(
            "{name} of opset {opset} (supported: {} to {})",
            entry.signatures[0].since, entry.newest
        )),
    }
}

/// Fails with every op and version that has no entry.
pub(super) fn check(module: &Module) -> Result<()> {
    let mut missing: IndexMap<String, (Op, usize)> = IndexMap::new();
    for op in module.walk(module.top()) {
        let name = onnx_name(module, op).filter(|name| !STRUCTURE.contains(name));
        if let Some(Err(listed)) = name.map(|name| find(module, op, name)) {
            missing.entry(listed).or_insert((op, 0)).1 += 1;
        }
    }
    let Some((_, &(first, _))) = missing.first() else {
        return Ok(());
    };
    let names: Vec<&str> = missing.keys().map(String::as_str).collect();
    let mut error = match names[..] {
        [name] => error!(Unsupported; "unsupported ONNX op {name}"),
        _ => error!(Unsupported; "{} unsupported ONNX ops: {}", names.len(), names.join(", ")),
    };
    error = error.at(module.location(first));
    let notes = missing.iter().map(|(name, &(op, count))| {
        let uses = if count == 1 { "use," } else { "uses, first" };
        format!("  {name}: {count} {uses} at {}", module.location(op))
    });
    Err(error.note(notes.collect::<Vec<_>>().join("\n")))
}
