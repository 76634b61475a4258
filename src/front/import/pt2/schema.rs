//! The parts of `torch/_export/serde/schema.yaml` that a compiler needs.

use opsmith_runtime::DType;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::ir::ElementType;

/// The schema's major version. Minor versions only add to it.
pub(super) const MAJOR_VERSION: i64 = 8;

/// What any release's program says about its writer.
#[derive(Deserialize)]
pub(super) struct Versions {
    pub schema_version: Option<SchemaVersion>,
    pub torch_version: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct SchemaVersion {
    pub major: i64,
    pub minor: i64,
}

#[derive(Deserialize)]
pub(super) struct Program {
    pub schema_version: SchemaVersion,
    pub graph_module: GraphModule,
    pub range_constraints: std::collections::BTreeMap<String, Range>,
    #[serde(default)]
    pub guards_code: Vec<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Range {
    pub min_val: Option<i64>,
    pub max_val: Option<i64>,
}

#[derive(Deserialize)]
pub(super) struct GraphModule {
    pub graph: Graph,
    pub signature: Signature,
    #[serde(default)]
    pub module_call_graph: Vec<ModuleCall>,
    #[serde(default)]
    pub treespec_namedtuple_fields: FxHashMap<String, NamedTuple>,
}

#[derive(Deserialize)]
pub(super) struct NamedTuple {
    pub field_names: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct ModuleCall {
    pub signature: Option<CallSignature>,
}

#[derive(Deserialize)]
pub(super) struct CallSignature {
    /// JSON: how the flat inputs nest in Python's arguments.
    pub in_spec: String,
    pub forward_arg_names: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct Graph {
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
    pub nodes: Vec<Node>,
    pub tensor_values: FxHashMap<String, TensorMeta>,
    pub sym_int_values: FxHashMap<String, Size>,
}

#[derive(Deserialize)]
pub(super) struct Node {
    pub target: String,
    pub inputs: Vec<NamedArgument>,
    pub outputs: Vec<Argument>,
    pub metadata: Metadata,
    pub name: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub stack_trace: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct NamedArgument {
    pub name: String,
    pub arg: Argument,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub name: String,
}

#[derive(Deserialize)]
pub(super) struct Subgraph {
    pub graph: Graph,
}

#[derive(Deserialize)]
pub(super) struct Device {
    #[serde(rename = "type")]
    pub kind: String,
    pub index: Option<i64>,
}

/// JSON has no spelling for infinity and NaN, so these come as strings.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Float {
    Finite(f64),
    Special(Special),
}

#[derive(Deserialize)]
pub(super) enum Special {
    Infinity,
    #[serde(rename = "-Infinity")]
    NegativeInfinity,
    NaN,
}

impl Float {
    pub(super) fn value(&self) -> f64 {
        match self {
            Self::Finite(value) => *value,
            Self::Special(Special::Infinity) => f64::INFINITY,
            Self::Special(Special::NegativeInfinity) => f64::NEG_INFINITY,
            Self::Special(Special::NaN) => f64::NAN,
        }
    }
}

/// An operand or a result. The schema's several unions are all parts of this one.
#[derive(Deserialize)]
pub(super) enum Argument {
    #[serde(rename = "as_none")]
    None(IgnoredAny),
    #[serde(rename = "as_tensor")]
    Tensor(Named),
    #[serde(rename = "as_tensors")]
    Tensors(Vec<Named>),
    #[serde(rename = "as_int")]
    Int(i64),
    #[serde(rename = "as_ints")]
    Ints(Vec<i64>),
    #[serde(rename = "as_float")]
    Float(Float),
    #[serde(rename = "as_floats")]
    Floats(Vec<Float>),
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_bools")]
    Bools(Vec<bool>),
    #[serde(rename = "as_string", alias = "as_operator")]
    String(String),
    #[serde(rename = "as_strings")]
    Strings(Vec<String>),
    /// A number that a node computes, inside one of the next three.
    #[serde(rename = "as_name")]
    Name(String),
    #[serde(rename = "as_sym_int")]
    SymInt(Box<Argument>),
    #[serde(rename = "as_sym_float")]
    SymFloat(Box<Argument>),
    #[serde(rename = "as_sym_bool")]
    SymBool(Box<Argument>),
    #[serde(rename = "as_optional_tensor")]
    Optional(Box<Argument>),
    #[serde(
        rename = "as_sym_ints",
        alias = "as_sym_floats",
        alias = "as_sym_bools",
        alias = "as_optional_tensors"
    )]
    List(Vec<Argument>),
    #[serde(rename = "as_scalar_type")]
    ScalarType(i64),
    #[serde(rename = "as_memory_format")]
    MemoryFormat(i64),
    #[serde(rename = "as_layout")]
    Layout(i64),
    #[serde(rename = "as_device")]
    Device(Device),
    #[serde(rename = "as_graph")]
    Graph(Box<Subgraph>),
    #[serde(rename = "as_complex")]
    Complex { real: Float, imag: Float },
    #[serde(
        rename = "as_custom_obj",
        alias = "as_nested_tensors",
        alias = "as_int_lists",
        alias = "as_float_lists",
        alias = "as_string_to_argument"
    )]
    Other(IgnoredAny),
}

impl Graph {
    /// The names of the values that a node takes, or that the graph gives.
    pub(super) fn used_names(&self) -> FxHashSet<&str> {
        let operands = self.nodes.iter().flat_map(|node| &node.inputs);
        let mut names = FxHashSet::default();
        for argument in operands.map(|input| &input.arg).chain(&self.outputs) {
            match argument {
                Argument::Tensors(items) => names.extend(items.iter().map(|item| &*item.name)),
                Argument::List(items) => names.extend(items.iter().filter_map(Argument::name)),
                single => names.extend(single.name()),
            }
        }
        names
    }
}

impl Argument {
    /// The name of the graph's value that this is.
    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::Tensor(Named { name }) | Self::Name(name) => Some(name),
            Self::SymInt(inner)
            | Self::SymFloat(inner)
            | Self::SymBool(inner)
            | Self::Optional(inner) => inner.name(),
            _ => None,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub(super) enum Size {
    #[serde(rename = "as_int")]
    Constant(i64),
    #[serde(rename = "as_expr")]
    Formula { expr_str: String },
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub(super) struct TensorMeta {
    pub dtype: i64,
    pub sizes: Vec<Size>,
    pub strides: Vec<Size>,
    pub storage_offset: Size,
    pub layout: i64,
}

/// The schema's number for `torch.strided`.
pub(super) const STRIDED: i64 = 7;

#[derive(Deserialize)]
pub(super) struct Signature {
    pub input_specs: Vec<InputSpec>,
    pub output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum InputSpec {
    UserInput(IgnoredAny),
    ConstantInput {
        name: String,
    },
    Parameter {
        parameter_name: String,
    },
    #[serde(rename = "buffer", alias = "tensor_constant")]
    Stored {
        #[serde(rename = "buffer_name", alias = "tensor_constant_name")]
        name: String,
    },
    CustomObj {
        custom_obj_name: String,
    },
    Token(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OutputSpec {
    #[serde(rename = "user_output", alias = "loss_output")]
    #[serde(alias = "gradient_to_parameter", alias = "gradient_to_user_input")]
    Result(IgnoredAny),
    #[serde(rename = "buffer_mutation", alias = "parameter_mutation")]
    StoredMutation {
        #[serde(rename = "buffer_name", alias = "parameter_name")]
        name: String,
    },
    UserInputMutation {
        user_input_name: String,
    },
    Token(IgnoredAny),
}

#[derive(Deserialize)]
pub(super) struct Payloads {
    pub config: FxHashMap<String, Payload>,
}

#[derive(Deserialize)]
pub(super) struct Payload {
    pub path_name: String,
    pub use_pickle: bool,
    pub tensor_meta: Option<TensorMeta>,
}

/// ATen's number for the schema's `ScalarType`.
pub(super) fn scalar_type(number: i64) -> Option<i64> {
    Some(match number {
        1..=12 => number - 1,
        13 => 15,
        28 => 27,
        29 => 24,
        30 => 23,
        31 => 26,
        32 => 25,
        33 => 44,
        34 => 28,
        35 => 29,
        _ => return None,
    })
}

/// The element type for the schema's `ScalarType`.
pub(super) fn element_type(number: i64) -> Option<ElementType> {
    let spelling = match number {
        9 => "complex<f16>",
        33 => "f8E8M0FNU",
        _ => return DType::from_scalar_type(scalar_type(number)?).map(ElementType::from),
    };
    Some(ElementType::Other(spelling.into()))
}

#[test]
fn floats_are_read_exactly() {
    for value in (1..1000).map(|n| 1e-5 / f64::from(n)) {
        let read: Float = serde_json::from_str(&format!("{value:e}")).unwrap();
        assert_eq!(read.value(), value);
    }
}
