# Matrix products and other contractions.

matmul:
  body: products::multiply(self, other).to(self.dtype())
linalg_matmul:
  body: aten::matmul(self, other)
mm:
  body: products::multiply_ranked(self, mat2, [2, 2]).to(self.dtype())
bmm:
  body: products::multiply_ranked(self, mat2, [3, 3]).to(self.dtype())
mv:
  body: products::multiply_ranked(self, vec, [2, 1]).to(self.dtype())
dot:
  body: products::multiply_ranked(self, tensor, [1, 1]).to(self.dtype())
vdot:
  body: aten::dot(self.conjugate(), other)
mm.dtype:
  body: products::multiply_ranked(self, mat2, [2, 2]).to(out_dtype)
bmm.dtype:
  body: products::multiply_ranked(self, mat2, [3, 3]).to(out_dtype)
_int_mm:
  body: |
    if !matches!((self.dtype(), mat2.dtype()), (DType::I8 | DType::U8, DType::I8)) {
        refuse!("expected int8 matrices, found {} and {}", self.dtype(), mat2.dtype());
    }
    products::multiply_ranked(self.to(DType::I32), mat2.to(DType::I32), [2, 2])
_scaled_mm:
  ignores: [use_fast_accum]
  body: |
    let dtype = out_dtype.unwrap_or(self.dtype());
    require(scale_result.is_none() || dtype.float8().is_none(), "PyTorch's devices disagree on what `scale_result` does");
    let product = products::multiply_ranked(self.to(DType::F32), mat2.to(DType::F32), [2, 2]);
    // Scales in blocks have other shapes, which do not broadcast.
    let scales = [(scale_a, 1), (scale_b, 0)].map(|(scale, dim)| scale.broadcast_to(product.shape().with(dim, 1)));
    let scaled = product * (scales[0] * scales[1]);
    bias.map_or(scaled, |bias| scaled + bias).to(dtype)

_grouped_mm:
  body: |
    let product = products::grouped(self, mat2, offs);
    bias.map_or(product, |bias| product + bias).to(out_dtype.unwrap_or(self.dtype()))
# What a mixture of experts from transformers exports, unless it is in bfloat16.
transformers::grouped_mm_fallback:
  body: aten::_grouped_mm(input, weight, offs, None, None)

linear:
  body: |
    let dtype = products::shared_dtype(&[input, weight, bias.unwrap_or(weight)]);
    products::project(input, weight, bias).to(dtype)
_weight_int8pack_mm:
  body: |
    let product = products::project(self.of_rank(2..=2, "self"), mat2.of_rank(2..=2, "mat2"), None);
    require_same_shape(scales.shape(), mat2.shape().head(1), "`scales` and a column of `mat2`");
    map(product.shape(), |i| (product.at(i) * scales.at(i.tail(1))).to(products::shared_float_dtype(&[self])))
bilinear:
  body: |
    let dtype = products::shared_dtype(&[input1, input2, weight, bias.unwrap_or(weight)]);
    let product = products::bilinear(input1, input2, weight);
    bias.map_or(product, |bias| products::blend(bias, product, 1.into(), 1.into())).to(dtype)

addmm:
  body: |
    let dtype = products::shared_dtype(&[self, mat1, mat2]);
    products::blend(self, products::multiply_ranked(mat1, mat2, [2, 2]), beta, alpha).to(dtype)
_addmm_activation:
  body: |
    let sum = aten::addmm(self, mat1, mat2, beta, alpha);
    if use_gelu { aten::gelu(sum, "none") } else { aten::relu(sum) }
addmv:
  body: |
    let dtype = products::shared_dtype(&[self, mat, vec]);
    products::blend(self, products::multiply_ranked(mat, vec, [2, 1]), beta, alpha).to(dtype)
baddbmm:
  body: |
    let dtype = products::shared_dtype(&[self, batch1, batch2]);
    products::blend(self, products::multiply_ranked(batch1, batch2, [3, 3]), beta, alpha).to(dtype)
addbmm:
  body: |
    let dtype = products::shared_dtype(&[self, batch1, batch2]);
    products::blend(self, products::multiply_and_sum(batch1, batch2), beta, alpha).to(dtype)
addr:
  body: |
    let dtype = self.dtype().promote(vec1.dtype()).promote(vec2.dtype());
    let product = aten::outer(vec1.to(dtype).to_opmath(), vec2.to(dtype).to_opmath());
    products::blend(self.to(dtype), product, beta, alpha).to(dtype)

"outer, ger":
  body: |
    let (rows, columns) = (self.of_rank(1..=1, "self"), vec2.of_rank(1..=1, "vec2"));
    aten::mul_tensor(rows.reshaped(rows.shape().then([1])), columns)
inner:
  body: |
    if self.rank() == 0 || other.rank() == 0 {
        return aten::mul_tensor(self, other);
    }
    require_equal(self.size(-1), other.size(-1), "last sizes");
    aten::tensordot(self, other, [-1], [-1])
linalg_vecdot:
  body: |
    let dtype = inexact_dtype(products::shared_dtype(&[x, y]), "x");
    let shape = broadcast_shapes([x.shape(), y.shape()]);
    let term = |i| x.at_broadcast(i, shape).conjugate() * y.at_broadcast(i, shape);
    Reduction::new(shape, &[dim], false).apply(BinaryOp::Add, term).to(dtype)
kron:
  body: products::kronecker(self, other)
linalg_multi_dot:
  body: |
    if tensors.len() < 2 {
        refuse!("expected at least two tensors");
    }
    products::chain(&tensors)
chain_matmul:
  body: products::chain(&matrices.iter().map(|matrix| matrix.of_rank(2..=2, "matrices")).collect::<Vec<_>>())

einsum:
  body: einsum::einsum(&equation, &tensors, path.as_deref())
tensordot:
  body: einsum::tensordot(self, other, &dims_self, &dims_other)
_trilinear:
  body: einsum::trilinear([(i1, &expand1), (i2, &expand2), (i3, &expand3)], &sumdim)
  ignores: [unroll_dim]
