//! Prints a loop graph in a dialect whose ops take whole arrays and have no loops inside.
//!
//! Each subexpression of a nest becomes an array over just the variables that it mentions. A
//! tensor stays in the order and at the size that it was computed in, until an op needs another.
//! So a chain of convolutions keeps its channels last, and most broadcasts are never made.
//!
//! No such dialect can leave a function early. The status notes the first check that fails, and
//! every index that comes from data is clamped, so that what follows stays in bounds.

mod control;
mod elements;
mod folds;
mod loads;
mod moves;
mod ops;
mod print;
mod scatter;

pub(super) use ops::{Array, Block};

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use opsmith_runtime::{DType, Result};
use rustc_hash::FxHashMap;

use self::elements::Nest;
use self::ops::Ops;
use super::constants::Spelling;
use super::structure::{Access, Convolution, Move, Pooling, Product, View};
use super::{Function, TextOptions, can_fail, check_size};
use crate::back::mlir::program::Messages;
use crate::loops::interpret::Interpreter;
use crate::loops::{
    BinaryOp, Dims, Element, Graph, Node, Operation, Origin, Predicate, SymInt, Symbol, TensorId,
    TensorType, UnaryOp, Variable, refuse,
};

/// How a dialect spells what all of them have.
pub(super) struct Syntax {
    /// What messages call it.
    pub name: &'static str,
    /// The op, and its attribute.
    pub constant: [&'static str; 2],
    pub branch: &'static str,
    pub repeat: &'static str,
    pub terminator: &'static str,
    pub element: fn(DType) -> String,
    pub number: Spelling,
    /// Whether a region sees nothing but its arguments.
    pub isolates_regions: bool,
    /// Whether an elementwise op stretches a dimension of one element by itself.
    pub broadcasts: bool,
    /// Whether [`Target::put`] can combine rows that meet.
    pub combines_rows: bool,
    /// Whether its back ends expect weights to be constants in the layout that an op takes.
    pub moves_constants: bool,
}

/// The ops of one dialect. Where it has none, a method gives `None` if there is another way to
/// say the same, and otherwise [refuses](Writer::lacks).
pub(super) trait Target {
    fn syntax(&self) -> &'static Syntax;
    /// What the dialect has none of, if `ty` is such a thing.
    fn flaw(&self, ty: TensorType) -> Option<String>;
    /// `element` in simpler terms, if its outermost operation has no op.
    fn expand(&self, element: Element) -> Option<Element>;

    fn unary(&self, writer: &mut Writer, op: UnaryOp, operand: Array) -> Array;
    /// No divisor traps, and no shift exceeds the width.
    fn binary(&self, writer: &mut Writer, op: BinaryOp, operands: [Array; 2]) -> Array;
    fn compare(&self, writer: &mut Writer, predicate: Predicate, operands: [Array; 2]) -> Array;
    fn select(&self, writer: &mut Writer, operands: [Array; 3]) -> Array;
    /// Never to a bool. A float that the integer type cannot hold may give anything.
    fn cast(&self, writer: &mut Writer, operand: Array, dtype: DType) -> Array;
    fn bitcast(&self, writer: &mut Writer, operand: Array, dtype: DType) -> Array;

    /// The size of a dimension, as a 0-d integer.
    fn size(&self, writer: &mut Writer, array: Array, axis: usize) -> Array;
    /// The `I64`s below `count`.
    fn iota(&self, writer: &mut Writer, count: SymInt) -> Array;
    /// Whether [`apply`](Self::apply) can make this move of an array of `shape`.
    fn can_apply(&self, next: &Move, shape: Dims) -> bool;
    fn apply(&self, writer: &mut Writer, next: &Move, operand: Array) -> Array;
    fn concat(&self, writer: &mut Writer, parts: &[Array], axis: usize, shape: Dims) -> Array;
    /// The rows of `table` at `positions`, whose dimensions come first in the result.
    fn take(&self, writer: &mut Writer, table: Array, positions: Array) -> Array;
    /// The matrix `table` with `rows` at the list of `positions`. With `op` they are combined with
    /// what is there. Without, it is open which of two rows for one position stays.
    fn put(&self, writer: &mut Writer, operands: [Array; 3], op: Option<BinaryOp>) -> Array;

    /// The result may keep `axes`, with one element each.
    fn reduce(
        &self,
        writer: &mut Writer,
        op: BinaryOp,
        operand: Array,
        axes: &[usize],
    ) -> Option<Array>;
    fn product(&self, writer: &mut Writer, product: &Product) -> Option<Field>;
    fn convolution(&self, writer: &mut Writer, convolution: Convolution) -> Option<Field>;
    fn pooling(&self, writer: &mut Writer, pooling: Pooling) -> Option<Field>;
}

/// A value at each point of the variables in `frame`: see the note "Frames".
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub array: Array,
    pub frame: Dims,
}

/// A tensor of the graph, which is `field` at `axes`.
#[derive(Clone)]
struct Stored {
    axes: Vec<Variable>,
    field: Field,
    origin: Arc<Origin>,
    /// If it is a copy of another among zeros: what it is at `axes`.
    padding: Option<Element>,
}

pub(super) struct Writer<'a> {
    graph: &'a Graph,
    target: &'a dyn Target,
    messages: &'a mut Messages,
    ops: Ops,
    origin: Arc<Origin>,
    tensors: SecondaryMap<TensorId, Option<Stored>>,
    /// The small tensors that are known now.
    known: Interpreter,
    /// Each is 0-d. The inputs' sizes are measured where they are needed.
    symbols: FxHashMap<Symbol, Array>,
    nest: Nest,
    status: Option<Array>,
}

/// Prints `graph` as the function `name`, with the arguments and results that it has in linalg.
pub(super) fn emit(
    graph: &Graph,
    name: &str,
    target: &dyn Target,
    options: TextOptions,
    messages: &mut Messages,
) -> Result<Function> {
    let mut writer = Writer {
        graph,
        target,
        messages,
        ops: Ops::default(),
        origin: Arc::default(),
        tensors: SecondaryMap::new(),
        known: Interpreter::default(),
        symbols: FxHashMap::default(),
        nest: Nest::default(),
        status: None,
    };
    for node in graph.all_nodes() {
        check_size(graph, node)?;
    }
    let has_status = can_fail(&graph.nodes);
    let inputs: Vec<_> = graph.inputs.iter().map(|input| input.tensor).collect();
    let body = writer.block(&writer.types(&inputs), |writer, arguments| {
        writer.define_all(&inputs, arguments);
        writer.status = has_status.then(|| writer.scalar(Element::zero(DType::I32)));
        writer.nodes(&graph.nodes);
        let outputs = graph.outputs.iter().map(|output| {
            writer.origin = writer.stored(output.tensor).origin.clone();
            writer.whole(output.tensor)
        });
        let outputs: Vec<_> = outputs.collect();
        outputs.into_iter().chain(writer.status).collect()
    });
    let (text, weights) = print::function(body, name, target.syntax(), options);
    Ok(Function {
        text,
        weights,
        has_status,
    })
}

impl Writer<'_> {
    /// Refuses the op that is being printed, since the dialect has no `what`.
    pub(super) fn lacks(&self, what: impl std::fmt::Display) -> ! {
        let cause = format!("{} has no {what}", self.target.syntax().name);
        refuse!(Unsupported; "{}", self.origin.describe(&cause))
    }

    fn types(&self, tensors: &[TensorId]) -> Vec<TensorType> {
        tensors.iter().map(|&it| self.graph.tensors[it]).collect()
    }

    fn stored(&self, tensor: TensorId) -> &Stored {
        let stored = self.tensors[tensor].as_ref();
        stored.expect("a tensor is defined before it is read")
    }

    fn define(&mut self, tensor: TensorId, axes: &[Variable], field: Field) -> &mut Stored {
        self.tensors[tensor].insert(Stored {
            axes: axes.to_vec(),
            field,
            origin: self.origin.clone(),
            padding: None,
        })
    }

    fn define_all(&mut self, tensors: &[TensorId], arrays: &[Array]) {
        for (&tensor, &array) in tensors.iter().zip(arrays) {
            let axes = array.ty.shape.variables(0);
            self.define(tensor, &axes, Field::of(array));
        }
    }

    /// The tensor in its own shape.
    fn whole(&mut self, tensor: TensorId) -> Array {
        let Stored { axes, field, .. } = self.stored(tensor);
        self.arranged(*field, Dims::of_variables(axes)).array
    }

    /// The dimension of an input that has this size, if there is one.
    pub(super) fn dimension_of(&mut self, size: SymInt) -> Option<(Array, usize)> {
        let (tensor, axis) = self.graph.inputs.iter().find_map(|input| {
            let shape = self.graph.tensors[input.tensor].shape;
            Some((input.tensor, shape.iter().position(|&own| own == size)?))
        })?;
        Some((self.whole(tensor), axis))
    }

    fn nodes(&mut self, nodes: &[Node]) {
        let outer = self.origin.clone();
        for node in nodes {
            self.origin = node.origin.clone();
            self.nested(|writer| writer.node(node));
        }
        self.origin = outer;
    }

    fn node(&mut self, node: &Node) {
        let results = &node.results[..];
        let define_each = |writer: &mut Self, axes: &[Variable], fields: Vec<Field>| {
            for (&result, field) in results.iter().zip(fields) {
                writer.define(result, axes, field);
            }
        };
        match &node.operation {
            Operation::Constant(data) => {
                self.known.tensors.insert(results[0], data.clone());
                let array = self.constant(data.clone());
                self.define_all(results, &[array]);
            }
            Operation::Map { axes, value } => {
                let field = self.element(*value);
                let fill = Access::of(*value, self.graph).and_then(|access| access.fill);
                let is_padding = fill.is_some_and(|fill| fill.as_f64() == Some(0.0));
                self.define(results[0], axes, field).padding = is_padding.then_some(*value);
                let data = self.tabulated(axes, *value);
                (self.known.tensors).extend(data.map(|data| (results[0], data)));
            }
            Operation::Reduce(fold) => {
                let fields = self.reduce(fold);
                define_each(self, &fold.axes, fields);
            }
            Operation::Scan(fold) => {
                let fields = self.scan(fold);
                define_each(self, &node.operation.variables(), fields);
            }
            Operation::Scatter(scatter) => {
                let field = self.scatter(scatter);
                let axes = self.graph.tensors[scatter.base].shape.variables(0);
                self.define(results[0], &axes, field);
            }
            Operation::Concat { axis, parts } => self.concat(results[0], *axis, parts),
            Operation::Extent { symbol, value } => {
                let value = self.scalar(*value);
                self.symbols.insert(*symbol, value);
            }
            Operation::Check {
                domain,
                condition,
                message,
            } => self.check(domain, *condition, message),
            Operation::If {
                condition,
                then,
                otherwise,
            } => self.branch(*condition, [then, otherwise], results),
            Operation::Loop(repeat) => self.repeat(repeat, results),
        }
    }

    /// Joins the parts in the order that the first one lies in.
    fn concat(&mut self, result: TensorId, axis: usize, parts: &[TensorId]) {
        let first = self.stored(parts[0]);
        let place = |item| first.axes.iter().position(|it| it.index() == item);
        let mut order: Vec<usize> = (0..first.axes.len()).collect();
        let lying: Vec<_> = (first.field.frame.into_iter().filter(|it| !it.is(0)))
            .filter_map(place)
            .collect();
        let slots = order.iter_mut().filter(|slot| lying.contains(slot));
        slots.zip(&lying).for_each(|(slot, &own)| *slot = own);
        let frame = |axes: &[Variable]| order.iter().map(|&it| axes[it].index()).collect::<Dims>();
        let arrays = parts.iter().map(|&part| {
            let Stored { axes, field, .. } = self.stored(part);
            self.arranged(*field, frame(axes)).array
        });
        let arrays: Vec<_> = arrays.collect();
        let axes = self.graph.tensors[result].shape.variables(0);
        let (frame, along) = (
            frame(&axes),
            order.iter().take_while(|&&it| it != axis).count(),
        );
        let shape = View::at(frame).source_shape();
        let array = self.target.concat(self, &arrays, along, shape);
        self.define(result, &axes, Field { array, frame });
    }
}

impl Field {
    /// `array` over variables that are numbered from 0.
    fn of(array: Array) -> Self {
        let frame = Dims::of_variables(&array.ty.shape.variables(0));
        Self { array, frame }
    }
}
