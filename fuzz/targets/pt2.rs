//! Exported programs: the reader, the passes and the entries.
//!
//! An archive's checksums would stop nearly every mutation, so an input may also be a list of
//! files, each a name, a line break and the contents, which is zipped here.

use std::io::{Cursor, Write};

use opsmith::dialect::Module;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const SEPARATOR: &[u8] = b"\n====";

fn zipped(listing: &[u8]) -> Option<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut start = 0;
    for end in memchr::memmem::find_iter(listing, SEPARATOR) {
        let file = &listing[start..end];
        let (name, contents) = file.split_at(memchr::memchr(b'\n', file)?);
        archive
            .start_file(str::from_utf8(name).ok()?, stored)
            .ok()?;
        archive.write_all(&contents[1..]).ok()?;
        start = end + SEPARATOR.len();
    }
    Some(archive.finish().ok()?.into_inner())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let archive = (!bytes.starts_with(b"PK")).then(|| zipped(bytes)).flatten();
    let _ = opsmith_fuzz::with_file(archive.as_deref().unwrap_or(bytes), |path| {
        opsmith::fuzzing::lower(Module::load(path)?)
    });
});

fn main() {
    opsmith_fuzz::run();
}
