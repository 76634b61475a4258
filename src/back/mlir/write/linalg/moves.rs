//! Moves of whole tensors, as the ops of `tensor` and `linalg` that have their names.

use std::ops::Range;

use super::super::structure::{Access, Move, View};
use super::{Operand, Writer, extract, tensor_type, typed};
use crate::back::mlir::scalar::list;
use crate::back::schedule::mentions;
use crate::loops::{Dims, Element, SymInt, TensorType, Variable};

/// Where both shapes can be cut so that the parts before have equally many elements. The first and
/// the last cut are their ends.
fn common_cuts(from: Dims, to: Dims) -> Vec<[usize; 2]> {
    let mut cuts = vec![[0, 0]];
    for own in 1..from.len() {
        let after = cuts[cuts.len() - 1][1];
        let matches = |&other: &usize| from.head(own).product() == to.head(other).product();
        cuts.extend((after + 1..to.len()).find(matches).map(|it| [own, it]));
    }
    cuts.push([from.len(), to.len()]);
    cuts
}

impl Writer<'_> {
    /// The view of a tensor that `value` is over `loops`, with that tensor.
    pub(super) fn view(&self, value: Element, loops: &[Variable]) -> Option<(Operand, View)> {
        let Access { load, fill } = Access::of(value, self.tensors.graph)?;
        let source = self.tensors.get(load.tensor);
        // The index need not be in bounds if the nest is empty, but the view would still be read.
        let is_reached = |it: &Variable| it.extent.is_at_least(1) || mentions(value, *it);
        let is_inside = || load.index.inside(source.ty.shape).as_bool() == Some(true);
        (fill.is_some() || loops.iter().all(is_reached) || is_inside()).then_some(())?;
        let view = View::of(load.index, source.ty.shape, fill)?;
        (!source.ty.shape.product().is(0)).then_some((source, view))
    }

    /// Sizes as a list of numbers and names.
    pub(super) fn mixed(&mut self, sizes: &[SymInt]) -> String {
        list(sizes.iter().map(|&size| match size.as_constant() {
            Some(size) => size.to_string(),
            None => self.tensors.position(&mut self.code, size).to_string(),
        }))
    }

    /// `[starts] [sizes] [strides]`.
    fn slice(&mut self, starts: Dims, sizes: Dims, strides: &[i64]) -> String {
        let (starts, sizes) = (self.mixed(&starts), self.mixed(&sizes));
        format!("[{starts}] [{sizes}] [{}]", list(strides))
    }

    /// `whole` with `part` at `starts`.
    pub(super) fn insert_slice(
        &mut self,
        part: Operand,
        whole: Operand,
        starts: Dims,
        strides: &[i64],
    ) -> Operand {
        let slice = self.slice(starts, part.ty.shape, strides);
        let (from, to) = (tensor_type(part.ty), tensor_type(whole.ty));
        let name = self.code.assign(format_args!(
            "tensor.insert_slice {} into {}{slice} : {from} into {to}",
            part.name, whole.name
        ));
        Operand { name, ..whole }
    }

    pub(super) fn moved(&mut self, operand: Operand, moves: &[Move]) -> Operand {
        moves.iter().fold(operand, |it, next| self.apply(it, next))
    }

    fn apply(&mut self, operand: Operand, next: &Move) -> Operand {
        let shape = next.shape(operand.ty.shape);
        let ty = TensorType {
            shape,
            ..operand.ty
        };
        let (source, from, to) = (operand.name, tensor_type(operand.ty), tensor_type(ty));
        let mut structured = |op: &str, attribute: &str, numbers: &[usize]| {
            let (ins, outs) = (typed(&[operand], None), typed(&[self.empty(ty)], None));
            self.code.assign(format_args!(
                "linalg.{op} ins({ins}) outs({outs}) {attribute} = [{}]",
                list(numbers)
            ))
        };
        let name = match next {
            Move::Reshape(_) => return self.reshaped(operand, shape),
            Move::Reverse(axes) => return self.reversed(operand, axes),
            Move::Transpose(order) => structured("transpose", "permutation", order),
            Move::Broadcast { places, .. } => {
                let added: Vec<_> = (0..shape.len()).filter(|it| !places.contains(it)).collect();
                structured("broadcast", "dimensions", &added)
            }
            Move::Slice {
                starts, strides, ..
            } => {
                let slice = self.slice(*starts, shape, strides);
                (self.code).shared(format!(
                    "tensor.extract_slice {source}{slice} : {from} to {to}"
                ))
            }
            Move::Pad {
                before,
                after,
                fill,
            } => {
                let fill = self.code.element(*fill, &mut self.tensors);
                let (low, high) = (self.mixed(before), self.mixed(after));
                let name = self.code.name();
                (self.code).open(format_args!(
                    "{name} = tensor.pad {source} low[{low}] high[{high}] {{"
                ));
                let indices = list(shape.iter().map(|_| format!("{}: index", self.code.name())));
                self.code.label(format_args!("bb0({indices})"));
                (self.code).line(format_args!("tensor.yield {fill} : {}", fill.ty));
                self.code.close(format_args!("}} : {from} to {to}"));
                name
            }
        };
        Operand { name, ty }
    }

    /// Merges dimensions, and then splits them, where each is needed.
    pub(super) fn reshaped(&mut self, mut operand: Operand, shape: Dims) -> Operand {
        let from = operand.ty.shape;
        let cuts = match from.is_empty() || shape.is_empty() {
            true => Vec::new(),
            false => common_cuts(from, shape),
        };
        let groups = |side: usize| cuts.windows(2).map(move |it| it[0][side]..it[1][side]);
        let spelled = |side| list(groups(side).map(|group| format!("[{}]", list(group))));
        let dynamic = |it: Range<usize>| {
            shape[it]
                .iter()
                .filter(|it| it.as_constant().is_none())
                .count()
        };
        if groups(1).any(|group| dynamic(group) > 1) {
            return self.reshaped_freely(operand, shape);
        }
        let merged: Dims = groups(0)
            .map(|it| Dims::from(&from[it]).product())
            .collect();
        if merged.len() < from.len() {
            let ty = TensorType {
                shape: merged,
                ..operand.ty
            };
            let name = self.code.shared(format!(
                "tensor.collapse_shape {} [{}] : {} into {}",
                operand.name,
                spelled(0),
                tensor_type(operand.ty),
                tensor_type(ty)
            ));
            operand = Operand { name, ty };
        }
        let mut ty = operand.ty;
        if merged.len() < shape.len() {
            ty.shape = groups(1)
                .map(|it| Dims::from(&shape[it]).product())
                .collect();
            operand = self.coerce(operand, ty);
            let (sizes, from) = (self.mixed(&shape), tensor_type(ty));
            ty.shape = shape;
            let name = self.code.shared(format!(
                "tensor.expand_shape {} [{}] output_shape [{sizes}] : {from} into {}",
                operand.name,
                spelled(1),
                tensor_type(ty)
            ));
            operand = Operand { name, ty };
        }
        self.coerce(operand, TensorType { shape, ..ty })
    }

    /// MLIR 22 crashes on lowering a dimension that is split into two dynamic ones.
    fn reshaped_freely(&mut self, operand: Operand, shape: Dims) -> Operand {
        let sizes = shape
            .into_iter()
            .map(|it| self.code.index(it, &mut self.tensors));
        let (sizes, ty) = (
            list(sizes),
            TensorType {
                shape,
                ..operand.ty
            },
        );
        let listed = format!("tensor<{}xi64>", shape.len());
        let sizes = self
            .code
            .shared(format!("tensor.from_elements {sizes} : {listed}"));
        let (from, to) = (tensor_type(operand.ty), tensor_type(ty));
        let name = self.code.shared(format!(
            "tensor.reshape {}({sizes}) : ({from}, {listed}) -> {to}",
            operand.name
        ));
        Operand { name, ty }
    }

    /// Linalg has no op for this, and an indexing map that counts down is not safe to tile.
    fn reversed(&mut self, operand: Operand, axes: &[usize]) -> Operand {
        let variables = operand.ty.shape.variables(0);
        let index = variables
            .iter()
            .enumerate()
            .map(|(axis, it)| match axes.contains(&axis) {
                true => it.extent - 1 - it.index(),
                false => it.index(),
            });
        let index: Dims = index.collect();
        let outs = vec![self.empty(operand.ty)];
        let mut body = |this: &mut Self, _: &[_]| {
            let positions = this.tensors.positions(&mut this.code, &index);
            vec![extract(&mut this.code, operand, &positions)]
        };
        self.generic_op([&variables, &[]], &variables, Vec::new(), outs, &mut body)[0]
    }
}
