//! Elementwise fusion: decides which maps are computed where they are read, and never stored.

use opsmith_runtime::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::access::is_bijection;
use super::constants::{Constants, uniform_value};
use super::estimate::{cost, estimate};
use super::quantised::is_code;
use crate::loops::{
    Atom, Dims, Element, Graph, Kind, Load, Node, Operation, Rewriter, Scatter, SymInt, TensorId,
    TensorType, Uses, Variable,
};

/// Bounds on one expression, which bound code size and the depth of recursion over it.
const MAX_ELEMENTS: usize = 400;
const MAX_ATOMS: usize = 32;
/// Each nested division of an index is simplified anew by every reader that it is inlined into.
const MAX_DEPTH: u32 = 8;
/// An expression this cheap may be computed again by each of a few readers.
const CHEAP: usize = 4;

type Definitions = FxHashMap<TensorId, (Vec<Variable>, Element)>;

/// What the kernels of a back end can take.
#[derive(Clone, Copy)]
pub(super) struct Appetite {
    /// Whether an operand is padded, widened or decoded as it is read, as a GPU's tiles do.
    pub reads_through: bool,
    /// Whether constant bytes stay bytes, instead of being folded into something wider.
    pub holds_codes: bool,
    /// How many distinct loads one expression may have.
    pub max_loads: usize,
}

impl Appetite {
    pub(super) const CPU: Self = Self {
        reads_through: false,
        holds_codes: false,
        max_loads: usize::MAX,
    };
    pub(super) const CODES: Self = Self {
        holds_codes: true,
        ..Self::CPU
    };
}

/// The tensors in `stored` are computed where they stand, however cheap they are.
pub(super) fn simplify(
    graph: &mut Graph,
    stored: &FxHashSet<TensorId>,
    appetite: Appetite,
) -> Result<()> {
    super::ranges::drop_idle_checks(&mut graph.nodes);
    inline_views(graph, stored, appetite)?;
    let mut nodes = std::mem::take(&mut graph.nodes);
    // A reduction that must run before a write in place is known by its result.
    let is_shortened = stored.is_empty() && super::repeats::shorten(graph, &mut nodes);
    if split_concatenations(graph, &mut nodes) || is_shortened {
        graph.nodes = nodes;
        inline_views(graph, stored, appetite)?;
        nodes = std::mem::take(&mut graph.nodes);
    }
    let mut fusion = Fusion {
        graph,
        whole: graph
            .outputs
            .iter()
            .map(|output| output.tensor)
            .chain(stored.iter().copied())
            .collect(),
        ..Fusion::new(graph, appetite.max_loads)
    };
    fusion.survey(&nodes);
    fusion.choose(&nodes);
    substitute(&mut nodes, &fusion.chosen, &mut Definitions::default());
    graph.nodes = nodes;
    graph.remove_dead_nodes();
    Ok(())
}

fn expand(definitions: &Definitions, load: Load) -> Option<Element> {
    let (axes, value) = definitions.get(&load.tensor)?;
    Some(value.substitute(axes, load.index))
}

/// Inlines views and formulas of the index everywhere, and folds constants.
pub(super) fn inline_views(
    graph: &mut Graph,
    stored: &FxHashSet<TensorId>,
    appetite: Appetite,
) -> Result<()> {
    fn block(
        graph: &Graph,
        (stored, appetite): (&FxHashSet<TensorId>, Appetite),
        nodes: &mut Vec<Node>,
        state: &mut (Definitions, Constants),
        certain: bool,
    ) -> Result<()> {
        for mut node in std::mem::take(nodes) {
            let (definitions, constants) = &mut *state;
            let mut rewriter = Rewriter::new().with_loads(|load| match expand(definitions, load) {
                Some(value) => Some(
                    value
                        .as_load()
                        .and_then(|load| constants.element(load))
                        .unwrap_or(value),
                ),
                None => constants.element(load),
            });
            node.operation
                .map_elements(|element| rewriter.element(element));
            drop(rewriter);
            let is_read_through = |value| {
                appetite.reads_through
                    && (is_padded_or_widened(value) || decodes(graph, constants, &node, value))
            };
            match &node.operation {
                Operation::Map { axes, value }
                    if (is_free(*value) || is_read_through(*value))
                        && !stored.contains(&node.results[0]) =>
                {
                    definitions.insert(node.results[0], (axes.clone(), *value));
                    constants.defer(graph, &node);
                }
                Operation::Map { value, .. }
                    if appetite.holds_codes
                        && value.dtype().size() > 1
                        && value.uses().loads.iter().any(|load| is_code(load.dtype)) => {}
                Operation::Check { condition, .. } if condition.as_bool() == Some(true) => continue,
                // A branch that would fail may never be taken.
                Operation::Check { .. } if !certain => {}
                _ => {
                    if let Some(values) = constants.fold(graph, &node)? {
                        for (&result, data) in node.results.iter().zip(values) {
                            definitions.extend(
                                uniform_value(&data).map(|value| (result, (Vec::new(), value))),
                            );
                            let origin = node.origin.clone();
                            nodes.push(Node {
                                results: vec![result],
                                operation: Operation::Constant(data),
                                origin,
                            });
                        }
                        continue;
                    }
                }
            }
            for region in node.operation.regions_mut() {
                block(graph, (stored, appetite), &mut region.nodes, state, false)?;
            }
            nodes.push(node);
        }
        Ok(())
    }
    let mut nodes = std::mem::take(&mut graph.nodes);
    block(
        graph,
        (stored, appetite),
        &mut nodes,
        &mut Default::default(),
        true,
    )?;
    graph.nodes = nodes;
    graph.remove_dead_nodes();
    Ok(())
}

fn is_tangled(uses: &Uses) -> bool {
    uses.atoms.len() > MAX_ATOMS || uses.atoms.iter().any(|atom| atom.depth() > MAX_DEPTH)
}

/// Whether computing `value` again is no slower than loading it.
fn is_free(value: Element) -> bool {
    let uses = value.uses();
    let is_direct = !uses.atoms.iter().any(|atom| matches!(atom, Atom::Data(_)));
    !is_tangled(&uses)
        && if uses.loads.is_empty() {
            cost(&uses) <= 2 * CHEAP
        } else {
            is_direct && (value.as_load().is_some() || is_widened_load(value))
        }
}

/// Whether `value` loads a 16-bit float as an f32. Stored, it would take twice the memory.
fn is_widened_load(value: Element) -> bool {
    matches!(value.kind(), Kind::Cast(inner)
        if inner.as_load().is_some() && inner.dtype().opmath() == value.dtype())
}

/// Whether `value` is a direct load that is widened, or surrounded once by a constant, or both.
fn is_padded_or_widened(value: Element) -> bool {
    let uses = value.uses();
    let (mut inner, mut paddings) = (value, 0);
    loop {
        inner = match inner.kind() {
            Kind::Cast(narrow) if narrow.dtype().size() < inner.dtype().size() => narrow,
            Kind::Guard(_, inside, fill) if fill.as_number().is_some() => {
                paddings += 1;
                inside
            }
            Kind::Load(..) => return uses.loads.len() == 1 && paddings <= 1 && !is_tangled(&uses),
            _ => return false,
        }
    }
}

/// Whether the map `node` makes a large weight from constants that take less memory, in a few steps.
fn decodes(graph: &Graph, constants: &Constants, node: &Node, value: Element) -> bool {
    const MIN_ELEMENTS: i64 = 1 << 10;
    const MAX_COST: usize = 4 * CHEAP;
    let (uses, made) = (value.uses(), graph.tensors[node.results[0]]);
    let sources: FxHashSet<_> = uses.loads.iter().map(|load| load.tensor).collect();
    let types = || sources.iter().map(|&source| graph.tensors[source]);
    let bytes = |ty: TensorType| estimate(ty.shape.product() * ty.dtype.size());
    // A source with far fewer elements is broadcast, which is no format.
    let is_packed = |ty: TensorType| (ty.shape.product() * 8).is_at_least(made.shape.product());
    constants.is_foldable(graph, node)
        && made.shape.product().is_at_least(MIN_ELEMENTS)
        && types().any(is_packed)
        && types().map(bytes).sum::<i64>() < bytes(made)
        && cost(&uses) <= MAX_COST
        && !is_tangled(&uses)
}

/// Turns each concatenation into writes to slices of one tensor, which producers can then fuse with.
/// That tensor has no defining node: all of it is written before it is read.
fn split_concatenations(graph: &mut Graph, nodes: &mut Vec<Node>) -> bool {
    let mut found = false;
    for mut node in std::mem::take(nodes) {
        for region in node.operation.regions_mut() {
            found |= split_concatenations(graph, &mut region.nodes);
        }
        let Operation::Concat { axis, parts } = &node.operation else {
            nodes.push(node);
            continue;
        };
        found = true;
        let whole = graph.tensors[node.results[0]];
        let (mut base, mut start) = (graph.tensors.push(whole), SymInt::from(0));
        for (position, &part) in parts.iter().enumerate() {
            let domain = graph.tensors[part].shape.variables(0);
            let point = Dims::of_variables(&domain);
            let (index, value) = (
                point.with(*axis, point[*axis] + start),
                Element::load(whole.dtype, part, point),
            );
            let length = domain[*axis].extent;
            let result = if position + 1 == parts.len() {
                node.results[0]
            } else {
                graph.tensors.push(whole)
            };
            let scatter = Scatter {
                base,
                domain,
                condition: true.into(),
                index,
                value,
                unique: true,
            };
            nodes.push(Node {
                results: vec![result],
                operation: Operation::Scatter(scatter),
                origin: node.origin.clone(),
            });
            base = result;
            start = start + length;
            // Written out, the place of each ragged part would be as long as the parts before it.
            if start.terms().len() > 1 && position + 1 < parts.len() {
                start = start.named();
                nodes.extend(start.as_symbol().and_then(Node::defining));
            }
        }
    }
    found
}

/// A node that will be a kernel, with the maps inlined into it so far.
struct Root {
    variables: Vec<Variable>,
    block: usize,
    is_elementwise: bool,
    is_padding: bool,
    elements: usize,
    loads: usize,
}

/// Walks backwards, so that each map is judged by how the final kernels would read it.
struct Fusion<'a> {
    graph: &'a Graph,
    /// Tensors that must exist in memory.
    whole: FxHashSet<TensorId>,
    /// Reductions, and the maps that could run as their epilogue.
    anchored: FxHashSet<TensorId>,
    roots: Vec<Root>,
    /// For each tensor, the roots that read it and at which index.
    reads: FxHashMap<TensorId, Vec<(usize, Dims)>>,
    chosen: FxHashSet<TensorId>,
    blocks: usize,
    max_loads: usize,
}

impl<'a> Fusion<'a> {
    fn new(graph: &'a Graph, max_loads: usize) -> Self {
        let (whole, anchored, chosen) = Default::default();
        Self {
            graph,
            whole,
            anchored,
            chosen,
            roots: Vec::new(),
            reads: FxHashMap::default(),
            blocks: 0,
            max_loads,
        }
    }

    fn numel(&self, tensor: TensorId) -> SymInt {
        self.graph.tensors[tensor].shape.product()
    }

    fn survey(&mut self, nodes: &[Node]) {
        let is_reduction = |node: &&Node| matches!(node.operation, Operation::Reduce(_));
        let reduced: FxHashSet<TensorId> = nodes
            .iter()
            .filter(is_reduction)
            .flat_map(|node| node.operation.reads())
            .collect();
        for node in nodes {
            self.whole.extend(node.operation.operands());
            node.operation
                .regions()
                .into_iter()
                .for_each(|region| self.survey(&region.nodes));
            let follows = |load: &Load| {
                self.anchored.contains(&load.tensor)
                    && !reduced.contains(&load.tensor)
                    && self.numel(load.tensor) == self.numel(node.results[0])
            };
            match &node.operation {
                Operation::Reduce(_) => self.anchored.extend(&node.results),
                Operation::Map { value, .. } if value.uses().loads.iter().any(follows) => {
                    self.anchored.extend(&node.results)
                }
                _ => {}
            }
        }
    }

    fn note_reads(&mut self, root: usize, loads: impl IntoIterator<Item = Load>) {
        for load in loads {
            let reads = self.reads.entry(load.tensor).or_default();
            if reads.len() > MAX_ATOMS {
                self.whole.insert(load.tensor);
            } else if !reads.contains(&(root, load.index)) {
                reads.push((root, load.index));
            }
        }
    }

    fn choose(&mut self, nodes: &[Node]) {
        self.blocks += 1;
        let block = self.blocks;
        for node in nodes.iter().rev() {
            node.operation
                .regions()
                .into_iter()
                .for_each(|region| self.choose(&region.nodes));
            let uses = Uses::of(node.operation.elements());
            if let Operation::Map { axes, .. } = &node.operation
                && let Some(reads) = self.reads.remove(&node.results[0])
                && self.is_worth_inlining(node.results[0], &uses, &reads, block)
            {
                self.chosen.insert(node.results[0]);
                for (root, index) in reads {
                    let mut rewriter = Rewriter::new().with_variables(axes, index);
                    self.roots[root].elements += uses.elements.len();
                    self.roots[root].loads += uses.loads.len().saturating_sub(1);
                    self.note_reads(
                        root,
                        uses.loads.iter().map(|load| Load {
                            index: rewriter.dims(load.index),
                            ..*load
                        }),
                    );
                }
                continue;
            }
            let (is_elementwise, is_padding) = match &node.operation {
                Operation::Map { value, .. } => (
                    true,
                    matches!(value.kind(), Kind::Guard(_, inner, _) if inner.as_load().is_some()),
                ),
                Operation::Scatter(scatter) => (scatter.unique, false),
                _ => (false, false),
            };
            // Control flow evaluates its own expressions, outside any kernel.
            let block = if node.operation.regions().is_empty() {
                block
            } else {
                0
            };
            let variables = node.operation.variables();
            self.roots.push(Root {
                variables,
                block,
                is_elementwise,
                is_padding,
                elements: uses.elements.len(),
                loads: uses.loads.len(),
            });
            self.note_reads(self.roots.len() - 1, uses.loads);
        }
    }

    fn is_worth_inlining(
        &self,
        tensor: TensorId,
        uses: &Uses,
        reads: &[(usize, Dims)],
        block: usize,
    ) -> bool {
        let roots = || reads.iter().map(|&(root, _)| &self.roots[root]);
        let fits = |root: &Root| {
            root.block == block
                && root.elements + reads.len() * uses.elements.len() <= MAX_ELEMENTS
                && root.loads + reads.len() * uses.loads.len().saturating_sub(1) <= self.max_loads
        };
        let is_tangled = |index: &Dims| is_tangled(&Uses::of(index.into_iter().map(Element::from)));
        if self.whole.contains(&tensor)
            || !roots().all(fits)
            || reads.iter().any(|(_, index)| is_tangled(index))
            || uses.atoms.iter().any(|atom| atom.depth() > MAX_DEPTH)
        {
            return false;
        }
        let shape = self.graph.tensors[tensor].shape;
        if let [(root, index)] = *reads
            && self.roots[root].is_elementwise
            && is_bijection(&self.roots[root].variables, index, shape)
        {
            return true;
        }
        // Stored, these cost nothing extra: as an epilogue, or written straight into the padded tensor.
        if self.anchored.contains(&tensor) || roots().any(|root| root.is_padding) {
            return false;
        }
        let size = estimate(shape.product());
        let points = || roots().map(|root| estimate(Dims::of_extents(&root.variables).product()));
        let is_large = |load: &&Load| estimate(self.numel(load.tensor)) >= size;
        let is_cheap = cost(uses) <= CHEAP && uses.loads.iter().filter(is_large).count() <= 1;
        // A contraction reads each operand once for every element of the other.
        let reads_once = reads.iter().all(|&(root, index)| {
            let used = Uses::of(index.into_iter().map(Element::from)).variables;
            self.roots[root]
                .variables
                .iter()
                .all(|variable| variable.extent.is(1) || used.contains(variable))
        });
        let total = points().fold(0, i64::saturating_add);
        (shape.product().is(1) && cost(uses) <= 2 * CHEAP)
            || (reads_once
                && (total <= size
                    || (is_cheap && reads.len() <= CHEAP && points().all(|points| points <= size))))
    }
}

fn substitute(nodes: &mut [Node], chosen: &FxHashSet<TensorId>, definitions: &mut Definitions) {
    for node in nodes {
        let mut rewriter = Rewriter::new().with_loads(|load| expand(definitions, load));
        node.operation
            .map_elements(|element| rewriter.element(element));
        drop(rewriter);
        for region in node.operation.regions_mut() {
            substitute(&mut region.nodes, chosen, definitions);
        }
        if let Operation::Map { axes, value } = &node.operation
            && chosen.contains(&node.results[0])
        {
            definitions.insert(node.results[0], (axes.clone(), *value));
        }
    }
}
