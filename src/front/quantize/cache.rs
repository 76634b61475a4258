//! Keeps the keys and values of attention in 16 bits, where they are the model's own state.

use opsmith_runtime::{DType, Result, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Quantization;
use super::floats::{is_within, narrowed};
use crate::loops::{BinaryOp, Element, Graph, Load, Node, Operation, Summand, TensorId, Uses};

/// A smaller cache would save little.
const MIN_ELEMENTS: usize = 1 << 13;

/// What one entry does with a piece of its state.
#[derive(Default)]
struct Use {
    /// The input, and what each write makes of it.
    versions: Vec<TensorId>,
    /// Whether it is only written by scatters of new values, and read after them.
    suits: bool,
    is_factor: bool,
}

/// By the position of each input that is state of the right type.
fn uses(graph: &Graph, half: DType) -> FxHashMap<usize, Use> {
    let scatters: FxHashMap<_, _> = (graph.nodes.iter())
        .filter_map(|node| match &node.operation {
            Operation::Scatter(scatter) => Some((node.results[0], scatter)),
            _ => None,
        })
        .collect();
    let written: FxHashMap<_, _> = (graph.outputs.iter())
        .filter_map(|output| Some((output.writes?, output.tensor)))
        .collect();
    let (mut uses, mut owners) = (FxHashMap::default(), FxHashMap::default());
    for (position, input) in graph.inputs.iter().enumerate() {
        let Some(first) = input.initial.as_ref().filter(|it| is_holdable(it, half)) else {
            continue;
        };
        first.release_pages();
        let mut versions = vec![written.get(&position).copied().unwrap_or(input.tensor)];
        while let Some(scatter) = scatters.get(&versions[versions.len() - 1])
            && !scatter.value.uses().accumulator
        {
            versions.push(scatter.base);
        }
        let suits = versions.last() == Some(&input.tensor);
        owners.extend(versions.iter().map(|&version| (version, position)));
        uses.insert(
            position,
            Use {
                versions,
                suits,
                ..Use::default()
            },
        );
    }
    let mut views: FxHashMap<TensorId, usize> = FxHashMap::default();
    for Node {
        results, operation, ..
    } in graph.all_nodes()
    {
        let is_write = results.first().is_some_and(|it| owners.contains_key(it));
        for operand in operation.operands().iter().filter(|_| !is_write) {
            owners
                .get(operand)
                .and_then(|it| uses.get_mut(it))
                .into_iter()
                .for_each(|it| it.suits = false);
        }
        for load in Uses::of(operation.elements()).loads {
            // A recurrence reads the old values, and would add up their errors.
            if let Some(used) = owners.get(&load.tensor).and_then(|it| uses.get_mut(it)) {
                used.suits &= load.tensor == used.versions[0];
            }
        }
        let owner = |element: Element| {
            let tensor = element.as_load()?.tensor;
            owners.get(&tensor).or(views.get(&tensor)).copied()
        };
        match operation {
            Operation::Map { value, .. } => views.extend(owner(*value).map(|it| (results[0], it))),
            Operation::Reduce(fold)
                if let Some(&[(BinaryOp::Add, term)]) = fold.reductions().as_deref() =>
            {
                let factors = Summand::of(term).into_iter().flat_map(|it| it.factors);
                for position in factors.filter_map(owner) {
                    uses.entry(position).and_modify(|it| it.is_factor = true);
                }
            }
            _ => {}
        }
    }
    for output in &graph.outputs {
        if let Some(&position) = owners
            .get(&output.tensor)
            .filter(|&&it| output.writes != Some(it))
        {
            uses.entry(position).and_modify(|it| it.suits = false);
        }
    }
    uses
}

fn is_holdable(first: &Tensor, half: DType) -> bool {
    (first.dtype(), first.shape().len() >= 3) == (DType::F32, true)
        && first.bytes().len() / 4 >= MIN_ELEMENTS
        && (half != DType::F16 || is_within(first, half::f16::MAX.to_f32()))
}

/// Narrows the state that some of `graphs` append to and multiply by. They share it by name.
pub(crate) fn narrow_caches(graphs: &mut [&mut Graph], format: Quantization) -> Result<()> {
    let half = format.half().unwrap_or(DType::F16);
    let all: Vec<_> = graphs.iter().map(|graph| uses(graph, half)).collect();
    let mut verdicts: FxHashMap<String, [bool; 3]> = FxHashMap::default();
    for (graph, uses) in graphs.iter().zip(&all) {
        for (position, input) in graph.inputs.iter().enumerate().skip(graph.given()) {
            let [suits, is_written, is_factor] = verdicts
                .entry(input.name.clone())
                .or_insert([true, false, false]);
            let used = uses.get(&position);
            *suits &= used.is_some_and(|it| it.suits);
            *is_written |= used.is_some_and(|it| it.versions.len() > 1);
            *is_factor |= used.is_some_and(|it| it.is_factor);
        }
    }
    for (graph, uses) in graphs.iter_mut().zip(all) {
        let mut versions = FxHashSet::default();
        for (position, used) in uses {
            let input = &mut graph.inputs[position];
            if let (Some(first), [true, true, true]) = (&mut input.initial, verdicts[&input.name]) {
                *first = narrowed(first, half)?;
                versions.extend(used.versions);
            }
        }
        versions
            .iter()
            .for_each(|&it| graph.tensors[it].dtype = half);
        if !versions.is_empty() {
            rewrite(&mut graph.nodes, &versions, half);
        }
    }
    Ok(())
}

fn rewrite(nodes: &mut Vec<Node>, versions: &FxHashSet<TensorId>, half: DType) {
    let widened = |load: Load| {
        (versions.contains(&load.tensor)).then(|| {
            Load {
                dtype: half,
                ..load
            }
            .element()
            .to(load.dtype)
        })
    };
    for mut node in std::mem::take(nodes) {
        (node.operation.regions_mut().into_iter())
            .for_each(|it| rewrite(&mut it.nodes, versions, half));
        node.operation
            .map_elements(|element| element.map_loads(widened));
        if let Operation::Scatter(scatter) = &mut node.operation
            && versions.contains(&scatter.base)
        {
            let size = scatter.value.abs();
            let overflows = size.greater(half::f16::MAX.to_f64()) & size.less(f64::INFINITY);
            nodes.extend((half == DType::F16).then(|| Node {
                results: Vec::new(),
                operation: Operation::Check {
                    domain: scatter.domain.clone(),
                    condition: scatter.condition.guard(!overflows, true),
                    message: "a value is too large for a cache in float16: quantise to bf16, or not at all".to_owned(),
                },
                origin: node.origin.clone(),
            }));
            scatter.value = scatter.value.to(half);
        }
        nodes.push(node);
    }
}
