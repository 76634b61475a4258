# Linear algebra on dense matrices: matrices.rs, factors.rs, reflections.rs and spectra.rs in helpers/.
# Factorisations whose signs or order LAPACK picks freely (svd, eig, eigh, ldl_factor) have no entry.

linalg_cross:
  body: |
    let other = source_for(self, other).of_rank(self.rank()..=self.rank(), "other");
    require_equal(require_equal(self.size(dim), 3, "the sizes"), other.size(dim), "the sizes");
    let [a, b] = math::broadcast([self, other], self.dtype());
    map(a.shape(), |i| {
        let [next, last] = [1, 2].map(|step| i.with(dim, (i.at(dim) + step) % 3));
        (a.at(next) * b.at(last) - a.at(last) * b.at(next)).to(self.dtype())
    })
cross:
  body: |
    let first = || self.shape().iter().position(|size| size.is(3)).map(|axis| axis as i64);
    aten::linalg_cross(self, other, dim.or_else(first).unwrap_or_else(|| refuse!("no dimension has the size 3")))
linalg_vander:
  body: |
    let x = aten::atleast_1d(x);
    let count = N.unwrap_or(x.size(-1));
    require(count.greater(1), "`N` must be greater than 1");
    aten::cumprod(map(x.shape().then([count]), |i| i.at(-1).equals(0).select(true, x.at(i.without(-1)))), -1, None)
vander:
  body: |
    let count = N.map_or(x.of_rank(1..=1, "x").numel(), SymInt::from);
    let powers = aten::linalg_vander(x.of_rank(1..=1, "x"), count.max(2)).narrowed(1, 0, count);
    if increasing { powers } else { aten::flip(powers, [1]) }
"linalg_matrix_power, matrix_power":
  body: |
    let shape = self.shape().with(-1, matrices::side(self));
    let (mut square, mut power) = (if n < 0 { aten::linalg_inv(self) } else { self }, None);
    for bit in 0..u64::BITS - n.unsigned_abs().leading_zeros() {
        if n.unsigned_abs() >> bit & 1 == 1 {
            power = Some(power.map_or(square, |power| matrices::product(power, square)));
        }
        square = matrices::product(square, square);
    }
    power.unwrap_or_else(|| matrices::identity(shape, self.dtype()))
"linalg_matrix_exp, matrix_exp":
  body: |
    let dtype = inexact_dtype(self.dtype(), "self");
    matrices::exponential(matrices::system(self.to_opmath(), "self")).to(dtype)

# Triangular systems and Cholesky

linalg_solve_triangular:
  body: |
    let (a, b) = matrices::operands(self, B);
    let [a, b] = [a, b].map(|x| matrices::transposed_if(!left, x));
    matrices::transposed_if(!left, factors::substituted(a, b, upper == left, unitriangular)).to(B.dtype())
triangular_solve:
  body: |
    let a = matrices::operands(A, self).0.to(A.dtype());
    (aten::linalg_solve_triangular(matrices::transposed_if(transpose, a), self, upper != transpose, true, unitriangular), a)
linalg_cholesky_ex:
  body: |
    let (lower, info) = matrices::cholesky(matrices::transposed_if(upper, matrices::system(self, "self")));
    let info = matrices::checked_info(info, check_errors, "the matrix is not positive definite");
    (matrices::transposed_if(upper, lower).to(self.dtype()), info)
linalg_cholesky:
  body: aten::linalg_cholesky_ex(self, upper, true).0
cholesky_solve:
  body: |
    let (factor, b) = matrices::operands(input2, self);
    matrices::cholesky_solved(matrices::adjoint_if(upper, factor), b).to(self.dtype())
cholesky_inverse:
  body: |
    let factor = matrices::operand(self, "self");
    require(math::holds_everywhere(aten::diagonal(factor, 0, -2, -1).to(DType::Bool)), "the factor is singular");
    aten::cholesky_solve(matrices::identity(self.shape(), self.dtype()), self, upper)
_linalg_check_errors:
  body: |
    matrices::checked_info(info, true, &format!("{api_name} failed on a matrix that is singular or not positive definite"));
  ignores: [is_matrix]

# LU, and what it solves

linalg_lu_factor_ex:
  body: |
    require(pivot, "LU without pivoting is not defined on the CPU");
    let lu = matrices::Lu::of(matrices::system(A, "A"));
    (lu.factors.to(A.dtype()), lu.pivots, lu.info(check_errors))
_lu_with_info:
  body: aten::linalg_lu_factor_ex(self, pivot, false)
  ignores: [check_errors]
linalg_lu_factor:
  body: |
    let (factors, pivots, _) = aten::linalg_lu_factor_ex(A, pivot, true);
    (factors, pivots)
linalg_lu:
  body: |
    let (factors, pivots, _) = aten::linalg_lu_factor_ex(A, pivot, false);
    aten::lu_unpack(factors, pivots, true, true)
lu_unpack:
  body: |
    let (dtype, factors) = (LU_data.dtype(), matrices::operand(LU_data, "LU_data"));
    let unswapped = || map(factors.shape().without(-1).with(-1, matrices::shorter_side(factors)), |i| Element::from(i.at(-1) + 1).to(DType::I32));
    let (permutation, lower, upper) = matrices::Lu::given(factors, if unpack_pivots { LU_pivots } else { unswapped() }).unpacked(dtype);
    (if_asked(unpack_pivots, permutation), if_asked(unpack_data, lower), if_asked(unpack_data, upper))
linalg_lu_solve:
  body: |
    let (factors, b) = matrices::operands(LU, B);
    let x = matrices::Lu::given(if adjoint { factors.conjugate() } else { factors }, pivots).solved(matrices::transposed_if(!left, b), adjoint == left);
    matrices::transposed_if(!left, x).to(B.dtype())
linalg_ldl_solve:
  body: |
    let (factors, b) = matrices::operands(LD, B);
    matrices::ldl_solved(factors, pivots, b, hermitian).to(B.dtype())
lu_solve:
  body: aten::linalg_lu_solve(LU_data, LU_pivots, self, true, false)
_linalg_solve_ex:
  body: |
    let (x, lu) = matrices::solution(A, B, left);
    (x, lu.factors.to(A.dtype()), lu.pivots, lu.info(check_errors))
linalg_solve_ex:
  body: |
    let (x, _, _, info) = aten::_linalg_solve_ex(A, B, left, check_errors);
    (x, info)
linalg_solve:
  body: aten::linalg_solve_ex(A, B, left, true).0
linalg_inv_ex:
  body: |
    let lu = matrices::Lu::of(matrices::system(A, "A"));
    (lu.inverse().to(A.dtype()), lu.info(check_errors))
linalg_inv:
  body: aten::linalg_inv_ex(A, true).0
inverse:
  same_as: linalg_inv
linalg_tensorinv:
  body: |
    require(ind > 0 && ind as usize <= self.rank(), "`ind` must be from 1 to the rank");
    let (head, tail) = (self.shape().head(ind as usize), self.shape().tail(self.rank() - ind as usize));
    aten::linalg_inv(self.reshaped([head.product(), tail.product()])).reshaped(tail.then(head))
linalg_tensorsolve:
  body: |
    let dims = dims.unwrap_or_default();
    let ends: Vec<i64> = (-(dims.len() as i64)..0).collect();
    let a = self.permuted(&moved_order(self.rank(), &dims, &ends));
    let shape = a.shape().tail(a.rank().saturating_sub(other.rank()));
    aten::linalg_solve(a.reshaped([shape.product(); 2]), other.reshaped([other.numel()]), true).reshaped(shape)
_linalg_det:
  body: |
    let lu = matrices::Lu::of(matrices::system(A, "A"));
    (lu.over_diagonal(BinaryOp::Multiply, |pivot| pivot).to(A.dtype()), lu.factors.to(A.dtype()), lu.pivots)
linalg_det:
  body: aten::_linalg_det(A).0
det:
  same_as: linalg_det
_linalg_slogdet:
  body: |
    let lu = matrices::Lu::of(matrices::system(A, "A"));
    let sign = lu.over_diagonal(BinaryOp::Multiply, math::sign);
    let size = lu.over_diagonal(BinaryOp::Add, |pivot| pivot.abs().log());
    (sign.to(A.dtype()), size.to(A.dtype().part()), lu.factors.to(A.dtype()), lu.pivots)
linalg_slogdet:
  body: |
    let (sign, size, _, _) = aten::_linalg_slogdet(A);
    (sign, size)
slogdet:
  same_as: linalg_slogdet
logdet:
  body: |
    let (sign, size) = aten::linalg_slogdet(self);
    if sign.dtype().is_complex() {
        return aten::log(sign) + size;
    }
    map(size.shape(), |i| sign.at(i).less(0).select(f64::NAN, size.at(i)))

# Householder reflections

linalg_householder_product:
  body: |
    let vectors = matrices::system(input, "input");
    require(vectors.size(-1).at_most(vectors.size(-2)), "`input` must not have more columns than rows");
    let start = matrices::identity(vectors.shape(), vectors.dtype());
    reflections::reflected(vectors, source_for(input, tau), start, false).to(input.dtype())
geqrf:
  body: |
    let (packed, scales) = reflections::householder(matrices::system(self, "self"));
    (packed.to(self.dtype()), scales.to(self.dtype()))
linalg_qr:
  body: |
    require(["reduced", "complete", "r"].contains(&mode.as_str()), "`mode` must be \"reduced\", \"complete\" or \"r\"");
    let (packed, scales) = reflections::householder(matrices::system(A, "A"));
    let inner = if mode == "complete" { A.size(-2) } else { matrices::shorter_side(A) };
    let q = reflections::reflected(packed, scales, matrices::identity(A.shape().with(-1, inner), packed.dtype()), false);
    (if_asked(mode != "r", q.to(A.dtype())), aten::triu(packed.narrowed(-2, 0, inner), 0).to(A.dtype()))
orgqr:
  same_as: linalg_householder_product
ormqr:
  body: |
    let vectors = matrices::system(self, "input");
    let x = matrices::adjoint_if(!left, source_for(self, input3).of_rank(2..=usize::MAX, "other").to(vectors.dtype()));
    let x = reflections::reflected(vectors, source_for(self, input2), x, transpose == left);
    matrices::adjoint_if(!left, x).to(self.dtype())

# Singular values

linalg_svdvals:
  body: spectra::singular_values(matrices::operand(A, "A")).to(A.dtype().part())
  ignores: [driver]
linalg_eigvalsh:
  body: |
    require(["L", "U"].contains(&UPLO.to_uppercase().as_str()), "`UPLO` must be L or U");
    let a = matrices::transposed_if(UPLO.eq_ignore_ascii_case("U"), matrices::operand(self, "self"));
    spectra::eigenvalues(spectra::mirrored(a)).to(self.dtype().part())
linalg_matrix_sqrth:
  body: |
    let a = spectra::mirrored(matrices::operand(self, "self"));
    spectra::root(a, aten::linalg_cholesky(a, true)).to(self.dtype())
linalg_polar:
  body: |
    let a = matrices::operand(A, "A");
    require(a.size(-1).at_most(a.size(-2)), "`A` must not have more columns than rows");
    let (orthogonal, symmetric) = spectra::polar(a);
    (orthogonal.to(A.dtype()), symmetric.to(A.dtype()))
linalg_pinv.atol_rtol_tensor:
  body: spectra::pseudo_inverse(self, atol, rtol, hermitian)
linalg_pinv.atol_rtol_float:
  same_as: linalg_pinv.atol_rtol_tensor
"linalg_pinv, linalg_pinv.rcond_tensor":
  body: aten::linalg_pinv_atol_rtol_tensor(self, None, rcond, hermitian)
pinverse:
  same_as: linalg_pinv
linalg_matrix_rank.atol_rtol_tensor:
  body: spectra::rank(input, atol, rtol, hermitian)
linalg_matrix_rank.atol_rtol_float:
  same_as: linalg_matrix_rank.atol_rtol_tensor
linalg_matrix_rank.tol_tensor:
  body: aten::linalg_matrix_rank_atol_rtol_tensor(input, tol, 0.0, hermitian)
linalg_matrix_rank:
  same_as: linalg_matrix_rank.tol_tensor

# Matrix norms

linalg_matrix_norm:
  body: spectra::matrix_norm(self, Some(norm_order(ord)), &dim, keepdim, dtype)
linalg_matrix_norm.str_ord:
  body: |
    match ord.as_str() {
        "fro" if dim.len() == 2 => aten::linalg_vector_norm(self.of_rank(2..=usize::MAX, "self"), 2, dim, keepdim, dtype),
        "fro" | "nuc" => spectra::matrix_norm(self, None, &dim, keepdim, dtype),
        other => refuse!("a matrix has no norm of order {other:?}"),
    }
linalg_norm:
  body: |
    match (ord, dim.as_ref().map_or(self.rank(), Vec::len)) {
        (Some(ord), 2) => aten::linalg_matrix_norm(self, ord, dim.unwrap_or(vec![0, 1]), keepdim, dtype),
        (Some(_), 0 | 3..) => refuse!("a norm with an order needs one or two dimensions"),
        _ => aten::linalg_vector_norm(self, ord.unwrap_or(2.into()), dim, keepdim, dtype),
    }
linalg_norm.ord_str:
  body: aten::linalg_matrix_norm_str_ord(self, ord, dim.unwrap_or_else(|| (0..self.rank() as i64).collect()), keepdim, dtype)
nuclear_norm:
  body: aten::nuclear_norm_dim(self.of_rank(2..=2, "self"), [0, 1], keepdim)
nuclear_norm.dim:
  body: aten::linalg_matrix_norm_str_ord(self, "nuc", dim, keepdim, None)
linalg_cond:
  body: |
    let order = p.map_or(2.0, norm_order);
    if order.abs() != 2.0 {
        return spectra::condition(self, |x| aten::linalg_matrix_norm(x, order, [-2, -1], false, None));
    }
    let values = spectra::singular_values(matrices::operand(self, "self"));
    map(matrices::batch(self), |i| {
        let (greatest, least) = (values.at_or(i.then([0]), 0), values.at_or(i.then([values.size(-1) - 1]), 1));
        if order > 0.0 { greatest / least } else { values.size(-1).equals(0).select(0, least / greatest) }.to(self.dtype().part())
    })
linalg_cond.p_str:
  body: spectra::condition(self, |x| aten::linalg_matrix_norm_str_ord(x, p.as_str(), [-2, -1], false, None))
