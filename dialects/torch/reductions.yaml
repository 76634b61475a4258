# Reductions over some dimensions. Their shared logic is in helpers/reducing.rs.

# Sums and products

sum:
  body: aten::sum_dim_intlist(self, None, false, dtype)
sum.dim_IntList:
  body: |
    let dtype = total_dtype(self, dtype);
    over_dims(self, dim, keepdim).sum(|i| self.at(i).converted(dtype)).to(dtype)
nansum:
  body: aten::sum_dim_intlist(self.map(|x| x.is_nan().select(false, x)), dim, keepdim, dtype)
mean:
  body: aten::mean_dim(self, None, false, dtype)
mean.dim:
  body: |
    let dtype = inexact_dtype(dtype.unwrap_or(self.dtype()), "self");
    let count = over_dims(self, dim.clone(), keepdim).count();
    (aten::sum_dim_intlist(self, dim, keepdim, dtype.opmath()) / count).to(dtype)
nanmean:
  body: |
    let dtype = inexact_dtype(dtype.unwrap_or(inexact_dtype(self.dtype(), "self")), "dtype");
    let count = aten::sum_dim_intlist(self.map(|x| !x.is_nan()), dim.clone(), keepdim, None);
    (aten::nansum(self, dim, keepdim, dtype.opmath()) / count).to(dtype)
prod:
  body: aten::prod_dim_int(self.reshaped([self.numel()]), 0, false, dtype)
prod.dim_int:
  body: |
    let dtype = total_dtype(self, dtype);
    over_dim(self, dim, keepdim).apply(BinaryOp::Multiply, |i| self.at(i).converted(dtype)).to(dtype)
count_nonzero:
  body: aten::count_nonzero_dim_intlist(self, dim.as_slice())
count_nonzero.dim_IntList:
  body: aten::sum_dim_intlist(self.to(DType::Bool), dim, false, None)
trace:
  body: |
    let length = self.of_rank(2..=2, "self").size(0).min(self.size(1));
    aten::sum(self.view([length], |i| i.then(i)), None)
"logsumexp, special_logsumexp":
  body: |
    let dtype = if self.dtype().is_inexact() { self.dtype() } else { default_float() };
    let x = self.to(dtype).to_opmath();
    let greatest = over_dims(x, dim.clone(), true).apply(BinaryOp::Max, |i| x.at(i).real());
    // Subtracting an infinite maximum would give NaN.
    let shift = greatest.map(|x| x.abs().equals(f64::INFINITY).select(0, x));
    let sums = aten::sum_dim_intlist((x - shift).map(Element::exp), dim, keepdim, None);
    (sums.map(Element::log) + shift.reshaped(sums.shape())).to(dtype)
hash_tensor:
  body: |
    if mode != 0 {
        refuse!("the only hash mode is 0, found {mode}");
    }
    let wide = if self.dtype().is_float() { DType::F64 } else { DType::I64 };
    over_dims(self, dim, keepdim).apply(BinaryOp::Xor, |i| self.at(i).to(wide).bitcast(DType::U64))

# Extremes

amax:
  body: over_dims(self, dim, keepdim).extreme(BinaryOp::Max, self)
amin:
  body: over_dims(self, dim, keepdim).extreme(BinaryOp::Min, self)
max:
  same_as: amax
min:
  same_as: amin
aminmax:
  body: (aten::amin(self, dim.as_slice(), keepdim), aten::amax(self, dim.as_slice(), keepdim))
"_aminmax, _aminmax.dim":
  same_as: aminmax
argmax:
  body: over_dim(self, dim, keepdim).position_of(BinaryOp::Max, self)
argmin:
  body: over_dim(self, dim, keepdim).position_of(BinaryOp::Min, self)
max.dim:
  body: (aten::amax(self, [dim], keepdim), aten::argmax(self, dim, keepdim))
min.dim:
  body: (aten::amin(self, [dim], keepdim), aten::argmin(self, dim, keepdim))

# Truth. Here an empty list of dims reduces nothing.

"any, _is_any_true":
  same_as: any.dims
any.dim:
  body: aten::any_dims(self, [dim], keepdim)
any.dims:
  body: |
    let dims = dim.unwrap_or_else(|| (0..self.rank() as i64).collect());
    Reduction::new(self.shape(), &dims, keepdim).truth(BinaryOp::Or, self)
"all, _is_all_true":
  same_as: all.dims
all.dim:
  body: aten::all_dims(self, [dim], keepdim)
all.dims:
  body: |
    let dims = dim.unwrap_or_else(|| (0..self.rank() as i64).collect());
    Reduction::new(self.shape(), &dims, keepdim).truth(BinaryOp::And, self)

# Moments

var.correction:
  body: variance_and_mean(self, dim, correction, keepdim).0.to(self.dtype().part())
std.correction:
  body: variance_and_mean(self, dim, correction, keepdim).0.map(Element::sqrt).to(self.dtype().part())
var_mean.correction:
  body: |
    let (variance, mean) = variance_and_mean(self, dim, correction, keepdim);
    (variance.to(self.dtype().part()), mean.to(self.dtype()))
std_mean.correction:
  body: |
    let (variance, mean) = variance_and_mean(self, dim, correction, keepdim);
    (variance.map(Element::sqrt).to(self.dtype().part()), mean.to(self.dtype()))
var:
  body: aten::var_dim(self, None, unbiased, false)
std:
  body: aten::std_dim(self, None, unbiased, false)
var_mean:
  body: aten::var_mean_dim(self, None, unbiased, false)
std_mean:
  body: aten::std_mean_dim(self, None, unbiased, false)
var.dim:
  body: aten::var_correction(self, dim, i64::from(unbiased), keepdim)
std.dim:
  body: aten::std_correction(self, dim, i64::from(unbiased), keepdim)
var_mean.dim:
  body: aten::var_mean_correction(self, dim, i64::from(unbiased), keepdim)
std_mean.dim:
  body: aten::std_mean_correction(self, dim, i64::from(unbiased), keepdim)

# Norms

linalg_vector_norm:
  body: over_dims(self, dim, keepdim).norm(norm_operand(self, dtype), norm_order(ord))
linalg__powsum:
  body: |
    let x = norm_operand(self, dtype);
    over_dims(x, dim, keepdim).sum(|i| math::simplified_power(x.at(i).abs(), ord)).to(x.dtype().part())
norm_except_dim:
  body: |
    let others: Vec<usize> = (0..v.rank()).filter(|&axis| dim == -1 || axis != v.axis(dim)).collect();
    Reduction::new(v.shape(), &others, dim != -1).norm(norm_operand(v, None), pow as f64)
norm.Scalar:
  body: aten::linalg_vector_norm(self, p, None, false, None)
norm.ScalarOpt_dtype:
  body: aten::linalg_vector_norm(self, p.unwrap_or(2.into()), None, false, dtype)
norm.ScalarOpt_dim:
  body: aten::linalg_vector_norm(self, p.unwrap_or(2.into()), dim, keepdim, None)
norm.ScalarOpt_dim_dtype:
  body: aten::linalg_vector_norm(self, p.unwrap_or(2.into()), dim, keepdim, dtype)
frobenius_norm.dim:
  body: aten::linalg_vector_norm(self, 2, dim, keepdim, None)
renorm:
  body: |
    require(p.greater(0) & maxnorm.at_least(0), "`p` must be positive and `maxnorm` not negative");
    let x = norm_operand(self.of_rank(2..=usize::MAX, "self"), None);
    with_limited_norms(x, dim, norm_order(p), maxnorm, |_| true.into())

# Scans

cumsum:
  body: cumulative(BinaryOp::Add, self, dim, dtype)
cumprod:
  body: cumulative(BinaryOp::Multiply, self, dim, dtype)
cummax:
  body: cumulative_extreme(BinaryOp::Max, self, dim)
cummin:
  body: cumulative_extreme(BinaryOp::Min, self, dim)
"logcumsumexp, _logcumsumexp":
  body: |
    let wide = running_dtype(inexact_dtype(self.dtype(), "self"));
    let [totals] = scan_along(self.shape(), dim, [identity_of(BinaryOp::Max, wide)], |i, [total]| {
        [math::log_add_exp(total, self.at(i).to(wide), 1.0)]
    });
    totals.to(self.dtype())
