//! A compiled model: code, weights and threads.

use std::path::{Path, PathBuf};

use crate::engine::{Engine, library};
use crate::error::Result;
use crate::input::Input;
use crate::session::Session;
use crate::signature::{Entry, Signature};
use crate::tensor::Tensor;

/// How to [load](Model::load) a library.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LoadOptions {
    function_name: Option<String>,
    threads: usize,
    weights: Option<PathBuf>,
}

impl LoadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The `--func-name` that the library was compiled with. The default is `forward`.
    pub fn function_name(mut self, name: impl Into<String>) -> Self {
        self.function_name = Some(name.into());
        self
    }

    /// How many threads a call may use. The default, 0, is all the cores that the process may.
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = count;
        self
    }

    /// The weights file of a library that has one. By default it is where `compile` wrote it:
    /// beside the library, with the extension `weights`.
    pub fn weights(mut self, path: impl Into<PathBuf>) -> Self {
        self.weights = Some(path.into());
        self
    }
}

/// A model that is ready to run, with one [`Session`] of its own and any number of others.
#[derive(Debug)]
pub struct Model(Session);

impl Model {
    /// Loads a library that `opsmith compile --emit shared` wrote.
    ///
    /// # Safety
    /// Loading a library runs its code, so it and its weights file must be opsmith's own work. Like
    /// any library, it may be replaced by a rename while it is loaded, but not rewritten in place.
    pub unsafe fn load(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let (path, name) = (
            path.as_ref(),
            options.function_name.as_deref().unwrap_or("forward"),
        );
        // SAFETY: by the caller's promise.
        let loaded =
            unsafe { library::load(path, name, options.threads, options.weights.as_deref()) };
        let (entries, engine) = loaded.map_err(|error| error.at(path.display()))?;
        Ok(Self::new(entries, engine))
    }

    /// For the compiler. `engine` is the default session, and there is at least one entry.
    #[doc(hidden)]
    pub fn new(entries: Vec<Entry>, engine: Box<dyn Engine>) -> Self {
        let entries = entries.into();
        Self(Session { entries, engine })
    }

    /// A new session, whose buffers have the values that they had when the model was compiled.
    pub fn session(&self) -> Result<Session> {
        Ok(self.0.beside(self.0.engine.start()?))
    }

    /// The session that [`run`](Self::run) and [`call`](Self::call) use.
    pub fn default_session(&self) -> &Session {
        &self.0
    }

    /// The entry points, in the order in which they were compiled.
    pub fn entries(&self) -> &[Entry] {
        self.0.entries()
    }

    /// What the first entry takes and gives.
    pub fn signature(&self) -> &Signature {
        self.0.signature()
    }

    /// [`Session::run`] on the default session.
    pub fn run(&self, inputs: &mut [Tensor]) -> Result<Vec<Tensor>> {
        self.0.run(inputs)
    }

    /// [`Session::call`] on the default session.
    pub fn call<'a>(
        &self,
        entry: &str,
        inputs: impl IntoIterator<Item = Input<'a>>,
    ) -> Result<Vec<Tensor>> {
        self.0.call(entry, inputs)
    }
}
