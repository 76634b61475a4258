//! What a graph looks like from outside.

use opsmith_runtime::{Signature, Size, TensorSpec};

use crate::loops::{Dims, Graph, SymInt};

/// The inputs and outputs of `graph` as a caller sees them.
pub(crate) fn signature(graph: &Graph) -> Signature {
    let size = |size: SymInt| match size.as_constant() {
        Some(size) => Size::Fixed(size as usize),
        None => {
            let [min, max] = [size.range().min, size.range().max]
                .map(|it| it.clamp(0, i64::MAX.into()) as usize);
            Size::dynamic(size.to_string(), min, max)
        }
    };
    let sizes = |shape: Dims| shape.into_iter().map(size).collect();
    let spec = |name, tensor| {
        let ty = graph.outer_type(tensor);
        TensorSpec::new(name, ty.dtype, sizes(ty.shape))
    };
    let given = &graph.inputs[..graph.given()];
    let inputs = given
        .iter()
        .map(|input| spec(input.name.clone(), input.tensor));
    let results = graph
        .outputs
        .iter()
        .filter(|output| output.writes.is_none());
    let outputs = results.enumerate().map(|(n, output)| {
        let mut spec = spec(format!("output_{n}"), output.tensor);
        spec.own_name = (graph.onnx_outputs.as_ref()).and_then(|names| names.get(n).cloned());
        spec
    });
    let written = graph.outputs.iter().filter_map(|output| output.writes);
    let written = written.filter(|&input| input < given.len());
    let random = graph.random_stream.or(graph.random_calls).is_some();
    Signature::new(
        inputs.collect(),
        outputs.collect(),
        written.collect(),
        random,
    )
}
