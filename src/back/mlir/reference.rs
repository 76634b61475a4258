//! The reference pipeline: any function of linalg on tensors, called through the common ABI.

use std::sync::Arc;

use opsmith_runtime::{DType, Result};

use super::bufferize::{FUNCTION, symbol_of};
use super::program::{Body, DECLARATIONS, Lowering, Messages, Program, Unit};
use super::scalar::{Code, Name, Style, Type, Value, list};
use super::write::linalg::{self, shaped_type};
use crate::back::llvm::Effort;
use crate::loops::{Dims, Graph, Node, Operation, TensorType};

/// Below this many loop iterations, optimising takes longer than it saves.
const BRIEF_WORK: i64 = 1 << 20;

/// An argument or a result of the function.
#[derive(Clone)]
pub(super) struct Port {
    pub shape: Dims,
    /// The element type as the function spells it.
    pub element: String,
    /// Whether it is a bare number, which the caller sees as a 0-d tensor.
    pub is_scalar: bool,
}

impl Port {
    fn of(ty: TensorType) -> Self {
        Self {
            shape: ty.shape,
            element: Type::from(ty.dtype).to_string(),
            is_scalar: false,
        }
    }

    fn shaped(&self, container: &str) -> String {
        shaped_type(container, &self.shape, &self.element)
    }

    fn spelling(&self) -> String {
        match self.is_scalar {
            true => self.element.clone(),
            false => self.shaped("tensor"),
        }
    }
}

/// The function that the pipeline calls. It takes the inputs and then the weights.
#[derive(Clone)]
pub(super) struct Callee {
    /// With its `@`, and quotes if it needs them.
    pub symbol: String,
    pub inputs: Vec<Port>,
    /// Each with its position among the program's.
    pub weights: Vec<(usize, Port)>,
    pub results: Vec<Port>,
    /// Whether it takes the body's `%symbols` and its frame last.
    pub takes_symbols: bool,
}

/// Adds `graph` as linalg on tensors, to be bufferized and lowered to plain loops.
pub(crate) fn add(program: &mut Program, name: &str, graph: Graph) -> Result<()> {
    let function = linalg::emit(&graph, "model", None, &mut program.messages)?;
    let port = |tensor| Port::of(graph.tensors[tensor]);
    let weights = function.weights.iter().map(|data| {
        let (dtype, shape) = (data.dtype(), data.shape().into());
        (
            program.weights.add(data),
            Port::of(TensorType { dtype, shape }),
        )
    });
    let callee = Callee {
        symbol: "@model".to_owned(),
        inputs: graph
            .inputs
            .iter()
            .map(|input| port(input.tensor))
            .collect(),
        weights: weights.collect(),
        results: graph
            .outputs
            .iter()
            .map(|output| port(output.tensor))
            .collect(),
        takes_symbols: true,
    };
    let is_brief = work(&graph.nodes).is_some_and(|work| work < BRIEF_WORK);
    let effort = if is_brief {
        Effort::Minimal
    } else {
        Effort::Loops
    };
    program.needs.halves |= graph.has_halves();
    callee.add(
        program,
        Body::new(name, graph),
        function.text.into(),
        false,
        effort,
    );
    Ok(())
}

impl Callee {
    /// Adds an entry that calls this function, which `model` defines.
    pub(super) fn add(
        &self,
        program: &mut Program,
        body: Body,
        model: Arc<str>,
        foreign: bool,
        effort: Effort,
    ) {
        let entry = program.bodies.len();
        let (head, function) = (Body::head(entry), symbol_of(entry, FUNCTION));
        let guard = Unit::glue(format!(
            "llvm.func @{function}(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
func.func private @opsmith_guard(!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
{head}
  %function = llvm.mlir.addressof @{function} : !llvm.ptr
  %status = func.call @opsmith_guard(%function, %context, %inputs, %weights, %symbols)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  return %status : i32
}}"
        ));
        let unit = Unit {
            text: caller(&body.interface, self) + DECLARATIONS,
            lowering: Lowering::Tensors {
                model,
                foreign,
                entry,
            },
            effort,
        };
        program.units.extend([unit, guard]);
        program.bodies.push(body);
        program.needs.memrefs = true;
    }
}

/// The most loop iterations that `nodes` can take, if that fits an `i64`.
fn work(nodes: &[Node]) -> Option<i64> {
    nodes.iter().try_fold(0_i64, |total, node| {
        let trips = match &node.operation {
            Operation::Loop(repeat) => repeat.count,
            other => Dims::of_extents(&other.variables()).product(),
        };
        let mut regions = node.operation.regions().into_iter();
        let inside =
            regions.try_fold(1_i64, |sum, region| sum.checked_add(work(&region.nodes)?))?;
        total.checked_add(inside.checked_mul(trips.range().max.max(0).try_into().ok()?)?)
    })
}

/// A dense, row-major memref over `data`.
fn memref(code: &mut Code, data: Name, sizes: &[Value], port: &Port) -> Name {
    let ty = match sizes.len() {
        0 => "!llvm.struct<(ptr, ptr, i64)>".to_owned(),
        rank => format!("!llvm.struct<(ptr, ptr, i64, array<{rank} x i64>, array<{rank} x i64>)>"),
    };
    let zero = code.integer(DType::I64, 0);
    let mut fields = vec![
        ("0".to_owned(), data),
        ("1".to_owned(), data),
        ("2".to_owned(), zero.name),
    ];
    let mut stride = code.integer(DType::I64, 1);
    for (axis, &size) in sizes.iter().enumerate().rev() {
        fields.extend([
            (format!("3, {axis}"), size.name),
            (format!("4, {axis}"), stride.name),
        ]);
        stride = code.simple("arith.muli", stride, size);
    }
    let mut descriptor = code.shared(format!("llvm.mlir.poison : {ty}"));
    for (field, value) in fields {
        descriptor = code.assign(format_args!(
            "llvm.insertvalue {value}, {descriptor}[{field}] : {ty}"
        ));
    }
    code.assign(format_args!(
        "builtin.unrealized_conversion_cast {descriptor} : {ty} to {}",
        port.shaped("memref")
    ))
}

/// Item `position` of `array` as an argument. It is not `writable`, so the model cannot change it.
fn argument(code: &mut Code, array: &str, position: usize, port: &Port) -> Name {
    let address = code.word(array, position);
    let data = code.load_pointer(address);
    let sizes: Vec<_> = port
        .shape
        .iter()
        .map(|&size| code.index(size, &mut ()))
        .collect();
    let (buffer, ty) = (memref(code, data, &sizes, port), port.shaped("memref"));
    match port.is_scalar {
        true => code.assign(format_args!("memref.load {buffer}[] : {ty}")),
        false => code.assign(format_args!(
            "bufferization.to_tensor {buffer} restrict : {ty} to {}",
            port.spelling()
        )),
    }
}

/// Copies a result into the output `position`. `shape` is room for its sizes.
fn deliver(code: &mut Code, result: Name, position: usize, port: &Port, shape: Name) {
    let spelling = port.spelling();
    let mut sizes = Vec::new();
    for axis in 0..port.shape.len() {
        let index = code.shared(format!("arith.constant {axis} : index"));
        let size = code.assign(format_args!("tensor.dim {result}, {index} : {spelling}"));
        sizes.push(code.pure(
            DType::I64,
            format!("arith.index_cast {size} : index to i64"),
        ));
        let address = code.word(shape, axis);
        code.store_number(sizes[axis], address);
    }
    let index = code.integer(DType::I64, position as i64);
    let data = code.assign(format_args!(
        "func.call @opsmith_output(%context, {index}, {shape}) : (!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr"
    ));
    let is_made = code.is_not_null(data);
    let status = code.integer(DType::I32, Messages::OUT_OF_MEMORY.into());
    require(code, is_made, status);
    let (buffer, ty) = (memref(code, data, &sizes, port), port.shaped("memref"));
    match port.is_scalar {
        true => code.line(format_args!("memref.store {result}, {buffer}[] : {ty}")),
        false => code.line(format_args!(
            "bufferization.materialize_in_destination {result} in writable {buffer} : ({spelling}, {ty}) -> ()"
        )),
    }
}

fn require(code: &mut Code, condition: Value, status: Value) {
    code.line(format_args!(
        "func.call @opsmith_require(%frame, {condition}, {status}) : (!llvm.ptr, i1, i32) -> ()"
    ));
}

/// The function that `support/reference.mlir` calls. `interface` defines the sizes' symbols.
fn caller(interface: &Graph, callee: &Callee) -> String {
    let mut code = Code::new(Style::Plain);
    let parameters = list(
        callee
            .inputs
            .iter()
            .chain(callee.weights.iter().map(|(_, port)| port))
            .map(Port::spelling)
            .chain(
                callee
                    .takes_symbols
                    .then(|| "!llvm.ptr, !llvm.ptr".to_owned()),
            ),
    );
    let results = list(callee.results.iter().map(Port::spelling));
    let symbol = &callee.symbol;
    code.line(format_args!(
        "func.func private {symbol}({parameters}) -> ({results})"
    ));
    code.line("func.func private @opsmith_require(!llvm.ptr, i1, i32)");
    code.open(format_args!(
        "func.func @{FUNCTION}(%frame: !llvm.ptr, %context: !llvm.ptr, %inputs: !llvm.ptr, \
         %weights: !llvm.ptr, %symbols: !llvm.ptr) -> i32 {{"
    ));
    let shape = code.words(
        callee
            .results
            .iter()
            .map(|port| port.shape.len())
            .max()
            .unwrap_or(0),
    );
    code.bind_symbols(interface);
    let mut arguments = Vec::new();
    for (position, port) in callee.inputs.iter().enumerate() {
        arguments.push(argument(&mut code, "%inputs", position, port).to_string());
    }
    for (position, port) in &callee.weights {
        arguments.push(argument(&mut code, "%weights", *position, port).to_string());
    }
    arguments.extend(callee.takes_symbols.then(|| "%symbols, %frame".to_owned()));
    let names: Vec<_> = callee.results.iter().map(|_| code.name()).collect();
    let defined = list(&names);
    let equals = if defined.is_empty() { "" } else { " = " };
    code.line(format_args!(
        "{defined}{equals}func.call {symbol}({}) : ({parameters}) -> ({results})",
        list(arguments)
    ));
    let success = code.integer(DType::I32, 0);
    for (position, (&name, port)) in names.iter().zip(&callee.results).enumerate() {
        deliver(&mut code, name, position, port, shape);
    }
    code.line(format_args!("return {success} : i32"));
    code.close("}");
    code.finish()
}
