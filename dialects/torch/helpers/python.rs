//! Python's rules for numbers and lists.

use super::math;
use crate::ops::prelude::*;

/// The longest list that `list * count` may make.
const MAX_LIST: usize = 1 << 16;

/// `on_integers` unless an operand is a float.
pub(crate) fn arithmetic(
    a: Element,
    b: Element,
    on_integers: fn(SymInt, SymInt) -> SymInt,
    on_floats: fn(Element, Element) -> Element,
) -> Element {
    if a.dtype().is_float() || b.dtype().is_float() {
        on_floats(a.to(DType::F64), b.to(DType::F64))
    } else {
        on_integers(a.to_size(), b.to_size()).into()
    }
}

pub(crate) fn compare(
    a: Element,
    b: Element,
    predicate: fn(Element, Element) -> Element,
) -> Element {
    let dtype = a.dtype().promote(b.dtype());
    predicate(a.to(dtype), b.to(dtype))
}

/// `value`, which fails the call if it is zero.
pub(crate) fn divisor(value: SymInt) -> SymInt {
    math::divisor(value.into());
    value
}

/// `int(number)`.
pub(crate) fn to_integer(number: Element) -> SymInt {
    if number.dtype().is_float() {
        require(
            number.to(DType::F64).abs().less(2f64.powi(63)),
            "a float is NaN or too large for an integer",
        );
    }
    number.to_size()
}

pub(crate) fn integer_power(base: SymInt, exponent: SymInt) -> SymInt {
    require(
        exponent.at_least(0),
        "an integer's exponent or shift is negative",
    );
    match exponent.as_constant() {
        Some(count @ 0..=4) => (0..count).map(|_| base).product(),
        _ => {
            let estimate = Element::from(base).to(DType::F64).powf(exponent);
            require(
                estimate.abs().less(2f64.powi(63)),
                "an integer power does not fit in 64 bits",
            );
            math::power(base.into(), exponent.into()).to_size()
        }
    }
}

/// `a == b`, for numbers and lists of them.
pub(crate) fn same(a: &Value, b: &Value) -> Element {
    match (a, b) {
        (Value::Scalar(a), Value::Scalar(b)) => compare(*a, *b, |a, b| a.equals(b)),
        (Value::List(a), Value::List(b)) if a.len() == b.len() => a
            .iter()
            .zip(b)
            .fold(true.into(), |all, (a, b)| all & same(a, b)),
        _ => false.into(),
    }
}

/// `a is b`. Lowered tensors and lists have no identity, so only the singletons can be asked about.
pub(crate) fn identical(a: &Value, b: &Value) -> Element {
    match (a, b) {
        (Value::None, _) | (_, Value::None) => (a == b).into(),
        (Value::Scalar(a), Value::Scalar(b)) if [a.dtype(), b.dtype()] == [DType::Bool; 2] => {
            a.equals(*b)
        }
        _ => refuse!("`is` can compare only with None or two bools"),
    }
}

/// `list` after `list[index] = item`.
pub(crate) fn replaced(mut list: Vec<Value>, index: i64, item: Value) -> Vec<Value> {
    let count = list.len() as i64;
    if !(-count..count).contains(&index) {
        refuse!("index {index} is out of range for a list of {count} items");
    }
    list[index.rem_euclid(count) as usize] = item;
    list
}

/// `list[index]`. Only among numbers may the index be unknown until run time.
pub(crate) fn item(list: &[Value], index: SymInt) -> Value {
    let position = Element::from(index).checked_from_either_end(list.len());
    match position.as_constant() {
        Some(position) => match usize::try_from(position)
            .ok()
            .and_then(|position| list.get(position))
        {
            Some(item) => item.clone(),
            None => refuse!(
                "index {index} is out of range for a list of {} items",
                list.len()
            ),
        },
        None => {
            let numbers = list
                .iter()
                .map(|item| Element::bind(item, "an item chosen at run time"))
                .enumerate();
            let chosen = numbers
                .reduce(|(_, rest), (at, number)| (at, position.equals(at).select(number, rest)));
            Value::Scalar(chosen.unwrap_or_else(|| refuse!("the list is empty")).1)
        }
    }
}

/// `list[start:end:step]`.
pub(crate) fn slice(list: &[Value], start: Option<i64>, end: Option<i64>, step: i64) -> Vec<Value> {
    let length = list.len() as i64;
    let (first, last) = match step {
        0 => refuse!("a slice's step must not be zero"),
        1.. => (0, length),
        _ => (length - 1, -1),
    };
    let place = |bound: i64| {
        if bound < 0 { bound + length } else { bound }.clamp(first.min(last), first.max(last))
    };
    let (start, end) = (start.map_or(first, place), end.map_or(last, place));
    std::iter::successors(Some(start), |position| position.checked_add(step))
        .take_while(|position| (end - position).signum() == step.signum())
        .map(|position| list[position as usize].clone())
        .collect()
}

/// `list * count`.
pub(crate) fn repeated(list: &[Value], count: i64) -> Vec<Value> {
    let length = list.len().saturating_mul(count.max(0) as usize);
    if length > MAX_LIST {
        refuse!("a list of {length} items is too long");
    }
    list.iter().cycle().take(length).cloned().collect()
}

/// Fails the call unless `min <= value <= max`.
pub(crate) fn constrain(value: Element, min: Option<i64>, max: Option<i64>) {
    if let Some(min) = min {
        require(
            value.at_least(min),
            format!("a value that must be at least {min} is less"),
        );
    }
    if let Some(max) = max {
        require(
            value.at_most(max),
            format!("a value that must be at most {max} is more"),
        );
    }
}
