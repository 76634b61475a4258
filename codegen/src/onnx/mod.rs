//! `onnx.rs`: for each entry in `dialects/onnx/`, its op's signatures and a function that binds them.

mod schema;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde_yaml::Value;

use crate::Generated;
use crate::emit::HEADER;
use crate::entries::code::Code;
use crate::entries::file::{self, Written};
use crate::error::{Error, Result, bail, error};
use crate::files::read_versioned;
use crate::names::rust_name;
use schema::{Registry, Signature, rust_type, variable};

/// Unless it says otherwise, an entry of the default domain serves this opset and all later ones.
const BASE_OPSET: i64 = 6;

/// An entry's keys. docs/onnx.md explains them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "keys such as `body:`")]
struct Fields {
    body: String,
    since: Option<i64>,
    #[serde(default)]
    ignores: Vec<String>,
    widens: Option<Widens>,
}

/// Whether 16-bit floats are widened for the entry: always or never, or as its attributes say.
#[derive(Deserialize)]
#[serde(untagged, expecting = "`false`, or a condition on attributes")]
enum Widens {
    Fixed(bool),
    Condition(String),
}

/// Generates the ONNX side from the schemas in the file `registry` and the folder of `entries`.
pub fn generate_onnx(registry: &Path, entries: &Path) -> Result<Generated> {
    let registry: Registry = read_versioned(registry)?;
    let unreadable = |cause| error!("{}: {cause}", entries.display());
    let listing = std::fs::read_dir(entries).map_err(unreadable)?;
    let paths = listing.map(|item| Ok(item?.path()));
    let paths: BTreeSet<_> = paths.collect::<std::io::Result<_>>().map_err(unreadable)?;

    let (mut rows, mut faults) = (BTreeMap::new(), Vec::new());
    for path in paths {
        if path.extension().is_none_or(|extension| extension != "yaml") {
            continue;
        }
        let shown = path.display().to_string();
        for written in file::read::<Fields>(&path, &shown)? {
            let place = format!("{shown}:{}: {}", written.line, written.key);
            match row(&registry, &written, &shown) {
                Err(fault) => faults.push(fault.at(place).0),
                Ok(row) => {
                    if rows.insert(written.key, row).is_some() {
                        faults.push(format!("{place}: it has an entry already"));
                    }
                }
            }
        }
    }
    if !faults.is_empty() {
        return Err(Error(faults.join("\n")));
    }
    let text = format!(
        "{HEADER}pub(super) static ENTRIES: [Entry; {}] = [\n{}];\n",
        rows.len(),
        rows.into_values().collect::<String>()
    );
    Ok(Generated {
        files: BTreeMap::from([("onnx.rs".into(), text)]),
        warnings: Vec::new(),
    })
}

/// The signatures from the opset `since` on, in the newest one's terms.
fn served(all: &[Signature], since: Option<i64>, base: i64) -> Result<Vec<Signature>> {
    let opset = since.unwrap_or(base);
    let first = all.iter().rposition(|one| one.since() <= opset);
    let Some(newest) = all.last() else {
        bail!("the registry lists no version of it");
    };
    let kept = all[first.unwrap_or(0)..].iter();
    let mut signatures: Vec<Signature> = kept.map(|one| one.aligned(newest)).collect();
    if let Some(since) = since {
        if !signatures[0].versions.contains(&since) {
            bail!("`since` must be an opset in which the op changed, found {since}");
        }
        signatures[0].versions.retain(|&version| version >= since);
    }
    Ok(signatures)
}

fn row(registry: &Registry, written: &Written<Fields>, shown: &str) -> Result<String> {
    let (name, fields) = (&written.key, &written.fields);
    let Some(all) = registry.ops.get(name) else {
        let closest = (registry.ops.keys()).min_by_key(|other| strsim::levenshtein(other, name));
        bail!("no such op; closest is `{}`", closest.map_or("", |op| op));
    };
    let domain = name.rsplit_once('.').map_or("", |parts| parts.0);
    let base = if domain.is_empty() { BASE_OPSET } else { 1 };
    let signatures = served(all, fields.since, base)?;
    let code = Code::parse(&fields.body, written.line_of("body"))
        .map_err(|(line, cause)| error!("line {line}: {cause}"))?;

    let mut variables = BTreeSet::new();
    for signature in &signatures {
        variables.extend(signature.inputs.iter().map(|one| variable(&one.name)));
        variables.extend(signature.attributes.iter().map(|one| variable(&one.name)));
    }
    if let Some(unknown) = fields.ignores.iter().find(|&one| !variables.contains(one)) {
        bail!("it ignores `{unknown}`, which the op does not have");
    }
    let binding = |variable: &String| {
        let (own, ty) = (rust_name(variable), rust_type(variable, &signatures));
        format!("    let {own}: {ty} = node.bind({variable:?});\n")
    };
    let widens = match &fields.widens {
        None => true.to_string(),
        Some(Widens::Fixed(widens)) => widens.to_string(),
        Some(Widens::Condition(condition)) => {
            let code = Code::parse(condition, written.line_of("widens"))
                .map_err(|(line, cause)| error!("line {line}: {cause}"))?;
            let used = variables.iter().filter(|one| code.mentions(one));
            let bindings: String = used.map(binding).collect();
            format!("{{\n{bindings}{}}}", code.with_markers(shown, name))
        }
    };
    let mut bindings = String::new();
    for variable in variables.iter().filter(|one| !fields.ignores.contains(one)) {
        // This is what stops an attribute of a newer opset from being dropped in silence.
        if !code.mentions(variable) {
            bail!("it neither uses `{variable}` nor lists it under `ignores`");
        }
        bindings += &binding(variable);
    }
    if code.mentions("opset") && !variables.contains("opset") {
        bindings += "    let opset = node.opset;\n";
    }
    if code.mentions("outputs") {
        bindings += "    let outputs = &node.outputs[..];\n";
    }

    let Some(newest) = registry.opsets.get(domain) else {
        bail!("the registry has no opset for the domain `{domain}`");
    };
    Ok(format!(
        "Entry {{ name: {name:?}, newest: {newest}, signatures: &[\n{}],\n\
         widens: |node| {widens}, convert: |node| {{\n\
         {bindings}    Results::into_operands({{\n{}    }})\n}} }},\n",
        signatures.iter().map(signature_row).collect::<String>(),
        code.with_markers(shown, name),
    ))
}

fn signature_row(signature: &Signature) -> String {
    let inputs = signature.inputs.iter().map(|input| {
        let (name, ty, count) = (variable(&input.name), &input.variable, input.count);
        format!("Input({name:?}, {ty:?}, Count::{count:?}), ")
    });
    let attributes = signature.attributes.iter().map(|attribute| {
        let default = (attribute.default.as_ref()).map_or("Literal::None".into(), literal);
        let name = &attribute.name;
        format!("Declared({:?}, {name:?}, {default}), ", variable(name))
    });
    format!(
        "    Signature {{ since: {}, inputs: &[{}], attributes: &[{}], outputs: &{:?} }},\n",
        signature.since(),
        inputs.collect::<String>(),
        attributes.collect::<String>(),
        signature.output_types,
    )
}

fn literal(value: &Value) -> String {
    match value {
        Value::Number(number) if number.is_i64() => format!("Literal::Int({number})"),
        Value::Number(number) => format!("Literal::Float({:?})", number.as_f64().unwrap_or(0.0)),
        Value::String(text) => format!("Literal::Text({text:?})"),
        Value::Sequence(items) => {
            let items: Vec<String> = items.iter().map(literal).collect();
            format!("Literal::List(&[{}])", items.join(", "))
        }
        _ => "Literal::None".into(),
    }
}
