//! The Rust type of each schema type in an entry. `src/loops/vocabulary/binding.rs` has the table.

use crate::schema::{Schema, Type, TypeKind};

/// The type of an argument; under `runtime` its value may be unknown until the model runs.
pub(crate) fn rust_type(ty: &Type, runtime: bool) -> String {
    match &ty.kind {
        TypeKind::Optional(inner) => format!("Option<{}>", rust_type(inner, runtime)),
        TypeKind::List(inner, _) => match rust_type(inner, runtime).as_str() {
            "SymInt" => "Dims".into(),
            item => format!("Vec<{item}>"),
        },
        TypeKind::Named(name) => match (name.as_str(), runtime) {
            ("Tensor", _) => "Tensor",
            ("Scalar" | "SymFloat" | "SymBool", _) | ("float" | "bool", true) => "Element",
            ("SymInt", _) | ("int", true) => "SymInt",
            ("int" | "Layout" | "MemoryFormat", _) => "i64",
            ("float", _) => "f64",
            ("bool", _) => "bool",
            ("ScalarType", _) => "DType",
            ("str" | "Device", _) => "String",
            _ => "Value",
        }
        .into(),
        TypeKind::Generic(..) | TypeKind::Tuple(_) => "Value".into(),
    }
}

/// The type of all of an op's results together.
pub(crate) fn result_type(schema: &Schema) -> String {
    let types: Vec<_> = schema
        .returns
        .iter()
        .map(|result| rust_type(&result.ty, true))
        .collect();
    match types.as_slice() {
        [only] if only.starts_with("Option<") => "Value".into(),
        [only] => only.clone(),
        _ => format!("({})", types.join(", ")),
    }
}
