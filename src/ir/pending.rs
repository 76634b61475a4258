//! Placeholders for `loops::SymInt` and `ops::OpId`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SymInt(i64);

impl From<i64> for SymInt {
    fn from(value: i64) -> Self {
        Self(value)
    }
}

impl SymInt {
    pub(crate) fn as_constant(self) -> Option<i64> {
        Some(self.0)
    }
}

pub(crate) type OpId = u16;
