//! Notes the files that a model is read from, since one may name others, as ONNX's external data.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use opsmith_runtime::Result;
use opsmith_runtime::files::{Keep, Snapshot};

pub(crate) type Opened = Vec<(PathBuf, Arc<Snapshot>)>;

thread_local! {
    static OPENED: RefCell<Option<Opened>> = const { RefCell::new(None) };
}

/// Reads a model, or a file that a model names.
pub(crate) fn read_model(path: &Path) -> Result<Arc<Snapshot>> {
    let file = Snapshot::take(path, Keep::OnDisk)?;
    OPENED.with_borrow_mut(|opened| {
        if let Some(opened) = opened {
            opened.push((path.to_owned(), file.clone()));
        }
    });
    Ok(file)
}

/// Fails if the files noted so far may be of different versions of the model.
pub(crate) fn require_one_version() -> Result<()> {
    OPENED.with_borrow(|opened| {
        let earlier = opened.as_deref().and_then(<[_]>::split_last);
        let mut earlier = earlier.into_iter().flat_map(|(_, earlier)| earlier);
        earlier.try_for_each(|(path, file)| {
            (file.require_current(path)).map_err(|error| error.at(path.display()))
        })
    })
}

/// The result of `work`, and the files that it read on this thread.
pub(crate) fn opened_by<T>(work: impl FnOnce() -> T) -> (T, Opened) {
    OPENED.set(Some(Vec::new()));
    let result = work();
    (result, OPENED.take().unwrap_or_default())
}
