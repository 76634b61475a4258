//! Resolves the ops whose meaning depends on where their operand lies in its storage.
//!
//! `as_strided` reads the storage, not the operand, and may reach outside it. Each call is moved
//! to the tensor that owns the storage, with its dimensions in memory order, as its entry expects.

use opsmith_runtime::Result;

use crate::front::passes::layouts::{Geometry, Layouts, named_operand};
use crate::front::passes::refine_types::refine_mutable_types;
use crate::ir::{Attribute, Builder, Constant, Module, Op, TensorType, Type, Value};
use crate::loops::{Dims, SymInt};
use crate::ops::{Aliasing, OpId, aten};

/// Marks an op whose operand is to be taken as a whole, contiguous storage. Later passes replace
/// operands with equal values, whose strides would mislead a second run.
const ROW_MAJOR: &str = "opsmith.row_major";

#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// The op takes sizes, strides and an offset into the storage.
    Storage,
    /// It is right only on a contiguous operand.
    Contiguity,
    Strides,
    Offset,
    IsContiguous,
}

fn need(id: OpId) -> Option<Need> {
    let takes = |name| id.schema().position(name).is_some();
    Some(match id {
        aten::RESIZE | aten::RESIZE_AS | aten::_RESHAPE_ALIAS => Need::Contiguity,
        aten::STRIDE | aten::STRIDE_INT | aten::SYM_STRIDE | aten::SYM_STRIDE_INT => Need::Strides,
        aten::STORAGE_OFFSET | aten::SYM_STORAGE_OFFSET => Need::Offset,
        aten::IS_CONTIGUOUS | aten::IS_CONTIGUOUS_MEMORY_FORMAT | aten::SYM_IS_CONTIGUOUS => {
            Need::IsContiguous
        }
        _ if takes("storage_offset")
            && takes("stride")
            && !takes("source")
            && id.is_read_only() =>
        {
            Need::Storage
        }
        _ => return None,
    })
}

pub(super) fn resolve(module: &mut Module, function: Op) -> Result<()> {
    let open_need = |module: &Module, op| {
        let id = module
            .registry_op(op)
            .filter(|_| module.attribute(op, ROW_MAJOR).is_none())?;
        Some((id, need(id)?))
    };
    let body = module.body(function, 0);
    if (module.walk(body).into_iter()).all(|op| open_need(module, op).is_none()) {
        return Ok(());
    }
    // Strides follow from sizes, which can be inferred now that no op changes a tensor's shape.
    refine_mutable_types(module)?;
    let mut layouts = Layouts::starting(module, function);
    for op in module.walk(body) {
        let Some((id, need)) = open_need(module, op) else {
            layouts.visit(module, op);
            continue;
        };
        let (block, previous, next) = (
            module.parent_block(op),
            module.previous(op),
            module.next(op),
        );
        if rewrite(module, &layouts, op, id, need)?.is_none() {
            let message =
                "depends on the strides that PyTorch gives its operand, which are not known here";
            return Err(module.error(op, message));
        }
        let first = previous.map_or_else(
            || module.ops(block?).next(),
            |previous| module.next(previous),
        );
        for made in
            std::iter::successors(first, |&op| module.next(op)).take_while(|&op| Some(op) != next)
        {
            layouts.visit(module, made);
        }
    }
    Ok(())
}

/// `Ok(None)` if too little is known.
fn rewrite(
    module: &mut Module,
    layouts: &Layouts,
    op: Op,
    id: OpId,
    need: Need,
) -> Result<Option<()>> {
    let tensor = module.operands(op)[0];
    let geometry = layouts.geometry(module, tensor);
    let is_row_major = layouts.is_row_major(tensor);
    let mut builder = Builder::before(module, op);
    let answer = match need {
        Need::Storage => return move_to_storage(module, layouts, op, id),
        Need::Contiguity | Need::Strides if is_row_major => {
            module.set_attribute(op, ROW_MAJOR, Attribute::Bool(true));
            return Ok(Some(()));
        }
        Need::Contiguity => None,
        Need::Offset if is_row_major => Some(builder.int(0)),
        Need::Offset => geometry.and_then(|known| integer(&mut builder, known.offset)),
        Need::Strides => {
            geometry.and_then(|known| match named_operand(builder.module, op, "dim") {
                None => integers(&mut builder, known.strides),
                Some(dim) => {
                    let dim = builder.module.constant_int(dim)?;
                    integer(
                        &mut builder,
                        crate::front::passes::layouts::item_at(&known.strides, dim)?,
                    )
                }
            })
        }
        Need::IsContiguous => {
            let module = &*builder.module;
            let format = named_operand(module, op, "memory_format")
                .map_or(Some(0), |format| module.constant_int(format));
            let answer = format.and_then(|format| layouts.has_format(module, tensor, format));
            let sizes = geometry.map(|known| known.sizes);
            // An empty tensor is contiguous, whatever its strides are.
            let is_empty = sizes
                .filter(|_| format == Some(0))
                .map_or(false.into(), |sizes| sizes.product().equals(0));
            (answer.and_then(|answer| (answer | is_empty).as_bool()))
                .map(|answer| builder.bool(answer))
        }
    };
    Ok(answer.map(|answer| module.replace_op(op, &[answer])))
}

fn integer(builder: &mut Builder, value: SymInt) -> Option<Value> {
    Some(builder.int(value.as_constant()?))
}

fn integers(builder: &mut Builder, values: Dims) -> Option<Value> {
    Some(builder.int_list(&values.as_constants()?))
}

/// The owner of the storage of `tensor`, with the order that makes it contiguous if it needs one.
fn storage_of(
    module: &Module,
    layouts: &Layouts,
    tensor: Value,
) -> Option<(Value, Option<Vec<usize>>)> {
    let base = layouts.base(tensor)?;
    let dtype = |value| module.tensor_type(value).and_then(TensorType::dtype);
    // An offset counts the elements of its own view, which `view.dtype` may have resized.
    if base != tensor
        && dtype(base)
            .zip(dtype(tensor))
            .is_some_and(|(base, own)| base != own)
    {
        return None;
    }
    if layouts.is_row_major(base) {
        return Some((base, None));
    }
    let geometry = layouts
        .geometry(module, base)
        .filter(|known| known.offset.is(0))?;
    Some((base, Some(geometry.dense_order()?)))
}

fn move_to_storage(module: &mut Module, layouts: &Layouts, op: Op, id: OpId) -> Result<Option<()>> {
    let tensor = module.operands(op)[0];
    let Some((base, order)) = storage_of(module, layouts, tensor) else {
        return Ok(None);
    };
    module.set_attribute(op, ROW_MAJOR, Attribute::Bool(true));
    if base == tensor && order.is_none() {
        return Ok(Some(()));
    }
    let own = layouts.geometry(module, tensor);
    let mut builder = Builder::before(module, op);
    let position = id
        .schema()
        .position("storage_offset")
        .expect("the op takes an offset");
    let offset = builder
        .module
        .refined(builder.module.operands(op)[position]);
    if *builder.module.ty(offset) != Type::Int && !layouts.is_row_major(tensor) {
        let is_absent = builder.module.constant(offset) == Some(Constant::None);
        let Some(offset) = own
            .filter(|_| is_absent)
            .and_then(|own| integer(&mut builder, own.offset))
        else {
            return Ok(None);
        };
        builder.module.set_operand(op, position, offset);
    }
    let storage = match order {
        Some(order) => in_memory_order(&mut builder, layouts, base, &order)?,
        None => base,
    };
    builder.module.set_operand(op, 0, storage);
    if id.aliasing() == Aliasing::Always {
        return Ok(Some(()));
    }

    // A scatter now gives the whole storage, from which the operand's own view is taken again.
    let result = module.result(op);
    let mut builder = Builder::after(module, op);
    let mut arguments = |own: Geometry| {
        Some([
            result,
            integers(&mut builder, own.sizes)?,
            integers(&mut builder, own.strides)?,
            integer(&mut builder, own.offset)?,
        ])
    };
    let Some(arguments) = own.and_then(&mut arguments) else {
        return Ok(None);
    };
    let ty = builder.module.ty(result).clone();
    let view = builder.op(aten::AS_STRIDED, &arguments, [ty.clone()]);
    module.set_attribute(view, ROW_MAJOR, Attribute::Bool(true));
    module.replace_uses_if(result, module.result(view), |user| user.op != view);
    let sizes = module
        .tensor_type(storage)
        .and_then(|storage| storage.sizes.clone());
    module.set_type(
        result,
        ty.map_tensors(&|tensor| TensorType {
            sizes: sizes.clone(),
            ..tensor.clone()
        }),
    );
    if let Some(sizes) = crate::front::passes::layouts::sizes_of(module, result) {
        module.set_layout(result, Geometry::row_major(sizes).layout());
    }
    Ok(Some(()))
}

fn in_memory_order(
    builder: &mut Builder,
    layouts: &Layouts,
    base: Value,
    order: &[usize],
) -> Result<Value> {
    let geometry = layouts
        .geometry(builder.module, base)
        .expect("the order came from its strides");
    let sizes: Dims = order.iter().map(|&axis| geometry.sizes[axis]).collect();
    let permuted = |tensor: &TensorType| TensorType {
        sizes: Some(sizes.into_iter().map(Some).collect()),
        ..tensor.clone()
    };
    let ty = builder.module.ty(base).map_tensors(&permuted);
    let dims = builder.int_list(&order.iter().map(|&axis| axis as i64).collect::<Vec<_>>());
    let storage = builder.call_value(aten::PERMUTE, &[base, dims], ty)?;
    builder
        .module
        .set_layout(storage, Geometry::row_major(sizes).layout());
    Ok(storage)
}
