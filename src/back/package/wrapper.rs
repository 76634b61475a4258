//! The typed Rust module around a compiled library.

use opsmith_runtime::abi::dlpack;
use opsmith_runtime::{Encoding, Entry, Signature, TensorSpec};
use rustc_hash::FxHashSet;

/// The words that cannot name a field, in any edition.
const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else \
    enum extern false final fn for gen if impl in let loop macro match mod move mut override priv \
    pub ref return self static struct super trait true try type typeof unsafe unsized use virtual \
    where while yield";

/// A distinct snake-case identifier for each of the model's own names, as close to it as can be.
fn identifiers<'a>(
    names: impl Iterator<Item = &'a str>,
    kind: &str,
    mut taken: FxHashSet<String>,
) -> Vec<String> {
    let identifier = |(position, own): (usize, &str)| {
        let words = own.split(|c: char| !c.is_ascii_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let mut name = words.join("_").to_ascii_lowercase();
        if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            name = format!("{kind}_{position}");
        }
        if KEYWORDS.split(' ').any(|keyword| keyword == name) {
            name.push('_');
        }
        while !taken.insert(name.clone()) {
            name = format!("{}_{position}", name.trim_end_matches('_'));
        }
        name
    };
    names.enumerate().map(identifier).collect()
}

/// The element and dimension arguments of an ndarray type.
fn array_arguments(spec: &TensorSpec) -> String {
    let element = match spec.dtype.encoding() {
        Encoding::Bool => "bool".to_owned(),
        Encoding::F8(_) => "u8".to_owned(),
        Encoding::F16 => "::half::f16".to_owned(),
        Encoding::BF16 => "::half::bf16".to_owned(),
        Encoding::F32 | Encoding::F64 => format!("f{}", spec.dtype.bits()),
        Encoding::Complex => format!("::num_complex::Complex{}", spec.dtype.part().bits()),
        Encoding::Signed => format!("i{}", spec.dtype.bits()),
        Encoding::Unsigned => format!("u{}", spec.dtype.bits()),
    };
    match spec.shape.len() {
        rank @ ..=6 => format!("{element}, ::ndarray::Ix{rank}"),
        _ => format!("{element}, ::ndarray::IxDyn"),
    }
}

/// A field under its description, which is a string literal and so can hold any name.
fn declaration(spec: &TensorSpec, name: &str, ty: &str) -> String {
    let description = format!("`{}`", spec.to_string().replace('`', "'"));
    format!("    #[doc = {description:?}]\n    pub {name}: ::ndarray::{ty},\n")
}

/// The source of a module that calls the library whose symbols start with `name`.
pub(crate) fn wrapper(name: &str, entries: &[Entry]) -> String {
    let first = &entries[0].signature;
    let mut text = include_str!("wrapper.rs.in")
        .replace("$ELIDED", &lifetime(first).replace('a', "_"))
        .replace("$NAME", name);
    text += &format!("\n{}", entry(0, first));
    let names = entries.iter().map(|entry| entry.name.as_str());
    let modules = identifiers(names, "entry", ["glue".to_owned()].into_iter().collect());
    for (number, module) in modules.iter().enumerate().filter(|_| entries.len() > 1) {
        let description = format!(
            "The entry `{}`.",
            entries[number]
                .name
                .escape_debug()
                .to_string()
                .replace('`', "'")
        );
        let items = match number {
            0 => "#[allow(unused_imports)]\npub use super::{Inputs, Outputs, run, run_into};\n"
                .to_owned(),
            _ => format!(
                "use super::{{Error, Session, glue}};\n\n{}",
                entry(number, &entries[number].signature)
            ),
        };
        text += &format!("\n#[doc = {description:?}]\npub mod {module} {{\n{items}}}\n");
    }
    text
}

fn lifetime(signature: &Signature) -> &'static str {
    if signature.inputs.is_empty() {
        ""
    } else {
        "<'a>"
    }
}

/// The types and the functions of one entry.
fn entry(number: usize, signature: &Signature) -> String {
    let (mut input_fields, mut inputs) = (String::new(), String::new());
    let names = identifiers(
        signature.inputs.iter().map(|it| it.name.as_str()),
        "input",
        FxHashSet::default(),
    );
    for (position, (spec, field)) in signature.inputs.iter().zip(names).enumerate() {
        let (view, pointer) = match signature.written.contains(&position) {
            true => ("ArrayViewMut", "as_mut_ptr()"),
            false => ("ArrayView", "as_ptr().cast_mut()"),
        };
        let ty = format!("{view}<'a, {}>", array_arguments(spec));
        input_fields += &declaration(spec, &field, &ty);
        inputs += &format!(
            "            glue::Tensor::input(inputs.{field}.{pointer}, {}, inputs.{field}.shape(), \
             inputs.{field}.strides()),\n",
            dlpack::dtype_word(spec.dtype)
        );
    }
    let [
        mut output_fields,
        mut empty,
        mut rooms,
        mut offers,
        mut takes,
    ] = [const { String::new() }; 5];
    for (position, spec) in signature.outputs.iter().enumerate() {
        let (field, rank) = (format!("output_{position}"), spec.shape.len());
        output_fields += &declaration(spec, &field, &format!("Array<{}>", array_arguments(spec)));
        let shape = spec.fixed_shape().unwrap_or(vec![0; rank]);
        empty += &format!("            {field}: glue::array(&{shape:?}),\n");
        rooms += &format!("        let mut shape_{position} = [0; {rank}];\n");
        offers += &format!(
            "            glue::Tensor::output(&mut outputs.{field}, {}, &mut shape_{position}),\n",
            dlpack::dtype_word(spec.dtype)
        );
        takes += &format!("            results[{position}].take(&mut outputs.{field});\n");
    }
    let (lifetime, number) = (lifetime(signature), number.to_string());
    // The model's names go in last, so that none can be taken for a placeholder.
    let (before, after) = (include_str!("wrapper_entry.rs.in").split_once("$INPUT_FIELDS\n"))
        .expect("the template has this line");
    let fill = |part: &str| {
        let pieces = [
            ("$LIFETIME", lifetime),
            ("$ELIDED", &lifetime.replace('a', "_")),
            ("$INPUTS\n", &inputs),
            ("$EMPTY\n", &empty),
            ("$ROOMS\n", &rooms),
            ("$OFFERS\n", &offers),
            ("$TAKES\n", &takes),
            ("$ENTRY", &number),
            ("$OUTPUT_FIELDS\n", &output_fields),
        ];
        (pieces.iter()).fold(part.to_owned(), |text, (hole, piece)| {
            text.replace(hole, piece)
        })
    };
    fill(before) + &input_fields + &fill(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_names_become_distinct_fields() {
        let names = [
            "x", "X", "type", "input.1", "图像", "3d", "x_1", "_", "a\"*/\nb", "self",
        ];
        assert_eq!(
            identifiers(names.into_iter(), "input", FxHashSet::default()).join(" "),
            "x x_1 type_ input_1 input_4 input_5 x_1_6 input_7 a_b self_"
        );
    }
}
