//! Tensor files, written here byte by byte as their specifications describe them.

use std::fs;
use std::io::{Cursor, Write};
use std::os::unix::fs::{PermissionsExt, symlink};

use opsmith::{DType, Result, Tensor, files};
use zip::write::SimpleFileOptions;

use crate::common::{Scratch, floats};

fn read(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let scratch = Scratch::new();
    scratch.write("file", bytes);
    files::read_tensors(scratch.path("file"))
}

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}");
    [
        b"\x93NUMPY\x01\x00\x76\x00",
        format!("{header:117}\n").as_bytes(),
        data,
    ]
    .concat()
}

fn compressed_npz(name: &str, array: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
    archive.start_file(name, options).unwrap();
    archive.write_all(array).unwrap();
    archive.finish().unwrap().into_inner()
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [
        &(header.len() as u64).to_le_bytes(),
        header.as_bytes(),
        data,
    ]
    .concat()
}

#[test]
fn numpy_data_may_be_compressed_big_endian_and_in_fortran_order() {
    let stored: Vec<u8> = [0_i16, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]
        .iter()
        .flat_map(|n| n.to_be_bytes())
        .collect();
    let array = npy("'>i2'", "True", "(2, 3, 2)", &stored);
    let expected = Tensor::from_slice(&[2, 3, 2], &(0..12).collect::<Vec<i16>>()).unwrap();
    assert_eq!(
        read(&array).unwrap(),
        [("input_0".to_owned(), expected.clone())]
    );
    assert_eq!(
        read(&compressed_npz("größe.npy", &array)).unwrap(),
        [("größe".to_owned(), expected)]
    );
}

#[test]
fn a_header_may_spell_its_values_in_any_way_that_numpy_reads() {
    use DType::*;
    for (descr, shape, dtype) in [
        ("'<f'", "(2, 1)", F32),
        ("'float32'", "(2L, 1L)", F32),
        ("u'=d'", "(0x2, +1,)", F64),
        ("\"half\"", "(2, # rows\n 1)", F16),
        ("('<i4', ())", "(2, 1)", I32),
        ("'b'", "(2, 1)", I8),
        ("'b1'", "(2, 1)", Bool),
        ("'?'", "(2, 1)", Bool),
        ("'<l'", "(2, 1)", I64),
        ("'H'", "(2, 1)", U16),
    ] {
        let data = vec![1; 2 * dtype.size()];
        let tensors = read(&npy(descr, "False", shape, &data)).unwrap();
        let expected = Tensor::from_bytes(dtype, &[2, 1], &data).unwrap();
        assert_eq!(tensors[0].1, expected, "{descr}");
    }
    let first = npy("'>h'", "False", "()", &[1, 2]);
    for version in [2, 3] {
        let later = [&first[..6], &[version, 0, 0x76, 0, 0, 0], &first[10..]].concat();
        assert_eq!(read(&later).unwrap()[0].1.values::<i16>().unwrap(), [258]);
    }
}

#[test]
fn an_archive_may_be_compressed_in_any_way_that_python_has() {
    let tensors = read(include_bytes!("../numpy/compressed.npz")).unwrap();
    let expected = Tensor::from_slice(&[2, 3], &[0_i16, 1, 2, 3, 4, 5]).unwrap();
    let names = ["stored", "deflated", "bzip2", "lzma"];
    assert_eq!(tensors, names.map(|it| (it.to_owned(), expected.clone())));
}

#[test]
fn entries_that_are_no_arrays_are_passed_over() {
    let array = npy("'<f4'", "False", "()", &2.0_f32.to_le_bytes());
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [
        ("__MACOSX/", &b""[..]),
        ("__MACOSX/._x.npy", b"\0\x05\x16\x07"),
        ("x.npy", &array),
        ("notes.txt", b"two scalars"),
        ("y", &array),
    ] {
        archive
            .start_file(name, SimpleFileOptions::default())
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    let tensors = read(archive.finish().unwrap().get_ref()).unwrap();
    assert_eq!(
        tensors,
        ["x", "y"].map(|it| (it.to_owned(), floats(&[], &[2.0])))
    );
}

#[test]
fn any_nonzero_byte_is_true() {
    let tensors = read(&npy("'|b1'", "False", "(3,)", &[0, 2, 255])).unwrap();
    assert_eq!(tensors[0].1.bytes(), [0, 1, 1]);
}

#[test]
fn safetensors_data_need_not_be_aligned() {
    let header = r#"{"x":{"dtype":"F32","shape":[],"data_offsets":[0,4]}}"#;
    let tensors = read(&safetensors(header, &1.5_f32.to_le_bytes())).unwrap();
    assert_eq!(tensors[0].1.values::<f32>().unwrap(), [1.5]);
    assert_eq!(read(&safetensors("{}", &[])).unwrap(), []);
}

#[test]
fn what_is_written_reads_back() {
    use DType::*;
    let scratch = Scratch::new();
    let mut tensors = vec![
        ("empty".to_owned(), floats(&[0, 3], &[])),
        ("scalar".to_owned(), floats(&[], &[2.0])),
    ];
    for dtype in [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64] {
        let bytes: Vec<u8> = (0..3 * dtype.size())
            .map(|n| u8::from(n % 3 == 0))
            .collect();
        tensors.push((
            dtype.to_string(),
            Tensor::from_bytes(dtype, &[3, 1], &bytes).unwrap(),
        ));
    }
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    for name in ["a.safetensors", "a.NPZ"] {
        files::write_tensors(scratch.path(name), &tensors).unwrap();
        assert_eq!(files::read_tensors(scratch.path(name)).unwrap(), tensors);
    }
    assert!(fs::read(scratch.path("a.NPZ")).unwrap().starts_with(b"PK"));
    scratch.write_tensors("a.npy", &[("x", floats(&[1], &[2.0]))]);
    let expected = npy("'<f4'", "False", "(1,)", &2.0_f32.to_le_bytes());
    assert_eq!(fs::read(scratch.path("a.npy")).unwrap(), expected);
}

#[test]
fn a_complex_number_is_its_real_part_and_then_its_imaginary_one() {
    let parts = [1.5_f32, -2.0];
    let (little, big) = (parts.map(f32::to_le_bytes), parts.map(f32::to_be_bytes));
    let expected = Tensor::from_bytes(DType::C64, &[], little.as_flattened()).unwrap();
    let header = r#"{"x":{"dtype":"C64","shape":[],"data_offsets":[0,8]}}"#;
    for file in [
        npy("'>c8'", "False", "()", big.as_flattened()),
        safetensors(header, little.as_flattened()),
    ] {
        assert_eq!(read(&file).unwrap()[0].1, expected);
    }
    let wide = Tensor::from_bytes(DType::C128, &[], &[7; 16]).unwrap();
    let (scratch, tensors) = (Scratch::new(), [("z".to_owned(), wide)]);
    files::write_tensors(scratch.path("a.npy"), &tensors).unwrap();
    let written = fs::read(scratch.path("a.npy")).unwrap();
    assert_eq!(written, npy("'<c16'", "False", "()", &[7; 16]));
    let refused = files::write_tensors(scratch.path("a.safetensors"), &tensors);
    assert!(refused.unwrap_err().to_string().contains(".npz"));
}

#[test]
fn bad_files_are_refused() {
    let entry = |dtype, shape| {
        format!(r#"{{"x":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,4]}}}}"#)
    };
    let huge = npy("'<f4'", "False", "(1000000, 1000000)", &[0; 4]);
    for (bytes, cause) in [
        (npy("'<f4'", "False", "(2,)", &[0; 7]), "truncated"),
        (
            compressed_npz("x.npy", &huge),
            "tensor `x`: the .npy data is truncated",
        ),
        (huge, "truncated"),
        (
            npy("'<f4'", "False", "(4294967296, 4294967296)", &[]),
            "overflows",
        ),
        (npy("'<f4'", "False", "(-1,)", &[]), "not a tuple of sizes"),
        (
            npy("'|O'", "False", "()", &[]),
            "the dtype `|O` is not supported",
        ),
        (npy("[('a', '<f4')]", "False", "()", &[]), "structured"),
        (npy("('<f4', (2,))", "False", "()", &[0; 8]), "structured"),
        (
            compressed_npz("x.npy", b"no array"),
            "tensor `x`: this is not .npy",
        ),
        (
            safetensors(&entry("C32", "[1]"), &[0; 4]),
            "tensor `x`: the dtype C32 is not",
        ),
        (compressed_npz("data.pkl", &[]), "not a .npz file"),
        (safetensors(&entry("F32", "[2]"), &[0; 4]), "corrupt"),
        (
            safetensors(&entry("F8_E8M0", "[4]"), &[0; 4]),
            "tensor `x`: the dtype F8_E8M0",
        ),
    ] {
        let error = read(&bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let array = npy("'<f4'", "False", "()", &[0; 4]);
    for whole in [
        safetensors(&entry("F32", "[1]"), &[0; 4]),
        compressed_npz("x.npy", &array),
        array,
    ] {
        assert!(read(&whole).is_ok());
        assert!((0..whole.len()).all(|length| read(&whole[..length]).is_err()));
    }
}

#[test]
fn a_write_is_all_or_nothing_and_follows_links() {
    let scratch = Scratch::new();
    scratch.write("real.npz", "old");
    fs::set_permissions(scratch.path("real.npz"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real.npz", scratch.path("link.npz")).unwrap();
    let unwritable = [("x".to_owned(), Tensor::zeros(DType::BF16, &[1]).unwrap())];
    let error = files::write_tensors(scratch.path("link.npz"), &unwritable).unwrap_err();
    assert!(error.to_string().contains("NumPy has no bfloat16"));
    assert_eq!(fs::read(scratch.path("real.npz")).unwrap(), b"old");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 2);

    files::write_atomically(scratch.path("link.npz"), |out| out.write_all(b"new")).unwrap();
    assert_eq!(fs::read(scratch.path("real.npz")).unwrap(), b"new");
    assert_eq!(
        fs::metadata(scratch.path("real.npz"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
}
