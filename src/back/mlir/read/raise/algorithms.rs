//! The ops of `tm_tensor` for which an entry has a better way than their plain loops.

use melior::ir::operation::OperationLike;
use opsmith_runtime::{DType, Result, bail};

use super::attributes::{Op, unsupported};
use super::reader::Reader;
use super::scalars::{compare, unsigned};
use crate::back::mlir::instance::{has_name, integers};
use crate::loops::vocabulary::Tensor;
use crate::loops::{Element, SymInt};

/// The predicates that keep equal keys in their order, with whether they sort downwards and
/// whether they read integers without a sign.
const FLOAT_ORDERS: [(i64, bool, bool); 4] = [
    (3, true, false),
    (5, false, false),
    (10, true, false),
    (12, false, false),
];
const INTEGER_ORDERS: [(i64, bool, bool); 4] = [
    (5, true, false),
    (3, false, false),
    (9, true, true),
    (7, false, true),
];

impl Reader<'_> {
    /// A sort by one operand. No order holds for a NaN, which here counts as greatest, as in PyTorch.
    pub(super) fn sort(&mut self, op: Op<'_>, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        let axis = *integers(op, "dimension")?.first().ok_or_else(unsupported)?;
        let pair = |(position, tensor): (usize, &Tensor)| {
            [0, 1].map(|side| Element::accumulator(tensor.dtype(), 2 * position + side))
        };
        let pairs: Vec<[Element; 2]> = operands.iter().enumerate().map(pair).collect();
        let verdict = self.body(op, &[], pairs.as_flattened())?;
        let order = |(&keys, &[a, b]): (&Tensor, &[Element; 2])| {
            let orders = if keys.dtype().is_float() {
                FLOAT_ORDERS
            } else {
                INTEGER_ORDERS
            };
            let (_, descending, is_unsigned) = orders
                .into_iter()
                .find(|it| verdict == [compare(it.0, a, b)])?;
            // With a sign, true is less than false.
            let is_reversed = keys.dtype() == DType::Bool && !is_unsigned;
            Some((
                if is_unsigned {
                    keys.map(unsigned)
                } else {
                    keys
                },
                descending ^ is_reversed,
            ))
        };
        let order = operands.iter().zip(&pairs).find_map(order);
        let Some((keys, descending)) = order.filter(|_| self.nest.pending.is_none()) else {
            bail!("its region is not one `<=` or `>=` of two keys");
        };
        for operand in operands {
            self.require_shape(operand.shape(), keys.shape());
        }
        let count = self
            .needed(op, axis as usize)
            .map_or(keys.size(axis), |it| keys.size(axis).min(it));
        let (_, places) = (self.source.entries.first_sorted)(keys, axis, descending, count);
        let sorted = |tensor: &Tensor| {
            self.view(*tensor, places.shape(), |index| {
                index.with(axis, places.at(index).to_index())
            })
        };
        Ok(operands.iter().map(sorted).collect())
    }

    /// How far along `axis` the results of `op` are read, if only static slices read them.
    fn needed(&self, op: Op<'_>, axis: usize) -> Option<SymInt> {
        let end = |&user: &Op<'_>| {
            has_name(user, "tensor.extract_slice").then_some(())?;
            let [offset, size, stride] =
                ["static_offsets", "static_sizes", "static_strides"].map(|key| {
                    integers(user, key)
                        .ok()?
                        .get(axis)
                        .copied()
                        .filter(|&it| it >= 0)
                });
            offset?.checked_add(size?).filter(|_| stride == Some(1))
        };
        let users = op.results().flat_map(|result| self.source.users(result));
        let ends: Vec<i64> = users.map(end).collect::<Option<_>>()?;
        ends.into_iter().max().map(SymInt::from)
    }

    pub(super) fn attention(&mut self, operands: &[Tensor]) -> Result<Tensor> {
        let (inputs, mask, output) = match *operands {
            [query, key, value, output] => ([query, key, value], None, output),
            [query, key, value, mask, output] => ([query, key, value], Some(mask), output),
            _ => return Err(unsupported()),
        };
        let result = (self.source.entries.attention)(inputs, mask).to(output.dtype());
        self.require_shape(result.shape(), output.shape());
        Ok(result.with_shape(output.shape()))
    }
}
