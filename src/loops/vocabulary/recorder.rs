//! The graph under construction, and its inputs and outputs.

use std::cell::RefCell;
use std::sync::Arc;

use opsmith_runtime::{DType, Result, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Tensor;
use super::random::{self, Draws};
use crate::loops::{
    Dims, Element, Graph, Input, Node, Operation, Origin, Output, SymInt, Symbol, TensorId,
    TensorType, Uses, Variable, catch, check_rank, raise,
};

/// What happens where a dynamic size meets a different one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Broadcasting {
    /// They must be equal at run time. `torch.export` has fixed every size that broadcasts at 1.
    Static,
    /// Either may be 1 at run time, and then broadcasts.
    #[default]
    Dynamic,
}

/// What holds inside one region, and is forgotten when it ends.
#[derive(Default)]
pub(super) struct Scope {
    pub nodes: Vec<Node>,
    pub checked: FxHashSet<Element>,
    pub extents: FxHashMap<Element, Symbol>,
    pub counter: Option<Symbol>,
}

#[derive(Default)]
pub(super) struct Recorder {
    pub graph: Graph,
    pub broadcasting: Broadcasting,
    /// The function's own scope, then the open regions.
    pub scopes: Vec<Scope>,
    /// The variables of the closures that are running.
    pub variables: Vec<Variable>,
    /// How each tensor of a few elements is defined, so that its contents can be read early.
    pub small: FxHashMap<TensorId, Operation>,
    pub origin: Arc<Origin>,
    node_count: usize,
    symbol_count: usize,
    pub draws: Draws,
    default_float: Option<DType>,
    /// For a complex tensor that was read from pairs: those pairs.
    pub interleaved: FxHashMap<Tensor, Tensor>,
}

/// Shapes, paddings and axis lists are no longer than this.
const SMALL: i64 = 64;

thread_local! {
    static RECORDERS: RefCell<Vec<Recorder>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn with<T>(action: impl FnOnce(&mut Recorder) -> T) -> T {
    RECORDERS
        .with_borrow_mut(|stack| action(stack.last_mut().expect("entries run inside `record`")))
}

/// Runs `cleanup` when dropped, so also when a refusal unwinds.
pub(super) struct Finally<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Runs `work` with a new, empty graph to record in. Calls may nest.
///
/// After a refusal that `work` catches itself, recording can go on.
pub(crate) fn record<T>(
    broadcasting: Broadcasting,
    work: impl FnOnce() -> Result<T>,
) -> Result<(Graph, T)> {
    let scopes = vec![Scope::default()];
    RECORDERS.with_borrow_mut(|stack| {
        stack.push(Recorder {
            broadcasting,
            scopes,
            ..Recorder::default()
        })
    });
    let _close = Finally(|| drop(RECORDERS.with_borrow_mut(Vec::pop)));
    let result = catch(work)??;
    random::advance();
    let mut graph = with(|recorder| Graph {
        nodes: std::mem::take(&mut recorder.scopes[0].nodes),
        ..std::mem::take(&mut recorder.graph)
    });
    graph.outputs.sort_by_key(|output| output.writes.is_some());
    graph.remove_dead_nodes();
    graph.define_named_sizes();
    (graph.solve_input_symbols())
        .map_err(|symbol| error!("no input's shape determines the size `{}`", symbol.name()))?;
    Ok((graph, result))
}

impl Recorder {
    pub(super) fn declare(&mut self, dtype: DType, shape: Dims) -> Tensor {
        check_rank(shape.len()).unwrap_or_else(|error| raise(error));
        Tensor::new(
            self.graph.tensors.push(TensorType { dtype, shape }),
            dtype,
            shape,
        )
    }

    pub(super) fn scope(&mut self) -> &mut Scope {
        self.scopes
            .last_mut()
            .expect("the function's scope stays open")
    }

    /// A symbol whose name no model can have.
    pub(super) fn symbol(&mut self, min: i64, max: i64) -> Symbol {
        self.symbol_count += 1;
        Symbol::new(&format!("n#{}", self.symbol_count), min, max)
    }
}

/// Appends a node with results of the given types.
pub(crate) fn push(mut operation: Operation, types: &[(DType, Dims)]) -> Vec<Tensor> {
    operation.map_elements(|element| element.weak_if(false));
    let bound = operation.variables();
    let uses = Uses::of(operation.elements());
    assert!(
        uses.variables
            .iter()
            .all(|variable| bound.contains(variable)),
        "a tensor depends on the index of an enclosing closure"
    );
    with(|recorder| {
        let results: Vec<Tensor> = types
            .iter()
            .map(|&(dtype, shape)| recorder.declare(dtype, shape))
            .collect();
        if let [result] = results[..]
            && result
                .numel()
                .as_constant()
                .is_some_and(|count| count <= SMALL)
            && operation.regions().is_empty()
        {
            recorder.small.insert(result.id(), operation.clone());
        }
        recorder.node_count += 1;
        let origin = recorder.origin.clone();
        let ids = results.iter().map(|result| result.id()).collect();
        recorder.scope().nodes.push(Node {
            results: ids,
            operation,
            origin,
        });
        results
    })
}

/// Runs `body` with fresh variables for the sizes in `shape`.
pub(super) fn with_variables<T>(shape: Dims, body: impl FnOnce(Dims) -> T) -> (Vec<Variable>, T) {
    let depth = with(|recorder| recorder.variables.len());
    let variables = shape.variables(depth as u32);
    with(|recorder| recorder.variables.extend(&variables));
    let _close = Finally(|| with(|recorder| recorder.variables.truncate(depth)));
    let result = body(Dims::of_variables(&variables));
    (variables, result)
}

/// Names the op, and its place in the source, that the next nodes belong to.
pub(crate) fn set_origin(origin: Origin) {
    with(|recorder| recorder.origin = Arc::new(origin));
}

/// What `torch.get_default_dtype()` gave when the model was made.
pub(crate) fn default_float() -> DType {
    with(|recorder| recorder.default_float.unwrap_or(DType::F32))
}

pub(crate) fn set_default_float(dtype: DType) {
    with(|recorder| recorder.default_float = Some(dtype));
}

/// How many nodes were recorded so far.
pub(crate) fn node_count() -> usize {
    with(|recorder| recorder.node_count)
}

/// Where the next node will stand among the function's own, unless a region is open.
pub(crate) fn next_position() -> Option<usize> {
    with(|recorder| match &recorder.scopes[..] {
        [only] => Some(only.nodes.len()),
        _ => None,
    })
}

/// Takes all that a scratch graph has recorded, dead or not.
pub(crate) fn take_scratch() -> Graph {
    with(|recorder| Graph {
        nodes: std::mem::take(&mut recorder.scopes[0].nodes),
        tensors: recorder.graph.tensors.clone(),
        ..Graph::default()
    })
}

/// A tensor that nothing defines, for a scratch graph.
pub(crate) fn placeholder(dtype: DType, shape: Dims) -> Tensor {
    let part = || with(|recorder| recorder.declare(dtype.part(), shape));
    match dtype.is_complex() {
        true => Tensor::complex(part(), part()),
        false => part(),
    }
}

/// A size that nothing defines, for a scratch graph.
pub(crate) fn unknown_size() -> SymInt {
    with(|recorder| recorder.symbol(0, SymInt::MAX_SIZE)).into()
}

/// Has the next checks recorded even if they repeat earlier ones.
pub(crate) fn forget_checks() {
    with(|recorder| recorder.scope().checked.clear());
}

fn add_input(
    name: &str,
    dtype: DType,
    shape: Dims,
    initial: Option<opsmith_runtime::Tensor>,
) -> Tensor {
    if dtype.is_complex() {
        let is_given = initial.is_none();
        let initial = initial.map(opsmith_runtime::Tensor::into_parts);
        let pairs = add_input(name, dtype.part(), shape.then([2]), initial);
        with(|recorder| (recorder.graph.complex).extend(is_given.then_some(pairs.id())));
        return pairs.paired();
    }
    with(|recorder| {
        let tensor = recorder.declare(dtype, shape);
        let input = Input {
            name: name.to_owned(),
            tensor: tensor.id(),
            initial,
        };
        recorder.graph.inputs.push(input);
        tensor
    })
}

/// The next of the caller's inputs. All of them come before any [`state`].
pub(crate) fn input(name: &str, dtype: DType, shape: impl Into<Dims>) -> Tensor {
    add_input(name, dtype, shape.into(), None)
}

/// A tensor that the compiled model keeps between calls; [`write_back`] changes it.
pub(crate) fn state(name: &str, initial: opsmith_runtime::Tensor) -> Tensor {
    add_input(name, initial.dtype(), initial.shape().into(), Some(initial))
}

/// The next result of the model.
pub(crate) fn output(tensor: Tensor) {
    let is_complex = tensor.dtype().is_complex();
    // A copy, because the same pairs may be both a complex and a real port.
    let tensor = if is_complex || with(|it| it.graph.complex.contains(&tensor.id())) {
        tensor.interleaved().map(|x| x)
    } else {
        tensor
    };
    with(|recorder| {
        (recorder.graph.complex).extend(is_complex.then_some(tensor.id()));
        recorder.graph.outputs.push(Output {
            tensor: tensor.id(),
            writes: None,
        })
    });
}

/// Has `value` replace the contents of an [`input`] or [`state`] when a call ends.
pub(crate) fn write_back(destination: Tensor, value: Tensor) {
    super::require_same_shape(
        destination.shape(),
        value.shape(),
        "a written input and its new value",
    );
    let value = value.converted(destination.dtype()).interleaved();
    let destination = destination.interleaved();
    with(|recorder| {
        let mut inputs = recorder.graph.inputs.iter();
        let position = inputs.position(|input| input.tensor == destination.id());
        let writes = Some(position.expect("only inputs and state are written back"));
        recorder.graph.outputs.push(Output {
            tensor: value.id(),
            writes,
        });
    });
}
