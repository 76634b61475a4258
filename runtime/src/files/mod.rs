//! Tensor files: `.safetensors`, `.npz`, and `.npy` for a single tensor.
//!
//! ```
//! use opsmith_runtime::{Tensor, files};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("inputs.npz");
//! let tensors = [("x".to_owned(), Tensor::from_slice(&[2], &[1.5_f32, 2.5])?)];
//! files::write_tensors(&path, &tensors)?;
//! assert_eq!(files::read_tensors(&path)?, tensors);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod mistakes;
mod numpy;
mod numpy_header;
mod safetensors;
mod snapshot;
mod staged;

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

pub use mistakes::as_text;
#[doc(hidden)]
pub use {
    self::safetensors::write as write_safetensors,
    snapshot::{Keep, Snapshot, is_within_size_limit},
    staged::Staged,
};

use crate::bail;
use crate::dtype::DType;
use crate::error::{Error, ErrorKind, Result};
use crate::tensor::Tensor;

/// Whether `bytes` are safetensors or `.npy` data.
#[doc(hidden)]
pub fn holds_tensors_only(bytes: &[u8]) -> bool {
    safetensors::recognises(bytes) || bytes.starts_with(numpy::MAGIC)
}

/// Reads the named tensors of a file, whose format is told by its content.
///
/// The one tensor of a `.npy` file is named `input_0`. Later changes to the file reach no tensor.
pub fn read_tensors(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>> {
    let path = path.as_ref();
    Snapshot::take(path, Keep::InMemory)
        .and_then(tensors_in)
        .map_err(|error| error.or_kind(ErrorKind::InvalidFile).at(path.display()))
}

/// As [`read_tensors`], from a file that has been read.
#[doc(hidden)]
pub fn tensors_in(file: Arc<Snapshot>) -> Result<Vec<(String, Tensor)>> {
    // A safetensors file starts with a length, which may look like any signature.
    let mut tensors = match &file[..] {
        bytes if safetensors::recognises(bytes) => safetensors::read(&file)?,
        [b'P', b'K', ..] => numpy::read_archive(&file)?,
        bytes if bytes.starts_with(numpy::MAGIC) => {
            vec![(
                "input_0".to_owned(),
                numpy::read_array(&file[..], file.len() as u64)?,
            )]
        }
        [b'M', b'L', 0xef, b'R', ..] => bail!("this is MLIR bytecode, not a tensor file"),
        _ => bail!("this is not a .safetensors, .npz or .npy file"),
    };
    // Compiled code takes a bool to be 0 or 1, and both formats allow any byte.
    for (_, tensor) in &mut tensors {
        if tensor.dtype() == DType::Bool && tensor.bytes().iter().any(|&byte| byte > 1) {
            (tensor.bytes_mut().iter_mut()).for_each(|byte| *byte = u8::from(*byte != 0));
        }
    }
    Ok(tensors)
}

/// Writes named tensors atomically: as NumPy data if the extension is `.npz` or `.npy`, and
/// otherwise as safetensors.
pub fn write_tensors(path: impl AsRef<Path>, tensors: &[(String, Tensor)]) -> Result<()> {
    let path = path.as_ref();
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    write_atomically(path, |out| match (extension.to_str(), tensors) {
        (Some("npz"), _) => numpy::write_archive(out, tensors),
        (Some("npy"), [(_, tensor)]) => numpy::write_array(out, tensor),
        (Some("npy"), _) => Err(io::Error::other(format!(
            "a .npy file holds one tensor, not {}; use .npz",
            tensors.len()
        ))),
        _ => safetensors::write(out, tensors),
    })
}

/// Replaces `path` with what `write` writes, or on any failure leaves it as it was.
///
/// A device or a pipe is written directly, and a symbolic link is followed.
pub fn write_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    Staged::write(path.as_ref(), write)?.commit()
}

fn in_tensor(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.at(format_args!("tensor `{}`", name.escape_debug()))
}
