# Python's numbers, lists and assertions, as exported graphs and TorchScript use them.
# Integers stay formulas of sizes, so that the shapes made from them can be compared.

# Facts about a tensor

size, sym_size:
  body: self.shape()
size.int, sym_size.int:
  body: self.of_rank(1..=usize::MAX, "self").size(dim)
len.Tensor:
  body: t.of_rank(1..=usize::MAX, "t").size(0)
dim:
  body: self.rank().into()
numel, sym_numel:
  body: self.numel()
element_size:
  body: self.dtype().size().into()
_shape_as_tensor:
  body: factory::from_nested(&self.shape().into_value(), Some(DType::I64))
is_same_size:
  body: python::same(&self.shape().into_value(), &other.shape().into_value())
is_floating_point:
  body: self.dtype().is_float().into()
is_signed:
  body: (self.dtype().is_inexact() || self.dtype().is_signed()).into()
prim::dtype:
  body: a.dtype().scalar_type().into()
prim::device:
  body: |
    "cpu".into()
  ignores: [a]
prim::type:
  body: self.split(':').next().unwrap_or_default().into()
prim::layout:
  body: 0.into()
  ignores: [a]
prim::is_cpu, is_scripting:
  body: true.into()
  ignores: [a]
is_complex:
  body: self.dtype().is_complex().into()
is_conj, is_neg, is_grad_enabled, is_autocast_enabled, is_autocast_cpu_enabled, has_torch_function:
  body: false.into()
  ignores: [self]
prim::is_cuda, prim::is_meta, prim::is_nested, prim::is_quantized, prim::is_sparse, prim::requires_grad:
  body: false.into()
  ignores: [a]
promote_types:
  body: type1.promote(type2)
result_type.Tensor, result_type.Scalar:
  body: result_type(&[tensor.into_value(), other.into_value()])
broadcast_shapes, _infer_size:
  body: broadcast_shapes([a, b])
  runtime: [a, b]

# Conversions

item, _local_scalar_dense:
  body: self.item()
ScalarImplicit, prims::item:
  body: a.item()
Int.Tensor, IntImplicit:
  body: python::to_integer(a.item())
Int.Scalar:
  body: python::to_integer(a)
Int.float, Int.bool:
  same_as: Int.Scalar
Float.Tensor, FloatImplicit:
  body: a.item().to(DType::F64)
Float.Scalar, Float.int, Float.bool:
  body: Element::from(a).to(DType::F64)
  runtime: [a]
Bool.Tensor:
  body: a.item().to(DType::Bool)
is_nonzero:
  same_as: Bool.Tensor
Bool.int, Bool.float:
  body: a.differs(0)
  runtime: [a]

# Arithmetic

add:
  body: python::arithmetic(a, b, |a, b| a + b, |a, b| a + b)
add.int, add.float, add.int_float, add.float_int:
  same_as: add
sub:
  body: python::arithmetic(a, b, |a, b| a - b, |a, b| a - b)
sub.int, sub.float, sub.int_float, sub.float_int:
  same_as: sub
mul:
  body: python::arithmetic(a, b, |a, b| a * b, |a, b| a * b)
mul.int, mul.float, mul.int_float, mul.float_int:
  same_as: mul
div:
  body: a.to(DType::F64) / b.to(DType::F64)
div.int, div.float:
  same_as: div
floordiv:
  body: python::arithmetic(a, b, |a, b| a / python::divisor(b), math::floor_divide)
floordiv.int, floordiv.float, floordiv.int_float, floordiv.float_int:
  same_as: floordiv
remainder:
  body: python::arithmetic(a, b, |a, b| a % python::divisor(b), math::modulo)
remainder.int, remainder.float, remainder.int_float, remainder.float_int:
  same_as: remainder
__round_to_zero_floordiv.int:
  body: math::truncating_divide(a.into(), b.into()).to_size()
  runtime: [a, b]
prim::max:
  body: python::arithmetic(a, b, |a, b| a.max(b), |a, b| b.greater(a).select(b, a))
prim::max.int, prim::max.float, prim::max.int_float, prim::max.float_int:
  same_as: prim::max
prim::min:
  body: python::arithmetic(a, b, |a, b| a.min(b), |a, b| b.less(a).select(b, a))
prim::min.int, prim::min.float, prim::min.int_float, prim::min.float_int:
  same_as: prim::min
neg.int, neg.float, neg.Scalar:
  body: -a
  runtime: [a]
prim::abs.Scalar:
  body: a.abs()
prim::abs.int, prim::abs.float:
  same_as: prim::abs.Scalar
pow.Scalar_Scalar:
  body: a.to(DType::F64).powf(b.to(DType::F64))
pow.int, pow.float, pow.int_float, pow.float_int:
  same_as: pow.Scalar_Scalar
pow.int_to_int:
  body: python::integer_power(a, b)
  runtime: [a, b]
floor.Scalar:
  body: python::to_integer(a.floor()).into()
floor.int, floor.float:
  same_as: floor.Scalar
ceil.Scalar:
  body: python::to_integer(a.ceil()).into()
ceil.int, ceil.float:
  same_as: ceil.Scalar
round.Scalar, round.int, round.float:
  body: Element::from(a).to(DType::F64).round_even()
  runtime: [a]
sqrt.Scalar, sqrt.int, sqrt.float:
  body: Element::from(a).to(DType::F64).sqrt()
  runtime: [a]
exp.Scalar, exp.int, exp.float:
  body: Element::from(a).to(DType::F64).exp()
  runtime: [a]
log.Scalar, log.int, log.float:
  body: Element::from(a).to(DType::F64).log()
  runtime: [a]
log10.Scalar, log10.int, log10.float:
  body: Element::from(a).to(DType::F64).log10()
  runtime: [a]
log1p.Scalar, log1p.int, log1p.float:
  body: Element::from(a).to(DType::F64).log1p()
  runtime: [a]
sin.Scalar, sin.int, sin.float:
  body: Element::from(a).to(DType::F64).sin()
  runtime: [a]
cos.Scalar, cos.int, cos.float:
  body: Element::from(a).to(DType::F64).cos()
  runtime: [a]
tan.Scalar, tan.int, tan.float:
  body: Element::from(a).to(DType::F64).tan()
  runtime: [a]
asin.Scalar, asin.int, asin.float:
  body: Element::from(a).to(DType::F64).asin()
  runtime: [a]
acos.Scalar, acos.int, acos.float:
  body: Element::from(a).to(DType::F64).acos()
  runtime: [a]
atan.Scalar, atan.int, atan.float:
  body: Element::from(a).to(DType::F64).atan()
  runtime: [a]
sinh.Scalar, sinh.int, sinh.float:
  body: Element::from(a).to(DType::F64).sinh()
  runtime: [a]
cosh.Scalar, cosh.int, cosh.float:
  body: Element::from(a).to(DType::F64).cosh()
  runtime: [a]
tanh.Scalar, tanh.int, tanh.float:
  body: Element::from(a).to(DType::F64).tanh()
  runtime: [a]
log.Scalar_Scalar:
  body: a.to(DType::F64).log() / b.to(DType::F64).log()
log.int_int, log.float_float, log.int_float, log.float_int:
  same_as: log.Scalar_Scalar

# Comparisons and logic

eq:
  body: python::compare(a, b, |a, b| a.equals(b))
eq.int, eq.float, eq.int_float, eq.float_int, eq.bool:
  same_as: eq
ne:
  body: python::compare(a, b, |a, b| a.differs(b))
ne.int, ne.float, ne.int_float, ne.float_int, ne.bool:
  same_as: ne
lt:
  body: python::compare(a, b, |a, b| a.less(b))
lt.int, lt.float, lt.int_float, lt.float_int:
  same_as: lt
le:
  body: python::compare(a, b, |a, b| a.at_most(b))
le.int, le.float, le.int_float, le.float_int:
  same_as: le
gt:
  body: python::compare(a, b, |a, b| a.greater(b))
gt.int, gt.float, gt.int_float, gt.float_int:
  same_as: gt
ge:
  body: python::compare(a, b, |a, b| a.at_least(b))
ge.int, ge.float, ge.int_float, ge.float_int:
  same_as: ge
eq.str, eq.device:
  body: (a == b).into()
ne.str, ne.device:
  body: (a != b).into()
__is__:
  body: python::identical(&self, &obj)
__isnot__:
  body: |
    !python::identical(&self, &obj)
__not__:
  body: |
    !self
  runtime: [self]
__and__.bool:
  body: a & b
  runtime: [a, b]
__or__.bool:
  body: a | b
  runtime: [a, b]
__xor__.bool:
  body: a ^ b
  runtime: [a, b]
__and__.int:
  body: (Element::from(a) & b).to_size()
  runtime: [a, b]
__or__.int:
  body: (Element::from(a) | b).to_size()
  runtime: [a, b]
__xor__.int:
  body: (Element::from(a) ^ b).to_size()
  runtime: [a, b]
__lshift__.int:
  body: a * python::integer_power(2.into(), b)
  runtime: [a, b]
__rshift__.int:
  body: a / python::integer_power(2.into(), b.min(62))
  runtime: [a, b]

# Lists and ranges

len.t, len.any:
  body: a.len().into()
__getitem__.t, select.t:
  body: python::item(&list, idx)
  runtime: [idx]
slice.t:
  body: python::slice(&l, start, end, step)
add.t:
  body: |
    [a, b].concat()
# An op that changes a list gives its new items; lowering stores them.
append.t:
  body: |
    [self, vec![el]].concat()
add_.t:
  same_as: add.t
_set_item.t:
  body: python::replaced(l, idx, el)
mul.left_t, mul.right_:
  body: python::repeated(&l, n)
list.t:
  body: l
Size:
  body: sizes
  runtime: [sizes]
eq.int_list, eq.float_list, eq.bool_list:
  body: python::same(&a.into_value(), &b.into_value())
  runtime: [a, b]
ne.int_list, ne.float_list, ne.bool_list:
  body: |
    !python::same(&a.into_value(), &b.into_value())
  runtime: [a, b]
__contains__.int_list, __contains__.float_list:
  body: l.into_iter().fold(false.into(), |any, next| any | next.equals(item))
  runtime: [l, item]
__contains__.str_list:
  body: l.contains(&item).into()
all.bool, all.int, all.float:
  body: self.into_iter().fold(true.into(), |all, next| all & next.differs(0))
  runtime: [self]
any.bool, any.int, any.float:
  body: self.into_iter().fold(false.into(), |any, next| any | next.differs(0))
  runtime: [self]
sum.int:
  body: self.into_iter().sum()
  runtime: [self]
prim::max.self_int:
  body: self.into_iter().reduce(|a, b| a.max(b)).unwrap_or_else(|| refuse!("the list is empty"))
  runtime: [self]
prim::min.self_int:
  body: self.into_iter().reduce(|a, b| a.min(b)).unwrap_or_else(|| refuse!("the list is empty"))
  runtime: [self]
__range_length:
  body: (hi - lo).ceil_div(python::divisor(step)).max(0)
  runtime: [lo, hi, step]
__derive_index:
  body: start + index * step
  runtime: [index, start, step]

# Assertions

_assert_scalar:
  body: require(self, assert_msg)
_assert_async:
  body: require(self.item(), "an assertion in the model failed")
_assert_async.msg:
  body: require(self.item(), assert_msg)
_assert_tensor_metadata:
  body: |
    if let Some(dtype) = dtype.filter(|&dtype| dtype != a.dtype()) {
        refuse!("expected a {dtype} tensor, found {}", a.dtype());
    }
    if let Some(size) = size {
        require_same_shape(a.shape(), size, "a tensor and the assertion about it");
    }
  ignores: [stride, device, layout]
sym_constrain_range:
  body: python::constrain(size, min, max)
sym_constrain_range_for_size:
  body: python::constrain(size, min.or(Some(0)), max)
_make_dep_token:
  body: full(Dims::scalar(), 0, dtype.unwrap_or(DType::F32))
  ignores: [layout, device, pin_memory, memory_format]
_functional_assert_scalar:
  body: |
    require(self, assert_msg);
    dep_token
_functional_assert_async.msg:
  body: |
    require(self.item(), assert_msg);
    dep_token
_functional_sym_constrain_range:
  body: |
    python::constrain(size, min, max);
    dep_token
_functional_sym_constrain_range_for_size:
  body: |
    python::constrain(size, min.or(Some(0)), max);
    dep_token
