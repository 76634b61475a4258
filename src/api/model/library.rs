//! A model as a library for other programs, and the files that go with one.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use opsmith_runtime::abi::{Image, WeightBlock};
use opsmith_runtime::{Result, bail, error, files};

use super::Model;
use super::options::{Device, Emit, Options};
use super::source::identity;
use crate::back::mlir::{self, Abi, Form, Library, Placement};
use crate::back::package::{self, Linker};
use crate::back::targets::Target;

/// Refuses to replace a file beside the library, unless it is empty or starts as ours do.
pub(super) fn check_ours(path: &Path, what: &str, is_ours: fn(&[u8]) -> bool) -> Result<()> {
    let mut start = Vec::new();
    let mut read = || File::open(path)?.take(64).read_to_end(&mut start);
    if identity(path).is_some() && read().is_ok_and(|length| length > 0) && !is_ours(&start) {
        let path = path.display();
        bail!("{path}: opsmith did not write this {what}, so will not replace it");
    }
    Ok(())
}

/// A library that is ready to be written.
struct Finished {
    code: Vec<u8>,
    image: Image,
    placement: Placement,
}

impl Finished {
    /// The weights, if they go to that `place`.
    fn weights(&self, place: Placement) -> Option<WeightBlock<'_>> {
        (self.placement == place).then(|| WeightBlock::new(&self.image.weights))
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.code)?;
        (self.weights(Placement::Appended)).map_or(Ok(()), |block| block.write(out))
    }
}

impl Model {
    /// Refuses `path` as a place to write to if it is one of the model's own files, by any name.
    pub fn check_output(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        // A file may have been moved since it was read, or saved anew under its old name.
        let then = self.parts.iter().flat_map(|part| &part.identities);
        let mut own = then.copied().chain(self.paths().filter_map(identity));
        if identity(path).is_some_and(|output| own.any(|file| file == output)) {
            let (path, model) = (path.display(), &self.name);
            bail!("{path}: the model {model} is read from this file, so no output may replace it");
        }
        Ok(())
    }

    /// Writes what [`emit`](Self::emit) gives to `path`, and the files that go with it.
    ///
    /// An object file or a shared library gets a C header, whose name is `path` with the extension
    /// `h`. With [`Options::separate_weights`], the weights get the extension `weights`, or beside
    /// torch, linalg, TOSA or StableHLO text `weights.safetensors`. They are
    /// all replaced or none is, and none may be a file of the model's.
    pub fn save(&self, kind: Emit, path: impl AsRef<Path>, options: &Options) -> Result<()> {
        let path = path.as_ref();
        self.check_output(path)?;
        // Nothing belongs beside a device or a pipe.
        let is_file = fs::metadata(path).map_or(true, |old| old.is_file());
        if kind.is_of_tensors() && options.separate_weights && is_file {
            return self.save_with_weights(kind, path, options);
        } else if !matches!(kind, Emit::Object | Emit::Shared) || !is_file {
            let bytes = self.emit(kind, options)?;
            return files::write_atomically(path, |out| out.write_all(&bytes));
        }
        let [header, weights] = ["h", "weights"].map(|extension| path.with_extension(extension));
        let real = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if [real(&header), real(&weights)].contains(&real(path)) {
            bail!(
                "{}: that name is for a file beside the library",
                path.display()
            );
        }
        self.check_output(&header)?;
        check_ours(&header, "header", package::is_generated)?;
        if options.separate_weights {
            self.check_output(&weights)?;
            check_ours(&weights, "weights file", WeightBlock::is_start)?;
        }
        let library = self.finish(kind, Form::Object, options)?;
        let text = package::header(
            options.symbol(),
            &library.image.entries,
            options.abi,
            options.device == Device::Cuda,
        );
        package::replace_together(
            (path, |out: &mut dyn Write| library.write(out)),
            (&header, text.as_bytes()),
            (library.weights(Placement::File)).map(|block| (&*weights, block)),
        )
    }

    /// The library as bytes, with its weights in it.
    pub(super) fn library_bytes(
        &self,
        kind: Emit,
        form: Form,
        options: &Options,
    ) -> Result<Vec<u8>> {
        let mut library = self.finish(kind, form, options)?;
        let mut bytes = std::mem::take(&mut library.code);
        (library.write(&mut bytes)).map_err(|cause| error!("{cause}"))?;
        Ok(bytes)
    }

    /// Generates the library, and links it if it is to be shared.
    fn finish(&self, kind: Emit, form: Form, options: &Options) -> Result<Finished> {
        let linker = (kind == Emit::Shared).then(|| Linker::for_target(&options.target));
        let (linker, mut library) = (linker.transpose()?, options.library(form));
        if matches!(linker, Some(Linker::BuiltIn)) && library.weights == Placement::InObject {
            library.weights = Placement::Appended;
        }
        let mut image = match form {
            Form::Object => self.object(&library, options)?,
            _ => self.generate(&library, options)?,
        };
        let mut code = image.objects.pop().unwrap_or_default();
        if let Some(linker) = linker {
            options.progress.begin("linking");
            let appended = match library.weights {
                Placement::Appended => WeightBlock::length_of(&image.weights),
                _ => 0,
            };
            code = linker.link(&code, appended, &options.target)?;
        }
        let placement = library.weights;
        Ok(Finished {
            code,
            image,
            placement,
        })
    }

    /// An image whose one object is the library.
    pub(crate) fn object(&self, library: &Library<'_>, options: &Options) -> Result<Image> {
        options.check_compiled()?;
        package::check_name(options.symbol(), options.abi)?;
        if options.separate_weights && options.abi == Abi::Memref {
            bail!("the memref ABI has no way to name a weights file: embed the weights");
        }
        let purpose = format!("library {:?} {:?}", options.gpu_target()?, library.weights);
        self.cached(&purpose, options, |options| self.generate(library, options))
    }

    fn generate(&self, library: &Library<'_>, options: &Options) -> Result<Image> {
        mlir::check_function_name(options.symbol())?;
        self.work(|| {
            let gpu = options.gpu_target()?;
            let program = |version: &Target| {
                let options = &options.clone().target(version.clone());
                if options.abi == Abi::Dlpack {
                    return self.program(options, gpu);
                }
                let (name, function) = self.lower(options, "the memref ABI")?;
                super::lowering::program(vec![(&name, function)], options, gpu)
            };
            library.generate(program, &options.progress)
        })
    }
}

impl Options {
    pub(crate) fn library(&self, form: Form) -> Library<'_> {
        Library {
            name: self.symbol(),
            target: &self.target,
            abi: self.abi,
            form,
            weights: match self.separate_weights {
                true => Placement::File,
                false => Placement::InObject,
            },
            is_for_cuda: self.device == Device::Cuda,
        }
    }
}
