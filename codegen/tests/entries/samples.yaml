# One of each form of entry, for the snapshot of their expansions. The generator only parses these.

add.Tensor:
  pointwise: self + alpha * other
add.Scalar:
  same_as: add.Tensor
exp, expm1:
  pointwise: self.exp()
  dtype: int_to_float
eq.Scalar:
  pointwise: self.equals(other)
  dtype: bool
where.self:
  pointwise: condition.select(self, other)
  promote: [self, other]
clamp:
  pointwise: |
    let low = min.map_or(self, |min| self.maximum(min));
    max.map_or(low, |max| low.minimum(max)).to(common)
softmax.int:
  body: |
    let e = aten::exp(self.to(dtype.unwrap_or(self.dtype())));
    if self.rank() == 0 { refuse!("no dim {dim} in {}", self.shape()) }
    e / sum(e, [dim], true)
max.dim:
  body: arg_reduce(self, dim, keepdim)
cat:
  body: concat(&tensors, dim)
zeros:
  body: full(size, 0, dtype)
  ignores: [layout, device, pin_memory]
roll:
  body: rolled(self, shifts, dims)
  runtime: [shifts]
_assert_scalar:
  body: require(self, &assert_msg)
prims::convert_element_type:
  body: a.to(dtype)
slice.Tensor:
  view: sliced(self, dim, start, end, step)
  inverse: slice_scatter(self, new, dim, start, end, step)
view:
  view: reshaped(self, size)
  inverse: view(new, size(self))
reshape:
  same_as: view
t:
  view: swapped(self, 0, -1)
  inverse: to_dtype(permute(new, [-1, 0]), prim::dtype(self))
