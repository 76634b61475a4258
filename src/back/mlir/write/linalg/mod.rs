//! Prints a loop graph as one function of linalg on tensors, in upstream dialects only.
//!
//! Its arguments are the graph's inputs and its results the graph's outputs. If the graph has
//! checks, a last `i32` result is their status; where that is not 0, the others mean nothing.

mod checks;
mod control;
mod generic;
mod moves;
mod named;
mod sequential;

use cranelift_entity::SecondaryMap;
use indexmap::IndexSet;
use opsmith_runtime::{DType, Result, Tensor};

use super::constants::{Resources, is_large, weight_attribute};
use super::locations::Locations;
use super::{Function, TextOptions, can_fail, check_size};
use crate::back::mlir::program::Messages;
use crate::back::mlir::scalar::{Code, Loader, Name, Style, Type, Value, list, literal};
use crate::loops::{
    Atom, Dims, Graph, Load, Node, Operation, SymInt, Symbol, TensorId, TensorType,
};

/// More parts are joined in stages. The time that bufferization takes to analyse a chain of
/// insertions into one tensor grows with the cube of its length.
const MAX_INSERTIONS: usize = 16;

/// `tensor<?x4xf32>`, or the like for another `container`.
pub(crate) fn shaped_type(container: &str, shape: &[SymInt], element: impl ToString) -> String {
    let mut text = format!("{container}<");
    for size in shape {
        match size.as_constant() {
            Some(size) => text += &format!("{size}x"),
            None => text += "?x",
        }
    }
    text + &element.to_string() + ">"
}

fn tensor_type(ty: TensorType) -> String {
    shaped_type("tensor", &ty.shape, Type::from(ty.dtype))
}

/// A tensor in the text.
#[derive(Clone, Copy)]
struct Operand {
    name: Name,
    ty: TensorType,
}

/// `%1, %2 : tensor<…>, tensor<…>`, with a status at the end if there is one.
fn typed(operands: &[Operand], status: Option<Value>) -> String {
    let names = operands.iter().map(|operand| operand.name);
    let names = list(names.chain(status.map(|status| status.name)));
    match names.is_empty() {
        true => names,
        false => {
            let types: Vec<_> = operands.iter().map(|operand| operand.ty).collect();
            format!("{names} : {}", type_list(&types, status.is_some()))
        }
    }
}

fn type_list(types: &[TensorType], has_status: bool) -> String {
    let types = types.iter().map(|&ty| tensor_type(ty));
    list(types.chain(has_status.then(|| "i32".to_owned())))
}

/// The name of each tensor that has been printed.
struct Tensors<'a> {
    graph: &'a Graph,
    names: SecondaryMap<TensorId, Option<Name>>,
    /// Whether indices from data are clamped, so that the function can go on after their check.
    clamps: bool,
}

impl Tensors<'_> {
    fn get(&self, tensor: TensorId) -> Operand {
        let name = self.names[tensor].expect("a tensor is defined before it is read");
        let ty = self.graph.tensors[tensor];
        Operand { name, ty }
    }

    fn safe(&self, index: Dims, tensor: TensorId) -> Dims {
        match self.clamps {
            true => checks::clamped(index, self.graph.tensors[tensor].shape),
            false => index,
        }
    }

    /// A size or an index as MLIR's `index` type.
    fn position(&mut self, code: &mut Code, index: SymInt) -> Name {
        match index.as_constant() {
            Some(index) => code.shared(format!("arith.constant {index} : index")),
            None => {
                let value = code.index(index, self);
                code.shared(format!("arith.index_cast {value} : i64 to index"))
            }
        }
    }

    fn positions(&mut self, code: &mut Code, index: &[SymInt]) -> String {
        list(index.iter().map(|&index| self.position(code, index)))
    }
}

impl Loader for Tensors<'_> {
    fn load(&mut self, code: &mut Code, load: Load) -> Value {
        let positions = self.positions(code, &self.safe(load.index, load.tensor));
        extract(code, self.get(load.tensor), &positions)
    }
}

fn extract(code: &mut Code, tensor: Operand, positions: &str) -> Value {
    let (name, ty) = (tensor.name, tensor_type(tensor.ty));
    let text = format!("tensor.extract {name}[{positions}] : {ty}");
    code.pure(tensor.ty.dtype, text)
}

fn from_index(code: &mut Code, index: Name) -> Value {
    code.pure(
        DType::I64,
        format!("arith.index_cast {index} : index to i64"),
    )
}

struct Writer<'a> {
    code: Code,
    tensors: Tensors<'a>,
    messages: &'a mut Messages,
    noted: IndexSet<Symbol>,
    resources: Resources,
    locations: Locations,
    /// The `scf` regions that are open, innermost last.
    frames: Vec<control::Frame>,
    /// The first failure among the checks that the function has gone on after, or 0.
    deferred: Option<Value>,
    /// Whether a failure calls the support code.
    calls_out: bool,
}

/// The constants that are too large for literals, those of regions included.
fn large_constants(graph: &Graph) -> Vec<(TensorId, Tensor)> {
    let large = |node: &Node| match &node.operation {
        Operation::Constant(data) if is_large(data) => Some((node.results[0], data.clone())),
        _ => None,
    };
    graph.all_nodes().into_iter().filter_map(large).collect()
}

/// Prints `graph` as the function `name`. Without `options` it is for the reference pipeline, and
/// takes its weights after the inputs, and then the body's `%symbols` and frame.
pub(crate) fn emit(
    graph: &Graph,
    name: &str,
    options: Option<TextOptions>,
    messages: &mut Messages,
) -> Result<Function> {
    let has_status = options.is_some() && can_fail(&graph.nodes);
    let (names, clamps) = (SecondaryMap::new(), has_status && checks::can_go_on(graph));
    let mut writer = Writer {
        code: Code::new(Style::Plain),
        tensors: Tensors {
            graph,
            names,
            clamps,
        },
        messages,
        noted: IndexSet::new(),
        resources: Resources::default(),
        locations: Locations::new(options.is_some_and(|it| it.has_locations)),
        frames: Vec::new(),
        deferred: None,
        calls_out: options.is_none(),
    };
    let constants = match options.is_none_or(|it| it.separates_weights) {
        true => large_constants(graph),
        false => Vec::new(),
    };
    if writer.calls_out {
        writer.noted = crate::back::mlir::explain::noted_symbols(graph);
    }
    let arguments = graph.inputs.iter().map(|input| input.tensor);
    let arguments = arguments.chain(constants.iter().map(|(tensor, _)| *tensor));
    let attributes = |position: usize| {
        let weight = position
            .checked_sub(graph.inputs.len())
            .filter(|_| options.is_some());
        weight.map_or(String::new(), |it| format!(" {{{}}}", weight_attribute(it)))
    };
    let symbols = writer
        .calls_out
        .then(|| "%symbols: !llvm.ptr, %frame: !llvm.ptr".to_owned());
    let arguments = list(
        arguments
            .enumerate()
            .map(|(position, tensor)| {
                let (argument, attributes) = (writer.code.name(), attributes(position));
                writer.tensors.names[tensor] = Some(argument);
                format!(
                    "{argument}: {}{attributes}",
                    tensor_type(graph.tensors[tensor])
                )
            })
            .chain(symbols),
    );
    let outputs: Vec<_> = graph.outputs.iter().map(|output| output.tensor).collect();
    let types = writer.types(&outputs);
    let results = type_list(&types, has_status);
    if writer.calls_out {
        writer
            .code
            .line("func.func private @opsmith_require(!llvm.ptr, i1, i32)");
    }
    (writer.code).open(format_args!(
        "func.func @{name}({arguments}) -> ({results}) {{"
    ));
    writer.read_symbols();
    let (outputs, status) = match has_status {
        true => writer.framed(|it| it.body(&graph.nodes), &outputs, &types, true)?,
        false => (writer.body(&graph.nodes)).map(|()| (writer.operands(&outputs), None))?,
    };
    (writer.code).line(format_args!("return {}", typed(&outputs, status)));
    writer.code.close("}");
    let mut text = writer.code.finish();
    writer.locations.append_to(&mut text);
    writer.resources.append_to(&mut text);
    Ok(Function {
        text,
        weights: constants.into_iter().map(|(_, data)| data).collect(),
        has_status,
    })
}

impl Writer<'_> {
    fn types(&self, tensors: &[TensorId]) -> Vec<TensorType> {
        let types = &self.tensors.graph.tensors;
        tensors.iter().map(|&tensor| types[tensor]).collect()
    }

    fn operands(&self, tensors: &[TensorId]) -> Vec<Operand> {
        tensors.iter().map(|&id| self.tensors.get(id)).collect()
    }

    /// Names for the caller to define.
    fn fresh(&mut self, types: &[TensorType]) -> Vec<Operand> {
        let fresh = |&ty| {
            let name = self.code.name();
            Operand { name, ty }
        };
        types.iter().map(fresh).collect()
    }

    fn define(&mut self, tensors: &[TensorId], operands: &[Operand]) {
        for (&tensor, operand) in tensors.iter().zip(operands) {
            self.tensors.names[tensor] = Some(operand.name);
        }
    }

    fn read_symbols(&mut self) {
        let graph = self.tensors.graph;
        for source in &graph.symbols {
            let code = &mut self.code;
            let input = self.tensors.get(graph.inputs[source.input].tensor);
            let axis = self.tensors.position(code, source.axis.into());
            let ty = tensor_type(input.ty);
            let size = code.assign(format_args!("tensor.dim {}, {axis} : {ty}", input.name));
            let mut value = from_index(code, size);
            if (source.scale, source.offset) != (1, 0) {
                let [scale, offset] =
                    [source.scale, source.offset].map(|n| code.integer(DType::I64, n));
                let scaled = code.simple("arith.subi", value, offset);
                value = code.simple("arith.divsi", scaled, scale);
            }
            code.bind_atom(Atom::Symbol(source.symbol), value);
        }
    }

    fn empty(&mut self, ty: TensorType) -> Operand {
        let mut dynamic = ty.shape.to_vec();
        dynamic.retain(|size| size.as_constant().is_none());
        let sizes = self.tensors.positions(&mut self.code, &dynamic);
        let name = (self.code).assign(format_args!("tensor.empty({sizes}) : {}", tensor_type(ty)));
        Operand { name, ty }
    }

    /// Tensors to hand out after a failure, when their sizes may not be known.
    fn placeholders(&mut self, types: &[TensorType]) -> Vec<Operand> {
        let placeholder = |&ty: &TensorType| {
            let dynamic = ty.shape.iter().filter(|size| size.as_constant().is_none());
            let sizes = self
                .tensors
                .positions(&mut self.code, &vec![0.into(); dynamic.count()]);
            let name =
                (self.code).assign(format_args!("tensor.empty({sizes}) : {}", tensor_type(ty)));
            Operand { name, ty }
        };
        types.iter().map(placeholder).collect()
    }

    /// The same tensor under `ty`, which may know more or less about its sizes.
    fn coerce(&mut self, operand: Operand, ty: TensorType) -> Operand {
        let (from, to) = (tensor_type(operand.ty), tensor_type(ty));
        let name = match from == to {
            true => operand.name,
            false => (self.code).assign(format_args!(
                "tensor.cast {} : {from} to {to}",
                operand.name
            )),
        };
        Operand { name, ty }
    }

    fn nodes(&mut self, nodes: &[Node]) -> Result<()> {
        nodes.iter().try_for_each(|node| self.node(node))
    }

    fn constant(&mut self, data: &Tensor, ty: TensorType) -> Operand {
        if data.bytes().is_empty() {
            return self.empty(ty);
        }
        let value = self.resources.attribute(data, literal);
        let name = (self.code).assign(format_args!("arith.constant {value} : {}", tensor_type(ty)));
        Operand { name, ty }
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        let suffix = self.locations.suffix(&node.origin);
        let outer = std::mem::replace(&mut self.code.suffix, suffix);
        self.operation(node)?;
        self.code.suffix = outer;
        Ok(())
    }

    fn operation(&mut self, node: &Node) -> Result<()> {
        let types = self.types(&node.results);
        check_size(self.tensors.graph, node)?;
        let results = match &node.operation {
            Operation::Constant(_) if self.tensors.names[node.results[0]].is_some() => {
                return Ok(());
            }
            Operation::Constant(data) => vec![self.constant(data, types[0])],
            Operation::Map { axes, value } => vec![self.map(axes, *value, types[0])],
            Operation::Reduce(fold) => self.reduce(fold, &types),
            Operation::Scan(fold) => self.scan(fold, &types),
            Operation::Scatter(scatter) => vec![self.scatter(scatter, types[0])],
            Operation::Concat { axis, parts } => {
                vec![self.concat(*axis, self.operands(parts), types[0])]
            }
            Operation::Extent { symbol, value } => {
                let value = self.code.element(*value, &mut self.tensors);
                self.code.bind_atom(Atom::Symbol(*symbol), value);
                if let Some(position) = self.noted.get_index_of(symbol) {
                    let address = self.code.word("%symbols", position);
                    self.code.store_number(value, address);
                }
                Vec::new()
            }
            Operation::Check {
                domain,
                condition,
                message,
            } => {
                let holds = self.all(domain, *condition);
                let status = self.messages.status(node.origin.describe(message));
                let status = self.code.integer(DType::I32, status.into());
                self.check(*condition, holds, status);
                Vec::new()
            }
            Operation::If {
                condition,
                then,
                otherwise,
            } => self.branch(*condition, [then, otherwise], &types)?,
            Operation::Loop(repeat) => self.repeat(repeat, &types)?,
        };
        self.define(&node.results, &results);
        Ok(())
    }

    fn concat(&mut self, axis: usize, mut parts: Vec<Operand>, ty: TensorType) -> Operand {
        while parts.len() > MAX_INSERTIONS {
            let join = |some: &[Operand]| {
                let length: SymInt = some.iter().map(|part| part.ty.shape[axis]).sum();
                let shape = ty.shape.with(axis, length.named());
                self.concat(axis, some.to_vec(), TensorType { shape, ..ty })
            };
            parts = parts.chunks(MAX_INSERTIONS).map(join).collect();
        }
        let mut whole = self.empty(ty);
        let mut offsets = vec![SymInt::from(0); ty.shape.len()];
        let strides = vec![1; ty.shape.len()];
        for part in parts {
            if !part.ty.shape.iter().any(|size| size.is(0)) {
                whole = self.insert_slice(part, whole, offsets[..].into(), &strides);
            }
            offsets[axis] = (offsets[axis] + part.ty.shape[axis]).named();
        }
        whole
    }
}
