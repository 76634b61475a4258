//! DLPack's tensor description, which compiled code takes and fills in.

use crate::dtype::{DType, Encoding};

/// `kDLCPU`.
pub const CPU: i32 = 1;

/// `DLTensor`.
#[repr(C)]
pub(crate) struct Descriptor {
    pub data: *mut u8,
    pub device: [i32; 2],
    pub rank: i32,
    pub dtype: i32,
    pub shape: *mut i64,
    /// Null for dense, row-major data.
    pub strides: *mut i64,
    pub byte_offset: u64,
}

impl Descriptor {
    /// Describes dense data. Both pointers must stay valid while the description is in use.
    pub(crate) fn dense(data: *mut u8, dtype: DType, shape: &mut [i64]) -> Self {
        Self {
            data,
            device: [CPU, 0],
            rank: shape.len().try_into().unwrap_or(i32::MAX),
            dtype: dtype_word(dtype),
            shape: shape.as_mut_ptr(),
            strides: std::ptr::null_mut(),
            byte_offset: 0,
        }
    }
}

/// `DLDataType` as one little-endian word: a code, the bits of an element, and one lane.
pub fn dtype_word(dtype: DType) -> i32 {
    let code = match dtype.encoding() {
        Encoding::Signed => 0,
        Encoding::Unsigned => 1,
        Encoding::F16 | Encoding::F32 | Encoding::F64 => 2,
        Encoding::BF16 => 4,
        Encoding::Complex => 5,
        Encoding::Bool => 6,
        Encoding::F8(format) => {
            10 + 2 * u8::from(format.mantissa == 2) + u8::from(!format.has_negative_zero)
        }
    };
    i32::from_le_bytes([code, dtype.bits() as u8, 1, 0])
}
