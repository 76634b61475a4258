//! Finds quantised operands in the loop IR, by structure, before their weights are widened.
//!
//! A sum of products of two of them becomes a sum of integers, with the zero points and scales
//! applied afterwards. Any other weight that is decoded from bytes is decoded where it is read.

mod coded;
mod sums;

use opsmith_runtime::{DType, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use self::coded::Coded;
pub(crate) use self::sums::Blocked;
use super::estimate::{cost, estimate};
use crate::back::targets::dots::{DOTS, Dot};
use crate::loops::{
    Dims, Element, Graph, Kind, Load, Node, Operation, Origin, TensorId, TensorType, Uses, Variable,
};

/// A smaller weight is faster widened, and saves no memory worth having.
const MIN_ELEMENTS: i64 = 1 << 10;
/// A longer decoding would take more time than the memory that it saves.
const MAX_COST: usize = 24;

pub(super) fn is_byte(dtype: DType) -> bool {
    matches!(dtype, DType::U8 | DType::I8)
}

/// Whether weights may be stored as `dtype`, to be decoded.
pub(super) fn is_code(dtype: DType) -> bool {
    is_byte(dtype) || dtype.float8().is_some()
}

/// The least and the greatest of 8-bit integers.
pub(super) fn byte_range(data: &Tensor) -> (i64, i64) {
    let flip = if data.dtype() == DType::I8 { 0x80 } else { 0 };
    let ordered = data.bytes().iter().map(|byte| byte ^ flip);
    let (low, high) = ordered.fold((255, 0), |(low, high), it| (it.min(low), it.max(high)));
    let value = |byte: u8| i64::from(byte) - i64::from(flip);
    (value(low), value(high))
}

/// The code of `dtype` that `converted` was before `shift` was added.
fn restored(converted: Element, shift: i64, dtype: DType) -> Element {
    (converted - Element::from(shift).to(converted.dtype())).to(dtype)
}

/// A value at each point of some axes.
type Formula<T> = (Vec<Variable>, T);

struct Pass<'a> {
    graph: &'a mut Graph,
    dot: Option<&'static Dot>,
    /// Whether the sums are for another compiler, which wants plain products of bytes or none.
    is_exported: bool,
    stored: &'a FxHashSet<TensorId>,
    constants: FxHashMap<TensorId, Tensor>,
    maps: FxHashMap<TensorId, Formula<Element>>,
    coded: FxHashMap<TensorId, Formula<Coded>>,
    /// The maps of constants that are not folded yet, as formulas of constants that are.
    decodings: FxHashMap<TensorId, Formula<Element>>,
    block: Block,
}

/// What holds only in the region that is being rewritten.
#[derive(Default)]
struct Block {
    nodes: Vec<Node>,
    origin: std::sync::Arc<Origin>,
    /// Tensors of codes in another dtype, by that and by what was added to them.
    converted: FxHashMap<(TensorId, DType, i64), TensorId>,
    /// Sums of codes, by their term and steps. Several weights may meet the same rows.
    sums: FxHashMap<(Element, Vec<Variable>), Element>,
    /// Where each constant and each map of bytes stands among the nodes.
    positions: FxHashMap<TensorId, usize>,
    /// Nodes that go just before the one at a position.
    earlier: FxHashMap<usize, Node>,
    /// The constants that were converted: to what, and with what added.
    moved: FxHashMap<TensorId, (TensorId, DType, i64)>,
}

/// `graph` has its views inlined, and its constants folded as far as they stay bytes.
pub(super) fn rewrite(graph: &mut Graph, stored: &FxHashSet<TensorId>, dot: Option<&'static Dot>) {
    run(graph, stored, dot, false);
}

fn run(
    graph: &mut Graph,
    stored: &FxHashSet<TensorId>,
    dot: Option<&'static Dot>,
    is_exported: bool,
) {
    let mut nodes = std::mem::take(&mut graph.nodes);
    let (constants, maps, coded, decodings, block) = Default::default();
    let mut pass = Pass {
        graph,
        dot,
        is_exported,
        stored,
        constants,
        maps,
        coded,
        decodings,
        block,
    };
    pass.region(&mut nodes);
    graph.nodes = nodes;
    graph.remove_dead_nodes();
}

/// Takes each sum of products of two quantised operands over signed bytes, for another compiler.
pub(crate) fn integer_products(graph: &mut Graph) {
    if graph.tensors.values().any(|it| is_byte(it.dtype)) {
        let dot = DOTS.iter().find(|dot| dot.operands == [DType::I8; 2]);
        run(graph, &FxHashSet::default(), dot, true);
    }
}

impl Pass<'_> {
    fn region(&mut self, nodes: &mut Vec<Node>) {
        let outer = std::mem::take(&mut self.block);
        for mut node in std::mem::take(nodes) {
            for region in node.operation.regions_mut() {
                self.region(&mut region.nodes);
            }
            self.block.origin = node.origin.clone();
            self.rewrite_sum(&mut node);
            let looked_up = |load: Load| load.is_lookup().then(|| self.decoded(load)).flatten();
            (node.operation).map_elements(|element| element.map_loads(looked_up));
            if let Operation::Map { axes, value } = &node.operation {
                self.note_decoding(node.results[0], axes, *value);
                self.note_coded(node.results[0], axes, *value);
            }
            self.push(node);
        }
        let mut block = std::mem::replace(&mut self.block, outer);
        // A table that a product also reads is stored once, as the product has it.
        let looked_up = |load: Load| {
            let &(tensor, dtype, shift) =
                block.moved.get(&load.tensor).filter(|_| load.is_lookup())?;
            Some(restored(
                Element::load(dtype, tensor, load.index),
                shift,
                load.dtype,
            ))
        };
        for (position, mut node) in block.nodes.into_iter().enumerate() {
            (node.operation).map_elements(|element| element.map_loads(looked_up));
            nodes.extend(block.earlier.remove(&position));
            nodes.push(node);
        }
    }

    fn push(&mut self, node: Node) {
        match &node.operation {
            Operation::Constant(data) => {
                self.constants.insert(node.results[0], data.clone());
                (self.block.positions).insert(node.results[0], self.block.nodes.len());
            }
            Operation::Map { axes, value } if is_byte(value.dtype()) => {
                self.maps.insert(node.results[0], (axes.clone(), *value));
                (self.block.positions).insert(node.results[0], self.block.nodes.len());
            }
            _ => {}
        }
        self.block.nodes.push(node);
    }

    /// A node for `operation`, which gives a `dtype` at each point of `axes`.
    fn node(&mut self, axes: &[Variable], dtype: DType, operation: Operation) -> Node {
        let shape = Dims::of_extents(axes);
        Node {
            results: vec![self.graph.tensors.push(TensorType { dtype, shape })],
            operation,
            origin: self.block.origin.clone(),
        }
    }

    /// Adds such a node, and returns the load of its result.
    fn define(&mut self, axes: &[Variable], dtype: DType, operation: Operation) -> Load {
        let node = self.node(axes, dtype, operation);
        let (tensor, index) = (node.results[0], Dims::of_variables(axes));
        self.push(node);
        Load {
            dtype,
            tensor,
            index,
        }
    }

    fn map(&mut self, axes: Vec<Variable>, value: Element) -> Load {
        self.define(&axes.clone(), value.dtype(), Operation::Map { axes, value })
    }

    fn expanded(&self, load: Load) -> Option<Element> {
        let (axes, value) = self.decodings.get(&load.tensor)?;
        Some(value.substitute(axes, load.index))
    }

    fn note_decoding(&mut self, tensor: TensorId, axes: &[Variable], value: Element) {
        let value = value.map_loads(|load| self.expanded(load));
        let uses = Uses::of([value]);
        let is_constant = |load: &Load| self.constants.contains_key(&load.tensor);
        if uses.loads.iter().all(is_constant)
            && uses.loads.iter().any(|load| is_code(load.dtype))
            && uses.symbols.is_empty()
            && cost(&uses) <= MAX_COST
        {
            self.decodings.insert(tensor, (axes.to_vec(), value));
        }
    }

    /// What `load` reads, from the bytes of a large weight.
    fn decoded(&self, load: Load) -> Option<Element> {
        let count = estimate(self.graph.tensors[load.tensor].shape.product());
        (count >= MIN_ELEMENTS).then(|| self.expanded(load))?
    }

    /// `codes + shift` as a `dtype`.
    fn converted(&mut self, codes: Load, dtype: DType, shift: i64) -> Load {
        let key = (codes.tensor, dtype, shift);
        let tensor = match self.block.converted.get(&key) {
            _ if (dtype, shift) == (codes.dtype, 0) => codes.tensor,
            Some(&known) => known,
            None => self.convert(codes.tensor, dtype, shift),
        };
        self.block.converted.insert(key, tensor);
        Load {
            dtype,
            tensor,
            ..codes
        }
    }

    fn convert(&mut self, tensor: TensorId, dtype: DType, shift: i64) -> TensorId {
        let change = |value: Element| match shift {
            0 => value.to(dtype),
            _ => value.to(dtype) + Element::from(shift).to(dtype),
        };
        let from = self.graph.tensors[tensor];
        let axes = from.shape.variables(0);
        if let Some(data) = self.constants.get(&tensor).filter(|_| is_byte(dtype)) {
            let bytes = data
                .bytes()
                .iter()
                .map(|byte| byte.wrapping_add(shift as u8));
            if let Ok(data) = Tensor::from_bytes(dtype, data.shape(), &bytes.collect::<Vec<_>>()) {
                let node = self.node(&axes, dtype, Operation::Constant(data.clone()));
                let converted = node.results[0];
                self.constants.insert(converted, data);
                match self.block.positions.remove(&tensor) {
                    Some(position) => {
                        self.block.earlier.insert(position, node);
                        self.block.moved.insert(tensor, (converted, dtype, shift));
                    }
                    None => self.block.nodes.push(node),
                }
                return converted;
            }
        }
        let whole = Element::load(from.dtype, tensor, Dims::of_variables(&axes));
        let Some((own, value)) = self.maps.get(&tensor).cloned() else {
            return self.map(axes, change(whole)).tensor;
        };
        // Converted first and padded then, the producer writes straight into the padded tensor.
        if let Kind::Guard(inside, inner, fill) = value.kind()
            && let Some(inner) = inner.as_load()
        {
            let inner = self.converted(inner, dtype, shift).element();
            return self.map(own, inside.guard(inner, change(fill))).tensor;
        }
        // The producer writes the converted codes alone, and other readers convert them back.
        let position =
            (self.block.positions.remove(&tensor)).filter(|_| !self.stored.contains(&tensor));
        let Some(position) = position else {
            return self.map(axes, change(whole)).tensor;
        };
        let (axes, value) = (own.clone(), change(value));
        let node = self.node(&own, dtype, Operation::Map { axes, value });
        let converted = node.results[0];
        let back = Element::load(dtype, converted, Dims::of_variables(&own));
        let value = restored(back, shift, from.dtype);
        self.block.nodes[position].operation = Operation::Map { axes: own, value };
        self.block.earlier.insert(position, node);
        converted
    }
}
