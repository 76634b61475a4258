//! Running an entry on operands that are known only in part.
//!
//! An entry needs ranks and dtypes. Where one is missing the entry is run on each possibility,
//! and what all the runs that succeed agree on is kept.

use opsmith_runtime::DType;

use super::fact::Fact;
use crate::front::evaluate::run;
use crate::ir::{ElementType, Size, TensorType, Type};
use crate::loops::catch;
use crate::loops::vocabulary::{Dims, IntoValue, Tensor, Value, placeholder, unknown_size};
use crate::ops::OpId;

/// Two widths of each class that has several, so that a result which follows its operand shows it.
const DTYPES: [DType; 6] = [
    DType::Bool,
    DType::U8,
    DType::I64,
    DType::F16,
    DType::F32,
    DType::F64,
];
/// No op asks for a rank above this.
const USUAL_RANK: usize = 5;
/// The most runs that one op is worth.
const MAX_RUNS: usize = 512;

/// A tensor of which nothing more is known, with a new symbol for each open size.
pub(super) fn some_tensor(dtype: DType, sizes: &[Size]) -> Tensor {
    let shape: Dims = sizes
        .iter()
        .map(|size| size.unwrap_or_else(unknown_size))
        .collect();
    placeholder(dtype, shape)
}

pub(super) fn some_number(dtype: DType) -> Value {
    some_tensor(dtype, &[]).item().into_value()
}

fn tensors(ty: &TensorType, ranks: usize) -> Option<Vec<Value>> {
    let dtypes = match &ty.element {
        ElementType::Unknown => DTYPES.to_vec(),
        known => vec![known.dtype()?],
    };
    let shapes: Vec<Vec<Size>> = match &ty.sizes {
        Some(sizes) => vec![sizes.clone()],
        None => (0..=ranks).map(|rank| vec![None; rank]).collect(),
    };
    let shapes = shapes
        .iter()
        .map(|sizes| some_tensor(DType::Bool, sizes).shape());
    let with_each_dtype = |shape| {
        dtypes
            .iter()
            .map(move |&dtype| Value::Tensor(placeholder(dtype, shape)))
    };
    Some(shapes.flat_map(with_each_dtype).collect())
}

/// The values that stand for all that `fact` may be, or `None` if there are too many.
fn possibilities(fact: &Fact, declared: &Type, ranks: usize) -> Option<Vec<Value>> {
    match (fact, declared) {
        (Fact::Value(value), _) => Some(vec![value.clone()]),
        (Fact::Tensor(ty), _) => tensors(ty, ranks),
        (Fact::List(items), _) => {
            let each = items
                .iter()
                .map(|item| possibilities(item, &Type::Any, ranks));
            Some(combinations(each)?.into_iter().map(Value::List).collect())
        }
        (Fact::Unknown, Type::Number) => Some([DType::I64, DType::F64].map(some_number).into()),
        (Fact::Unknown, Type::List(item)) if **item == Type::Int => {
            let list = |length| (0..length).map(|_| some_number(DType::I64)).collect();
            Some(
                (0..=ranks)
                    .map(|length| Value::List(list(length)))
                    .collect(),
            )
        }
        (Fact::Unknown, _) => None,
    }
}

fn combinations(choices: impl Iterator<Item = Option<Vec<Value>>>) -> Option<Vec<Vec<Value>>> {
    let mut all = vec![Vec::new()];
    for choice in choices {
        let choice = choice.filter(|choice| all.len() * choice.len() <= MAX_RUNS)?;
        let extended = |start: &Vec<Value>| {
            let with = |last: &Value| [&start[..], std::slice::from_ref(last)].concat();
            choice.iter().map(with).collect::<Vec<_>>()
        };
        all = all.iter().flat_map(extended).collect();
    }
    Some(all)
}

/// The greatest rank or list length in `fact`.
fn longest(fact: &Fact) -> usize {
    match fact {
        Fact::List(items) => items.iter().map(longest).fold(items.len(), usize::max),
        _ => fact.tensor_type().and_then(|ty| ty.rank()).unwrap_or(0),
    }
}

/// What is certain of an op's results, whatever the operands turn out to be.
pub(super) fn probe(id: OpId, operands: &[Fact], types: &[Type]) -> Option<Vec<Fact>> {
    let ranks = operands
        .iter()
        .map(longest)
        .fold(USUAL_RANK, usize::max)
        .min(MAX_RUNS)
        + 1;
    let each = (operands.iter().zip(types)).map(|(fact, ty)| possibilities(fact, ty, ranks));
    let runs = combinations(each)?;
    let succeeded: Vec<(&Vec<Value>, Fact)> = (runs.iter())
        .filter_map(|values| Some((values, Value::List(catch(|| run(id, values)).ok()?).into())))
        .collect();
    let mut results = succeeded.iter().map(|(_, results)| results.clone());
    let first = results.next()?;
    let mut agreed = results.fold(first, |all, next| all.join(&next));
    // An entry that needs constants refuses every run but those with no size or list item in
    // them. That says nothing about the real operands.
    let is_trivial = |position: usize| {
        succeeded.iter().all(|(values, _)| match &values[position] {
            Value::Tensor(tensor) => tensor.rank() == 0,
            Value::List(items) => items.is_empty(),
            _ => false,
        })
    };
    let is_open = |(fact, ty): (&Fact, &Type)| {
        matches!((fact, ty), (Fact::Unknown, Type::List(_)))
            || matches!(fact, Fact::Tensor(ty) if ty.rank().is_none())
    };
    let mut open = operands.iter().zip(types).map(is_open).enumerate();
    if open.any(|(position, is_open)| is_open && is_trivial(position)) {
        let dtype_only = |fact: &Fact| match fact.tensor_type() {
            Some(ty) => Fact::Tensor(TensorType { sizes: None, ..ty }),
            None => Fact::Unknown,
        };
        let Fact::List(results) = &agreed else {
            return None;
        };
        agreed = Fact::List(results.iter().map(dtype_only).collect());
    }
    match agreed.map_tensors(&|ty| ty) {
        Fact::List(results) => Some(results),
        _ => None,
    }
}
