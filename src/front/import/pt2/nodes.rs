//! A graph's nodes as ops.

use opsmith_runtime::{Result, bail, error};
use rustc_hash::FxHashMap;

use super::schema::{self, Argument, Graph, Node};
use super::sizes::Sizes;
use crate::front::import::numbers::{item_type, with_tensor_operands};
use crate::ir::{Builder, Constant, Location, OpKind, Structural, TensorKind, Type, Value};
use crate::loops::SymInt;
use crate::ops::{self, Aliasing, OpId, aten};

pub(super) struct Importer<'a, 'm> {
    pub builder: Builder<'m>,
    pub sizes: Sizes<'a>,
    /// The kind of every tensor that a node takes or gives.
    pub kind: TensorKind,
    /// For a tensor whose writes would not reach all that shares its memory, and for each of its
    /// views: why not.
    pub unwritable: FxHashMap<Value, String>,
    /// How many calls of `vmap` are open.
    pub batch_depth: usize,
}

/// One graph, and the values of the names that it has defined so far.
#[derive(Clone)]
pub(super) struct Scope<'a> {
    pub graph: &'a Graph,
    pub values: FxHashMap<&'a str, Value>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(graph: &'a Graph) -> Self {
        let values = FxHashMap::default();
        Self { graph, values }
    }

    pub(super) fn get(&self, name: &str) -> Result<Value> {
        let value = self.values.get(name).copied();
        value.ok_or_else(|| error!("`{name}` is used but never defined"))
    }
}

/// `aten.relu` for `torch.ops.aten.relu.default`.
pub(super) fn op_name(target: &str) -> &str {
    let name = target.strip_prefix("torch.ops.").unwrap_or(target);
    name.strip_suffix(".default").unwrap_or(name)
}

pub(super) fn given<'a>(node: &'a Node, name: &str) -> Option<&'a Argument> {
    let found = node.inputs.iter().find(|input| input.name == name);
    found.map(|input| &input.arg)
}

/// The positions of the arguments that `node` writes.
fn written(node: &Node, id: OpId) -> Vec<usize> {
    let arguments = &id.schema().arguments;
    let mut positions: Vec<usize> = (0..arguments.len())
        .filter(|&position| arguments[position].write)
        .collect();
    let value = |position: usize| given(node, arguments[position].name);
    if let Some(hidden) = id.hidden_writes()
        && !matches!(hidden.when.and_then(value), Some(Argument::Bool(false)))
    {
        let is_tensor = |&&position: &&usize| value(position).and_then(Argument::name).is_some();
        positions.extend(hidden.arguments.iter().filter(is_tensor));
    }
    positions
}

/// Whether any node, at any depth, writes a tensor.
pub(super) fn has_writes(graph: &Graph) -> bool {
    graph.nodes.iter().any(|node| {
        let nested = |input: &schema::NamedArgument| match &input.arg {
            Argument::Graph(inner) => has_writes(&inner.graph),
            _ => false,
        };
        OpId::from_name(op_name(&node.target)).is_some_and(|id| !written(node, id).is_empty())
            || node.inputs.iter().any(nested)
    })
}

/// The innermost line of the model's own code, or else of PyTorch's, under the node's name.
fn location(node: &Node) -> Location {
    fn frame(line: &str) -> Option<(&str, u32)> {
        let (file, rest) = (line.trim().strip_prefix("File \"")?).split_once("\", line ")?;
        Some((file, rest.split(',').next()?.parse().ok()?))
    }
    let trace = node.metadata.stack_trace.as_deref().unwrap_or_default();
    let mut frames = trace.lines().rev().filter_map(frame);
    let is_own = |(file, _): &(&str, u32)| {
        !file.starts_with('<') && !file.split(['/', '\\']).any(|part| part == "torch")
    };
    let place = frames.clone().find(is_own).or_else(|| frames.next());
    let place = place.map_or(Location::Unknown, |(file, line)| {
        Location::file(file, line, 0)
    });
    let output = || node.outputs.first()?.name();
    match node.name.as_deref().or_else(output) {
        Some(name) => place.named(name),
        None => place,
    }
}

impl<'a> Importer<'a, '_> {
    /// Adds the ops of the scope's graph, and returns its outputs.
    pub(super) fn nodes(&mut self, scope: &mut Scope<'a>) -> Result<Vec<Value>> {
        self.some_nodes(scope, &scope.graph.nodes)?;
        let outputs = scope.graph.outputs.iter();
        outputs.map(|output| self.operand(scope, output)).collect()
    }

    pub(super) fn some_nodes(
        &mut self,
        scope: &mut Scope<'a>,
        mut nodes: &'a [Node],
    ) -> Result<()> {
        let outer = self.builder.location.clone();
        while let Some(node) = nodes.first() {
            let (name, location) = (op_name(&node.target), location(node));
            self.builder.location = location.clone();
            let taken = match self.vmap(scope, nodes)? {
                Some(taken) => taken,
                None => (self.node(scope, node, name).map(|()| 1))
                    .map_err(|error| error.at(name).at(location))?,
            };
            nodes = &nodes[taken..];
        }
        self.builder.location = outer;
        Ok(())
    }

    fn node(&mut self, scope: &mut Scope<'a>, node: &'a Node, name: &str) -> Result<()> {
        let results = if let Some(id) = OpId::from_name(name) {
            Some(self.registry_op(scope, node, id)?)
        } else if let Some(name) = name.strip_prefix("higher_order.") {
            self.higher_order(scope, node, name)?
        } else if node.target.starts_with("torch.ops.") {
            None
        } else {
            let operands = self.flat_operands(scope, node.inputs.iter().map(|input| &input.arg))?;
            let function = name.rsplit('.').next().unwrap_or(name);
            self.scalar_op(function, &operands)?
                .map(|value| vec![value])
        };
        let results = match results {
            Some(results) => results,
            None => self.unknown_op(scope, node, name)?,
        };
        self.define_outputs(scope, &node.outputs, &results)
    }

    /// Keeps an op that the registry lacks, so that one error can list them all.
    fn unknown_op(&mut self, scope: &Scope<'a>, node: &'a Node, name: &str) -> Result<Vec<Value>> {
        let inputs = node.inputs.iter();
        let operands: Vec<Value> = inputs
            .filter_map(|input| self.operand(scope, &input.arg).ok())
            .collect();
        let types = (node.outputs.iter())
            .map(|output| self.output_type(scope, output))
            .collect::<Result<Vec<Type>>>()?;
        let op = (self.builder).op(OpKind::Operator(name.into()), &operands, types);
        Ok(self.builder.module.results(op).to_vec())
    }

    fn registry_op(&mut self, scope: &Scope<'a>, node: &'a Node, id: OpId) -> Result<Vec<Value>> {
        let schema = id.schema();
        let mut names = node.inputs.iter().map(|input| &input.name);
        if let Some(name) = names.find(|name| schema.position(name).is_none()) {
            bail!(
                "it has no argument `{name}` in PyTorch {}, whose registry this is",
                ops::PYTORCH_VERSION
            );
        }
        // Every recorded dtype is checked anyway, and devices and strides are ours to choose.
        if id == aten::_ASSERT_TENSOR_METADATA {
            return Ok(Vec::new());
        }
        let mut operands = Vec::with_capacity(schema.arguments.len());
        for (position, argument) in schema.arguments.iter().enumerate() {
            operands.push(match given(node, argument.name) {
                Some(value) => self.typed_operand(scope, value, argument)?,
                None => self.builder.default_operand(id, position)?,
            });
        }
        if id == aten::_ASSERT_SCALAR
            && let Some(Constant::Str(message)) = self.builder.module.constant(operands[1])
        {
            self.assert(operands[0], &message)?;
            return Ok(Vec::new());
        }
        for position in written(node, id) {
            let items = self.builder.module.list_items(operands[position]);
            let mut targets = items.unwrap_or(&operands[position..=position]).iter();
            if let Some(reason) = targets.find_map(|target| self.unwritable.get(target)) {
                bail!("it writes {reason}");
            }
        }
        let id = match id {
            aten::SYM_SIZE_INT => aten::SIZE_INT,
            aten::SYM_NUMEL => aten::NUMEL,
            // A write through `real` needs an imaginary part to keep.
            aten::REAL if !self.dtype_of(operands[0]).is_some_and(|it| it.is_complex()) => {
                aten::ALIAS
            }
            aten::_LINALG_DET | aten::_LINALG_SLOGDET => {
                operands[0] = self.as_factorised(operands[0])?;
                id
            }
            _ => with_tensor_operands(&mut self.builder, self.kind, id, &mut operands)?,
        };
        let types = self.result_types(scope, node, id)?;
        self.autocast(id, &mut operands, &types)?;
        let op = self.builder.op(id, &operands, types);
        Ok(self.builder.module.results(op).to_vec())
    }

    /// For a determinant, PyTorch factorises the transpose of a matrix that is real and contiguous.
    /// The graph of the gradient relies on that.
    fn as_factorised(&mut self, matrix: Value) -> Result<Value> {
        let module = &*self.builder.module;
        let (Some(ty), Some(layout)) = (module.tensor_type(matrix), module.layout(matrix)) else {
            return Ok(matrix);
        };
        let sizes = ty
            .sizes
            .as_deref()
            .unwrap_or_default()
            .iter()
            .zip(&layout.strides);
        let span = (sizes.rev()).try_fold(SymInt::from(1), |span, (&size, &stride)| {
            size.filter(|size| size.is(1) || stride == span)
                .map(|size| span * size)
        });
        if span.is_none() || self.dtype_of(matrix).is_some_and(|it| it.is_complex()) {
            return Ok(matrix);
        }
        let ty = ty.clone();
        self.builder.call_value(aten::MT, &[matrix], ty)
    }

    fn result_types(&mut self, scope: &Scope<'a>, node: &'a Node, id: OpId) -> Result<Vec<Type>> {
        let returns = &id.schema().returns;
        let is_nothing = |output: &Argument| matches!(output, Argument::None(_));
        if returns.is_empty() && node.outputs.iter().all(is_nothing) {
            return Ok(Vec::new());
        }
        if returns.len() != node.outputs.len() {
            let found = node.outputs.len();
            bail!("it has {} results, but {found} are recorded", returns.len());
        }
        let ty = |(output, declared): (&'a Argument, &ops::Argument)| match declared.ty {
            ops::Type::Tensor if is_nothing(output) => Ok(Type::unknown_tensor(self.kind)),
            _ => self.output_type(scope, output),
        };
        node.outputs.iter().zip(returns).map(ty).collect()
    }

    pub(super) fn tensor_type(&mut self, scope: &Scope<'a>, name: &str) -> Result<Type> {
        let Some(meta) = scope.graph.tensor_values.get(name) else {
            bail!("no type is recorded for `{name}`");
        };
        Ok(self.sizes.tensor_type(self.kind, meta)?.into())
    }

    pub(super) fn output_type(&mut self, scope: &Scope<'a>, output: &Argument) -> Result<Type> {
        Ok(match output {
            Argument::Tensor(tensor) => self.tensor_type(scope, &tensor.name)?,
            Argument::Tensors(_) => Type::list(Type::unknown_tensor(self.kind)),
            Argument::Optional(inner) => self.output_type(scope, inner)?,
            Argument::SymInt(_) | Argument::Int(_) => Type::Int,
            Argument::SymFloat(_) | Argument::Float(_) => Type::Float,
            Argument::SymBool(_) | Argument::Bool(_) => Type::Bool,
            Argument::Ints(_) | Argument::List(_) => Type::list(Type::Int),
            Argument::None(_) => Type::None,
            _ => bail!("it gives a kind of value that is not supported"),
        })
    }

    /// Gives `value` its name, and the strides that were recorded under that.
    pub(super) fn define(&mut self, scope: &mut Scope<'a>, name: &'a str, value: Value) {
        let meta = scope.graph.tensor_values.get(name);
        if let Some(layout) = meta.and_then(|meta| self.sizes.layout(meta))
            && self.builder.module.layout(value).is_none()
        {
            self.builder.module.set_layout(value, layout);
        }
        scope.values.insert(name, value);
    }

    fn define_outputs(
        &mut self,
        scope: &mut Scope<'a>,
        outputs: &'a [Argument],
        results: &[Value],
    ) -> Result<()> {
        for (output, &result) in outputs.iter().zip(results) {
            let items: Vec<(Option<&str>, Type)> = match output {
                Argument::Tensors(items) => (items.iter())
                    .map(|item| Ok((Some(&*item.name), self.tensor_type(scope, &item.name)?)))
                    .collect::<Result<_>>()?,
                Argument::List(items) => (items.iter())
                    .map(|item| (item.name(), Type::Int))
                    .collect(),
                _ => {
                    self.inherit_restriction(result, &[result]);
                    if let Some(name) = output.name() {
                        self.define(scope, name, result);
                    }
                    continue;
                }
            };
            if !matches!(self.builder.module.ty(result), Type::List(_)) {
                bail!("a list is recorded for a result that is none");
            }
            let (names, types): (Vec<_>, Vec<_>) = items.into_iter().unzip();
            let unpack = self.builder.op(Structural::ListUnpack, &[result], types);
            let items = self.builder.module.results(unpack).to_vec();
            self.inherit_restriction(result, &items);
            for (name, item) in names.into_iter().zip(items) {
                name.inspect(|name| self.define(scope, name, item));
            }
        }
        Ok(())
    }

    /// If `result` is a view of an unwritable tensor, makes `views` unwritable too.
    fn inherit_restriction(&mut self, result: Value, views: &[Value]) {
        let module = &*self.builder.module;
        let is_view =
            |&op: &_| (module.registry_op(op)).is_some_and(|id| id.aliasing() != Aliasing::Never);
        let view = module.defining_op(result).filter(is_view);
        let base = view.and_then(|op| module.operands(op).first());
        if let Some(reason) = base.and_then(|base| self.unwritable.get(base)).cloned() {
            (self.unwritable).extend(views.iter().map(|&view| (view, reason.clone())));
        }
    }

    /// The items of an argument that is a list.
    fn items(&mut self, scope: &Scope<'a>, list: &Argument) -> Result<Option<Vec<Value>>> {
        let builder = &mut self.builder;
        Ok(Some(match list {
            Argument::Ints(items) => items.iter().map(|&item| builder.int(item)).collect(),
            Argument::Bools(items) => items.iter().map(|&item| builder.bool(item)).collect(),
            Argument::Strings(items) => items.iter().map(|item| builder.string(item)).collect(),
            Argument::Floats(items) => (items.iter())
                .map(|item| builder.float(item.value()))
                .collect(),
            Argument::Tensors(items) => (items.iter())
                .map(|item| scope.get(&item.name))
                .collect::<Result<_>>()?,
            Argument::List(items) => (items.iter())
                .map(|item| self.operand(scope, item))
                .collect::<Result<_>>()?,
            _ => return Ok(None),
        }))
    }

    /// The arguments in order, each list replaced by its items.
    pub(super) fn flat_operands<'b>(
        &mut self,
        scope: &Scope<'a>,
        arguments: impl IntoIterator<Item = &'b Argument>,
    ) -> Result<Vec<Value>> {
        let mut operands = Vec::new();
        for argument in arguments {
            match self.items(scope, argument)? {
                Some(items) => operands.extend(items),
                None => operands.push(self.operand(scope, argument)?),
            }
        }
        Ok(operands)
    }

    pub(super) fn operand(&mut self, scope: &Scope<'a>, argument: &Argument) -> Result<Value> {
        if let Some(items) = self.items(scope, argument)? {
            let element = match items.first().map(|&item| self.builder.module.ty(item)) {
                Some(Type::Tensor(_)) => Type::unknown_tensor(self.kind),
                first => first.cloned().unwrap_or(Type::Int),
            };
            return Ok(self.builder.list(element, &items));
        }
        let builder = &mut self.builder;
        Ok(match argument {
            Argument::None(_) => builder.none(),
            Argument::Tensor(schema::Named { name }) | Argument::Name(name) => scope.get(name)?,
            Argument::Int(value) => builder.int(*value),
            Argument::Float(value) => builder.float(value.value()),
            Argument::Bool(value) => builder.bool(*value),
            Argument::String(text) => builder.string(text),
            Argument::SymInt(inner)
            | Argument::SymFloat(inner)
            | Argument::SymBool(inner)
            | Argument::Optional(inner) => self.operand(scope, inner)?,
            Argument::ScalarType(number) => match schema::scalar_type(*number) {
                Some(number) => builder.int(number),
                None => bail!("the dtype number {number} is not known"),
            },
            // ATen has the order contiguous, preserve, channels last, channels last in 3-D.
            Argument::MemoryFormat(number @ 1..=4) => {
                builder.int([0, 2, 3, 1][*number as usize - 1])
            }
            Argument::Layout(schema::STRIDED) => builder.int(0),
            Argument::Layout(_) => bail!("sparse and MKL-DNN tensors are not supported"),
            Argument::Device(device) => {
                let index = device.index.map(|index| format!(":{index}"));
                let name = format!("{}{}", device.kind, index.unwrap_or_default());
                builder.constant(Constant::Device(name.into()))
            }
            Argument::Complex { real, imag } => {
                let parts = [real, imag].map(|part| builder.float(part.value()));
                builder.value(aten::COMPLEX_FLOAT_FLOAT, &parts, Type::Number)
            }
            _ => bail!("it takes a kind of argument that is not supported"),
        })
    }

    /// An operand with the conversions that PyTorch's argument parser applies for `declared`.
    fn typed_operand(
        &mut self,
        scope: &Scope<'a>,
        argument: &Argument,
        declared: &ops::Argument,
    ) -> Result<Value> {
        let ops::Type::List(&element) = declared.ty.required() else {
            let value = self.operand(scope, argument)?;
            return self.converted(value, declared.ty.required());
        };
        let items = match self.items(scope, argument)? {
            Some(items) => items,
            None => match self.operand(scope, argument)? {
                none if *self.builder.module.ty(none) == Type::None => return Ok(none),
                single => vec![single; declared.length.unwrap_or(1)],
            },
        };
        let items = items.into_iter().map(|item| self.converted(item, element));
        let items: Vec<Value> = items.collect::<Result<_>>()?;
        Ok(self.builder.list(item_type(element, self.kind), &items))
    }

    fn converted(&mut self, value: Value, declared: ops::Type) -> Result<Value> {
        match (declared, self.builder.module.ty(value)) {
            (ops::Type::Float, Type::Int | Type::Bool | Type::Tensor(_)) => {
                self.convert_scalar(value, &Type::Float)
            }
            (ops::Type::Int, Type::Bool | Type::Tensor(_)) => {
                self.convert_scalar(value, &Type::Int)
            }
            (ops::Type::Bool, Type::Int) => self.convert_scalar(value, &Type::Bool),
            (ops::Type::Scalar, Type::Tensor(_)) => {
                self.builder.call_value(aten::ITEM, &[value], Type::Number)
            }
            _ => Ok(value),
        }
    }
}
