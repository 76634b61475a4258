//! `where(isnan(p), 0, p) @ v` with `p = softmax(q @ k * scale + mask)`. The guard is how PyTorch's
//! exporter says that a query which sees no key gives zeros.

use opsmith_runtime::{DType, Result};

use super::{Patterns, result_type};
use crate::ir::{Builder, Module, Op, Type, Value};
use crate::loops::Dims;
use crate::ops::{aten, prim};

/// The factors that may move from the key to the query, without a new overflow or underflow.
const MOVABLE: std::ops::RangeInclusive<f64> = 1.0 / 4096.0..=1.0;

#[derive(Clone, Copy)]
struct Shaped {
    value: Value,
    shape: Dims,
}

#[derive(Clone, Copy)]
struct Mask {
    /// Floats that are added to the scores, or bools that are true where a key is seen.
    tensor: Shaped,
    /// Whether the bools are true where it is hidden instead.
    is_inverted: bool,
}

pub(super) struct Attention {
    query: Shaped,
    transposed_key: Shaped,
    value: Shaped,
    mask: Option<Mask>,
    /// Applied before the product, where the model may need it to prevent an overflow.
    query_scale: f64,
    scale: f64,
    /// The shapes of the scores before and after the mask, which may broadcast them.
    products: Dims,
    scores: Dims,
    result: Dims,
    dtype: DType,
}

impl Patterns<'_> {
    fn shaped(self, value: Value) -> Option<Shaped> {
        let shape = self.shape(value)?;
        Some(Shaped { value, shape })
    }

    /// For `where(seen, x, -inf)` or its mirror image: the mask and `x`.
    fn hiding(self, value: Value) -> Option<(Mask, Value)> {
        let &[condition, then, otherwise] = self.of(value, aten::WHERE_SELF)? else {
            return None;
        };
        let hides = |value| self.number(value) == Some(f64::NEG_INFINITY);
        let (tensor, is_inverted) = (self.shaped(condition)?, hides(then));
        let kept = if is_inverted { otherwise } else { then };
        (is_inverted || hides(otherwise)).then_some((
            Mask {
                tensor,
                is_inverted,
            },
            kept,
        ))
    }

    /// What is added to the scores, as bools if the model made it of some.
    fn added_mask(self, value: Value) -> Option<Mask> {
        let plain = || {
            let (tensor, is_inverted) = (self.shaped(value)?, false);
            Some(Mask {
                tensor,
                is_inverted,
            })
        };
        let bools = (self.hiding(value)).filter(|&(_, kept)| self.number(kept) == Some(0.0));
        bools.map(|(mask, _)| mask).or_else(plain)
    }

    /// `value` without a factor that is [`MOVABLE`], and that factor or 1.
    fn shrunk(self, value: Value) -> (Value, f64) {
        let scaled = Some(self.scaled(value));
        (scaled.filter(|(_, factor)| MOVABLE.contains(factor))).unwrap_or((value, 1.0))
    }

    /// For attention that stays in pieces: the operands to replace so that the softmax reaches the
    /// `product` with the values in `float32`. In 16 bits, the weights of a long row would vanish.
    pub(super) fn unrounded_weights(self, product: Op) -> Vec<(Op, usize, Value)> {
        let unrounded = |user, position| {
            let operand: Value = self.0.operands(user)[position];
            (user, position, self.source(operand))
        };
        let is_softmax = |edge: &(Op, usize, Value)| self.of(edge.2, aten::SOFTMAX_INT).is_some();
        let weights = unrounded(product, 0);
        let guard = (self.of(weights.2, aten::WHERE_SELF)).and(self.0.defining_op(weights.2));
        let choices = guard.map(|guard| [1, 2].map(|position| unrounded(guard, position)));
        let mut edges: Vec<_> = choices.into_iter().flatten().filter(is_softmax).collect();
        if is_softmax(&weights) || !edges.is_empty() {
            edges.push(weights);
        }
        edges
    }

    pub(super) fn attention(self, result: Value) -> Option<Attention> {
        let &[guarded, value] = self.of(result, aten::MATMUL)? else {
            return None;
        };
        let &[is_nan, zero, weights] = self.of(guarded, aten::WHERE_SELF)? else {
            return None;
        };
        let softmax = self.of(weights, aten::SOFTMAX_INT)?;
        let scores = softmax[0];
        let is_guard = self.is_same(self.of(is_nan, aten::ISNAN)?[0], weights)
            && self.number(zero)? == 0.0
            && self.same_shape(guarded, scores);
        (is_guard && self.is_last_axis(softmax[1], scores)).then_some(())?;
        let product = |candidate, mask| {
            let (product, scale) = self.scaled(candidate);
            let factors = self.of(product, aten::MATMUL)?;
            let ((query, left), (transposed_key, right)) =
                (self.shrunk(factors[0]), self.shrunk(factors[1]));
            let rank = self.rank(result).filter(|&rank| rank >= 3)?;
            let agree = [query, transposed_key, value, scores]
                .iter()
                .all(|&one| self.rank(one) == Some(rank));
            agree.then_some(Attention {
                query: self.shaped(query)?,
                transposed_key: self.shaped(transposed_key)?,
                value: self.shaped(value)?,
                mask,
                query_scale: left * right,
                scale,
                products: self.shape(product)?,
                scores: self.shape(scores)?,
                result: self.shape(result)?,
                dtype: self.0.tensor_type(result)?.dtype()?,
            })
        };
        let added = |a, b| product(a, Some(self.added_mask(b)?));
        let chosen = || {
            let (mask, kept) = self.hiding(scores)?;
            product(kept, Some(mask))
        };
        (self.either(scores, aten::ADD_TENSOR, added))
            .or_else(chosen)
            .or_else(|| product(scores, None))
    }
}

fn tensor_type(shape: Dims, dtype: DType) -> Type {
    Type::vtensor(shape, dtype).without_symbols()
}

/// What `a` and `b` broadcast to along an axis that counts from the end.
fn broadcast_size(builder: &mut Builder, a: Value, b: Value, axis: i64) -> Value {
    let [axis, one] = [axis, 1].map(|number| builder.int(number));
    let mut apply = |id, operands: [Value; 2]| builder.value(id, &operands, Type::Int);
    let sizes = [a, b].map(|tensor| apply(aten::SIZE_INT, [tensor, axis]));
    let (larger, smaller) = (apply(prim::MAX_INT, sizes), apply(prim::MIN_INT, sizes));
    let is_filled = apply(prim::MIN_INT, [smaller, one]);
    apply(aten::MUL_INT, [larger, is_filled])
}

impl Attention {
    /// The whole op's mask cannot enlarge the scores. Where this one may, along the axes that
    /// `is_own` picks, `operand` is expanded instead.
    fn spread(
        &self,
        builder: &mut Builder,
        operand: Shaped,
        is_own: impl Fn(i64) -> bool,
    ) -> Result<Shaped> {
        let axes = -(self.scores.len() as i64)..0;
        let grows = |axis| is_own(axis) && self.products.size(axis) != self.scores.size(axis);
        let Some(mask) = self.mask.filter(|_| axes.clone().any(grows)) else {
            return Ok(operand);
        };
        let (mut shape, mut sizes) = (operand.shape, Vec::new());
        for axis in axes {
            if !grows(axis) {
                sizes.push(builder.int(-1));
                continue;
            }
            shape = shape.with(
                axis,
                shape.size(axis).broadcast(mask.tensor.shape.size(axis)),
            );
            sizes.push(broadcast_size(
                builder,
                operand.value,
                mask.tensor.value,
                axis,
            ));
        }
        let operands = [operand.value, builder.list(Type::Int, &sizes)];
        let value = builder.call_value(aten::EXPAND, &operands, tensor_type(shape, self.dtype))?;
        Ok(Shaped { value, shape })
    }

    fn times(&self, builder: &mut Builder, operand: Shaped, factor: f64) -> Result<Shaped> {
        let operands = [operand.value, builder.float(factor)];
        let ty = tensor_type(operand.shape, self.dtype);
        let value = builder.call_value(aten::MUL_SCALAR, &operands, ty)?;
        Ok(Shaped { value, ..operand })
    }

    pub(super) fn build(self, module: &mut Module, op: Op) -> Result<Value> {
        let ty = result_type(module, op);
        let builder = &mut Builder::before(module, op);
        // The whole op gives NaN for a query with a score of NaN or infinity. The guard gives that
        // query weights of zero: so this, which is zero or, where a value is not finite, NaN. Only
        // such a value can make a NaN for any other query, so those stay.
        let zeroed = self.times(builder, self.value, 0.0)?.value;
        let operands = [zeroed, builder.int_list(&[-2]), builder.bool(true)];
        let row = tensor_type(self.value.shape.with(-2, 1), self.dtype);
        let unweighted = builder.call_value(aten::SUM_DIM_INTLIST, &operands, row)?;

        let query = match self.query_scale {
            1.0 => self.query,
            factor => self.times(builder, self.query, factor)?,
        };
        let query = self.spread(builder, query, |axis| axis != -1)?;
        // There must be as many keys as values in any case.
        let may_differ = self.transposed_key.shape.size(-1) != self.value.shape.size(-2);
        let key = self.spread(builder, self.transposed_key, |axis| {
            axis == -1 && may_differ
        })?;
        let swap = [key.value, builder.int(-2), builder.int(-1)];
        let key_type = tensor_type(key.shape.swap(-2, -1), self.dtype);
        let mask = match self.mask {
            Some(Mask {
                tensor,
                is_inverted: true,
            }) => {
                let ty = tensor_type(tensor.shape, DType::Bool);
                builder.value(aten::LOGICAL_NOT, &[tensor.value], ty)
            }
            Some(mask) => mask.tensor.value,
            None => builder.none(),
        };
        let operands = [
            query.value,
            builder.value(aten::TRANSPOSE_INT, &swap, key_type),
            self.value.value,
            mask,
            builder.float(0.0),
            builder.bool(false),
            builder.float(self.scale),
        ];
        let whole =
            builder.call_value(aten::SCALED_DOT_PRODUCT_ATTENTION, &operands, ty.clone())?;
        let is_nan = builder.value(aten::ISNAN, &[whole], tensor_type(self.result, DType::Bool));
        builder.call_value(aten::WHERE_SELF, &[is_nan, unweighted, whole], ty)
    }
}
