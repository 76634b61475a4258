//! Reads linalg on tensors into the loop IR, so that it gets the schedule, the checks and the
//! mathematical functions that torch models get.
//!
//! MLIR's passes first turn every linalg op into `linalg.generic`. A scalar becomes an `Element`,
//! a tensor a node. Whatever the text could do out of bounds gets a check.

mod algorithms;
mod attributes;
mod causal;
mod control;
mod generic;
mod lookups;
mod nests;
mod reader;
mod scalars;
mod softmax;
mod tensors;

use melior::ir::attribute::StringAttribute;
use melior::ir::operation::OperationMutLike;
use opsmith_runtime::{Result, error};

use self::attributes::Op;
pub(crate) use self::reader::Entries;
use self::reader::{Equality, Held, Reader, Source};
use super::foreign::Foreign;
use super::module::{self, Kept};
use crate::back::mlir::instance::{Instance, editable, has_name, nested, symbol_name, top_level};
use crate::loops::vocabulary::{self, Broadcasting, Tensor, record};
use crate::loops::{Atom, Graph, Rewriter, SymInt};

const PASSES: &str =
    "canonicalize,convert-elementwise-to-linalg,linalg-generalize-named-ops,lower-affine";

/// The error says which op the loop IR cannot hold, and why.
pub(crate) fn raise(function: &Foreign, entries: Entries) -> Result<Graph> {
    let instance = Instance::new();
    let (mut module, _) = module::lowered(&instance, &function.text, Kept::Algorithms)?;
    let has_calls = nested(module.as_operation())
        .into_iter()
        .any(|op| has_name(op, "func.call"));
    // The inliner crashes on an op of an unknown dialect that has a region.
    if has_calls {
        module = module::lowered(&instance, &function.text, Kept::None)?.0;
    }
    let is_entry = |&op: &Op<'_>| symbol_name(op).as_ref() == Some(&function.name);
    // The inliner drops a private function that nothing calls.
    for entry in top_level(&module).into_iter().filter(is_entry) {
        let public = StringAttribute::new(instance.context(), "public");
        editable(entry).set_attribute("sym_visibility", public.into());
    }
    instance.run(&mut module, if has_calls { "inline" } else { "" })?;
    instance.run(&mut module, PASSES)?;
    let entry = top_level(&module).into_iter().find(is_entry);
    let entry = entry.ok_or_else(|| error!("function @{} is missing", function.name))?;
    let source = Source::new(entry, &function.text, entries);
    // Each `?` is a size of its own, but kernels fuse only over sizes with one name.
    match read(function, &source, &[])? {
        (graph, equalities) if equalities.is_empty() => Ok(graph),
        (_, equalities) => Ok(read(function, &source, &equalities)?.0),
    }
}

/// The graph, in which the `known` equalities are checked first, and those that it requires.
fn read(
    function: &Foreign,
    source: &Source<'_>,
    known: &[Equality],
) -> Result<(Graph, Vec<Equality>)> {
    let mut reader = Reader::new(source);
    let recorded = record(Broadcasting::Static, || {
        let interface = &function.interface;
        let inputs = interface.inputs.iter().map(|input| {
            let ty = interface.tensors[input.tensor];
            vocabulary::input(&input.name, ty.dtype, ty.shape)
        });
        let mut inputs: Vec<Tensor> = inputs.collect();
        let mut shapes: Vec<_> = inputs.iter().map(|input| input.shape()).collect();
        let mut pending = known.to_vec();
        pending.reverse();
        while let Some(Equality {
            sizes,
            origin,
            message,
        }) = pending.pop()
        {
            reader.set_origin(origin);
            vocabulary::require(sizes[0].equals(sizes[1]), message);
            if let Some((atom, value)) = [sizes, [sizes[1], sizes[0]]]
                .into_iter()
                .find_map(replacement)
            {
                let mut rewriter = Rewriter::new().with_atom(atom, value);
                shapes
                    .iter_mut()
                    .for_each(|shape| *shape = rewriter.dims(*shape));
                (pending.iter_mut())
                    .for_each(|it| it.sizes = it.sizes.map(|size| rewriter.index(size)));
            }
        }
        (inputs.iter_mut().zip(shapes)).for_each(|(input, shape)| *input = input.with_shape(shape));
        inputs.extend(
            function
                .weights
                .iter()
                .map(|it| vocabulary::constant(it.0.clone())),
        );
        let arguments: Vec<_> = inputs.into_iter().map(Held::Tensor).collect();
        for result in reader.function(&arguments)? {
            vocabulary::output(result);
        }
        Ok(())
    });
    match recorded {
        Ok((graph, ())) => Ok((graph, reader.equalities)),
        Err(cause) => Err(error!(Unsupported; "{}", reader.describe(&cause.to_string()))),
    }
}

fn replacement([old, new]: [SymInt; 2]) -> Option<(Atom, SymInt)> {
    old.as_atom().map(|atom| (atom, new))
}
