//! What the targets in fuzz/ need beyond the public API. Only `cargo fuzz` builds it.

use opsmith_runtime::Result;

use crate::api::dialect;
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
