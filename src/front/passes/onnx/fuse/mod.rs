//! Puts attention, layer norm and GELU together again, which exporters spell in pieces.
//!
//! A whole op must give what its pieces give, also for NaN, infinity and sizes that broadcast.
//! Only the rounding may differ: between the pieces, 16-bit floats stay in `float32`.

mod attention;

use opsmith_runtime::{DType, Result};

use super::emit::Notes;
use crate::ir::{Builder, Constant, Module, Op, Type, Value};
use crate::loops::{Dims, Number};
use crate::ops::{OpId, aten};

pub(super) fn fuse(module: &mut Module, function: Op, notes: &Notes) -> Result<()> {
    // Backwards, so that a pattern is seen whole before any part of it.
    for op in module.walk(module.body(function, 0)).into_iter().rev() {
        let (&[result], Some(id)) = (module.results(op), module.registry_op(op)) else {
            continue;
        };
        if module.uses(result).is_empty() {
            module.erase(op);
            continue;
        }
        let patterns = Patterns(module, notes);
        let new = match id {
            aten::MATMUL => patterns
                .attention(result)
                .map(|found| found.build(module, op)),
            aten::ADD_TENSOR | aten::MUL_TENSOR | aten::DIV_TENSOR => match patterns.gelu(result) {
                Some(input) => Some(build_gelu(module, op, input)),
                None => patterns
                    .layer_norm(result)
                    .map(|found| found.build(module, op)),
            },
            _ => None,
        };
        if let Some(new) = new {
            module.replace_op(op, &[new?]);
        } else if id == aten::MATMUL {
            for (user, position, wide) in Patterns(module, notes).unrounded_weights(op) {
                module.set_operand(user, position, wide);
            }
        }
    }
    Ok(())
}

struct LayerNorm {
    input: Value,
    size: i64,
    epsilon: f64,
    weight: Option<Value>,
    bias: Option<Value>,
}

#[derive(Clone, Copy)]
struct Patterns<'m>(&'m Module, &'m Notes);

impl<'m> Patterns<'m> {
    /// `value` before it was rounded or widened between two nodes. The model's own casts count.
    fn source(self, mut value: Value) -> Value {
        while self.1.implicit_casts.contains(&value)
            && let Some(cast) = self.0.defining_op(value)
        {
            value = self.0.operands(cast)[0];
        }
        value
    }

    fn is_same(self, a: Value, b: Value) -> bool {
        self.source(a) == self.source(b)
    }

    /// The operands of the op that gives `value`, if it is an `id`.
    fn of(self, value: Value, id: OpId) -> Option<&'m [Value]> {
        let op = self.0.defining_op(self.source(value))?;
        (self.0.registry_op(op) == Some(id)).then(|| self.0.operands(op))
    }

    /// The first that `test` accepts of the two orders of a sum's or a product's operands.
    fn either<T>(
        self,
        value: Value,
        id: OpId,
        test: impl Fn(Value, Value) -> Option<T>,
    ) -> Option<T> {
        let operands = self.of(value, id)?;
        let is_plain = (operands.get(2)).is_none_or(|&alpha| self.0.constant_int(alpha) == Some(1));
        let found = || test(operands[0], operands[1]).or_else(|| test(operands[1], operands[0]));
        is_plain.then(found)?
    }

    fn shape(self, value: Value) -> Option<Dims> {
        let fixed = || Some(self.0.tensor_type(value)?.static_shape()?.into());
        self.1.shapes.get(&value).copied().or_else(fixed)
    }

    fn same_shape(self, a: Value, b: Value) -> bool {
        self.shape(a)
            .is_some_and(|shape| Some(shape) == self.shape(b))
    }

    fn rank(self, value: Value) -> Option<usize> {
        self.0.tensor_type(value)?.rank()
    }

    /// A constant float, or a literal that holds just one.
    fn number(self, value: Value) -> Option<f64> {
        if let Some(Constant::Float(number)) = self.0.constant(value) {
            return Some(number);
        }
        let literal = self.0.literal(self.source(value))?;
        let is_single = literal.ty.static_shape()?.iter().all(|&size| size == 1);
        let dtype = (literal.ty.dtype()).filter(|dtype| is_single && dtype.is_float())?;
        Some(Number::read(dtype, literal.tensor().ok()?.bytes(), 0)?.float())
    }

    /// `value` as a tensor of its own type and a constant factor, which may be 1.
    fn scaled(self, value: Value) -> (Value, f64) {
        let product = self.either(value, aten::MUL_TENSOR, |x, c| Some((x, self.number(c)?)));
        let quotient = || {
            let operands = self.of(value, aten::DIV_TENSOR)?;
            Some((operands[0], 1.0 / self.number(operands[1])?))
        };
        let is_sound =
            |&(x, factor): &(Value, f64)| (factor as f32).is_normal() && self.same_shape(x, value);
        product
            .or_else(quotient)
            .filter(is_sound)
            .unwrap_or((value, 1.0))
    }

    fn is_last_axis(self, axis: Value, tensor: Value) -> bool {
        let last = self.rank(tensor).map(|rank| rank as i64 - 1);
        (self.0.constant_int(axis)).is_some_and(|axis| axis == -1 || Some(axis) == last)
    }

    /// `x` in `x * (erf(x / sqrt(2)) + 1) * 0.5`, with the three factors in any order.
    fn gelu(self, result: Value) -> Option<Value> {
        let (product, outer) = self.scaled(result);
        self.either(product, aten::MUL_TENSOR, |linear, gate| {
            let (gate, of_gate) = self.scaled(gate);
            let erf = self.either(gate, aten::ADD_TENSOR, |erf, one| {
                (self.number(one)? == 1.0).then(|| self.of(erf, aten::ERF))?
            })?;
            let (input, inner) = self.scaled(erf[0]);
            let (x, of_linear) = if self.is_same(linear, input) {
                (linear, 1.0)
            } else {
                self.scaled(linear)
            };
            // As near as a constant of the dtype comes, after two roundings.
            let tolerance = match self.0.tensor_type(result)?.dtype()? {
                DType::F64 => 2.0 * f64::EPSILON,
                _ => 2.0 * f64::from(f32::EPSILON),
            };
            let mut factors = [outer, of_gate, of_linear];
            factors.sort_by(f64::total_cmp);
            let matches = self.is_same(x, input)
                && factors == [0.5, 1.0, 1.0]
                && (inner - std::f64::consts::FRAC_1_SQRT_2).abs() < tolerance;
            (matches && self.same_shape(input, result)).then_some(input)
        })
    }

    /// What `value` is the mean of, along the last axis.
    fn averaged(self, value: Value) -> Option<Value> {
        let mean = self.of(value, aten::MEAN_DIM)?;
        let &[axis] = self.0.list_items(mean[1])? else {
            return None;
        };
        (self.is_last_axis(axis, mean[0]) && self.0.constant_bool(mean[2])?).then_some(mean[0])
    }

    /// `x` in `x - mean(x)`.
    fn centred(self, value: Value) -> Option<Value> {
        let operands = self.of(value, aten::SUB_TENSOR)?;
        self.averaged(operands[1])
            .filter(|&x| self.is_same(x, operands[0]))
    }

    /// `(x - mean(x)) / sqrt(mean((x - mean(x))²) + epsilon)`.
    fn normalized(self, result: Value) -> Option<LayerNorm> {
        let quotient = self.of(result, aten::DIV_TENSOR)?;
        let input = self.centred(quotient[0])?;
        let sum = self.of(quotient[1], aten::SQRT)?[0];
        let (square, epsilon) = self.either(sum, aten::ADD_TENSOR, |variance, epsilon| {
            Some((self.averaged(variance)?, self.number(epsilon)?))
        })?;
        let power = self
            .of(square, aten::POW_TENSOR_SCALAR)
            .filter(|pow| self.number(pow[1]) == Some(2.0));
        let base = power.or_else(|| {
            self.of(square, aten::MUL_TENSOR)
                .filter(|mul| self.is_same(mul[0], mul[1]))
        })?[0];
        let size = (*self.0.tensor_type(input)?.sizes.as_ref()?.last()?)?.as_constant()?;
        (self.is_same(self.centred(base)?, input) && self.same_shape(input, result)).then_some(
            LayerNorm {
                input,
                size,
                epsilon,
                weight: None,
                bias: None,
            },
        )
    }

    /// [`normalized`](Self::normalized), then perhaps a weight, and then perhaps a bias.
    fn layer_norm(self, result: Value) -> Option<LayerNorm> {
        let row = |value, norm: &LayerNorm| {
            let shape = self.0.tensor_type(value)?.static_shape()?;
            (shape == [norm.size as usize]).then_some(Some(value))
        };
        let weighted = |value| {
            self.either(value, aten::MUL_TENSOR, |x, weight| {
                let norm = self.normalized(x)?;
                Some(LayerNorm {
                    weight: row(weight, &norm)?,
                    ..norm
                })
            })
        };
        let shifted = self.either(result, aten::ADD_TENSOR, |x, bias| {
            let norm = weighted(x)?;
            Some(LayerNorm {
                bias: row(bias, &norm)?,
                ..norm
            })
        });
        shifted
            .or_else(|| weighted(result))
            .or_else(|| self.normalized(result))
    }
}

fn result_type(module: &Module, op: Op) -> Type {
    module.ty(module.result(op)).clone()
}

fn build_gelu(module: &mut Module, op: Op, input: Value) -> Result<Value> {
    let ty = result_type(module, op);
    Builder::before(module, op).call_value(aten::GELU, &[input], ty)
}

impl LayerNorm {
    fn build(self, module: &mut Module, op: Op) -> Result<Value> {
        let ty = result_type(module, op);
        let mut builder = Builder::before(module, op);
        let operands = [
            self.input,
            builder.int_list(&[self.size]),
            self.weight.unwrap_or_else(|| builder.none()),
            self.bias.unwrap_or_else(|| builder.none()),
            builder.float(self.epsilon),
        ];
        builder.call_value(aten::LAYER_NORM, &operands, ty)
    }
}
