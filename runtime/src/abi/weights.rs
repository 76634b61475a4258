//! A library's weights as one block, which is embedded or is a file.
//!
//! Four little-endian words come first: the magic, the version, the block's length, and a checksum
//! of all that follows them. Each tensor starts on a multiple of 64 bytes, and 64 spare bytes end
//! the block. The offsets are in the code. `support/weights.mlir` is the reader.

use std::io::{self, Write};

use crate::tensor::Tensor;

const MAGIC: [u8; 8] = *b"OPSMITHW";
const VERSION: u64 = 1;
const HEADER_BYTES: usize = 32;
pub(super) const LINE: usize = 64;

pub struct WeightBlock<'a> {
    tensors: &'a [Tensor],
    /// Where each weight starts.
    pub offsets: Vec<usize>,
    pub length: usize,
    pub header: [u64; 4],
}

impl<'a> WeightBlock<'a> {
    /// What a library's code calls the block that is embedded in it.
    pub const SYMBOL: &'static str = "opsmith_weight_block";

    pub fn new(tensors: &'a [Tensor]) -> Self {
        let (mut offsets, mut end) = (Vec::new(), LINE);
        let mut sum = mix(0, &[0; LINE - HEADER_BYTES]);
        for tensor in tensors {
            offsets.push(end);
            end += tensor.bytes().len().next_multiple_of(LINE);
            let (lines, rest) = tensor.bytes().as_chunks::<LINE>();
            sum = mix(sum, lines.as_flattened());
            sum = mix(sum, &[rest, padding(rest)].concat());
            tensor.release_pages();
        }
        let length = Self::length_of(tensors);
        let checksum = mix(sum, &[0; LINE]);
        Self {
            tensors,
            offsets,
            length,
            header: [u64::from_le_bytes(MAGIC), VERSION, length as u64, checksum],
        }
    }

    /// The `length` of their block, for which no weight is read.
    pub fn length_of(tensors: &[Tensor]) -> usize {
        let lines = |tensor: &Tensor| tensor.bytes().len().next_multiple_of(LINE);
        LINE + tensors.iter().map(lines).sum::<usize>() + LINE
    }

    /// Whether a file that starts with `bytes` is such a block.
    pub fn is_start(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC)
    }

    pub fn checksum(&self) -> u64 {
        self.header[3]
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(self.header.map(u64::to_le_bytes).as_flattened())?;
        out.write_all(&[0; LINE - HEADER_BYTES])?;
        for tensor in self.tensors {
            out.write_all(tensor.bytes())?;
            out.write_all(padding(tensor.bytes()))?;
            tensor.release_pages();
        }
        out.write_all(&[0; LINE])
    }
}

/// The zeros that take `bytes` to a whole number of lines.
pub fn padding(bytes: &[u8]) -> &'static [u8] {
    &[0; LINE][..bytes.len().next_multiple_of(LINE) - bytes.len()]
}

/// Each step is one-to-one, so a change to any single word changes the sum.
pub fn mix(sum: u64, bytes: &[u8]) -> u64 {
    (bytes.as_chunks().0.iter()).fold(sum, |sum, &word| {
        (sum ^ u64::from_le_bytes(word))
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
    })
}
