# Special functions. The longer ones are in helpers/special.

# The error function and the normal distribution

erf, special_erf, prims::erf:
  pointwise: self.erf()
  dtype: int_to_float
erfc, special_erfc, prims::erfc:
  pointwise: self.erfc()
  dtype: int_to_float
erfinv, special_erfinv, prims::erf_inv:
  pointwise: special::inverse_erf(self)
  dtype: int_to_float
special_erfcx, prims::erfcx:
  pointwise: special::scaled_erfc(self)
  dtype: int_to_float
special_ndtr:
  pointwise: 0.5 * (self * -std::f64::consts::FRAC_1_SQRT_2).erfc()
  dtype: int_to_float
special_log_ndtr:
  pointwise: special::log_normal_cdf(self)
  dtype: int_to_float
special_ndtri, prims::ndtri:
  pointwise: special::normal_quantile(self)
  dtype: int_to_float
special_entr:
  pointwise: self.less(0).select(f64::NEG_INFINITY, self.equals(0).select(0, -self * self.log()))
  dtype: int_to_float

# The gamma function

lgamma:
  pointwise: special::log_gamma(self)
  dtype: int_to_float
special_gammaln, prims::lgamma:
  same_as: lgamma
mvlgamma, special_multigammaln:
  pointwise: |
    require((1..=1024).contains(&p), "`p` must lie between 1 and 1024");
    let terms = (0..p).map(|k| special::log_gamma(self.to(DType::F64) - k as f64 / 2.0));
    terms.fold(Element::from((p * (p - 1)) as f64 / 4.0 * std::f64::consts::PI.ln()), |sum, term| sum + term)
  dtype: int_to_float
digamma:
  pointwise: special::digamma(self)
  dtype: int_to_float
special_digamma, special_psi, prims::digamma:
  same_as: digamma
polygamma, special_polygamma:
  pointwise: special::polygamma(n, self)
  dtype: int_to_float
special_zeta:
  pointwise: special::zeta(self, other)
  dtype: int_to_float
special_zeta.self_scalar, special_zeta.other_scalar, prims::zeta:
  same_as: special_zeta
igamma, special_gammainc, prims::igamma:
  body: special::incomplete_gamma(self, other, false)
igammac, special_gammaincc, prims::igammac:
  body: special::incomplete_gamma(self, other, true)

# Bessel functions

i0, special_i0, special_modified_bessel_i0, prims::bessel_i0:
  pointwise: special::bessel_i(0, self)
  dtype: int_to_float
special_i0e, prims::bessel_i0e:
  pointwise: special::scaled_bessel_i(0, self)
  dtype: int_to_float
special_modified_bessel_k0:
  pointwise: special::bessel_k(0, self, false)
  dtype: int_to_float
special_scaled_modified_bessel_k0:
  pointwise: special::bessel_k(0, x, true)
  dtype: int_to_float
special_bessel_j0, prims::bessel_j0:
  pointwise: special::bessel_j(0, self)
  dtype: int_to_float
special_bessel_y0:
  pointwise: special::bessel_y(0, self)
  dtype: int_to_float
special_i1, special_modified_bessel_i1, prims::bessel_i1:
  pointwise: special::bessel_i(1, self)
  dtype: int_to_float
special_i1e, prims::bessel_i1e:
  pointwise: special::scaled_bessel_i(1, self)
  dtype: int_to_float
special_modified_bessel_k1:
  pointwise: special::bessel_k(1, self, false)
  dtype: int_to_float
special_scaled_modified_bessel_k1:
  pointwise: special::bessel_k(1, x, true)
  dtype: int_to_float
special_bessel_j1, prims::bessel_j1:
  pointwise: special::bessel_j(1, self)
  dtype: int_to_float
special_bessel_y1:
  pointwise: special::bessel_y(1, self)
  dtype: int_to_float
special_spherical_bessel_j0:
  pointwise: x.equals(0).select(1, x.abs().equals(f64::INFINITY).select(0, x.sin() / x))
  dtype: int_to_float
special_airy_ai:
  pointwise: special::airy_ai(x)
  dtype: int_to_float
kaiser_window:
  body: aten::kaiser_window_beta(window_length, true, 12.0, dtype, None, None, None)
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
kaiser_window.periodic:
  body: aten::kaiser_window_beta(window_length, periodic, 12.0, dtype, None, None, None)
  runtime: [window_length]
  ignores: [layout, device, pin_memory]
kaiser_window.beta:
  body: |
    let profile = |x: Element| special::bessel_i(0, 2.0 * beta * (x * (1.0 - x)).sqrt()) / special::bessel_i(0, beta.into());
    factory::window(window_length, periodic, dtype, profile)
  runtime: [window_length]
  ignores: [layout, device, pin_memory]

# Orthogonal polynomials

special_chebyshev_polynomial_t:
  body: special::chebyshev(x, n, [1.0, 0.0], false)
special_chebyshev_polynomial_t.x_scalar, special_chebyshev_polynomial_t.n_scalar:
  same_as: special_chebyshev_polynomial_t
special_chebyshev_polynomial_u:
  body: special::chebyshev(x, n, [2.0, 0.0], false)
special_chebyshev_polynomial_u.x_scalar, special_chebyshev_polynomial_u.n_scalar:
  same_as: special_chebyshev_polynomial_u
special_chebyshev_polynomial_v:
  body: special::chebyshev(x, n, [2.0, -1.0], false)
special_chebyshev_polynomial_v.x_scalar, special_chebyshev_polynomial_v.n_scalar:
  same_as: special_chebyshev_polynomial_v
special_chebyshev_polynomial_w:
  body: special::chebyshev(x, n, [2.0, 1.0], false)
special_chebyshev_polynomial_w.x_scalar, special_chebyshev_polynomial_w.n_scalar:
  same_as: special_chebyshev_polynomial_w
special_shifted_chebyshev_polynomial_t:
  body: special::chebyshev(x, n, [1.0, 0.0], true)
special_shifted_chebyshev_polynomial_t.x_scalar, special_shifted_chebyshev_polynomial_t.n_scalar:
  same_as: special_shifted_chebyshev_polynomial_t
special_shifted_chebyshev_polynomial_u:
  body: special::chebyshev(x, n, [2.0, 0.0], true)
special_shifted_chebyshev_polynomial_u.x_scalar, special_shifted_chebyshev_polynomial_u.n_scalar:
  same_as: special_shifted_chebyshev_polynomial_u
special_shifted_chebyshev_polynomial_v:
  body: special::chebyshev(x, n, [2.0, -1.0], true)
special_shifted_chebyshev_polynomial_v.x_scalar, special_shifted_chebyshev_polynomial_v.n_scalar:
  same_as: special_shifted_chebyshev_polynomial_v
special_shifted_chebyshev_polynomial_w:
  body: special::chebyshev(x, n, [2.0, 1.0], true)
special_shifted_chebyshev_polynomial_w.x_scalar, special_shifted_chebyshev_polynomial_w.n_scalar:
  same_as: special_shifted_chebyshev_polynomial_w
special_hermite_polynomial_h:
  body: special::hermite(x, n, 2.0)
special_hermite_polynomial_h.x_scalar, special_hermite_polynomial_h.n_scalar:
  same_as: special_hermite_polynomial_h
special_hermite_polynomial_he:
  body: special::hermite(x, n, 1.0)
special_hermite_polynomial_he.x_scalar, special_hermite_polynomial_he.n_scalar:
  same_as: special_hermite_polynomial_he
special_laguerre_polynomial_l:
  body: special::laguerre(x, n)
special_laguerre_polynomial_l.x_scalar, special_laguerre_polynomial_l.n_scalar:
  same_as: special_laguerre_polynomial_l
special_legendre_polynomial_p:
  body: special::legendre(x, n)
special_legendre_polynomial_p.x_scalar, special_legendre_polynomial_p.n_scalar:
  same_as: special_legendre_polynomial_p
