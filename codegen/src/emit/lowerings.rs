//! `entries/*.rs`: one file for each YAML file, with one function for each of its ops.

use crate::binding::{result_type, rust_type};
use crate::entries::code::Code;
use crate::entries::{Entry, Meaning};
use crate::model::Model;
use crate::names::{camel_case, rust_name};
use crate::schema::Schema;

/// Prefixed, so that it hides no word of the vocabulary.
pub(super) fn function_name(model: &Model, id: usize) -> String {
    format!(
        "lower_{}_{}",
        model.registry.ops[id].schema.namespace, model.identifiers[id]
    )
}

/// The function for op `id`, whose entry is in the file `shown`.
pub(crate) fn function(model: &Model, id: usize, entry: &Entry, shown: &str) -> String {
    let op = &model.registry.ops[id];
    let marker = format!("// {shown}:{}: {}", entry.line, op.name);
    let pasted = |code: &Code| code.with_markers(shown, &op.name);
    let (result, body) = match &entry.meaning {
        Meaning::SameAs(other) => (
            "Vec<Value>".into(),
            format!("    crate::ops::call(super::OpId({other}), operands_)\n"),
        ),
        Meaning::Body(code) | Meaning::View(code) => (
            result_type(&op.schema),
            bindings(&op.schema, entry, code) + &pasted(code),
        ),
        Meaning::Pointwise {
            code,
            dtype,
            promote,
        } => {
            let body = pointwise_frame(&op.schema, code, dtype, promote, &marker);
            let code_lines: String = pasted(code)
                .split_inclusive('\n')
                .map(|line| {
                    if line.contains(" // ") {
                        format!("    {line}")
                    } else {
                        line.into()
                    }
                })
                .collect();
            (
                "Tensor".into(),
                bindings(&op.schema, entry, code) + &body + &code_lines + "    })()))\n",
            )
        }
    };
    format!(
        "\n// {}\npub(super) fn {}(operands_: &[Value]) -> {result} {{ {marker}\n{body}}}\n",
        op.text,
        function_name(model, id)
    )
}

/// Binds the arguments that the code names. Those under `ignores` may hold anything.
fn bindings(schema: &Schema, entry: &Entry, code: &Code) -> String {
    let named = schema
        .arguments
        .iter()
        .enumerate()
        .filter(|(_, argument)| code.mentions(&argument.name));
    named
        .map(|(index, argument)| {
            let ty = rust_type(&argument.ty, entry.runtime.contains(&index));
            format!(
                "    let {}: {ty} = FromValue::bind(&operands_[{index}], {:?});\n",
                rust_name(&argument.name),
                argument.name
            )
        })
        .collect()
}

/// Opens the closure in which each tensor and `Scalar` is one element.
fn pointwise_frame(
    schema: &Schema,
    code: &Code,
    dtype: &str,
    promote: &[usize],
    marker: &str,
) -> String {
    let is_tensor = |index: &usize| schema.arguments[*index].ty.innermost() == "Tensor";
    let others: Vec<_> = (0..schema.arguments.len())
        .filter(|index| is_tensor(index) && !promote.contains(index))
        .collect();
    let operands = |indices: &[usize]| {
        indices
            .iter()
            .map(|index| format!("operands_[{index}].clone()"))
            .collect::<Vec<_>>()
            .join(", ")
    };

    let mut text = format!(
        "    let rule_ = Promotion::{}; {marker}\n",
        camel_case(dtype)
    );
    text += &format!(
        "    Pointwise::map(rule_, &[{}], &[{}], |point_| Into::<Element>::into((|| {{\n",
        operands(promote),
        operands(&others)
    );
    if code.mentions("common") {
        text += "        let common = point_.common();\n";
    }
    for (index, argument) in schema.arguments.iter().enumerate() {
        let method = match argument.ty.innermost() {
            _ if !code.mentions(&argument.name) => continue,
            "Tensor" if promote.contains(&index) => "promoted",
            "Tensor" => "own",
            "Scalar" => "number",
            _ => continue,
        };
        let name = rust_name(&argument.name);
        text += &match argument.ty.plain().ends_with('?') {
            true => format!("        let {name} = {name}.map(|value| point_.{method}(value));\n"),
            false => format!("        let {name} = point_.{method}({name});\n"),
        };
    }
    text
}
