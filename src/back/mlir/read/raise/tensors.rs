//! The ops that give tensors.

use melior::ir::operation::OperationLike;
use opsmith_runtime::{Result, bail, error};

use super::attributes::{
    apply_map, groups, indexing_maps, integers, loop_number, result_type, tensor_constant,
};
use super::{Held, Op, Reader, name};
use crate::loops::formula::Formula;
use crate::loops::{
    BinaryOp, Dims, Element, Fold, Kind, Operation, Scatter, SymInt, TensorId, TensorType, Variable,
};

/// The operands that stand for an op's dynamic sizes and offsets, in order.
type Dynamic<'a> = std::slice::Iter<'a, Held>;

fn next(dynamic: &mut Dynamic<'_>) -> Result<Element> {
    dynamic
        .next()
        .ok_or_else(|| error!("an operand is missing"))?
        .scalar()
}

/// A list attribute, with the next operand wherever it holds MLIR's mark for a dynamic value.
fn mixed(op: Op<'_>, key: &str, dynamic: &mut Dynamic<'_>) -> Result<Vec<Element>> {
    let value = |number: i64| {
        if number == i64::MIN {
            next(dynamic)
        } else {
            Ok(number.into())
        }
    };
    integers(op, key)?.into_iter().map(value).collect()
}

impl Reader<'_> {
    pub(super) fn tensor_operation(
        &mut self,
        op: Op<'_>,
        operands: &[Held],
    ) -> Result<Vec<TensorId>> {
        let (declared, dynamic) = (result_type(op)?, &mut operands.iter());
        let first = |dynamic: &mut Dynamic<'_>| {
            dynamic
                .next()
                .ok_or_else(|| error!("an operand is missing"))?
                .tensor()
        };
        Ok(vec![match name(op).as_str() {
            "linalg.generic" => return self.generic(op, operands),
            "arith.constant" => {
                let data = tensor_constant(op, &self.resources)?;
                let (dtype, shape) = (data.dtype(), Dims::from(data.shape()));
                let data = self.push(Operation::Constant(data), &[TensorType { dtype, shape }])[0];
                self.map(declared.shape, |index| {
                    Element::load(dtype, data, index.head(shape.len()))
                })
            }
            "tensor.empty" => {
                let shape = self.filled(declared.shape, |_| next(dynamic))?;
                self.map(shape, |_| Element::zero(declared.dtype))
            }
            "tensor.splat" => {
                let value = next(dynamic)?;
                let shape = self.filled(declared.shape, |_| next(dynamic))?;
                self.map(shape, |_| value)
            }
            "tensor.generate" => {
                let axes = self.filled(declared.shape, |_| next(dynamic))?.variables(0);
                let value = self.at_each_index(op, &axes)?;
                self.map_over(axes, value)
            }
            "tensor.from_elements" => {
                let values = operands
                    .iter()
                    .map(|held| held.scalar())
                    .collect::<Result<Vec<_>>>()?;
                self.map(declared.shape, |index| {
                    let position = index.flatten(declared.shape);
                    let choose =
                        |rest, (n, &value): (usize, _)| position.equals(n).select(value, rest);
                    values
                        .iter()
                        .enumerate()
                        .fold(Element::zero(declared.dtype), choose)
                })
            }
            "tensor.cast" => {
                let source = first(dynamic)?;
                let old = self.shape(source);
                let shape = self.filled(declared.shape, |axis| Ok(old[axis].into()))?;
                self.require_shape(old, shape)?;
                self.reshape(source, shape)?
            }
            "tensor.collapse_shape" => {
                let source = first(dynamic)?;
                let old = self.shape(source);
                let merged =
                    |group: &Vec<i64>| group.iter().map(|&axis| old.size(axis)).product::<SymInt>();
                self.reshape(
                    source,
                    groups(op, "reassociation")?.iter().map(merged).collect(),
                )?
            }
            "tensor.expand_shape" => {
                let source = first(dynamic)?;
                let shape = self.sizes(mixed(op, "static_output_shape", dynamic)?)?;
                self.reshape(source, shape)?
            }
            "tensor.reshape" => {
                let (source, sizes) = (first(dynamic)?, first(dynamic)?);
                let dtype = self.graph.tensors[sizes].dtype;
                let size =
                    |axis: usize| Ok(Element::load(dtype, sizes, [axis].into()).to_index().into());
                let shape = self.filled(declared.shape, size)?;
                self.reshape(source, shape)?
            }
            "tensor.extract_slice" => {
                let source = first(dynamic)?;
                let (axes, index) = self.slice(op, dynamic, source, declared.shape)?;
                self.map_over(axes, self.load(source, index))
            }
            "tensor.insert_slice" => {
                let (part, base) = (first(dynamic)?, first(dynamic)?);
                let (domain, index) = self.slice(op, dynamic, base, self.shape(part))?;
                self.require_shape(self.shape(part), Dims::of_extents(&domain))?;
                let value = self.load(part, Dims::of_variables(&domain));
                let (condition, unique) = (true.into(), true);
                let scatter = Scatter {
                    base,
                    domain,
                    condition,
                    index,
                    value,
                    unique,
                };
                self.push(Operation::Scatter(scatter), &[self.graph.tensors[base]])[0]
            }
            "tensor.pad" => self.pad(op, first(dynamic)?, dynamic)?,
            "tensor.concat" => {
                let parts = operands
                    .iter()
                    .map(|held| held.tensor())
                    .collect::<Result<Vec<_>>>()?;
                let axis = integers(op, "dim")?[0] as usize;
                let length: SymInt = parts.iter().map(|&part| self.shape(part)[axis]).sum();
                let shape = self.shape(parts[0]).with(axis, length);
                for &part in &parts {
                    self.require_shape(self.shape(part).without(axis), shape.without(axis))?;
                }
                self.push(
                    Operation::Concat { axis, parts },
                    &[TensorType { shape, ..declared }],
                )[0]
            }
            _ => bail!("this op is not supported on a GPU"),
        }])
    }

    fn sizes(&mut self, values: Vec<Element>) -> Result<Dims> {
        values.into_iter().map(|value| self.size(value)).collect()
    }

    /// A declared shape, with `dynamic` of the axis for each size that it leaves open.
    fn filled(
        &mut self,
        declared: Dims,
        mut dynamic: impl FnMut(usize) -> Result<Element>,
    ) -> Result<Dims> {
        let size = |(axis, size): (usize, SymInt)| match size.as_constant() {
            Some(_) => Ok(size),
            None => self.size(dynamic(axis)?),
        };
        declared.into_iter().enumerate().map(size).collect()
    }

    fn reshape(&mut self, source: TensorId, shape: Dims) -> Result<TensorId> {
        let TensorType { dtype, shape: old } = self.graph.tensors[source];
        self.require(
            old.product().equals(shape.product()),
            "the number of elements changes",
        )?;
        Ok(self.map(shape, |index| match shape.product().is(0) {
            true => Element::zero(dtype),
            false => Element::load(dtype, source, old.unflatten(index.flatten(shape))),
        }))
    }

    /// What the region of `op`, which takes an index, yields at a point of `axes`.
    fn at_each_index(&mut self, op: Op<'_>, axes: &[Variable]) -> Result<Element> {
        let index: Vec<_> = axes.iter().map(|axis| axis.index().into()).collect();
        Ok(self.body(op, 0, axes, &index)?[0])
    }

    /// The axes of a slice of `whole`, and where in `whole` a point of them lies. Sizes of one are
    /// left out where `like` lacks them.
    fn slice(
        &mut self,
        op: Op<'_>,
        dynamic: &mut Dynamic<'_>,
        whole: TensorId,
        like: Dims,
    ) -> Result<(Vec<Variable>, Dims)> {
        let offsets = mixed(op, "static_offsets", dynamic)?;
        let all = self
            .sizes(mixed(op, "static_sizes", dynamic)?)?
            .variables(0);
        let strides = mixed(op, "static_strides", dynamic)?;
        let (mut axes, mut index) = (Vec::new(), Vec::new());
        for (position, &axis) in all.iter().enumerate() {
            let is_spare = all.len() - position > like.len() - axes.len().min(like.len());
            if !(is_spare
                && axis.extent.is(1)
                && !like.get(axes.len()).is_some_and(|size| size.is(1)))
            {
                axes.push(axis);
            }
            let at =
                |step: SymInt| offsets[position].to_index() + strides[position].to_index() * step;
            let size = self.shape(whole)[position];
            // Bounding the stride keeps the last position from wrapping around.
            let reach = strides[position].to(opsmith_runtime::DType::F64).abs() * (axis.extent - 1);
            let fits =
                at(0.into()).within(size) & at(axis.extent - 1).within(size) & reach.less(size);
            self.require(axis.extent.equals(0) | fits, "the slice runs out of bounds")?;
            index.push(at(axis.index()));
        }
        if axes.len() != like.len() {
            bail!("cannot tell which dimensions the slice drops");
        }
        Ok((axes, index.into()))
    }

    fn pad(&mut self, op: Op<'_>, source: TensorId, dynamic: &mut Dynamic<'_>) -> Result<TensorId> {
        let (low, high) = (
            mixed(op, "static_low", dynamic)?,
            mixed(op, "static_high", dynamic)?,
        );
        let old = self.shape(source);
        let sizes = (0..old.len()).map(|axis| low[axis] + old[axis] + high[axis]);
        let axes = self.sizes(sizes.collect())?.variables(0);
        let index: Dims = axes
            .iter()
            .zip(low)
            .map(|(axis, low)| axis.index() - low.to_index())
            .collect();
        let filler = self.at_each_index(op, &axes)?;
        Ok(self.map_over(
            axes,
            index.inside(old).guard(self.load(source, index), filler),
        ))
    }

    /// The loops that the results' index leaves out run in order, whatever their iterator type.
    fn generic(&mut self, op: Op<'_>, operands: &[Held]) -> Result<Vec<TensorId>> {
        let (maps, count) = indexing_maps(op)?;
        let shapes: Vec<_> = (operands.iter())
            .map(|held| {
                held.tensor()
                    .map_or(Dims::scalar(), |tensor| self.shape(tensor))
            })
            .collect();
        // Results first, so that their sizes stay the same formulas.
        let sizes = || {
            maps.iter()
                .zip(&shapes)
                .rev()
                .flat_map(|(map, &shape)| map.iter().zip(shape))
        };
        let extent = |number| {
            sizes()
                .find(|(result, _)| loop_number(result) == Some(number))
                .map(|found| found.1)
        };
        let extents: Option<Dims> = (0..count).map(extent).collect();
        let loops = extents
            .ok_or_else(|| error!("no operand gives a loop its size"))?
            .variables(0);
        for (result, size) in sizes() {
            if let Some(number) = loop_number(result) {
                self.require(
                    size.equals(loops[number].extent),
                    "the operands' sizes differ",
                )?;
            }
        }

        let first_result = operands.len() - op.result_count();
        let (result_map, shape) = (&maps[first_result], shapes[first_result]);
        let axis = |(position, result): (usize, &Formula)| match loop_number(result) {
            Some(number) if !result_map[..position].contains(result) => Some(loops[number]),
            None if *result == Formula::Int(0) && shape[position].is(1) => Some(Variable {
                number: (count + position) as u32,
                extent: 1.into(),
            }),
            _ => None,
        };
        let axes: Option<Vec<_>> = result_map.iter().enumerate().map(axis).collect();
        let Some(axes) = axes.filter(|_| maps[first_result..].iter().all(|map| map == result_map))
        else {
            bail!("on a GPU, the results must share one indexing map, which only picks loops");
        };
        let steps: Vec<_> = loops
            .iter()
            .copied()
            .filter(|each| !axes.contains(each))
            .collect();

        let mut arguments = Vec::new();
        self.loops = Some(loops.clone());
        for ((held, map), &shape) in operands.iter().zip(&maps).zip(&shapes) {
            let index = apply_map(map, &loops)?;
            for axis in (0..map.len()).filter(|&axis| loop_number(&map[axis]).is_none()) {
                self.require(index[axis].within(shape[axis]), "out-of-bounds access")?;
            }
            arguments.push(
                held.tensor()
                    .map(|tensor| self.load(tensor, index))
                    .or_else(|_| held.scalar())?,
            );
        }
        self.loops = None;
        if steps.is_empty() {
            let values = self.body(op, 0, &loops, &arguments)?.into_iter();
            return Ok(values
                .map(|value| self.map_over(axes.clone(), value))
                .collect());
        }
        let initial = arguments.split_off(first_result);
        let running = initial.iter().enumerate();
        arguments
            .extend(running.map(|(position, first)| Element::accumulator(first.dtype(), position)));
        let update = self.body(op, 0, &loops, &arguments)?;
        Ok(self.reduce(Fold {
            axes,
            steps,
            initial,
            update,
        }))
    }

    fn reduce(&mut self, mut fold: Fold) -> Vec<TensorId> {
        let (axes, shape) = (fold.axes.clone(), Dims::of_extents(&fold.axes));
        let types: Vec<_> = (fold.initial.iter())
            .map(|first| TensorType {
                dtype: first.dtype(),
                shape,
            })
            .collect();
        let is_product =
            |term: Element| matches!(term.kind(), Kind::Binary(BinaryOp::Multiply, ..));
        if !matches!(fold.reductions().as_deref(), Some(&[(BinaryOp::Add, term)]) if is_product(term))
        {
            return self.push(Operation::Reduce(fold), &types);
        }
        // Only a sum of products that starts from zero is tiled, so a bias is added afterwards.
        let bias = std::mem::replace(&mut fold.initial[0], Element::zero(types[0].dtype));
        let sum = self.push(Operation::Reduce(fold), &types)[0];
        let value = self.load(sum, Dims::of_variables(&axes)) + bias;
        vec![self.map_over(axes, value)]
    }
}
