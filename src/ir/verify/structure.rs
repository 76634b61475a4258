//! The rules of the structural ops: first each one's parts, then how its types must agree.

use opsmith_runtime::Result;

use super::schema::{Fit, fit};
use super::{Verifier, is_subtype};
use crate::ir::syntax::{self, Piece};
use crate::ir::{Attribute, Block, Op, Structural, TensorKind, Type};
use crate::ops;

/// What an operand or result must be.
#[derive(Clone, Copy)]
enum Want {
    Of(ops::Type),
    Tensor(TensorKind),
    List,
    Tuple,
    Dict,
    Object,
    /// Any type at all, torch's or not.
    Anything,
    /// Any number of further values.
    More,
}

impl Want {
    /// `None` if `ty` will do; else what was expected.
    fn miss(self, ty: &Type) -> Option<String> {
        let (will_do, expected) = match self {
            Self::Of(expected) => {
                return (fit(ty, expected) != Fit::Exact).then(|| expected.to_string());
            }
            Self::Tensor(kind) => {
                return (!ty.is_tensor(kind)).then(|| Type::unknown_tensor(kind).to_string());
            }
            Self::List => (matches!(ty, Type::List(_)), "a list"),
            Self::Tuple => (matches!(ty, Type::Tuple(_)), "a tuple"),
            Self::Dict => (matches!(ty, Type::Dict(..)), "a dict"),
            Self::Object => (matches!(ty, Type::Object(_)), "!torch.nn.Module"),
            Self::Anything | Self::More => (true, ""),
        };
        (!will_do).then(|| expected.into())
    }
}

/// An op's operands and results.
fn signature(structural: Structural) -> (&'static [Want], &'static [Want]) {
    use Structural as S;
    use Want::{Anything, Dict, List, More, Object, Of, Tuple};
    const ANY: Want = Of(ops::Type::Any);
    const BOOL: Want = Of(ops::Type::Bool);
    const INT: Want = Of(ops::Type::Int);
    const FLOAT: Want = Of(ops::Type::Float);
    const NONE: Want = Of(ops::Type::None);
    const TENSOR: Want = Of(ops::Type::Tensor);
    const VALUE: Want = Want::Tensor(TensorKind::Value);
    const MUTABLE: Want = Want::Tensor(TensorKind::Mutable);
    match structural {
        S::Module
        | S::Func
        | S::ClassType
        | S::ClassTypeTerminator
        | S::Attr
        | S::Method
        | S::NnModuleTerminator
        | S::GlobalSlot
        | S::ModuleInitializer => (&[], &[]),
        S::UnrealizedCast | S::Call => (&[More], &[More]),
        S::Return
        | S::IfYield
        | S::InitializeGlobalSlots
        | S::OperatorTerminator
        | S::ShapeYield
        | S::ShapeYieldShapes
        | S::DtypeYield
        | S::DtypeYieldDtypes => (&[More], &[]),
        S::CallIndirect => (&[Anything, More], &[More]),
        S::FuncConstant => (&[], &[Anything]),
        S::ConstantNone => (&[], &[NONE]),
        S::ConstantInt | S::SymbolicInt => (&[], &[INT]),
        S::ConstantFloat => (&[], &[FLOAT]),
        S::ConstantNumber => (&[], &[Of(ops::Type::Scalar)]),
        S::ConstantBool => (&[], &[BOOL]),
        S::ConstantStr => (&[], &[Of(ops::Type::Str)]),
        S::ConstantDevice => (&[], &[Of(ops::Type::Device)]),
        S::TensorLiteral => (&[], &[MUTABLE]),
        S::ValueTensorLiteral => (&[], &[VALUE]),
        S::ListConstruct => (&[More], &[List]),
        S::ListUnpack => (&[List], &[More]),
        S::TupleConstruct => (&[More], &[Tuple]),
        S::TupleUnpack => (&[Tuple], &[More]),
        S::DictConstruct => (&[More], &[Dict]),
        S::If => (&[BOOL], &[More]),
        S::Loop => (&[INT, BOOL, More], &[More]),
        S::LoopCondition => (&[BOOL, More], &[]),
        S::RuntimeAssert => (&[BOOL], &[]),
        S::Derefine => (&[ANY], &[ANY]),
        S::StaticInfoCast => (&[TENSOR], &[TENSOR]),
        S::CopyToTensor => (&[VALUE], &[MUTABLE]),
        S::CopyToValueTensor => (&[MUTABLE], &[VALUE]),
        S::Overwrite => (&[VALUE, MUTABLE], &[]),
        S::BindSymbolicShape => (&[TENSOR, More], &[]),
        S::NnModule | S::CreateObject => (&[], &[Object]),
        S::Slot | S::Store | S::GlobalSlotSet | S::GlobalSlotInit => (&[ANY], &[]),
        S::GetAttr => (&[Object], &[ANY]),
        S::SetAttr => (&[Object, ANY], &[]),
        S::CallMethod => (&[Object, More], &[ANY]),
        S::GlobalSlotGet | S::Load => (&[], &[ANY]),
        S::Enter => (&[ANY], &[NONE]),
        S::Exit => (&[ANY], &[TENSOR]),
        S::LinearParamsCreate => (&[TENSOR, More], &[ANY]),
        S::PerTensorAffineCreate => (&[TENSOR, FLOAT, INT], &[TENSOR]),
        S::PromoteDtypes => (&[List, List], &[INT]),
        S::ShapeCalculate | S::DtypeCalculate => (&[], &[More]),
    }
}

/// The op that ends each of an op's regions, which have one block each.
fn terminators(structural: Structural) -> &'static [Structural] {
    use Structural as S;
    match structural {
        S::If => &[S::IfYield, S::IfYield],
        S::Loop => &[S::LoopCondition],
        S::ClassType => &[S::ClassTypeTerminator],
        S::NnModule => &[S::NnModuleTerminator],
        S::ModuleInitializer => &[S::InitializeGlobalSlots],
        S::ShapeCalculate => &[S::ShapeYield, S::ShapeYieldShapes],
        S::DtypeCalculate => &[S::DtypeYield, S::DtypeYieldDtypes],
        _ => &[],
    }
}

/// The op that this one must stand directly inside, and whether it must come last there.
fn home(structural: Structural) -> Option<(Structural, bool)> {
    use Structural as S;
    let owners = [
        S::If,
        S::Loop,
        S::ClassType,
        S::NnModule,
        S::ModuleInitializer,
        S::ShapeCalculate,
        S::DtypeCalculate,
    ];
    match structural {
        S::Return => Some((S::Func, true)),
        S::Slot => Some((S::NnModule, false)),
        S::Attr | S::Method => Some((S::ClassType, false)),
        S::Func | S::ClassType | S::GlobalSlot | S::ModuleInitializer => Some((S::Module, false)),
        _ => Some((
            owners
                .into_iter()
                .find(|&owner| terminators(owner).contains(&structural))?,
            true,
        )),
    }
}

/// What the attribute `name` of an op must be, and whether `found` is that.
fn attribute_rule(
    structural: Structural,
    name: &str,
    found: Option<&Attribute>,
) -> (&'static str, bool) {
    use {Attribute as A, Structural as S};
    match (structural, name) {
        (S::ConstantInt, _) | (_, "min_val" | "max_val") => {
            ("an integer", matches!(found, Some(A::Int(..))))
        }
        (S::ConstantFloat, _) => ("a float", matches!(found, Some(A::Float(..)))),
        (S::ConstantNumber, _) => ("a number", matches!(found, Some(A::Int(..) | A::Float(..)))),
        (S::ConstantBool, _) => ("a bool", matches!(found, Some(A::Bool(_)))),
        (S::TensorLiteral | S::ValueTensorLiteral, _) => {
            ("dense data", matches!(found, Some(A::Elements(_))))
        }
        (S::BindSymbolicShape, _) => (
            "an affine map",
            matches!(found, Some(A::Other(text)) if text.starts_with("affine_map")),
        ),
        (S::InitializeGlobalSlots, _) => ("a list", matches!(found, Some(A::Array(_)))),
        (S::FuncConstant, _) | (_, "callee" | "function" | "slot") => {
            ("a symbol", matches!(found, Some(A::Symbol(_))))
        }
        (_, "type" | "typeBound") => ("a type", matches!(found, Some(A::Type(_)))),
        _ => ("a string", matches!(found, Some(A::String(_)))),
    }
}

impl Verifier<'_> {
    pub(super) fn structural(&self, op: Op, structural: Structural) -> Result<()> {
        self.parts(op, structural)?;
        self.agreement(op, structural)
    }

    /// Checks the counts and kinds that all other code relies on.
    pub(super) fn parts(&self, op: Op, structural: Structural) -> Result<()> {
        let module = self.module;
        let fail = |message: String| Err(module.error(op, message));
        let (operands, results) = signature(structural);
        for (what, values, wants) in [
            ("operand", module.operands(op), operands),
            ("result", module.results(op), results),
        ] {
            let open = matches!(wants.last(), Some(Want::More));
            let (found, expected) = (values.len(), wants.len() - usize::from(open));
            if found < expected || (found > expected && !open) {
                return fail(format!("found {found} {what}(s), expected {expected}"));
            }
            for (index, (&value, want)) in values.iter().zip(wants).enumerate() {
                if let Some(expected) = want.miss(module.ty(value)) {
                    return fail(format!(
                        "{what} {index}: found {}, expected {expected}",
                        module.ty(value)
                    ));
                }
            }
        }

        let template = match structural {
            Structural::Func => "<@sym_name>",
            Structural::ConstantNumber => "<=value>",
            _ => syntax::structural_template(structural).unwrap_or_default(),
        };
        let required = syntax::pieces(template)
            .filter(|piece| !matches!(piece, Piece::Private | Piece::Visibility));
        for name in required.filter_map(Piece::attribute) {
            if let (expected, false) = attribute_rule(structural, name, module.attribute(op, name))
            {
                return fail(format!("the attribute `{name}` must be {expected}"));
            }
        }

        if let Some((owner, is_last)) = home(structural) {
            if !module
                .parent_op(op)
                .is_some_and(|parent| module.is(parent, owner))
            {
                return fail(format!("must stand directly inside a {}", owner.name()));
            }
            if is_last && module.next(op).is_some() {
                return fail("must be the last op of its block".into());
            }
        }
        self.regions(op, structural)
    }

    fn regions(&self, op: Op, structural: Structural) -> Result<()> {
        let module = self.module;
        let fail = |message: String| Err(module.error(op, message));
        let (regions, ends) = (module.regions(op), terminators(structural));
        let is_container = matches!(structural, Structural::Module | Structural::Func);
        let expected = ends.len() + usize::from(is_container);
        if regions.len() != expected {
            return fail(format!(
                "found {} region(s), expected {expected}",
                regions.len()
            ));
        }
        for (index, blocks) in regions
            .iter()
            .enumerate()
            .filter(|_| structural != Structural::Func)
        {
            let &[block] = blocks.as_slice() else {
                return fail(format!(
                    "found {} blocks in a region, expected 1",
                    blocks.len()
                ));
            };
            if structural != Structural::Loop {
                self.same_types(op, "the block's arguments", module.arguments(block), &[])?;
            }
            if let Some(&end) = ends.get(index)
                && !module
                    .terminator(block)
                    .is_some_and(|last| module.is(last, end))
            {
                return fail(format!("region {index} must end in {}", end.name()));
            }
        }
        Ok(())
    }

    /// Checks the operands of the op that ends `block`, from `skip` on.
    fn yields(&self, block: Block, skip: usize, expected: &[Type]) -> Result<()> {
        let Some(last) = self.module.terminator(block) else {
            return Ok(());
        };
        let values = self.module.operands(last).get(skip..).unwrap_or_default();
        self.same_types(last, "what it passes on", values, expected)
    }

    fn agreement(&self, op: Op, structural: Structural) -> Result<()> {
        use Structural as S;
        let module = self.module;
        let (operands, results) = (module.operands(op), module.results(op));
        let (operand, result) = (
            |index: usize| module.ty(operands[index]),
            || module.ty(results[0]),
        );
        let within = |found: &Type, bound: &Type| self.within(op, found, bound);
        match structural {
            S::Func => self.function(op),
            S::Call | S::CallIndirect | S::FuncConstant => self.call(op, structural),
            S::If | S::ShapeCalculate | S::DtypeCalculate => {
                let count = if structural == S::If { 2 } else { 1 };
                (0..count).try_for_each(|region| {
                    self.yields(module.body(op, region), 0, &module.types(results))
                })
            }
            S::Loop => {
                let (body, carried) = (module.body(op, 0), module.types(results));
                self.same_types(op, "the initial values", &operands[2..], &carried)?;
                let arguments = [&[Type::Int], carried.as_slice()].concat();
                self.same_types(
                    op,
                    "the block's arguments",
                    module.arguments(body),
                    &arguments,
                )?;
                self.yields(body, 1, &carried)
            }
            S::TensorLiteral | S::ValueTensorLiteral => match module.literal(results[0]) {
                Some(data)
                    if result()
                        .as_tensor()
                        .is_some_and(|ty| !ty.is_compatible(&data.ty)) =>
                {
                    Err(module.error(
                        op,
                        format_args!("the data is a {}, but the result a {}", data.ty, result()),
                    ))
                }
                _ => Ok(()),
            },
            S::Derefine => within(operand(0), result()),
            S::StaticInfoCast => match operand(0).as_tensor().zip(result().as_tensor()) {
                Some((from, to)) if !from.is_compatible(to) => {
                    Err(module.error(op, format_args!("no tensor is both a {from} and a {to}")))
                }
                _ => Ok(()),
            },
            S::CopyToTensor | S::CopyToValueTensor | S::Overwrite => {
                let (what, other) = if structural == S::Overwrite {
                    ("the destination", &operands[1..])
                } else {
                    ("the result", results)
                };
                let kind = if structural == S::CopyToValueTensor {
                    TensorKind::Value
                } else {
                    TensorKind::Mutable
                };
                self.same_types(
                    op,
                    what,
                    other,
                    &[operand(0).map_tensors(&|tensor| tensor.with_kind(kind))],
                )
            }
            S::ListConstruct | S::TupleConstruct | S::DictConstruct => {
                let count = operands.len();
                let bounds: Vec<&Type> = match result() {
                    Type::List(item) => vec![item; count],
                    Type::Dict(key, value) => {
                        [vec![&**key; count / 2], vec![value; count / 2]].concat()
                    }
                    Type::Tuple(items) => items.iter().collect(),
                    _ => Vec::new(),
                };
                if bounds.len() != count {
                    return Err(module.error(
                        op,
                        format_args!("found {count} operand(s), expected {}", bounds.len()),
                    ));
                }
                (0..count).try_for_each(|index| within(operand(index), bounds[index]))
            }
            S::TupleUnpack => match operand(0) {
                Type::Tuple(items) if items.len() != results.len() => Err(module.error(
                    op,
                    format_args!(
                        "found {} result(s), expected {}",
                        results.len(),
                        items.len()
                    ),
                )),
                _ => Ok(()),
            },
            S::ClassType => self.class(op),
            S::NnModule => self.object(op),
            S::Method => self.method(op),
            _ => Ok(()),
        }
    }

    pub(super) fn within(&self, op: Op, found: &Type, bound: &Type) -> Result<()> {
        match is_subtype(found, bound) {
            true => Ok(()),
            false => Err(self.module.error(
                op,
                format_args!("found {found}, expected {bound} or a subtype"),
            )),
        }
    }

    fn function(&self, op: Op) -> Result<()> {
        let module = self.module;
        for &block in &module.regions(op)[0] {
            // Another dialect's op may be a terminator for all we know.
            let ends = |last| {
                module.is(last, Structural::Return)
                    || matches!(module.kind(last), crate::ir::OpKind::Other(_))
            };
            if !module.terminator(block).is_some_and(ends) {
                return Err(module.error(op, "the body must end in `return`"));
            }
        }
        for name in ["arg_attrs", "res_attrs"] {
            let is_sound = |all: &[Attribute]| all.iter().all(|one| one.as_dictionary().is_some());
            if module
                .attribute(op, name)
                .is_some_and(|all| !all.as_array().is_some_and(is_sound))
            {
                return Err(
                    module.error(op, format_args!("`{name}` must be a list of dictionaries"))
                );
            }
        }
        for (index, ty) in module.function_type(op).0.iter().enumerate() {
            let bound = module
                .argument_attributes(op, index)
                .and_then(|all| all.get("torch.type_bound"));
            let is_tensor = |ty: &Type| fit(ty, ops::Type::Tensor) == Fit::Exact;
            if bound.is_some_and(|bound| !is_tensor(ty) || !bound.as_type().is_some_and(is_tensor))
            {
                let message = format_args!(
                    "argument {index} and its `torch.type_bound` must both be tensor types"
                );
                return Err(module.error(op, message));
            }
        }
        Ok(())
    }

    fn call(&self, op: Op, structural: Structural) -> Result<()> {
        let module = self.module;
        let (mut operands, results) = (module.operands(op), module.results(op));
        let (inputs, outputs) = match structural {
            Structural::CallIndirect => match module.ty(operands[0]) {
                Type::Function(inputs, outputs) => {
                    operands = &operands[1..];
                    (inputs.clone(), outputs.clone())
                }
                other => {
                    return Err(
                        module.error(op, format_args!("found {other}, expected a function"))
                    );
                }
            },
            _ => {
                let attribute = if structural == Structural::Call {
                    "callee"
                } else {
                    "value"
                };
                let name = module.text_attribute(op, attribute).unwrap_or_default();
                module.function_type(self.symbol(op, name, Structural::Func)?)
            }
        };
        if structural == Structural::FuncConstant {
            return self.same_types(
                op,
                "the result",
                results,
                &[Type::Function(inputs, outputs)],
            );
        }
        self.same_types(op, "the arguments", operands, &inputs)?;
        self.same_types(op, "the results", results, &outputs)
    }
}
