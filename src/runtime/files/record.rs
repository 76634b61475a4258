//! Notes the files that a model is read from, since one may name others, as ONNX's external data.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Snapshot;

pub(crate) type Opened = Vec<(PathBuf, Arc<Snapshot>)>;

thread_local! {
    static OPENED: RefCell<Option<Opened>> = const { RefCell::new(None) };
}

pub(super) fn note(path: &Path, file: Arc<Snapshot>) -> Arc<Snapshot> {
    OPENED.with_borrow_mut(|opened| {
        if let Some(opened) = opened {
            opened.push((path.to_owned(), file.clone()));
        }
    });
    file
}

/// The result of `work`, and the files that it read on this thread.
#[cfg(feature = "mlir")]
pub(crate) fn opened_by<T>(work: impl FnOnce() -> T) -> (T, Opened) {
    OPENED.set(Some(Vec::new()));
    let result = work();
    (result, OPENED.take().unwrap_or_default())
}
