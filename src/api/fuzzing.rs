//! What the targets in fuzz/ need beyond the public API. Only `cargo fuzz` builds it.

use std::path::Path;

use opsmith_runtime::Result;
use opsmith_runtime::files::{Keep, Snapshot};

use crate::api::{cache, dialect};
use crate::front::import;
use crate::front::passes::{self, pipeline};
use crate::loops::formula::Formula;
use crate::loops::{SymInt, catch};

/// Takes a module through the front end, as `opsmith check` does.
pub fn lower(module: dialect::Module) -> Result<()> {
    let mut module = module.0;
    passes::onnx::to_torch(&mut module, &|_, _| None, &[])?;
    let function = pipeline::prepare(&mut module, None, None, &|_, _| None)?;
    crate::front::lower::lower(&module, function).map(drop)
}

pub fn formula(text: &str) {
    let leaf = |formula: &Formula| match formula {
        Formula::Name(name) => Some(SymInt::symbol(name, 0, SymInt::MAX_SIZE)),
        _ => None,
    };
    let _ = catch(|| Formula::parse(text).map(|formula| formula.size(&leaf)));
}

pub fn pickle(bytes: &[u8]) {
    let _ = import::pt2::read_pickle(bytes);
}

/// Reads `body` as a cache entry whose hash is right. `with_file` lends a file that holds its bytes.
pub fn cache_entry(body: &[u8], with_file: impl FnOnce(&[u8], &dyn Fn(&Path))) {
    let key = cache::Key(blake3::hash(b""));
    let hash = blake3::keyed_hash(key.0.as_bytes(), body);
    with_file(&[body, hash.as_bytes()].concat(), &|path| {
        let _ = Snapshot::take(path, Keep::InMemory).map(|file| cache::entry::read(&file, key));
    });
}
