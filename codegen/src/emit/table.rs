//! `table.rs`: each op's schema and traits, which are also the verifier's data.
//!
//! Rows are shared and refer to one another by position, which keeps the file quick to compile.

use super::Rows;
use crate::model::Model;
use crate::schema::{Argument, Literal, Type, TypeKind};

pub(crate) fn emit(model: &Model) -> String {
    let [
        mut ops,
        mut values,
        mut lists,
        mut flags,
        mut tags,
        mut torch_mlir,
        mut hidden_writes,
        mut conditions,
        mut causes,
    ]: [Rows; 9] = Default::default();
    for (id, op) in model.registry.ops.iter().enumerate() {
        let mut list = |arguments: &[Argument]| {
            let positions: Vec<_> = arguments
                .iter()
                .map(|argument| values.share(argument_row(argument)))
                .collect();
            lists.share(format!("&{positions:?}"))
        };
        let (arguments, returns) = (list(&op.schema.arguments), list(&op.schema.returns));
        let traits = &model.traits[id];
        let mut set: Vec<_> = traits.flags().collect();
        set.extend(op.schema.varargs.then_some("VARARGS"));
        set.extend(op.schema.varreturns.then_some("VARRETURNS"));
        set.extend(
            model.overrides[id]
                .iter()
                .any(|it| it.autocast)
                .then_some("AUTOCAST"),
        );
        let set = flags.share(if set.is_empty() {
            "0".into()
        } else {
            set.join(" | ")
        });
        let tags = tags.share(format!("&{:?}", op.tags));
        ops.push(format!(
            "Row({:?}, {arguments}, {returns}, {set}, {tags}, {:?})",
            op.name, op.text
        ));

        if let Some(known) = model.torch_mlir.get(&op.name) {
            torch_mlir.push(format!(
                "({id}, TorchMlirOp {{ def: {:?}, operands: {}, results: {}, lowered: {} }})",
                known.def, known.operands, known.results, known.lowered
            ));
        }
        let overrides = || model.overrides[id].iter();
        if let Some(condition) = overrides().find_map(|exception| exception.aliases_if) {
            conditions.push(format!("({id}, AliasCondition::{condition:?})"));
        }
        if let Some((arguments, when)) = &traits.hidden_writes {
            let per_instance = overrides().any(|exception| exception.per_instance);
            hidden_writes.push(format!(
                "({id}, HiddenWrites {{ arguments: &{arguments:?}, when: {when:?}, per_instance: {per_instance} }})"
            ));
        }
        if !model.overrides[id].is_empty() {
            let all: Vec<_> = model.overrides[id]
                .iter()
                .map(|exception| exception.cause.trim())
                .collect();
            causes.push(format!("({id}, {:?})", all.join(" ")));
        }
    }
    [
        super::HEADER.into(),
        format!(
            "pub(super) const PYTORCH_VERSION: &str = {:?};\n",
            model.registry.pytorch
        ),
        ops.to_static("OPS", "Row"),
        values.to_static("ARGUMENTS", "Argument"),
        lists.to_static("ARGUMENT_LISTS", "&[u16]"),
        flags.to_static("FLAGS", "u16"),
        tags.to_static("TAGS", "&[&str]"),
        torch_mlir.to_static("TORCH_MLIR", "(u16, TorchMlirOp)"),
        hidden_writes.to_static("HIDDEN_WRITES", "(u16, HiddenWrites)"),
        conditions.to_static("ALIAS_CONDITIONS", "(u16, AliasCondition)"),
        causes.to_static("OVERRIDE_CAUSES", "(u16, &str)"),
    ]
    .concat()
}

fn argument_row(argument: &Argument) -> String {
    let ty = &argument.ty;
    let mut row = format!(
        "Argument {{ name: {:?}, ty: {}",
        argument.name,
        type_expression(ty)
    );
    if let Some(default) = argument
        .default
        .as_ref()
        .and_then(|default| literal_expression(default, ty))
    {
        row += &format!(", default: Some({default})");
    }
    if let Some(length) = ty.fixed_length() {
        row += &format!(", length: Some({length})");
    }
    if let Some(alias) = ty.any_alias() {
        row += &format!(", alias: Some({:?})", alias.set);
    }
    for (set, field) in [
        (argument.is_written(), "write"),
        (argument.keyword_only, "keyword_only"),
        (ty.innermost().starts_with("Sym"), "symbolic"),
    ] {
        if set {
            row += &format!(", {field}: true");
        }
    }
    row + ", ..PLAIN }"
}

fn type_expression(ty: &Type) -> String {
    match &ty.kind {
        TypeKind::Optional(inner) => format!("Type::Optional(&{})", type_expression(inner)),
        TypeKind::List(inner, _) => format!("Type::List(&{})", type_expression(inner)),
        TypeKind::Tuple(types) => {
            let types: Vec<_> = types.iter().map(type_expression).collect();
            format!("Type::Tuple(&[{}])", types.join(", "))
        }
        TypeKind::Generic(name, types) if name == "Dict" && types.len() == 2 => {
            format!(
                "Type::Dict(&{}, &{})",
                type_expression(&types[0]),
                type_expression(&types[1])
            )
        }
        TypeKind::Generic(..) | TypeKind::Named(_) => match ty.plain().as_str() {
            name @ ("Tensor" | "Scalar" | "ScalarType" | "Layout" | "MemoryFormat" | "Device"
            | "Generator" | "Any") => format!("Type::{name}"),
            "int" => "Type::Int".into(),
            "float" => "Type::Float".into(),
            "bool" => "Type::Bool".into(),
            "str" => "Type::Str".into(),
            "complex" => "Type::Complex".into(),
            "NoneType" => "Type::None".into(),
            name @ ("t" | "t1" | "t2" | "tVal") => format!("Type::Variable({name:?})"),
            name => format!("Type::Other({name:?})"),
        },
    }
}

/// The default in its argument's type. A list of anything but integers has no such form, so calls
/// must pass that argument.
pub(crate) fn literal_expression(literal: &Literal, ty: &Type) -> Option<String> {
    Some(match (literal, ty.fixed_length()) {
        (Literal::None, _) => "Literal::None".into(),
        (Literal::Bool(value), _) => format!("Literal::Bool({value})"),
        (Literal::Int(value), Some(length)) => format!("Literal::Ints(&[{value}; {length}])"),
        (Literal::Int(value), None) if ty.innermost() == "float" => float_literal(*value as f64),
        (Literal::Int(value), None) => format!("Literal::Int({value})"),
        (Literal::Float(value, _), _) => float_literal(*value),
        (Literal::Str(value) | Literal::Word(value), _) => format!("Literal::Str({value:?})"),
        (Literal::List(items), _) => {
            let int = |item: &Literal| {
                if let Literal::Int(value) = item {
                    Some(*value)
                } else {
                    None
                }
            };
            format!(
                "Literal::Ints(&{:?})",
                items.iter().map(int).collect::<Option<Vec<_>>>()?
            )
        }
    })
}

pub(crate) fn float_literal(value: f64) -> String {
    match value.is_finite() {
        true => format!("Literal::Float({value:?})"),
        false => format!("Literal::Float(f64::from_bits({:#x}))", value.to_bits()),
    }
}
