//! A model as a library for other programs, and the files that go with one.

use std::fs;
use std::path::Path;

use super::{Emit, Model, Options};
use crate::error::{Result, bail};
use crate::mlir::{self, Form, Library};
use crate::runtime::{Image, WeightBlock};
use crate::{Abi, files, package};

impl Model {
    /// Writes what [`emit`](Self::emit) gives to `path`, and the files that go with it.
    ///
    /// An object file or a shared library gets a C header, whose name is `path` with the extension
    /// `h`. With [`Options::separate_weights`], the weights get the extension `weights`. Each file
    /// is written atomically.
    pub fn save(&self, kind: Emit, path: impl AsRef<Path>, options: &Options) -> Result<()> {
        let path = path.as_ref();
        let write =
            |path: &Path, bytes: &[u8]| files::write_atomically(path, |out| out.write_all(bytes));
        // Nothing belongs beside a device or a pipe.
        let is_file = fs::metadata(path).map_or(true, |old| old.is_file());
        if !matches!(kind, Emit::Object | Emit::Shared) || !is_file {
            return write(path, &self.emit(kind, options)?);
        }
        let [header, weights] = ["h", "weights"].map(|extension| path.with_extension(extension));
        if path == header || path == weights {
            bail!(
                "{}: that name is for a file beside the library",
                path.display()
            );
        }
        if fs::read(&header).is_ok_and(|old| !old.is_empty() && !package::is_generated(&old)) {
            bail!(
                "{}: opsmith did not write this header, so will not replace it",
                header.display()
            );
        }
        let mut image = self.object(options)?;
        let code = finish(kind, &mut image, options)?;
        if options.separate_weights {
            write_weights(&image, &weights)?;
        }
        write(path, &code)?;
        let text = package::header(options.symbol(), &image.signature, options.abi);
        write(&header, text.as_bytes())
    }

    /// The library as bytes, with its weights in it.
    pub(super) fn library_bytes(
        &self,
        kind: Emit,
        form: Form,
        options: &Options,
    ) -> Result<Vec<u8>> {
        if form == Form::Object {
            return finish(kind, &mut self.object(options)?, options);
        }
        finish(kind, &mut self.library(form, options)?, options)
    }

    /// An image whose one object is the library.
    pub(crate) fn object(&self, options: &Options) -> Result<Image> {
        package::check_name(options.symbol(), options.abi)?;
        if options.separate_weights && options.abi == Abi::Memref {
            bail!("the memref ABI has no way to name a weights file: embed the weights");
        }
        self.cached("library", options, |options| {
            self.library(Form::Object, options)
        })
    }

    fn library(&self, form: Form, options: &Options) -> Result<Image> {
        mlir::check_function_name(options.symbol())?;
        let library = Library {
            name: options.symbol(),
            target: &options.target,
            abi: options.abi,
            form,
            embeds_weights: !options.separate_weights,
        };
        self.work(|| {
            let lowered = self.lower(options)?;
            let program = lowered.program(options)?;
            library.generate(lowered.interface(), program, &options.progress)
        })
    }
}

/// Takes the library out of `image`, and links it if it is to be shared.
fn finish(kind: Emit, image: &mut Image, options: &Options) -> Result<Vec<u8>> {
    let bytes = image.objects.pop().unwrap_or_default();
    if kind != Emit::Shared {
        return Ok(bytes);
    }
    options.progress.begin("linking");
    package::link_shared(&bytes, &options.target)
}

pub(crate) fn write_weights(image: &Image, path: &Path) -> Result<()> {
    let block = WeightBlock::new(&image.weights, &image.state);
    files::write_atomically(path, |out| block.write(out))
}
