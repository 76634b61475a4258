//! Contractions whose dimensions are matched by label: `einsum`, `tensordot` and `_trilinear`.

use std::collections::BTreeMap;

use super::products::shared_dtype;
use crate::ops::prelude::*;

/// Names a dimension. The order is that of an implicit result: the ellipsis, then the alphabet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// Counted back from the ellipsis' end (so negative), or a position in an operand.
    Position(i64),
    Letter(char),
}

#[derive(Clone)]
struct Operand {
    tensor: Tensor,
    labels: Vec<Label>,
}

/// The size that each label stands for, after broadcasting.
fn sizes_of(operands: &[Operand]) -> BTreeMap<Label, SymInt> {
    let mut sizes = BTreeMap::new();
    for operand in operands {
        let mut own = BTreeMap::new();
        for (&label, size) in operand.labels.iter().zip(operand.tensor.shape()) {
            require_equal(
                *own.entry(label).or_insert(size),
                size,
                "a repeated subscript's sizes",
            );
            let known = sizes.entry(label).or_insert(size);
            *known = broadcast_shapes([[*known].into(), [size].into()])[0];
        }
    }
    sizes
}

/// Multiplies `operands`, and sums over every label but `kept`.
fn sum_product(operands: &[Operand], kept: Vec<Label>, dtype: DType) -> Operand {
    let sizes = sizes_of(operands);
    let mut all = kept.clone();
    for label in operands.iter().flat_map(|operand| &operand.labels) {
        if !all.contains(label) {
            all.push(*label);
        }
    }
    let shape = |labels: &[Label]| labels.iter().map(|label| sizes[label]).collect::<Dims>();
    let term = |point: Dims| {
        let indices: BTreeMap<Label, SymInt> = all.iter().copied().zip(point).collect();
        let element = |Operand { tensor, labels }: &Operand| {
            let index = labels.iter().map(|label| indices[label]).collect();
            tensor.at_broadcast(index, shape(labels)).to(dtype)
        };
        let product = operands.iter().map(element).reduce(|a, b| a * b);
        product.unwrap_or(Element::from(1).to(dtype))
    };
    let (outer, steps) = (shape(&kept), shape(&all[kept.len()..]));
    let tensor = match steps.is_empty() {
        true => map(outer, term),
        false => reduce(BinaryOp::Add, outer, steps, |i, k| term(i.then(k))),
    };
    Operand {
        tensor: tensor.to(dtype),
        labels: kept,
    }
}

/// The labels of `operands` that `is_needed`, once each.
fn needed_labels(operands: &[Operand], is_needed: &dyn Fn(&Label) -> bool) -> Vec<Label> {
    let mut kept = Vec::new();
    for label in operands.iter().flat_map(|operand| &operand.labels) {
        if is_needed(label) && !kept.contains(label) {
            kept.push(*label);
        }
    }
    kept
}

/// Contracts two operands at a time: the pairs of positions in `path`, or from left to right.
fn contract(
    mut operands: Vec<Operand>,
    result: Vec<Label>,
    path: Option<&[i64]>,
    dtype: DType,
) -> Tensor {
    if path.is_some_and(|path| operands.len() > 1 && path.len() != 2 * (operands.len() - 1)) {
        refuse!("`path` must name {} pairs of operands", operands.len() - 1);
    }
    let mut pairs = path.map(|path| path.chunks_exact(2));
    while operands.len() > 1 {
        let pair = pairs.as_mut().and_then(Iterator::next).unwrap_or(&[0, 1]);
        let (low, high) = (pair[0].min(pair[1]), pair[0].max(pair[1]));
        if low < 0 || low == high || high >= operands.len() as i64 {
            refuse!(
                "`path` names the pair ({low}, {high}) among {} operands",
                operands.len()
            );
        }
        let second = operands.remove(high as usize);
        let first = operands.remove(low as usize);
        let is_needed = |label: &Label| {
            result.contains(label) || operands.iter().any(|other| other.labels.contains(label))
        };
        // A label that only one of the two has is summed beforehand, which costs far less.
        let presummed = |own: &Operand, other: &Operand| {
            let own = [own.clone()];
            let kept = needed_labels(&own, &|label| {
                is_needed(label) || other.labels.contains(label)
            });
            if kept == own[0].labels {
                own[0].clone()
            } else {
                sum_product(&own, kept, dtype)
            }
        };
        let pair = [presummed(&first, &second), presummed(&second, &first)];
        if operands.is_empty() {
            return sum_product(&pair, result, dtype).tensor;
        }
        let joined = sum_product(&pair, needed_labels(&pair, &is_needed), dtype);
        operands.insert(if path.is_some() { operands.len() } else { 0 }, joined);
    }
    sum_product(&operands, result, dtype).tensor
}

/// The labels of one term of an equation. `ellipsis` gives the dimensions that `...` covers, from
/// the number of letters.
fn parse_term(term: &str, ellipsis: &dyn Fn(usize) -> usize) -> Vec<Label> {
    let letters = |text: &str| -> Vec<Label> {
        let label = |letter: char| match letter.is_ascii_alphabetic() {
            true => Label::Letter(letter),
            false => refuse!("the subscripts `{term}` may hold only letters and one ellipsis"),
        };
        text.chars().map(label).collect()
    };
    let Some((before, after)) = term.split_once("...") else {
        return letters(term);
    };
    let (before, after) = (letters(before), letters(after));
    let covered = ellipsis(before.len() + after.len()) as i64;
    before
        .into_iter()
        .chain((-covered..0).map(Label::Position))
        .chain(after)
        .collect()
}

pub(crate) fn einsum(equation: &str, tensors: &[Tensor], path: Option<&[i64]>) -> Tensor {
    let equation = equation.replace(' ', "");
    let (inputs, output) = match equation.split_once("->") {
        Some((inputs, output)) => (inputs, Some(output)),
        None => (&equation[..], None),
    };
    let terms: Vec<&str> = inputs.split(',').collect();
    if terms.len() != tensors.len() {
        refuse!(
            "the equation has {} operands, but {} were given",
            terms.len(),
            tensors.len()
        );
    }
    let operand = |(term, &tensor): (&str, &Tensor)| {
        let labels = parse_term(term, &|letters| tensor.rank().saturating_sub(letters));
        if labels.len() != tensor.rank() {
            refuse!(
                "the subscripts `{term}` do not fit the shape {}",
                tensor.shape()
            );
        }
        Operand { tensor, labels }
    };
    let operands: Vec<Operand> = terms.into_iter().zip(tensors).map(operand).collect();
    let mut counts = BTreeMap::new();
    for &label in operands.iter().flat_map(|operand| &operand.labels) {
        *counts.entry(label).or_insert(0) += 1;
    }
    let is_ellipsis = |label: &Label| matches!(label, Label::Position(_));
    let result: Vec<Label> = match output {
        Some(term) => parse_term(term, &|_| {
            counts.keys().copied().filter(is_ellipsis).count()
        }),
        None => counts
            .keys()
            .copied()
            .filter(|label| is_ellipsis(label) || counts[label] == 1)
            .collect(),
    };
    for (position, label) in result.iter().enumerate() {
        if !counts.contains_key(label) || result[..position].contains(label) {
            refuse!("each subscript of the result must be an operand's, and appear once");
        }
    }
    let dtype = match tensors {
        [only] if !only.dtype().is_inexact() && result.len() < counts.len() => DType::I64,
        _ => tensors
            .iter()
            .fold(DType::Bool, |dtype, tensor| dtype.promote(tensor.dtype())),
    };
    contract(operands, result, path, dtype)
}

fn positions(range: std::ops::Range<usize>) -> Vec<Label> {
    range
        .map(|position| Label::Position(position as i64))
        .collect()
}

pub(crate) fn tensordot(
    left: Tensor,
    right: Tensor,
    left_dims: &[i64],
    right_dims: &[i64],
) -> Tensor {
    let dtype = shared_dtype(&[left, right]);
    if left_dims.len() != right_dims.len() {
        refuse!("the lists of dimensions {left_dims:?} and {right_dims:?} differ in length");
    }
    if !left_dims.is_empty() && left.rank().min(right.rank()) == 0 {
        refuse!("a tensor of rank 0 has no dimension to contract");
    }
    let mut result = positions(0..left.rank() + right.rank());
    let (left_labels, mut right_labels) = (
        result[..left.rank()].to_vec(),
        result[left.rank()..].to_vec(),
    );
    for (&left_dim, &right_dim) in left_dims.iter().zip(right_dims) {
        let shared = left_labels[left.axis(left_dim)];
        let replaced = std::mem::replace(&mut right_labels[right.axis(right_dim)], shared);
        if !result.contains(&shared) || !result.contains(&replaced) {
            refuse!("a dimension is listed twice in {left_dims:?} or {right_dims:?}");
        }
        result.retain(|&label| label != shared && label != replaced);
    }
    let operands = [
        Operand {
            tensor: left,
            labels: left_labels,
        },
        Operand {
            tensor: right,
            labels: right_labels,
        },
    ];
    sum_product(&operands, result, dtype).tensor
}

/// The product of three tensors, each lacking the listed dimensions, summed over `summed`.
pub(crate) fn trilinear(factors: [(Tensor, &[i64]); 3], summed: &[i64]) -> Tensor {
    let dtype = shared_dtype(&factors.map(|factor| factor.0));
    let rank = factors[0].0.rank() + factors[0].1.len();
    let all_but = |dims: &[i64]| {
        let mut labels = positions(0..rank);
        labels.retain(|&label| {
            dims.iter()
                .all(|dim| label != Label::Position(dim.axis(rank) as i64))
        });
        labels
    };
    let operand = |(tensor, absent): (Tensor, &[i64])| {
        let labels = all_but(absent);
        Operand {
            tensor: tensor.of_rank(labels.len()..=labels.len(), "operand"),
            labels,
        }
    };
    let mut operands = factors.map(operand).to_vec();
    // A dimension that all three lack has size 1.
    let sizes = sizes_of(&operands);
    for label in all_but(summed)
        .into_iter()
        .filter(|label| !sizes.contains_key(label))
    {
        let first = &mut operands[0];
        first.tensor = first.tensor.reshaped(first.tensor.shape().then([1]));
        first.labels.push(label);
    }
    contract(operands, all_but(summed), None, dtype)
}
