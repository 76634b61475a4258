//! `scan`, `map`, `associative_scan` and `vmap`: loops that take rows of tensors and stack their results.

use opsmith_runtime::{Result, bail, error};

use super::nodes::{Importer, Scope, op_name};
use super::schema::{Argument, Graph, Node};
use crate::ir::{TensorType, Type, Value};
use crate::loops::{Atom, SymInt};
use crate::ops::{OpId, aten};

/// As for the regions of the dialect.
const MAX_DEPTH: usize = 32;

/// The name of one of the functions that mark where `vmap` starts and ends.
fn marker(node: &Node) -> Option<&str> {
    let (module, name) = node.target.rsplit_once('.')?;
    module.contains("_functorch").then_some(name)
}

/// The nodes before the end of the `vmap` that has just started.
fn region(nodes: &[Node]) -> Result<&[Node]> {
    let mut depth = 1;
    let is_end = |node: &Node| {
        depth += i64::from(marker(node) == Some("_vmap_increment_nesting"));
        depth -= i64::from(marker(node) == Some("_vmap_decrement_nesting"));
        depth == 0
    };
    let length = nodes.iter().position(is_end);
    Ok(&nodes[..length.ok_or_else(|| error!("a `vmap` never ends"))?])
}

impl<'a> Importer<'a, '_> {
    fn sized(&self, tensor: Value) -> Result<TensorType> {
        let ty = self.builder.module.tensor_type(tensor);
        let ty = ty.filter(|ty| ty.rank().is_some_and(|rank| rank > 0));
        ty.cloned()
            .ok_or_else(|| error!("only a tensor of rank 1 or more has rows"))
    }

    fn row(&mut self, tensor: Value, dim: i64, index: Value) -> Result<Value> {
        let mut ty = self.sized(tensor)?;
        if let Some(sizes) = &mut ty.sizes {
            sizes.remove(dim.rem_euclid(sizes.len() as i64) as usize);
        }
        let operands = [tensor, self.builder.int(dim), index];
        self.builder.call_value(aten::SELECT_INT, &operands, ty)
    }

    fn with_row(&mut self, tensor: Value, dim: i64, index: Value, row: Value) -> Result<Value> {
        let (operands, ty) = (
            [tensor, row, self.builder.int(dim), index],
            self.sized(tensor)?,
        );
        self.builder.call_value(aten::SELECT_SCATTER, &operands, ty)
    }

    fn row_count(&mut self, rows: &[Value]) -> Result<Value> {
        let first = *rows
            .first()
            .ok_or_else(|| error!("it has nothing to loop over"))?;
        Ok(self.size_at(first, Some(0)))
    }

    /// `size` as a number, from the sizes of the tensors in `scope`.
    fn computed(&mut self, scope: &Scope<'a>, size: SymInt) -> Result<Value> {
        if let Some(size) = size.as_constant() {
            return Ok(self.builder.int(size));
        }
        let has_size = |&value: &Value| {
            let sizes = self.builder.module.tensor_type(value)?.sizes.as_ref()?;
            Some((value, sizes.iter().position(|&own| own == Some(size))?))
        };
        if let Some((tensor, axis)) = scope.values.values().filter_map(has_size).min() {
            return Ok(self.size_at(tensor, Some(axis)));
        }
        let (function, a, b) = match (size.as_atom(), size.terms()) {
            (Some(Atom::FloorDiv(a, b)), _) => ("//", a, b),
            (Some(Atom::Mod(a, b)), _) => ("%", a, b),
            (Some(Atom::Min(a, b)), _) => ("min", a, b),
            (Some(Atom::Max(a, b)), _) => ("max", a, b),
            (None, [term]) if size.offset() == 0 => {
                let factor = SymInt::from(term.factors[0]);
                let rest = term.factors[1..].iter().map(|&atom| SymInt::from(atom));
                ("*", factor, rest.product::<SymInt>() * term.coefficient)
            }
            (None, [term, ..]) => ("+", term.value(), size - term.value()),
            _ => bail!("it stacks results whose size {size} is not known before it starts"),
        };
        let operands = [self.computed(scope, a)?, self.computed(scope, b)?];
        self.apply(function, &operands)
    }

    /// Room for the stacked result that is recorded as `name`.
    fn room(&mut self, scope: &Scope<'a>, name: &str) -> Result<Value> {
        let ty = self.tensor_type(scope, name)?;
        let known = ty
            .as_tensor()
            .and_then(|ty| Some((ty.dtype()?, ty.sizes.clone()?)));
        let (dtype, sizes) = known.ok_or_else(|| error!("the type {ty} is not supported"))?;
        let size = |size: Option<SymInt>| {
            self.computed(
                scope,
                size.ok_or_else(|| error!("a size of {ty} is not known"))?,
            )
        };
        let sizes: Vec<Value> = sizes.into_iter().map(size).collect::<Result<_>>()?;
        let operands = [
            self.builder.list(Type::Int, &sizes),
            self.builder.dtype(dtype),
        ];
        self.builder.call_value(aten::ZEROS, &operands, ty)
    }

    /// A loop of `count` trips. `body` gives the next values from the counter and the present ones.
    fn count_up(
        &mut self,
        count: Value,
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let always = self.builder.bool(true);
        self.repeat([count, always], initial, |importer, counter, carried| {
            Ok((always, body(importer, counter, carried)?))
        })
    }

    /// Runs `body` on a state, one of each of `rows`, and `others`. It gives the next state, and then
    /// `stacks`, which take a row from each of its other results.
    fn step(
        &mut self,
        body: &'a Graph,
        [state, rows, others, stacks]: [&[Value]; 4],
        index: Value,
    ) -> Result<Vec<Value>> {
        let rows: Vec<Value> = rows
            .iter()
            .map(|&it| self.row(it, 0, index))
            .collect::<Result<_>>()?;
        let mut results = self.inline(body, &[state, &rows, others].concat())?;
        if results.len() != state.len() + stacks.len() {
            bail!(
                "its graph gives {} results, not {}",
                results.len(),
                state.len() + stacks.len()
            );
        }
        for (result, &stack) in results[state.len()..].iter_mut().zip(stacks) {
            *result = self.with_row(stack, 0, index, *result)?;
        }
        Ok(results)
    }

    pub(super) fn scan(
        &mut self,
        scope: &Scope<'a>,
        node: &Node,
        body: &'a Graph,
        initial: &[Value],
        rows: &[Value],
        others: &[Value],
    ) -> Result<Vec<Value>> {
        let names = node.outputs.iter().flat_map(|output| match output {
            Argument::Tensors(items) => items.iter().map(|item| &*item.name).collect(),
            single => Vec::from_iter(single.name()),
        });
        let stacks = names.skip(initial.len()).map(|name| self.room(scope, name));
        let stacks: Vec<Value> = stacks.collect::<Result<_>>()?;
        let count = self.row_count(rows)?;
        self.count_up(
            count,
            &[initial, &stacks].concat(),
            |importer, index, carried| {
                let (state, stacks) = carried.split_at(initial.len());
                importer.step(body, [state, rows, others, stacks], index)
            },
        )
    }

    /// Each row of the results is `body` of the row before it and of its own input.
    pub(super) fn associative_scan(
        &mut self,
        body: &'a Graph,
        rows: &[Value],
        others: &[Value],
    ) -> Result<Vec<Value>> {
        let (count, one) = (self.row_count(rows)?, self.builder.int(1));
        let count = self.apply("-", &[count, one])?;
        self.count_up(count, rows, |importer, before, stacks| {
            let index = importer.apply("+", &[before, one])?;
            let earlier = stacks.iter().map(|&it| (it, before));
            let operands = earlier.chain(rows.iter().map(|&it| (it, index)));
            let operands: Vec<Value> = operands
                .map(|(it, at)| importer.row(it, 0, at))
                .collect::<Result<_>>()?;
            let results = importer.inline(body, &[&operands, others].concat())?;
            (stacks.iter().zip(results))
                .map(|(&stack, row)| importer.with_row(stack, 0, index, row))
                .collect()
        })
    }

    /// If `nodes` start with a `vmap`, adds it as a loop over its batch, and says how many it took.
    /// Export records the ops inside as they are for one sample.
    pub(super) fn vmap(
        &mut self,
        scope: &mut Scope<'a>,
        nodes: &'a [Node],
    ) -> Result<Option<usize>> {
        fn arguments(node: &Node) -> Vec<&Argument> {
            node.inputs.iter().map(|input| &input.arg).collect()
        }
        let (count, randomness) = match (marker(&nodes[0]), &arguments(&nodes[0])[..]) {
            (Some("lazy_load_decompositions"), _) => return Ok(Some(1)),
            (Some("_vmap_increment_nesting"), [count, Argument::String(randomness)]) => {
                (self.operand(scope, count)?, randomness)
            }
            _ => return Ok(None),
        };
        let inside = region(&nodes[1..])?;
        let draws =
            |node: &Node| OpId::from_name(op_name(&node.target)).is_some_and(OpId::is_random);
        if randomness == "same" && inside.iter().any(draws) {
            bail!(Unsupported; "`vmap` with the same random numbers for every sample is not supported");
        }
        if self.batch_depth == MAX_DEPTH {
            bail!("calls of `vmap` nest more than {MAX_DEPTH} deep");
        }
        let is_entry = |node: &&Node| marker(node) == Some("_add_batch_dim");
        let is_exit = |node: &&Node| marker(node) == Some("_remove_batch_dim");
        let (entries, rest) = inside.split_at(inside.iter().take_while(is_entry).count());
        let (work, exits) =
            rest.split_at(rest.len() - rest.iter().rev().take_while(is_exit).count());
        let name = |node: &'a Node| {
            node.outputs
                .first()
                .and_then(Argument::name)
                .ok_or_else(|| error!("`vmap` has a result with no name"))
        };
        let stacks: Vec<Value> = exits
            .iter()
            .map(|exit| self.room(scope, name(exit)?))
            .collect::<Result<_>>()?;
        let mut inner = scope.clone();
        self.batch_depth += 1;
        let results = self.count_up(count, &stacks, |importer, index, stacks| {
            for entry in entries {
                let [tensor, &Argument::Int(dim), _] = arguments(entry)[..] else {
                    bail!("`vmap` takes an input in a way that is not known");
                };
                let tensor = importer.operand(&inner, tensor)?;
                inner
                    .values
                    .insert(name(entry)?, importer.row(tensor, dim, index)?);
            }
            importer.some_nodes(&mut inner, work)?;
            let stack = |(exit, &stack): (&Node, &Value)| {
                let [row, _, _, &Argument::Int(dim)] = arguments(exit)[..] else {
                    bail!("`vmap` gives a result in a way that is not known");
                };
                let row = importer.operand(&inner, row)?;
                importer.with_row(stack, dim, index, row)
            };
            exits.iter().zip(stacks).map(stack).collect()
        })?;
        self.batch_depth -= 1;
        for (exit, result) in exits.iter().zip(results) {
            self.define(scope, name(exit)?, result);
        }
        Ok(Some(inside.len() + 2))
    }
}
