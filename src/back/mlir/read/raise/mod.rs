//! Reads linalg on tensors into the loop IR, so that it gets the schedule, the checks and the
//! mathematical functions that torch models get.
//!
//! MLIR's passes first turn every linalg op into `linalg.generic`. A scalar becomes an `Element`,
//! a tensor a node. Whatever the text could do out of bounds gets a check.

mod attributes;
mod scalars;
mod tensors;

use std::sync::Arc;

use melior::ir::attribute::StringAttribute;
use melior::ir::operation::{OperationLike, OperationMutLike, OperationRef};
use melior::ir::{BlockLike, RegionLike, Value, ValueLike};
use opsmith_runtime::{Result, bail, error};
use rustc_hash::FxHashMap;

use crate::back::mlir::Foreign;
use crate::back::mlir::instance::{Instance, editable, position, symbol_name, top_level};
use crate::back::mlir::read::foreign::resources;
use crate::loops::{
    Dims, Element, Graph, Node, Operation, Origin, Output, SymInt, Symbol, TensorId, TensorType,
    Variable, catch,
};

const PASSES: &str =
    "inline,convert-elementwise-to-linalg,linalg-generalize-named-ops,lower-affine";

type Op<'a> = OperationRef<'a, 'a>;

#[derive(Clone, Copy)]
enum Held {
    Scalar(Element),
    Tensor(TensorId),
}

struct Reader<'a> {
    graph: Graph,
    /// By the address of each SSA value.
    values: FxHashMap<usize, Held>,
    /// The hexadecimal digits of each resource.
    resources: FxHashMap<&'a str, &'a str>,
    /// The symbols of the sizes that are no formula of the inputs' sizes.
    extents: FxHashMap<Element, SymInt>,
    origin: Arc<Origin>,
    /// The loops around the op that is being read, if it is in a tensor op's region.
    loops: Option<Vec<Variable>>,
    /// Whether the branches around that op are taken.
    reached: Element,
}

pub(crate) fn raise(function: &Foreign) -> Result<Graph> {
    let instance = Instance::new();
    let mut module = instance.parse(&function.text)?;
    let is_entry = |&op: &OperationRef<'_, '_>| symbol_name(op).as_ref() == Some(&function.name);
    // The inliner drops a private function that nothing calls.
    for entry in top_level(&module).into_iter().filter(is_entry) {
        let public = StringAttribute::new(instance.context(), "public");
        editable(entry).set_attribute("sym_visibility", public.into());
    }
    instance.run(&mut module, PASSES)?;
    let entry = top_level(&module).into_iter().find(is_entry);
    let entry = entry.ok_or_else(|| error!("function @{} is missing", function.name))?;

    let mut reader = Reader {
        graph: function.interface.clone(),
        values: FxHashMap::default(),
        resources: resources(&function.text),
        extents: FxHashMap::default(),
        origin: Arc::default(),
        loops: None,
        reached: true.into(),
    };
    let inputs = reader.graph.inputs.iter();
    let arguments: Vec<_> = inputs.map(|input| Held::Tensor(input.tensor)).collect();
    let results = catch(|| reader.region(entry, 0, &arguments)).flatten();
    let results =
        results.map_err(|cause| error!("{}", reader.origin.describe(&cause.to_string())))?;
    let output = |held| Output {
        tensor: match held {
            Held::Tensor(tensor) => tensor,
            Held::Scalar(value) => reader.map(Dims::scalar(), |_| value),
        },
        writes: None,
    };
    let outputs = results.into_iter().map(output).collect();
    Ok(Graph {
        outputs,
        ..reader.graph
    })
}

fn key(value: Value<'_, '_>) -> usize {
    value.to_raw().ptr as usize
}

fn name(op: Op<'_>) -> String {
    op.name()
        .as_string_ref()
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

impl Reader<'_> {
    /// What the region `number` of `op` yields for these arguments.
    fn region(&mut self, op: Op<'_>, number: usize, arguments: &[Held]) -> Result<Vec<Held>> {
        let block = op
            .region(number)
            .ok()
            .and_then(|region| region.first_block());
        let Some(block) = block.filter(|block| block.next_in_region().is_none()) else {
            bail!("on a GPU, a region must be one block");
        };
        for (position, &held) in arguments.iter().enumerate() {
            let argument: Value<'_, '_> = block
                .argument(position)
                .map_err(|cause| error!("{cause}"))?
                .into();
            let held = match held {
                Held::Tensor(tensor) if !attributes::is_tensor(argument) => {
                    Held::Scalar(self.load(tensor, Dims::scalar()))
                }
                other => other,
            };
            self.values.insert(key(argument), held);
        }
        let (outer, mut next) = (self.origin.clone(), block.first_operation());
        while let Some(op) = next {
            next = op.next_in_block();
            let operands: Vec<_> = op
                .operands()
                .map(|value| self.values[&key(value)])
                .collect();
            if next.is_none() {
                self.origin = outer;
                return Ok(operands);
            }
            let place = position(op.location()).map(|[line, _]| format!("line {line}"));
            self.origin = Arc::new(Origin {
                op: name(op),
                place: place.unwrap_or_default(),
                ..Origin::default()
            });
            let results = self.operation(op, &operands)?;
            self.values
                .extend(op.results().map(|result| key(result.into())).zip(results));
        }
        Ok(Vec::new())
    }

    fn operation(&mut self, op: Op<'_>, operands: &[Held]) -> Result<Vec<Held>> {
        if !op
            .results()
            .any(|result| attributes::is_tensor(result.into()))
        {
            return Ok(self
                .scalar_operation(op, operands)?
                .into_iter()
                .map(Held::Scalar)
                .collect());
        }
        if self.loops.is_some() {
            bail!("on a GPU, a tensor cannot be made inside a loop or a branch");
        }
        Ok(self
            .tensor_operation(op, operands)?
            .into_iter()
            .map(Held::Tensor)
            .collect())
    }

    /// The scalars that a region yields inside `loops`.
    fn body(
        &mut self,
        op: Op<'_>,
        number: usize,
        loops: &[Variable],
        arguments: &[Element],
    ) -> Result<Vec<Element>> {
        let outer = self.loops.replace(loops.to_vec());
        let arguments: Vec<_> = arguments.iter().copied().map(Held::Scalar).collect();
        let results = self.region(op, number, &arguments)?;
        self.loops = outer;
        results.into_iter().map(Held::scalar).collect()
    }

    fn shape(&self, tensor: TensorId) -> Dims {
        self.graph.tensors[tensor].shape
    }

    fn load(&self, tensor: TensorId, index: Dims) -> Element {
        Element::load(self.graph.tensors[tensor].dtype, tensor, index)
    }

    fn push(&mut self, operation: Operation, types: &[TensorType]) -> Vec<TensorId> {
        let results: Vec<_> = types
            .iter()
            .map(|&ty| self.graph.tensors.push(ty))
            .collect();
        self.graph.nodes.push(Node {
            results: results.clone(),
            operation,
            origin: self.origin.clone(),
        });
        results
    }

    fn map_over(&mut self, axes: Vec<Variable>, value: Element) -> TensorId {
        let (dtype, shape) = (value.dtype(), Dims::of_extents(&axes));
        self.push(
            Operation::Map { axes, value },
            &[TensorType { dtype, shape }],
        )[0]
    }

    fn map(&mut self, shape: Dims, value: impl FnOnce(Dims) -> Element) -> TensorId {
        let axes = shape.variables(0);
        let value = value(Dims::of_variables(&axes));
        self.map_over(axes, value)
    }

    /// Ends the call unless `condition` holds wherever the current op is reached.
    fn require(&mut self, condition: Element, message: &str) -> Result<()> {
        let mut condition = self.reached.guard(condition, true);
        let uses = condition.uses();
        if uses.accumulator {
            bail!("on a GPU, what is checked cannot depend on a running reduction");
        }
        let loops = self.loops.iter().flatten();
        let (domain, others): (Vec<Variable>, Vec<Variable>) =
            loops.partition(|&variable| uses.variables.contains(variable));
        for other in others {
            condition = other.extent.greater(0).guard(condition, true);
        }
        if condition.as_bool() != Some(true) {
            let message = message.to_owned();
            self.push(
                Operation::Check {
                    domain,
                    condition,
                    message,
                },
                &[],
            );
        }
        Ok(())
    }

    fn require_shape(&mut self, found: Dims, expected: Dims) -> Result<()> {
        let mut pairs = found.into_iter().zip(expected);
        pairs.try_for_each(|(a, b)| self.require(a.equals(b), "the operands' sizes differ"))
    }

    /// `value` as a size: a formula of symbols that is never negative.
    fn size(&mut self, value: Element) -> Result<SymInt> {
        let formula = value.as_index().filter(|_| value.uses().loads.is_empty());
        let formula = formula.filter(|size| size.is_at_least(0));
        if let Some(size) = formula.or_else(|| self.extents.get(&value).copied()) {
            return Ok(size);
        }
        self.require(
            value.within(SymInt::MAX_SIZE),
            "a size is negative or too large",
        )?;
        let symbol = Symbol::new(&format!("size#{}", self.extents.len()), 0, SymInt::MAX_SIZE);
        self.push(Operation::Extent { symbol, value }, &[]);
        self.extents.insert(value, symbol.into());
        Ok(symbol.into())
    }
}

impl Held {
    fn scalar(self) -> Result<Element> {
        match self {
            Self::Scalar(value) => Ok(value),
            Self::Tensor(_) => bail!("on a GPU, this op cannot take or give a tensor"),
        }
    }

    fn tensor(self) -> Result<TensorId> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Scalar(_) => bail!("expected a tensor"),
        }
    }
}
