//! Graphs, nodes and attributes as ops.

use opsmith_runtime::{DType, Primitive, Result, Tensor, bail, error};
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::order::{label, sorted};
use super::packed::{Packed, Use};
use super::proto::{self, shown};
use super::tensors::Store;
use super::{ENTRY_POINT, GRAPHS, NO_VALUE, OPSET, OUTPUT_RANKS, PREFIX, types};
use crate::ir::{
    Attribute, Block, Builder, Elements, Location, Module, Op, OpKind, Structural, TensorKind,
    Type, Value,
};

/// How deep subgraphs and calls of local functions may nest.
pub(super) const MAX_DEPTH: usize = 30;
/// The most nodes, and the most bytes of them, that inlining local functions may add.
const MAX_INLINED: (usize, usize) = (500_000, 1 << 30);
/// A constant with more bytes than this prints after the module.
const MAX_PRINTED_IN_PLACE: usize = 1024;
/// No op has nearly so many, and each is found by a linear search.
const MAX_ATTRIBUTES: usize = 256;
/// A longer list of numbers, such as a forest's thresholds, is kept as a tensor.
const MAX_LISTED: usize = 256;

const FUNCTION: &str = "main_graph";

/// What a function's body, or the main graph, can see.
struct Frame<'p> {
    opsets: FxHashMap<&'p str, i64>,
    /// The values of each open graph, outermost first.
    scopes: Vec<FxHashMap<&'p [u8], Value>>,
    /// The attributes that the caller passed.
    attributes: FxHashMap<&'p str, &'p proto::Attribute>,
}

struct Reader<'p> {
    module: Module,
    store: Store<'p>,
    functions: FxHashMap<[&'p str; 3], &'p proto::Function>,
    frame: Frame<'p>,
    calls: Vec<[&'p str; 3]>,
    depth: usize,
    inlined: (usize, usize),
    /// The values that stand for integers of less than a byte.
    packed: FxHashMap<Value, Packed>,
}

fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

fn opsets(imports: &[proto::OperatorSet]) -> impl Iterator<Item = (&str, i64)> {
    imports.iter().map(|set| (domain(&set.domain), set.version))
}

fn named(name: &str) -> OpKind {
    OpKind::Other(name.into())
}

fn some_tensor() -> Type {
    Type::unknown_tensor(TensorKind::Builtin)
}

fn none() -> Type {
    Type::Other("none".into())
}

/// `None` if two become the same text. The values are then known by their positions.
fn names<'n>(values: impl IntoIterator<Item = &'n proto::ValueInfo>) -> Option<Attribute> {
    let names: Vec<&[u8]> = values.into_iter().map(|value| &value.name[..]).collect();
    let texts: Vec<_> = names
        .iter()
        .map(|name| String::from_utf8_lossy(name))
        .collect();
    let is_faithful = FxHashSet::from_iter(&texts).len() == FxHashSet::from_iter(&names).len();
    is_faithful.then(|| Attribute::Array(texts.into_iter().map(Attribute::string).collect()))
}

fn elements(name: &str, tensor: Tensor) -> Attribute {
    match tensor.bytes().len() > MAX_PRINTED_IN_PLACE {
        true => Elements::resource(name, tensor).into(),
        false => Elements::dense(tensor).into(),
    }
}

pub(super) fn read<'p>(
    model: &'p proto::Model,
    graph: &'p proto::Graph,
    store: Store<'p>,
) -> Result<Module> {
    let key = |function: &'p proto::Function| {
        [domain(&function.domain), &function.name, &function.overload]
    };
    let mut reader = Reader {
        module: Module::new(),
        store,
        functions: model.functions.iter().map(|one| (key(one), one)).collect(),
        frame: Frame {
            opsets: opsets(&model.opset_import).collect(),
            scopes: Vec::new(),
            attributes: FxHashMap::default(),
        },
        calls: Vec::new(),
        depth: 0,
        inlined: (0, 0),
        packed: FxHashMap::default(),
    };
    let inputs = free_inputs(graph);
    let declared = |input: &&proto::ValueInfo| {
        let place = format!("the input `{}`", shown(&input.name));
        (types::declared(input).map(Type::from)).map_err(|error| error.at(place))
    };
    let arguments = inputs.iter().map(declared).collect::<Result<Vec<_>>>()?;
    let top = reader.module.top();
    let (function, body) = Builder::at_end(&mut reader.module, top).function(FUNCTION, arguments);
    reader.graph(graph, body, Structural::Return.into())?;

    let mut module = reader.module;
    for (key, names) in [
        ("input_names", names(inputs)),
        ("output_names", names(&graph.output)),
    ] {
        if let Some(names) = names {
            module.set_attribute(function, key, names);
        }
    }
    let entry = Builder::at_end(&mut module, top).op(named(ENTRY_POINT), &[], []);
    module.set_attribute(entry, "func", Attribute::Symbol(FUNCTION.into()));
    let rank =
        |output| types::declared_rank(output).map_or(Attribute::Unit, |rank| integer(rank as i64));
    module.set_attribute(
        entry,
        OUTPUT_RANKS,
        Attribute::Array(graph.output.iter().map(rank).collect()),
    );
    Ok(module)
}

/// The inputs that the caller gives. One that has an initializer is a constant.
fn free_inputs(graph: &proto::Graph) -> Vec<&proto::ValueInfo> {
    let sparse = graph.sparse_initializer.iter().map(|one| &one.values);
    let stored: FxHashSet<&Vec<u8>> = (graph.initializer.iter().chain(sparse))
        .map(|tensor| &tensor.name)
        .collect();
    let inputs = graph.input.iter();
    inputs.filter(|one| !stored.contains(&one.name)).collect()
}

impl<'p> Reader<'p> {
    fn define(&mut self, name: &'p [u8], value: Value) -> Result<()> {
        let scope = self.frame.scopes.last_mut().expect("a graph is open");
        if !name.is_empty() && scope.insert(name, value).is_some() {
            bail!("`{}` is defined twice", shown(name));
        }
        Ok(())
    }

    fn value(&mut self, name: &[u8], block: Block) -> Result<Value> {
        if name.is_empty() {
            let mut builder = Builder::at_end(&mut self.module, block);
            return Ok(builder.value(named(NO_VALUE), &[], none()));
        }
        let mut scopes = self.frame.scopes.iter().rev();
        (scopes.find_map(|scope| scope.get(name).copied()))
            .ok_or_else(|| error!("nothing defines `{}`", shown(name)))
    }

    fn values(&mut self, names: &[Vec<u8>], block: Block) -> Result<Vec<Value>> {
        names.iter().map(|name| self.value(name, block)).collect()
    }

    /// Fills `block`, which has an argument for each of the graph's free inputs.
    fn graph(&mut self, graph: &'p proto::Graph, block: Block, terminator: OpKind) -> Result<()> {
        self.frame.scopes.push(FxHashMap::default());
        let arguments = self.module.arguments(block).to_vec();
        for (input, argument) in free_inputs(graph).into_iter().zip(arguments) {
            self.define(&input.name, argument)?;
        }
        // Of two with one name, ONNX Runtime takes the later.
        let last: FxHashMap<_, _> = (graph.initializer.iter().map(|it| &it.name))
            .zip(0..)
            .collect();
        for (_, stored) in (0..)
            .zip(&graph.initializer)
            .filter(|(at, it)| last[&it.name] == *at)
        {
            let tensor = self.store.dense(stored);
            let value = self.initializer(&stored.name, tensor, block)?;
            (self.packed).extend(Packed::of(stored.data_type.into()).map(|it| (value, it)));
        }
        for stored in &graph.sparse_initializer {
            let tensor = self.store.sparse(stored);
            self.initializer(&stored.values.name, tensor, block)?;
        }
        self.nodes(&graph.node, block)?;
        let outputs = graph.output.iter().map(|one| self.value(&one.name, block));
        let outputs = (outputs.collect::<Result<Vec<_>>>())
            .map_err(|error| error.at("the graph's outputs"))?;
        if let Some(packed) = outputs.iter().find_map(|value| self.packed.get(value)) {
            bail!(
                "the graph's outputs: the element type {} is not supported",
                packed.name
            );
        }
        Builder::at_end(&mut self.module, block).op(terminator, &outputs, []);
        self.frame.scopes.pop();
        Ok(())
    }

    fn initializer(
        &mut self,
        name: &'p [u8],
        tensor: Result<Tensor>,
        block: Block,
    ) -> Result<Value> {
        let tensor =
            tensor.map_err(|error| error.at(format_args!("the initializer `{}`", shown(name))))?;
        let mut builder = Builder::at_end(&mut self.module, block);
        let op = builder.op(named("onnx.Constant"), &[], [some_tensor()]);
        (self.module).set_attribute(
            op,
            "value",
            elements(&String::from_utf8_lossy(name), tensor),
        );
        self.define(name, self.module.result(op))?;
        Ok(self.module.result(op))
    }

    fn nodes(&mut self, nodes: &'p [proto::Node], block: Block) -> Result<()> {
        if self.depth > MAX_DEPTH {
            bail!("graphs and functions nest too deeply: the limit is {MAX_DEPTH}");
        }
        self.depth += 1;
        for node in sorted(nodes)? {
            (self.node(node, block)).map_err(|error| error.at(format!("node {}", label(node))))?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn node(&mut self, node: &'p proto::Node, block: Block) -> Result<()> {
        if node.attribute.len() > MAX_ATTRIBUTES {
            bail!("it has more than {MAX_ATTRIBUTES} attributes");
        }
        let key = [domain(&node.domain), &node.op_type, &node.overload];
        let operands = self.values(&node.input, block)?;
        let results = match self.functions.get(&key) {
            Some(function) => self.call(node, key, function, &operands, block)?,
            None => self.op(node, &operands, block)?,
        };
        if node.output.len() > results.len() {
            bail!("it has more outputs than its function");
        }
        (node.output.iter().zip(results)).try_for_each(|(name, value)| self.define(name, value))
    }

    /// A node's attributes by name, with references to the caller's followed.
    fn attributes(&self, node: &'p proto::Node) -> Vec<(&'p str, &'p proto::Attribute)> {
        let resolved = |own: &'p proto::Attribute| match own.ref_attr_name.as_str() {
            "" => Some((own.name.as_str(), own)),
            name => Some((own.name.as_str(), *self.frame.attributes.get(name)?)),
        };
        node.attribute.iter().filter_map(resolved).collect()
    }

    /// Counts what inlining adds, since a few functions that call each other can stand for any size.
    fn charge(&mut self, nodes: usize, bytes: usize) -> Result<()> {
        self.inlined = (self.inlined.0 + nodes, self.inlined.1 + bytes);
        if self.inlined.0 > MAX_INLINED.0 || self.inlined.1 > MAX_INLINED.1 {
            let (nodes, bytes) = MAX_INLINED;
            bail!("local functions expand to more than {nodes} nodes or {bytes} bytes");
        }
        Ok(())
    }

    fn call(
        &mut self,
        node: &'p proto::Node,
        key: [&'p str; 3],
        function: &'p proto::Function,
        operands: &[Value],
        block: Block,
    ) -> Result<Vec<Value>> {
        if self.calls.contains(&key) {
            bail!("the function `{}` calls itself", key[1].escape_debug());
        }
        if operands.len() > function.input.len() {
            bail!("it has more inputs than its function");
        }
        self.charge(1 + function.input.len() / 4, function.encoded_len())?;
        let defaults = (function.attribute_proto.iter()).map(|one| (one.name.as_str(), one));
        let inherited = self.frame.opsets.get_key_value("");
        let frame = Frame {
            opsets: (inherited
                .map(|(&name, &version)| (name, version))
                .into_iter())
            .chain(opsets(&function.opset_import))
            .collect(),
            scopes: vec![FxHashMap::default()],
            attributes: defaults.chain(self.attributes(node)).collect(),
        };
        let caller = std::mem::replace(&mut self.frame, frame);
        self.calls.push(key);
        for (position, name) in function.input.iter().enumerate() {
            let given = operands.get(position).copied();
            let value = given.map_or_else(|| self.value(b"", block), Ok)?;
            self.define(name, value)?;
        }
        self.nodes(&function.node, block)?;
        let results = self.values(&function.output, block)?;
        self.calls.pop();
        self.frame = caller;
        Ok(results)
    }

    fn op(
        &mut self,
        node: &'p proto::Node,
        operands: &[Value],
        block: Block,
    ) -> Result<Vec<Value>> {
        let domain = domain(&node.domain);
        let separator = if domain.is_empty() { "" } else { "." };
        let name = format!("{domain}{separator}{}", node.op_type);
        let name = name.escape_debug();
        // ONNX Runtime takes the newest opset of a domain that is not imported.
        let opset = self.frame.opsets.get(domain).copied();
        let ty = |name: &Vec<u8>| {
            if name.is_empty() {
                none()
            } else {
                some_tensor()
            }
        };
        let mut builder = Builder::at_end(&mut self.module, block);
        builder.location = Location::Unknown.named(label(node));
        let kind = named(&format!("{PREFIX}{name}"));
        let op = builder.op(kind, operands, node.output.iter().map(ty));
        let attributes = self.attributes(node);
        if !self.calls.is_empty() {
            let bytes = attributes.iter().map(|one| one.1.encoded_len()).sum();
            self.charge(1 + (operands.len() + node.output.len()) / 4, bytes)?;
        }
        let packed = self.packed_result(node, operands, &attributes)?;
        let mut graphs = Vec::new();
        for (name, attribute) in attributes {
            let place = || format!("the attribute `{}`", name.escape_debug());
            match &attribute.g {
                Some(graph) => {
                    graphs.push(Attribute::string(name));
                    self.region(op, graph)?;
                }
                None => {
                    let value = self.attribute(attribute, node);
                    (self.module).set_attribute(
                        op,
                        name,
                        value.map_err(|error| error.at(place()))?,
                    );
                }
            }
        }
        if let Some((packed, &result)) = packed.zip(self.module.results(op).first()) {
            self.packed.insert(result, packed);
            if node.op_type == "QuantizeLinear" {
                (self.module).set_attribute(op, "output_dtype", integer(packed.number));
            }
        }
        if let Some(opset) = opset {
            self.module.set_attribute(op, OPSET, integer(opset));
        }
        if !graphs.is_empty() {
            (self.module).set_attribute(op, GRAPHS, Attribute::Array(graphs));
        }
        Ok(self.module.results(op).to_vec())
    }

    /// The type of the node's result, if that is of less than a byte.
    fn packed_result(
        &self,
        node: &proto::Node,
        operands: &[Value],
        attributes: &[(&str, &proto::Attribute)],
    ) -> Result<Option<Packed>> {
        let mut result = attributes.iter().find_map(|&(name, it)| match &it.t {
            Some(tensor) => Packed::of(tensor.data_type.into()),
            None => Packed::of(it.i).filter(|_| name == "output_dtype"),
        });
        for (position, operand) in operands.iter().enumerate() {
            if let Some(&packed) = self.packed.get(operand)
                && let Use::Keeps = packed.used_by(&node.op_type, position)?
            {
                result = Some(packed);
            }
        }
        Ok(result)
    }

    fn region(&mut self, op: Op, graph: &'p proto::Graph) -> Result<()> {
        let arguments = vec![some_tensor(); free_inputs(graph).len()];
        let block = self.module.add_region(op, arguments);
        self.graph(graph, block, named("onnx.Yield"))
    }

    fn attribute(&mut self, stored: &proto::Attribute, node: &proto::Node) -> Result<Attribute> {
        let float = |&value: &f32| Attribute::Float(value.into(), DType::F32.into());
        let text = |bytes: &Vec<u8>| Attribute::string(String::from_utf8_lossy(bytes));
        // The numbers are those of `AttributeProto.AttributeType`.
        Ok(match (stored.r#type, &stored.t, &stored.sparse_tensor) {
            (1, ..) => float(&stored.f),
            (2, ..) => integer(stored.i),
            (3, ..) => text(&stored.s),
            (4, Some(tensor), _) => elements(&label(node), self.store.dense(tensor)?),
            (6, ..) if stored.floats.len() > MAX_LISTED => long_list(node, &stored.floats)?,
            (7, ..) if stored.ints.len() > MAX_LISTED => long_list(node, &stored.ints)?,
            (6, ..) => Attribute::Array(stored.floats.iter().map(float).collect()),
            (7, ..) => Attribute::Array(stored.ints.iter().copied().map(integer).collect()),
            (8, ..) => Attribute::Array(stored.strings.iter().map(text).collect()),
            (11, _, Some(tensor)) => elements(&label(node), self.store.sparse(tensor)?),
            // A type, which only tells what an empty optional would hold.
            (13, ..) => Attribute::Unit,
            (other, ..) => bail!("it has no value of a supported kind (its type is {other})"),
        })
    }
}

fn long_list(node: &proto::Node, values: &[impl Primitive]) -> Result<Attribute> {
    Ok(elements(
        &label(node),
        Tensor::from_slice(&[values.len()], values)?,
    ))
}

fn integer(value: i64) -> Attribute {
    Attribute::Int(value, DType::I64.into())
}
