//! What changed between two exported registries, and which of this build's entries that touches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use opsmith_runtime::{Result, bail, error};
use serde::Deserialize;

use crate::ops::OpId;

/// The version of `pytorch.yaml` that the exporter writes.
const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct File {
    pytorch: String,
    ops: Vec<Line>,
}

#[derive(Deserialize, PartialEq)]
struct Line {
    schema: String,
    #[serde(default)]
    tags: BTreeSet<String>,
}

/// A report on the ops added, removed and changed from `old` to `new`, each of which is a
/// `pytorch.yaml` or its folder.
pub fn diff(old: &Path, new: &Path) -> Result<String> {
    Ok(report(&read(old)?, &read(new)?))
}

fn read(path: &Path) -> Result<File> {
    let path = if path.is_dir() {
        &path.join("pytorch.yaml")
    } else {
        path
    };
    let bytes = std::fs::read(path).map_err(|cause| error!("{}: {cause}", path.display()))?;
    opsmith_runtime::files::as_text(&bytes)
        .and_then(parse)
        .map_err(|error| error.at(path.display()))
}

fn parse(text: &str) -> Result<File> {
    let text = text.trim_start_matches('\u{feff}');
    match text
        .lines()
        .find_map(|line| line.strip_prefix("format:"))
        .map(str::trim)
    {
        None => bail!("no `format:` line, so this is not a registry file"),
        Some(format) if format.parse() != Ok(FORMAT) => {
            bail!("format {format} is not supported; expected {FORMAT}")
        }
        Some(_) => serde_yaml::from_str(text).map_err(|cause| error!("{cause}")),
    }
}

fn by_name(file: &File) -> BTreeMap<String, &Line> {
    let name = |line: &Line| {
        line.schema
            .split('(')
            .next()
            .unwrap_or_default()
            .replacen("::", ".", 1)
    };
    file.ops.iter().map(|line| (name(line), line)).collect()
}

fn report(old_file: &File, new_file: &File) -> String {
    let (old, new) = (by_name(old_file), by_name(new_file));
    let [mut added, mut removed, mut changed, mut retagged]: [Vec<String>; 4] = Default::default();
    let mut all_affected = BTreeSet::new();
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let (section, mut item) = match (old.get(name), new.get(name)) {
            (None, Some(line)) => (&mut added, format!("  + {}\n", line.schema)),
            (Some(line), None) => (&mut removed, format!("  - {}\n", line.schema)),
            (Some(before), Some(after)) if before.schema != after.schema => (
                &mut changed,
                format!("  - {}\n  + {}\n", before.schema, after.schema),
            ),
            (Some(before), Some(after)) if before.tags != after.tags => {
                let lost = before
                    .tags
                    .difference(&after.tags)
                    .map(|tag| format!(" -{tag}"));
                let gained = after
                    .tags
                    .difference(&before.tags)
                    .map(|tag| format!(" +{tag}"));
                retagged.push(format!(
                    "  {name}:{}\n",
                    lost.chain(gained).collect::<String>()
                ));
                continue;
            }
            _ => continue,
        };
        for op in OpId::from_name(name).map(affected).unwrap_or_default() {
            if let Some(entry) = op.entry() {
                item += &format!("      affects {op} at {}:{}\n", entry.file, entry.line);
                all_affected.insert(op);
            }
        }
        section.push(item);
    }

    let mut text = format!(
        "PyTorch {} to {}: {} added, {} removed, {} changed, {} retagged; {} entries affected\n",
        old_file.pytorch,
        new_file.pytorch,
        added.len(),
        removed.len(),
        changed.len(),
        retagged.len(),
        all_affected.len(),
    );
    for (title, items) in [
        ("Changed", changed),
        ("Removed", removed),
        ("Added", added),
        ("Retagged", retagged),
    ] {
        if !items.is_empty() {
            text += &format!("\n{title}\n{}", items.concat());
        }
    }
    text
}

/// The op itself, its functional partners, and the ops whose entries call it.
fn affected(op: OpId) -> Vec<OpId> {
    let partners = std::iter::successors(Some(op), |op| Some(op.variant()?.functional));
    let callers = OpId::all().filter(|caller| {
        caller
            .entry()
            .is_some_and(|entry| entry.calls.contains(&op))
    });
    partners.chain(callers).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_each_kind_of_change_with_its_entries() {
        let old = parse(
            "\u{feff}format: 1\r\npytorch: '1.0'\r\nops:\r\n\
             - {schema: 'aten::relu_(Tensor(a!) self) -> Tensor(a!)'}\r\n\
             - {schema: 'my::changed(Tensor x) -> Tensor'}\r\n\
             - {schema: 'my::same(Tensor x) -> Tensor'}\r\n\
             - {schema: 'my::tagged(Tensor x) -> Tensor', tags: [core]}\r\n",
        );
        let new = parse(
            "format: 1\npytorch: '2.0'\nops:\n\
             - {schema: 'my::changed(Tensor x, int n=1) -> Tensor'}\n\
             - {schema: 'my::fresh() -> int'}\n\
             - {schema: 'my::same(Tensor x) -> Tensor'}\n\
             - {schema: 'my::tagged(Tensor x) -> Tensor', tags: [pointwise]}\n",
        );
        let relu = crate::ops::aten::RELU.entry().unwrap();
        let text = report(&old.unwrap(), &new.unwrap())
            .replace(&format!("{}:{}", relu.file, relu.line), "PLACE");
        insta::assert_snapshot!(text, @r"
        PyTorch 1.0 to 2.0: 1 added, 1 removed, 1 changed, 1 retagged; 1 entries affected

        Changed
          - my::changed(Tensor x) -> Tensor
          + my::changed(Tensor x, int n=1) -> Tensor

        Removed
          - aten::relu_(Tensor(a!) self) -> Tensor(a!)
              affects aten.relu at PLACE

        Added
          + my::fresh() -> int

        Retagged
          my.tagged: -core +pointwise
        ");
    }

    #[test]
    fn refuses_other_files() {
        let error = |text| parse(text).err().unwrap().to_string();
        assert_eq!(
            error("format: 2\nops: 3"),
            "format 2 is not supported; expected 1"
        );
        assert_eq!(
            error("relu: {}"),
            "no `format:` line, so this is not a registry file"
        );
    }
}
