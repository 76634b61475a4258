//! The header of a `.npy` file, which is a Python dictionary.

use crate::dtype::DType;
use crate::error::Result;
use crate::{bail, error};

/// What `numpy.dtype` takes for each dtype on 64-bit Linux. The first is what NumPy writes.
const SPELLINGS: [(DType, &str); 14] = [
    (DType::Bool, "b1 ? bool bool_ bool8"),
    (DType::I8, "i1 b int8 byte"),
    (DType::U8, "u1 B uint8 ubyte"),
    (DType::I16, "i2 h int16 short"),
    (DType::U16, "u2 H uint16 ushort"),
    (DType::I32, "i4 i int32 intc"),
    (DType::U32, "u4 I uint32 uintc"),
    (DType::I64, "i8 l q n p int64 int int_ intp long longlong"),
    (DType::U64, "u8 L Q N P uint64 uint uintp ulong ulonglong"),
    (DType::F16, "f2 e float16 half"),
    (DType::F32, "f4 f float32 single"),
    (DType::F64, "f8 d float64 float float_ double"),
    (DType::C64, "c8 F complex64 csingle"),
    (DType::C128, "c16 D complex128 complex complex_ cdouble"),
];

/// NumPy's name for a dtype without its byte order, such as `f4`.
pub(super) fn type_code(dtype: DType) -> Option<&'static str> {
    let (_, spellings) = SPELLINGS.iter().find(|row| row.0 == dtype)?;
    spellings.split(' ').next()
}

pub(super) struct Header {
    pub dtype: DType,
    pub is_big_endian: bool,
    pub is_fortran: bool,
    pub shape: Vec<usize>,
}

impl Header {
    /// Reads text such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
    ///
    /// Its three values are flat, and a general parser of Python literals would recurse on them.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let code = text.lines().filter_map(|line| line.split('#').next());
        let compact = code.collect::<String>().replace(char::is_whitespace, "");
        let compact = compact.replace('"', "'");
        // As in Python, a key that is repeated has its last value.
        let value = |key: &str| match compact.rsplit_once(&format!("'{key}':")) {
            Some((_, rest)) => Ok(rest),
            None => Err(error!("the .npy header has no `{key}`")),
        };
        let descr = description(value("descr")?)?;
        let spelling = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
        let is_spelt = |row: &&(DType, &str)| row.1.split(' ').any(|it| it == spelling);
        let Some(&(dtype, _)) = SPELLINGS.iter().find(is_spelt) else {
            bail!("the dtype `{}` is not supported", descr.escape_debug());
        };
        let is_fortran = match value("fortran_order")? {
            order if order.starts_with("True") => true,
            order if order.starts_with("False") => false,
            _ => bail!("the .npy header's `fortran_order` is neither True nor False"),
        };
        let Some(shape) = sizes(value("shape")?) else {
            bail!("the .npy header's `shape` is not a tuple of sizes");
        };
        Ok(Self {
            dtype,
            is_big_endian: descr.starts_with('>'),
            is_fortran,
            shape,
        })
    }
}

/// The string that `text` starts with. A pair of it and a shape of one element means the same.
fn description(text: &str) -> Result<&str> {
    // Python 2 wrote a `u` before Unicode strings.
    let string = text.trim_start_matches(['(', 'u', 'r']).strip_prefix('\'');
    let is_single = |rest: &str| {
        let shape = rest.strip_prefix(',').and_then(sizes);
        !text.starts_with('(') || shape.is_some_and(|shape| shape.iter().all(|&size| size == 1))
    };
    match string.and_then(|string| string.split_once('\'')) {
        Some((descr, rest)) if is_single(rest) => Ok(descr),
        _ => bail!("structured dtypes are not supported"),
    }
}

/// The tuple that `text` starts with.
fn sizes(text: &str) -> Option<Vec<usize>> {
    let (items, _) = text.strip_prefix('(')?.split_once(')')?;
    let size = |size: &str| {
        // Python 2 wrote an `L` after long integers.
        let size = size.trim_end_matches('L').replace('_', "").to_lowercase();
        let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("", 10)];
        let (prefix, radix) = prefixes.into_iter().find(|it| size.starts_with(it.0))?;
        usize::from_str_radix(&size[prefix.len()..], radix).ok()
    };
    items.split_terminator(',').map(size).collect()
}
