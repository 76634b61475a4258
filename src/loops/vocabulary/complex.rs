//! Complex tensors. The graph holds one as two real tensors, and the caller as pairs side by side.

use super::recorder::with;
use super::{Tensor, full, map, require_equal, require_same_shape};
use crate::loops::Element;

impl Tensor {
    /// From two tensors of one float dtype and one shape.
    pub(crate) fn complex(real: Self, imaginary: Self) -> Self {
        let dtype = real.dtype().complex();
        let shape = require_same_shape(real.shape(), imaginary.shape(), "the two parts");
        let [real, imaginary] =
            [real, imaginary].map(|part| part.to(dtype.part()).with_shape(shape).id());
        let mut whole = Self::new(real, dtype, shape);
        whole.imaginary = Some(imaginary);
        whole
    }

    pub(crate) fn real(self) -> Self {
        match self.imaginary {
            Some(_) => Self::new(self.id(), self.dtype().part(), self.shape()),
            None => self,
        }
    }

    pub(crate) fn imaginary(self) -> Self {
        match self.imaginary {
            Some(id) => Self::new(id, self.dtype().part(), self.shape()),
            None => full(self.shape(), 0, self.dtype()),
        }
    }

    pub(crate) fn conjugate(self) -> Self {
        match self.imaginary {
            Some(_) => Self::complex(self.real(), self.imaginary().map(|part| -part)),
            None => self,
        }
    }

    /// A complex tensor as real numbers, with the two parts in a new last dimension. A real
    /// tensor stays as it is.
    pub(crate) fn interleaved(self) -> Self {
        if !self.dtype().is_complex() {
            return self;
        }
        if let Some(pairs) = with(|recorder| recorder.interleaved.get(&self).copied()) {
            return pairs;
        }
        map(self.shape().then([2]), |index| {
            let value = self.at(index.without(-1));
            (index.at(-1).equals(0)).select(value.real(), value.imaginary())
        })
    }

    /// The inverse of [`interleaved`](Self::interleaved).
    pub(crate) fn paired(self) -> Self {
        require_equal(
            self.of_rank(1..=usize::MAX, "self").size(-1),
            2,
            "the counts of parts",
        );
        let whole = map(self.shape().without(-1), |index| {
            Element::complex(self.at(index.then([0])), self.at(index.then([1])))
        });
        with(|recorder| recorder.interleaved.insert(whole, self));
        whole
    }
}

/// The real tensors that hold `tensors`.
pub(super) fn split(tensors: &[Tensor]) -> Vec<Tensor> {
    let parts = |tensor: &Tensor| {
        let imaginary = tensor.imaginary.map(|_| tensor.imaginary());
        [tensor.real()].into_iter().chain(imaginary)
    };
    tensors.iter().flat_map(parts).collect()
}

/// The inverse of [`split`], for tensors that are complex where `is_complex` says.
pub(super) fn join(parts: Vec<Tensor>, is_complex: impl IntoIterator<Item = bool>) -> Vec<Tensor> {
    let mut parts = parts.into_iter();
    let whole = |is_complex| match is_complex {
        true => Some(Tensor::complex(parts.next()?, parts.next()?)),
        false => parts.next(),
    };
    is_complex.into_iter().map_while(whole).collect()
}

pub(super) fn which_are_complex(tensors: &[Tensor]) -> Vec<bool> {
    tensors.iter().map(|it| it.dtype().is_complex()).collect()
}
