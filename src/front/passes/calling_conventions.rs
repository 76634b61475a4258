//! Gives functions the signatures that their callers see: `torch.type_bound` becomes the
//! argument's type, a tuple result becomes its items, and a lone `None` result goes.

use opsmith_runtime::Result;

use super::inline::Functions;
use crate::ir::{Attribute, Builder, Module, Op, Position, Structural, TensorType, Type, Value};

const TYPE_BOUND: &str = "torch.type_bound";

pub(crate) fn adjust_calling_conventions(module: &mut Module) -> Result<()> {
    super::inline::resolve_indirect_calls(module);
    for function in module.functions() {
        apply_type_bounds(module, function)?;
        flatten_results(module, function);
    }
    let functions = Functions::of(module);
    for op in module.walk(module.top()) {
        if let Some(callee) = functions.callee(module, op) {
            adjust_call(module, op, callee);
        }
    }
    Ok(())
}

/// `value` as `ty`, which may differ in kind as well as in what is known.
fn convert(builder: &mut Builder, value: Value, ty: &Type) -> Value {
    let (Some(from), Some(to)) = (builder.module.tensor_type(value), ty.as_tensor()) else {
        return value;
    };
    let value = builder.cast(value, &to.with_kind(from.kind).into());
    builder.copy_to(to.kind, value)
}

fn apply_type_bounds(module: &mut Module, function: Op) -> Result<()> {
    let body = module.body(function, 0);
    for (index, argument) in module
        .arguments(body)
        .to_vec()
        .into_iter()
        .enumerate()
        .rev()
    {
        let attribute = module
            .argument_attributes(function, index)
            .and_then(|all| all.get(TYPE_BOUND));
        let bound = attribute
            .and_then(Attribute::as_type)
            .and_then(Type::as_tensor);
        let (Some(bound), Some(declared)) = (bound, module.tensor_type(argument)) else {
            continue;
        };
        if !bound.is_compatible(declared) {
            let message =
                format_args!("argument {index} is a {declared}, which its bound {bound} rules out");
            return Err(module.error(function, message));
        }
        let (bound, declared): (TensorType, Type) = (bound.clone(), declared.clone().into());
        module
            .argument_attributes_mut(function, index)
            .remove(TYPE_BOUND);
        module.set_type(argument, bound);
        let users = module.uses(argument).to_vec();
        let inside = convert(
            &mut Builder::new(module, Position::Start(body)),
            argument,
            &declared,
        );
        for user in users {
            module.set_operand(user.op, user.index, inside);
        }
    }
    let is_blank = |one: &Attribute| {
        one.as_dictionary()
            .is_some_and(|entries| entries.is_empty())
    };
    if (module
        .attribute(function, "arg_attrs")
        .and_then(Attribute::as_array))
    .is_some_and(|all| all.iter().all(is_blank))
    {
        module.attributes_mut(function).remove("arg_attrs");
    }
    Ok(())
}

fn flatten_results(module: &mut Module, function: Op) {
    let results = module.function_type(function).1;
    if results != [Type::None] && !results.iter().any(|ty| matches!(ty, Type::Tuple(_))) {
        return;
    }
    let mut origins = Vec::new();
    for block in module.regions(function)[0].clone() {
        let Some(last) = module
            .terminator(block)
            .filter(|&op| module.is(op, Structural::Return))
        else {
            continue;
        };
        let mut flat = Vec::new();
        origins.clear();
        if results != [Type::None] {
            for (index, value) in module.operands(last).to_vec().into_iter().enumerate() {
                unpack(&mut Builder::before(module, last), value, &mut flat);
                origins.resize(flat.len(), index);
            }
        }
        module.set_operands(last, &flat);
    }
    if let Some(Attribute::Array(old)) = module.attributes_mut(function).get_mut("res_attrs") {
        *old = origins
            .iter()
            .filter_map(|&index| old.get(index).cloned())
            .collect();
    }
}

/// Appends `value`, or its items at any depth if it is a tuple.
fn unpack(builder: &mut Builder, value: Value, flat: &mut Vec<Value>) {
    let Type::Tuple(types) = builder.module.ty(value).clone() else {
        return flat.push(value);
    };
    let items = match builder.module.defined_by(value, Structural::TupleConstruct) {
        Some(construct) => builder.module.operands(construct).to_vec(),
        None => {
            let unpacked = builder.op(Structural::TupleUnpack, &[value], types.clone());
            builder.module.results(unpacked).to_vec()
        }
    };
    for (item, ty) in items.into_iter().zip(&types) {
        let item = builder.cast(item, ty);
        unpack(builder, item, flat);
    }
}

/// Builds a value of type `ty` from the next flat results. `None` is built from nothing.
fn pack(builder: &mut Builder, ty: &Type, flat: &mut impl Iterator<Item = Value>) -> Value {
    match ty {
        Type::Tuple(types) => {
            let items: Vec<Value> = types.iter().map(|ty| pack(builder, ty, flat)).collect();
            builder.value(Structural::TupleConstruct, &items, ty.clone())
        }
        _ => flat.next().unwrap_or_else(|| builder.none()),
    }
}

fn adjust_call(module: &mut Module, call: Op, callee: Op) {
    let (inputs, results) = module.function_type(callee);
    let (operands, old) = (
        module.operands(call).to_vec(),
        module.types(module.results(call)),
    );
    if module.types(&operands) == inputs && old == results {
        return;
    }
    let mut builder = Builder::before(module, call);
    let operands: Vec<Value> = operands
        .iter()
        .zip(&inputs)
        .map(|(&value, ty)| convert(&mut builder, value, ty))
        .collect();
    let new = builder.op(Structural::Call, &operands, results);
    let mut flat = builder.module.results(new).to_vec().into_iter();
    let packed: Vec<Value> = old
        .iter()
        .map(|ty| pack(&mut builder, ty, &mut flat))
        .collect();
    *module.attributes_mut(new) = module.attributes(call).clone();
    module.replace_op(call, &packed);
}
