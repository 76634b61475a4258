//! The ops that give tensors.

use opsmith_runtime::{DType, Result, bail, error};

use super::attributes::{Op, groups, result_type, unsupported};
use super::reader::{Held, Reader};
use crate::back::mlir::instance::{integers, name_of};
use crate::loops::vocabulary::{Tensor, concat, constant};
use crate::loops::{Dims, Element, SymInt, Variable};

/// Each is one more choice around the others, and code recurses over those.
const MAX_LISTED: usize = 256;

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
    pub(super) fn tensor_operation(&mut self, op: Op<'_>, operands: &[Held]) -> Result<Tensor> {
        let (declared, dynamic) = (result_type(op)?, &mut operands.iter());
        let first = |dynamic: &mut Dynamic<'_>| {
            dynamic
                .next()
                .ok_or_else(|| error!("an operand is missing"))?
                .tensor()
        };
        Ok(match name_of(op).as_str() {
            "arith.constant" => match constant(self.constant_data(op)?) {
                one if one.rank() == 0 => self.map(declared.shape, |_| one.item()),
                all => all,
            },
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
                let value = self.at_each_index(op, &axes, true.into())?;
                self.map_over(&axes, value)
            }
            "tensor.from_elements" if operands.len() <= MAX_LISTED => {
                let values = Held::scalars(operands)?;
                self.map(declared.shape, |index| {
                    let position = index.flatten(declared.shape);
                    let choose =
                        |rest, (n, &value): (usize, _)| position.equals(n).select(value, rest);
                    let last = values.last().copied();
                    let last = last.unwrap_or(Element::zero(declared.dtype));
                    values.iter().enumerate().fold(last, choose)
                })
            }
            "tensor.cast" => {
                let source = first(dynamic)?;
                let shape = self.filled(declared.shape, |axis| Ok(source.size(axis).into()))?;
                self.require_shape(source.shape(), shape);
                self.view(source, shape, |index| index)
            }
            "tensor.bitcast" if declared.dtype != DType::Bool => {
                first(dynamic)?.map(|value| value.bitcast(declared.dtype))
            }
            "tensor.collapse_shape" => {
                let source = first(dynamic)?;
                let sizes =
                    |group: &Vec<i64>| group.iter().map(|&axis| source.size(axis)).collect();
                let groups = groups(op, "reassociation")?;
                let parts: Vec<Dims> = groups.iter().map(sizes).collect();
                let shape: Dims = parts.iter().map(|part| part.product()).collect();
                self.view(source, shape, |index| {
                    let digits = parts
                        .iter()
                        .zip(index)
                        .flat_map(|(part, at)| part.unflatten(at));
                    // Sizes of one may all be dropped.
                    digits
                        .chain(std::iter::repeat(0.into()))
                        .take(source.rank())
                        .collect()
                })
            }
            "tensor.expand_shape" => {
                let source = first(dynamic)?;
                let shape = self.sizes(mixed(op, "static_output_shape", dynamic)?);
                let shape = self.as_declared(shape, declared.shape)?;
                let groups = groups(op, "reassociation")?;
                let of = |dims: Dims, group: &Vec<i64>| -> Dims {
                    group.iter().map(|&axis| dims.at(axis)).collect()
                };
                let merged = groups.iter().map(|group| of(shape, group).product());
                self.require_shape(source.shape(), merged.collect());
                self.view(source, shape, |index| {
                    let merged = |group| of(index, group).flatten(of(shape, group));
                    groups.iter().map(merged).collect()
                })
            }
            "tensor.reshape" => {
                let (source, sizes) = (first(dynamic)?, first(dynamic)?);
                let size = |axis: usize| Ok(sizes.at([axis]).to(DType::I64));
                let shape = self.filled(declared.shape, size)?;
                let is_as_large = source.numel().equals(shape.product());
                self.require(is_as_large, "the number of elements changes");
                source.reshaped(shape)
            }
            "tensor.extract_slice" => {
                let source = first(dynamic)?;
                let (axes, index) = self.slice(op, dynamic, source, declared.shape)?;
                self.map_over(&axes, self.load(source, index))
            }
            "tensor.insert_slice" => {
                let (part, base) = (first(dynamic)?, first(dynamic)?);
                let (domain, index) = self.slice(op, dynamic, base, part.shape())?;
                let shape = Dims::of_extents(&domain);
                self.require_shape(part.shape(), shape);
                self.insert(part.with_shape(shape), base, &domain, index)
            }
            "tensor.insert" => {
                let (value, base) = (next(dynamic)?, first(dynamic)?);
                let index = self.index_into(base, dynamic.as_slice())?;
                base.overwritten(Tensor::wrapping(value), |_| index)
            }
            "tensor.pad" => self.pad(op, first(dynamic)?, dynamic)?,
            "tensor.concat" => {
                let parts = operands.iter().map(|held| held.tensor());
                let parts = parts.collect::<Result<Vec<_>>>()?;
                concat(&parts, integers(op, "dim")?[0])
            }
            _ => return Err(unsupported()),
        })
    }

    /// `shape`, which must have the static sizes of `declared`.
    fn as_declared(&mut self, shape: Dims, declared: Dims) -> Result<Dims> {
        let wanted = self.filled(declared, |axis| Ok(shape[axis].into()))?;
        self.require_shape(shape, wanted);
        Ok(wanted)
    }

    fn sizes(&mut self, values: Vec<Element>) -> Dims {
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
            None => Ok(self.size(dynamic(axis)?)),
        };
        declared.into_iter().enumerate().map(size).collect()
    }

    /// What the region of `op`, which takes an index, yields at those points of `axes` that need it.
    fn at_each_index(
        &mut self,
        op: Op<'_>,
        axes: &[Variable],
        is_needed: Element,
    ) -> Result<Element> {
        let index: Vec<_> = axes.iter().map(|axis| axis.index().into()).collect();
        let value = self.when(is_needed, |this| this.body(op, axes, &index))?[0];
        Ok(
            match value.uses().loads.iter().any(|it| !it.index.is_empty()) {
                true => is_needed.guard(value, Element::zero(value.dtype())),
                false => value,
            },
        )
    }

    /// The axes of a slice of `whole`, and where in `whole` a point of them lies. Sizes of one are
    /// left out where `like` lacks them.
    fn slice(
        &mut self,
        op: Op<'_>,
        dynamic: &mut Dynamic<'_>,
        whole: Tensor,
        like: Dims,
    ) -> Result<(Vec<Variable>, Dims)> {
        let offsets = mixed(op, "static_offsets", dynamic)?;
        let all = self.sizes(mixed(op, "static_sizes", dynamic)?).variables(0);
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
            let size = whole.shape()[position];
            // Bounding the stride keeps the last position from wrapping around.
            let reach = strides[position].to(DType::F64).abs() * (axis.extent - 1);
            let is_short = reach.less(size) | strides[position].equals(1);
            let fits = at(0.into()).within(size) & at(axis.extent - 1).within(size) & is_short;
            self.require(axis.extent.equals(0) | fits, "the slice runs out of bounds");
            index.push(at(axis.index()));
        }
        if axes.len() != like.len() {
            bail!("cannot tell which dimensions the slice drops");
        }
        Ok((axes, index.into()))
    }

    fn pad(&mut self, op: Op<'_>, source: Tensor, dynamic: &mut Dynamic<'_>) -> Result<Tensor> {
        let (low, high) = (
            mixed(op, "static_low", dynamic)?,
            mixed(op, "static_high", dynamic)?,
        );
        let old = source.shape();
        let sizes = (0..old.len()).map(|axis| low[axis] + old[axis] + high[axis]);
        let shape = self.sizes(sizes.collect());
        let axes = self
            .as_declared(shape, result_type(op)?.shape)?
            .variables(0);
        let index: Dims = axes
            .iter()
            .zip(low)
            .map(|(axis, low)| axis.index() - low.to_index())
            .collect();
        let filler = self.at_each_index(op, &axes, !index.inside(old))?;
        Ok(self.map_over(&axes, index.inside(old).guard(source.at(index), filler)))
    }
}
