//! Checks that a graph keeps the rules that its types state. A failure is a fault of the compiler.

use opsmith_runtime::{DType, Result, bail};
use rustc_hash::FxHashSet;

use super::{
    Dims, Element, Fold, Graph, Kind, Load, Node, Operation, Region, Symbol, TensorId, TensorType,
    Uses, Variable,
};

/// What an expression may mention, apart from tensors.
#[derive(Clone, Copy)]
pub(crate) struct Bindings<'a> {
    pub symbols: &'a FxHashSet<Symbol>,
    pub variables: &'a [Variable],
    pub accumulators: &'a [DType],
}

impl<'a> Bindings<'a> {
    pub(crate) fn of(symbols: &'a FxHashSet<Symbol>) -> Self {
        Self {
            symbols,
            variables: &[],
            accumulators: &[],
        }
    }

    /// The loads of `elements`, provided that all else which they mention is bound.
    pub(crate) fn check(self, elements: impl IntoIterator<Item = Element>) -> Result<Vec<Load>> {
        let uses = Uses::of(elements);
        if let Some(symbol) = uses.symbols.iter().find(|it| !self.symbols.contains(it)) {
            bail!("the size `{}` is not defined", symbol.name());
        }
        if let Some(variable) = uses
            .variables
            .iter()
            .find(|it| !self.variables.contains(it))
        {
            bail!("no loop binds i{}", variable.number);
        }
        for element in uses.elements {
            if let Kind::Accumulator(position) = element.kind()
                && self.accumulators.get(position) != Some(&element.dtype())
            {
                bail!("there is no accumulator {position} of {}", element.dtype());
            }
        }
        Ok(uses.loads)
    }

    /// Sizes depend on symbols alone.
    pub(crate) fn check_sizes(self, sizes: Dims) -> Result<()> {
        match Self::of(self.symbols).check(sizes.into_iter().map(Element::from))?[..] {
            [load, ..] => bail!("a size depends on the contents of {}", load.tensor),
            [] => Ok(()),
        }
    }

    /// The loads of `fold`.
    pub(crate) fn check_fold(self, fold: &Fold) -> Result<Vec<Load>> {
        let dtypes = |all: &[Element]| all.iter().map(|it| it.dtype()).collect::<Vec<_>>();
        let (accumulators, all) = (
            dtypes(&fold.initial),
            [&fold.axes[..], &fold.steps].concat(),
        );
        if accumulators != dtypes(&fold.update) {
            bail!(
                "the accumulators {accumulators:?} become {:?}",
                dtypes(&fold.update)
            );
        }
        self.check_sizes(Dims::of_extents(&all))?;
        let first = Bindings {
            variables: &fold.axes,
            ..self
        };
        let next = Bindings {
            variables: &all,
            accumulators: &accumulators,
            ..self
        };
        Ok([
            first.check(fold.initial.iter().copied())?,
            next.check(fold.update.iter().copied())?,
        ]
        .concat())
    }
}

/// What has been defined, in the regions that are open.
struct Verifier<'a> {
    graph: &'a Graph,
    tensors: FxHashSet<TensorId>,
    symbols: FxHashSet<Symbol>,
}

pub(crate) fn verify(graph: &Graph) -> Result<()> {
    let mut verifier = Verifier {
        graph,
        tensors: FxHashSet::default(),
        symbols: graph.symbols.iter().map(|source| source.symbol).collect(),
    };
    let mut check = || {
        (graph.inputs.iter()).try_for_each(|input| verifier.define(input.tensor))?;
        verifier.nodes(&graph.nodes)?;
        for output in &graph.outputs {
            let written = output.writes.map(|input| graph.inputs[input].tensor);
            let dtype = verifier.read(output.tensor)?.dtype;
            if let Some(input) = written.filter(|&input| graph.tensors[input].dtype != dtype) {
                bail!(
                    "{} cannot be written to {input}, of another dtype",
                    output.tensor
                );
            }
        }
        Ok(())
    };
    check().map_err(|error| error.at("internal error in the loop IR"))
}

impl Verifier<'_> {
    fn define(&mut self, tensor: TensorId) -> Result<()> {
        if !self.tensors.insert(tensor) {
            bail!("{tensor} is defined twice");
        }
        Bindings::of(&self.symbols).check_sizes(self.graph.tensors[tensor].shape)
    }

    fn read(&self, tensor: TensorId) -> Result<TensorType> {
        if !self.tensors.contains(&tensor) {
            bail!("{tensor} is read where it is not defined");
        }
        Ok(self.graph.tensors[tensor])
    }

    fn read_all(&self, tensors: &[TensorId]) -> Result<Vec<TensorType>> {
        tensors.iter().map(|&tensor| self.read(tensor)).collect()
    }

    fn loads(&self, loads: Vec<Load>) -> Result<()> {
        for Load {
            dtype,
            tensor,
            index,
        } in loads
        {
            let ty = self.read(tensor)?;
            if (dtype, index.len()) != (ty.dtype, ty.shape.len()) {
                bail!("{tensor} is read as {dtype} of rank {}", index.len());
            }
        }
        Ok(())
    }

    fn nodes(&mut self, nodes: &[Node]) -> Result<()> {
        for node in nodes {
            self.node(node).map_err(|error| error.at(&node.origin.op))?;
        }
        Ok(())
    }

    /// The types of the region's results. What it defines ends with it.
    fn region(&mut self, region: &Region) -> Result<Vec<TensorType>> {
        self.nodes(&region.nodes)?;
        let types = self.read_all(&region.results);
        for node in &region.nodes {
            node.results
                .iter()
                .for_each(|it| _ = self.tensors.remove(it));
            if let Operation::Extent { symbol, .. } = &node.operation {
                self.symbols.remove(symbol);
            }
        }
        types
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        let declared: Vec<_> = node
            .results
            .iter()
            .map(|&it| self.graph.tensors[it])
            .collect();
        let (operation, variables) = (&node.operation, node.operation.variables());
        let bindings = Bindings {
            variables: &variables,
            ..Bindings::of(&self.symbols)
        };
        self.loads(match operation {
            Operation::Reduce(fold) | Operation::Scan(fold) => bindings.check_fold(fold)?,
            Operation::Scatter(scatter) => {
                let accumulators = &[scatter.value.dtype()];
                Bindings {
                    accumulators,
                    ..bindings
                }
                .check(operation.elements())?
            }
            _ => bindings.check(operation.elements())?,
        })?;
        let over = |variables: &[Variable], values: &[Element]| {
            let shape = Dims::of_extents(variables);
            let ty = |value: &Element| TensorType {
                dtype: value.dtype(),
                shape,
            };
            values.iter().map(ty).collect::<Vec<_>>()
        };
        // Each of these must be the results' types.
        let given = match operation {
            Operation::Constant(data) => {
                let (dtype, shape) = (data.dtype(), data.shape().into());
                vec![vec![TensorType { dtype, shape }]]
            }
            Operation::Map { axes, value } => vec![over(axes, &[*value])],
            Operation::Reduce(fold) => vec![over(&fold.axes, &fold.initial)],
            Operation::Scan(fold) => vec![over(&variables, &fold.initial)],
            Operation::Scatter(scatter) => {
                let (dtype, tensor, index) = (scatter.value.dtype(), scatter.base, scatter.index);
                self.loads(vec![Load {
                    dtype,
                    tensor,
                    index,
                }])?;
                vec![vec![self.read(tensor)?]]
            }
            Operation::Concat { axis, parts } => {
                let parts = self.read_all(parts)?;
                let length: super::SymInt = parts.iter().map(|part| part.shape[*axis]).sum();
                let whole = |part: &TensorType| TensorType {
                    shape: part.shape.with(*axis, length.abridged()),
                    ..*part
                };
                parts.iter().map(|part| vec![whole(part)]).collect()
            }
            Operation::Extent { symbol, .. } => {
                self.symbols.insert(*symbol);
                vec![Vec::new()]
            }
            Operation::Check { .. } => vec![Vec::new()],
            Operation::If {
                then, otherwise, ..
            } => vec![self.region(then)?, self.region(otherwise)?],
            Operation::Loop(repeat) => {
                self.symbols.insert(repeat.counter);
                repeat.carried.iter().try_for_each(|&it| self.define(it))?;
                let (first, carried) = (
                    self.read_all(&repeat.initial)?,
                    self.read_all(&repeat.carried)?,
                );
                let next = self.region(&repeat.body)?;
                repeat
                    .carried
                    .iter()
                    .for_each(|it| _ = self.tensors.remove(it));
                self.symbols.remove(&repeat.counter);
                vec![first, carried, next]
            }
        };
        if let Some(types) = given.iter().find(|&types| *types != declared) {
            bail!("the results are declared as {declared:?}, but are {types:?}");
        }
        node.results.iter().try_for_each(|&it| self.define(it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loops::vocabulary::{self, Broadcasting, Reduction};
    use crate::loops::{BinaryOp, SymInt};

    /// The sums of a matrix's doubled rows.
    fn graph() -> Graph {
        let build = || {
            let rows = SymInt::symbol("rows", 1, 9);
            let x = vocabulary::input("x", DType::F32, [rows, 4.into()]).map(|x| x * 2.0);
            vocabulary::output(
                Reduction::new(x.shape(), &[1], false).apply(BinaryOp::Add, |i| x.at(i)),
            );
            Ok(())
        };
        vocabulary::record(Broadcasting::Static, build).unwrap().0
    }

    #[test]
    fn a_broken_graph_is_named_for_its_fault() {
        type Damage = fn(&mut Graph);
        let cases: [(Damage, &str); 6] = [
            (
                |graph| graph.nodes.reverse(),
                "t1 is read where it is not defined",
            ),
            (
                |graph| graph.nodes.push(graph.nodes[0].clone()),
                "t1 is defined twice",
            ),
            (
                |graph| graph.symbols.clear(),
                "the size `rows` is not defined",
            ),
            (
                |graph| graph.tensors[graph.inputs[0].tensor].dtype = DType::I32,
                "t0 is read as float32",
            ),
            (
                |graph| graph.tensors[graph.outputs[0].tensor].shape = [3].into(),
                "the results are declared",
            ),
            (
                |graph| {
                    if let Operation::Reduce(fold) = &mut graph.nodes[1].operation {
                        fold.steps.clear();
                    }
                },
                "no loop binds i1",
            ),
        ];
        verify(&graph()).unwrap();
        for (damage, cause) in cases {
            let mut graph = graph();
            damage(&mut graph);
            let error = verify(&graph).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
