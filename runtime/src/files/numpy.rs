//! NumPy's `.npy` format, and `.npz`, which is a zip archive of those.

use std::io::{self, Cursor, Read, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::in_tensor;
use super::numpy_header::{Header, type_code};
use crate::error::Result;
use crate::tensor::{Tensor, byte_count};
use crate::{bail, error};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// No header of a plain array is longer. NumPy's own limit is the same.
const MAX_HEADER_BYTES: usize = 10_000;

/// Deflate cannot shrink data further, so an entry that claims more is corrupt.
const MAX_COMPRESSION: u64 = 1032;

/// Reads one array from a stream of at most `available` bytes.
pub(super) fn read_array(mut stream: impl Read, available: u64) -> Result<Tensor> {
    let mut fill = |bytes: &mut [u8]| {
        let read = stream.read_exact(bytes);
        read.map_err(|cause| error!("the .npy data is truncated or corrupt: {cause}"))
    };
    let (mut magic, mut length) = ([0; 8], [0; 4]);
    fill(&mut magic)?;
    match magic {
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _] => fill(&mut length[..2])?,
        [0x93, b'N', b'U', b'M', b'P', b'Y', 2 | 3, _] => fill(&mut length)?,
        _ => bail!("this is not .npy data of version 1, 2 or 3"),
    }
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_HEADER_BYTES {
        bail!("the .npy header has {length} bytes, and the limit is {MAX_HEADER_BYTES}");
    }
    let mut text = vec![0; length];
    fill(&mut text)?;
    let Header {
        dtype,
        is_big_endian,
        is_fortran,
        shape,
    } = Header::parse(&String::from_utf8_lossy(&text))?;
    if byte_count(dtype, &shape)? as u64 > available {
        bail!("the .npy data is truncated: it is too short for {dtype}{shape:?}");
    }
    let mut tensor = Tensor::zeros(dtype, &shape)?;
    fill(tensor.bytes_mut())?;
    // A zip entry compares its checksum only at its end.
    io::copy(&mut stream, &mut io::sink())
        .map_err(|cause| error!("the .npy data is corrupt: {cause}"))?;
    if is_big_endian {
        (tensor.bytes_mut().chunks_exact_mut(dtype.part().size())).for_each(<[u8]>::reverse);
    }
    if is_fortran {
        to_row_major(&tensor)
    } else {
        Ok(tensor)
    }
}

/// Reorders data that was stored with its first index varying fastest.
fn to_row_major(stored: &Tensor) -> Result<Tensor> {
    let (shape, size) = (stored.shape(), stored.dtype().size());
    let mut tensor = Tensor::zeros(stored.dtype(), shape)?;
    for (mut rest, element) in tensor.bytes_mut().chunks_exact_mut(size).enumerate() {
        let mut source = 0;
        for &extent in shape.iter().rev() {
            source = source * extent + rest % extent;
            rest /= extent;
        }
        element.copy_from_slice(&stored.bytes()[source * size..][..size]);
    }
    Ok(tensor)
}

/// As in NumPy, an array is an entry that starts as one, whatever its name. Other entries, such as
/// the folders and shadow files that zipping by hand adds, are passed over.
pub(super) fn read_archive(file: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let corrupt = |cause: ZipError| match cause {
        ZipError::UnsupportedArchive(_) => error!("cannot read the .npz file: {cause}"),
        _ => error!("the .npz file is truncated or corrupt: {cause}"),
    };
    let mut archive = ZipArchive::new(Cursor::new(file)).map_err(corrupt)?;
    let (mut tensors, mut stranger) = (Vec::new(), None);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(corrupt)?;
        let path = entry.name().to_owned();
        let (is_bounded, size) = match entry.compression() {
            CompressionMethod::Stored => (true, entry.size().min(file.len() as u64)),
            CompressionMethod::Deflated => {
                (true, entry.size().min(file.len() as u64 * MAX_COMPRESSION))
            }
            _ => (false, entry.size()),
        };
        // Other methods have no such bound, so only reading shows how much an entry holds.
        let (mut start, wanted) = (
            Vec::new(),
            if is_bounded { MAGIC.len() as u64 } else { size },
        );
        let read = (&mut entry).take(wanted).read_to_end(&mut start);
        read.map_err(|cause| corrupt(cause.into()))?;
        let name = path.strip_suffix(".npy");
        let is_shadow = path
            .rsplit('/')
            .next()
            .is_some_and(|it| it.starts_with("._"));
        if !start.starts_with(MAGIC) && (name.is_none() || is_shadow) {
            stranger.get_or_insert(path);
            continue;
        }
        let name = name.unwrap_or(&path);
        let available = if is_bounded { size } else { start.len() as u64 };
        let tensor =
            read_array(start.as_slice().chain(entry), available).map_err(in_tensor(name))?;
        tensors.push((name.to_owned(), tensor));
    }
    if let (Some(path), []) = (stranger, &tensors[..]) {
        let path = path.escape_debug();
        bail!("this zip archive is not a .npz file: it holds `{path}`");
    }
    Ok(tensors)
}

pub(super) fn write_array(out: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    let Some(code) = type_code(tensor.dtype()) else {
        return Err(io::Error::other(format!(
            "NumPy has no {}; use .safetensors",
            tensor.dtype()
        )));
    };
    let order = if tensor.dtype().size() == 1 { '|' } else { '<' };
    let sizes: String = tensor
        .shape()
        .iter()
        .map(|size| format!("{size},"))
        .collect();
    let header =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    // The magic, the version and the length take 10 bytes, and the data starts at a multiple of 64.
    let width = (10 + header.len() + 1).next_multiple_of(64) - 11;
    let length = u16::try_from(width + 1).map_err(io::Error::other)?;
    out.write_all(b"\x93NUMPY\x01\x00")?;
    out.write_all(&length.to_le_bytes())?;
    writeln!(out, "{header:width$}")?;
    out.write_all(tensor.bytes())
}

pub(super) fn write_archive(out: &mut dyn Write, tensors: &[(String, Tensor)]) -> io::Result<()> {
    // The zip writer seeks back to fill in sizes, which a pipe would not allow.
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, tensor) in tensors {
        let options = stored.large_file(tensor.bytes().len() >= 1 << 31);
        archive.start_file(format!("{name}.npy"), options)?;
        write_array(&mut archive, tensor)?;
    }
    out.write_all(archive.finish()?.get_ref())
}
