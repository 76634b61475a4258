//! Replaces in-place, `out=` and `_copy` forms with their functional partners.

use opsmith_runtime::Result;

use super::identity::Identities;
use super::{any_value_tensor, assign, erase_unused_lists, keep_layout, snapshot};
use crate::front::passes::layouts::{is_fixed_list, sizes_of};
use crate::ir::{
    Builder, Constant, ElementType, Module, Op, Structural, TensorKind, TensorType, Type, Value,
};
use crate::ops::{self, Aliasing, Inverse, OpId, Source, Variant, VariantKind, aten, prim};

pub(super) fn reduce_writes(module: &mut Module, function: Op) -> Result<()> {
    let mut identities = Identities::default();
    for op in module.walk(module.body(function, 0)) {
        identities.visit(module, op)?;
        let Some(id) = module.registry_op(op) else {
            continue;
        };
        let operands = module.operands(op).to_vec();
        let mut builder = Builder::before(module, op);
        let results = match id.variant() {
            _ if only_sets_flags(id) => vec![operands[0]],
            Some(variant) => match variant.kind {
                VariantKind::Copy => continue,
                VariantKind::Metadata => vec![reshape_in_place(
                    &mut builder,
                    &mut identities,
                    op,
                    variant,
                )?],
                VariantKind::InPlace | VariantKind::Out => {
                    write(&mut builder, &mut identities, op, id, variant)?
                }
            },
            None => continue,
        };
        let old = builder.module.results(op).to_vec();
        let results: Vec<Value> = (old.into_iter().zip(results))
            .map(|(old, new)| identities.stand_in(&mut builder, old, new))
            .collect();
        module.replace_op(op, &results);
        erase_unused_lists(module, &operands);
    }
    Ok(())
}

/// Whether `id` changes nothing that inference can see, as `detach_` and `requires_grad_`.
fn only_sets_flags(id: OpId) -> bool {
    let others = id.schema().arguments.get(1..).unwrap_or_default();
    let keeps_all = |variant: Variant| variant.functional.inverse() == Some(&Inverse::New);
    id.changes_only_metadata()
        && others.iter().all(|argument| argument.ty == ops::Type::Bool)
        && (!others.is_empty() || id.variant().is_some_and(keeps_all))
}

/// The partner's operands. Mutable tensors are copied if `as_values`.
fn partner_operands(
    builder: &mut Builder,
    op: Op,
    variant: Variant,
    as_values: bool,
) -> Result<Vec<Value>> {
    let own = builder.module.operands(op).to_vec();
    let operand = |(position, &source): (usize, &Source)| match source {
        Source::Default => builder.default_operand(variant.functional, position),
        Source::Argument(index) if as_values => Ok(snapshot(builder, own[index])),
        Source::Argument(index) => Ok(own[index]),
        Source::ArgumentElseDTypeOf(index, _)
            if builder.module.constant(own[index]) != Some(Constant::None) =>
        {
            match builder.module.ty(builder.module.refined(own[index])) {
                Type::Int => Ok(own[index]),
                _ => Err(builder
                    .module
                    .error(op, "whether `dtype` is None is known only at run time")),
            }
        }
        Source::DTypeOf(index) | Source::ArgumentElseDTypeOf(_, index) => {
            match builder
                .module
                .tensor_type(own[index])
                .and_then(TensorType::dtype)
            {
                Some(dtype) => Ok(builder.dtype(dtype)),
                None => builder.call_value(prim::DTYPE, &[own[index]], Type::Int),
            }
        }
    };
    variant.arguments.iter().enumerate().map(operand).collect()
}

/// `t_`, `squeeze_` or `resize_`. Returns the value that the tensor is from here on.
fn reshape_in_place(
    builder: &mut Builder,
    identities: &mut Identities,
    op: Op,
    variant: Variant,
) -> Result<Value> {
    let (tensor, result) = (builder.module.operands(op)[0], builder.module.result(op));
    let operands = partner_operands(builder, op, variant, false)?;
    let ty = builder.module.ty(result).clone();
    let is_view = variant.functional.aliasing() != Aliasing::Never;
    if !is_view && !identities.is_private(builder.module, op, tensor) {
        // Others see this storage, so only a resize that changes nothing can be followed.
        let wanted = match operands.get(1) {
            Some(&other) if builder.module.tensor_type(other).is_some() => {
                size_list(builder, other)?
            }
            Some(&sizes) if matches!(builder.module.ty(sizes), Type::List(_)) => sizes,
            _ => {
                return Err(builder
                    .module
                    .error(op, "cannot replace storage that other tensors may share"));
            }
        };
        builder.call(aten::_ASSERT_TENSOR_METADATA, &[tensor, wanted], [])?;
        return Ok(tensor);
    }
    let new = builder.call_value(variant.functional, &operands, ty)?;
    keep_layout(builder.module, result, new);
    identities.rebind(builder.module, op, tensor, new)?;
    Ok(new)
}

fn size_list(builder: &mut Builder, tensor: Value) -> Result<Value> {
    builder.call_value(aten::SIZE, &[tensor], Type::list(Type::Int))
}

/// An in-place or `out=` form. Returns the values of its results.
fn write(
    builder: &mut Builder,
    identities: &mut Identities,
    op: Op,
    id: OpId,
    variant: Variant,
) -> Result<Vec<Value>> {
    let module = &*builder.module;
    let (mut own, results) = (module.operands(op).to_vec(), module.results(op).to_vec());
    let returned = |argument| {
        (0..results.len()).find(|&index| id.schema().aliased_argument(index) == Some(argument))
    };
    // What each destination is said to be afterwards.
    let after = |argument: usize| match variant.kind {
        VariantKind::Out => returned(argument).map(|index| results[index]),
        _ => Some(own[argument]),
    };
    let afters: Vec<Option<Value>> = variant
        .writes
        .iter()
        .map(|write| after(write.argument))
        .collect();
    let result_type = |(index, result): (usize, &ops::Argument)| {
        let Some(write) = variant
            .writes
            .iter()
            .position(|write| write.result == index)
        else {
            return module.ty(results[index]).with_value_tensors();
        };
        match (
            result.ty,
            afters[write].and_then(|after| module.tensor_type(after)),
        ) {
            (ops::Type::List(_), _) => Type::list(any_value_tensor()),
            (_, None) => any_value_tensor(),
            (_, Some(after)) if variant.functional == aten::COPY => {
                after.with_kind(TensorKind::Value).into()
            }
            // The partner's dtype comes from promotion, and need not be the destination's.
            (_, Some(after)) => TensorType {
                element: ElementType::Unknown,
                ..after.with_kind(TensorKind::Value)
            }
            .into(),
        }
    };
    let types: Vec<Type> = variant
        .functional
        .schema()
        .returns
        .iter()
        .enumerate()
        .map(result_type)
        .collect();
    let operands = partner_operands(builder, op, variant, true)?;
    let partner = builder.op(variant.functional, &operands, types);
    let computed = builder.module.results(partner).to_vec();

    for (write, after) in variant.writes.iter().zip(afters) {
        let (destination, new) = (
            builder.module.refined(own[write.argument]),
            computed[write.result],
        );
        let pairs = match builder.module.ty(destination) {
            Type::None => continue,
            ty if ty.is_tensor(TensorKind::Mutable) => vec![(destination, new)],
            ty if ty.has_mutable_tensor() && is_fixed_list(builder.module, destination) => {
                let items = builder
                    .module
                    .list_items(destination)
                    .unwrap_or_default()
                    .to_vec();
                let unpack = builder.op(
                    Structural::ListUnpack,
                    &[new],
                    items.iter().map(|_| any_value_tensor()),
                );
                items
                    .into_iter()
                    .zip(builder.module.results(unpack).iter().copied())
                    .collect()
            }
            ty => {
                let name = id.schema().arguments[write.argument].name;
                let message =
                    format!("cannot tell which mutable tensors `{name}`, a {ty}, stands for");
                return Err(builder.module.error(op, message));
            }
        };
        for (item, new) in pairs {
            let sizes = sizes_of(builder.module, item);
            let keeps_shape = variant.kind == VariantKind::InPlace
                || (sizes.is_some()
                    && sizes == after.and_then(|after| sizes_of(builder.module, after)));
            if keeps_shape {
                assign(builder, item, new)?;
            } else if item == destination && identities.is_private(builder.module, op, item) {
                own[write.argument] = resized(builder, item, new, after)?;
                identities.rebind(builder.module, op, item, own[write.argument])?;
            } else {
                let wanted = size_list(builder, new)?;
                builder.call(aten::_ASSERT_TENSOR_METADATA, &[item, wanted], [])?;
                assign(builder, item, new)?;
            }
        }
    }

    let value = |(index, result): (usize, Value)| match id.schema().aliased_argument(index) {
        Some(argument) => own[argument],
        None if !builder.module.ty(result).has_mutable_tensor() => computed[index],
        None => {
            let copy = builder.copy_to(TensorKind::Mutable, computed[index]);
            keep_layout(builder.module, result, copy);
            copy
        }
    };
    Ok(results.into_iter().enumerate().map(value).collect())
}

/// A new tensor with the shape and the elements of `new`, and the dtype of `destination`.
fn resized(
    builder: &mut Builder,
    destination: Value,
    new: Value,
    after: Option<Value>,
) -> Result<Value> {
    let ty = after.map_or_else(any_value_tensor, |after| {
        builder.module.ty(after).with_value_tensors()
    });
    let old = builder.copy_to(TensorKind::Value, destination);
    let sizes = size_list(builder, new)?;
    let room = builder.call_value(aten::NEW_ZEROS, &[old, sizes], ty.clone())?;
    let filled = builder.call_value(aten::COPY, &[room, new], ty)?;
    let tensor = builder.copy_to(TensorKind::Mutable, filled);
    if let Some(after) = after {
        keep_layout(builder.module, after, tensor);
    }
    Ok(tensor)
}

/// Turns `t_copy` into `t` and a contiguous clone.
pub(super) fn reduce_copy(module: &mut Module, op: Op) -> Result<()> {
    let variant = module.registry_op(op).and_then(OpId::variant);
    let Some(variant) = variant.filter(|variant| variant.kind == VariantKind::Copy) else {
        return Ok(());
    };
    let result = module.result(op);
    let kind = module
        .tensor_type(module.operands(op)[0])
        .map_or(TensorKind::Value, |tensor| tensor.kind);
    let as_view = |ty: &Type| ty.map_tensors(&|tensor| tensor.with_kind(kind));
    let ty = as_view(module.ty(result));
    let mut builder = Builder::before(module, op);
    let operands = partner_operands(&mut builder, op, variant, false)?;
    let view = builder.call_value(variant.functional, &operands, ty.clone())?;

    let (copies, views, replaced) = match (&ty, builder.module.uses(result)) {
        (Type::Tensor(_), _) => (vec![result], vec![view], None),
        (_, &[user]) if builder.module.is(user.op, Structural::ListUnpack) => {
            let copies = builder.module.results(user.op).to_vec();
            let types: Vec<Type> = builder.module.types(&copies).iter().map(as_view).collect();
            let unpack = builder.op(Structural::ListUnpack, &[view], types);
            (
                copies,
                builder.module.results(unpack).to_vec(),
                Some(user.op),
            )
        }
        // The items cannot be reached one by one, so these are views of a copy of the whole.
        _ => {
            let partner = builder
                .module
                .defining_op(view)
                .expect("the view was just made");
            builder.module.erase(partner);
            let source = builder.module.ty(operands[0]).clone();
            let mut operands = operands;
            operands[0] = builder.call_value(aten::CLONE, &operands[..1], source)?;
            let ty = builder.module.ty(result).clone();
            let list = builder.call_value(variant.functional, &operands, ty)?;
            module.replace_op(op, &[list]);
            return Ok(());
        }
    };
    for (copy, view) in copies.into_iter().zip(views) {
        let (contiguous, ty) = (builder.int(0), builder.module.ty(copy).clone());
        let clone = builder.call_value(aten::CLONE, &[view, contiguous], ty)?;
        keep_layout(builder.module, copy, clone);
        builder.module.replace_uses(copy, clone);
    }
    replaced
        .into_iter()
        .chain([op])
        .for_each(|op| module.erase(op));
    Ok(())
}
