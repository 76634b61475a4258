//! How an op's inputs and attributes become an entry's variables, and its value the op's results.

use super::operand::{Operand, Sequence};
use super::sizes::numbers;
use super::tensor::Tensor;
use super::walk::Graph;
use crate::front::import::onnx::dtype_number;
use crate::ir::{Attribute, Attributes, Type};
use crate::loops::refuse;

/// A row of the generated table.
pub(super) struct Entry {
    pub name: &'static str,
    /// The newest opset of the op's domain.
    pub newest: i64,
    /// Oldest first.
    pub signatures: &'static [Signature],
    /// Whether the rule for 16-bit floats applies. It does unless the entry says otherwise.
    pub widens: fn(&Node) -> bool,
    pub convert: fn(&Node) -> Vec<Operand>,
}

pub(super) struct Signature {
    pub since: i64,
    pub inputs: &'static [Input],
    pub attributes: &'static [Declared],
    /// The type variable of each output. The last stands for any further ones too.
    pub outputs: &'static [&'static str],
}

/// An input's variable in the entry, its type variable if it has one, and how many there are.
pub(super) struct Input(pub &'static str, pub &'static str, pub Count);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Count {
    Single,
    Optional,
    Variadic,
}

/// An attribute's variable in the entry, its own name, and its default.
pub(super) struct Declared(pub &'static str, pub &'static str, pub Literal);

pub(super) enum Literal {
    None,
    Int(i64),
    Float(f64),
    Text(&'static str),
    List(&'static [Literal]),
}

impl Literal {
    fn attribute(&self) -> Option<Attribute> {
        Some(match *self {
            Self::None => return None,
            Self::Int(value) => Attribute::int(value),
            Self::Float(value) => Attribute::float(value),
            Self::Text(text) => Attribute::string(text),
            Self::List(items) => Attribute::Array(items.iter().flat_map(Self::attribute).collect()),
        })
    }
}

/// One op that is being converted.
pub(super) struct Node {
    pub signature: &'static Signature,
    pub opset: i64,
    pub operands: Vec<Operand>,
    pub attributes: Attributes,
    pub graphs: Vec<(String, Graph)>,
    /// Whether each output is used.
    pub outputs: Vec<bool>,
}

/// What a node has for one variable.
pub(super) enum Given {
    Nothing,
    Operand(Operand),
    Operands(Vec<Operand>),
    Attribute(Attribute),
    Graph(Graph),
}

/// Whether an attribute is a note by a tool, and not part of what the op means.
fn is_remark(name: &str) -> bool {
    name.starts_with("onnx_")
        || name.contains('.')
        || matches!(name, "input_names" | "output_names")
}

impl Node {
    pub(super) fn inputs_at(&self, position: usize) -> &[Operand] {
        let rest = self.operands.get(position..).unwrap_or_default();
        match self.signature.inputs[position].2 {
            Count::Variadic => rest,
            _ => &rest[..rest.len().min(1)],
        }
    }

    /// Refuses a node that its op's schema does not allow.
    pub(super) fn check(&self) {
        let Signature {
            inputs, attributes, ..
        } = self.signature;
        let is_open = inputs.last().is_some_and(|last| last.2 == Count::Variadic);
        let mut extra = self.operands.iter().skip(inputs.len());
        if !is_open && extra.any(|operand| !matches!(operand, Operand::Absent)) {
            let (found, most) = (self.operands.len(), inputs.len());
            refuse!("it has {found} inputs, but takes at most {most}");
        }
        for (name, _) in self.attributes.iter() {
            if !is_remark(name) && attributes.iter().all(|declared| declared.1 != name) {
                refuse!(
                    "it has no attribute `{}` in opset {}",
                    name.escape_debug(),
                    self.opset
                );
            }
        }
        // Torch ops would promote, and so give a type that ONNX does not.
        let mut dtypes: Vec<(&str, &str, opsmith_runtime::DType)> = Vec::new();
        for (position, &Input(name, variable, _)) in inputs.iter().enumerate() {
            for operand in self.inputs_at(position) {
                let (Operand::Tensor(tensor), false) = (operand, variable.is_empty()) else {
                    continue;
                };
                match dtypes.iter().find(|&&(other, ..)| other == variable) {
                    None => dtypes.push((variable, name, tensor.dtype())),
                    Some(&(_, first, dtype)) if dtype != tensor.dtype() => refuse!(
                        "`{first}` and `{name}` must have one type, found {dtype} and {}",
                        tensor.dtype()
                    ),
                    Some(_) => {}
                }
            }
        }
    }

    fn given(&self, variable: &str) -> Given {
        let Signature {
            inputs, attributes, ..
        } = self.signature;
        if let Some(position) = inputs.iter().position(|input| input.0 == variable) {
            return match (inputs[position].2, self.inputs_at(position)) {
                (Count::Variadic, all) => Given::Operands(all.to_vec()),
                (_, [] | [Operand::Absent]) => Given::Nothing,
                (_, [first, ..]) => Given::Operand(first.clone()),
            };
        }
        let Some(Declared(_, name, default)) = attributes.iter().find(|one| one.0 == variable)
        else {
            return Given::Nothing;
        };
        if let Some(&(_, graph)) = self.graphs.iter().find(|graph| graph.0 == *name) {
            return Given::Graph(graph);
        }
        let own = self.attributes.get(name).cloned();
        (own.or_else(|| default.attribute())).map_or(Given::Nothing, Given::Attribute)
    }

    pub(super) fn bind<T: Bound>(&self, variable: &str) -> T {
        let given = self.given(variable);
        let is_missing = matches!(given, Given::Nothing);
        T::bound(given).unwrap_or_else(|| match is_missing {
            true => refuse!("`{variable}` is missing"),
            false => refuse!("`{variable}` is not of the kind that the op takes"),
        })
    }
}

/// The type of an entry's variable.
pub(super) trait Bound: Sized {
    fn bound(given: Given) -> Option<Self>;
}

macro_rules! bound {
    ($($type:ty { $($pattern:pat => $value:expr,)* })*) => {$(
        impl Bound for $type {
            fn bound(given: Given) -> Option<Self> {
                match given {
                    $($pattern => $value,)*
                    _ => None,
                }
            }
        }
    )*};
}

bound! {
    i64 {
        Given::Attribute(Attribute::Int(value, _)) => Some(value),
        // ONNX-MLIR writes the target of a cast as a type.
        Given::Attribute(Attribute::Type(Type::Scalar(ty))) => ty.dtype().map(dtype_number),
    }
    f64 {
        Given::Attribute(Attribute::Float(value, _)) => Some(value),
        Given::Attribute(Attribute::Int(value, _)) => Some(value as f64),
    }
    String {
        Given::Attribute(Attribute::String(text)) => Some(text.to_string()),
    }
    Graph {
        Given::Graph(graph) => Some(graph),
    }
    Operand {
        Given::Operand(operand) => Some(operand),
    }
    Tensor {
        Given::Operand(Operand::Tensor(tensor)) => Some(tensor),
        Given::Attribute(attribute) => attribute_tensor(attribute),
    }
}

/// An attribute as a constant, for what later opsets pass as an input.
fn attribute_tensor(attribute: Attribute) -> Option<Tensor> {
    let given = || Given::Attribute(attribute.clone());
    match &attribute {
        Attribute::Elements(elements) => Some(Tensor::literal(elements)),
        Attribute::Int(value, _) => Some(Tensor::from_values(&[], &[*value])),
        Attribute::Float(value, _) => Some(Tensor::from_values(&[], &[*value as f32])),
        _ => match Vec::<i64>::bound(given()) {
            Some(values) => Some(Tensor::from_values(&[values.len()], &values)),
            None => Vec::<f64>::bound(given()).map(|values| Tensor::from_floats(&values)),
        },
    }
}

impl<T: Bound> Bound for Option<T> {
    fn bound(given: Given) -> Option<Self> {
        match given {
            Given::Nothing => Some(None),
            other => T::bound(other).map(Some),
        }
    }
}

impl<T: Bound> Bound for Vec<T> {
    fn bound(given: Given) -> Option<Self> {
        match given {
            Given::Operands(all) => all.into_iter().map(Given::Operand).map(T::bound).collect(),
            Given::Attribute(Attribute::Array(all)) => all
                .into_iter()
                .map(Given::Attribute)
                .map(T::bound)
                .collect(),
            // The reader keeps a long list of numbers as a tensor.
            Given::Attribute(Attribute::Elements(elements)) => {
                let data = elements.tensor().ok()?;
                let items = numbers(&data).map(|number| match data.dtype().is_float() {
                    true => Attribute::float(number.float()),
                    false => Attribute::int(number.integer()),
                });
                items.map(Given::Attribute).map(T::bound).collect()
            }
            _ => None,
        }
    }
}

/// What an entry may give: one output, or a list of them. A node may leave out the last ones.
pub(super) trait Results {
    fn into_operands(self) -> Vec<Operand>;
}

impl Results for Operand {
    fn into_operands(self) -> Vec<Operand> {
        vec![self]
    }
}

impl Results for Sequence {
    fn into_operands(self) -> Vec<Operand> {
        vec![Operand::Sequence(self)]
    }
}

impl Results for Tensor {
    fn into_operands(self) -> Vec<Operand> {
        vec![Operand::Tensor(self)]
    }
}

impl<T: Results> Results for Vec<T> {
    fn into_operands(self) -> Vec<Operand> {
        self.into_iter().flat_map(T::into_operands).collect()
    }
}
