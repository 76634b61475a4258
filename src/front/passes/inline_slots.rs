//! Moves global slots into the functions that use them.
//!
//! A slot that a function only reads becomes its initial value. One that it assigns becomes SSA
//! values, threaded through `If` and `Loop`, between a read of a state tensor at the start and a
//! write to it at the end. Every `tensor.literal` that comes from a slot is named by
//! [`NAME`]: what is written to it must last until the next call.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use opsmith_runtime::{DType, Result, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::inline::{self, Functions, all_ops};
use super::{cse, dce};
use crate::ir::{
    Attribute, Block, Builder, Constant, Elements, Module, NAME, Op, OpKind, Position, Structural,
    TensorKind, Type, Value, ValueMap, is_subtype,
};
use crate::ops::{OpId, aten};

struct Slot {
    bound: Type,
    /// A value in the module's initializer.
    initial: Value,
}

/// The present value of each slot that a function assigns.
type Current = IndexMap<Arc<str>, Value>;

/// With `are_entries`, the functions will share their state, so each sees what the others assign.
pub(crate) fn inline_global_slots(module: &mut Module, are_entries: bool) -> Result<()> {
    let is_global = |op: &Op| {
        module.is(*op, Structural::GlobalSlot) || module.is(*op, Structural::ModuleInitializer)
    };
    let globals: Vec<Op> = module.ops(module.top()).filter(is_global).collect();
    let slots = read_slots(module, &globals)?;
    // A caller and its callee must see one tensor, not a literal each.
    let functions = Functions::of(module);
    let callees: FxHashSet<Op> = module
        .walk(module.top())
        .into_iter()
        .filter_map(|op| functions.callee(module, op))
        .collect();
    if callees
        .iter()
        .any(|&callee| !accesses(module, callee).is_empty())
    {
        inline::inline_calls(module)?;
    }
    let functions = module.functions();
    let all: Vec<_> = functions
        .iter()
        .filter(|_| are_entries)
        .flat_map(|&function| accesses(module, function))
        .collect();
    let [read, assigned] = [Structural::GlobalSlotGet, Structural::GlobalSlotSet]
        .map(|kind| names_of(module, &all, kind));
    for function in functions {
        inline_into(module, function, &slots, &(&read & &assigned))?;
    }
    for op in globals {
        module.erase(op);
    }
    Ok(())
}

fn read_slots(module: &Module, globals: &[Op]) -> Result<FxHashMap<Arc<str>, Slot>> {
    let Some(&initializer) = globals
        .iter()
        .find(|&&op| module.is(op, Structural::ModuleInitializer))
    else {
        return Ok(FxHashMap::default());
    };
    let mut ops: Vec<Op> = module.ops(module.body(initializer, 0)).collect();
    let last = ops.pop().expect("the verifier requires a terminator");
    let is_plain = |op: Op| {
        !dce::has_effects(module, op)
            && module.regions(op).is_empty()
            && !module.is(op, Structural::GlobalSlotGet)
    };
    if let Some(&op) = ops.iter().find(|&&op| !is_plain(op)) {
        return Err(module.error(op, "a slot's initial value must be made of constants"));
    }
    let names = module
        .attribute(last, "slotSymNames")
        .and_then(Attribute::as_array)
        .unwrap_or_default();
    let initial: FxHashMap<_, _> = names
        .iter()
        .map(Attribute::as_str)
        .zip(module.operands(last))
        .collect();
    let slot = |&op: &Op| {
        let (name, bound) = (
            module.symbol_name(op)?,
            module.attribute(op, "typeBound")?.as_type()?.clone(),
        );
        Some((
            name.into(),
            Slot {
                bound,
                initial: **initial.get(&Some(name))?,
            },
        ))
    };
    Ok(globals.iter().filter_map(slot).collect())
}

/// The reads and assignments of slots inside `op`, each with the slot's name.
fn accesses(module: &Module, op: Op) -> Vec<(Op, Arc<str>)> {
    let is_access = |&op: &Op| {
        module.is(op, Structural::GlobalSlotGet) || module.is(op, Structural::GlobalSlotSet)
    };
    let named = |op| Some((op, module.text_attribute(op, "slot")?.into()));
    all_ops(module, op)
        .into_iter()
        .filter(is_access)
        .filter_map(named)
        .collect()
}

fn names_of(module: &Module, accesses: &[(Op, Arc<str>)], kind: Structural) -> IndexSet<Arc<str>> {
    let of_kind = accesses.iter().filter(|access| module.is(access.0, kind));
    of_kind.map(|access| access.1.clone()).collect()
}

/// The `shared` slots are state even if `function` only reads them, or only assigns them.
fn inline_into(
    module: &mut Module,
    function: Op,
    slots: &FxHashMap<Arc<str>, Slot>,
    shared: &IndexSet<Arc<str>>,
) -> Result<()> {
    let mut accesses = accesses(module, function);
    if let Some((op, name)) = accesses
        .iter()
        .find(|access| !slots.contains_key(&access.1))
    {
        return Err(module.error(*op, format_args!("no slot @{name} has an initial value")));
    }
    // What nothing reads is not kept.
    let read = names_of(module, &accesses, Structural::GlobalSlotGet);
    for (unread, _) in accesses.extract_if(.., |access| {
        !read.contains(&access.1) && !shared.contains(&access.1)
    }) {
        module.erase(unread);
    }
    let mut assigned = names_of(module, &accesses, Structural::GlobalSlotSet);
    assigned.extend(read.intersection(shared).cloned());
    let (&[body], Some(&(first, _))) = (module.regions(function)[0].as_slice(), accesses.first())
    else {
        return match accesses.first() {
            Some(access) => Err(module.error(
                access.0,
                "slots cannot be inlined into a function of several blocks",
            )),
            None => Ok(()),
        };
    };
    check_sharing(module, function, &accesses, slots)?;

    let mut builder = Builder::new(module, Position::Start(body));
    let only_read = read.iter().filter(|name| !assigned.contains(*name));
    let copies = copy_initial_values(
        &mut builder,
        only_read.map(|name| (name, slots[name].initial)),
    );
    let (mut states, mut current) = (Vec::new(), Current::new());
    for name in &assigned {
        let Some((state, value)) = load_state(&mut builder, name, &slots[name])? else {
            let set = accesses
                .iter()
                .rfind(|access| access.1 == *name)
                .map_or(first, |access| access.0);
            let message = format_args!(
                "@{name} is assigned, but only a tensor, an int, a float or a bool can be state"
            );
            return Err(module.error(set, message));
        };
        states.push(state);
        current.insert(name.clone(), value);
    }
    for (op, name) in accesses
        .iter()
        .filter(|access| !assigned.contains(&access.1))
    {
        replace_read(module, *op, copies.get(slots[name].initial))?;
    }
    thread(module, body, &mut current)?;
    if let Some(last) = module.terminator(body) {
        for (&state, &value) in states.iter().zip(current.values()) {
            store_state(&mut Builder::before(module, last), state, value)?;
        }
    }
    Ok(())
}

/// Copies the initializer's ops that these slots need.
fn copy_initial_values<'a>(
    builder: &mut Builder,
    slots: impl Iterator<Item = (&'a Arc<str>, Value)>,
) -> ValueMap {
    let (mut map, mut copied) = (ValueMap::default(), FxHashSet::default());
    for (name, initial) in slots {
        let mut literals = 0;
        let mut pending: Vec<(Op, bool)> = builder
            .module
            .defining_op(initial)
            .map(|op| (op, false))
            .into_iter()
            .collect();
        while let Some((op, operands_are_copied)) = pending.pop() {
            if copied.contains(&op) {
                continue;
            }
            if !operands_are_copied {
                pending.push((op, true));
                let operands = builder.module.operands(op).iter().rev();
                pending.extend(
                    operands.filter_map(|&value| Some((builder.module.defining_op(value)?, false))),
                );
                continue;
            }
            copied.insert(op);
            let copy = builder.clone_op(op, &mut map);
            if builder.module.is(copy, Structural::TensorLiteral) {
                let name = if literals == 0 {
                    name.to_string()
                } else {
                    format!("{name}.{literals}")
                };
                builder
                    .module
                    .set_attribute(copy, NAME, Attribute::string(name));
                literals += 1;
            }
        }
    }
    map
}

/// `value` as `ty`, for the read or assignment `op`.
fn widen(module: &mut Module, op: Op, value: Value, ty: &Type) -> Result<Value> {
    let found = module.ty(value);
    let tensors = found.as_tensor().zip(ty.as_tensor());
    if !is_subtype(found, ty)
        && !tensors.is_some_and(|(a, b)| a.kind == b.kind && a.is_compatible(b))
    {
        return Err(module.error(
            op,
            format_args!("found {found}, expected {ty} or a subtype"),
        ));
    }
    Ok(Builder::before(module, op).cast(value, ty))
}

fn replace_read(module: &mut Module, op: Op, value: Value) -> Result<()> {
    let value = widen(module, op, value, &module.ty(module.result(op)).clone())?;
    module.replace_op(op, &[value]);
    Ok(())
}

/// `value` before any cast.
fn uncast(module: &Module, mut value: Value) -> Value {
    while let Some(cast) = module.defined_by(module.refined(value), Structural::StaticInfoCast) {
        value = module.operands(cast)[0];
    }
    module.refined(value)
}

/// The op that reads a number of this type out of a 0-d tensor, and that tensor's dtype.
fn scalar_state(ty: &Type) -> Option<(OpId, DType)> {
    match ty {
        Type::Int => Some((aten::INT_TENSOR, DType::I64)),
        Type::Float => Some((aten::FLOAT_TENSOR, DType::F64)),
        Type::Bool => Some((aten::BOOL_TENSOR, DType::Bool)),
        _ => None,
    }
}

/// Makes a slot's state tensor and reads the slot's value from it, if it is of a type that can be.
fn load_state(builder: &mut Builder, name: &str, slot: &Slot) -> Result<Option<(Value, Value)>> {
    let initial = uncast(builder.module, slot.initial);
    let data = match (
        builder.module.constant(initial),
        builder.module.literal(initial),
        &slot.bound,
    ) {
        (Some(Constant::Int(value)), _, Type::Int) => {
            Elements::dense(Tensor::from_slice(&[], &[value])?)
        }
        (Some(Constant::Float(value)), _, Type::Float) => {
            Elements::dense(Tensor::from_slice(&[], &[value])?)
        }
        (Some(Constant::Bool(value)), _, Type::Bool) => {
            Elements::dense(Tensor::from_bytes(DType::Bool, &[], &[value.into()])?)
        }
        (_, Some(data), Type::Tensor(_)) => data.clone(),
        _ => return Ok(None),
    };
    let state = builder.literal(TensorKind::Mutable, data);
    if let Some(literal) = builder.module.defining_op(state) {
        builder
            .module
            .set_attribute(literal, NAME, Attribute::string(name));
    }
    // The slot starts as a copy, so that the last write cannot show in a value read earlier.
    let contents = builder.copy_to(TensorKind::Value, state);
    let value = match (&slot.bound, scalar_state(&slot.bound)) {
        (Type::Tensor(bound), _) => builder.copy_to(bound.kind, contents),
        (_, Some((read, _))) => builder.value(read, &[contents], slot.bound.clone()),
        _ => return Ok(None),
    };
    Ok(Some((state, builder.cast(value, &slot.bound))))
}

fn store_state(builder: &mut Builder, state: Value, value: Value) -> Result<()> {
    let ty = builder
        .module
        .ty(state)
        .map_tensors(&|tensor| tensor.with_kind(TensorKind::Value));
    let contents = match scalar_state(builder.module.ty(value)) {
        Some((_, dtype)) => {
            let dtype = builder.dtype(dtype);
            let tensor = builder.call(aten::SCALAR_TENSOR, &[value, dtype], [ty.clone()])?;
            builder.module.result(tensor)
        }
        None => builder.copy_to(TensorKind::Value, value),
    };
    let contents = builder.cast(contents, &ty);
    builder.op(Structural::Overwrite, &[contents, state], []);
    Ok(())
}

/// Replaces the reads and assignments in `block`, leaving the last values in `current`.
fn thread(module: &mut Module, block: Block, current: &mut Current) -> Result<()> {
    for op in module.ops(block).collect::<Vec<_>>() {
        let slot = module
            .text_attribute(op, "slot")
            .and_then(|name| current.get_index_of(name));
        match (module.structural(op), slot) {
            (Some(Structural::GlobalSlotGet), Some(slot)) => {
                replace_read(module, op, current[slot])?
            }
            (Some(Structural::GlobalSlotSet), Some(slot)) => {
                let bound = module.ty(current[slot]).clone();
                current[slot] = widen(module, op, module.operands(op)[0], &bound)?;
                module.erase(op);
            }
            _ if !module.regions(op).is_empty() => thread_regions(module, op, current)?,
            _ => {}
        }
    }
    Ok(())
}

/// Makes an `If` yield, or a `Loop` carry, each slot that is assigned inside it.
fn thread_regions(module: &mut Module, op: Op, current: &mut Current) -> Result<()> {
    let sets = accesses(module, op)
        .into_iter()
        .filter(|access| module.is(access.0, Structural::GlobalSlotSet));
    let changed: IndexSet<usize> = sets
        .filter_map(|access| current.get_index_of(&access.1))
        .collect();
    let is_loop = module.is(op, Structural::Loop);
    if !changed.is_empty() && !is_loop && !module.is(op, Structural::If) {
        return Err(module.error(op, "a slot cannot be assigned inside this op"));
    }
    let before: Vec<Value> = changed.iter().map(|&slot| current[slot]).collect();
    for block in module.regions(op).concat() {
        for (&slot, &value) in changed.iter().zip(&before) {
            current[slot] = value;
            if is_loop {
                module.add_operand(op, value);
                current[slot] = module.add_argument(block, module.ty(value).clone());
            }
        }
        thread(module, block, current)?;
        if let Some(last) = module.terminator(block) {
            changed
                .iter()
                .for_each(|&slot| module.add_operand(last, current[slot]));
        }
    }
    for (&slot, &value) in changed.iter().zip(&before) {
        current[slot] = module.add_result(op, module.ty(value).clone());
    }
    Ok(())
}

fn writes_tensor(module: &Module, op: Op) -> bool {
    match *module.kind(op) {
        OpKind::Registry(id) => !id.is_read_only() || dce::writes_unannounced(module, op, id),
        _ => module.is(op, Structural::Overwrite),
    }
}

/// The value whose memory `value` has, looking through casts, views and in-place ops.
fn origin(module: &Module, mut value: Value) -> Value {
    loop {
        value = uncast(module, value);
        let aliasing = module.defining_op(value).filter(|&op| {
            module
                .registry_op(op)
                .is_some_and(|id| !id.has_value_semantics())
        });
        let source = aliasing.and_then(|op| {
            let index = module
                .results(op)
                .iter()
                .position(|&result| result == value)?;
            module.operands(op).get(
                module
                    .registry_op(op)?
                    .schema()
                    .aliased_argument(index)
                    .unwrap_or(0),
            )
        });
        match source {
            Some(&source) => value = source,
            None => return value,
        }
    }
}

/// State is kept as one tensor's contents for each slot. This refuses the programs that could tell:
/// those that change a slot's list, or write in place while two slots may be one tensor.
fn check_sharing(
    module: &Module,
    function: Op,
    accesses: &[(Op, Arc<str>)],
    slots: &FxHashMap<Arc<str>, Slot>,
) -> Result<()> {
    let ops = all_ops(module, function);
    let is_container = |ty: &Type| matches!(ty, Type::List(_) | Type::Dict(..));
    if let Some((_, name)) = accesses
        .iter()
        .find(|access| slots[&access.1].bound.contains(&is_container))
    {
        let is_local = |op: Op| {
            let maker = module
                .operands(op)
                .first()
                .and_then(|&list| module.defining_op(origin(module, list)));
            maker.is_some_and(|maker| {
                module.is(maker, Structural::ListConstruct)
                    || module.is(maker, Structural::DictConstruct)
                    || module.registry_op(maker).is_some()
            })
        };
        if let Some(&op) = ops
            .iter()
            .find(|&&op| cse::may_change_container(module, op) && !is_local(op))
        {
            return Err(module.error(
                op,
                format_args!(
                    "may change the list or dict in a slot such as @{name}, which cannot be state"
                ),
            ));
        }
    }
    if !ops.iter().any(|&op| writes_tensor(module, op)) {
        return Ok(());
    }

    let mut holders: FxHashMap<Value, &Arc<str>> = FxHashMap::default();
    let is_set = |op: Op| module.is(op, Structural::GlobalSlotSet);
    let assigned: FxHashSet<&Arc<str>> = accesses
        .iter()
        .filter(|access| is_set(access.0))
        .map(|access| &access.1)
        .collect();
    for (op, name) in accesses {
        let held = if is_set(*op) {
            module.operands(*op)[0]
        } else {
            slots[name].initial
        };
        if !module
            .ty(uncast(module, held))
            .is_tensor(TensorKind::Mutable)
        {
            continue;
        }
        let source = origin(module, held);
        let maker = module.defining_op(source);
        let is_own = match maker.map(|maker| (maker, module.structural(maker))) {
            Some((_, Some(Structural::TensorLiteral))) => true,
            _ if !is_set(*op) => {
                let message = format_args!(
                    "@{name} may be written in place, so its initial value must be a tensor.literal"
                );
                return Err(module.error(*op, message));
            }
            Some((read, Some(Structural::GlobalSlotGet))) => {
                module.text_attribute(read, "slot") == Some(name)
            }
            Some((_, structural)) => matches!(structural, None | Some(Structural::CopyToTensor)),
            None => module.arguments(module.body(function, 0)).contains(&source),
        };
        let holder = *holders.entry(source).or_insert(name);
        if !is_own || (holder != name && (assigned.contains(name) || assigned.contains(holder))) {
            let message = format_args!(
                "@{name} may share its tensor with another slot, which state cannot do when tensors are written in place"
            );
            return Err(module.error(*op, message));
        }
    }
    Ok(())
}
