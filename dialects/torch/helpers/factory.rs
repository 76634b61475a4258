//! Sequences, windows and other tensors that are made from numbers.

use std::f64::consts::TAU;

use super::math;
use crate::ops::prelude::*;

/// The dtype of a tensor made from these Python numbers.
pub(crate) fn dtype_of(numbers: &[Element]) -> DType {
    result_type(
        &numbers
            .iter()
            .map(|number| number.into_value())
            .collect::<Vec<_>>(),
    )
}

/// `torch.tensor(data)` for a number or nested lists of them.
pub(crate) fn from_nested(data: &Value, dtype: Option<DType>) -> Tensor {
    let (mut shape, mut level) = (Vec::new(), vec![data.clone()]);
    while let Some(Value::List(first)) = level.first() {
        let length = first.len();
        let items = |value| match value {
            Value::List(items) if items.len() == length => items,
            _ => refuse!("the lists at depth {} differ in length", shape.len()),
        };
        level = level.into_iter().flat_map(items).collect();
        shape.push(length);
    }
    let numbers: Vec<Element> = level
        .iter()
        .map(|item| Element::bind(item, "data"))
        .collect();
    let dtype = dtype.unwrap_or(dtype_of(&numbers));
    if numbers.is_empty() {
        return full(shape, 0, dtype);
    }
    let parts: Vec<Tensor> = numbers
        .into_iter()
        .map(|number| full([1], number, dtype))
        .collect();
    concat(&parts, 0).reshaped(shape)
}

/// Checks a range, and returns its length in steps before rounding.
fn span(start: Element, end: Element, step: Element) -> Element {
    let [start, end, step] = [start, end, step].map(|number| number.to(DType::F64));
    require(step.differs(0), "the step must not be zero");
    let span = (end - start) / step;
    require(
        math::is_finite(start) & math::is_finite(end),
        "a range's bounds must be finite",
    );
    require(span.at_least(0), "a range's end lies before its start");
    span
}

/// `count` values from `start`. An integer dtype truncates `start` and `step`, not each value.
fn progression(start: Element, step: Element, count: SymInt, dtype: DType) -> Tensor {
    let is_whole = !dtype.is_float() || !dtype_of(&[start, step]).is_float();
    let wide = if is_whole { DType::I64 } else { DType::F64 };
    map([count], |index| {
        (start.to(wide) + step.to(wide) * Element::from(index[0]).to(wide)).to(dtype)
    })
}

pub(crate) fn arange(start: Element, end: Element, step: Element, dtype: Option<DType>) -> Tensor {
    let own = dtype_of(&[start, end, step]);
    let count = if own.is_float() {
        span(start, end, step).ceil().to_index()
    } else {
        let (length, step) = (end.to_size() - start.to_size(), step.to_size());
        require(step.differs(0), "the step must not be zero");
        require(
            step.greater(0)
                .select(length.at_least(0), length.at_most(0)),
            "a range's end lies before its start",
        );
        length.ceil_div(step)
    };
    progression(start, step, count, dtype.unwrap_or(own.promote(DType::I64)))
}

/// As [`arange`], but with `end`.
pub(crate) fn closed_range(
    start: Element,
    end: Element,
    step: Element,
    dtype: Option<DType>,
) -> Tensor {
    progression(
        start,
        step,
        (span(start, end, step) + 1).to_index(),
        dtype.unwrap_or(default_float()),
    )
}

/// A bound that is a number or a 0-d tensor.
pub(crate) fn end_point(bound: impl IntoValue) -> Element {
    Tensor::bind(&bound.into_value(), "bound")
        .of_rank(0..=0, "bound")
        .item()
}

/// `function` at `steps` even steps from `start` to `end`, which are first rounded to the dtype.
pub(crate) fn spaced(
    start: Element,
    end: Element,
    steps: SymInt,
    dtype: Option<DType>,
    function: impl FnOnce(Element) -> Element,
) -> Tensor {
    let dtype = dtype.unwrap_or(dtype_of(&[start, end, 0.0.into()]));
    let [start, end] = [start, end].map(|bound| bound.to(dtype).to(dtype.promote(DType::F64)));
    let real = |count: SymInt| Element::from(count).to(DType::F64);
    let step = (end - start) / real((steps - 1).max(1));
    map([steps], |index| {
        // Counting from the nearer end makes both ends exact.
        let from_start = index[0].less((steps / 2).max(1));
        function(from_start.select(
            start + step * real(index[0]),
            end - step * real(steps - 1 - index[0]),
        ))
        .to(dtype)
    })
}

/// The rows, above the columns, of a matrix's places in the half-open `columns(row)`.
pub(crate) fn row_ranges(
    rows: SymInt,
    width: SymInt,
    dtype: Option<DType>,
    columns: impl Fn(SymInt) -> (SymInt, SymInt),
) -> Tensor {
    require(
        rows.at_least(0) & width.at_least(0),
        "the numbers of rows and columns must not be negative",
    );
    let first = |row| columns(row).0.clamp(0, width);
    let length = |row| (columns(row).1.min(width) - first(row)).max(0);
    let [ends] = scan_along([rows].into(), 0, [0.into()], |row, [sum]| {
        [sum + length(row[0])]
    });
    let count = match rows.as_constant() {
        Some(rows @ ..=0x10000) => (0..rows).map(|row| length(row.into())).sum(),
        _ => ends.at_or([rows - 1], 0).to_index(),
    };
    let places = full([2.into(), count], 0, dtype.unwrap_or(DType::I64));
    places.scatter([2.into(), rows, width], |point, _| {
        let (row, column) = (point[1], point[2]);
        let position = ends.at([row]).to_index() - length(row) + column - first(row);
        (
            (column - first(row)).within(length(row)),
            [point[0], position].into(),
            point[0].equals(0).select(row, column),
        )
    })
}

/// A window whose `profile` takes an f64 position from 0 to 1. A periodic one leaves out the 1.
pub(crate) fn window(
    length: SymInt,
    periodic: bool,
    dtype: Option<DType>,
    profile: impl FnOnce(Element) -> Element,
) -> Tensor {
    let dtype = dtype.unwrap_or(default_float());
    if !dtype.is_float() {
        refuse!("a window must be of floats, found {dtype}");
    }
    let period = Element::from(length - i64::from(!periodic)).to(DType::F64);
    map([length], |index| {
        length
            .equals(1)
            .select(1, profile(Element::from(index[0]).to(DType::F64) / period))
            .to(dtype)
    })
}

/// The sum of `weights[k] * cos(2πkx)`.
pub(crate) fn cosines(x: Element, weights: &[f64]) -> Element {
    let harmonics = (1..)
        .zip(&weights[1..])
        .map(|(k, &weight)| weight * (x * (TAU * f64::from(k))).cos());
    harmonics.fold(weights[0].into(), |sum, next| sum + next)
}
