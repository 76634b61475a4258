//! Higher-order ops: nodes that hold graphs.

use opsmith_runtime::{Result, bail};

use super::nodes::{Importer, Scope};
use super::schema::{Argument, Graph, Node};
use crate::ir::{Structural, TensorKind, Type, Value};

impl<'a> Importer<'a, '_> {
    /// One value for each of the node's outputs, or `None` for an op that is not known.
    pub(super) fn higher_order(
        &mut self,
        scope: &Scope<'a>,
        node: &'a Node,
        name: &str,
    ) -> Result<Option<Vec<Value>>> {
        use Argument::Graph;
        let arguments: Vec<&Argument> = node.inputs.iter().map(|input| &input.arg).collect();
        let results = match (name, &arguments[..]) {
            ("wrap_with_set_grad_enabled", [_, Graph(body), rest @ ..])
            | ("wrap_with_autocast", [_, _, _, _, Graph(body), rest @ ..])
            | ("invoke_subgraph", [Graph(body), _, rest @ ..]) => {
                let operands = self.flat_operands(scope, rest.iter().copied())?;
                self.inline(&body.graph, &operands)?
            }
            ("scan", [Graph(body), initial, rows, others]) => {
                let [initial, rows, others] =
                    [initial, rows, others].map(|it| self.flat_operands(scope, [*it]));
                self.scan(scope, node, &body.graph, &initial?, &rows?, &others?)?
            }
            ("map_impl", [Graph(body), rows, others]) => {
                let [rows, others] = [rows, others].map(|it| self.flat_operands(scope, [*it]));
                self.scan(scope, node, &body.graph, &[], &rows?, &others?)?
            }
            ("associative_scan", [Graph(body), rows, others]) => {
                let [rows, others] = [rows, others].map(|it| self.flat_operands(scope, [*it]));
                self.associative_scan(&body.graph, &rows?, &others?)?
            }
            ("cond", [condition, Graph(then), Graph(otherwise), rest @ ..]) => {
                let condition = self.operand(scope, condition)?;
                let operands = self.flat_operands(scope, rest.iter().copied())?;
                self.cond(condition, [&then.graph, &otherwise.graph], &operands)?
            }
            ("while_loop", [Graph(test), Graph(body), carried, rest @ ..]) => {
                let initial = self.flat_operands(scope, [*carried])?;
                let others = self.flat_operands(scope, rest.iter().copied())?;
                self.while_loop(&test.graph, &body.graph, &initial, &others)?
            }
            _ => return Ok(None),
        };
        self.grouped(scope, node, results).map(Some)
    }

    /// Gives flat results the lists and the types that `node` records.
    fn grouped(&mut self, scope: &Scope<'a>, node: &Node, flat: Vec<Value>) -> Result<Vec<Value>> {
        let (count, mut flat) = (flat.len(), flat.into_iter());
        let mut next = || match flat.next() {
            Some(value) => Ok(value),
            None => bail!("its graph gives {count} results, fewer than are recorded"),
        };
        let mut results = Vec::new();
        for output in &node.outputs {
            results.push(match output {
                Argument::None(_) if count == 0 => self.builder.none(),
                Argument::Tensors(items) => {
                    let items: Vec<Value> = items.iter().map(|_| next()).collect::<Result<_>>()?;
                    self.builder.list(Type::unknown_tensor(self.kind), &items)
                }
                Argument::Tensor(tensor) => {
                    let (value, ty) = (next()?, self.tensor_type(scope, &tensor.name)?);
                    match self.builder.module.ty(value) {
                        Type::Tensor(found)
                            if found.dtype() == ty.as_tensor().and_then(|ty| ty.dtype()) =>
                        {
                            value
                        }
                        found => bail!("its graph gives {found} where {ty} is recorded"),
                    }
                }
                _ => next()?,
            });
        }
        Ok(results)
    }

    /// Adds the ops of `graph` here, and returns its outputs.
    pub(super) fn inline(&mut self, graph: &'a Graph, operands: &[Value]) -> Result<Vec<Value>> {
        if graph.inputs.len() != operands.len() {
            let (wanted, found) = (graph.inputs.len(), operands.len());
            bail!("its graph takes {wanted} operands, but is given {found}");
        }
        let mut scope = Scope::new(graph);
        for (input, &operand) in graph.inputs.iter().zip(operands) {
            scope
                .values
                .extend(input.name().map(|name| (name, operand)));
        }
        self.nodes(&mut scope)
    }

    pub(super) fn copies(&mut self, kind: TensorKind, values: &[Value]) -> Vec<Value> {
        let copy = |&value: &Value| self.builder.copy_to(kind, value);
        values.iter().map(copy).collect()
    }

    fn cond(
        &mut self,
        condition: Value,
        graphs: [&'a Graph; 2],
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        let condition = self.convert_scalar(condition, &Type::Bool)?;
        let op = self.builder.op(Structural::If, &[condition], []);
        let mut branches = Vec::new();
        for graph in graphs {
            let block = self.builder.module.add_region(op, []);
            let results = self.inside(block, |importer| {
                let results = importer.inline(graph, operands)?;
                Ok(importer.copies(TensorKind::Value, &results))
            })?;
            branches.push((block, results));
        }
        let types = self.common_types(&branches[0].1, &branches[1].1)?;
        for (block, results) in branches {
            self.inside(block, |importer| {
                let results = importer.casts(&results, &types);
                importer.builder.op(Structural::IfYield, &results, []);
            });
        }
        let add = |ty| self.builder.module.add_result(op, ty);
        let results: Vec<Value> = types.into_iter().map(add).collect();
        Ok(self.copies(self.kind, &results))
    }

    fn while_loop(
        &mut self,
        test: &'a Graph,
        body: &'a Graph,
        initial: &[Value],
        others: &[Value],
    ) -> Result<Vec<Value>> {
        let proceeds = |importer: &mut Self, carried: &[Value]| match importer
            .inline(test, &[carried, others].concat())?[..]
        {
            [condition] => importer.convert_scalar(condition, &Type::Bool),
            _ => bail!("its condition must give one value"),
        };
        let first = proceeds(self, initial)?;
        let most = self.builder.int(i64::MAX);
        self.repeat([most, first], initial, |importer, _, carried| {
            let next = importer.inline(body, &[carried, others].concat())?;
            Ok((proceeds(importer, &next)?, next))
        })
    }

    /// A loop of at most `limits[0]` trips, which starts if `limits[1]`. From the counter and what is
    /// carried, `body` gives whether to go on and the next values.
    pub(super) fn repeat(
        &mut self,
        limits: [Value; 2],
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Result<(Value, Vec<Value>)>,
    ) -> Result<Vec<Value>> {
        let initial = self.copies(TensorKind::Value, initial);
        let types = self.builder.module.types(&initial);
        let operands = [&limits[..], &initial[..]].concat();
        let op = self.builder.op(Structural::Loop, &operands, types.clone());
        let arguments = [&[Type::Int], &types[..]].concat();
        let block = self.builder.module.add_region(op, arguments);
        self.inside(block, |importer| {
            let arguments = importer.builder.module.arguments(block).to_vec();
            let carried = importer.copies(importer.kind, &arguments[1..]);
            let reason = "a tensor that a loop carries, which is not supported";
            (importer.unwritable).extend(carried.iter().map(|&value| (value, reason.to_owned())));
            let (again, next) = body(importer, arguments[0], &carried)?;
            let next = importer.copies(TensorKind::Value, &next);
            importer.common_types(&initial, &next)?;
            let operands = [vec![again], importer.casts(&next, &types)].concat();
            importer
                .builder
                .op(Structural::LoopCondition, &operands, []);
            Ok(())
        })?;
        let results = self.builder.module.results(op).to_vec();
        Ok(self.copies(self.kind, &results))
    }

    fn casts(&mut self, values: &[Value], types: &[Type]) -> Vec<Value> {
        let cast = |(&value, ty)| self.builder.cast(value, ty);
        values.iter().zip(types).map(cast).collect()
    }

    /// Types that fit both lists of values, which may differ in their sizes alone.
    fn common_types(&self, first: &[Value], second: &[Value]) -> Result<Vec<Type>> {
        if first.len() != second.len() {
            bail!(
                "one path gives {} values and another {}",
                first.len(),
                second.len()
            );
        }
        let module = &*self.builder.module;
        let common = |(&a, &b): (&Value, &Value)| match (module.ty(a), module.ty(b)) {
            (Type::Tensor(a), Type::Tensor(b))
                if (&a.element, a.rank()) == (&b.element, b.rank()) =>
            {
                let mut common = a.clone();
                for (size, other) in
                    (common.sizes.iter_mut().flatten()).zip(b.sizes.iter().flatten())
                {
                    *size = size.filter(|_| size == other);
                }
                Ok(common.into())
            }
            (a, b) if a == b => Ok(a.clone()),
            (a, b) => bail!("one path gives {a} where another gives {b}"),
        };
        first.iter().zip(second).map(common).collect()
    }
}
