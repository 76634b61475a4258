//! One term of a sum of products, which a mask may hide.

use super::{BinaryOp, Element, Kind};

#[derive(Clone, Copy)]
pub(crate) struct Summand {
    pub factors: [Element; 2],
    /// Where this holds and the factor at this position is zero, the term is zero even if the
    /// other factor is not finite. So the plain sum of products is right unless it is NaN.
    mask: Option<(Element, usize)>,
}

impl Summand {
    /// `weight * value`, to which `value` adds nothing where `is_hidden`. `weight` is zero there.
    pub(crate) fn weighted(weight: Element, value: Element, is_hidden: Element) -> Self {
        Self {
            factors: [weight, value],
            mask: Some((is_hidden, 0)),
        }
    }

    /// The inverse of [`element`](Self::element).
    pub(crate) fn of(term: Element) -> Option<Self> {
        let (product, is_absent) = match term.kind() {
            Kind::Select(condition, zero, product) if zero == Element::zero(term.dtype()) => {
                (product, Some(condition))
            }
            _ => (term, None),
        };
        let Kind::Binary(BinaryOp::Multiply, left, right) = product.kind() else {
            return None;
        };
        let factors = [left, right];
        let mask = |is_absent: Element| {
            let (is_hidden, is_zero) = match is_absent.kind() {
                Kind::Binary(BinaryOp::And, is_hidden, is_zero) => (is_hidden, is_zero),
                _ => (true.into(), is_absent),
            };
            let weight = factors.iter().position(|it| it.equals(0) == is_zero)?;
            Some((is_hidden, weight))
        };
        let mask = match is_absent {
            Some(is_absent) => Some(mask(is_absent)?),
            None => None,
        };
        Some(Self { factors, mask })
    }

    pub(crate) fn is_masked(self) -> bool {
        self.mask.is_some()
    }

    /// Where the other factor is hidden, provided that any mask has its weight at `position`.
    pub(crate) fn hiding(self, position: usize) -> Option<Element> {
        let (is_hidden, weight) = self.mask.unwrap_or((false.into(), position));
        (weight == position).then_some(is_hidden)
    }

    /// The same term from `factors`. One may be read from elsewhere, and they may change places.
    pub(crate) fn with_factors(self, factors: [Element; 2]) -> Self {
        let is_swapped = factors[0] == self.factors[1] || factors[1] == self.factors[0];
        let moved = |(is_hidden, weight)| (is_hidden, weight ^ usize::from(is_swapped));
        Self {
            factors,
            mask: self.mask.map(moved),
        }
    }

    fn is_absent(self) -> Element {
        let is_absent =
            |(is_hidden, weight): (Element, usize)| is_hidden & self.factors[weight].equals(0);
        self.mask.map_or(false.into(), is_absent)
    }

    pub(crate) fn element(self) -> Element {
        let product = self.factors[0] * self.factors[1];
        self.is_absent()
            .select(Element::zero(product.dtype()), product)
    }

    /// `sum` plus the term, whose product need not be rounded.
    pub(crate) fn added_to(self, sum: Element) -> Element {
        let [left, right] = self.factors;
        self.is_absent().select(sum, left.multiply_add(right, sum))
    }
}
