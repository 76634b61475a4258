//! Entries: what each op means. Read from `dialects/`, and checked against the op's schema.

mod check;
pub(crate) mod code;
pub(crate) mod file;
mod inverse;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, bail, error};
use crate::model::Model;
use crate::names::op_name;
use crate::overrides::Aliasing;
use check::Checker;
use code::Code;
use file::Written;

/// One YAML file, read but not yet checked.
pub(crate) struct File {
    /// The path that errors and markers show.
    pub shown: String,
    written: Vec<Written>,
}

/// One op's entry. A key that lists several ops gives each its own.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// The position of the entry's file, and the line of its key.
    pub file: usize,
    pub line: usize,
    pub meaning: Meaning,
    /// Positions of the arguments whose values may be unknown until run time.
    pub runtime: Vec<usize>,
    /// An `Inverse` expression.
    pub inverse: Option<String>,
    /// The ops that its code calls, in order of name.
    pub calls: BTreeSet<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Meaning {
    Pointwise {
        code: Code,
        dtype: String,
        promote: Vec<usize>,
    },
    Body(Code),
    View(Code),
    SameAs(usize),
}

impl File {
    /// Reads every `.yaml` file of a folder, in order of name.
    pub fn read_folder(folder: &Path) -> Result<Vec<File>> {
        let unreadable = |cause| error!("{}: {cause}", folder.display());
        let listing = std::fs::read_dir(folder).map_err(unreadable)?;
        let mut paths = listing
            .map(|item| Ok(item?.path()))
            .collect::<std::io::Result<Vec<PathBuf>>>()
            .map_err(unreadable)?;
        // Editors leave hidden lock and backup files beside the real ones.
        paths.retain(|path| {
            let hidden = path
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !hidden
                && path
                    .extension()
                    .is_some_and(|extension| extension == "yaml" || extension == "yml")
        });
        paths.sort();
        let read = |path: &PathBuf| {
            let shown = path.display().to_string().replace('\\', "/");
            Ok(File {
                written: file::read(path, &shown)?,
                shown,
            })
        };
        paths.iter().map(read).collect()
    }

    /// The names of the ops that this file has entries for.
    pub fn op_names(&self) -> impl Iterator<Item = String> {
        self.written
            .iter()
            .flat_map(|written| keys(written).map(op_name))
    }
}

fn keys(written: &Written) -> impl Iterator<Item = &str> {
    written.key.split(',').map(str::trim)
}

/// Checks every entry, and returns them by op. The error lists all bad ones, one a line.
pub(crate) fn check(files: &[File], model: &Model) -> Result<BTreeMap<usize, Entry>> {
    let mut entries = BTreeMap::<usize, Entry>::new();
    let mut errors = Vec::new();
    for (index, file) in files.iter().enumerate() {
        for written in &file.written {
            for key in keys(written) {
                let checker = Checker {
                    model,
                    written,
                    key,
                    shown: &file.shown,
                };
                let checked = checker.op().and_then(|id| match entries.get(&id) {
                    Some(first) => Err(checker.error(
                        "",
                        format!(
                            "already has an entry at {}:{}",
                            files[first.file].shown, first.line
                        ),
                    )),
                    None => Ok((id, checker.entry(id, index)?)),
                });
                match checked {
                    Ok((id, entry)) => drop(entries.insert(id, entry)),
                    Err(error) => errors.push(error.0),
                }
            }
        }
    }
    if errors.is_empty() {
        for id in entries.keys().copied().collect::<Vec<_>>() {
            if let Err(error) = link(&mut entries, id, model) {
                let entry = &entries[&id];
                errors.push(format!(
                    "{}:{}: {}: {error}",
                    files[entry.file].shown, entry.line, model.registry.ops[id].name
                ));
            }
        }
    }
    match errors.is_empty() {
        true => Ok(entries),
        false => Err(Error(errors.join("\n"))),
    }
}

/// Checks that the ops which an entry relies on have entries, and gives a `same_as` entry the
/// `runtime` and `inverse` of the ops that it leads to, unless it has its own.
fn link(entries: &mut BTreeMap<usize, Entry>, id: usize, model: &Model) -> Result<()> {
    let name = |id: usize| &model.registry.ops[id].name;
    let arity = |id: usize| model.registry.ops[id].schema.arguments.len();
    let mut entry = entries[&id].clone();
    if let Some(&callee) = entry
        .calls
        .iter()
        .find(|callee| !entries.contains_key(callee))
    {
        bail!("relies on `{}`, which has no entry", name(callee));
    }
    let mut chain = vec![id];
    while let Some(&Meaning::SameAs(next)) = entries
        .get(&chain[chain.len() - 1])
        .map(|entry| &entry.meaning)
    {
        if chain.contains(&next) {
            bail!("`same_as` leads in a circle, back to `{}`", name(next));
        }
        chain.push(next);
        let Some(other) = entries.get(&next) else {
            break;
        };
        if entry.runtime.is_empty() {
            entry.runtime = other.runtime.clone();
        }
        if entry.inverse.is_none()
            && arity(id) == arity(next)
            && model.traits[id].aliasing != Aliasing::Never
        {
            entry.inverse = other.inverse.clone();
        }
    }
    entries.insert(id, entry);
    Ok(())
}
