//! Special functions. All but `inverse_erf` compute in f64 whatever their operands' dtype.

mod bessel;
mod error_function;
mod fits;
mod gamma;
mod polynomials;

pub(crate) use bessel::*;
pub(crate) use error_function::*;
pub(crate) use gamma::*;
pub(crate) use polynomials::*;

use crate::ops::prelude::*;

/// A Chebyshev series on an interval.
struct Fit {
    low: f64,
    high: f64,
    terms: &'static [f64],
}

impl Fit {
    /// By Clenshaw's recurrence, without the terms that an f32 would not show.
    fn at(&self, x: Element) -> Element {
        let t =
            x * (2.0 / (self.high - self.low)) - (self.high + self.low) / (self.high - self.low);
        let step = |(next, after): (Element, Element), &term: &f64| {
            (2.0 * t * next + (term - after), next)
        };
        let shows = |term: &f64| x.dtype() == DType::F64 || (term / self.terms[0]).abs() > 2e-8;
        let last = self.terms.iter().rposition(shows).unwrap_or(0);
        let (next, after) = self.terms[1..=last]
            .iter()
            .rev()
            .fold((0.0.into(), 0.0.into()), step);
        t * next + (self.terms[0] - after)
    }
}

fn wide(x: Element) -> Element {
    x.to(DType::F64)
}

/// The value of the first condition that holds, else `otherwise`.
fn first_of<const N: usize>(cases: [(Element, f64); N], otherwise: Element) -> Element {
    cases
        .into_iter()
        .rev()
        .fold(otherwise, |rest, (condition, value)| {
            condition.select(value, rest)
        })
}
