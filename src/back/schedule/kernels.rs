//! From nodes to kernels: attaches epilogues to reductions, and updates tensors in place.

use std::sync::Arc;

use opsmith_runtime::DType;
use rustc_hash::{FxHashMap, FxHashSet};

use super::access::invert;
use super::estimate::cost;
use super::state::{self, InPlace};
use super::{Buffer, Buffers, Kernel, Place, Plan, Step, Store, Strategy, updates, walk};
use crate::loops::{
    Dims, Element, Fold, Graph, Load, Loop, Node, Operation, Origin, Region, Rewriter, Scatter,
    TensorId, Uses, Variable,
};

pub(super) fn plan(graph: Graph, in_place: &InPlace) -> Plan {
    let buffers = graph
        .tensors
        .values()
        .map(|tensor| Buffer::workspace(tensor.dtype, tensor.shape))
        .collect();
    let mut planner = Planner {
        buffers,
        in_place,
        shared: FxHashMap::default(),
        defined: FxHashSet::default(),
    };
    for (position, input) in graph.inputs.iter().enumerate() {
        planner.place(input.tensor, Place::Input(position));
    }
    let results: Vec<TensorId> = graph.outputs.iter().map(|output| output.tensor).collect();
    let inputs: Vec<TensorId> = graph.inputs.iter().map(|input| input.tensor).collect();
    let mut steps = planner.block(
        Region {
            nodes: graph.nodes,
            results: results.clone(),
        },
        &inputs,
    );
    let mut written = Vec::new();
    for (position, &result) in results.iter().enumerate() {
        let mut buffer = planner.storage(result);
        if let Some(input) = graph.outputs[position].writes
            && inputs[input] == buffer
            && in_place.results.contains(&result)
        {
            written.push(input);
            continue;
        }
        if !matches!(planner.buffers[buffer].place, Place::Workspace) {
            buffer = planner.spare(result);
            steps.push(planner.copy(result, buffer, &Arc::default()));
        }
        planner.place(buffer, Place::Output(position));
    }
    walk(&mut steps, &mut |step| {
        let rename = |load: Load| {
            Some(
                Load {
                    tensor: planner.storage(load.tensor),
                    ..load
                }
                .element(),
            )
        };
        step.scalar_mut()
            .into_iter()
            .for_each(|scalar| *scalar = scalar.map_loads(rename));
        for kernel in step.kernels_mut() {
            if kernel
                .accesses()
                .iter()
                .any(|load| planner.shared.contains_key(&load.tensor))
            {
                kernel.rewrite(Rewriter::new().with_loads(rename));
            }
        }
    });
    Plan {
        buffers: planner.buffers,
        steps,
        slots: 0,
        in_place: written,
        continued: Vec::new(),
    }
}

struct Planner<'a> {
    buffers: Buffers,
    in_place: &'a InPlace,
    /// Tensors that took over the buffer of one that was dead.
    shared: FxHashMap<TensorId, TensorId>,
    /// Tensors that some node, input or loop defines.
    defined: FxHashSet<TensorId>,
}

/// A node, and its kernel if it is one loop nest.
type Item = (Node, Option<Kernel>);

fn reads((node, kernel): &Item) -> Vec<TensorId> {
    match kernel {
        Some(kernel) => {
            let loads = kernel.loads().into_iter().map(|load| load.tensor);
            loads
                .filter(|tensor| !node.results.contains(tensor))
                .chain(node.operation.operands())
                .collect()
        }
        None => node.operation.reads(),
    }
}

impl Planner<'_> {
    fn storage(&self, tensor: TensorId) -> TensorId {
        self.shared.get(&tensor).copied().unwrap_or(tensor)
    }

    fn place(&mut self, buffer: TensorId, place: Place) {
        self.buffers[buffer] = self.buffers[buffer].clone().at(place);
        self.defined.insert(buffer);
    }

    fn spare(&mut self, like: TensorId) -> TensorId {
        self.buffers.push(Buffer::workspace(
            self.buffers[like].dtype,
            self.buffers[like].shape,
        ))
    }

    fn copy(&self, from: TensorId, to: TensorId, origin: &Arc<Origin>) -> Step {
        let axes = self.buffers[to].shape.variables(0);
        let index = Dims::of_variables(&axes);
        let store = Store::new(
            to,
            index,
            Element::load(self.buffers[to].dtype, from, index),
        );
        Step::Run(Kernel::map(axes, vec![store], vec![origin.clone()]))
    }

    /// `carried` are the tensors from outside that this block may overwrite.
    fn block(&mut self, region: Region, carried: &[TensorId]) -> Vec<Step> {
        let mut readers: FxHashMap<TensorId, Vec<usize>> = FxHashMap::default();
        let reads_of_nodes = region.nodes.iter().map(|node| node.operation.reads());
        for (position, reads) in reads_of_nodes.chain([region.results.clone()]).enumerate() {
            reads
                .into_iter()
                .for_each(|tensor| readers.entry(tensor).or_default().push(position));
        }
        let to_item = |node: Node| {
            let kernel = kernel_of(&node, |result| readers.contains_key(&result));
            Some((node, kernel))
        };
        let mut items: Vec<Option<Item>> = region.nodes.into_iter().map(to_item).collect();
        // Backwards, so that a map of two reductions joins the later one.
        (0..items.len())
            .rev()
            .for_each(|position| _ = self.attach_epilogue(&mut items, position, &readers));
        let items: Vec<(Vec<TensorId>, Item)> = items
            .into_iter()
            .flatten()
            .map(|item| (reads(&item), item))
            .collect();

        let mut last_reader = FxHashMap::default();
        for (position, reads) in items
            .iter()
            .map(|item| &item.0)
            .chain([&region.results])
            .enumerate()
        {
            last_reader.extend(reads.iter().map(|&tensor| (tensor, position)));
        }
        let mut owned: FxHashSet<TensorId> = carried.iter().copied().collect();
        let mut steps = Vec::new();
        for (position, (reads, (node, kernel))) in items.into_iter().enumerate() {
            let is_spent = |tensor: TensorId| {
                owned.contains(&tensor)
                    && last_reader[&tensor] == position
                    && reads.iter().filter(|&&read| read == tensor).count() == 1
            };
            let results = node.results.clone();
            let is_constant = matches!(node.operation, Operation::Constant(_));
            self.node(node, kernel, &is_spent, &mut steps);
            self.defined.extend(&results);
            owned.extend(results.iter().filter(|_| !is_constant));
        }
        steps
    }

    /// Moves the reduction or the scan at `position` into its only reader, if that visits each element once.
    fn attach_epilogue(
        &self,
        items: &mut [Option<Item>],
        position: usize,
        readers: &FxHashMap<TensorId, Vec<usize>>,
    ) -> Option<()> {
        let (node, Some(reduction)) = items[position].as_ref()? else {
            return None;
        };
        let ([store], Operation::Reduce(_) | Operation::Scan(_)) =
            (&reduction.stores[..], &node.operation)
        else {
            return None;
        };
        let [reader] = readers[&store.buffer][..] else {
            return None;
        };
        let (reading_node, Some(map)) = items.get(reader)?.as_ref()? else {
            return None;
        };
        let is_elementwise = match &reading_node.operation {
            Operation::Map { .. } => true,
            Operation::Scatter(scatter) => {
                let reads_base = node.operation.reads().contains(&scatter.base);
                let is_small = updates::is_small(scatter, self.buffers[scatter.base].shape);
                scatter.unique && !reduction.stores_each_step && !(reads_base && is_small)
            }
            _ => false,
        };
        let load = map
            .loads()
            .into_iter()
            .find(|load| load.tensor == store.buffer)?;
        (is_elementwise && map.fold.update.is_empty()).then_some(())?;
        // A scan may run without vectors, so it takes no more than a conversion.
        let is_brief = || cost(&Uses::of(map.elements())) <= 2 && map.loads().len() == 1;
        (!reduction.stores_each_step || is_brief()).then_some(())?;
        self.in_place
            .may_move(store.buffer, reading_node)
            .then_some(())?;
        let point = invert(
            &map.fold.axes,
            load.index,
            self.buffers[store.buffer].shape,
            store.index,
        )?;
        let mut fused = map.clone();
        fused.rewrite(
            Rewriter::new()
                .with_variables(&map.fold.axes, point)
                .with_element(load.element(), store.value),
        );
        fused.fold = reduction.fold.clone();
        fused.stores_each_step = reduction.stores_each_step;
        fused
            .origins
            .splice(0..0, reduction.origins.iter().cloned());
        items[reader].as_mut()?.1 = Some(fused);
        items[position] = None;
        Some(())
    }

    /// Gives `to` the contents of `from`: by taking over its buffer if it is spent, else by a copy.
    /// An input's buffer goes only to a write that will be logged.
    fn initialise(
        &mut self,
        from: TensorId,
        to: TensorId,
        is_spent: bool,
        origin: &Arc<Origin>,
        steps: &mut Vec<Step>,
    ) {
        let is_input = matches!(self.buffers[self.storage(from)].place, Place::Input(_));
        if is_spent && (!is_input || self.in_place.writes.contains(&to)) {
            self.shared.insert(to, self.storage(from));
        } else if self.defined.contains(&from) {
            steps.push(self.copy(from, to, origin));
        }
    }

    fn node(
        &mut self,
        node: Node,
        kernel: Option<Kernel>,
        is_spent: &dyn Fn(TensorId) -> bool,
        steps: &mut Vec<Step>,
    ) {
        let Node {
            results,
            operation,
            origin,
        } = node;
        match operation {
            Operation::Constant(data) => self.place(results[0], Place::Constant(data)),
            Operation::Scatter(scatter) => {
                self.initialise(
                    scatter.base,
                    results[0],
                    is_spent(scatter.base),
                    &origin,
                    steps,
                );
                let buffer = self.storage(results[0]);
                if matches!(self.buffers[buffer].place, Place::Input(_)) {
                    let store = Store {
                        condition: scatter.condition,
                        ..Store::new(buffer, scatter.index, scatter.value)
                    };
                    let origins = std::slice::from_ref(&origin);
                    steps.extend(state::log(
                        &mut self.buffers,
                        &scatter.domain,
                        store,
                        origins,
                    ));
                }
            }
            Operation::Extent { symbol, value } => steps.push(Step::Bind { symbol, value }),
            Operation::Check {
                domain,
                condition,
                message,
            } => {
                let condition = self.holds_everywhere(domain, condition, &origin, steps);
                steps.push(Step::Check {
                    condition,
                    message: origin.describe(&message),
                });
            }
            Operation::If {
                condition,
                then,
                otherwise,
            } => {
                let [then, otherwise] = [then, otherwise].map(|region| {
                    let values = region.results.clone();
                    let mut steps = self.block(region, &[]);
                    steps.extend(
                        values
                            .iter()
                            .zip(&results)
                            .map(|(&from, &to)| self.copy(from, to, &origin)),
                    );
                    steps
                });
                steps.push(Step::If {
                    condition,
                    then,
                    otherwise,
                });
            }
            Operation::Loop(repeat) => {
                for ((&from, &carried), &result) in
                    repeat.initial.iter().zip(&repeat.carried).zip(&results)
                {
                    self.initialise(from, carried, is_spent(from), &origin, steps);
                    self.shared.insert(result, self.storage(carried));
                    self.defined.insert(carried);
                }
                let step = self.repeat(repeat, &origin);
                steps.push(step);
            }
            _ => {}
        }
        steps.extend(kernel.map(Step::Run));
    }

    fn repeat(&mut self, repeat: Loop, origin: &Arc<Origin>) -> Step {
        let Loop {
            counter,
            count,
            carried,
            proceed,
            body,
            ..
        } = repeat;
        let next = body.results.clone();
        let mut body = self.block(body, &carried);
        let mut moves = Vec::new();
        for (&from, &to) in next.iter().zip(&carried) {
            if self.storage(from) == self.storage(to) {
                continue;
            }
            let mut source = from;
            // It lives in a buffer that another of these copies is about to overwrite.
            if carried
                .iter()
                .any(|&other| self.storage(other) == self.storage(from))
            {
                source = self.spare(from);
                body.push(self.copy(from, source, origin));
            }
            moves.push(self.copy(source, to, origin));
        }
        body.extend(moves);
        let proceed = proceed.map_or(true.into(), |flag| {
            Element::load(DType::Bool, carried[flag], Dims::scalar())
        });
        Step::Loop {
            counter,
            count,
            proceed,
            body,
        }
    }

    fn holds_everywhere(
        &mut self,
        domain: Vec<Variable>,
        condition: Element,
        origin: &Arc<Origin>,
        steps: &mut Vec<Step>,
    ) -> Element {
        if domain.is_empty() {
            return condition;
        }
        let (flag, so_far) = (
            self.buffers
                .push(Buffer::workspace(DType::Bool, Dims::scalar())),
            Element::accumulator(DType::Bool, 0),
        );
        let fold = Fold {
            axes: Vec::new(),
            steps: domain,
            initial: vec![true.into()],
            update: vec![so_far & condition],
        };
        let store = Store::new(flag, Dims::scalar(), so_far);
        steps.push(Step::Run(Kernel {
            fold,
            ..Kernel::map(Vec::new(), vec![store], vec![origin.clone()])
        }));
        store.target().element()
    }
}

fn kernel_of(node: &Node, is_read: impl Fn(TensorId) -> bool) -> Option<Kernel> {
    let origins = vec![node.origin.clone()];
    let (fold, stores, stores_each_step) = match &node.operation {
        Operation::Map { axes, value } => {
            let store = Store::new(node.results[0], Dims::of_variables(axes), *value);
            return Some(Kernel::map(axes.clone(), vec![store], origins));
        }
        Operation::Reduce(fold) | Operation::Scan(fold) => {
            let each_step = matches!(node.operation, Operation::Scan(_));
            let index = Dims::of_variables(&if each_step {
                node.operation.variables()
            } else {
                fold.axes.clone()
            });
            let results = node
                .results
                .iter()
                .enumerate()
                .filter(|(_, result)| is_read(**result));
            let store = |(position, &result): (usize, &TensorId)| {
                Store::new(
                    result,
                    index,
                    Element::accumulator(fold.initial[position].dtype(), position),
                )
            };
            (fold.clone(), results.map(store).collect(), each_step)
        }
        Operation::Scatter(scatter) => {
            let Scatter {
                condition,
                index,
                value,
                ..
            } = *scatter;
            let old = Element::load(value.dtype(), node.results[0], index);
            let value = Rewriter::new()
                .with_element(Element::accumulator(value.dtype(), 0), old)
                .element(value);
            // Points that differ in a variable which is itself an index cannot collide.
            let is_independent =
                |variable: &Variable| scatter.unique || index.contains(&variable.index());
            let (axes, steps): (Vec<_>, Vec<_>) = scatter
                .domain
                .iter()
                .partition(|variable| is_independent(variable));
            let each_step = !steps.is_empty();
            let fold = Fold {
                axes,
                steps,
                initial: Vec::new(),
                update: Vec::new(),
            };
            (
                fold,
                vec![Store {
                    condition,
                    buffer: node.results[0],
                    index,
                    value,
                }],
                each_step,
            )
        }
        _ => return None,
    };
    Some(Kernel {
        fold,
        stores,
        stores_each_step,
        strategy: Strategy::AlongAxis,
        origins,
    })
}
