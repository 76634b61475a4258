//! Common-subexpression elimination: an op that repeats an earlier one takes that one's results.

use std::collections::hash_map::Entry;

use opsmith_runtime::Result;
use rustc_hash::FxHashMap;

use super::dce;
use crate::ir::{
    Attribute, Block, ElementsData, Module, Op, OpKind, Structural, TensorKind, Type, Value,
};
use crate::ops;

/// Constants up to this many bytes are compared by content, and larger ones by address.
const MAX_COMPARED: usize = 1024;

/// All that decides a pure op's results.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    kind: OpKind,
    operands: Vec<Value>,
    results: Vec<Type>,
    attributes: Vec<String>,
}

/// Merges equal pure ops. Nothing that touches a mutable tensor is merged, nor anything that
/// touches a list or a dict if the module ever changes one.
pub(crate) fn eliminate_common(module: &mut Module) -> Result<()> {
    let all = module.walk(module.top());
    let containers_change = all.iter().any(|&op| may_change_container(module, op));
    for op in all {
        if module.is(op, Structural::Func) {
            for block in module.regions(op)[0].clone() {
                merge(module, block, &mut FxHashMap::default(), containers_change);
            }
        }
    }
    Ok(())
}

fn holds_container(ty: &Type) -> bool {
    ty.contains(&|inner| matches!(inner, Type::List(_) | Type::Dict(..)))
}

/// Whether `op` may add to, remove from or reorder a list or a dict.
pub(super) fn may_change_container(module: &Module, op: Op) -> bool {
    let is_container = |&value: &Value| holds_container(module.ty(value));
    match module.kind(op) {
        OpKind::Registry(id) => {
            (module.operands(op).iter().zip(&id.schema().arguments)).any(|(value, argument)| {
                // `_foreach_add_` and `out=` forms write the tensors in a list; `sort.Tensor` the list.
                let writes_items =
                    argument.ty.innermost() == ops::Type::Tensor && id.variant().is_some();
                argument.write && is_container(value) && !writes_items
            })
        }
        OpKind::Operator(_) | OpKind::Other(_) => module.operands(op).iter().any(is_container),
        OpKind::Structural(_) => false,
    }
}

fn merge(
    module: &mut Module,
    block: Block,
    known: &mut FxHashMap<Key, Op>,
    containers_change: bool,
) {
    let mut own = Vec::new();
    for op in module.ops(block).collect::<Vec<_>>() {
        if module.is(op, Structural::If) || module.is(op, Structural::Loop) {
            for inner in module.regions(op).concat() {
                merge(module, inner, known, containers_change);
            }
        } else if is_mergeable(module, op, containers_change) {
            match known.entry(key(module, op)) {
                Entry::Occupied(first) => {
                    let results = module.results(*first.get()).to_vec();
                    module.replace_op(op, &results);
                }
                Entry::Vacant(entry) => {
                    own.push(entry.key().clone());
                    entry.insert(op);
                }
            }
        }
    }
    for key in own {
        known.remove(&key);
    }
}

fn is_mergeable(module: &Module, op: Op, containers_change: bool) -> bool {
    let may_change = |ty: &Type| match ty {
        Type::List(_) | Type::Dict(..) => containers_change,
        Type::Any | Type::Object(_) | Type::Generator => true,
        _ => ty.is_tensor(TensorKind::Mutable),
    };
    let is_repeatable = match module.kind(op) {
        OpKind::Registry(id) => !id.is_random(),
        _ => !module.is(op, Structural::GlobalSlotGet),
    };
    let mut values = module.operands(op).iter().chain(module.results(op));
    is_repeatable
        && !module.results(op).is_empty()
        && module.regions(op).is_empty()
        && !dce::has_effects(module, op)
        && !values.any(|&value| module.ty(value).contains(&may_change))
}

fn key(module: &Module, op: Op) -> Key {
    // Text tells 0.0 from -0.0, and equates a NaN with itself.
    let spell = |(name, attribute): (&str, &Attribute)| match attribute
        .as_elements()
        .map(|elements| &elements.data)
    {
        Some(ElementsData::Dense(tensor) | ElementsData::Resource(_, Some(tensor))) => {
            match tensor.bytes() {
                bytes if bytes.len() <= MAX_COMPARED => format!("{name}={tensor:?}{bytes:?}"),
                bytes => format!("{name}={tensor:?}{:p}", bytes.as_ptr()),
            }
        }
        _ => format!("{name}={attribute}"),
    };
    Key {
        kind: module.kind(op).clone(),
        operands: module.operands(op).to_vec(),
        results: module.types(module.results(op)),
        attributes: module.attributes(op).iter().map(spell).collect(),
    }
}
