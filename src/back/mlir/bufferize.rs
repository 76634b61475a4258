//! The reference pipeline's passes: linalg on tensors to buffers, loops and the LLVM dialect.
//!
//! MLIR's own lowering aborts the process on a failed assertion, and does not check `malloc`. Here
//! the model is inlined into one function, whose first argument is the body's frame, and both
//! go to support functions that end the call with a status.

use std::sync::{Mutex, PoisonError};

use melior::dialect::{arith, func};
use melior::ir::attribute::{
    DenseI32ArrayAttribute, FlatSymbolRefAttribute, FloatAttribute, IntegerAttribute,
    StringAttribute,
};
use melior::ir::operation::{
    OperationBuilder, OperationLike, OperationMutLike, OperationRef, OperationResult,
};
use melior::ir::r#type::{DimSize, IntegerType, MemRefType};
use melior::ir::{
    BlockLike, Module, Operation, RegionLike, ShapedTypeLike, Type, TypeLike, Value, ValueLike,
};
use opsmith_runtime::{Error, Result, error};

use super::blocks;
use super::instance::{
    Instance, detach, editable, has_name, is_declaration, nested, position, string_attribute,
    symbol_name, top_level,
};
use super::program::Messages;

/// The function that a reference unit defines.
pub(super) const FUNCTION: &str = "opsmith_reference";

/// What a symbol that the unit of `entry` defines is called once it has been lowered.
pub(super) fn symbol_of(entry: usize, name: &str) -> String {
    match entry {
        0 => name.to_owned(),
        _ => format!("opsmith_entry_{entry}.{name}"),
    }
}

/// Takes what other producers write to the ops that the passes below expect, with bounds checks.
const FOREIGN_PASSES: &str = "symbol-dce,convert-elementwise-to-linalg,\
    generate-runtime-verification{verbose-level=0},canonicalize,cse";

const BUFFER_PASSES: &str = "one-shot-bufferize{bufferize-function-boundaries \
    function-boundary-type-conversion=identity-layout-map allow-return-allocs-from-loops},\
    inline{default-pipeline=canonicalize},symbol-dce,expand-realloc{emit-deallocs=false},\
    canonicalize";

/// The rest of `buffer-deallocation-pipeline`, which [`pin_region_results`] interrupts.
const DEALLOCATION_PASSES: &str = "ownership-based-buffer-deallocation,canonicalize,\
    buffer-deallocation-simplification,bufferization-lower-deallocations,cse,canonicalize,\
    convert-bufferization-to-memref,func.func(optimize-allocation-liveness),\
    convert-linalg-to-loops,math-extend-to-supported-types";

const LLVM_PASSES: &str = "convert-math-to-funcs{min-width-of-fpowi-exponent=33},\
    convert-math-to-llvm{approximate-log1p=false},convert-math-to-libm,expand-strided-metadata,\
    lower-affine,convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts";

/// What the rewrites below call.
const DECLARATIONS: &str = "
func.func private @expm1f(f32) -> f32
func.func private @expm1(f64) -> f64
llvm.func @opsmith_allocate(!llvm.ptr, i64) -> (!llvm.ptr {llvm.noalias})
llvm.func @opsmith_release(!llvm.ptr)";

/// Lowers `caller`, which defines [`FUNCTION`], together with the `model` that it calls.
pub(super) fn lower<'c>(
    instance: &'c Instance,
    caller: Module<'c>,
    model: Module<'c>,
    foreign: bool,
    messages: &Mutex<Messages>,
) -> Result<Module<'c>> {
    let blame = |error: Error| match foreign {
        true => error,
        false => error.at("internal error in generated linalg"),
    };
    let private = StringAttribute::new(instance.context(), "private").into();
    for operation in top_level(&model) {
        editable(operation).set_attribute("sym_visibility", private);
    }
    let mut module = instance.merge(vec![caller, model]);
    if foreign {
        instance.run(&mut module, FOREIGN_PASSES)?;
        blocks::lift(instance, &mut module)?;
        unshare_destinations(&module);
        instance.run(&mut module, "canonicalize")?;
    }
    instance.run(&mut module, BUFFER_PASSES).map_err(blame)?;
    pin_region_results(&module)?;
    instance
        .run(&mut module, DEALLOCATION_PASSES)
        .map_err(blame)?;

    for operation in top_level(&module) {
        let name = symbol_name(operation).unwrap_or_default();
        // The deallocation passes add a helper of their own, which neither fails nor allocates.
        let is_expected = name == FUNCTION || name.starts_with("dealloc_helper");
        if has_name(operation, "func.func") && !is_declaration(&operation) && !is_expected {
            return Err(error!("function @{name} is recursive or cannot be inlined"));
        }
    }

    let mut module = instance.merge(vec![module, instance.parse(DECLARATIONS)?]);
    let mut messages = messages.lock().unwrap_or_else(PoisonError::into_inner);
    guard_operations(instance, &module, foreign, &mut messages)?;
    instance.run(&mut module, LLVM_PASSES).map_err(blame)?;
    track_allocations(instance, &module)?;
    Ok(module)
}

/// Renames what a lowered `module` defines, since each entry numbers its constants from zero.
pub(super) fn set_apart<'c>(
    instance: &'c Instance,
    module: Module<'c>,
    entry: usize,
) -> Module<'c> {
    for operation in top_level(&module)
        .into_iter()
        .filter(|it| entry > 0 && !is_declaration(it))
    {
        if let Some(name) = symbol_name(operation) {
            instance.rename(&module, operation, &symbol_of(entry, &name));
        }
    }
    module
}

/// Gives each linalg op its own copy of an empty or filled destination.
///
/// Other producers share one among all ops of a shape, and the time that bufferization takes to
/// analyse a tensor grows with the square of its writers.
fn unshare_destinations(module: &Module) {
    fn copy_operands(user: OperationRef<'_, '_>) -> Option<()> {
        for index in 0..user.operand_count() {
            let Ok(result) = OperationResult::try_from(user.operand(index).ok()?) else {
                continue;
            };
            let source = result.owner();
            let is_fill = has_name(source, "linalg.fill") && !has_name(user, "linalg.fill");
            if is_fill || has_name(source, "tensor.empty") {
                let copy = (user.block()?).insert_operation_before(user, (*source).clone());
                copy_operands(copy);
                editable(user).set_operand(index, copy.result(0).ok()?.into());
            }
        }
        Some(())
    }
    for operation in nested(module.as_operation()) {
        if operation
            .name()
            .as_string_ref()
            .as_str()
            .is_ok_and(|name| name.starts_with("linalg."))
        {
            copy_operands(operation);
        }
    }
}

/// The frame argument of [`FUNCTION`], and every op inside it.
fn contents<'c, 'a>(module: &'a Module<'c>) -> Result<(Value<'c, 'a>, Vec<OperationRef<'c, 'a>>)> {
    let mut functions = top_level(module).into_iter();
    let function = functions.find(|&function| symbol_name(function).as_deref() == Some(FUNCTION));
    let found = function.and_then(|function| {
        let context = function.region(0).ok()?.first_block()?.argument(0).ok()?;
        // SAFETY: the argument lives as long as the module; melior only shortens its lifetime.
        Some((
            unsafe { Value::from_raw(context.to_raw()) },
            nested(function),
        ))
    });
    found.ok_or_else(|| error!("internal error: @{FUNCTION} is missing"))
}

/// Hands on each buffer that a loop or a branch gives through a cast that changes nothing.
///
/// MLIR 22's deallocation rebuilds such ops, but goes on using the liveness of their old results:
/// it crashes, or frees a buffer that a later block reads. The casts are not rebuilt.
fn pin_region_results(module: &Module) -> Result<()> {
    for operation in contents(module)?.1 {
        let Some(block) = operation.block().filter(|_| operation.region_count() > 0) else {
            continue;
        };
        for result in operation
            .results()
            .filter(|result| result.r#type().is_mem_ref())
        {
            let cast = OperationBuilder::new("memref.cast", operation.location())
                .add_operands(&[result.into()])
                .add_results(&[result.r#type()]);
            let cast = cast.build().map_err(|cause| error!("{cause}"))?;
            let cast = block.insert_operation_after(operation, cast);
            let pinned = cast.result(0).map_err(|cause| error!("{cause}"))?;
            // SAFETY: both values are live, and have the same type.
            unsafe { mlir_sys::mlirValueReplaceAllUsesOfWith(result.to_raw(), pinned.to_raw()) };
            editable(cast).set_operands(&[result.into()]);
        }
    }
    Ok(())
}

/// Gives each assertion, dynamic allocation and foreign integer division a check with a status.
fn guard_operations<'c>(
    instance: &'c Instance,
    module: &Module<'c>,
    foreign: bool,
    messages: &mut Messages,
) -> Result<()> {
    let (frame, operations) = contents(module)?;
    for operation in operations {
        let name = operation.name();
        let name = name.as_string_ref();
        let guard = Guard {
            instance,
            operation,
            frame,
        };
        let place = position(operation.location()).map(|[line, _]| format!("line {line}: "));
        let mut status = |cause: &str| messages.status(place.clone().unwrap_or_default() + cause);
        match name.as_str().unwrap_or_default() {
            "cf.assert" => {
                let text = string_attribute(operation, "msg").unwrap_or_default();
                // A generated check puts its cause on the line that starts with a caret.
                let cause = text.lines().find_map(|line| line.strip_prefix("^ "));
                let cause = format!("assertion failed: {}", cause.unwrap_or(&text));
                guard.require(guard.operand(0)?, status(&cause));
                drop(detach(operation));
            }
            "arith.divui" | "arith.remui" | "arith.ceildivui" if foreign => {
                guard.require_divisor(false, status("integer division by zero"))?;
            }
            "arith.divsi" | "arith.remsi" | "arith.ceildivsi" | "arith.floordivsi" if foreign => {
                guard.require_divisor(true, status("integer division by zero, or overflow"))?;
            }
            "memref.alloc" if operation.operand_count() > 0 => guard.require_size()?,
            "math.expm1" => guard.call_expm1()?,
            _ => {}
        }
    }
    Ok(())
}

/// Builds a check in front of `operation`.
struct Guard<'c, 'a> {
    instance: &'c Instance,
    operation: OperationRef<'c, 'a>,
    frame: Value<'c, 'a>,
}

impl<'c, 'a> Guard<'c, 'a> {
    fn operand(&self, index: usize) -> Result<Value<'c, 'a>> {
        let operand = self.operation.operand(index);
        let operand = operand.map_err(|cause| error!("{cause}"))?;
        // SAFETY: the value lives as long as the module.
        Ok(unsafe { Value::from_raw(operand.to_raw()) })
    }

    /// Inserts an op and returns its result, if it has one.
    fn insert(&self, new: Operation<'c>) -> Option<Value<'c, 'a>> {
        let block = self.operation.block()?;
        // Not `result(0)`, whose error prints the op, and for that verifies the whole module.
        let result = (block.insert_operation_before(self.operation, new).results()).next()?;
        // SAFETY: the value lives as long as the module.
        Some(unsafe { Value::from_raw(result.to_raw()) })
    }

    fn require(&self, condition: Value<'c, 'a>, status: i32) -> Option<()> {
        let (context, location) = (self.instance.context(), self.operation.location());
        let status = IntegerAttribute::new(IntegerType::new(context, 32).into(), status.into());
        let status = self.insert(arith::constant(context, status.into(), location))?;
        let callee = FlatSymbolRefAttribute::new(context, "opsmith_require");
        let arguments = [self.frame, condition, status];
        self.insert(func::call(context, callee, &arguments, &[], location));
        Some(())
    }

    /// MLIR would lower the op to `exp(x) - 1`, which loses all accuracy near zero.
    fn call_expm1(&self) -> Result<()> {
        let (context, operand) = (self.instance.context(), self.operand(0)?);
        let callee = match operand.r#type().to_string().as_str() {
            "f32" => FlatSymbolRefAttribute::new(context, "expm1f"),
            "f64" => FlatSymbolRefAttribute::new(context, "expm1"),
            other => return Err(error!("math.expm1 on {other} is not supported")),
        };
        let call = func::call(
            context,
            callee,
            &[operand],
            &[operand.r#type()],
            self.operation.location(),
        );
        if let (Ok(old), Some(new)) = (self.operation.result(0), self.insert(call)) {
            // SAFETY: both values are live, and have the same type.
            unsafe { mlir_sys::mlirValueReplaceAllUsesOfWith(old.to_raw(), new.to_raw()) };
            drop(detach(self.operation));
        }
        Ok(())
    }

    /// Rules out dynamic sizes that are negative, or whose product would wrap around.
    fn require_size(&self) -> Result<()> {
        let (context, location) = (self.instance.context(), self.operation.location());
        let (whole, float) = (IntegerType::new(context, 64).into(), Type::float64(context));
        let number = |value| {
            let value = FloatAttribute::new(context, float, value).into();
            self.insert(arith::constant(context, value, location))
        };
        let build = || {
            let ty = MemRefType::try_from(self.operation.result(0).ok()?.r#type()).ok()?;
            let fixed = (0..ty.rank()).filter_map(|axis| match ty.dim_size(axis) {
                Ok(DimSize::Static(size)) => Some(size as f64),
                _ => None,
            });
            let mut count = number(fixed.product())?;
            for index in 0..self.operation.operand_count() {
                let size = self.insert(arith::index_cast(
                    self.operand(index).ok()?,
                    whole,
                    location,
                ))?;
                let size = self.insert(arith::uitofp(size, float, location))?;
                count = self.insert(arith::mulf(count, size, location))?;
            }
            let (less, limit) = (arith::CmpfPredicate::Olt, number(2f64.powi(56))?);
            let fits = self.insert(arith::cmpf(context, less, count, limit, location))?;
            self.require(fits, Messages::OUT_OF_MEMORY)
        };
        build().ok_or_else(|| error!("internal error: cannot check an allocation"))
    }

    /// Rules out the operands on which the processor traps: a zero divisor, and `MIN / -1`.
    fn require_divisor(&self, signed: bool, status: i32) -> Result<()> {
        let (context, location) = (self.instance.context(), self.operation.location());
        let (dividend, divisor) = (self.operand(0)?, self.operand(1)?);
        let number = divisor.r#type();
        let bits = match IntegerType::try_from(number) {
            Ok(integer) if integer.width() <= 64 => integer.width(),
            _ if number.to_string() == "index" => 64,
            _ => return Err(error!("division of {number} values is not supported")),
        };
        let differs = |value, from: i64| {
            let from = IntegerAttribute::new(number, from).into();
            let from = self.insert(arith::constant(context, from, location))?;
            let predicate = arith::CmpiPredicate::Ne;
            self.insert(arith::cmpi(context, predicate, value, from, location))
        };
        let build = || {
            let mut is_safe = differs(divisor, 0)?;
            if signed {
                let lowest = i64::MIN >> (64 - bits.max(1));
                let fits = arith::ori(differs(dividend, lowest)?, differs(divisor, -1)?, location);
                is_safe = self.insert(arith::andi(is_safe, self.insert(fits)?, location))?;
            }
            self.require(is_safe, status)
        };
        build().ok_or_else(|| error!("internal error: cannot check a division"))
    }
}

/// Sends `malloc` and `free` through the frame, so that a call that ends early leaks nothing.
fn track_allocations<'c>(instance: &'c Instance, module: &Module<'c>) -> Result<()> {
    let context = instance.context();
    let (frame, operations) = contents(module)?;
    for call in operations {
        if !has_name(call, "llvm.call") {
            continue;
        }
        let callee = call.attribute("callee").map(|callee| callee.to_string());
        let replacement = match (callee.as_deref(), call.operand(0)) {
            (Ok("@free"), _) => "opsmith_release",
            (Ok("@malloc"), Ok(bytes)) => {
                editable(call).set_operands(&[frame, bytes]);
                let segments = DenseI32ArrayAttribute::new(context, &[2, 0]);
                editable(call).set_attribute("operandSegmentSizes", segments.into());
                "opsmith_allocate"
            }
            _ => continue,
        };
        let replacement = FlatSymbolRefAttribute::new(context, replacement);
        editable(call).set_attribute("callee", replacement.into());
    }
    Ok(())
}
