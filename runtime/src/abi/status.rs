//! The statuses of the C API.

use serde::{Deserialize, Serialize};

use crate::error::ErrorKind;

/// `opsmith_status`, but for success.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Status {
    InvalidArgument = 1,
    OutputTooSmall = 2,
    #[default]
    CheckFailed = 3,
    OutOfMemory = 4,
    UnsupportedCpu = 5,
    BadWeights = 6,
    BadSession = 7,
    DeviceError = 8,
    OtherInputs = 9,
}

impl Status {
    const KINDS: [(Self, ErrorKind); 9] = [
        (Self::InvalidArgument, ErrorKind::InvalidArgument),
        (Self::OutputTooSmall, ErrorKind::InvalidArgument),
        (Self::CheckFailed, ErrorKind::CheckFailed),
        (Self::OutOfMemory, ErrorKind::OutOfMemory),
        (Self::UnsupportedCpu, ErrorKind::UnsupportedCpu),
        (Self::BadWeights, ErrorKind::BadWeights),
        (Self::BadSession, ErrorKind::InvalidFile),
        (Self::DeviceError, ErrorKind::Device),
        (Self::OtherInputs, ErrorKind::OtherInputs),
    ];

    pub(crate) fn kind_of(number: i32) -> ErrorKind {
        let known = Self::KINDS
            .iter()
            .find(|(status, _)| *status as i32 == number);
        known.map_or(ErrorKind::Internal, |&(_, kind)| kind)
    }
}
