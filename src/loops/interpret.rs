//! Evaluates the loop IR directly. It folds constants and checks tests; models never run on it.

use std::rc::Rc;

use opsmith_runtime::{DType, Result, Tensor, bail};
use rustc_hash::FxHashMap;

use super::{
    Atom, Dims, Element, Fold, Graph, Kind, Node, Number, Operation, Scatter, SymInt, Symbol,
    TensorId, Variable,
};

/// Points are evaluated this many at a time, which spreads the cost of walking an expression.
const BATCH: usize = 1024;

/// The values of tensors and symbols so far.
#[derive(Default)]
pub(crate) struct Interpreter {
    pub tensors: FxHashMap<TensorId, Tensor>,
    pub symbols: FxHashMap<Symbol, i64>,
}

type Column<T> = Rc<[T]>;

/// Some points of a loop nest, and what was computed at them.
struct Points<'a> {
    interpreter: &'a Interpreter,
    count: usize,
    atoms: FxHashMap<Atom, Column<i64>>,
    elements: FxHashMap<Element, Column<Number>>,
}

impl Interpreter {
    pub(crate) fn integer(&self, value: SymInt) -> i64 {
        value
            .as_constant()
            .unwrap_or_else(|| self.points(1).index(value)[0])
    }

    fn scalar(&self, value: Element) -> i64 {
        self.points(1).element(value)[0].integer()
    }

    fn sizes(&self, shape: Dims) -> Vec<usize> {
        shape
            .into_iter()
            .map(|size| self.integer(size).max(0) as usize)
            .collect()
    }

    fn points(&self, count: usize) -> Points<'_> {
        Points {
            interpreter: self,
            count,
            atoms: FxHashMap::default(),
            elements: FxHashMap::default(),
        }
    }

    /// The row-major positions `range` of a nest.
    fn points_of(&self, variables: &[Variable], range: std::ops::Range<usize>) -> Points<'_> {
        let mut points = self.points(range.len());
        let mut stride = 1;
        for (&variable, size) in variables
            .iter()
            .zip(self.sizes(Dims::of_extents(variables)))
            .rev()
        {
            let column = range
                .clone()
                .map(|position| (position / stride % size) as i64)
                .collect();
            points.atoms.insert(Atom::Variable(variable), column);
            stride *= size;
        }
        points
    }

    fn batches(
        &self,
        variables: &[Variable],
        length: usize,
    ) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
        let count: usize = self.sizes(Dims::of_extents(variables)).iter().product();
        (0..count)
            .step_by(length)
            .map(move |start| start..count.min(start + length))
    }

    /// `value` at each point of a nest, in row-major order.
    pub(crate) fn tabulate(&self, variables: &[Variable], value: SymInt) -> Vec<i64> {
        let batches = self.batches(variables, BATCH);
        batches
            .flat_map(|range| self.points_of(variables, range).index(value).to_vec())
            .collect()
    }

    /// The tensor that has `value` at each point of `axes`.
    pub(crate) fn map(&self, axes: &[Variable], value: Element) -> Result<Tensor> {
        let mut result = Tensor::zeros(value.dtype(), &self.sizes(Dims::of_extents(axes)))?;
        for range in self.batches(axes, BATCH) {
            let values = self.points_of(axes, range.clone()).element(value);
            store(&mut result, range, &values);
        }
        Ok(result)
    }

    /// Defines the node's results, or fails as the compiled code would.
    pub(crate) fn execute(&mut self, graph: &Graph, node: &Node) -> Result<()> {
        let allocate = |id: &TensorId| {
            Tensor::zeros(
                graph.tensors[*id].dtype,
                &self.sizes(graph.tensors[*id].shape),
            )
        };
        let results = match &node.operation {
            Operation::Constant(data) => vec![data.clone()],
            Operation::Map { axes, value } => vec![self.map(axes, *value)?],
            Operation::Reduce(fold) | Operation::Scan(fold) => {
                let mut results = node
                    .results
                    .iter()
                    .map(allocate)
                    .collect::<Result<Vec<_>>>()?;
                self.fold(
                    fold,
                    matches!(node.operation, Operation::Scan(_)),
                    &mut results,
                );
                results
            }
            Operation::Scatter(scatter) => vec![self.scatter(scatter)],
            Operation::Concat { axis, parts } => {
                let mut result = allocate(&node.results[0])?;
                let rows: usize = result.shape()[..*axis].iter().product();
                let mut rest = result.bytes_mut();
                for (row, part) in
                    (0..rows).flat_map(|row| parts.iter().map(move |part| (row, part)))
                {
                    let bytes = self.tensors[part].bytes();
                    let length = bytes.len() / rows;
                    let (target, after) = rest.split_at_mut(length);
                    target.copy_from_slice(&bytes[row * length..][..length]);
                    rest = after;
                }
                vec![result]
            }
            Operation::Extent { symbol, value } => {
                self.symbols.insert(*symbol, self.scalar(*value));
                Vec::new()
            }
            Operation::Check {
                domain,
                condition,
                message,
            } => {
                let fails = |range| {
                    self.points_of(domain, range)
                        .element(*condition)
                        .contains(&Number::default())
                };
                if self.batches(domain, BATCH).any(fails) {
                    bail!("{}", node.origin.describe(message));
                }
                Vec::new()
            }
            Operation::If {
                condition,
                then,
                otherwise,
            } => {
                let region = if self.scalar(*condition) != 0 {
                    then
                } else {
                    otherwise
                };
                region
                    .nodes
                    .iter()
                    .try_for_each(|node| self.execute(graph, node))?;
                self.values(&region.results)
            }
            Operation::Loop(repeat) => {
                let mut carried = self.values(&repeat.initial);
                for counter in 0..self.integer(repeat.count) {
                    if repeat
                        .proceed
                        .is_some_and(|flag| carried[flag].bytes() == [0])
                    {
                        break;
                    }
                    self.symbols.insert(repeat.counter, counter);
                    self.tensors
                        .extend(repeat.carried.iter().copied().zip(carried));
                    repeat
                        .body
                        .nodes
                        .iter()
                        .try_for_each(|node| self.execute(graph, node))?;
                    carried = self.values(&repeat.body.results);
                }
                carried
            }
        };
        self.tensors
            .extend(node.results.iter().copied().zip(results));
        Ok(())
    }

    fn values(&self, ids: &[TensorId]) -> Vec<Tensor> {
        ids.iter().map(|id| self.tensors[id].clone()).collect()
    }

    fn fold(&self, fold: &Fold, keep_steps: bool, results: &mut [Tensor]) {
        let steps: usize = self.sizes(Dims::of_extents(&fold.steps)).iter().product();
        for range in self.batches(&fold.axes, BATCH) {
            let mut points = self.points_of(&fold.axes, range.clone());
            let axes = points.atoms.clone();
            let mut running: Vec<_> = fold
                .initial
                .iter()
                .map(|&first| points.element(first))
                .collect();
            for step in 0..steps {
                points.atoms.clone_from(&axes);
                for (atom, value) in self.points_of(&fold.steps, step..step + 1).atoms {
                    points
                        .atoms
                        .insert(atom, vec![value[0]; range.len()].into());
                }
                let accumulators = fold.initial.iter().enumerate();
                let accumulators = accumulators
                    .map(|(position, first)| Element::accumulator(first.dtype(), position));
                points.elements = accumulators.zip(running).collect();
                running = fold
                    .update
                    .iter()
                    .map(|&next| points.element(next))
                    .collect();
                for (result, column) in results.iter_mut().zip(&running).filter(|_| keep_steps) {
                    store(
                        result,
                        range.clone().map(|position| position * steps + step),
                        column,
                    );
                }
            }
            for (result, column) in results.iter_mut().zip(&running).filter(|_| !keep_steps) {
                store(result, range.clone(), column);
            }
        }
    }

    fn scatter(&self, scatter: &Scatter) -> Tensor {
        let mut result = self.tensors[&scatter.base].clone();
        let in_order = !scatter.unique && scatter.value.uses().accumulator;
        for range in self.batches(&scatter.domain, if in_order { 1 } else { BATCH }) {
            let mut points = self.points_of(&scatter.domain, range);
            let positions = points.positions(&result, scatter.index);
            points.elements.insert(
                Element::accumulator(result.dtype(), 0),
                load(&result, &positions),
            );
            let (conditions, values) = (
                points.element(scatter.condition),
                points.element(scatter.value),
            );
            for ((position, condition), value) in
                positions.iter().zip(conditions.iter()).zip(values.iter())
            {
                store(
                    &mut result,
                    position.filter(|_| condition.integer() != 0),
                    &[*value],
                );
            }
        }
        result
    }
}

fn store(tensor: &mut Tensor, positions: impl IntoIterator<Item = usize>, values: &[Number]) {
    let (dtype, bytes) = (tensor.dtype(), tensor.bytes_mut());
    for (position, value) in positions.into_iter().zip(values) {
        value.write(dtype, bytes, position);
    }
}

/// Both sides of a guard are evaluated, so a position out of bounds reads as zero.
fn load(tensor: &Tensor, positions: &[Option<usize>]) -> Column<Number> {
    let (dtype, bytes) = (tensor.dtype(), tensor.bytes());
    let read = |position: &Option<usize>| Number::read(dtype, bytes, (*position)?);
    positions
        .iter()
        .map(|position| read(position).unwrap_or_default())
        .collect()
}

fn combine<A: Copy, B>(left: &[A], right: &[A], function: impl Fn(A, A) -> B) -> Column<B> {
    left.iter()
        .zip(right)
        .map(|(&a, &b)| function(a, b))
        .collect()
}

impl Points<'_> {
    fn positions(&mut self, tensor: &Tensor, index: Dims) -> Vec<Option<usize>> {
        let mut positions = vec![Some(0); self.count];
        for (index, &size) in index.into_iter().zip(tensor.shape()) {
            for (position, &index) in positions.iter_mut().zip(self.index(index).iter()) {
                let index = usize::try_from(index).ok().filter(|&index| index < size);
                *position = position
                    .zip(index)
                    .map(|(outer, index)| outer * size + index);
            }
        }
        positions
    }

    fn index(&mut self, index: SymInt) -> Column<i64> {
        if let Some(atom) = index.as_atom() {
            return self.atom(atom);
        }
        let mut sum: Column<i64> = vec![index.offset(); self.count].into();
        for term in index.terms() {
            let start: Column<i64> = vec![term.coefficient; self.count].into();
            let product = (term.factors.iter()).fold(start, |product, &atom| {
                combine(&product, &self.atom(atom), i64::wrapping_mul)
            });
            sum = combine(&sum, &product, i64::wrapping_add);
        }
        sum
    }

    fn atom(&mut self, atom: Atom) -> Column<i64> {
        if let Some(known) = self.atoms.get(&atom) {
            return known.clone();
        }
        let column = match atom {
            Atom::Symbol(symbol) => vec![self.interpreter.symbols[&symbol]; self.count].into(),
            Atom::Variable(_) => unreachable!("a node binds every variable that it uses"),
            Atom::FloorDiv(a, b) => combine(&self.index(a), &self.index(b), |a, b| {
                a.div_euclid(b.max(1))
            }),
            Atom::Mod(a, b) => combine(&self.index(a), &self.index(b), |a, b| {
                a.rem_euclid(b.max(1))
            }),
            Atom::Min(a, b) => combine(&self.index(a), &self.index(b), i64::min),
            Atom::Max(a, b) => combine(&self.index(a), &self.index(b), i64::max),
            Atom::Data(element) => self
                .element(element)
                .iter()
                .map(|value| value.integer())
                .collect(),
        };
        self.atoms.insert(atom, Column::clone(&column));
        column
    }

    fn element(&mut self, element: Element) -> Column<Number> {
        if let Some(known) = self.elements.get(&element) {
            return known.clone();
        }
        let dtype = element.dtype();
        let column: Column<Number> = match element.kind() {
            Kind::Constant(value) => vec![value; self.count].into(),
            Kind::Index(index) => self
                .index(index)
                .iter()
                .map(|&value| Number::from_integer(DType::I64, value))
                .collect(),
            Kind::Load(tensor, index) => {
                let tensor = &self.interpreter.tensors[&tensor];
                load(tensor, &self.positions(tensor, index))
            }
            Kind::Accumulator(_) => unreachable!("accumulators are set before a step"),
            Kind::Complex(..) => unreachable!("a kernel computes the parts of a complex number"),
            Kind::Unary(op, a) => self
                .element(a)
                .iter()
                .map(|&a| op.apply(dtype, a))
                .collect(),
            Kind::Binary(op, a, b) => combine(&self.element(a), &self.element(b), |a, b| {
                op.apply(dtype, a, b)
            }),
            Kind::MultiplyAdd(a, b, c) => self.element(a * b + c),
            Kind::Compare(predicate, a, b) => {
                let dtype = a.dtype();
                combine(&self.element(a), &self.element(b), |a, b| {
                    predicate.apply(dtype, a, b)
                })
            }
            Kind::Select(condition, a, b) | Kind::Guard(condition, a, b) => {
                let (condition, a, b) = (self.element(condition), self.element(a), self.element(b));
                (0..self.count)
                    .map(|lane| {
                        if condition[lane].integer() != 0 {
                            a[lane]
                        } else {
                            b[lane]
                        }
                    })
                    .collect()
            }
            Kind::Cast(a) => self
                .element(a)
                .iter()
                .map(|value| value.cast(a.dtype(), dtype))
                .collect(),
            Kind::Bitcast(a) => self
                .element(a)
                .iter()
                .map(|value| Number::from_bits(dtype, value.to_bits(a.dtype())))
                .collect(),
        };
        self.elements.insert(element, column.clone());
        column
    }
}

/// One tensor for each of the graph's outputs. State starts from its first value.
#[cfg(test)]
pub(crate) fn interpret(graph: &Graph, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut interpreter = Interpreter::default();
    for (position, input) in graph.inputs.iter().enumerate() {
        let value = inputs.get(position).or(input.initial.as_ref());
        let value =
            value.ok_or_else(|| opsmith_runtime::error!("input `{}` is missing", input.name))?;
        interpreter.tensors.insert(input.tensor, value.clone());
    }
    for source in &graph.symbols {
        let size = inputs[source.input].shape()[source.axis] as i64;
        interpreter
            .symbols
            .insert(source.symbol, (size - source.offset) / source.scale);
    }
    graph
        .nodes
        .iter()
        .try_for_each(|node| interpreter.execute(graph, node))?;
    Ok(graph
        .outputs
        .iter()
        .map(|output| interpreter.tensors[&output.tensor].clone())
        .collect())
}
