//! Finds the strides of a view by running its entry, so that no view's rule is written twice.

use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use super::Geometry;
use crate::ir::{Constant, Module, Op, Value};
use crate::loops::vocabulary::{self, Broadcasting, IntoValue, input, output, record};
use crate::loops::{Dims, Element, Graph, Operation, TensorId};
use crate::ops;

/// The geometry of the view that `op` takes of `base`, or of each view if it gives a list.
/// `None` if another operand is not a constant, or the entry does more than pick elements.
pub(super) fn views_of(module: &Module, op: Op, base: Geometry) -> Option<Vec<Geometry>> {
    let id = module.registry_op(op).filter(|id| id.has_entry())?;
    let dtype = module.tensor_type(module.operands(op)[0])?.dtype();
    // The two parts of a complex number are tensors of their own here, which tell no strides.
    if dtype.is_some_and(DType::is_complex) {
        return None;
    }
    let recorded = record(Broadcasting::default(), || {
        let tensor = input("self", dtype.unwrap_or(DType::F32), base.sizes);
        let others = module.operands(op)[1..]
            .iter()
            .map(|&value| operand(module, value));
        let operands: Option<Vec<_>> = [Some(tensor.into_value())]
            .into_iter()
            .chain(others)
            .collect();
        Ok(operands.map(|operands| {
            let views = match ops::call(id, &operands).swap_remove(0) {
                vocabulary::Value::List(items) => items,
                single => vec![single],
            };
            for view in views {
                if let vocabulary::Value::Tensor(view) = view {
                    output(view);
                }
            }
            tensor.id()
        }))
    });
    let (graph, source) = recorded.ok()?;
    let source = source?;
    let maps = maps(&graph);
    let geometry = |view: TensorId| {
        let sizes = graph.tensors[view].shape;
        if sizes.product().is(0) {
            return Some(Geometry::row_major(sizes));
        }
        let variables = sizes.variables(0);
        let (mut tensor, mut index) = (view, Dims::of_variables(&variables));
        while tensor != source {
            let Operation::Map { axes, value } = maps.get(&tensor)? else {
                return None;
            };
            let load = value.substitute(axes, index).as_load()?;
            (tensor, index) = (load.tensor, load.index);
        }
        let position = Element::from(base.offset + index.dot(base.strides));
        let origin = Dims::from(vec![0; sizes.len()]);
        let at = |index: Dims| position.substitute(&variables, index).as_index();
        let offset = at(origin)?;
        let stride = |axis: usize| Some(at(origin.with(axis, 1))? - offset);
        let strides = (0..sizes.len()).map(stride).collect::<Option<_>>()?;
        Some(Geometry {
            sizes,
            strides,
            offset,
        })
    };
    graph
        .outputs
        .iter()
        .map(|output| geometry(output.tensor))
        .collect()
}

fn maps(graph: &Graph) -> FxHashMap<TensorId, &Operation> {
    let nodes = graph.nodes.iter();
    nodes
        .filter_map(|node| Some((*node.results.first()?, &node.operation)))
        .collect()
}

fn operand(module: &Module, value: Value) -> Option<vocabulary::Value> {
    if let Some(tensor) = module.tensor_type(value) {
        let shape = super::sizes_of(module, value)?;
        return Some(input("other", tensor.dtype()?, shape).into_value());
    }
    match module.constant(value) {
        Some(Constant::None) => Some(vocabulary::Value::None),
        Some(Constant::Bool(flag)) => Some(flag.into_value()),
        Some(Constant::Int(number)) => Some(number.into_value()),
        _ if super::is_fixed_list(module, value) => Some(module.constant_ints(value)?.into_value()),
        _ => None,
    }
}
