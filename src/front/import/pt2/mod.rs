//! Reads what `torch.export.save` writes. Nothing in the file is executed.
//!
//! The program becomes one function, `main`, whose stored tensors are literals. A graph that
//! writes no tensor uses value tensors; any other uses mutable ones, for the passes to resolve.

mod archive;
mod batches;
mod control;
mod dtypes;
mod guards;
mod nodes;
mod pickle;
mod placement;
mod scalars;
mod schema;
mod signature;
mod sizes;
mod stored;
mod weights;

use std::sync::Arc;

use opsmith_runtime::files::Snapshot;
use opsmith_runtime::{Error, Result, bail, error};

use self::archive::{Archive, HOW_TO_EXPORT};
use self::schema::{MAJOR_VERSION, Program, Versions};
use self::weights::Weights;
use crate::ir::Module;

const FLAT_PROGRAM: &str = "serialized_exported_program.json";

/// Whether `bytes` start as one of PyTorch's files does: a zip archive or a pickle.
pub(crate) fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK") || is_pickle(bytes)
}

fn is_pickle(bytes: &[u8]) -> bool {
    matches!(bytes, [0x80, 2..=5, ..])
}

pub(crate) fn has_several_programs(file: &[u8]) -> bool {
    Archive::open(file, None).is_ok_and(|archive| program_paths(&archive).len() > 1)
}

/// Reads an exported program: the one called `name`, else the only one, else `model`. Weights that
/// are not compressed stay in the mapped file.
pub(crate) fn read(file: &Arc<Snapshot>, name: Option<&str>) -> Result<Module> {
    let instead = |what| error!("this is {what}, not an exported program").note(HOW_TO_EXPORT);
    if is_pickle(file) {
        return Err(instead(
            "a Python pickle or an old checkpoint (`torch.save`)",
        ));
    }
    let mut archive = Archive::open(file, Some((file, 0)))?;
    // Up to PyTorch 2.7 the archive is flat.
    if let Some(name) = archive.find(FLAT_PROGRAM) {
        let root = name.trim_end_matches(FLAT_PROGRAM);
        let files = ["constants", "state_dict"].map(|kind| format!("{root}serialized_{kind}.pt"));
        let program = parse(&archive.read(&name)?.bytes)?;
        return with_pickled_weights(&program, archive, &files);
    }
    let Some((root, model)) = program_path(&archive, name)? else {
        return Err(instead(archive.describe()));
    };
    archive.require_little_endian(&root)?;
    let program = parse(&archive.read(&format!("{root}models/{model}.json"))?.bytes)?;
    let files = ["constants", "weights"].map(|kind| format!("{root}data/{kind}/{model}.pt"));
    if archive.has(&files[1]) {
        return with_pickled_weights(&program, archive, &files);
    }
    signature::import(&program, Weights::listed(archive, &root, &model)?)
}

fn with_pickled_weights(
    program: &Program,
    mut archive: Archive,
    files: &[String],
) -> Result<Module> {
    let files: Vec<_> = files
        .iter()
        .map(|file| archive.read(file))
        .collect::<Result<_>>()?;
    signature::import(program, Weights::pickled(&files)?)
}

fn parse(text: &[u8]) -> Result<Program> {
    match serde_json::from_slice::<Program>(text) {
        Ok(program) if program.schema_version.major == MAJOR_VERSION => Ok(program),
        Ok(_) => Err(unreadable(
            text,
            &format!("only schema {MAJOR_VERSION} is known"),
        )),
        Err(cause) => Err(unreadable(
            text,
            &format!("its graph is malformed: {cause}"),
        )),
    }
}

/// Each program's root folder, and its name.
fn program_paths(archive: &Archive) -> Vec<(String, String)> {
    let split = |name: &str| {
        let (root, model) = name.strip_suffix(".json")?.rsplit_once("models/")?;
        let is_program = (root.is_empty() || root.ends_with('/')) && !model.contains('/');
        is_program.then(|| (root.to_owned(), model.to_owned()))
    };
    archive.names().filter_map(split).collect()
}

fn program_path(archive: &Archive, name: Option<&str>) -> Result<Option<(String, String)>> {
    let mut programs = program_paths(archive);
    // The default program's function has this name.
    let name =
        name.filter(|&name| name != "main" || programs.iter().any(|(_, model)| model == name));
    if let Some(position) = programs
        .iter()
        .position(|(_, model)| model == name.unwrap_or("model"))
    {
        return Ok(Some(programs.swap_remove(position)));
    }
    if programs.len() > 1 {
        let names: Vec<String> = programs.into_iter().map(|(_, model)| model).collect();
        let names = names.join(", ");
        match name {
            Some(name) => {
                bail!(InvalidArgument; "the archive has no program `{name}`; it has {names}")
            }
            None => {
                bail!(InvalidArgument; "the archive holds several programs ({names}); name the entry")
            }
        }
    }
    Ok(programs.pop())
}

/// Refuses a program, naming the release that wrote it if it says so.
fn unreadable(program: &[u8], cause: &str) -> Error {
    let Ok(versions) = serde_json::from_slice::<Versions>(program) else {
        return error!("cannot read the exported program: {cause}");
    };
    let release = versions.torch_version.as_deref().unwrap_or("2.4 or older");
    let schema = (versions.schema_version)
        .map(|version| format!(" (schema {}.{})", version.major, version.minor))
        .unwrap_or_default();
    error!("cannot read this program from PyTorch {release}{schema}: {cause}").note(format!(
        "export it again with PyTorch 2.7 to {}",
        crate::ops::PYTORCH_VERSION
    ))
}

#[cfg(fuzzing)]
pub(crate) fn read_pickle(bytes: &[u8]) -> Result<()> {
    pickle::tensors(bytes).map(drop)
}
