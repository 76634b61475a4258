//! `entries.rs`, the table of entries; `views.rs`, their inverses; and `calls.rs`, the functions
//! through which entries call each other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{HEADER, Rows, by_namespace, lowerings};
use crate::binding::{result_type, rust_type};
use crate::entries::{Entry, File, Meaning};
use crate::model::Model;
use crate::names::rust_name;

/// All the files that come from entries, by name. `helpers` are the extensions' Rust modules.
pub(crate) fn emit(
    model: &Model,
    files: &[File],
    entries: &BTreeMap<usize, Entry>,
    helpers: &[PathBuf],
) -> Vec<(String, String)> {
    let modules = module_names(files);
    let mut sources = vec![String::from(HEADER); files.len()];
    let [mut rows, mut inverses]: [Rows; 2] = Default::default();
    for (&id, entry) in entries {
        let shown = &files[entry.file].shown;
        sources[entry.file] += &lowerings::function(model, id, entry, shown);

        let function = format!(
            "{}::{}",
            modules[entry.file],
            lowerings::function_name(model, id)
        );
        let lower = match entry.meaning {
            Meaning::SameAs(_) => function,
            _ => format!("|operands| {function}(operands).into_values()"),
        };
        let kind = match entry.meaning {
            Meaning::Pointwise { .. } => "Pointwise".into(),
            Meaning::Body(_) => "Body".into(),
            Meaning::View(_) => "View".into(),
            Meaning::SameAs(other) => format!("SameAs(OpId({other}))"),
        };
        let calls: Vec<_> = entry
            .calls
            .iter()
            .map(|callee| format!("OpId({callee})"))
            .collect();
        rows.push(format!(
            "({id}, Entry {{ kind: EntryKind::{kind}, file: {shown:?}, line: {}, calls: &[{}], lower: {lower} }})",
            entry.line,
            calls.join(", ")
        ));
        if let Some(inverse) = &entry.inverse {
            inverses.push(format!("({id}, {inverse})"));
        }
    }

    let mut table = String::from(HEADER);
    let mut scope = String::from("    use super::helpers::*;\n    use super::prelude::*;\n");
    for (index, path) in helpers.iter().enumerate() {
        table += &format!("#[path = {path:?}]\nmod extension_{index};\n");
        scope += &format!("    use super::extension_{index}::*;\n");
    }
    for module in &modules {
        table += &format!(
            "#[allow(unused_imports, unused_variables, non_snake_case, clippy::all)]\nmod {module} {{\n{scope}    \
             include!(concat!(env!(\"OUT_DIR\"), \"/ops/entries/{module}.rs\"));\n}}\n"
        );
    }
    // An op without results returns `()`.
    table += "#[allow(clippy::unit_arg)]\n";
    table += &rows.to_static("ENTRIES", "(u16, Entry)");

    let mut generated = vec![
        ("entries.rs".into(), table),
        (
            "views.rs".into(),
            HEADER.to_string() + &inverses.to_static("INVERSES", "(u16, Inverse)"),
        ),
        (
            "calls.rs".into(),
            by_namespace(model, "pub(crate)", entries.keys().copied(), |id| {
                call(model, id, &entries[&id])
            }),
        ),
    ];
    generated.extend(
        modules
            .iter()
            .map(|module| format!("entries/{module}.rs"))
            .zip(sources),
    );
    generated
}

/// `pointwise_yaml` for `pointwise.yaml`, numbered if an extension has a file of that name too.
fn module_names(files: &[File]) -> Vec<String> {
    let mut names = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let name = Path::new(&file.shown)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let mut name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        if names.contains(&name) || name.starts_with(|first: char| first.is_ascii_digit()) {
            name = format!("file_{index}_{name}");
        }
        names.push(name);
    }
    names
}

fn call(model: &Model, id: usize, entry: &Entry) -> String {
    let schema = &model.registry.ops[id].schema;
    let (mut parameters, mut operands) = (Vec::new(), Vec::new());
    for (index, argument) in schema.arguments.iter().enumerate() {
        let name = rust_name(&argument.name);
        parameters.push(format!(
            "{name}: impl Argument<{}>",
            rust_type(&argument.ty, entry.runtime.contains(&index))
        ));
        operands.push(format!("{name}.into_value()"));
    }
    format!(
        "    pub fn {}({}) -> {} {{\n        Returned::from_values(&super::call(OpId({id}), &[{}]))\n    }}\n",
        rust_name(&model.identifiers[id]),
        parameters.join(", "),
        result_type(schema),
        operands.join(", "),
    )
}
