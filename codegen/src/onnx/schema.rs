//! ONNX's operator schemas, as `registry/export_onnx.py` writes them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_yaml::Value;

#[derive(Debug, Deserialize)]
pub(super) struct Registry {
    /// The newest opset of each domain.
    pub opsets: BTreeMap<String, i64>,
    /// Each op's signatures, oldest first. A name outside the default domain starts with its own.
    pub ops: BTreeMap<String, Vec<Signature>>,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Signature {
    pub versions: Vec<i64>,
    pub inputs: Vec<Input>,
    pub attributes: Vec<Attribute>,
    /// The type variable of each output, as for [`Input::variable`].
    pub output_types: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Count {
    #[default]
    Single,
    Optional,
    Variadic,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Input {
    pub name: String,
    /// The type variable. A list whose items may differ has none.
    #[serde(default, rename = "type")]
    pub variable: String,
    #[serde(default)]
    pub count: Count,
    /// Whether it may be a sequence or an optional.
    #[serde(default)]
    pub container: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Attribute {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub required: bool,
    pub default: Option<Value>,
}

/// The variable for an input or attribute: `trans_a` for `transA`, `x` for `X`.
pub(super) fn variable(name: &str) -> String {
    let mut text = String::new();
    let mut after_lower = false;
    for letter in name.chars() {
        if after_lower && letter.is_ascii_uppercase() {
            text.push('_');
        }
        after_lower = letter.is_ascii_lowercase();
        text.push(letter.to_ascii_lowercase());
    }
    text
}

impl Signature {
    pub fn since(&self) -> i64 {
        self.versions.first().copied().unwrap_or(1)
    }

    pub fn input(&self, wanted: &str) -> Option<&Input> {
        self.inputs.iter().find(|one| variable(&one.name) == wanted)
    }

    pub fn attribute(&self, wanted: &str) -> Option<&Attribute> {
        (self.attributes.iter()).find(|one| variable(&one.name) == wanted)
    }

    /// Restates an older signature in the terms of `newest`: an input that was renamed gets its new
    /// name, and an attribute that came later is there with its default.
    pub fn aligned(&self, newest: &Self) -> Self {
        let mut aligned = self.clone();
        for (old, new) in aligned.inputs.iter_mut().zip(&newest.inputs) {
            let (before, after) = (variable(&old.name), variable(&new.name));
            if newest.input(&before).is_none() && self.input(&after).is_none() {
                old.name.clone_from(&new.name);
            }
        }
        let added = (newest.attributes.iter())
            .filter(|new| new.default.is_some() && self.attribute(&variable(&new.name)).is_none());
        aligned.attributes.extend(added.cloned());
        aligned
    }
}

/// The Rust type of a variable, over all the signatures that an entry serves.
pub(super) fn rust_type(name: &str, signatures: &[Signature]) -> String {
    let inputs: Vec<&Input> = signatures
        .iter()
        .filter_map(|one| one.input(name))
        .collect();
    let attribute = signatures.iter().rev().find_map(|one| one.attribute(name));
    let item = match attribute.map(|attribute| attribute.kind.as_str()) {
        _ if inputs.iter().any(|input| input.container) => "Operand",
        // What is an input in any version is a tensor in all.
        _ if !inputs.is_empty() => "Tensor",
        Some("int") => "i64",
        Some("float") => "f64",
        Some("string") => "String",
        Some("ints") => "Vec<i64>",
        Some("floats") => "Vec<f64>",
        Some("strings") => "Vec<String>",
        Some("graph") => "Graph",
        _ => "Tensor",
    };
    let is_certain = |signature: &Signature| match signature.input(name) {
        Some(input) => input.count == Count::Single,
        None => {
            (signature.attribute(name)).is_some_and(|one| one.required || one.default.is_some())
        }
    };
    if inputs.iter().any(|input| input.count == Count::Variadic) {
        format!("Vec<{item}>")
    } else if signatures.iter().all(is_certain) {
        item.to_owned()
    } else {
        format!("Option<{item}>")
    }
}
