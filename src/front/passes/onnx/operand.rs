//! The values of an ONNX graph: tensors, sequences of them, and nothing.

use opsmith_runtime::DType;

use super::prelude::aten;
use super::sizes::is_at_hand;
use super::tensor::Tensor;
use crate::loops::{Dims, SymInt, refuse};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand {
    /// An input that is left out, or an optional that holds nothing.
    Absent,
    Tensor(Tensor),
    Sequence(Sequence),
}

/// The items of `stored`, whose number may be known only at run time, and then `items`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sequence {
    pub stored: Option<Stored>,
    pub items: Vec<Tensor>,
}

/// Tensors of one dtype and rank, end to end in one vector. Both vectors may have room to spare.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stored {
    pub data: Tensor,
    /// A row for each item: where it starts in `data`, and then its sizes.
    pub table: Tensor,
    pub length: SymInt,
    /// How many elements the items have together.
    pub used: SymInt,
    pub pattern: Pattern,
}

/// What several tensors have in common.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pattern {
    pub dtype: DType,
    /// `None` where they may differ.
    pub sizes: Vec<Option<SymInt>>,
}

/// What all the values that reach one place in the compiled code have in common.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    Absent,
    Tensor(Pattern),
    /// With no pattern, it is empty.
    Sequence(Option<Pattern>),
}

impl Pattern {
    pub(crate) fn of(tensor: Tensor) -> Self {
        let sizes = tensor.shape().into_iter().map(Some).collect();
        Self {
            dtype: tensor.dtype(),
            sizes,
        }
    }

    /// `None` if the two differ in dtype or rank.
    fn merged(&self, other: &Self) -> Option<Self> {
        let pairs = self.sizes.iter().zip(&other.sizes);
        (self.dtype == other.dtype && self.sizes.len() == other.sizes.len()).then(|| Self {
            dtype: self.dtype,
            sizes: pairs.map(|(a, b)| a.filter(|_| a == b)).collect(),
        })
    }

    /// The length of a row of [`Stored::table`].
    pub(crate) fn width(&self) -> usize {
        1 + self.sizes.len()
    }

    /// The shape of one such tensor. What is open is read from the vector `sizes`.
    pub(crate) fn shape(&self, sizes: Tensor) -> Dims {
        let size = |(axis, size): (usize, &Option<SymInt>)| {
            size.unwrap_or_else(|| sizes.select(0, axis).count("a size"))
        };
        self.sizes.iter().enumerate().map(size).collect()
    }
}

impl Form {
    /// `None` for a sequence whose items differ in dtype or rank.
    pub(super) fn of(operand: &Operand) -> Option<Self> {
        Some(match operand {
            Operand::Absent => Self::Absent,
            Operand::Tensor(tensor) => Self::Tensor(Pattern::of(*tensor)),
            Operand::Sequence(sequence) => Self::Sequence(sequence.pattern()?),
        })
    }

    pub(super) fn merged(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Absent, Self::Absent) => Self::Absent,
            (Self::Tensor(a), Self::Tensor(b)) => Self::Tensor(a.merged(b)?),
            (Self::Sequence(Some(a)), Self::Sequence(Some(b))) => {
                Self::Sequence(Some(a.merged(b)?))
            }
            (Self::Sequence(a), Self::Sequence(b)) => Self::Sequence(a.clone().or(b.clone())),
            _ => return None,
        })
    }

    /// Forgets the sizes that only a branch or a loop knew, which has ended.
    pub(super) fn outside(mut self) -> Self {
        if let Self::Tensor(pattern) | Self::Sequence(Some(pattern)) = &mut self {
            (pattern.sizes.iter_mut())
                .for_each(|size| *size = size.filter(|&size| is_at_hand(size)));
        }
        self
    }
}

impl Operand {
    pub(crate) fn tensor(&self) -> Tensor {
        match self {
            Self::Tensor(tensor) => *tensor,
            Self::Absent => refuse!("expected a tensor, found nothing"),
            Self::Sequence(_) => refuse!("expected a tensor, found a sequence"),
        }
    }

    pub(crate) fn sequence(self) -> Sequence {
        match self {
            Self::Sequence(sequence) => sequence,
            _ => refuse!("expected a sequence"),
        }
    }
}

impl From<Vec<Tensor>> for Sequence {
    fn from(items: Vec<Tensor>) -> Self {
        Self {
            stored: None,
            items,
        }
    }
}

impl From<Stored> for Sequence {
    fn from(stored: Stored) -> Self {
        Self {
            stored: Some(stored),
            items: Vec::new(),
        }
    }
}

impl Stored {
    /// From vectors that have no room to spare.
    pub(crate) fn new([data, table]: [Tensor; 2], pattern: Pattern) -> Self {
        let (length, used) = (table.size(0) / pattern.width(), data.size(0));
        Self {
            data,
            table,
            length,
            used,
            pattern,
        }
    }

    /// The parts of `data` and `table` that are in use.
    pub(crate) fn vectors(&self) -> [Tensor; 2] {
        let rows = self.length * self.pattern.width();
        [
            self.data.narrow(0, 0, self.used),
            self.table.narrow(0, 0, rows),
        ]
    }
}

impl Sequence {
    pub(crate) fn length(&self) -> SymInt {
        self.stored
            .as_ref()
            .map_or(0.into(), |stored| stored.length)
            + self.items.len()
    }

    /// `Some(None)` if it is empty, and `None` if its items differ in dtype or rank.
    fn pattern(&self) -> Option<Option<Pattern>> {
        let first = self.stored.as_ref().map(|stored| stored.pattern.clone());
        let mut all = first
            .into_iter()
            .chain(self.items.iter().copied().map(Pattern::of));
        match all.next() {
            None => Some(None),
            Some(first) => all.try_fold(first, |all, one| all.merged(&one)).map(Some),
        }
    }

    /// What `items` add to the two vectors of `stored`, and where in each.
    pub(super) fn additions(&self, pattern: &Pattern) -> [(SymInt, Tensor); 2] {
        let (length, used) =
            (self.stored.as_ref()).map_or((0.into(), 0.into()), |it| (it.length, it.used));
        let (mut start, mut rows, mut parts): (SymInt, Vec<SymInt>, _) =
            (used, Vec::new(), Vec::new());
        for item in &self.items {
            rows.extend([start].into_iter().chain(item.shape()));
            parts.push(item.reshape([item.numel()]));
            start = (start + item.numel()).abridged();
        }
        let data = match parts[..] {
            [] => Tensor::full([0], 0, pattern.dtype),
            [only] => only,
            _ => aten::cat(parts, 0),
        };
        [
            (used, data),
            (length * pattern.width(), Tensor::from_sizes(rows)),
        ]
    }

    /// The two vectors of all items, which fit `pattern`.
    pub(super) fn vectors(&self, pattern: &Pattern) -> [Tensor; 2] {
        let added = || self.additions(pattern).map(|(_, vector)| vector);
        match self.stored.as_ref().map(Stored::vectors) {
            None => added(),
            Some(old) if self.items.is_empty() => old,
            Some(old) => {
                let new = added();
                [0, 1].map(|which| aten::cat([old[which], new[which]], 0))
            }
        }
    }

    /// The same items, all stored.
    pub(crate) fn packed(&self) -> Stored {
        match (&self.stored, self.pattern()) {
            (Some(stored), _) if self.items.is_empty() => stored.clone(),
            (_, Some(Some(pattern))) => Stored {
                length: self.length(),
                ..Stored::new(self.vectors(&pattern), pattern)
            },
            (_, Some(None)) => refuse!("the sequence is empty"),
            (_, None) => {
                refuse!("the items of a sequence that changes at run time must have one rank")
            }
        }
    }
}
